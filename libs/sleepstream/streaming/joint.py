"""One call of a handler for the batches of several partitions, so that they share its fixed cost."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from sleepstream.events.platform import Tick
from sleepstream.handling import Handler, Output, Received, Rejected, States

T = TypeVar("T")


class _JointStates(States):
    """Passes each key on to the state of its partition."""

    def __init__(self, owners: Mapping[str, States]) -> None:
        super().__init__()
        self._owners = owners

    def get(self, key: str, kind: type[T], part: str = "") -> T | None:
        return self._owners[key].get(key, kind, part)

    def put(self, key: str, value: object, part: str = "", *, wake_at: float | None = None) -> None:
        self._owners[key].put(key, value, part, wake_at=wake_at)

    def parts(self, key: str) -> list[str]:
        return self._owners[key].parts(key)


def handle_jointly(handler: Handler, work: Sequence[tuple[States, Sequence[Received]]]) -> list[list[Output]] | None:
    """Each batch's outputs, with its changes still to be flushed. With None, nothing has changed.

    A tick concerns a whole partition, and a failure must be traced to its event, so those need a call for each batch.
    """
    if any(type(event) is Tick for _, batch in work for event, _ in batch):
        return None
    places = {event.key: place for place, (_, batch) in enumerate(work) for event, _ in batch}
    states = _JointStates({key: work[place][0] for key, place in places.items()})
    outputs: list[list[Output]] = [[] for _ in work]
    try:
        for output in handler.handle(states, [each for _, batch in work for each in batch]):
            outputs[places[(output.event if isinstance(output, Rejected) else output).key]].append(output)
    except Exception:
        for own, _ in work:
            own.roll_back()
        return None
    return outputs
