"""What users do in a programme, and their risk of leaving it."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from sleepstream.events.base import Event, Name, Probability, UserEvent, example


class JourneyEvent(UserEvent):
    """Anything a user does. `enrolled` starts a journey, `module_completed` carries the module's number."""

    topic = "journey-events"
    model_config = example(user_id="ada", timestamp="2026-03-02T19:30:00Z", type="module_completed", value=2)

    timestamp: AwareDatetime
    """When it happened, not when it was sent."""
    type: Name
    value: float | Annotated[str, StringConstraints(max_length=256, pattern=r"^[^\x00]*$")] | None = None


class DropoutScore(UserEvent):
    topic = "dropout-scores"

    timestamp: AwareDatetime
    module: int
    """The last one completed."""
    risk: Probability
    trigger: Literal["module", "event", "silence"]
    reasons: list[str] = []
    model: str


class DropoutAlert(UserEvent):
    """One step in the life of an alert. Of two steps with one `alert_id`, the higher revision holds."""

    topic = "dropout-alerts"

    alert_id: str
    revision: int
    status: Literal["raised", "updated", "resolved"]
    timestamp: AwareDatetime
    module: int
    risk: Probability
    reasons: list[str] = []
    resolution: str | None = None
    model: str


class DropoutExample(Event):
    """A labelled example on its way from a worker to the learner. It names no user."""

    topic = "dropout-examples"

    @property
    def key(self) -> str:
        return "dropout"
