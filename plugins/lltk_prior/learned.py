"""`learned-prior`: a hierarchical linear model, fitted as the tasks stream past."""

from __future__ import annotations

from typing import Literal

import attrs
import numpy as np
from attrs.validators import ge, optional

from lltk import (
    Array,
    Context,
    CountGaussian,
    Forecast,
    Identity,
    Knowledge,
    MetaUpdater,
    Predictor,
    Representation,
    Step,
    Task,
    UnmetNeed,
    state_type,
)
from lltk_prior.estimation import Archive
from lltk_prior.population import TaskPopulation
from lltk_prior.posterior import Prior, TaskPosterior
from lltk_prior.summaries import Summary
from lltk_prior.variances import ModelSpec

_DECISIVE = 3.0  # the log-odds by which a task's rows must prefer its old prior to keep it
_FEW_ROWS = 8  # a learner that has seen no more loses little by starting afresh
_SERVED_CELLS = 2**20  # of the covariances that are kept for tasks that are being predicted
_NARROW = 32  # with more columns, a short task does not keep a prior that outweighs its rows
_MAX_COLUMNS = 2_048  # beyond these, the many square matrices of a fit take gigabytes
_IDENTITY = Identity()


@state_type("lltk_prior.Plain")
@attrs.frozen
class Expansion:
    """A basis expansion: columns that are added to the table's own. This base class adds none."""

    @property
    def added(self) -> int:
        """How many columns it adds, which is fixed."""
        return 0

    @property
    def columns(self) -> Representation:
        """The map from rows to those rows with the added columns after them."""
        return _IDENTITY

    def adapted(self, X: Array, ctx: Context) -> Expansion:
        """The expansion to use on a visit with these rows."""
        return self

    def updated(self, task: Task, posterior: TaskPosterior, ctx: Context) -> Expansion:
        """The expansion after that visit's labels."""
        return self


State = tuple[TaskPopulation, Expansion]


@state_type("lltk_prior.Memory")
@attrs.frozen(eq=False)
class TaskMemory:
    """A task's rows in summary, with the prior and the columns that it goes on under.

    A Gaussian learner's state is rebuilt from those. Any other learner has its own `predictor`.
    One from the first release predicts as it was saved: it `follows` only after its next visit.
    """

    summary: Summary
    prior: Prior | None
    columns: Representation
    predictor: Predictor | None
    follows: bool = False


@state_type("lltk_prior.Shifted")
@attrs.frozen(eq=False)
class Shifted(Representation):
    """The `base` representation, with `columns`(x)·`weights` added to its offset."""

    base: Representation
    columns: Representation
    weights: Array

    def __call__(self, X: Array) -> tuple[Array, Array]:
        features, offset = self.base(X)
        return features, self.columns(X)[0] @ self.weights + (0.0 if offset is None else offset)


