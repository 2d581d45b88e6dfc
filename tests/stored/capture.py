"""`python -m tests.stored.capture`: keep what this release stores, for the tests of every later one."""

import base64
import datetime as dt
import gzip
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from sleepstream.client.http import HttpClient
from sleepstream.client.kafka import KafkaClient
from sleepstream.client.models import AlertAction, NewSleepWindow
from sleepstream.diary.features.windows import Diaries
from sleepstream.diary.files import entry_table, read_columns
from sleepstream.diary.replay import prediction_table
from sleepstream.diary.simulation import simulate_entries
from sleepstream.diary.training import Architecture, fit, train
from sleepstream.dropout.live.replay import Replay
from sleepstream.dropout.simulate import simulate_events
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.platform import Erasure, ModelPublished
from sleepstream.events.psg import PsgLabels
from sleepstream.events.topics import TOPICS
from sleepstream.events.wearables import WearableNight
from sleepstream.local.children import free_port, stop_all
from sleepstream.local.platform import running
from sleepstream.local.status import measure
from sleepstream.programme import INSOMNIA, Programme
from sleepstream.psg.features.extraction import extract_features
from sleepstream.psg.model.cohort import MODEL_NAME, CohortModel
from sleepstream.psg.reading.labels import draw_labels
from sleepstream.psg.reading.recording import Epochs
from sleepstream.psg.simulate import simulate_recording, simulated_events
from sleepstream.settings import Settings
from tests.support import eventually, read_all

CHANGELOGS = [f"{service}-changelog" for service in ("diary", "scoring", "dropout", "learner")]
API_KEY = "the-key-in-the-stored-database"
PROGRAMME_ADDITIONS = """
[sleep_window]
enabled = true

[trials.habits]
kind = "advice"
enabled = true
key = "the-key-of-the-stored-trial"
items = ["long_time_in_bed", "up_when_awake", "bed_when_sleepy", "one_rising_time", "caffeine", "exercise"]
"""


def poor_sleeper(now, user_id, nights):
    """Gets summaries, proposed windows and a trial's decisions."""
    night = {"lights_out": "23:00", "out_of_bed": "08:00", "final_wake": "07:30", "sol_min": 60, "waso_min": 90}
    for age in reversed(range(nights)):
        date = now.date() - dt.timedelta(age)
        yield DiaryEntry(user_id=user_id, date=date, quality=-1, caffeine=True, exercise=False, **night)


def forgetful(now):
    """Where they live it is between 11 and 12, and they have not yet reported last night, so they get a reminder."""
    hours = (11 - now.hour + 12) % 24 - 12
    yesterday = (now + dt.timedelta(hours=hours - 24)).date()
    return DiaryEntry(user_id="forgetful", date=yesterday, timezone=f"Etc/GMT{-hours:+}", quality=0)


def simulated_input():
    now = dt.datetime.now(dt.UTC)
    yield from poor_sleeper(now, "patient", 21)
    yield from poor_sleeper(now, "newcomer", 3)
    yield forgetful(now)
    yield WearableNight(
        user_id="patient", source="oura", date=now.date(), sleep_onset=now - dt.timedelta(hours=7), final_wake=now
    )
    yield JourneyEvent(user_id="patient", timestamp=now, type="isi", value=19)
    # A long journey is stored in parts.
    for hours in range(150, 0, -1):
        yield JourneyEvent(user_id="busy", timestamp=now - dt.timedelta(hours=hours), type="login")
    yield from simulate_entries(users=2, days=12, seed=1, last_date=dt.date(2026, 3, 12))
    yield from simulate_events(users=4, seed=1, until=now)
    yield JourneyEvent(user_id="quiet", timestamp=now - dt.timedelta(days=8), type="enrolled")
    yield JourneyEvent(user_id="quiet", timestamp=now, type="email_sent")
    yield from simulated_events(recording_id="night", species="mouse", hours=0.02, rate_hz=64, labels_per_stage=2)


def models():
    yield train(
        simulate_entries(users=100, days=15, seed=0, last_date=dt.date(2026, 1, 1)), simulated=True, seed=0
    ).to_event()
    recording, stages = simulate_recording("mouse", hours=1, rate_hz=64)
    cohort = CohortModel.train([(extract_features(Epochs(recording, "mouse")), draw_labels(stages, 30, 0))])
    yield ModelPublished(name=MODEL_NAME, version=cohort.version, payload=cohort.to_bytes())


