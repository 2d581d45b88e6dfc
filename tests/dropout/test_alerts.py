from collections import Counter

from sleepstream.dropout.alerts.delays import Delays
from sleepstream.dropout.alerts.policy import Alerter, AlertState, Review
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import Journey
from sleepstream.dropout.live.activity import PartitionActivity
from sleepstream.dropout.live.learning import Learner, Publication
from sleepstream.dropout.model.risk import Prediction
from sleepstream.events.journey import AlertBid, DropoutAlert, DropoutExample
from sleepstream.handling import Received, States
from sleepstream.programme import DAY
from sleepstream.programme.journeys import team_event
from sleepstream.trial.assignment import Findings
from tests.dropout.support import INSOMNIA, Worker, cohort, event, only, programme, tick, time


def steps(outputs):
    return [(alert.status, alert.resolution) for alert in only(DropoutAlert, outputs)]


def alerted_worker(settings=INSOMNIA):
    worker = Worker(settings)
    worker.send(event(0, "enrolled"))
    assert not steps(worker.wait(0, 6))
    (alert,) = only(DropoutAlert, worker.wait(7, 7))
    return worker, alert


def test_before_the_model_has_learnt_the_inactivity_rule_raises_one_alert_and_says_so():
    worker, alert = alerted_worker()
    assert (alert.status, alert.model, alert.reasons) == ("raised", "inactivity-rule", ["no activity for 7 days"])
    later = only(DropoutAlert, worker.wait(8, 90))
    assert {(step.alert_id, step.status) for step in later} == {(alert.alert_id, "updated")}
    revisions = [step.revision for step in [alert, *later]]
    assert revisions == sorted(set(revisions))


def test_an_alert_is_resolved_when_the_user_returns_finishes_or_withdraws():
    for answer, why in [("login", "returned"), ("module_completed", "finished"), ("withdrew", "withdrew")]:
        worker, _ = alerted_worker()
        assert steps(worker.send(event(8, answer, 7))) == [("resolved", why)]


def test_an_email_or_an_old_event_resolves_nothing():
    worker, _ = alerted_worker()
    assert not steps(worker.send(event(8, "email_sent"), event(0.5, "login"), arriving=8))


def test_a_second_silence_gets_a_new_alert_only_after_the_cool_down():
    worker, first = alerted_worker(programme(alerts={"inactivity_days": 7, "cooldown_days": 10}))
    worker.send(event(8, "login"))
    assert not steps(worker.wait(8, 17))
    (second,) = only(DropoutAlert, worker.wait(18, 18))
    assert (second.status, second.alert_id != first.alert_id) == ("raised", True)


def reviewed(settings, risks, usual=0.4, reasons=("behind the usual pace",), later=0):
    alerter, state, seen = Alerter(settings), AlertState(), []
    partition = PartitionActivity(Worker(settings).handler.default, States())
    for day, risk in enumerate(risks):
        now = time(day).timestamp()
        journey, prediction = Journey(started_at=0, active_at=now), Prediction(risk, risk, risk - later, usual, 1, [])
        review = Review("ada", journey, now, Clock(settings), risk, list(reasons), prediction, "v1", False)
        step = alerter.on_review(state, review, Delays(settings, Findings(), States(), []), partition)
        seen.append(step and step.status)
    return seen


def test_a_risk_that_wavers_round_the_threshold_raises_one_alert():
    seen = reviewed(
        programme(alerts={"threshold": 0.7, "cooldown_days": 0}), [0.69, 0.71, 0.65, 0.72, 0.62, 0.59, 0.65, 0.7]
    )
    assert seen == [None, "raised", None, None, None, "resolved", None, "raised"]


def test_by_default_an_alert_needs_a_risk_well_above_that_of_peers_and_a_reason():
    assert reviewed(INSOMNIA, [0.79, 0.9, 0.95], usual=0.79) == [None, None, "raised"]
    assert reviewed(INSOMNIA, [0.7, 0.8], usual=0.1) == [None, "raised"]
    assert reviewed(INSOMNIA, [0.95], reasons=[]) == [None]


def test_what_a_silence_says_about_later_modules_raises_an_alert_only_with_a_threshold():
    assert reviewed(INSOMNIA, [0.85, 0.95], later=0.1) == [None, "raised"]
    assert reviewed(programme(alerts={"threshold": 0.8}), [0.85], later=0.1) == ["raised"]


