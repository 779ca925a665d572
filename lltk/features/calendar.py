"""The trend and the seasons as columns, so that any meta-updater can use the time."""

import numpy as np

from lltk.core.arrays import Array
from lltk.core.times import Clock

_HARMONICS = ((0, 1), (0, 2), (0, 3), (1, 1))  # a season, shortest first, and one of its harmonics

_DIGITS = 12  # of a wave, so that sin π is 0, and not a tiny value that scaling would blow up
NAMES = (
    "(trend)",
    *(f"(season {s + 1}, {wave} {k})" for s, k in _HARMONICS for wave in ("cos", "sin")),
)


def calendar(times: Array, local: Array, clock: Clock) -> Array:
    """The time, and then waves. Those of a season that the clock has not shown are zero."""
    columns = np.zeros((len(times), len(NAMES)))
    columns[:, 0] = times
    distinct, places = np.unique(local, return_inverse=True)
    for j, (s, k) in enumerate(_HARMONICS):
        if s < len(clock.seasons) and 2 * k <= (season := clock.seasons[s]).periods:
            angles = 2 * np.pi * k * clock.phases(season, distinct)
            columns[:, 1 + 2 * j] = np.cos(angles)[places]
            columns[:, 2 + 2 * j] = np.sin(angles)[places] * (2 * k < season.periods)
    columns[:, 1:] = columns[:, 1:].round(_DIGITS)
    return columns
