"""The dynamic prior: its state, and how it forecasts.

Each candidate is a link and a drift. It models a task as a regression whose level drifts, with
coefficients drawn from a prior that all tasks teach. The forecast is the candidates' weighted mean.
"""

from __future__ import annotations

from collections.abc import Iterator

import attrs
import numpy as np

from lltk import Array, Clock, state_type
from lltk.numerics import Indices, Mask, Moments
from lltk_dynamic.design import FIXED, Design
from lltk_dynamic.drifts import LABEL_NOISE, LEVEL_NOISE, Drift, drifts_for, transitions
from lltk_dynamic.filtering import FilterPage, by_page
from lltk_dynamic.histories import Histories, NoiseLaw
from lltk_dynamic.links import NumberLinks, probabilities
from lltk_dynamic.population import CoefficientPrior

_Z80 = 1.2816  # the half-width of a normal 80% range, in standard deviations
_EXTRAPOLATION = 1.8  # the widening of a range that reaches far beyond the history's length
_CELLS = 1 << 18  # the numbers that one call of a kernel may fill


@attrs.frozen(eq=False)
class TimedRows:
    """Rows of many tasks, sorted by the tasks' numbers, with their features and times."""

    tasks: Indices
    X: Array
    times: Array
    local: Array


@attrs.frozen(eq=False)
class BlendedForecast:
    """The forecast of each row: its `mean`, or for classes a probability, and its `median`.

    `deviation` is the standard deviation of a normal error whose 80% range is as wide.
    """

    mean: Array
    median: Array
    deviation: Array


@state_type("lltk_dynamic.Seen")
@attrs.frozen(eq=False)
class Seen:
    """What all rows so far have shown. The model takes it up at the end of each block.

    Attributes
    ----------
    numbers
        The links of a numeric target, or None for two classes.
    features, low
        The moments and the least value of each feature.
    visits
        The periods learned, summed over tasks.
    """

    numbers: NumberLinks | None
    features: Moments
    low: Array
    visits: int = 0


@attrs.frozen(eq=False)
class Advice:
    """What the candidates say of some rows. Arrays are indexed (row, candidate).

    `means` and `variances` are those of z. `settled` is the share of that variance which would
    be left if the coefficients were known, and `drift` is that part over σ². `values` are in
    the labels' units.
    """

    histories: Histories
    means: Array
    variances: Array
    settled: Array
    drift: Array
    values: Array
    outlook: BlendedForecast


