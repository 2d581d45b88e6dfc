"""A platform with two programmes, whose staff must not see each other's users."""

import json
import re
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from typer.testing import CliRunner

from sleepstream.cli import app
from sleepstream.client.http import HttpClient, PartlyRefusedError, RefusedError
from sleepstream.client.models import AlertAction, NewKey, NewOutage
from sleepstream.dropout.live.replay import Replay
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryPrediction
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.psg import PsgLabels
from sleepstream.programme import Programme
from sleepstream_gateway.app import openapi_document
from tests.conftest import new_settings
from tests.gateway.conftest import running_site
from tests.store.events import START, alert, entry, like_example, scores, start, whole_life
from tests.support import eventually

NOW = datetime.now(UTC).replace(microsecond=0)


def named(events, programme):
    return [
        event.model_copy(update={"programme": programme}) if "programme" in vars(event) else event for event in events
    ]


def step(user_id, days_ago, kind, value=None, programme="teens"):
    return JourneyEvent(
        user_id=user_id, timestamp=NOW - timedelta(days_ago), type=kind, value=value, programme=programme
    )


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programmes")
    (folder / "adults.toml").write_text('name = "adults"\ndefault = true\nmodules = 7\ndropout_after_days = 30\n')
    (folder / "teens.toml").write_text('name = "teens"\nmodules = 2\ndropout_after_days = 14\n')
    settings = new_settings(broker, tmp_path_factory.mktemp("site")).model_copy(update={"programme": folder})
    with running_site(settings, "learner") as site:
        site.kafka.publish([*whole_life("grown-up"), *named(whole_life("youngster"), "teens")])
        for user in ("grown-up", "youngster"):
            site.once("/v1/alerts", lambda page: page["total"] == 2, user_id=user)
            site.once("/v1/diary-predictions", lambda page: page["items"], user_id=user)
            site.once("/v1/diary-events", lambda page: page["items"], user_id=user)
            for part in ("", "/scores"):
                site.once(f"/v1/recordings/night-{user}{part}")
        yield site


def secret(site, role, *programmes):
    return site.client.create_key(
        NewKey(name=f"{role} {datetime.now(UTC)}", role=role, programmes=programmes or None)
    ).secret


def limited(site, role, *programmes):
    return HttpClient(site.gateway.url, secret(site, role, *programmes))


@pytest.mark.parametrize(
    ("programme", "own", "other"), [("adults", "grown-up", "youngster"), ("teens", "youngster", "grown-up")]
)
def test_no_route_gives_a_limited_key_another_programmes_user(site, programme, own, other):
    keys = {role: {"Authorization": f"Bearer {secret(site, role, programme)}"} for role in ("clinician", "scorer")}
    shown_own = set()
    for template, operations in openapi_document()["paths"].items():
        for method, operation in operations.items():
            role = next((role for role in keys if role in operation.get("x-roles", ())), None)
            if not role or template in ("/v1/stream", "/v1/alert-changes"):
                continue
            ids = {"user_id": other, "recording_id": f"night-{other}", "alert_id": f"safety-{other}"}
            path = re.sub("{(.+?)}", lambda found, ids=ids: ids.get(found[1], "1"), template)
            if other in path:
                assert site.http.request(method, path, headers=keys[role]).status_code == 404, template
            elif method == "get":
                text = site.http.get(path, headers=keys[role]).text
                assert other not in text, template
                shown_own |= {template} if own in text else set()
    assert {"/v1/alerts.csv", "/v1/alert-history", "/v1/recordings", "/v1/diary-predictions", "/v1/users"} <= shown_own
    assert site.http.get(f"/v1/recordings/night-{own}", headers=keys["scorer"]).is_success
    assert {
        one["programme"] for one in site.http.get("/v1/alerts", params={"programme": programme}).json()["items"]
    } == {programme}


