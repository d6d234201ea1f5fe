"""Runs Uvicorn on a thread."""

import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from unstill.core.errors import UsageError
from unstill.service.config import ServerConfig

_SHUTDOWN_TIMEOUT = 2
_WILDCARD_HOSTS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class WebServer:
    """Binds its port on construction, so that a port in use is reported before any camera starts."""

    def __init__(self, config: ServerConfig) -> None:
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        try:
            self._socket = socket.create_server((config.host, config.port), family=family)
        except (OSError, UnicodeError, TypeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            raise UsageError(
                f"Cannot listen on server.host {config.host}, server.port {config.port}: {cause}."
            ) from None
        # Without it, asyncio leaves Nagle's algorithm on for this socket, which delays each response by 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = _WILDCARD_HOSTS.get(config.host, config.host), self._socket.getsockname()[1]
        self.url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def start(self, app: ASGIApp) -> None:
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
            )
        )
        thread = threading.Thread(target=server.run, args=[[self._socket]], name="unstill-web", daemon=True)
        self._running = server, thread
        thread.start()

    def close(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join()
        self._socket.close()
