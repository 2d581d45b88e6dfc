"""The classifier: kernel logistic regression on an epoch and its neighbours, started from a prior's log odds."""

import numpy as np

from sleepstream.psg.fitted import Fitted, spaced
from sleepstream.psg.species import Floats, Ints

_COMPONENTS = 32
_CONTEXT_COMPONENTS = 8
_CONTEXT_WEIGHT = 0.25
_LANDMARKS = 300
_PENALTY = 2.0
_ROWS_AT_ONCE = 8192


def embed(scaled: Floats, fitted: Fitted) -> Floats:
    """The leading principal components of each epoch, half whitened, and the first few of both its neighbours."""

    def axes() -> Floats:
        rows = scaled[spaced(len(scaled), 5000)]
        variances, vectors = np.linalg.eigh((rows.T @ rows).astype(float) / len(rows))
        spreads = np.sqrt(np.maximum(variances[::-1][:_COMPONENTS], 1e-3))
        return np.asarray(vectors[:, ::-1][:, :_COMPONENTS] * np.sqrt(10 / spreads.sum() / spreads))

    own = scaled @ fitted.once("axes", axes)
    leading = _CONTEXT_WEIGHT * own[:, :_CONTEXT_COMPONENTS]
    return np.hstack([own, np.vstack([leading[:1], leading[:-1]]), np.vstack([leading[1:], leading[-1:]])])


def train(points: Floats, rows: Ints, targets: Floats, offsets: Floats) -> Fitted:
    """Fit the given rows, whose `targets` sum to each row's weight. The first rows are preferred as landmarks."""
    model = Fitted()
    landmarks = model.once("landmarks", lambda: points[rows[:_LANDMARKS]])
    model.once("width", lambda: [np.einsum("ij,ij", points, points) / len(points) + 1e-3])
    similarities = _kernel(points[rows], model)
    # In this basis, a plain penalty on the weights is the kernel's own norm.
    root = np.linalg.cholesky(similarities[: len(landmarks)].astype(float) + 0.05 * np.eye(len(landmarks)))
    basis = np.linalg.inv(root).T.astype(np.float32)
    model.once("weights", lambda: basis @ fit_logistic(similarities @ basis, targets, offsets[rows], _PENALTY))
    return model


def predict(points: Floats, model: Fitted) -> Floats:
    """Log odds by stage, to add to the offsets."""
    blocks = (points[first : first + _ROWS_AT_ONCE] for first in range(0, len(points), _ROWS_AT_ONCE))
    return np.vstack([_kernel(block, model) @ model["weights"] for block in blocks])


def balanced(targets: Floats) -> Floats:
    """Weigh stages alike: a scorer's few labels say nothing about how common each is."""
    totals = targets.sum(axis=0) + 1
    return np.asarray(targets * (totals.mean() / totals))


def _kernel(points: Floats, model: Fitted) -> Floats:
    """Linear, constant and Gaussian parts."""
    landmarks = model["landmarks"]
    products = points @ landmarks.T
    distances = (points * points).sum(axis=1)[:, None] + (landmarks * landmarks).sum(axis=1) - 2 * products
    return np.asarray(0.5 * products + 4.5 + 30 * np.exp(distances * (-1 / model["width"])))


def softmax(scores: Floats) -> Floats:
    """Over each row."""
    # NumPy reduces a few long rows far faster than many short ones.
    columns = np.ascontiguousarray(scores.T)
    odds = np.exp(columns - columns.max(axis=0))
    return np.asarray((odds / odds.sum(axis=0)).T)


def fit_logistic(inputs: Floats, targets: Floats, offsets: Floats, penalty: float, steps: int = 30) -> Floats:
    """The weights that minimise the cross-entropy of `offsets + inputs @ weights` plus `penalty / 2` of their squares.

    A row of `targets` sums to that row's weight. Böhning's bound on the curvature is inverted once, so that each
    accelerated step costs two matrix products: milliseconds, where importing scikit-learn takes a second.
    """
    goal, offsets = (np.ascontiguousarray(array.T, np.float32) for array in (targets, offsets))
    mass = goal.sum(axis=0)
    rooted = inputs * np.sqrt(mass / 2)[:, None]
    inverse = np.linalg.inv((rooted.T @ rooted).astype(float) + penalty * np.eye(inputs.shape[1])).astype(np.float32)
    weights = ahead = np.zeros((len(goal), inputs.shape[1]), np.float32)
    for step in range(steps):
        predicted = softmax((offsets + ahead @ inputs.T).T).T
        following = ahead + ((goal - predicted * mass) @ inputs - penalty * ahead) @ inverse
        weights, ahead = following, following + step / (step + 3) * (following - weights)
    return weights.T