def test_after_a_backfill_a_silent_user_is_alerted_with_or_without_an_email_and_one_long_gone_is_not():
    worker = Worker()
    history = [event(-60, "enrolled", user="gone"), event(0, "enrolled"), event(0, "enrolled", user="mailed")]
    worker.send(*history, event(20, "email_sent", user="mailed"), arriving=20)
    assert {alert.user_id for alert in only(DropoutAlert, worker.tick(20.1))} == {"ada", "mailed"}


def test_an_open_alert_keeps_its_reasons_true_and_still_has_them_when_resolved():
    worker, _ = alerted_worker()
    assert [step.reasons for step in only(DropoutAlert, worker.wait(8, 9))] == [
        [f"no activity for {days} days"] for days in (8, 9)
    ]
    assert only(DropoutAlert, worker.send(event(9.5, "login")))[0].reasons == ["no activity for 9 days"]


def act(worker, alert, day, action, outcome=None):
    details = {"alert_id": alert.alert_id, "action": action, "outcome": outcome, "at": time(day).timestamp()}
    return worker.send(team_event(user_id="ada", programme=None, **details))


def test_an_alert_that_a_person_resolved_gets_no_further_step_and_a_lasting_silence_gets_a_new_one():
    worker, first = alerted_worker()
    assert not steps(act(worker, first, 7.5, "resolve", "unreachable") + worker.wait(8, 14))
    (second,) = only(DropoutAlert, worker.wait(15, 15))
    assert (second.status, second.alert_id != first.alert_id) == ("raised", True)


def test_the_outcome_left_ends_the_journey_until_the_alert_is_reopened():
    worker, alert = alerted_worker()
    (score,) = act(worker, alert, 7.5, "resolve", "left")
    assert (score.status, worker.wait(8, 20)) == ("withdrew", [])
    assert act(worker, alert, 20.5, "reopen")[0].status == "active"
    assert [(step.alert_id, step.status) for step in only(DropoutAlert, worker.wait(21, 21))] == [
        (alert.alert_id, "updated")
    ]


def test_a_contact_that_is_reported_after_the_users_return_reaches_the_learner():
    worker = Worker()
    worker.send(event(0, "module_completed", 1))
    alert = only(DropoutAlert, worker.wait(0, 9))[0]
    worker.send(event(9.5, "module_completed", 2))
    act(worker, alert, 11, "resolve", "re-engaged")
    outreach = only(DropoutExample, worker.tick(28.1))[0].outreach
    assert (round(outreach.days_silent), outreach.after_alert) == (9, True)


def test_a_backfilled_user_who_falls_silent_afterwards_is_alerted():
    worker = Worker()
    worker.send(event(0, "enrolled"), arriving=3)
    assert not steps(worker.wait(4, 6))
    assert steps(worker.wait(7, 7)) == [("raised", None)]


def test_a_simulated_cohort_ending_now_gives_an_alert_at_the_first_tick():
    worker = Worker()
    worker.send(*cohort(users=100), arriving=0)
    assert ("raised", None) in steps(worker.tick(1 / DAY))


def test_weekly_capacity_holds_for_the_whole_team_and_goes_to_the_highest_risks():
    settings = programme(alerts={"weekly_capacity": 10, "inactivity_days": 2})
    workers, learner, learning = [Worker(settings) for _ in range(3)], Learner(settings), States()
    for number in range(60):
        workers[number % 3].send(event(0, "module_completed", 1 if number < 12 else 3, user=f"u{number}"))
    raised = []
    for day in range(1, 11):
        (published,) = learner.handle(learning, [tick(day)])
        for worker in workers:
            worker.handler.default.follow(Publication.decode(published.payload))
            outputs = worker.tick(day + 0.01)
            learner.handle(learning, [Received(bid, time(day).timestamp()) for bid in only(AlertBid, outputs)])
            raised += [(day, alert) for alert in only(DropoutAlert, outputs) if alert.status == "raised"]
    per_day = Counter(day for day, _ in raised)
    assert [sum(per_day[day] for day in range(first, first + 7)) for first in (3, 4)] == [10, 10]
    assert {alert.module for _, alert in raised} == {1}
    assert len({alert.user_id for _, alert in raised}) == len(raised)
