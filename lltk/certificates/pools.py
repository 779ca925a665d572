"""A table's task as an oracle. Its labels are read only as they are paid for."""

import math
from functools import cached_property

import attrs
import numpy as np

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Account
from lltk.certificates.oracles import MeteredOracle
from lltk.components.oracles import Indices, Mask, OutOfLabels, Rows, Waiting
from lltk.core.arrays import Array, read_only

_MOST_REPEATS = 0.05  # of a population's rows; more are suspected to be copies


@attrs.define(eq=False, slots=False)
class PoolOracle(MeteredOracle):
    """Draws come from all the rows, with replacement, so a claim is about those rows."""

    scope = "the rows of each task's own table, and no new ones"

    _index: RowIndex
    _X: Array
    _y: Array

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.waits, self._paid = bool(np.isnan(self._y).any()), self._index.paid(self._account)
        self._replay = np.empty(0, np.intp)  # a resumed attempt's rows, yet to be drawn replayed

    @property
    def available(self) -> int:
        return len(self._y)

    @property
    def waiting(self) -> bool:
        return bool(self._account.asked)

    def attempt(self) -> int:
        self._replay, self._account.extending = self._replay[:0], False
        self._account.covered = self._account.covered[:0]  # the predictor may be another
        return super().attempt()

    def attempt_added(self) -> int:
        covered, attempt = self._account.covered, self.attempt()
        self._account.covered, self._account.extending = covered, 0 < len(covered) < len(self._y)
        return attempt

    def features(self) -> Array:
        return read_only(self._X[self._index.trainable])

    def resume(self, attempt: int) -> bool:
        if attempt != self._account.attempts or not self._account.tested:
            return False
        self._testing, self._replay = True, self._index.find(self._account.tested)
        return True

    def unlabelled(self, n: int) -> Rows:
        rows = self._index.trainable[np.isnan(self._paid[self._index.trainable])]
        given = rows[~np.isnan(self._y[rows])]
        rows = given if len(given) else rows  # a person is asked only once none is left
        return self._rows(self._train_rng.choice(rows, min(n, len(rows)), replace=False))

    def label(self, rows: Rows) -> Array:
        new = np.unique(rows._ids[np.isnan(self._paid[rows._ids])])
        self._afford(len(new))
        empty = np.isnan(self._y[new])
        given, keys = new[~empty], self._index.keys
        self._paid[given] = self._y[given]
        self._account.paid.update(zip(keys[given].tolist(), self._y[given].tolist(), strict=True))
        self._charge(len(given))
        self._account.random.extend(keys[np.intersect1d(new, rows._ids[rows._random])].tolist())
        if empty.any():
            asked = self._account.asked
            self._account.asked = list(dict.fromkeys([*asked, *keys[new[empty]].tolist()]))
            self._ledger.charged += len(self._account.asked) - len(asked)
            raise Waiting(waiting(self._account))
        return self._paid[rows._ids]

    def known(self) -> tuple[Array, Array, Mask]:
        rows = self._index.find(self._account.paid)
        rows = rows[rows >= 0]
        random = np.isin(self._index.keys[rows], np.array(self._account.random, np.uint64))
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

    def _draw(self, n: int, rng: np.random.Generator) -> Rows:
        return self._rows(rng.integers(len(self._y), size=n))

    def _draw_test(self, n: int) -> Rows:
        replayed, tested = self._replay[:n], self._account.tested
        rng = self._stream(1, self._account.attempts, len(tested))
        if self._account.extending:
            added = np.flatnonzero(~np.isin(self._index.keys, self._account.covered))
            new = rng.choice(added, n - len(replayed))
        else:
            new = self._draw(n - len(replayed), rng)._ids
        self._replay = self._replay[n:]
        tested.extend(self._index.keys[new].tolist())
        return self._rows(np.concatenate([replayed, new]))

    def _rows(self, ids: Indices) -> Rows:
        X = self._X[ids]
        return Rows(X, ids, X)


class PopulationOracle(PoolOracle):
    """Draws come from reserved rows that no predictor has met, so a claim is about new rows.

    The reserved rows are read in an order that ignores what they hold, so they are an independent
    sample of the source. docs/majority-votes.md has the argument, and its assumptions.
    """

    scope = "new rows from each task's source"

    @cached_property
    def _queue(self) -> Indices:
        """The rows that `draw` will give, in order."""
        return self._fresh_rows()[0]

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
        rows, coins = self._unspent(), self._index.coins
        self._queue = rows[coins[rows] > coins[self._replay].max()]
        return True

    def require(self, n: int) -> None:
        self._reserve(n - len(self._replay))

    def unlabelled(self, n: int) -> Rows:
        self._reserve(0)
        return super().unlabelled(n)

    def claim(self, epsilon: float) -> str:
        claim = (
            f"The error on new rows from the same source is at most {epsilon:g}, "
            "if the table's rows are independent draws from it."
        )
        if len(self._index.repeats):
            claim += " Rows with equal features were taken for separate draws, not for copies."
        return claim

    def _draw(self, n: int, rng: np.random.Generator) -> Rows:
        self._reserve(n)
        rows, self._queue = self._queue[:n], self._queue[n:]
        self._ledger.used.extend(self._index.ids[rows].tolist())
        return self._rows(rows)

    def _unspent(self) -> Indices:
        """The reserved rows, less those used by this task or by one with the very same rows.

        Those were taken by their coins alone, so the rest are still a fair sample.
        """
        same_rows = [a for a in self._ledger.accounts.values() if a.digest == self._account.digest]
        spent = [key for other in same_rows for key in (*other.paid, *other.asked, *other.tested)]
        rows = self._index.reserved
        return rows[~np.isin(self._index.keys[rows], np.array(spent, np.uint64))]

    def _fresh_rows(self) -> tuple[Indices, int]:
        """The rows that a new test may read, in order, and the attempts spent to reach them.

        A task with other rows may have used just the hard ones of this task's. So a test begins
        after the last row that such a task used, and each of those ends one attempt. Rows
        that repeat within this task are its own draws, whatever other tasks have drawn.
        """
        rows, index = self._unspent(), self._index
        used = np.isin(index.ids[rows], np.array(self._ledger.used, np.uint64))
        shared = np.flatnonzero(used & ~index.shares_features[rows])
        return rows[shared.max(initial=-1) + 1 :], len(shared)

    def _reserve(self, n: int) -> None:
        """Raise unless n more rows can be drawn, and the table looks free of copies."""
        rows, left = len(self._y), len(self._queue)
        if (repeats := len(self._index.repeats) / rows) > _MOST_REPEATS:
            raise OutOfLabels(
                f"{repeats:.0%} of its rows repeat another's features. If they "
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
