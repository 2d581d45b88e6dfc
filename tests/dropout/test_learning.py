import msgspec
import numpy as np
import pytest

from sleepstream.dropout.evaluation.online import calibration
from sleepstream.dropout.features.rows import FeatureBuilder
from sleepstream.dropout.features.tables import dropouts
from sleepstream.dropout.live.learning import Learner, Publication
from sleepstream.dropout.live.replay import Replay
from sleepstream.dropout.model import health, inputs
from sleepstream.dropout.model.fitting import Example, Fit
from sleepstream.dropout.model.risk import Model, prior_weights
from sleepstream.dropout.simulate import simulate_examples
from sleepstream.errors import InputError
from sleepstream.events.journey import DropoutAlert, DropoutExample, ModelChoice
from sleepstream.handling import Received, Rejected, States
from sleepstream.programme import DAY
from tests.dropout.support import INSOMNIA, Worker, cohort, event, only, programme, tick, time, trained

LATER = 400


@pytest.fixture(scope="module")
def backfill():
    """What a worker sends the learner after a backfill of history that ended 400 days ago."""
    worker = Worker()
    worker.send(*cohort(), arriving=LATER)
    examples = only(DropoutExample, worker.tick(LATER + 8))
    return [Received(example, time(LATER + 1).timestamp()) for example in examples]


def learn(learner, batches):
    """Each batch goes to a learner that has only the stored state."""
    records, outputs = {}, []
    for batch in batches:
        states = States()
        for slot, record in records.items():
            states.restore(slot, record)
        outputs += learner().handle(states, batch)
        records |= states.flush()
    return outputs


def test_a_learner_that_restarts_between_batches_publishes_the_same_model(backfill):
    stream = [*backfill, tick(LATER + 1)]
    whole = learn(lambda: Learner(INSOMNIA), [stream])
    assert whole == learn(lambda: Learner(INSOMNIA), [stream[at : at + 333] for at in range(0, len(stream), 333)])
    assert whole[0].figures["trained"]


def test_users_in_progress_when_a_backfill_ends_are_not_learnt_as_dropouts(backfill):
    (published,) = learn(lambda: Learner(INSOMNIA), [[*backfill, tick(LATER + 1)]])
    learnt = np.mean(Publication.decode(published.payload).model.leaving[1:])
    assert learnt == pytest.approx(np.mean(trained().final_model().leaving[1:]), abs=0.02)
    assert np.mean([item.event.reached is None for item in backfill]) > 2 * learnt


def test_the_demos_examples_give_a_trained_model_that_raises_alerts_at_once():
    examples = simulate_examples(INSOMNIA, users=400, seed=0, until=time(0))
    (published,) = Learner(INSOMNIA).handle(States(), [*(Received(item, tick(0).at) for item in examples), tick(0)])
    worker = Worker(model=Publication.decode(published.payload).model)
    worker.send(*cohort(users=200), arriving=0)
    assert {alert.model for alert in only(DropoutAlert, worker.tick(1 / DAY))} == {published.version}


@pytest.mark.slow
def test_high_risks_in_a_silence_are_close_to_the_share_who_leave():
    events = cohort(users=1500, seed=2)
    bands = calibration(Replay(INSOMNIA, modules_only=False).run(events), dropouts(INSOMNIA, events)).loc["0.6":]
    assert bands["mean_risk"].tolist() == pytest.approx(bands["dropout_rate"].tolist(), abs=0.1)


def test_a_new_model_expects_active_users_to_stay_and_no_more_so_with_many_types():
    def weights_of_counts(series):
        columns = inputs.Columns(FeatureBuilder(INSOMNIA), series)
        weights = inputs.split_weights(prior_weights(INSOMNIA, columns), INSOMNIA)[2]
        return [weights[columns.names.index(f"{name}.count")] for name in series]

    login, email = weights_of_counts(["login", "email_sent"])
    assert login < email == 0
    some, many = (sum(weights_of_counts([f"page_{number}" for number in range(types)])) for types in (10, 40))
    assert some == pytest.approx(many)


def test_a_backfill_gives_no_live_figures(backfill):
    (published,) = learn(lambda: Learner(INSOMNIA), [[*backfill, tick(LATER + 1)]])
    assert "auc" not in published.figures


