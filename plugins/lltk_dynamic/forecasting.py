"""How the dynamic prior forecasts rows, any distance ahead, of known tasks or new ones."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array
from lltk.numerics import Mask
from lltk_dynamic.advice import Advice, BlendedForecast, Filters, TimedRows
from lltk_dynamic.corrections import columns_of
from lltk_dynamic.design import linear
from lltk_dynamic.drifts import LABEL_NOISE, transitions
from lltk_dynamic.histories import SPARSE_PACE, Histories
from lltk_dynamic.model import DynamicModel
from lltk_dynamic.weighing import normalised
from lltk_dynamic.windows import SCALE


def advise(model: DynamicModel, rows: TimedRows, unknown: Mask | None = None) -> Advice:
    """What the candidates say of some rows.

    Features that are `unknown` are taken to go on as in their tasks, and the range allows for how
    much each has varied there.
    """
    histories = model.histories.take(rows.tasks)
    if unknown is None:
        return _advice(model, rows, histories)
    usual = np.stack([model.design.moments.mean, model.design.moments.variance])
    recent = np.where(histories.periods[:, None, None] > 0, histories.features, usual)
    rows = attrs.evolve(rows, X=np.where(unknown, recent[:, 0], rows.X))
    advice, doubts = _advice(model, rows, histories), np.sqrt(recent[:, 1]) * unknown
    filters, variances = advice.filters, np.square(advice.outlook.deviation)
    for j in np.flatnonzero(doubts.any(axis=0)):
        moved = rows.X + doubts * (np.arange(doubts.shape[1]) == j)
        design = model.design.rows(moved, rows.times, rows.local, model.clock, model.links)
        means = linear(filters.coefficients, np.arange(len(design)), design, filters.leads)
        values = model.values(means, filters.variances, advice.channels, histories.largest)
        variances += np.square(_weighted(values - advice.values, advice.weights))
    deviation = np.where(doubts.any(axis=1), np.sqrt(variances), advice.outlook.deviation)
    return attrs.evolve(advice, outlook=attrs.evolve(advice.outlook, deviation=deviation))


def _advice(model: DynamicModel, rows: TimedRows, histories: Histories) -> Advice:
    steps, distances = model.elapsed(rows, histories.last), np.ones(len(rows.tasks))
    if model.clock.now is not None:
        distances = np.maximum(model.clock.steps(rows.times - model.clock.now), 1.0)
    filters = _filters(model, rows, histories, steps, distances)
    whole_steps = np.maximum(np.rint(steps), 1).astype(np.intp)[:, None]
    channels = model.from_windows(histories.windows, whole_steps)[:, 0]
    values = model.values(filters.means, filters.variances, channels, histories.largest)
    weights, nearest, growth = model.standings.at(histories.record, distances)
    if model.numbers is None:
        chance = _weighted(values, weights)
        expected, outlook = 0 * chance, BlendedForecast(chance, chance, 0 * chance)
    else:
        weights[:, model.filters :] *= model.autoregression.lags.usable(histories.windows)
        weights[:, model.filters :] *= (
            histories.pace[:, None] > SPARSE_PACE
        )  # they give the usual 0
        weights, largest = normalised(weights), model.largest_of(histories.largest)
        medians = model.values(filters.means, 0 * filters.variances, channels, largest)
        mean, median = _weighted(values, weights), _weighted(medians, weights)
        each = model.numbers.deviations(median, filters.variances, filters.freedom, largest)
        expected = _weighted(each, normalised(nearest[:, : model.filters])) * model.has_unit
        # Far ahead, the range is never narrower than the candidates' own dissent.
        dissent = _weighted(np.square(values - mean[:, None]), weights) * (distances > 1)
        variance = np.maximum(np.square(expected * growth), dissent)
        added = _corrections(model, rows, distances, mean, channels)
        alive = histories.alive(model.zero_share)
        deviation = np.sqrt(alive * (variance + (1 - alive) * np.square(mean)))
        outlook = BlendedForecast((mean + added) * alive, (median + added) * alive, deviation)
    return Advice(
        rows=rows,
        histories=histories,
        distances=distances,
        filters=filters,
        channels=channels,
        values=values,
        weights=weights,
        expected=expected,
        outlook=outlook,
    )


def _filters(
    model: DynamicModel, rows: TimedRows, histories: Histories, steps: Array, distances: Array
) -> Filters:
    """The filters' part, for rows that lie so many `steps` after their tasks' latest labels."""
    clock, pace, (noise, freedom) = model.clock, histories.pace, model.noise(histories)
    near = design = model.design.rows(rows.X, rows.times, rows.local, clock, model.links)
    if (distances > 1).any():
        back = np.maximum(rows.times - clock.following()[0], 0.0) * (distances > 1)
        near = model.design.rows(rows.X, rows.times - back, rows.local - back, clock, model.links)
    moves = transitions(model.drifts, np.maximum(steps - (distances - 1), 0.0) * pace)
    coefficients, drift, doubt = model.filtered(rows.tasks, near, moves, noise)
    if rows.exposure is not None:  # a count's rate is less noisy where its exposure is larger
        excess = 1 / histories.relative(rows.exposure) - 1
        drift += np.tile(moves[:, :, LABEL_NOISE], model.links) * excess[:, None]
    variances = noise * drift + doubt
    if model.numbers is None:  # the noise of a class lies in its likelihood
        variances -= moves[:, :, LABEL_NOISE]
    leads = model.leads(steps * pace, distances)
    return Filters(
        design=design,
        coefficients=coefficients,
        leads=leads,
        means=linear(coefficients, np.arange(len(design)), design, leads),
        variances=variances,
        freedom=freedom,
        settled=noise * drift / variances,
        drift=drift,
    )


def _corrections(
    model: DynamicModel, rows: TimedRows, distances: Array, mean: Array, channels: Array
) -> Array | float:
    """What the shared trees add to the candidates' weighted `mean`."""
    if not model.corrections.awake:
        return 0.0
    channels = np.nan_to_num(channels)
    columns = columns_of(rows.X, rows.local, distances, mean, channels, model.clock)
    return model.corrections.added(columns, distances, channels[:, SCALE])


def _weighted(values: Array, weights: Array) -> Array:
    return np.asarray(np.einsum("rc,rc->r", values, weights))
