"""The gateway as a process."""

import gc
import signal
import socket

import uvicorn

from sleepstream.errors import SleepstreamError
from sleepstream.logs import configure_logging
from sleepstream_gateway.app import create_app
from sleepstream_gateway.backend import Backend
from sleepstream_gateway.settings import GatewaySettings

DEFAULT_PORT = 8000


class Server(uvicorn.Server):
    def __init__(self, backend: Backend) -> None:
        # No access log: paths and queries name users.
        config = uvicorn.Config(
            create_app(backend),
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=65,
            timeout_graceful_shutdown=8,
        )
        super().__init__(config)
        self._backend = backend

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._backend.stopping = True
        await super().shutdown(sockets)


def main() -> None:
    settings = GatewaySettings.load()
    configure_logging(settings)
    server = Server(Backend(settings))
    port = DEFAULT_PORT if settings.port is None else settings.port
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, port), family=family)
    except OSError as error:
        raise SleepstreamError(f"Cannot listen on port {port} ({error.strerror}): set SLEEPSTREAM_PORT") from None
    # Once it has shut down, uvicorn passes the signal to the handler it found. This one lets the process end with 0.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    gc.freeze()  # Or every large batch would make the collector walk all that was imported.
    server.run([listener])
