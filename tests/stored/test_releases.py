"""What each release stored opens whole, and work goes on from it."""

import base64
import datetime as dt
import gzip
import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from sleepstream import diary
from sleepstream.api.alerts import AlertFilter
from sleepstream.api.notifications import WebDestination
from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.diary.live.records import decoded
from sleepstream.dropout.evaluation.online import auc
from sleepstream.dropout.features.tables import dropouts
from sleepstream.dropout.live.handler import DropoutHandler
from sleepstream.dropout.live.learning import Learner, Publication
from sleepstream.dropout.live.replay import Replay
from sleepstream.dropout.model.risk import Model
from sleepstream.dropout.simulate import simulate_examples
from sleepstream.events.diary import DiaryEntry, DiaryPrediction
from sleepstream.events.journey import DropoutAlert, DropoutScore, JourneyEvent
from sleepstream.events.platform import Tick
from sleepstream.events.psg import PsgLabels
from sleepstream.events.topics import TOPICS
from sleepstream.handling import Received, States
from sleepstream.programme import INSOMNIA, Programme, Programmes, editing
from sleepstream.psg.live.handler import ScoringHandler
from sleepstream.settings import Settings
from sleepstream.store import alerts, chasing, notifications
from sleepstream.store.database import open_database
from sleepstream.store.diaries import stored_entries
from sleepstream.store.paging import Window
from sleepstream.store.signal.reading import chunks
from sleepstream.streaming.changelog import read_progress
from tests.dropout.support import cohort
from tests.store.events import START, TEENS, dump, serve, staff

# The releases' own learners had too few examples for a fit. This is 0.2.0's after a replay of 300 simulated users.
EARLIER_FIT = Path(__file__).with_name("learner-fit-0.2.0.json.gz")


class Release:
    def __init__(self, folder):
        self.folder = folder
        stored = json.loads(gzip.decompress((folder / "topics.json.gz").read_bytes()))
        self.records = {name: [(k, v and base64.b64decode(v)) for k, v in records] for name, records in stored.items()}

    def events(self, topic):
        return [TOPICS[topic].decode(value) for _, value in self.records[topic]]

    def model(self, name):
        return next(model for model in self.events("models") if model.name == name)

    def restore(self, home):
        """Returns a connection to the database, which is not migrated yet."""
        if (self.folder / "signal").exists():
            shutil.copytree(self.folder / "signal", home / "signal")
        database = sqlite3.connect(home / "sleepstream.db")
        database.executescript(gzip.decompress((self.folder / "database.sql.gz").read_bytes()).decode())
        return database

    def states(self, service):
        states = States()
        for slot, record in self.records[f"{service}-changelog"]:
            if slot.startswith("\0"):
                assert any(read_progress(record).values())
            else:
                states.restore(slot, record)
        return states


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    return Release(request.param)


def handle(handler, states, event, at):
    return decoded(handler.handle(states, [Received(event, at.timestamp())]))


def test_every_topic_holds_events_that_decode(release):
    assert all(release.events(topic) for topic in TOPICS.keys() & release.records.keys())


def test_diary_state_and_model_give_the_stored_forecast_for_the_next_night(release):
    handler, entry = DiaryHandler(), release.events("diary-events")[-1]
    handler.use_model(release.model("diary"))
    last = [p for p in release.events("diary-predictions") if p.user_id == entry.user_id][-1]
    following = entry.model_copy(update={"date": entry.date + dt.timedelta(1)})
    outputs = handle(handler, release.states("diary"), following, dt.datetime(2026, 3, 13, tzinfo=dt.UTC))

    (prediction,) = (output for output in outputs if isinstance(output, DiaryPrediction))
    assert (prediction.model, prediction.revision > last.revision) == (last.model, True)
    assert prediction.forecast.value == pytest.approx(last.next_forecast.value, abs=0.002)


def test_trained_network_gives_the_predictions_and_reasons_that_it_gave(release):
    model = diary.DiaryModel.load(release.folder / "diary-network.safetensors")
    stored = pd.read_csv(release.folder / "diary-network-predictions.csv", keep_default_na=False)
    today = diary.predict(release.folder / "diary-network-nights.csv", model)[stored.columns]

    assert model.predictor.network.head.all()
    pd.testing.assert_frame_equal(today.drop(columns="reasons"), stored.drop(columns="reasons"), atol=0.0011, rtol=0)
    # An effect may round the other way.
    assert (today["reasons"] == stored["reasons"]).mean() > 0.9


def test_stored_recording_can_be_relabelled(release):
    handler, last = ScoringHandler(), release.events("psg-scores")[-1]
    handler.use_model(release.model("scoring"))
    label = PsgLabels(recording_id="night", labels=[{"epoch": 1, "stage": "REM"}])
    (scores,) = handle(handler, release.states("scoring"), label, release.events("dropout-alerts")[0].timestamp)

    assert (scores.stages[1], len(scores.stages), scores.final) == ("REM", last.total_epochs, True)
    assert scores.revision > last.revision


