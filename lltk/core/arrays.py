"""The array type that components exchange."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]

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
