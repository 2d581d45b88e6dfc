"""How a service describes itself to the runtime."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sleepstream.events.platform import ModelPublished
from sleepstream.events.programmes import ProgrammesInService
from sleepstream.events.topics import ERASURES, TICKS, Topic
from sleepstream.handling import Handler, Publishable, Received, Rejected


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    """Also names the consumer group and the changelog."""
    default_port: int
    """Of `/metrics`, `/healthz` and `/readyz`."""
    sources: Sequence[Topic]
    background: Callable[[], Awaitable[None]] | None = None
    """Runs beside the consumer until it is cancelled. If it fails, the process ends."""
    ready: Callable[[], bool] = lambda: True
    """Whether all is well that the runtime cannot see. If not, the worker goes on, but `/readyz` answers 503."""

    @property
    def topics(self) -> dict[str, Topic]:
        """All that the worker reads, by name."""
        return {topic.name: topic for topic in self.sources}

    @property
    def own_topics(self) -> dict[str, Topic]:
        """The topics that no other service touches."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Processor(Service):
    """Runs a pure handler on changelog-backed state."""

    handler: Handler
    subject: Literal["user", "recording"] | None = None
    """What its keys are. With this the runtime erases them on request; the handler need not know."""
    ticks: bool = False
    joint: bool = False
    """Between ticks, the handler's state and outputs all have the keys of its events. One call then serves several
    partitions."""
    model_name: str | None = None
    use_model: Callable[[ModelPublished], None] | None = None
    """Gets the current model of that name and of each `NAME.VARIANT`, before any input, and later ones between batches.

    `InputError` refuses the model, and the one in use stays."""
    use_programmes: Callable[[ProgrammesInService], None] | None = None
    """Gets the platform's programmes before any input that was published after them."""
    observe: Callable[[Sequence[Publishable]], None] | None = None
    """Gets each batch's outputs, to keep the service's own metrics."""
    dead_letters_for: Sequence[Topic] | None = None
    """Sources whose malformed records this service reports; None means all. One reader is enough."""

    @property
    def changelog_name(self) -> str:
        return f"{self.name}-changelog"

    @property
    def ticks_name(self) -> str:
        return f"{self.name}-ticks"

    @property
    def forwarded_name(self) -> str:
        """Input that came to the wrong partition. In a topic of its own it keeps its order, and waits for nobody."""
        return f"{self.name}-forwarded"

    @property
    def topics(self) -> dict[str, Topic]:
        keyed = {self.forwarded_name: self.sources[0], ERASURES.name: ERASURES} if self.subject else {}
        return super().topics | keyed | ({self.ticks_name: TICKS} if self.ticks else {})

    @property
    def own_topics(self) -> dict[str, Topic]:
        like_input = self.sources[0]
        ticks = {self.ticks_name: replace(TICKS, single_partition=like_input.single_partition)} if self.ticks else {}
        forwarded = {self.forwarded_name: like_input} if self.subject else {}
        return {self.changelog_name: replace(like_input, retention_days=None)} | forwarded | ticks


@dataclass(frozen=True, kw_only=True)
class Sink(Service):
    """Writes events to somewhere outside Kafka."""

    write: Callable[[Sequence[Received]], Sequence[Rejected]]
    """Runs in a thread, on a whole fetch, and must tolerate repeats. `UnavailableError` is retried until it passes.

    Malformed records never reach it: they become dead letters."""
    in_order: Sequence[Topic] = ()
    """These sources are merged in the order in which the broker took their records, as a processor's are."""
