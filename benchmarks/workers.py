"""One piece of work behind sleepstream's runtime or a peer.

`python -m benchmarks.workers RUNTIME WORK` serves until it is killed. All validate and encode the same events, deliver
at least once with acks=all, and keep their state in a changelog.
"""

import importlib
import sys
import time

from sleepstream.collector import collect_seldom
from sleepstream.events.journey import DropoutScore
from sleepstream.events.topics import DIARY_EVENTS, JOURNEY_EVENTS
from sleepstream.handling import Received, States
from sleepstream.settings import Settings


def counted(event, count):
    """The trivial work: answer a validated event with the number of its user's events."""
    return DropoutScore.model_validate(
        {"user_id": event.user_id, "timestamp": event.timestamp, "module": count, **_CONSTANT_FIELDS}
    )


_CONSTANT_FIELDS = {"risk": 0.0, "trigger": "event", "model": "count"}


class Counting:
    def handle(self, states, batch):
        outputs = []
        for event, _ in batch:
            count = (states.get(event.user_id, int) or 0) + 1
            states.put(event.user_id, count)
            outputs.append(counted(event, count))
        return outputs


def describe(work):
    """The service as it is deployed, or the counting one."""
    from sleepstream.streaming.service import Processor

    if work == "count":
        return Processor(name=work, default_port=0, sources=[JOURNEY_EVENTS], handler=Counting())
    module = importlib.import_module(f"sleepstream_{work}.service")
    return module.processor(getattr(module, f"{work.title()}Settings").load())


def sleepstream(work, settings):
    from sleepstream.streaming.worker import run

    run(describe(work), settings)


def batched(work, settings):
    """What a team would write without a framework: 4,000 messages at a time into the same handler, state in memory."""
    from confluent_kafka import Consumer, Producer

    from sleepstream.client.kafka import KafkaClient
    from sleepstream.streaming.topics import ensure_topics

    service, prefix, states = describe(work), settings.topic_prefix, States()
    source = DIARY_EVENTS if work == "diary" else JOURNEY_EVENTS
    ensure_topics(settings, service.own_topics)
    with KafkaClient(settings) as client:
        if service.use_model and (model := client.current_model(service.model_name)):
            service.use_model(model)
    brokers = {"bootstrap.servers": settings.kafka_bootstrap}
    reading = {"group.id": f"{prefix}batched", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    # By default librdkafka pauses for a second whenever its queue is full.
    consumer = Consumer(brokers | reading | {"fetch.queue.backoff.ms": 10})
    producer = Producer(brokers | {"enable.idempotence": True, "queue.buffering.max.messages": 10**6})
    consumer.subscribe([prefix + source.name])
    collect_seldom()
    stored_at = time.monotonic()
    while True:
        messages = consumer.consume(4000, 0.1)
        batch = [Received(source.decode(message.value()), message.timestamp()[1] / 1000) for message in messages]
        outputs = service.handler.handle(states, batch)
        if service.observe:
            service.observe(outputs)
        for output in outputs:
            producer.produce(prefix + output.topic, output.encode(), output.key)
        if time.monotonic() - stored_at > settings.checkpoint_interval_s and (changes := states.flush()):
            for slot, record in changes.items():
                producer.produce(prefix + service.changelog_name, record, slot)
            producer.flush()
            consumer.commit()
            stored_at = time.monotonic()


def quix(_work, settings):
    import msgspec
    from quixstreams import Application
    from quixstreams.state.rocksdb import RocksDBOptions

    app = Application(
        settings.kafka_bootstrap,
        consumer_group=f"{settings.topic_prefix}quix",
        auto_offset_reset="earliest",
        state_dir=settings.home / "quix",
        rocksdb_options=RocksDBOptions(dumps=msgspec.msgpack.encode, loads=msgspec.msgpack.decode),
        loglevel="WARNING",
    )

    def topic(name):
        return app.topic(settings.topic_prefix + name, value_deserializer="bytes", value_serializer="bytes")

    def count(value, state):
        state.set("count", number := state.get("count", 0) + 1)
        return counted(JOURNEY_EVENTS.decode(value), number).encode()

    app.dataframe(topic(JOURNEY_EVENTS.name)).apply(count, stateful=True).to_topic(topic(DropoutScore.topic))
    app.run()


if __name__ == "__main__":
    {"sleepstream": sleepstream, "batched": batched, "quix": quix}[sys.argv[1]](sys.argv[2], Settings.load())
