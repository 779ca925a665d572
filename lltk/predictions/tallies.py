"""Sum the figures of a batch's rows, visit by visit."""

from __future__ import annotations

import numpy as np

from lltk.core.arrays import Array, Indices, Mask, read_only
from lltk.core.batches import RawVisits
from lltk.core.kernels import kernel
from lltk.core.results import SORTABLE_COLUMNS, Tally

ROWS, LABELS, UNLEARNED, SCORED, WEIGHT, RANGED, COVERED = range(Tally.FIRST_ROW)
_LOSSES = int(Tally.LOSSES)


def tally_rows(raw: RawVisits, learned: Mask, ends: Array, losses: Array, *, order: bool) -> Array:
    """The tally of rows, from the figures of an `Outcome`. `order` is as for its `tally`."""
    tally = np.zeros((len(raw.names), _LOSSES + len(losses)))
    y = read_only(raw.y)
    _tally(raw.bounds, y, raw.weights, learned, read_only(ends), read_only(losses), tally)
    if raw.rows is not None and raw.times is None:
        tally[:, Tally.FIRST_ROW] = np.minimum.reduceat(raw.rows, raw.starts)
        tally[:, Tally.LAST_ROW] = np.maximum.reduceat(raw.rows, raw.starts)
    if order and raw.times is None:
        tally[:, Tally.SORTED : Tally.LOSSES] = row_order(raw)
    return tally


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
