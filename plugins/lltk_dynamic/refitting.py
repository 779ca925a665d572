"""What the dynamic prior does at the end of a block: all that tasks share is brought up to date."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Clock
from lltk.numerics import Indices
from lltk_dynamic.autoregression import Autoregression
from lltk_dynamic.design import CONSTANT, TIME
from lltk_dynamic.histories import Histories, NoiseLaw
from lltk_dynamic.model import RULED_OUT, DynamicModel
from lltk_dynamic.origins import Slot
from lltk_dynamic.weighing import Standings
from lltk_dynamic.windows import Lags

_CLASS_SHARPNESS = 5.0  # the losses of classes differ less than those of numbers
# The prior weight of a candidate that reads only labels, without and with features. A filter has 1.
_WINDOW_PRIOR = 0.7, 0.05
_SIGNED = 0.2  # a label this share of the largest below 0 rules logarithms out
_SPARSE_SHARE = 0.85  # so do this many zeros, whose logarithms would hide the mean
_RECENT_STEPS = 50  # a task that has been silent for longer has no say in the prior or weights
_JUDGES = 400  # the most tasks whose records decide the weights
_REFITS = 24, 8  # refits come as the history grows by one part in this, for few tasks and many
_REFIT_PERIODS = 8  # the longest wait for a refit
_EARLY_PERIODS, _EARLY_STEPS = 8, 3  # the first refits take several steps
_REFIT_TASKS, _REFIT_WORK = 160, 50_000  # a refit reads this many tasks, or work / columns³


def redesigned(model: DynamicModel, tasks: int, clock: Clock) -> DynamicModel:
    """The model with any columns that this block brings, after which there are so many `tasks`."""
    seen, pages, slots = model.seen, model.pages, model.slots
    design = model.design.updated(seen.features, seen.low, seen.scores, clock, tasks)
    sources = design.sources(model.design)
    moved = not np.array_equal(sources, np.arange(model.design.width))
    if moved:
        # A new feature has been 0. A new wave has had one value if one period is past.
        past = np.zeros(design.width)
        if design.waves and model.clock.now is not None and model.clock.now == model.clock.start:
            past[-len(design.waves) :] = design.seasonal(np.array([model.clock.local]), clock)[0]
        origins, factors = np.where(sources < 0, CONSTANT, sources), np.where(sources < 0, past, 1)
        pages = tuple(page.remapped(origins, factors) for page in pages)
        slots = tuple(slot.remapped(sources) for slot in slots)
    after = attrs.evolve(model, design=design, pages=pages, slots=slots, clock=clock)

    width = design.known(clock) - 1
    used = np.full((model.filters, width), after.has_unit)
    used[:, TIME - 1] &= [drift.trend and bool(clock.step) for drift in model.drifts] * model.links
    if not moved and np.array_equal(used, model.population.used):
        return after
    population = model.population.rearranged(
        np.maximum(sources[1 : width + 1] - 1, -1), used, _scales(after, width)
    )
    return attrs.evolve(after, population=population)


def refitted(model: DynamicModel, *, now: bool) -> DynamicModel:
    """The model with new weights and, if a refit is due or asked for `now`, all else it shares."""
    model, last = _with_lags(model, Lags.of(model.clock)), model.histories.last
    model = attrs.evolve(model, zero_share=model.histories.zero_share())
    heard = last >= np.nanmax(last) - _RECENT_STEPS * (model.clock.step or 0)
    launched = heard & ~model.histories.unlaunched(model.zero_share)
    recent = np.flatnonzero(launched if launched.any() else heard)
    drawn = np.random.default_rng(model.visits).permutation(recent)
    standings = _standings(model, model.histories.take(np.sort(drawn[:_JUDGES])))
    after = attrs.evolve(
        model,
        standings=standings,
        corrections=model.corrections.closed(model.clock.now or 0.0, model.depth),
    )
    width = model.population.width
    most = max(_REFIT_TASKS, _REFIT_WORK // width**3)
    wait = min(model.visits / _REFITS[len(recent) > most], _REFIT_PERIODS * len(recent))
    if not model.has_unit or (model.visits - model.refitted < wait and not now):
        return after
    if model.numbers:
        slopes = np.repeat([1.0, 0.0], len(model.drifts))
        law = NoiseLaw.fit(model.histories.take(recent), model.numbers.offset, model.units, slopes)
        after = attrs.evolve(after, law=law, autoregression=_autoregression(model, drawn))
    for _ in range(_EARLY_STEPS if model.depth <= _EARLY_PERIODS else 1):
        means, roots = (part.swapaxes(0, 1) for part in after.posteriors(np.sort(drawn[:most])))
        population = after.population.refitted(means, roots, _scales(model, width))
        after = attrs.evolve(after, population=population, refitted=model.visits)
    return after


def _with_lags(model: DynamicModel, lags: Lags) -> DynamicModel:
    """The model under these lags. If they are new, what went by the old ones starts afresh."""
    if lags == model.autoregression.lags and model.slots:
        return model
    return attrs.evolve(
        model,
        histories=attrs.evolve(model.histories, windows=lags.resized(model.histories.windows)),
        autoregression=Autoregression.start(lags),
        slots=tuple(
            Slot.blank(j, model.tasks, model.filters, model.design.width)
            for j in range(lags.bands - 1)
        ),
    )


def _standings(model: DynamicModel, histories: Histories) -> Standings:
    if not histories.counts.any():
        return model.standings
    log_prior = np.zeros(histories.losses.shape[2])
    if model.numbers is None:
        return Standings.of(histories.record, log_prior, _CLASS_SHARPNESS)
    log_prior[model.filters :] = np.log(_WINDOW_PRIOR[len(model.design.features) > 0])
    if model.zero_share > _SPARSE_SHARE or model.numbers.lowest < -_SIGNED * model.largest:
        log_prior[len(model.drifts) : model.filters] = -4 * RULED_OUT
    return Standings.of(histories.record, log_prior, 1.0)


def _autoregression(model: DynamicModel, tasks: Indices) -> Autoregression:
    """The autoregression after the steps that these tasks have had since it last learned."""
    old, last, now = model.autoregression, model.histories.last, model.clock.now or 0.0
    steps = model.clock.steps(np.array([now - max(old.until, model.clock.start or 0.0)]))
    return old.updated(
        model.histories.windows[tasks[last[tasks] > old.until]], round(steps[0]), now
    )


def _scales(model: DynamicModel, width: int) -> Array:
    return model.units[:, None] / model.design.spreads(model.clock)[:width] ** 2
