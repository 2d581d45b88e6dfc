"""Which programmes a user is in, and which of them an event counts for. Workers, recorder and gateway all ask here."""

from collections.abc import Callable, Collection, Iterable
from typing import Self

import msgspec

from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.programmes import EnrolmentChange
from sleepstream.handling import States
from sleepstream.programme.in_service import Programmes
from sleepstream.programme.types import ALERT_TYPES, type_name

Names = tuple[str, ...]
Enrolling = DiaryEntry | JourneyEvent

# No programme's name has a dot, so this is no programme's part.
_PART = "enrolments.part"
_TEAM_TYPES = frozenset(ALERT_TYPES.values())


class Enrolments(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One user's. Their events begin enrolments, and only staff end or move one."""

    active: Names = ()
    ended: dict[str, str | None] = {}
    """Oldest first, each with the programme that the user moved to, if any."""
    changed_at: float = 0.0
    """When staff last changed them. An event from before that, sent again, changes nothing."""

    @property
    def own(self) -> Names:
        """A user who comes back after their last enrolment has ended goes to that team, not to the default."""
        return self.active or tuple(self.ended)[-1:]

    def under(self, programmes: Programmes) -> Self:
        """With the programmes' current names."""
        name = programmes.current_name
        if not self.ended and tuple(map(name, self.active)) == self.active:
            return self
        ended = {name(each): moved_to and name(moved_to) for each, moved_to in self.ended.items()}
        return type(self)(tuple(dict.fromkeys(map(name, self.active))), ended, self.changed_at)

    def is_sole(self, name: str | None) -> bool:
        """Whether the user is in one programme alone, which is the one named if any. Most events need no more."""
        return len(self.active) == 1 and (name is None or name == self.active[0])

    def following(self, name: str) -> str:
        """The programme that has taken the user over from this one, or else the same."""
        for _ in self.ended:
            name = self.ended.get(name) or name
        return name

    def programmes_for(
        self, event: Enrolling, at: float, programmes: Programmes, sender: Collection[str] | None = None
    ) -> Names:
        """Those that an event received `at` counts for. `InputError` says why there is none.

        `sender` holds the programmes of a key that is limited to some. A diary entry or a safety answer is never
        refused for the programme that it names.
        """
        if self.is_sole(event.programme):
            return self.active
        if type(event) is DiaryEntry and event.deleted and self.own:
            return self.own
        own = self.own or tuple(sender or [programmes.default_at(at).name])
        if event.programme is None and not self.own:
            return one_of(own, at, programmes)
        vital = type(event) is DiaryEntry or _may_be_safety_answer(event, own, programmes)
        if event.programme is None or (vital and not programmes.find(event.programme)):
            within = [name for name in own if not sender or name in sender]
            return own if vital and self.own else one_of(within or own, at, programmes)
        named = programmes[event.programme].name
        current = self.following(named)
        if not _begins_enrolment(event):
            return tuple(dict.fromkeys([named, current]))
        if current not in self.ended or not self.active:
            return (current,)
        if vital:
            return own
        raise InputError(f"programme: staff have ended the user's enrolment in '{named}', and only they can renew it")

    def after(self, event: Enrolling, names: Names, at: float) -> Self:
        """With the enrolments that an event begins, which counts for these programmes."""
        if names == self.active or at < self.changed_at or not _begins_enrolment(event):
            return self
        return self.joining(names)

    def joining(self, names: Iterable[str]) -> Self:
        if not (new := tuple(name for name in names if name not in self.active)):
            return self
        ended = {name: moved_to for name, moved_to in self.ended.items() if name not in new}
        return type(self)(self.active + new, ended, self.changed_at)

    def leaving(self, name: str, moved_to: str | None = None) -> Self:
        joined = self.joining(filter(None, [moved_to]))
        active = tuple(each for each in joined.active if each != name)
        return type(self)(active, joined.ended | {name: moved_to}, self.changed_at)

    def changed(self, change: EnrolmentChange, at: float, programmes: Programmes) -> Self:
        return self if at < self.changed_at else type(self)(tuple(change.active), change.ended, at).under(programmes)

    def team_for(self, name: str) -> str:
        """Which programme is to see to a safety alert that was raised under this one."""
        following = self.following(name)
        return self.own[-1] if following in self.ended else following

    def audience(self, name: str) -> Names:
        """Whose staff get a result about the user's diary or recordings that was made under this programme.

        The worker that made it may be ahead of these enrolments, or behind them.
        """
        return self.active if self.active and (name in self.active or name in self.ended) else (name,)


class Enroller:
    """Keeps the enrolments of one partition's users in its state, during one batch.

    `inherited` gives the programmes of a user whose state is from a release that kept no enrolments.
    """

    def __init__(self, programmes: Programmes, states: States, inherited: Callable[[str], Iterable[str]]) -> None:
        self._programmes, self._states, self._inherited = programmes, states, inherited
        self._read: dict[str, Enrolments] = {}

    def of(self, user_id: str) -> Enrolments:
        if (found := self._read.get(user_id)) is None:
            stored = self._states.get(user_id, Enrolments, _PART)
            found = self._read[user_id] = (stored or Enrolments(tuple(self._inherited(user_id)))).under(
                self._programmes
            )
            if not stored:
                self._keep(user_id, found)
        return found

    def admit(self, event: Enrolling, at: float) -> Names:
        """The programmes that the event counts for, in which the user is enrolled from now on."""
        before = self.of(event.user_id)
        names = before.programmes_for(event, at, self._programmes)
        if (after := before.after(event, names, at)) is not before:
            self._keep(event.user_id, after)
        return names

    def change(self, change: EnrolmentChange, at: float) -> Names:
        """Returns the programmes that the user has left by it."""
        before = self.of(change.user_id)
        self._keep(change.user_id, after := before.changed(change, at, self._programmes))
        return tuple(name for name in before.active if name not in after.active)

    def _keep(self, user_id: str, enrolments: Enrolments) -> None:
        self._read[user_id] = enrolments
        self._states.put(user_id, enrolments, _PART)


def one_of(names: Collection[str], at: float, programmes: Programmes) -> Names:
    """The only one of these, or else the default programme if it is among them."""
    if len(names) == 1:
        return tuple(names)
    if (default := programmes.default_at(at).name) in names:
        return (default,)
    raise InputError(f"programme: the event must name one of {', '.join(names)}")


def _begins_enrolment(event: Enrolling) -> bool:
    """Neither taking something back nor the team's work on an alert does."""
    if isinstance(event, DiaryEntry):
        return not event.deleted
    return not event.retracted and type_name(event.type) not in _TEAM_TYPES


def _may_be_safety_answer(event: Enrolling, own: Names, programmes: Programmes) -> bool:
    found = filter(None, map(programmes.find, (*own, *filter(None, [event.programme]))))
    return isinstance(event, JourneyEvent) and any(
        programme.answers.may_read(event.type) or programme.answers.alarms(event.type, event.value)
        for programme in found
    )
