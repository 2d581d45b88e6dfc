"""The batch models and their grids. Each gives one column of predictions for every point of its grid."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import LinearSVC, LinearSVR

from sleepstream.dropout.features import Floats

_L1_STRENGTHS = (0.01, 0.03, 0.1, 0.5)
_L2_STRENGTHS = (0.001, 0.01, 0.1)
_SVM_COSTS = (0.03, 0.3)
_SVM_LANDMARKS = 100
_LEAVES = (4, 12)
_TREES = (30, 60, 120)


class Learner(NamedTuple):
    grid: list[dict[str, float]]
    predict: Callable[[Floats, Floats, Floats, bool], Floats]
    """From training rows, their outcomes, test rows and whether the outcome is continuous."""


def boosted_trees(train: Floats, outcome: Floats, *, continuous: bool, leaves: int, trees: int) -> Any:
    settings = {
        "objective": "regression" if continuous else "binary",
        "num_leaves": leaves,
        "learning_rate": 0.06,
        "feature_fraction": 0.3,
        "min_data_in_leaf": min(30, max(3, len(train) // 20)),
        "lambda_l2": 10,
        "max_bin": 63,
        "num_threads": 1,
        "force_col_wise": True,
        "verbose": -1,
    }
    return lightgbm.train(settings, lightgbm.Dataset(train, outcome, params=settings), trees)


def _trees(train: Floats, outcome: Floats, test: Floats, continuous: bool) -> Floats:
    forests = [boosted_trees(train, outcome, continuous=continuous, leaves=n, trees=max(_TREES)) for n in _LEAVES]
    # Fewer trees are a prefix of more.
    return np.column_stack([forest.predict(test, num_iteration=n, num_threads=1) for forest in forests for n in _TREES])


def _l1(train: Floats, outcome: Floats, test: Floats, continuous: bool) -> Floats:
    if continuous:
        models = [Lasso(outcome.std() / (c * len(train)) + 1e-12, tol=1e-3) for c in _L1_STRENGTHS]
    else:
        options = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 10, "tol": 1e-2, "random_state": 0}
        models = [LogisticRegression(C=c, **options) for c in _L1_STRENGTHS]
    return _fit_each(models, train, outcome, test)


def _l2(train: Floats, outcome: Floats, test: Floats, continuous: bool) -> Floats:
    models = [Ridge(1 / c) if continuous else LogisticRegression(C=c, tol=1e-3) for c in _L2_STRENGTHS]
    return _fit_each(models, train, outcome, test)


def _svm(train: Floats, outcome: Floats, test: Floats, continuous: bool) -> Floats:
    """A radial kernel through Nyström's approximation, whose cost is linear in the number of users."""
    kernel = Nystroem(gamma=0.5 / train.shape[1], n_components=min(_SVM_LANDMARKS, len(train)), random_state=0)
    train, test = kernel.fit_transform(train), kernel.transform(test)
    if not continuous:
        return _fit_each([LinearSVC(C=c, dual=False, tol=1e-2) for c in _SVM_COSTS], train, outcome, test)
    mean, sd = outcome.mean(), outcome.std() or 1
    models = [LinearSVR(C=10 * c, epsilon=0.1, random_state=0) for c in _SVM_COSTS]
    scaled: Floats = mean + sd * _fit_each(models, train, (outcome - mean) / sd, test)
    return scaled


def _fit_each(models: list[Any], train: Floats, outcome: Floats, test: Floats) -> Floats:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [model.fit(train, outcome) for model in models]
    return np.column_stack([getattr(model, "decision_function", model.predict)(test) for model in fitted])


BOOSTED_TREES = "boosted trees"
LEARNERS = {
    "L1 regression": Learner([{"C": c} for c in _L1_STRENGTHS], _l1),
    "L2 regression": Learner([{"C": c} for c in _L2_STRENGTHS], _l2),
    "SVM": Learner([{"C": c} for c in _SVM_COSTS], _svm),
    BOOSTED_TREES: Learner([{"leaves": leaves, "trees": trees} for leaves in _LEAVES for trees in _TREES], _trees),
}
