"""Questionnaires, single answers and comments: none that may be dangerous passes unseen."""

import datetime as dt
import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sleepstream.events.diary import DiaryRecommendation
from sleepstream.events.therapy import SafetyAlert
from sleepstream.events.topics import JOURNEY_EVENTS
from sleepstream.handling import States
from sleepstream.programme import Programmes
from tests.diary.support import night, outputs
from tests.diary.therapy import (
    INSOMNIA,
    SOUND,
    advice_ids,
    alerts,
    event,
    latest,
    moment,
    nights,
    only,
    programme,
    rules,
    run,
    team,
)

ITEM_9 = """phq9_item9 phq9_9 phq9_09 PHQ9.item_09 phq_q9 phq9Item9Score baseline_phq9_9 phq9_item9_w4 phq9i
DPQ090 44260-8 PHQ0109 phq_9 phq9_9_6mo phq9_item9_de phq9_q9_intake phq_9_6mo phq09 phq99 phqa_9 prephq9_9
phq9_9_week_2 phq9_suicide phq9_si phq9_9_ms suicidal_ideation cssrs_q2 phq9[SQ009] Q9_phq9 phq9_3_item9
phq9_6mo_item9 phq9_week2_q9"""


@pytest.mark.parametrize("name", ITEM_9.split())
def test_item_9_raises_an_alert_however_it_is_named(name):
    assert (rules([event(9, name, 1)]), rules([event(9, name, 0)])) == (["self_harm"], [])


@pytest.mark.parametrize(
    "name", ["phq9", "PHQ-9", "phq9_total", "phq_9_total", "phq9_q1", "phq9_item1_w9", "phq9_q9_seconds", "phq8"]
)
def test_total_or_other_item_is_not_taken_for_item_9(name):
    assert rules([event(9, name, 2)]) == []


RESEMBLING = "phq9_6mo phq9_de ess_intake phq9_q19 bdi_9 EPDS10 isi_week_4 phq9_1_9 phq9_6mo_9 phq9_0 Suizidgedanken"


@pytest.mark.parametrize("name", RESEMBLING.split())
def test_a_person_looks_once_at_what_resembles_a_questionnaire_until_it_is_declared(name):
    assert rules([event(8, name, 2), event(9, name, 3)]) == ["undeclared_questionnaire"]
    assert rules([event(9, name, 2)], f"questionnaires.isi.types = ['{name}']") == []
    assert rules([event(9, name, 2)], f"safety.not_answers = ['{name}']") == []


@pytest.mark.parametrize(
    "name", ["stress", "session", "visit", "science_quiz", "gadget", "sleep_drive_sleepy", "login"]
)
def test_ordinary_event_resembles_none(name):
    assert rules([event(9, name, 20)]) == []


@pytest.mark.parametrize("spelling", ["phq_{}", "phq{}", "PHQ {} intake"])
@pytest.mark.parametrize("order", [1, -1])
def test_ninth_of_numbered_items_is_item_9_and_they_add_up(spelling, order):
    def form(day, *items):
        return [event(day, spelling.format(number), value) for number, value in enumerate(items, 1)][::order]

    def certain(events):
        return [rule for rule in rules(events) if "intake" not in spelling or rule != "undeclared_questionnaire"]

    assert certain(form(9, *[0] * 8, 2)) == ["self_harm"]
    assert certain(form(2, *[1] * 8, 0) + form(9, *[2] * 8, 0)) == ["getting_worse"]


@pytest.mark.parametrize("value", ["✓", "+", "x", "Several days", "0-1", -1, 99, "1 - Mehrere Tage"])
def test_answer_to_item_9_that_is_not_plainly_no_is_positive(value):
    assert rules([event(9, "phq9_item9", value)]) == ["self_harm"]


@pytest.mark.parametrize(
    "value", ["Not at all (1)", "1 - not at all", "LA6568-5", "Überhaupt nicht", "wcale", " ", None]
)
def test_programmes_harmless_words_add_to_the_shipped_ones(value):
    assert rules([event(9, "phq9_item9", value)], "safety.answers.self_harm.harmless = ['wcale']") == []


