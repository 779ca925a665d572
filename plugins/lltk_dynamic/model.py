"""The dynamic prior: its state, and how it forecasts.

Most candidates are filters, each with a link and a drift. A filter models a task as a regression
whose level drifts, with coefficients drawn from a prior that all tasks teach. For numbers, three
more candidates read the task's latest labels alone. The forecast is their weighted mean, with
weights for its distance, and what the shared trees add to that.
"""

from __future__ import annotations

from collections.abc import Iterator

import attrs
import numpy as np

from lltk import Array, Clock, state_type
from lltk.numerics import Indices, Mask, Moments
from lltk_dynamic import windows
from lltk_dynamic.advice import Advice, Outlook, TimedRows
from lltk_dynamic.autoregression import Autoregression
from lltk_dynamic.corrections import Corrections, columns_of
from lltk_dynamic.design import FIXED, Design, damped, linear
from lltk_dynamic.drifts import LABEL_NOISE, Drift, drifts_for, transitions
from lltk_dynamic.filtering import FilterPage, by_page
from lltk_dynamic.histories import Histories, NoiseLaw
from lltk_dynamic.links import NumberLinks, probabilities
from lltk_dynamic.origins import Slot
from lltk_dynamic.population import CoefficientPrior
from lltk_dynamic.weighing import BANDS, Standings, normalised

