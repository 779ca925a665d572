"""Empirical Bayes: the mean μ, covariance Σ and noise that best explain the tasks' summaries.

It alternates generalised least squares for μ with a step of restricted maximum likelihood for the
variances. A task costs the square of its rank times the width, so small tasks are cheap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from lltk import Array, kernel, state_type
from lltk.numerics import Summary, SummaryRows
from lltk_prior.priors import Prior
from lltk_prior.variances import FIRST_NOISE, ModelSpec, Variances, VarianceUpdater

_ROUNDING, _MIN_VARIANCE = 1e-12, 1e-100  # a variance below either, as a share or outright, is none


@state_type("lltk_prior.Archive")
@attrs.frozen(eq=False)
class Archive:
    """What `tasks` older tasks say about μ, and the `moments` of their rows.

    `information` sums [X y]ᵀ C⁻¹ [X y], where C is the covariance of a task's labels.
    """

    information: Array
    moments: Array
    tasks: int = 0

    @staticmethod
    def empty(width: int) -> Archive:
        return Archive(np.zeros((width + 1, width + 1)), np.zeros((2, width + 1)))

    def discounted_to(self, tasks: int) -> Archive:
        """The sums, discounted to count as no more than so many tasks."""
        if self.tasks <= tasks:
            return self
        share = tasks / self.tasks
        return Archive(self.information * share, self.moments * share, tasks)


class SummaryBatch:
    """Many tasks' summaries in one array, indexed (task, row, column), with the target last.

    Attributes
    ----------
    raw, roots
        The summaries as they are, and standardised with only the `varying` columns.
    scaling, centre, unit
        The matrix that standardises all columns, and the target's mean and standard deviation.
    information
        The archive's, standardised.
    moments
        Each column's sum and sum of squares, the archive's rows included.
    """

    def __init__(self, model: ModelSpec, summaries: Sequence[Summary], archive: Archive) -> None:
        given = SummaryRows.of(summaries, model.width)
        self.raw, self.ranks = given.stacked(), np.diff(given.bounds)
        self.counts, residuals = given.counts, given.residuals
        rows = _flat(self.raw)  # column 0 is the constant
        self.moments = archive.moments + np.array(
            [rows[:, 0] @ rows, np.einsum("ij,ij->j", rows, rows)]
        )
        self.moments[1, -1] += residuals.sum()
        centre, square = self.moments / self.moments[0, 0]
        variance = square - centre * centre
        varies = variance > np.maximum(_ROUNDING * square, _MIN_VARIANCE)
        factor = 1 / np.sqrt(np.where(varies, variance, 1.0))
        factor[model.linear : -1] = 1.0  # added columns come in a scale of their own
        if model.classes:
            # These rows are weighted, and those far from the boundary hardly count. Their own
            # moments would shrink as a coefficient grew, and so let it grow without end.
            centre[: model.linear], factor[: model.linear] = model.centre, model.factor
            centre[-1], factor[-1] = 0.0, FIRST_NOISE**0.5
        centre[0], varies[0], varies[-1] = 0.0, True, True
        self.scaling = np.diag(factor)
        self.scaling[0] -= centre * factor
        self.varying, self.centre, self.unit = varies[:-1], float(centre[-1]), float(1 / factor[-1])

        scaling = self.scaling[:, varies]
        self.roots = _times(self.raw, scaling)
        self.residuals = residuals / self.unit**2
        self.information = scaling.T @ archive.information @ scaling


@attrs.frozen(eq=False)
class Estimate:
    """The `prior` and Σ (`between`) in the columns' own scale, and the start of the next fit."""

    prior: Prior
    between: Array
    variances: Variances


def estimate(
    model: ModelSpec,
    summaries: Sequence[Summary],
    archive: Archive,
    start: Variances | None,
    steps: int,
    tolerance: float,
) -> Estimate:
    """Fit the summaries and the archive.

    It stops early at a step that changes no variance that matters by a share above `tolerance`.
    """
    batch = SummaryBatch(model, summaries, archive)
    varying, guess = batch.varying, model.first_guess(batch.varying)
    updater = VarianceUpdater(model, int(varying[: model.linear].sum()), guess.restricted(varying))
    variances = (start or guess).restricted(varying)
    for _ in range(steps):
        fit = MeanPosterior(batch, variances)
        variances, change = fit.step(updater)
        if change < tolerance:
            break

    # A column that has not varied yet keeps the first guess.
    square = np.ix_(varying, varying)
    between, shared = guess.between, guess.shared
    between[square], shared[varying] = variances.between, variances.shared
    mean, mean_covariance = np.zeros(model.width), np.diag(shared)
    mean[varying], mean_covariance[square] = fit.mean, fit.mean_covariance
    back = batch.scaling[:-1, :-1] * batch.unit
    mean = back @ mean
    mean[0] += batch.centre
    noise = 1.0 if model.classes else variances.noise * batch.unit**2
    return Estimate(
        Prior(mean, back @ (between + mean_covariance) @ back.T, noise, variances.noise_spread),
        back @ between @ back.T,
        Variances(between, shared, variances.noise, variances.noise_spread),
    )


