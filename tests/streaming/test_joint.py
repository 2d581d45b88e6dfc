from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.platform import Tick
from sleepstream.handling import Received, States
from sleepstream.streaming.guard import GuardedHandler
from sleepstream.streaming.joint import handle_jointly
from tests.diary.support import NOW, cohort, simulated_model
from tests.streaming.counter import Counter


def batches_of(users):
    event = st.builds(
        lambda user, kind: JourneyEvent(user_id=user, timestamp=NOW, type=kind),
        st.sampled_from(users),
        st.sampled_from(["login", "login", "login", "alert", "wake", "refuse", "fail"]),
    )
    tick = st.just(Tick(service="counter", now=NOW))
    return st.lists(st.one_of(*[event] * 9, tick).map(lambda each: Received(each, 0)), min_size=1, max_size=4)


@given(st.lists(st.tuples(batches_of("ab"), batches_of("cd")), max_size=4))
def test_each_partition_ends_with_the_outputs_and_state_that_a_call_of_its_own_gives(rounds):
    together, apart = ([GuardedHandler(Counter(), States()) for _ in range(2)] for _ in range(2))
    with capture_logs():
        for batches in rounds:
            work = [(guarded.states, batch) for guarded, batch in zip(together, batches, strict=True)]
            joint = handle_jointly(Counter(), work) or [None, None]
            for one, other, batch, outputs in zip(together, apart, batches, joint, strict=True):
                assert one.handle(batch, outputs) == other.handle(batch)
                assert one.take_changes() == other.take_changes()


def test_diary_service_answers_three_partitions_in_one_call_as_it_does_in_three():
    handler, entries = DiaryHandler(simulated_model()), cohort(users=9, seed=5)
    homes = {user_id: place % 3 for place, user_id in enumerate(sorted({entry.user_id for entry in entries}))}
    batches = [[Received(each, NOW.timestamp()) for each in entries if homes[each.user_id] == n] for n in range(3)]
    work = [(States(), batch) for batch in batches]

    for (states, batch), outputs in zip(work, handle_jointly(handler, work), strict=True):
        alone = handler.handle(own := States(), batch)
        assert [output.encode() for output in outputs] == [output.encode() for output in alone]
        assert states.flush() == own.flush()
