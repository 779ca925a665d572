"""A new task whose key has several parts is predicted from the tasks that share those parts.

A new store's row for some product is put to the tasks of that product in other stores, and to a
sample of all tasks. The part's effect is how the two differ, shrunk as far as chance could explain
it. The effects of several parts add up or, where all predictions are positive, multiply.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lltk.core.arrays import Array, Indices
from lltk.core.batches import RawVisits
from lltk.core.names import split_key
from lltk.state.engine_state import EngineState

_MOST = 24  # tasks that are asked for each part, and for the sample of all
_MOST_CELLS = 2**21  # numbers in the rows that they are asked about at once
_GOLDEN, _TINY = (5**0.5 - 1) / 2, 1e-300


class Answers(NamedTuple):
    """Scores and, for numbers and counts, predictions and their errors' deviations, or else NaN."""

    scores: Array
    predictions: Array
    deviations: Array


Asker = Callable[[RawVisits], Answers]
"""The model's answers for visits to known tasks, in any order."""


def applies(state: EngineState) -> bool:
    """Whether new tasks may have siblings to borrow from."""
    schema = state.encoder.schema
    return bool(schema and len(schema.task_columns) > 1 and state.model.meta.borrows)


def borrowed(state: EngineState, raw: RawVisits, scores: Array, ask: Asker) -> tuple[Array, Array]:
    """The `scores` of these rows, with the effects of their keys' parts if their tasks are new.

    Also the deviations of those rows' errors, by the part whose tasks differ least, or else NaN.
    """
    deviations = np.full(len(scores), np.nan)
    known = len(state.model.memories)
    new = np.flatnonzero(state.numbers(raw.names) < 0).tolist() if known and applies(state) else []
    if not new:
        return scores, deviations
    everyone = np.arange(known) if known <= _MOST else np.arange(_MOST) * _GOLDEN % 1 * known
    names, sharing = state.tasks_by_part()
    groups = np.full((len(raw.names), 1 + len(sharing), _MOST), -1)
    for visit in new:
        parts = zip(sharing, split_key(raw.names[visit]), strict=False)
        for own, tasks in zip(
            groups[visit], (everyone, *(by.get(p, []) for by, p in parts)), strict=False
        ):
            own[: min(len(tasks), _MOST)] = tasks[-_MOST:]
    scores, rows = scores.copy(), np.flatnonzero(groups[:, 1:, 0].max(axis=1)[raw.owners] >= 0)
    floor = state.encoder.target.floor(state.encoder.target)
    at_once = max(_MOST_CELLS // (groups[0].size * (raw.X.shape[1] + 1)), 1)
    for start in range(0, len(rows), at_once):
        some = rows[start : start + at_once]
        asked = groups[raw.owners[some]]
        answers = np.full((*asked.shape, *scores.shape[1:]), np.nan)
        visits, back = _asking(raw, some[np.nonzero(asked >= 0)[0]], asked[asked >= 0], names)
        found, sizes = ask(visits), np.full((2, *asked.shape), np.nan)
        answers[asked >= 0], sizes[:, asked >= 0] = found.scores[back], np.array(found[1:])[:, back]
        deviations[some] = _deviations(*sizes[:, :, 1:])
        scores[some] = _combined(scores[some], answers, floor)
    return scores, deviations


def _deviations(predictions: Array, deviations: Array) -> Array:
    """That of one more task of a part, from its tasks' own, indexed (row, part, task)."""
    counts = (~np.isnan(predictions + deviations)).sum(axis=2)
    some = np.where(counts > 1, counts, np.nan)
    centred = predictions - (np.nansum(predictions, axis=2) / some)[..., None]
    between = np.nansum(centred**2, axis=2) / (some - 1) * (1 + 1 / some)
    return np.asarray(
        np.sqrt(np.fmin.reduce(between + np.nansum(deviations**2, axis=2) / some, axis=1))
    )


def _asking(
    raw: RawVisits, rows: Indices, tasks: Indices, names: list[str]
) -> tuple[RawVisits, Indices]:
    """Visits that put each of these rows to a known task, and the way back to their order."""
    times = np.zeros(len(rows)) if raw.times is None else raw.times[rows]
    order = np.lexsort((tasks, times))
    starts = np.flatnonzero(
        np.diff(tasks[order], prepend=-1) | (np.diff(times[order], prepend=0) != 0)
    )
    asked = [names[task] for task in tasks[order[starts]].tolist()]
    return raw.with_rows(rows[order], asked, starts), np.argsort(order)


def _combined(own: Array, answers: Array, floor: float | None) -> Array:
    """Scores from the model's `own`, and `answers` indexed (row, all tasks or a part, task)."""
    if floor is None:
        return _added(own, answers)
    sizes, size = answers - floor, own - floor
    positive = ~(sizes <= 0).any(axis=(1, 2)) & (size > 0)
    logs = _added(np.log(size.clip(_TINY)), np.log(sizes.clip(_TINY)), multiply=True)
    return np.where(positive, np.exp(np.where(positive, logs, 0.0)) + floor, _added(own, answers))


def _added(own: Array, answers: Array, *, multiply: bool = False) -> Array:
    counts = (~np.isnan(answers)).sum(axis=2)
    means = np.nansum(answers, axis=2) / np.maximum(counts, 1)
    squares = np.nansum(np.square(answers - means[:, :, None]), axis=2)
    total = squares[:, :1] / np.maximum(counts[:, :1] - 1, 1)
    within = np.where(counts > 1, squares / np.maximum(counts - 1, 1), total / 2)[:, 1:]
    if multiply:  # the mean is that of the predictions, and not of their logarithms
        means = np.log(np.nansum(np.exp(answers), axis=2) / np.maximum(counts, 1) + _TINY)
    between = np.maximum(total - within, 0.0) * counts[:, 1:]
    trust = between / (between + within + _TINY)
    effects = (trust * (means[:, 1:] - means[:, :1])).sum(axis=1)
    return np.asarray(own + trust.max(axis=1) * (means[:, 0] - own) + effects)
