"""The loop of a worker that keeps state: own partitions, feed them, checkpoint them."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, repeat

import structlog
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from sleepstream.client.kafka import kafka_failure
from sleepstream.errors import UnavailableError
from sleepstream.settings import Settings
from sleepstream.streaming import metrics
from sleepstream.streaming.group import Group
from sleepstream.streaming.inbox import Inbox
from sleepstream.streaming.joint import handle_jointly
from sleepstream.streaming.partition import Partition, state_home
from sleepstream.streaming.programmes import ProgrammeFollower
from sleepstream.streaming.publisher import Publisher
from sleepstream.streaming.service import Processor
from sleepstream.streaming.sorting import Sorted
from sleepstream.streaming.state_folder import remove_unused

# Bounds the memory that one batch's outputs take, and lets checkpoints run during a backlog.
_BATCH_RECORDS = 4000
_ENOUGH_RECORDS = 1000
# The producer shares the handler's thread. It needs about this many turns of the loop to read an answer and write the
# next request; with fewer, results would wait for the next batch to be handled.
_PRODUCER_TURNS = 40
_log = structlog.get_logger()


class Processing:
    def __init__(
        self,
        service: Processor,
        settings: Settings,
        publisher: Publisher,
        group: Group,
        programmes: ProgrammeFollower | None = None,
    ) -> None:
        self._programmes = programmes
        self._service = service
        self._settings = settings
        self._publisher = publisher
        self._group = group
        self._partitions: dict[int, Partition] = {}
        self._checkpoints: dict[Partition, asyncio.Task[None]] = {}
        self._settled_at: int | None = None
        """The rebalance whose assignment `_partitions` matches."""
        group.before_rebalance = self.finish

    @property
    def ready(self) -> bool:
        return self._settled_at == self._group.rebalances

    async def step(self) -> None:
        if not self.ready:
            await self._follow_assignment()
            return
        fetch = await self._group.fetch(
            [place for owned in self._partitions.values() for place in owned.inbox.held_back]
        )
        if fetch.records and self._programmes:
            await self._programmes.catch_up()
        # After a rebalance the fetch may start anywhere. It is dropped, and the next step seeks back.
        if not self.ready:
            return
        metrics.count_expired(self._service.name, self._settings.topic_prefix, fetch.expired)
        for partition in self._partitions.values():
            partition.inbox.add(fetch)
        while self.ready and (batches := self._take_batches()):
            earlier = [partition.delivery for partition in batches if partition.delivery]
            self._process(batches)
            self._keep_time(batches)
            await self._let_outputs_leave(earlier)
        if self.ready:
            self._keep_time(self._partitions.values())

    async def finish(self) -> None:
        """Store what was processed, so that the next owner repeats nothing. If that takes long, it repeats some."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.session_timeout_s):
                await self._checkpoint_all()

    async def close(self) -> None:
        # Before anything else can run: after a failure in mid-batch, no checkpoint may follow.
        partitions, self._partitions = self._partitions.values(), {}
        for running in self._checkpoints.values():
            running.cancel()
        await asyncio.gather(*map(self._drop, partitions))

    def _take_batches(self) -> dict[Partition, Sorted]:
        """Of one partition, or for a joint handler of as many as it takes to make its fixed cost small."""
        batches, count = {}, 0
        for partition in self._partitions.values():
            if records := partition.inbox.take(_BATCH_RECORDS):
                batches[partition], count = partition.sort(records), count + len(records)
                if count >= _ENOUGH_RECORDS or not self._service.joint:
                    break
        return batches

    def _process(self, batches: Mapping[Partition, Sorted]) -> None:
        work = [(partition.handler.states, found.batch) for partition, found in batches.items()]
        joint = handle_jointly(self._service.handler, work) if len(work) > 1 else None
        results = list(chain.from_iterable(map(Partition.process, batches, batches.values(), joint or repeat(None))))
        if self._service.observe:
            self._service.observe(results)

    def _keep_time(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            partition.tick_if_due()
            if partition.checkpoint_is_due():
                self._start_checkpoint(partition)

    async def _let_outputs_leave(self, earlier: Iterable[asyncio.Task[None]]) -> None:
        """One batch of a partition may be on its way while the next is handled, and no more."""
        for delivery in earlier:
            await asyncio.shield(delivery)
        for _ in range(_PRODUCER_TURNS):
            await asyncio.sleep(0)

    async def _follow_assignment(self) -> None:
        assigned, rebalance = self._group.assigned, self._group.rebalances
        if assigned is None:
            await self._group.fetch()  # Polling is what makes a worker rejoin, and it raises the group's errors.
            return
        indices = {place.partition for place in assigned}
        if not await self._topics_agree(assigned):
            await self._group.fetch()
            return
        for index in self._partitions.keys() - indices:
            await self._drop(self._partitions[index])
        # Writing proves that nobody else owned a partition while we were out of the group.
        await self._checkpoint_all()
        if gained := indices - self._partitions.keys():
            started = time.monotonic()
            await asyncio.gather(*map(self._recover, gained))
            metrics.RECOVERY.labels(self._service.name).set(seconds := time.monotonic() - started)
            _log.info("state recovered", partitions=sorted(gained), seconds=round(seconds, 2))
        for partition in list(self._partitions.values()):
            partition.inbox = Inbox(partition.inbox.offsets)
            await self._group.seek(partition.inbox.offsets)
        if self._partitions.keys() == indices:
            self._settled_at = rebalance
            remove_unused(state_home(self._settings, self._service))
        self._measure_state()

    async def _topics_agree(self, assigned: set[TopicPartition]) -> bool:
        """Once partitions are added to a topic, the others must follow, and the group must then be assigned anew."""
        indices = {place.partition for place in assigned}
        whole = len(assigned) == len(indices) * len(self._service.topics)
        if not whole or max(indices, default=0) >= self._publisher.topics.partitions[self._service.changelog_name]:
            with suppress(UnavailableError):
                await self._publisher.check_topics()
            await asyncio.sleep(1)
            return False
        return True

    async def _recover(self, index: int) -> None:
        partition = Partition(self._service, self._settings, self._publisher, index)
        try:
            await partition.recover()
        except (KafkaError, UnavailableError) as error:
            cause = kafka_failure(self._settings, error) if isinstance(error, KafkaError) else error
            _log.warning("recovery failed, trying again", partition=index, cause=str(cause))
            await partition.close()
            await asyncio.sleep(1)
        else:
            self._partitions[index] = partition

    async def _checkpoint_all(self) -> None:
        async def checkpoint(partition: Partition) -> None:
            if running := self._checkpoints.get(partition):
                await asyncio.wait([running])
            if self._partitions.get(partition.index) is partition:
                await asyncio.shield(self._start_checkpoint(partition))

        await asyncio.gather(*map(checkpoint, list(self._partitions.values())))

    def _start_checkpoint(self, partition: Partition) -> asyncio.Task[None]:
        running = self._checkpoints.get(partition)
        if running and not running.done():
            return running
        if running:
            running.result()  # A fault of ours, such as state that cannot be encoded, ends the process.
        self._checkpoints[partition] = asyncio.create_task(self._checkpoint(partition))
        return self._checkpoints[partition]

    async def _checkpoint(self, partition: Partition) -> None:
        try:
            await partition.checkpoint()
        except (KafkaError, UnavailableError) as error:
            # What is in memory is now ahead of the changelog, or another worker's is: start again from Kafka.
            _log.warning("checkpoint failed", partition=partition.index, cause=type(error).__name__)
            metrics.ERRORS.labels(self._service.name, "checkpoint").inc()
            self._settled_at = None
            self._checkpoints.pop(partition, None)
            await self._drop(partition)
        else:
            self._measure_state()
            await self._group.commit(partition.stored)

    async def _drop(self, partition: Partition) -> None:
        if self._partitions.get(partition.index) is partition:
            del self._partitions[partition.index]
        if running := self._checkpoints.pop(partition, None):
            running.cancel()
        await partition.close()

    def _measure_state(self) -> None:
        sizes = [partition.folder.size for partition in self._partitions.values()]
        metrics.PARTITIONS.labels(self._service.name).set(len(sizes))
        metrics.STATE_ENTRIES.labels(self._service.name).set(sum(entries for entries, _ in sizes))
        metrics.STATE_BYTES.labels(self._service.name).set(sum(size for _, size in sizes))
