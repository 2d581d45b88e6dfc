"""Events that run the platform itself."""

from typing import Literal

from pydantic import AwareDatetime, Field, JsonValue

from sleepstream.events.base import Event, Name, example


class ModelPublished(Event):
    """The model that a service is to use from now on."""

    topic = "models"
    model_config = example(name="diary", version="3f9c1a2b", figures={"forecast_mse": 0.54}, payload="e30=")

    name: Name
    """The service, and the record's key."""
    version: Name
    simulated: bool = False
    """It was trained on simulated data."""
    figures: dict[str, JsonValue] = Field(default_factory=dict)
    """What was measured in training."""
    payload: bytes
    """The model's file (safetensors or JSON), in base64url."""

    @property
    def key(self) -> str:
        return self.name


class DeadLetter(Event):
    """A record that a service could not use."""

    topic = "dead-letters"
    model_config = example(
        service="diary",
        source_topic="diary-events",
        partition=2,
        offset=118,
        received_at="2026-03-02T07:12:00Z",
        reason="date: Field required",
        original_key="YWRh",
        original_value="eyJ1c2VyX2lkIjoiYWRhIn0=",
    )

    service: str
    source_topic: str
    """Without the topic prefix."""
    partition: int
    offset: int
    received_at: AwareDatetime
    reason: str
    original_key: bytes | None = None
    """In base64url."""
    original_value: bytes
    """In base64url."""
    truncated: bool = False
    """The value was over the size limit and only its start is here; the whole is at `offset` in the source topic."""

    @property
    def key(self) -> str:
        return (self.original_key or b"").decode(errors="replace")


class Erasure(Event):
    """Forget a user or a recording for good: later events with that id are dropped too."""

    topic = "erasures"
    model_config = example(kind="user", subject="ada")

    kind: Literal["user", "recording"]
    subject: Name

    @property
    def key(self) -> str:
        return self.subject


class Tick(Event):
    """Time has passed on a partition that has no unread input."""

    topic = "ticks"
    model_config = example(service="dropout", now="2026-03-02T07:12:00Z")

    service: str
    now: AwareDatetime

    @property
    def key(self) -> str:
        return self.service