def test_streams_keep_to_the_keys_programmes(site):
    def results(user, programme):
        prediction = like_example(DiaryPrediction, user_id=user, programme=programme)
        return [prediction, scores(f"live-{user}", ["W"], user_id=user), alert(user, 2, "updated", programme=programme)]

    with limited(site, "clinician", "teens") as staff:
        with staff.stream() as stream:
            site.kafka.publish(results("grown-up", "adults") * 3)
            site.kafka.publish(results("youngster", "teens"))
            assert [event.user_id for event in islice(stream, 3)] == ["youngster"] * 3
        with pytest.raises(RefusedError, match="only teens"):
            list(staff.journey(programme="adults"))
    headers = {"Authorization": f"Bearer {secret(site, 'clinician', 'teens')}", "Last-Event-ID": "0"}
    with site.http.stream("GET", "/v1/alert-changes", headers=headers) as response:
        lines = (json.loads(line[6:])["alert_id"] for line in response.iter_lines() if line.startswith("data: "))
        assert set(islice(lines, 2)) == {"alert-youngster", "safety-youngster"}


def test_limited_key_publishes_only_within_its_programmes(site):
    events = [entry("new", programme="teens"), entry("new"), entry("grown-up", programme="teens")]
    events.append(entry("newer", programme="adults"))
    with limited(site, "publisher", "teens") as app_, pytest.raises(PartlyRefusedError) as caught:
        app_.publish(events)
    assert [(one.index, one.detail.partition(":")[0]) for one in caught.value.refused] == [
        (2, "user_id"),
        (3, "programme"),
    ]
    with limited(site, "scorer", "teens") as scorer:
        assert scorer.publish([start("theirs", "youngster"), start("nobodys")]) == 2
        assert {one.start.recording_id for one in scorer.recordings()} >= {"theirs", "nobodys"}
        with pytest.raises(RefusedError, match="no such recording"):
            scorer.publish([PsgLabels(recording_id="night-grown-up", labels=[{"epoch": 0, "stage": "W"}])])
        with pytest.raises(RefusedError, match="in another programme"):
            scorer.publish([start("an-adults", "grown-up")])
    with pytest.raises(RefusedError, match="none named 'tens'"):
        secret(site, "clinician", "tens")


def test_gateway_refuses_what_the_dropout_service_could_never_use(site, user):
    wrong = [step(user, 1, "module_completed", value) for value in (0, "two", 3, 1.5, None)]
    wrong += [
        step(user, 1, "login", programme="tens"),
        step(user, (NOW - datetime(1970, 1, 21, tzinfo=UTC)).days, "login"),
    ]
    fields = ["value"] * 5 + ["programme", "timestamp"]
    for event, field in zip(wrong, fields, strict=True):
        response = site.http.post("/v1/journey-events", content=event.encode())
        assert (response.status_code, response.json()["detail"].partition(":")[0]) == (422, field)
    events = [
        *wrong,
        step(user, 1, "Alert Resolved", "left"),
        step(user, 1, "module_completed", "2"),
        entry(user, programme="tens"),
    ]
    with limited(site, "publisher") as app_, pytest.raises(PartlyRefusedError) as caught:
        app_.publish(events)
    assert [one.detail.partition(":")[0] for one in caught.value.refused] == [*fields, "type", "programme"]


def test_action_on_a_dropout_alert_enters_the_journey_and_one_on_a_safety_alert_does_not(site):
    site.client.act("safety-youngster", AlertAction(action="acknowledge"))
    site.client.act("alert-youngster", AlertAction(action="note", note="private"))
    [event] = eventually(lambda: [event for event in site.client.journey("youngster") if event.alert_id])
    assert (event.type, event.programme, event.alert_id, event.value) == (
        "alert_noted",
        "teens",
        "alert-youngster",
        None,
    )


@pytest.fixture
def command(site):
    def run(*words):
        env = {"SLEEPSTREAM_GATEWAY_URL": site.gateway.url, "SLEEPSTREAM_API_KEY": site.settings.admin_key()}
        return CliRunner().invoke(app, words, env=env, catch_exceptions=False).stdout

    return run


