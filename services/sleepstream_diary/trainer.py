"""The scheduled trainer. Each round runs in a process of its own, so the service is small in between."""

import asyncio
import datetime as dt
import multiprocessing
from functools import partial
from multiprocessing.connection import Connection

import structlog
from prometheus_client import Counter, Gauge

from sleepstream.errors import SleepstreamError
from sleepstream.streaming.service import Service
from sleepstream.streaming.worker import run
from sleepstream_diary.settings import DiarySettings

RUNS = Counter("sleepstream_trainer_runs", "Rounds of training.", ["outcome"])
LAST_RUN = Gauge("sleepstream_trainer_last_run_timestamp_seconds", "When the last round that did not fail ended.")
# After a start or a failure: soon enough that daily restarts cannot keep it from ever training.
_FIRST_WAIT_HOURS = 1
_log = structlog.get_logger()


def _round(settings: DiarySettings, results: Connection) -> None:
    from sleepstream_diary.retraining import retrain

    try:
        results.send(retrain(settings, dt.datetime.now(dt.UTC)))
    except SleepstreamError as error:
        results.send(("failed", str(error)))


async def _round_in_child(settings: DiarySettings) -> tuple[str, str]:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_round, args=(settings, sender))
    with sender:
        child.start()
    try:
        outcome, reason = await asyncio.to_thread(receiver.recv)
        return outcome, reason
    except EOFError:
        return "failed", "the training process ended without a result; it may have run out of memory"
    finally:
        child.kill()
        child.join()


async def _train_on_schedule(settings: DiarySettings) -> None:
    for outcome in ("promoted", "kept", "skipped", "failed"):
        RUNS.labels(outcome)
    wait_hours = soon = min(_FIRST_WAIT_HOURS, settings.train_interval_hours)
    while True:
        await asyncio.sleep(wait_hours * 3600)
        outcome, reason = await _round_in_child(settings)
        RUNS.labels(outcome).inc()
        if outcome == "failed":
            _log.error("training failed", cause=reason)
            wait_hours = soon
        else:
            _log.info("training round", outcome=outcome, reason=reason)
            LAST_RUN.set_to_current_time()
            wait_hours = settings.train_interval_hours


def main() -> None:
    settings = DiarySettings.load()
    run(
        Service(name="trainer", default_port=9107, sources=[], background=partial(_train_on_schedule, settings)),
        settings,
    )
