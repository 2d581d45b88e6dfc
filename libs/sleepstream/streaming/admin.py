"""Creating topics and measuring lag."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from sleepstream.client.kafka import kafka_failure
from sleepstream.errors import SleepstreamError, UnavailableError
from sleepstream.events.topics import MAX_RECORD_BYTES, TOPICS, Topic
from sleepstream.settings import Settings

_DAY_MS = 86_400_000


@contextmanager
def administering(settings: Settings) -> Iterator[KafkaAdminClient]:
    try:
        options = settings.kafka_options()
        with KafkaAdminClient(**options, bootstrap_timeout_ms=5_000, request_timeout_ms=20_000) as admin:
            yield admin
    except KafkaError as error:
        raise kafka_failure(settings, error) from None


def ensure_topics(settings: Settings, own: Mapping[str, Topic] | None = None) -> dict[str, int]:
    """Create the topics that are missing, and return each one's partition count by its name without the prefix.

    `own` adds a service's private topics to the platform's.
    """
    topics = {**TOPICS, **(own or {})}
    keyed = [name for name, topic in topics.items() if not topic.single_partition]
    with administering(settings) as admin:
        # Brokers learn of a new topic one by one, so it can seem missing again.
        for _ in range(20):
            counts = _partition_counts(admin, settings.topic_prefix, list(topics))
            _refuse_unequal({name: counts[name] for name in keyed if name in counts})
            if not (missing := {name: topic for name, topic in topics.items() if name not in counts}):
                return counts
            # Topics that exist decide, since a different count would split each user's state.
            partitions = next((counts[name] for name in keyed if name in counts), settings.partitions)
            _create(admin, settings, missing, partitions)
    raise UnavailableError(f"Kafka does not show the topics that were just created: {', '.join(missing)}")


def group_lag(admin: KafkaAdminClient, prefix: str, service: str, sources: Sequence[str] = ()) -> Counter[str]:
    """Unread records by topic, as the broker sees them: in the topics the service has read before, and `sources`."""
    group = prefix + group_name(service)
    read = {place: entry.offset for place, entry in admin.list_group_offsets(group)[group].items()}
    names = {*sources, *(place.topic.removeprefix(prefix) for place in read)}
    counts = _partition_counts(admin, prefix, list(names))
    places = [TopicPartition(prefix + name, index) for name, count in counts.items() for index in range(count)]
    first, last = (
        admin.list_partition_offsets(dict.fromkeys(places, end)) for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
    )
    lag: Counter[str] = Counter()
    for place in places:
        lag[place.topic.removeprefix(prefix)] += max(
            0, last[place].offset - max(read.get(place, 0), first[place].offset)
        )
    return lag


def group_name(service: str) -> str:
    return f"sleepstream-{service}"


def _create(admin: KafkaAdminClient, settings: Settings, topics: Mapping[str, Topic], partitions: int) -> None:
    wanted = {
        settings.topic_prefix + name: {
            "num_partitions": 1 if topic.single_partition else partitions,
            "replication_factor": settings.replication_factor or -1,
            "configs": _configs(topic.retention_days),
        }
        for name, topic in topics.items()
    }
    for result in admin.create_topics(wanted, raise_errors=False)["topics"]:
        if result["error_code"] not in (0, TopicAlreadyExistsError.errno):
            cause = result["error_message"] or for_code(result["error_code"]).message
            raise SleepstreamError(f"Kafka refused to create the topic {result['name']}: {cause}")
    admin.wait_for_topics(list(wanted), timeout_ms=30_000)


def _partition_counts(admin: KafkaAdminClient, prefix: str, names: list[str]) -> dict[str, int]:
    described = admin.describe_topics([prefix + name for name in names]) if names else []
    return {topic["name"].removeprefix(prefix): len(topic["partitions"]) for topic in described if topic["partitions"]}


def _refuse_unequal(counts: dict[str, int]) -> None:
    if len(set(counts.values())) > 1:
        usual = Counter(counts.values()).most_common(1)[0][0]
        odd = ", ".join(f"{name} has {count}" for name, count in counts.items() if count != usual)
        raise SleepstreamError(
            f"Topics keyed by user or recording need equal partition counts, but {odd} where the others have {usual}. "
            "Recreate the odd ones, or start afresh under another SLEEPSTREAM_TOPIC_PREFIX."
        )


def _configs(retention_days: float | None) -> dict[str, str]:
    configs: dict[str, object] = {
        # The broker's clock orders input and expires it, so a client's clock can do neither.
        "message.timestamp.type": "LogAppendTime",
        "max.message.bytes": MAX_RECORD_BYTES + 2**20,
        # The broker unpacks whatever codec an app used, so readers need none and a fetch's size means what it says.
        "compression.type": "uncompressed",
        # Only closed segments expire or are compacted.
        "segment.ms": _DAY_MS,
    }
    if retention_days is None:
        configs |= {"cleanup.policy": "compact", "max.compaction.lag.ms": _DAY_MS, "segment.bytes": 64 * 2**20}
    else:
        kept_ms = int(retention_days * _DAY_MS) if math.isfinite(retention_days) else -1
        configs |= {"cleanup.policy": "delete", "retention.ms": kept_ms}
    return {name: str(value) for name, value in configs.items()}
