"""The addresses of one case: its recording, and its labels with their edits and versions."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from ..errors import InputError, MissingInputError
from ..labels.saved.edits import Edit, Edited, Second
from ..labels.saved.spans import Labelling
from ..labels.saved.store import ConflictError
from ..migrations.saved_labels import upgrade_labelling
from ..records import Record
from ..storage.identity import same_recording
from .case_editor import CaseEditor
from .case_screen import describe_case, describe_labels, describe_stored, describe_version
from .fillers import Fillers
from .loop import Loop
from .messages import in_the_apps_words, json_response
from .workspace import Workspace

Body = TypeVar("Body")

_MAX_BODY_BYTES = 16 << 20


class _FromPage(msgspec.Struct, kw_only=True):
    """
    Attributes:
        labels: Those that the page shows. A browser may hold them from an earlier release.
        recording: The identity of the recording that it shows.
        editor: Tells the page from other tabs.
    """

    labels: dict[str, Any]
    recording: str | None = None
    editor: str = ""

    @property
    def labelling(self) -> Labelling:
        try:
            return msgspec.convert(upgrade_labelling(self.labels), Labelling)
        except (TypeError, ValueError) as error:
            raise InputError(f"the labels cannot be read ({error})") from error


class _Change(_FromPage):
    """
    Attributes:
        shown: Tells what the page showed around those labels.
        revision: That of the labels on disk which the page started from.
        action: What to call the version, if there are no edits to name it.
    """

    edits: tuple[Edit, ...] = ()
    shown: str | None = None
    revision: str = ""
    action: Annotated[str, msgspec.Meta(max_length=1000)] = ""


class _Question(_FromPage):
    second: Second


class _TakeOver(msgspec.Struct):
    """The held labels stay, unless the number of a `version` or `afresh` says what takes their place."""

    revision: str
    version: int | None = None
    afresh: bool = False


class _Confirmation(msgspec.Struct):
    attach: str | None = None
    """The name of labels that fit no case, and are this one's."""


def case_routes(workspace: Workspace, loop: Loop | None) -> list[BaseRoute]:
    """To be mounted at an address whose parameter `case` is a case's id."""
    api = _CaseApi(workspace, loop)
    return [
        Route("/", api.describe),
        Route("/prediction", api.predict, methods=["POST"]),
        Route("/video/{part:int}", api.video),
        Route("/pictures/{second:int}", api.picture),
        Route("/stored", api.stored),
        Route("/labels", api.labels),
        Route("/labels", api.taking(_Change, api.change), methods=["PUT"]),
        Route("/likely-questions", api.taking(_Question, api.likely_questions), methods=["POST"]),
        Route("/take-over", api.taking(_TakeOver, api.take_over), methods=["POST"]),
        Route("/confirm", api.taking(_Confirmation, api.confirm), methods=["POST"]),
        Route("/versions", api.versions),
        Route("/versions", api.taking(_FromPage, api.put_aside), methods=["POST"]),
    ]