def test_stored_alert_is_resolved_when_its_user_returns(release):
    handler, states = DropoutHandler(Programme.load()), release.states("dropout")
    handler.use_model(Publication.decode(release.model("dropout").payload).model)
    handler.use_model(Model.load(release.folder / "dropout-model.json"))
    alert = next(alert for alert in release.events("dropout-alerts") if alert.user_id == "quiet")
    later = alert.timestamp + dt.timedelta(minutes=5)
    outputs = handle(handler, states, JourneyEvent(user_id="quiet", timestamp=later, type="login"), later)

    assert [(o.alert_id, o.status) for o in outputs if isinstance(o, DropoutAlert)] == [(alert.alert_id, "resolved")]
    assert [o.revision > 2 for o in outputs if isinstance(o, DropoutScore)] == [True]


def test_every_stored_user_goes_on(release):
    later = release.events("dropout-alerts")[0].timestamp + dt.timedelta(days=1)
    for service, handler in ("diary", DiaryHandler()), ("dropout", DropoutHandler(Programme.load())):
        states = release.states(service)
        users = {entry.user_id for entry in release.events("diary-events")}
        if service == "dropout":
            users = {score.user_id for score in release.events("dropout-scores")}
        for user in users:
            night = DiaryEntry(user_id=user, date=later.date(), quality=0)
            assert handle(handler, states, night, later)[0].user_id == user


def test_stored_signal_is_read_back(release, tmp_path):
    release.restore(tmp_path).close()
    sent = [event.samples for event in release.events("psg-chunks") if event.kind == "samples"]

    assert [chunk.samples for chunk in chunks(open_database(Settings(home=tmp_path)), "night")] == sent != []


def test_learner_goes_on_from_its_stored_state(release):
    examples = release.events("dropout-examples")
    later = release.events("dropout-alerts")[0].timestamp + dt.timedelta(days=8)
    batch = [Received(event, later.timestamp()) for event in [*examples, Tick(service="learner", now=later)]]
    resumed, fresh = (
        Learner(Programme.load(), simulated=True).handle(states, batch)[-1]
        for states in (release.states("learner"), States())
    )
    assert resumed.figures["examples"] > fresh.figures["examples"] > 0


def test_database_migrates_with_every_row(release, tmp_path):
    with closing(release.restore(tmp_path)) as database:
        lengths = dict(database.execute("SELECT recording_id, epochs FROM recordings WHERE epochs IS NOT NULL"))
        if release.folder.name == "0.1.0":  # There an end could overtake its start.
            database.executescript("UPDATE recordings SET epochs = NULL")
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        counts = {name: database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}
    engine = open_database(Settings(home=tmp_path))

    with engine.connect() as connection:
        today = {name: name for name in names} | {name: "enrolments" for name in names if name == "memberships"}
        kept = {name: connection.exec_driver_sql(f"SELECT count(*) FROM {today[name]}").scalar() for name in names}
    assert kept == counts
    assert lengths
    assert {row.recording_id: row.epochs for row in dump(engine)["recordings"] if row.epochs} == lengths
    assert len(list(stored_entries(engine))) == len(release.events("diary-events"))


@pytest.mark.parametrize("name", ["default", "adults"])
def test_open_alerts_and_users_are_the_default_programmes_under_any_name(release, tmp_path, name):
    with closing(release.restore(tmp_path)) as database:
        unresolved = {alert_id for (alert_id,) in database.execute("SELECT alert_id FROM alerts WHERE NOT resolved")}
        nights = database.execute("SELECT count(*) FROM diary_entries").fetchone()[0]
    engine = open_database(Settings(home=tmp_path))
    serve(engine, f'name = "{name}"\ndefault = true\n{INSOMNIA.read_text()}', TEENS)

    def seen(team):
        inbox = alerts.inbox(store := staff(engine, team), AlertFilter(state="all"), Window(10_000), 0).items
        return {each.alert_id for each in inbox if each.state != "resolved"}, len(list(stored_entries(store)))

    assert unresolved
    assert (seen(name), seen("teens")) == ((unresolved, nights), (set(), 0))
    rows = dump(engine)
    assert {row.programme for table in rows.values() for row in table if "programme" in row._fields} == {name}
    assert {json.loads(row.body)["programme"] for row in rows["dropout_scores"] + rows["diary_predictions"]} == {name}
    announced = [json.loads(row.body) for row in rows["outbox"] if row.topic == "enrolment-changes"]
    # Workers must be told of enrolments only if the release kept none in their state.
    untold = [] if "enrolment-changes" in release.records else [(row[0], [name]) for row in rows["enrolments"]]
    assert [(each["user_id"], each["active"]) for each in announced] == untold


