"""Loading a history, and reminders of a type that the programme does not declare."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.tracking import seconds
from sleepstream.dropout.live.replay import Replay
from sleepstream.dropout.live.user import User
from sleepstream.events.journey import DropoutAlert, DropoutExample, DropoutScore
from sleepstream_gateway.results.journeys import journeys_in
from tests.dropout.support import INSOMNIA, Worker, cohort, event, night, only, programme, time


def raised(outputs):
    return [step for step in only(DropoutAlert, outputs) if step.status == "raised"]


def lasting(outputs):
    """Each user's last status and module, the alerts, and the outcomes that the learner is left with."""
    scores = sorted(only(DropoutScore, outputs), key=lambda score: (score.timestamp, score.module, score.revision))
    outcomes = {example.values: example.reached for example in only(DropoutExample, outputs)}
    dropouts = {(score.user_id, score.timestamp) for score in scores if score.status == "dropped_out"}
    standings = {score.user_id: (score.status, score.module) for score in scores}
    return standings, dropouts, {step.user_id for step in raised(outputs)}, outcomes


@pytest.mark.parametrize("paused_at", [-100, -40, -12])
def test_a_backfill_that_pauses_for_days_beside_live_users_ends_as_one_without_a_pause(paused_at):
    events = cohort(users=50)
    first = [item for item in events if item.timestamp < time(paused_at)]
    paused, unpaused = Worker(), Worker()
    outputs = paused.send(*first, arriving=-3)
    for day in (-2.9, -2, -1):
        paused.send(*(event(day, "module_completed", 7, user=f"live{day}-{number}") for number in range(12)))
        outputs += paused.tick(day)
    assert not raised(outputs)
    outputs += paused.send(*events[len(first) :], arriving=0) + paused.tick(0.1)
    expected = lasting(unpaused.send(*events, arriving=0) + unpaused.tick(0.1))
    assert lasting(outputs) == expected
    assert all(expected)


def test_diaries_that_were_loaded_first_wait_for_the_rest_of_the_journeys():
    worker, users = Worker(), [f"u{number}" for number in range(12)]
    worker.send(*(night(day, user, quality=1) for user in users for day in (-59, -10)), arriving=0)
    worker.send(*(event(-60, "enrolled", user=user) for user in users), arriving=0)
    assert worker.tick(0.5) == []


def test_a_history_that_is_never_resumed_is_judged_after_a_week():
    worker = Worker()
    worker.send(*(event(-60, "enrolled", user=f"u{number}") for number in range(12)), arriving=0)
    assert not only(DropoutScore, worker.wait(1, 6))
    assert [score.status for score in only(DropoutScore, worker.wait(7, 7))] == ["dropped_out"] * 12


def test_the_alerts_that_a_backfill_brings_come_five_a_day_and_hold_up_no_other():
    worker = Worker()
    worker.send(event(-6, "enrolled", user="live"))
    history = [event(-8 - number / 10, "enrolled", user=f"u{number}") for number in range(18)]
    worker.send(*history, event(-2.5, "module_completed", 7, user="latest"), arriving=0)
    alerts = raised(worker.tick(0.1) + worker.wait(1, 5))
    assert Counter(step.timestamp.date() for step in alerts) == {
        time(day).date(): count for day, count in enumerate([5, 6, 5, 3])
    }
    assert {step.user_id for step in alerts[:5]} == {f"u{number}" for number in range(13, 18)}


def reminded(kinds, users=12):
    """Each user completes a module, and is then reminded on every third day."""
    events = [event(number / 2, "module_completed", 1, user=f"u{number}") for number in range(users)]
    days = [(number, number / 2 + day) for number in range(users) for day in range(3, 16, 3)]
    events += [event(day, kind, user=f"u{number}") for number, day in days for kind in kinds]
    return sorted(events, key=lambda item: item.timestamp)


@pytest.mark.parametrize("kinds", [["ping"], ["ping", "mail"]])
def test_an_undeclared_type_that_comes_only_to_the_silent_ends_no_silence_and_the_alert_says_so(kinds):
    replay = Replay(INSOMNIA, modules_only=False).run(reminded(kinds))
    alerts = raised(replay.alerts)
    assert len({step.user_id for step in alerts}) == 12
    assert all("'ping' is taken for a reminder" in step.reasons[-1] for step in alerts)
    assert "'ping' were taken for reminders" in str(replay)


@settings(max_examples=40)
@given(st.dictionaries(st.integers(1, 80), st.sampled_from(["nudge", "ping", "login"]), max_size=8))
def test_the_api_and_the_service_agree_on_when_a_user_was_last_active(kinds):
    events = {day: event(day, kind) for day, kind in [(0, "enrolled"), *sorted(kinds.items())]}
    worker = Worker()
    outputs = [output for day, item in events.items() for output in worker.send(item) + worker.wait(day, day)]
    latest = max(only(DropoutScore, outputs), key=lambda score: (score.timestamp, score.revision))
    arrivals = [(item, seconds(item)) for item in events.values()]
    [journey] = journeys_in(arrivals, latest, Clock(INSOMNIA), time(81).timestamp())
    assert journey.last_active_at.timestamp() == worker.states.get("ada", User).journey.active_at


def test_a_type_that_is_named_a_reminder_needs_no_other_users_to_tell():
    assert raised(Replay(INSOMNIA, modules_only=False).run(reminded(["Reminder sent"], users=1)).alerts)


def test_a_type_is_the_users_own_if_declared_or_if_active_users_send_it_too():
    declared = programme(types={"ping": {"actor": "user"}})
    early = sorted([*reminded(["ping"]), event(0.1, "ping", user="u0")], key=lambda item: item.timestamp)
    assert not Replay(declared, modules_only=False).run(reminded(["ping"])).alerts
    assert not Replay(INSOMNIA, modules_only=False).run(early).alerts
