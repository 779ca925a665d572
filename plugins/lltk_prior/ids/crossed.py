"""One shrunk effect for each category, from a crossed mixed model that is fitted as rows pass.

    score = x·(β + the task's slopes) + the task's level + the effects of the row's categories

All terms but β are normal about zero, with learned variances. Components see only the sum of the
categories' effects, as one more column, so the model's other terms serve to keep that sum clean.

A visit runs a Kalman filter over the terms that it touches, and then keeps each one's marginal.
So its cost does not depend on how many categories there are. A task's slopes last for one visit.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import BERNOULLI, NORMAL, Factor, Likelihood
from lltk_prior.ids.crossed_filter import MIN_VARIANCE, filter_visit
from lltk_prior.ids.sites import Sites

_MAX_COLUMNS = 48  # of x; the effects of any others count as noise
_LEAST_UNIT = 1e-40  # labels closer than this count as equal
_UNIT_LABELS = 12  # the first labels, whose spread is the unit of numbers
_TASK = ""  # the name of the term for the tasks' levels, which no column has

# First guesses of variances, in that unit. Each counts as one observation.
_INTERCEPT, _COEFFICIENT, _SLOPE, _EFFECT, _NOISE = 100.0, 1.0, 0.02, 0.25, 0.5
_MAX_VARIANCE, _MAX_LOG_VARIANCE = 1e8, 25.0  # the last for classes and counts
_MAX_SIZE = 1e6  # of a label or a feature, in its unit
_MAX_PASSES, _SETTLED = 4, 2.0  # a visit is learned again while it moves a variance by this factor


@state_type("lltk.RandomEffects")
@attrs.frozen(eq=False)
class RandomEffects:
    """The effects of one column's categories, and the `sums` that give their variance."""

    sites: Sites = attrs.field(factory=Sites)
    sums: Array = attrs.field(factory=lambda: _first_sums(_EFFECT))
    variance: float = _EFFECT

    def means(self, keys: list[str]) -> Array:
        precision, shift, _ = self.sites.of(keys).T
        means: Array = shift / (precision + 1 / self.variance)
        return means


@state_type("lltk.CrossedModel")
@attrs.frozen(eq=False)
class CrossedModel:
    """The model of one label.

    Attributes
    ----------
    mean, covariance
        The posterior of β.
    slopes
        The sums that give the variance of each column's slope between tasks: (4, columns − 1).
    noise
        Its summed squares, their degrees of freedom, and the rows so far.
    terms
        The effects of each column by its name, and the tasks' levels.
    unit
        What labels are divided by, or None until numbers have shown a spread.
    """

    likelihood: Likelihood
    mean: Array
    covariance: Array
    slopes: Array
    noise: Array
    terms: dict[str, RandomEffects]
    unit: float | None

    @classmethod
    def start(cls, width: int, likelihood: Likelihood) -> CrossedModel:
        """The model of rows with `width` columns, of which the first is a constant."""
        d = min(width, _MAX_COLUMNS)
        intercept = 4.0 if likelihood.kind == BERNOULLI else _INTERCEPT
        covariance = np.diag([intercept, *[_COEFFICIENT] * (d - 1)])
        slopes, noise = np.tile(_first_sums(_SLOPE)[:, None], d - 1), np.array([_NOISE, 1.0, 0.0])
        unit = None if likelihood.kind == NORMAL else 1.0
        return cls(likelihood, np.zeros(d), covariance, slopes, noise, {}, unit)

    def effects(self, factors: Mapping[str, Factor], rows: int) -> Array:
        """The summed effects of each row's categories."""
        total = np.zeros(rows)
        for name, (keys, codes) in factors.items():
            if name in self.terms:
                total += np.append(self.terms[name].means(keys), 0.0)[codes]
        return total

    def updated(
        self,
        task: str,
        X: Array,
        y: Array,
        weight: Array,
        offset: Array,
        factors: Mapping[str, Factor],
        spread: float | None,
    ) -> tuple[CrossedModel, Array]:
        """The model after a visit, and each row's effects from before its label was seen.

        A NaN label teaches nothing. `spread` is that of the earlier visits' labels, if any.
        """
        unit, unscaled = (self.unit, 0) if self.unit else _first_unit(y, spread)
        if unit is None:
            return self, np.zeros(len(y))
        y = np.clip(y / unit, -_MAX_SIZE, _MAX_SIZE) if self.likelihood.kind == NORMAL else y
        visit = _VisitTerms(
            attrs.evolve(self, unit=unit), task, X, (y, weight, offset / unit), factors
        )
        used = visit.variances(self)
        after, effects = visit.run(used)
        for _ in range(_MAX_PASSES - 1):
            found = visit.variances(after)
            if np.abs(np.log(found / used)).max() < math.log(_SETTLED):
                break
            used = found
            after, _ = visit.run(used)
        effects[:unscaled] = 0.0
        return after, effects


