"""Every refusal is `{"detail": TEXT}`, and never repeats the values that were sent."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.requests import ClientDisconnect

from sleepstream.errors import InputError, UnavailableError
from sleepstream.store.errors import ConflictError, NotFoundError


def describe(problems: Sequence[Mapping[str, Any]]) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))[:100] or 'event'}: {problem['msg'][:300]}" for problem in problems[:5]
    )


def answer_errors(app: FastAPI) -> None:
    def answer(kind: type[Exception], status: int, text: Any = str) -> None:
        async def handle(_request: Request, error: Exception) -> Response:
            headers = {"Retry-After": "1"} if status == 503 else None
            return Response(json.dumps({"detail": text(error)}), status, headers, "application/json")

        app.add_exception_handler(kind, handle)

    answer(ClientDisconnect, 400, lambda _: "The body broke off")
    answer(NotFoundError, 404)
    answer(ConflictError, 409)
    answer(InputError, 422)
    answer(RequestValidationError, 422, lambda error: describe(error.errors()))
    answer(UnavailableError, 503)
    answer(PoolTimeoutError, 503, lambda _: "The database is too busy")
