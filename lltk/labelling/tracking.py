"""Keep track of the rows that a person was asked about, while the table is sorted and edited.

A row's key is a hash of its features, plus its rank among the rows of equal features. Sorting or
deleting changes such ranks. So those rows are recognised by their other cells, and put back in
the order that they had, which also keeps each on its side of a population's split. Each task of a
long table has rows of its own. The questions of a wide one share theirs, and so share one order.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import POOL, Account, Ledger, RequestLog, RowSnapshot
from lltk.components.oracles import Indices
from lltk.core.hashing import hashed, mixed
from lltk.core.tasks import Task
from lltk.labelling.table_file import CellFile

log = logging.getLogger(__name__)

_ROWS_NAMED = 10  # in one message


class Request(NamedTuple):
    """A row of the table, from 1, with its request's id and the tasks that it needs labels for."""

    id: str
    row: int
    tasks: list[str]


class _Rows:
    """One task's rows, or the pool's. `order` has the row as read for each slot of the `index`."""

    def __init__(self, task: Task) -> None:
        self.index, self.numbers = RowIndex(task), np.asarray(task.rows)
        self.order: Indices = np.arange(len(self.numbers))

    def places(self, keys: Collection[int]) -> dict[int, int]:
        slots = zip(keys, self.index.find(keys).tolist(), strict=True)
        return {key: int(self.order[slot]) for key, slot in slots if slot >= 0}


