"""Running a handler so that one event it cannot cope with costs only that event."""

from collections.abc import Sequence

import structlog

from sleepstream.errors import InputError, UnavailableError
from sleepstream.handling import Handler, Output, Received, Rejected, States

_log = structlog.get_logger()


class GuardedHandler:
    """A handler with one partition's state."""

    def __init__(self, handler: Handler, states: States) -> None:
        self.states = states
        self.failures = 0
        self._handler = handler
        # Sealing after every batch would encode a busy key again and again. These allow redoing the work instead.
        self._unsealed: list[Sequence[Received]] = []
        self._changes: dict[str, bytes | None] = {}

    def handle(self, batch: Sequence[Received]) -> Sequence[Output]:
        try:
            outputs = self._handler.handle(self.states, batch)
        except (MemoryError, OSError, ImportError, UnavailableError):
            raise  # No fault of the event's.
        except Exception as error:
            self.states.roll_back()
            for earlier in self._unsealed:
                self._handler.handle(self.states, earlier)
            self._seal()
            if len(batch) > 1:
                return [*self.handle(batch[: len(batch) // 2]), *self.handle(batch[len(batch) // 2 :])]
            self.failures += 1
            _log.error("handler failed", topic=batch[0].event.topic, exc_info=error)
            cause = str(error) if isinstance(error, InputError) else f"the service failed on it: {error!r}"
            return [Rejected(batch[0].event, cause[:1000])]
        self._unsealed.append(batch)
        return outputs

    def erase(self, key: str) -> None:
        self.states.delete(key)
        self._seal()

    def take_changes(self) -> dict[str, bytes | None]:
        """The changelog records for all that changed since the last call."""
        self._seal()
        changes, self._changes = self._changes, {}
        return changes

    def _seal(self) -> None:
        self._changes |= self.states.seal()
        self._unsealed.clear()
