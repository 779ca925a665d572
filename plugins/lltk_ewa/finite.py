"""EWA-LL over a finite set of representations: Algorithm 1 of Alquier, Mai and Pontil (2017)."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from lltk import (
    Array,
    Context,
    Hedge,
    Knowledge,
    Learner,
    Predictor,
    Representation,
    Step,
    Task,
    build,
    state_type,
)
from lltk_ewa.default_set import DefaultSet
from lltk_ewa.rates import Rated
from lltk_ewa.representations import GivenSet, by_name
from lltk_ewa.theorems import finite_rate


@state_type("lltk_ewa.Distribution")
@attrs.frozen(eq=False)
class FiniteSetState:
    """π, as a `hedge` over the `candidates`, after some number of distinct `tasks`."""

    candidates: GivenSet | DefaultSet
    hedge: Hedge
    tasks: int = 0


@state_type("lltk_ewa.Runs")
@attrs.frozen(eq=False)
class TaskRuns:
    """One task's predictor on every representation, and the `shares` of its score that each has.

    The shares were drawn from π = `weights`. `learner` is None unless the task has its own.
    """

    predictors: tuple[Predictor | Representation, ...]
    weights: Array
    shares: Array
    learner: Learner | None


def _as_learners(specs: Any) -> dict[str, Learner] | tuple[Learner, ...] | None:
    if specs is None:
        return None
    if isinstance(specs, Mapping):
        return {str(task): build("learner", spec) for task, spec in specs.items()}
    if not isinstance(specs, list | tuple) or not specs:
        raise ValueError("learners must be a list of learners, or a dict of them by task name.")
    return tuple(build("learner", spec) for spec in specs)


def _as_prior(masses: Iterable[float] | None) -> tuple[float, ...] | None:
    if masses is None:
        return None
    if isinstance(masses, str) or not isinstance(masses, Iterable):
        raise ValueError("prior must be a list of weights, one for each representation.")
    return tuple(map(float, masses))


@attrs.frozen(kw_only=True)
class OverFiniteSet(Rated):
    """Algorithms 1 and 5 on a finite set. They differ only in how many draws they take from π."""

    representations: dict[str, Any] | None = attrs.field(
        default=None, converter=by_name, hash=False
    )
    prior: tuple[float, ...] | None = attrs.field(default=None, converter=_as_prior)
    learners: dict[str, Learner] | tuple[Learner, ...] | None = attrs.field(
        default=None, converter=_as_learners, hash=False
    )

    @property
    def _draws(self) -> int | None:
        """How many representations it draws from π for a task, or None if it takes all of π."""
        return None

    @property
    def retains_rows(self) -> bool:
        transformers = any(hasattr(g, "fit") for g in (self.representations or {}).values())
        return transformers or any(own.online().retains_rows for own in self._own_learners())

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        for learner in self._own_learners():
            own = _learner_context(learner, ctx)
            own.ground.check(own)
            learner.check(own)

    def init(self, ctx: Context) -> FiniteSetState:
        candidates: GivenSet | DefaultSet
        if self.representations:
            candidates = GivenSet.of(self.representations, ctx)
        else:
            candidates = DefaultSet.of(ctx, offsets=True)
        size = len(candidates.names)
        rate = self._fixed_rate(finite_rate, representations=size)
        return FiniteSetState(candidates, Hedge.start(size, rate, self.prior))

    def predict(
        self, state: FiniteSetState, memory: TaskRuns | None, X: Array, ctx: Context
    ) -> Array:
        runs = memory or self._begin(state, state.candidates.adapted(X, ctx), None, ctx)
        own, used = _learner_context(runs.learner, ctx), np.flatnonzero(runs.shares).tolist()
        return runs.shares[used] @ [own.child(g).predict(runs.predictors[g], X) for g in used]

    def learn(
        self, state: FiniteSetState, memory: TaskRuns | None, task: Task, ctx: Context
    ) -> Step:
        # Step i: draw from π.
        candidates = state.candidates.adapted(task.X, ctx)
        runs = memory or self._begin(state, candidates, task.name, ctx)

        # Step ii: run the learner. The update needs its loss on every representation.
        own, size = _learner_context(runs.learner, ctx), len(runs.predictors)
        contexts = [own.child(g) for g in range(size)]
        passes = ctx.map(Context.run, contexts, runs.predictors, [task.X] * size, [task.y] * size)
        predictors, advice = zip(*passes, strict=True)
        losses = np.array([ctx.loss.mean(scores, task.y) for scores in advice])
        scores = runs.shares @ np.array(advice)

        # Step iii: π ← π·exp(−η·loss), normalised. The task goes on from that π.
        hedge = state.hedge.updated(losses)
        suffered = ctx.loss.mean(scores, task.y)
        facts = {
            "candidates": candidates.names,
            "weights": runs.weights,
            "losses": losses,
            "mixed_loss": float(runs.weights @ losses) if self._draws else suffered,
            "learning_rate": hedge.learning_rate,
            "draws": self._draws,
            "drawn_loss": suffered,
        }
        return Step(
            FiniteSetState(
                candidates.updated(task.X, task.y, ctx), hedge, state.tasks + (not memory)
            ),
            TaskRuns(predictors, hedge.weights, self._shares(hedge.weights, ctx), runs.learner),
            scores,
            facts,
            evidence={"starts": runs.predictors, "context": own},
        )

    def explain(self, state: FiniteSetState, memory: TaskRuns | None, ctx: Context) -> Knowledge:
        weights = (memory or state.hedge).weights.tolist()
        return Knowledge(weights=dict(zip(state.candidates.names, weights, strict=True)))

    def _begin(
        self,
        state: FiniteSetState,
        candidates: GivenSet | DefaultSet,
        name: str | None,
        ctx: Context,
    ) -> TaskRuns:
        """A new task, before any row."""
        if isinstance(self.learners, tuple):
            learner: Learner | None = self.learners[state.tasks % len(self.learners)]
        else:
            learner = None if name is None else (self.learners or {}).get(name)
        weights = state.hedge.weights
        return TaskRuns(tuple(candidates.starts(ctx)), weights, self._shares(weights, ctx), learner)

    def _shares(self, weights: Array, ctx: Context) -> Array:
        return ctx.rng.multinomial(self._draws, weights) / self._draws if self._draws else weights

    def _own_learners(self) -> Iterable[Learner]:
        return self.learners.values() if isinstance(self.learners, dict) else self.learners or ()


@attrs.frozen(kw_only=True)
class EwaLL(OverFiniteSet):
    """Draw each task's representation from exponential weights over a finite set (Algorithm 1).

    Parameters
    ----------
    representations
        The set G: a list or dict of functions, transformers or `Representation` objects.
    prior
        π₁, a weight for each representation. They are equal by default.
    learners
        Learners for particular tasks: a dict by task name, or a list that new tasks take in turn.
    learning_rate, loss_bound, horizon
        η: a number; or "theorem", for Theorem 4.1's from C and T; or by default AdaHedge's.
    """

    name = "ewa-ll"
    example_runs = ({"meta": "ewa-ll:learning_rate=0.5,learners=[oga,bayes]"},)

    @property
    def _draws(self) -> int:
        return 1


def _learner_context(learner: Learner | None, ctx: Context) -> Context:
    """The context in which a task's learner runs."""
    if learner is None:
        return ctx
    return ctx.child(0, learner=learner, ground=ctx.ground_for(learner))
