"""Score earlier forecasts as their labels come, and put new ones aside."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lltk import Array, kernel
from lltk.numerics import Indices, Rows, read_only, rows_at, scrambled
from lltk_dynamic.advice import Advice, TimedRows
from lltk_dynamic.corrections import Corrections, columns_of
from lltk_dynamic.design import linear
from lltk_dynamic.model import DynamicModel
from lltk_dynamic.origins import Slot, levels_of
from lltk_dynamic.weighing import YOUTH, Record, band_of
from lltk_dynamic.windows import SCALE

_SAMPLED_TASKS = 32  # about so many in each period teach the trees
_GROUPS_OF_LAGS = 8  # periods within one part in this of the lags are taken to share shocks


class Matured(NamedTuple):
    """Forecasts of some `rows`, from so many steps back. A row may have several."""

    rows: Indices
    distances: Array
    values: Array
    """Each candidate's, of shape (forecasts, candidates)."""
    channels: Array


def matured(model: DynamicModel, rows: TimedRows, advice: Advice) -> Matured:
    """The forecasts that were just made of known tasks, and those that each slot holds."""
    known = np.flatnonzero(~np.isnan(advice.histories.last))
    latest = advice.distances, advice.filters.means, advice.channels
    parts = [(known, *(rows_at(part, known) for part in latest))]
    tasks, times, pace = rows.tasks[known], rows.times[known], advice.histories.pace
    if len(known) and model.slots and model.clock.step:
        origins = np.array([rows_at(slot.times, tasks, np.nan) for slot in model.slots])
        for slot, back in zip(model.slots, model.clock.steps(times - origins), strict=True):
            if len(due := np.flatnonzero((back >= 1.5) & (back < slot.reach + 0.5))):
                own, theirs, back = known[due], tasks[due], back[due]
                leads, design = model.leads(back * pace[own], back), advice.filters.design
                means = linear(slot.coefficients, theirs, rows_at(design, own), leads)
                parts.append((own, back, means, slot.paths[theirs, (back - 1.5).astype(np.intp)]))
    own, distances, means, channels = map(np.concatenate, zip(*parts, strict=True))
    values = model.values(
        means, advice.filters.variances.take(own, axis=0), channels, advice.histories.largest[own]
    )
    return Matured(own, distances, values, channels)


def score(
    record: Record,
    found: Matured,
    truth: Array,
    deviations: Array,
    owners: Indices,
    shares: Array,
    depth: float,
) -> None:
    """Add these forecasts to the `record` in place. Those of a younger model count less.

    Each row has its `truth`, the `deviations` that were expected, its task's place in the record,
    and its share of that task's period.
    """
    worth = np.maximum(1 - (found.distances - 1) / depth, 0.0) ** YOUTH * shares[found.rows]
    rows = read_only(truth), read_only(deviations), owners
    _score(found.rows, band_of(found.distances), worth, found.values, *rows, *record)


@kernel
def _score(
    rows: Indices,
    bands: Indices,
    worth: Array,
    values: Array,
    truth: Array,
    deviations: Array,
    owners: Indices,
    losses: Array,
    expected: Array,
    counts: Array,
) -> None:
    for k in range(len(rows)):
        row, task, band = rows[k], owners[rows[k]], bands[k]
        counts[task, band] += worth[k]
        expected[task, band] += worth[k] * deviations[row] ** 2
        for c in range(values.shape[1]):
            losses[task, band, c] += worth[k] * (values[k, c] - truth[row]) ** 2


def renewed(
    model: DynamicModel, rows: TimedRows, firsts: Indices, advice: Advice
) -> tuple[Slot, ...]:
    """The slots, with the forecasts from just before these rows. `firsts` begin each task's."""
    firsts = firsts[~np.isnan(advice.histories.last[firsts])]
    origins, slots = advice.histories.last[firsts], list(model.slots)
    levels = levels_of(model.clock.steps(origins - (model.clock.start or 0.0)))
    for level in np.unique(levels[levels < len(slots)]).tolist():
        own, slot = firsts[levels == level], slots[level]
        distances = np.tile(np.arange(2, slot.reach + 1), (len(own), 1))
        paths = model.from_windows(rows_at(advice.histories.windows, own), distances)
        times, coefficients = advice.histories.last[own], rows_at(advice.filters.coefficients, own)
        slots[level] = slot.put(rows.tasks[own], times, coefficients, paths)
    return tuple(slots)


def corrected(
    model: DynamicModel, rows: TimedRows, y: Array, advice: Advice, found: Matured
) -> Corrections:
    """The trees, after a sample of the matured forecasts. It does not depend on the batch."""
    steps = np.rint(model.clock.steps(rows.times - (model.clock.start or 0.0))).astype(np.intp)
    tickets = scrambled((rows.tasks + (steps << 32)).astype(np.uint64)) / 2.0**64
    drawn = tickets * model.tasks < _SAMPLED_TASKS
    kept = np.flatnonzero(drawn[found.rows] & (found.channels[:, SCALE] > 0))
    if not len(kept):
        return model.corrections
    order = kept[np.lexsort((found.rows[kept], rows.times[found.rows[kept]]))]
    places, distances, values, channels = Matured._make(part[order] for part in found)
    record = Record(*(part[places] for part in advice.histories.record))
    blend = np.einsum("rc,rc->r", model.standings.at(record, distances)[0], values)
    columns = columns_of(
        rows.X[places], rows.local[places], distances, blend, channels, model.clock
    )
    groups = steps[places] // max(model.autoregression.lags.count // _GROUPS_OF_LAGS, 1)
    errors = (y[places] - blend) / channels[:, SCALE]
    origins = rows.times[places] - distances * (model.clock.step or 0.0)
    sample = Rows(columns, errors, np.ones(len(errors)), np.zeros(len(errors)), groups)
    return model.corrections.updated(sample, distances, origins)