@state_type("lltk_dynamic.DynamicModel")
@attrs.frozen(eq=False, kw_only=True)
class DynamicModel:
    """All that has been learned. It grows with the tasks, and not with their histories.

    Attributes
    ----------
    numbers, visits, tasks, largest
        The links, the counts of visits and tasks, and the largest |y|, as the last block left them.
    support
        The log-weight that all tasks together give each candidate.
    refitted
        The visits at the last refit.
    """

    numbers: NumberLinks | None
    drifts: tuple[Drift, ...]
    design: Design
    population: CoefficientPrior
    histories: Histories
    support: Array
    pages: tuple[FilterPage, ...] = ()
    clock: Clock = attrs.field(factory=Clock)
    law: NoiseLaw | None = None
    seen: Seen
    visits: int = 0
    tasks: int = 0
    largest: float = 0.0
    refitted: int = 0

    @classmethod
    def start(cls, features: int, tasks: int, *, classes: bool) -> DynamicModel:
        drifts = drifts_for(tasks)
        candidates = len(drifts) * (1 if classes else len(NumberLinks.links))
        numbers, design = None if classes else NumberLinks(), Design.start(features)
        return cls(
            numbers=numbers,
            seen=Seen(numbers, design.moments, design.low),
            drifts=drifts,
            design=design,
            population=CoefficientPrior.blank(candidates, FIXED - 1),
            histories=Histories.blank(candidates, features),
            support=np.zeros(candidates),
        )

    @property
    def links(self) -> int:
        return len(self.support) // len(self.drifts)

    def further(self, times: Array) -> Array:
        """The steps by which these times lie beyond the next one."""
        if self.clock.now is None:
            return np.zeros(len(times))
        return np.maximum(self.clock.steps(times - self.clock.now) - 1, 0.0)

    def coefficients(self, tasks: Indices) -> tuple[Array, Array]:
        """Tasks' posterior means (task, candidate, column), and roots of their covariances."""
        noise, width = self._noise(self.histories.take(tasks))[0], self.population.width
        prior, shift, means, roots = self.population, self.population.shift, [], []
        for page, run, places in self._runs(tasks, width):
            unit = np.broadcast_to(np.eye(width), (*noise[run].shape, width, width))
            target, root = page.solved(places, noise[run], prior.precision, shift, unit)
            means.append((root @ target[..., None])[..., 0])
            roots.append(root)
        return np.concatenate(means), np.concatenate(roots)

    def advice(self, rows: TimedRows) -> Advice:
        """Forecast rows any distance ahead, of known tasks or new ones."""
        histories = self.histories.take(rows.tasks)
        noise, freedom = self._noise(histories)
        design = self.design.rows(rows.X, rows.times, rows.local, self.clock, self.links)
        moves = transitions(self.drifts, self.elapsed(rows, histories.last))
        means, drift, unknown = np.empty((3, *noise.shape))
        prior, shift = self.population, self.population.shift
        for page, run, places in self._runs(rows.tasks):
            surprises, drift[run] = page.innovations(places, design[run], moves[run])
            features = surprises[:, :, None, 1 : prior.width + 1]
            target, root = page.solved(places, noise[run], prior.precision, shift, features)
            means[run] = np.einsum("rcj,rcj->rc", target, root[:, :, 0]) - surprises[:, :, 0]
            unknown[run] = np.einsum("rcvj,rcvj->rc", root, root)

        weights = histories.weights(self.support)
        if self.numbers is None:
            variances = drift - moves[:, :, LABEL_NOISE] + unknown
            values = probabilities(means, variances)
            chance = np.einsum("rc,rc->r", values, weights)
            outlook = BlendedForecast(chance, chance, 0 * chance)
            return Advice(histories, means, variances, drift, drift, values, outlook)

        variances = noise * drift + unknown
        widths = np.sqrt(variances) * _student(freedom)
        largest = np.where(histories.largest > 0, histories.largest, self.largest)
        values = self.numbers.unlinked(means, variances, widths, largest)
        if not self.has_unit:  # all labels have been the same
            values[:] = self.numbers.origins[0]
        if (further := self.further(rows.times)).any():
            weights = self._at_distance(weights, self.elapsed(rows, histories.last), further)
        outlook = self._blended(values * histories.alive()[:, None], weights, rows.times)
        settled = noise * drift / variances
        return Advice(histories, means, variances, settled, drift, values[0], outlook)

    def guessing(self, rows: TimedRows, unknown: Mask) -> Advice:
        """The advice for rows whose `unknown` features are taken to go on as in their tasks.

        The range allows for how much each of those has varied there.
        """
        histories = self.histories.take(rows.tasks)
        usual = np.stack([self.design.moments.mean, self.design.moments.variance])
        recent = np.where(histories.periods[:, None, None] > 0, histories.features, usual)
        X = np.where(unknown, recent[:, 0], rows.X)
        advice = self.advice(attrs.evolve(rows, X=X))
        outlook, variances = advice.outlook, np.square(advice.outlook.deviation)
        for j in np.flatnonzero((unknown & (recent[:, 1] > 0)).any(axis=0)):
            moved = X.copy()
            moved[:, j] += unknown[:, j] * np.sqrt(recent[:, 1, j])
            variances += np.square(
                self.advice(attrs.evolve(rows, X=moved)).outlook.mean - outlook.mean
            )
        deviation = np.where(unknown.any(axis=1), np.sqrt(variances), outlook.deviation)
        return attrs.evolve(advice, outlook=attrs.evolve(outlook, deviation=deviation))

    def _at_distance(self, weights: Array, steps: Array, further: Array) -> Array:
        """Weights for rows so many steps `further` than the next, from those earned one step ahead.

        A candidate counts for less as its own variance grows, so a trend is not run out for long.
        """
        near, far = (
            1 + transitions(self.drifts, own)[:, :, LEVEL_NOISE]
            for own in (np.maximum(steps - further, 0.0), steps)
        )
        moved = weights * np.tile(np.square(near / far), self.links)
        return np.where(further[:, None] > 0, moved / np.einsum("rc->r", moved)[:, None], weights)

    def _blended(self, values: Array, weights: Array, times: Array) -> BlendedForecast:
        mean, median, lower, upper = np.einsum("vrc,rc->vr", values, weights)
        deviation = (upper - lower) / (2 * _Z80)
        if (further := self.further(times)).any():
            # Only one-step errors are calibrated. Further on, the model itself is in doubt.
            dissent = np.einsum("rc,rc->r", (values[1] - median[:, None]) ** 2, weights)
            factor = 1 + _EXTRAPOLATION * further / (self.age + 1 + further)
            widened = factor * np.sqrt(deviation**2 + dissent * np.minimum(further, 1.0))
            deviation = np.where(further > 0, widened, deviation)
        return BlendedForecast(mean, median, deviation)

    def _noise(self, histories: Histories) -> tuple[Array, Array]:
        if self.numbers is None or self.law is None:
            return np.ones(histories.losses.shape), np.ones(histories.losses.shape)
        return self.law.noise(histories, self.numbers.offset)

    def elapsed(self, rows: TimedRows, last: Array) -> Array:
        """The steps since each row's task was seen. A new task has drifted since the start."""
        since = np.where(
            np.isnan(last), rows.times if self.clock.start is None else self.clock.start, last
        )
        return np.maximum(self.clock.steps(rows.times - since), 0.0)

    def _runs(
        self, tasks: Indices, vectors: int = 1
    ) -> Iterator[tuple[FilterPage, slice, Indices]]:
        most = max(_CELLS // (len(self.support) * self.design.width * vectors), 1)
        for number, run, places in by_page(tasks, most):
            page = self.page(number)
            yield page if places[-1] < len(page.sums) else page.copy(places[-1] + 1), run, places

    def page(self, number: int) -> FilterPage:
        if number < len(self.pages):
            return self.pages[number]
        return FilterPage.blank(0, len(self.support), self.design.width)

    @property
    def age(self) -> float:
        """The steps that the history spans."""
        clock = self.clock
        if clock.step is None or clock.now is None or clock.start is None:
            return 1.0
        return 1 + (clock.now - clock.start) / clock.step

    @property
    def has_unit(self) -> bool:
        return self.numbers is None or bool(self.numbers.variances.any())

    @property
    def units(self) -> Array:
        """The variance of each candidate's z."""
        if self.numbers is None:
            return np.ones(len(self.support))
        variances = self.numbers.variances
        return np.repeat(np.where(variances > 0, variances, 1.0), len(self.drifts))


def _student(freedom: Array) -> Array:
    """The half-width of Student's 80% range, by its expansion in 1/freedom."""
    return _Z80 + (0.85 + 0.57 / freedom) / freedom
