"""The randomness of the built-in streams."""

from numbers import Integral

import numpy as np

from lltk.core.errors import LltkError


def generator(seed: int) -> np.random.Generator:
    """A stream of random numbers apart from that of an engine with the same seed."""
    if not isinstance(seed, Integral) or seed < 0:
        raise LltkError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2**32 - 1,)))
