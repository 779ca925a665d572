"""Keep track of the rows that a person was asked about, while the table is sorted and edited.

A row's key is a hash of its features, plus its rank among the rows of equal features. Sorting or
deleting changes such ranks. So those rows are recognised by their other cells, and put back in
the order that they had, which also keeps each on its side of a population's split.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Ledger, RequestLog, RowSnapshot
from lltk.components.oracles import Indices
from lltk.core.arrays import Array
from lltk.core.hashing import Hashes, hashed, mixed
from lltk.core.tasks import Task
from lltk.labelling.table_file import CellFile

log = logging.getLogger(__name__)

_ROWS_NAMED = 10  # in one message


class Tracker:
    """Finds the table's row for each key in the `ledger`, and enters requests in the `log`."""

    def __init__(
        self, table: CellFile, tasks: Iterable[Task], ledger: Ledger, requests: RequestLog
    ) -> None:
        self._table, self.ledger, self.log = table, ledger, requests
        self._indices, self._numbers = dict[str, RowIndex](), dict[str, Indices]()
        earlier: Task | None = None
        for task in tasks:
            shared = self._indices[earlier.name] if earlier and earlier.X is task.X else None
            self._indices[task.name] = shared or RowIndex(task)
            self._numbers[task.name], earlier = np.asarray(task.rows), task
        self._orders = {name: np.arange(len(rows)) for name, rows in self._numbers.items()}
        requested = self._requested()
        for name in requested.keys() & self._indices.keys():
            moves = self._rearrange(name)
            ledger.accounts[name].move(moves)
            requests.requests |= {r: (name, moves.get(k, k)) for k, r in requested[name].items()}
        self._note_losses()

    def arranged(self, task: Task) -> Task:
        """A task of the table, with its rows of equal features in the order that they had."""
        return task.take(self._orders[task.name]) if len(self._indices[task.name].repeats) else task

    def labels(self, task: Task) -> Array:
        """The labels of `arranged(task)`, whose features are those of `task`."""
        return task.y[self._orders[task.name]]

    def keys(self, name: str) -> Hashes:
        """The key of each of a task's rows as read."""
        return self._indices[name].keys[np.argsort(self._orders[name])]

    def rows(self, name: str, keys: Collection[int]) -> dict[int, int]:
        """The row's number in the table, from 1, for each of a task's keys that is still there."""
        return {key: int(self._numbers[name][i]) for key, i in self.places(name, keys).items()}

    def all_rows(self) -> dict[tuple[str, int], int]:
        """The same, by task and key, for all the rows that were requested or paid for."""
        requested = self._requested()
        return {
            (name, key): row
            for name, account in self.ledger.accounts.items()
            for key, row in self.rows(name, [*requested.get(name, ()), *account.paid]).items()
        }

    def issue(self) -> dict[str, int]:
        """Give an id to each row that is newly waited for. Return the open requests' rows."""
        requested, waiting = self._requested(), dict[str, int]()
        for name, account in self.ledger.accounts.items():
            ids = requested.get(name, {})
            new = [key for key in account.asked if key not in ids]
            codes = mixed(np.array(new, np.uint64), hashed(name)).tolist()
            for key, code in zip(new, codes, strict=True):
                while (request := f"r{code:016x}") in self.log.requests:  # it moved with its row
                    code = hashed(request)
                ids[key], self.log.requests[request] = request, (name, key)
            if ids and name in self._indices:
                account.snapshots |= self._snapshots(name, [*ids, *account.paid])
                rows = self.rows(name, account.asked)
                waiting.update(sorted((ids[key], row) for key, row in rows.items()))
        return waiting

    def _requested(self) -> dict[str, dict[int, str]]:
        """The id of each request, by task and key."""
        ids = defaultdict[str, dict[int, str]](dict)
        for request, (name, key) in self.log.requests.items():
            ids[name][key] = request
        return dict(ids)

    def places(self, name: str, keys: Collection[int]) -> dict[int, int]:
        """The index among a task's rows as read, for each of its keys that is still there."""
        if name not in self._indices:
            return {}
        slots = zip(keys, self._indices[name].find(keys).tolist(), strict=True)
        return {key: int(self._orders[name][slot]) for key, slot in slots if slot >= 0}

    def _snapshots(self, name: str, keys: Collection[int]) -> dict[int, RowSnapshot]:
        index, places = self._indices[name], self.places(name, keys)
        _, groups, sizes = np.unique(index.prints, return_inverse=True, return_counts=True)
        rows, ranks = self._numbers[name].tolist(), (index.ids - index.prints).tolist()
        others = self._table.others([rows[i] for i in places.values()])
        return {
            key: RowSnapshot(rows[i], int(index.prints[i]), other, ranks[i], int(sizes[groups[i]]))
            for (key, i), other in zip(places.items(), others, strict=True)
        }

    def _rearrange(self, name: str) -> dict[int, int]:
        """Order a task's rows so that each keeps its key. Return new keys for those that cannot."""
        index, moves = self._indices[name], dict[int, int]()
        groups = defaultdict[int, dict[int, RowSnapshot]](dict)
        for key, snapshot in self.ledger.accounts[name].snapshots.items():
            groups[snapshot.fingerprint][key] = snapshot
        for fingerprint, snapshots in groups.items():
            slots = np.flatnonzero(index.prints == np.uint64(fingerprint))
            if max(len(slots), *(snapshot.copies for snapshot in snapshots.values())) == 1:
                continue
            ranks = _recognised(snapshots, self._table.others(self._numbers[name][slots].tolist()))
            keys = index.keys[slots].tolist()
            free, present = [key for key in keys if key not in ranks], set(keys)
            for key in snapshots:
                if key in present and key not in ranks:  # its row is gone, and another has its key
                    moves[key] = hashed(f"{key} {snapshots[key]}")
                elif key in ranks and key not in present:  # the group has shrunk below its key
                    moves[key] = free.pop()
            ranks = {moves.get(key, key): rank for key, rank in ranks.items()}
            ranks.update(zip(free, sorted({*range(len(keys))} - {*ranks.values()}), strict=True))
            self._orders[name][slots] = slots[[ranks[key] for key in keys]]
        return moves

    def _note_losses(self) -> None:
        for name, keys in self._requested().items():
            account = self.ledger.accounts[name]
            gone = keys.keys() - self.places(name, keys).keys()
            if name in self._indices and gone and account.digest != self._indices[name].digest:
                rows = listed(account.snapshots[key].row for key in gone & account.snapshots.keys())
                log.warning(
                    "Note: task %r has lost %d of the rows that were sent out for labelling (once "
                    "%s). An edited row is a new one. Their answers are kept, in case they return.",
                    *(name, len(gone), rows),
                )
        if absent := sorted(self._requested().keys() - self._indices.keys()):
            log.warning(
                "Note: %d task(s) that you were asked about are not in the table, such as %r. "
                "Their answers are kept, in case they return.",
                *(len(absent), absent[0]),
            )


