"""How the dynamic prior learns a batch of periods."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Clock
from lltk.numerics import Indices
from lltk_dynamic.design import CONSTANT, TIME
from lltk_dynamic.drifts import transitions
from lltk_dynamic.filtering import PAGE, FilterPage, by_page
from lltk_dynamic.histories import Histories, NoiseLaw
from lltk_dynamic.links import NumberLinks, sites
from lltk_dynamic.model import Advice, DynamicModel, Seen, TimedRows

_MEMORY = 25.0  # the periods that a forgetful candidate remembers, or else two longest seasons
_ERROR_DECAY, _SIZE_DECAY = 0.9, 0.95  # for each of a task's periods
_YOUTH = 4.0  # early on, period t counts as t to this power: the first errors say little
_SPARSE = 1.25  # steps for each of a usual task's periods, beyond which its periods count instead
_SUPPORT_POWER = {False: 20.0, True: 100.0}  # for numbers and classes, whose losses differ less
_SIGNED, _RULED_OUT = 0.2, 50.0  # a label this share of the largest below 0 rules logarithms out
_SPARSE_SHARE = 0.5  # so do this many zeros, whose logarithms would hide the mean
_RECENT_STEPS = 50  # a task that has been silent for longer has no say in the prior or weights
_REFITS = 24, 8  # refits come as the history grows by one part in this, for few tasks and many
_REFIT_PERIODS = 8  # the longest wait for a refit
_EARLY_PERIODS, _EARLY_STEPS = 8, 3  # the first refits take several steps
_REFIT_TASKS, _REFIT_WORK = 160, 50_000  # a refit reads this many tasks, or work / columns³


def learn(
    model: DynamicModel,
    rows: TimedRows,
    y: Array,
    weight: Array,
    advice: Advice,
    clock: Clock | None,
) -> DynamicModel:
    """The model after some labelled rows, given its `advice` on them.

    If they end a block, `clock` is the new one. Otherwise only their own tasks' forecasts change.
    """
    seen, after = model.seen, model
    numbers = seen.numbers and seen.numbers.updated(y, closes=clock is not None)
    labels, spreads = _labels(model, numbers if clock else model.numbers, advice, y, weight)
    arrival = np.argsort(rows.times, kind="stable")  # sums then round alike in any batches
    if numbers:
        numbers = numbers.measured(labels[arrival, :: len(model.drifts)])
    firsts = np.flatnonzero(np.diff(rows.tasks, prepend=-1))
    features = seen.features.updated(rows.X[arrival]), np.minimum(seen.low, rows.X.min(axis=0))
    seen = Seen(numbers, *features, seen.visits + len(firsts))
    if clock:
        after = _redesigned(attrs.evolve(model, numbers=numbers, seen=seen), rows, clock)
    remembered = _remembered(after, rows, firsts, y, weight, advice, labels)
    histories = model.histories.put(rows.tasks[firsts], remembered)
    pages = _filtered(after, rows, advice.histories.last, labels, spreads)
    after = attrs.evolve(after, pages=pages, histories=histories, seen=seen)
    if clock is None:
        return after
    largest = float(histories.largest.max())
    after = attrs.evolve(after, visits=seen.visits, tasks=len(histories.last), largest=largest)
    return _refitted(after, now=after.population is not model.population)


def _redesigned(model: DynamicModel, rows: TimedRows, clock: Clock) -> DynamicModel:
    """The model with any columns that this block brings."""
    tasks = max(len(model.histories.last), int(rows.tasks[-1]) + 1)
    design, pages = (
        model.design.updated(model.seen.features, model.seen.low, clock, tasks),
        model.pages,
    )
    sources = design.sources(model.design)
    moved = not np.array_equal(sources, np.arange(model.design.width))
    if moved:
        # A new feature has been 0. A new wave has had one value if one period is past.
        past = np.zeros(design.width)
        if design.waves and model.clock.now is not None and model.clock.now == model.clock.start:
            past[-len(design.waves) :] = design.seasonal(np.array([model.clock.local]), clock)[0]
        origins, factors = (
            np.where(sources < 0, CONSTANT, sources),
            np.where(sources < 0, past, 1),
        )
        pages = tuple(page.remapped(origins, factors) for page in pages)
    after = attrs.evolve(model, design=design, pages=pages, clock=clock)

    width = design.known(clock) - 1
    used = np.full((len(model.support), width), after.has_unit)
    used[:, TIME - 1] &= [drift.trend and bool(clock.step) for drift in model.drifts] * model.links
    if not moved and np.array_equal(used, model.population.used):
        return after
    population = model.population.rearranged(
        np.maximum(sources[1 : width + 1] - 1, -1), used, _scales(after, width)
    )
    return attrs.evolve(after, population=population)


def _scales(model: DynamicModel, width: int) -> Array:
    return model.units[:, None] / model.design.spreads(model.clock)[:width] ** 2


def _remembered(
    model: DynamicModel,
    rows: TimedRows,
    firsts: Indices,
    y: Array,
    weight: Array,
    advice: Advice,
    labels: Array,
) -> Histories:
    """The histories of the rows' tasks after them. `firsts` are each task's first row."""
    single = len(firsts) == len(y)
    old = advice.histories if single else advice.histories.take(firsts)

    def total(values: Array) -> Array:
        weighted: Array = (weight * values.T).T
        return weighted if single else np.add.reduceat(weighted, firsts)

    counts, sizes = total(np.ones(len(y))), np.abs(y)
    zero, (periods, zeros, run) = total(sizes) == 0, old.zeros.T
    share = 1 / (_SIZE_DECAY * old.periods[:, None] + 1)
    step = total(rows.X) / counts[:, None] - old.features[:, 0]
    features = (
        old.features[:, 0] + share * step,
        (1 - share) * (old.features[:, 1] + share * step**2),
    )
    decay, seen = _decay(model, _ERROR_DECAY), ~np.isnan(old.last)
    truth = y if model.numbers else (y + 1) / 2
    losses = total((advice.values - truth[:, None]) ** 2) * (seen / counts)[:, None]
    # A residual is what is left of an error once the coefficients have taken their share.
    settled = advice.settled * (model.law is not None)
    residuals = (settled * (labels - advice.means)) ** 2 / advice.drift
    return Histories(
        last=rows.times[firsts],
        largest=np.maximum(old.largest, np.maximum.reduceat(sizes, firsts)),
        sizes=_SIZE_DECAY * old.sizes + total(sizes) / counts,
        periods=_SIZE_DECAY * old.periods + 1,
        scored=decay * old.scored + seen,
        losses=decay * old.losses + losses,
        residuals=decay * old.residuals + total(residuals),
        freedom=decay * old.freedom + total(settled),
        zeros=np.column_stack([periods + 1, zeros + zero, (run + 1) * zero]),
        features=np.stack(features, axis=1),
    )


def _decay(model: DynamicModel, usual: float) -> float:
    return float(min(usual, (1 - 1 / _depth(model)) ** _YOUTH))


def _depth(model: DynamicModel) -> float:
    """The length of the history: its steps or, where tasks skip many, a usual task's periods."""
    periods = 1 + model.visits / max(model.tasks, 1)
    return min(model.age, _SPARSE * periods)


