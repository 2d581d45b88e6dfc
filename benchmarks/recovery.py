"""State size, memory and recovery time for one worker that holds a million users."""

import time
from itertools import cycle

from benchmarks import workloads
from benchmarks.stage import load, memory_mib, metric, stage, worker
from sleepstream.handling import Received, States

USERS = 1_000_000


def measure(fresh, workload):
    """The users are copies of the workload's, as they stand after all their events."""
    states = States()
    workload.handler.handle(states, [Received(event, time.time()) for event in workload.events])
    values = cycle(states.seal().values())
    settings, changelog = workload.prepare(fresh()), f"{workload.name}-changelog"
    with worker(settings, "sleepstream", workload.name, **workload.settings) as service:
        service.wait_until_ready()
        empty_mib = memory_mib(service)
        service.kill()
        load(settings, ((changelog, f"user-{n}".encode(), next(values)) for n in range(USERS)), more_topics=[changelog])
        service.start()
        service.wait_until(service.is_ready, 600)
        if metric(service, "sleepstream_state_entries") != USERS:
            raise RuntimeError("the worker did not recover every user")
        return {
            "recovery_s": round(metric(service, "sleepstream_recovery_seconds"), 1),
            "state_bytes_per_user": round(metric(service, "sleepstream_state_bytes") / USERS),
            "memory_bytes_per_user": round((memory_mib(service) - empty_mib) * 2**20 / USERS),
            "empty_worker_mib": empty_mib,
        }


def run() -> dict:
    with stage() as fresh:
        return {workload.name: measure(fresh, workload) for workload in (workloads.diaries(), workloads.journeys())}
