"""The dynamic prior: its state.

Most candidates are filters, each with a link and a drift. A filter models a task as a regression
whose level drifts, with coefficients drawn from a prior that all tasks teach. For numbers, three
more candidates read the task's latest labels alone. The forecast is their weighted mean, with
weights for its distance, and what the shared trees add to that.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np

from lltk import Array, Clock, state_type
from lltk.numerics import Indices, Moments, spread
from lltk_dynamic import windows
from lltk_dynamic.advice import TimedRows
from lltk_dynamic.autoregression import Autoregression
from lltk_dynamic.corrections import Corrections
from lltk_dynamic.design import FIXED, Design, Leads, damped
from lltk_dynamic.drifts import Drift, carried, drifts_for
from lltk_dynamic.filtering import FilterPage, by_page
from lltk_dynamic.histories import Histories, NoiseLaw
from lltk_dynamic.links import NumberLinks, probabilities
from lltk_dynamic.origins import Slot
from lltk_dynamic.population import CoefficientPrior
from lltk_dynamic.weighing import BANDS, Standings

_CELLS = 1 << 18  # the numbers that one call of a kernel may fill
_SPARSE = 1.25  # steps for each of a usual task's periods, beyond which its periods count instead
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

    def filtered(
        self, tasks: Indices, design: Array, moves: Array, noise: Array
    ) -> tuple[Array, Array, Array]:
        """The filters' coefficients for some rows, and two parts of their forecasts' variances.

        The first part is that of the drift, over σ². The second is that of the coefficients.
        """
        prior, shift = self.population, self.population.shift
        coefficients = np.zeros((*noise.shape, self.design.width))
        drift, doubt = np.empty((2, *noise.shape))

        def forecast(page: FilterPage, run: slice, places: Indices) -> None:
            vectors = page.innovations(places, design[run], moves[run], shift, drift[run])
            page.solve(places, noise[run], prior.precision, vectors)
            page.conclude(places, vectors, coefficients[run], doubt[run])

        spread(forecast, *zip(*self._runs(tasks), strict=True))
        return coefficients, drift, doubt

    def leads(self, steps: Array, ahead: Array) -> Leads:
        """Those of rows that lie `ahead`, and so many `steps` after their tasks' latest labels."""
        fading = np.array([not drift.lasts for drift in self.drifts], float)
        return Leads(carried(steps), damped(ahead, self.clock), fading)

    def from_windows(self, labels: Array, distances: Indices) -> Array:
        """The forecasts from some windows: see `Lags.forecasts`."""
        return self.autoregression.lags.forecasts(
            labels, distances, self.autoregression.coefficients
        )

    def values(self, means: Array, variances: Array, channels: Array, largest: Array) -> Array:
        """All candidates' means in the labels' units, from the filters' z and the `channels`."""
        if self.numbers is None:
            return probabilities(means, variances)
        others = channels[:, : len(windows.NAMES)]
        values = self.numbers.unlinked(means, variances, others, self.largest_of(largest))
        return values if self.has_unit else 0 * values + self.numbers.origins[0]

    def posteriors(self, tasks: Indices) -> tuple[Array, Array]:
        """Tasks' posterior means (task, filter, column), and roots of their covariances."""
        noise, width = self.noise(self.histories.take(tasks))[0], self.population.width
        prior, vectors = self.population, np.empty((*noise.shape, 1 + width, width))
        vectors[:, :, 0], vectors[:, :, 1:] = prior.shift, np.eye(width)

        def solve(page: FilterPage, run: slice, places: Indices) -> None:
            page.solve(places, noise[run], prior.precision, vectors[run])

        spread(solve, *zip(*self._runs(tasks, width), strict=True))
        return vectors[:, :, 0], vectors[:, :, 1:]

    def largest_of(self, own: Array) -> Array:
        """Some tasks' `own` largest |y| or, where they have none, that of all tasks."""
        return np.where(own > 0, own, self.largest)

    def noise(self, histories: Histories) -> tuple[Array, Array]:
        """σ² of each task and filter, and its degrees of freedom."""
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

    @cached_property
    def has_unit(self) -> bool:
        return self.numbers is None or bool(self.numbers.variances.any())

    @property
    def units(self) -> Array:
        """The variance of each filter's z."""
        if self.numbers is None:
            return np.ones(self.filters)
        variances = self.numbers.variances
        return np.repeat(np.where(variances > 0, variances, 1.0), len(self.drifts))
