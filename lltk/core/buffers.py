"""An array that grows in place, for what an engine keeps of every task or visit."""

from __future__ import annotations

import numpy as np

from lltk.core.arrays import Array, Indices
from lltk.core.state_types import state_type


@state_type("lltk.Buffer", dump=lambda own: own.rows, restore=lambda rows: Buffer(rows))
class Buffer:
    """A matrix with room for more rows. A row that was never written holds zeros."""

    def __init__(self, rows: Array) -> None:
        self._data, self._length = rows, len(rows)

    def __len__(self) -> int:
        return self._length

    @property
    def rows(self) -> Array:
        return self._data[: self._length]

    def take(self, places: Indices) -> Array:
        """A copy of some rows, which may lie beyond the last."""
        found, inside = np.zeros((len(places), self._data.shape[1])), places < self._length
        found[inside] = self._data[places[inside]]
        return found

    def put(self, places: Indices, rows: Array) -> None:
        """Write some rows, which may lie beyond the last."""
        length = max(self._length, int(places.max(initial=-1)) + 1)
        if length > len(self._data):
            old, self._data = self.rows, np.zeros((length + length // 2, self._data.shape[1]))
            self._data[: len(old)] = old
        self._data[places], self._length = rows, length

    def append(self, rows: Array) -> None:
        self.put(self._length + np.arange(len(rows)), rows)
