"""Checks of a meta-updater's own batch methods, on panels."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from lltk.components import MetaUpdater
from lltk.core.arrays import Array
from lltk.core.errors import UnmetNeed
from lltk.core.periods import Period
from lltk.core.state_types import init_arguments
from lltk.engine import Engine
from lltk.registry.lookup import registered
from lltk.testing.assertions import NotApplicable, difference, digest, require
from lltk.testing.examples import any_seed
from lltk.testing.rules import RUNS, Check, Precondition, Rule, for_all
from lltk.testing.runs import Run

_TASKS, _TIMES = 4, (1.0, 2.0, 3.0, 5.0, 6.0, 7.5)
_ABSENT, _BLANK = 0.25, 0.15  # the chances that a task skips a period, and that a label is missing
_REORDERED = 1e-6  # the rounding of sums that are taken in another order
_METHODS = ("predict_batch", "learn_batch")

_OWN_BATCHES = Precondition(
    lambda run: any(getattr(type(run.meta), m) is not getattr(MetaUpdater, m) for m in _METHODS),
    "It has no batch methods of its own.",
)
_ON_TABLES = Precondition(lambda run: run.form in ("table", "periods"), "It takes no tables.")


def _in_time(*needs: str) -> Callable[[Rule], Check]:
    where = [_OWN_BATCHES, _ON_TABLES]
    return for_all("meta", where=where, needs=(*RUNS, *needs), timed=True, seed=any_seed)


def _panel(run: Run, seed: int) -> list[Period]:
    """Tasks that join late, skip periods, have several rows in one, and lack some labels."""
    rng, width = np.random.default_rng(seed), run.widths[seed % len(run.widths)]
    schema, names = attrs.evolve(run, form="periods").schema(width), tuple("abcd")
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


def _engine(run: Run, meta: MetaUpdater | None = None) -> Engine:
    parts: dict[str, Any] = run.parts | {"meta": meta or run.meta}
    return Engine(**parts, loss=run.loss.name, baselines=False, bounds=())


def _forecasts(engine: Engine, period: Period) -> Array:
    """Learn a period. Return its predictions and, where there are any, the ends of its ranges."""
    ranged = engine.tasks and engine.inspect()[2].loss.family in ("real", "count")
    result = engine.learn(period, interval=0.8 if ranged else None)
    return np.column_stack([a for a in (result.predictions, result.ranges) if a is not None])


@_in_time()
def periods_resume(run: Run, seed: int) -> None:
    """Learning a period leaves the old state as it was, and saving between two changes nothing."""
    unbroken, resumed = _engine(run), _engine(run)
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


@_in_time("periods-resume")
def batch_does_not_peek(run: Run, seed: int) -> None:
    """A row's forecast depends on no label of its period, and on no other row of it."""
    engine = _engine(run)
    first, *periods = _panel(run, seed)
    engine.learn(first)
    for period in periods:
        blank = attrs.evolve(period, y=period.y * np.nan)
        apart = [_forecasts(engine, blank.take(np.array([i]))) for i in range(len(period.y))]
        found = difference(_forecasts(engine, period), np.concatenate(apart), _REORDERED)
        require(not found, f"At time {period.time:g}, rows together and apart give {found}.")


@_in_time("periods-resume")
def batch_agrees(run: Run, seed: int) -> None:
    """Its own batch methods give what `forecast` and `learn` give task by task."""
    cls, width = type(run.meta), run.widths[0]
    try:
        usual = attrs.evolve(run, form="table").first_context(width)
    except UnmetNeed:
        raise NotApplicable("It needs a time column.") from None
    timed = attrs.evolve(run, form="periods").first_context(width)
    if type(run.meta.init(usual)) is not type(run.meta.init(timed)):
        raise NotApplicable("It has another kind of state in time, and so another algorithm.")
    defaults = {method: getattr(MetaUpdater, method) for method in _METHODS}
    looping = type(cls.__name__, (cls,), {"name": cls.name, "families": cls.families, **defaults})
    own, plain = _engine(run), _engine(run, looping(**init_arguments(run.meta)))
    for period in _panel(run, seed):
        found = difference(
            _forecasts(own, period)[:, 0], _forecasts(plain, period)[:, 0], _REORDERED
        )
        require(not found, f"At time {period.time:g}, the batch and the loop forecast {found}.")
