"""How errors are distributed once they are divided by their scale: histograms that forget.

Low, middling and high predictions each have a histogram, and so have the first rows of tasks. Each
is shrunk toward the histogram of all rows, and that toward a law with heavy tails.
"""

from __future__ import annotations

import math

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array, padded
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

# The bins are even in asinh(error / _LINEAR): fine near 0, and a tenth wide further out.
_BINS, _BIN_WIDTH, _LINEAR = 160, 0.1, 0.25
_EDGES = _LINEAR * np.sinh(_BIN_WIDTH * (np.arange(_BINS + 1) - _BINS / 2))
_PRIOR = np.diff(_EDGES / (2 * np.sqrt(2 + _EDGES**2)))  # Student's t with 2 degrees of freedom
_PRIOR_ROWS, _POOLED_ROWS = 4.0, 60.0  # the weight of the law, and of all rows in each group
_POOLED_FIRST_ROWS = 6.0  # a task's first error is unlike its others, so that group borrows little

_KNOTS, _KNOT_SPACING = 5, 0.9  # groups of predictions, and the standard deviations between them
_FIRST, _ALL = _KNOTS, _KNOTS + 1  # the other two histograms
_FIRST_MEMORY, _MEMORY = 10, 3000  # in between, a histogram remembers about half of its rows
_MAX_STALE = 256  # the most rows between two readings of the histograms

# The totals: the moments of asinh(prediction / unit), and the extreme labels with their counts.
_ROWS, _UNIT, _MEAN, _VARIANCE, _LEAST, _AT_LEAST, _GREATEST, _AT_GREATEST = range(8)
_UNIT_SHARE = 0.1  # of the first scale
_LIMIT_LABELS, _LIMIT_SHARE = 5, 0.005  # an extreme label that comes so often is a limit


@state_type("lltk.ErrorShape")
@attrs.frozen(eq=False)
class ErrorShape:
    """The `histograms`, the number of rows that each has had, and the running `totals`.

    The latest rows are `pending`, and join the histograms when their count reaches `due`.
    """

    histograms: Array = attrs.field(factory=lambda: np.zeros((0, _BINS)))  # none until needed
    counts: Array = attrs.field(factory=lambda: np.zeros(_ALL + 1))
    totals: Array = attrs.field(factory=lambda: np.array([0, 0, 0, 0, np.inf, 0, -np.inf, 0]))
    pending: Array = attrs.field(factory=lambda: np.zeros((0, _BINS)))
    due: float = 0.0

    @property
    def errors(self) -> int:
        """How many errors it has seen."""
        return int(self.totals[_ROWS])

    def run(
        self, rows: Array, scales: Array, first: NDArray[np.bool_], levels: Array
    ) -> tuple[ErrorShape, Array]:
        """Give each row its quantiles, (rows, levels), and then learn from its label.

        `rows`, `scales` and `first` are as in `ErrorScale.run`, and the `levels` rise.
        """
        histograms, pending = (padded(part, _ALL + 1) for part in (self.histograms, self.pending))
        state = histograms, self.counts.copy(), self.totals.copy(), pending
        quantiles = np.empty((len(scales), len(levels)))
        due = _run(*state, float(self.due), rows, scales, first, levels, quantiles)
        return ErrorShape(*state, due), quantiles


@kernel
def _read(histograms: Array, levels: Array, table: Array) -> None:
    """Fill the table with each group's quantiles."""
    total, shrunk = _PRIOR_ROWS, np.zeros(_BINS)
    for b in range(_BINS):
        total += histograms[_ALL, b]
    for group in range(_ALL):
        lent = (_POOLED_FIRST_ROWS if group == _FIRST else _POOLED_ROWS) / total
        prior, mass = _PRIOR_ROWS * (lent + (group == _FIRST)), 0.0
        for b in range(_BINS):
            shrunk[b] = histograms[group, b] + lent * histograms[_ALL, b] + prior * _PRIOR[b]
            mass += shrunk[b]
        b, below = 0, 0.0
        for k in range(len(levels)):
            while b < _BINS - 1 and below + shrunk[b] < levels[k] * mass:
                below += shrunk[b]
                b += 1
            share = min((levels[k] * mass - below) / shrunk[b], 1.0)
            table[group, k] = _EDGES[b] + share * (_EDGES[b + 1] - _EDGES[b])


