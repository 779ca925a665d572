"""Running means and variances, which do not depend on how the rows were split into batches."""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.arrays import Array, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type


@state_type("lltk.Moments")
@attrs.frozen(eq=False)
class Moments:
    """The total weight of some rows, and each column's mean and summed squared deviations.

    >>> Moments.empty(1).updated(np.array([[1.0], [3.0]])).variance
    array([1.])
    """

    count: float
    mean: Array
    squares: Array

    @classmethod
    def empty(cls, d: int) -> Moments:
        """The moments of no rows of d columns."""
        return cls(0, np.zeros(d), np.zeros(d))

    @property
    def variance(self) -> Array:
        """Each column's, or 0 before any row."""
        return self.squares / (self.count or 1)

    def updated(self, rows: Array, weight: Array | None = None) -> Moments:
        """The moments with these `rows` (n, d) too, each counted `weight` (n,) times."""
        mean, squares = self.mean.copy(), self.squares.copy()
        weight = read_only(np.ones(len(rows)) if weight is None else weight)
        return Moments(
            _add(float(self.count), mean, squares, read_only(rows), weight), mean, squares
        )


def running_total(total: Array, terms: Array) -> Array:
    """`total` plus each of the `terms` in turn, so that rounding is the same for any batches."""
    summed: Array = np.cumsum(np.concatenate([total[None], terms]), axis=0)[-1].copy()
    return summed


@kernel
def _add(count: float, mean: Array, squares: Array, rows: Array, weight: Array) -> float:
    """Welford's method."""
    for i in range(len(rows)):
        if weight[i]:
            count += weight[i]
            share = weight[i] / count
            for j in range(len(mean)):
                step = rows[i, j] - mean[j]
                mean[j] += share * step
                squares[j] += weight[i] * step * (rows[i, j] - mean[j])
    return count
