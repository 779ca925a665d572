"""Hashes that are the same in every process. They are part of the state format."""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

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
