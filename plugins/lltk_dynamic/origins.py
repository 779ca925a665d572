"""Forecasts that were made earlier, and wait for their labels.

They are kept like a tower of Hanoi: those from step k go in the slot for the greatest power of two
that divides k. So slot j is renewed every 2ʲ⁺¹ steps, and a few slots give each band of distances
one or two matured forecasts in each period.

A filter's forecast is kept as its coefficients. It matures with the features that its row turns
out to have, as a forecast is made with those that are known ahead.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import Indices, with_rows
from lltk_dynamic.windows import SCALE


@state_type("lltk_dynamic.Slot")
@attrs.frozen(eq=False)
class Slot:
    """One origin for each task.

    Attributes
    ----------
    times
        The origins, or NaN.
    coefficients
        Those of the filters, of shape (tasks, candidates, columns). See `design.linear`.
    paths
        The forecasts from the window, from 2 steps ahead on: (tasks, distances, channels).
    """

    times: Array
    coefficients: Array
    paths: Array

    @classmethod
    def blank(cls, level: int, tasks: int, filters: int, width: int) -> Slot:
        coefficients, paths = np.zeros((tasks, filters, width)), (tasks, 2 << level, SCALE + 1)
        return cls(np.full(tasks, np.nan), coefficients, np.zeros(paths))

    @property
    def reach(self) -> int:
        """The furthest distance of its paths."""
        return int(self.paths.shape[1]) + 1

    def put(self, tasks: Indices, times: Array, coefficients: Array, paths: Array) -> Slot:
        """The slot with new origins for some tasks."""
        return Slot(
            with_rows(self.times, tasks, times, np.nan),
            with_rows(self.coefficients, tasks, coefficients),
            with_rows(self.paths, tasks, paths),
        )

    def without(self, tasks: Indices) -> Slot:
        gone = np.isin(np.arange(len(self.times)), tasks)
        return attrs.evolve(self, times=np.where(gone, np.nan, self.times))

    def remapped(self, sources: Indices) -> Slot:
        """The slot for new columns. One whose source is −1 had no effect."""
        return attrs.evolve(self, coefficients=self.coefficients[:, :, sources] * (sources >= 0))


def levels_of(steps: Array) -> Indices:
    """The slot for an origin at each of these steps, counted from 0."""
    counts = np.rint(steps).astype(np.intp) + 1
    return np.asarray(np.log2(counts & -counts), np.intp)
