"""`learned-curves`: the learned prior, over a spline of each numeric column."""

from __future__ import annotations

from functools import cache
from statistics import NormalDist

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, Batch, Context, Representation, kernel, state_type
from lltk_prior.learned import LearnedPrior
from lltk_prior.meta import Expansion

_MAX_COLUMNS = 20  # that get a spline
_KNOTS, _NARROW_KNOTS, _NARROW = 3, 5, 6  # a table with so few numeric columns gets more knots
_KNOT_SPREAD = 1.3  # knots are quantiles of a normal with this standard deviation
_REACH = 4.0  # beyond this many standard deviations, a curve goes on as a straight line
_MAX_DRIFT = 0.3  # a column's knots stay until its centre and scale have moved this far


@state_type("lltk_prior.Splines")
@attrs.frozen(eq=False)
class Splines(Representation):
    """Rows, and then `knots` bends of each `chosen` column. Unused `slots` stay zero.

    A bend is 2|z − knot| for z = (x − centre) × factor, less its best line for a normal z.
    """

    slots: int
    knots: int
    chosen: NDArray[np.intp]
    centre: Array
    factor: Array

    def __call__(self, X: Array) -> tuple[Array, None]:
        bends = _bends(self.knots)
        return _widened(X.copy(), self.slots, self.chosen, self.centre, self.factor, bends), None


@cache
def _bends(count: int) -> Array:
    """A row for each knot: its place, and the slope and height of the best line by |z − knot|."""
    normal = NormalDist()
    knots = [_KNOT_SPREAD * normal.inv_cdf((k + 1) / (count + 1)) for k in range(count)]
    lines = [(knot, 1 - 2 * normal.cdf(knot)) for knot in knots]
    return np.array([(knot, slope, 2 * normal.pdf(knot) - knot * slope) for knot, slope in lines])


@kernel
def _widened(
    X: Array, slots: int, chosen: NDArray[np.intp], centre: Array, factor: Array, bends: Array
) -> Array:
    n, d = X.shape
    rows = np.zeros((n, d + slots * len(bends)))
    for i in range(n):
        for j in range(d):
            rows[i, j] = X[i, j]
        for j in range(len(chosen)):
            z = min(max((X[i, chosen[j]] - centre[j]) * factor[j], -_REACH), _REACH)
            for k in range(len(bends)):
                bend = abs(z - bends[k, 0]) - bends[k, 1] * z - bends[k, 2]
                rows[i, d + j * len(bends) + k] = 2 * bend
    return rows


@state_type("lltk_prior.Curves")
@attrs.frozen(eq=False)
class Curves(Expansion):
    """Splines for the numeric columns with a third value, between their `low` and `high`.

    Those are the first few, after the constant. `continuous` marks the ones that have.
    """

    splines: Splines
    low: Array
    high: Array
    continuous: NDArray[np.bool_]

    @property
    def added(self) -> int:
        return self.splines.slots * self.splines.knots

    @property
    def columns(self) -> Splines:
        return self.splines

    def begun(self, batch: Batch, ctx: Context) -> Curves:
        return self.updated(attrs.evolve(batch, closes=True), ctx)

    def updated(self, batch: Batch, ctx: Context) -> Curves:
        old, low, high, continuous = self.splines, self.low, self.high, self.continuous
        chosen, known = old.chosen, len(old.chosen)
        if known < old.slots:
            values = np.vstack([batch.X[:, : len(low)], low, high])
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            continuous = continuous | ((low < values) & (values < high)).any(axis=0)
        if not batch.closes:
            return Curves(old, low, high, continuous)
        chosen = np.append(chosen, np.setdiff1d(np.flatnonzero(continuous), chosen))[: old.slots]
        centre, factor = ctx.scale.centre[chosen], ctx.scale.factor[chosen]
        moved = np.abs(centre[:known] - old.centre) * factor[:known]
        stays = moved + np.abs(np.log(factor[:known] / old.factor)) < _MAX_DRIFT
        rest = low, high, continuous
        if len(chosen) == known and stays.all():
            return Curves(old, *rest)
        centre[:known][stays], factor[:known][stays] = old.centre[stays], old.factor[stays]
        return Curves(Splines(old.slots, old.knots, chosen, centre, factor), *rest)


@attrs.frozen
class LearnedCurves(LearnedPrior):
    """The learned prior, with a curve in each numeric column that may differ between tasks."""

    name = "learned-curves"

    def _expansion(self, ctx: Context) -> Curves:
        # Before any row, no indicator is in use.
        numeric = int(ctx.in_use.sum()) - 1 - len(ctx.calendar)
        slots, knots = min(numeric, _MAX_COLUMNS), _NARROW_KNOTS if numeric <= _NARROW else _KNOTS
        splines = Splines(slots, knots, np.empty(0, np.intp), np.empty(0), np.empty(0))
        unseen = np.full(1 + numeric, np.nan)
        return Curves(splines, unseen, unseen, np.zeros(1 + numeric, bool))
