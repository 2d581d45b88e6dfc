"""The stated limits, on services whose memory is capped. `tests/gateway` has those of bodies, batches and requests."""

import json
import math
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import edfio
import numpy as np
import pytest
from kafka import KafkaProducer

from benchmarks.stage import timed_command
from sleepstream.client.http import HttpClient, RefusedError
from sleepstream.client.kafka import KafkaClient
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.psg import RecordingEnd, RecordingStart, SignalChunk
from sleepstream.events.topics import MAX_EVENT_BYTES, MAX_RECORD_BYTES
from sleepstream.local.platform import environment
from tests.memory import capped
from tests.store.events import entry
from tests.support import eventually

NOW = datetime.now(UTC)
NIGHT = {"user_id": "unfit", "date": "2026-03-02"}
VISIT = {"user_id": "unfit", "timestamp": NOW.isoformat(), "type": "login"}
EEG = {"name": "EEG", "rate_hz": 128}
START = {"kind": "start", "recording_id": "unfit", "species": "human", "epoch_s": 30, "channels": [EEG]}
UNFIT = {
    "size": ("diary-events", lambda: NIGHT | {"comments": "x" * MAX_EVENT_BYTES}, "limit"),
    "nesting": ("journey-events", lambda: b'{"value":' + b"[" * 50_000, "recursion limit"),
    "fields": ("diary-events", lambda: NIGHT | dict.fromkeys(map(str, range(600_000)), 0), "limit|fields are wrong"),
    "values": ("psg-labels", lambda: {"recording_id": "unfit", "labels": [0] * 2_000_000}, "at most"),
    "channels": ("psg-chunks", lambda: START | {"channels": [EEG] * 65}, "at most 64"),
    "rate": ("psg-chunks", lambda: START | {"channels": [EEG | {"rate_hz": 20_001}]}, "20000"),
    "epochs": ("psg-chunks", lambda: {"kind": "end", "recording_id": "unfit", "epochs": 500_000}, "500000"),
    "nan": ("journey-events", lambda: VISIT | {"value": math.nan}, "finite"),
    "infinity": ("diary-events", lambda: NIGHT | {"sol_min": math.inf}, "finite"),
    "future": ("journey-events", lambda: VISIT | {"timestamp": "9999-12-31T23:59:59-23:00"}, "ahead"),
}


@pytest.fixture(scope="module")
def gateway(platform):
    services = platform.services.values()
    with capped(*services), HttpClient.from_settings(platform.settings, retry_s=0) as client:
        yield client
        assert [service.name for service in services if not service.is_ready()] == []


@pytest.fixture(scope="module")
def kafka(platform):
    with KafkaClient(platform.settings) as client:
        yield client


@pytest.fixture
def letter_after(gateway):
    """The new dead letters under a key. Those of other files' tests may still be on their way."""
    known = {letter.id for letter in gateway.dead_letters()}

    def new(key):
        letters = (gateway.dead_letter(letter.id) for letter in gateway.dead_letters() if letter.id not in known)
        return [letter for letter in letters if letter.key == key]

    return lambda key: eventually(lambda: new(key))


def start(name, channels=(EEG,), epoch_s=30):
    return RecordingStart(recording_id=name, species="human", epoch_s=epoch_s, channels=channels)


def noise(name, samples, first_epoch=0):
    """A row of `samples` for each epoch."""
    return SignalChunk(
        recording_id=name, first_epoch=first_epoch, epochs=len(samples), samples=samples.astype("<f4").tobytes()
    )


def final_scores(gateway, name):
    eventually(lambda: any(found.final and found.start.key == name for found in gateway.recordings()))
    return eventually(lambda: (scores := gateway.scores(name)).final and scores)