class _CaseApi:
    """Starlette runs the plain methods in threads."""

    def __init__(self, workspace: Workspace, loop: Loop | None) -> None:
        self._workspace, self._loop, self._fillers = workspace, loop, Fillers(workspace)
        self._hashing = threading.Lock()

    def taking(
        self, kind: type[Body], answer: Callable[[Record, Body], Any]
    ) -> Callable[[Request], Awaitable[Response]]:
        """An endpoint that decodes the request's JSON as that kind."""

        async def endpoint(request: Request) -> Response:
            if int(request.headers.get("content-length", _MAX_BODY_BYTES)) >= _MAX_BODY_BYTES:
                raise InputError(f"a request must state its length, which must be under {_MAX_BODY_BYTES >> 20} MB")
            try:
                body = msgspec.json.decode(await request.body(), type=kind)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"the request cannot be read ({error})") from error
            return json_response(await run_in_threadpool(answer, self._record(request), body))

        return endpoint

    def describe(self, request: Request) -> Response:
        """It waits for a recording that has not been read through yet, since a header may misstate the length."""
        workspace = self._workspace
        workspace.refresh()
        record = self._record(request)
        if record.seconds is None:
            record.case.check()
            workspace.reader.stills(record.case).open()
            workspace.refresh()
        if record.vouched and record.labels.recording:
            with workspace.saving(record):
                pass  # That ties labels to a recording which was still being copied when they were begun.
        record = self._record(request)
        described = describe_case(workspace, self._editor(record))
        threading.Thread(target=self._read_through, args=[record], daemon=True).start()
        return json_response(described | {"canBePredicted": self._can_be_predicted(record)})

    def predict(self, request: Request) -> Response:
        record = self._record(request)
        if self._loop and self._can_be_predicted(record):
            self._loop.start("predict", record.files)
        return json_response({})

    def video(self, request: Request) -> Response:
        files, part = self._record(request).files, request.path_params["part"]
        if part >= len(files) or not files[part].is_file():
            raise MissingInputError("The case has no such file.")
        return FileResponse(files[part])

    def picture(self, request: Request) -> Response:
        stills = self._workspace.reader.stills(self._record(request).case)
        return Response(stills.at(request.path_params["second"]), media_type="image/jpeg")

    def stored(self, request: Request) -> Response:
        return json_response(describe_stored(self._workspace, self._afresh(self._record(request))))

    def labels(self, request: Request) -> Response:
        return json_response(self._as_on_disk(self._record(request)))

    def change(self, record: Record, change: _Change) -> dict[str, Any]:
        """Apply the edits and save. Labels that cannot be saved come back all the same, for the page to keep."""
        editor = self._editor(record)
        edited = Edited(editor.received(change.labelling), change.action)
        for edit in change.edits:
            edited = editor.apply(edited.labelling, edit, change.shown)
        answer = {"labels": describe_labels(editor, edited.labelling), "message": edited.message, "goTo": edited.go_to}
        try:
            self._save(record, edited, change)
        except (InputError, OSError) as error:
            state = "conflict" if isinstance(error, ConflictError) else "failed"
            return answer | {"unsaved": {"state": state, "cause": in_the_apps_words(str(error))}}
        return answer | {"stored": describe_stored(self._workspace, self._workspace.records.named(record.name))}

    def likely_questions(self, record: Record, question: _Question) -> list[int]:
        editor = self._editor(record)
        return editor.likely_questions(editor.received(question.labelling), question.second)

    def put_aside(self, record: Record, unsaved: _FromPage) -> dict[str, str]:
        with self._workspace.saving(record) as saved:
            saved.put_aside(unsaved.labelling, unsaved.editor, unsaved.recording)
        return {}

    def take_over(self, record: Record, choice: _TakeOver) -> dict[str, Any]:
        editor = self._editor(record := self._afresh(record))
        with self._workspace.saving(record) as saved:
            instead = Labelling().fitted(editor.seconds) if choice.afresh else None
            if choice.version is not None:
                if not (version := next((each for each in saved.earlier() if each.number == choice.version), None)):
                    raise MissingInputError("That version is no longer kept.")
                instead = editor.received(version.labelling)
            original = saved.take_over(choice.revision, editor.seconds, instead, record.state == "checked")
        kept = original.relative_to(self._workspace.folder.path).as_posix() if original else None
        return self._as_on_disk(record) | {"kept": kept}

    def confirm(self, record: Record, confirmation: _Confirmation) -> dict[str, Any]:
        if confirmation.attach:
            self._workspace.attach(confirmation.attach, record)
        else:
            self._workspace.confirm([record.name])
        return self._as_on_disk(record)

    def versions(self, request: Request) -> Response:
        record = self._record(request)
        with self._workspace.records.editing(record.name) as saved:
            return json_response([describe_version(version, record) for version in saved.earlier()])

    def _record(self, request: Request) -> Record:
        return self._workspace.record(request.path_params["case"])

    def _afresh(self, record: Record) -> Record:
        return self._workspace.records.with_todays_labels(record.name)

    def _editor(self, record: Record) -> CaseEditor:
        seconds = record.seconds or self._workspace.reader.stills(record.case).open().seconds
        return CaseEditor(record, seconds, self._fillers.of(record, seconds))

    def _as_on_disk(self, record: Record) -> dict[str, Any]:
        editor = self._editor(record := self._afresh(record))
        return {"stored": describe_stored(self._workspace, record), "labels": describe_labels(editor, editor.stored())}

    def _save(self, record: Record, edited: Edited, change: _Change) -> None:
        if change.recording and not same_recording(change.recording, record.case.identity(wait=False)):
            raise ConflictError("The recording was replaced after these labels were begun.")
        record = self._afresh(record)
        if edited.labelling != self._editor(record).stored():
            with self._workspace.saving(record) as saved:
                saved.save(edited.labelling, change.revision, change.editor, change.action or edited.message)

    def _can_be_predicted(self, record: Record) -> bool:
        """Whether the project's model should look at the case before a person is asked about it."""
        project = self._workspace.project
        is_unseen = record.state in ("new", "in progress") and record.result is None
        return bool(is_unseen and project and project.has_model and self._loop and not self._loop.is_busy)

    def _read_through(self, record: Record) -> None:
        """Index the recording for its stills, and hash it so that its labels know all of it."""
        with suppress(InputError, OSError):  # The screen reports a recording that cannot be read.
            self._workspace.reader.stills(record.case).open()
            with self._hashing:
                record.case.identity()
            if self._afresh(record).labels.recording:
                with self._workspace.saving(record) as saved:
                    saved.complete_identity()
