"""Good halfspaces with no proof: logistic fits, and line searches on the errors themselves."""

from typing import Any, Self

import attrs
import numpy as np
import scipy
from numpy.typing import NDArray

from lltk import Array

_MOST_CELLS = 2 * 10**9  # of X that one search may visit, over all its passes
_FEWEST_PASSES, _MOST_PASSES = 10, 60  # of a logistic fit over the rows
_MOST_SORTED = 2 * 10**7  # values, over all line searches
_MOST_LINES, _MOST_IDLE = 40, 4  # for each column: lines in all, and in a row with no gain


@attrs.frozen(eq=False)
class MergedRows:
    """Distinct rows, each with its majority label, and the weight by which that label wins.

    `unavoidable` is the weight that every halfspace gets wrong: the minority labels of equal
    rows, and the negative labels of rows of zeros.
    """

    X: Array
    y: Array
    weights: Array
    unavoidable: float

    @classmethod
    def merged(cls, X: Array, y: Array, weights: Array) -> Self:
        """Merge equal rows. Every halfspace's errors fall by the same amount, `unavoidable`."""
        first, group = _groups(X)
        positive = np.bincount(group, weights * (y > 0))
        negative = np.bincount(group, weights * (y < 0))
        live = np.asarray(X.any(axis=1))[first]
        kept = live & (positive != negative)
        lead = (positive - negative)[kept]
        lost = np.where(live, np.minimum(positive, negative), negative)
        return cls(
            X if kept.sum() == len(X) else X[first[kept]],  # no copy if no row is merged
            np.sign(lead),
            np.abs(lead),
            float(lost.sum()),
        )

    def wrong(self, theta: Array) -> NDArray[np.bool_]:
        """Whether θ gets each row wrong."""
        return np.not_equal(self.X @ theta >= 0, self.y > 0)

    def errors(self, theta: Array) -> float:
        """The weight that θ gets wrong, beyond the unavoidable."""
        return float(self.weights[self.wrong(theta)].sum())

    def better(self, theta: Array, other: Array) -> Array:
        """`other` if it makes fewer errors than θ, or else θ."""
        return other if self.errors(other) < self.errors(theta) else theta


def _groups(X: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first row of each group of equal rows, and each row's group.

    Sorting one projection is far cheaper than sorting rows. Rows that project alike and yet
    differ each get a group of their own, which only costs a chance to merge.
    """
    keys = np.einsum("ij,j->i", X, np.random.default_rng(0).standard_normal(X.shape[1]))
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    leader = first[group]
    followers = np.flatnonzero(leader != np.arange(len(X)))
    strangers = followers[(X[followers] != X[leader[followers]]).any(axis=1)]
    leader[strangers] = strangers
    return np.unique(leader, return_inverse=True)


def column_sizes(X: Array) -> Array:
    """Each column's root mean square, or 1 for a column of zeros."""
    sizes = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    return np.where(sizes > 0, sizes, 1.0)


def logistic_fit(
    X: Array, y: Array, weights: Array | float = 1.0, *, penalty: float, least_size: float = 0.0
) -> Array:
    """Logistic regression with no intercept, on columns scaled to unit size.

    Parameters
    ----------
    X, y
        Rows of shape (n, d), and their n labels of ±1.
    weights
        One weight for all rows, or one for each.
    penalty
        The weighted loss is minimised plus penalty·‖θ‖²/2, on the scaled columns.
    least_size
        A column counts as no smaller than this. Otherwise a few rows that happen to be small
        give huge scores on the next ones.

    Returns
    -------
    θ, of shape (d,), for the columns as they were given.
    """
    sizes = np.maximum(column_sizes(X), least_size)
    passes = min(_MOST_PASSES, max(_FEWEST_PASSES, _MOST_CELLS // (2 * X.size)))
    return lbfgs(X, y, weights / len(y), penalty / len(y), sizes, {"maxfun": passes})


def lbfgs(
    X: Array, y: Array, weights: Array | float, penalty: Array | float, sizes: Array, limits: Any
) -> Array:
    """Minimise the weighted logistic loss + Σ penalty·(sizes·θ)²/2, by L-BFGS on sizes·θ.

    `limits` are SciPy's options for when to stop.
    """

    def objective(scaled: Array) -> tuple[float, Array]:
        margins = y * (X @ (scaled / sizes))
        loss = np.sum(weights * np.logaddexp(0.0, -margins)) + (penalty * scaled) @ scaled / 2
        slopes = -weights * y * scipy.special.expit(-margins)
        return float(loss), slopes @ X / sizes + penalty * scaled

    fit = scipy.optimize.minimize(objective, 0 * sizes, jac=True, method="L-BFGS-B", options=limits)
    return fit.x / sizes


def polish(sample: MergedRows, theta: Array) -> Array:
    """Move θ to the best point on one line after another: each axis, and as many random lines."""
    X, (rows, d) = sample.X, sample.X.shape
    rng, scales = np.random.default_rng(0), X.any(axis=0) / column_sizes(X)
    scores, least = X @ theta, sample.errors(theta)
    moved, idle = theta, 0
    for step in range(min(_MOST_LINES * d, _MOST_SORTED // rows, _MOST_CELLS // X.size)):
        if not least or idle >= _MOST_IDLE * d:
            break
        axis = np.arange(d) == step // 2 % d
        direction = (rng.standard_normal(d) if step % 2 else axis) * scales
        slopes = X @ direction
        length, errors = _line_search(sample, scores, slopes)
        idle += 1
        if errors < least:
            moved, scores = moved + length * direction, scores + length * slopes
            least, idle = errors, 0
    return sample.better(sample.better(theta, moved), np.zeros(d))


def _line_search(sample: MergedRows, scores: Array, slopes: Array) -> tuple[float, float]:
    """The t at which scores + t·slopes make the fewest errors, and those errors."""
    moving = np.abs(slopes) > 1e-12 * np.abs(scores)
    if not moving.any():
        return 0.0, np.inf
    crossings = -scores[moving] / slopes[moving]
    order = np.argsort(crossings)
    crossings = crossings[order]
    gains = (sample.weights * sample.y * np.sign(slopes))[moving][order]
    far_left = np.where(moving, slopes < 0, scores >= 0)
    errors = sample.weights[far_left != (sample.y > 0)].sum() - np.cumsum(np.append(0.0, gains))
    reach = 1.0 + np.abs(crossings).max()
    edges = np.concatenate([[crossings[0] - reach], crossings, [crossings[-1] + reach]])
    errors[np.diff(edges) <= 1e-9 * np.abs(edges[1:]) + 1e-12] = np.inf  # no room between the two
    best = int(np.argmin(errors))
    return float(edges[best] + edges[best + 1]) / 2, float(errors[best])
