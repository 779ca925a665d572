"""A dense prior over a task's weights, and the filter's pass over a batch under such priors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from lltk import Array, Batch, Forecast, Representation, kernel, state_type
from lltk.numerics import (
    FilterPass,
    Gaussian,
    Indices,
    Likelihood,
    Starts,
    Summary,
    distinct,
    filter_visits,
)

# Three-point Gauss-Hermite quadrature over the logarithm of a task's noise.
_NODES, _LOG_WEIGHTS = (0.0, -math.sqrt(3), math.sqrt(3)), np.log([2 / 3, 1 / 6, 1 / 6])
_ILL_SCALED = 1e6  # with variances this far apart, a symmetric root would round off the small ones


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
        values, vectors = np.linalg.eigh(self.covariance / self.noise / scale / scale.T)
        return Whitened(self.mean, scale * (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T)

    @cached_property
    def root(self) -> Array:
        """A root of the covariance."""
        root: Array = self.representation.root * self.noise**0.5
        return root


def filtered(
    priors: Sequence[Prior],
    summaries: Sequence[Summary | None],
    batch: Batch,
    likelihood: Likelihood,
    *,
    sweep: bool = False,
) -> tuple[FilterPass, Array]:
    """Each visit's pass from its prior and summary, and the typical noise of each row.

    Where tasks differ in noise, the scores and the evidence are averaged over three levels of it.
    """
    own, chosen = distinct(priors)
    means, roots = np.array([p.mean for p in own]), np.array([p.root for p in own])
    noises, spreads = np.array([(p.noise, p.noise_spread) for p in own]).T
    levels = np.array([noises * np.exp(x * spreads) for x in _NODES[: 3 if spreads.any() else 1]])
    typical, *others = passes = [
        filter_visits(
            Starts(means, roots, level, chosen, summaries), batch, likelihood, sweep=sweep
        )
        for level in levels
    ]
    row_noises = levels[:, chosen[batch.owners]]
    if not others:
        return typical, row_noises[0]
    evidence = np.array([each.evidence for each in passes]) + _LOG_WEIGHTS[:, None]
    total, mixed = np.logaddexp.reduce(evidence), np.empty(len(batch.y))
    scores, variances = (np.array([each[part] for each in passes]) for part in (0, 1))
    _mix(
        evidence,
        scores,
        variances,
        np.array(row_noises),
        batch.y,
        batch.weights,
        batch.bounds,
        mixed,
    )
    varies = spreads[chosen] > 0
    scores, total = (
        np.where(varies[batch.owners], mixed, scores[0]),
        np.where(varies, total, typical.evidence),
    )
    return typical._replace(scores=scores, evidence=total), row_noises[0]


@attrs.frozen(eq=False)
class TaskBeliefs:
    """One task's posterior at each level of noise, from which its rows are served quickly.

    It gives what `filtered` does, without reading the task's summary again.
    """

    prior: Prior
    beliefs: list[Gaussian]
    evidence: Array

    @classmethod
    def of(cls, prior: Prior, summary: Summary, none: Batch, likelihood: Likelihood) -> TaskBeliefs:
        """`none` is a batch of one visit without rows."""
        beliefs, evidence = [], []
        for x in _NODES[: 3 if prior.noise_spread else 1]:
            mean, root = np.array([prior.mean]), np.array([prior.root])
            noise = np.array([prior.noise]) * np.exp(x * np.array([prior.noise_spread]))
            starts = Starts(mean, root, noise, np.zeros(1, np.intp), [summary])
            evidence.append(filter_visits(starts, none, likelihood, keep=True).evidence)
            beliefs.append(Gaussian(mean[0], root[0], likelihood=likelihood))
        return cls(prior, beliefs, np.array(evidence) + _LOG_WEIGHTS[: len(evidence), None])

    def forecast(self, batch: Batch) -> Forecast:
        """The forecast of one visit without labels."""
        (scores, variances), *others = (belief.serve(batch) for belief in self.beliefs)
        if others:
            each, scores = np.array([scores, others[0][0], others[1][0]]), np.empty(len(scores))
            evidence = self.evidence.copy()
            _mix(evidence, each, each, each, batch.y, batch.weights, batch.bounds, scores)
        return Forecast(scores, self.prior.noise + variances)


@kernel
def _mix(
    evidence: Array,
    scores: Array,
    variances: Array,
    noises: Array,
    y: Array,
    weight: Array,
    bounds: Indices,
    mixed: Array,
) -> None:
    """Average the levels' scores, each by the probability that it gave the earlier rows."""
    for v in range(len(bounds) - 1):
        for i in range(bounds[v], bounds[v + 1]):
            top = max(evidence[0, v], evidence[1, v], evidence[2, v])
            total = weighted = 0.0
            for k in range(3):
                share = math.exp(evidence[k, v] - top)
                total, weighted = total + share, weighted + share * scores[k, i]
                if y[i] == y[i]:
                    spread, error = noises[k, i] + weight[i] * variances[k, i], y[i] - scores[k, i]
                    logs = math.log(spread) + (weight[i] - 1) * math.log(noises[k, i])
                    evidence[k, v] -= (logs + weight[i] * error * error / spread) / 2
            mixed[i] = weighted / total
