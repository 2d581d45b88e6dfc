"""`/healthz`, `/readyz` and `/metrics`, served from a thread so that they answer while a handler is busy."""

import threading
from collections.abc import Callable, Iterable, Mapping
from wsgiref.simple_server import make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer, _SilentHandler

from sleepstream.errors import SleepstreamError


def serve_probes(host: str, port: int, checks: Mapping[str, Callable[[], bool]]) -> None:
    """`checks` says by path whether to answer 200 or 503."""
    metrics = make_wsgi_app()

    def app(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            page: Iterable[bytes] = metrics(request, respond)
            return page
        status = "404 Not Found" if path not in checks else "200 OK" if checks[path]() else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [status[4:].encode() + b"\n"]

    try:
        server = make_server(host, port, app, ThreadingWSGIServer, _SilentHandler)
    except OSError as error:
        raise SleepstreamError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port with SLEEPSTREAM_PORT."
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
