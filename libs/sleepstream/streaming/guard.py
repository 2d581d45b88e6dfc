"""Running a handler so that one event or one key's state that it cannot cope with costs only that one."""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import structlog

from sleepstream.errors import InputError, SleepstreamError, UnavailableError
from sleepstream.events.base import Event, RecordingEvent, UserEvent
from sleepstream.events.platform import Tick
from sleepstream.handling import Handler, Output, Received, Rejected, States

_RECENT_EVENTS = 200
_FAILURES_TO_STOP = 20
# So that no single user, however much they send, can stop a worker or keep a broken one going.
_COUNTED_PER_KEY = 5
# Stored with the state, or each restart would let some more events through.
_RECENT_KEY = "\0recent"
_log = structlog.get_logger()


@dataclass
class Handled:
    outputs: list[Output] = field(default_factory=list)
    failed: list[Event] = field(default_factory=list)
    """The events on which the handler raised."""
    woken: list[str] = field(default_factory=list)
    """The keys that were woken without a failure."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """The others, with the cause. Their state stays as it is, and they are woken again after a restart."""


class GuardedHandler:
    """A handler with one partition's state."""

    def __init__(self, handler: Handler, states: States) -> None:
        self.states = states
        self._handler = handler
        self._changes: dict[str, bytes | None] = {}

    def handle(self, batch: Sequence[Received], outputs: list[Output] | None = None) -> Handled:
        """With `outputs`, the handler has had the batch already, in a call for several partitions.

        `SleepstreamError` means that the handler fails on most events. Nothing more may then be stored.
        """
        handled = Handled()
        self._bisect_events(batch, handled, outputs)
        self._stop_if_mostly_failing(batch, handled)
        return handled

    def erase(self, key: str) -> None:
        self.states.delete(key)
        self._changes |= self.states.flush()

    def take_changes(self) -> dict[str, bytes | None]:
        """The changelog records for all that changed since the last call."""
        changes, self._changes = self._changes, {}
        return changes

    def _attempt(
        self, batch: Sequence[Received], handled: Handled, given: list[Output] | None = None
    ) -> tuple[Exception, list[str]] | None:
        """Apply all of the batch or none. A failure gives its error and the keys that had been woken."""
        try:
            outputs = self._handler.handle(self.states, batch) if given is None else given
            woken = self.states.woken
            self._changes |= self.states.flush()
        except (MemoryError, OSError, ImportError, UnavailableError):
            raise  # No fault of the event's.
        except Exception as error:
            woken = self.states.woken
            self.states.roll_back()
            return error, woken
        handled.outputs += outputs
        handled.woken += woken
        return None

    def _bisect_events(self, batch: Sequence[Received], handled: Handled, given: list[Output] | None = None) -> None:
        while failure := self._attempt(batch, handled, given):
            (error, woken), given = failure, None
            if len(batch) > 1:
                self._bisect_events(batch[: len(batch) // 2], handled)
                self._bisect_events(batch[len(batch) // 2 :], handled)
                return
            event = batch[0].event
            # A tick serves every key that is due. If some of those are to blame, it goes on without them.
            if not (isinstance(event, Tick) and woken and self._bisect_keys(batch, woken, handled)):
                _log.error("handler failed", topic=event.topic, exc_info=error)
                handled.outputs.append(Rejected(event, _cause(error)))
                if not isinstance(error, InputError):
                    handled.failed.append(event)
                return

    def _bisect_keys(self, tick: Sequence[Received], keys: Collection[str], handled: Handled) -> bool:
        """Wake the keys that can be woken, and say whether any was set aside."""
        with self.states.waking_only(keys):
            failure = self._attempt(tick, handled)
        if not failure:
            return False
        keys = sorted(keys)
        if len(keys) > 1:
            halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
            found = [self._bisect_keys(tick, half, handled) for half in halves]
            return any(found)
        _log.error("state set aside", exc_info=failure[0])
        self.states.set_aside(keys[0])
        handled.set_aside[keys[0]] = _cause(failure[0])
        return True

    def _stop_if_mostly_failing(self, batch: Sequence[Received], handled: Handled) -> None:
        recent = self.states.get(_RECENT_KEY, list[tuple[int, bool]]) or []
        if not (recent or handled.failed or handled.set_aside):
            return
        failed = {id(event) for event in handled.failed}
        outcomes = [(key, False) for key in handled.woken] + [(key, True) for key in handled.set_aside]
        outcomes += (
            (event.key if isinstance(event, UserEvent | RecordingEvent) else f"{event.id}{at}", id(event) in failed)
            for event, at in batch
            if id(event) in failed or not isinstance(event, Tick)
        )
        if not outcomes:
            return
        recent = recent + [(zlib.crc32(key.encode()), failure) for key, failure in outcomes]
        counted = Counter[bool]()
        for (_, failure), count in Counter(recent).items():
            counted[failure] += min(count, _COUNTED_PER_KEY)
        if counted[True] >= _FAILURES_TO_STOP and counted[True] > counted[False]:
            raise SleepstreamError(
                "The handler fails on most events, so the worker stops rather than make dead letters of them all. "
                "They wait in Kafka. The log has the errors: roll back the release, model or programme that is new."
            )
        recent = recent[-_RECENT_EVENTS:]
        self.states.put(_RECENT_KEY, recent if any(failure for _, failure in recent) else None)
        self._changes |= self.states.flush()


def _cause(error: Exception) -> str:
    return (str(error) if isinstance(error, InputError) else f"the service failed on it: {error!r}")[:1000]