@pytest.mark.parametrize(("topic", "make", "cause"), UNFIT.values(), ids=UNFIT)
def test_event_past_a_limit_is_refused_over_http_and_is_a_dead_letter_on_kafka(
    platform, gateway, letter_after, topic, make, cause
):
    value = event if isinstance(event := make(), bytes) else json.dumps(event, separators=",:").encode()
    with pytest.raises(RefusedError, match=cause):
        gateway.request("POST", f"/{topic}", content=value)
    with closing(KafkaProducer(**platform.settings.kafka_options(), max_request_size=MAX_RECORD_BYTES)) as producer:
        producer.send(platform.settings.topic_prefix + topic, value, b"unfit").get()
    [letter] = letter_after("unfit")
    assert re.search(cause, letter.reason)


def test_recording_may_last_14_days_and_no_longer(gateway, letter_after):
    last, samples = 14 * 2880 - 1, np.random.default_rng(0).normal(size=(1, 30 * 128))
    chunks = [noise("longest", samples, first_epoch=epoch) for epoch in (last, last + 1)]
    gateway.publish([start("longest"), *chunks])
    [letter] = letter_after("longest")
    assert "reaches past epoch 40,320" in letter.reason
    gateway.request("DELETE", "/recordings/longest")


def test_publishing_a_longer_recording_takes_no_more_memory(platform, gateway, tmp_path):
    def peak_mib(hours):
        samples = np.random.default_rng(0).normal(scale=30, size=hours * 3600 * 2000)
        edfio.Edf([edfio.EdfSignal(samples, 2000, label="EEG", physical_dimension="uV")]).write(tmp_path / "long.edf")
        options = "--species", "human", "--recording-id", f"hours-{hours}"
        cost = timed_command("publish", "psg", tmp_path / "long.edf", *options, env=environment(platform.settings))
        gateway.request("DELETE", f"/recordings/hours-{hours}")
        return cost["peak_mib"]

    # Three more hours are 82 MiB of samples.
    assert peak_mib(6) - peak_mib(3) < 40


def test_most_channels_at_the_highest_rate_are_scored(gateway):
    channels = [{"name": f"EEG {number}", "rate_hz": 20_000} for number in range(64)]
    chunk = noise("densest", np.random.default_rng(0).normal(size=(1, 64 * 20_000)))
    gateway.publish([start("densest", channels, epoch_s=1), chunk, RecordingEnd(recording_id="densest", epochs=1)])
    assert final_scores(gateway, "densest").total_epochs == 1


def test_samples_that_are_no_numbers_spoil_only_their_own_epochs(gateway):
    samples = np.random.default_rng(0).normal(size=(30, 30 * 128)).cumsum(axis=1)  # White noise is never scored.
    samples[[3, 10, 17, 24]] = np.array([[np.nan], [np.inf], [-np.inf], [3e38]])
    gateway.publish([start("spoilt"), noise("spoilt", samples), RecordingEnd(recording_id="spoilt", epochs=30)])
    stages = final_scores(gateway, "spoilt").stages
    assert [epoch for epoch, stage in enumerate(stages) if stage == "?"] == [3, 10, 17, 24]


def test_users_101st_event_type_still_counts_as_activity(gateway):
    times = [NOW + timedelta(seconds=number) for number in range(101)]
    gateway.publish(JourneyEvent(user_id="varied", timestamp=at, type=f"type {at}") for at in times)
    eventually(lambda: times[-1] in [score.timestamp for score in gateway.risks("varied")])


def test_dates_years_ahead_on_kafka_neither_move_the_clock_nor_pass_for_the_newest(gateway, kafka):
    def visit(kind, lead=timedelta(), **fields):
        return JourneyEvent(user_id="ahead", timestamp=NOW + lead, type=kind, **fields)

    kafka.publish([visit("enrolled", timedelta(hours=-1)), visit("login", timedelta(900)), entry("ahead", day=40_000)])
    kafka.publish([visit("module_completed", value=1), entry("ahead", day=0)])
    [score] = eventually(lambda: [score for score in gateway.risks("ahead") if score.trigger == "module"])
    assert (score.status, score.timestamp) == ("active", NOW)
    eventually(lambda: [event.type for event in gateway.journey("ahead")] == ["enrolled", "module_completed"])
    for listed in (gateway.diary, gateway.predictions, gateway.recommendations):
        eventually(lambda listed=listed: [night.date.year for night in listed("ahead")] == [2026])
