"""The Gaussian filter: Bayesian regression under any likelihood, one row at a time.

The belief is w ~ N(mean, root·rootᵀ), and a row's score is z·w + offset. Keeping a root of the
covariance (Potter's filter) keeps variances positive at any scale.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import Batch
from lltk.core.errors import LltkError
from lltk.core.kernels import kernel
from lltk.core.parallel import spans, spread
from lltk.core.state_types import state_type
from lltk.numerics.likelihoods import (
    MIN_PRECISION,
    NEGATIVE_BINOMIAL,
    NORMAL,
    Likelihood,
    dispersion,
    observe,
    weigh_count,
)
from lltk.numerics.summaries import Summary, SummaryRows

_SCORE, _VARIANCE, _SITE, _PRECISION = range(4)  # what the filter writes of each row
_MIN_CAVITY = 1e-12  # the least share of a score's precision that removing its site may leave
_NUMBERS = Likelihood(NORMAL)


class FilterPass(NamedTuple):
    """What the filter found. Arrays have an entry for each row, but `evidence` for each visit."""

    scores: Array
    """The prediction from before the row's label: a number, log-odds or a log-mean."""
    variances: Array
    """The variance of z·w then. It leaves out the noise."""
    sites: Array
    """The number that stands in for the label, less the offset. NaN where there is no label."""
    precisions: Array
    """How precisely it gives z·w."""
    evidence: Array
    """The log-density of the summary that the visit started from, up to a constant."""
    likelihood: Likelihood
    """The likelihood, with what these rows showed of it."""


@state_type("lltk.Gaussian")
@attrs.define(eq=False)
class Gaussian:
    """A belief that weights w ~ N(mean, root·rootᵀ), which labels update in place.

    Parameters
    ----------
    mean, root
        Shapes (d,) and (d, d).
    likelihood
        How classes or counts depend on the score. By default, it is their log-odds.

    Examples
    --------
    >>> belief = Gaussian.isotropic(1)
    >>> belief.run(np.ones((2, 1)), np.array([4.0, 5.0]), np.zeros(2), classes=False).scores
    array([0., 2.])
    >>> belief.mean.round(6)
    array([3.])
    """

    mean: Array
    root: Array
    likelihood: Likelihood = attrs.field(default=Likelihood(), kw_only=True)

    @classmethod
    def isotropic(
        cls, d: int, precision: float = 1.0, likelihood: Likelihood | None = None
    ) -> Self:
        """The belief N(0, I/`precision`) about d weights."""
        root = np.eye(d) * precision**-0.5
        return cls(np.zeros(d), root, likelihood=likelihood or Likelihood())

    def __deepcopy__(self, _: object) -> Self:
        return type(self)(self.mean.copy(), self.root.copy(), likelihood=self.likelihood)

    def variances(self, Z: Array) -> Array:
        """The variance of z·w for each row of Z, which has shape (n, d)."""
        variances: Array = np.square(np.einsum("ij,jk->ik", Z, self.root)).sum(axis=1)
        return variances

    def predict(self, Z: Array, offset: Array, classes: bool) -> Array:
        """Each row's score, for Z (n, d) and `offset` (n,). `classes` is as for `run`."""
        means: Array = np.einsum("ij,j->i", Z, self.mean) + offset  # BLAS would round by the batch
        return self.likelihood.scores(means, self.variances(Z)) if classes else means

    def serve(self, batch: Batch) -> tuple[Array, Array]:
        """The scores and variances that `run` would give for a batch without labels."""
        out, evidence = np.zeros((len(batch.y), 4)), self.likelihood.evidence.copy()
        rows = batch.X, batch.y, batch.weights, batch.offsets
        _filter(self.mean, self.root, *rows, self.likelihood.kind, 1.0, evidence, True, out)
        return out[:, _SCORE], out[:, _VARIANCE]

    def run(
        self, Z: Array, y: Array, offset: Array, classes: bool, weight: Array | None = None
    ) -> FilterPass:
        """Predict each row, and then learn its label.

        Parameters
        ----------
        Z, y, offset
            Shapes (n, d), (n,) and (n,). A row whose label is NaN is only predicted.
        classes
            Whether the labels follow the `likelihood`. If not, they have noise of variance 1.
        weight
            How many times each row counts, of shape (n,).
        """
        if Z.shape != (len(y), len(self.mean)) or len(offset) != len(y):
            raise LltkError(f"Give a label, an offset and {len(self.mean)} features for each row.")
        likelihood = self.likelihood if classes else _NUMBERS
        out, evidence = np.zeros((len(y), 4)), likelihood.evidence.copy()
        weight = np.ones(len(y)) if weight is None else weight
        rows = read_only(Z), read_only(y), read_only(weight), read_only(offset)
        _filter(self.mean, self.root, *rows, likelihood.kind, 1.0, evidence, True, out)
        if likelihood.kind == NEGATIVE_BINOMIAL:
            self.likelihood = Likelihood(likelihood.kind, evidence)
        return _passed(out, np.zeros(1), self.likelihood)


