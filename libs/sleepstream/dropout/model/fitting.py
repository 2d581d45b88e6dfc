"""Everything the online model has learnt, and how a batch changes it."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, Literal

import msgspec
import numpy as np
import numpy.typing as npt

from sleepstream.dropout.features.rows import JOURNEY_FEATURES, FeatureBuilder, Features, Floats, Row
from sleepstream.dropout.model import inputs, roster
from sleepstream.dropout.model.inputs import Columns, Indices, Singles, sigmoid
from sleepstream.dropout.model.outreach import OutreachCounts
from sleepstream.dropout.model.regression import NewtonClassifier
from sleepstream.dropout.model.risk import Model, module_rates, pack, prior_weights
from sleepstream.dropout.upgrades import upgrade_fit

ENOUGH_OF_EACH_OUTCOME = 50
# The precisions of the weights' priors. A higher one takes more evidence to move its weight.
_STEEP_PRECISION = 0.3
_TIMING_PRECISION = 1.5
_STAGE_PRECISION = 8.0
_RANK_PRECISION = 70.0
_HALF_LIFE_EXAMPLES = 50_000
_PEER_HALF_LIFE_USERS = 70
# Made-up ordinary users, which steady a mean that rests on few.
_PEER_PRIOR_USERS = 10
# For each column, over all strata. With every place for a series taken, they still fit one record of the changelog.
_SAMPLED_VALUES = 3800
# A sample keeps taking in new values as if it had seen no more than this, so that it follows a change of users.
_SAMPLE_MEMORY = 5000
_OWN_ARRAYS = "sample", "seen", "peers", "moves"
_NOW, _THEN = 0, 1


class Example(msgspec.Struct, array_like=True, gc=False):
    row: Row
    reached: int = 0
    """The next module that the user completed, or 0."""
    corrected: bool = False
    """It was learnt before as one who left."""
    contact: tuple[float, float, bool] | None = None
    """The days of silence and since the module when the team stepped in, and whether that followed an alert."""
    predicted: float | None = None
    imported: bool = False
    """It comes from a backfill, so it was not seen as a peer when its module was completed."""


class Array(msgspec.Struct, frozen=True):
    shape: tuple[int, ...]
    data: bytes
    kind: Literal["<f8", "<f4"] = "<f8"

    @classmethod
    def of(cls, values: npt.NDArray[Any]) -> "Array":
        kind: Literal["<f8", "<f4"] = "<f4" if values.dtype == np.float32 else "<f8"
        return cls(values.shape, np.asarray(values, kind).tobytes(), kind)

    def values(self) -> npt.NDArray[Any]:
        return np.frombuffer(self.data, self.kind).reshape(self.shape).copy()


class StoredFit(msgspec.Struct, frozen=True):
    FORMAT = 1
    upgrade = staticmethod(upgrade_fit)

    series: list[str]
    users: dict[str, float]
    left: int
    stayed: int
    arrays: dict[str, Array]
    outreach: OutreachCounts


class Fit:
    def __init__(self, builder: FeatureBuilder, stored: StoredFit | None = None) -> None:
        self._builder = builder
        programme = self._programme = builder.programme
        stored = stored or StoredFit([], {}, 0, 0, {}, OutreachCounts())
        self.columns = Columns(builder, stored.series)
        self._users, self._left, self._stayed = stored.users, stored.left, stored.stayed
        self._outreach = stored.outreach
        self._start_arrays()
        self._moves = np.zeros((programme.modules, programme.modules + 1))
        """Fading counts of users by module and next module, 0 being none."""
        if stored.arrays:
            arrays = {name: array.values() for name, array in stored.arrays.items()}
            self._sample, self._seen, self._peers, self._moves = (arrays[name] for name in _OWN_ARRAYS)
            self._regression.weights, self._regression.precision = arrays["weights"], arrays["precision"]
        self._quantiles = _quantiles(self._sample)

    def stored(self) -> StoredFit:
        arrays = dict(zip(_OWN_ARRAYS, (self._sample, self._seen, self._peers, self._moves), strict=True))
        arrays |= {"weights": self._regression.weights, "precision": self._regression.precision}
        encoded = {name: Array.of(array) for name, array in arrays.items()}
        return StoredFit(self.columns.series, self._users, self._left, self._stayed, encoded, self._outreach)

    def meet(self, introductions: Sequence[Sequence[str]]) -> None:
        """Count the users who send a series for the first time, and let series enter or leave."""
        self._users = roster.count_users(self._users, introductions)
        if (chosen := roster.choose(self.columns.series, self._users)) != self.columns.series:
            self._use_series(chosen)

    def see_peers(self, rows: Sequence[Row]) -> None:
        """Take note of users who have just completed a module."""
        features = self._builder.expand(rows, self.columns.series)
        ranks = self._ranks(features, np.ones(len(rows), bool))
        _fade_in(self._peers[_NOW], ranks, inputs.stage_of(features, self._programme)[0])

    def learn(self, examples: Sequence[Example]) -> Floats:
        """Returns for each the chance that the user would have left unaided, which without a contact is 0 or 1."""
        programme = self._programme
        features = self._builder.expand([example.row for example in examples], self.columns.series)
        reached = np.array([example.reached for example in examples])
        corrected, at_module = np.array([example.corrected for example in examples]), features["at_module"] > 0
        ranks = self._ranks(features, ~corrected & (~at_module | [example.imported for example in examples]))
        stage = inputs.stage_of(features, programme)[0]
        own = inputs.beside_peers(ranks, self._peer_means(_THEN)[stage])
        _fade_in(self._peers[_THEN], ranks[at_module & ~corrected], stage[at_module & ~corrected])
        effect = own @ inputs.split_weights(self._regression.weights, programme)[2]
        module = features["module"].astype(np.intp)
        labels = self._labels(examples, features, inputs.waiting_offset(self._usual()[module], effect))
        np.add.at(self._moves[:, 0], module[at_module], (labels - corrected)[at_module])
        np.add.at(self._moves, (module[at_module], reached[at_module]), 1 - labels[at_module])
        self._moves = np.maximum(0.5 ** (len(examples) / _HALF_LIFE_EXAMPLES) * self._moves, 0)

        between_terms = inputs.waiting_terms(features, programme) * ~at_module[:, None]
        module_terms = np.hstack([inputs.module_terms(features, programme), own]) * at_module[:, None]
        offsets = inputs.waiting_offset(self._usual()[module], effect) * ~at_module
        # A correction also takes back the example as it was first learnt.
        rows, taken_back = np.append(np.arange(len(examples)), np.flatnonzero(corrected)), np.ones(corrected.sum())
        self._regression.step(
            np.hstack([between_terms, module_terms])[rows],
            labels=np.append(labels, taken_back),
            weights=np.append(np.ones(len(examples)), -taken_back),
            offsets=offsets[rows],
        )
        self._left += int((reached == 0).sum() - corrected.sum())
        self._stayed += int((reached > 0).sum())
        return labels

    def model(self, *, simulated: bool) -> Model:
        quantiles, peers, weights = pack(self._quantiles), pack(self._peer_means(_NOW)), pack(self._regression.weights)
        leaving, finishing = module_rates(self._moves)
        return Model(
            layout=self._programme.layout,
            version=blake2b(quantiles + peers + weights, digest_size=4).hexdigest(),
            trained=min(self._left, self._stayed) >= ENOUGH_OF_EACH_OUTCOME,
            simulated=simulated,
            series=self.columns.series,
            quantiles=quantiles,
            peers=peers,
            weights=weights,
            leaving=leaving,
            finishing=finishing,
        )

    def _start_arrays(self) -> None:
        """Set all that has a part for each column to what it is before any example."""
        programme, width, stages = self._programme, len(self.columns.names), inputs.stages(self._programme)
        self._sample = np.full((2 * stages, width, _SAMPLED_VALUES // (2 * stages)), np.nan, np.float32)
        """By stratum and column, a random sample of the values, for their quantiles."""
        self._seen = np.zeros((2 * stages, width))
        """How many values that sample was drawn from."""
        self._peers = np.zeros((2, 2, stages, width))
        """A fading count and sum of ranks by stage: of those who complete modules now, and of the examples."""
        regression = self._regression = NewtonClassifier(_RANK_PRECISION, _HALF_LIFE_EXAMPLES)
        regression.add_features([*range(sum(inputs.term_counts(programme))), *self.columns.names])
        waiting, at_module, _ = inputs.split_weights(regression.prior, programme)
        silence, wait, wait_by_stage, intercepts = inputs.split_waiting(waiting, programme)
        # Where users come daily, a few days of silence move the log odds by several units.
        silence[:] = wait_by_stage[:] = _STEEP_PRECISION
        wait[:], intercepts[:-1], intercepts[-1] = _TIMING_PRECISION, _TIMING_PRECISION, _STAGE_PRECISION
        at_module[:-1], at_module[-1] = _STAGE_PRECISION, _TIMING_PRECISION
        regression.weights, regression.precision = prior_weights(programme, self.columns), np.diag(regression.prior)

    def _use_series(self, chosen: list[str]) -> None:
        """Keep what was learnt of the series that stay, which `chosen` lists first."""
        before, sample, seen, peers, old = self.columns, self._sample, self._seen, self._peers, self._regression
        self.columns = Columns(self._builder, chosen)
        self._start_arrays()
        stays = np.isin(before.names, self.columns.names)
        kept = slice(stays.sum())
        self._sample[:, kept], self._seen[:, kept] = sample[:, stays], seen[:, stays]
        self._peers[..., kept] = peers[..., stays]
        terms = np.append(np.ones(sum(inputs.term_counts(self._programme)), bool), stays)
        self._regression.weights[: terms.sum()] = old.weights[terms]
        self._regression.precision[: terms.sum(), : terms.sum()] = old.precision[np.ix_(terms, terms)]
        self._quantiles = _quantiles(self._sample)

    def _labels(self, examples: Sequence[Example], features: Features, offsets: Floats) -> Floats:
        labels = np.array([not example.reached for example in examples], float)
        self._outreach = self._outreach.after(features, labels)
        if rows := [row for row, example in enumerate(examples) if example.contact]:
            silent, waiting, after_alert = np.array([examples[row].contact for row in rows]).T
            then = Features((), features.journey[rows], features.series[rows])
            for name, values in ("days_silent", silent), ("days_since_module", waiting):
                then.journey[:, JOURNEY_FEATURES.index(name)] = values
            weights = inputs.split_weights(self._regression.weights, self._programme)[0]
            chance = sigmoid(inputs.waiting_terms(then, self._programme) @ weights + offsets[rows])
            labels[rows] = self._outreach.unaided(chance, silent, after_alert > 0, labels[rows])
        return labels

    def _ranks(self, features: Features, new: npt.NDArray[np.bool_]) -> Floats:
        """The rows' ranks, after the `new` ones have been added to the sample."""
        values, stratum = self.columns.values(features), inputs.stage_of(features, self._programme)[1]
        chances = np.random.default_rng(int(self._seen.sum())).random(len(values))
        for each in (touched := sorted(set(stratum[new].tolist()))):
            rows = new & (stratum == each)
            _add_to_sample(self._sample[each], self._seen[each], values[rows], chances[rows])
        self._quantiles[touched] = _quantiles(self._sample[touched])
        return inputs.ranks(values, self._quantiles, stratum)

    def _usual(self) -> Floats:
        """By module, the share who leave before the next."""
        return np.array(module_rates(self._moves)[0])

    def _peer_means(self, when: int) -> Floats:
        count, total = self._peers[when]
        means: Floats = total / (count + _PEER_PRIOR_USERS) * self.columns.follow_calendar
        return means