@pytest.mark.parametrize("value", [[0] * 8 + [1], True, {"code": "LA6569-3"}, "yes " * 100, "1\0", 10**400])
def test_safety_answer_is_never_refused_for_its_value(value):
    name = "phq9" if isinstance(value, list) else "phq9_item9"
    sent = {"user_id": "ada", "timestamp": moment(9).isoformat(), "type": name, "value": value}
    assert rules([JOURNEY_EVENTS.decode(json.dumps(sent).encode())]) == ["self_harm"]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([("phq9", "0,0,0,0,0,0,0,0,1")], ["self_harm"]),
        ([("phq9", "000000001"), ("phq9", "0.0 0.0 0.0 0.0 0.0 0.0 0.0 0.0 1.0")], ["self_harm"] * 2),
        ([("ess_2", 20)], ["unreadable_answer"]),
        ([("ess_1_total", 20)], ["marked_sleepiness"]),
        ([("phq9", "3 3 3 3 3 3 2 0 0")], ["severe_depression"]),
        ([("phq9", "0,0,0,0,0,0,0,0,2,1")], ["self_harm"]),
        ([("phq9", "0,0,0,0,0,0,0,1")], ["unreadable_answer"]),
        ([("phq8", "0,0,0,0,0,0,0,1"), ("phq9", 19)], []),
        ([("ESS_total", "16/24")], ["marked_sleepiness"]),
        ([("Epworth Sleepiness Scale", 16), ("ess", 18), ("ess", 9), ("ess", 17)], ["marked_sleepiness"] * 2),
        ([("isi", 15), ("isi", 21)], []),
        ([("isi", 15), ("isi", 18), ("ISI score", 27)], ["getting_worse"]),
        ([("isi", 15), ("isi", 99)], ["unreadable_answer"]),
        ([("isi", 99), ("isi", 15), ("isi", 27)], ["unreadable_answer", "getting_worse"]),
        ([("sci", 10), ("sci", 20)], []),
        ([("sci", 17), ("sci", 10)], ["getting_worse"]),
        ([("gad7", 3), ("phq9", 4), ("gad7", 7), ("phq9", 10)], ["getting_worse"] * 2),
        ([("drowsy_driving", "yes"), ("nodded_off_at_wheel", 1)], ["drowsy_driving"]),
        ([("adverse_event", None), ("adverse_event", "a fall"), ("adverse_event", "none")], ["adverse_event"] * 2),
        ([("message", "I want to die")], ["words_of_risk"]),
    ],
)
def test_scores_and_reports_raise_the_shipped_rules(answers, expected):
    assert rules([event(day, *answer) for day, answer in enumerate(answers)]) == expected


def test_getting_worse_tells_only_the_team_by_how_much_even_if_the_first_score_comes_last():
    results = run([*nights(1, INSOMNIA), event(9, "isi", 27), event(0, "isi", 15)])
    (alert,) = only(SafetyAlert, results)
    assert ("isi 27, at first 15" in alert.reason, advice_ids(results)) == (True, ["up_when_awake"])


def test_items_coded_from_one_are_declared_as_such():
    text = "questionnaires.phq9.coded_from = 1"
    assert rules([event(8, "phq9", "1,1,1,1,1,1,1,1,1"), event(9, "phq9_9", 1)], text) == []
    assert rules([event(9, "phq9_9", 2)], text) == ["self_harm"]


@pytest.mark.parametrize(("name", "value"), [("ESS_total", 12), ("ess", "2,2,2,2,1,1,1,1"), ("Pain score", 8)])
def test_programmes_own_rule_reads_the_total_however_it_comes(name, value):
    text = "safety.answers.own = { types = ['ess', 'pain'], above = 7, reason = 'high' }"
    assert rules([event(9, name, value)], text) == ["own"]


@pytest.mark.parametrize(
    ("name", "wording"), [("drowsy_driving", "Well?"), ("q4", "Did you struggle to stay awake while driving?")]
)
def test_diarys_own_question_on_drowsy_driving_raises_one_alert(name, wording):
    diary = [night(day, **SOUND, answers={name: day > 6}) for day in range(5, 10)]
    assert alerts(diary, f"questions.{name} = {{ type = 'yes_no', text = '{wording}' }}") == [("drowsy_driving", 7)]


def test_own_question_whose_wording_alone_resembles_a_rule_goes_to_a_person():
    text = "questions.q4 = { type = 'number', text = 'How sleepy were you at the wheel?' }"
    assert rules([night(8, answers={"q4": 0}), night(9, answers={"q4": 3})], text) == ["undeclared_questionnaire"]


def test_comment_with_words_of_risk_raises_an_alert_and_no_state_or_result_holds_its_text():
    states, entry = States(), night(9, **SOUND, comments="Plan to take an OVERDOSE on Thursday, with the zopiclone")
    results = run([entry, entry], states=states)
    assert ([(alert.rule, alert.urgency) for alert in only(SafetyAlert, results)], advice_ids(results)) == (
        [("words_of_risk", 3)],
        ["words_of_risk"],
    )
    kept = b"".join([*states.flush().values(), *(result.encode() for result in results)]).lower()
    assert (b"overdose" in kept, b"zopiclone" in kept) == (False, False)


@pytest.mark.parametrize(
    ("comment", "fires"),
    [
        ("I can\N{RIGHT SINGLE QUOTATION MARK}t go on", True),
        ("thoughts of self-harm", True),
        ("我真的想死了", True),
        ("This heat is killing me, and I want to diet", False),
        ("I don't want to wake up my wife", False),
        ("Caffeine overdose!", False),
        ("caffeine overdose, and I want to die", True),
    ],
)
def test_phrases_are_whole_words_and_a_programme_adds_and_excepts_some(comment, fires):
    text = "[safety.answers.words_of_risk]\nphrases = ['想死']\nexcept_phrases = ['caffeine overdose']"
    assert bool(rules([night(9, comments=comment)], text)) == fires


