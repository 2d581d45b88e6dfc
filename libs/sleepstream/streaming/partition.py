"""One partition in the hands of a worker.

Nothing is lost because of this order:

1. Outputs are sent as soon as their batch is handled.
2. A checkpoint waits until Kafka has all of them.
3. It then stores the changed state, the input offsets and the exactly-once outputs in one transaction.
4. Only then does that state go into the folder on disk.

A new owner starts from the last checkpoint, so state is exact and ordinary outputs may repeat, with the same ids.
"""

import asyncio
import random
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import cast

from aiokafka import ConsumerRecord, TopicPartition

from sleepstream.events.base import derive_id
from sleepstream.events.platform import DeadLetter, Tick
from sleepstream.events.topics import ERASURES, TOPICS
from sleepstream.handling import Output, Publishable, Rejected, States
from sleepstream.settings import Settings
from sleepstream.streaming import metrics
from sleepstream.streaming.changelog import Changelog
from sleepstream.streaming.dead_letters import DeadLetters
from sleepstream.streaming.guard import GuardedHandler, Handled
from sleepstream.streaming.inbox import Inbox
from sleepstream.streaming.publisher import ByPartition, Outgoing, Publisher, as_records
from sleepstream.streaming.reader import decodable, read_to_end, reading
from sleepstream.streaming.service import Processor
from sleepstream.streaming.sorting import Sorted, Sorter
from sleepstream.streaming.state_folder import StateFolder

# An idle partition still writes this often: it keeps its transactional id alive, and lets compaction go on.
_IDLE_CHECKPOINT_S = 3600
_NO_RESULTS = {Rejected, DeadLetter}
_EXACTLY_ONCE = {name for name, topic in TOPICS.items() if topic.exactly_once}


def state_home(settings: Settings, service: Processor) -> Path:
    return settings.home / "state" / (settings.topic_prefix + service.name)


