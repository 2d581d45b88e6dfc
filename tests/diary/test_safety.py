import math
import struct

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sleepstream.diary.model.trained import OwnMean
from sleepstream.diary.replay import prediction_table
from sleepstream.events.diary import DiaryRecommendation
from sleepstream.events.therapy import AdviceSwitches, SafetyAlert
from sleepstream.handling import States
from tests.diary.support import FIRST, as_columns, night
from tests.diary.therapy import (
    INSOMNIA,
    SLEEPLESS,
    SOUND,
    advice_ids,
    alerts,
    event,
    latest,
    moment,
    nights,
    only,
    rules,
    run,
    team,
)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (nights(10, SLEEPLESS), [("sleepless", 2)]),
        (nights(3, {"tst_min": 119}), [("sleepless", 2)]),
        (nights(3, {"tib_min": 480, "sol_min": 400}), [("sleepless", 2)]),
        (nights(3, SOUND, sol_min=480, waso_min=480), [("sleepless", 2)]),
        (nights(3, SOUND, sol_min=300, waso_min=240), [("sleepless", 2)]),
        (nights(3, SOUND, sol_min=-1, waso_min=-99), []),
        (nights(3, {"tst_min": 120}), []),
        (nights([0, 1, 3, 4], SLEEPLESS), [("sleep_loss", 4)]),
        ([night(day, **SLEEPLESS if day % 3 else SOUND) for day in range(10)], [("sleep_loss", 5)]),
        (nights(4, SOUND) + nights(range(4, 8), {"tst_min": 144, "quality": 2}), [("possible_mania", 7)]),
        (nights(10, {"tst_min": 260, "quality": -1}), []),
        (nights(3, SOUND, alcohol_drinks=120), [("heavy_drinking", 2)]),
        (
            nights(3, SLEEPLESS) + nights([3], SOUND) + nights([4, 5, 6], SLEEPLESS),
            [("sleepless", 2), ("sleepless", 6)],
        ),
        (nights(10, SOUND, alcohol_drinks=4), [("heavy_drinking", 2)]),
        (nights([0, 3, 6], SOUND, alcohol_drinks=9), [("heavy_drinking", 6)]),
        (nights(4, SOUND) + nights([4, 5, 6], SOUND, alcohol_drinks=9), []),
        (nights(10, SOUND, alcohol_drinks=3), []),
        (nights(5, SOUND, alcohol_drinks=1, sleeping_pills=True), [("alcohol_with_pills", 0)]),
        ([night(0, alcohol=True), night(1, sleeping_pills=True)], []),
        ([event(9, "PHQ-9 item 9", "Several days")] * 2, [("self_harm", 9)]),
        ([event(8, "phq9_9", 1), event(9, "phq9_9", 3)], [("self_harm", 8), ("self_harm", 9)]),
        ([event(9, "phq9_item9", 0), event(9, "phq9", 9), event(9, "phq9_item8", 3)], []),
        ([event(9, "phq9_item9", 1, programme="misspelt")], [("self_harm", 9)]),
    ],
)
def test_each_rule_raises_one_alert_an_episode(events, expected):
    assert alerts(events) == expected


def test_referral_replaces_advice_whatever_is_switched_off_and_ends_with_its_cause():
    switches = AdviceSwitches(user_id="ada", timestamp=moment(0), items={"sleepless": False})
    results = run([switches, *nights(4, SLEEPLESS), *nights([4], INSOMNIA)], "advice.enabled = false")
    assert advice_ids(results) == ["", "", "sleepless", "sleepless", "sleep_loss"]
    (referral,) = latest(DiaryRecommendation, results)[2].advice
    assert (referral.basis, referral.field, "doctor" in referral.text) == ("safety", "referral", True)


def test_positive_answer_replaces_the_current_advice_at_once_and_for_two_weeks():
    results = run([*nights(3, INSOMNIA), event(2, "phq9_item9", 2), *nights([3, 15, 16], INSOMNIA)], today=16)
    assert advice_ids(results)[1:] == ["bed_when_sleepy", "self_harm", "self_harm", "self_harm", "up_when_awake"]


@pytest.mark.parametrize("diary", [[], nights(2, SOUND)], ids=["no diary", "left the diary"])
def test_referral_is_dated_today_for_someone_without_a_current_diary(diary):
    assert latest(DiaryRecommendation, run([*diary, event(9, "phq9_item9", 1)]))[9].advice[0].id == "self_harm"


def test_answer_dated_years_ahead_counts_from_its_arrival():
    results = run([event(3000, "phq9_item9", 1), *nights([23, 24], INSOMNIA)])
    assert (len(only(SafetyAlert, results)), advice_ids(results)) == (1, ["self_harm", "self_harm", "up_when_awake"])


def test_backfill_raises_nothing_for_the_distant_past_but_does_for_what_goes_on():
    assert alerts(nights(10, SLEEPLESS), today=100) == []
    assert alerts(nights(100, SOUND, alcohol_drinks=8), today=100) == [("heavy_drinking", 86)]


def test_late_entry_completes_a_run_and_corrections_or_a_reversed_upload_repeat_no_alert():
    assert alerts(nights([0, 2, 1], SLEEPLESS) + nights([0, 1, 2], SLEEPLESS, quality=-1)) == [("sleepless", 2)]
    assert len(alerts(nights(range(9, -1, -1), SLEEPLESS))) == 1


def test_alert_that_rested_on_a_typing_error_does_not_hold_back_a_true_one():
    typo, true = ({"alcohol": True, "sleeping_pills": pills} for pills in (True, False))
    assert alerts([night(0, **typo), night(0, **true), night(1, **typo)]) == [
        ("alcohol_with_pills", 0),
        ("alcohol_with_pills", 1),
    ]


