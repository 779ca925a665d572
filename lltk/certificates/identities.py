"""Identify a task's rows by their features, whatever the order of its rows and columns."""

from collections.abc import Iterable

import numpy as np

from lltk.certificates.ledger import Account, Mode
from lltk.components.oracles import Indices, Mask
from lltk.core.arrays import Array
from lltk.core.hashing import Hashes, earlier_copies, feature_hashes, hashed, mixed
from lltk.core.tasks import Task


def digest_of(keys: Hashes) -> int:
    """A hash of these rows, whatever their order."""
    return int(mixed(keys, 0).sum())


class RowIndex:
    """A task's rows by identity, and their split for training and for tests.

    Attributes
    ----------
    prints
        A hash of each row's features.
    ids, keys
        Two names for each row, which tell rows of equal features apart by their order. The ledger
        lists used rows by id, and an account lists its labels by key.
    digest, by_key
        A hash of all the keys, and the rows in the order of their keys.
    repeats
        The rows that have the features of an earlier one.
    coins
        A random number for each row, fixed by its id and the seed, and so the same in every task.
    reserved, trainable
        In population mode, the rows with coins in the upper half are reserved, in the order of
        their coins. All others are trainable.
    """

    def __init__(self, task: Task, mode: Mode = "pool", seed: int = 0) -> None:
        self.prints = feature_hashes(task)
        copies = earlier_copies(self.prints)
        self.ids, self.keys = self.prints + copies, mixed(self.prints, 0) + copies
        self.digest, self.repeats = digest_of(self.keys), np.flatnonzero(copies)
        self.coins, self.by_key = mixed(self.ids, hashed(str(seed))), np.argsort(self.keys)
        heads = (self.coins >= 2**63) & (mode == "population")
        self.reserved = np.flatnonzero(heads)[np.argsort(self.coins[heads])]
        self.trainable = np.flatnonzero(~heads)

    @property
    def shares_features(self) -> Mask:
        """Whether each row has the features of another, be that earlier or later."""
        return np.isin(self.prints, self.prints[self.repeats])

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

        They do not once a label has changed, or a row that they rest on. A test of a pool rests
        on all its rows, and a certified one only on those that it `covered`.
        """
        account.settle(self._labels(account.asked, y))
        now = self._labels(account.paid, y)
        same = all(account.paid[key] == label for key, label in now.items())
        account.paid.update(now)
        given = ~np.isnan(y)
        if not given.all() and np.isnan(self.paid(account)[given]).any():
            account.salt = int(mixed(self.keys[given], 1).sum())
        if account.digest not in (None, self.digest):
            kept = self.find([*account.paid, *account.asked, *account.tested]) >= 0
            grown = account.certified and len(account.covered) > 0
            grown = grown and bool((self.find(account.covered) >= 0).all())
            same = same and (mode == "population" or grown) and bool(kept.all())
            rows = self.find(account.asked)
            account.asked = self.keys[rows[rows >= 0]].tolist()
        account.digest = self.digest
        return same

    def _labels(self, keys: Iterable[int], y: Array) -> dict[int, float]:
        rows = self.find(keys)
        rows = rows[(rows >= 0) & ~np.isnan(y[rows])]
        return dict(zip(self.keys[rows].tolist(), y[rows].tolist(), strict=True))
