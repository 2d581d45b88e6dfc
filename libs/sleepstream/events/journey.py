"""What users do in a programme, and their risk of leaving it."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AwareDatetime,
    Field,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from sleepstream.events.base import Event, Name, Part, Probability, ProgrammeName, UserEvent, example

DROPOUT_MODEL = "dropout"
MAX_VALUE_LENGTH = 256
UNREADABLE = "(unreadable) "
"""It begins what is kept of a value that is neither a number nor a short text."""


def dropout_model_name(first_name: str) -> str:
    """The `name` in `models` of the model of the programme with this `first_name`."""
    return f"{DROPOUT_MODEL}.{first_name}" if first_name else DROPOUT_MODEL


class JourneyEvent(UserEvent):
    """Anything a user does. `enrolled` starts a journey, `module_completed` carries the module's number."""

    topic = "journey-events"
    model_config = example(user_id="ada", timestamp="2026-03-02T19:30:00Z", type="module_completed", value=2)

    timestamp: AwareDatetime
    """When it happened, not when it was sent."""
    type: Name
    value: float | Annotated[str, StringConstraints(max_length=MAX_VALUE_LENGTH, pattern=r"^[^\x00]*$")] | None = None
    """A number, or a category. Modules are numbered from 1. A questionnaire's items are a list, or text with commas."""
    programme: ProgrammeName | None = None
    """The `name` in its programme's file. Left out, the user's own; for a new user, the default programme."""
    alert_id: Name | None = None
    """With the `alert_*` types, which say what the team did with an alert: that alert."""
    retracted: bool | None = None
    """True takes back the event that has all the same other fields. To send that one anew, give it a new `id`."""

    @field_validator("value", mode="wrap")
    @classmethod
    def _keep_any_value(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """It may be a safety answer. The programme knows, and refuses an unreadable value of any other event."""
        try:
            return validate(value)
        except ValidationError:
            if isinstance(value, list) and len(value) > 2 and not any(isinstance(each, list | dict) for each in value):
                items = ",".join("" if each is None else str(each).replace(",", " ") for each in value)
                if len(items) <= MAX_VALUE_LENGTH and items.isprintable():
                    return items
            return (UNREADABLE + json.dumps(value, default=str))[:MAX_VALUE_LENGTH]

    def retraction(self) -> Self:
        return self.model_copy(update={"retracted": True})


class DropoutResult(UserEvent):
    programme: ProgrammeName | None = None
    programme_version: int | None = None
    """Of the programme that made it."""
    revision: int = 0
    timestamp: AwareDatetime
    module: int
    """The one just completed, or else the highest so far; 0 before the first."""
    risk: Probability
    """Of never completing the last module, if nobody steps in."""
    reasons: list[str] = Field(default_factory=list)
    """In plain words, the strongest first. They name counts and silences, never an answer or a diary's content."""
    model: str
    """The model's version, or `inactivity-rule` until it has learnt enough; the risk is then a rough guess."""
    simulated: bool = False
    """The model learnt from simulated users."""


class DropoutScore(DropoutResult):
    """A user's risk at one moment. Of two with one `score_id`, the higher revision holds."""

    topic = "dropout-scores"
    model_config = example(
        user_id="ada",
        score_id="5d41402abc4b2a76",
        revision=17,
        timestamp="2026-03-08T19:30:00Z",
        module=2,
        risk=0.64,
        trigger="silence",
        reasons=["no activity for 6 days"],
        model="3f9c1a2b",
    )

    score_id: str = ""
    """Shared by the revisions that further events with the same timestamp bring."""
    trigger: Literal["module", "event", "silence"]
    status: Literal["active", "dropped_out", "withdrew", "finished"] = "active"
    silent_since: AwareDatetime | None = None
    """The user's last own event, or else the journey's start. What is taken for a reminder does not count."""


class DropoutAlert(DropoutResult):
    """One step in the life of an alert. Of two steps with one `alert_id`, the higher revision holds."""

    topic = "dropout-alerts"
    model_config = example(
        user_id="ada",
        alert_id="7d793037a0760186",
        revision=1,
        status="raised",
        timestamp="2026-03-10T19:30:00Z",
        module=2,
        risk=0.74,
        reasons=["no activity for 8 days", "no diary for 9 days"],
        model="3f9c1a2b",
    )

    alert_id: str
    status: Literal["raised", "updated", "resolved"]
    resolution: str | None = None
    """Why it was resolved: `returned`, `finished`, `withdrew`, `risk_fell`, `unenrolled` by staff, or `retracted`
    with the whole journey."""


class LearnerInput(Event):
    """On its way to the learner. It names no user."""

    topic = "dropout-examples"

    programme: ProgrammeName | None = None

    @property
    def key(self) -> str:
        return "dropout"


class FeatureRow(LearnerInput):
    layout: str
    """Identifies the programme settings that give `values` their meaning."""
    series: Annotated[tuple[str, ...], Field(max_length=1000)]
    values: bytes
    """Little-endian 32-bit floats: the journey's figures, then those of each series."""
    new_series: Annotated[int, Field(ge=0)] | None = None
    """How many of the last `series` this user has not sent before. It lets the learner count users without ids."""


class PeerSample(FeatureRow):
    """A user's features at a module just completed, so that others can be compared with their contemporaries."""

    model_config = example(kind="sample", layout="9a0364b9", series=[], values="")

    kind: Literal["sample"] = "sample"


class Outreach(Part):
    """How things stood when the team contacted a user."""

    days_silent: Annotated[float, Field(ge=0, le=100_000)]
    days_since_module: Annotated[float, Field(ge=0, le=100_000)]
    after_alert: bool
    """An alert prompted it, rather than the team's own judgement."""


class DropoutExample(FeatureRow):
    """A user's features at some past time, and what followed."""

    model_config = example(
        kind="example", layout="9a0364b9", series=[], values="", reached=3, predicted=0.12, known_day=20520
    )

    kind: Literal["example"] = "example"
    reached: Annotated[int, Field(ge=1)] | None = None
    """The next module that the user completed; none if they left first."""
    outreach: Outreach | None = None
    """If the team stepped in before that."""
    predicted: Probability | None = None
    """At a completed module, the chance of leaving first as a trained model gave it at the time."""
    correction: bool = False
    """This example was sent before as one who left, and the user has come back."""
    known_day: int
    """When the outcome was known, in days since 1970."""
    history_until_day: int | None = None
    """If the features come from a backfill, the day on which its history ends."""


class AlertBid(LearnerInput):
    """Asks for one of a day's alerts, when the team has a weekly capacity."""

    model_config = example(kind="bid", ticket="e4d909c290d0fb1c", day=20520, risk=0.81)

    kind: Literal["bid"] = "bid"
    ticket: Name
    day: int
    """In days since 1970."""
    risk: Probability


class Outage(LearnerInput):
    """A time that counts neither as silence nor towards dropping out, such as a holiday. It may lie ahead."""

    model_config = example(kind="outage", name="Winter break", start="2026-12-24T00:00:00Z", end="2027-01-02T00:00:00Z")

    kind: Literal["outage"] = "outage"
    name: Name
    """A later outage of this name replaces this one."""
    start: AwareDatetime
    end: AwareDatetime
    cancelled: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < (self.end - self.start).total_seconds() <= 366 * 86_400:
            raise ValueError("an outage must end after it starts, and within a year")
        return self


class ModelChoice(LearnerInput):
    """Has the learner serve an earlier model while it goes on learning, or serve its latest again."""

    model_config = example(kind="choice", payload="e30=")

    kind: Literal["choice"] = "choice"
    payload: bytes | None = None
    """That of the earlier record in `models`. Left out, the learner's latest model is served from now on."""
