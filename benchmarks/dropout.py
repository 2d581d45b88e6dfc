"""The dropout library's speed and size on simulated users, in CPU time: `python -m benchmarks.dropout`."""

import datetime as dt
import gc
import json
import time

import psutil

from sleepstream.dropout.handler import DropoutHandler
from sleepstream.dropout.programme import DAY, Programme
from sleepstream.dropout.replay import Replay
from sleepstream.dropout.simulate import simulate_events
from sleepstream.dropout.user import User
from sleepstream.events.platform import Tick
from sleepstream.handling import Received, States

END = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
BATCH = 2000


def timed(work):
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def feed(handler, events):
    """As a worker does, with live events: every one is scored, and state is sealed after each batch."""
    states = States()
    for start in range(0, len(events), BATCH):
        handler.handle(
            states, [Received(event, event.timestamp.timestamp()) for event in events[start : start + BATCH]]
        )
        states.seal()
    return states


def hold(states, users, programme):
    """Copies of the simulated users who are in progress, one due every 1/users of a day."""
    now = END.timestamp()
    originals = States()
    for _, user_id in list(states.due(float("inf"))):
        user = states.get(user_id, User)
        if user.journey.status(now + DAY, programme) == "active":
            originals.put(user_id, user)
    records = list(originals.seal().values())
    held = States()
    for number in range(users):
        user_id = f"user-{number}"
        held.restore(user_id, bytes(bytearray(records[number % len(records)])))
        held.put(user_id, held.get(user_id, User), wake_at=now + DAY * (number + 1) / users)
        if number % BATCH == 0:
            held.seal()
    held.seal()
    return held


def tick_ms(handler, states, at):
    tick = Received(Tick(service="dropout", now=dt.datetime.fromtimestamp(at, dt.UTC)), at)
    return round(1000 * timed(lambda: (handler.handle(states, [tick]), states.seal()))[1], 2)


def run(users_held: int = 1_000_000) -> dict:
    programme = Programme.load()
    events = simulate_events(users=3000, seed=1, until=END)
    gc.disable()  # As `dropout replay` does.
    replay, replay_s = timed(lambda: Replay(programme).run(events))
    gc.freeze()
    gc.enable()
    handler = DropoutHandler(programme)
    handler.use_model(replay.final_model())
    states, handler_s = timed(lambda: feed(handler, events))

    memory = psutil.Process().memory_info().rss
    held = hold(states, users_held, programme)
    memory = psutil.Process().memory_info().rss - memory
    ticks, due_so_far = {}, 0
    for due in (0, users_held // 10_000, users_held // 1000, users_held // 100):
        due_so_far += due
        ticks[due] = tick_ms(handler, held, END.timestamp() + DAY * (due_so_far + 0.5) / users_held)
    return {
        "events": len(events),
        "replay_events_per_s": round(len(events) / replay_s),
        "handler_events_per_s": round(len(events) / handler_s),
        "users_held": len(held),
        "state_bytes_per_user": round(held.sealed_bytes / len(held)),
        "memory_bytes_per_user": round(memory / len(held)),
        "tick_ms_by_users_due": ticks,
    }


if __name__ == "__main__":
    print(json.dumps(run(), indent=2))
