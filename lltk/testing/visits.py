"""Many visits at once, as the engine takes a table: with or without times, weights and offsets."""

from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import Batch, RawVisits
from lltk.engine import Engine, runs
from lltk.predictions.serving import Served, by_number
from lltk.testing.runs import Run

_TASKS = 12
_TRAINING = 8  # visits, before a batch is tried
_BLANK = 0.15  # the chance that a label is missing, after the first of its visit


def in_time(run: Run) -> Run:
    """The same components, on a table that has a time column."""
    return attrs.evolve(run, form="periods")


def engine_for(run: Run) -> Engine:
    """An engine with no baselines, and no bound but one under test."""
    bounds = [run.bound] if run.bound else []
    return Engine(**run.parts, loss=run.loss.name, baselines=False, bounds=bounds)


def visits_of(run: Run, tasks: Indices, sizes: Indices, times: Array, **by_row: Array) -> RawVisits:
    """Visits to these numbered `tasks`. Their `times` count only if the run is in time."""
    if run.form == "periods":
        by_row["times"] = by_row["local"] = np.repeat(times, sizes)
    arrays: dict[str, Any] = {name: read_only(values) for name, values in by_row.items()}
    names, schema = [f"t{task}" for task in tasks], run.schema(by_row["X"].shape[1])
    return RawVisits(names=names, starts=np.cumsum(sizes) - sizes, schema=schema, **arrays)


def random_visits(run: Run, seed: int, count: int) -> RawVisits:
    """Short visits to related tasks, most of which come back. Each has a time of its own.

    Each round visits the tasks in a new order, so that the engine can batch several visits.
    """
    rng, width = np.random.default_rng(seed), run.widths[seed % len(run.widths)]
    rounds = [rng.permutation(_TASKS) + 2 * turn for turn in range(count // _TASKS + 1)]
    tasks, sizes = np.concatenate(rounds)[:count], rng.integers(1, 4, count)
    weights = rng.normal(size=width) + rng.normal(size=(tasks.max() + 1, width)) / 2
    X = rng.normal(size=(sizes.sum(), width))
    noisy = (X * weights[np.repeat(tasks, sizes)]).sum(axis=1) + rng.normal(size=len(X))
    blank = rng.random(len(X)) < _BLANK
    blank[np.cumsum(sizes) - sizes] = False
    y = np.where(blank, np.nan, run.labels(noisy / (1 + width) ** 0.5))
    return visits_of(run, tasks, sizes, np.cumsum(rng.uniform(0.5, 1.5, count)), X=X, y=y)


def learned(engine: Engine, *parts: RawVisits) -> Array:
    """Teach the parts in turn. Return each row's prediction, and then the ends of its range."""
    outcomes = runs.Run(engine).learn(parts)
    return np.concatenate([np.column_stack([own.predictions, own.usual]) for own in outcomes])


def one_by_one(visits: RawVisits) -> list[RawVisits]:
    """Each visit by itself."""
    return [visits.take(slice(k, k + 1)) for k in range(len(visits.names))]


def next_batch(engine: Engine, visits: RawVisits) -> Batch:
    """Visits to distinct tasks, as a trained engine would show them to its meta-updater."""
    state = engine._begun()
    visits, _ = by_number(state, visits)
    y, serials = read_only(state.encoder.labels(visits)[0]), state.learned + visits.owners
    return attrs.evolve(Served(state, visits).batch, y=y, serials=serials, closes=True)


def trained_with_batch(run: Run, seed: int) -> tuple[Engine, Batch]:
    """An engine after a few random visits, and a batch of known and new tasks that could follow.

    In time, the batch is one period.
    """
    visits, engine = random_visits(run, seed, _TRAINING + 2), engine_for(run)
    learned(engine, visits.take(slice(_TRAINING)))
    later = visits.take(np.array([0, 1, _TRAINING, _TRAINING + 1]))
    if visits.times is not None:
        times = read_only(np.full(len(later.y), visits.times[-1]))
        later = attrs.evolve(later, times=times, local=times)
    return engine, next_batch(engine, attrs.evolve(later, names=[*later.names[:2], "u", "v"]))
