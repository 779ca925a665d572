"""A table's task as an oracle. Its labels are read only as they are paid for."""

from __future__ import annotations

import math
from collections.abc import Iterable

import attrs
import numpy as np

from lltk.certifying.identities import fingerprints, mixed, row_keys
from lltk.certifying.ledger import Account, Ledger, Mode
from lltk.certifying.oracles import Indices, Mask, Oracle, OutOfLabels, Rows
from lltk.core.arrays import Array, read_only
from lltk.core.hashing import Hashes, earlier_copies, hashed
from lltk.core.tasks import Task

MOST_REPEATS = 0.05
"""The share of a task's rows that may repeat others by chance. More are suspected to be copies."""

_REPEATS_TESTED_ONCE = "distinct rows"  # in a saved claim whose test gave repeats too little weight


@attrs.frozen(eq=False)
class Sheet:
    """A task's rows by identity, and their split into `trainable` and `reserved` for tests.

    Attributes
    ----------
    prints
        A hash of each row's features.
    ids, keys
        Two names for each row, which tell rows of equal features apart by their order. The ledger
        lists used rows by id, and an account lists its labels by key.
    coins
        A random number for each row, fixed by its id and the seed, and so the same in every task.
        In population mode, the rows in the upper half are reserved, and tested in this order.
    """

    prints: Hashes
    ids: Hashes
    keys: Hashes
    coins: Hashes
    by_key: Indices
    reserved: Indices
    trainable: Indices

    @classmethod
    def of(cls, task: Task, mode: Mode = "pool", seed: int = 0) -> Sheet:
        prints = fingerprints(task)
        ids, keys = prints + earlier_copies(prints), row_keys(prints)
        coins = mixed(ids, hashed(str(seed)))
        heads = (coins >= 2**63) & (mode == "population")
        reserved = np.flatnonzero(heads)[np.argsort(coins[heads])]
        return cls(prints, ids, keys, coins, np.argsort(keys), reserved, np.flatnonzero(~heads))

    @property
    def repeats(self) -> int:
        """How many rows have the features of an earlier one."""
        return int(np.count_nonzero(self.ids != self.prints))

    @property
    def repeated(self) -> Mask:
        """Whether each row shares its features with another."""
        return np.isin(self.prints, self.prints[self.ids != self.prints])

    @property
    def digest(self) -> int:
        return int(mixed(self.keys, 0).sum())

    def find(self, keys: Iterable[int]) -> Indices:
        """The row that has each key, or -1."""
        wanted, order = np.fromiter(keys, np.uint64), self.by_key
        rows = order[np.searchsorted(self.keys, wanted, sorter=order) % len(order)]
        return np.where(self.keys[rows] == wanted, rows, -1)

    def paid(self, account: Account) -> Array:
        """The label that was paid for on each row, or NaN."""
        rows, labels = self.find(account.paid), np.full(len(self.keys), np.nan)
        labels[rows[rows >= 0]] = np.array(list(account.paid.values()))[rows >= 0]
        return labels

    def reconcile(self, account: Account, y: Array, mode: Mode) -> bool:
        """Bring an account up to date with the table. Return whether its past tests still count.

        They do not once a label has changed, or a row that they rest on, or any row of a pool.
        """
        account.settle(self._labels(account.asked, y))
        now = self._labels(account.paid, y)
        same = all(account.paid[key] == label for key, label in now.items())
        account.paid.update(now)
        if account.digest not in (None, self.digest):
            kept = self.find([*account.paid, *account.asked, *account.tested]) >= 0
            same = same and mode == "population" and bool(kept.all())
            rows = self.find(account.asked)
            account.asked = self.keys[rows[rows >= 0]].tolist()
        account.digest = self.digest
        claim = account.certificate.claim if account.certificate else None
        return same and not (self.repeats and _REPEATS_TESTED_ONCE in (claim or ""))

    def _labels(self, keys: Iterable[int], y: Array) -> dict[int, float]:
        rows = self.find(keys)
        rows = rows[(rows >= 0) & ~np.isnan(y[rows])]
        return dict(zip(self.keys[rows].tolist(), y[rows].tolist(), strict=True))


