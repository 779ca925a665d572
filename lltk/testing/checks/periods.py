"""Checks of a meta-updater's own batch methods, on panels."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from lltk.components import MetaUpdater
from lltk.components.metas import Forecaster
from lltk.core.arrays import Array
from lltk.core.periods import Period
from lltk.core.state_types import init_arguments
from lltk.engine import Engine
from lltk.registry.lookup import registered
from lltk.testing.assertions import NotApplicable, difference, digest, require
from lltk.testing.examples import any_seed
from lltk.testing.rules import ON_TABLES, RUNS, Check, Precondition, Rule, for_all
from lltk.testing.runs import Run
from lltk.testing.visits import engine_for, in_time

_TASKS, _TIMES = 4, (1.0, 2.0, 3.0, 5.0, 6.0, 7.5)
_ABSENT, _BLANK = 0.25, 0.15  # the chances that a task skips a period, and that a label is missing
_REORDERED = 1e-6  # the rounding of sums that are taken in another order
_METHODS = ("predict_batch", "learn_batch")

_OWN_BATCHES = Precondition(
    lambda run: any(getattr(type(run.meta), m) is not getattr(MetaUpdater, m) for m in _METHODS),
    "It has no batch methods of its own.",
)


def _on_panels(*needs: str) -> Callable[[Rule], Check]:
    where = [_OWN_BATCHES, ON_TABLES]
    return for_all("meta", where=where, needs=(*RUNS, *needs), timed=True, seed=any_seed)


def _panel(run: Run, seed: int) -> list[Period]:
    """Tasks that join late, skip periods, have several rows in one, and lack some labels."""
    rng, width = np.random.default_rng(seed), run.widths[seed % len(run.widths)]
    schema, names = in_time(run).schema(width), tuple("abcd")
    weights, periods = rng.normal(size=(_TASKS, width)), []
    for turn, time in enumerate(_TIMES):
        counts = rng.integers(1, 3, _TASKS) * (rng.random(_TASKS) > _ABSENT)
        counts[:2], counts[turn + 2 :] = np.maximum(counts[:2], 1), 0
        owners = np.repeat(np.arange(_TASKS), counts)
        X = rng.normal(size=(len(owners), width))
        y = run.labels((X * weights[owners]).sum(axis=1) / 2 + rng.normal(size=len(X)) / 2)
        y[1:][rng.random(len(y) - 1) < _BLANK] = np.nan
        cells: dict[str, Any] = {"X": X, "y": y, "local": 0 * X[:, 0] + time, "rows": owners + 1}
        periods.append(Period(time=time, names=names, owners=owners, schema=schema, **cells))
    return periods


def _forecasts(engine: Engine, period: Period) -> Array:
    """Learn a period. Return its predictions and, where there are any, the ends of its ranges."""
    ranged = engine.tasks and engine.inspect()[2].loss.family in ("real", "count")
    result = engine.learn(period, interval=0.8 if ranged else None)
    return np.column_stack([a for a in (result.predictions, result.ranges) if a is not None])


@_on_panels()
def periods_resume(run: Run, seed: int) -> None:
    """Learning a period leaves the old state as it was, and saving between two changes nothing."""
    unbroken, resumed = engine_for(run), engine_for(run)
    with registered(map(type, run.parts.values())), tempfile.TemporaryDirectory() as folder:
        for period in _panel(run, seed):
            state, memories = unbroken.inspect()[:2] if unbroken.tasks else (None, {})
            before = digest(old := (state, dict(memories)))
            found = difference(_forecasts(unbroken, period), _forecasts(resumed, period))
            require(not found, f"At time {period.time:g}, a second engine forecast {found}.")
            require(digest(old) == before, f"Learning time {period.time:g} changed it in place.")
            if all(part.saveable for part in run.parts.values()) and before is not None:
                resumed.save(path := Path(folder, "engine.lltk"))
                resumed = Engine.load(path)


@_on_panels("periods-resume")
def batch_does_not_peek(run: Run, seed: int) -> None:
    """A row's forecast depends on no label of its period, and on no other row of it."""
    engine = engine_for(run)
    first, *periods = _panel(run, seed)
    engine.learn(first)
    for period in periods:
        blank = attrs.evolve(period, y=period.y * np.nan)
        apart = [_forecasts(engine, blank.take(np.array([i]))) for i in range(len(period.y))]
        found = difference(_forecasts(engine, period), np.concatenate(apart), _REORDERED)
        require(not found, f"At time {period.time:g}, rows together and apart give {found}.")


@_on_panels("periods-resume")
def batch_agrees(run: Run, seed: int) -> None:
    """Its own batch methods give what `predict` and `learn` give task by task."""
    if run.meta.batched or isinstance(run.meta, Forecaster):
        raise NotApplicable("It has no other way to learn than by its batch methods.")
    cls, defaults = type(run.meta), {method: getattr(MetaUpdater, method) for method in _METHODS}
    looping = type(cls.__name__, (cls,), {"name": cls.name, **defaults})(**init_arguments(run.meta))
    own, plain = engine_for(run), engine_for(attrs.evolve(run, meta=looping))
    for period in _panel(run, seed):
        found = difference(
            _forecasts(own, period)[:, 0], _forecasts(plain, period)[:, 0], _REORDERED
        )
        require(not found, f"At time {period.time:g}, the batch and the loop forecast {found}.")
