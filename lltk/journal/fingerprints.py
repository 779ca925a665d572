"""What a state file holds of its rows: hashes, which tell that one has changed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, Mask
from lltk.core.batches import RawVisits
from lltk.core.hashing import Hashes, earlier_copies, hashed, mixed, row_hashes, scrambled
from lltk.core.records import RANGE_COLUMNS
from lltk.core.state_types import state_type
from lltk.journal.moments import TaskMoments


def _none() -> Hashes:
    return np.zeros(0, np.uint64)


@state_type("lltk.PeriodHashes")
@attrs.frozen(eq=False)
class PeriodHashes:
    """The `times` of some periods, in order, and the sum of the hashes of each one's rows."""

    times: Array = attrs.field(factory=lambda: np.zeros(0))
    sums: Hashes = attrs.field(factory=_none)

    def where(self, periods: Mask) -> PeriodHashes:
        return PeriodHashes(self.times[periods], self.sums[periods])

    def followed_by(self, later: PeriodHashes) -> PeriodHashes:
        return PeriodHashes(np.append(self.times, later.times), np.append(self.sums, later.sums))

    def differences(self, other: PeriodHashes) -> Array:
        """The times of the periods that differ, or that only one of the two has."""
        times, ours, theirs = np.intersect1d(self.times, other.times, return_indices=True)
        same = times[self.sums[ours] == other.sums[theirs]]
        return np.setdiff1d(np.union1d(self.times, other.times), same)


@state_type("lltk.TaughtRows")
@attrs.define(eq=False)
class TaughtRows:
    """The fingerprints of the rows that were taught, and what an interrupted run left to do.

    Attributes
    ----------
    hashes, ids, id
        Without a time column, a hash of each row, and of its cell in the column `id` if any.
    moments
        Also without one, those of all the rows, and of the latest table's new rows.
    periods, unhashed
        With one, the hashes of the periods that were learned after the time `unhashed`.
    checksum
        That of the last table, if its rows were all new.
    appending, appended
        The checksum of a table of new rows that is not finished, and its finished tasks.
    held, unwritten, interval
        The keys of the rows that an interrupted run taught, their predictions by column, and the
        level of their ranges, until a run writes them.
    """

    hashes: Hashes = attrs.field(factory=_none)
    ids: Hashes = attrs.field(factory=_none)
    id: str | None = None
    moments: tuple[TaskMoments, ...] = ()
    periods: PeriodHashes = attrs.field(factory=PeriodHashes)
    unhashed: float = -math.inf
    checksum: str | None = None
    appending: str | None = None
    appended: dict[str, None] = attrs.field(factory=dict)
    held: Hashes = attrs.field(factory=_none)
    unwritten: dict[str, Array] = attrs.field(factory=dict)
    interval: float | None = None

    def hold(
        self, parts: Sequence[tuple[Hashes, Mapping[str, Array]]], interval: float | None
    ) -> None:
        """Keep the columns of predictions of some rows, by their keys, before any that are held."""
        self.ask(interval)
        parts = [*parts, (self.held, self.unwritten)]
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


def hashes_of(raw: RawVisits) -> Hashes:
    """A hash of each row, with its task."""
    return with_tasks(raw, raw.names, raw.owners)


def with_tasks(raw: RawVisits, names: Sequence[str], owners: Indices) -> Hashes:
    """A hash of each row, given its task's place among `names`."""
    tasks = np.fromiter(map(hashed, names), np.uint64, len(names))
    hashes = scrambled(row_hashes(raw) ^ tasks[owners])
    for salt, values in enumerate((raw.weight, raw.offset, raw.times), start=1):
        if values is not None:
            hashes = hashes + mixed((values + 0.0).view(np.uint64) ^ hashes, salt)
    return hashes


def keys_of(raw: RawVisits) -> Hashes:
    """The rows' hashes, made to differ between equal rows."""
    hashes = hashes_of(raw)
    return hashes + earlier_copies(hashes)
