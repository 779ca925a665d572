"""What became of a batch's rows, and the tallies and results that follow from that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, Mask, read_only
from lltk.core.batches import RawVisits
from lltk.core.kernels import kernel
from lltk.core.notices import Notice
from lltk.core.records import Result
from lltk.core.results import SORTABLE_COLUMNS, Results, Tally
from lltk.core.schemas import Level
from lltk.core.times import written
from lltk.state.log import VisitLog

ROWS, LABELS, UNLEARNED, SCORED, WEIGHT, RANGED, COVERED = range(Tally.FIRST_ROW)
_LOSSES = int(Tally.LOSSES)


@attrs.define(eq=False, kw_only=True)
class Outcome:
    """What became of the n rows of some visits. NaN marks a figure that a row lacks.

    Attributes
    ----------
    predictions, probabilities
        Of shape (n,). With many classes, there is a vector of probabilities for each.
    usual, asked
        The ends of the ranges that go on record, and of any that were asked for: (n, 2).
    losses
        Those of the model and then of each baseline, of shape (models, n).
    learned
        The rows whose labels were learned.
    extras
        Further fields of some visits' results, by position.
    """

    raw: RawVisits
    predictions: Array
    probabilities: dict[Level, Array] | None = None
    usual: Array
    asked: Array | None = None
    losses: Array
    learned: Mask
    notices: tuple[Notice, ...] = ()
    extras: Mapping[int, Mapping[str, Any]] = attrs.field(factory=dict)

    @classmethod
    def blank(cls, raw: RawVisits, models: int, *, asked: bool) -> Outcome:
        """The outcome of rows that have no figures yet."""
        n = len(raw.y)
        return cls(
            raw=raw,
            predictions=np.full(n, np.nan),
            usual=np.full((n, 2), np.nan),
            asked=np.full((n, 2), np.nan) if asked else None,
            losses=np.full((models, n), np.nan),
            learned=np.zeros(n, bool),
        )

    def put(self, rows: Indices | slice, other: Outcome, own: slice = slice(None)) -> None:
        """Give some `rows` the figures of another outcome's `own` rows."""
        self.predictions[rows], self.usual[rows] = other.predictions[own], other.usual[own]
        self.losses[:, rows] = other.losses[:, own]
        if self.asked is not None and other.asked is not None:
            self.asked[rows] = other.asked[own]
        for level, values in (other.probabilities or {}).items():
            self.probabilities = self.probabilities or {}
            self.probabilities.setdefault(level, np.zeros(len(self.predictions)))[rows] = values[
                own
            ]

    def tally(self, *, asked: bool = False, order: bool = False) -> Array:
        """A row for each visit, with the coverage of the ranges that were `asked` for, if any.

        With `order`, it notes the visits whose labels are sorted.
        """
        raw, ends = self.raw, self.asked if asked and self.asked is not None else self.usual
        tally = np.zeros((len(raw.names), _LOSSES + len(self.losses)))
        rows = read_only(raw.y), raw.weights, self.learned, read_only(ends), read_only(self.losses)
        _tally(raw.bounds, *rows, tally)
        if raw.rows is not None and raw.times is None:
            tally[:, Tally.FIRST_ROW] = np.minimum.reduceat(raw.rows, raw.starts)
            tally[:, Tally.LAST_ROW] = np.maximum.reduceat(raw.rows, raw.starts)
        if order and raw.times is None:
            tally[:, Tally.SORTED : Tally.LOSSES] = row_order(raw)
        return tally

    def results(self, log: VisitLog) -> Iterator[Result]:
        """A full result for each visit or, with a time column, for each period."""
        raw, tally = self.raw, self.tally(asked=True, order=bool(log.baselines))
        names, bounds = raw.names, raw.bounds
        if raw.times is not None:
            dates = bool(raw.schema and raw.schema.time and raw.schema.time.kind == "date")
            bounds = raw.periods
            names = [written(time, dates) for time in raw.times[bounds[:-1]].tolist()]
            tally = np.add.reduceat(tally, np.searchsorted(raw.starts, bounds[:-1]))
        results = Results(names, tally, log.baselines, log.features, log.level, self.extras)
        for k, (result, span) in enumerate(zip(results, pairwise(bounds.tolist()), strict=True)):
            rows, shares = slice(*span), self.probabilities
            yield attrs.evolve(
                result,
                predictions=self.predictions[rows].copy(),
                probabilities=shares and {level: own[rows].copy() for level, own in shares.items()},
                ranges=None if self.asked is None else self.asked[rows].copy(),
                notices=self.notices if k == len(names) - 1 else (),
            )


def row_order(raw: RawVisits) -> Array:
    """For each visit, whether its labels only rise or only fall, and the features that then do."""
    found = np.zeros((len(raw.names), 2))
    _order(raw.bounds, read_only(raw.X), read_only(raw.y), found)
    return found


@kernel
def _tally(
    bounds: Indices,
    y: Array,
    weight: Array,
    learned: Mask,
    ends: Array,
    losses: Array,
    tally: Array,
) -> None:
    for v in range(len(tally)):
        tally[v, ROWS] = bounds[v + 1] - bounds[v]
        labels = unlearned = scored = ranged = covered = 0
        for i in range(bounds[v], bounds[v + 1]):
            if y[i] == y[i]:
                labels, unlearned = labels + 1, unlearned + (not learned[i])
                ranged += ends[i, 0] == ends[i, 0]
                covered += ends[i, 0] <= y[i] <= ends[i, 1]
            if losses[0, i] == losses[0, i]:
                scored += 1
                tally[v, WEIGHT] += weight[i]
                for m in range(len(losses)):
                    tally[v, _LOSSES + m] += weight[i] * losses[m, i]
        tally[v, LABELS], tally[v, UNLEARNED], tally[v, SCORED] = labels, unlearned, scored
        tally[v, RANGED], tally[v, COVERED] = ranged, covered


@kernel
def _order(bounds: Indices, X: Array, y: Array, found: Array) -> None:
    for v in range(len(found)):
        for j in range(-1, min(X.shape[1], SORTABLE_COLUMNS)):
            rises = falls = steps = 0
            before = -1
            for i in range(bounds[v], bounds[v + 1]):
                if y[i] == y[i] and not (rises and falls):
                    if before >= 0:
                        step = y[i] - y[before] if j < 0 else X[i, j] - X[before, j]
                        rises, falls, steps = rises + (step > 0), falls + (step < 0), steps + 1
                    before = i
            if j < 0 and (rises > 0) == (falls > 0):
                break
            if j < 0:
                found[v, 0] = 1.0
            elif max(rises, falls) == steps:
                found[v, 1] += 2.0**j
