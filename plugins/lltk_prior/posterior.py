"""One task's weights: their prior, and their posterior given the task's rows."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property

import attrs
import numpy as np

from lltk import Array, Context, CountGaussian, Gaussian, Representation, kernel, state_type
from lltk_prior.summaries import Summary, summarise
from lltk_prior.threads import one_thread

# Three-point Gauss-Hermite quadrature over the logarithm of a task's noise: (node, weight).
_NOISE_LEVELS = ((0.0, 2 / 3), (-math.sqrt(3), 1 / 6), (math.sqrt(3), 1 / 6))
_ILL_SCALED = 1e6  # with variances this far apart, a symmetric root would round off the small ones

Observations = tuple[Array, Array, Array]
"""What a filter takes: features, labels and offsets."""


@state_type("lltk_prior.Whitened")
@attrs.frozen(eq=False)
class Whitened(Representation):
    """Features x·`root` and the offset x·`mean`: weights from N(0, I) on them follow the prior."""

    mean: Array
    root: Array

    def __call__(self, X: Array) -> tuple[Array, Array]:
        return X.dot(self.root), X.dot(self.mean)


@state_type("lltk_prior.Prior")
@attrs.frozen(eq=False)
class Prior:
    """A new task's weights ~ N(`mean`, `covariance`), of shapes (d,) and (d, d).

    `noise` is a typical task's noise variance, which is 1 for classes. `noise_spread` is the
    standard deviation of its logarithm between tasks.
    """

    mean: Array
    covariance: Array
    noise: float
    noise_spread: float = 0.0

    @cached_property
    def representation(self) -> Whitened:
        """The prior as a learner sees it. The root is that of the covariance over the noise."""
        variances = self.covariance.diagonal()
        ill_scaled = variances.max() > _ILL_SCALED * variances.min() > 0
        scale = np.sqrt(variances if ill_scaled else np.ones(len(variances)))[:, None]
        with one_thread():
            values, vectors = np.linalg.eigh(self.covariance / self.noise / scale / scale.T)
        return Whitened(self.mean, scale * (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T)

    @cached_property
    def served(self) -> dict[Hashable, tuple[TaskPosterior, TaskPosterior]]:
        """The posteriors of tasks that were lately predicted under it. They are not saved."""
        return {}

    @cached_property
    def noise_levels(self) -> list[tuple[float, float]]:
        """A task's possible standard deviations of noise, each with its log-probability."""
        levels = _NOISE_LEVELS if self.noise_spread else ((0.0, 1.0),)
        return [
            (self.noise**0.5 * math.exp(x * self.noise_spread / 2), math.log(p)) for x, p in levels
        ]


