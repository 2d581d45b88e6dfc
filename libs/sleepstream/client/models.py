"""What the gateway's API takes and gives, besides the events themselves."""

from ipaddress import ip_address
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, model_validator

from sleepstream.events.base import Name, Part, Probability
from sleepstream.events.psg import RecordingStart, Stage

MAX_BATCH_EVENTS = 10_000
MAX_BATCH_BYTES = 8 * 2**20

T = TypeVar("T")
Role = Literal["publisher", "clinician", "scorer", "admin"]
AlertState = Literal["new", "acknowledged", "snoozed", "resolved"]
Outcome = Literal["re-engaged", "contacted", "unreachable", "left", "false-alarm", "other"]
DeliveryState = Literal["pending", "delivered", "failed"]
Note = Annotated[str, StringConstraints(min_length=1, max_length=4000, pattern=r"^[^\x00]*$")]


class Question(Part):
    """What a caller sends. FastAPI needs such a model built before it sees it."""

    model_config = ConfigDict(defer_build=False)


class Answer(BaseModel):
    """Unknown fields are ignored, so that a client can read a later gateway's answers."""

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Problem(Answer):
    detail: str


class Page(Answer, Generic[T]):
    items: list[T]
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last one."""


class Accepted(Answer):
    id: str
    """The event's own, or the one derived from its content."""


class Refusal(Answer):
    index: int
    """The event's place in the batch, from 0."""
    detail: str


class BatchResult(Answer):
    accepted: int
    """How many events Kafka has: all but the refused ones."""
    refused: list[Refusal]


class NewKey(Question):
    name: Name
    """Whose it is. The audit trail shows it."""
    role: Role
    user_id: Name | None = None
    """Ties a publisher's key to one user, whose diary, predictions and advice it may then read too."""

    @model_validator(mode="after")
    def _only_publishers_are_tied(self) -> Self:
        if self.user_id and self.role != "publisher":
            raise ValueError("only a publisher's key can be tied to a user")
        return self


class Key(Answer):
    id: str
    name: str
    role: Role
    user_id: str | None
    created_at: AwareDatetime
    revoked_at: AwareDatetime | None


class IssuedKey(Key):
    secret: str
    """Shown this once: only its hash is kept."""


class Session(Answer):
    key: Key
    csrf_token: str | None
    """Send it as `X-CSRF-Token` with every request but GET. Null when the request carried a key."""


class Alert(Answer):
    alert_id: str
    user_id: str
    state: AlertState
    risk: float
    module: int
    """The last one completed."""
    reasons: list[str]
    model: str
    simulated: bool
    """The model was trained on simulated data."""
    raised_at: AwareDatetime
    updated_at: AwareDatetime
    """Of the dropout service's latest step."""
    acknowledged_at: AwareDatetime | None
    assignee: str | None
    snoozed_until: AwareDatetime | None
    outcome: str | None
    """Set when a person resolved it."""
    resolution: str | None
    """Set when the dropout service resolved it."""


class AlertPage(Page[Alert]):
    total: int
    """Of the alerts that match, on all pages."""


class AlertFilter(Question):
    state: Literal["open", "all", "new", "acknowledged", "snoozed", "resolved"] = "open"
    """`open` is new and acknowledged together."""
    user_id: Name | None = None
    assignee: Name | None = None
    unassigned: bool = False
    min_risk: Probability = 0
    module: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    sort: Literal["risk", "newest", "oldest"] = "risk"


class AlertAction(Question):
    action: Literal["acknowledge", "assign", "snooze", "note", "resolve", "reopen"]
    assignee: Name | None = None
    """With `assign`. Left out, it takes the assignment back."""
    until: AwareDatetime | None = None
    """With `snooze`. Left out, it ends the snooze."""
    outcome: Outcome | None = None
    """Needed with `resolve`."""
    note: Note | None = None
    """Needed with `note`, and allowed with every action."""

    @model_validator(mode="after")
    def _fields_fit_action(self) -> Self:
        for field, action in (("assignee", "assign"), ("until", "snooze"), ("outcome", "resolve")):
            if getattr(self, field) and self.action != action:
                raise ValueError(f"`{field}` goes only with the action `{action}`")
        for field, action in (("outcome", "resolve"), ("note", "note")):
            if self.action == action and not getattr(self, field):
                raise ValueError(f"the action `{action}` needs `{field}`")
        return self


