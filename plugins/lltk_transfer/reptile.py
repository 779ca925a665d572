"""`reptile`: Algorithm 1 of Nichol, Achiam and Schulman (2018), for linear models."""

import attrs
import numpy as np
from attrs.validators import gt, le, optional

from lltk import (
    Array,
    Context,
    Identity,
    MetaUpdater,
    Predictor,
    Representation,
    Step,
    Task,
    UnmetNeed,
    state_type,
)
from lltk_transfer.starts import Start


@state_type("lltk_transfer.Initialisation")
@attrs.frozen(eq=False)
class Initialisation:
    """The `weights` φ of the standard features, and the number of `visits` that have moved them."""

    weights: Array
    visits: int = 0


@attrs.frozen
class Reptile(MetaUpdater):
    """Start each task from shared weights, and then move those toward where the task ended.

    The learner's pass over a task is the inner loop, which takes the weights from φ to φ̃. The
    outer step is φ ← φ + ε(φ̃ − φ). The learner must be linear, and its own options set the inner
    step. A task that comes back goes on from its own weights.

    Parameters
    ----------
    step_size
        ε, above 0 and at most 1. The paper lowers it to 0 over a run of known length. A stream has
        no known length, so by default it is 1/√t at the t-th visit.

    References
    ----------
    Nichol, Achiam and Schulman, *On First-Order Meta-Learning Algorithms* (2018).
    """

    default_learner = "oga"
    scales_arrays = needs_offset = True
    step_size: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        rows = np.eye(2, len(ctx.columns))
        trial, _ = ctx.child(0).run(Identity(), rows, np.array([1.0, -1.0]))
        try:
            ctx.linear_weights(trial)
        except UnmetNeed:
            raise UnmetNeed("reptile needs a learner with linear weights, such as oga.") from None

    def init(self, ctx: Context) -> Initialisation:
        return Initialisation(np.zeros(len(ctx.columns)))

    def predict(
        self, state: Initialisation, memory: Predictor | None, X: Array, ctx: Context
    ) -> Array:
        return ctx.predict(memory or _start(state, ctx), X)

    def learn(
        self, state: Initialisation, memory: Predictor | None, task: Task, ctx: Context
    ) -> Step:
        predictor, scores = ctx.run(memory or _start(state, ctx), task.X, task.y)
        moved = _learned(predictor, ctx) - (_learned(memory, ctx) if memory else 0.0)  # φ̃ − φ
        visits = state.visits + 1
        weights = state.weights + (self.step_size or visits**-0.5) * moved
        return Step(Initialisation(weights, visits), predictor, scores)


def _start(state: Initialisation, ctx: Context) -> Representation:
    return ctx.standard.then(Start(state.weights))


def _learned(predictor: Predictor, ctx: Context) -> Array:
    """How far a learner has come from its start. Its own intercept joins the constant's weight."""
    weights, intercept = ctx.linear_weights(predictor)
    return np.append(weights[0] + intercept, weights[1:]) if ctx.intercept else weights