@attrs.frozen
class LearnedPrior(MetaUpdater):
    """Learn the mean and covariance of the tasks' weights, and start each task from them.

    A task's weights follow N(μ, Σ). μ, Σ and the noise are fitted by empirical Bayes.

    Parameters
    ----------
    covariance
        The form of Σ. "shrunk" distrusts correlations while the tasks are few, "full" does not,
        and "diagonal" has none. Under "intercept", tasks differ in nothing else.
    noise
        Whether the noise is "shared" by all tasks, or learned "per-task".
    window
        Forget all but this many tasks, and all those before a lasting rise in the loss.
    """

    name = "learned-prior"
    families = ("real", "binary", "count")
    scales_arrays = True
    needs_offset = True
    example_runs = ({"learner": "oga", "loss": "logistic"},)
    covariance: Literal["shrunk", "full", "diagonal", "intercept"] = "shrunk"
    noise: Literal["shared", "per-task"] = "shared"
    window: int | None = attrs.field(default=None, validator=optional(ge(2)))

    @property
    def reads_ahead(self) -> bool:
        return False

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if len(ctx.columns) > _MAX_COLUMNS:
            raise UnmetNeed(
                f"{self.name} takes at most {_MAX_COLUMNS:,} columns, and these rows come to "
                f"{len(ctx.columns):,}. Use low-rank-prior or auto."
            )

    def init(self, ctx: Context) -> State:
        expansion = self._expansion(ctx)
        archive = Archive.empty(len(ctx.columns) + expansion.added)
        dispersion = CountGaussian.isotropic(0).evidence if ctx.loss.family == "count" else None
        return TaskPopulation(archive, dispersion=dispersion), expansion

    def predict(self, state: State, memory: TaskMemory | None, X: Array, ctx: Context) -> Array:
        return self._predicted(state, memory, X, ctx)[0]

    def forecast(self, state: State, memory: TaskMemory | None, X: Array, ctx: Context) -> Forecast:
        scores, posterior, columns = self._predicted(state, memory, X, ctx)
        return Forecast(scores, posterior.variances(columns(X)[0]))

    def _predicted(
        self, state: State, memory: TaskMemory | None, X: Array, ctx: Context
    ) -> tuple[Array, TaskPosterior, Representation]:
        """The scores, with the posterior and the columns that they come from."""
        population, expansion = state
        columns = memory.columns if memory else expansion.columns
        posterior, previous = self._served(population, memory, ctx)
        if states := _follows(memory) and posterior.learner_states(ctx):
            return posterior.predict(states, columns(X)[0], ctx), posterior, columns
        start = _learner_start(memory, columns, posterior, previous, ctx)
        return ctx.predict(start, X), posterior, columns

    def learn(self, state: State, memory: TaskMemory | None, task: Task, ctx: Context) -> Step:
        population, expansion = state
        expansion = expansion.adapted(task.X, ctx)
        columns = memory.columns if memory else expansion.columns
        posterior, previous = self._posteriors(population, memory, ctx)
        X, predictor = columns(task.X)[0], None
        if states := _follows(memory) and posterior.learner_states(ctx):
            scores = posterior.learn(states, X, task.y, ctx)
        else:
            start = _learner_start(memory, columns, posterior, previous, ctx)
            predictor, scores = ctx.run(start, task.X, task.y)
            predictor = None if ctx.learner.conjugate else predictor
            posterior.observe(X, task.y)
        assert posterior.summary

        loss = ctx.loss.mean(scores, task.y) if self.window else None
        population = population.updated(task.name, posterior.summary, memory is None, loss)
        if population.prior:
            population.prior.served.clear()
        if population.wait <= 0:
            population = population.refitted(self._model(population, ctx), self.window, ctx)
        if posterior.dispersion is not None:
            population = attrs.evolve(population, dispersion=posterior.dispersion)
        expansion = expansion.updated(task, posterior, ctx)
        # A task that keeps coming back moves on to the latest columns, as it does to the prior.
        columns = expansion.columns if memory else columns
        short = X.shape[1] > max(_NARROW, 2 * posterior.summary.count)
        prior = None if short and not predictor else posterior.prior
        memory = TaskMemory(posterior.summary, prior, columns, predictor, follows=True)
        return Step((population, expansion), memory, scores, variances=posterior.last_variances)

    def explain(self, state: State, memory: TaskMemory | None, ctx: Context) -> Knowledge:
        population, expansion = state
        if expansion.added:
            return Knowledge()  # beside curves or trees, the coefficients are not the effects
        if not population.recent:
            return Knowledge()
        fit = population.mixed_model(self._model(population, ctx))
        return fit.of_task(memory.summary) if memory else fit.known

    def _expansion(self, ctx: Context) -> Expansion:
        return Expansion()

    def _model(self, population: TaskPopulation, ctx: Context) -> ModelSpec:
        return ModelSpec(
            width=len(population.archive.information) - 1,
            linear=len(ctx.columns),
            spare=int((~ctx.in_use).sum()),
            centre=ctx.scale.centre,
            factor=ctx.scale.factor,
            covariance=self.covariance,
            classes=not ctx.loss.residuals,
            binary=ctx.loss.classes,
            task_noise=self.noise == "per-task",
        )

    def _served(
        self, population: TaskPopulation, memory: TaskMemory | None, ctx: Context
    ) -> tuple[TaskPosterior, TaskPosterior]:
        """`_posteriors`, to be read only. They are kept, as rows often come one at a time."""
        if (prior := population.prior) is None:
            return self._posteriors(population, memory, ctx)
        key = memory, None if population.dispersion is None else population.dispersion.tobytes()
        if (found := prior.served.get(key)) is None:
            if len(prior.served) * prior.covariance.size > _SERVED_CELLS:
                prior.served.clear()
            found = prior.served[key] = self._posteriors(population, memory, ctx)
        return found

    def _posteriors(
        self, population: TaskPopulation, memory: TaskMemory | None, ctx: Context
    ) -> tuple[TaskPosterior, TaskPosterior]:
        """The task's posterior under the prior that it goes on with, and under the one it had.

        It takes the latest prior, unless its rows speak clearly for the other.
        """
        prior = population.prior or _first_prior(self._model(population, ctx), ctx)
        labels = not ctx.loss.residuals, population.dispersion
        latest = TaskPosterior(prior, memory.summary if memory else None, *labels)
        if not memory or memory.prior is None or memory.prior is prior:
            return latest, latest
        previous = TaskPosterior(memory.prior, memory.summary, *labels)
        stays = previous.total_evidence > latest.total_evidence + _DECISIVE
        return previous if stays else latest, previous


def _follows(memory: TaskMemory | None) -> bool:
    return not (memory and memory.predictor) or memory.follows


def _learner_start(
    memory: TaskMemory | None,
    columns: Representation,
    posterior: TaskPosterior,
    previous: TaskPosterior,
    ctx: Context,
) -> Representation | Predictor:
    """Where a learner that keeps its own state goes on from. It may `follow` a prior that moved.

    If it does not, a task with few rows starts afresh from its posterior. Any other keeps its state
    and features, and its offset moves as far as the new prior moved the task's posterior mean.
    """
    kept, prior = memory.predictor if memory else None, posterior.prior
    if kept and (posterior is previous or not _follows(memory)):
        return kept
    state = ctx.learner.online().follow(kept and kept.state, posterior.filters[0], ctx)
    if state is not None:
        unit = prior.noise**0.5 if ctx.loss.residuals else None
        return Predictor(columns.then(prior.representation), state, unit)
    if not (memory and kept) or memory.summary.count <= _FEW_ROWS:
        return columns.then(posterior.representation)
    base, shift = kept.representation, posterior.mean - previous.mean
    if isinstance(base, Shifted):
        shift, base = shift + base.weights, base.base
    return attrs.evolve(kept, representation=Shifted(base, columns, shift))


def _first_prior(model: ModelSpec, ctx: Context) -> Prior:
    """The prior before any task: the first guess, on the engine's standardised columns."""
    d, added = model.linear, model.width - model.linear
    guess = model.first_guess(np.append(ctx.in_use, np.ones(added, bool)))
    scaling, mean = np.eye(model.width), np.zeros(model.width)
    scaling[:d, :d] = np.diag(model.factor)
    scaling[0, :d] -= model.centre * model.factor
    mean[0] = ctx.scale.offset or 0.0
    noise = 1.0 if model.classes else guess.noise * (ctx.unit or 1.0) ** 2
    covariance = scaling @ (guess.between + np.diag(guess.shared)) @ scaling.T
    return Prior(mean, covariance * (noise / guess.noise), noise)