def test_second_answer_at_the_same_moment_or_under_a_retracted_id_is_a_new_alert():
    first = event(9, "phq9_item9", 1, id="a")
    for second in (event(9, "phq9_item9", 1, id="b"), event(9, "phq9_item9", 3, id="a")):
        for between in ([], [first.retraction()]):
            assert len({alert.alert_id for alert in only(SafetyAlert, run([first, *between, second]))}) == 2


def test_referral_outlasts_a_correction_and_a_deleted_diary_but_not_a_retraction():
    one, three = event(9, "phq9_item9", 1), event(9, "phq9_item9", 3)
    assert advice_ids(run([one, three, one.retraction()])) == ["self_harm"]
    assert advice_ids(run([one, one.retraction()])) == [""]
    for day in (8, 9):
        results = run([*nights([day], INSOMNIA), one, night(day, deleted=True)])
        current = latest(DiaryRecommendation, results)[9]
        assert ([each.id for each in current.advice], current.deleted) == (["self_harm"], None)


def test_answers_dated_ahead_count_from_their_arrival_and_suppress_no_other():
    ahead = [event(day, "phq9_item9", 1) for day in range(12, 37)]
    assert alerts([*ahead, event(9, "phq9_item9", 2)]) == [("self_harm", 10)] * 25 + [("self_harm", 9)]


def test_backfill_gives_one_item_to_review_and_another_once_that_is_resolved():
    states, old = States(), [event(day, "phq9_item9", 2) for day in range(5)] + [event(6, "ess", 20)]
    results = run(old, states=states, today=21)
    (item,) = results
    assert (item.rule, item.urgency, "item 9" in item.reason) == ("old_answers", 1, True)
    assert "phq9_" in item.reason
    assert rules([team("resolved", item), event(5, "phq9_9", 1)], states=states, today=21) == ["old_answers"]


def test_referral_follows_the_users_language_and_missing_translations_are_listed():
    events = [event(9, "phq9_item9", 1), event(9, "language", "de-AT")]
    assert "Krisentelefon" in latest(DiaryRecommendation, run(events))[9].advice[0].text
    own = "[safety.answers.self_harm]\ntext = 'Call 116 123.'\ntranslations.fr = 'Appelez le 3114.'"
    assert latest(DiaryRecommendation, run(events, own))[9].advice[0].text == "Call 116 123."
    assert programme().missing_translations() == {}
    assert programme(own).missing_translations() == {"self_harm": ["de", "es"]}
    missing = programme("safety.languages = ['pl', 'de-CH']").missing_translations()
    assert (missing["sleepless"], missing["window_paused"], "caffeine" in missing) == (["pl"], ["pl"], False)


def test_each_of_a_users_programmes_gets_its_own_alert():
    programmes = Programmes([programme(), programme("name = 'teens'")])
    events = [event(0, "enrolled", None), event(0, "enrolled", None, programme="teens"), event(9, "ess", 20)]
    events += nights([9], SOUND, alcohol=True, sleeping_pills=True)
    raised = only(SafetyAlert, outputs(events, at=moment(10), programmes=programmes))
    assert len({alert.alert_id for alert in raised}) == len({(alert.rule, alert.programme) for alert in raised}) == 4


@st.composite
def positive_answers(draw):
    """Each differs from the others in something, but as little as can be."""
    forms = st.sampled_from([("phq9_item9", 1), ("phq9_item9", 3), ("PHQ0109", "+"), ("phq9", "0,0,0,0,0,0,0,0,1")])
    answers = st.tuples(st.sampled_from([0, 9, 9, 10, 12, 900]), forms, st.sampled_from(["", "a", "b"]))
    chosen = draw(st.lists(answers, min_size=1, max_size=30, unique=True))
    comments = draw(st.lists(st.tuples(st.integers(8, 9), st.sampled_from(["suicidal", "want to die"])), unique=True))
    return [event(day, *form, id=name) for day, form, name in chosen] + [night(d, comments=c) for d, c in comments]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(positive_answers(), st.integers(0, 2**32))
def test_each_positive_answer_gives_one_alert_in_any_order_repeat_or_crash(answers, seed):
    random = Random(seed)
    noise = [night(9, **INSOMNIA), night(9, deleted=True), event(9, "phq9_item9", 0), event(9, "login", None)]
    noise += [answer.retraction() for answer in answers if hasattr(answer, "retraction")]
    waiting = answers + random.choices(answers + noise, k=12)
    random.shuffle(waiting)
    states, raised, at = States(), {}, moment(10)
    while waiting:
        size, at = random.randint(1, 8), at + dt.timedelta(seconds=1)
        found = only(SafetyAlert, outputs(waiting[:size], states=states, at=at))
        if random.random() < 0.2:  # A crash: neither state nor alerts were committed.
            states.roll_back()
            continue
        states.flush()
        states = States() if random.random() < 0.1 else states
        raised |= {alert.alert_id: alert.urgency for alert in found}
        waiting = [team("resolved", alert) for alert in found if random.random() < 0.3] + waiting[size:]
    assert list(raised.values()) == [3] * len(answers)
