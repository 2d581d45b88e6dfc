"""Turns a journey into examples of one question: does the user leave before completing another module?

Leaving shows only after a long silence, while a completion shows at once. So no example is released until
`dropout_after_days` have passed, whatever its outcome, or the learner would see the stayers first.
"""

import math

import msgspec

from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import NEVER, Journey
from sleepstream.dropout.features.rows import module_of
from sleepstream.events.base import derive_id
from sleepstream.events.journey import DropoutExample, Outreach, PeerSample
from sleepstream.programme import DAY

MAX_SNAPSHOTS = 32
# Whatever one user sends, they teach the model once for each module of their first few journeys,
_TEACHING_JOURNEYS = 3
# and at fixed times this often, and twice more for each module of the programme.
_FIXED_TIME_SNAPSHOTS = 24
# A user who stays in touch but completes nothing for this many dropout periods has left the programme too.
_STALLED_PERIODS = 3


class Contact(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """How things stood when the team reached out."""

    at: float
    days_silent: float
    days_since_module: float
    after_alert: bool

    @classmethod
    def of(cls, journey: Journey, at: float, clock: Clock, *, after_alert: bool) -> "Contact":
        module_at = max(journey.completed.values(), default=journey.started_at)
        silent, waiting = (max(0, clock.between(since, at) / DAY) for since in (journey.silent_since, module_at))
        return cls(at, silent, waiting, after_alert)


class Snapshot(msgspec.Struct, array_like=True, gc=False):
    """Features as they were at one time, waiting for their outcome."""

    at: float
    series: int
    """How many of the journey's series it has. They are only ever added, so their names need no copy."""
    values: bytes
    imported: bool
    """It comes from a backfill."""
    unannounced: bool
    """It is still to be sent as a `PeerSample`."""
    predicted: float | None = None
    reached: int = 0
    reached_at: float = 0.0
    sent_as_left: bool = False
    contact: Contact | None = None
    names: tuple[str, ...] | None = None
    """Of the series, once their journey has given way to another."""
    abandoned_at: float | None = None
    """When the user enrolled again."""

    def is_blind(self, clock: Clock) -> bool:
        """A long outage may have lost the last module, so that a finisher would pass for a leaver."""
        if not clock.long_outages:
            return False
        cut_short = any(self.at < end and start < clock.dropout_at(self.at) for start, end in clock.long_outages)
        return cut_short and not self.sent_as_left and 0 < module_of(self.values) == clock.programme.modules - 1

    def known_at(self, journey: Journey, clock: Clock) -> float:
        if self.sent_as_left and not self.reached:
            return math.inf
        earliest = clock.after(self.at, clock.dropout_s)
        if self.reached:
            return max(earliest, self.reached_at)
        left_at = self.abandoned_at or (
            journey.withdrew_at if journey.withdrawn else clock.dropout_at(journey.silent_since)
        )
        return max(earliest, min(left_at, clock.after(self.at, _STALLED_PERIODS * clock.dropout_s)))


class Labels(msgspec.Struct, omit_defaults=True, gc=False):
    """One user's snapshots: one at each module, and others at fixed times, which show what silences look like."""

    snapshots: list[Snapshot] = []
    sampled_until: float = NEVER
    history_until: float = NEVER
    """The end of the backfill that brought the user, if one did."""
    history_held_until: float = NEVER
    """Backfilled snapshots wait until then, for the rest of the backfill."""
    sampled_modules: list[int] = []
    fixed_time_snapshots: int = 0
    journeys: int = 1
    introduced: int = 0
    """How many series the learner has had from this user."""
    as_scored: bytes = b""
    """The values that an unannounced snapshot was scored on, if they differ. Peers are compared on those."""

    def add_at_module(self, snapshot: Snapshot, module: int, as_scored: bytes) -> bool:
        """Says whether the snapshot was taken. One for a further event with the module's timestamp replaces it."""
        replaced = self.drop_at(snapshot.at)
        if module not in self.sampled_modules:
            self.sampled_modules.append(module)
        elif replaced:
            snapshot.unannounced = replaced.unannounced
        else:
            return False
        self._add(snapshot)
        self.as_scored = as_scored if snapshot.unannounced and as_scored != snapshot.values else b""
        return True

    def add_at_fixed_time(self, snapshot: Snapshot, modules: int) -> None:
        if self.fixed_time_snapshots < _FIXED_TIME_SNAPSHOTS + 2 * modules:
            self.fixed_time_snapshots += 1
            self._add(snapshot)

    def drop_at(self, at: float) -> Snapshot | None:
        if self.snapshots and self.snapshots[-1].at == at and not self.snapshots[-1].sent_as_left:
            self.as_scored = b""
            return self.snapshots.pop()
        return None

    def note_progress(self, module: int, at: float) -> None:
        self.drop_at(at)
        for snapshot in self.snapshots:
            if not snapshot.reached and not snapshot.abandoned_at:
                snapshot.reached, snapshot.reached_at = module, at

    def undo_progress(self, journey: Journey, at: float) -> None:
        """The module completed `at` was retracted, so what was noted of the user since then is wrong."""
        self.snapshots = [snapshot for snapshot in self.snapshots if snapshot.at < at or snapshot.sent_as_left]
        later = [(done_at, module) for module, done_at in journey.completed.items() if done_at >= at]
        for snapshot in self.snapshots:
            if snapshot.reached_at == at:
                snapshot.reached_at, snapshot.reached = min(later, default=(0.0, 0))

    def note_contact(self, contact: Contact) -> None:
        """It bears on the outcomes that were open at the time. Of several, the one in the longest silence counts."""
        for snapshot in self.snapshots:
            was_open = snapshot.at <= contact.at <= (snapshot.reached_at or snapshot.abandoned_at or math.inf)
            if was_open and (not snapshot.contact or contact.days_silent > snapshot.contact.days_silent):
                snapshot.contact = contact

    def change_journey(self, names: tuple[str, ...], at: float, *, undone: bool) -> None:
        """The user enrolled again `at`, or that is `undone`. `names` are the series of the journey that ends."""
        if undone:
            self.snapshots = [snapshot for snapshot in self.snapshots if snapshot.at < at]
        for snapshot in self.snapshots:
            snapshot.names = names[: snapshot.series] if snapshot.names is None else snapshot.names
            if snapshot.abandoned_at in (None, at):
                snapshot.abandoned_at = None if undone else at
        self.journeys += 1
        if self.journeys <= _TEACHING_JOURNEYS:
            self.sampled_modules, self.introduced = [], 0

    def announce(self, user_id: str, journey: Journey, now: float, layout: str) -> PeerSample | None:
        if not self.snapshots or not (last := self.snapshots[-1]).unannounced or last.at >= now:
            return None
        last.unannounced = False
        series, new = self._introduce(last, journey)
        values, self.as_scored = self.as_scored or last.values, b""
        return PeerSample(id=derive_id(user_id, last.at), layout=layout, series=series, values=values, new_series=new)

    def release(self, user_id: str, journey: Journey, until: float, now: float, clock: Clock) -> list[DropoutExample]:
        """The examples whose outcome is known by `until`. One of leaving stays, to be corrected if the user returns."""
        examples, waiting, period = [], [], clock.dropout_s
        for snapshot in self.snapshots:
            held = snapshot.at + period > until or (snapshot.imported and now < self.history_held_until)
            if not held and (known_at := snapshot.known_at(journey, clock)) <= until:
                if snapshot.is_blind(clock):
                    continue
                series, new = self._introduce(snapshot, journey)
                contact = snapshot.contact
                examples.append(
                    DropoutExample(
                        id=derive_id(user_id, snapshot.at, snapshot.sent_as_left),
                        layout=clock.programme.layout,
                        series=series,
                        values=snapshot.values,
                        new_series=new,
                        reached=snapshot.reached or None,
                        outreach=Outreach(
                            days_silent=contact.days_silent,
                            days_since_module=contact.days_since_module,
                            after_alert=contact.after_alert,
                        )
                        if contact
                        else None,
                        predicted=snapshot.predicted,
                        correction=snapshot.sent_as_left,
                        known_day=int(known_at // DAY),
                        history_until_day=int(self.history_until // DAY) if snapshot.imported else None,
                    )
                )
                # The learner sets aside what the history does not reach, and then has nothing to correct.
                if snapshot.reached or (snapshot.imported and known_at > self.history_until):
                    continue
                snapshot.sent_as_left = True
            waiting.append(snapshot)
        self.snapshots = waiting
        return examples

    def next_due(self, journey: Journey, clock: Clock) -> float:
        """When there is something to send, if no further event comes."""
        if self.snapshots and self.snapshots[-1].unannounced:
            return self.snapshots[-1].at
        due, period = math.inf, clock.dropout_s
        for snapshot in self.snapshots:
            if snapshot.at + period < due:
                known_at = snapshot.known_at(journey, clock)
                due = min(due, max(known_at, self.history_held_until) if snapshot.imported else known_at)
        return due

    def _add(self, snapshot: Snapshot) -> None:
        self.snapshots.append(snapshot)
        del self.snapshots[:-MAX_SNAPSHOTS]

    def _introduce(self, snapshot: Snapshot, journey: Journey) -> tuple[tuple[str, ...], int]:
        """A snapshot's series, and how many of the last ones are new from this user."""
        if snapshot.names is not None:
            return snapshot.names, 0
        new = max(0, snapshot.series - self.introduced)
        self.introduced += new
        return tuple(journey.series)[: snapshot.series], new
