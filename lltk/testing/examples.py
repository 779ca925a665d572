"""The examples that suit a run, and how an example is shown."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from lltk.core.tasks import OracleTask, Task
from lltk.testing import strategies
from lltk.testing.runs import Run, Stream
from lltk.testing.strategies import Concept, within_unit_ball


def any_task(run: Run, width: int, **options: Any) -> st.SearchStrategy[Task]:
    """A task with the labels that the run's loss takes."""
    return strategies.tasks(columns=width, **options).map(partial(_relabelled, run))


def any_stream(run: Run, width: int, **options: Any) -> st.SearchStrategy[Stream]:
    """A stream of a few long visits or many short ones, or of oracles if the run certifies."""
    if run.form == "oracle":
        return strategies.oracle_streams(columns=width)
    shapes: list[dict[str, Any]] = [
        {},
        {"max_rows": 12, "bounded": True},
        {"max_tasks": 14, "max_rows": 4},
    ]
    drawn = st.sampled_from(shapes).flatmap(
        lambda shape: strategies.streams(columns=width, **shape | options)
    )
    return drawn.map(lambda stream: [_relabelled(run, task) for task in stream])


def _relabelled(run: Run, task: Task) -> Task:
    return Task(task.name, task.X, run.labels(task.y))


def always(strategy: st.SearchStrategy[Any]) -> Callable[[Run, int], st.SearchStrategy[Any]]:
    """The same strategy for every run and number of columns."""
    return lambda run, width: strategy


any_seed = always(strategies.seeds())


def iid_stream(run: Run, width: int, seed: int, tasks: int = 4, rows: int = 8) -> Stream:
    """Independent tasks of independent rows with ‖x‖ ≤ 1 and |y| ≤ 1, or oracles of one concept."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal(width)
    if run.form == "oracle":
        return [Concept(tuple(shared.round(2).tolist())).task(f"t{t + 1}") for t in range(tasks)]
    stream = []
    for t in range(tasks):
        X = within_unit_ball(rng.standard_normal((rows, width)))
        y = X @ (shared + rng.normal(0, 0.3, width)) + rng.normal(0, 0.3, rows)
        stream.append(
            Task(f"t{t + 1}", X, y.clip(-1, 1).round(2) if run.loss.residuals else run.labels(y))
        )
    return stream


def shown(example: Mapping[str, object]) -> str:
    """An example as Python assignments, with every number written out."""
    return "\n".join(f"{name} = {_written(value)}" for name, value in example.items())


def _written(value: object) -> str:
    if isinstance(value, Task):
        return f"Task({value.name!r}, {value.X.tolist()}, {value.y.tolist()})"
    if isinstance(value, OracleTask):
        return f"{getattr(value.label, '__self__', value.label)}.task({value.name!r})"
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], Task | OracleTask):
        return "".join(["[\n", *(f"    {_written(task)},\n" for task in value), "]"])
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return str(value.tolist() if isinstance(value, np.ndarray) else value)
