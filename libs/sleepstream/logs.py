"""Structured logs: one JSON object a line, on standard error."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor

from sleepstream.settings import Settings


def configure_logging(settings: Settings) -> None:
    shared: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_error,
    ]
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[handler], level=settings.log_level, force=True)
    logging.captureWarnings(True)
    # Below this level they log records, queries and URLs, which hold health data and secrets.
    for library in ("aiokafka", "alembic", "faust", "httpcore", "httpx", "mode", "sqlalchemy"):
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))
    # Its failures reach us as exceptions, and it logs every retry as an error.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)


def _describe_error(_logger: object, _method: str, entry: EventDict) -> EventDict:
    """Log an exception's type and place but not its message, which may quote an event."""
    if found := entry.pop("exc_info", None):
        error = found[1] if isinstance(found, tuple) else found if isinstance(found, BaseException) else sys.exception()
        if error:
            entry["error"] = type(error).__name__
            entry["traceback"] = "".join(traceback.format_tb(error.__traceback__))
    return entry
