"""Serving the app, to this machine only."""

import secrets
import socket
from contextlib import suppress

import uvicorn

from ..errors import InputError, setting_name
from .archive_screen import ArchiveScreen
from .loop import Loop
from .measuring import Measurer
from .routes import build_app
from .workspace import Workspace

# A browser keeps unsaved edits for each port, so they are found again only if the port stays the same.
DEFAULT_PORT = 8650


class Server:
    """It takes connections from when it is made, and answers them once it runs."""

    def __init__(self, workspace: Workspace, port: int | None = None) -> None:
        self._listener, token = _listen(port), secrets.token_urlsafe(24)
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{token}/"
        self._measurer, self._loop = Measurer(), Loop(workspace.project) if workspace.project else None
        config = uvicorn.Config(
            build_app(workspace, ArchiveScreen(workspace, self._measurer), self._loop, token),
            log_config=None,
            log_level="error",
            access_log=False,  # It would hold the token.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=1,  # A browser leaves a video's download open for ever.
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until Ctrl-C or `stop`."""
        with suppress(KeyboardInterrupt):
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True

    def close(self) -> None:
        """Stop all work in the background, and free the port."""
        self._listener.close()
        self._measurer.close()
        if self._loop:
            self._loop.close()


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise InputError(f"{setting_name('port')} must be from 0 to 65535, not {port}")
    try:
        listener = socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(f"port {port} is taken or not allowed; choose another with {setting_name('port')}") from error
    # asyncio sets this only on sockets of its own making. Without it, small answers wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
