"""Scale features without looking ahead, and without ever moving a stored predictor's inputs.

Two scales do that. Each column's *anchor* is set once, by the first visit in which it varies, and
gives the rows that meta-updaters see. The *running* moments of those rows give the representation
that a new task starts from, and keeps.
"""

from __future__ import annotations

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import LARGEST, Array
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

FENCE = 100.0
"""A value this many times the usual range beyond it is taken for an error, and put at its edge."""
_FARTHEST = 1e30  # in anchored units, which a first visit of tiny values can make tiny too
_ROUNDING = 1e-12  # a relative difference this small is no variation
_BULK = (0.1, 0.9)  # a visit's values between these quantiles are never outliers
_LEAST_SPREAD = 0.25  # of the range, as a value that is rare now may be common later


@state_type("lltk.Anchor")
@attrs.frozen(eq=False)
class Anchor:
    """Each column's fixed `centre` (NaN until seen) and `factor` (0 until it varies).

    `low` and `high` span the values so far.
    """

    centre: Array
    factor: Array
    low: Array
    high: Array

    @classmethod
    def empty(cls, d: int) -> Anchor:
        return cls(np.full(d, np.nan), np.zeros(d), np.full(d, np.inf), np.full(d, -np.inf))

    def updated(self, X: Array) -> Anchor:
        """The anchor after a visit with these rows."""
        low, high, ordinary = _ranges(X, self.low, self.high)
        if ordinary:
            return Anchor(self.centre, self.factor, low, high)
        parts = np.array([self.centre, self.factor, self.low, self.high])
        seen = ~np.isnan(X).all(axis=0)
        parts[:, seen] = _settled(X[:, seen], *parts[:, seen])
        return Anchor(*(part.copy() for part in parts))

    def outliers(self, X: Array) -> NDArray[np.bool_]:
        """Which of these values lie beyond the fence."""
        return _beyond(X, self.low, self.high)

    def rows(self, X: Array) -> Array:
        """A constant 1, then the anchored columns. A missing value sits at the centre."""
        return _anchored(X, self.centre, self.factor, self.low, self.high)


def _settled(X: Array, centre: Array, factor: Array, low: Array, high: Array) -> list[Array]:
    """An anchor's parts after rows with a first value, a first variation or an outlier."""
    # Most of a visit's rows count as usual, so a task may sit far from all earlier ones.
    bulk = np.nanquantile(X, _BULK, axis=0, method="nearest")
    low, high = np.minimum(low, bulk[0]), np.maximum(high, bulk[1])
    # An outlier doubles the range, so values that keep coming are soon believed.
    X = np.where(_beyond(X, low, high), np.clip(X, 2 * low - high, 2 * high - low), X)
    low, high = np.minimum(low, np.nanmin(X, axis=0)), np.maximum(high, np.nanmax(X, axis=0))

    varies = high - low > _ROUNDING * np.maximum(np.abs(low), np.abs(high))
    centre = np.where(np.isnan(centre), np.where(varies, np.nanmean(X, axis=0), low), centre)
    spread = np.sqrt(np.nanmean(np.square(X - centre), axis=0))
    spread = np.maximum(spread, (high - low) * _LEAST_SPREAD)
    settles = varies & (factor == 0) & (spread > 1 / LARGEST)
    return [centre, np.divide(1, spread, out=factor, where=settles), low, high]


def _beyond(X: Array, low: Array, high: Array) -> NDArray[np.bool_]:
    margin = FENCE * np.maximum(high - low, 0.0)
    return (margin > 0) & ((low - margin > X) | (high + margin < X))


@kernel
def _ranges(X: Array, low: Array, high: Array) -> tuple[Array, Array, bool]:
    """The ranges with these rows, and whether all are within the fences of the old ranges."""
    new_low, new_high = low.copy(), high.copy()
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            new_low[j] = X[i, j] if X[i, j] < new_low[j] else new_low[j]
            new_high[j] = X[i, j] if X[i, j] > new_high[j] else new_high[j]
    ordinary = True
    for j in range(len(low)):
        margin = FENCE * (high[j] - low[j]) if high[j] > low[j] else 0.0
        ordinary &= low[j] - margin <= new_low[j] and new_high[j] <= high[j] + margin
    return new_low, new_high, ordinary


@kernel
def _anchored(X: Array, centre: Array, factor: Array, low: Array, high: Array) -> Array:
    rows = np.empty((X.shape[0], X.shape[1] + 1))
    for i in range(X.shape[0]):
        rows[i, 0] = 1.0
        for j in range(X.shape[1]):
            x, margin = X[i, j], FENCE * (high[j] - low[j])
            x = low[j] if x < low[j] - margin else high[j] if x > high[j] + margin else x
            x = (x - centre[j]) * factor[j] if factor[j] > 0 and x == x else 0.0
            rows[i, j + 1] = min(max(x, -_FARTHEST), _FARTHEST)
    return rows


@state_type("lltk.Moments")
@attrs.frozen(eq=False)
class Moments:
    """The count, mean and summed squared deviations of each column of the rows so far."""

    count: int
    mean: Array
    squares: Array

    @classmethod
    def empty(cls, d: int) -> Moments:
        return cls(0, np.zeros(d), np.zeros(d))

    def updated(self, rows: Array) -> Moments:
        """The moments with these rows too."""
        return Moments(self.count + len(rows), *_merged(rows, self.count, self.mean, self.squares))

    def standardiser(self) -> tuple[Array, Array]:
        """The centre and factor that give each column mean 0 and variance 1, bar the constant."""
        return _standardiser(self.count, self.mean, self.squares)


@kernel
def _merged(rows: Array, count: int, mean: Array, squares: Array) -> tuple[Array, Array]:
    n, d = rows.shape
    own_mean, new_squares = np.zeros(d), squares.copy()
    for i in range(n):
        for j in range(d):
            own_mean[j] += rows[i, j]
    for j in range(d):
        own_mean[j] /= n
    for i in range(n):
        for j in range(d):
            new_squares[j] += (rows[i, j] - own_mean[j]) ** 2
    for j in range(d):
        step = own_mean[j] - mean[j]
        new_squares[j] += step * step * count * n / (count + n)
        own_mean[j] = mean[j] + step * n / (count + n)
    return own_mean, new_squares


@kernel
def _standardiser(count: int, mean: Array, squares: Array) -> tuple[Array, Array]:
    centre, factor = mean.copy(), np.ones(len(mean))
    centre[0] = 0.0
    for j in range(1, len(mean)):
        if squares[j] > _ROUNDING * count:
            factor[j] = np.sqrt(count / squares[j])
    return centre, factor
