"""Learn one stream, and measure on held-out rows after each of its tasks."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from lltk.comparing.metrics import Metric, metric_of
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, cause
from lltk.core.printable import Printable
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.engine.trials import held_out_rows, scratch_copy
from lltk.reports.display import written
from lltk.reports.terminal import print_columns
from lltk.reports.text import counted, number


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Evaluation(Printable):
    """What `evaluate` measured. A figure that no test task defines is None.

    Transfer follows Lopez-Paz and Ranzato (2017), and forgetting Chaudhry and others (2018).
    Whichever way the metric points, positive transfer is good and positive forgetting is bad.

    Attributes
    ----------
    matrix
        Shape (train, test): `matrix[i, j]` is the metric on test[j] after learning train[: i + 1].
    before
        Shape (test,): the metric before any of them.
    adaptation
        For each k of `shots`, the metric on each test task after k of its rows, of shape (test,).
    train, test
        The names of the tasks. A test task belongs to the training tasks of the same name.
    metric, greater_is_better
        The metric's name, and its direction.
    engine
        The copy of the engine that learned the training tasks.
    """

    matrix: Array
    before: Array
    adaptation: Mapping[int, Array]
    train: tuple[str, ...]
    test: tuple[str, ...]
    metric: str
    greater_is_better: bool
    engine: Engine

    @property
    def final(self) -> float:
        """The mean over the test tasks, after all training."""
        return float((self.matrix[-1] if self.train else self.before).mean())

    @property
    def forward_transfer(self) -> float | None:
        """The mean gain on a task from the tasks before it, with none of its own rows learned."""
        firsts = [min(visits, default=len(self.train)) for visits in self._visits()]
        gains, before = self._signed(self.matrix), self._signed(self.before)
        return _mean([gains[i - 1, j] - before[j] for j, i in enumerate(firsts) if i])

    @property
    def backward_transfer(self) -> float | None:
        """The mean gain on a task between its last visit and the end of training."""
        return _mean([since[-1] - since[0] for since in self._since_learned()])

    @property
    def forgetting(self) -> float | None:
        """The mean by which a task ends worse than it was at its best, since its last visit."""
        return _mean([since[:-1].max() - since[-1] for since in self._since_learned()])

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={x:.4g}" for name, x in self._figures().items())
        return f"Evaluation(metric={self.metric!r}, {shown})"

    def __str__(self) -> str:
        rows = [(name.replace("_", " "), number(x)) for name, x in self._figures().items()]
        table = written(lambda console: print_columns(console, rows, "<>"))
        return f"Held-out {self.metric} on {counted(len(self.test), 'task')}\n{table}"

    def _figures(self) -> dict[str, float]:
        names = ("final", "forward_transfer", "backward_transfer", "forgetting")
        figures = {name: getattr(self, name) for name in names}
        figures |= {f"{k}-shot": own.mean() for k, own in self.adaptation.items()}
        return {name: x for name, x in figures.items() if x is not None}

    def _signed(self, values: Array) -> Array:
        return values if self.greater_is_better else -values

    def _visits(self) -> list[list[int]]:
        return [[i for i, own in enumerate(self.train) if own == name] for name in self.test]

    def _since_learned(self) -> list[Array]:
        """Each task's column from its last visit on, where other tasks came after that."""
        gains = self._signed(self.matrix)
        columns = [gains[visits[-1] :, j] for j, visits in enumerate(self._visits()) if visits]
        return [column for column in columns if len(column) > 1]


