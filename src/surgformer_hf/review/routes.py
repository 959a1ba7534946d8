"""The app's addresses. A case is named by its id, so none of them can reach a file that was not listed."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from ..labels.saved.store import ConflictError
from ..results.page.media import STATIC_FOLDER
from .archive_routes import archive_routes
from .case_routes import case_routes
from .guard import Guard
from .loop import Loop
from .messages import in_the_apps_words, json_response
from .workspace import Workspace

_PACKAGE = Path(__file__).parents[1]
_OWN_STATIC_FOLDER = Path(__file__).with_name("static")
# Named here because Windows' registry may call a script plain text, which browsers then refuse to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}


def build_app(workspace: Workspace, loop: Loop | None, token: str) -> ASGIApp:
    routes = [
        _file_route("/", _OWN_STATIC_FOLDER / "app.html", "text/html"),
        *(
            _file_route(f"/{path.relative_to(_PACKAGE).as_posix()}", path, _MEDIA_TYPES[path.suffix])
            for folder in (STATIC_FOLDER, _OWN_STATIC_FOLDER)
            for path in folder.iterdir()
            if path.suffix in _MEDIA_TYPES
        ),
        *archive_routes(workspace, loop),
        Mount("/cases/{case}", routes=case_routes(workspace, loop)),
    ]
    handlers = dict.fromkeys((ValueError, OSError), _explain)
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers), token)


def _file_route(address: str, path: Path, media_type: str) -> Route:
    async def send(_: Request) -> Response:
        return Response(path.read_bytes(), media_type=media_type)

    return Route(address, send)


def _explain(_: Request, error: Exception) -> Response:
    status = 409 if isinstance(error, ConflictError) else 404 if isinstance(error, FileNotFoundError) else 400
    return json_response({"error": in_the_apps_words(str(error))}, status)