def test_replay_after_lost_state_gives_the_same_alerts_under_the_same_ids():
    events, states = [*nights(4, SLEEPLESS), event(3, "phq9_item9", 1)], States()
    first = only(SafetyAlert, run(events, states=states))
    states.flush()
    assert (len(first), run(events, states=states), only(SafetyAlert, run(events))) == (2, [], first)


def test_programme_changes_adds_and_turns_off_rules_and_keeps_the_rest():
    text = """
    [safety]
    diary.sleepless.nights = 2
    diary.heavy_drinking.enabled = false
    answers.sleepy = { types = ["ess"], above = 15, reason = "marked sleepiness", text = "Do not drive." }
    """
    events = [*nights(4, SLEEPLESS, alcohol_drinks=9), event(5, "ess", 15), event(6, "ESS", 16), event(7, "phq9_9", 1)]
    assert alerts(events, text) == [("sleepless", 1), ("sleepy", 6), ("marked_sleepiness", 6), ("self_harm", 7)]


def test_resolving_an_alert_ends_its_episode_so_that_new_evidence_raises_another():
    states, glass = States(), {"alcohol_drinks": 1, "sleeping_pills": True}
    (first,) = only(SafetyAlert, run(nights(2, SOUND, **glass), states=states))
    old_news = [*nights(2, SOUND, **glass), *nights([2], SOUND)]
    assert rules([team("resolved", first), *old_news, team("reopened", first), night(3, **glass)], states=states) == []
    assert alerts([team("resolved", first), *nights([6, 7], SOUND, **glass)], states=states) == [
        ("alcohol_with_pills", 6)
    ]


def test_open_alert_for_one_glass_does_not_hide_twelve():
    diary = [night(day, alcohol_drinks=drinks, sleeping_pills=True) for day, drinks in ((0, 1), (6, 12))]
    assert alerts(diary) == [("alcohol_with_pills", 0), ("heavy_drinking_with_pills", 6)]


def test_known_heavy_drinker_is_raised_again_a_week_after_the_alert_was_resolved():
    states = States()
    (first,) = only(SafetyAlert, run(nights(3, SOUND, alcohol_drinks=5), states=states, today=2))
    run([team("resolved", first)], states=states, today=2)
    assert alerts(nights(range(3, 11), SOUND, alcohol_drinks=5), states=states) == [("heavy_drinking", 9)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 100, 200, 300, 470, 600, 2000]), min_size=4, max_size=4))
def test_more_time_awake_never_raises_less(minutes):
    sol, waso, more_sol, more_waso = minutes
    before = rules(nights(5, INSOMNIA, sol_min=sol, waso_min=waso))
    after = rules(nights(5, INSOMNIA, sol_min=sol + more_sol, waso_min=waso + more_waso))
    assert ("sleepless" in after) >= ("sleepless" in before)
    assert bool(after) >= bool(before)


def test_lasting_referral_comes_beside_treatment_about_once_a_week():
    said = advice_ids(run(nights(49, INSOMNIA, alcohol_drinks=1, sleeping_pills=True)))
    assert said[0] == "alcohol_with_pills up_when_awake"
    assert [day for day, ids in enumerate(said) if "pills" in ids] == [0, 4, 11, 19, 27, 35, 43]


def test_rule_reads_own_questions_scores_and_the_module_and_without_a_text_tells_only_the_team():
    text = """
    questions.mood = { type = "choice", choices = ["fine", "low and flat"] }
    [safety.diary.drowsy_driving]  # The name of a shipped rule on answers.
    when = "mood == 'low and flat'"
    nights = 2
    week = "phq9_band >= 2 and module >= 2"
    reason = "low mood"
    """
    diary = nights(6, SOUND | {"answers": {"mood": "low and flat"}})
    known = [event(0, "phq9", 10), event(4, "module_completed", 2)]
    assert alerts(diary + known, text) == [("drowsy_driving", 4)]
    assert advice_ids(run(diary + known, text)) == [""] * 6
    assert alerts(known + nights(6, SOUND | {"answers": {"mood": "fine"}}), text) == []


def test_table_names_the_rules_that_raise_an_alert_on_each_night():
    diary = [*nights(4, SLEEPLESS), night(40, comments="I want to die")]
    table = prediction_table(as_columns(diary), OwnMean(), events=[event(-9, "ess", 20), event(5, "phq9_item9", 1)])
    assert table.alerts.tolist() == ["marked_sleepiness", "", "sleepless", "self_harm", "words_of_risk"]


def test_referral_and_episode_that_0_2_0_stored_go_on_and_can_be_ended():
    day, answer = FIRST.toordinal(), event(8, "phq9_item9", 2)
    change = [answer.timestamp.timestamp(), day + 8, "answer self_harm", "default"]
    record = {"version": 2, "nights": {}, "care": {"changes": [change], "alerted": {"alcohol_with_pills": [day + 7]}}}
    states = States()
    states.restore("ada", struct.pack("<d", math.inf) + msgspec.msgpack.encode(record))
    results = run(nights([9], SOUND, alcohol=True, sleeping_pills=True), states=states)
    assert (advice_ids(results), only(SafetyAlert, results)) == (["self_harm alcohol_with_pills"], [])
    assert advice_ids(run([answer.retraction()], states=states)) == ["alcohol_with_pills"]
    resolved = event(9, "safety_alert_resolved", None, alert_id="of 0.2.0")
    assert rules([resolved, night(10, alcohol=True, sleeping_pills=True)], states=states) == ["alcohol_with_pills"]
