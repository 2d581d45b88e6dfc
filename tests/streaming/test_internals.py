"""What the adapter assumes of Faust and aiokafka. If an upgrade of either breaks one of these, mend the adapter."""

import asyncio
import gc
import inspect
import threading
import time

import faust
import pytest
from aiokafka import TopicPartition
from aiokafka.cluster import ClusterMetadata
from aiokafka.errors import ProducerFenced

from sleepstream.streaming import internals
from sleepstream.streaming.group import Group
from sleepstream.streaming.publisher import close_producer, open_producer
from sleepstream.streaming.reader import reading
from tests.streaming.support import event
from tests.support import eventually, partition_for

HOME = partition_for(b"ada", 2)


@pytest.mark.parametrize("ours", [internals.FaustMember, internals._App, internals._Thread])
def test_every_override_still_has_a_method_to_override(ours):
    overrides = {name for name, value in vars(ours).items() if inspect.isfunction(value)} - {"with_client"}
    assert {name for name in overrides if hasattr(ours.__base__, name)} == overrides


def test_faust_ignores_the_environment_when_given_its_own(monkeypatch):
    monkeypatch.setenv("WEB_PORT", "1")
    assert (faust.App("a").conf.web_port, faust.App("b", env={}).conf.web_port) == (1, 6066)


def test_member_gets_equal_partitions_fetches_in_its_own_thread_and_commits_only_when_told(settings, client):
    async def look(consumer):
        return threading.current_thread(), {await consumer.committed(place) for place in consumer.assignment()}

    async def read():
        group, records = Group(settings, "contract"), []
        async with group.joined(["journey-events", "diary-events"]):
            while not records:
                fetch = await group.fetch()
                records = [record for run in fetch.records.values() for record in run]
            await group._faust.commit()
            thread, before = await group._faust.with_client(look)
            await group.commit(fetch.positions)
            assert len(group.assigned) == 4
            assert fetch.positions[TopicPartition(records[0].topic, records[0].partition)] == 1
            assert thread is not threading.current_thread()
            assert before == {None}
            assert 1 in (await group._faust.with_client(look))[1]

    client.publish([event("ada")])
    asyncio.run(read())


@pytest.fixture
def fenced_at_first(settings, monkeypatch):
    """For two seconds the cluster lists no broker, as when its only one has missed heartbeats on a busy machine."""
    update, back_at = ClusterMetadata.update_metadata, time.monotonic() + 2

    def without_fenced_brokers(cluster, answer):
        if time.monotonic() < back_at:
            answer.brokers = []
        update(cluster, answer)

    monkeypatch.setattr(ClusterMetadata, "update_metadata", without_fenced_brokers)


def test_member_joins_once_the_cluster_lists_a_broker(settings, fenced_at_first):
    async def join():
        group = Group(settings, "early")
        async with asyncio.timeout(60), group.joined(["journey-events"]):
            while not group.assigned:
                await group.fetch()
            return len(group.assigned)

    assert asyncio.run(join()) == 2


def test_transactions_begin_once_the_cluster_lists_a_broker(settings, fenced_at_first):
    async def send():
        producer = await open_producer(settings, settings.topic_prefix + "early")
        async with producer.transaction():
            stored = await producer.send_and_wait(settings.topic_prefix + "models", b"x", b"key")
        await close_producer(producer)
        return stored.offset

    assert asyncio.run(send()) == 0


def test_records_that_are_not_taken_hold_back_every_further_fetch(settings, client):
    async def quiet_partition_was_asked_again(hold_s):
        busy, quiet = (
            TopicPartition(settings.topic_prefix + name, HOME) for name in ("journey-events", "diary-events")
        )
        async with reading(settings) as consumer:
            internals.hold_fetches(consumer, hold_s)
            consumer.assign([busy, quiet])
            await consumer.position(busy)
            await asyncio.to_thread(eventually, lambda: consumer.last_poll_timestamp(busy))
            asked_at = consumer.last_poll_timestamp(busy)
            await asyncio.sleep(1.5)
            return consumer.last_poll_timestamp(quiet) > asked_at

    async def both():
        return await asyncio.gather(*map(quiet_partition_was_asked_again, (0.1, 60)))

    client.publish([event("ada")])
    assert asyncio.run(both()) == [True, False]


def test_fenced_producers_sender_ends_with_the_cause_and_unread_topics_are_known(settings):
    async def fence():
        old, new = [await open_producer(settings, settings.topic_prefix + "same") for _ in range(2)]
        await old.begin_transaction()
        await old.send(settings.topic_prefix + "models", b"x")
        with pytest.raises(ProducerFenced):
            await asyncio.wait_for(asyncio.shield(internals.sender_task(old)), 30)
        await asyncio.gather(close_producer(old), close_producer(new))
        async with reading(settings) as consumer:
            assert await internals.partitions_of(consumer, settings.topic_prefix + "psg-scores") == {0, 1}

    asyncio.run(fence())
    # The fenced producer's futures log tracebacks when collected, which breaks any `ast.parse` that is under way.
    gc.collect()
