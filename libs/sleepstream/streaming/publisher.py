"""Sending records in batches, and knowing when Kafka has them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from murmurhash2 import murmurhash2

from sleepstream.client.kafka import kafka_failure
from sleepstream.errors import InputError, UnavailableError
from sleepstream.events.base import Event
from sleepstream.events.topics import MAX_RECORD_BYTES, Topic
from sleepstream.handling import Publishable
from sleepstream.settings import Settings
from sleepstream.streaming.connection import connection_options
from sleepstream.streaming.internals import sender_task, wait_for_brokers
from sleepstream.streaming.topics import Topics, ensure_topics

Headers = list[tuple[str, bytes]]
Outgoing = tuple[str, bytes, bytes, Headers]
"""A topic (without the prefix), a key, a value and headers."""
Record = tuple[str, bytes, bytes | None, Headers]
"""The same, where no value deletes the key."""
ByPartition = Mapping[tuple[str, int], Sequence[Record]]
"""Records in order, by topic (without the prefix) and partition."""

FIRST_RECEIVED = "sleepstream-first-received-ms"
PUBLISH_TIMEOUT_S = 10.0


def partitions_for(keys: Iterable[bytes], partitions: int) -> list[int]:
    """The partitions that Kafka's Java client picks.

    >>> partitions_for([b"ada"], 4)
    [1]
    """
    return [(hashed & 0x7FFFFFFF) % partitions for hashed in map(murmurhash2, keys, repeat(0x9747B28C))]


def first_received(at: float) -> Headers:
    """Lets an event that is sent again keep its place in time."""
    return [(FIRST_RECEIVED, b"%d" % round(at * 1000))]


def as_records(events: Iterable[Publishable], received_at: float | None = None) -> list[Outgoing]:
    headers = [] if received_at is None else first_received(received_at)
    return [(event.topic, event.key.encode(), event.encode(), headers) for event in events]


async def open_producer(settings: Settings, transactional_id: str | None = None) -> AIOKafkaProducer:
    """An idempotent producer that waits for every replica in sync."""
    producer = AIOKafkaProducer(
        **connection_options(settings),
        enable_idempotence=True,
        transactional_id=transactional_id,
        max_batch_size=2**20,
        max_request_size=MAX_RECORD_BYTES,
        # Also how long a batch may wait for its partition to have a leader again.
        request_timeout_ms=60_000,
        retry_backoff_ms=20,
    )
    try:
        if transactional_id:
            await wait_for_brokers(producer)
        await producer.start()
    except BaseException:
        await close_producer(producer)
        raise
    return producer


async def close_producer(producer: AIOKafkaProducer) -> None:
    """Close it without waiting for a broker that may be gone."""
    with suppress(TimeoutError, KafkaError):
        await asyncio.wait_for(producer.stop(), 1)
    # A `stop` that was cut short leaves the sender retrying for ever.
    if sender := sender_task(producer):
        sender.cancel()
    await producer.client.close()


async def deliver(producer: AIOKafkaProducer, prefix: str, records: ByPartition) -> list[tuple[int, int]]:
    """Send the records. Once Kafka has all of them, return the offset and time of the last in each partition."""
    now_ms = int(time.time() * 1000)

    async def send(topic: str, partition: int, records: Sequence[Record]) -> tuple[int, int]:
        batch = producer.create_batch()
        for _, key, value, headers in records:
            if batch.append(timestamp=now_ms, key=key, value=value, headers=headers) is None:
                await (await producer.send_batch(batch, topic, partition=partition))
                batch = producer.create_batch()
                batch.append(timestamp=now_ms, key=key, value=value, headers=headers)
        first = await (await producer.send_batch(batch, topic, partition=partition))
        return first.offset + batch.record_count() - 1, first.timestamp

    sends = [send(prefix + topic, index, run) for (topic, index), run in records.items()]
    # A task of its own would add two turns of the loop to each single event.
    return [await sends[0]] if len(sends) == 1 else await asyncio.gather(*sends)


class Publisher:
    """Records that arrive while others are on their way leave together, so nothing waits for a batch to fill."""

    topics: Topics
    """Known once it has started."""

    def __init__(self, settings: Settings, own_topics: Mapping[str, Topic] | None = None) -> None:
        self._own_topics = own_topics
        self._knows_topics = False
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._waiting: dict[tuple[str, int], list[Record]] = defaultdict(list)
        self._next_round: asyncio.Task[None] | None = None
        self._last_round: asyncio.Task[None] | None = None
        self._sending_since: float | None = None

    async def start(self) -> None:
        """Create missing topics and connect. Publishing does this too, if it has not succeeded before."""
        async with self._connecting:
            if not self._knows_topics:
                await self.check_topics()
            if self._producer is None:
                try:
                    self._producer = await open_producer(self._settings)
                except KafkaError as error:
                    raise kafka_failure(self._settings, error) from None

    async def check_topics(self) -> None:
        self.topics = await asyncio.to_thread(ensure_topics, self._settings, self._own_topics)
        self._knows_topics = True

    async def stop(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await close_producer(producer)

    async def answers(self) -> bool:
        """Whether Kafka answers right now."""
        with suppress(TimeoutError, KafkaError, UnavailableError):
            async with asyncio.timeout(2):
                await asyncio.shield(self.start())
                # A broker closes each connection whose token has expired, so a failure may only need a new one.
                while self._producer and not await self._producer.client.force_metadata_update():  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
                return self._producer is not None
        return False

    async def publish(self, events: Iterable[Event], *, received_at: float | None = None) -> None:
        """`received_at` is for events that Kafka has had before: they displace nothing that came after that time."""
        await self.publish_records(as_records(events, received_at))

    async def publish_records(self, records: Iterable[Outgoing]) -> None:
        """Return once Kafka has the records. After `UnavailableError`, they may yet arrive."""
        try:
            # Records must not pile up behind those that are stuck.
            if self._sending_since and time.monotonic() - self._sending_since > PUBLISH_TIMEOUT_S:
                raise TimeoutError
            async with asyncio.timeout(PUBLISH_TIMEOUT_S):
                if not self._knows_topics:
                    await self.start()
                await asyncio.shield(self.send(self.by_partition(records)))
        except TimeoutError:
            raise UnavailableError(f"Kafka has confirmed nothing for {PUBLISH_TIMEOUT_S:.0f} s") from None

    def by_partition(self, records: Iterable[Outgoing]) -> ByPartition:
        """`InputError` refuses a record that is too large, which would fail all that leave with it."""
        by_topic: dict[str, list[Outgoing]] = defaultdict(list)
        limit = self.topics.max_record_bytes
        for record in records:
            topic, key, value, _ = record
            if (size := len(key) + len(value)) > limit:
                raise InputError(f"the event has {size:,} bytes, and this Kafka cluster takes {limit:,}")
            by_topic[topic].append(record)
        placed: dict[tuple[str, int], list[Outgoing]] = {}
        for topic, run in by_topic.items():
            indices = partitions_for(map(itemgetter(1), run), self.topics.key_partitions[topic])
            if len(set(indices)) == 1:  # As with one partition's results.
                placed[topic, indices[0]] = run
                continue
            for index, record in zip(indices, run, strict=True):
                placed.setdefault((topic, index), []).append(record)
        return placed

    def send(self, records: ByPartition) -> asyncio.Task[None]:
        """Queue records. The task ends when Kafka has them, however long that takes."""
        for place, run in records.items():
            self._waiting[place] += run
        if self._next_round is None:
            self._last_round = self._next_round = asyncio.create_task(self._send_after(self._last_round))
            # Callers who gave up waiting leave nobody to look at a failure.
            self._next_round.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._next_round

    async def _send_after(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier and not earlier.done():
            await asyncio.wait([earlier])
        records, self._waiting, self._next_round = self._waiting, defaultdict(list), None
        self._sending_since = time.monotonic()
        try:
            await self.start()
            await deliver(self._producer, self._settings.topic_prefix, records)
        except KafkaError as error:
            # A failed batch leaves a gap in the producer's sequence numbers, and the broker would refuse the rest.
            await self.stop()
            raise kafka_failure(self._settings, error) from None
        finally:
            self._sending_since = None