def test_a_rollback_holds_while_the_learner_goes_on_and_ends_on_request(backfill):
    def choose(payload):
        return [Received(ModelChoice(payload=payload), backfill[0].at), tick(LATER + 1)]

    learner, states = Learner(INSOMNIA), States()
    (early,) = learner.handle(states, [*backfill[:300], tick(LATER + 1)])
    (held,) = learner.handle(states, [*backfill[300:], *choose(early.payload)])
    assert (held.version, held.figures["rolled_back"]) == (early.version, True)
    assert held.figures["examples"] > early.figures["examples"]
    assert [type(output) for output in learner.handle(states, choose(b"{}"))] == [Rejected]
    assert learner.handle(states, choose(None))[0].version != early.version


def test_a_series_that_users_no_longer_send_gives_up_its_place(backfill):
    fit = Fit(FeatureBuilder(INSOMNIA))
    examples = [Example((item.event.series, item.event.values), item.event.reached or 0) for item in backfill[:600]]
    fit.meet([("isi", "login")] * 40 + [("rare",)] * 5)
    fit.learn(examples)
    assert fit.columns.series == ["isi", "login"]
    fit.meet([("login", "nap_min")] * 5000)
    fit.learn(examples)
    assert fit.columns.series == ["login", "nap_min"]
    assert 0 < Worker(model=fit.model(simulated=False)).send(event(0, "module_completed", 1))[0].risk < 1


def test_a_warm_start_publishes_a_trained_model_at_once_and_skips_the_same_history(backfill):
    warm = trained().warm_start()
    (published,) = learn(lambda: Learner(INSOMNIA, warm_start=warm), [backfill, [tick(LATER + 1)]])
    assert Publication.decode(published.payload).model == trained().final_model()
    assert published.figures["examples"] == warm.progress.learnt


def test_what_was_learnt_from_simulated_users_says_so_and_is_dropped_outside_the_demo(backfill):
    states = States()
    (published,) = Learner(INSOMNIA, simulated=True).handle(states, [*backfill, tick(LATER + 1)])
    worker = Worker(model=Publication.decode(published.payload).model)
    assert published.simulated
    assert worker.send(cohort()[0])[0].simulated
    (published,) = Learner(INSOMNIA).handle(states, [tick(LATER + 1 + 100 / DAY)])
    assert (published.simulated, published.figures["trained"]) == (False, False)


@pytest.mark.parametrize("change", [{"layout": "other"}, {"values": b"short"}, {"reached": 99}])
def test_an_example_that_does_not_fit_is_rejected(backfill, change):
    wrong = Received(backfill[0].event.model_copy(update=change), backfill[0].at)
    assert [type(output) for output in Learner(INSOMNIA).handle(States(), [wrong])] == [Rejected]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_infinite_features_in_examples_leave_the_model_usable(backfill):
    def spoil(example):
        return example.model_copy(
            update={"values": example.values[:20].ljust(len(example.values), b"\x7f")[:-4] + b"\0\0\x80\x7f"}
        )

    spoilt = [Received(spoil(item.event), item.at) for item in backfill[:300]]
    (published,) = learn(lambda: Learner(INSOMNIA), [[*spoilt, *backfill[300:], tick(LATER + 1)]])
    assert 0 < Worker(model=Publication.decode(published.payload).model).send(cohort()[0])[0].risk < 1


def test_drift_is_reported_when_more_leave_than_predicted_and_not_before():
    chance = np.random.default_rng(0)
    predicted = chance.uniform(0, 0.4, 2000)
    steady, changed = chance.random(2000) < predicted, chance.random(2000) < predicted + 0.2 * (np.arange(2000) > 1000)
    figures = health.figures(list(zip(predicted.tolist(), steady.tolist(), strict=True)))
    assert (
        figures["drift"],
        health.figures(list(zip(predicted.tolist(), changed.tolist(), strict=True)))["drift"],
    ) == (False, True)
    assert figures["auc"] > 0.65
    assert figures["predicted_rate"] == pytest.approx(figures["observed_rate"], abs=0.03)


def test_a_model_for_another_programme_or_a_damaged_one_is_refused(tmp_path):
    model = trained().final_model()
    model.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json") == model
    with pytest.raises(InputError, match="another programme"):
        Worker(programme(modules=6), model)
    for weights in (model.weights[4:], b"\xff" * len(model.weights)):
        with pytest.raises(InputError, match="damaged"):
            Worker(model=msgspec.structs.replace(model, weights=weights))
