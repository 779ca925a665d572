"""All that a Gaussian model needs of a task's rows, in a size that does not grow with them.

A summary of the rows [x, y] is the factor R of their QR decomposition. R has at most one row for
each column of x, and its rows say as much about the weights as the task's own do. Unlike plain
sums, it stays precise when the noise is tiny.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, read_only, split
from lltk.core.batches import Batch
from lltk.core.kernels import kernel

Summary: TypeAlias = Array
"""One vector: the four numbers below, and then each row of R from its diagonal on.

A row ends with its label. Columns beyond the `WIDTH` are all zero, and are left out.
"""

COUNT, RESIDUAL, RANK, WIDTH = range(4)
"""The rows' total weight, the sum of squares that no weights explain, and the shape of R."""

_HEADER = 4
_DEPENDENT = 1e-20  # a column with this share of its square left is a mix of earlier ones
_EMPTY = np.zeros(_HEADER)


@attrs.frozen(eq=False)
class SummaryRows:
    """The rows of some tasks' R, one task after another.

    Attributes
    ----------
    X, y
        Shapes (rows, d) and (rows,).
    bounds
        Where each task's rows begin, and where the last one's end.
    counts, residuals
        Those of each task.
    """

    X: Array
    y: Array
    bounds: Indices
    counts: Array
    residuals: Array

    @classmethod
    def of(cls, summaries: Sequence[Summary | None], width: int) -> SummaryRows:
        """Unpack summaries of rows that have `width` columns. None stands for no rows."""
        if all(own is None for own in summaries):
            none = np.zeros(len(summaries))
            X, y = read_only(np.empty((0, width))), read_only(np.empty(0))
            return cls(X, y, np.zeros(len(summaries) + 1, np.intp), none, none)
        vectors = [_EMPTY if own is None else own for own in summaries]
        data = np.concatenate(vectors)
        places = np.cumsum([0, *map(len, vectors[:-1])])
        bounds = np.append(0, np.cumsum(data[places + RANK].astype(np.intp)))
        X, y = np.zeros((bounds[-1], width)), np.empty(bounds[-1])
        _unpack(data, places, bounds, X, y)
        return cls(read_only(X), read_only(y), bounds, data[places], data[places + RESIDUAL])

    def stacked(self) -> Array:
        """[X, y], indexed (task, row, column), and padded with rows of zeros."""
        ranks = np.diff(self.bounds)
        filled = np.arange(ranks.max()) < ranks[:, None]
        stack = np.zeros((*filled.shape, self.X.shape[1] + 1))
        stack[filled] = np.column_stack([self.X, self.y])
        return stack


def summarise(
    earlier: Sequence[Summary | None],
    batch: Batch,
    sites: tuple[Array, Array] | None = None,
) -> list[Summary]:
    """Each visit's summary, after its `earlier` one. A row whose label is NaN is left out.

    Parameters
    ----------
    sites
        The numbers that stand in for classes or counts, and their precisions. Without them, a
        summary depends on the rows alone, so all the models of a batch get the same objects.
    """
    if sites:
        return _summaries(earlier, batch, *sites)
    labels = batch.y - batch.offsets, batch.weights
    return list(batch.shared("summaries", earlier, lambda: _summaries(earlier, batch, *labels)))


def _summaries(
    earlier: Sequence[Summary | None], batch: Batch, y: Array, precisions: Array
) -> list[Summary]:
    width, rows = batch.X.shape[1], SummaryRows.of(earlier, batch.X.shape[1])
    ranks = np.minimum(np.diff(rows.bounds) + batch.sizes, width)
    data = np.empty(int((_HEADER + ranks * (2 * width + 3 - ranks) // 2).sum()))
    ends = np.empty(len(earlier), np.intp)
    columns = np.empty((width + 1, width + int(batch.sizes.max())))
    new = batch.X, read_only(y), read_only(precisions), batch.weights, batch.bounds
    _factorise(rows.X, rows.y, rows.bounds, *new, columns, data, ends)
    places = np.append(0, ends[:-1])
    data[places + COUNT] += rows.counts
    data[places + RESIDUAL] += rows.residuals
    return split(data, ends)


@kernel
def _unpack(data: Array, places: Indices, bounds: Indices, X: Array, y: Array) -> None:
    for t in range(len(places)):
        width, place = int(data[places[t] + WIDTH]), places[t] + _HEADER
        for i in range(bounds[t + 1] - bounds[t]):
            for j in range(i, width):
                X[bounds[t] + i, j] = data[place + j - i]
            y[bounds[t] + i] = data[place + width - i]
            place += width - i + 1


@kernel
def _factorise(
    earlier_X: Array,
    earlier_y: Array,
    earlier_bounds: Indices,
    X: Array,
    y: Array,
    precisions: Array,
    weight: Array,
    bounds: Indices,
    columns: Array,
    data: Array,
    ends: Indices,
) -> None:
    """Modified Gram-Schmidt, which gives no row to a column that depends on earlier ones."""
    d, end = X.shape[1], 0
    squares = np.empty(d)
    for t in range(len(ends)):
        n, count, width = 0, 0.0, 0
        for i in range(earlier_bounds[t], earlier_bounds[t + 1]):
            for j in range(d):
                columns[j, n] = earlier_X[i, j]
            columns[d, n], n = earlier_y[i], n + 1
        for i in range(bounds[t], bounds[t + 1]):
            if y[i] == y[i]:
                scale = np.sqrt(precisions[i])
                for j in range(d):
                    columns[j, n] = scale * X[i, j]
                columns[d, n], n, count = scale * y[i], n + 1, count + weight[i]
        for j in range(d):
            squares[j] = _product(columns, j, j, n)
            width = j + 1 if squares[j] else width
        start, end, rank = end, end + _HEADER, 0
        for j in range(width):
            left = _product(columns, j, j, n)
            if rank == n or left <= _DEPENDENT * squares[j]:
                continue
            length = np.sqrt(left)
            for k in range(rank, j + 1):
                data[end], end = length if k == j else 0.0, end + 1
            for place in range(j + 1, width + 1):
                k = place if place < width else d
                product = _product(columns, j, k, n)
                data[end], end, share = product / length, end + 1, product / left
                for i in range(n):
                    columns[k, i] -= share * columns[j, i]
            rank += 1
        data[start + COUNT], data[start + RESIDUAL] = count, _product(columns, d, d, n)
        data[start + RANK], data[start + WIDTH], ends[t] = rank, width, end


@kernel
def _product(columns: Array, j: int, k: int, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += columns[j, i] * columns[k, i]
    return total
