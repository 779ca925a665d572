"""What checks assert with: comparisons of numbers and of states, and a test of failure rates."""

import contextlib
import hashlib
import io
import pickle
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from lltk.components.predictors import Predictor
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, cause
from lltk.state.codec import encode

ROUNDING = 1e-9  # a relative difference that the order of a sum can explain
DEFAULT_RISK = 0.1  # how often a claim may fail, where its component does not say
WEIGHT_SLACK = 0.3  # the share by which a weight may miss the effect of repeating its row
REPETITIONS = 30  # the seeds on which something random is tried

_SCREENING_SEEDS = 3  # a claim that holds on these few is not tried on more
_SIGNIFICANCE = 1e-5  # the chance of a false alarm at each look
_LIBRARIES = (Path(__file__).parents[1], Path(np.__file__).parent, Path(contextlib.__file__))


class RuleViolation(AssertionError):
    """A rule does not hold. The message says what was seen instead."""


class NotApplicable(Exception):
    """A rule says nothing about this example. The message says why."""


def require(holds: object, otherwise: str) -> None:
    """Raise `RuleViolation` with the message `otherwise`, unless `holds` is true."""
    if not holds:
        raise RuleViolation(otherwise)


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
    """Require equal transcripts. `how` says in what way the second was made differently."""
    for what in {**first, **second}:
        found = difference(first.get(what, ()), second.get(what, ()))
        require(not found, f"{how}, {what} changed: {found}.")


def described(error: Exception) -> str:
    """An error as a sentence, with the last line of the author's code that it passed through."""
    if isinstance(error, RuleViolation):
        return str(error)
    foreign = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
    ]
    place = f" ({foreign[-1].filename}:{foreign[-1].lineno})" if foreign else ""
    return f"It raised: {cause(error)}{place}"


def excess_failures(fails: Callable[[int], bool], risk: float) -> str | None:
    """Test whether a claim fails more often than `risk`, by a one-sided binomial test.

    `fails` tries the claim under one seed. The result is a count such as "9 of 12 runs" if the
    excess is significant, and otherwise None.
    """
    if not any(map(fails, range(_SCREENING_SEEDS))):
        return None
    failures = 0
    for runs in range(1, REPETITIONS + 1):
        failures += fails(_SCREENING_SEEDS + runs)
        if failures and scipy.special.bdtrc(failures - 1, runs, risk) < _SIGNIFICANCE:
            return f"{failures} of {runs} runs"
    return None


def digest(value: object) -> bytes | None:
    """A fingerprint of what saving the value would write, or None if it cannot be saved."""
    try:
        document, buffers = encode(value)
    except LltkError:
        return None
    return hashlib.sha256(b"".join([repr(document).encode(), *buffers])).digest()


def numbers_in(value: object, *, learners: bool = True) -> Array:
    """Every number inside any object. With `learners` false, learners' states are left out."""
    collector = _NumberCollector(learners)
    with contextlib.suppress(Exception):  # what was reached before an object that cannot be walked
        collector.dump(value)
    return np.concatenate([collector.scalars, *collector.arrays], dtype=np.float64)


class _NumberCollector(pickle.Pickler):
    """Collects numbers by pickling, which walks any object, compiled ones included."""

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