class Partition:
    inbox: Inbox
    stored: dict[TopicPartition, int]
    """The input offsets of the last checkpoint."""
    handler: GuardedHandler

    def __init__(self, service: Processor, settings: Settings, publisher: Publisher, index: int) -> None:
        self.index = index
        self.folder = StateFolder(state_home(settings, service), index, cache_bytes=settings.state_cache_mb * 2**20)
        self._changelog = Changelog(settings, service.changelog_name, index)
        self.delivery: asyncio.Task[None] | None = None
        """Of the latest outputs."""
        self._service = service
        self._settings = settings
        self._prefix = settings.topic_prefix
        self._publisher = publisher
        self._letters = DeadLetters(service.name, self._prefix, publisher.topics.max_record_bytes)
        self._key_partitions = publisher.topics.key_partitions[service.changelog_name]
        self._sorter = Sorter(service, self._letters, index, self._key_partitions)
        self._exactly_once: list[Outgoing] = []
        self._undelivered: set[asyncio.Task[None]] = set()
        self._ticked_at = time.monotonic()
        self._plan_checkpoint()

    async def recover(self) -> None:
        async with reading(self._settings) as consumer:
            offsets = await self._changelog.recover(consumer, self.folder)
            if self._service.subject:
                # Knowing every erasure from the start keeps a replay from writing the user's results again.
                async for records in read_to_end(consumer, TopicPartition(self._prefix + ERASURES.name, self.index)):
                    self._sorter.note_erasures(received.event for received in decodable(records, self._prefix))
        self.handler = GuardedHandler(self._service.handler, States(self.folder))
        self.stored = {
            TopicPartition(self._prefix + name, self.index): offsets.get(name, 0) for name in self._service.topics
        }
        self.inbox = Inbox(self.stored)

    def sort(self, records: Sequence[ConsumerRecord]) -> Sorted:
        """`process` must follow before anything else runs, as the records count as done at the next checkpoint."""
        metrics.count_input(self._service.name, self._prefix, records)
        found = self._sorter.sort(records)
        for key in found.erased:
            self.handler.erase(key)
        return found

    def process(self, found: Sorted, outputs: list[Output] | None = None) -> Sequence[Publishable]:
        """Handle the batch, unless its `outputs` are known, and send them. Returns those that are results."""
        name, (batch, origins, _, strays, letters, oldest_ms) = self._service.name, found
        handled = self.handler.handle(batch, outputs) if batch else Handled()
        metrics.ERRORS.labels(name, "handler").inc(len(handled.failed) + len(handled.set_aside))
        events = cast(list[Publishable], [output for output in handled.outputs if type(output) not in _NO_RESULTS])
        if len(events) < len(handled.outputs):
            rejected = (output for output in handled.outputs if isinstance(output, Rejected))
            letters += self._letters.about_rejected(rejected, batch, origins)
            letters += (output for output in handled.outputs if isinstance(output, DeadLetter))
        letters += (self._letters.about_state(self._service, self.index, *found) for found in handled.set_aside.items())
        diverted = strays + self._letters.as_records(letters)
        results = as_records(events)
        if not _EXACTLY_ONCE.isdisjoint(map(itemgetter(0), results)):
            self._exactly_once += (record for record in results if record[0] in _EXACTLY_ONCE)
            results = [record for record in results if record[0] not in _EXACTLY_ONCE]
        if results or diverted:
            self.delivery = self._send(self._by_partition(results + diverted))
            self.delivery.add_done_callback(lambda _: metrics.observe_latency(name, oldest_ms))
        return events

    def tick_if_due(self) -> None:
        """A tick waits in the inbox until all that came before it is read, so it never overtakes input."""
        due = time.monotonic() - self._ticked_at >= self._settings.tick_interval_s
        ticks = TopicPartition(self._prefix + self._service.ticks_name, self.index)
        if self._service.ticks and due and self.index < self._key_partitions and self.inbox.has_taken_all(ticks):
            self._ticked_at, now = time.monotonic(), datetime.now(UTC)
            tick = Tick(id=derive_id(self._service.name, self.index, now), service=self._service.name, now=now)
            topic = self._service.ticks_name
            self._send({(topic, self.index): [(topic, tick.key.encode(), tick.encode(), [])]})

    def checkpoint_is_due(self) -> bool:
        overdue_s = time.monotonic() - self._checkpoint_at
        return overdue_s >= 0 and (self.inbox.offsets != self.stored or overdue_s > _IDLE_CHECKPOINT_S)

    async def checkpoint(self) -> None:
        """Store all that was processed so far. Processing may go on meanwhile, but not another checkpoint."""
        self._plan_checkpoint()
        offsets, changes = self.inbox.offsets, self.handler.take_changes()
        outputs, self._exactly_once = self._by_partition(self._exactly_once), []
        deliveries, self._undelivered = self._undelivered, set()
        for delivery in deliveries:
            await asyncio.shield(delivery)
        by_topic = {place.topic.removeprefix(self._prefix): offset for place, offset in offsets.items()}
        self.folder.write(changes, await self._changelog.write(changes, by_topic, outputs))
        self.handler.states.release(changes)
        self.stored = offsets

    async def close(self) -> None:
        self.folder.close()
        await self._changelog.close()

    def _plan_checkpoint(self) -> None:
        # Partitions that all encoded their state in the same moment would hold up results.
        self._checkpoint_at = time.monotonic() + self._settings.checkpoint_interval_s * random.uniform(0.5, 1.5)

    def _by_partition(self, records: Sequence[Outgoing]) -> ByPartition:
        placed = self._publisher.by_partition(records)
        for (topic, _), run in placed.items():
            metrics.OUTPUTS.labels(self._service.name, topic).inc(len(run))
        return placed

    def _send(self, records: ByPartition) -> asyncio.Task[None]:
        delivery = self._publisher.send(records)
        self._undelivered.add(delivery)
        return delivery