class Pool(Oracle):
    """Draws come from all the rows, with replacement, so a claim is about those rows."""

    scope = "the rows of each task's own table, and no new ones"

    def __init__(
        self, sheet: Sheet, X: Array, y: Array, ledger: Ledger, account: Account, seed: int
    ) -> None:
        super().__init__(ledger, account, seed)
        self._sheet, self._X, self._y = sheet, X, y
        self.waits = bool(np.isnan(y).any())
        self._paid = sheet.paid(self._account)
        self._again = np.empty(0, np.intp)  # a resumed attempt's rows, yet to be drawn again

    @property
    def available(self) -> int:
        return len(self._y)

    def attempt(self) -> int:
        self._again = self._again[:0]
        return super().attempt()

    def resume(self, attempt: int) -> bool:
        if attempt != self._account.attempts or not self._account.tested:
            return False
        self._attempt, self._again = attempt, self._sheet.find(self._account.tested)
        return True

    def unlabelled(self, n: int) -> Rows:
        rows = self._sheet.trainable[np.isnan(self._paid[self._sheet.trainable])]
        given = rows[~np.isnan(self._y[rows])]
        rows = given if len(given) else rows  # trouble a person last
        return self._rows(self._training.choice(rows, min(n, len(rows)), replace=False))

    def label(self, rows: Rows) -> Array:
        new = np.unique(rows._ids[np.isnan(self._paid[rows._ids])])
        self._afford(len(new))
        empty = np.isnan(self._y[new])
        given, keys = new[~empty], self._sheet.keys
        self._paid[given] = self._y[given]
        self._account.paid.update(zip(keys[given].tolist(), self._y[given].tolist(), strict=True))
        self._charge(len(given))
        self._account.random.extend(keys[np.intersect1d(new, rows._ids[rows._random])].tolist())
        if empty.any():
            raise self._ask(keys[new[empty]].tolist())
        return self._paid[rows._ids]

    def known(self) -> tuple[Array, Array, Mask]:
        rows = self._sheet.find(self._account.paid)
        rows = rows[rows >= 0]
        random = np.isin(self._sheet.keys[rows], np.array(self._account.random, np.uint64))
        return read_only(self._X[rows]), read_only(self._paid[rows]), random

    def claim(self, epsilon: float) -> str:
        rows, unpaid = len(self._y), np.isnan(self._paid)
        rest = int((unpaid & np.isnan(self._y) if self.waits else unpaid).sum())
        wrong = math.floor(epsilon * rows + 1e-9)
        claim = f"At most {wrong:,} of these {rows:,} rows are predicted wrongly"
        if rest:
            share = math.ceil(1000 * min(1, wrong / rest)) / 10
            whose = "that nobody labelled" if self.waits else "whose labels were not used"
            claim += f": at most {share:g}% of the {rest:,} {whose}"
        return f"{claim}. Rows added later are not covered."

    def _random_labels(self) -> Array:
        rows = self._sheet.find({*self._account.random, *self._account.tested})
        labels = self._paid[rows[rows >= 0]]
        return labels[~np.isnan(labels)]

    def _draw(self, n: int, rng: np.random.Generator) -> Rows:
        return self._rows(rng.integers(len(self._y), size=n))

    def _draw_test(self, n: int) -> Rows:
        again, tested = self._again[:n], self._account.tested
        rng = self._stream(1, self._account.attempts, len(tested))
        new = self._draw(n - len(again), rng)._ids
        self._again = self._again[n:]
        tested.extend(self._sheet.keys[new].tolist())
        return self._rows(np.concatenate([again, new]))

    def _rows(self, ids: Indices) -> Rows:
        X = self._X[ids]
        return Rows(X, ids, X)

    def _ask(self, keys: list[int]) -> OutOfLabels:
        asked = self._account.asked
        self._account.asked = list(dict.fromkeys([*asked, *keys]))
        self._ledger.charged += len(self._account.asked) - len(asked)
        return OutOfLabels(waiting(self._account))