class Tracker:
    """Finds the table's row for each key in the `ledger`, and enters requests in the `log`.

    Methods take the name of a task, or `POOL`. If the rows are `shared`, all names are alike.
    """

    def __init__(
        self,
        table: CellFile,
        tasks: Collection[Task],
        ledger: Ledger,
        requests: RequestLog,
        *,
        shared: bool,
    ) -> None:
        self._table, self.ledger, self.log, self._shared = table, ledger, requests, shared
        self._names = [task.name for task in tasks]
        owners = {self._owner(task.name): task for task in tasks}
        self._rows = {owner: _Rows(task) for owner, task in owners.items()}
        requested = self._requested()
        for owner in requests.snapshots.keys() & self._rows.keys():
            if moves := self._rearrange(owner):
                for account in self._accounts(owner).values():
                    account.move(moves)
                for key, ids in requested.get(owner, {}).items():
                    requests.requests |= dict.fromkeys(ids, (owner, moves.get(key, key)))
                snapshots = requests.snapshots[owner].items()
                requests.snapshots[owner] = {moves.get(key, key): row for key, row in snapshots}
        self._note_losses()

    def index(self, name: str) -> RowIndex:
        """The identities of a task's rows, which sorting rows of equal features leaves alone."""
        return self._rows[self._owner(name)].index

    def order(self, name: str) -> Indices:
        """The order of a task's rows that puts those of equal features back as they were."""
        return self._rows[self._owner(name)].order

    def places(self, name: str, keys: Collection[int]) -> dict[int, int]:
        """The index among a task's rows as read, for each of its keys that is still there."""
        rows = self._rows.get(self._owner(name))
        return rows.places(keys) if rows else {}

    def rows(self, name: str, keys: Collection[int]) -> dict[int, int]:
        """The row's number in the table, from 1, for each of a task's keys that is still there."""
        places = self.places(name, keys).items()
        return {key: int(self._rows[self._owner(name)].numbers[i]) for key, i in places}

    def all_rows(self) -> dict[tuple[str, int], int]:
        """The same, by task or `POOL` and key, for all the rows that were requested or paid for."""
        requested = self._requested()
        return {
            (owner, key): row
            for owner in self._rows
            for key, row in self.rows(
                owner, {*requested.get(owner, ()), *self._paid(owner)}
            ).items()
        }

    def waiting(self) -> list[Request]:
        """The open requests. Each row that is newly waited for gets an id."""
        found = []
        for owner in self._rows:
            asked = defaultdict[int, list[str]](list)
            for name in self._names if self._shared else [owner]:
                for key in self.ledger.accounts[name].asked if name in self.ledger.accounts else ():
                    asked[key].append(name)
            requests = self._issue(owner, asked)
            found += sorted(
                requests, key=lambda request: request.row if self._shared else request.id
            )
        return found

    def spare(self) -> list[Request]:
        """Requests for the pool's rows that are next in line."""
        accounts = self.ledger.accounts
        lacking = {
            k: [n for n in self._names if k not in accounts[n].paid] for k in self.ledger.spare
        }
        return self._issue(POOL, {key: names for key, names in lacking.items() if names})

    def remember(self) -> None:
        """Take the snapshots by which the next run knows these rows again."""
        requested = self._requested()
        for owner, rows in self._rows.items():
            if owner in requested or self._shared:
                repeated = rows.index.keys[rows.index.shares_features & self._shared].tolist()
                keys = {*requested.get(owner, ()), *self._paid(owner), *repeated}
                self.log.snapshots.setdefault(owner, {}).update(self._snapshots(rows, keys))

    def _owner(self, name: str) -> str:
        return POOL if self._shared else name

    def _accounts(self, owner: str) -> dict[str, Account]:
        accounts = self.ledger.accounts
        return accounts if self._shared else {n: accounts[n] for n in [owner] if n in accounts}

    def _paid(self, owner: str) -> set[int]:
        return {key for account in self._accounts(owner).values() for key in account.paid}

    def _requested(self) -> dict[str, dict[int, list[str]]]:
        """The ids of the requests, by task or `POOL` and key."""
        ids = defaultdict[str, dict[int, list[str]]](dict)
        for request, (owner, key) in self.log.requests.items():
            ids[owner].setdefault(key, []).append(request)
        return dict(ids)

    def _issue(self, owner: str, tasks: dict[int, list[str]]) -> list[Request]:
        if not tasks:
            return []
        ids = {key: own[0] for key, own in self._requested().get(owner, {}).items()}
        new = [key for key in tasks if key not in ids]
        for key, code in zip(
            new, mixed(np.array(new, np.uint64), hashed(owner)).tolist(), strict=True
        ):
            while (request := f"r{code:016x}") in self.log.requests:  # it moved with its row
                code = hashed(request)
            ids[key], self.log.requests[request] = request, (owner, key)
        return [Request(ids[key], row, tasks[key]) for key, row in self.rows(owner, tasks).items()]

    def _snapshots(self, rows: _Rows, keys: Collection[int]) -> dict[int, RowSnapshot]:
        index, places = rows.index, rows.places(sorted(keys))
        _, groups, sizes = np.unique(index.prints, return_inverse=True, return_counts=True)
        at = np.array(list(places.values()), np.intp)
        others, labels = self._table.hashes(rows.numbers[at])
        ranks, copies = (index.ids - index.prints)[at], sizes[groups[at]]
        columns = rows.numbers[at], index.prints[at], others, ranks, copies, labels
        fields = zip(*(column.tolist() for column in columns), strict=True)
        return {key: RowSnapshot(*own) for key, own in zip(places, fields, strict=True)}

    def _rearrange(self, owner: str) -> dict[int, int]:
        """Order the rows so that each keeps its key. Return new keys for those that cannot."""
        rows, snapshots = self._rows[owner], self.log.snapshots[owner]
        index, slots = rows.index, defaultdict[int, list[int]](list)
        groups = defaultdict[int, dict[int, RowSnapshot]](dict)
        for key, snapshot in snapshots.items():
            groups[snapshot.fingerprint][key] = snapshot
        alike = np.flatnonzero(np.isin(index.prints, np.array(list(groups), np.uint64)))
        others, labels = self._table.hashes(rows.numbers[alike])
        cells = dict[int, tuple[int, int]]()
        for i, slot in enumerate(alike.tolist()):
            slots[int(index.prints[slot])].append(slot)
            cells[slot] = int(others[i]), int(labels[i])
        ranks, guessed = dict[int, int](), set[int]()
        for fingerprint, group in groups.items():
            found, unsure = _recognised(group, [cells[slot] for slot in slots[fingerprint]])
            ranks |= found
            guessed |= unsure
        order = sorted(ranks, key=lambda key: slots[snapshots[key].fingerprint][ranks[key]])
        numbers = [snapshots[key].row for key in order]
        moves = dict[int, int]()
        if numbers != sorted(numbers):  # in a sorted table, a place tells nothing
            ranks = {key: rank for key, rank in ranks.items() if key not in guessed}
            repeated = index.keys[index.shares_features].tolist()
            moves = {k: hashed(f"{k} {len(snapshots)}") for k in repeated if k not in snapshots}
            moves = moves if self._shared else {}
        for fingerprint, group in groups.items():
            own = np.array(slots[fingerprint], np.intp)
            keys = index.keys[own].tolist()
            free, present = [key for key in keys if key not in ranks], set(keys)
            for key in group:
                if key in present and key not in ranks:  # its row is gone, and another has its key
                    moves[key] = hashed(f"{key} {group[key]}")
                elif key in ranks and key not in present:  # the group has shrunk below its key
                    moves[key] = free.pop()
            placed = {moves.get(key, key): ranks[key] for key in group if key in ranks}
            placed.update(zip(free, sorted({*range(len(keys))} - {*placed.values()}), strict=True))
            rows.order[own] = own[[placed[key] for key in keys]]
        return moves

    def _note_losses(self) -> None:
        requested = self._requested()
        for owner in requested.keys() & self._rows.keys():
            gone = requested[owner].keys() - self.places(owner, requested[owner]).keys()
            digests = {account.digest for account in self._accounts(owner).values()}
            if gone and self._rows[owner].index.digest not in digests:
                snapshots = self.log.snapshots.get(owner, {})
                log.warning(
                    "Note: %s has lost %d of the rows that were sent out for labelling (once %s). "
                    "An edited row is a new one. Their answers are kept, in case they return.",
                    "the table" if self._shared else f"task {owner!r}",
                    *(len(gone), listed(snapshots[key].row for key in gone & snapshots.keys())),
                )
        asked = self.ledger.accounts.keys() if POOL in requested else requested.keys()
        if absent := sorted(asked - set(self._names)):
            log.warning(
                "Note: %d task(s) that you were asked about are not in the table, such as %r. "
                "Their answers are kept, in case they return.",
                *(len(absent), absent[0]),
            )