def archived(
    model: ModelSpec, summaries: Sequence[Summary], archive: Archive, variances: Variances
) -> Archive:
    """The archive with these tasks added, weighed by the variances as they stand."""
    batch = SummaryBatch(model, summaries, archive)
    rows = _flat(_whitened(batch, variances.restricted(batch.varying), batch.raw))
    information = archive.information + rows.T @ rows / batch.unit**2
    return Archive(information, batch.moments, archive.tasks + len(summaries))


def _whitened(batch: SummaryBatch, variances: Variances, roots: Array) -> Array:
    """Each task's root, over the square root of the covariance of its labels."""
    noises = variances.task_noises(batch.residuals, batch.counts - batch.ranks)
    X = batch.roots[:, :, :-1]
    return whiten(_times(X, variances.between) @ X.swapaxes(1, 2), noises, roots)


class MeanPosterior:
    """The posterior of μ, N(`mean`, `mean_covariance`), under given variances."""

    def __init__(self, batch: SummaryBatch, variances: Variances) -> None:
        self.batch, self.variances = batch, variances
        self.whitened = _whitened(batch, variances, batch.roots)
        total = _flat(self.whitened).T @ _flat(self.whitened) + batch.information
        precision = total[:-1, :-1] + np.diag(1 / variances.shared)
        self.mean_covariance: Array = np.linalg.inv(precision).astype(np.float64, copy=False)
        self.mean: Array = self.mean_covariance @ total[:-1, -1]

    def step(self, updater: VarianceUpdater) -> tuple[Variances, float]:
        """The variances after one step, and the largest relative change that matters."""
        batch, old = self.batch, self.variances
        X, contrast = self.whitened[:, :, :-1], np.append(-self.mean, 1.0)
        deviations = (_times(self.whitened, contrast)[:, None] @ X)[:, 0] @ old.between
        leverage = _times(X, self.mean_covariance) @ X.swapaxes(1, 2)
        free = X - leverage @ X  # what is left of each task once it has helped to fit μ
        precision = _flat(X).T @ _flat(free)

        between = updater.between(old, deviations, precision)
        shared = updater.shared(old.shared, self.mean, self.mean_covariance)
        moved = ((between - old.between) * precision).sum(axis=0) / len(X)
        change = float(np.abs(moved).max())
        if updater.model.classes:
            return Variances(between, shared, old.noise), change

        weights = np.column_stack([-self.mean - deviations, np.ones(len(X))])
        squares = batch.residuals + np.square(batch.roots @ weights[:, :, None]).sum(axis=(1, 2))
        used = np.einsum("tij,tij->t", _times(X, old.between), free) + np.einsum("tii->t", leverage)
        noise, spread = updater.noise(old, squares, batch.counts - used)
        change = max(change, abs(math.log(noise / old.noise)))
        return Variances(between, shared, noise, spread), change


def _flat(batch: Array) -> Array:
    """The rows of all tasks in one matrix."""
    return batch.reshape(-1, batch.shape[2])


def _times(batch: Array, right: Array) -> Array:
    """`batch @ right`, as one product of matrices."""
    return (_flat(batch) @ right).reshape(batch.shape[:2] + right.shape[1:])


@kernel
def whiten(spreads: Array, noises: Array, roots: Array) -> Array:
    """L⁻¹·root for each task, where L is the Cholesky factor of spread + noise·I."""
    tasks, rank, width = roots.shape
    whitened = np.zeros((tasks, rank, width))
    lower, row = np.zeros((rank, rank)), np.zeros(width)  # L's diagonal is kept inverted
    for t in range(tasks):
        for i in range(rank):
            for k in range(width):
                row[k] = roots[t, i, k]
            for j in range(i + 1):
                left = spreads[t, i, j]
                for k in range(j):
                    left -= lower[i, k] * lower[j, k]
                if j == i:
                    lower[i, i] = 1 / np.sqrt(max(left, 0.0) + noises[t])
                else:
                    share = lower[i, j] = left * lower[j, j]
                    for k in range(width):
                        row[k] -= share * whitened[t, j, k]
            for k in range(width):
                whitened[t, i, k] = row[k] * lower[i, i]
    return whitened
