"""All that reaches into Faust and aiokafka past their public API. tests/streaming/test_internals.py guards it.

Faust keeps the heartbeat going in a thread while a handler runs, and assigns equal partitions of co-partitioned topics
to one worker, stickily. Its agents, tables, web server and producer are never started: each works message by message,
and acknowledges, commits or drops on its own terms.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer

T = TypeVar("T")


def known_position(consumer: AIOKafkaConsumer, place: TopicPartition) -> int | None:
    """The public `position` would wait for it, even for a broker that is away."""
    state = consumer._subscription.subscription.assignment.state_value(place)
    return int(state.position) if state.has_valid_position else None


def hold_fetches(consumer: AIOKafkaConsumer, seconds: float) -> None:
    """While records that were fetched ahead are not taken, ask their broker for no others, for up to this long."""
    consumer._fetcher._prefetch_backoff = seconds


def sender_task(producer: AIOKafkaProducer) -> asyncio.Task[None] | None:
    """The task that talks to the brokers, once started. It ends with the cause when the producer is fenced."""
    task: asyncio.Task[None] | None = producer._sender.sender_task
    return task


async def partitions_of(consumer: AIOKafkaConsumer, topic: str) -> set[int]:
    """The public `partitions_for_topic` knows only the topics that are being read."""
    return set((await consumer._client.fetch_all_metadata()).partitions_for_topic(topic) or ())


async def wait_for_brokers(user: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """A cluster whose brokers are all fenced lists none, and looking for a coordinator would then fail for good."""
    client = user.client if isinstance(user, AIOKafkaProducer) else user._client
    if not client.cluster.brokers():
        await client.bootstrap()
    while not client.cluster.brokers():
        await asyncio.sleep(1)
        await client.force_metadata_update()


class FaustMember(Consumer):  # type: ignore[misc]
    """A member of a consumer group, whose aiokafka client is made by `new_client` from Faust's assignor."""

    def __init__(
        self,
        name: str,
        new_client: Callable[[object], AIOKafkaConsumer],
        on_revoked: Callable[[set[Any]], Awaitable[None]],
        on_assigned: Callable[[set[Any], int], Awaitable[None]],
    ) -> None:
        # Faust would take its settings from variables as common as BROKER_URL and WEB_PORT.
        app = _App(name, env={}, table_standby_replicas=0, web_enabled=False, loop=asyncio.get_running_loop())
        app.finalize()
        self.new_client = new_client
        super().__init__(
            app.transport, lambda _message: None, on_revoked, on_assigned, beacon=app.beacon, loop=app.loop
        )

    async def with_client(self, call: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, T]]) -> T:
        """Run `call` in the thread that owns the client."""
        running = asyncio.run_coroutine_threadsafe(call(self._thread._ensure_consumer()), self._thread.thread_loop)
        return await asyncio.wrap_future(running)

    async def commit(self, *_args: object, **_kwargs: object) -> bool:
        """Faust's timer calls this. Only `Group.commit` may move an offset."""
        return False

    async def verify_all_partitions_active(self) -> None:
        """Faust would warn that no agent is reading."""

    async def wait_empty(self) -> None:
        """No agent holds events."""

    def _new_consumer_thread(self) -> "_Thread":
        return _Thread(self, loop=self.loop, beacon=self.beacon)


class _App(faust.App):  # type: ignore[misc]
    def on_rebalance_return(self) -> None:
        """Faust would warn that no sensor timed the rebalance."""


class _Thread(AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_consumer(self, loop: object) -> AIOKafkaConsumer:
        return self.consumer.new_client(self.app.assignor)
