"""Ranges for numbers and counts: what users may ask for, and how the ranges of a visit did."""

import logging
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lltk.calibration.calibrator import Calibration
from lltk.components import Step
from lltk.components.base import one_per_row
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.forecasts import Forecast
from lltk.core.kernels import kernel
from lltk.core.losses import Loss
from lltk.core.records import Coverage
from lltk.encoding.targets import TargetEncoder
from lltk.state.engine_state import EngineState

log = logging.getLogger(__name__)

USUAL_LEVEL = 0.8
"""The level of the ranges whose coverage goes on record."""
USUAL_ENDS = np.array([0.1, 0.9])

_FAMILIES = ("real", "count")
_FEW_ERRORS = 50  # with so many, the coverage of 80% ranges is still uncertain by 6 points
_DIGITS = 15  # of a level, so that the ends of 0.8 are exactly 0.1 and 0.9
_MANY_ERRORS, _LONG_VISIT = 10_000, 128  # beyond both, only a sample of a visit's rows calibrates
_FIRST_ROWS, _LATER_ROWS = 16, 48  # the size of that sample

Rows = slice | NDArray[np.intp]


def checked_levels(levels: ArrayLike) -> Array:
    """The levels of quantiles, as a vector."""
    try:
        vector = np.atleast_1d(np.asarray(levels, dtype=np.float64))
    except (TypeError, ValueError):
        vector = np.empty(0)
    if vector.ndim != 1 or not len(vector) or not ((vector > 0) & (vector < 1)).all():
        raise LltkError(f"Give levels between 0 and 1, such as [0.1, 0.9], not {levels!r}.")
    return vector


def ends_of(interval: object, loss: Loss) -> Array:
    """The levels of the two quantiles between which the share `interval` of the labels lie."""
    if not isinstance(interval, Real) or not 0 < float(interval) < 1:
        raise LltkError(
            f"An interval's level lies between 0 and 1, such as 0.8 for 80%, not {interval!r}."
        )
    _require_numbers(loss)
    return np.array([round((1 + side * float(interval)) / 2, _DIGITS) for side in (-1, 1)])


def require_errors(state: EngineState) -> None:
    """Raise unless the state has errors to make ranges from, and say once if they are few."""
    _require_numbers(state.loss)
    errors = state.calibrator.shape.errors
    if 0 < errors < _FEW_ERRORS and not state.calibrator.warned:
        state.calibrator.warned = True
        log.warning("Note: the ranges rest on only %d error(s), so they are rough.", errors)
    if not errors:
        unrecorded = sum(visit.scored for visit in state.visits) > 0
        raise LltkError(
            "Ranges come from the errors made while learning, and "
            + (
                "this state was saved by a version that kept no record of them. Teach it new "
                "labelled rows, a hundred or more if you can, or learn the table into a new state."
                if unrecorded
                else "there has been none yet. Teach the engine more labelled rows."
            )
        )


def quantiles(
    state: EngineState,
    names: Sequence[str],
    forecast: Forecast,
    predictions: Array,
    levels: Array,
    owners: NDArray[np.integer] | None = None,
) -> Array:
    """The forecast's own quantiles, or else the calibrator's, in the target's units.

    `predictions` are its scores in those units. The other arguments are `Calibrator.run`'s.
    """
    own = forecast.quantiles(levels)
    if own is None:
        variances = _variances(state, forecast.variances, len(predictions))
        calibration = state.calibrator.run(names, predictions, variances, None, levels, owners)
        return _whole(calibration.quantiles, state.loss)
    return decoded(state, own, (len(predictions), len(levels)), state.encoder.target)


def decoded(
    state: EngineState,
    own: ArrayLike | None,
    shape: tuple[int, int],
    target: TargetEncoder,
) -> Array:
    """A forecast's `own` quantiles in the target's units, and not negative until a label was."""
    own = np.asarray(own, dtype=np.float64)
    if own.shape != shape or np.isnan(own).any():
        raise LltkError(f"{state.model.meta} returned no quantile for each row and level.")
    own = target.restricted(np.sort(own, axis=1), None, target)
    return _whole(target.decode(own, state.loss), state.loss)


@attrs.define(eq=False)
class RangeCheck:
    """A visit's `coverage` for the record, its `calibration` to commit, and the fields `asked`."""

    calibration: Calibration | None = None
    coverage: Coverage | None = None
    asked: dict[str, Any] = attrs.field(factory=dict)


def check(
    state: EngineState,
    name: str,
    predictions: Array,
    step: Step,
    y: Array,
    start: int,
    interval: float | None,
    own_ends: Callable[[Array], Array] | None,
) -> RangeCheck:
    """Give each row of a visit its range, and then see its label. Nothing is committed.

    The rows before `start` have no real prediction. `own_ends` gives the model's own quantiles
    at some levels, if it has any.
    """
    loss = state.loss
    if loss.family not in _FAMILIES:
        return RangeCheck()
    if start:
        predictions = np.concatenate([np.full(start, np.nan), predictions[start:]])
    variances = _variances(state, step.variances, len(y))

    def ends_at(rows: Rows, labels: Array, levels: Array) -> tuple[Calibration, Array]:
        own = None if variances is None else variances[rows]
        found = state.calibrator.run([name], predictions[rows], own, labels[rows], levels)
        if own_ends:
            return found, np.where(np.isnan(predictions)[:, None], np.nan, own_ends(levels))[rows]
        return found, _whole(found.quantiles, loss)

    sample = _sample(len(y), state.calibrator.shape.errors)
    calibration, ends = ends_at(sample, y, USUAL_ENDS)
    checked = RangeCheck(calibration, coverage_of(ends, y[sample], USUAL_LEVEL))
    if interval is not None:
        taught = np.full(len(y), np.nan)
        taught[sample] = y[sample]
        _, ends = ends_at(slice(None), taught, ends_of(interval, loss))
        checked.asked = {"ranges": ends, "coverage": coverage_of(ends, y, float(interval))}
    return checked


def _sample(rows: int, errors: int) -> Rows:
    """The rows of a visit that teach the calibrator, which has seen so many `errors`.

    It costs more for a row than most learners do, and a long visit's later rows add little.
    """
    if rows <= _LONG_VISIT or errors < _MANY_ERRORS:
        return slice(None)
    later = np.arange(_FIRST_ROWS, rows, (rows - _FIRST_ROWS) // _LATER_ROWS)
    return np.concatenate([np.arange(_FIRST_ROWS), later])


def coverage_of(ends: Array, y: Array, level: float) -> Coverage | None:
    """How the ranges, of shape (rows, 2), did on the rows that have both a range and a label."""
    covered, rows = _tally(read_only(ends), read_only(y))
    return Coverage(level, covered, rows) if rows else None


@kernel
def _tally(ends: Array, y: Array) -> tuple[int, int]:
    covered = rows = 0
    for i in range(len(y)):
        covered += ends[i, 0] <= y[i] <= ends[i, 1]
        rows += not math.isnan(y[i] - ends[i, 0])
    return covered, rows


def _require_numbers(loss: Loss) -> None:
    if loss.family not in _FAMILIES:
        raise UnmetNeed(
            f"Ranges are for numbers and counts, and the {loss.name} loss is for classes. "
            "Leave the interval out."
        )


def _variances(state: EngineState, variances: Array | None, rows: int) -> Array | None:
    source = state.model.meta.name
    return None if variances is None else one_per_row(variances, rows, source, "variances")


def _whole(quantiles: Array, loss: Loss) -> Array:
    return np.rint(quantiles) if loss.family == "count" else quantiles
