"""Know a table's rows by their features, whatever the order of its rows and columns."""

import numpy as np

from lltk.core.hashing import Hashes, earlier_copies, hashed, scrambled
from lltk.core.tasks import Task


def fingerprints(task: Task) -> Hashes:
    """64 bits for each row, which are equal where the features are."""
    prints = np.zeros(len(task.X), np.uint64)
    for j, cells in enumerate(task.X.T):
        column = task.schema.columns[j] if task.schema else None
        missing = np.isnan(cells)
        bits = (cells + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        if column and column.categories:
            words = np.array([hashed(word) for word in column.categories], np.uint64)
            bits = words[np.where(missing, 0, cells).astype(np.intp)]
        salt = hashed(column.name.casefold() if column else str(j))
        prints += mixed(np.where(missing, ~np.uint64(0), bits), salt)
    return prints


def row_keys(prints: Hashes) -> Hashes:
    """A different key for each row: its fingerprint, and how many earlier rows share that."""
    return mixed(prints, 0) + earlier_copies(prints)


def mixed(bits: Hashes, salt: int) -> Hashes:
    """The bits, salted and scrambled twice."""
    return scrambled(scrambled(bits + np.uint64(salt)) + np.uint64(salt))
