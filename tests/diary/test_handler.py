import datetime as dt
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.diary.live.history import KEPT_NIGHTS, History
from sleepstream.diary.live.records import EncodedPrediction, EncodedRecommendation, decoded
from sleepstream.diary.model.trained import OwnMean
from sleepstream.diary.promotion import rollback
from sleepstream.events.platform import Tick
from sleepstream.handling import Received, States
from sleepstream.streaming.publisher import as_records
from tests.diary.support import FIRST, NOW, answer, cohort, final, night, outputs, predictions, simulated_model

entries = st.builds(
    night,
    day=st.integers(0, 40),
    user_id=st.sampled_from(["ada", "bob"]),
    quality=st.none() | st.integers(-2, 2),
    alcohol=st.booleans(),
    sol_min=st.none() | st.integers(0, 90),
)


def diary(days):
    return [night(day, quality=day * 7 % 5 - 2, sol_min=day % 50) for day in days]


def days_answered(results):
    return [(prediction.date - FIRST).days for prediction in predictions(results)]


def test_own_mean_is_labelled_and_gives_no_reasons():
    *_, prediction, recommendation = answer([night(0, quality=2), night(1, quality=-1), night(3, quality=2)], OwnMean())
    assert (prediction.model, prediction.forecast.value, prediction.next_forecast.value) == ("own-mean", 0.5, 1)
    assert (recommendation.model, recommendation.advice, prediction.reasons) == ("own-mean", [], [])


def test_first_night_gets_nested_intervals_and_probabilities_that_add_up():
    prediction = answer([night(sol_min=90)], simulated_model())[0]
    assert prediction.simulated
    assert prediction.estimate.value < prediction.forecast.value
    for quality in (prediction.estimate, prediction.forecast, prediction.next_forecast):
        ends = [-2, *quality.low[::-1], quality.value, *quality.high, 2]
        assert ends == sorted(ends)
        assert (len(quality.low), sum(quality.probabilities)) == (9, pytest.approx(1, abs=0.003))


@pytest.mark.parametrize("rating", [{"quality": -2}, {"quality": None}, {"rested": -2}])
def test_changing_a_nights_rating_never_changes_its_estimate_forecast_or_reasons(rating):
    *earlier, last = [entry for entry in cohort() if entry.user_id.endswith("000007")]
    high, other = (
        predictions(answer([*earlier, last.model_copy(update=change)], simulated_model()))[-1]
        for change in ({"quality": 2}, {"quality": 2} | rating)
    )
    assert (high.estimate, high.forecast, high.reasons) == (other.estimate, other.forecast, other.reasons)
    assert (high.next_forecast != other.next_forecast) == ("quality" in rating)


def test_forecast_ignores_the_night_itself_and_equals_the_day_befores_next_forecast():
    found = predictions(answer([entry for entry in cohort() if entry.user_id.endswith("000003")], simulated_model()))
    assert [each.forecast for each in found[1:]] == [each.next_forecast for each in found[:-1]]


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 37])
def test_size_of_batches_changes_no_byte_of_any_result(size):
    some = cohort(users=15, seed=5)
    states, results = States(), []
    for start in range(0, len(some), size):
        results += outputs(some[start : start + size], simulated_model(), states)
        states.flush()
    assert [result.encode() for result in results] == [result.encode() for result in outputs(some, simulated_model())]
    assert len({result.id for result in results}) == len(results) > 2 * len(some)


@settings(max_examples=40)
@given(st.lists(entries, max_size=25))
def test_after_late_corrected_and_repeated_entries_results_equal_those_of_the_tidy_diary(arrived):
    tidy = sorted({(entry.user_id, entry.date): entry for entry in arrived}.values(), key=lambda entry: entry.date)
    assert final(answer(arrived + arrived[-3:], simulated_model())) == final(answer(tidy, simulated_model()))


def test_correction_reissues_the_nights_that_it_reaches_with_a_higher_revision():
    states = States()
    before = answer(diary(range(35)), states=states)
    behaviour = answer([night(0, quality=-2, sol_min=45)], states=states)
    rating = answer([night(0, quality=1, sol_min=45)], states=states)
    assert (days_answered(behaviour), days_answered(rating)) == ([*range(10)], [*range(29)])
    assert before[-1].revision < behaviour[0].revision < rating[0].revision


