"""Kafka to Kafka: one worker with a backlog, beside its peers and its two ceilings."""

import json
import time
from collections import Counter

import numpy as np

from benchmarks import workloads
from benchmarks.stage import counting, drain_rate, load, memory_mib, stage, worker
from sleepstream.handling import Received, States
from sleepstream.streaming.publisher import as_records
from tests.support import read_all

_PEER_SECONDS = 15
_BATCH = 4000


def wait_until_idle(service, count, limit_s=float("inf")):
    """Until results have stopped coming, or have come for `limit_s`."""
    last, first_at, changed_at = 0, None, None
    while not first_at or (time.monotonic() - changed_at < 3 and time.monotonic() - first_at < limit_s):
        if not service.running:
            raise RuntimeError(f"{service.name} stopped: {service.last_words()}")
        time.sleep(0.25)
        if (now := count()) > last:
            last, changed_at = now, time.monotonic()
            first_at = first_at or changed_at


def results(settings, workload):
    """(broker time in seconds, user, number of the user's events applied, result), in time order."""
    records = sorted(read_all(settings, workload.result_topic), key=lambda record: record.timestamp)
    decoded = ((record.timestamp / 1000, json.loads(record.value)) for record in records)
    return [(at, result["user_id"], result[workload.count_field], result) for at, result in decoded]


def rate(found):
    """Input events a second, from the first tenth of the results on, by the broker's clock."""
    start, applied, before = found[len(found) // 10][0], Counter(), 0
    for at, user, number, _ in found:
        before += max(0, number - applied[user]) if at <= start else 0
        applied[user] = max(applied[user], number)
    return (applied.total() - before) / (found[-1][0] - start), applied.total()


def library_rate(workload):
    """The handler alone on decoded events, with no state or results encoded."""
    states, now = States(), time.time()
    batch = [Received(event, now) for event in workload.events]
    started = time.perf_counter()
    for start in range(0, len(batch), _BATCH):
        workload.handler.handle(states, batch[start : start + _BATCH])
    return round(len(batch) / (time.perf_counter() - started))


def compare(fresh, workload):
    records, figures, ours = as_records(workload.events), {"events": len(workload.events)}, {}
    for runtime in ("sleepstream", "quix", "faust"):
        settings = workload.prepare(fresh())
        load(settings, records)
        with (
            worker(settings, runtime, workload.name, **workload.settings) as service,
            counting(settings, workload.result_topic) as count,
        ):
            wait_until_idle(service, count, float("inf") if runtime == "sleepstream" else _PEER_SECONDS)
            memory = memory_mib(service)
        found = results(settings, workload)
        per_second, applied = rate(found)
        values = {(user, number, result["id"]): workload.values(result) for _, user, number, result in found}
        ours = ours or values
        shared = values.keys() & ours.keys()
        if len(shared) < len(values) / 2 or (runtime == "sleepstream" and applied < 0.999 * len(records)):
            raise RuntimeError(f"{runtime} gave other results than expected for {workload.name}")
        np.testing.assert_allclose([values[key] for key in shared], [ours[key] for key in shared], atol=0.0011)
        figures[runtime] = {"events_per_s": round(per_second), "memory_mib": memory, "results_compared": len(shared)}
    return figures | {"library_events_per_s": library_rate(workload)}


def bare_rate(fresh):
    settings, records = fresh(), as_records(workloads.counts().events) * 3
    load(settings, records)
    with worker(settings, "bare", "count") as service, counting(settings, "dropout-scores") as count:
        return round(drain_rate(service, count, len(records)))


def run() -> dict:
    with stage() as fresh:
        loads = workloads.counts(), workloads.diaries(), workloads.journeys()
        return {workload.name: compare(fresh, workload) for workload in loads} | {"bare_events_per_s": bare_rate(fresh)}
