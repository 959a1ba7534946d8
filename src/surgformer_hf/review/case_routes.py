"""The addresses of one case: its recording, its labels with their versions, and the guide's questions."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from ..cases.case import Case
from ..errors import InputError, MissingInputError
from ..labels.formats.own import UNCHECKED
from ..labels.saved.spans import Labelling, Span
from ..labels.saved.store import ConflictError
from ..migrations.saved_labels import upgrade_labelling
from ..model.video_index import MAX_SECONDS
from ..results.page.media import describe_media
from ..storage.identity import same_recording, sampled_identity
from .case_screen import describe_advice, describe_case, describe_labels, describe_version
from .messages import json_response
from .stills import Stills
from .workspace import Workspace

Body = TypeVar("Body")

_MAX_BODY_BYTES = 16 << 20


class _Edit(msgspec.Struct):
    """
    Attributes:
        revision: That of the labels which the page started from.
        recording: The identity of the recording that the page shows.
    """

    spans: tuple[Span, ...] = ()
    checked: bool = False
    rest: tuple[tuple[int, int], ...] = ()
    guided: bool = False
    skipped: tuple[int, ...] = ()
    revision: str = ""
    editor: str = ""
    recording: str | None = None
    action: Annotated[str, msgspec.Meta(max_length=1000)] = ""

    @property
    def labelling(self) -> Labelling:
        return msgspec.convert(upgrade_labelling(msgspec.to_builtins(self)), Labelling)


class _TakeOver(msgspec.Struct):
    """The held labels stay, unless the number of a `version` or `afresh` says what takes their place."""

    revision: str
    version: int | None = None
    afresh: bool = False


def case_routes(workspace: Workspace) -> list[BaseRoute]:
    """To be mounted at an address whose parameter `case` is a case's id."""
    api = _CaseApi(workspace)
    return [
        Route("/", api.describe),
        Route("/media", api.media),
        Route("/video/{part:int}", api.video),
        Route("/pictures/{second:int}", api.picture),
        Route("/labels", api.labels),
        Route("/labels", api.taking(_Edit, api.save), methods=["PUT"]),
        Route("/take-over", api.taking(_TakeOver, api.take_over), methods=["POST"]),
        Route("/versions", api.versions),
        Route("/versions", api.taking(_Edit, api.put_aside), methods=["POST"]),
        Route("/guide", api.taking(_Edit, api.advise), methods=["POST"]),
    ]


class _CaseApi:
    """Starlette runs the plain methods in threads."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._stills_of = lru_cache(maxsize=4)(lambda case, _recording: Stills(case))
        self._hashing = threading.Lock()

    def taking(self, kind: type[Body], answer: Callable[[Case, Body], Any]) -> Callable[[Request], Awaitable[Response]]:
        """An endpoint that decodes the request's JSON as that kind."""

        async def endpoint(request: Request) -> Response:
            if int(request.headers.get("content-length", _MAX_BODY_BYTES)) >= _MAX_BODY_BYTES:
                raise InputError(f"a request must state its length, which must be under {_MAX_BODY_BYTES >> 20} MB")
            try:
                body = msgspec.json.decode(await request.body(), type=kind)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"the request cannot be read ({error})") from error
            return json_response(await run_in_threadpool(answer, self._case(request), body))

        return endpoint

    def describe(self, request: Request) -> Response:
        return json_response(describe_case(self._workspace, self._case(request)))

    def media(self, request: Request) -> Response:
        """The true lengths, for which the recording is scanned. It is then hashed, with nobody waiting."""
        case = self._case(request)
        media = describe_media(case, self._stills(case).open().seconds, case.starts())
        threading.Thread(target=self._complete_identity, args=[case], daemon=True).start()
        return json_response(media)

    def video(self, request: Request) -> Response:
        files, part = self._case(request).files, request.path_params["part"]
        if part >= len(files) or not files[part].is_file():
            raise MissingInputError("The case has no such file.")
        return FileResponse(files[part])

    def picture(self, request: Request) -> Response:
        return Response(self._stills(self._case(request)).at(request.path_params["second"]), media_type="image/jpeg")

    def labels(self, request: Request) -> Response:
        self._workspace.labels.refresh()
        return json_response(describe_labels(self._workspace.labels.read(self._case(request))))

    def save(self, case: Case, edit: _Edit) -> dict[str, str]:
        self._check(edit.labelling)
        if edit.recording and not same_recording(edit.recording, case.identity(wait=False)):
            raise ConflictError("The recording was replaced after these labels were begun.")
        self._workspace.labels.remember([case])
        with self._workspace.labels.editing(case) as saved:
            return {"revision": saved.save(edit.labelling, edit.revision, edit.editor, edit.action)}

    def put_aside(self, case: Case, edit: _Edit) -> dict[str, str]:
        with self._workspace.labels.editing(case) as saved:
            saved.put_aside(edit.labelling, edit.editor, edit.recording)
        return {}

    def take_over(self, case: Case, choice: _TakeOver) -> dict[str, str | None]:
        seconds = case.seconds()
        self._workspace.labels.remember([case])
        with self._workspace.labels.editing(case) as saved:
            instead = Labelling((Span(0, seconds, None, UNCHECKED),)) if choice.afresh else None
            if choice.version is not None:
                kept = {version.number: version.labelling for version in saved.versions.newest_first()}
                if (instead := kept.get(choice.version)) is None:
                    raise MissingInputError("That version is no longer kept.")
                self._check(instead)
            original = saved.take_over(choice.revision, seconds, instead)
        return {"kept": original.relative_to(self._workspace.folder.path).as_posix() if original else None}

    def versions(self, request: Request) -> Response:
        case = self._case(request)
        recording = case.identity(wait=False)
        with self._workspace.labels.editing(case) as saved:
            return json_response([describe_version(each, recording) for each in saved.versions.newest_first()])

    def advise(self, case: Case, edit: _Edit) -> dict[str, Any]:
        self._check(labelling := edit.labelling)
        return describe_advice(self._workspace.adviser(case), labelling, self._workspace.phases)

    def _case(self, request: Request) -> Case:
        return self._workspace.case(request.path_params["case"])

    def _check(self, labelling: Labelling) -> None:
        labelling.check(self._workspace.phases, MAX_SECONDS + 1)

    def _stills(self, case: Case) -> Stills:
        """A file that was replaced, or was still being copied, is opened anew."""
        return self._stills_of(case, None if case.is_pictures else sampled_identity(case.files))

    def _complete_identity(self, case: Case) -> None:
        with self._hashing, suppress(InputError, OSError):  # The screen reports a recording that cannot be read.
            case.identity()
            with self._workspace.labels.editing(case) as saved:
                saved.complete_identity()