class _VisitTerms:
    """A visit's terms, in this order: β, the task's slopes, its level, and then its categories."""

    def __init__(
        self,
        model: CrossedModel,
        task: str,
        X: Array,
        labels: tuple[Array, ...],
        factors: Mapping[str, Factor],
    ) -> None:
        self.model, self.labels = model, tuple(part.copy() for part in labels)
        X = np.clip(X[:, : len(model.mean)], -_MAX_SIZE, _MAX_SIZE)
        self.dense = np.concatenate([X, X[:, 1:], X[:, :1]], axis=1)
        self.keys = {_TASK: [task], **{name: factor.keys for name, factor in factors.items()}}
        self.terms = [model.terms.get(name) or RandomEffects() for name in self.keys]
        self.sizes = [len(keys) for keys in self.keys.values()]
        self.starts = np.cumsum([0, *self.sizes[:-1]])
        pairs = zip(self.terms, self.keys.values(), strict=True)
        self.sites = np.concatenate([term.sites.of(keys) for term, keys in pairs])
        self.codes = np.empty((len(X), len(factors)), np.intp)
        for j, (_, codes) in enumerate(factors.values()):
            self.codes[:, j] = np.where(codes < 0, -1, codes + self.starts[j + 1])

    def variances(self, model: CrossedModel) -> Array:
        """A model's variances: of each slope, of each of this visit's terms, and of the noise."""
        terms = [
            model.terms[name].variance if name in model.terms else _EFFECT for name in self.keys
        ]
        noise = max(model.noise[0] / model.noise[1], MIN_VARIANCE)
        return np.concatenate([_variance(model.slopes, model.likelihood), terms, [noise]])

    def run(self, variances: Array) -> tuple[CrossedModel, Array]:
        """The model after a pass under these variances, and each row's effects along the way."""
        model, d = self.model, len(self.model.mean)
        slopes, prior = variances[: d - 1], np.repeat(variances[d - 1 : -1], self.sizes)
        spreads = 1 / (self.sites[:, 0] + 1 / prior)
        means = self.sites[:, 1] * spreads
        mean = np.concatenate([model.mean, np.zeros(d - 1), means[:1]])
        covariance = np.diag(np.concatenate([np.zeros(d), slopes, spreads[:1]]))
        covariance[:d, :d] = model.covariance
        noise = model.noise.copy()
        noise[0] = variances[-1] * noise[1]
        likelihood = Likelihood(model.likelihood.kind, model.likelihood.evidence.copy())
        rows: tuple[Any, ...] = (
            self.dense,
            self.codes,
            *self.labels,
            *attrs.astuple(likelihood),
            noise,
        )
        effects = filter_visit(mean, covariance, means, spreads, *rows)
        means[0], spreads[0] = mean[-1], covariance[-1, -1]

        precision = np.maximum(1 / np.maximum(spreads, MIN_VARIANCE**2) - 1 / prior, 0.0)
        sites = np.column_stack([precision, means * (precision + 1 / prior), prior])
        moves = np.split(_site_sums(sites) - _site_sums(self.sites), self.starts[1:], axis=1)
        terms = model.terms.copy()
        for k, (name, keys) in enumerate(self.keys.items()):
            old, own = self.terms[k], sites[self.starts[k] :][: len(keys)].copy()
            sums = old.sums + moves[k].sum(axis=1)
            variance = float(_variance(sums, likelihood))
            terms[name] = RandomEffects(old.sites.updated(keys, own), sums, variance)
        own_slopes = _sums(mean[d:-1], covariance.diagonal()[d:-1], slopes)
        fixed = mean[:d].copy(), covariance[:d, :d].copy()
        after = CrossedModel(
            likelihood, *fixed, model.slopes + own_slopes, noise, terms, model.unit
        )
        return after, effects


def _first_unit(y: Array, spread: float | None) -> tuple[float | None, int]:
    """The unit of numbers, if they have a spread, and the number of rows that it was read from."""
    labelled = np.flatnonzero(~np.isnan(y))
    differing = np.flatnonzero(np.abs(y[labelled] - y[labelled[:1]]) > _LEAST_UNIT)
    if not len(differing):
        return spread, len(y)
    first = labelled[: max(_UNIT_LABELS, int(differing[0]) + 1)]
    rows = int(first[-1]) + 1 if len(first) >= _UNIT_LABELS else len(y)
    return max(float(y[first].std()), spread or 0.0), rows


def _first_sums(guess: float) -> Array:
    return np.array([guess, 0.0, 1.0, 1.0])


def _sums(means: Array, variances: Array, prior: Array) -> Array:
    """What effects with this posterior add to the estimate of their variance, σ².

    If the share γ of an effect's prior variance is explained, its mean m and variance v have
    E m² = γ²σ² + γv, whatever that prior was. The rows are m², γv, γ² and γ.
    """
    shares = np.clip(1 - variances / prior, 0.0, 1.0)
    return np.array([means * means, shares * variances, shares * shares, shares])


def _site_sums(sites: Array) -> Array:
    precision, shift, prior = sites.T
    prior = np.where(prior > 0, prior, 1.0)  # an unknown key adds nothing, under any prior
    variances = 1 / (precision + 1 / prior)
    return _sums(shift * variances, variances, prior)


def _variance(sums: Array, likelihood: Likelihood) -> Array:
    """The estimate of σ², kept above about its standard error so that it can always recover."""
    squares, chance, weight, count = sums
    estimate = np.maximum(squares - chance, chance / np.sqrt(count)) / weight
    ceiling = _MAX_VARIANCE if likelihood.kind == NORMAL else _MAX_LOG_VARIANCE
    variance: Array = np.minimum(np.maximum(estimate, MIN_VARIANCE), ceiling)
    return variance
