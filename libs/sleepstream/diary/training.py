"""Training a diary model, and calibrating it on users that it did not learn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sleepstream.diary.advice.evidence import slope, weigh_advice
from sleepstream.diary.features.inputs import Encoder, View
from sleepstream.diary.features.windows import Array, Diaries, Windows
from sleepstream.diary.model import linear
from sleepstream.diary.model.calibration import Calibration, situations
from sleepstream.diary.model.predictor import Predictor
from sleepstream.diary.model.starter import Starter
from sleepstream.diary.model.trained import DiaryModel, OwnMean, user_buckets
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.nights.clock import DAY_MIN

MIN_RATED_NIGHTS = 20
_FOLDS = 5
# Held-out users usually stop the network long before this.
_MAX_EPOCHS = 30
# The network is used only where it lowers held-out users' error by this many standard errors.
_LUCKY_Z = 2
# Answers that always come together, like sleep time and time in bed, could take large, opposed weights, and one of them
# alone would then have the wrong sense. So one night in this many is learnt with some answers hidden.
_GAPPED_EVERY = 15
_GAP_CHANCE = 0.5
# The other folds help to calibrate, unless the network's own is this large or the linear path no longer speaks for it.
_ENOUGH_TO_CALIBRATE = 10_000
_RULING_SHARE = 0.75

Progress = Callable[[float], None]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The defaults are the model; the rest are its ablations."""

    units: Sequence[int] = (50, 10)
    network_share: float | None = None
    """Its weight against the linear path. None lets held-out users decide."""
    mask: bool = True
    cyclic: bool = True
    z_score: bool = True
    spread_loss: bool = True


def train(
    entries: Iterable[DiaryEntry], *, simulated: bool = False, seed: int = 0, progress: Progress = lambda _: None
) -> DiaryModel:
    """The model counts as simulated if the caller or any entry says so. `progress` gets the share done."""
    diaries = Diaries.from_entries(entries)
    return fit(replace(diaries, simulated=diaries.simulated or simulated), seed=seed, progress=progress)


