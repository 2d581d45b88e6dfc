"""One worker as its users grow: memory, rate on random users, restart, and the changelog of one more event."""

import asyncio
import datetime as dt
import json
import random
import time
from collections import defaultdict
from itertools import count as count_from
from itertools import islice

import psutil

from benchmarks import workloads
from benchmarks.stage import counting, load, memory_mib, metric, stage, worker
from benchmarks.streams import rate, results, wait_until_idle
from sleepstream.handling import Received, States
from sleepstream.local.children import stop_all
from sleepstream.streaming.publisher import Publisher, as_records
from tests.support import eventually, partition_for

SIZES = (100_000, 1_000_000)
_EVENTS = 15_000
_IDLE_PERCENT = 20
_PART = "\x1f"


def following(event, user_id, days):
    """An event that is answered at once: the next night, or a module."""
    if hasattr(event, "date"):
        return event.model_copy(update={"user_id": user_id, "date": event.date + dt.timedelta(days)})
    step = {"type": "module_completed", "value": 1.0, "timestamp": event.timestamp + dt.timedelta(days)}
    return event.model_copy(update={"user_id": user_id, **step})


def originals(workload):
    """Each of the workload's users after all their events: the last of those, and their records by part."""
    states, last = States(), {event.key: event for event in workload.events}
    workload.handler.handle(states, [Received(event, time.time()) for event in workload.events])
    records = defaultdict(dict)
    for slot, record in states.flush().items():
        key, separator, part = slot.partition(_PART)
        if key in last and record:
            records[key][separator + part] = record
    # The user with the largest state shows the most that one event costs.
    largest = max(records, key=lambda key: sum(map(len, records[key].values())))
    workload.handler.handle(states, [Received(following(last[largest], largest, 1), time.time())])
    written = sum(len(slot) + len(record or b"") for slot, record in states.flush().items())
    return [(last[key], parts) for key, parts in records.items()], written


def joined_at(service):
    lines = (json.loads(line) for line in service.log.read_text().splitlines() if line.startswith("{"))
    return max(dt.datetime.fromisoformat(line["timestamp"]) for line in lines if line["event"] == "started").timestamp()


def wait_for_compaction(service):
    """After a rebuild RocksDB keeps a core busy for a while, and that is no cost of having many users."""
    process = psutil.Process(service.process.pid)
    eventually(lambda: process.cpu_percent(interval=1) < _IDLE_PERCENT, 600)


def measure(fresh, workload, sizes):
    """The users are copies of the workload's."""
    users, written = originals(workload)
    settings, changelog = workload.prepare(fresh(tick_interval_s=3600)), f"{workload.name}-changelog"
    figures, chance, days = {"changelog_bytes_per_event": written}, random.Random(0), count_from(1)

    def answers(numbers, then=lambda: None):
        day, before, sent_at = next(days), count(), time.time()
        load(settings, as_records(following(users[n % len(users)][0], f"user-{n}", day) for n in numbers))
        then()
        wait_until_idle(service, count, before)
        return [(at, result) for at, result in results(settings, workload) if at >= sent_at]

    with (
        worker(settings, "sleepstream", workload.name, **workload.settings) as service,
        counting(settings, workload.result_topic) as count,
    ):
        service.wait_until_ready()
        for held, size in zip((0, *sizes), sizes, strict=False):
            stop_all([service])
            # The changelog's partition is the user's, so a part must not be placed by its own key.
            load_placed(
                settings,
                (
                    (changelog, f"user-{n}".encode(), f"user-{n}{part}".encode(), record)
                    for n in range(held, size)
                    for part, record in users[n % len(users)][1].items()
                ),
            )
            service.start()
            service.wait_until(service.is_ready, 1800)
            read_s, drawn = metric(service, "sleepstream_recovery_seconds"), chance.sample(range(size), _EVENTS)
            wait_for_compaction(service)
            on_disk, cached = (round(rate(answers(drawn), _EVENTS)) for _ in range(2))
            figures[size] = {
                "users_rebuilt_per_s": round((size - held) / read_s),
                "random_events_per_s": on_disk,
                "cached_events_per_s": cached,
                "memory_mib": memory_mib(service),
                "folder_bytes_per_user": round(metric(service, "sleepstream_state_bytes") / size),
            }
            stop_all([service])
            figures[size]["restart_s"] = round(answers(drawn[:1], then=service.start)[0][0] - joined_at(service), 1)
    return figures | {"state_bytes_per_user": sum(sum(map(len, parts.values())) for _, parts in users) // len(users)}


def load_placed(settings, records):
    async def publish():
        publisher = Publisher(settings)
        await publisher.start()
        while part := list(islice(records, 4000)):
            placed = defaultdict(list)
            for topic, user, key, value in part:
                placed[topic, partition_for(user, settings.partitions)].append((topic, key, value, []))
            await publisher.send(placed)
        await publisher.stop()

    asyncio.run(publish())


def run(sizes=SIZES, names=("diaries", "journeys")) -> dict:
    figures = {}
    for workload in (getattr(workloads, name)() for name in names):
        with stage() as fresh:
            figures[workload.name] = measure(fresh, workload, sizes)
    return figures
