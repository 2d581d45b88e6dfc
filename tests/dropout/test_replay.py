import pandas as pd
import pytest

from sleepstream.dropout.evaluation.online import risk_figures
from sleepstream.dropout.features.tables import dropouts
from sleepstream.dropout.live.replay import Replay
from sleepstream.errors import InputError
from sleepstream.files.journeys import read_events
from sleepstream.programme import Programme
from tests.dropout.support import INSOMNIA, cohort, event, time, trained


@pytest.mark.slow
@pytest.mark.parametrize("day", [-101.5, -60, -12.25])
def test_cutting_the_history_leaves_all_earlier_risks_unchanged(day):
    whole = trained().module_risks()
    cut = Replay(INSOMNIA).run([item for item in cohort() if item.timestamp <= time(day)]).module_risks()
    pd.testing.assert_frame_equal(cut, whole[whole["timestamp"] <= time(day)], check_exact=True)


def test_scoring_silence_and_raising_alerts_changes_no_modules_risk():
    events = cohort(users=120)
    full = Replay(INSOMNIA, modules_only=False).run(events)
    pd.testing.assert_frame_equal(full.module_risks(), Replay(INSOMNIA).run(events).module_risks(), check_exact=True)
    assert full.alerts


@pytest.mark.parametrize("order", [1, -1])
def test_a_retracted_last_module_leaves_no_risk_and_resolves_no_alert(order):
    first, stray, last = event(0, "module_completed", 1), event(9.5, "module_completed", 7), event(12, "email_sent")
    plain = Replay(INSOMNIA, modules_only=False).run([first, last])
    retracted = Replay(INSOMNIA, modules_only=False).run([first, *[stray, stray.retraction()][::order], last])
    pd.testing.assert_frame_equal(retracted.module_risks(), plain.module_risks())
    assert {step.status for step in retracted.alerts} == {"raised", "updated"}


def test_an_event_years_ahead_is_refused_by_user_and_time():
    with pytest.raises(InputError, match=r"'login' event of user 'ada' at 2033.*ahead"):
        Replay(INSOMNIA).run([event(0, "enrolled"), event(3000, "login")], now=time(1).timestamp())


def test_on_open_play_the_online_model_matches_batch_and_is_calibrated(shared_data):
    programme = Programme.load(shared_data / "journey/openplay.toml")
    events = read_events(shared_data / "journey/openplay.csv.gz")
    risks = Replay(programme).run(events).module_risks()
    figures = risk_figures(programme, risks, dropouts(programme, events, ended=True))
    assert figures["mean_auc"] >= 0.63
    assert figures["mean_risk"] == pytest.approx(figures["dropout_rate"], abs=0.05)


def test_on_open_play_risks_before_the_first_module_are_calibrated_too(shared_data):
    programme = Programme.load(shared_data / "journey/openplay.toml")
    events = read_events(shared_data / "journey/openplay.csv.gz")
    left = dropouts(programme, events, ended=True)
    scores = Replay(programme, modules_only=False).run(events).scores.values()
    waiting = [s for s in scores if (s.module, s.status) == (0, "active") and s.model != "inactivity-rule"]
    risks = pd.DataFrame([(score.user_id, score.risk) for score in waiting], columns=["user_id", "risk"])
    assert risks["risk"].max() < programme.alerts.limits(usual=0)[0]
    assert risks["risk"].mean() == pytest.approx(left[risks["user_id"]].mean(), abs=0.08)