@pytest.mark.parametrize(
    ("left", "sent", "hours", "calls"),
    [
        ("snoozed_until = 9e9", None, 0.5, 1),
        ("urgency = 2", "failed", 4, 1),
        ("urgency = 1", "delivered", 48, 0),
        ("acknowledged_at = raised_at", None, 4, 0),
        ("resolved = 1, outcome = 'contacted'", "failed", None, 0),
    ],
)
def test_safety_alert_that_was_left_open_is_chased_from_the_upgrade_on(tmp_path, left, sent, hours, calls):
    hook = WebDestination(kind="webhook", name="nurses", url="https://example.org")
    with closing(Release(Path(__file__).with_name("0.2.0")).restore(tmp_path)) as database, database:
        [(alert_id,)] = database.execute("SELECT alert_id FROM alerts WHERE kind = 'safety'")
        database.execute(f"UPDATE alerts SET {left} WHERE kind = 'safety'")
        database.execute(
            "INSERT INTO destinations (id, created_at, settings) VALUES ('hook', 0, ?)", [hook.model_dump_json()]
        )
        if sent:
            database.execute(
                "INSERT INTO deliveries (id, destination_id, user_id, alert_id, state, attempts, created_at, body) "
                "VALUES ('msg', 'hook', 'patient', ?, ?, 1, 0, '{}')",
                [alert_id, sent],
            )
    before = time.time()
    engine = open_database(Settings(home=tmp_path))
    after = time.time()
    chasing.chase(engine, after)

    assert notifications.pending(engine) == calls
    deadlines = {row.alert_id: row.due_at for row in dump(engine)["alerts"] if row.due_at}
    assert list(deadlines) == ([alert_id] if hours else [])
    if hours:
        assert before <= deadlines[alert_id] - hours * 3600 <= after
        assert alerts.find(engine, alert_id, after).snoozed_until is None
        chasing.chase(engine, deadlines[alert_id])
        claim = notifications.claim(engine, "hook", 1, deadlines[alert_id], lease_s=1)
        assert json.loads(claim.rows[0]["body"])["cause"] == "overdue"


def test_stored_users_stay_in_their_programme_when_it_is_renamed_and_another_becomes_the_default(release):
    later = release.events("dropout-alerts")[0].timestamp + dt.timedelta(minutes=5)
    record = editing.apply(None, {"a": f'name = "adults"\n{INSOMNIA.read_text()}'}, START, None)
    programmes = Programmes.of(editing.apply(record, {"t": TEENS + "default = true"}, START, "Kim"))
    last = max(release.events("dropout-scores"), key=lambda score: (score.status == "active", score.module))
    visit = JourneyEvent(user_id=last.user_id, timestamp=later, type="module_completed", value=last.module)
    *_, score = handle(DropoutHandler(programmes), release.states("dropout"), visit, later)
    night = DiaryEntry(user_id=release.events("diary-events")[-1].user_id, date=later.date())
    prediction, *_ = handle(DiaryHandler(programmes=programmes), release.states("diary"), night, later)
    assert (score.programme, score.module, prediction.programme) == ("adults", last.module, "adults")
    assert last.module > 0


@pytest.mark.slow
def test_an_upgraded_dropout_model_tells_leavers_from_finishers_and_alerts_on_few_finishers(release):
    programme, events = Programme.load(), cohort(users=120, seed=2)
    replay = Replay(programme, Model.load(release.folder / "dropout-model.json"), modules_only=False).run(events)
    left = dropouts(programme, events)
    risks = replay.module_risks().query("module <= 3").join(left.rename("left"), on="user_id", how="inner")
    assert auc(risks["left"].to_numpy(), risks["risk"].to_numpy()) > 0.6
    assert risks["risk"].mean() == pytest.approx(risks["left"].mean(), abs=0.1)
    alerted = left[left.index.isin({step.user_id for step in replay.alerts})]
    assert alerted.mean() > 0.9
    assert len(alerted) > 10


def test_a_learner_goes_on_from_the_fit_of_an_earlier_release():
    states, examples = States(), simulate_examples(Programme.load(), users=40, seed=9, until=START)
    for slot, record in json.loads(gzip.decompress(EARLIER_FIT.read_bytes())).items():
        states.restore(slot, base64.b64decode(record))
    batch = [Received(event, START.timestamp()) for event in [*examples, Tick(service="learner", now=START)]]
    (published,) = Learner(Programme.load()).handle(states, batch)
    replay = Replay(Programme.load(), Publication.decode(published.payload).model).run(cohort(users=120, seed=2))
    assert published.figures["trained"]
    assert 0.2 < replay.module_risks().query("module == 1")["risk"].mean() < 0.45
