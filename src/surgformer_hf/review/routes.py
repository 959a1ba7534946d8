"""The app's addresses. A case is named by its id, so none of them can reach a file that was not listed."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from ..cases.case import Case
from ..errors import MissingInputError
from ..labels.saved.spans import UNCHECKED, parse_spans
from ..labels.saved.store import ConflictError
from ..results.page.media import STATIC_FOLDER
from .archive_screen import ArchiveScreen
from .case_screen import describe_case, describe_labels, describe_media
from .guard import Guard
from .messages import json_response, read_body
from .workspace import Workspace

_PACKAGE = Path(__file__).parents[1]
_OWN_STATIC_FOLDER = Path(__file__).with_name("static")
# Named here because Windows' registry may call a script plain text, which browsers then refuse to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}


def build_app(workspace: Workspace, token: str) -> ASGIApp:
    api = _Api(workspace)
    case_routes = [
        Route("/", api.case),
        Route("/media", api.media),
        Route("/video/{part:int}", api.video),
        Route("/pictures/{second:int}", api.picture),
        Route("/labels", api.labels),
        Route("/labels", api.save, methods=["PUT"]),
        Route("/take-over", api.take_over, methods=["POST"]),
        Route("/versions", api.versions),
        Route("/versions/{number:int}", api.version),
    ]
    routes = [
        _file_route("/", _OWN_STATIC_FOLDER / "app.html", "text/html"),
        *(
            _file_route(f"/{path.relative_to(_PACKAGE).as_posix()}", path, _MEDIA_TYPES[path.suffix])
            for folder in (STATIC_FOLDER, _OWN_STATIC_FOLDER)
            for path in folder.iterdir()
            if path.suffix in _MEDIA_TYPES
        ),
        Route("/archive", api.archive),
        Mount("/cases/{case}", routes=case_routes),
    ]
    handlers = dict.fromkeys((ValueError, OSError), _explain)
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers), token)


class _Api:
    """Starlette runs the plain methods in threads."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._archive = workspace, ArchiveScreen(workspace)

    def archive(self, _: Request) -> Response:
        return json_response(self._archive.describe())

    def case(self, request: Request) -> Response:
        return json_response(describe_case(self._workspace, self._entry(request)))

    def media(self, request: Request) -> Response:
        return json_response(describe_media(self._workspace, self._entry(request), scan=True))

    def video(self, request: Request) -> Response:
        files, part = self._entry(request).files, request.path_params["part"]
        if part >= len(files) or not files[part].is_file():
            raise MissingInputError("The case has no such file.")
        return FileResponse(files[part])

    def picture(self, request: Request) -> Response:
        pictures = self._workspace.pictures(self._entry(request).files)
        return Response(pictures.at(request.path_params["second"]), media_type="image/jpeg")

    def labels(self, request: Request) -> Response:
        with self._workspace.lock:
            return json_response(describe_labels(self._workspace.labels(self._entry(request)).load()))

    async def save(self, request: Request) -> Response:
        body = await read_body(request, spans=list, checked=bool, revision=str, editor=str)
        body["spans"] = parse_spans(body["spans"], self._workspace.phases)
        return json_response({"revision": await run_in_threadpool(self._workspace.save, self._entry(request), **body)})

    async def take_over(self, request: Request) -> Response:
        body = await read_body(request, revision=str)
        kept = await run_in_threadpool(self._workspace.take_over, self._entry(request), **body)
        return json_response({"kept": kept and kept.relative_to(self._workspace.folder.path).as_posix()})

    def versions(self, request: Request) -> Response:
        with self._workspace.lock:
            versions = list(self._workspace.labels(self._entry(request)).versions.newest_first())
        return json_response(
            [
                {
                    "number": version.number,
                    "saved": version.saved,
                    "checked": version.checked,
                    "checkedSeconds": sum(end - start for start, end, _, by in version.spans if by != UNCHECKED),
                }
                for version in versions
            ]
        )

    def version(self, request: Request) -> Response:
        with self._workspace.lock:
            for version in self._workspace.labels(self._entry(request)).versions.newest_first():
                if version.number == request.path_params["number"]:
                    parse_spans([list(span) for span in version.spans], self._workspace.phases)
                    return json_response({"spans": version.spans, "checked": version.checked})
        raise MissingInputError("That version is no longer kept.")

    def _entry(self, request: Request) -> Case:
        return self._workspace.case(request.path_params["case"])


def _file_route(address: str, path: Path, media_type: str) -> Route:
    async def send(_: Request) -> Response:
        return Response(path.read_bytes(), media_type=media_type)

    return Route(address, send)


def _explain(_: Request, error: Exception) -> Response:
    status = 409 if isinstance(error, ConflictError) else 404 if isinstance(error, FileNotFoundError) else 400
    return json_response({"error": str(error)}, status)
