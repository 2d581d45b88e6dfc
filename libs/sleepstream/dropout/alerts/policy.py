"""When to tell the team about a user: one open alert each, with hysteresis and a cool-down."""

import datetime as dt
import math
from typing import Literal, Protocol

import msgspec

from sleepstream.dropout.alerts.delays import Delays
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import Journey
from sleepstream.dropout.model.labels import Contact
from sleepstream.dropout.model.outreach import SILENT_DAYS
from sleepstream.dropout.model.risk import INACTIVITY_RULE, Prediction
from sleepstream.events.base import derive_id
from sleepstream.events.journey import AlertBid, DropoutAlert, JourneyEvent
from sleepstream.handling import next_revision
from sleepstream.programme import DAY, Programme
from sleepstream.programme.types import ALERT_REOPENED, ALERT_RESOLVED, CONTACT_OUTCOMES

# The learner grants a day's alerts at midnight UTC; this leaves time for its answer to arrive.
GRANT_DELAY_S = 600.0
_UPDATE_STEP = 0.1  # A smaller change of risk is no news to the team.
_OWED_S = 3 * DAY
_BACKLOG_REVIEWS = 2
# Until this share of the peers who will stay is back, a silence may be the programme's timetable.
_MOST_STAYERS = 0.75


class Grants(msgspec.Struct, frozen=True):
    """The bids that won one day's share of the weekly capacity."""

    day: int = 0
    tickets: tuple[str, ...] = ()


class OpenAlert(msgspec.Struct, gc=False):
    id: str
    revision: int
    risk: float
    model: str
    simulated: bool
    module: int
    silent_since: float
    was_silent: bool
    """Any activity resolves it. One about an active user stands until their next module, or until the risk falls."""
    reasons: list[str] = []
    last_look: Contact | None = None
    """How things stood at the last review. The team often reports a contact only after the user has returned."""


class AlertState(msgspec.Struct, omit_defaults=True, gc=False):
    raised: int = 0
    """How many alerts the last alerted silence has had."""
    stepped_at: float = -math.inf
    """The time of the latest step."""
    open: OpenAlert | None = None
    last: OpenAlert | None = None
    """The one that was open last."""
    closed_by_team: bool = False
    cool_until: float = -math.inf
    alerted: bool = msgspec.field(default=False, name="spent")
    """The risk has not fallen since the last alert, so it is no news."""
    alerted_silence: float = msgspec.field(default=-math.inf, name="spent_silence")
    bid_day: int = 0
    delayed_until: float = -math.inf
    """A trial has put off the alert that was due."""
    backlog_since: float = -math.inf
    """The first review after a backfill or an upgrade; infinite until then. An alert soon after it is rationed."""


class Review(msgspec.Struct, gc=False):
    """How a user stands at one look."""

    user_id: str
    journey: Journey
    now: float
    clock: Clock
    risk: float
    reasons: list[str]
    prediction: Prediction
    """The model's own view, which differs from `risk` for a dropout."""
    model: str
    simulated: bool


class Partition(Protocol):
    """What the policy asks about the users of the same partition."""

    def allows_backlog_alert(self, now: float) -> bool: ...

    def reminders_in_silence(self, journey: Journey) -> list[str]: ...


def daily_quota(weekly_capacity: int, day: int) -> int:
    """A day's share. Any seven days in a row add up to the capacity.

    >>> [daily_quota(10, day) for day in range(3, 10)]
    [1, 2, 1, 2, 1, 1, 2]
    """
    return (day + 1) * weekly_capacity // 7 - day * weekly_capacity // 7


