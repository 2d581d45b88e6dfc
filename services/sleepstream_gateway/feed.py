"""Live results from Kafka, shared among the open streams. A topic is read only while somebody listens."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

import structlog

from sleepstream.errors import UnavailableError
from sleepstream.events.base import Event
from sleepstream.events.topics import Topic
from sleepstream.settings import Settings
from sleepstream.streaming.reader import follow

MAX_BACKLOG = 50_000
CONNECT_TIMEOUT_S = 10

log = structlog.get_logger()


class Subscription:
    def __init__(self, user_id: str | None, recording_id: str | None) -> None:
        self.user_id = user_id
        self._recording_id = recording_id
        self._backlog: deque[Event] = deque()
        self._arrived = asyncio.Event()
        self.broken = False
        """Events were missed, because the reader is too slow or Kafka failed."""

    def offer(self, events: Sequence[Event]) -> None:
        if len(self._backlog) > MAX_BACKLOG:
            self.broken = True
        elif self._recording_id:
            self._backlog += (event for event in events if vars(event).get("recording_id") == self._recording_id)
        else:
            self._backlog += events
        if self._backlog:
            self._arrived.set()

    async def take(self, wait_s: float) -> list[Event]:
        try:
            await asyncio.wait_for(self._arrived.wait(), wait_s)
        except TimeoutError:
            return []
        self._arrived.clear()
        events = list(self._backlog)
        self._backlog.clear()
        return events


class Feed:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._subscriptions: defaultdict[str, set[Subscription]] = defaultdict(set)
        self._readers: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}

    @asynccontextmanager
    async def subscribe(self, topics: Sequence[Topic], subscription: Subscription) -> AsyncIterator[None]:
        """The subscription is offered every event that is published once the block is entered."""
        try:
            for topic in topics:
                self._subscriptions[topic.name].add(subscription)
                if topic.name not in self._readers or self._readers[topic.name][0].done():
                    positioned = asyncio.Event()
                    self._readers[topic.name] = asyncio.create_task(self._read(topic, positioned)), positioned
            await self._positioned(topics)
            yield
        finally:
            for topic in topics:
                self._subscriptions[topic.name].discard(subscription)
                if not self._subscriptions[topic.name] and topic.name in self._readers:
                    self._readers.pop(topic.name)[0].cancel()

    async def _positioned(self, topics: Sequence[Topic]) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                for topic in topics:
                    await self._readers[topic.name][1].wait()
        except TimeoutError:
            raise UnavailableError("Kafka does not answer") from None

    async def _read(self, topic: Topic, positioned: asyncio.Event) -> None:
        try:
            async with aclosing(follow(self._settings, [topic])) as batches:
                async for batch in batches:
                    positioned.set()
                    events = [received.event for received in batch]
                    by_user = defaultdict(list)
                    for event in events:
                        by_user[vars(event)["user_id"]].append(event)
                    for subscription in self._subscriptions[topic.name]:
                        subscription.offer(by_user[subscription.user_id] if subscription.user_id else events)
        except Exception as error:
            log.warning("live results failed", topic=topic.name, reason=type(error).__name__)
            for subscription in self._subscriptions[topic.name]:
                subscription.broken = True
