"""How the dynamic prior learns a batch of periods."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Clock
from lltk.numerics import Indices, run_bounds, running_total, spread
from lltk_dynamic import maturing
from lltk_dynamic.advice import Advice
from lltk_dynamic.drifts import transitions
from lltk_dynamic.filtering import PAGE, FilterPage, by_page
from lltk_dynamic.forecasting import advise
from lltk_dynamic.histories import Histories
from lltk_dynamic.jumps import Jumps, jumps_of
from lltk_dynamic.links import NumberLinks, sites
from lltk_dynamic.model import DynamicModel, Seen
from lltk_dynamic.refitting import redesigned, refitted
from lltk_dynamic.weighing import DECAYS, YOUTH
from lltk_dynamic.windows import advanced

_MEMORY = 25.0  # the periods that a forgetful candidate remembers, or else two longest seasons
_SIZE_DECAY = 0.95  # for each of a task's periods


def learn(
    model: DynamicModel, y: Array, weight: Array, advice: Advice, clock: Clock | None
) -> DynamicModel:
    """The model after the labels of some rows, given its `advice` on them.

    If they end a block, `clock` is the new one. Otherwise only their own tasks' forecasts change.
    """
    if (launches := advice.histories.unlaunched(model.zero_share) & (y != 0)).any():
        model = _forgetting(model, np.unique(advice.rows.tasks[launches]))
        advice = advise(model, advice.rows)
    rows, truth = advice.rows, y if model.numbers else (y + 1) / 2
    firsts = run_bounds(rows.tasks)[:-1]
    numbers = model.seen.numbers and model.seen.numbers.updated(y, closes=clock is not None)
    labels, spreads = _labels(model, numbers if clock else model.numbers, advice, y, weight)
    seen = _seen(model, numbers, advice, truth, labels, len(firsts))
    jumps = jumps_of(model, advice, labels)
    found = maturing.matured(model, rows, advice)
    after = attrs.evolve(model, seen=seen, slots=maturing.renewed(model, rows, firsts, advice))
    if numbers:
        after = attrs.evolve(after, corrections=maturing.corrected(model, rows, y, advice, found))
    if clock:
        tasks = max(len(model.histories.last), int(rows.tasks[-1]) + 1)
        after = redesigned(attrs.evolve(after, numbers=seen.numbers), tasks, clock)
    remembered = _remembered(after, firsts, y, weight, advice, jumps)
    owners = np.searchsorted(rows.tasks[firsts], rows.tasks)
    shares = weight / np.maximum(np.add.reduceat(weight, firsts), 1.0)[owners]
    maturing.score(remembered.record, found, truth, advice.expected, owners, shares, model.depth)
    histories = model.histories.put(rows.tasks[firsts], remembered)
    pages = _filtered(after, advice, firsts, jumps, spreads)
    after = attrs.evolve(after, pages=pages, histories=histories)
    if clock is None:
        return after
    largest = float(histories.largest.max())
    after = attrs.evolve(after, visits=seen.visits, tasks=len(histories.last), largest=largest)
    return refitted(after, now=after.population is not model.population)


def _forgetting(model: DynamicModel, tasks: Indices) -> DynamicModel:
    """The model to which these tasks are new, as their zeros so far came before their launch."""
    pages, histories = list(model.pages), model.histories
    blank = histories.take(np.full(len(tasks), len(histories.last)))
    for number, _, places in by_page(tasks, PAGE):
        page = pages[number] = pages[number].copy(0)
        page.means[places] = page.covariances[places] = page.sums[places] = 0.0
    slots = tuple(slot.without(tasks) for slot in model.slots)
    return attrs.evolve(
        model, pages=tuple(pages), slots=slots, histories=histories.put(tasks, blank)
    )


def _seen(
    model: DynamicModel,
    numbers: NumberLinks | None,
    advice: Advice,
    truth: Array,
    labels: Array,
    visits: int,
) -> Seen:
    seen, old = model.seen, advice.histories
    arrival = np.argsort(advice.rows.times, kind="stable")  # sums then round alike in any batches
    X, scores = advice.rows.X[arrival], seen.scores
    if model.design.left_out:
        usual = np.where(old.periods[:, None] > 0, old.features[:, 0], model.design.moments.mean)
        terms = (X - usual[arrival]) * np.sign(truth - advice.outlook.median)[arrival, None]
        scores = running_total(scores, np.stack([terms, terms * terms], axis=1))
    return Seen(
        numbers and numbers.measured(labels[arrival, :: len(model.drifts)]),
        seen.features.updated(X),
        np.minimum(seen.low, X.min(axis=0)),
        scores,
        seen.visits + visits,
    )


def _remembered(
    model: DynamicModel, firsts: Indices, y: Array, weight: Array, advice: Advice, jumps: Jumps
) -> Histories:
    """The histories of the rows' tasks after them, with records that are yet to be scored.

    `firsts` are each task's first row.
    """
    rows, single = advice.rows, len(firsts) == len(y)
    old = advice.histories if single else advice.histories.take(firsts)
    counts = np.add.reduceat(weight, firsts)
    worth = np.minimum(counts, 1.0)  # a period of less weight than one row counts as that share

    def mean(values: Array) -> Array:
        return values if single else (np.add.reduceat((weight * values.T).T, firsts).T / counts).T

    zero, (periods, zeros, run) = mean(np.abs(y)) == 0, old.zeros.T
    share = 1 / (_SIZE_DECAY * old.periods[:, None] + 1)
    step = mean(rows.X) - old.features[:, 0]
    features = (
        old.features[:, 0] + share * step,
        (1 - share) * (old.features[:, 1] + share * step**2),
    )
    decays = np.minimum(DECAYS, (1 - 1 / model.depth) ** YOUTH)[None]
    decays = decays if old.pace.min() == 1 else decays ** old.pace[:, None]
    # A residual is what is left of an error once the coefficients have taken their share.
    settled = advice.filters.settled * (model.law is not None)
    residuals = (settled * (jumps.calm - advice.filters.means)) ** 2 / advice.filters.drift
    steps = np.rint(model.elapsed(rows, advice.histories.last)[firsts]).astype(np.intp)
    bounded = y - jumps.excess
    label, exposure = mean(bounded), 1.0 if rows.exposure is None else mean(rows.exposure)
    label = label + (1 - worth) * (old.periods > 0) * (mean(advice.outlook.mean) - label)
    return Histories(
        last=rows.times[firsts],
        largest=np.maximum(old.largest, np.maximum.reduceat(np.abs(y), firsts)),
        sizes=_SIZE_DECAY * old.sizes + mean(np.abs(y)),
        exposures=_SIZE_DECAY * old.exposures + exposure,
        periods=_SIZE_DECAY * old.periods + 1,
        losses=decays[:, :, None] * old.losses,
        expected=decays * old.expected,
        counts=decays * old.counts,
        residuals=decays[:, :1] * old.residuals + counts[:, None] * mean(residuals),
        freedom=decays[:, :1] * old.freedom + counts[:, None] * mean(settled),
        jumps=jumps.sizes[firsts],
        zeros=np.column_stack([periods + 1, zeros + zero, (run + 1) * zero]),
        features=np.stack(features, axis=1),
        windows=advanced(old.windows, np.maximum(steps, 1), label),
    )


def _filtered(
    model: DynamicModel, advice: Advice, firsts: Indices, jumps: Jumps, spreads: Array
) -> tuple[FilterPage, ...]:
    rows, old, pace = advice.rows, advice.histories, np.zeros(len(spreads))
    pace[firsts] = old.pace[firsts]  # no time passes between a task's rows
    design = model.design.rows(rows.X, rows.times, rows.local, model.clock, model.links)
    moves = transitions(model.drifts, model.elapsed(rows, old.last) * pace)
    step = model.clock.step or 1.0
    memory = max([_MEMORY, *(2 * season.length / step for season in model.clock.seasons)])
    decay = 1 - np.outer(pace, [drift.forgets / memory for drift in model.drifts])
    by_row = design, moves, jumps.followed, spreads, jumps.shocks, decay
    pages = [model.page(n) for n in range(max(len(model.pages), rows.tasks[-1] // PAGE + 1))]

    def teach(number: int, run: slice, places: Indices) -> None:
        page = pages[number] = pages[number].copy(places[-1] + 1)
        page.learn(places, *(part[run] for part in by_row))

    spread(teach, *zip(*by_page(rows.tasks, len(spreads)), strict=True))
    return tuple(pages)


def _labels(
    model: DynamicModel, numbers: NumberLinks | None, advice: Advice, y: Array, weight: Array
) -> tuple[Array, Array]:
    """Each filter's z for each row, and the factor on its noise."""
    if numbers is None:
        labels, variances = sites(advice.filters.means, advice.filters.variances, y, weight)
        return labels, variances / np.array([drift.noise for drift in model.drifts])
    labels = np.repeat(numbers.linked(y), len(model.drifts), axis=1)
    if (exposure := advice.rows.exposure) is not None:
        weight = weight * advice.histories.relative(exposure)
    return labels, np.ones(labels.shape) / weight[:, None]
