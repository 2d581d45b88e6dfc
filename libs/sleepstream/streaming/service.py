"""How a service describes itself to the runtime."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from sleepstream.events.base import Event
from sleepstream.events.platform import ModelPublished
from sleepstream.events.topics import Topic
from sleepstream.handling import Handler, Received, Rejected


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    """Also names the consumer group and the changelog."""
    default_port: int
    """Of `/metrics`, `/healthz` and `/readyz`."""
    sources: Sequence[Topic]
    background: Callable[[], Awaitable[None]] | None = None
    """Runs beside the consumer until it is cancelled. If it fails, the process ends."""


@dataclass(frozen=True, kw_only=True)
class Processor(Service):
    """Runs a pure handler on changelog-backed state."""

    handler: Handler
    subject: Literal["user", "recording"] | None = None
    """What its keys are. With this the runtime erases them on request; the handler need not know."""
    ticks: bool = False
    model_name: str | None = None
    use_model: Callable[[ModelPublished], None] | None = None
    """Gets the current model of that name before any input, and each later one between batches.

    `InputError` refuses the model, and the one in use stays."""
    observe: Callable[[Sequence[Event]], None] | None = None
    """Gets each batch's outputs, to keep the service's own metrics."""
    dead_letters_for: Sequence[Topic] | None = None
    """Sources whose malformed records this service reports; None means all. One reader of a topic is enough."""


@dataclass(frozen=True, kw_only=True)
class Sink(Service):
    """Writes events to somewhere outside Kafka."""

    write: Callable[[Sequence[Received]], Sequence[Rejected]]
    """Runs in a thread, on a whole fetch, and must tolerate repeats. `UnavailableError` is retried until it passes.

    Malformed records never reach it: the service that owns their topic reports them."""
