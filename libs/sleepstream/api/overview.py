"""A programme at a glance, and its users by risk."""

import datetime as dt
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from sleepstream.api import Answer, Page, RequestBody, Search
from sleepstream.events.base import Name, Probability
from sleepstream.events.journey import JourneyEvent

UserStatus = Literal["active", "dropped_out", "withdrew", "finished", "unscored"]


class Standing(Answer):
    """A user in one programme, as of their latest risk score."""

    user_id: str
    programme: str
    status: UserStatus
    """`unscored`: there is a diary, a recording or an event, but no risk yet."""
    risk: float | None
    module: int | None
    """The last one completed."""
    reasons: list[str]
    model: str | None
    simulated: bool
    started_at: AwareDatetime | None
    scored_at: AwareDatetime | None
    assignee: str | None = None
    """The colleague on whose caseload the user is."""
    follow_up: dt.date | None = None


class StandingPage(Page[Standing]):
    total: int
    """Of those that match, on all pages."""


class StandingFilter(RequestBody):
    search: Search = ""
    """A part of the user's id, in any case."""
    status: UserStatus | None = None
    min_risk: Probability = 0
    module: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    assignee: Name | None = None
    unassigned: bool = False
    """Only those on nobody's caseload, or on that of a colleague who has left."""
    follow_up_by: dt.date | None = None
    """Only those who are to be followed up on this date or earlier."""
    not_improving: bool = False
    """Only those who take part, and after some weeks are neither well nor reliably better."""
    sort: Literal["risk", "user_id"] = "risk"
    """By risk, active users come first: the risk of one who has left is 1."""


class RiskRanks(Answer):
    """Of a programme whose model is too new for its risks to be read as chances. Show your team a rank instead."""

    programme: str
    deciles: list[float]
    """Nine risks, rising, that part the active users into tenths."""


class JudgedEvent(Answer):
    event: JourneyEvent
    type: str
    """In the form in which types are compared."""
    refusal: str | None
    """Why the dropout service does not count it."""


class Headcount(Answer):
    active: int = 0
    finished: int = 0
    dropped_out: int = 0
    withdrew: int = 0


class ModuleCount(Headcount):
    module: int
    """The last one completed; 0 before the first."""


class Cohort(Headcount):
    month: str
    """In which its users started, in UTC, as 2026-03."""
    users: int
    completed: list[int]
    """How many of them have completed module 1, 2 and so on."""


class Change(Answer):
    """Means over the users who have both a first value and one from a later week."""

    measure: str
    users: int
    first: float
    latest: float


class Waits(Answer):
    """Hours from an alert's raising."""

    alerts: int
    median_h: float | None
    p90_h: float | None


class AlertFigures(Answer):
    kind: Literal["dropout", "safety"]
    raised: int
    open: int
    """Snoozed ones included."""
    outcomes: dict[str, int]
    """`by-itself` counts those that the service resolved, and to which nobody gave an outcome."""
    to_acknowledgement: Waits
    to_contact: Waits
    """Until the outcome `contacted` or `re-engaged` was given."""


class ModelHealth(Answer):
    model: Literal["dropout", "diary", "staging"]
    state: Literal["healthy", "attention", "baseline", "unknown"]
    """`baseline`: a rule stands in for a trained model. `unknown`: too few results to tell."""
    finding: str
    simulated: bool = False


class Overview(Answer):
    programme: str
    users: Headcount
    """Those who have a risk score."""
    follow_ups_due: int = 0
    """Users whose follow-up date is today or earlier, in UTC."""
    not_improving: int = 0
    modules: list[ModuleCount]
    cohorts: list[Cohort]
    sleep: list[Change]
    """From the first weekly summary to the latest."""
    questionnaires: list[Change]
    alerts: list[AlertFigures]
    models: list[ModelHealth]