class Alerter:
    def __init__(self, programme: Programme) -> None:
        self._programme = programme
        self._policy = programme.alerts
        self._grant_day = 0
        self._granted: frozenset[str] = frozenset()

    def use_grants(self, grants: Grants) -> None:
        self._grant_day, self._granted = grants.day, frozenset(grants.tickets)

    def on_event(
        self, user_id: str, state: AlertState, journey: Journey, at: float, clock: Clock
    ) -> DropoutAlert | None:
        """Resolve the open alert if the event just applied, which arrived `at`, answers it."""
        if (alert := state.open) is None:
            return None
        status = journey.status(journey.newest_at, clock)
        if not journey.started:
            return self._resolve(user_id, state, alert, at, "retracted")
        if status in ("finished", "withdrew"):
            return self._resolve(user_id, state, alert, at, status)
        if at >= clock.inactive_at(journey.silent_since):
            return None  # The event is old, or not the user's own.
        back = journey.silent_since > alert.silent_since and (alert.was_silent or journey.module < alert.module)
        return self._resolve(user_id, state, alert, at, "returned") if back or journey.module > alert.module else None

    def on_unenrolment(self, user_id: str, state: AlertState, at: float) -> DropoutAlert | None:
        return self._resolve(user_id, state, state.open, at, "unenrolled") if state.open else None

    def on_team_action(self, state: AlertState, action: str, event: JourneyEvent, at: float) -> Contact | None:
        """Follow what a person did with the latest alert, which needs no step. Returns the contact that they report."""
        alert = state.open or state.last
        if not alert or event.alert_id not in (None, alert.id):
            return None
        if action == ALERT_RESOLVED and state.open:
            self._close(state, at)
            state.closed_by_team = True
        elif action == ALERT_REOPENED and state.closed_by_team:
            state.open, state.closed_by_team = alert, False
        return alert.last_look if action == ALERT_RESOLVED and event.value in CONTACT_OUTCOMES else None

    def recall(self, state: AlertState, journey: Journey, step: DropoutAlert, clock: Clock) -> bool:
        """Take over a published step if the state lacks it, as it does while a deleted changelog is rebuilt."""
        at = step.timestamp.timestamp()
        if at <= state.stepped_at + 1e-3:
            return False
        since, state.stepped_at = min(journey.silent_since, at), at
        if step.status == "resolved":
            self._close(state, at)
            return True
        if not state.open or state.open.id != step.alert_id:
            _count(state, since)
        silent = not journey.started or _is_silent(since, at, clock)
        details = step.risk, step.model, step.simulated, step.module, since, silent, step.reasons
        state.open = OpenAlert(step.alert_id, step.revision, *details)
        return True

    def on_review(
        self, state: AlertState, review: Review, delays: Delays, partition: Partition
    ) -> DropoutAlert | AlertBid | None:
        """The step that the review calls for, or a bid if an alert is due and must compete for the team's capacity."""
        user_id, now, clock, since = review.user_id, review.now, review.clock, review.journey.silent_since
        state.backlog_since = min(state.backlog_since, now)
        inactive = now >= clock.inactive_at(since)
        raise_at, resolve_at = self._policy.limits(review.prediction.usual)
        trained = review.model != INACTIVITY_RULE
        high, low = (review.risk >= raise_at, review.risk < resolve_at) if trained else (inactive, not inactive)
        if alert := state.open:
            alert.silent_since, alert.was_silent = since, _is_silent(since, now, clock)
            alert.last_look = Contact.of(review.journey, now, clock, after_alert=True)
            return self._follow(state, alert, review, _reasons(review, partition), low=low)
        # A new long silence is news even if the risk never fell, and so is one that outlasts the team's efforts.
        if low or (inactive and (since > state.alerted_silence or state.closed_by_team)):
            state.alerted = False
        if now < state.delayed_until:
            if delays.apply_to(user_id):
                return None
            state.delayed_until = now
        # A delayed alert is owed even to a dropout, and has time to bid for capacity again. It is not drawn twice.
        owed = now < state.delayed_until + _OWED_S
        if not high or state.alerted or now < state.cool_until or not self._is_credible(review, raise_at, owed=owed):
            return None
        today = int(now // DAY)
        if self._policy.weekly_capacity is not None:
            if derive_id(user_id, today) not in self._granted:
                return self._bid(state, review, today)
        elif not owed and self._is_backlog(state, review) and not partition.allows_backlog_alert(now):
            state.backlog_since = math.inf
            return None
        if not owed and (delay := delays.draw(user_id, review.journey, review.risk, now)):
            state.delayed_until = now + delay
            return None
        return self._raise(state, review, _reasons(review, partition))

    def next_look(self, state: AlertState, now: float) -> float:
        """When to look for the answer to a bid, or at a delayed alert."""
        if now < state.delayed_until:
            return state.delayed_until
        today = now // DAY
        if state.bid_day > today:
            return state.bid_day * DAY + GRANT_DELAY_S
        return now + GRANT_DELAY_S if state.bid_day == today > self._grant_day else math.inf

    def _is_credible(self, review: Review, raise_at: float, *, owed: bool) -> bool:
        """Whether a high risk is the user's own doing, and still worth the team's time."""
        journey, clock, own = review.journey, review.clock, review.prediction
        # The first review as a dropout is the last chance; later ones come from a backfill, or only release examples.
        last_chance = self._programme.dropout_s + self._programme.review_s
        if clock.between(journey.silent_since, review.now) > last_chance and not owed:
            return False
        if clock.stands_still(review.now) or journey.may_have_finished(clock):
            return False
        # A dropout's risk is 1 by definition, so it is the model's own that must stand out.
        stands_out = review.model == INACTIVITY_RULE or (own.urgent_risk >= raise_at and bool(review.reasons))
        return self._policy.threshold is not None or (own.stayers_back >= _MOST_STAYERS and stands_out)

    def _is_backlog(self, state: AlertState, review: Review) -> bool:
        return review.clock.between(state.backlog_since, review.now) < _BACKLOG_REVIEWS * self._programme.review_s

    def _bid(self, state: AlertState, review: Review, today: int) -> AlertBid | None:
        """A bid for tomorrow, unless one is still unanswered."""
        if state.bid_day > today or (state.bid_day == today and self._grant_day < today):
            return None
        state.bid_day = today + 1
        return AlertBid(ticket=derive_id(review.user_id, today + 1), day=today + 1, risk=review.risk)

    def _raise(self, state: AlertState, review: Review, reasons: list[str]) -> DropoutAlert:
        journey, since = review.journey, review.journey.silent_since
        _count(state, since)
        alert = state.open = OpenAlert(
            id=derive_id("alert", review.user_id, state.raised, since, *filter(None, [self._programme.first_name])),
            revision=0,
            risk=review.risk,
            model=review.model,
            simulated=review.simulated,
            module=journey.module,
            silent_since=since,
            was_silent=_is_silent(since, review.now, review.clock),
            reasons=reasons,
            last_look=Contact.of(journey, review.now, review.clock, after_alert=True),
        )
        return self._step(review.user_id, state, alert, review.now, "raised")

    def _follow(
        self, state: AlertState, alert: OpenAlert, review: Review, reasons: list[str], *, low: bool
    ) -> DropoutAlert | None:
        if not low and abs(review.risk - alert.risk) < _UPDATE_STEP and reasons == alert.reasons:
            return None
        alert.risk, alert.model, alert.simulated = review.risk, review.model, review.simulated
        if low:
            state.alerted = False
            return self._resolve(review.user_id, state, alert, review.now, "risk_fell")
        alert.reasons = reasons
        return self._step(review.user_id, state, alert, review.now, "updated")

    def _close(self, state: AlertState, now: float) -> None:
        state.open, state.last = None, state.open or state.last
        state.cool_until = now + self._policy.cooldown_days * DAY

    def _resolve(self, user_id: str, state: AlertState, alert: OpenAlert, now: float, why: str) -> DropoutAlert:
        self._close(state, now)
        alert.risk = {"finished": 0.0, "withdrew": 1.0}.get(why, alert.risk)
        return self._step(user_id, state, alert, now, "resolved", why)

    def _step(
        self,
        user_id: str,
        state: AlertState,
        alert: OpenAlert,
        now: float,
        status: Literal["raised", "updated", "resolved"],
        resolution: str | None = None,
    ) -> DropoutAlert:
        # Raising is always revision 1: if it is ever repeated, it displaces nothing and notifies nobody.
        alert.revision = 1 if status == "raised" else next_revision(alert.revision, now)
        state.stepped_at = max(state.stepped_at, now)
        return DropoutAlert(
            id=derive_id(alert.id, alert.revision),
            user_id=user_id,
            programme=self._programme.name,
            programme_version=self._programme.lineage.version,
            alert_id=alert.id,
            revision=alert.revision,
            status=status,
            timestamp=dt.datetime.fromtimestamp(now, dt.UTC),
            module=alert.module,
            risk=alert.risk,
            reasons=alert.reasons,
            model=alert.model,
            simulated=alert.simulated,
            resolution=resolution,
        )


def _reasons(review: Review, partition: Partition) -> list[str]:
    """The score's reasons or else what stands in for them, and any reminders that the programme should declare."""
    if review.reasons:
        reasons = review.reasons
    elif review.model == INACTIVITY_RULE:
        reasons = ["no activity for longer than the programme's inactivity_days"]
    else:
        reasons = [f"no one sign stands out; the usual risk at this module is {review.prediction.usual:.0%}"]
    reminders = partition.reminders_in_silence(review.journey)
    return reasons + [f"'{kind}' is taken for a reminder; declare its actor in the programme" for kind in reminders]


def _is_silent(since: float, now: float, clock: Clock) -> bool:
    return now >= min(clock.after(since, SILENT_DAYS * DAY), clock.inactive_at(since))


def _count(state: AlertState, silent_since: float) -> None:
    """Alerts are numbered within their silence, so that an id owes nothing to history which may have expired."""
    state.raised = state.raised + 1 if silent_since == state.alerted_silence else 1
    state.alerted, state.alerted_silence, state.closed_by_team = True, silent_since, False
