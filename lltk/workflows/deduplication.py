"""Remember which rows of a table have been taught, so that a grown export teaches only new ones.

A row is known by a 64-bit hash of its features and label. Equal rows are real data, so each task
keeps every occurrence, and only that many are skipped.
"""

from collections.abc import Iterable, Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.hashing import Hashes, earlier_copies, hashed, row_hashes, scrambled
from lltk.core.records import RANGE_COLUMNS
from lltk.core.state_types import state_type
from lltk.core.tasks import Task


@state_type("lltk.SeenRows")
@attrs.define(eq=False)
class SeenRows:
    """The sorted hashes of each task's taught rows.

    While a file of new rows only is being taught, `appending` is its checksum and `appended` holds
    its finished tasks, so that an interrupted run teaches none of them twice. `unwritten` holds
    the keys and predictions of the rows that such a run taught, until a run writes them.
    `unwritten_extras` has those rows' further columns, such as ranges at the level `interval`.
    """

    hashes: dict[str, Hashes] = attrs.field(factory=dict)
    appending: str | None = None
    appended: dict[str, None] = attrs.field(factory=dict)
    unwritten: dict[str, tuple[Hashes, Array]] = attrs.field(factory=dict)
    unwritten_extras: dict[str, dict[str, Array]] = attrs.field(factory=dict)
    interval: float | None = None

    def begin(self, appended: Iterable[Task] | None) -> None:
        """Begin the tasks of an `appended` table, which holds new rows only, or a whole export."""
        appending = None if appended is None else checksum(appended)
        if appending != self.appending:
            self.appending, self.appended = appending, {}

    def fresh(self, task: Task) -> Task | None:
        """The task without its rows that were taught before, or None if that leaves none."""
        taught = task.name in self.appended if self.appending else self._repeats(task)
        kept = np.isnan(task.y) | np.logical_not(taught)
        return task if kept.all() else task.take(kept) if kept.any() else None

    def add(self, task: Task) -> None:
        """Note that a task's labelled rows have been taught."""
        hashes = row_hashes(task)[~np.isnan(task.y)]
        known = self.hashes.get(task.name, hashes[:0])
        self.hashes[task.name] = np.sort(np.concatenate([known, hashes]))
        if self.appending:
            self.appended[task.name] = None

    def taught_again(self, tasks: Iterable[Task]) -> int:
        """How many known rows an appended file would teach again, or 0 if they may be chance.

        Real data repeats rows too. So they count only if every row of the file is known, or if
        several are and no two rows taught so far were equal.
        """
        rows = repeats = 0
        for task in tasks:
            if task.name not in self.appended:
                rows += int(np.count_nonzero(~np.isnan(task.y)))
                repeats += int(np.count_nonzero(self._repeats(task)))
        distinct = all((known[1:] != known[:-1]).all() for known in self.hashes.values())
        return repeats if repeats == rows or (distinct and repeats > 1) else 0

    def hold(self, task: Task, predictions: Array, extras: Mapping[str, Array]) -> None:
        """Keep the predictions for a whole task's taught rows. NaN marks a row that has none."""
        if (taught := ~np.isnan(predictions + task.y)).any():
            self.unwritten[task.name] = _row_keys(task)[taught], predictions[taught]
            self.unwritten_extras[task.name] = {k: values[taught] for k, values in extras.items()}

    def ask(self, interval: float | None) -> None:
        """Drop the ranges that are held, unless they are at this level."""
        if interval != self.interval:
            for extras in self.unwritten_extras.values():
                for end in RANGE_COLUMNS:
                    extras.pop(end, None)
        self.interval = interval

    def release(self, task: Task) -> tuple[Task, Array, dict[str, Array]] | None:
        """The rows of a whole task whose predictions are held, those, and their extras."""
        if task.name not in self.unwritten:
            return None
        keys, predictions = self.unwritten.pop(task.name)
        _, rows, held = np.intersect1d(_row_keys(task), keys, return_indices=True)
        extras = {k: values[held] for k, values in self.unwritten_extras.pop(task.name, {}).items()}
        return (task.take(rows), predictions[held], extras) if len(rows) else None

    def _repeats(self, task: Task) -> NDArray[np.bool_]:
        if task.name not in self.hashes:
            return np.zeros(len(task.y), dtype=np.bool_)
        known, hashes = self.hashes[task.name], row_hashes(task)
        taught_copies = np.searchsorted(known, hashes, "right") - np.searchsorted(known, hashes)
        return earlier_copies(hashes) < taught_copies


def checksum(tasks: Iterable[Task]) -> str:
    """A checksum of a table's rows, which depends on neither their order nor the file's format."""
    total = 0
    for task in tasks:
        total += int(scrambled(row_hashes(task) ^ np.uint64(hashed(task.name))).sum())
    return f"{total % 2**64:016x}"


def _row_keys(task: Task) -> Hashes:
    """The rows' hashes, made to differ between equal rows."""
    hashes = row_hashes(task)
    return hashes + earlier_copies(hashes)
