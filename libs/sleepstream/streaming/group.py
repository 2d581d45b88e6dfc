"""Membership of a consumer group, with input taken as whole fetches."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from sleepstream.settings import Settings
from sleepstream.streaming.admin import group_name
from sleepstream.streaming.connection import connection_options
from sleepstream.streaming.internals import FaustMember, hold_fetches, known_position, wait_for_brokers

_IDLE_WAIT_MS = 100
_TOP_UP_WAIT_MS = 10
# After 0.1 s of a busy handler, aiokafka would ask for the quiet partitions alone. The broker holds that request for
# `_IDLE_WAIT_MS`, and the busy ones wait behind it, which makes the next batch as slow.
_HOLD_FETCHES_S = 2
# A broker that has not answered for this long may hold records that we have not heard of.
_FRESH_MS = 3000
_log = structlog.get_logger()


class Fetch(NamedTuple):
    records: dict[TopicPartition, list[ConsumerRecord]]
    positions: dict[TopicPartition, int]
    """The next offset of each partition where it is known."""
    caught_up: set[TopicPartition]
    """Those with nothing unread, not even behind a transaction that is still open."""
    expired: dict[TopicPartition, int]
    """How many records were gone before this fetch could read them."""


class Group:
    """One worker's membership. Its methods are called from the main thread."""

    def __init__(self, settings: Settings, service: str) -> None:
        self.assigned: set[TopicPartition] | None = None
        """None during a rebalance."""
        self.rebalances = 0
        self.before_rebalance: Callable[[], Awaitable[None]] | None = None
        self._settings = settings
        self._name = settings.topic_prefix + group_name(service)
        self._committed: dict[TopicPartition, int] = {}

    @asynccontextmanager
    async def joined(self, topics: Collection[str]) -> AsyncIterator[None]:
        self._faust = FaustMember(self._name, self._new_client, self._on_revoked, self._on_assigned)
        await self._faust.start()
        try:
            await self._faust.with_client(_tune)
            await self._faust.with_client(wait_for_brokers)
            await self._faust.subscribe([self._settings.topic_prefix + topic for topic in topics])
            yield
        finally:
            self.before_rebalance = None
            # Leaving hands the partitions over at once, rather than after the session time-out.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._faust.stop(), 3)

    async def fetch(self, paused: Collection[TopicPartition] = ()) -> Fetch:
        """What has arrived, waiting briefly only if nothing has."""

        async def fetch(client: AIOKafkaConsumer) -> Fetch:
            client.resume(*client.paused().difference(paused))
            client.pause(*client.assignment().intersection(paused))
            fetch = Fetch({}, {}, set(), {})
            await _poll(client, fetch, 0)
            if not fetch.records:
                await _poll(client, fetch, _IDLE_WAIT_MS)
            elif all(records[-1].offset + 1 >= client.highwater(place) for place, records in fetch.records.items()):
                # That was all there was before the last batch was handled. What has come since is one request away.
                await _poll(client, fetch, _TOP_UP_WAIT_MS)
            for place in client.assignment():
                if (position := known_position(client, place)) is not None:
                    fetch.positions[place] = position
                    fresh = (client.last_poll_timestamp(place) or 0) > time.time() * 1000 - _FRESH_MS
                    if fresh and position >= client.highwater(place):
                        fetch.caught_up.add(place)
            return fetch

        return await self._faust.with_client(fetch)

    async def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        async def seek(client: AIOKafkaConsumer) -> None:
            for place in client.assignment().intersection(offsets):
                client.seek(place, offsets[place])

        await self._faust.with_client(seek)

    async def rewind(self) -> dict[TopicPartition, int]:
        """Go back to the committed offset of each assigned partition, and return those."""

        async def rewind(client: AIOKafkaConsumer) -> dict[TopicPartition, int]:
            return {place: await client.committed(place) or 0 for place in client.assignment()}

        await self.seek(offsets := await self._faust.with_client(rewind))
        return offsets

    async def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Record progress. If that fails, lag shows it and the next call tries again."""
        moved = {place: offset for place, offset in offsets.items() if self._committed.get(place) != offset}
        if not moved or self.assigned is None:
            return
        try:
            await asyncio.wait_for(self._faust.with_client(lambda client: client.commit(moved)), 5)
        except (KafkaError, IllegalStateError, TimeoutError) as error:
            _log.warning("offsets not committed", cause=type(error).__name__)
        else:
            self._committed |= moved

    def _new_client(self, assignor: object) -> AIOKafkaConsumer:
        session_ms = int(self._settings.session_timeout_s * 1000)
        return AIOKafkaConsumer(
            **connection_options(self._settings),
            client_id=self._name,
            group_id=self._name,
            partition_assignment_strategy=[assignor],
            enable_auto_commit=False,
            # Any other value skips expired input in silence.
            auto_offset_reset="none",
            # Added partitions are noticed within this time.
            metadata_max_age_ms=session_ms,
            # Faust fixes these two at read_uncommitted and 1,500 ms.
            isolation_level="read_committed",
            fetch_max_wait_ms=_IDLE_WAIT_MS,
            # Fetches are bounded in bytes, since one record may be a diary line or minutes of signal.
            max_partition_fetch_bytes=2**20,
            fetch_max_bytes=32 * 2**20,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 3),
            rebalance_timeout_ms=session_ms + 20_000,
            request_timeout_ms=session_ms + 30_000,
        )

    async def _on_revoked(self, _places: set[Any]) -> None:
        self.assigned = None
        self.rebalances += 1
        if self.before_rebalance:
            await self.before_rebalance()

    async def _on_assigned(self, places: set[Any], _generation: int) -> None:
        self._committed.clear()
        self.assigned = {TopicPartition(*place) for place in places}
        self.rebalances += 1


async def _tune(client: AIOKafkaConsumer) -> None:
    hold_fetches(client, _HOLD_FETCHES_S)


async def _poll(client: AIOKafkaConsumer, fetch: Fetch, wait_ms: int) -> None:
    try:
        for place, records in (await client.getmany(timeout_ms=wait_ms)).items():
            fetch.records.setdefault(place, []).extend(records)
    except NoOffsetForPartitionError as error:
        # The error may be from before a rebalance.
        if (place := error.args[0]) in client.assignment() and known_position(client, place) is None:
            client.seek(place, 0)
    except OffsetOutOfRangeError as error:
        wanted = error.args[0]
        # If the broker is away or the group has moved on, a later fetch raises this again.
        with suppress(KafkaError, IllegalStateError):
            for place, oldest in (await client.beginning_offsets(list(wanted))).items():
                if place not in client.assignment() or known_position(client, place) != wanted[place]:
                    continue
                client.seek(place, oldest)
                if oldest > wanted[place]:
                    fetch.expired[place] = oldest - wanted[place]
                else:
                    _log.warning("topic is shorter than before, reading it again", topic=place.topic)
