"""Follows each user's journey: scores it on events and on silence, alerts, and sends examples to the learner.

Every user has a clock of their own. Their events move it, and so do ticks, unless the user's last event came late:
then more of their history may be on its way, and ticks wait for a grace period.
"""

import datetime as dt
import math
import zlib
from collections.abc import Sequence
from itertools import islice
from typing import Literal, NamedTuple

import msgspec

from sleepstream.dropout import labels
from sleepstream.dropout.alerts import Alerter, AlertState, Grants
from sleepstream.dropout.features import FeatureBuilder, Row
from sleepstream.dropout.journey import NEVER, Journey, Status
from sleepstream.dropout.labels import Snapshot
from sleepstream.dropout.model import Model, Predictor
from sleepstream.dropout.programme import DAY, Programme
from sleepstream.dropout.tracking import Tracker, seconds
from sleepstream.errors import InputError
from sleepstream.events.base import derive_id
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import DropoutExample, DropoutScore, JourneyEvent, PeerSample
from sleepstream.events.platform import Tick
from sleepstream.handling import Output, Received, Rejected, States

BACKFILL_GRACE_S = 900.0
_LATE_S = 3600.0
_HISTORY_S = 2 * DAY
_SCORE_STEP = 0.02
_CHUNK = 2048


class User(msgspec.Struct, omit_defaults=True, gc=False):
    format: int
    layout: str
    journey: Journey
    alert: AlertState
    snapshots: list[Snapshot] = []
    next_snapshot_at: float = math.inf
    live: bool = False
    """Some event of theirs arrived when it was news, not as history."""
    imported_until: float = NEVER
    unreviewed: bool = False
    """Events have come since the last review."""
    scored_at: float = NEVER
    risk: float = 0.0


class _Score(NamedTuple):
    timestamp: float
    module: int
    trigger: Literal["module", "event", "silence"]
    revision: int
    status: Status


class _Job(NamedTuple):
    """A row for the model, and what is waiting for its answer."""

    user_id: str
    user: User
    row: Row
    scores: Sequence[_Score]
    snapshot: Snapshot | None = None


class DropoutHandler:
    """Takes `JourneyEvent`, `DiaryEntry` and `Tick`. With `modules_only` it scores completed modules and no more."""

    def __init__(
        self, programme: Programme, *, backfill_grace_s: float = BACKFILL_GRACE_S, modules_only: bool = False
    ) -> None:
        self.programme = programme
        self.backfill_grace_s = backfill_grace_s
        self.modules_only = modules_only
        self.tracker = Tracker(programme)
        self.features = FeatureBuilder(programme)
        self.alerter = Alerter(programme)
        self.predictor = Predictor(Model.untrained(programme), self.features)

    def use_model(self, model: Model) -> None:
        self.predictor = Predictor(model, self.features)

    def use_grants(self, grants: Grants) -> None:
        self.alerter.use_grants(grants)

    def handle(self, states: States, batch: Sequence[Received]) -> list[Output]:
        run = _Run(self, states)
        for event, at in batch:
            if isinstance(event, JourneyEvent | DiaryEntry):
                run.apply(event, at)
            elif isinstance(event, Tick):
                run.tick(min(event.now.timestamp(), at + _LATE_S))
        run.finish()
        return run.outputs


