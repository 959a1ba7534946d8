"""Serving the app, to this machine only."""

import secrets
import socket
from contextlib import suppress

import uvicorn

from ..errors import InputError, setting_name, spelling_settings
from .loop import Loop
from .messages import as_project_setting
from .routes import build_app
from .settings import DEFAULT_PORT
from .workspace import Workspace


class Server:
    """It takes connections from when it is made, and answers them once it runs."""

    def __init__(self, workspace: Workspace, port: int | None = None) -> None:
        self._listener, token = _listen(port), secrets.token_urlsafe(24)
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{token}/"
        self._loop = Loop(workspace.project) if workspace.project else None
        self._spell = as_project_setting if workspace.project else lambda _: None
        config = uvicorn.Config(
            build_app(workspace, self._loop, token),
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
        with suppress(KeyboardInterrupt), spelling_settings(self._spell):
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True

    def close(self) -> None:
        """Stop all work in the background, and free the port."""
        self._listener.close()
        if self._loop:
            self._loop.close()


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(f"port {port} is taken or not allowed; choose another with {setting_name('port')}") from error
    # asyncio sets this only on sockets of its own making. Without it, small answers wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
