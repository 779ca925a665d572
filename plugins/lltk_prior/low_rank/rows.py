"""Tasks' rows, rotated so that a prior with one variance for all slopes makes them independent."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, state_type

Single = NDArray[np.float32]

_ROUNDING = 1e-12  # a direction with this share of the greatest one's square is none


@state_type("lltk_prior.RotatedRows")
@attrs.frozen(eq=False)
class RotatedRows:
    """Rows `X` and labels `y` with the same sums of products as a task's `count` own.

    There is at most one for each column. The first is the task's mean, and the others are its
    principal components. `residual` is the sum of squares that no weights explain.
    """

    X: Single
    y: Array
    residual: float
    count: int


def rotate(X: Array, y: Array, factor: Array, earlier: RotatedRows | None) -> RotatedRows:
    """The `earlier` rows and the labelled ones of these, orthogonal once scaled by `factor`."""
    X, y = X[~np.isnan(y)], y[~np.isnan(y)]
    residual, count = 0.0, len(y)
    if earlier:
        X, y = np.vstack([earlier.X, X]), np.append(earlier.y, y)
        residual, count = earlier.residual, count + earlier.count
    constant = X[:, 0] / np.linalg.norm(X[:, 0])
    mean, level = constant @ X, constant @ y
    centred, y = (X - np.outer(constant, mean)) * factor, y - constant * level
    centred[:, 0] = 0.0
    short = len(X) <= X.shape[1]
    values, axes = np.linalg.eigh(centred @ centred.T if short else centred.T @ centred)
    kept = values > _ROUNDING * max(values[-1], mean[0] ** 2)
    rotation = axes[:, kept] if short else centred @ (axes[:, kept] / np.sqrt(values[kept]))
    labels = y @ rotation
    residual += float(np.square(y - rotation @ labels).sum())
    rows = np.vstack([mean, rotation.T @ centred / factor]).astype(np.float32)
    return RotatedRows(rows, np.append(level, labels), residual, count)


class RowStack:
    """Many tasks' rotated rows, standardised, in pieces of one length that are padded with zeros.

    Attributes
    ----------
    X, y, filled
        Indexed (piece, row, column) and (piece, row).
    owners
        Each piece's task.
    exposures
        What the noise, the slopes' variance and the intercept's add to each label's variance.
    residual, freedom
        The sum of squares that no weights explain, and its degrees of freedom.
    """

    def __init__(
        self, tasks: Sequence[RotatedRows], centre: Array, factor: Array, unit: float
    ) -> None:
        sizes = np.array([len(task.y) for task in tasks])
        length = int(np.median(sizes))
        if sizes.max() * len(sizes) <= 2 * sizes.sum():
            length = sizes.max()
        pieces = -(-sizes // length)
        self.tasks, self.owners = len(tasks), np.repeat(np.arange(len(tasks)), pieces)
        self._starts = np.cumsum(pieces) - pieces
        X = np.zeros((pieces.sum() * length, len(centre)), np.float32)
        y, filled = np.zeros(len(X)), np.zeros(len(X), bool)
        for task, start in zip(tasks, self._starts * length, strict=True):
            rows = slice(start, start + len(task.y))
            X[rows], y[rows], filled[rows] = task.X, task.y / unit, True
            X[start] -= task.X[0, 0] * centre
        X *= factor.astype(np.float32)
        squares = np.einsum("ij,ij->i", X[:, 1:], X[:, 1:])
        self.X = X.reshape(-1, length, len(centre))
        self.y, self.filled = y.reshape(-1, length), filled.reshape(-1, length)
        exposures = np.column_stack([filled, squares, X[:, 0] ** 2]).astype(np.float64)
        self.exposures = exposures.reshape(-1, length, 3)
        self.residual = sum(task.residual for task in tasks) / unit**2
        self.freedom = sum(task.count for task in tasks) - int(sizes.sum())

    def times(self, weights: Array) -> Array:
        """X·`weights`, indexed (piece, row, column of the weights)."""
        product = self.X.reshape(self.y.size, -1) @ weights.astype(np.float32)
        return product.reshape(*self.y.shape, -1).astype(np.float64)

    def correlations(self, values: Array) -> Array:
        """Xᵀ·`values` over all rows, for values that are indexed (piece, row, column)."""
        flat = values.reshape(self.y.size, -1).astype(np.float32)
        return (flat.T @ self.X.reshape(self.y.size, -1)).T.astype(np.float64)

    def by_task(self, values: Array) -> Array:
        """Each task's sum of `values`, which has an entry for each piece."""
        return values if len(values) == self.tasks else np.add.reduceat(values, self._starts)
