"""Collect each column's cells as they arrive, in as little memory as their numbers take.

Plain numbers are converted at once. Any other column is kept as its distinct words and an index
for each row, so that it can be judged as a whole, and each word is parsed only once.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.tables import limits
from lltk.tables.notations import COMMA, POINT, in_days
from lltk.tables.sheets import Sheet
from lltk.tables.table import Indices, Mask
from lltk.tables.words import as_names, distinct, gaps, tidied

_SLICE = 1 << 19  # the cells that are converted at once
# A decimal mark that cannot be a thousands separator, as the one in 1.234 could.
_PROOF = r"(?-u)^[+-]?(0?{0}\d|\d{{4,}}{0}|\d+{0}(\d{{1,2}}|\d{{4,}}|\d*[eE][+-]?\d+)$)"
_NOT_WHOLE = r"(?-u)[.,]\d|^[+-]?0\d|\d{16}"  # or not spelt the same again, once it is a number


@attrs.define(eq=False)
class Numbers:
    """A column's values, with NaN for a gap. `notation` names how it is known to be written."""

    values: Array
    kind: Literal["number", "date"] = "number"
    notation: str = ""
    unit: str | None = ""


@attrs.define(eq=False)
class Words:
    """A column's tidy words, and the index of each row's word. A word may be listed twice.

    `declared` says that a dataframe gave the column the type of a category.
    """

    words: pl.Series
    codes: Indices
    declared: bool = False

    @cached_property
    def gaps(self) -> Mask:
        """Which words say that a value is missing."""
        return gaps(self.words)

    def first_row(self, chosen: Mask) -> int:
        """The first row that holds one of the chosen words."""
        return int(np.argmax(chosen[self.codes]))

    def at(self, row: int) -> str:
        return str(self.words[int(self.codes[row])])

    def merged(self) -> Words:
        """The same column, with each word listed once, in order of first appearance."""
        words, codes = distinct(self.words)
        return Words(words, codes[self.codes], self.declared)


def gather(
    sheet: Sheet, columns: Sequence[int], text: Collection[int]
) -> dict[int, Numbers | Words]:
    """Read these columns of a sheet. Those in `text` stay words even if they look like numbers."""
    gatherers = {j: _Gatherer(sheet, j, as_text=j in text) for j in columns}
    for block in sheet.blocks(columns):
        for j, cells in block.items():
            gatherers[j].add(cells)
    return {j: gatherers.pop(j).whole() for j in columns}


class _Gatherer:
    def __init__(self, sheet: Sheet, column: int, *, as_text: bool) -> None:
        self.sheet, self.column, self.as_text = sheet, column, as_text
        self.dtype: pl.DataType = pl.Null()
        self.mark = ""  # the decimal mark, once a cell has proved it
        self.numbers = array("d")  # these grow in place, unlike NumPy's arrays
        self.codes = array("I")
        self.words = pl.Series(dtype=pl.String)

    def add(self, cells: pl.Series) -> None:
        self.dtype = cells.dtype
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            kind = cells.dtype.base_type()
            raise self.sheet.error(f"its cells are of type {kind}. Drop the column.", self.column)
        for start in range(0, len(cells), _SLICE):
            some = cells.slice(start, _SLICE)
            numbers = None if self.as_text else self._plain(some)
            if numbers is None:
                self._spell_numbers()
                self._add_words(some)
            else:
                self.numbers.frombytes(numbers.to_numpy().tobytes())

    def whole(self) -> Numbers | Words:
        if self.as_text:
            declared = isinstance(self.dtype, pl.Categorical | pl.Enum)
            return Words(self.words, np.frombuffer(self.codes, np.uintc), declared)
        values = np.frombuffer(self.numbers)
        if self.dtype in (pl.Date, pl.Datetime):
            return Numbers(values, "date")
        if self.dtype == pl.Duration:
            return Numbers(values, unit=None)
        return Numbers(values, notation={".": POINT.name, ",": COMMA.name, "": ""}[self.mark])

    def _plain(self, cells: pl.Series) -> pl.Series | None:
        """The cells as numbers, if there can be no doubt of that."""
        dtype = cells.dtype
        if dtype == pl.String:
            return self._parsed(cells)
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            whole = cells.dt.total_microseconds() if dtype == pl.Duration else cells.dt.epoch("us")
            return in_days(whole)
        if dtype in (pl.Float32, pl.Decimal):  # as the decimal that a text file would hold
            return cells.cast(pl.String).cast(pl.Float64)
        return cells.cast(pl.Float64) if dtype.is_numeric() or dtype == pl.Null else None

    def _parsed(self, cells: pl.Series) -> pl.Series | None:
        mark = self.mark
        if not mark and cells.str.contains(_NOT_WHOLE).any():
            proofs = (m for m in ".," if cells.str.contains(_PROOF.format(f"[{m}]")).any())
            mark = next(proofs, "")
            if not mark and not self.sheet.may_have_decimal_commas:
                mark = "." if cells.str.contains(".", literal=True).any() else ""
            if not mark:
                return None
        if mark == ",":  # swapped, so that a point is no longer part of a number
            cells = cells.str.replace_many({",": ".", ".": ","})
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            cells = cells.str.strip_chars()
            numbers = cells.cast(pl.Float64, strict=False)
            if not gaps(cells.filter(numbers.is_null()).unique().fill_null("")).all():
                return None
        self.mark = mark
        return numbers

    def _spell_numbers(self) -> None:
        """Turn the numbers so far into words, since the column has proved to hold more."""
        self.as_text = True
        numbers, self.numbers = np.frombuffer(self.numbers), array("d")
        for start in range(0, len(numbers), _SLICE):
            text = as_names(tidied(pl.Series(numbers[start : start + _SLICE], nan_to_null=True)))
            self._add_words(text.str.replace(".", self.mark or ".", literal=True))

    def _add_words(self, cells: pl.Series) -> None:
        words, codes = distinct(cells.fill_nan(None) if cells.dtype.is_float() else cells)
        lengths = words.str.len_chars().to_numpy()
        if lengths.max() > limits.CELL:
            raise self.sheet.error(
                f"the cell has {lengths.max():,} characters. The limit is {limits.CELL:,}.",
                self.column,
                len(self.codes) + int(np.argmax(codes == lengths.argmax())),
            )
        self.codes.frombytes((codes.astype(np.uintc) + len(self.words)).tobytes())
        self.words.append(tidied(words))
