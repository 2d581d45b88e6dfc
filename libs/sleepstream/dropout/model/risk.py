"""The model as data, and the risks that it gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import numpy as np
import numpy.typing as npt

from sleepstream.dropout.features.rows import FeatureBuilder, Floats, Row
from sleepstream.dropout.model import inputs
from sleepstream.dropout.model.inputs import Columns, logit, sigmoid
from sleepstream.dropout.model.reasons import Explainer
from sleepstream.dropout.upgrades import upgrade_model
from sleepstream.errors import InputError
from sleepstream.files.output import replacing
from sleepstream.files.text import read_text
from sleepstream.programme import Programme
from sleepstream.programme.types import EventType

INACTIVITY_RULE = "inactivity-rule"
# Before anything is learnt: half of those who start do not finish, and the odds grow with each fifth of the silence.
_PRIOR_DROPOUT = 0.5
_PRIOR_SILENCE = (0.0, 0.3, 0.8, 1.0, 1.0)
_PRIOR_RANKS = {"last_module_days": 0.1, "modules_skipped": 0.1, "contact_days": -0.1, "days_since_contact_sum": 0.1}
# Users who do more, and did it lately, stay. Their series share this weight, as they mostly say the same.
_PRIOR_ACTIVITY, _FEWEST_SHARING = {"count": -0.3, "days_since": 0.3}, 8
# How much of a user's excess risk at the next module lasts to later ones.
_PERSISTENCE = 0.8
# Whoever comes back from a long silence is still likelier than others to leave at a later module.
_LASTING_SHARE_OF_TIMING = 0.5
# Made-up users, which steady the rates of all modules together and of each one.
_SHARED_PRIOR_USERS, _MODULE_PRIOR_USERS = 20, 10


class Model(msgspec.Struct, kw_only=True, frozen=True):
    """Arrays are little-endian 32-bit floats, row by row, with a column for each of `Columns.names`."""

    FORMAT = 1
    upgrade = staticmethod(lambda _, record: upgrade_model(record))

    format: Literal[2] = 2
    layout: str
    version: str
    trained: bool
    """It has seen enough of both outcomes to raise alerts."""
    simulated: bool = False
    series: list[str]
    quantiles: bytes
    """By stratum and quantile."""
    peers: bytes
    """By stage, the mean rank of those who have lately completed that module."""
    weights: bytes
    """In the order of `inputs.split_weights`."""
    leaving: list[float]
    """By module, the share who leave before the next."""
    finishing: list[float]
    """By module, the share who finish of those who do reach another."""

    @classmethod
    def untrained(cls, programme: Programme) -> Self:
        columns, stages = Columns(FeatureBuilder(programme), []), inputs.stages(programme)
        leaving, finishing = module_rates(np.zeros((programme.modules, programme.modules + 1)))
        return cls(
            layout=programme.layout,
            version="untrained",
            trained=False,
            series=[],
            quantiles=pack(np.full((2 * stages, inputs.QUANTILES, len(columns.names)), np.nan)),
            peers=pack(np.zeros((stages, len(columns.names)))),
            weights=pack(prior_weights(programme, columns)),
            leaving=leaving,
            finishing=finishing,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return msgspec.convert(upgrade_model(msgspec.json.decode(read_text(path), type=dict)), cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{path.name} is not a model saved by `dropout replay --save-model`: {error}") from None

    def save(self, path: Path | str) -> None:
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(msgspec.json.encode(self))


class Prediction(msgspec.Struct, gc=False):
    leaving: float
    """The chance of leaving before the next module."""
    risk: float
    """The chance of never finishing."""
    urgent_risk: float
    """The same, leaving out what the present silence says about later modules."""
    usual: float
    """The risk of peers who have just completed that module."""
    stayers_back: float
    """The share who are back, of the peers who fell silent at the same point and can be expected to stay."""
    reasons: list[str]


class Predictor:
    def __init__(self, model: Model, builder: FeatureBuilder) -> None:
        programme = builder.programme
        if model.layout != programme.layout:
            raise InputError(
                "The model was learnt for another programme: modules, dropout_after_days, window_days, "
                "rolling_windows and interactions must be the same."
            )
        self.model = model
        self.name = model.version if model.trained else INACTIVITY_RULE
        self._builder, self._columns = builder, Columns(builder, model.series)
        width, stages = len(self._columns.names), inputs.stages(programme)
        try:
            self._quantiles = _unpack(model.quantiles, 2 * stages, inputs.QUANTILES, width)
            self._peers = _unpack(model.peers, stages, width)
            weights = _unpack(model.weights, sum(inputs.term_counts(programme)) + width).astype(float)
            self._rates = np.array([model.leaving, model.finishing]).reshape(2, programme.modules)
        except ValueError:
            raise InputError("The model is damaged: its arrays have the wrong size.") from None
        finite = np.isfinite(self._peers).all() and np.isfinite(weights).all()
        if not (finite and ((self._rates > 0) & (self._rates <= 1)).all()):
            raise InputError("The model is damaged: it holds numbers that are out of range.")
        self._waiting_weights, self._module_weights, self._rank_weights = inputs.split_weights(weights, programme)
        self._explainer = Explainer(programme, self._columns)

    def predict(self, rows: Sequence[Row], peers_back: Sequence[float], *, explain: bool = True) -> list[Prediction]:
        """A prediction for each row, which is the same whichever rows come with it.

        `peers_back` is the share who have come back, of those who fell silent at the same point.
        """
        if not rows:
            return []
        programme = self._builder.programme
        features = self._builder.expand(rows, self.model.series)
        stage, stratum = inputs.stage_of(features, programme)
        ranks = inputs.ranks(self._columns.values(features), self._quantiles, stratum)
        own = inputs.beside_peers(ranks, self._peers[stage])
        effects = own * self._rank_weights
        effect, at_module = effects.sum(axis=1), features["at_module"] > 0
        usual, finishing = self._rates[:, np.minimum(features["module"], programme.modules - 1).astype(np.intp)]

        own_logits = np.where(at_module, self._module_weights[stage] + self._module_weights[-1], logit(usual)) + effect
        waiting = inputs.waiting_terms(features, programme) * self._waiting_weights
        timing = np.where(at_module, 0, inputs.waiting_offset(usual, effect) + waiting.sum(axis=1) - own_logits)
        # Being absent says little until nearly all who will stay are back.
        stayers_back = np.minimum(1, np.array(peers_back) / (1 - usual + 1e-9))
        timing *= stayers_back**2
        leaving = sigmoid(own_logits + timing)
        excess = sigmoid(own_logits + np.outer([_LASTING_SHARE_OF_TIMING, 0], np.maximum(timing, 0))) / usual
        risks = 1 - (1 - leaving) * finishing ** (excess**_PERSISTENCE)

        figures = np.array([leaving, *risks, 1 - (1 - usual) * finishing, stayers_back]).round(6).tolist()
        reasons: list[list[str]] = [[]] * len(rows)
        if explain:  # A reason must hold both among all users and among recent peers.
            reasons = self._explainer.reasons(features, np.where(own * ranks > 0, ranks, 0), effects, waiting)
        return list(map(Prediction, *figures, reasons))


def prior_weights(programme: Programme, columns: Columns) -> Floats:
    """The weights before any example."""
    weights = np.zeros(sum(inputs.term_counts(programme)) + len(columns.names))
    waiting, at_module, ranks = inputs.split_weights(weights, programme)
    leaving = _prior_leaving(programme.modules)
    waiting[: inputs.SILENCE_STEPS] = _PRIOR_SILENCE
    at_module[-1] = np.log(leaving / (1 - leaving))
    own = [name for name in columns.series if programme.types.get(name.partition("[")[0], EventType()).actor == "user"]
    share = 1 / max(len(own), _FEWEST_SHARING)
    activity = {f"{name}.{figure}": share * weight for name in own for figure, weight in _PRIOR_ACTIVITY.items()}
    ranks[:] = [_PRIOR_RANKS.get(name) or activity.get(name, 0) for name in columns.names]
    return weights


def module_rates(moves: Floats) -> tuple[list[float], list[float]]:
    """`Model.leaving` and `Model.finishing` from counts of users by module and next module, 0 being none.

    A module with few users borrows from the others; less so from the first, where far more leave. Whoever would skip
    the last module has no later one to reach, so there the borrowed rate of leaving includes that of skipping.
    """
    modules = len(moves)
    weight = np.minimum(1, 0.2 * np.arange(modules) ** 3)
    users = weight @ moves.sum(axis=1) + _SHARED_PRIOR_USERS
    shared = (weight @ moves[:, 0] + _SHARED_PRIOR_USERS * _prior_leaving(modules)) / users
    earlier, went_on = weight[:-1], moves[:-1, 1:]
    skipping = earlier @ np.triu(went_on, 1).sum(axis=1) / (earlier @ went_on.sum(axis=1) + _SHARED_PRIOR_USERS)
    leaving, finishing, finish_from = np.empty(modules), np.empty(modules), np.ones(modules + 1)
    for module in reversed(range(modules)):
        counts, borrowed = moves[module].copy(), shared + (1 - shared) * skipping * (module == modules - 1)
        counts[[0, module + 1]] += _MODULE_PRIOR_USERS * borrowed, _MODULE_PRIOR_USERS * (1 - borrowed)
        leaving[module] = counts[0] / counts.sum()
        finishing[module] = counts[1:] @ finish_from[1:] / counts[1:].sum()
        finish_from[module] = (1 - leaving[module]) * finishing[module]
    return leaving.tolist(), np.clip(finishing, 1e-9, 1).tolist()


def pack(array: npt.NDArray[Any]) -> bytes:
    return array.astype("<f4").tobytes()


def _unpack(data: bytes, *shape: int) -> npt.NDArray[np.float32]:
    return np.frombuffer(data, "<f4").reshape(shape)


def _prior_leaving(modules: int) -> float:
    return float(1 - (1 - _PRIOR_DROPOUT) ** (1 / max(1, modules - 1)))
