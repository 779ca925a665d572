"""All that a Gaussian model needs of a task's rows, in a size that does not grow with them."""

from collections.abc import Sequence

import attrs
import numpy as np

from lltk import Array, kernel, state_type

_DEPENDENT = 1e-20  # a column with this share of its square left is a mix of earlier ones


@state_type("lltk_prior.Summary")
@attrs.frozen(eq=False)
class Summary:
    """The sufficient statistics of `count` rows [x, y]: the factor R of their QR decomposition.

    R has `rank` rows, at most one for each column of x, and they say as much about the weights as
    the task's own rows do. `triangle` lists each from the diagonal on. `residual` is the sum of
    squares that no weights explain. Unlike plain sums, R stays precise when the noise is tiny.
    """

    triangle: Array
    rank: int
    residual: float
    count: int

    def root(self, width: int) -> Array:
        """R, of shape (rank, width + 1), for rows x with `width` columns."""
        return _unpacked(self.triangle, self.rank, width + 1)


def summarise(X: Array, y: Array, earlier: Summary | None = None) -> Summary:
    """The summary of `earlier` and these rows. A row whose label is NaN is left out."""
    X, y = X.copy(), y.copy()  # one memory layout, so one compiled kernel
    if earlier is None:
        return Summary(*_factorise(np.empty((0, X.shape[1] + 1)), X, y))
    triangle, rank, residual, count = _factorise(earlier.root(X.shape[1]), X, y)
    return Summary(triangle, rank, earlier.residual + residual, earlier.count + count)


def roots(summaries: Sequence[Summary], width: int) -> Array:
    """The roots of rows with `width` columns, indexed (task, row, column) and padded with zeros."""
    ranks = np.array([summary.rank for summary in summaries])
    rows = np.arange(ranks.max())[:, None]
    filled = (rows < ranks[:, None, None]) & (rows <= np.arange(width + 1))
    stack = np.zeros(filled.shape)
    stack[filled] = np.concatenate([summary.triangle for summary in summaries])
    return stack


@kernel
def _unpacked(triangle: Array, rank: int, columns: int) -> Array:
    root, place = np.zeros((rank, columns)), 0
    for i in range(rank):
        for j in range(i, columns):
            root[i, j], place = triangle[place], place + 1
    return root


@kernel
def _factorise(earlier: Array, X: Array, y: Array) -> tuple[Array, int, float, int]:
    """Modified Gram-Schmidt, which gives no row to a column that depends on earlier ones."""
    d = X.shape[1]
    columns, n = np.empty((d + 1, len(earlier) + len(y))), len(earlier)
    for i in range(n):
        for j in range(d + 1):
            columns[j, i] = earlier[i, j]
    for i in range(len(y)):
        if y[i] == y[i]:
            for j in range(d):
                columns[j, n] = X[i, j]
            columns[d, n], n = y[i], n + 1
    root, rank = np.zeros((min(n, d), d + 1)), 0
    for j in range(d + 1):
        left, explained = 0.0, 0.0
        for i in range(n):
            left += columns[j, i] * columns[j, i]
        for i in range(rank):
            explained += root[i, j] * root[i, j]
        if rank == len(root) or j == d or left <= _DEPENDENT * explained:
            continue
        root[rank, j] = np.sqrt(left)
        for k in range(j + 1, d + 1):
            product = 0.0
            for i in range(n):
                product += columns[j, i] * columns[k, i]
            root[rank, k], share = product / root[rank, j], product / left
            for i in range(n):
                columns[k, i] -= share * columns[j, i]
        rank += 1
    triangle, size = np.empty(rank * (2 * d + 3 - rank) // 2), 0
    for i in range(rank):
        for j in range(i, d + 1):
            triangle[size], size = root[i, j], size + 1
    return triangle, rank, left, n - len(earlier)
