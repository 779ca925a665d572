"""Scale features without looking ahead, and without ever moving a stored predictor's inputs.

Two scales do that. Each column's *anchor* is set once, by the first visit in which it varies, and
gives the rows that meta-updaters see. The *running* moments of those rows give the representation
that a new task starts from, and keeps. All the coordinates of a vector are scaled alike, so that
its distances keep their proportions.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from lltk.core.arrays import LARGEST, Array, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type
from lltk.numerics.moments import Moments

_FARTHEST = 1e30  # in anchored units, which a first visit of tiny values can make tiny too
_ROUNDING = 1e-12  # a relative difference this small is no variation
_LEAST_SPREAD = 0.25  # of the range, as a value that is rare now may be common later


@state_type("lltk.Anchor")
@attrs.frozen(eq=False)
class Anchor:
    """Each column's fixed `centre` (NaN until seen) and `factor` (0 until it varies)."""

    centre: Array
    factor: Array

    @classmethod
    def empty(cls, d: int) -> Anchor:
        return cls(np.full(d, np.nan), np.zeros(d))

    def updated(self, X: Array, vectors: Sequence[slice]) -> Anchor:
        """The anchor after these rows: itself, unless they hold a first value or variation."""
        waiting = np.flatnonzero(self.factor == 0)
        X, centre = X[:, waiting], self.centre[waiting]
        if not ((centre != X) & (X == X)).any():
            return self
        low, high = np.fmin(np.fmin.reduce(X), centre), np.fmax(np.fmax.reduce(X), centre)
        varies = high - low > _ROUNDING * np.maximum(np.abs(low), np.abs(high))
        counts, unseen = np.maximum((X == X).sum(axis=0), 1), np.isnan(centre)
        centre = np.where(unseen, np.where(varies, np.nansum(X, 0) / counts, low), centre)
        spread = np.sqrt(np.nansum(np.square(X - centre), axis=0) / counts)
        spread = np.maximum(spread, (high - low) * _LEAST_SPREAD)
        settles = varies & (spread > 1 / LARGEST)
        if not (settles | (unseen & (centre == centre))).any():
            return self
        after = Anchor(self.centre.copy(), self.factor.copy())
        after.centre[waiting], after.factor[waiting[settles]] = centre, 1 / spread[settles]
        for own in (after.factor[block] for block in vectors):
            if np.ptp(own) > 0:
                own[:] = (np.sum(own[own > 0] ** -2.0) / len(own)) ** -0.5
        return after

    @cached_property
    def way_back(self) -> tuple[Array, Array]:
        """The centre and the spread that turn `rows` into the table's units again."""
        spread = np.divide(1, self.factor, out=0 * self.factor, where=self.factor > 0)
        return read_only(np.append(0.0, np.nan_to_num(self.centre))), read_only([1.0, *spread])

    def rows(self, X: Array) -> Array:
        """A constant 1, then the anchored columns. A missing value sits at the centre."""
        return _anchored(read_only(X), self.centre, self.factor, np.empty((len(X), X.shape[1] + 1)))


def standardiser(moments: Moments, vectors: Sequence[slice]) -> tuple[Array, Array]:
    """The centre and factor that standardise each anchored column but the constant."""
    centre, variance = moments.mean.copy(), moments.variance
    for block in vectors:
        variance[1:][block] = variance[1:][block].mean()
    centre[0] = 0.0
    return centre, np.where(variance > _ROUNDING, variance, 1.0) ** -0.5


@kernel
def _anchored(X: Array, centre: Array, factor: Array, rows: Array) -> Array:
    for i in range(X.shape[0]):
        rows[i, 0] = 1.0
        for j in range(X.shape[1]):
            x = (X[i, j] - centre[j]) * factor[j]
            rows[i, j + 1] = min(max(x, -_FARTHEST), _FARTHEST) if x == x else 0.0
    return rows