def _filtered(
    model: DynamicModel, rows: TimedRows, last: Array, labels: Array, spreads: Array
) -> tuple[FilterPage, ...]:
    first = np.diff(rows.tasks, prepend=-1) > 0  # no time passes between a task's rows
    design = model.design.rows(rows.X, rows.times, rows.local, model.clock, model.links)
    moves = transitions(model.drifts, model.elapsed(rows, last) * first)
    step = model.clock.step or 1.0
    memory = max([_MEMORY, *(2 * season.length / step for season in model.clock.seasons)])
    decay = 1 - np.outer(first, [drift.forgets / memory for drift in model.drifts])
    pages = [model.page(n) for n in range(max(len(model.pages), rows.tasks[-1] // PAGE + 1))]
    for number, run, places in by_page(rows.tasks, len(labels)):
        page = pages[number] = pages[number].copy(places[-1] + 1)
        page.learn(places, design[run], moves[run], labels[run], spreads[run], decay[run])
    return tuple(pages)


def _refitted(model: DynamicModel, *, now: bool) -> DynamicModel:
    """The model with new weights, and if a refit is due, a new law of noise and prior."""
    last = model.histories.last
    recent = np.flatnonzero(last >= np.nanmax(last) - _RECENT_STEPS * (model.clock.step or 0))
    histories = model.histories.take(recent)
    support = histories.support(_SUPPORT_POWER[model.numbers is None])
    periods, zeros, _ = histories.zeros.sum(axis=0)
    sparse = zeros > _SPARSE_SHARE * periods
    if model.numbers and (sparse or model.numbers.lowest < -_SIGNED * histories.largest.max()):
        support[len(model.drifts) :] = support.min() - _RULED_OUT
    after = attrs.evolve(model, support=support)
    width = model.population.width
    most = max(_REFIT_TASKS, _REFIT_WORK // width**3)
    wait = min(model.visits / _REFITS[len(recent) > most], _REFIT_PERIODS * len(recent))
    if not model.has_unit or (model.visits - model.refitted < wait and not now):
        return after
    if model.numbers:
        slopes = np.repeat([1.0, 0.0], len(model.drifts))
        law = NoiseLaw.fit(histories, model.numbers.offset, model.units, slopes)
        after = attrs.evolve(after, law=law)
    sample = np.sort(np.random.default_rng(model.visits).permutation(recent)[:most])
    for _ in range(_EARLY_STEPS if _depth(model) <= _EARLY_PERIODS else 1):
        means, roots = (part.swapaxes(0, 1) for part in after.coefficients(sample))
        population = after.population.refitted(means, roots, _scales(model, width))
        after = attrs.evolve(after, population=population, refitted=model.visits)
    return after


def _labels(
    model: DynamicModel, numbers: NumberLinks | None, advice: Advice, y: Array, weight: Array
) -> tuple[Array, Array]:
    """Each candidate's z for each row, and the factor on its noise."""
    if numbers is None:
        labels, variances = sites(advice.means, advice.variances, y, weight)
        return labels, variances / np.array([drift.noise for drift in model.drifts])
    labels = np.repeat(numbers.linked(y), len(model.drifts), axis=1)
    return labels, np.ones(labels.shape) / weight[:, None]
