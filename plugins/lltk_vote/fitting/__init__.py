"""Halfspaces with the fewest errors. A vote over fixed voters is one, on the voters' signs.

The problem is NP-hard, so every search here stops after a count of steps, never after a time:
the same rows give the same result on a slow machine as on a fast one.
"""

import numpy as np
from numpy.typing import ArrayLike

from lltk import Array, Bracket, LltkError, sign
from lltk_vote.fitting.exact import search_exhaustively, separate
from lltk_vote.fitting.heuristic import MergedRows, logistic_fit, polish

__all__ = ["fewest_errors", "fit_vote", "logistic_fit"]

_FAINT_PENALTY = 1e-3  # it only keeps the weights finite on separable rows
_VOTE_BITS = 40  # in a vote's weights: few enough that their sums are exact, in any order
_START_ROWS = 200  # for each column, the least that the first logistic fit is thinned to


def fewest_errors(X: ArrayLike, y: ArrayLike) -> tuple[Array, Bracket]:
    """Fit the halfspace sign(θ·x) with as few errors as can be found.

    Parameters
    ----------
    X, y
        Rows of shape (n, d), and their n labels of ±1. Add a constant column for an intercept.

    Returns
    -------
    θ, of shape (d,), and bounds on the fewest errors of any halfspace. The upper bound is θ's own
    count, so θ is a true minimiser where the bounds meet.

    Examples
    --------
    >>> fewest_errors([[1, 0], [1, 1], [1, 2]], [1, -1, 1])[1]
    Bracket(lower=1.0, upper=1.0)
    """
    X, y, weights = _checked(X, y, None)
    stride = max(1, len(y) // (_START_ROWS * X.shape[1]))
    start = logistic_fit(X[::stride], y[::stride], penalty=_FAINT_PENALTY)
    if (theta := separate(X, y, start)) is not None:
        return theta, Bracket(0.0, 0.0)
    theta, lower = _search(MergedRows.merged(X, y, weights), exhaustive=True)
    return theta, _bracket(lower, float(weights[sign(X @ theta) != y].sum()))


def fit_vote(
    signs: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, *, exhaustive: bool = True
) -> tuple[Array, Bracket]:
    """Fit the weighted vote of fixed voters with as few errors as can be found.

    Parameters
    ----------
    signs, y
        Each voter's ±1 on each row, of shape (n, k), and the n labels of ±1.
    weights
        The n rows' weights, by default 1.
    exhaustive
        If false, the dearest search is skipped. The bounds then meet less often.

    Returns
    -------
    The k voters' weights, and bounds on the least weight of errors that any vote makes.

    Examples
    --------
    >>> fit_vote([[1, 1], [1, -1], [-1, 1]], [1, 1, -1])[1]
    Bracket(lower=0.0, upper=0.0)
    """
    signs, y, weights = _checked(signs, y, weights)
    if (np.abs(signs) != 1).any():
        raise LltkError("Each voter's sign must be -1 or +1.")
    theta, lower = _search(MergedRows.merged(signs, y, weights), exhaustive)
    grid = 2.0 ** (np.frexp(np.abs(theta).max())[1] - _VOTE_BITS)
    theta = np.round(theta / grid) * grid
    return theta, _bracket(lower, float(weights[sign(signs @ theta) != y].sum()))


def _checked(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array, Array]:
    rows, labels = np.asarray(X, dtype=np.float64), np.asarray(y, dtype=np.float64)
    mass = np.ones(labels.shape) if weights is None else np.asarray(weights, dtype=np.float64)
    if rows.ndim != 2 or not rows.size or not np.isfinite(rows.sum()):
        raise LltkError("The rows must be a matrix of finite numbers, and not empty.")
    if labels.shape != (len(rows),) or (np.abs(labels) != 1).any():
        raise LltkError(f"Each of the {len(rows)} rows needs a label of -1 or +1.")
    if mass.shape != labels.shape or not (np.isfinite(mass) & (mass >= 0)).all():
        raise LltkError(f"Each of the {len(rows)} rows needs a finite weight, 0 or more.")
    return rows, labels, mass


def _search(sample: MergedRows, exhaustive: bool) -> tuple[Array, float]:
    """The best θ of ever dearer searches, and a lower bound on the errors."""
    if not len(sample.y):
        return np.zeros(sample.X.shape[1]), sample.unavoidable
    weights = sample.weights / sample.weights.mean()
    start = logistic_fit(sample.X, sample.y, weights, penalty=_FAINT_PENALTY)
    if (theta := separate(sample.X, sample.y, start)) is not None:
        return theta, sample.unavoidable
    theta = polish(sample, start)
    theta, lower = search_exhaustively(sample, theta) if exhaustive else (theta, 0.0)
    return theta, sample.unavoidable + lower


def _bracket(lower: float, upper: float) -> Bracket:
    """The two bounds, made equal where only the rounding of sums keeps them apart."""
    return Bracket(upper if lower >= upper * (1 - 1e-10) else float(lower), upper)
