"""A run, which is a set of components that accept each other, and the harness that drives it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk.certificates import shape_of
from lltk.components import Bound, GroundClass, Learner, MetaUpdater, Step
from lltk.components.context import Context
from lltk.core.arrays import Array, read_only
from lltk.core.errors import UnmetNeed
from lltk.core.losses import Loss, sign
from lltk.core.records import BOUND_FAILED, Guarantee, Record, Result
from lltk.core.schemas import Column, Schema, Target
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.state.engine_state import EngineState, Settings
from lltk.testing.assertions import RuleViolation, described, require

Form = Literal["arrays", "table", "periods", "oracle"]
Stream = Sequence[Task | OracleTask]
Transcript = dict[str, ArrayLike]
"""All the numbers that an engine showed on a stream, each under a description."""

_MAX_LOG_COUNT = 8.0
_TRANSCRIPTS_KEPT = 256
HELD_OUT_SEED = 2**20  # above every seed that an example is drawn from


@attrs.frozen(eq=False, kw_only=True)
class Run:
    """The components, the loss and the form of data on which a check is tried.

    `kind` says which component is under test. `widths` are the numbers of columns that all the
    components accept. `guarantee` is what `bound` gave on a small, well-behaved stream.
    """

    kind: str
    meta: MetaUpdater
    learner: Learner
    ground: GroundClass
    loss: Loss
    form: Form = "arrays"
    widths: tuple[int, ...] = ()
    bound: Bound | None = None
    guarantee: Guarantee | None = None

    def __str__(self) -> str:
        parts = (self.meta, self.learner, self.ground, self.loss.name)
        engine = "Engine({!r}, learner={!r}, ground={!r}, loss={!r})".format(*map(str, parts))
        forms = {"table": ", with the rows read as a table", "periods": ", with a time column"}
        return engine + forms.get(self.form, "")

    @property
    def component(self) -> Any:
        """The component under test."""
        return getattr(self, self.kind)

    @property
    def parts(self) -> dict[str, Any]:
        """The meta-updater, learner and ground class, as keyword arguments."""
        return {"meta": self.meta, "learner": self.learner, "ground": self.ground}

    def labels(self, values: Array) -> Array:
        """Labels of the loss's family, which rise with these real numbers. NaN stays NaN."""
        if self.loss.family == "count":
            return np.floor(np.exp(np.minimum(values + 1, _MAX_LOG_COUNT)))
        return np.where(np.isnan(values), np.nan, sign(values)) if self.loss.classes else values

    def schema(self, width: int) -> Schema | None:
        """The schema of its table, or None if the rows are plain arrays."""
        target = Target("y", (-1.0, 1.0) if self.loss.classes else None)
        columns = tuple(Column(f"x{j}") for j in range(width))
        time = Column("time") if self.form == "periods" else None
        return Schema(columns, target, time=time) if time or self.form == "table" else None

    def first_context(self, width: int) -> Context:
        """The context in which an engine would start. Raises `UnmetNeed` if a part refuses it."""
        settings = Settings(**self.parts, loss=self.loss.name, seed=0, baselines=False)
        state = EngineState.begin(settings, width, self.schema(width))
        return state.context(state.model)

    def context(self, X: Array, seed: int = 0) -> Context:
        """A context in which to call the learner or the ground class directly on the rows X."""
        columns = tuple(f"x{j}" for j in range(X.shape[1]))
        # With a visit's number in the key, its draws differ from those of default_rng(seed).
        return Context(**self.parts, loss=self.loss, columns=columns, rows=len(X), key=(seed, 0))


class Interrupted(BaseException):
    """Ends a visit just before the engine commits it, as Ctrl-C could."""


@attrs.frozen
class ScoreRecorder(Bound):
    """Records each visit's raw scores, which an engine would turn into classes."""

    name = "lltk-testing-scores"
    families = ("real", "binary", "count")
    interrupts: list[Interrupted] = attrs.field(factory=list, init=False)

    def observe(self, task: Task | None, step: Step, ctx: Context) -> Mapping[str, Any]:
        if self.interrupts:
            raise self.interrupts.pop()
        return {"scores": np.array(step.scores)} if task and ctx.loss.classes else {}

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        return Guarantee(value=None, reason="It only records.")


