"""The kinds that a user may declare for a column, and the guesses that deserve a notice."""

import re
from typing import Literal, TypeAlias, get_args

import numpy as np

from lltk.core.schemas import Column, Schema
from lltk.tables.cells import NumberCells, RawColumn, TextCells
from lltk.tables.notations import SERIAL_RANGE, digit_dates
from lltk.tables.texts import declare_text

Kind: TypeAlias = Literal["number", "category", "date"]
"""What `--kind` and `kinds=` accept, beside text. `features.read_feature` reads each."""

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|(zip|post|postal)?code|plz|fips|sku)5?|[a-z](?-i:Code))$"
)
_ZERO_PADDED = r"^0[0-9]{2,}$"
# The years 1900 to 2099, as yyyymm, yyyymmdd, and with hhmm or hhmmss.
_DATE_RANGES = [(1900 * 10**digits, 2100 * 10**digits) for digits in (2, 4, 8, 10)]
# A spreadsheet's day numbers are common values, so they need a name like this.
_DATE_NAME = re.compile(r"(?i)(\b|_)(date|datum|day)(\b|_)")


def declare(column: RawColumn, name: str, like: Schema | None) -> None:
    """Give a column the kind of this `name`, if its role and the first table allow that."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    if str(name).partition(":")[0] == "text":
        declare_text(column, name.partition(":")[2], like)
        return
    if name not in kinds:
        raise column.error(f"{name!r} is no kind of column. Choose from {', '.join(kinds)}, text.")
    kind, refusal = kinds[kinds.index(name)], f"so it cannot be read as a {name}."
    if column.role == "left out":
        why = "is not a feature of the first table" if like else "is dropped"
        raise column.error(f"it {why}, {refusal}")
    if column.role == "time" and kind == "category":
        raise column.error(f"it gives the time, {refusal}")
    if column.role in ("weight", "exposure"):
        if kind != "number":
            raise column.error(f"it gives the {column.role}, {refusal}")
    elif column.role == "task":
        if kind != "category":
            raise column.error(f"it names the tasks, {refusal}")
    elif like and column.expected:
        allowed = ["text" if column.expected.model else column.expected.kind]
        if column.role == "target":
            allowed = (
                ["category"]
                if (like.target.classes and not like.target.is_amount) or like.target.word_levels
                else ["number", "date"]
            )
        if kind not in allowed:
            fix = "Leave its kind out, or start again with a new state."
            raise column.error(f"the first table had a {allowed[0]} here, {refusal} {fix}")
    elif column.expected and (column.expected.kind != kind or column.expected.model):
        raise column.error("it is given two kinds.")
    else:
        column.expected, column.declared = Column(column.name, kind), True


def note_doubt(column: RawColumn, numbers: NumberCells) -> None:
    """Give a notice if a column that is about to be read as `numbers` may hold dates or codes."""
    values, written = numbers.values, column.cells
    if numbers.kind != "number" or numbers.unit or np.isnan(values).all():
        return
    low, high = np.nanmin(values), np.nanmax(values)
    padded = isinstance(written, TextCells) and written.words.str.contains(_ZERO_PADDED).any()
    ranges = _DATE_RANGES + [SERIAL_RANGE] * bool(_DATE_NAME.search(column.name))
    in_range = any(start <= low and high < stop for start, stop in ranges)
    if in_range and np.array_equal(np.isnan(digit_dates(values)), np.isnan(values)):
        kind, guess = "date", f"{low:.0f} could be a date"
    elif padded or (high > 1 and _CODE_NAME.search(column.name)):
        kind, guess = "category", "it could hold codes"
    else:
        return
    column.note(f"it is read as a number, but {guess}. If so, say {column.kind_option(kind)}.")