def _add_to_sample(sample: Singles, seen: Floats, values: Singles, chances: Floats) -> None:
    """Reservoir sampling for each column, in place."""
    present = ~np.isnan(values)
    number, size = seen + present.cumsum(axis=0), sample.shape[1]
    places = np.where(number <= size, number - 1, chances[:, None] * np.minimum(number, _SAMPLE_MEMORY))
    rows, columns = np.nonzero(present & (places < size))
    sample[columns, places[rows, columns].astype(np.intp)] = values[rows, columns]
    seen += present.sum(axis=0)


def _quantiles(sample: Singles) -> Singles:
    """By stratum, quantile and column. NaN where the sample is empty."""
    known = (~np.isnan(sample)).sum(axis=2, keepdims=True)
    positions = ((np.arange(inputs.QUANTILES) + 0.5) / inputs.QUANTILES * known).astype(np.intp)
    return np.take_along_axis(np.sort(sample, axis=2), positions, axis=2).transpose(0, 2, 1).copy()


def _fade_in(peers: Floats, ranks: Floats, stage: Indices) -> None:
    members = np.eye(peers.shape[1])[stage].T
    peers *= 0.5 ** (members.sum(axis=1, keepdims=True) / _PEER_HALF_LIFE_USERS)
    peers += members @ ~np.isnan(ranks), members @ np.nan_to_num(ranks)