def _recognised(
    snapshots: dict[int, RowSnapshot], cells: list[tuple[int, int]]
) -> tuple[dict[int, int], set[int]]:
    """The rank that each known row has now among rows of equal features, and which are guesses.

    `cells` has the hashes of each row's other cells and of its labels. A row is wherever both are,
    or else wherever its other cells are, at its old rank if it can be. If they are nowhere and the
    group has not shrunk, they have been edited, and the row is where it was.
    """
    free, ranks, guessed = dict(enumerate(cells)), dict[int, int](), set[int]()
    twins = Counter(others for others, _ in cells)
    views: list[Callable[[tuple[int, int]], Hashable]] = [lambda both: both, lambda both: both[0]]
    for view in views:
        wanted = {k: view((s.others, s.labels)) for k, s in snapshots.items() if k not in ranks}
        for key, seen in wanted.items():
            if (rank := snapshots[key].rank) in free and view(free[rank]) == seen:
                ranks[key] = rank
                del free[rank]
        elsewhere = defaultdict[Hashable, list[int]](list)
        for rank, both in free.items():
            elsewhere[view(both)].append(rank)
        for key, seen in wanted.items():
            if key not in ranks and elsewhere[seen]:
                ranks[key] = elsewhere[seen].pop()
                del free[ranks[key]]
    guessed = {key for key in wanted if key in ranks and twins[snapshots[key].others] > 1}
    for key, snapshot in snapshots.items():
        if key not in ranks and snapshot.rank in free and len(cells) >= snapshot.copies:
            ranks[key] = snapshot.rank
            guessed |= {key} if len(cells) > 1 else set()
            del free[snapshot.rank]
    return ranks, guessed


def listed(rows: Iterable[int]) -> str:
    """Row numbers, for a message."""
    numbers = sorted(rows)
    more = f" and {len(numbers) - _ROWS_NAMED:,} more" if len(numbers) > _ROWS_NAMED else ""
    shown = ", ".join(map(str, numbers[:_ROWS_NAMED])) or "unknown"
    return f"row{'s' * (len(numbers) > 1)} {shown}{more}"
