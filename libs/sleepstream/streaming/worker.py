"""Running a service as a process: start-up, health, and shutdown."""

import asyncio
import gc
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

import structlog
import uvloop
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from sleepstream.client.kafka import kafka_failure
from sleepstream.collector import collect_seldom
from sleepstream.errors import InputError, SleepstreamError, UnavailableError
from sleepstream.events.platform import ModelPublished
from sleepstream.events.topics import MODELS
from sleepstream.logs import configure_logging
from sleepstream.settings import Settings
from sleepstream.streaming import metrics
from sleepstream.streaming.admin import administering, group_lag
from sleepstream.streaming.group import Group
from sleepstream.streaming.probes import serve_probes
from sleepstream.streaming.processing import Processing
from sleepstream.streaming.programmes import ProgrammeFollower
from sleepstream.streaming.publisher import Publisher
from sleepstream.streaming.reader import decodable, read_to_end, reading
from sleepstream.streaming.service import Processor, Service, Sink
from sleepstream.streaming.sinking import Sinking

_STALLED_AFTER_S = 300
_SHUTDOWN_S = 15
_LAG_INTERVAL_S = 5
_COLLECT_INTERVAL_S = 60
_log = structlog.get_logger()


def run(service: Service, settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    configure_logging(settings)
    collect_seldom()
    # The consumer's thread waits this long for a busy handler at every step of a fetch.
    sys.setswitchinterval(0.001)
    try:
        uvloop.run(_Worker(service, settings).run())
    except KafkaError as error:
        raise kafka_failure(settings, error) from None


async def _collect_garbage() -> None:
    """The libraries' reference cycles would otherwise pile up for hours before `collect_seldom` got to them."""
    while True:
        await asyncio.sleep(_COLLECT_INTERVAL_S)
        gc.collect()


class _Worker:
    def __init__(self, service: Service, settings: Settings) -> None:
        self._service = service
        self._settings = settings
        self._stopping = asyncio.Event()
        self._consuming: Processing | Sinking | None = None
        self._kafka_answers = True
        self._last_beat = time.monotonic()
        self._tasks: list[asyncio.Future[None]] = []
        self._failure: asyncio.Future[None]

    async def run(self) -> None:
        service, loop = self._service, asyncio.get_running_loop()
        self._failure = loop.create_future()
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, self._stopping.set)
        self._start_probes()
        self._spawn(asyncio.create_task(self._beat()))
        self._spawn(asyncio.create_task(_collect_garbage()))
        if service.background:
            self._spawn(asyncio.ensure_future(service.background()))
        main = self._spawn(asyncio.create_task(self._consume())) if service.sources else None
        stopping: asyncio.Future[Any] = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([stopping, self._failure], return_when=asyncio.FIRST_COMPLETED)
            if self._failure.done():
                self._failure.result()
            if main and self._consuming:
                await asyncio.wait([main], timeout=_SHUTDOWN_S)
        finally:
            for task in (stopping, *self._tasks):
                task.cancel()
            await asyncio.wait(self._tasks, timeout=5)
        _log.info("stopped", service=service.name)

    def _spawn(self, task: asyncio.Future[None]) -> asyncio.Future[None]:
        """The task's failure ends the process."""

        def report(done: asyncio.Future[None]) -> None:
            if not done.cancelled() and (error := done.exception()) and not self._failure.done():
                self._failure.set_exception(error)

        task.add_done_callback(report)
        self._tasks.append(task)
        return task

    async def _consume(self) -> None:
        service, settings = self._service, self._settings
        publisher, group = Publisher(settings, service.own_topics), Group(settings, service.name)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(publisher.stop)
            await self._wait_for_kafka(publisher)
            threading.Thread(target=self._watch_lag, daemon=True).start()
            consuming: Processing | Sinking
            if isinstance(service, Processor):
                follower = None
                if service.use_programmes:
                    consumer = await stack.enter_async_context(reading(settings))
                    follower = ProgrammeFollower(settings, consumer, service.use_programmes)
                    await follower.catch_up()
                consuming = Processing(service, settings, publisher, group, follower)
                if service.use_model:
                    consumer = await stack.enter_async_context(reading(settings))
                    following = await self._load_model(service, service.use_model, consumer)
                    # Before its consumer stops, or its error would be reported in place of the real cause.
                    stack.callback(following.cancel)
            elif isinstance(service, Sink):
                consuming = Sinking(service, settings, publisher, group)
            else:
                raise TypeError("only a Processor or a Sink can have sources")
            await stack.enter_async_context(group.joined(service.topics))
            stack.push_async_callback(consuming.close)
            self._consuming = consuming
            _log.info("started", service=service.name)
            while not self._stopping.is_set():
                await consuming.step()
            await consuming.finish()

    async def _wait_for_kafka(self, publisher: Publisher) -> None:
        while True:
            try:
                return await publisher.start()
            except UnavailableError as error:
                _log.warning("waiting for Kafka", cause=str(error))
                await asyncio.sleep(1)

    async def _load_model(
        self, service: Processor, use_model: Callable[[ModelPublished], None], consumer: AIOKafkaConsumer
    ) -> asyncio.Future[None]:
        """Hand over the current model. Returns the task that hands over each new one."""
        place = TopicPartition(self._settings.topic_prefix + MODELS.name, 0)

        def latest(records: Sequence[ConsumerRecord]) -> dict[str, ModelPublished]:
            events = (received.event for received in decodable(records, self._settings.topic_prefix))
            models = (event for event in events if isinstance(event, ModelPublished))
            return {model.name: model for model in models if model.name.partition(".")[0] == service.model_name}

        def use(models: dict[str, ModelPublished]) -> None:
            for model in models.values():
                try:
                    use_model(model)
                except InputError as error:
                    metrics.ERRORS.labels(service.name, "model").inc()
                    _log.error("model refused", version=model.version, cause=str(error))
                else:
                    _log.info("model in use", version=model.version)

        async def follow() -> None:
            while True:
                use(latest((await consumer.getmany(timeout_ms=1000)).get(place, [])))

        current: dict[str, ModelPublished] = {}
        async for records in read_to_end(consumer, place):
            current |= latest(records)
        use(current)
        return self._spawn(asyncio.create_task(follow()))

    def _start_probes(self) -> None:
        service = self._service
        checks: dict[str, Callable[[], bool]] = {
            "/healthz": lambda: time.monotonic() - self._last_beat < _STALLED_AFTER_S,
            "/readyz": self._is_ready,
        }
        metrics.READY.labels(service.name).set_function(self._is_ready)
        # A counter that appears only with its first failure shows no increase.
        for kind in metrics.ERROR_KINDS:
            metrics.ERRORS.labels(service.name, kind)
        for topic in service.sources:
            metrics.EVENTS.labels(service.name, topic.name)
            metrics.DEAD_LETTERS.labels(service.name, topic.name)
            metrics.EXPIRED.labels(service.name, topic.name)
        port = service.default_port if self._settings.port is None else self._settings.port
        serve_probes(self._settings.host, port, checks)

    def _is_ready(self) -> bool:
        consuming = self._consuming.ready if self._consuming else not self._service.sources
        return consuming and self._service.ready() and self._kafka_answers and not self._stopping.is_set()

    async def _beat(self) -> None:
        while True:
            self._last_beat = time.monotonic()
            await asyncio.sleep(1)

    def _watch_lag(self) -> None:
        service, sources = self._service.name, [topic.name for topic in self._service.sources]
        while True:
            with suppress(SleepstreamError), administering(self._settings) as admin:
                while True:
                    lag = group_lag(admin, self._settings.topic_prefix, service, sources)
                    for topic in sources:
                        metrics.LAG.labels(service, topic).set(lag[topic])
                    self._kafka_answers = True
                    time.sleep(_LAG_INTERVAL_S)
            self._kafka_answers = False
            time.sleep(1)
