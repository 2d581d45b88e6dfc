"""What a partition knows of the history that is being loaded into it."""

import math

import msgspec

from sleepstream.programme import DAY

HISTORY_S = 2 * DAY
"""An event that arrives this late is history, and no news."""
# The rest of a history is awaited for this long, if it has stopped short of the present and has enough users to tell.
_LONGEST_PAUSE_S = 7 * DAY
_FEWEST_USERS = 10


class Backfill(msgspec.Struct, gc=False):
    until: float = -math.inf
    """The time of the history's latest event."""
    loaded_at: float = -math.inf
    """When the last piece arrived."""
    users: int = 0

    @property
    def is_large(self) -> bool:
        """It is more than a few users whose phones were offline."""
        return self.users >= _FEWEST_USERS

    def note(self, at: float, arrived: float, new_user: bool) -> None:
        if arrived > self.loaded_at + _LONGEST_PAUSE_S:
            self.until, self.users = at, 0
        if at > self.until:
            self.until = at
        if arrived > self.loaded_at:
            self.loaded_at = arrived
        self.users += new_user

    def may_go_on(self, now: float) -> bool:
        """Whether more history may come, so that the time since `until` says nothing about its users."""
        stops_short = self.until < self.loaded_at - 2 * HISTORY_S
        return stops_short and self.is_large and now < self.loaded_at + _LONGEST_PAUSE_S
