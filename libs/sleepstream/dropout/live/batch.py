"""Follows one programme's journeys: scores them on events and on silence, alerts, and sends examples to the learner.

Every user has a clock of their own. Their events move it, and so do ticks, unless the user's last event came late:
then more of their history may be on its way, and ticks wait for a grace period.

An event is scored at once if it marks a step in the journey, is a diary entry, or ends a long silence. Any other waits
for the user's next review, which follows at the next tick and scores all that came since the last score together.
"""

import math
from collections.abc import Sequence

import msgspec

from sleepstream.dropout.alerts.delays import Delays
from sleepstream.dropout.alerts.policy import Review
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import Journey
from sleepstream.dropout.features.rows import Row
from sleepstream.dropout.features.tracking import Kind, seconds
from sleepstream.dropout.live.activity import PartitionActivity
from sleepstream.dropout.live.backfill import HISTORY_S
from sleepstream.dropout.live.context import ProgrammeContext
from sleepstream.dropout.live.scoring import CHUNK, Job, Occasion, Scorer, Trigger
from sleepstream.dropout.live.user import EarlyEntry, User
from sleepstream.dropout.live.users import Users
from sleepstream.dropout.model.labels import Contact, Snapshot
from sleepstream.dropout.model.risk import Prediction
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import DropoutAlert, JourneyEvent, LearnerInput
from sleepstream.handling import Output, Rejected, States, next_revision
from sleepstream.nights import Answers
from sleepstream.programme import DAY
from sleepstream.programme.types import ALERT_TYPES

LATE_S = 3600.0
# Silence is reported once it has moved the risk this far.
_SCORE_STEP = 0.02
_BACKFILL_CHECK_S = 3600.0
_WITHIN_REACH = "active", "dropped_out"
_MAX_EARLY_DIARIES = 400
_UNREAD_TEXT = {"comments", "medication", "answers"}


class _Latest(msgspec.Struct, gc=False):
    """A user's latest events in this batch, which share one timestamp."""

    user: User
    at: float
    arrived: float
    clock: Clock
    retracts: bool
    awaits_score: bool
    peers_back: float


