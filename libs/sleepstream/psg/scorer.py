"""From features and a few labels, or none, to a hypnogram."""

from dataclasses import dataclass, field

import numpy as np

from sleepstream.errors import InputError
from sleepstream.psg.classifier import balanced, embed, predict, softmax, train
from sleepstream.psg.cohort import CohortModel
from sleepstream.psg.features import Features
from sleepstream.psg.fitted import Fitted, spaced
from sleepstream.psg.hypnogram import Hypnogram
from sleepstream.psg.physiology import physiology_prior
from sleepstream.psg.quality import believable
from sleepstream.psg.scaling import filled, scale
from sleepstream.psg.sequence import apply_rules, smooth, usual_transitions
from sleepstream.psg.species import PRESETS, Floats, Labels, Mask, RuleSettings, check_labels
from sleepstream.psg.suggestions import suggest
from sleepstream.psg.yasa_prior import yasa_prior

_UNLABELLED, _ARTEFACT = -1, -2
_ENOUGH_LABELS = 6
"""Of a stage, for the prior's guesses of that stage to leave the training set."""
_GUESSED_EPOCHS = 800
_MAX_EXAMPLES = 6000
P = dict(gw=60, a=0.2, a0=0.2, pin=0.8, T0=0.7, rounds=1, pw=1, beta=0.1, g0=0.5, g1=0.5, yc=0.4, bal=1)


@dataclass(frozen=True)
class Scorer:
    """
    >>> from sleepstream.psg.features import extract_features
    >>> from sleepstream.psg.recording import Epochs
    >>> from sleepstream.psg.simulate import simulate_recording
    >>> features = extract_features(Epochs(simulate_recording("mouse", hours=1).recording, "mouse"))
    >>> hypnogram = Scorer().score(features, labels={0: "W", 1: "?"})
    >>> len(hypnogram), hypnogram.stages[:3].tolist()
    (900, ['W', '?', 'W'])
    """

    rules: RuleSettings = field(default_factory=RuleSettings)
    cohort: CohortModel | None = None

    def score(self, features: Features, labels: Labels | None = None) -> Hypnogram:
        """Score a whole recording. `InputError` says why, if no epoch can be scored."""
        self.check_fit(features)
        hypnogram, note = self.score_or_explain(features, labels or {}, Fitted())
        if note:
            raise InputError(f"No epoch can be scored: {note}")
        return hypnogram

    def check_fit(self, features: Features) -> None:
        if self.cohort and (why := self.cohort.misfit(features)):
            raise InputError(f"The model does not fit this recording: {why}")

    def score_or_explain(
        self, features: Features, labels: Labels, fitted: Fitted, first_epoch: int = 0
    ) -> tuple[Hypnogram, str | None]:
        """The hypnogram, and the reason if no epoch could be scored.

        An empty `fitted` is filled. A filled one scores a stretch from `first_epoch` on as part of its recording.
        """
        check_labels(labels, features.species)
        preset, rules = PRESETS[features.species], self.rules.for_species(features.species)
        whole, given = not fitted, np.full(len(features), _UNLABELLED)
        for epoch, stage in labels.items():
            if 0 <= epoch < len(features):
                given[epoch] = _ARTEFACT if stage == "?" else preset.stages.index(stage)
        usable, scorable = believable(features, fitted)
        scorable &= given != _ARTEFACT
        usable.values[~scorable] = np.nan
        chain = _Chain(given, scorable, usual_transitions(preset, rules, features.epoch_s))
        odds, model, note = np.zeros((len(features), len(preset.stages))), "none", None
        if not scorable.any():
            note = "every one is flat, clipped, missing or noise"
        else:
            names, scaled = scale(usable, fitted)
            model, prior = self._prior(usable, names, scaled, fitted, first_epoch)
            if prior is None and "weights" not in fitted and len(set(given[scorable & (given >= 0)])) < 2:
                note = "without an EEG waveform, scoring needs labels of two stages or more, or a cohort model"
                scorable[:] = False
            else:
                odds = _learn(embed(filled(names, scaled), fitted), prior, chain, fitted)
        if note and whole:
            fitted.clear()
        fixed = given >= 0
        power = fitted.get("calibration", 1)
        probabilities = softmax(power * np.log(chain.smooth(odds) + 1e-300))
        probabilities[fixed] = np.eye(len(preset.stages))[given[fixed]]
        probabilities[~(scorable | fixed)] = 0
        best = apply_rules(probabilities, fixed, scorable | fixed, preset, rules, features.epoch_s)
        rounded = probabilities.round(4)
        hypnogram = Hypnogram(
            np.where(scorable | fixed, np.array(preset.stages)[best], "?"),
            features.epoch_s,
            features.started_at,
            confidence=np.where(given == _ARTEFACT, 1.0, rounded[np.arange(len(best)), best]),
            probabilities=dict(zip(preset.stages, rounded.T, strict=True)),
            labelled=given != _UNLABELLED,
            suggested=suggest(probabilities, scorable & ~fixed, given) if whole else [],
            spectrum=features.spectrum,
            model=model,
        )
        return hypnogram, note

    def _prior(
        self, features: Features, names: list[str], scaled: Floats, fitted: Fitted, first_epoch: int
    ) -> tuple[str, Floats | None]:
        human = features.species == "human"
        odds = yasa_prior(features, fitted, first_epoch) if human else physiology_prior(features, fitted)
        if self.cohort:
            return self.cohort.version, self.cohort.odds(names, scaled) + (0 if odds is None else P["yc"] * odds)
        return "none" if odds is None else "yasa" if human else "physiology", odds


