"""Weekly summaries and the sleep window. The first night of the tests ends on a Monday."""

import statistics

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from sleepstream import diary
from sleepstream.cli import app
from sleepstream.diary.files import entry_table
from sleepstream.diary.replay import summary_table
from sleepstream.events.diary import DiaryRecommendation
from sleepstream.events.plan import SleepPlan
from sleepstream.events.platform import Tick
from sleepstream.events.therapy import SleepWindow, WeeklySummary, WindowProposal
from sleepstream.files.account import ReadingWarning
from sleepstream.files.output import write_csv
from sleepstream.handling import Rejected, States
from tests.diary.support import as_columns, night
from tests.diary.therapy import INSOMNIA, SLEEPLESS, SOUND, event, latest, moment, nights, only, run

ON = "sleep_window.enabled = true"
TICK = Tick(service="diary", now=moment(0))


def test_efficiency_is_total_sleep_over_total_time_in_bed_and_regularity_goes_round_midnight():
    times = [("20:00", "03:00"), ("21:00", "05:00"), ("19:00", "03:00"), ("22:00", "02:00"), ("18:00", "06:00")]
    entries = [
        night(day + 2, lights_out=out, final_wake=up, sol_min=day * 10, waso_min=30)
        for day, (out, up) in enumerate(times)
    ]
    (summary,) = only(WeeklySummary, run(entries))
    figures, in_bed = summary.figures, 420 + 480 + 480 + 240 + 720
    assert (summary.nights, summary.date, summary.change, summary.nights_in_window) == (5, night().date, None, None)
    assert (figures.tst_min, figures.sol_min, figures.waso_min, figures.quality) == ((in_bed - 250) / 5, 20, 30, None)
    assert figures.efficiency == round((in_bed - 250) / in_bed, 3)
    assert figures.irregularity_min == round(statistics.stdev([-30, 60, -60, 0, 0]), 1)


def test_week_needs_five_nights_and_so_does_each_figure():
    assert only(WeeklySummary, run(nights([3, 4, 5, 6, 7], SOUND))) == []
    (summary,) = only(WeeklySummary, run(nights([3, 4, 5, 6], SOUND) + nights([0], {"quality": 1})))
    assert (summary.figures.quality, summary.figures.efficiency) == (1, None)


def test_week_without_its_last_night_is_summed_up_once_by_the_next_entry_or_by_the_passing_of_time():
    states = States()
    assert only(WeeklySummary, run([*nights(6, SOUND), TICK], today=6, states=states)) == []
    assert [week.nights for week in run([TICK, TICK], today=8, states=states)] == [6]
    assert only(WeeklySummary, run(nights([8], SOUND), states=states)) == []
    assert [week.nights for week in only(WeeklySummary, run(nights([*range(6), 7], SOUND)))] == [6]


def test_change_is_from_the_first_week_even_if_that_arrives_last_or_is_deleted():
    first, later = nights(range(2, 7), INSOMNIA), nights(range(7, 21), SOUND)
    change = latest(WeeklySummary, run(later + first))[14].change
    assert (change.tst_min, change.sol_min, change.quality) == (100, -50, 2)
    weeks = latest(WeeklySummary, run([*first, *later, night(3, deleted=True)]))
    assert (weeks[0].figures, weeks[0].nights, weeks[7].change, weeks[14].change.tst_min) == (None, 4, None, 0)


@settings(max_examples=25, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 90)), min_size=20, max_size=40))
def test_file_gives_the_services_summaries_in_whatever_order_entries_arrive(arrived):
    entries = [
        night(day, **SOUND | {"sol_min": latency}, id=str(place)) for place, (day, latency) in enumerate(arrived)
    ]
    weeks = latest(WeeklySummary, run([*entries, TICK], today=40)).values()
    table = summary_table(as_columns(entries))
    assert [(str(week.date), week.figures.tst_min) for week in weeks] == list(
        zip(table.week, table.tst_min, strict=True)
    )
    assert [week.change.sol_min for week in weeks if week.change] == table.sol_min_change.dropna().tolist()


def proposed(events, text=ON):
    review = only(SleepPlan, run(events, text))[-1].review
    window = review.window
    return window and (window.minutes, f"{window.bedtime:%H:%M}", f"{window.rise_time:%H:%M}", review.finding)


