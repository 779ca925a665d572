"""Keep track of the rows that a person was asked about, while the table is sorted and edited."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from lltk.certifying.identities import mixed
from lltk.certifying.ledger import Account, Desk, Sighting
from lltk.certifying.pools import Sheet
from lltk.core.hashing import hashed
from lltk.core.tasks import Task
from lltk.workflows.labelling.labelled import TableFile

log = logging.getLogger(__name__)

_ROWS_NAMED = 10


class TaskRows:
    """One task's rows in the table, and the `keys` of those that were requested, by request id."""

    def __init__(
        self, task: Task, account: Account, keys: dict[str, int], desk: Desk, table: TableFile
    ) -> None:
        assert task.rows is not None
        self._name, self._rows, self._sheet = task.name, task.rows, Sheet.of(task)
        self._account, self._keys, self._desk, self._table = account, keys, desk, table

    def rows(self) -> dict[int, int]:
        """The table's row for each key that was requested or paid for, if it is still there."""
        keys = [*self._keys.values(), *self._account.paid]
        found = zip(keys, self._sheet.find(keys).tolist(), strict=True)
        return {key: int(self._rows[i]) for key, i in found if i >= 0}

    def follow(self) -> None:
        """Move each answer with its row, and say which requested rows have left the table."""
        copies = defaultdict[int, dict[int, Sighting]](dict)
        for request, key in self._keys.items():
            if seen := self._desk.sightings.get(request):
                copies[seen.fingerprint][key] = seen
        moves: dict[int, int] = {}
        for fingerprint, sightings in copies.items():
            moves |= self._moves(fingerprint, sightings)
        self._account.move(moves)
        self._keys = {request: moves.get(key, key) for request, key in self._keys.items()}
        self._desk.requests |= {request: (self._name, key) for request, key in self._keys.items()}

        rows, seen_rows = self.rows(), self._desk.sightings
        gone = [request for request, key in self._keys.items() if key not in rows]
        if gone and self._account.digest != self._sheet.digest:
            log.warning(
                "Note: task %r has lost %d of the rows that were sent out for labelling (once %s). "
                "An edited row counts as a new one. Their answers are kept, in case they return.",
                self._name,
                len(gone),
                listed(seen_rows[request].row for request in gone if request in seen_rows),
            )

    def issue(self) -> dict[str, int]:
        """Give an id to each row that is newly waited for. Return the open requests' rows."""
        requested = set(self._keys.values())
        new = [key for key in self._account.asked if key not in requested]
        codes = mixed(np.array(new, np.uint64), hashed(self._name)).tolist()
        for key, code in zip(new, codes, strict=True):
            while (request := f"r{code:016x}") in self._desk.requests:  # a copy has moved with it
                code = hashed(request)
            self._keys[request], self._desk.requests[request] = key, (self._name, key)

        places = zip(self._keys, self._sheet.find(self._keys.values()).tolist(), strict=True)
        found = {request: i for request, i in places if i >= 0}
        _, group, counts = np.unique(self._sheet.prints, return_inverse=True, return_counts=True)
        for (request, i), others in zip(
            found.items(), self._others([*found.values()]), strict=True
        ):
            self._desk.sightings[request] = Sighting(
                int(self._rows[i]), int(self._sheet.prints[i]), others, int(counts[group[i]])
            )
        asked = set(self._account.asked)
        return {r: int(self._rows[found[r]]) for r in sorted(found) if self._keys[r] in asked}

    def _moves(self, fingerprint: int, sightings: dict[int, Sighting]) -> dict[int, int]:
        """A permutation of keys that puts requests back on their rows, among equal features.

        Such rows are keyed by their order, which sorting or deleting changes. Their other cells
        tell them apart. A request whose row is gone gets a key that no row has.
        """
        places = np.flatnonzero(self._sheet.prints == np.uint64(fingerprint))
        if max(len(places), *(seen.copies for seen in sightings.values())) == 1:
            return {}
        free = dict(zip(self._sheet.keys[places].tolist(), self._others(places), strict=True))
        astray = {key: seen for key, seen in sightings.items() if free.get(key) != seen.others}
        keys = defaultdict[int, list[int]](list)
        for key in sorted(free.keys() - (sightings.keys() - astray.keys()), reverse=True):
            keys[free[key]].append(key)
        moves = {key: keys[seen.others].pop() for key, seen in astray.items() if keys[seen.others]}
        taken = set(moves.values())
        for key, seen in astray.items():
            if key not in moves and (key in taken or (key in free and len(free) < seen.copies)):
                moves[key] = hashed(f"{key} {seen}")
        arrivals = set(moves.values())
        displaced, vacated = sorted(arrivals - moves.keys()), sorted(moves.keys() - arrivals)
        return moves | dict(zip(displaced, vacated, strict=True))

    def _others(self, places: Iterable[int]) -> list[int]:
        rows = [int(self._rows[i]) - 1 for i in places]
        return list(map(hashed, self._table.others(rows)))


def listed(rows: Iterable[int]) -> str:
    """Row numbers, for a message."""
    numbers = sorted(rows)
    more = f" and {len(numbers) - _ROWS_NAMED:,} more" if len(numbers) > _ROWS_NAMED else ""
    shown = ", ".join(map(str, numbers[:_ROWS_NAMED])) or "unknown"
    return f"row{'s' * (len(numbers) > 1)} {shown}{more}"
