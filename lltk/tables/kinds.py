"""The kinds that a user may declare for a column, and the guesses that deserve a notice."""

import re
from typing import Literal, TypeAlias, get_args

import numpy as np

from lltk.core.schemas import Column, Schema
from lltk.tables.gathering import Numbers, Words
from lltk.tables.notations import digit_dates
from lltk.tables.sheets import Sheet
from lltk.tables.table import Role

Kind: TypeAlias = Literal["number", "category", "date"]
"""What `--kind` and `kinds=` accept. `features.feature` reads a column of each."""
DECLARED = "declared"
"""The notation of a column whose kind the user gave, until its cells have been read."""

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|(zip|post|postal)?code|plz|fips|sku)5?|[a-z](?-i:Code))$"
)
_ZERO_PADDED = r"^0[0-9]{2,}$"
# The years 1900 to 2099, as yyyymm, yyyymmdd, and with hhmm or hhmmss.
_DATE_RANGES = [(1900 * 10**digits, 2100 * 10**digits) for digits in (2, 4, 8, 10)]
# A spreadsheet's day numbers from 1982 to 2064 are common values, so they need a name like this.
_SERIAL_RANGE, _DATE_NAME = (30_000, 60_000), re.compile(r"(?i)(\b|_)(date|datum|day)(\b|_)")


def declared(sheet: Sheet, j: int, kind: str, role: Role, like: Schema | None) -> Column:
    """Describe column `j` as being of this kind, if its role and the first table allow that."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    if kind not in kinds:
        raise sheet.error(f"{kind!r} is no kind of column. Choose from {', '.join(kinds)}.", j)
    if role == "left out":
        why = "is not a feature of the first table" if like else "is dropped"
        raise sheet.error(f"it {why}, so it cannot be read as a {kind}.", j)
    if role == "task" and kind != "category":
        raise sheet.error(f"it names the tasks, so it cannot be read as a {kind}.", j)
    if like and role != "task" and kind not in (before := _kinds_before(sheet, j, like)):
        raise sheet.error(
            f"the first table had a {before[0]} here, so it cannot be read as a {kind}. "
            "Leave its kind out, or start again with a new state.",
            j,
        )
    return Column(sheet.names[j], kinds[kinds.index(kind)], notation=DECLARED)


def _kinds_before(sheet: Sheet, j: int, like: Schema) -> tuple[str, ...]:
    """The kinds that agree with how the first table's column was read."""
    for column in like.columns:
        if sheet.find(column.name) == j:
            return (column.kind,)
    return ("category",) if like.target.classes else ("number", "date")


def note_doubt(sheet: Sheet, j: int, numbers: Numbers, written: Numbers | Words) -> None:
    """Say so if a column that is read as `numbers` may hold dates or codes."""
    values = numbers.values
    if numbers.kind != "number" or numbers.unit or np.isnan(values).all():
        return
    low, high = np.nanmin(values), np.nanmax(values)
    padded = isinstance(written, Words) and written.words.str.contains(_ZERO_PADDED).any()
    ranges = _DATE_RANGES + [_SERIAL_RANGE] * bool(_DATE_NAME.search(sheet.names[j]))
    in_range = any(start <= low and high < stop for start, stop in ranges)
    kind: Kind
    if in_range and np.array_equal(np.isnan(digit_dates(values)), np.isnan(values)):
        kind, guess = "date", f"{low:.0f} could be a date"
    elif padded or (high > 1 and _CODE_NAME.search(sheet.names[j])):
        kind, guess = "category", "it could hold codes"
    else:
        return
    sheet.note(f"it is read as a number, but {guess}. If so, say {option(sheet, j, kind)}.", j)


def option(sheet: Sheet, j: int, kind: Kind) -> str:
    """The option that gives column `j` this kind, as a message shows it."""
    setting = f"{sheet.names[j]}={kind}"
    return f"--kind {setting!r}" if " " in setting else f"--kind {setting}"
