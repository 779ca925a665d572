"""Each task's Kalman filters, and the sums of the rows that they have whitened.

A filter follows the drifting level of the label and of every column, with the same gain. What it
fails to foresee, over its standard deviation, obeys a regression that does not drift:
z̃ = x̃·w + N(0, σ²). So a task needs only the sums of products of (z̃, x̃), and any Gaussian prior
on w can be applied to them afterwards.

Arrays are indexed (task or row, candidate, ...). Candidate c has link c // drifts and drift
c % drifts. A design has the label z in column 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import attrs
import numpy as np

from lltk import Array, kernel, state_type
from lltk.numerics import Indices, padded
from lltk_dynamic.design import CONSTANT
from lltk_dynamic.drifts import CARRY, CROSS_NOISE, DAMP, LABEL_NOISE, LEVEL_NOISE, SLOPE_NOISE

PAGE = 256
"""Tasks are stored in pages, so that a period copies only the pages that it changes."""
_LANES = 80  # the systems that are solved side by side, for the processor to vectorise
_LEAST_PIVOT = 1e-12  # as a share of the diagonal: less is rounding error


@state_type("lltk_dynamic.FilterPage")
@attrs.frozen(eq=False)
class FilterPage:
    """The filters of some tasks.

    Attributes
    ----------
    means : (tasks, candidates, 2, columns)
        The level and slope of each column.
    covariances : (tasks, candidates, 3)
        The level's variance, the covariance and the slope's variance, over σ².
    sums : (tasks, candidates, columns · (columns + 1) / 2)
        The lower triangle of the sums of products, row by row.
    """

    means: Array
    covariances: Array
    sums: Array

    @classmethod
    def blank(cls, tasks: int, candidates: int, columns: int) -> FilterPage:
        shapes = (2, columns), (3,), (columns * (columns + 1) // 2,)
        return cls(*(np.zeros((tasks, candidates, *shape)) for shape in shapes))

    def copy(self, tasks: int) -> FilterPage:
        """A copy with at least this many tasks."""
        return FilterPage(
            *(padded(part, tasks) for part in (self.means, self.covariances, self.sums))
        )

    def remapped(self, sources: Indices, factors: Array) -> FilterPage:
        """The page for new columns, each of which has been a multiple of an old one so far."""
        rows, columns = np.tril_indices(len(sources))
        high = np.maximum(sources[rows], sources[columns])
        low = np.minimum(sources[rows], sources[columns])
        sums = self.sums.take(high * (high + 1) // 2 + low, axis=2)
        means = self.means.take(sources, axis=3)
        return FilterPage(
            means * factors, self.covariances, sums * factors[rows] * factors[columns]
        )

    def innovations(
        self, tasks: Indices, design: Array, moves: Array, shift: Array, variances: Array
    ) -> Array:
        """The vectors to `solve` for: the `shift`, and what filters do not foresee of each row.

        `design` is indexed (row, link, column), and `moves` (row, drift, entry). It fills in the
        `variances` of the labels' innovations, over σ².
        """
        vectors = np.empty((*variances.shape, 2, shift.shape[1]))
        _innovate(self.means, self.covariances, tasks, design, moves, shift, vectors, variances)
        return vectors

    def learn(
        self,
        tasks: Indices,
        design: Array,
        moves: Array,
        labels: Array,
        spreads: Array,
        shocks: Array,
        decay: Array,
    ) -> None:
        """Learn rows in place.

        Each has, for each filter, a label, a factor on its noise, a variance that is added to its
        level's, and a decay.
        """
        surprises = np.empty(design.shape[2])
        arrays = self.means, self.covariances, self.sums
        _learn(*arrays, tasks, design, moves, labels, spreads, shocks, decay, surprises)

    def solve(self, tasks: Indices, noise: Array, precision: Array, vectors: Array) -> None:
        """Turn the prior's shift into the posterior mean of w, and each later vector v into L⁻¹v.

        LLᵀ = A/σ² + precision, where A is the task's sum of x̃x̃ᵀ. So the variance of v·w is the
        square of L⁻¹v. `vectors` is indexed (row, candidate, vector, column), and `noise`
        (row, candidate).
        """
        count, width = vectors.shape[2:]
        scratch = np.empty((width + count, width, _LANES))
        _solve(self.sums, tasks, noise, precision, vectors, scratch, np.zeros((2, _LANES)))

    def conclude(self, tasks: Indices, solved: Array, coefficients: Array, doubts: Array) -> None:
        """Fill in the coefficients of `design.linear`, and the variances of their forecasts."""
        _conclude(self.means, tasks, solved, coefficients, doubts)


def by_page(tasks: Indices, most: int) -> Iterator[tuple[int, slice, Indices]]:
    """Split sorted task numbers into runs of at most `most`: page, run, and places in the page."""
    pages = tasks // PAGE
    starts = [0, *(np.flatnonzero(pages[1:] != pages[:-1]) + 1).tolist(), len(tasks)]
    for first, end in pairwise(starts):
        for start in range(first, end, most):
            run = slice(start, min(start + most, end))
            yield int(pages[start]), run, tasks[run] % PAGE


@kernel
def _innovate(
    means: Array,
    covariances: Array,
    tasks: Indices,
    design: Array,
    moves: Array,
    shift: Array,
    vectors: Array,
    variances: Array,
) -> None:
    drifts = moves.shape[1]
    for row in range(len(tasks)):
        for c in range(means.shape[1]):
            i, link, k = tasks[row], c // drifts, c % drifts
            carry = moves[row, k, CARRY]
            for j in range(shift.shape[1]):
                foreseen = means[i, c, 0, j + 1] + carry * means[i, c, 1, j + 1]
                vectors[row, c, 0, j] = shift[c, j]
                vectors[row, c, 1, j] = design[row, link, j + 1] - foreseen
            variances[row, c] = (
                covariances[i, c, 0]
                + carry * (2 * covariances[i, c, 1] + carry * covariances[i, c, 2])
                + (moves[row, k, LEVEL_NOISE] + moves[row, k, LABEL_NOISE])
            )


@kernel
def _conclude(
    means: Array, tasks: Indices, solved: Array, coefficients: Array, doubts: Array
) -> None:
    for row in range(len(tasks)):
        for c in range(means.shape[1]):
            i = tasks[row]
            level, slope, doubt = means[i, c, 0, 0], means[i, c, 1, 0], 0.0
            for j in range(solved.shape[3]):
                effect = coefficients[row, c, j + 1] = solved[row, c, 0, j]
                level -= effect * means[i, c, 0, j + 1]
                slope -= effect * means[i, c, 1, j + 1]
                doubt += solved[row, c, 1, j] ** 2
            coefficients[row, c, 0], doubts[row, c] = slope, doubt
            coefficients[row, c, CONSTANT] += level


@kernel
def _learn(
    means: Array,
    covariances: Array,
    sums: Array,
    tasks: Indices,
    design: Array,
    moves: Array,
    labels: Array,
    spreads: Array,
    shocks: Array,
    decay: Array,
    surprises: Array,
) -> None:
    drifts = moves.shape[1]
    for row in range(len(tasks)):
        for c in range(means.shape[1]):
            i, link, k = tasks[row], c // drifts, c % drifts
            carry, damp = moves[row, k, CARRY], moves[row, k, DAMP]
            level, cross, slope = covariances[i, c, 0], covariances[i, c, 1], covariances[i, c, 2]
            level += carry * (2 * cross + carry * slope) + moves[row, k, LEVEL_NOISE]
            level += shocks[row, c]
            cross = damp * (cross + carry * slope) + moves[row, k, CROSS_NOISE]
            slope = damp * damp * slope + moves[row, k, SLOPE_NOISE]
            noise = moves[row, k, LABEL_NOISE] * spreads[row, c]
            weight = 1 / (level + noise)
            covariances[i, c, 0] = level * noise * weight  # a difference would round a shock away
            covariances[i, c, 1] = cross * noise * weight
            covariances[i, c, 2] = slope - cross * cross * weight

            place, kept = np.uint64(0), decay[row, k]
            for j in range(design.shape[2]):
                foreseen = means[i, c, 0, j] + carry * means[i, c, 1, j]
                surprises[j] = (design[row, link, j] if j else labels[row, c]) - foreseen
                scaled = surprises[j] * weight
                means[i, c, 0, j] = foreseen + level * scaled
                means[i, c, 1, j] = damp * means[i, c, 1, j] + cross * scaled
                for other in range(np.uint64(j + 1)):
                    at = place + np.uint64(other)
                    sums[i, c, at] = kept * sums[i, c, at] + scaled * surprises[other]
                place += np.uint64(j + 1)


@kernel
def _solve(
    sums: Array,
    tasks: Indices,
    noise: Array,
    precision: Array,
    results: Array,
    scratch: Array,
    running: Array,
) -> None:
    """Cholesky's method on each matrix with its vectors as extra rows, which solves for them."""
    rows, candidates, count, width = results.shape
    for start in range(0, rows * candidates, scratch.shape[2]):
        lanes = min(scratch.shape[2], rows * candidates - start)
        for lane in range(lanes):
            row, c = (start + lane) // candidates, (start + lane) % candidates
            i, weight = tasks[row], 1 / noise[row, c]
            for a in range(width):
                place = np.uint64((a + 1) * (a + 2) // 2)
                results[row, c, 0, a] += weight * sums[i, c, place]
                for b in range(a + 1):
                    place += np.uint64(1)
                    scratch[a, b, lane] = weight * sums[i, c, place] + precision[c, a, b]
                for v in range(count):
                    scratch[width + v, a, lane] = results[row, c, v, a]

        for b in range(width):
            for a in range(b, width + count):
                for lane in range(lanes):
                    running[0, lane] = scratch[a, b, lane]
                for j in range(0, b - 2, 3):  # three terms at once spare most of the stores
                    for lane in range(lanes):
                        running[0, lane] -= (
                            scratch[a, j, lane] * scratch[b, j, lane]
                            + scratch[a, j + 1, lane] * scratch[b, j + 1, lane]
                            + scratch[a, j + 2, lane] * scratch[b, j + 2, lane]
                        )
                for j in range(b - b % 3, b):
                    for lane in range(lanes):
                        running[0, lane] -= scratch[a, j, lane] * scratch[b, j, lane]
                if a == b:
                    for lane in range(lanes):
                        least = _LEAST_PIVOT * scratch[b, b, lane]
                        running[0, lane] = max(running[0, lane], least)
                        running[1, lane] = 1 / np.sqrt(running[0, lane])
                for lane in range(lanes):
                    scratch[a, b, lane] = running[0, lane] * running[1, lane]

        for a in range(width - 1, -1, -1):  # the first vector goes back through Lᵀ
            for lane in range(lanes):
                running[0, lane] = scratch[width, a, lane] / scratch[a, a, lane]
                scratch[width, a, lane] = running[0, lane]
            for b in range(a):
                for lane in range(lanes):
                    scratch[width, b, lane] -= scratch[a, b, lane] * running[0, lane]

        for lane in range(lanes):
            row, c = (start + lane) // candidates, (start + lane) % candidates
            for v in range(count):
                for a in range(width):
                    results[row, c, v, a] = scratch[width + v, a, lane]
