"""The running platform, seen by clients that know only `schemas/`."""

import datetime as dt
import json
import subprocess

import jsonschema
import pytest

from sleepstream.client.http import HttpClient
from sleepstream.client.kafka import KafkaClient
from sleepstream.events.diary import DiaryEntry, DiaryPrediction
from sleepstream.events.journey import DropoutScore, JourneyEvent
from sleepstream.events.psg import PsgScores
from sleepstream.psg.simulate import simulated_events
from tests.support import ROOT, eventually, program, read_all


def kcat(settings, topic, *options, lines=()):
    command = [program("kcat"), "-q", "-b", settings.kafka_bootstrap, "-t", settings.topic_prefix + topic, *options]
    return subprocess.run(
        command, input="\n".join(lines), text=True, capture_output=True, check=True, timeout=60
    ).stdout


def test_kcat_with_its_default_partitioner_gets_the_predictions_that_our_client_gets(platform):
    settings, users = platform.settings, [f"kcat{n}" for n in range(8)]
    nights = [{"date": f"2026-03-{day:02}", "lights_out": "23:10", "quality": day % 5 - 2} for day in range(1, 13)]
    lines = [f"{user}|{json.dumps(night | {'user_id': user})}" for night in nights for user in users]
    # Half of each diary comes with a key and half without, in two of the codecs that apps use.
    kcat(settings, "diary-events", "-P", "-K|", "-z", "lz4", lines=lines[:48])
    kcat(settings, "diary-events", "-P", "-z", "snappy", lines=[line.partition("|")[2] for line in lines[48:]])
    with KafkaClient(settings) as client:
        client.publish(DiaryEntry(user_id="kcat-reference", **night) for night in nights)

    def last_nights():
        results = map(json.loads, kcat(settings, "diary-predictions", "-C", "-e", "-o", "beginning").splitlines())
        ours = sorted((r for r in results if r["user_id"].startswith("kcat")), key=lambda result: result["revision"])
        latest = {result["user_id"]: result for result in ours if result["date"] == "2026-03-12"}
        return len({(result["user_id"], result["date"]) for result in ours}) == 9 * 12 and latest

    results = eventually(last_nights)
    for user in users:
        jsonschema.validate(results[user], json.loads((ROOT / "schemas" / "diary-prediction.json").read_text()))
        assert results[user]["forecast"]["value"] == pytest.approx(
            results["kcat-reference"]["forecast"]["value"], abs=0.002
        )


@pytest.mark.parametrize(
    ("topic", "service", "result", "events"),
    [
        ("diary-events", "diary", DiaryPrediction, lambda key: [DiaryEntry(user_id=key, date="2026-03-02")]),
        (
            "journey-events",
            "dropout",
            DropoutScore,
            lambda key: [JourneyEvent(user_id=key, timestamp=dt.datetime.now(dt.UTC), type="enrolled")],
        ),
        (
            "psg-chunks",
            "scoring",
            PsgScores,
            lambda key: simulated_events(recording_id=key, hours=0.5, labels_per_stage=2),
        ),
    ],
)
def test_malformed_event_is_one_dead_letter_and_the_next_is_processed(platform, topic, service, result, events):
    settings, key = platform.settings, f"after-malformed-{service}"
    malformed = json.dumps({"about": key})
    kcat(settings, topic, "-P", "-K|", "-X", "partitioner=murmur2", lines=[f"{key}|{malformed}"])
    with KafkaClient(settings) as client:
        client.publish(events(key))

    eventually(lambda: any(event.key == key for event in read_all(settings, result)))
    with HttpClient.from_settings(settings) as gateway:

        def letters():
            return [
                letter
                for found in gateway.dead_letters(topic=topic)
                if (letter := gateway.dead_letter(found.id)).key == key
            ]

        (letter,) = eventually(letters)
    assert (letter.service, letter.original_value) == (service, malformed.encode())
    assert "required" in letter.reason or "'kind'" in letter.reason
