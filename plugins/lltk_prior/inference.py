"""The linear mixed model for people to read: restricted maximum likelihood, with standard errors.

It differs from the fit that predicts in two ways. μ is not shrunk toward 0, which would bias it.
And a column that is constant within every task has no effect of its own in each.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, Batch, Knowledge
from lltk.numerics import Summary, SummaryRows, summarise
from lltk_prior.estimation import Archive, MeanPosterior, SummaryBatch
from lltk_prior.variances import ModelSpec, Variances, VarianceUpdater

_VAGUE = 1e4  # the prior variance of μ, in standardised units
_MAX_CONDITION = 1e11  # of μ's precision: with hardly any noise, the prior must be less vague
_ROWS_PER_COLUMN = 2  # with fewer rows, μ stays shrunk and gets no standard errors
_ROUNDING = 1e-16  # a column with this share of its square within tasks is constant in them
_DEPENDENT = 1e-10  # a column with this share of its square left is a mix of earlier ones
_IMAGINARY_TASKS = 0.02  # just enough to keep Σ regular: more would widen the intervals
_TOLERANCE = 0.002

# The size of log-odds depends on Σ, and the sites of a short task keep the Σ that they were made
# under. In simulations that moves all effects together by about this share, which intervals add.
_SCALE_ERROR, _SHORT_TASK = 0.08, 3  # a task is short up to so many rows for each column


@attrs.frozen(eq=False)
class _Unshrunk(VarianceUpdater):
    """Holds μ's prior as it is, and fits Σ for the `random` columns alone."""

    random: NDArray[np.bool_]

    def shared(self, old: Array, mean: Array, mean_covariance: Array) -> Array:
        return old

    def between(
        self, variances: Variances, deviations: Array, precision: Array, imaginary: float = 1.0
    ) -> Array:
        random, square = self.random, np.ix_(self.random, self.random)
        updater = VarianceUpdater(self.model, int(random.sum()), self.guess.restricted(random))
        between = np.zeros_like(variances.between)
        between[square] = updater.between(
            variances.restricted(random), deviations[:, random], precision[square], _IMAGINARY_TASKS
        )
        return between


@attrs.frozen(eq=False)
class MixedModel:
    """What is `known` of all tasks, and the `noise` variance, in the columns' own scale."""

    known: Knowledge
    noise: float

    def of_task(self, summary: Summary) -> Knowledge:
        """The same, with one task's best linear unbiased prediction (Henderson 1975)."""
        mean, between, uncertainty = (
            self.known.shared,
            self.known.covariance,
            self.known.uncertainty,
        )
        assert mean is not None
        assert between is not None
        rows = SummaryRows.of([summary], len(mean))
        X, y = rows.X, rows.y
        covariance = X @ between @ X.T + self.noise * np.eye(len(X))
        gain = np.linalg.lstsq(covariance, X @ between, rcond=None)[0].T
        known = attrs.evolve(self.known, own=mean + gain @ (y - X @ mean))
        if uncertainty is None:
            return known
        trust = gain @ X  # how far the task's own rows decide its effects
        rest = np.eye(len(mean)) - trust
        return attrs.evolve(
            known,
            own_uncertainty=rest @ (between + uncertainty @ rest.T),
            deviation_uncertainty=rest @ between + trust @ uncertainty @ trust.T,
        )


def mixed_model(
    model: ModelSpec,
    summaries: Sequence[Summary],
    archive: Archive,
    start: Variances | None,
    steps: int,
) -> MixedModel:
    """Fit the tasks' summaries in at most so many `steps`. The model has no added columns."""
    batch = SummaryBatch(model, summaries, archive)
    varying, guess = batch.varying, model.first_guess(batch.varying)
    random, varies_within = _random_columns(batch)
    variances = (start or guess).restricted(varying)
    rows, tasks = float(batch.counts.sum()), len(summaries) + archive.tasks
    identified = rows >= _ROWS_PER_COLUMN * len(random)
    vague = min(max(_MAX_CONDITION * variances.noise / rows / len(random), 1.0), _VAGUE)
    variances = attrs.evolve(
        variances,
        between=variances.between * np.outer(random, random),
        shared=np.full(len(random), vague) if identified else variances.shared,
    )
    updater = _Unshrunk(model, len(random), guess.restricted(varying), random)
    for _ in range(steps):
        variances, change = MeanPosterior(batch, variances).step(updater)
        if change < _TOLERANCE:
            break

    fit = MeanPosterior(batch, variances)
    back = batch.scaling[:-1, :-1][:, varying] * batch.unit
    mean = back @ fit.mean
    mean[0] += batch.centre
    # Effects that are constant within tasks each use up one of them.
    constant = batch.roots[:, 0, :-1][:, ~varies_within]
    freedom = tasks - 1 - (int(np.linalg.matrix_rank(constant)) if constant.size else 0)
    # Σ is spread over all the categories of a column, which changes no prediction.
    rows_within = batch.roots[:, :, :-1][:, :, varies_within].reshape(-1, varies_within.sum())
    gram, back_within = rows_within.T @ rows_within, back[:, varies_within]
    back_within = back_within @ np.linalg.pinv(gram, _DEPENDENT, hermitian=True) @ gram
    between = back_within @ variances.between[np.ix_(varies_within, varies_within)] @ back_within.T
    known = Knowledge(shared=mean, covariance=between)
    if identified and freedom > 0:
        uncertainty = back @ fit.mean_covariance @ back.T
        if model.binary:
            shortness = min(_SHORT_TASK * len(random) / float(batch.counts.mean()), 1.0)
            uncertainty += (_SCALE_ERROR * shortness) ** 2 * np.outer(mean, mean)
        known = attrs.evolve(known, uncertainty=uncertainty, freedom=freedom)
    return MixedModel(known, 1.0 if model.classes else variances.noise * batch.unit**2)


def _random_columns(batch: SummaryBatch) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Of the columns that vary at all, those with an effect per task, and those that vary in tasks.

    The constant counts as both. A column that follows from earlier ones within tasks, as the last
    category does, has no effect per task of its own.
    """
    # The first row of a summary holds the task's means, and the others what varies about them.
    raw = batch.raw[:, :, :-1][:, :, batch.varying]
    within = raw[:, 1:].reshape(-1, raw.shape[2])
    varies = np.square(within).sum(axis=0) > _ROUNDING * np.square(raw).sum(axis=(0, 1))
    rows = Batch.of_visit("", within * varies, np.zeros(len(within)))
    root = SummaryRows.of(summarise([None], rows), len(varies)).X
    random = np.zeros(len(varies), bool)
    random[(root != 0).argmax(axis=1)] = True
    random[0] = varies[0] = True
    return random, varies