class Population(Pool):
    """Draws come from reserved rows that no predictor has met, so a claim is about new rows.

    The reserved rows are read in an order that ignores what they hold, so they are an independent
    sample of the source. docs/majority-votes.md has the argument, and its assumptions.
    """

    scope = "new rows from each task's source"

    def __init__(
        self, sheet: Sheet, X: Array, y: Array, ledger: Ledger, account: Account, seed: int
    ) -> None:
        super().__init__(sheet, X, y, ledger, account, seed)
        self._queue, _ = self._fresh_rows()

    @property
    def available(self) -> int:
        return len(self._queue)

    def attempt(self) -> int:
        self._queue, skipped = self._fresh_rows()
        self._account.attempts += skipped
        return super().attempt()

    def resume(self, attempt: int) -> bool:
        if not super().resume(attempt):
            return False
        # What other tasks have used since the predictor was frozen cannot have informed it.
        rows, coins = self._unspent(), self._sheet.coins
        self._queue = rows[coins[rows] > coins[self._again].max()]
        return True

    def require(self, n: int) -> None:
        self._reserve(n - len(self._again))

    def unlabelled(self, n: int) -> Rows:
        self._reserve(0)
        return super().unlabelled(n)

    def claim(self, epsilon: float) -> str:
        claim = (
            f"The error on new rows from the same source is at most {epsilon:g}, "
            "if the table's rows are independent draws from it."
        )
        if self._sheet.repeats:
            claim += " Rows with equal features were taken for separate draws, not for copies."
        return claim

    def _draw(self, n: int, rng: np.random.Generator) -> Rows:
        self._reserve(n)
        rows, self._queue = self._queue[:n], self._queue[n:]
        self._ledger.used.extend(self._sheet.ids[rows].tolist())
        return self._rows(rows)

    def _unspent(self) -> Indices:
        """The reserved rows, less those used by this task or by one with the very same rows.

        Those were taken by their coins alone, so the rest are still a fair sample.
        """
        twins = [a for a in self._ledger.accounts.values() if a.digest == self._account.digest]
        spent = [key for twin in twins for key in (*twin.paid, *twin.asked, *twin.tested)]
        rows = self._sheet.reserved
        return rows[~np.isin(self._sheet.keys[rows], np.array(spent, np.uint64))]

    def _fresh_rows(self) -> tuple[Indices, int]:
        """The rows that a new test may read, in order, and the attempts spent to reach them.

        A task with other rows may have used just the hard ones of this task's. So a test begins
        after the last row that such a task used, and each of those ends one attempt.
        """
        rows, sheet = self._unspent(), self._sheet
        used = np.isin(sheet.ids[rows], np.array(self._ledger.used, np.uint64))
        shared = np.flatnonzero(used & ~sheet.repeated[rows])
        return rows[shared.max(initial=-1) + 1 :], len(shared)

    def _reserve(self, n: int) -> None:
        """Raise unless n more rows can be drawn, and the table looks free of copies."""
        rows, left = len(self._y), len(self._queue)
        if self._sheet.repeats > MOST_REPEATS * rows:
            raise OutOfLabels(
                f"{self._sheet.repeats / rows:.0%} of its rows repeat another's features. If they "
                "are copies, a test on them says nothing of new rows. Removing copies would help, "
                "or a pool certificate."
            )
        if n > left:
            expected = 2 * (n - left)  # half of the new rows will be reserved, give or take √n/2
            more = expected + math.ceil(2 * math.sqrt(expected))
            raise OutOfLabels(
                f"The rows reserved for tests ran out: a test needs at least {n:,} more, and "
                f"{left:,} are left. Half of all rows are reserved, so the task needs about "
                f"{rows + more:,} rows, or more if its predictor makes mistakes. It has {rows:,}. "
                "A pool certificate needs no more."
            )


def waiting(account: Account) -> str:
    """The reason of a task that waits for a person."""
    return f"It is waiting for labels: {len(account.asked):,} rows have been asked for."