def test_each_enrolment_is_a_journey_and_a_stray_module_can_be_retracted(site, user, command):
    first = [step(user, 60, "enrolled"), step(user, 58, "module_completed", 1), step(user, 50, "module_completed", 2)]
    stray = step(user, 1, "module_completed", 2)
    site.client.publish([*first, step(user, 3, "enrolled"), stray])

    def journeys():
        return [(one.number, one.status, len(one.completed)) for one in site.client.journeys(user)]

    eventually(lambda: journeys() == [(1, "finished", 2), (2, "finished", 1)])
    assert stray.identity() in command("users", "events", user)
    command("users", "retract", user, stray.identity())
    eventually(lambda: journeys() == [(1, "finished", 2), (2, "active", 0)])
    assert "finished" in command("users", "journeys", user)


def test_a_journey_is_not_called_active_for_what_the_dropout_service_took_for_reminders(site, user):
    events = [step(user, days_ago, kind) for days_ago, kind in [(20, "enrolled"), (19, "login"), (9, "nudge")]]
    events.append(step(user, 1, "nudge"))
    teens = Programme.model_validate({"name": "teens", "modules": 2, "dropout_after_days": 14})
    site.kafka.publish([*events, *Replay(teens, modules_only=False).run(events).scores.values()])
    eventually(lambda: len(list(site.client.journey(user))) == 4)
    eventually(lambda: "dropped_out" in {score.status for score in site.client.risks(user)})
    [journey] = site.client.journeys(user)
    assert (journey.status, journey.last_active_at) == ("dropped_out", NOW - timedelta(19))


def test_an_alert_is_raised_listed_acknowledged_and_resolved_from_a_terminal(site, command):
    alert_id = command("alerts", "raise", "youngster", "--reason", "Her mother rang").split()[1]
    assert alert_id in command("alerts", "list", "--programme", "teens")
    assert command("alerts", "acknowledge", alert_id) == f"{alert_id} is acknowledged.\n"
    with pytest.raises(InputError, match=r"outcome: .*'false-alarm'"):
        command("alerts", "resolve", alert_id, "--outcome", "done")
    with pytest.raises(RefusedError, match="note"):
        command("alerts", "resolve", alert_id, "--outcome", "unreachable")
    command("alerts", "resolve", alert_id, "--outcome", "unreachable", "--note", "Rang twice")
    assert alert_id not in command("alerts", "list")
    assert [change.note for change in site.client.alert_history(alert_id)][-1] == "Rang twice"


def test_outages_are_declared_listed_and_cancelled_for_one_programme(site, command):
    command(
        "programmes",
        "declare-outage",
        "a/break",
        "--start",
        "2026-12-24",
        "--end",
        "2026-12-26",
        "--programme",
        "teens",
    )
    assert "2026-12-27T00:00:00Z" in command("programmes", "outages", "--programme", "teens")
    assert site.client.outages() == []
    with pytest.raises(RefusedError, match="must end after it starts"):
        site.client.declare_outage(NewOutage(name="x", start=START, end=START))
    command("programmes", "cancel-outage", "a/break", "--programme", "teens")
    assert site.client.outages("teens") == []


def test_dropout_model_is_rolled_back_and_the_rollback_ended(site, command):
    site.client.declare_outage(NewOutage(name="x", start=START, end=START + timedelta(1)))
    [current] = site.client.dropout_models()
    with pytest.raises(RefusedError, match="no earlier model"):
        site.client.roll_back_dropout()
    assert current.version in command("dropout", "rollback", "--to", current.version)
    assert [(one.in_service, one.rolled_back) for one in site.client.dropout_models()] == [(True, True)]
    assert current.version in command("dropout", "models")
    command("dropout", "resume")
    assert not next(site.client.dropout_models()).rolled_back