def test_window_is_off_by_default_and_not_proposed_for_a_good_sleeper_or_under_a_referral():
    for events, text in ((nights(7, INSOMNIA), None), (nights(7, SOUND), ON), (nights(7, SLEEPLESS), ON)):
        assert only(WindowProposal, run(events, text)) == []
    assert latest(WindowProposal, run([*nights(7, INSOMNIA), event(7, "phq9_item9", 1)], ON))[0].window is None


def test_first_window_is_the_mean_sleep_but_never_under_the_floor():
    assert proposed(nights(7, INSOMNIA)) == (360, "01:00", "07:00", "first")
    assert proposed(nights(7, INSOMNIA, waso_min=180)) == (330, "01:30", "07:00", "first")


@pytest.mark.parametrize(
    ("minutes", "lights_out", "awake", "expected"),
    [
        (400, "00:20", 40, (415, "efficient")),
        (400, "00:20", 41, (400, "steady")),
        (400, "00:20", 80, (400, "steady")),
        (400, "00:20", 81, (385, "inefficient")),
        (340, "01:20", 69, (330, "inefficient")),
        (400, "23:45", 10, (400, "not_kept")),
    ],
)
def test_window_grows_at_90_shrinks_under_80_and_holds_if_not_kept(minutes, lights_out, awake, expected):
    window = SleepWindow(user_id="ada", timestamp=moment(-1), minutes=minutes, rise_time="07:00")
    week = nights(7, SOUND, lights_out=lights_out, sol_min=0, waso_min=awake)
    found = proposed([window, *week])
    assert (found[0], found[3], found[2]) == (*expected, "07:00")
    assert latest(WeeklySummary, run([window, *week], ON))[0].nights_in_window == (expected[1] != "not_kept") * 7


def test_nobody_is_told_to_keep_to_a_window_given_in_hours():
    slip = [event(-1, "sleep_window_min", 6), event(-1, "preferred_arise_time", "07:00")]
    assert latest(DiaryRecommendation, run(slip + nights(1, INSOMNIA)))[0].advice[0].id == "up_when_awake"


def test_prescription_that_is_not_heeded_becomes_a_dead_letter_or_a_note():
    slips = [event(0, "sleep_window_min", 6), event(1, "sleep_window_min", 239), event(1, "preferred_bedtime", "late")]
    sound = [event(2, "sleep_window_min", value) for value in (240, 0, None)] + [event(2, "isi", 6)]
    rejected = only(Rejected, run([*slips, *sound, slips[0].retraction()]))
    assert [each.event for each in rejected] == slips
    assert "240 to 1,440 minutes" in rejected[0].reason
    table = pd.DataFrame(each.model_dump(include={"user_id", "timestamp", "type", "value"}) for each in slips + sound)
    with pytest.warns(ReadingWarning, match="240 to 1,440 minutes; advice does not heed 2 with another value"):
        diary.predict(entry_table(nights(1, INSOMNIA)), events=table)


def test_window_set_late_in_the_week_counts_only_from_then_and_so_holds():
    window = SleepWindow(user_id="ada", timestamp=moment(3), minutes=480, rise_time="07:00")
    assert latest(WeeklySummary, run([*nights(7, SOUND), window], ON))[0].nights_in_window == 3
    assert proposed([window, *nights(7, SOUND)])[3] == "too_few_nights"


def test_proposal_changes_nothing_that_the_user_is_told():
    entries = nights(10, INSOMNIA)
    assert only(DiaryRecommendation, run(entries, ON)) == only(DiaryRecommendation, run(entries))


def test_commands_heed_the_programme_and_the_events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(entry_table(nights(12, INSOMNIA)), tmp_path / "diary.csv")
    (tmp_path / "p.toml").write_text(f"modules = 4\ndropout_after_days = 14\n{ON}")
    (tmp_path / "events.csv").write_text("user_id,timestamp,type,value\nada,2026-03-08T12:00Z,sleep_window_min,480")
    for command in ("predict", "summarise"):
        options = f"diary {command} diary.csv --programme p.toml --events events.csv --out {command}.csv"
        assert CliRunner().invoke(app, options, catch_exceptions=False).exit_code == 0
    predictions, weeks = pd.read_csv("predict.csv"), pd.read_csv("summarise.csv")
    assert (predictions.advice_id[[0, 6]].tolist(), predictions.advice_basis[0]) == (
        ["up_when_awake", "keep_schedule"],
        "guideline",
    )
    assert (weeks.proposed_minutes.tolist(), weeks.nights_in_window[1], weeks.tst_min_change[1]) == ([360, 465], 5, 0)
    assert diary.summarise(entry_table(nights(4, SOUND))).empty
