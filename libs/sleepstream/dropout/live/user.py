"""All that a worker stores on one user in one programme."""

import math
from typing import Self

import msgspec

from sleepstream.dropout.alerts.policy import AlertState
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import NEVER, Journey
from sleepstream.dropout.features.tracking import CORRECTABLE_NIGHTS
from sleepstream.dropout.live.returns import Group
from sleepstream.dropout.model.labels import Labels
from sleepstream.dropout.upgrades import upgrade_user
from sleepstream.events.base import derive_id
from sleepstream.events.diary import DiaryEntry
from sleepstream.nights import Answers
from sleepstream.ordering import Order, place
from sleepstream.programme import Programme


class EarlyEntry(msgspec.Struct, array_like=True, gc=False):
    entry: bytes
    arrived: float
    derived: Answers | None = None


class User(msgspec.Struct, omit_defaults=True, gc=False):
    FORMAT = 1
    upgrade = staticmethod(upgrade_user)

    programme: str
    """One of its names."""
    layout: str
    """Of the programme that the snapshots were taken under."""
    phase: float
    """A fixed number from 0 to 1, which spreads users' timed work."""
    journey: Journey
    labels: Labels
    alert: AlertState
    live: bool = False
    """Their first event, or something that they did themselves, arrived when it was news, not as history."""
    revision: int = 0
    """Of the scores that follow from their latest event."""
    scored_at: float = NEVER
    risk: float = 0.0
    early_diaries: dict[float, EarlyEntry] = {}
    """Backfilled entries that are ahead of the journey's events, by time."""
    diary_order: dict[float, Order] = {}
    """By time, for the nights that can still be corrected."""
    group: Group | None = None
    """Their place in `ReturnRates`."""
    has_cold_state: bool = msgspec.field(default=False, name="shelved")
    wake_times: dict[str, float] = {}
    """By part of the key, if the user is in several programmes."""

    @classmethod
    def new(cls, user_id: str, programme: Programme) -> Self:
        phase = int(derive_id(user_id)[:8], 16) / 16**8
        return cls(programme.name, programme.layout, phase, Journey(), Labels(), AlertState())

    def holds(self, entry: DiaryEntry, at: float, arrived: float) -> bool:
        """Place the entry among those for its night: an older one, or the retry of a corrected one, does not hold."""
        holds, self.diary_order[at] = place(self.diary_order.get(at), entry, arrived)
        if len(self.diary_order) > CORRECTABLE_NIGHTS + len(self.early_diaries) + 1:
            del self.diary_order[min(self.diary_order)]
        return holds

    def next_sample(self, clock: Clock, before: float) -> float:
        """The next fixed time for a snapshot, if it is `before`, and the user is still in the programme by then."""
        journey, period, sampled_until = self.journey, clock.dropout_s, self.labels.sampled_until
        # Before the first module only timing is learnt, which takes fewer examples.
        spacing = period / 2 if journey.module else period
        after = (sampled_until if sampled_until > journey.newest_at else journey.newest_at) + 1e-3
        at = (after // spacing + self.phase) * spacing
        if at <= after:
            at += spacing
        return at if at < before and journey.status(at, clock) == "active" else math.inf

    def next_review(self, clock: Clock, now: float) -> float:
        """Each further step of silence, the inactivity rule's limit, and the moment of counting as dropped out."""
        if self.journey.status(now, clock) != "active":
            return math.inf
        since, review_s = self.journey.silent_since, clock.programme.review_s
        step = clock.after(since, (max(0, clock.between(since, now) // review_s) + 1) * review_s)
        limit = clock.inactive_at(since)
        return min(step, clock.dropout_at(since), limit if limit > now else math.inf)