@attrs.frozen(eq=False)
class Starts:
    """Where each of a batch's k visits starts: at one of P beliefs, and then after a summary.

    Attributes
    ----------
    means, roots, noises
        The beliefs, and the variance of a number's noise under each: (P, d), (P, d, d) and (P,).
    chosen
        The belief of each visit, of shape (k,).
    summaries
        The rows that each visit's task has had since that belief, or None if none has had any.
    """

    means: Array
    roots: Array
    noises: Array
    chosen: Indices
    summaries: Sequence[Summary | None] | None = None

    def apart(self) -> Starts:
        """The same starts, with a belief for each visit."""
        if len(self.means) == len(self.chosen):
            return self
        own = self.means[self.chosen], self.roots[self.chosen], self.noises[self.chosen]
        return Starts(*own, np.arange(len(self.chosen)), self.summaries)


def filter_visits(
    starts: Starts, batch: Batch, likelihood: Likelihood, *, keep: bool = False, sweep: bool = False
) -> FilterPass:
    """Run the filter over each visit of a batch.

    Parameters
    ----------
    keep
        Whether to leave each visit's posterior in place of the belief that it started from.
    sweep
        Whether to replace each site once more, given all the others of its visit: a sweep of
        expectation propagation (Minka 2001).
    """
    visits, width = len(batch.names), starts.means.shape[1]
    earlier = SummaryRows.of(starts.summaries or [None] * visits, width)
    out, densities = np.zeros((len(batch.y), 4)), np.zeros(visits)
    evidence = likelihood.evidence.copy()
    kind = likelihood.kind
    ones, zeros = read_only(np.ones(len(earlier.y))), read_only(np.zeros(len(earlier.y)))

    def run(own: slice) -> None:
        ends = slice(own.start, own.stop + 1)
        _filter_visits(
            starts.means,
            starts.roots,
            starts.noises,
            starts.chosen[own],
            earlier.X,
            earlier.y,
            earlier.bounds[ends],
            ones,
            zeros,
            batch.X,
            batch.y,
            batch.bounds[ends],
            batch.weights,
            batch.offsets,
            kind,
            evidence,
            keep,
            sweep and kind != NORMAL,
            out,
            densities[own],
        )

    steps = (len(batch.y) + len(earlier.y)) * width**2
    spread(run, spans(visits, steps * (kind != NEGATIVE_BINOMIAL)))  # counts teach α in turn
    if len(earlier.y):
        noises = starts.noises[starts.chosen]
        densities -= (earlier.counts * np.log(noises) + earlier.residuals / noises) / 2
    if likelihood.kind == NEGATIVE_BINOMIAL:
        likelihood = Likelihood(likelihood.kind, evidence)
    return _passed(out, densities, likelihood)


def _passed(out: Array, evidence: Array, likelihood: Likelihood) -> FilterPass:
    return FilterPass(out[:, 0], out[:, 1], out[:, 2], out[:, 3], evidence, likelihood)


