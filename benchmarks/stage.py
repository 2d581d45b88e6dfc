"""A broker to measure on, and the ways to load it and to watch it."""

import asyncio
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import psutil
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from sleepstream.local.platform import LocalService
from sleepstream.settings import Settings
from sleepstream.streaming.admin import administering, ensure_topics
from sleepstream.streaming.publisher import Publisher
from tests.support import Broker


@contextmanager
def stage():
    """Gives a function that makes settings with fresh topics, all on one broker."""
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:

        def fresh(**changes):
            name = uuid.uuid4().hex[:8]
            settings = Settings(
                home=Path(folder, name), kafka_bootstrap=broker.address, topic_prefix=f"{name}.", **changes
            )
            ensure_topics(settings)
            return settings

        yield fresh


def load(settings, records):
    """Put (topic, key, value) records on the broker."""

    async def publish():
        publisher, remaining = Publisher(settings), iter(records)
        while part := list(islice(remaining, 2000)):
            await publisher.publish_records(part)
        await publisher.stop()

    asyncio.run(publish())


@contextmanager
def worker(settings, runtime, work, **more):
    command = [sys.executable, "-m", "benchmarks.workers", runtime, work]
    service = LocalService(f"{runtime}-{work}", settings, command=command, allow_simulated_models=True, **more)
    try:
        yield service
    finally:
        service.kill()


@contextmanager
def counting(settings, topic):
    """Gives a function that counts the records written to a topic."""
    places = [TopicPartition(settings.topic_prefix + topic, index) for index in range(settings.partitions)]
    with administering(settings) as admin:
        ends = dict.fromkeys(places, OffsetSpec.LATEST)
        yield lambda: sum(end.offset for end in admin.list_partition_offsets(ends).values())


def drain_rate(service, progress, total):
    """Units a second between a tenth of `total` and all of it, which leaves start-up out."""
    start = None
    while (done := progress()) < total:
        if not service.running:
            raise RuntimeError(f"{service.name} stopped: {service.last_words()}")
        if start is None and done >= total / 10:
            start = time.perf_counter(), done
        time.sleep(0.03)
    return (total - start[1]) / (time.perf_counter() - start[0])


def memory_mib(service):
    return round(psutil.Process(service.process.pid).memory_info().rss / 2**20)
