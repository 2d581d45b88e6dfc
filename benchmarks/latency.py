"""From an app's send to the result being on the broker, at shares of a worker's full rate."""

import asyncio
import json
import time
from datetime import datetime

import numpy as np

from benchmarks import workloads
from benchmarks.stage import counting, load, stage, worker
from benchmarks.streams import rate, results, wait_until_idle
from sleepstream.streaming.publisher import Publisher, as_records

_LOADS = {"half": 1 / 2, "a quarter": 1 / 4}
_SECONDS = 6
_RUNS = 3


async def send_steadily(settings, records, per_second):
    """When each record was due. A sender that falls behind adds to the latency rather than hiding it."""
    publisher = Publisher(settings)
    await publisher.start()
    started, sent = time.time(), 0
    while sent < len(records):
        await asyncio.sleep(0.005)
        due = int((time.time() - started) * per_second)
        last = publisher.send(publisher.by_partition(records[sent:due]))
        sent = due
    await last
    await publisher.stop()
    return started + np.arange(len(records)) / per_second


def serve(fresh, workload, feed):
    settings = workload.prepare(fresh(tick_interval_s=3600))
    with (
        worker(settings, "sleepstream", workload.name, **workload.settings) as service,
        counting(settings, workload.result_topic) as count,
    ):
        service.wait_until_ready()
        fed = feed(settings)
        wait_until_idle(service, count)
    return results(settings, workload), fed


def subject(document):
    """What an event and its result have in common."""
    return document["user_id"], document.get("date") or datetime.fromisoformat(document["timestamp"])


def measure(fresh, workload):
    records = as_records(workload.events)
    full = rate(serve(fresh, workload, lambda settings: load(settings, records))[0], len(records))
    return {name: at_rate(fresh, workload, records, full * share) for name, share in _LOADS.items()}


def at_rate(fresh, workload, records, per_second):
    records = records[: int(per_second * _SECONDS)]
    figures = {"events_per_s": round(per_second), "p50_ms": [], "p99_ms": []}
    for _ in range(_RUNS):
        found, due = serve(fresh, workload, lambda settings: asyncio.run(send_steadily(settings, records, per_second)))
        due_at = {subject(json.loads(record[2])): at for record, at in zip(reversed(records), due[::-1], strict=True)}
        answered_at = {subject(result): at for at, result in reversed(found)}
        delays_ms = [1000 * (answered_at[key] - due_at[key]) for key in answered_at.keys() & due_at.keys()]
        for percent in (50, 99):
            figures[f"p{percent}_ms"].append(round(np.percentile(delays_ms, percent)))
    return figures


def run() -> dict:
    with stage() as fresh:
        return {workload.name: measure(fresh, workload) for workload in (workloads.diaries(), workloads.journeys())}