class TaskPosterior:
    """A task's weights given the `summary` of its rows, as a mixture over levels of noise.

    Each level has one of the `filters`, over the weights of the whitened features in units where
    its noise is 1. `evidence` holds the log-probability of each level and the rows.
    `classes` is true of counts too, whose labels also enter the summary as Gaussian sites. Their
    filter starts from the `dispersion` that other tasks have shown. Once it has learned rows,
    `last_variances` holds what `variances` gave for each before its label.
    """

    def __init__(
        self, prior: Prior, summary: Summary | None, classes: bool, dispersion: Array | None = None
    ) -> None:
        self.prior, self.summary, self.classes = prior, summary, classes
        self.filters = [Gaussian.isotropic(len(prior.mean)) for _ in prior.noise_levels]
        if dispersion is not None:
            self.filters = [CountGaussian(own.mean, own.root, dispersion) for own in self.filters]
        self.last_variances: Array | None = None
        self.evidence = [log_probability for _, log_probability in prior.noise_levels]
        if summary:
            root = summary.root(len(prior.mean))
            _, levels = self._whitened(root[:, :-1], root[:, -1], classes=False)
            for k, (sd, _) in enumerate(prior.noise_levels):
                fitted = sum(self.filters[k].run(*levels[k], False).log_densities.tolist())
                self.evidence[k] += fitted - summary.count * math.log(sd)
                self.evidence[k] -= summary.residual / sd / sd / 2
                self.filters[k].last_pass = None

    @property
    def dispersion(self) -> Array | None:
        """For counts, the evidence of their dispersion, with this task's rows."""
        return self.filters[0].evidence if isinstance(self.filters[0], CountGaussian) else None

    @property
    def total_evidence(self) -> float:
        top = max(self.evidence)
        return top + math.log(sum(math.exp(own - top) for own in self.evidence))

    @property
    def mean(self) -> Array:
        """The expected weights of the columns themselves."""
        whitened = self._level_weights() @ [belief.mean for belief in self.filters]
        deviation: Array = self.prior.representation.root @ whitened * self.prior.noise**0.5
        return self.prior.mean + deviation

    @property
    def representation(self) -> Whitened:
        """This posterior as the prior of a learner that starts afresh."""
        return Whitened(self.mean, self.prior.representation.root @ self.filters[0].root)

    def learner_states(self, ctx: Context) -> list[Gaussian] | None:
        """The learner's state for each level, or None unless that state is a `Gaussian`."""
        states = [ctx.learner.online().follow(None, belief, ctx) for belief in self.filters]
        return states if isinstance(states[0], Gaussian) else None

    def predict(self, states: Sequence[Gaussian], X: Array, ctx: Context) -> Array:
        """The learner's scores from these `states`, averaged over the levels."""
        shift, levels = self._whitened(X, np.zeros(len(X)), self.classes)
        scores = [
            sd * ctx.learner.online().predict(state, Z, offset, ctx)
            for state, (Z, _, offset), (sd, _) in zip(
                states, levels, self.prior.noise_levels, strict=True
            )
        ]
        return shift + (self._level_weights() @ scores if len(scores) > 1 else scores[0])

    def variances(self, X: Array) -> Array:
        """The variance of each row's label, at the typical level of noise."""
        return self.prior.noise * (
            1 + self.filters[0].variances(X @ self.prior.representation.root)
        )

    def learn(self, states: Sequence[Gaussian], X: Array, y: Array, ctx: Context) -> Array:
        """Run the learner from its `states` and return its scores. Learn the rows, in place."""
        shift, levels = self._whitened(X, y, self.classes)
        scores = [
            sd * ctx.learner.online().run(state, *rows, ctx)[1]
            for state, rows, (sd, _) in zip(states, levels, self.prior.noise_levels, strict=True)
        ]
        weights = self._update(X, y, levels, ctx)
        return shift + (scores[0] if weights is None else (weights * scores).sum(axis=0))

    def observe(self, X: Array, y: Array) -> None:
        """Learn the rows in place, with no learner."""
        self._update(X, y, self._whitened(X, y, self.classes)[1])

    def _update(
        self, X: Array, y: Array, levels: list[Observations], ctx: Context | None = None
    ) -> Array | None:
        """Learn the rows. Return the weights (level, row) from before each label, if any differ."""
        passes = [  # a learner that took a filter as its state has run it already
            belief.last_pass or belief.run(*rows, self.classes)
            for belief, rows in zip(self.filters, levels, strict=True)
        ]
        self.last_variances = self.prior.noise * (1 + passes[0].variances)
        if self.classes:  # the summary takes each label's site, after a second sweep
            means, precisions = self.filters[0].run(*levels[0], True, passes[0].sites).sites
            scales = np.sqrt(precisions)
            X, y = X * scales[:, None], np.where(np.isnan(y), np.nan, means * scales)
        rows = X, y, self.summary  # for numbers, every prior of a visit has the same
        self.summary = ctx.once("summary", summarise, *rows) if ctx else summarise(*rows)
        if len(passes) == 1:
            return None
        evidence, sds = np.array(self.evidence), np.array(self.prior.noise_levels)[:, 0].copy()
        weights = _running_weights(
            evidence, np.array([own.log_densities for own in passes]), sds, y.copy()
        )
        self.evidence = evidence.tolist()
        return weights

    def _whitened(
        self, X: Array, y: Array, classes: bool
    ) -> tuple[Array | float, list[Observations]]:
        """What to add to a filter's scores, and each level's features, labels and offsets."""
        Z, offset = self.prior.representation(X)
        if classes:
            return 0.0, [(Z, y, offset)]
        (typical, _), *others = self.prior.noise_levels
        residuals, zeros = y - offset, np.zeros(len(y))
        levels = [(Z * (typical / sd), residuals / sd, zeros) for sd, _ in others]
        return offset, [(Z, residuals / typical, zeros), *levels]

    def _level_weights(self) -> Array:
        weights: Array = np.exp(np.array(self.evidence) - self.total_evidence)
        return weights


@kernel
def _running_weights(evidence: Array, log_densities: Array, sds: Array, y: Array) -> Array:
    """Each level's probability before each label. It adds the labels to `evidence`, in place."""
    weights, log_sds = np.empty(log_densities.shape), np.log(sds)
    for i in range(len(y)):
        top, total = evidence.max(), 0.0
        for k in range(len(sds)):
            weights[k, i] = math.exp(evidence[k] - top)
            total += weights[k, i]
        for k in range(len(sds)):
            weights[k, i] /= total
            evidence[k] += log_densities[k, i] - log_sds[k] if y[i] == y[i] else 0.0
    return weights