_CELLS = 1 << 18  # the numbers that one call of a kernel may fill
_SPARSE = 1.25  # steps for each of a usual task's periods, beyond which its periods count instead
_SPARSE_PACE = 0.3  # below this, the autoregression would give the usual zero, and not the mean
RULED_OUT = 50.0
"""What a candidate's log-weight is lowered by, for it to count only where no other can."""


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
    scores
        For each feature, the sums of its products with the errors, and of their squares.
    visits
        The periods learned, summed over tasks.
    """

    numbers: NumberLinks | None
    features: Moments
    low: Array
    scores: Array
    visits: int = 0


@state_type("lltk_dynamic.DynamicModel")
@attrs.frozen(eq=False, kw_only=True)
class DynamicModel:
    """All that has been learned. It grows with the tasks, and not with their histories.

    Attributes
    ----------
    numbers, visits, tasks, largest
        The links, the counts of visits and tasks, and the largest |y|, as the last block left them.
    refitted, zero_share
        The visits at the last refit, and `Histories.zero_share` as the last block left it.
    """

    numbers: NumberLinks | None
    drifts: tuple[Drift, ...]
    design: Design
    population: CoefficientPrior
    histories: Histories
    standings: Standings
    autoregression: Autoregression
    corrections: Corrections = attrs.field(factory=Corrections)
    pages: tuple[FilterPage, ...] = ()
    slots: tuple[Slot, ...] = ()
    clock: Clock = attrs.field(factory=Clock)
    law: NoiseLaw | None = None
    seen: Seen
    visits: int = 0
    tasks: int = 0
    largest: float = 0.0
    refitted: int = 0
    zero_share: float = 0.5

    @classmethod
    def start(cls, features: int, tasks: int, *, classes: bool) -> DynamicModel:
        drifts, lags = drifts_for(tasks), windows.Lags()
        filters = len(drifts) * (1 if classes else len(NumberLinks.links))
        support = np.zeros((BANDS, filters + len(windows.NAMES) * (not classes)))
        support[:, filters:][:, :1] = RULED_OUT  # one label cannot show how much of it is noise
        numbers, design = None if classes else NumberLinks(), Design.start(features)
        return cls(
            numbers=numbers,
            seen=Seen(numbers, design.moments, design.low, np.zeros((2, features))),
            drifts=drifts,
            design=design,
            population=CoefficientPrior.blank(filters, FIXED - 1),
            histories=Histories.blank(filters, support.shape[1], features, lags.window),
            standings=Standings(support),
            autoregression=Autoregression.start(lags),
        )

    @property
    def filters(self) -> int:
        return len(self.population.mean)

    @property
    def links(self) -> int:
        return self.filters // len(self.drifts)

    def advice(self, rows: TimedRows, unknown: Mask | None = None) -> Advice:
        """Forecast rows any distance ahead, of known tasks or new ones.

        Features that are `unknown` are taken to go on as in their tasks, and the range allows for
        how much each has varied there.
        """
        histories = self.histories.take(rows.tasks)
        if unknown is None:
            return self._advice(rows, histories)
        usual = np.stack([self.design.moments.mean, self.design.moments.variance])
        recent = np.where(histories.periods[:, None, None] > 0, histories.features, usual)
        rows = attrs.evolve(rows, X=np.where(unknown, recent[:, 0], rows.X))
        advice, doubts = self._advice(rows, histories), np.sqrt(recent[:, 1]) * unknown
        variances = np.square(advice.outlook.deviation)
        for j in np.flatnonzero(doubts.any(axis=0)):
            moved = rows.X + doubts * (np.arange(doubts.shape[1]) == j)
            design = self.design.rows(moved, rows.times, rows.local, self.clock, self.links)
            means = advice.means + linear(advice.coefficients, design - advice.design)
            values = self.values(means, advice.variances, advice.channels, histories.largest)
            variances += np.square(np.einsum("rc,rc->r", values - advice.values, advice.weights))
        deviation = np.where(doubts.any(axis=1), np.sqrt(variances), advice.outlook.deviation)
        return attrs.evolve(advice, outlook=attrs.evolve(advice.outlook, deviation=deviation))

    def _advice(self, rows: TimedRows, histories: Histories) -> Advice:
        steps, further = self.elapsed(rows, histories.last), self._further(rows.times)
        noise, freedom = self._noise(histories)
        design = self.design.rows(rows.X, rows.times, rows.local, self.clock, self.links)
        moves = transitions(self.drifts, np.maximum(steps - further, 0.0) * histories.pace)
        near = design
        if (back := further * (self.clock.step or 0.0)).any():
            times, local = rows.times - back, rows.local - back
            near = self.design.rows(rows.X, times, local, self.clock, self.links)
        coefficients, drift, doubt = self._filtered(rows.tasks, near, moves, noise)
        means = linear(coefficients, design, steps * histories.pace, self.lost(1 + further))
        if rows.exposure is not None:  # a count's rate is less noisy where its exposure is larger
            excess = 1 / histories.relative(rows.exposure) - 1
            drift += np.tile(moves[:, :, LABEL_NOISE], self.links) * excess[:, None]
        variances = noise * drift + doubt
        if self.numbers is None:  # the noise of a class lies in its likelihood
            variances -= moves[:, :, LABEL_NOISE]
        whole_steps = np.maximum(np.rint(steps), 1).astype(np.intp)[:, None]
        channels = self.from_windows(histories.windows, whole_steps)[:, 0]
        values = self.values(means, variances, channels, histories.largest)
        weights, nearest, growth = self.standings.at(histories.record, 1 + further)
        if self.numbers:
            weights[:, self.filters :] *= self.autoregression.lags.usable(histories.windows)
            weights[:, -1] *= histories.pace > _SPARSE_PACE
            weights = normalised(weights)
        mean = median = np.einsum("rc,rc->r", values, weights)
        expected, alive = 0 * mean, histories.alive(self.zero_share) if self.numbers else 1.0
        if self.numbers:
            medians = self.values(means, 0 * variances, channels, histories.largest)
            median = np.einsum("rc,rc->r", medians, weights)
            each = self.numbers.deviations(
                median, variances, freedom, self._largest(histories.largest)
            )
            expected = (
                np.einsum("rc,rc->r", each, normalised(nearest[:, : self.filters])) * self.has_unit
            )
        # Far ahead, the range is never narrower than the candidates' own dissent.
        dissent = np.einsum("rc,rc->r", np.square(values - mean[:, None]), weights) * (further > 0)
        spread = np.maximum(np.square(expected * growth), dissent) + (1 - alive) * np.square(mean)
        deviation = np.sqrt(alive * spread)
        if self.corrections.awake:
            channels, distances = np.nan_to_num(channels), 1 + further
            columns = columns_of(rows.X, rows.local, distances, mean, channels, self.clock)
            added = self.corrections.added(columns, distances, channels[:, windows.SCALE])
            mean, median = mean + added, median + added
        return Advice(
            rows=rows,
            histories=histories,
            design=design,
            distances=1 + further,
            coefficients=coefficients,
            means=means,
            variances=variances,
            settled=noise * drift / variances,
            drift=drift,
            channels=channels,
            values=values,
            weights=weights,
            expected=expected,
            outlook=Outlook(mean * alive, median * alive, deviation),
        )

    def _filtered(
        self, tasks: Indices, design: Array, moves: Array, noise: Array
    ) -> tuple[Array, Array, Array]:
        """The filters' coefficients, and two parts of their variances: over σ², and of those."""
        prior, shift = self.population, self.population.shift
        coefficients = np.zeros((*noise.shape, self.design.width))
        drift, doubt = np.empty((2, *noise.shape))
        for page, run, places in self._runs(tasks):
            surprises, drift[run] = page.innovations(places, design[run], moves[run])
            features = surprises[:, :, None, 1 : prior.width + 1]
            effects, root = page.solved(places, noise[run], prior.precision, shift, features)
            doubt[run] = np.einsum("rcvj,rcvj->rc", root, root)
            page.write_coefficients(places, effects, coefficients[run])
        return coefficients, drift, doubt

    def lost(self, ahead: Array) -> Array:
        """The time that each filter's trend loses over so many steps: (rows, filters)."""
        fading = [not drift.lasts for drift in self.drifts] * self.links
        return np.outer(damped(ahead, self.clock), fading)

    def from_windows(self, labels: Array, distances: Indices) -> Array:
        """The forecasts from some windows: see `Lags.forecasts`."""
        return self.autoregression.lags.forecasts(
            labels, distances, self.autoregression.coefficients
        )

    def values(self, means: Array, variances: Array, channels: Array, largest: Array) -> Array:
        """All candidates' means in the labels' units, from the filters' z and the `channels`."""
        if self.numbers is None:
            return probabilities(means, variances)
        others = np.nan_to_num(channels[:, : len(windows.NAMES)])
        values = self.numbers.unlinked(means, variances, others, self._largest(largest))
        return values if self.has_unit else 0 * values + self.numbers.origins[0]

    def posteriors(self, tasks: Indices) -> tuple[Array, Array]:
        """Tasks' posterior means (task, filter, column), and roots of their covariances."""
        noise, width = self._noise(self.histories.take(tasks))[0], self.population.width
        prior, shift, parts = self.population, self.population.shift, []
        for page, run, places in self._runs(tasks, width):
            unit = np.broadcast_to(np.eye(width), (*noise[run].shape, width, width))
            parts.append(page.solved(places, noise[run], prior.precision, shift, unit))
        means, roots = map(np.concatenate, zip(*parts, strict=True))
        return means, roots

    def _largest(self, own: Array) -> Array:
        return np.where(own > 0, own, self.largest)

    def _further(self, times: Array) -> Array:
        """The steps by which these times lie beyond the next one."""
        if self.clock.now is None:
            return np.zeros(len(times))
        return np.maximum(self.clock.steps(times - self.clock.now) - 1, 0.0)

    def _noise(self, histories: Histories) -> tuple[Array, Array]:
        if self.numbers is None or self.law is None:
            return np.ones(histories.freedom.shape), np.ones(histories.freedom.shape)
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
        most = max(_CELLS // (self.filters * self.design.width * vectors), 1)
        for number, run, places in by_page(tasks, most):
            page = self.page(number)
            yield page if places[-1] < len(page.sums) else page.copy(places[-1] + 1), run, places

    def page(self, number: int) -> FilterPage:
        if number < len(self.pages):
            return self.pages[number]
        return FilterPage.blank(0, self.filters, self.design.width)

    @property
    def age(self) -> float:
        """The steps that the history spans."""
        clock = self.clock
        if clock.step is None or clock.now is None or clock.start is None:
            return 1.0
        return 1 + (clock.now - clock.start) / clock.step

    @property
    def depth(self) -> float:
        """The history's length: its steps or, where tasks skip many, a usual task's periods."""
        return min(self.age, _SPARSE * (1 + self.visits / max(self.tasks, 1)))

    @property
    def has_unit(self) -> bool:
        return self.numbers is None or bool(self.numbers.variances.any())

    @property
    def units(self) -> Array:
        """The variance of each filter's z."""
        if self.numbers is None:
            return np.ones(self.filters)
        variances = self.numbers.variances
        return np.repeat(np.where(variances > 0, variances, 1.0), len(self.drifts))
