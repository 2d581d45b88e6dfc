"""Turning an unusable record into a dead letter."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from aiokafka import ConsumerRecord

from sleepstream.events.base import derive_id
from sleepstream.events.platform import DeadLetter
from sleepstream.events.topics import MAX_EVENT_BYTES
from sleepstream.handling import Received, Rejected
from sleepstream.streaming import metrics

_MAX_KEY_BYTES = 1024


def dead_letter(service: str, prefix: str, record: ConsumerRecord, reason: str) -> DeadLetter:
    topic, key, value = record.topic.removeprefix(prefix), record.key or b"", record.value or b""
    metrics.DEAD_LETTERS.labels(service, topic).inc()
    return DeadLetter(
        id=derive_id(service, topic, record.partition, record.offset, record.timestamp),
        service=service,
        source_topic=topic,
        partition=record.partition,
        offset=record.offset,
        received_at=datetime.fromtimestamp(record.timestamp / 1000, UTC),
        reason=reason,
        original_key=key[:_MAX_KEY_BYTES] or None,
        original_value=value[:MAX_EVENT_BYTES],
        truncated=len(value) > MAX_EVENT_BYTES or len(key) > _MAX_KEY_BYTES,
    )


def rejections(
    service: str,
    prefix: str,
    rejected: Iterable[Rejected],
    batch: Sequence[Received],
    origins: Sequence[ConsumerRecord],
) -> list[DeadLetter]:
    """Dead letters for events of a batch, where `origins` holds the record that each came from."""
    origin = {id(received.event): record for received, record in zip(batch, origins, strict=True)}
    return [dead_letter(service, prefix, origin[id(event)], reason) for event, reason in rejected]
