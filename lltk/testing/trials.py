"""An engine under observation, and the transcript of all that it shows."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lltk.certifying import shape_of
from lltk.components import Bound, Step
from lltk.components.context import Context
from lltk.core.arrays import Array, read_only
from lltk.core.errors import UnmetNeed
from lltk.core.records import Guarantee, Record, Result
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor
from lltk.testing.faults import Broken, described, require
from lltk.testing.runs import Run

Stream = Sequence[Task | OracleTask]
Transcript = dict[str, ArrayLike]


class Abandoned(Exception):
    """Ends a visit just before the engine would commit it."""


class Witness(BoundMonitor):
    """Sees each visit, in place of all installed bounds. Only the bound under test is called.

    An engine excuses a bound that fails. Here, that is a fault.
    """

    def __init__(self, life: EngineState, bound: Bound | None) -> None:
        self._life, self._bound = life, bound
        self.abandon = False
        self.task: Task | None = None
        self.scores: Array | None = None
        if bound:
            self._ask(bound.check, life.context(life.model))

    def observe(
        self, task: Task | None, step: Step, ctx: Context
    ) -> tuple[dict[str, Mapping[str, Any]], dict[str, str]]:
        if self.abandon:
            raise Abandoned
        self.task, self.scores = task, step.scores
        if not self._bound or self._life.excused:
            return {}, {}
        facts = self._ask(self._bound.observe, task, step, ctx.child(0))
        return {self._bound.name: facts} if facts else {}, {}

    def guarantee(self) -> Guarantee:
        life, bound = self._life, self._bound
        assert bound
        if not life.visits or life.excused:
            return Guarantee(
                value=None, reason=life.excused.get(bound.name, "Nothing was learned.")
            )
        try:
            found = bound.evaluate(Record(life.visits, bound.name), life.context(life.model))
        except UnmetNeed as need:
            return Guarantee(value=None, reason=str(need))
        except Exception as error:
            raise Broken(described(error)) from error
        require(isinstance(found, Guarantee), f"evaluate returned {found!r}, not a Guarantee.")
        return Guarantee(value=None, reason="It is infinite.") if found.value == math.inf else found

    def _ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        assert self._bound
        try:
            return method(*arguments)
        except UnmetNeed as need:
            self._life.excused[self._bound.name] = str(need)
        except Exception as error:
            raise Broken(described(error)) from error


class Trial:
    """One engine of a run, for tasks of the same width as `like`."""

    def __init__(self, run: Run, like: Task | OracleTask, seed: int = 0) -> None:
        self.run, self.width = run, shape_of(like)[0]
        self.schema = run.schema(self.width)
        engine = run.engine(seed)
        engine._state = EngineState.begin(engine._settings, self.width, self.schema)
        self.adopt(engine)

    def adopt(self, engine: Engine) -> None:
        """Go on with this engine."""
        assert engine._state
        self.engine, self.life = engine, engine._state
        self.witness = engine._monitor = Witness(self.life, self.run.bound)

    def learn(self, task: Task | OracleTask) -> Result:
        if self.schema and isinstance(task, Task):
            task = Task(task.name, task.X, task.y, schema=self.schema)
        return self.engine.learn(task)

    def visit(self, task: Task | OracleTask) -> ArrayLike:
        """Learn a task, and return its scores, or else whether it is certified and its labels."""
        result = self.learn(task)
        if result.predictions is None:
            return [result.certified, result.labels]
        raw = self.witness.scores if self.run.loss.classes and result.labels else None
        return result.predictions if raw is None else np.array(raw)

    def predictions(self) -> Transcript:
        """What it predicts on some fixed rows, for each task that it has an answer for."""
        names = [*self.engine.tasks, "an unknown task"]
        if self.run.form == "oracle":
            names = [visit.name for visit in self.life.visits if visit.certified]
        X = fixed_rows(64 if self.run.form == "oracle" else 6, self.width)
        return {f"the prediction for {name}": self.engine.predict(name, X) for name in names}

    def conclusion(self) -> Transcript:
        """All that it says without learning: its predictions, and the bound's numbers."""
        if not self.run.bound:
            return self.predictions()
        found = self.witness.guarantee()
        return self.predictions() | {"the bound": np.array([found.value, found.measured], float)}


def transcript(
    run: Run,
    stream: Stream,
    seed: int = 0,
    before: Callable[[Trial, Task | OracleTask], object] = lambda trial, task: None,
) -> Transcript:
    """All that an engine shows on a stream. `before` is called ahead of each visit."""
    trial, seen = Trial(run, stream[0], seed), {}
    for number, task in enumerate(stream, 1):
        before(trial, task)
        seen[f"the result of visit {number}"] = trial.visit(task)
    return seen | trial.conclusion()


def after(run: Run, stream: Stream, seed: int = 0) -> Trial:
    """An engine that has learned a stream."""
    trial = Trial(run, stream[0], seed)
    for task in stream:
        trial.learn(task)
    return trial


def guarantee(run: Run, stream: Stream, seed: int = 0) -> Guarantee:
    """What the run's bound says of a stream. Learning stops once the bound cannot apply."""
    trial = Trial(run, stream[0], seed)
    for task in stream:
        if not trial.life.excused:
            trial.learn(task)
    return trial.witness.guarantee()


def fixed_rows(rows: int, width: int) -> Array:
    """Gaussian rows that are the same every time, and part of no example."""
    return read_only(np.random.default_rng(2**20).standard_normal((rows, width)))
