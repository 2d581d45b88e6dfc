"""What one partition's users do together, and what that says about each one's silence."""

from sleepstream.dropout.alerts.backlog import BacklogAllowance
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import Journey
from sleepstream.dropout.live.backfill import Backfill
from sleepstream.dropout.live.context import ProgrammeContext
from sleepstream.dropout.live.outages import OutageDetector
from sleepstream.dropout.live.reminders import Reminders
from sleepstream.dropout.live.returns import ReturnRates, group_of
from sleepstream.dropout.live.user import User
from sleepstream.dropout.model.outreach import SILENT_DAYS
from sleepstream.handling import States
from sleepstream.programme import DAY

# An outage that is still going on is taken to last this much longer, so that nobody is woken at every tick.
_OUTAGE_AHEAD_S = 3600.0
_OUTAGE_START_WITHIN_S = 600.0


class PartitionActivity:
    """One programme's, during one batch."""

    def __init__(self, context: ProgrammeContext, states: States) -> None:
        self._context, self._programme, self._states = context, context.programme, states
        self._key = f"\x01pulse.{context.programme.first_name}"  # No user id holds a control character.
        self._detector = states.get(self._key, OutageDetector) or OutageDetector()
        self._returns = states.get(self._key, ReturnRates, "company") or ReturnRates()
        self._allowance = states.get(self._key, BacklogAllowance, "allowance") or BacklogAllowance()
        self.reminders = states.get(self._key, Reminders, "reminders") or Reminders()
        self.backfill = states.get(self._key, Backfill, "backfill") or Backfill()
        self._changed: dict[str, object] = {}
        """By part of the key."""
        self.steady_clock = self._past_clock()
        """It knows of no outage that is still going on."""

    def close(self) -> None:
        for part, value in self._changed.items():
            self._states.put(self._key, value, part)

    def clock(self, now: float) -> Clock:
        if now <= self._detector.alarm_at or not self._detector.stopped(now, self._programme):
            return self.steady_clock
        return Clock(self._programme, [*self.steady_clock.outages, (self._detector.heard_at, now + _OUTAGE_AHEAD_S)])

    def note_time(self, now: float) -> None:
        if self._detector.stopped(now, self._programme):
            self._context.seen_stopped_at = now

    def note_own_event(self, at: float, last_active_at: float) -> None:
        detector, outages = self._detector, self._detector.outages
        if at > detector.heard_at + _OUTAGE_START_WITHIN_S or last_active_at // DAY < at // DAY:
            detector.hear(at, last_active_at, self._programme)
            self._changed[""] = detector
            if detector.outages is not outages:
                self.steady_clock = self._past_clock()

    def note_history(self, at: float, arrived: float, new_user: bool) -> None:
        self.backfill.note(at, arrived, new_user)
        if at < self.steady_clock.steady_from and self.backfill.is_large and self.steady_clock.stands_still(at):
            self._detector.fill_in(at)
            self._changed[""] = self._detector
            self.steady_clock = self._past_clock()
        self._changed["backfill"] = self.backfill

    def is_reminder(self, kind: str, journey: Journey, at: float) -> bool:
        """Count an event of an undeclared type, and say whether that type is taken for a reminder."""
        if kind in self.reminders.proven:
            return False
        self.reminders.note(kind, journey, at, self._context.tracker)
        self._changed["reminders"] = self.reminders
        return self.reminders.includes(kind)

    def reminders_in_silence(self, journey: Journey) -> list[str]:
        """The undeclared types that have not ended the user's present silence."""
        kinds = {name.partition("[")[0] for name, each in journey.series.items() if each.last_at > journey.silent_since}
        return sorted(
            kind for kind in kinds if self._context.tracker.kind(kind).in_doubt and self.reminders.includes(kind)
        )

    def allows_backlog_alert(self, now: float) -> bool:
        self._changed["allowance"] = self._allowance
        return self._allowance.take(now, self._detector.usual)

    def regroup(self, user: User, at: float) -> None:
        """The user has come back from their last group, and may now fall silent with a new one."""
        group = group_of(at, user.journey.module, self._programme)
        if group != user.group and not user.journey.withdrawn:
            if user.group:
                self._returns.note_return(user.group)
            self._returns.join(group)
            user.group = group
            self._changed["company"] = self._returns

    def peers_back(self, user: User, now: float) -> float:
        """The share who have come back, of those who fell silent with the user; 1 if the user is not silent."""
        silent = now - user.journey.silent_since >= SILENT_DAYS * DAY
        return self._returns.share_back(user.group) if silent and user.group else 1.0

    def _past_clock(self) -> Clock:
        return Clock(self._programme, [*self._context.declared.outages, *self._detector.outages])