@kernel
def _settle(histograms: Array, counts: Array, pending: Array) -> None:
    """Add the `pending` rows to each histogram, and discount it for as many."""
    for group in range(len(counts)):
        added = 0.0
        for b in range(_BINS):
            added += pending[group, b]
        counts[group] += added
        keep = math.exp(-added / min(counts[group] + _FIRST_MEMORY, _MEMORY))
        for b in range(_BINS):
            histograms[group, b] = keep * (histograms[group, b] + pending[group, b])
            pending[group, b] = 0.0


@kernel
def _limits(totals: Array, prediction: float) -> tuple[float, float]:
    """The least and the greatest value that a range may reach."""
    often = max(_LIMIT_LABELS, _LIMIT_SHARE * totals[_ROWS])
    low, high = 0.0 if totals[_LEAST] >= 0 else -np.inf, np.inf
    if totals[_AT_LEAST] >= often and prediction >= totals[_LEAST]:
        low = totals[_LEAST]
    if totals[_AT_GREATEST] >= often and prediction <= totals[_GREATEST]:
        high = totals[_GREATEST]
    return low, high


@kernel
def _run(
    histograms: Array,
    counts: Array,
    totals: Array,
    pending: Array,
    due: float,
    rows: Array,
    scales: Array,
    first: NDArray[np.bool_],
    levels: Array,
    quantiles: Array,
) -> float:
    table = np.zeros((_ALL, len(levels)))
    _read(histograms, levels, table)
    for i in range(len(scales)):
        prediction, label, scale = rows[0, i], rows[2, i], scales[i]
        unit = totals[_UNIT] or _UNIT_SHARE * scale
        deviation = math.asinh(prediction / unit) - totals[_MEAN] if unit else 0.0
        position = deviation / math.sqrt(totals[_VARIANCE]) if totals[_VARIANCE] else 0.0
        position = min(max(position / _KNOT_SPACING + (_KNOTS - 1) / 2, 0.0), _KNOTS - 1.0)
        group = _FIRST if first[i] else min(int(position), _KNOTS - 2)
        other, share = (group, 0.0) if first[i] else (group + 1, position - group)
        low, high = _limits(totals, prediction)
        for k in range(len(levels)):
            error = scale * ((1 - share) * table[group, k] + share * table[other, k])
            known = totals[_ROWS] > 0 and not math.isnan(prediction)
            quantiles[i, k] = min(max(prediction + error, low), high) if known else np.nan
        if math.isnan(label):
            continue

        for extreme, sign in ((_LEAST, -1.0), (_GREATEST, 1.0)):
            if sign * label > sign * totals[extreme]:
                totals[extreme], totals[extreme + 1] = label, 0.0
            totals[extreme + 1] += label == totals[extreme]
        totals[_ROWS] += not math.isnan(prediction)
        if not scale:
            continue
        place = math.asinh((label - prediction) / scale / _LINEAR) / _BIN_WIDTH + _BINS / 2
        b = int(min(max(place, 0.0), _BINS - 1.0))
        for own, weight in ((_ALL, 1.0), (group, 1 - share), (other, share)):
            pending[own, b] += weight
        rate = 1 / min(totals[_ROWS], _MEMORY)
        totals[_UNIT], totals[_MEAN] = unit, totals[_MEAN] + rate * deviation
        totals[_VARIANCE] = (1 - rate) * (totals[_VARIANCE] + rate * deviation * deviation)
        if totals[_ROWS] >= due:
            _settle(histograms, counts, pending)
            _read(histograms, levels, table)
            due = totals[_ROWS] + min(1 + totals[_ROWS] // 8, _MAX_STALE)
    return due
