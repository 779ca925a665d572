"""Ranges for numbers and counts: what users may ask for, and where the ends come from."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from lltk.calibration.calibrator import Errors
from lltk.core.arrays import Array, Indices
from lltk.core.batches import Batch
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.forecasts import Forecast
from lltk.core.losses import Loss
from lltk.core.notices import Notice, log_notices
from lltk.core.results import Tally
from lltk.features.targets import TargetEncoder
from lltk.state.engine_state import EngineState

USUAL_ENDS = np.array([0.1, 0.9])
"""The levels of the ends of the ranges that go on record."""

FAMILIES = ("real", "count")
_FEW_ERRORS = 50  # with so many, the coverage of 80% ranges is still uncertain by 6 points
_DIGITS = 15  # of a level, so that the ends of 0.8 are exactly 0.1 and 0.9
_MANY_VISITS, _LONG_VISIT = 128, 64  # beyond both, only a sample of a visit's rows calibrates
_FIRST_ROWS, _LATER_ROWS = 16, 48  # the size of that sample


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
    errors = state.calibrator.model.shape.errors
    if 0 < errors < _FEW_ERRORS and not state.calibrator.warned:
        state.calibrator.warned = True
        message = f"the ranges rest on only {errors} error(s), so they are rough."
        log_notices([Notice(kind="rough ranges", message=message, count=errors)])
    if not errors:
        raise LltkError(
            "Ranges come from the errors made while learning, and "
            + (
                "this state has no record of them. Teach it new labelled rows, a hundred or more "
                "if you can, or learn the table into a new state."
                if state.visits.tally.rows[:, Tally.SCORED].any()
                else "there has been none yet. Teach the engine more labelled rows."
            )
        )


def errors_of(
    batch: Batch, made: Forecast, predictions: Array, y: Array, widening: Array
) -> Errors:
    """The rows as the calibrator takes them. `predictions` and `y` are in the target's units."""
    variances, deviations = (
        np.full(len(y), np.nan) if own is None else np.asarray(own, float)
        for own in (made.variances, made.deviations)
    )
    tasks = batch.tasks
    return Errors(
        tasks, batch.owners, predictions, y, variances, deviations, widening, batch.weight
    )


def calibrating_rows(batch: Batch) -> Indices | None:
    """The rows that teach the calibrator, or None for all of them.

    It costs more for a row than most learners do, and a long visit's later rows add little.
    """
    assert batch.serials is not None
    sizes = batch.sizes
    sampled = (sizes > _LONG_VISIT) & (
        batch.serials[batch.starts] * sizes > _MANY_VISITS * _LONG_VISIT
    )
    if not sampled.any():
        return None
    counts = np.where(sampled, _FIRST_ROWS + _LATER_ROWS, sizes)
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    later = np.maximum(places - _FIRST_ROWS, 0)
    skipped = later * np.repeat(sizes - counts, counts) // _LATER_ROWS
    return np.asarray(np.repeat(batch.starts, counts) + places + skipped)


def own_quantiles(
    state: EngineState,
    made: Forecast,
    levels: Array,
    target: TargetEncoder,
    shift: Array | float = 0,
) -> Array | None:
    """A forecast's own quantiles, if it has any, moved by a `shift` and in the target's units."""
    if (own := made.quantiles(levels)) is None:
        return None
    own = np.asarray(own, dtype=np.float64)
    if own.shape != (len(made.scores), len(levels)) or np.isnan(own).any():
        raise LltkError(f"{state.model.meta} returned no quantile for each row and level.")
    own = target.restricted((np.sort(own, axis=1).T + shift).T, None, target)
    return target.decode(own, state.loss)


def possible(quantiles: Array, loss: Loss, target: TargetEncoder) -> Array:
    """Quantiles that the target can take: whole counts, and shares up to 100%."""
    return rounded(quantiles, loss) if target.ceiling(target) is None else quantiles.clip(max=1.0)


def rounded(quantiles: Array, loss: Loss) -> Array:
    """Those of counts are whole numbers."""
    return np.rint(quantiles) if loss.family == "count" else quantiles


def _require_numbers(loss: Loss) -> None:
    if loss.family not in FAMILIES:
        raise UnmetNeed(
            f"Ranges are for numbers and counts, and the {loss.name} loss is for classes. "
            "Leave the interval out."
        )
