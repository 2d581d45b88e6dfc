"""The FastAPI application."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter

from sleepstream_gateway.backend import Backend
from sleepstream_gateway.middleware import AroundRequests
from sleepstream_gateway.problems import answer_errors
from sleepstream_gateway.routes import (
    alerts,
    dead_letters,
    health,
    keys,
    notifications,
    publish,
    recordings,
    results,
    streams,
    upload,
    users,
)

# Routes are tried in this order, so the busiest come first.
ROUTES = (publish, results, streams, alerts, recordings, upload, users, keys, notifications, dead_letters, health)


def create_app(backend: Backend) -> FastAPI:
    app = bare_app(lifespan=lambda _: backend.running())
    app.state.backend = backend
    return app


def openapi_document() -> dict[str, Any]:
    """The API's description. It needs neither Kafka nor a database."""
    return bare_app().openapi()


def bare_app(**options: Any) -> FastAPI:
    """The routes, with nothing behind them yet."""
    app = FastAPIOffline(
        title="sleepstream",
        version=version("sleepstream"),
        description="Publish diaries, journeys and recordings, and read their results. "
        "Each operation's `x-roles` lists the roles that may call it.",
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name.replace(" ", "_").replace("-", "_"),
        swagger_ui_parameters={"validatorUrl": None, "showExtensions": True},
        **options,
    )
    for module in ROUTES:
        app.include_router(module.router)
    app.add_middleware(AroundRequests)
    answer_errors(app)
    app.openapi = partial(_completed, app.openapi)  # type: ignore[method-assign]
    return app


def _completed(describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Add what FastAPI cannot see: the key, and the bodies that the publishing routes read themselves."""
    document = describe()
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for name, body_type in publish.body_types.items():
        schema = TypeAdapter(body_type).json_schema(ref_template="#/components/schemas/{model}")
        components["schemas"] = schema.pop("$defs", {}) | components["schemas"] | {name: schema}
    return document