def _recognised(snapshots: dict[int, RowSnapshot], others: list[int]) -> dict[int, int]:
    """The rank that each known row has now, in a group whose rows have these `others` hashes.

    A row is at its old rank if its other cells are, or else wherever they are. If they are
    nowhere and the group has not shrunk, they have been edited, and the row is where it was.
    """
    free, ranks = dict(enumerate(others)), dict[int, int]()
    for key, snapshot in snapshots.items():
        if free.get(snapshot.rank) == snapshot.others:
            ranks[key] = snapshot.rank
            del free[snapshot.rank]
    elsewhere = defaultdict[int, list[int]](list)
    for rank, other in free.items():
        elsewhere[other].append(rank)
    for key, snapshot in snapshots.items():
        if key not in ranks and elsewhere[snapshot.others]:
            ranks[key] = elsewhere[snapshot.others].pop()
            del free[ranks[key]]
    for key, snapshot in snapshots.items():
        if key not in ranks and snapshot.rank in free and len(others) >= snapshot.copies:
            ranks[key] = snapshot.rank
            del free[snapshot.rank]
    return ranks


def listed(rows: Iterable[int]) -> str:
    """Row numbers, for a message."""
    numbers = sorted(rows)
    more = f" and {len(numbers) - _ROWS_NAMED:,} more" if len(numbers) > _ROWS_NAMED else ""
    shown = ", ".join(map(str, numbers[:_ROWS_NAMED])) or "unknown"
    return f"row{'s' * (len(numbers) > 1)} {shown}{more}"