@kernel
def _filter_visits(
    means: Array,
    roots: Array,
    noises: Array,
    chosen: Indices,
    earlier_X: Array,
    earlier_y: Array,
    earlier_bounds: Indices,
    ones: Array,
    zeros: Array,
    X: Array,
    y: Array,
    bounds: Indices,
    weight: Array,
    offset: Array,
    kind: int,
    evidence: Array,
    keep: bool,
    sweep: bool,
    out: Array,
    densities: Array,
) -> None:
    d = means.shape[1]
    mean, root, seen = np.empty(d), np.empty((d, d)), np.empty((d, 4))
    for v in range(len(chosen)):
        own, noise = chosen[v], noises[chosen[v]]
        _copy(means[own], roots[own], mean, root)
        a, b = earlier_bounds[v], earlier_bounds[v + 1]
        if a < b:
            rows = earlier_X[a:b], earlier_y[a:b], ones[a:b], zeros[a:b]
            _filter(mean, root, *rows, kind * NORMAL, noise, evidence, a < b, seen)
            for i in range(b - a):
                error, total = earlier_y[a + i] - seen[i, _SCORE], noise + seen[i, _VARIANCE]
                densities[v] -= (math.log(total / noise) + error * error / total) / 2
        a, b = bounds[v], bounds[v + 1]
        rows = X[a:b], y[a:b], weight[a:b], offset[a:b]
        for again in range(1 + sweep):
            _filter(mean, root, *rows, kind, noise, evidence, not again, out[a:b])
        if keep:
            _copy(mean, root, means[own], roots[own])


@kernel
def _copy(mean: Array, root: Array, new_mean: Array, new_root: Array) -> None:
    for j in range(len(mean)):
        new_mean[j] = mean[j]
        for k in range(len(mean)):
            new_root[j, k] = root[j, k]


@kernel
def _filter(
    mean: Array,
    root: Array,
    Z: Array,
    y: Array,
    weight: Array,
    offset: Array,
    kind: int,
    noise: float,
    evidence: Array,
    fresh: bool,
    out: Array,
) -> None:
    """One pass, which updates the belief and the `evidence` in place, and fills `out`.

    If the rows are not `fresh`, each one's site in `out` is taken out before the new one goes in.
    """
    d = len(mean)
    projected, gains = np.empty(d), np.empty(d)
    size = 1 / dispersion(evidence) if kind == NEGATIVE_BINOMIAL else 1.0
    for i in range(len(y)):
        score, variance = offset[i], 0.0
        for k in range(d):
            projected[k] = 0.0
        for j in range(d):
            z = Z[i, j]
            if z:
                score += z * mean[j]
                for k in range(d):
                    projected[k] += z * root[j, k]
        for k in range(d):
            variance += projected[k] * projected[k]
        if kind == NORMAL:
            out[i, _SCORE], out[i, _VARIANCE] = score, variance
            out[i, _SITE], out[i, _PRECISION] = y[i] - offset[i], weight[i]
            added = weight[i] / noise
            pull = added * (y[i] - score)
        else:
            old = 0.0 if fresh else out[i, _PRECISION]
            old_pull = 0.0 if fresh else old * (out[i, _SITE] + offset[i] - score)
            widened = variance / max(1 - old * variance, _MIN_CAVITY)
            cavity = score - widened * old_pull
            if kind == NEGATIVE_BINOMIAL and fresh and y[i] == y[i] and weight[i]:
                size = weigh_count(evidence, cavity, widened, y[i], weight[i])
            predicted, pull, precision = observe(kind, cavity, widened, y[i], weight[i], size)
            if fresh:
                out[i, _SCORE], out[i, _VARIANCE] = predicted, variance
            site = cavity - offset[i] + pull / max(precision, MIN_PRECISION)
            out[i, _SITE], out[i, _PRECISION] = site if y[i] == y[i] else np.nan, precision
            added, pull = precision - old, pull + precision * (cavity - score) - old_pull
        if y[i] != y[i]:
            continue
        kept = 1 / max(1 + added * variance, _MIN_CAVITY)
        slope, shrink = pull * kept, added * kept / (1 + math.sqrt(kept))
        for j in range(d):
            gain = 0.0
            for k in range(d):
                gain += root[j, k] * projected[k]
            gains[j] = gain
        for j in range(d):  # a loop of its own, in which no row of the root waits for a sum
            if gains[j]:
                mean[j] += slope * gains[j]
                gain = shrink * gains[j]
                for k in range(d):
                    root[j, k] -= gain * projected[k]
