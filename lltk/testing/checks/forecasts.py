"""Checks of a component's own `forecast`: its scores, its variances and its quantiles."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from lltk.components import Learner, MetaUpdater, OnlineLearner
from lltk.core.arrays import Array, read_only
from lltk.core.forecasts import Forecast
from lltk.core.tasks import Task
from lltk.testing.assertions import difference, require
from lltk.testing.examples import any_stream, any_task
from lltk.testing.rules import ON_ROWS, REPEATS, Precondition, for_all, on_arrays, overrides
from lltk.testing.runs import Run, fixed_rows, trained

_LEVELS = read_only([0.05, 0.5, 0.8])
_COMPILED = 1e-7  # compiled sums are reordered, and a long pass adds their differences up

_OWN_FORECAST = Precondition(
    lambda run: type(run.component).forecast not in (Learner.forecast, MetaUpdater.forecast),
    "It has no forecast of its own.",
)
_OWN_PASS = overrides(OnlineLearner, "run_forecast", "It has no run_forecast of its own.")
_NUMBERS = Precondition(
    lambda run: run.loss.family in ("real", "count"), "Only numbers and counts have ranges."
)


@for_all(
    "learner", "meta", where=[_OWN_FORECAST, ON_ROWS, _NUMBERS], needs=REPEATS, stream=any_stream
)
def forecast_agrees(run: Run, stream: list[Task]) -> None:
    """Its `forecast` has the scores of `predict`, positive variances, and rising quantiles."""
    X = fixed_rows(6, stream[0].X.shape[1])
    if run.kind == "learner":
        task = stream[-1]
        state = run.learner.fit(task.X, task.y, np.zeros(len(task.y)), run.context(task.X))
        _require_forecast(run.learner, lambda: (state, X, np.zeros(len(X)), run.context(X)))
        return
    engine = trained(run, stream).engine
    state, memories, _ = engine.inspect()
    X = engine.encode(Task("rows", X, np.zeros(len(X)), schema=run.schema(X.shape[1])))
    for memory in (None, *memories.values()):
        _require_forecast(run.meta, lambda own=memory: (state, own, X, engine.inspect()[2]))


def _require_forecast(component: Learner | MetaUpdater, given: Callable[..., Any]) -> None:
    """`given` makes the arguments anew, so that both calls get the same random stream."""
    scores, forecast = component.predict(*given()), component.forecast(*given())
    require(isinstance(forecast, Forecast), f"It returned a {type(forecast).__name__}.")
    found = difference(scores, forecast.scores)
    require(not found, f"`predict` and `forecast` give {found}.")
    if forecast.variances is not None:
        variances = np.asarray(forecast.variances)
        fine = (
            variances.shape == np.shape(scores) and ((variances > 0) & (variances < np.inf)).all()
        )
        require(fine, f"For {len(scores)} rows, its variances are {variances.tolist()}.")
    if (quantiles := forecast.quantiles(_LEVELS)) is not None:
        fine = np.shape(quantiles) == (len(scores), len(_LEVELS)) and np.isfinite(quantiles).all()
        shown = f"At the levels {_LEVELS.tolist()}, it gives {np.asarray(quantiles).tolist()}."
        require(fine and (np.diff(quantiles, axis=1) >= 0).all(), shown)


@on_arrays("learner", _OWN_PASS, _NUMBERS, needs=REPEATS, task=partial(any_task, unlabelled=True))
def run_forecast_agrees(run: Run, task: Task) -> None:
    """Its own `run_forecast` equals `forecast` and `run` row by row."""
    learner, offset = run.learner.online(), read_only(np.zeros(len(task.y)))

    def through(method: Callable[..., tuple[Any, Forecast]]) -> Array:
        ctx = run.context(task.X)
        state = learner.init(task.X.shape[1], ctx)
        return _rows(method(learner, state, task.X, task.y, offset, ctx)[1])

    fast, plain = through(type(learner).run_forecast), through(OnlineLearner.run_forecast)
    found = difference(fast, plain, _COMPILED)
    require(not found, f"The scores and variances of the two passes are {found}.")


@for_all("meta", where=[_OWN_FORECAST, ON_ROWS, _NUMBERS], needs=REPEATS, stream=any_stream)
def variances_causal(run: Run, stream: list[Task]) -> None:
    """A step has variances if `forecast` has, and none depends on its own label or a later one."""
    engine, last = trained(run, stream).engine, stream[-1]
    state, memories, ctx = engine.inspect()
    X = engine.encode(Task(last.name, last.X, last.y, schema=run.schema(last.X.shape[1])))
    memory, labels = memories[last.name], np.abs(last.y).round()  # which suit any numeric target

    def variances(y: Array) -> Array | None:
        own = deepcopy(ctx)
        own.rows = len(y)
        return run.meta.learn(state, memory, Task(last.name, X, y), own).variances

    given = variances(labels)
    if given is None:
        lacks = run.meta.forecast(state, memory, X, ctx).variances is None
        require(lacks, "Its forecast has variances and its step has none, so they go unused.")
        return
    for row in {0, len(labels) // 2, len(labels) - 1}:
        changed = variances(np.concatenate([labels[:row], 2 * labels[row:] + 1]))
        found = difference(given[: row + 1], np.asarray(changed)[: row + 1])
        require(not found, f"Changing the labels from index {row} on changed a variance: {found}.")


def _rows(forecast: Forecast) -> Array:
    variances = np.nan if forecast.variances is None else forecast.variances
    return np.column_stack(np.broadcast_arrays(forecast.scores, variances))
