"""The array type that components exchange."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
T = TypeVar("T")

LARGEST = 1e100
"""The largest magnitude that lltk accepts: sums of squares of such numbers stay finite."""


def read_only(values: ArrayLike) -> Array:
    """A contiguous, read-only view. One layout also means one compiled version per kernel."""
    array = np.ascontiguousarray(values, np.float64)
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def padded(array: Array, length: int, fill: float = 0.0) -> Array:
    """A copy of an array with at least `length` rows. Any new ones hold `fill`.

    >>> padded(np.ones(2), 3)
    array([1., 1., 0.])
    """
    if length <= len(array):
        return array.copy()
    return np.concatenate([array, np.full((length - len(array), *array.shape[1:]), fill)])


def rows_at(array: Array, tasks: Indices, fill: float = 0.0) -> Array:
    """Some rows of an array that has one for each task. Those beyond its last hold `fill`.

    The result may be the array itself, so it must not be changed.

    >>> rows_at(np.array([5.0, 6.0]), np.array([1, 3]))
    array([6., 0.])
    """
    if _are_all(tasks, array):
        return array
    if tasks.max(initial=-1) < len(array):
        return array.take(tasks, axis=0)
    found, inside = np.full((len(tasks), *array.shape[1:]), fill), tasks < len(array)
    found[inside] = array[tasks[inside]]
    return found


def with_rows(array: Array, tasks: Indices, rows: Array, fill: float = 0.0) -> Array:
    """A new array, in which some tasks have these `rows`. Any that are skipped get `fill`.

    >>> with_rows(np.array([5.0]), np.array([2]), np.array([7.0]))
    array([5., 0., 7.])
    """
    if len(rows) >= len(array) and _are_all(tasks, rows):
        return rows
    after = padded(array, int(tasks.max()) + 1, fill)
    after[tasks] = rows
    return after


def _are_all(tasks: Indices, array: Array) -> bool:
    return len(tasks) == len(array) and tasks.tobytes() == np.arange(len(tasks)).tobytes()


def run_bounds(values: NDArray[Any]) -> Indices:
    """Where each run of equal values begins, and then where the last one ends.

    >>> run_bounds(np.array([5, 5, 2]))
    array([0, 2, 3])
    """
    changes = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    return changes.nonzero()[0]


def split(data: Array, ends: Indices) -> list[Array]:
    """The pieces of a vector that end at these places, as copies that do not keep it alive."""
    return [data[start:end].copy() for start, end in pairwise([0, *ends.tolist()])]


def distinct(items: Sequence[T]) -> tuple[list[T], Indices]:
    """The different objects among the `items`, by identity, and each item's index among them."""
    found = dict(zip(map(id, items), items, strict=True))
    if len(found) == 1:
        return [items[0]], np.zeros(len(items), np.intp)
    places = dict(zip(found, range(len(found)), strict=True))
    indices = np.fromiter(map(places.__getitem__, map(id, items)), np.intp, len(items))
    return list(found.values()), indices


def within(scores: Array, y: Array | None, floor: float | None, ceiling: float | None) -> Array:
    """Scores, with rows on their last axis, held to each limit until a label `y` has passed it.

    >>> within(np.array([-1.0, -1.0, -1.0]), np.array([2.0, -3.0, 2.0]), 0.0, None)
    array([ 0.,  0., -1.])
    """
    for limit, hold, passes in ((floor, np.maximum, np.less), (ceiling, np.minimum, np.greater)):
        if limit is not None:
            held = hold(scores, limit)
            if y is not None and np.count_nonzero(passed := passes(y, limit)):
                held = np.where(np.cumsum(passed) > passed, scores, held)
            scores = held
    return scores
