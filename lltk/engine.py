"""The engine: give it tasks one after another."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from numbers import Integral
from pathlib import Path
from types import MappingProxyType
from typing import Any

import attrs
import numpy as np

from lltk import certifying
from lltk.components.context import Context
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest
from lltk.core.losses import loss_named
from lltk.core.names import NameFinder
from lltk.core.records import Report, Result
from lltk.core.schemas import Schema
from lltk.core.tasks import OracleTask, Task, as_rows, is_frame, renamed
from lltk.predicting import visits as predicting
from lltk.predicting.explanations import Explanation, explain
from lltk.registry.lookup import build
from lltk.state.codec import encode
from lltk.state.engine_state import EngineState, Settings
from lltk.state.files import read_state, write_state
from lltk.state.monitor import BoundMonitor

_TRIAL_ROWS = 32


class Engine:
    """Learns a stream of tasks, with one meta-updater and one within-task learner.

    `meta`, `learner` and `ground` are components, or text such as `oga:step_size=0.1`. What is
    left out gets a default at the first task. `baselines` runs `alone` and `pooled` beside the
    model, as it does by default for tables. `bounds` lists the bounds to apply, by default all.
    `mode` says whether a table's certificates are about its own rows, the "pool", or about new
    ones from its "population". `scale` gives arrays a scale and an intercept, as tables get, even
    if the meta-updater does not ask for it. A meta-updater may spread its work over `executor`.
    """

    _finder: NameFinder | None = None

    def __init__(
        self,
        meta: object = "auto",
        *,
        learner: object = None,
        ground: object = None,
        loss: str | None = None,
        seed: int = 0,
        baselines: bool | None = None,
        bounds: Iterable[object] | None = None,
        mode: certifying.Mode = "pool",
        scale: bool = False,
        executor: Executor | None = None,
    ) -> None:
        if not isinstance(seed, Integral) or seed < 0:
            raise LltkError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
        self._settings: Settings = Settings(
            meta=build("meta", meta),
            learner=None if learner is None else build("learner", learner),
            ground=None if ground is None else build("ground", ground),
            loss=None if loss is None else loss_named(loss).name,
            seed=int(seed),
            baselines=baselines,
            bounds=None if bounds is None else tuple(build("bound", bound) for bound in bounds),
            scale=bool(scale),
        )
        self._executor: Executor | None = executor
        self._life: EngineState | None = None
        self._monitor: BoundMonitor | None = None
        # Saved with the engine, for the layers around it: rows already taught, labels paid for.
        self._ledgers: dict[str, Any] = {}
        if self._settings.meta.certifies:
            certifying.open_ledger(self._ledgers, mode)

    def __repr__(self) -> str:
        return f"Engine(meta={str(self._settings.meta)!r}, tasks={len(self.tasks)})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_executor": None, "_finder": None}

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names of the tasks that it has learned from."""
        return tuple(self._life.model.memories) if self._life else ()

    @property
    def schema(self) -> Schema | None:
        """The schema of the first table that it learned from, if any."""
        return self._life.encoder.schema if self._life else None

    @property
    def choices(self) -> dict[str, Any]:
        """Its meta, learner, ground, loss and seed, with the defaults that the first task chose."""
        settings, life = self._settings, self._life
        parts = life.model if life else settings
        return {
            "meta": parts.meta,
            "learner": parts.learner,
            "ground": parts.ground,
            "loss": life.loss_name if life else settings.loss,
            "seed": settings.seed,
        }

    def learn(self, task: Task | OracleTask) -> Result:
        """Visit one task. One that comes back goes on from what it had learned.

        If the visit fails, the engine is as it was before.
        """
        return _with_predictions(*self._learn(task))

    def run(
        self, tasks: Iterable[Task | OracleTask], *, each: Callable[[Result], object] | None = None
    ) -> Report:
        """Visit every task, and report on those visits.

        The report keeps no predictions. `each` is called with every result, which has them.
        """
        visits = []
        for result, predictions in self._visit(tasks):
            visits.append(result)
            if each:
                each(_with_predictions(result, predictions))
        return self._report(visits)

    def report(self) -> Report:
        """A report on every visit that the engine has learned from, in any process."""
        return self._report(self._life.visits if self._life else [])

    def predict(self, task: object, X: Any) -> Array:
        """Predict rows of a task, zero-shot if its name is unknown. Nothing is learned."""
        return self._predict(self._name(task), *self._read(X))

    def encode(self, X: Any) -> Array:
        """Rows as the components see them."""
        return self._begun().encoder.rows(*self._read(X))

    def inspect(self) -> tuple[Any, Mapping[str, Any], Context]:
        """The meta-updater's state, its memory of each task, and their context. Only read them."""
        life = self._begun()
        return life.model.state, MappingProxyType(life.model.memories), life.context(life.model)

    def explain(self, task: object = None) -> Explanation:
        """What the tasks share and, given a task's name, that task's own coefficients."""
        state, memories, ctx = self.inspect()
        name = None if task is None else self._name(task)
        if name is not None and name not in memories:
            raise LltkError(f"There is no task {name!r}. {suggest(name, memories)}")
        memory = None if name is None else memories[name]
        return explain(ctx.meta.explain(state, memory, ctx), self._begun().encoder)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the engine to one file. A failure at any moment leaves the old file whole."""
        write_state(Path(path), self._content())

    def check_saveable(self, task: Task | None = None) -> None:
        """Raise now if `save` would refuse later. A `task` lets a new engine try out its state."""
        trial = Engine(**self.choices, bounds=self._settings.bounds, scale=self._settings.scale)
        _check_saveable(trial)
        if task is not None and self._life is None and trial._settings.meta.learns:
            labelled_first = np.argsort(np.isnan(task.y), kind="stable")
            trial.learn(task.take(labelled_first[:_TRIAL_ROWS]))
            _check_saveable(trial)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, executor: Executor | None = None) -> Engine:
        """Read an engine that `save` wrote. No code in the file is run."""
        content = read_state(Path(path))
        engine = cls(content["settings"].meta, executor=executor)
        engine._settings, engine._life = content["settings"], content["life"]
        engine._ledgers = content["ledgers"]
        return engine

    def _known(self) -> Collection[str]:
        """The names of the tasks that it has learned from, or paid labels for."""
        if self._life and not self._settings.meta.learns:
            return certifying.open_ledger(self._ledgers).accounts
        return self._life.model.memories if self._life else ()

    def _names(self) -> NameFinder:
        self._finder = self._finder or NameFinder(self._known())
        return self._finder

    def _name(self, task: object) -> str:
        columns = self.schema.task_columns if self.schema else ()
        return self._names().of_argument(task, self._known(), columns)

    def _forget(self, task: str) -> None:
        """Free the memory of a task that will be neither visited nor predicted again."""
        for model in (self._life.model, *self._life.baselines.values()) if self._life else ():
            model.memories[task] = None

    def _begun(self) -> EngineState:
        if self._life is None:
            raise LltkError("The engine has learned nothing yet.")
        return self._life

    def _read(self, X: Any) -> tuple[Array, Schema | None]:
        if not is_frame(X):
            return as_rows(X), None
        from lltk.tables import read_frame

        rows, _, schema = read_frame(X, like=self.schema)
        return as_rows(rows), schema

    def _content(self) -> dict[str, Any]:
        return {"settings": self._settings, "life": self._life, "ledgers": self._ledgers}

    def _learn(self, task: Task | OracleTask) -> tuple[Result, Array | None]:
        if not isinstance(task, Task | OracleTask):
            raise LltkError(
                f"An engine learns an lltk.Task or OracleTask, not a {type(task).__name__}. "
                "Read a table with lltk.read_tasks."
            )
        peers = task.peers if isinstance(task, Task) else ()
        task = renamed(task, self._names().of_task(task.name, peers, self._known()))
        life, monitor = self._life, self._monitor
        if life is None:
            life = EngineState.begin(self._settings, *certifying.shape_of(task))
        monitor = monitor or BoundMonitor(life)
        visited: tuple[Result, Array | None]
        if isinstance(task, Task) and life.model.meta.learns:
            visited = predicting.learn(life, task, monitor, self._executor)
        else:
            visited = certifying.learn(life, task, monitor, self._ledgers), None
        if life.visits:
            self._life, self._monitor = life, monitor
        return visited

    def _visit(self, tasks: Iterable[Task | OracleTask]) -> Iterator[tuple[Result, Array | None]]:
        if self._settings.meta.learns:
            return map(self._learn, tasks)
        return ((result, None) for result in certifying.run(self.learn, tasks))

    def _predict(self, name: str, X: Array, schema: Schema | None) -> Array:
        life = self._life or EngineState.begin(self._settings, X.shape[1], schema)
        if life.model.meta.learns:
            return predicting.predict(life, name, X, schema)
        return certifying.predict(life, name, X, schema, self._ledgers)

    def _report(self, visits: Iterable[Result]) -> Report:
        life, settings = self._life, self._settings
        return Report(
            meta=str(settings.meta),
            learner=str(life.model.learner if life else settings.learner or ""),
            loss_name=life.loss_name if life else settings.loss or "",
            visits=tuple(visits),
            bounds=(self._monitor or BoundMonitor(life)).evaluate() if life else (),
        )


def _check_saveable(engine: Engine) -> None:
    try:
        encode(engine._content())
    except LltkError as error:
        raise LltkError(f"This run could not be saved: {error}.") from None


def _with_predictions(result: Result, predictions: Array | None) -> Result:
    return result if predictions is None else attrs.evolve(result, predictions=predictions)
