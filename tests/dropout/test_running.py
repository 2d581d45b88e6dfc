"""Outages, outreach and abuse. `benchmarks/dropout_faults.py` measures the same on more users."""

import pytest

from sleepstream.dropout.live.learning import Learner, Publication
from sleepstream.dropout.live.replay import Replay
from sleepstream.events.journey import DropoutAlert, DropoutExample, DropoutScore, Outage
from sleepstream.handling import Received, States
from tests.dropout import scenarios
from tests.dropout.support import INSOMNIA, Worker, cohort, event, only, tick, time, trained


def busy(worker, days):
    """Twelve users log in daily."""
    return [
        output
        for day in days
        for output in worker.tick(day) + worker.send(*(event(day + 0.5, "login", user=f"u{n}") for n in range(12)))
    ]


def raised(outputs):
    return [
        (step.user_id, step.timestamp, step.reasons) for step in only(DropoutAlert, outputs) if step.status == "raised"
    ]


@pytest.mark.parametrize("ticking", [True, False], ids=["input stops", "the whole platform stops"])
def test_forty_days_without_input_count_neither_as_silence_nor_towards_a_label(ticking):
    worker = Worker()
    busy(worker, range(-9, 0))
    worker.send(event(0, "module_completed", 1))
    outputs = busy(worker, range(3))
    for day in range(3, 42) if ticking else ():
        outputs += worker.tick(day) + worker.send(event(day + 0.1, "email_sent"))
    outputs += busy(worker, range(42, 50))
    assert raised(outputs) == [("ada", time(47), ["no activity for 7 days"])]
    assert not only(DropoutExample, outputs)
    assert {score.status for score in only(DropoutScore, outputs)} == {"active"}


def test_risks_at_modules_do_not_depend_on_whether_a_partition_finds_an_outage():
    events = scenarios.with_outage(cohort(), -45, 8, lost=False)
    everyone, few = (
        Replay(INSOMNIA, trained().final_model()).run([item for item in events if item.user_id < last]).module_risks()
        for last in ("sim-9999", "sim-0008")
    )
    assert few["timestamp"].max() > time(-37)
    assert few.equals(everyone[everyone["user_id"].isin(few["user_id"])].reset_index(drop=True))


def test_a_silence_that_peers_share_raises_no_alert_until_they_are_back():
    worker, pupils = Worker(), [f"pupil{number}" for number in range(20)]
    busy(worker, range(-9, 0))
    worker.send(*(event(0, "module_completed", 1, user=pupil) for pupil in pupils))
    assert not raised(busy(worker, range(15)))
    worker.send(*(event(15, "module_completed", 2, user=pupil) for pupil in pupils[1:]))
    assert [user for user, _, _ in raised(busy(worker, range(15, 17)))] == ["pupil0"]


def test_one_burst_of_users_who_all_fall_silent_is_no_outage():
    worker = Worker()
    busy(worker, [0])
    assert len(raised(worker.wait(1, 8))) == 12


@pytest.mark.parametrize(("cancelled", "day"), [(False, 12), (True, 7)])
def test_a_declared_holiday_delays_an_alert_by_its_length(cancelled, day):
    holiday = Outage(name="Easter", start=time(2), end=time(7))
    declared = [holiday, holiday.model_copy(update={"cancelled": cancelled})]
    (published,) = Learner(INSOMNIA).handle(States(), [*(Received(item, 0) for item in declared), tick(0)])
    worker = Worker()
    worker.handler.default.follow(Publication.decode(published.payload))
    worker.send(event(0, "enrolled"))
    ((_, at, reasons),) = raised(worker.wait(0, 14))
    assert (at.date(), reasons) == (time(day).date(), ["no activity for 7 days"])


@pytest.mark.slow
def test_calls_that_rescue_the_frail_do_not_make_them_look_safe():
    helped, unaided = (
        scenarios.first_module_risks(scenarios.called_cohort(700, rescued=share, logins=False)) for share in (0.7, None)
    )
    assert helped[0] - helped[1] > 0.08
    assert helped[0] == pytest.approx(unaided[0], abs=0.06)


def test_one_abusive_user_neither_moves_the_others_nor_takes_a_place_in_the_model():
    abused, model = scenarios.others_risks(400, scenarios.abuse(-120))
    assert abused.mean() == pytest.approx(trained().module_risks()["risk"].mean(), abs=0.01)
    assert set(model.series) == set(trained().final_model().series)