@dataclass(frozen=True)
class _Chain:
    """The hidden Markov model of one recording, held to its labels."""

    given: np.ndarray
    scorable: Mask
    transitions: Floats

    def smooth(self, odds: Floats) -> Floats:
        likelihoods = softmax(np.where(self.scorable[:, None], odds, 0))
        fixed = self.given >= 0
        likelihoods[fixed] = np.eye(odds.shape[1])[self.given[fixed]]
        return smooth(likelihoods, self.transitions)


def _learn(points: Floats, prior: Floats | None, chain: _Chain, fitted: Fitted) -> Floats:
    """Each epoch's log odds from the recording's own classifier, which is trained unless `fitted` holds it."""
    offsets = np.zeros((len(points), len(chain.transitions)), np.float32)
    if prior is not None:
        offsets += prior - prior.mean(axis=1, keepdims=True)
        offsets[~chain.scorable] = 0
        points = np.hstack([points, offsets * fitted.once("prior.weight", lambda: [P["pin"] / (offsets.std() + 1e-3)])])
        offsets *= P["a"]
    if "weights" in fitted:
        return offsets + predict(points, fitted) + fitted["shares"]
    labelled = np.flatnonzero((chain.given >= 0) & chain.scorable)
    counts = np.bincount(chain.given[labelled], minlength=offsets.shape[1])
    # Rare stages first, so that they are among the landmarks and stay in a thinned set.
    keys = np.random.default_rng(0).random(len(labelled)) * counts[chain.given[labelled]]
    labelled = labelled[np.argsort(keys)[:_MAX_EXAMPLES]]
    rows, targets = labelled, np.eye(len(counts))[chain.given[labelled]]
    lacking = (1 - counts / _ENOUGH_LABELS).clip(0)
    odds = None if prior is None or not lacking.any() else P["T0"] * prior
    for _ in range(1 if odds is None else P["rounds"]):
        if odds is not None:
            # Self-training: the prior's guesses stand in for the labels that a stage lacks.
            guessed = np.flatnonzero(chain.scorable & (chain.given < 0))
            guessed = np.random.default_rng(0).permutation(guessed[spaced(len(guessed), _GUESSED_EPOCHS)])
            guesses = softmax(P["pw"] * np.log(chain.smooth(odds)[guessed] + 1e-300))
            worth = _ENOUGH_LABELS + (P["gw"] - _ENOUGH_LABELS) * lacking.min() ** 2
            guesses *= lacking * np.minimum(1, worth / (guesses.sum(axis=0) + 1e-9))
            rows = np.r_[labelled, guessed]
            targets = np.vstack([targets[: len(labelled)], guesses])
        model = train(points, rows, balanced(targets), offsets)
        own = offsets + predict(points, model)
        # The classifier takes all stages to be equally common; their share of the recording corrects that.
        shares = (1 if prior is None else 1 - (1 - P["beta"]) * lacking.mean()) * np.log(
            chain.smooth(own)[chain.scorable].mean(axis=0) + 0.01
        )
        odds = own + shares
    fitted |= model
    fitted.once("shares", lambda: shares)
    fitted.once("calibration", lambda: [P["g0"] + (P["g1"] - P["g0"]) * min(1, counts.mean() / 40)])
    return odds
