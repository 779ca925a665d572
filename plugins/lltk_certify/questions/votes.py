"""A question's hypothesis: a vote of the rarer questions' answers, beside a base of its own.

The learner fits both at once, on the voters and the shared features. Where the voters can express
the question, a few labels show that; where they cannot, the features take over.
"""

from __future__ import annotations

from collections.abc import Mapping

import attrs
import numpy as np
import scipy

from lltk import Array, Context, LltkError, OnlineLearner, Predictor, Representation
from lltk_certify.logistic import newton
from lltk_certify.questions.claims import Indices

_SHARPNESS = 6.0  # the size of score that a prior of N(0, I) expects from the features or a voter
_HINT_SLOPE, _HINT_LEVEL = 4.0, -7.5  # the first log-odds, by a row's standardised hint
_HINT_DOUBT = 0.3  # how far, as a share, the labels are expected to move that slope
_PASSES = 3  # of an online learner over the labels
_INTERCEPT_SPREAD = 0.3  # of the prior of a calibration's intercept
_CANDIDATES = 4  # uncertain rows looked at, for each one that is picked
_MOST_SPREAD = 100  # rows of one batch that are picked to be unlike each other
_NUGGET = 0.05  # the share of a row's variance that no other row's label explains


@attrs.frozen
class _LastIsOffset(Representation):
    """All columns but the last. That is the offset, for a learner that takes one."""

    used: bool

    def __call__(self, X: Array) -> tuple[Array, Array | None]:
        return X[:, :-1], X[:, -1] if self.used else None


def voters_for(name: str, chances: Mapping[str, Array]) -> list[Array]:
    """The chances of a yes by the questions that are rarer than this one.

    If votes went both ways, a question would hear its own mistakes back, and grow sure of them.
    """
    share = chances[name].mean()
    return [chance for chance in chances.values() if chance.mean() < share]


def fitted_scores(
    features: Array, voters: list[Array], hint: Array | None, labels: Array, ctx: Context
) -> Array:
    """The learner's score for each of the n rows.

    Parameters
    ----------
    features
        The shared features, of shape (n, d).
    voters
        Each voter's n chances of a yes.
    hint
        How like the question's wording each row is, if the rows are texts.
    labels
        ±1, 0 for "cannot tell", or NaN.
    """
    start = np.zeros(len(labels))
    if hint is not None and hint.std():
        start = _HINT_SLOPE * (hint - hint.mean()) / hint.std() + _HINT_LEVEL
    told, takes_offset = np.flatnonzero(np.abs(labels) == 1), ctx.learner.takes_offset
    if len(set(labels[told])) < (1 if takes_offset else 2):
        level = np.log((np.sum(labels > 0) + 1) / (np.sum(labels < 0) + 1))
        return np.asarray(start / _SHARPNESS + level)

    X = np.column_stack([features, *voters, np.full(len(labels), 0.5), start])
    X[:, :-1] *= _SHARPNESS
    X[:, -1] = _HINT_DOUBT * (start - start.mean())
    if isinstance(ctx.learner, OnlineLearner):  # one pass would waste labels that were paid for
        told = np.concatenate([ctx.rng.permutation(told) for _ in range(_PASSES)])
    return learner_scores(learner_fit(X, start, told, labels, ctx), X, start, ctx)


def learner_fit(X: Array, start: Array, rows: Indices, labels: Array, ctx: Context) -> Predictor:
    """The learner's fit to these `rows`. It has `start` as its offset, if it takes one."""
    columns = np.column_stack([X[rows], start[rows]])
    return ctx.fit(_LastIsOffset(ctx.learner.takes_offset), columns, labels[rows])


def learner_scores(fit: Predictor, X: Array, start: Array, ctx: Context) -> Array:
    """The scores of such a fit."""
    scores = ctx.predict(fit, np.column_stack([X, start]))
    if not np.isfinite(scores).all():
        raise LltkError(f"{ctx.learner} returned scores that are not finite.")
    return scores


def calibration(scores: Array, labels: Array, slope: float, spread: float) -> tuple[float, float]:
    """The slope and intercept that turn any learner's scores into log-odds (Platt scaling).

    Each score must have been made before its label was known. The slope's prior is normal, with
    this mean and spread.
    """
    told = np.abs(labels) == 1
    signed = np.column_stack([scores[told] * labels[told], labels[told]])
    prior, spreads = np.array([slope, 0.0]), np.array([spread, _INTERCEPT_SPREAD])
    line = prior + spreads * newton(signed * spreads, signed @ prior)[0]
    return max(float(line[0]), 1e-6), float(line[1])


def least_sure(features: Array, odds: Array, rows: Indices, count: int) -> Indices:
    """So many of these rows, with uncertain answers, and unlike each other.

    Each pick lowers the variance of the rows like it, as in a pivoted Cholesky factorisation.
    """
    rows = rows[np.argsort(np.abs(odds[rows]), kind="stable")]
    plain = max(count - _MOST_SPREAD, 0)
    first, rows = rows[:plain], rows[plain:][: _CANDIDATES * (count - plain)]
    units = features[rows] / (np.linalg.norm(features[rows], axis=1, keepdims=True) + 1e-9)
    kernel = units @ units.T + _NUGGET * np.eye(len(rows))
    doubt, variance = scipy.special.expit(-np.abs(odds[rows])) + 1e-9, kernel.diagonal().copy()
    factor, picked = np.zeros((min(count - plain, len(rows)), len(rows))), []
    for step in range(len(factor)):
        picked.append(i := int(np.argmax(doubt * variance)))
        factor[step] = (kernel[i] - factor[:step, i] @ factor[:step]) / np.sqrt(variance[i])
        variance -= factor[step] ** 2
        variance[i] = -1.0
    return np.concatenate([first, rows[picked]])
