"""Sorting one partition's records into those for the handler, and all the others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from aiokafka import ConsumerRecord

from sleepstream.errors import InputError
from sleepstream.events.base import Event
from sleepstream.events.platform import DeadLetter, Erasure, Tick
from sleepstream.events.topics import ERASURES
from sleepstream.handling import Received, as_received
from sleepstream.streaming.dead_letters import DeadLetters
from sleepstream.streaming.publisher import Outgoing, first_received, partitions_for
from sleepstream.streaming.reader import received_at
from sleepstream.streaming.service import Processor

_ORIGIN = "sleepstream-origin"


class Sorted(NamedTuple):
    batch: list[Received]
    origins: list[ConsumerRecord]
    """The record of each event in `batch`."""
    erased: list[str]
    """The keys whose state must go."""
    strays: list[Outgoing]
    """They belong to another partition."""
    letters: list[DeadLetter]
    oldest_ms: int
    """When the broker took the first record."""


class Sorter:
    def __init__(self, service: Processor, letters: DeadLetters, index: int, key_partitions: int) -> None:
        self._subject, self._letters = service.subject, letters
        self._index, self._key_partitions = index, key_partitions
        self._decoders = {letters.topic_prefix + name: topic.decode for name, topic in service.topics.items()}
        reported = service.sources if service.dead_letters_for is None else service.dead_letters_for
        self._answers_for = {letters.topic_prefix + topic.name for topic in (*reported, ERASURES)}
        self._forwarded = service.forwarded_name
        self._erased: set[str] = set()

    def note_erasures(self, events: Iterable[Event]) -> list[str]:
        """Their keys, whose events are dropped from now on."""
        keys = [event.key for event in events if isinstance(event, Erasure) and event.kind == self._subject]
        self._erased.update(keys)
        return keys

    def sort(self, records: Sequence[ConsumerRecord]) -> Sorted:
        events, origins, letters = self._decode(records)
        keys = [event.key for event in events]
        homes = partitions_for(map(str.encode, keys), self._key_partitions)
        erased: list[str] = []
        strays: list[Outgoing] = []
        if set(homes) != {self._index} or Erasure in set(map(type, events)) or not self._erased.isdisjoint(keys):
            here = [home == self._index or type(event) is Tick for event, home in zip(events, homes, strict=True)]
            for event, record, is_here in zip(events, origins, here, strict=True):
                if not is_here:
                    self._send_home(event, record, strays, letters)
            erased = self.note_erasures(compress(events, here))
            wanted = [is_here and self._is_wanted(event) for event, is_here in zip(events, here, strict=True)]
            events, origins = list(compress(events, wanted)), list(compress(origins, wanted))
        batch = as_received(events, map(received_at, origins))
        return Sorted(batch, origins, erased, strays, letters, records[0].timestamp)

    def _decode(self, records: Sequence[ConsumerRecord]) -> tuple[list[Event], list[ConsumerRecord], list[DeadLetter]]:
        events, origins, letters, decoders = [], [], [], self._decoders
        forwarded = self._letters.topic_prefix + self._forwarded
        for record in records:
            if record.topic == forwarded:
                record = self._as_first_read(record)
            try:
                events.append(decoders[record.topic](record.value or b""))
                origins.append(record)
            except InputError as error:
                if record.topic in self._answers_for:
                    letters.append(self._letters.about_record(record, str(error)))
        return events, origins, letters

    def _as_first_read(self, forwarded: ConsumerRecord) -> ConsumerRecord:
        topic, partition, offset = dict(forwarded.headers)[_ORIGIN].decode().split()
        return replace(
            forwarded, topic=self._letters.topic_prefix + topic, partition=int(partition), offset=int(offset)
        )

    def _is_wanted(self, event: Event) -> bool:
        return type(event) is Tick or (type(event) is not Erasure and event.key not in self._erased)

    def _send_home(
        self, event: Event, record: ConsumerRecord, strays: list[Outgoing], letters: list[DeadLetter]
    ) -> None:
        """Clients built on librdkafka hash keys differently, and some send none."""
        if isinstance(event, Erasure) and event.kind != self._subject:
            return
        key, headers = event.key.encode(), first_received(received_at(record))
        if len(key) + len(record.value) > self._letters.max_record_bytes:
            letters.append(self._letters.about_record(record, "too large to move to its key's partition"))
        elif isinstance(event, Erasure) or not self._subject:
            # A partition's next owner looks for all erasures in their own topic.
            strays.append((event.topic, key, record.value, headers))
        else:
            origin = f"{event.topic} {record.partition} {record.offset}".encode()
            strays.append((self._forwarded, key, record.value, [*headers, (_ORIGIN, origin)]))
