"""Hashes of text and of rows. They are the same in every process, and part of the state format.

Neither hash of a row depends on the order of the columns or on the codes of the categories.
"""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.batches import RawVisits
from lltk.core.schemas import EMPTY, Column
from lltk.core.tasks import Task

Hashes: TypeAlias = NDArray[np.uint64]


def hashed(text: str) -> int:
    """64 bits that stand for a text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def scrambled(bits: Hashes) -> Hashes:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def earlier_copies(hashes: Hashes) -> Hashes:
    """For each hash, how many earlier ones are equal to it."""
    order, copies = np.argsort(hashes, kind="stable"), np.empty_like(hashes)
    ordered = hashes[order]
    copies[order] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return copies


def row_hashes(task: RawVisits) -> Hashes:
    """A hash of each row's features and label, by which a resumed run knows a taught row."""
    assert task.schema is not None
    hashes = scrambled(_bits(task.y))
    columns, cells = task.schema.columns, _bits(task.X)
    for j, column in enumerate(columns):
        if column.kind == "category":
            cells[:, j] = _category_hashes(column, task.X[:, j])
    kept = [j for j, column in enumerate(columns) if not embeds(column)]
    salts = np.array([hashed(columns[j].name.casefold()) for j in kept], np.uint64)
    hashes += scrambled(cells[:, kept] ^ salts).sum(axis=1, dtype=np.uint64)
    return hashes


def feature_hashes(task: Task) -> Hashes:
    """A hash of each row's features, by which certifying knows a row before it has a label."""
    hashes = np.zeros(len(task.X), np.uint64)
    for j, cells in enumerate(task.X.T):
        column = task.schema.columns[j] if task.schema else None
        if column and embeds(column):
            continue
        missing = np.isnan(cells)
        bits = (cells + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        if column and column.categories:
            words = np.array([hashed(word) for word in column.categories], np.uint64)
            bits = words[np.where(missing, 0, cells).astype(np.intp)]
        salt = hashed(column.name.casefold() if column else str(j))
        hashes += mixed(np.where(missing, ~np.uint64(0), bits), salt)
    return hashes


def mixed(bits: Hashes, salt: int) -> Hashes:
    """The bits, salted and scrambled twice."""
    return scrambled(scrambled(bits + np.uint64(salt)) + np.uint64(salt))


def embeds(column: Column) -> bool:
    """Whether this is part of a text's embedding. Its first coordinate is a hash of the text."""
    return bool(column.model) and not column.name.endswith("[0]")


def _category_hashes(column: Column, values: Array) -> Hashes:
    codes, inverse = np.unique(values, return_inverse=True)
    words = [column.categories[int(code)] if code == code else "" for code in codes.tolist()]
    hashes = np.array([hashed(word) for word in words], dtype=np.uint64)[inverse]
    # The gaps of a column that began empty were taught as missing numbers.
    return np.where(np.isnan(values) & (column.notation == EMPTY), _bits(values), hashes)


def _bits(values: Array) -> Hashes:
    """The bits of each number, with one spelling for NaN and one for zero."""
    return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