class Harness:
    """An ordinary engine for a run, on tasks as wide as `like`, and the `results` of its visits.

    The engine only sets a failing bound aside. `guarantee` turns that into a `RuleViolation`.
    """

    def __init__(
        self, run: Run, like: Task | OracleTask, seed: int = 0, executor: Executor | None = None
    ) -> None:
        self.run, self.width, self.recorder = run, shape_of(like)[0], ScoreRecorder()
        self.schema, self.results = run.schema(self.width), list[Result]()
        bounds, loss = filter(None, [run.bound, self.recorder]), run.loss.name
        self.engine = Engine(
            **run.parts, loss=loss, seed=seed, baselines=False, bounds=bounds, executor=executor
        )

    def learn(self, *stream: Task | OracleTask) -> Result:
        """Visit these tasks, and return the last result."""
        for task in stream:
            if self.schema and isinstance(task, Task):
                task = Task(task.name, task.X, task.y, schema=self.schema)
            self.results.append(self.engine.learn(task))
        return self.results[-1]

    def visit(self, task: Task | OracleTask) -> ArrayLike:
        """Learn a task. Return its scores or, for an oracle, whether it passed and its labels."""
        result = self.learn(task)
        if result.predictions is None:
            return [result.certified, result.labels]
        return np.array(
            result.observed.get(self.recorder.name, {}).get("scores", result.predictions)
        )

    def learned(self) -> tuple[Any, dict[str, Any], list[Any], list[Any]]:
        """The meta-updater's state, memories and facts, and the facts of the bound under test."""
        state, memories = self.engine.inspect()[:2] if self.engine.tasks else (None, {})
        facts = [result.facts for result in self.results]
        bound = self.run.bound.name if self.run.bound else ""
        return state, dict(memories), facts, [r.observed.get(bound) for r in self.results]

    def predictions(self) -> Transcript:
        """Its predictions on fixed rows, for each task that it has an answer for."""
        names, X = [*self.engine.tasks, "an unknown task"], fixed_rows(6, self.width)
        if self.run.form == "oracle":
            names, X = [r.name for r in self.results if r.certified], fixed_rows(64, self.width)
        tasks = [Task(name, X, np.full(len(X), np.nan), schema=self.schema) for name in names]
        return {f"the prediction for {task.name}": self.engine.predict(task) for task in tasks}

    def guarantee(self) -> Guarantee:
        """What the bound under test gives for the visits so far."""
        found, *_ = self.engine.report().bounds or [Guarantee(value=None, reason="No visit yet.")]
        require(not (found.reason or "").startswith(BOUND_FAILED), found.reason or "")
        return found

    def outputs(self) -> Transcript:
        """All that it says without learning: its predictions, and the bound's numbers."""
        if not self.run.bound:
            return self.predictions()
        found = self.guarantee()
        return self.predictions() | {"the bound": np.array([found.value, found.measured], float)}


def transcript(
    run: Run,
    stream: Stream,
    before: Callable[[Harness, Task | OracleTask], object] = lambda harness, task: None,
    **options: Any,
) -> Transcript:
    """All that an engine shows on a stream.

    `before` is called ahead of each visit. `options` are the `Harness`'s seed and executor.
    """
    harness = Harness(run, stream[0], **options)
    seen: Transcript = {}
    for number, task in enumerate(stream, 1):
        before(harness, task)
        seen[f"the result of visit {number}"] = harness.visit(task)
        seen[f"the loss of visit {number}"] = harness.results[-1].loss or 0.0
    return seen | harness.outputs()


@lru_cache(maxsize=_TRANSCRIPTS_KEPT)
def undisturbed(run: Run, *stream: Task | OracleTask) -> Transcript:
    """The plain transcript with which several checks compare theirs. The run must repeat itself."""
    return transcript(run, stream)


def trained(run: Run, stream: Stream, seed: int = 0) -> Harness:
    """A harness whose engine has learned the stream."""
    harness = Harness(run, stream[0], seed)
    harness.learn(*stream)
    return harness


def guarantee(run: Run, stream: Stream, seed: int = 0) -> Guarantee:
    """What the run's bound gives on a stream, which is learned only until the bound refuses."""
    ctx = run.first_context(shape_of(stream[0])[0])
    try:
        run.component.check(ctx)
    except UnmetNeed as need:
        return Guarantee(value=None, reason=str(need))
    except Exception as error:
        raise RuleViolation(described(error)) from error
    harness = Harness(run, stream[0], seed)
    for task in stream:
        harness.learn(task)
        if run.component.name in harness.engine._begun().excused:
            break
    return harness.guarantee()


def fixed_rows(rows: int, width: int) -> Array:
    """Gaussian rows that are the same every time, and part of no example."""
    return read_only(np.random.default_rng(HELD_OUT_SEED).standard_normal((rows, width)))
