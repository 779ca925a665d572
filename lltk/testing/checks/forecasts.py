"""Checks of what a meta-updater says of its uncertainty: its variances and its quantiles."""

import attrs
import numpy as np

from lltk.core.arrays import Array, read_only
from lltk.core.batches import Batch
from lltk.core.forecasts import Forecast
from lltk.engine import Engine
from lltk.testing.assertions import NotApplicable, difference, require
from lltk.testing.examples import any_seed
from lltk.testing.rules import ON_ROWS, REPEATS, Precondition, for_all
from lltk.testing.runs import Run
from lltk.testing.visits import trained_with_batch

_LEVELS = read_only([0.05, 0.5, 0.8])
_NUMBERS = Precondition(
    lambda run: run.loss.family in ("real", "count"), "It takes only classes, which have no ranges."
)


@for_all("meta", where=[ON_ROWS, _NUMBERS], needs=REPEATS, timed=True, seed=any_seed)
def forecast_sound(run: Run, seed: int) -> None:
    """A `Forecast` has positive variances and deviations, and rising quantiles or never any."""
    engine, batch = trained_with_batch(run, seed)
    forecasts = [_forecast(engine, batch.take(slice(k, k + 1))) for k in range(len(batch.names))]
    ranged = [forecast.quantiles(_LEVELS) is not None for forecast in forecasts]
    require(all(ranged) or not any(ranged), "It gives quantiles for some tasks only.")
    if not any(ranged) and all(f.variances is None and f.deviations is None for f in forecasts):
        raise NotApplicable("It gives bare scores.")
    for forecast in forecasts:
        _require_sound(forecast)


def _require_sound(forecast: Forecast) -> None:
    rows = len(forecast.scores)
    for name in ("variances", "deviations"):
        if getattr(forecast, name) is not None:
            values = np.asarray(getattr(forecast, name))
            fine = values.shape == (rows,) and ((values > 0) & (values < np.inf)).all()
            require(fine, f"For {rows} rows, it gives the {name} {values.tolist()}.")
    if (quantiles := forecast.quantiles(_LEVELS)) is not None:
        fine = np.shape(quantiles) == (rows, len(_LEVELS)) and np.isfinite(quantiles).all()
        shown = f"At the levels {_LEVELS.tolist()}, it gives {np.asarray(quantiles).tolist()}."
        require(fine and (np.diff(quantiles, axis=1) >= 0).all(), shown)


@for_all("meta", where=[ON_ROWS, _NUMBERS], needs=REPEATS, seed=any_seed)
def variances_causal(run: Run, seed: int) -> None:
    """A step has variances just if a forecast has. None depends on its own label or a later one."""
    engine, batch = trained_with_batch(run, seed)
    state, memories, ctx = engine.inspect()
    visit = batch.take(np.array([batch.sizes.argmax()]))

    def variances(y: Array) -> Array | None:
        changed, kept = attrs.evolve(visit, y=read_only(y)), [memories.get(visit.names[0])]
        return attrs.evolve(ctx).learn_batch(state, kept, changed, None).forecast.variances

    given, served = variances(visit.y), _forecast(engine, visit).variances
    if given is None and served is None:
        raise NotApplicable("It gives no variances.")
    require(given is not None, "Its forecast has variances and its step has none.")
    require(served is not None, "Its step has variances, and it predicts without any.")
    for row in range(len(visit.y)):
        changed = variances(np.append(visit.y[:row], 2 * np.abs(visit.y[row:]) + 1))
        found = difference(np.asarray(given)[: row + 1], np.asarray(changed)[: row + 1])
        require(not found, f"Changing the labels from index {row} on changed a variance: {found}.")


def _forecast(engine: Engine, batch: Batch) -> Forecast:
    state, memories, ctx = engine.inspect()
    return ctx.predict_batch(state, [memories.get(name) for name in batch.names], batch.blank())