def fit(
    diaries: Diaries, *, seed: int = 0, architecture: Architecture | None = None, progress: Progress = lambda _: None
) -> DiaryModel:
    diaries = diaries.rated()
    if len(diaries) < MIN_RATED_NIGHTS:
        raise InputError(
            f"Training needs {MIN_RATED_NIGHTS} nights with a `quality`, and these diaries have {len(diaries)}"
        )
    from sleepstream.diary.model.fitting import Examples, fit_network

    # The matrices are too small to gain from threads, which on a busy machine slow them many times over.
    with threadpool_limits(1):
        architecture = architecture or Architecture()
        encoder = Encoder.fit(diaries, cyclic=architecture.cyclic)
        diaries = diaries.asking(encoder.questions)
        if not architecture.z_score:
            encoder = replace(encoder, mean=np.zeros(len(encoder)), scale=np.ones(len(encoder)), limit=DAY_MIN)
        groups, fold = split(diaries, seed)
        ridge = _prepare_ridge(diaries, encoder, fold, seed)
        view_groups = [linear.feature_groups(encoder, view, mask=architecture.mask) for view in View]
        weights, _ = _fit_linear(ridge, view_groups, diaries.quality, fold)
        level_weights, levels = _fit_linear(ridge, [np.where(view_groups[0], -1, 0)] * len(View), diaries.quality, fold)
        del ridge
        progress(0.05)
        network = fit_network(
            Examples(diaries, levels, fold == 0),
            encoder,
            units=architecture.units,
            mask=architecture.mask,
            spread_loss=architecture.spread_loss,
            max_epochs=0 if architecture.network_share == 0 else _MAX_EPOCHS,
            seed=seed,
            progress=lambda share: progress(0.05 + 0.85 * share),
        )
        silent = network.scaled(0)
        shares = np.full((len(View), 2, 1), architecture.network_share)
        if architecture.network_share is None:
            paths = Predictor(encoder, weights[0], silent), Predictor(encoder, level_weights[0], network)
            checked = diaries[fold == 0]
            from_linear, from_network = (_predict_views(path, checked) for path in paths)
            shares = earned_shares(from_linear, from_network, checked.quality, groups[fold == 0])
        blended, network = (1 - shares) * weights + shares * level_weights, network.scaled(shares)

        # Only fold 0 is new to the network. The others are new to their own linear path, and are judged by it alone.
        unseen = [(Predictor(encoder, blended[0], network), diaries[fold == 0])]
        unseen += [(Predictor(encoder, weights[other], silent), diaries[fold == other]) for other in range(1, _FOLDS)]
        own_fold_only = len(unseen[0][1]) >= _ENOUGH_TO_CALIBRATE or shares[:, 0].max() > _RULING_SHARE
        calibrations, errors = _calibrate(unseen[:1] if own_fold_only else unseen)
        evidence = weigh_advice(unseen, diaries)

    users = [diaries.user_ids[place] for place in np.unique(diaries.user)]
    buckets = np.zeros(8 * max(len(users) // 2, 8), bool)
    buckets[user_buckets(users, len(buckets))] = True
    figures: dict[str, Any] = {
        "users": len(users),
        "nights": len(diaries),
        **errors,
        "network_share": {view.name.lower(): round(float(shares[view, 0, 0]), 2) for view in View},
        "advises_on": list(evidence.trust),
    }
    progress(1)
    return DiaryModel(
        Predictor(encoder, blended[-1], network), calibrations, evidence, buckets, diaries.simulated, figures
    )


def split(diaries: Diaries, seed: int) -> tuple[Array, Array]:
    """Each window's group and fold. A group is a user, or a run of nights where there are too few users to hold out."""
    groups = np.unique(diaries.user, return_inverse=True)[1]
    if groups.max() < _FOLDS - 1:
        groups = np.arange(len(diaries)) * 2 * _FOLDS // len(diaries)
    return groups, np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _FOLDS


def _prepare_ridge(diaries: Diaries, encoder: Encoder, fold: Array, seed: int) -> linear.CrossRidge:
    random = np.random.default_rng(seed)

    def features(windows: Windows) -> Array:
        gapped = windows.values[-1, :, ::_GAPPED_EVERY]
        gapped[random.random(gapped.shape) < _GAP_CHANCE] = np.nan
        days, ratings = encoder.encode_windows(windows)
        return np.vstack(
            linear.features(encoder, linear.summarise(days[:-1], ratings[:-1]), days[-1]), dtype=np.float32
        )

    parts = (diaries[fold == number] for number in range(_FOLDS))
    return linear.CrossRidge.prepare([np.hstack([*map(features, part.blocks())]) for part in parts])


def _fit_linear(
    ridge: linear.CrossRidge, view_groups: Sequence[Array], quality: Array, fold: Array
) -> tuple[Array, Array]:
    """Weights as [fold + 1, view, output, feature], and held-out predictions as [view, output, window]."""
    members = [fold == number for number in range(_FOLDS)]
    weights = np.zeros((_FOLDS + 1, len(View), 2, len(ridge.folds[0])))
    held_out = np.zeros((len(View), 2, len(quality)))
    for view, groups in enumerate(view_groups):
        target = quality
        for output in range(2):
            weights[:, view, output] = ridge.fit([target[chosen] for chosen in members], groups)
            for number, chosen in enumerate(members):
                held_out[view, output, chosen] = weights[number, view, output].astype(np.float32) @ ridge.folds[number]
            target = np.abs(target - held_out[view, output])
    return weights, held_out


def _predict_views(predictor: Predictor, diaries: Diaries) -> Array:
    """[view, output, window]."""
    blocks = []
    for windows in diaries.blocks():
        past, night = predictor.read(windows)
        blocks.append([predictor.predict(past, night, view) for view in View])
    return np.concatenate(blocks, -1)


def earned_shares(from_linear: Array, from_network: Array, quality: Array, groups: Array) -> Array:
    """[view, output, 1]: the network's weight in the best blend for held-out users, less what could be luck.

    It is 0 throughout a view in which the best blend does not predict their ratings better beyond chance. The two
    predictions are [view, output, window].
    """
    shares = np.zeros((len(View), 2, 1))
    for view in View:
        target = quality
        for output in range(2):
            base, correction = from_linear[view, output], from_network[view, output] - from_linear[view, output]
            value, z = slope(correction, target - base, groups)
            # These users also chose when training stopped, which flatters the network: hence the wide margin.
            gain = np.square(target - base) - np.square(target - base - np.clip(value, 0, 1) * correction)
            if output == 0 and slope(np.ones_like(gain), gain, groups).z <= _LUCKY_Z:
                break
            shares[view, output] = min(value * (1 - _LUCKY_Z**2 / z**2), 1) if z > _LUCKY_Z else 0
            target = np.abs(target - base - shares[view, output] * correction)
    return shares


def _calibrate(unseen: Sequence[tuple[Predictor, Diaries]]) -> tuple[dict[View, Calibration], dict[str, float]]:
    predicted = np.concatenate([_predict_views(predictor, diaries) for predictor, diaries in unseen], -1)
    quality = np.concatenate([diaries.quality for _, diaries in unseen])
    situation = np.concatenate([situations(diaries.ratings[:-1]) for _, diaries in unseen])
    calibrations = {
        view: Calibration.fit(predicted[view], situation, quality) for view in (View.FORECAST, View.ESTIMATE)
    }
    guesses = {"forecast": predicted[View.FORECAST, 0], "estimate": predicted[View.ESTIMATE, 0]}
    for name, baseline in (("starter", Starter.shipped()), ("own_mean", OwnMean())):
        blocks = (windows for _, diaries in unseen for windows in diaries.blocks())
        guesses[name] = np.concatenate([baseline.predict(windows).forecast.value for windows in blocks])
    return calibrations, {
        f"{name}_mse": round(float(np.square(guess - quality).mean()), 4) for name, guess in guesses.items()
    }
