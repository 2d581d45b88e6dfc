"""Advice from the catalogue: what each kind of patient is told, and what nobody is."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sleepstream.diary.advice.steps import STEPS
from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.diary.model.trained import Evidence
from sleepstream.diary.replay import prediction_table
from sleepstream.events.diary import DiaryRecommendation
from sleepstream.events.therapy import AdviceSwitches, SleepWindow
from sleepstream.handling import States
from sleepstream.nights import derive_nights
from sleepstream.programme import Programmes
from tests.diary.support import as_columns, cohort, night, outputs, simulated_model
from tests.diary.therapy import (
    INSOMNIA,
    SLEEPLESS,
    SOUND,
    advice_ids,
    event,
    latest,
    moment,
    nights,
    only,
    programme,
    run,
)

HABITS = {"caffeine": True, "exercise": False, "nap_min": 60, "sol_min": 10, "waso_min": 10, "quality": -1}
STIMULUS_CONTROL = {"up_when_awake", "bed_when_sleepy", "one_rising_time"}
THOUGHTS = {"worry_time", "no_effort", "no_clock_watching"}
WINDOW = [event(-1, "sleep_window_min", 330), event(-1, "preferred_bedtime", "00:30")]
PATIENTS = {
    "11 hours in bed at 52%": (
        nights(10, HABITS, lights_out="21:30", final_wake="08:30", sol_min=120, waso_min=197),
        {"long_time_in_bed", "up_when_awake", "bed_when_sleepy", *THOUGHTS},
    ),
    "keeps a window from 00:30": (
        WINDOW + nights(10, HABITS, lights_out="00:30", final_wake="06:00", quality=0),
        {"keep_window"},
    ),
    "sleeps 290 minutes of a window of 330": (
        WINDOW + nights(10, HABITS, lights_out="00:30", final_wake="06:00", sol_min=20, waso_min=20, quality=0),
        {"keep_window"},
    ),
    "sleeps late on days off": (
        nights([0, 1, 2, 3, 4, 7, 8, 9], INSOMNIA, sol_min=70)
        + nights([5, 6], INSOMNIA, lights_out="01:00", final_wake="09:00"),
        STIMULUS_CONTROL | THOUGHTS,
    ),
    "wakes 150 minutes too early": (
        nights(10, HABITS, lights_out="22:30", final_wake="04:00", out_of_bed="06:30", woke_early_min=150),
        {"early_waking", "up_when_awake"},
    ),
    "night worker on 4 hours": (
        nights(10, HABITS, lights_out="08:00", final_wake="12:20"),
        {"very_short_sleep", "protect_day_sleep", "nap_before_shift", "more_time_for_sleep"},
    ),
    "14 drinks a night": (
        nights(10, INSOMNIA, alcohol_drinks=14),
        {"ask_before_cutting_down", "up_when_awake", "bed_when_sleepy", "heavy_drinking", *THOUGHTS},
    ),
    "ten nights without sleep": (nights(10, SLEEPLESS), {"very_short_sleep", "up_when_awake", "sleepless"}),
    "wakes too early, in a diary that does not ask": (
        nights(10, HABITS, lights_out="22:30", final_wake="04:00", out_of_bed="06:30"),
        {"early_waking", "up_when_awake"},
    ),
    "sleeps well": (nights(10, HABITS | SOUND), set()),
    "sleeps well but for one night": (nights(1, SOUND) + nights([1], SLEEPLESS) + nights(range(2, 9), SOUND), set()),
    "sleeps well after a slow first night": (nights(1, SOUND, sol_min=50, quality=0) + nights([1, 2, 3], SOUND), set()),
    "sleeps well and reads in bed": (nights(10, SOUND, bedtime="21:45", out_of_bed="07:45", quality=None), set()),
    "sleeps well on six hours": (nights(10, SOUND, final_wake="05:10", quality=2), set()),
}


def eager_model():
    """One that has evidence for every step, at every hour."""
    return replace(simulated_model(), evidence=Evidence({step.field: 10.0 for step in STEPS}, list(range(24))))


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("patient", PATIENTS)
def test_each_patient_gets_what_a_sleep_physician_would_say(patient, trained):
    events, expected = PATIENTS[patient]
    said = set(" ".join(advice_ids(run(events, model=eager_model() if trained else None))).split())
    assert said == expected


def test_poor_sleeper_is_advised_from_the_first_night_with_no_gain_claimed_and_items_rest_longer_each_time():
    results = run(nights(56, INSOMNIA))
    said = advice_ids(results)
    for item in ("up_when_awake", "bed_when_sleepy", *THOUGHTS):
        rests = np.diff([day for day, ids in enumerate(said) if ids == item])
        assert (len(rests), all(rests > [3, 6, 12, 24][: len(rests)])) in [(3, True), (4, True)]
    assert (said[0], said.count("") > 30) == ("up_when_awake", True)
    advice = [each for result in only(DiaryRecommendation, results) for each in result.advice]
    assert {(each.basis, each.expected_gain) for each in advice} == {("guideline", 0)}


def test_user_hears_what_has_improved_once_and_not_while_a_safety_rule_holds():
    diary = nights(14, INSOMNIA) + nights(range(14, 35), SOUND)
    said = " ".join(advice_ids(run(diary, today=35))[14:]).split()
    assert [said.count(item) for item in ("asleep_sooner", "less_awake", "more_sleep")] == [1, 1, 1]
    worse = [event(0, "phq9", 4), event(14, "phq9", 15)]
    assert not any(advice_ids(run(diary + worse, today=35))[18:28])


def test_model_orders_guideline_advice_by_its_evidence():
    diary = nights(3, INSOMNIA, sol_min=35, waso_min=10, lights_on=True, nicotine=True, noise=True)
    rest = "[advice]\nper_night = 3\n"
    for field, first in (("lights_on", "darkness"), ("nicotine", "nicotine")):
        model = replace(simulated_model(), evidence=Evidence({field: 10.0}, []))
        text = rest + "".join(f"items.{name}.enabled = false\n" for name in STIMULUS_CONTROL)
        best, *others = latest(DiaryRecommendation, run(diary, text, model=model))[2].advice
        assert (best.id, best.basis, best.expected_gain, len(others)) == (first, "guideline", 0, 2)


def test_nine_in_ten_simulated_poor_sleepers_are_advised_in_their_first_week():
    entries, advised, figures = cohort(users=300, days=7, seed=7), set(), defaultdict(list)
    for result in only(DiaryRecommendation, outputs(entries)):
        advised |= {result.user_id for each in result.advice if each.basis == "guideline"}
    for entry in entries:
        answers = next(derive_nights([entry]).each()).answers
        figures[entry.user_id].append([answers.get(name, np.nan) for name in ("efficiency", "sol_min", "quality")])
    means = {user: np.nanmean(week, 0) for user, week in figures.items()}
    poor = {
        user
        for user, (efficiency, latency, quality) in means.items()
        if efficiency < 0.85 or latency > 30 or quality < 0
    }
    assert len(poor & advised) >= 0.9 * len(poor) > 100


def test_prescription_replaces_the_current_advice_at_once_and_so_does_its_end():
    diary, states = nights(2, INSOMNIA), States()
    assert advice_ids(run(diary, states=states)) == ["up_when_awake", "bed_when_sleepy"]
    window = SleepWindow(user_id="ada", timestamp=moment(4), minutes=360, rise_time="06:30")
    _, replaced = run([window], states=states)
    assert (replaced.date, replaced.advice[0].id) == (diary[1].date, "keep_window")
    assert "until at least 00:30, and get up at 06:30" in replaced.advice[0].text
    assert run([window], states=states) == []
    assert advice_ids(run([SleepWindow(user_id="ada", timestamp=moment(5))], states=states)) == ["window_ended"]


@pytest.mark.parametrize(("lights_out", "told"), [("00:30", {1}), ("23:00", {3, 4})])
def test_user_who_keeps_their_window_is_told_of_it_once_and_one_who_does_not_every_week(lights_out, told):
    diary = nights(21, SOUND, lights_out=lights_out, quality=-1)
    window = [event(0, "sleep_window_min", 390), event(0, "preferred_arise_time", "07:00")]
    assert advice_ids(run([diary[0], *window, *diary[1:]], today=20)).count("keep_window") in told


def test_retracted_prescription_is_forgotten_and_its_retry_does_not_bring_it_back():
    mistake = event(0, "sleep_window_min", 360)
    assert advice_ids(run([*nights(1, INSOMNIA), mistake])) == ["keep_schedule"]
    assert advice_ids(run([*nights(1, INSOMNIA), mistake, mistake.retraction(), mistake])) == ["window_ended"]


def test_item_is_switched_off_for_a_programme_and_either_way_for_one_user():
    def first(text, **items):
        switches = AdviceSwitches(user_id="ada", timestamp=moment(0), items=items)
        return advice_ids(run([*nights(1, INSOMNIA), switches], text))

    off = "advice.items.up_when_awake.enabled = false"
    assert first(off) == first(None, up_when_awake=False) == ["bed_when_sleepy"]
    assert first(off, up_when_awake=True) == ["up_when_awake"]
    assert first("advice.enabled = false", up_when_awake=True) == [""]


OWN_ITEM = """
[advice.items.unwind]
field = "sol_min"
when = "sol_min > 30 and lights_out >= 22:00"
priority = 9
text = "Unwind before {lights_out} {{daily}}."
translations = { de = "Vor {lights_out} abschalten.", pt_BR = "Relaxe antes das {lights_out}." }
"""


@pytest.mark.parametrize(
    ("language", "text"),
    [("de-CH", "Vor 23:00 abschalten."), ("PT-br", "Relaxe antes das 23:00."), ("fr", "Unwind before 23:00 {daily}.")],
)
def test_programmes_own_item_is_worded_in_the_users_language(language, text):
    results = run([*nights(1, INSOMNIA), event(0, "language", language)], OWN_ITEM)
    assert [each.text for each in latest(DiaryRecommendation, results)[0].advice] == [text]


def test_each_user_gets_their_own_programmes_advice_and_an_unknown_one_the_defaults():
    programmes = Programmes([programme(), programme(f"name = 'teens'\n{OWN_ITEM}")])
    entries = [night(0, name or "ada", **INSOMNIA, programme=name) for name in ("teens", None, "tens")]
    results = only(DiaryRecommendation, outputs(entries, programmes=programmes))
    assert [result.advice[0].id for result in results] == ["unwind", "up_when_awake", "up_when_awake"]


def clock(minutes):
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}"


@st.composite
def histories(draw):
    """A user with habits, who departs from them on some nights and leaves some questions out."""
    answers = {
        "sol_min": st.sampled_from([5, 25, 50, 120]),
        "waso_min": st.sampled_from([0, 20, 90]),
        "quality": st.integers(-2, 2),
        "woke_early_min": st.sampled_from([0, 0, 40, 150]),
        "nap_min": st.sampled_from([0, 45, 120]),
        "alcohol_drinks": st.sampled_from([0, 0, 2, 4, 14]),
        "sleeping_pills": st.sampled_from([False, False, False, True]),
        "no_sleep": st.sampled_from([False] * 7 + [True]),
        "caffeine": st.booleans(),
        "exercise": st.booleans(),
        "lie_in_min": st.sampled_from([0, 40, 120]),
        "start": st.sampled_from([21 * 60, 23 * 60, 24 * 60 + 30, 8 * 60]),
        "length": st.sampled_from([270, 350, 420, 480, 660]),
    }
    usual, events = draw(st.fixed_dictionaries(answers)), []
    if draw(st.integers(0, 3)) == 0:
        usual |= {"sol_min": 5, "waso_min": 0, "quality": 1, "length": 480, "no_sleep": False, "sleeping_pills": False}
        usual |= {"woke_early_min": 0, "lie_in_min": 0, "alcohol_drinks": 2}
    left_out = draw(st.sets(st.sampled_from([*answers][:-2]), max_size=4))
    for day in sorted(draw(st.sets(st.integers(0, 13), min_size=4))):
        changed = draw(st.lists(st.sampled_from([*answers]), max_size=2))
        fields = usual | {name: draw(answers[name]) for name in changed}
        start, length = fields.pop("start"), fields.pop("length")
        fields = {name: value for name, value in fields.items() if name not in left_out}
        events.append(night(day, lights_out=clock(start), final_wake=clock(start + length), **fields))
    kinds = [
        ("sleep_window_min", 360),
        ("preferred_bedtime", "00:30"),
        ("preferred_arise_time", 390),
        ("phq9_item9", 1),
    ]
    return events, [
        event(day, *kind)
        for day, kind in sorted(draw(st.lists(st.tuples(st.integers(-2, 14), st.sampled_from(kinds)), max_size=2)))
    ]


# A programme's own items, as careless as can be, are bound by the same rules.
CARELESS = "[advice]\nper_night = 3\n" + "".join(
    f"items.{field}_{way} = {{ field = '{field}', direction = '{way}', when = 'nights', priority = 9, text = '.' }}\n"
    for field, way in [("lights_out", "earlier"), ("nap_min", "less"), ("alcohol", "less")]
)


@settings(max_examples=120, derandomize=True, phases=["generate"])
@given(histories(), st.sampled_from([None, "advice.per_night = 3", CARELESS]))
def test_no_advice_breaks_a_rule_of_therapy(history, text):
    entries, events = history
    results = latest(DiaryRecommendation, run(events + entries, text, today=14, model=eager_model()))
    lived = {(entry.date - night().date).days: next(derive_nights([entry]).each()).answers for entry in entries}
    for day, following in zip(lived, [*list(lived)[1:], 99], strict=True):
        week = [answers for other, answers in lived.items() if day - 7 < other <= day]
        known = {each.type for each in events if each.timestamp < moment(following, 0)}
        advice = results[day].advice
        moves = {(each.field, each.direction) for each in advice}

        def mean(name, default=np.nan, week=week):
            return np.mean([answers[name] for answers in week if name in answers] or default)

        heavy = sum(answers.get("alcohol_drinks", 0) >= 4 for answers in week)
        for_a_person = all(lived.get(other, {}).get("tst_min", 999) < 120 for other in range(day - 2, day + 1)) or any(
            each.type == "phq9_item9" and moment(day - 14) < each.timestamp < moment(following, 0) for each in events
        )
        if for_a_person:
            assert {each.basis for each in advice if each.id != "window_paused"} == {"safety"}
        advice = [each for each in advice if each.field not in ("referral", "sleep_window", "progress")]
        if "sleep_window_min" in known:
            assert not {field for field, _ in moves} & {"lights_out", "bedtime", "out_of_bed", "tib_min"}
        if mean("woke_early_min") > 0:
            assert not any(direction == "earlier" for _, direction in moves)
        if mean("tst_min") < 360:
            assert ("nap_min", "less") not in moves
        if heavy:
            assert ("alcohol", "less") not in moves
        if (
            mean("quality") >= 0.5
            and mean("efficiency") > 0.9
            and mean("tst_min") >= 420
            and not mean("woke_early_min") > 0
        ):
            assert not advice or mean("sol_min") > 30 or mean("waso_min") > 30
        assert not moves & {("alcohol", "more"), ("caffeine", "more"), ("sleeping_pills", "more")}
        for each in advice:
            assert not re.search(r"midday|noon|morning|evening|tonight|[{}]|\bnan\b", each.text)
            assert (each.expected_gain > 0) == (each.basis == "model")
            assert all(
                each.id not in [a.id for a in results[other].advice] for other in lived if day - 3 <= other < day
            )


@settings(max_examples=40, derandomize=True)
@given(histories(), st.randoms(use_true_random=False), st.integers(1, 9))
def test_file_gives_the_services_advice_however_events_arrive_and_fall_into_batches(history, random, size):
    entries, events = history
    arrived, states, results = random.sample(entries + events, len(entries + events)), States(), []
    for start in range(0, len(arrived), size):
        results += run(arrived[start : start + size], today=14, states=states)
        states.flush()
    assert results == run(arrived, today=14)
    served = {result.date: result.advice for result in latest(DiaryRecommendation, results).values()}
    table = prediction_table(as_columns(entries), DiaryHandler().model, events=events)
    assert table.advice.tolist() == [" ".join(each.text for each in served[entry.date]) for entry in entries]
    assert table.advice_id.tolist() == [" ".join(each.id for each in served[entry.date]) for entry in entries]
