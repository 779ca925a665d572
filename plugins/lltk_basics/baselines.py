"""The two ends between which every lifelong learner lies: share nothing, or share everything."""

import attrs

from lltk import Array, Context, Identity, MetaUpdater, Predictor, Step, Task


@attrs.frozen
class Alone(MetaUpdater):
    """Learn each task from nothing."""

    families = ("real", "binary", "count")

    def predict(self, state: None, memory: Predictor | None, X: Array, ctx: Context) -> Array:
        return ctx.predict(memory or ctx.standard, X)

    def learn(self, state: None, memory: Predictor | None, task: Task, ctx: Context) -> Step:
        predictor, scores = ctx.run(memory or ctx.standard, task.X, task.y)
        return Step(None, predictor, scores)


@attrs.frozen
class Pooled(MetaUpdater):
    """Learn one predictor for all tasks, as if they were one."""

    families = ("real", "binary", "count")

    def predict(self, state: Predictor | None, memory: None, X: Array, ctx: Context) -> Array:
        return ctx.predict(state or Identity(), X)

    def learn(self, state: Predictor | None, memory: None, task: Task, ctx: Context) -> Step:
        predictor, scores = ctx.run(state or Identity(), task.X, task.y)
        return Step(predictor, None, scores)