class ProgrammeBatch:
    """One programme's share of one batch."""

    def __init__(self, context: ProgrammeContext, states: States, outputs: list[Output]) -> None:
        self._context, self._programme, self._tracker = context, context.programme, context.tracker
        self._outputs = outputs
        self._users = Users(states, context.programme, split=not context.modules_only)
        self._latest: dict[str, _Latest] = {}
        self._scorer = Scorer(context, outputs)
        self.activity = PartitionActivity(context, states)
        self._delays = Delays(context.programme, context.findings, states, outputs)
        self._long_silence_s = context.programme.inactivity_days * DAY

    def take(self, event: JourneyEvent | DiaryEntry, arrived: float, derived: Answers | None) -> None:
        at, latest = seconds(event), self._latest.get(event.user_id)
        user = latest.user if latest else self._users.get(event.user_id)
        if type(event) is DiaryEntry:
            if at > arrived + DAY or not user.holds(event, at, arrived):
                return
            if user.journey.newest_at < at < arrived - HISTORY_S:
                self._set_aside(user, event, at, arrived, derived)
                return
        if user.early_diaries and at <= arrived + DAY:
            self._apply_diaries(user, at)
        self._apply(user, event, at, arrived, derived)

    def recall(self, step: DropoutAlert, arrived: float) -> None:
        user = self._settled(step.user_id)
        if self._context.alerter.recall(user.alert, user.journey, step, self.activity.steady_clock):
            self._users.put(step.user_id, user, arrived if user.journey.started else math.inf)

    def reconsider_delay(self, user_id: str, arrived: float) -> None:
        """The user's consent has changed, so the next tick may have to raise an alert that was put off."""
        user = self._settled(user_id)
        if arrived < user.alert.delayed_until:
            self._users.put(user_id, user, arrived)

    def unenrol(self, user_id: str, arrived: float) -> None:
        """The journey is kept, in case staff renew the enrolment. Until then the user is not looked at."""
        self.finish()
        user = self._users.get(user_id)
        if step := self._context.alerter.on_unenrolment(user_id, user.alert, arrived):
            self._outputs.append(step)
        self._users.put(user_id, user)

    def wake(self, user_ids: Sequence[str], now: float) -> None:
        users = [(user_id, self._users.get(user_id)) for user_id in user_ids]
        backfill = self.activity.backfill
        paused = backfill.may_go_on(now)
        for _, user in users:
            if user.early_diaries:
                self._apply_diaries(user, backfill.until if paused and not user.live else now)
        self.finish()
        awaiting_history: list[tuple[str, User]] = []
        current: list[tuple[str, User]] = []
        for user_id, user in users:
            if not user.journey.started:
                self._users.put(user_id, user)
                continue
            if user.labels.history_until > -math.inf:
                user.labels.history_until = max(user.labels.history_until, backfill.until)
            (awaiting_history if paused and not user.live else current).append((user_id, user))
        if awaiting_history:
            self._advance(awaiting_history, backfill.until, now)
        if current:
            self._advance(current, now, now)

    def finish(self) -> None:
        """Score what awaits a score, and schedule the next look at each user who had an event."""
        for user_id, latest in self._latest.items():
            self._settle(user_id, latest)
        self._latest.clear()
        self._scorer.run()

    def close(self) -> None:
        self.finish()
        self._users.close()
        self.activity.close()

    def _send(self, event: LearnerInput) -> None:
        event.programme = self._programme.name
        self._outputs.append(event)

    def _set_aside(self, user: User, entry: DiaryEntry, at: float, arrived: float, derived: Answers | None) -> None:
        """Diaries come on another topic. Applied now, these would be the future of journey events still to come."""
        kept = entry.model_dump_json(exclude=_UNREAD_TEXT, exclude_none=True).encode()
        user.early_diaries[at] = EarlyEntry(kept, arrived, derived)
        if len(user.early_diaries) > _MAX_EARLY_DIARIES:
            self._apply_diaries(user, min(user.early_diaries))
        self._settled(entry.user_id)
        self._users.put(entry.user_id, user, self._end_of_grace(user, arrived) if user.journey.started else math.inf)

    def _apply_diaries(self, user: User, until: float) -> None:
        for at in sorted(at for at in user.early_diaries if at <= until):
            early = user.early_diaries.pop(at)
            self._apply(user, DiaryEntry.model_validate_json(early.entry), at, early.arrived, early.derived)

    def _apply(
        self, user: User, event: JourneyEvent | DiaryEntry, at: float, arrived: float, derived: Answers | None
    ) -> None:
        user_id, tracker, activity, journey = event.user_id, self._tracker, self.activity, user.journey
        try:
            fingerprint = tracker.admit(journey, event, at, arrived)
        except InputError as error:
            if type(event) is JourneyEvent:  # The diary service answers for diaries.
                self._outputs.append(Rejected(event, str(error)))
            return
        if fingerprint is None:
            return
        kind, retracts, reminds, own, is_step = None, False, False, True, True
        if type(event) is JourneyEvent:
            kind, retracts = tracker.kind(event.type), bool(event.retracted)
            reminds = kind.in_doubt and not retracts and activity.is_reminder(kind.name, journey, at)
            own, is_step = kind.by_user and not retracts and not reminds, kind.is_step or retracts
        now, active_at, started = at if at < arrived else arrived, journey.active_at, journey.started
        is_news = arrived - at <= HISTORY_S
        if not is_news and not user.live:
            self._note_history(user, at, arrived, started)
        if own:
            activity.note_own_event(now, active_at)
        clock, latest = activity.clock(now), self._latest.get(user_id)
        if latest and latest.awaits_score and (latest.at != at or retracts or latest.retracts):
            self._score(user_id, latest)
        if at > journey.newest_at and started:
            self._catch_up(user_id, user, at, clock)
        if is_news and (own or not started):
            user.live = True
        if kind and kind.by_staff and not retracts and isinstance(event, JourneyEvent):
            self._note_staff(user, kind, event, at, arrived, clock)

        highest, series, number = journey.module, journey.series, journey.earlier_journeys
        tracker.apply(journey, event, at, fingerprint, arrived, derived)
        if reminds:
            journey.active_at = active_at
        user.revision = next_revision(user.revision, arrived)
        if journey.earlier_journeys != number:
            user.labels.change_journey(tuple(series), at, undone=retracts)
            user.alert.alerted = False
        elif journey.module > highest:
            user.labels.note_progress(journey.module, at)
        elif journey.module < highest:
            user.labels.undo_progress(journey, at)
        if user.alert.open and (step := self._context.alerter.on_event(user_id, user.alert, journey, arrived, clock)):
            self._outputs.append(step)
        if own and is_news and at == journey.active_at and not self._context.modules_only:
            activity.regroup(user, at)

        awaits_score = (
            is_step
            or not started
            or (own and at - active_at >= self._long_silence_s)
            # A score covers all events with its timestamp, in whichever batch they come.
            or (latest is not None and latest.awaits_score)
            or at == user.scored_at
            or at in journey.completed.values()
        )
        peers_back = activity.peers_back(user, at) if awaits_score and not own else 1.0
        self._latest[user_id] = _Latest(user, at, arrived, clock, retracts, awaits_score, peers_back)

    def _note_history(self, user: User, at: float, arrived: float, started: bool) -> None:
        labels = user.labels
        self.activity.note_history(at, arrived, not started)
        if at > labels.history_until:
            labels.history_until = at
        labels.history_held_until = self._end_of_grace(user, arrived)
        user.alert.backlog_since = math.inf

    def _note_staff(self, user: User, kind: Kind, event: JourneyEvent, at: float, arrived: float, clock: Clock) -> None:
        if kind.name in ALERT_TYPES.values():
            contact = self._context.alerter.on_team_action(user.alert, kind.name, event, arrived)
        else:
            contact = Contact.of(user.journey, at, clock, after_alert=bool(user.alert.open))
        if contact:
            user.labels.note_contact(contact)

    def _end_of_grace(self, user: User, arrived: float) -> float:
        # Users leave a backfill in random order, or the learner would get all early leavers first.
        return arrived + self._context.backfill_grace_s * (1 + user.phase)

    def _settled(self, user_id: str) -> User:
        """The user, with nothing left to do for their events in this batch."""
        if latest := self._latest.pop(user_id, None):
            self._settle(user_id, latest)
        return self._users.get(user_id)

    def _settle(self, user_id: str, latest: _Latest) -> None:
        user = latest.user
        if latest.awaits_score:
            self._score(user_id, latest)
        if not user.journey.started:
            wake_at = math.inf
        elif latest.arrived - latest.at > LATE_S and not latest.retracts:
            wake_at = self._end_of_grace(user, latest.arrived)
        elif self._context.modules_only:
            wake_at = self._next_wake(user, latest.at, latest.clock)
        else:
            wake_at = latest.arrived
        self._users.put(user_id, user, wake_at)

    def _score(self, user_id: str, latest: _Latest) -> None:
        """Queue the scores for a user's events with one timestamp."""
        user, at, clock, journey = latest.user, latest.at, latest.clock, latest.user.journey
        latest.awaits_score = False
        if not journey.started:
            return
        # After a retraction the new score must come later than the one that it corrects.
        now = user.scored_at = max(journey.newest_at, user.scored_at) + 1e-3 * latest.retracts
        at_module = not latest.retracts and at in journey.completed.values()
        if at_module:
            self._score_modules(user_id, user, at, latest.arrived, clock)
        if not self._context.modules_only and (now > at or not at_module):
            status = journey.status(now, clock)
            occasion = Occasion(now, journey.module, "event", user.revision, status, journey.silent_since)
            row = self._context.features.row(journey, now, clock)
            self._scorer.jobs.append(Job(user_id, user, row, (occasion,), None, latest.peers_back))
        if len(self._scorer.jobs) >= CHUNK:
            self._scorer.run()

    def _score_modules(self, user_id: str, user: User, at: float, arrived: float, clock: Clock) -> None:
        journey = user.journey
        status = journey.status(journey.newest_at, clock)
        modules = [module for module, done_at in journey.completed.items() if done_at == at]
        row = self._module_row(journey, at)
        # The learner's example leaves out every outage, also those that only this partition has found.
        features, spans_outage = self._context.features, journey.started_at < clock.steady_from
        values = features.row(journey, at, clock, at_module=True)[1] if spans_outage else row[1]
        snapshot = Snapshot(at, len(row[0]), values, imported=not user.live, unannounced=user.live)
        # Features that reach well past the module would give its outcome away to the learner.
        teaches = status == "active" and journey.module in modules and journey.newest_at - at <= DAY
        judged = teaches and user.labels.add_at_module(snapshot, journey.module, row[1]) and arrived - at <= HISTORY_S
        occasions = [Occasion(at, module, "module", user.revision, status, journey.silent_since) for module in modules]
        self._scorer.jobs.append(Job(user_id, user, row, occasions, snapshot if judged else None))
        if self._context.modules_only:
            self._announce(user_id, user, math.inf)

    def _catch_up(self, user_id: str, user: User, now: float, clock: Clock) -> None:
        """Move a user's clock through a time without events."""
        if user.labels.snapshots and user.labels.snapshots[-1].unannounced:
            self._announce(user_id, user, now)
        while (at := user.next_sample(clock, now)) < now:
            user.labels.sampled_until = at
            if not clock.stands_still(at):
                names, values = self._context.features.row(user.journey, at, clock)
                snapshot = Snapshot(at, len(names), values, imported=not user.live, unannounced=False)
                user.labels.add_at_fixed_time(snapshot, self._programme.modules)

    def _announce(self, user_id: str, user: User, now: float) -> None:
        if sample := user.labels.announce(user_id, user.journey, now, self._programme.layout):
            self._send(sample)

    def _advance(self, users: Sequence[tuple[str, User]], known_until: float, now: float) -> None:
        """Bring users up to the time until which their events are known: `now`, or where a backfill has paused."""
        clock, paused = self.activity.clock(known_until), known_until < now
        for user_id, user in users:
            self._catch_up(user_id, user, known_until, clock)
            for example in user.labels.release(user_id, user.journey, known_until, now, clock):
                self._send(example)
        if not self._context.modules_only:
            due = [(user_id, user) for user_id, user in users if _needs_review(user, known_until, clock, paused=paused)]
            self._review(due, known_until, clock, alerting=not paused)
        for user_id, user in users:
            wake_at = self._next_wake(user, known_until, clock)
            if paused and (wake_at < math.inf or user.early_diaries):
                wake_at = now + _BACKFILL_CHECK_S
            self._users.put(user_id, user, wake_at)

    def _next_wake(self, user: User, now: float, clock: Clock) -> float:
        wake_at, period = user.labels.next_due(user.journey, clock), self._programme.dropout_s
        if wake_at - period > user.journey.newest_at:
            wake_at = min(wake_at, user.next_sample(clock, wake_at - period) + period)
        if not self._context.modules_only:
            wake_at = min(wake_at, user.next_review(clock, now), self._context.alerter.next_look(user.alert, now))
        return max(wake_at, now + 1e-3)

    def _review(self, users: Sequence[tuple[str, User]], now: float, clock: Clock, *, alerting: bool) -> None:
        rows = [self._review_row(user, now, clock) for _, user in users]
        predictions = self._context.predictor.predict(rows, [self.activity.peers_back(user, now) for _, user in users])
        # The highest risks come first, in case not all alerts can be raised today.
        for (user_id, user), prediction in sorted(zip(users, predictions, strict=True), key=lambda each: -each[1].risk):
            review = self._score_review(user_id, user, prediction, now, clock)
            if alerting and user.journey.status(now, clock) in _WITHIN_REACH:
                step = self._context.alerter.on_review(user.alert, review, self._delays, self.activity)
                if isinstance(step, LearnerInput):
                    self._send(step)
                elif step:
                    self._outputs.append(step)

    def _score_review(self, user_id: str, user: User, prediction: Prediction, now: float, clock: Clock) -> Review:
        """Publish a score if there were events since the last, or if silence has moved the risk."""
        journey, status = user.journey, user.journey.status(now, clock)
        risk, reasons = self._scorer.verdict(status, prediction)
        unscored = journey.newest_at > user.scored_at
        trigger: Trigger = "silence"
        at = clock.dropout_at(journey.silent_since) if status == "dropped_out" else now
        if status not in _WITHIN_REACH or (status == "active" and unscored and now - journey.newest_at <= LATE_S):
            trigger, at = "event", journey.newest_at
        if at > user.scored_at and (unscored or abs(risk - user.risk) >= _SCORE_STEP or status == "dropped_out"):
            revision = next_revision(user.revision, now)
            occasion = Occasion(at, journey.module, trigger, revision, status, journey.silent_since)
            user.scored_at, user.risk = at, risk
            self._outputs.append(self._scorer.score(user_id, occasion, prediction))
        predictor = self._context.predictor
        return Review(
            user_id, journey, now, clock, risk, reasons, prediction, predictor.name, predictor.model.simulated
        )

    def _review_row(self, user: User, now: float, clock: Clock) -> Row:
        journey = user.journey
        # Just after a module, the review sees what the module's score saw.
        if journey.completed.get(journey.module) == journey.newest_at and now - journey.newest_at <= LATE_S:
            return self._module_row(journey, journey.newest_at)
        return self._context.features.row(journey, now, clock)

    def _module_row(self, journey: Journey, at: float) -> Row:
        """Outages that a partition found are left in, so that this risk does not depend on who shares the partition."""
        return self._context.features.row(journey, at, self._context.declared, at_module=True)


def _needs_review(user: User, now: float, clock: Clock, *, paused: bool) -> bool:
    """While a backfill is `paused`, those who were still active at its end cannot be judged."""
    status = user.journey.status(now, clock)
    if status in _WITHIN_REACH:
        return status == "dropped_out" or not paused
    return user.journey.newest_at > user.scored_at