def test_repeat_is_answered_only_once_the_model_has_changed():
    handler, states, batch = DiaryHandler(), States(), [Received(entry, 0) for entry in diary(range(3))]
    handler.handle(states, batch)
    assert handler.handle(states, batch) == []
    handler.use_model(simulated_model().to_event())
    assert final(decoded(handler.handle(states, batch))) == final(answer(diary(range(3)), simulated_model()))


def test_after_a_rollback_only_the_withdrawn_models_current_advice_is_replaced(monkeypatch):
    monkeypatch.setattr("sleepstream.diary.live.handler._USERS_PER_TICK", 2)
    handler, states, tick = DiaryHandler(), States(), [Received(Tick(service="diary", now=NOW), NOW.timestamp())]
    answer([night(user_id="earlier")], states=states)
    before = answer([night(day, user) for user in "abc" for day in (0, 1)], simulated_model(), states)
    assert handler.handle(states, tick) == []
    handler.use_model(rollback([simulated_model().to_event()], NOW))
    replaced = decoded(handler.handle(states, tick * 5))
    assert [(each.topic, each.user_id, each.date, each.model) for each in replaced] == [
        ("diary-recommendations", user, night(1).date, handler.model.version) for user in "abc"
    ]
    assert replaced[-1].revision > before[-1].revision


@pytest.mark.parametrize("order", [range(150), range(149, -1, -1), [*range(150), *range(150)]])
def test_diary_longer_than_what_is_kept_gives_the_same_results_forwards_backwards_and_twice(order):
    states = States()
    # How long an item rests depends on all earlier advice, which a reversed upload cannot give again.
    compared = predictions if order[0] else list
    expected = final(compared(answer(diary(range(150)))))
    assert final(compared(answer(diary(order), states=states))) == expected
    assert not any(result.get("flags") for result in expected.values())
    assert len(states.get("ada", History).days()) == KEPT_NIGHTS


@pytest.mark.parametrize("strays", [range(3000, 3100), range(-400, -300)])
def test_dates_years_ahead_and_old_uploads_leave_the_present_window_alone(strays):
    today = dt.datetime.combine(FIRST + dt.timedelta(days=40), dt.time(8), dt.UTC)
    disturbed = answer(diary([*range(40), *strays, 40]), at=today)
    assert final(disturbed[-2:]) == final(answer(diary(range(41)))[-2:])


def test_correction_of_a_forgotten_night_is_flagged_and_spoils_no_other_result():
    states = States()
    answer(diary(range(150)), states=states)
    (late,) = predictions(answer([night(80, quality=0)], states=states))
    assert late.flags == ["history_incomplete"]


def test_reasons_name_the_answer_that_spoilt_the_night():
    usual = {"quality": 0, "sol_min": 20, "waso_min": 25}
    history = [night(day, **usual) for day in range(5)]
    reasons = predictions(answer([*history, night(5, **usual | {"waso_min": 170})], simulated_model()))[-1].reasons
    assert (reasons[0].field, reasons[0].days_ago) == ("waso_min", 0)
    assert reasons[0].effect < -0.2
    assert [abs(reason.effect) for reason in reasons] == sorted(
        (abs(reason.effect) for reason in reasons), reverse=True
    )


def test_serving_reading_and_simulating_need_no_pytorch():
    modules = "sleepstream.diary.files, sleepstream.diary.simulation, sleepstream.diary.replay"
    code = f"import sys, {modules}, sleepstream_diary.service, sleepstream_diary.trainer; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("model", [simulated_model, OwnMean, lambda: None])
def test_results_for_a_worker_are_the_very_bytes_that_their_events_encode_to(model):
    odd = [night(1, 'é"', sol_min=-5, programme="other"), night(2, 'é"', quality=2), night(1, 'é"', deleted=True)]
    batch = [Received(entry, NOW.timestamp()) for entry in [*cohort(users=8), *odd]]
    encoded = DiaryHandler(model()).handle(States(), batch)
    assert as_records(encoded) == as_records(decoded(encoded))
    assert {type(each) for each in encoded} >= {EncodedPrediction, EncodedRecommendation}
