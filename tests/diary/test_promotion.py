import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from sleepstream.diary.features.windows import Diaries
from sleepstream.diary.model.serving import withdrawn_versions
from sleepstream.diary.model.trained import OwnMean
from sleepstream.diary.promotion import Challenges, judge, real_diaries, rollback, rolled_back_at, serving, succeeding
from sleepstream.errors import InputError
from sleepstream.events.platform import ModelPublished
from tests.diary.support import NOW, as_real, cohort, simulated_model


def history(versions):
    return [ModelPublished(name="diary", version=version, payload=version.encode()) for version in versions]


def worse_model():
    model = simulated_model()
    return replace(model, predictor=replace(model.predictor, weights=model.predictor.weights / 2))


@pytest.mark.slow
def test_only_the_better_model_is_promoted():
    good, bad, judges = simulated_model(), worse_model(), Diaries.from_entries(cohort(users=60, seed=2))
    pairs = [(good, OwnMean()), (good, bad), (bad, good), (good, good)]
    assert [judge(*pair, judges).promote for pair in pairs] == [True, True, False, False]


def test_model_is_never_judged_on_its_own_training_users():
    verdict = judge(simulated_model(), worse_model(), Diaries.from_entries(cohort()))
    assert not verdict.promote
    assert "not trained on" in verdict.reason


@pytest.mark.parametrize(("own_mean_mse", "promoted"), [(9, True), (0.1, False)])
def test_first_model_of_an_empty_platform_is_judged_by_its_training_figures(own_mean_mse, promoted):
    model = replace(simulated_model(), figures=simulated_model().figures | {"own_mean_mse": own_mean_mse})
    assert judge(model, OwnMean(), Diaries.from_entries([])).promote == promoted


def test_what_a_demo_leaves_behind_counts_neither_as_diaries_nor_as_the_current_model():
    assert len(real_diaries([*cohort(users=3), *as_real(cohort(users=2, seed=2))])) == 2 * 16
    assert serving(simulated_model().to_event(), allow_simulated=False).version == "starter"
    assert serving(simulated_model().to_event(), allow_simulated=True).version == simulated_model().version


@pytest.mark.parametrize(
    ("versions", "to", "expected"),
    [
        ("abc", None, "b"),
        ("abcb", None, "a"),
        ("abcbd", None, "b"),
        ("a", None, "starter"),
        ("a", "own-mean", "own-mean"),
        ("abcb", "c", "c"),
    ],
)
def test_rollback_goes_further_back_each_time(versions, to, expected):
    event = rollback(history(versions), NOW, to)
    assert (event.version, rolled_back_at(event)) == (expected, NOW)


@pytest.mark.parametrize(("versions", "to"), [([], None), (["a", "own-mean"], None), (["a"], "z")])
def test_rollback_with_nowhere_to_go_is_refused(versions, to):
    with pytest.raises(InputError):
        rollback(history(versions), NOW, to)


def test_withdrawn_models_stay_known_until_one_of_them_is_returned_to():
    back = rollback(history("abc"), NOW, "a")
    assert withdrawn_versions(back) == withdrawn_versions(succeeding(simulated_model(), back)) == ["b", "c"]
    assert withdrawn_versions(rollback([*history("abc"), back], NOW, "c")) == ["a", "b"]


def test_candidates_that_are_no_better_rarely_pass_however_many_try(monkeypatch):
    random, judges = np.random.default_rng(0), Diaries.from_entries(cohort(users=40, days=3, seed=2))
    monkeypatch.setattr("sleepstream.diary.promotion._errors", lambda _, users: random.normal(1, 0.2, (2, len(users))))
    replaced = [
        any(judge(simulated_model(), OwnMean(), judges, lost=lost).promote for lost in range(25)) for _ in range(60)
    ]
    assert np.mean(replaced) < 0.1


def test_trainer_waits_for_new_nights_before_it_challenges_the_same_model_again():
    event = Challenges.of(None, OwnMean()).one_more(100, NOW)
    challenges, later = Challenges.of(event, OwnMean()), NOW + dt.timedelta(days=90)
    looks = [(101, NOW), (120, NOW), (100, later), (101, later)]
    assert [challenges.is_due(*look) for look in looks] == [False, True, False, True]
    assert (challenges.lost, Challenges.of(event, simulated_model()).lost) == (1, 0)
