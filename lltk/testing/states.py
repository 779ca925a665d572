"""Look inside a state, whatever it is made of."""

import hashlib
import io
import pickle
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from lltk.components.context import Predictor
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.state.codec import encode


def digest(value: object) -> bytes | None:
    """A fingerprint of what saving the value would write, or None if it cannot be saved."""
    try:
        document, buffers = encode(value)
    except LltkError:
        return None
    return hashlib.sha256(b"".join([repr(document).encode(), *buffers])).digest()


def numbers_in(value: object, *, learners: bool = True) -> Array:
    """Every number that a value holds, in any object, with or without its `learners`' states."""
    collector = _Collector(learners)
    with suppress(Exception):  # what was reached before an object that cannot be walked
        collector.dump(value)
    return np.concatenate([collector.scalars, *collector.arrays], dtype=np.float64)


class _Collector(pickle.Pickler):
    """Pickling walks any object, compiled ones included. Its output is thrown away."""

    def __init__(self, learners: bool) -> None:
        super().__init__(io.BytesIO())
        self.scalars: list[float] = []
        self.arrays: list[Any] = []
        self._learners = learners

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, int | float | np.integer | np.floating):
            self.scalars.append(float(value))
        elif not isinstance(value, type | FunctionType | ModuleType):
            return None
        return ""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
            self.arrays.append(value.ravel())
            return tuple, ()
        if isinstance(value, Predictor) and not self._learners:
            return tuple, ([value.representation],)
        return NotImplemented
