"""Find rows that were sorted by their labels, and give them an order that has nothing to tell.

Each sorted label gives the next one away, so a model that is weighed online learns to follow the
last labels, and serves new rows badly.
"""

import logging
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array, Mask
from lltk.core.batches import RawVisits
from lltk.core.hashing import Hashes, earlier_copies, hashed, row_hashes, scrambled
from lltk.core.schemas import Schema
from lltk.tables.reshaping import Rows
from lltk.tables.table import Indices, grouped

NOTICE = (
    "the rows are sorted by the target, so they are learned in a random order. If that is their "
    "order in time, add the time as a column."
)
_CHANCE = math.log(1e-6)  # the most that rows in a random order may have of being so sorted
_NEARLY_ALL = 0.9  # of the tasks whose labels differ


def is_sorted(rows: Rows, schema: Schema) -> bool:
    """Whether the labels are in order beyond chance, within the tasks or through the whole table.

    They are not if a feature rises or falls along with them, as a time would.
    """
    labelled = np.flatnonzero(~np.isnan(rows.y))
    if len(labelled) < 2:
        return False
    y, tasks = rows.y[labelled], rows.tasks[labelled]
    by_task = grouped(tasks, None)[1]
    ways = [y, -y]
    if schema.target.levels:  # classes may stand in any order
        _, first, classes = np.unique(y, return_index=True, return_inverse=True)
        ways.append(first[classes].astype(float))
    for labels in ways:
        orders = [(by_task, tasks[by_task])]
        if (np.diff(labels) >= 0).all():  # the tasks themselves are then in order
            firsts = np.sort(np.unique(tasks, return_index=True)[1])
            orders.append((firsts, np.zeros(len(firsts), np.intp)))
        for order, groups in orders:
            if (found := _sorted_groups(labels[order], groups)).any():
                order, groups = order[found[groups]], groups[found[groups]]
                return not any(_is_time(own[labelled[order]], groups) for own in rows.X.T)
    return False


def _sorted_groups(labels: Array, groups: Indices) -> Mask:
    """The groups whose labels rise, if that is nearly all that vary and no chance. Else none."""
    rises, falls = (_counts(sign * np.diff(labels) > 0, groups) > 0 for sign in (1, -1))
    found = rises & ~falls
    count, varying = int(found.sum()), int((rises | falls).sum())
    if not count or count < _NEARLY_ALL * varying:
        return np.zeros_like(found)
    from scipy.special import gammaln  # slow to import, and seldom needed

    # Of the n! orders of a group, those that only swap equal labels are sorted.
    starts = np.flatnonzero(np.append(True, (np.diff(labels) != 0) | (np.diff(groups) != 0)))
    ties = np.diff(starts, append=len(labels))[found[groups[starts]]]
    chance = gammaln(ties + 1).sum() - gammaln(np.bincount(groups)[found] + 1).sum()
    chance += gammaln(varying + 1) - gammaln(count + 1) - gammaln(varying - count + 1)
    return np.asarray(found & (chance < _CHANCE))


def _is_time(values: Array, groups: Indices) -> bool:
    """Whether values rise at every step in nearly all the groups, or else fall."""
    sizes = np.bincount(groups)
    steady = (_counts(sign * np.diff(values) > 0, groups) == sizes - 1 for sign in (1, -1))
    return any(own[sizes > 0].mean() >= _NEARLY_ALL for own in steady)


def _counts(steps: Mask, groups: Indices) -> Indices:
    """For each group, how many of these steps from a row to the next lie within it."""
    return np.bincount(
        groups[1:][steps & (groups[1:] == groups[:-1])], minlength=int(groups[-1]) + 1
    )


def task_keys(names: Sequence[str]) -> Hashes:
    """Numbers in whose order `mixed` takes these tasks."""
    return np.fromiter(map(hashed, names), np.uint64, len(names))


def mixed(rows: Rows, schema: Schema) -> tuple[Indices, Indices, Indices]:
    """As `grouped`, in an order that looks random and follows from the rows' own values.

    So it is the same however they were sorted, and whichever other rows are there.
    """
    tasks = task_keys(rows.names)
    keys = row_hashes(attrs.evolve(RawVisits.of_rows("", rows.X, schema), y=rows.y))
    keys = scrambled(keys ^ tasks[rows.tasks])
    order = np.lexsort((scrambled(keys + earlier_copies(keys)), tasks[rows.tasks]))
    task_order = np.argsort(tasks)
    counts = np.bincount(rows.tasks, minlength=len(tasks))[task_order]
    return task_order, order, np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)])


def unsorted(
    groups: Mapping[str, Sequence[int]], X: Array, y: Array, schema: Schema
) -> Mapping[str, Sequence[int]]:
    """Tasks and their rows in the order to learn them in: as given, unless sorted by their labels.

    Sorted ones get the random order that `read_tasks` would give them, with a notice.

    Parameters
    ----------
    groups
        Each task's name, and the indices of its rows.
    X, y, schema
        As `read_frame` gives them, of shapes (rows, features) and (rows,).
    """
    names, tasks = list(groups), np.empty(len(y), np.intp)
    for k, own in enumerate(groups.values()):
        tasks[own] = k
    if not is_sorted(rows := Rows(names, tasks, X, y, y[:0], y[:0]), schema):
        return groups
    logging.getLogger(__name__).warning("Note: %s", NOTICE)
    task_order, order, spans = mixed(rows, schema)
    return {
        names[k]: order[slice(*span)].tolist() for k, span in zip(task_order, spans, strict=True)
    }
