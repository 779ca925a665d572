"""Boosted trees that all tasks share, on what the weighted candidates miss.

They find what no candidate has: a peak on a day of the month, a rush hour that only working days
have, a curved effect. They learn from matured forecasts, by the features, the calendar, the
distance and what the lags say. They rest unless they save loss in periods that they did not see,
and at each distance they count only as far as their own forecasts have been borne out.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Clock, state_type
from lltk.numerics import Binned, Forest, Objective, Rows, Sample, boost, running_total
from lltk_dynamic.weighing import BANDS, OVERLAP, band_of
from lltk_dynamic.windows import SCALE

_ROWS, _FIRST_ROWS, _LEAST_GROUPS, _LONG_HISTORY = 8192, 1024, 5, 100
_OWN_COLUMNS = 10  # those that `columns_of` puts after the features
_GROWTH, _IDLE_GROWTH = 1.2, 2.0  # fits come as the rows grow by these factors
_LEAST_SAVED, _LARGEST = 0.04, 20.0  # a share of the loss, and an error over the usual change
_MEMORY, _CAUTION = 3_000, 1.5  # rows, and the standard errors that the trees' record must clear
_COLUMN_SHARE = 0.5  # for each tree: the forecasts from the lags are nearly copies of each other
_TINY = 1e-300
_DAYS = 1.5  # a step of at most so many days has a place in its month


@state_type("lltk_dynamic.Corrections")
@attrs.frozen(eq=False)
class Corrections:
    """The `sample` of matured forecasts, and any `forest` that was fitted to it.

    Attributes
    ----------
    block, record
        For each band, sums over the present block of the trees' scores times the errors, of the
        squared scores, and of the rows. Then the first two over all blocks, and the first squared.
    trust
        The factor on the trees' scores in each band, as the last block left it.
    fitted, due
        The time of the last fit, and the rows at which to fit again.
    """

    sample: Sample = attrs.field(factory=lambda: Sample(_ROWS))
    forest: Forest | None = None
    block: Array = attrs.field(factory=lambda: np.zeros((BANDS, 3)))
    record: Array = attrs.field(factory=lambda: np.zeros((BANDS, 3)))
    trust: Array = attrs.field(factory=lambda: np.zeros(BANDS))
    fitted: float = 0.0
    due: float = _FIRST_ROWS

    @property
    def awake(self) -> bool:
        return self.forest is not None and bool(self.trust.any())

    def added(self, columns: Array, distances: Array, scales: Array) -> Array:
        """What to add to the forecasts that these `columns` describe."""
        assert self.forest
        bands = np.minimum(band_of(distances), np.flatnonzero(self.record[:, 1])[-1])
        return np.asarray(self.trust[bands] * self.forest.scores(columns) * scales)

    def updated(self, rows: Rows, distances: Array, origins: Array) -> Corrections:
        """Learn some errors, each over its task's usual change. Its `tasks` are groups of periods.

        Only a forecast whose origin lies after the last fit is a fair test of the trees.
        """
        rows, block = rows._replace(y=rows.y.clip(-_LARGEST, _LARGEST)), self.block
        if self.forest and (fair := origins >= self.fitted).any():
            scores, terms = self.forest.scores(rows.X[fair]), np.zeros((fair.sum(), *block.shape))
            own = np.column_stack([scores * rows.y[fair], scores * scores, np.ones(len(scores))])
            terms[np.arange(len(scores)), band_of(distances[fair])] = own
            block = running_total(block, terms)
        return attrs.evolve(self, sample=self.sample.updated(rows), block=block)

    def closed(self, now: float, periods: float) -> Corrections:
        """At the end of a block: the trust so far, and new trees if they are due."""
        after, (products, squares, rows) = self, self.block.T
        if rows.any():
            record = self.record * np.exp(-rows / _MEMORY)[:, None]
            record += np.column_stack([products, squares, products**2])
            proven = record[:, 0] - _CAUTION * np.sqrt(OVERLAP * record[:, 2])
            trust = (proven > 0).any() * record[:, 0] / (record[:, 1] + _TINY)
            after = attrs.evolve(self, block=0 * record, record=record, trust=trust.clip(0, 1))
        if self.sample.seen < self.due or self.sample.size < min(self.due, _ROWS):
            return after
        forest = _fitted(self.sample.taken(), periods)
        growth = _GROWTH if forest else _IDLE_GROWTH
        return attrs.evolve(after, forest=forest, fitted=now, due=growth * self.sample.seen)


def columns_of(
    X: Array, local: Array, distances: Array, forecasts: Array, channels: Array, clock: Clock
) -> Array:
    """What the trees see of some rows, given their `forecasts` and their windows' `channels`."""
    scales, places = channels[:, SCALE, None], np.zeros((len(X), 4))
    others = np.column_stack([channels[:, :SCALE], np.zeros(len(X))]) - forecasts[:, None]
    for j, season in enumerate(clock.seasons[:2]):
        places[:, j] = clock.phases(season, local).round(9)
    if clock.dates and (clock.step or 0.0) <= _DAYS:
        days = np.floor(local).astype(np.int64).astype("M8[D]")
        months = days.astype("M8[M]")
        places[:, 2], places[:, 3] = (days - months).astype(int), (months + 1 - days).astype(int)
    relative = np.divide(others, scales, np.zeros(others.shape), where=scales > 0)
    return np.column_stack([X, places, distances, relative])


def _fitted(rows: Rows, periods: float) -> Forest | None:
    """Trees on the sample, in which later rows count for more, as the candidates have improved.

    A short history has had too few shocks to tell them from a pattern. There the trees see only
    the features, and only how the errors of a period differ.
    """
    X, y, groups = rows.X, rows.y, np.unique(rows.tasks, return_inverse=True)[1]
    if periods < _LONG_HISTORY:
        X, y = X[:, :-_OWN_COLUMNS], y - (np.bincount(groups, y) / np.bincount(groups))[groups]
    if groups.max() < _LEAST_GROUPS or not np.ptp(X, axis=0).any():
        return None
    objective = Objective("real", y, (groups + 1) / (groups + 1).mean())
    found = boost(Binned.of(X), objective, np.zeros(len(y)), groups, share=_COLUMN_SHARE)
    return found.forest if found.saved >= _LEAST_SAVED else None