def evaluate(
    engine: Engine,
    train: Iterable[Task],
    test: Iterable[Task],
    *,
    metric: Any = None,
    greater_is_better: bool | None = None,
    shots: int | Iterable[int] = (),
) -> Evaluation:
    """Have a copy of the engine learn `train`, and measure it on all of `test` after each task.

    Parameters
    ----------
    engine
        A new engine, or one that has learned. It is left as it is.
    train, test
        Tasks, matched by name. A test task that was never learned is predicted zero-shot, and its
        rows without a label are left out. `train` may be empty.
    metric
        By default, the engine's loss. Otherwise a scikit-learn scorer or its name, such as
        "accuracy", or a function like those of `sklearn.metrics`. It sees two classes as 0 and 1.
    greater_is_better
        The direction of a function whose name ends in none of `_score`, `_error` and `_loss`.
    shots
        For each k, and each test task by itself: learn its first k rows, measure, and forget them.
        Every k is measured on the same rows, those after the greatest k.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20).reshape(-1, 1)
    >>> tasks = [Task("up", X, X[:, 0]), Task("down", X, -X[:, 0])]
    >>> found = evaluate(Engine("pooled"), tasks, tasks)
    >>> found.matrix.round(2)
    array([[0.01, 1.3 ],
           [0.37, 0.37]])
    >>> round(found.forgetting, 2)
    0.36
    """
    if not isinstance(engine, Engine):
        raise LltkError(f"evaluate takes an lltk.Engine first, not {engine!r}.")
    if not (meta := engine.choices["meta"]).learns:
        raise LltkError(f"{meta.name} certifies tasks, and has no held-out loss to measure.")
    chosen, engine = metric_of(metric, greater_is_better), deepcopy(engine)
    train, test = _tasks(train, "train"), [_labelled(task) for task in _tasks(test, "test")]
    if not test:
        raise LltkError("There are no test tasks to measure on.")
    counts = _counts(shots, test)

    def measured() -> Array:
        return np.array([_measure(engine, task, chosen) for task in test])

    before, matrix, names = measured(), np.empty((len(train), len(test))), []
    for i, task in enumerate(train):
        names.append(engine.learn(task).name)
        matrix[i] = measured()
    return Evaluation(
        matrix=matrix,
        before=before,
        adaptation={
            k: np.array([_adapted(engine, task, k, max(counts), chosen) for task in test])
            for k in counts
        },
        train=tuple(names),
        test=tuple(map(engine.name_of, test)),
        metric=chosen.name or f"{held_out_rows(engine, test[0]).loss.name} loss",
        greater_is_better=chosen.greater_is_better,
        engine=engine,
    )


def _measure(engine: Engine, task: Task, metric: Metric) -> float:
    rows = held_out_rows(engine, task)
    try:
        return metric.measure(rows)
    except (ValueError, AttributeError) as error:
        raise LltkError(
            f"{metric.name} cannot be measured on task {task.name!r}, under the "
            f"{rows.loss.name} loss. {cause(error)}"
        ) from error


def _adapted(engine: Engine, task: Task, shots: int, first_scored: int, metric: Metric) -> float:
    if shots:
        engine = scratch_copy(engine)
        engine.learn(task.take(slice(shots)))
    return _measure(engine, task.take(slice(first_scored, None)), metric)


def _tasks(given: Iterable[Task], what: str) -> list[Task]:
    tasks = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(task, Task) for task in tasks):
        raise LltkError(f"{what} must hold lltk.Task objects, such as read_tasks gives.")
    return tasks


def _labelled(task: Task) -> Task:
    labelled = ~np.isnan(task.y)
    if not labelled.any():
        raise LltkError(f"The test task {task.name!r} has no label to measure against.")
    return task if labelled.all() else task.take(labelled)


def _counts(shots: int | Iterable[int], test: Sequence[Task]) -> list[int]:
    counts = list(shots) if isinstance(shots, Iterable) else [shots]
    if not all(isinstance(k, Integral) and k >= 0 for k in counts):
        raise LltkError(f"shots must be whole numbers, 0 or more, not {shots!r}.")
    shortest = min(test, key=lambda task: len(task.y))
    if max(counts, default=0) >= len(shortest.y):
        raise LltkError(
            f"The test task {shortest.name!r} has {len(shortest.y)} labels, so {max(counts)} "
            "shots leave none to measure on."
        )
    return [int(k) for k in counts]


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