class _Run:
    """One batch. Rows wait in `_jobs`, so that the model runs on many at once."""

    def __init__(self, handler: DropoutHandler, states: States) -> None:
        self._handler = handler
        self._programme = handler.programme
        self._states = states
        self._moments: dict[str, tuple[User, float, float]] = {}
        """The users whose latest events are not scored yet, with those events' time and arrival."""
        self._jobs: list[_Job] = []
        self._released: list[tuple[str, Snapshot, dict[str, object]]] = []
        self.outputs: list[Output] = []

    def apply(self, event: JourneyEvent | DiaryEntry, arrived: float) -> None:
        user_id, at, tracker = event.user_id, seconds(event), self._handler.tracker
        moment = self._moments.get(user_id)
        user = moment[0] if moment else self._load(user_id)
        journey = user.journey
        try:
            fingerprint = tracker.admit(journey, event, at, arrived)
        except InputError as error:
            if isinstance(event, JourneyEvent):  # The diary service answers for diaries.
                self.outputs.append(Rejected(event, str(error)))
            return
        if fingerprint is None:
            return
        if not moment or moment[1] != at:
            if moment:
                self._score_moment(user_id, *moment)
            if at > journey.newest_at:
                self._catch_up(user_id, user, at, release=arrived - at <= _LATE_S)
        if arrived - at <= _HISTORY_S:
            user.live = True
        elif not user.live:
            user.imported_until = max(user.imported_until, at)
        highest = journey.module
        if tracker.apply(journey, event, at, fingerprint) > highest:
            labels.note_progress(user.snapshots, journey.module, at)
        if user.alert.open and (step := self._handler.alerter.on_event(user_id, user.alert, journey, arrived)):
            self.outputs.append(step)
        self._moments[user_id] = user, at, arrived

    def tick(self, now: float) -> None:
        self.finish()
        while due := list(islice(self._states.due(now), _CHUNK)):
            users = [(user_id, self._load(user_id)) for _, user_id in due]
            reviews = []
            for user_id, user in users:
                self._catch_up(user_id, user, now, release=True)
                if not self._handler.modules_only and self._status(user, now) in ("active", "dropped_out"):
                    reviews.append((user_id, user))
            self._run_model()
            self._review(reviews, now)
            for user_id, user in users:
                self._states.put(user_id, user, wake_at=self._next_wake(user, now))

    def finish(self) -> None:
        for user_id, moment in self._moments.items():
            self._score_moment(user_id, *moment)
        self._moments.clear()
        self._run_model()

    def _load(self, user_id: str) -> User:
        user = self._states.get(user_id, User) or User(1, self._programme.layout, Journey(), AlertState())
        if user.layout != self._programme.layout:
            user.layout, user.snapshots = self._programme.layout, []
        return user

    def _status(self, user: User, now: float) -> Status:
        return user.journey.status(now, self._programme.modules, self._programme.dropout_s)

    def _score_moment(self, user_id: str, user: User, at: float, arrived: float) -> None:
        """Score a user's events with one timestamp together, and decide when to look at the user again."""
        journey, handler = user.journey, self._handler
        if journey.started_at == math.inf:
            self._states.put(user_id, user)
            return
        newest = journey.newest_at
        status = self._status(user, newest)
        if user.next_snapshot_at == math.inf and status == "active":
            user.next_snapshot_at = newest + _phase(user_id) * self._programme.dropout_s
        scores = [
            _Score(at, number, "module", journey.events, status)
            for number, done in journey.completed.items()
            if done == at
        ]
        if scores:
            row = handler.features.row(journey, newest, at_module=True)
            # Features that reach well past the module would leak its outcome to the learner.
            learnable = status == "active" and newest - at <= DAY and journey.completed[journey.module] == at
            snapshot = self._snapshot(user, at, row, at_module=True) if learnable else None
            self._jobs.append(_Job(user_id, user, row, scores, snapshot))
        now = max(newest, user.scored_at)
        if not handler.modules_only and (not scores or now > at):
            score = _Score(now, journey.module, "event", journey.events, self._status(user, now))
            self._jobs.append(_Job(user_id, user, handler.features.row(journey, now), (score,)))
        user.scored_at, user.unreviewed = now, True
        if arrived - at > _LATE_S:
            # Users leave a backfill in random order, or the learner would get all early leavers first.
            wake_at = arrived + handler.backfill_grace_s * (1 + _phase(user_id))
        else:
            wake_at = self._next_wake(user, arrived) if handler.modules_only else arrived
        self._states.put(user_id, user, wake_at=wake_at)
        if len(self._jobs) >= _CHUNK:
            self._run_model()

    def _snapshot(self, user: User, at: float, row: Row, *, at_module: bool) -> Snapshot:
        snapshot = Snapshot(at, *row, imported=not user.live, unannounced=at_module and user.live)
        labels.keep(user.snapshots, snapshot)
        return snapshot

    def _catch_up(self, user_id: str, user: User, now: float, *, release: bool) -> None:
        """Move a user's clock through a time without events."""
        if user.snapshots and (last := user.snapshots[-1]).unannounced and last.at < now:
            last.unannounced = False
            sample_id = derive_id("sample", user_id, last.at)
            layout = self._programme.layout
            self.outputs.append(PeerSample(id=sample_id, layout=layout, series=last.series, values=last.values))
        # Snapshots at fixed times show the learner what silences look like, of those who stay and of those who leave.
        while (at := user.next_snapshot_at) < now:
            if self._status(user, at) != "active":
                user.next_snapshot_at = math.inf
                break
            row = self._handler.features.row(user.journey, at)
            self._jobs.append(_Job(user_id, user, row, (), self._snapshot(user, at, row, at_module=False)))
            user.next_snapshot_at += self._programme.dropout_s
        if release and user.snapshots and user.snapshots[0].at + self._programme.dropout_s <= now:
            self._release(user_id, user, now)

    def _release(self, user_id: str, user: User, now: float) -> None:
        waiting = []
        for snapshot, at in zip(user.snapshots, labels.release_times(user.snapshots, user.journey, self._programme)):
            if at <= now:
                outcome: dict[str, object] = {
                    "reached": snapshot.reached or None,
                    "correction": snapshot.sent_as_left,
                    "known_day": int(at // DAY),
                    "history_until_day": int(user.imported_until // DAY) if snapshot.imported else None,
                }
                self._released.append((user_id, snapshot, outcome))
                # The learner may set history aside as unfinished, so there may be nothing to correct.
                if snapshot.reached or snapshot.imported:
                    continue
                snapshot.sent_as_left = True
            waiting.append(snapshot)
        user.snapshots = waiting

    def _next_wake(self, user: User, now: float) -> float | None:
        programme = self._programme
        times = labels.release_times(user.snapshots, user.journey, programme)
        times.append(user.next_snapshot_at + programme.dropout_s)
        if user.snapshots and user.snapshots[-1].unannounced:
            times.append(user.snapshots[-1].at)
        if not self._handler.modules_only:
            times.append(self._handler.alerter.next_review(user.alert, now))
            if self._status(user, now) == "active":
                since = user.journey.silent_since
                next_review = since + (max(0, (now - since) // programme.review_s) + 1) * programme.review_s
                rule_fires = since + programme.inactivity_days * DAY
                times += next_review, since + programme.dropout_s, rule_fires if rule_fires > now else math.inf
        wake_at = min(times)
        return max(wake_at, now + 1e-3) if wake_at < math.inf else None

    def _run_model(self) -> None:
        jobs, self._jobs = self._jobs, []
        if jobs:
            predictions = self._handler.predictor.predict(
                [job.row for job in jobs], explain=not self._handler.modules_only
            )
            for job, (leaving, risk, reasons) in zip(jobs, predictions, strict=True):
                if job.snapshot:
                    job.snapshot.predicted = leaving
                for score in job.scores:
                    event = self._event(job.user_id, score, risk, reasons)
                    job.user.risk = event.risk
                    self.outputs.append(event)
        for user_id, snapshot, outcome in self._released:
            outcome.update(
                id=derive_id("example", user_id, snapshot.at, outcome["correction"]),
                layout=self._programme.layout,
                series=snapshot.series,
                values=snapshot.values,
                predicted=snapshot.predicted,
            )
            self.outputs.append(DropoutExample.model_validate(outcome))
        self._released.clear()

    def _review(self, users: Sequence[tuple[str, User]], now: float) -> None:
        handler = self._handler
        rows = [self._review_row(user, now) for _, user in users]
        for (user_id, user), (_, risk, reasons) in zip(users, handler.predictor.predict(rows), strict=True):
            journey = user.journey
            status = self._status(user, now)
            at = now if status == "active" else journey.silent_since + self._programme.dropout_s
            score = self._event(user_id, _Score(at, journey.module, "silence", journey.events, status), risk, reasons)
            if at > user.scored_at and (abs(score.risk - user.risk) >= _SCORE_STEP or status == "dropped_out"):
                user.scored_at, user.risk = at, score.risk
                self.outputs.append(score)
            backfilled = user.unreviewed and not user.live
            user.unreviewed = False
            trained = handler.predictor.model.trained
            if step := handler.alerter.on_review(
                user.alert, journey, score, now, trained=trained, backfilled=backfilled
            ):
                self.outputs.append(step)

    def _review_row(self, user: User, now: float) -> Row:
        journey = user.journey
        # Just after a module, the review sees what the module's score saw.
        fresh = journey.completed.get(journey.module) == journey.newest_at and now - journey.newest_at <= _LATE_S
        return self._handler.features.row(journey, journey.newest_at if fresh else now, at_module=fresh)

    def _event(self, user_id: str, score: _Score, risk: float, reasons: list[str]) -> DropoutScore:
        if score.status == "finished":
            risk, reasons = 0.0, []
        elif score.status == "withdrew":
            risk, reasons = 1.0, ["withdrew"]
        elif score.status == "dropped_out":
            risk, reasons = 1.0, [f"counts as dropped out after {self._programme.dropout_after_days:g} days of silence"]
        predictor = self._handler.predictor
        score_id = derive_id(user_id, score.timestamp, score.trigger, score.module)
        return DropoutScore(
            id=f"{score_id}-{score.revision}",
            user_id=user_id,
            score_id=score_id,
            revision=score.revision,
            timestamp=dt.datetime.fromtimestamp(score.timestamp, dt.UTC),
            module=score.module,
            trigger=score.trigger,
            status=score.status,
            risk=risk,
            reasons=reasons,
            model=predictor.name,
            simulated=predictor.model.simulated,
        )


def _phase(user_id: str) -> float:
    """A fixed number between 0 and 1 for each user."""
    return (zlib.crc32(user_id.encode()) * 2654435761 % 2**32 + 1) / 2**32
