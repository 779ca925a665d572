"""How a check ends early, and how it compares what should be equal."""

import traceback
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lltk.core.errors import cause

ROUNDING = 1e-9
"""A relative difference that the order of a sum can explain."""

_LIBRARIES = (Path(__file__).parents[1], Path(np.__file__).parent)


class Broken(AssertionError):
    """The rule does not hold. The message says what was seen instead."""


class Moot(Exception):
    """The rule says nothing about this example, for this reason."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Broken(otherwise)


def difference(first: ArrayLike, second: ArrayLike, tolerance: float = ROUNDING) -> str | None:
    """Where two sets of numbers first differ, and how. NaN equals NaN."""
    a, b = (np.asarray(values, dtype=np.float64) for values in (first, second))
    if a.shape != b.shape:
        return f"shape {a.shape} against {b.shape}"
    if np.array_equal(a, b):
        return None
    close = np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True).ravel()
    i = int(close.argmin())
    place = f" at index {i}" if a.size > 1 else ""
    return None if close[i] else f"{a.flat[i]:.10g} against {b.flat[i]:.10g}{place}"


def require_same(first: Mapping[str, ArrayLike], second: Mapping[str, ArrayLike], how: str) -> None:
    """Two transcripts must agree, though the second was made in another way: `how`."""
    for what in {**first, **second}:
        found = difference(first.get(what, ()), second.get(what, ()))
        require(not found, f"{how}, {what} changed: {found}.")


def described(error: Exception) -> str:
    """An error as a sentence, with the last line of the author's code that it passed through."""
    if isinstance(error, Broken):
        return str(error)
    foreign = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
    ]
    place = f" ({foreign[-1].filename}:{foreign[-1].lineno})" if foreign else ""
    return f"It raised: {cause(error)}{place}"