class AlertChange(Answer):
    """One line of the audit trail."""

    sequence: int
    alert_id: str
    at: AwareDatetime
    action: str
    """A person's action, or the dropout service's `raised`, `updated` or `resolved`."""
    actor: str | None
    """The name of the key that acted; null for the dropout service."""
    key_id: str | None
    detail: str | None
    """The assignee, the end of the snooze, the outcome, or the service's risk or resolution."""
    note: str | None


class Recording(Answer):
    start: RecordingStart
    received_at: AwareDatetime
    epochs: int | None
    """Null until the recording has ended."""
    scored_epochs: int
    revision: int | None
    """Of its latest scores."""
    final: bool


class Uploaded(Answer):
    recording_id: str
    epochs: int


class Label(Answer):
    epoch: int
    stage: Stage


class Trace(Answer):
    channel: str
    unit: str
    rate_hz: float
    samples: list[float | None]
    """Null where a sample is not a number."""


class Spectrogram(Answer):
    """Of the first EEG."""

    epochs_per_column: int
    step_hz: float
    power_db: list[list[float | None]]
    """A column for each run of epochs from the first, with a value for each `step_hz` from 0. Null without signal."""


class Erased(Answer):
    found: bool
    """Whether the database held anything on the user. The id is barred either way."""
    recordings: list[str]
    """Those that were erased too."""


class DeadLetterSummary(Answer):
    id: str
    received_at: AwareDatetime
    service: str
    source_topic: str
    replayed_at: AwareDatetime | None
    reason: str


class Routing(Question):
    """Which alerts a destination gets."""

    name: Name
    statuses: list[Literal["raised", "updated", "resolved"]] = Field(default=["raised"], min_length=1, max_length=3)
    min_risk: Probability = 0
    """Raised and updated alerts below it are left out."""


class WebDestination(Routing):
    kind: Literal["webhook", "slack"]
    url: HttpUrl
    allow_http: bool = False
    """Permit an unencrypted URL on another machine."""

    @model_validator(mode="after")
    def _url_is_usable(self) -> Self:
        # Checked as it will be stored: percent-encoding can make it longer than pydantic would read back.
        if len(str(self.url)) > 2000:
            raise ValueError("the URL has more than 2,000 characters")
        if self.url.scheme == "http" and not self.allow_http and not is_loopback(self.url.host or ""):
            raise ValueError("alerts would travel unencrypted: use https, or set `allow_http` on a network you trust")
        return self


class EmailDestination(Routing):
    kind: Literal["email"]
    address: Annotated[
        str, StringConstraints(max_length=254, pattern=r"^[A-Za-z0-9_%+'-]+(\.[A-Za-z0-9_%+'-]+)*@[A-Za-z0-9.-]+$")
    ]
    digest_hour_utc: Annotated[int, Field(ge=0, le=23)] | None = None
    """Send one message a day at this hour. Left out, each alert is sent at once."""


NewDestination = Annotated[WebDestination | EmailDestination, Field(discriminator="kind")]


class Destination(Answer):
    id: str
    created_at: AwareDatetime
    settings: NewDestination
    secret: str | None = None
    """What a webhook is signed with. Only the answer that creates the destination has it."""


class Delivery(Answer):
    id: str
    """Also the `webhook-id`, on every attempt."""
    destination_id: str
    alert_id: str
    state: DeliveryState
    attempts: int
    created_at: AwareDatetime
    attempted_at: AwareDatetime | None
    due_at: AwareDatetime | None
    """Of the next attempt."""
    result: str | None
    """What came of the last attempt."""


def is_loopback(host: str) -> bool:
    """Whether a URL's host is this machine.

    >>> is_loopback("[::1]"), is_loopback("localhost"), is_loopback("localhost.example.org")
    (True, True, False)
    """
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
