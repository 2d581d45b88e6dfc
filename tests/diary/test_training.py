import numpy as np
import pytest

from benchmarks.diary_accuracy import held_out_accuracy
from sleepstream.diary.evaluation.cross_validation import score, summarise
from sleepstream.diary.features.windows import Diaries
from sleepstream.diary.files import read_entries
from sleepstream.diary.model.trained import DiaryModel
from sleepstream.diary.training import Architecture, earned_shares, fit, train
from sleepstream.errors import InputError
from tests.diary.support import answer, cohort, night, predictions, simulated_model


@pytest.mark.slow
def test_same_entries_in_any_order_give_the_same_model_and_report_progress():
    entries, shares = cohort(users=12, days=8), []
    model = train(entries, progress=shares.append)
    assert model.version == train(entries[::-1]).version != train(entries, seed=1).version
    assert model.simulated
    assert (shares, shares[-1]) == (sorted(shares), 1)


def test_too_few_ratings_are_refused():
    with pytest.raises(InputError, match="have 19"):
        train([night(day, quality=1 if day < 19 else None) for day in range(50)])


@pytest.mark.parametrize(
    "entries",
    [
        [night(day, quality=day % 3 - 1) for day in range(20)],
        [night(0, f"u{user}", quality=user % 3, alcohol=user % 2) for user in range(20)],
        [night(day * 5000, f"u{user}", quality=1) for user in range(5) for day in range(5)],
    ],
    ids=["one user", "one night each", "one rating, years apart"],
)
def test_tiny_diaries_give_a_usable_model_that_ignores_fields_it_never_saw(entries):
    model = train(entries)
    plain, fuller = (predictions(answer([entry], model))[0] for entry in (night(), night(sol_min=200, pain=True)))
    assert not model.simulated
    assert plain.estimate == fuller.estimate
    assert abs(plain.forecast.value - np.mean([entry.quality for entry in entries])) < 0.5
    assert model.evidence.trust == {}


@pytest.mark.slow
def test_network_earns_its_share_where_no_linear_model_can_follow():
    random = np.random.default_rng(0)
    entries = [
        night(day, f"u{user}", noise=noise, pain=pain, quality=1 if noise == pain else -1)
        for user in range(250)
        for day in range(10)
        for noise, pain in [(random.random(2) < 0.5).tolist()]
    ]
    figures = train(entries).figures
    assert figures["network_share"]["estimate"] > 0.9
    assert figures["forecast_mse"] > 0.9 > 0.1 > figures["estimate_mse"]


@pytest.mark.parametrize(("z", "used"), [(0, False), (3, False), (6, True)])
def test_network_gets_no_share_for_a_gain_that_could_be_chance(z, used):
    """It knows a part of the quality, which lies `z` standard errors from nothing. The gain has half that z."""
    nights = 10_000
    known, noise = np.tile([1.0, -1.0], nights // 2), np.repeat([1.0, -1.0], nights // 2)
    from_linear, from_network = np.zeros((3, 2, nights)), np.tile(known, (3, 2, 1))
    shares = earned_shares(from_linear, from_network, known * z / nights**0.5 + noise, np.arange(nights))
    assert shares.any() == shares[:, 0].all() == used


def test_intervals_and_probabilities_are_calibrated_on_new_users():
    summary = summarise(score(simulated_model(), Diaries.from_entries(cohort(users=400, seed=9)), {}))
    for found in summary.values():
        np.testing.assert_allclose(found["intervals"]["coverage"], found["intervals"]["level"], atol=0.04)
        np.testing.assert_allclose(found["levels"]["predicted"], found["levels"]["observed"], atol=0.03)
    assert summary["estimate"]["mse"]["sleepstream"] < 0.85 * summary["forecast"]["mse"]["sleepstream"]


@pytest.mark.parametrize(("name", "published_ridge"), [("openplay", 0.552), ("melidos", 0.897)])
def test_forecast_beats_ridge_on_real_held_out_users(shared_data, name, published_ridge):
    forecast = held_out_accuracy(shared_data / "diary" / f"{name}.csv")["forecast"]
    errors = forecast["mse_after_a_rated_night"]
    assert errors["sleepstream"] < min(errors["ridge"], published_ridge)
    # The 40 held-out users of melidos are too few to measure coverage this finely.
    assert name == "melidos" or forecast["largest_coverage_gap"] <= 0.03


def test_programmes_own_questions_are_learnt_and_named_in_reasons():
    random = np.random.default_rng(0)

    def entry(day, user):
        stress, shift = int(random.integers(0, 3)), str(random.choice(["day", "night"]))
        answers = {"stress": stress, "shift": f"only {user}" if day == 0 else shift, "steps": 90_000 + day}
        return night(day, user, quality=2 - stress - (shift == "night"), answers=answers)

    model = train([entry(day, f"u{user}") for user in range(20) for day in range(8)])
    model = DiaryModel.from_bytes(model.to_bytes())
    calm, hard = (
        predictions(answer([night(answers=answers)], model))[0]
        for answers in ({"stress": 0, "shift": "day"}, {"stress": 2, "shift": "night", "new": True})
    )
    assert calm.estimate.value - hard.estimate.value > 1.5
    assert {reason.field for reason in hard.reasons[:2]} == {"answers.stress", "answers.shift"}
    assert b"only u" not in model.to_bytes()


def test_short_sleep_lowers_the_estimate_with_or_without_clock_times(shared_data):
    diaries = Diaries.from_entries(read_entries(shared_data / "diary" / "openplay.csv"))
    model = fit(diaries, architecture=Architecture(network_share=0))
    for times in ({}, {"lights_out": "23:00", "final_wake": "07:00"}):
        short, usual = (predictions(answer([night(tst_min=slept, **times)], model))[0] for slept in (120, 450))
        assert short.estimate.value < usual.estimate.value - 0.1
