"""Whether numbers in one unit may go into a column that was learned in another.

A unit is a currency or percent sign, or a word such as kg. It is "" for bare numbers, and None if
it is not known, as in a column that was empty or a state that did not record it.
"""

import re

import numpy as np

from lltk.core.arrays import Array

CURRENCIES = "$€£¥₹₩₽"
PERCENT = "%"
CLOCK = "h:mm"
FRACTIONS = (PERCENT, CLOCK)
"""The units whose values are not the numbers written: 12% is 0.12, and 6:00 is 0.25."""


def singular(unit: str) -> str:
    """`days` as `day`. `ms` stays as it is."""
    return re.sub(r"(?<=\w\w)s$", "", unit)


def changed(before: str | None, now: str | None) -> bool:
    """Whether both units are known, and differ."""
    return before is not None and now is not None and singular(before) != singular(now)


def conflict(before: str | None, now: str | None, values: Array) -> str | None:
    """Why `values` cannot join their column, or None if they can.

    Typed formats store numbers without their unit, so bare numbers may stand for any. For a
    percentage or a time they must be fractions, since 15 could be 15% or 1500%.
    """
    if not changed(before, now) or (not before and now in tuple(CURRENCIES)):
        return None
    if not now:
        sizes = np.abs(values[np.abs(values) > 0])
        are_fractions = not len(sizes) or (sizes.max() <= 1 and sizes.min() < 1)
        if before not in FRACTIONS or are_fractions:
            return None
    return (
        f"it has {_described(now)}, where the first table had {_described(before)}. "
        "Write them as that table did: lltk converts no units."
    )


def _described(unit: str | None) -> str:
    return f"numbers in {unit!r}" if unit else "numbers without a unit"