def capture_network(folder):
    """So small a cohort would earn the network no share, and its weights would then go untested."""
    cohort = simulate_entries(users=100, days=14, seed=0, last_date=dt.date(2026, 3, 12))
    model = fit(Diaries.from_entries(cohort), architecture=Architecture(network_share=0.5))
    model.save(folder / "diary-network.safetensors")
    entries = simulate_entries(users=2, days=14, seed=1, last_date=dt.date(2026, 3, 12))
    entry_table(entries).to_csv(folder / "diary-network-nights.csv", index=False)
    columns = ["estimate", "forecast", "next_forecast", "estimate_low_80", "forecast_high_80", "reasons"]
    prediction_table(read_columns(entry_table(entries)), model)[columns].to_csv(
        folder / "diary-network-predictions.csv", index=False
    )


def capture(home, folder):
    settings = Settings(
        home=home,
        port=free_port(),
        kafka_bootstrap=f"127.0.0.1:{free_port()}",
        partitions=1,
        tick_interval_s=1,
        api_key=API_KEY,
    )
    (programme := home / "programme.toml").write_text(INSOMNIA.read_text() + PROGRAMME_ADDITIONS)
    more = {"allow_simulated_models": True, "backfill_grace_s": 0, "programme": programme}
    with running(settings, more=more) as platform:
        with KafkaClient(settings) as kafka, HttpClient.from_settings(platform.settings) as gateway:
            ahead = JourneyEvent(user_id="ahead", timestamp="2190-01-01T00:00:00Z", type="login")
            unknown = PsgLabels(recording_id="never-started", labels=[{"epoch": 0, "stage": "W"}])
            kafka.publish([*models(), Erasure(kind="user", subject="erased"), ahead, unknown])
            for user_id in ("patient", "newcomer"):
                gateway.set_consent(user_id, "habits", consent=True)
            gateway.publish(simulated_input())
            eventually(lambda: next(gateway.window_proposals("patient"), None))
            gateway.set_sleep_window("patient", NewSleepWindow(minutes=390, rise_time="07:30", screen={"found": []}))
            positive = JourneyEvent(user_id="patient", timestamp=dt.datetime.now(dt.UTC), type="phq9_item9", value=1)
            gateway.publish([positive])
            gateway.advice_items("patient", {"exercise": False})
            alert = eventually(lambda: next((a for a in gateway.alerts() if a.user_id == "quiet"), None))
            gateway.act(alert.alert_id, AlertAction(action="note", note="Called."))
            gateway.add_note("patient", "Works shifts.")
            eventually(lambda: next(gateway.reminders("forgetful"), None))
            gateway.end_enrolment("forgetful", "default")
            gateway.enrol("forgetful", "default")
            eventually(lambda: read_all(settings, "enrolment-changes"))
            eventually(lambda: not any(service.lag for service in measure(platform.settings)))
        stop_all(platform.services.values())
        records = {
            name: [[r.key.decode(), r.value and base64.b64encode(r.value).decode()] for r in read_all(settings, name)]
            for name in [*TOPICS, *CHANGELOGS]
        }
    records |= {name: list(dict(records[name]).items()) for name in [*CHANGELOGS, "models"]}  # As after compaction.
    if empty := [name for name, found in records.items() if not found]:
        raise RuntimeError(f"Nothing was stored in {empty}")
    folder.mkdir()
    capture_network(folder)
    shutil.copytree(home / "signal", folder / "signal")
    (folder / "topics.json.gz").write_bytes(gzip.compress(json.dumps(records).encode()))
    with closing(sqlite3.connect(home / "sleepstream.db")) as database:
        (folder / "database.sql.gz").write_bytes(gzip.compress("\n".join(database.iterdump()).encode()))
    history = simulate_events(users=500, seed=1, until=dt.datetime(2026, 1, 1, tzinfo=dt.UTC))
    Replay(Programme.load()).run(history).final_model().save(folder / "dropout-model.json")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        capture(Path(home), Path(__file__).with_name(version("sleepstream")))
