"""Scale features without looking ahead, and without ever moving a stored predictor's inputs.

Two scales do that. Each column's *anchor* is set once, by the first visit in which it varies, and
gives the rows that meta-updaters see. The *running* moments of those rows give the representation
that a new task starts from, and keeps.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.arrays import LARGEST, Array, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type
from lltk.encoding.fences import NEAREST, Mask, reach, usual_range, with_early

_FARTHEST = 1e30  # in anchored units, which a first visit of tiny values can make tiny too
_ROUNDING = 1e-12  # a relative difference this small is no variation
_LEAST_SPREAD = 0.25  # of the range, as a value that is rare now may be common later
_PER_COLUMN: Array = attrs.Factory(lambda anchor: np.zeros(len(anchor.centre)), takes_self=True)


@state_type("lltk.Anchor")
@attrs.frozen(eq=False)
class Anchor:
    """Each column's fixed `centre` (NaN until seen) and `factor` (0 until it varies).

    The rest is each column's fence, as in `fences`. `low` and `high` span its usual values, of
    which there were `counts`, beside `strikes` wild ones. `early` holds the first values.
    """

    centre: Array
    factor: Array
    low: Array
    high: Array
    counts: Array = _PER_COLUMN
    strikes: Array = _PER_COLUMN
    early: Array | None = None

    @classmethod
    def empty(cls, d: int) -> Anchor:
        span = np.full(d, np.inf), np.full(d, -np.inf)
        return cls(np.full(d, np.nan), np.zeros(d), *span, early=np.empty((0, d)))

    def updated(self, X: Array) -> tuple[Anchor, Mask | None]:
        """The anchor after a visit with these rows, and their wild cells, if any."""
        low, high, counts, unusual = _ranges(X, self.low, self.high, self.counts)
        centre, factor, strikes, wild = self.centre, self.factor, self.strikes, None
        if len(columns := unusual.nonzero()[0]):
            for j in columns.tolist():
                values = X[~np.isnan(X[:, j]), j]
                fence = self.low[j], self.high[j], self.counts[j], strikes[j]
                low[j], high[j] = usual_range(values, *fence)
            wild = (low > X) | (high < X)
            X, strikes = np.where(wild, np.nan, X), strikes + wild.sum(axis=0)
            centre, factor = centre.copy(), factor.copy()
            parts = (part[columns] for part in (centre, factor, low, high))
            centre[columns], factor[columns] = _settled(X[:, columns], *parts)
        after = Anchor(centre, factor, low, high, counts, strikes, with_early(self.early, X))
        return after, wild if wild is not None and wild.any() else None

    def wild(self, X: Array) -> Mask | None:
        """The cells that lie beyond the fences, if any. Each is judged apart from the others."""
        if not _ranges(X, self.low, self.high, self.counts)[3].any():
            return None
        margin = reach(self.counts, self.strikes) * np.maximum(self.high - self.low, 0.0)
        wild = (margin > 0) & ((self.low - margin > X) | (self.high + margin < X))
        return wild if wild.any() else None

    def rows(self, X: Array, wild: Mask | None = None) -> Array:
        """A constant 1, then the anchored columns.

        A missing value sits at the centre, and a `wild` one at the edge of the usual range.
        """
        if wild is not None:
            X = read_only(np.where(wild, np.clip(X, self.low, self.high), X))
        return _anchored(X, self.centre, self.factor)


def _settled(X: Array, centre: Array, factor: Array, low: Array, high: Array) -> list[Array]:
    """The centre and factor after rows that may hold a column's first value or variation."""
    varies = high - low > _ROUNDING * np.maximum(np.abs(low), np.abs(high))
    counts = np.maximum((~np.isnan(X)).sum(axis=0), 1)
    centre = np.where(np.isnan(centre), np.where(varies, np.nansum(X, 0) / counts, low), centre)
    spread = np.sqrt(np.nansum(np.square(X - centre), axis=0) / counts)
    spread = np.maximum(spread, (high - low) * _LEAST_SPREAD)
    settles = varies & (factor == 0) & (spread > 1 / LARGEST)
    return [centre, np.divide(1, spread, out=factor, where=settles)]


@kernel
def _ranges(X: Array, low: Array, high: Array, counts: Array) -> tuple[Array, Array, Array, Array]:
    """The ranges and counts with these rows, and 1 for each column that passes the nearest fence.

    Values that are alike say little of the range, so the least one and repeats are not counted.
    """
    new_low, new_high, counts = low.copy(), high.copy(), counts.copy()
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            new_low[j] = X[i, j] if X[i, j] < new_low[j] else new_low[j]
            new_high[j] = X[i, j] if X[i, j] > new_high[j] else new_high[j]
            counts[j] += X[i, j] > new_low[j] and (i == 0 or X[i, j] != X[i - 1, j])
    unusual = np.zeros(len(low))
    for j in range(len(low)):
        margin = NEAREST * (high[j] - low[j]) if high[j] > low[j] else 0.0
        unusual[j] = new_low[j] < low[j] - margin or high[j] + margin < new_high[j]
    return new_low, new_high, counts, unusual


@kernel
def _anchored(X: Array, centre: Array, factor: Array) -> Array:
    rows = np.empty((X.shape[0], X.shape[1] + 1))
    for i in range(X.shape[0]):
        rows[i, 0] = 1.0
        for j in range(X.shape[1]):
            x = (X[i, j] - centre[j]) * factor[j] if factor[j] > 0 and X[i, j] == X[i, j] else 0.0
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
        if not len(rows):
            return self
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
