"""Remember which rows of a table have been taught, so that a grown export teaches only new ones.

A row is known by a 64-bit hash of its task, features and label. Equal rows are real data, so every
occurrence is kept, and only that many are skipped.
"""

from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array, Mask
from lltk.core.batches import RawVisits
from lltk.core.hashing import Hashes, earlier_copies, hashed, row_hashes, scrambled
from lltk.core.records import RANGE_COLUMNS
from lltk.core.state_types import state_type


@state_type("lltk.TaughtRows")
@attrs.define(eq=False)
class TaughtRows:
    """The sorted `hashes` of the rows that were taught.

    While a file of new rows only is being taught, `appending` is its checksum and `appended` holds
    its finished tasks, so that an interrupted run teaches none of them twice. `held` has the keys
    of the rows that an interrupted run taught, and `unwritten` their predictions by column, until
    a run writes them. Their ranges have the level `interval`.
    """

    hashes: Hashes = attrs.field(factory=lambda: np.zeros(0, np.uint64))
    appending: str | None = None
    appended: dict[str, None] = attrs.field(factory=dict)
    held: Hashes = attrs.field(factory=lambda: np.zeros(0, np.uint64))
    unwritten: dict[str, Array] = attrs.field(factory=dict)
    interval: float | None = None

    def begin(self, appended: Iterable[RawVisits] | None) -> None:
        """Begin the tasks of an `appended` table, which holds new rows only, or a whole export."""
        appending = None
        if appended is not None:  # the checksum depends on neither the rows' order nor the format
            appending = f"{sum(int(hashes_of(raw).sum()) for raw in appended) % 2**64:016x}"
        if appending != self.appending:
            self.appending, self.appended = appending, {}

    def taught(self, raw: RawVisits) -> Mask:
        """Which of these rows were taught before."""
        if self.appending:
            finished = np.fromiter(map(self.appended.__contains__, raw.names), bool)
            return np.asarray(finished[raw.owners] & raw.labelled)
        return self._repeats(raw)

    def add(self, visits: list[Hashes], names: Iterable[str]) -> None:
        """Note that labelled rows with these hashes have been taught, which finishes some tasks."""
        self.hashes = np.concatenate([self.hashes, *visits])
        self.hashes.sort()
        if self.appending:
            self.appended.update(dict.fromkeys(names))

    def taught_again(self, visits: Iterable[RawVisits]) -> int:
        """How many known rows an appended file would teach again, or 0 if they may be chance.

        Real data repeats rows too. So they count only if every row of the file is known, or if
        several are and no two rows taught so far were equal.
        """
        rows = repeats = 0
        for raw in visits:
            waiting = raw.labelled & ~self.taught(raw)
            rows, repeats = rows + waiting.sum(), repeats + (waiting & self._repeats(raw)).sum()
        distinct = (self.hashes[1:] != self.hashes[:-1]).all()
        return int(repeats) if repeats == rows or (distinct and repeats > 1) else 0

    def hold(
        self, parts: Sequence[tuple[Hashes, Mapping[str, Array]]], interval: float | None
    ) -> None:
        """Keep the columns of predictions of some rows, by their keys, beside any that are held."""
        self.ask(interval)
        parts = [(self.held, self.unwritten), *parts]
        self.held, first = np.unique(np.concatenate([keys for keys, _ in parts]), return_index=True)
        self.unwritten = {
            title: np.concatenate([own.get(title, keys * np.nan) for keys, own in parts])[first]
            for title in dict.fromkeys(title for _, own in parts for title in own)
        }

    def ask(self, interval: float | None) -> None:
        """Drop the ranges that are held, unless they are at this level."""
        for end in RANGE_COLUMNS if interval != self.interval else ():
            self.unwritten.pop(end, None)
        self.interval = interval

    def release(self, raw: RawVisits) -> tuple[Mask, dict[str, Array]]:
        """Which of these rows have predictions that are held, and those."""
        keys = keys_of(raw)
        found = np.isin(keys, self.held)
        places = np.searchsorted(self.held, keys[found])
        return found, {title: values[places] for title, values in self.unwritten.items()}

    def _repeats(self, raw: RawVisits) -> Mask:
        if not len(self.hashes):
            return np.zeros(len(raw.y), dtype=np.bool_)
        hashes = hashes_of(raw)
        copies = np.searchsorted(self.hashes, hashes, "right") - np.searchsorted(
            self.hashes, hashes
        )
        return earlier_copies(hashes) < copies


def hashes_of(raw: RawVisits) -> Hashes:
    """A hash of each row, with its task."""
    tasks = np.array(list(map(hashed, raw.names)), np.uint64)
    return scrambled(row_hashes(raw) ^ tasks[raw.owners])


def keys_of(raw: RawVisits) -> Hashes:
    """The rows' hashes, made to differ between equal rows."""
    hashes = hashes_of(raw)
    return hashes + earlier_copies(hashes)
