"""Turns a journey into examples of one question: does the user leave before completing another module?

Leaving shows only after a long silence, while a completion shows at once. So no example is released until
`dropout_after_days` have passed, whatever its outcome, or the learner would see the stayers first.
"""

import math

import msgspec

from sleepstream.dropout.journey import Journey
from sleepstream.dropout.programme import Programme

MAX_SNAPSHOTS = 32
# A user who stays in touch but completes nothing for this many dropout periods has left the programme too.
_STALLED_PERIODS = 3


class Snapshot(msgspec.Struct, array_like=True, gc=False):
    """Features as they were at one time, waiting for their outcome."""

    at: float
    series: tuple[str, ...]
    values: bytes
    imported: bool
    unannounced: bool
    """It is still to be sent as a `PeerSample`."""
    predicted: float = 0.0
    reached: int = 0
    reached_at: float = 0.0
    sent_as_left: bool = False


def keep(snapshots: list[Snapshot], snapshot: Snapshot) -> None:
    """Add a snapshot, in place of one that an earlier event with the same timestamp made."""
    if snapshots and snapshots[-1].at == snapshot.at:
        snapshots.pop()
    snapshots.append(snapshot)
    del snapshots[:-MAX_SNAPSHOTS]


def note_progress(snapshots: list[Snapshot], module: int, at: float) -> None:
    # A second module at the same moment is no outcome of the first.
    if snapshots and snapshots[-1].at == at:
        snapshots.pop()
    for snapshot in snapshots:
        if not snapshot.reached:
            snapshot.reached, snapshot.reached_at = module, at


def release_times(snapshots: list[Snapshot], journey: Journey, programme: Programme) -> list[float]:
    """When each outcome can go to the learner, if no further event comes."""
    period = programme.dropout_s
    withdrawn = journey.withdrew_at > -math.inf and journey.withdrew_at >= journey.joined_at
    left_at = journey.withdrew_at if withdrawn else journey.silent_since + period
    times = []
    for snapshot in snapshots:
        if snapshot.reached:
            times.append(max(snapshot.at + period, snapshot.reached_at))
        elif snapshot.sent_as_left:
            times.append(math.inf)
        else:
            times.append(max(snapshot.at + period, min(left_at, snapshot.at + _STALLED_PERIODS * period)))
    return times
