from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from sleepstream.events.journey import JourneyEvent
from sleepstream.handling import Received, Rejected, States
from sleepstream.streaming.guard import GuardedHandler
from tests.streaming.counter import Counter

NOW = datetime(2026, 3, 2, tzinfo=UTC)
received = st.builds(
    lambda user, kind: Received(JourneyEvent(user_id=user, timestamp=NOW, type=kind), 0),
    st.sampled_from("ab"),
    st.sampled_from(["login", "login", "fail"]),
)


@given(st.lists(st.lists(received, min_size=1, max_size=8), max_size=4))
def test_failing_events_are_rejected_and_the_rest_go_as_if_they_had_never_come(batches):
    guarded, clean = GuardedHandler(Counter(), States()), States()
    with capture_logs():
        outputs = [output for batch in batches for output in guarded.handle(batch)]
    good = [item for batch in batches for item in batch if item.event.type != "fail"]

    assert [output for output in outputs if not isinstance(output, Rejected)] == Counter().handle(clean, good)
    assert sum(isinstance(output, Rejected) for output in outputs) == sum(map(len, batches)) - len(good)
    assert guarded.take_changes() == clean.seal()


def test_running_out_of_memory_ends_the_worker_rather_than_blaming_an_event():
    class Starved:
        def handle(self, states, batch):
            raise MemoryError

    with pytest.raises(MemoryError):
        GuardedHandler(Starved(), States()).handle([Received(JourneyEvent(user_id="a", timestamp=NOW, type="x"), 0)])
