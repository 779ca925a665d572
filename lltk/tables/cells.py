"""Collect each column's cells as they arrive, in as little memory as their numbers take.

Plain numbers are converted at once. Any other column is dictionary-encoded, as its distinct words
and an index for each row, so that it can be judged as a whole and each word is parsed only once.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Literal

import attrs
import numpy as np
import polars as pl
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.schemas import Column
from lltk.tables.notations import COMMA, any_has, cast_numbers, in_days, proven_notation
from lltk.tables.sources import MAX_CELL, Source
from lltk.tables.table import Indices, Mask, Role
from lltk.tables.words import canonical_text, clean_text, distinct, is_missing, quoted

_OPAQUE = (pl.Binary, pl.Object, pl.Duration)
_SLICE = 1 << 19  # the cells that are converted at once
_NOT_WHOLE = r"(?-u)[.,]\d|^[+-]?0\d|\d{16}"  # or would be spelt otherwise once it is a number


@attrs.define(eq=False)
class NumberCells:
    """A column's values, with NaN for a missing one. The other fields are as in `Column`."""

    values: Array
    kind: Literal["number", "date"] = "number"
    notation: str = ""
    unit: str | None = ""

    def filled_rows(self) -> Mask:
        return ~np.isnan(self.values)

    def take(self, rows: Mask) -> NumberCells:
        return attrs.evolve(self, values=self.values[rows])


@attrs.define(eq=False)
class VectorCells(NumberCells):
    """A column's `vectors`, of shape (rows, size). Each row's value is its greatest coordinate."""

    vectors: NDArray[np.floating[Any]] = attrs.field(kw_only=True)

    def take(self, rows: Mask) -> VectorCells:
        return attrs.evolve(self, values=self.values[rows], vectors=self.vectors[rows])


@attrs.define(eq=False)
class TextCells:
    """A column's words, and for each row the index of its word. A word may be listed twice.

    `categorical` says that a dataframe gave the column a categorical type.
    """

    words: pl.Series
    codes: Indices
    categorical: bool = False

    @cached_property
    def missing(self) -> Mask:
        """Which words stand for a missing value."""
        return is_missing(self.words)

    def filled_rows(self) -> Mask:
        return ~self.missing[self.codes]

    def take(self, rows: Mask) -> TextCells:
        """These rows, with only the words that they use, in order of first appearance."""
        first, codes = renumbered(kept := self.codes[rows])
        return TextCells(self.words.gather(kept[first]), codes, self.categorical)

    def deduplicated(self) -> TextCells:
        """The same column, with each word listed once, in order of first appearance."""
        words, codes = distinct(self.words)
        same = len(words) == len(self.words)
        return TextCells(words, self.codes if same else codes[self.codes], self.categorical)


def renumbered(codes: Indices) -> tuple[Indices, Indices]:
    """Number the codes by first appearance. Returns each one's first row, and each row's number."""
    numbers = distinct(series := pl.Series(codes))[1]
    return series.arg_unique().to_numpy(), numbers


@attrs.define(eq=False)
class RawColumn:
    """One column of a source, while it is being read.

    Attributes
    ----------
    expected
        The column as the first table had it, or else as the user declared it.
    declared
        Whether `expected` comes from the user.
    description
        How the column was read, for its `Reading`.
    utc_offsets
        For times that name their zone, how far each is ahead of UTC, in days.
    """

    source: Source
    index: int
    name: str
    role: Role | None = None
    expected: Column | None = None
    declared: bool = False
    cells: NumberCells | TextCells = attrs.field(init=False)
    description: str = ""
    utc_offsets: Array | None = None

    @property
    def text(self) -> TextCells:
        """The cells of a column that is known to hold text."""
        assert isinstance(self.cells, TextCells)
        return self.cells

    def first(self, rows: Mask) -> Cell:
        """The cell in the first of these rows."""
        row, cells = int(rows.argmax()), self.cells
        if isinstance(cells, NumberCells):
            return Cell(self, row, f"{cells.values[row]:.15g}")
        return Cell(self, row, cells.words[int(cells.codes[row])])

    def first_with(self, words: Mask) -> Cell:
        """The first cell that holds one of these words."""
        return self.first(words[self.text.codes])

    def error(self, message: str) -> LltkError:
        return self.source.error(message, self.index)

    def note(self, message: str) -> None:
        self.source.note(message, self.index)

    def kind_option(self, kind: str) -> str:
        """The option that gives the column this kind, as a message shows it."""
        return f"`kinds={ {self.name: kind} }`"


@attrs.frozen
class Cell:
    """The cell that an error or a notice is about. It prints as its text, in quotes."""

    column: RawColumn
    row: int
    text: str

    def __str__(self) -> str:
        return quoted(self.text)

    def error(self, message: str) -> LltkError:
        return self.column.source.error(message, self.column.index, self.row)

    def note(self, message: str) -> None:
        self.column.source.note(message, self.column.index, self.row)


def collect(
    source: Source,
    columns: Sequence[RawColumn],
    text: Collection[RawColumn],
    spare: Sequence[RawColumn] = (),
) -> list[pl.Series]:
    """Read the cells of these columns. Those in `text` stay text even if they look like numbers.

    The `spare` columns are returned as they are written, unless their cells cannot be text.
    """
    collectors = {column.index: _CellBuffer(column, column in text) for column in columns}
    written: dict[int, list[pl.Series]] = {column.index: [] for column in spare}
    for block in source.blocks(list({**collectors, **written})):
        for j, cells in block.items():
            if j in collectors:
                collectors[j].add(cells)
            if j in written and not (cells.dtype.is_nested() or cells.dtype in _OPAQUE):
                written[j].append(cells)
    for column in columns:
        column.cells = collectors.pop(column.index).finish()
    return [pl.concat(own).alias(source.names[j]) for j, own in written.items() if own]


class _CellBuffer:
    """Holds a column as numbers until a cell shows that it is text."""

    def __init__(self, column: RawColumn, is_text: bool) -> None:
        self.column, self.is_text = column, is_text
        self.dtype: pl.DataType = pl.Null()
        self.notation = ""  # of the decimal mark, once a cell has proved it
        self.numbers, self.codes = array("d"), array("I")  # unlike NumPy's, these grow in place
        self.words = pl.Series(dtype=pl.String)
        self.whole: NumberCells | None = None

    def add(self, block: pl.Series) -> None:
        self.dtype = dtype = block.dtype
        numeric = isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
        if numeric and self.column.role == "feature":  # a typed column comes in one block
            self.whole = self._as_vectors(block)
            return
        if dtype == pl.Float64 and self.column.role == "feature" and not self.is_text:
            self.whole = NumberCells(block.to_numpy())  # not copied until it joins the matrix
            return
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise self.column.error(f"its cells are of type {dtype.base_type()}. Drop the column.")
        size = max(1, len(block)) if self.is_text else _SLICE  # each slice lists its words anew
        for start in range(0, len(block), size):
            cells = block.slice(start, size)
            if not self.is_text and (numbers := self._as_numbers(cells)) is not None:
                self.numbers.frombytes(numbers.to_numpy().view(np.uint8).data)
            else:
                self._switch_to_text()
                self._add_text(cells)

    def finish(self) -> NumberCells | TextCells:
        if self.whole:
            return self.whole
        if self.is_text:
            categorical = isinstance(self.dtype, pl.Categorical | pl.Enum)
            return TextCells(self.words, np.frombuffer(self.codes, np.uintc), categorical)
        values, unit = np.frombuffer(self.numbers), None if self.dtype == pl.Duration else ""
        is_date = self.dtype in (pl.Date, pl.Datetime)
        return NumberCells(values, "date" if is_date else "number", self.notation, unit)

    def _as_vectors(self, cells: pl.Series) -> VectorCells:
        """Lists or arrays of one length. A null or empty one is missing."""
        lengths = cells.list.len() if cells.dtype == pl.List else cells.arr.len()
        sizes = lengths.fill_null(0).to_numpy()
        size = int(np.bincount(sizes[sizes > 0], minlength=2)[1:].argmax()) + 1
        if (odd := (sizes != size) & (sizes > 0)).any():
            message = f"the vector has {sizes[odd][0]:,} numbers, and others have {size:,}."
            raise Cell(self.column, int(odd.argmax()), "").error(message)
        flat = cells.filter(sizes > 0).explode()
        flat = flat if flat.dtype == pl.Float32 else flat.cast(pl.Float64)
        vectors = filled = flat.to_numpy()[: sizes.sum()].reshape(-1, size)
        if len(filled) < len(cells):
            vectors = np.full((len(cells), size), np.nan, filled.dtype)
            vectors[sizes > 0] = filled
        return VectorCells(np.fmax.reduce(vectors, axis=1).astype(np.float64), vectors=vectors)

    def _as_numbers(self, cells: pl.Series) -> pl.Series | None:
        """The cells as numbers, or None if there is any doubt of that."""
        dtype = cells.dtype
        if dtype == pl.String:
            return self._plain_numbers(cells)
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            whole = cells.dt.total_microseconds() if dtype == pl.Duration else cells.dt.epoch("us")
            return in_days(whole)
        if dtype in (pl.Float32, pl.Decimal):  # as the decimal that a text file would hold
            return cells.cast(pl.String).cast(pl.Float64)
        return cells.cast(pl.Float64) if dtype.is_numeric() or dtype == pl.Null else None

    def _plain_numbers(self, cells: pl.Series) -> pl.Series | None:
        notation = self.notation
        if not notation and any_has(cells, _NOT_WHOLE):
            notation = proven_notation(cells, self.column.source.may_have_decimal_commas)
            if not notation:
                return None
        numbers = cast_numbers(cells, notation)
        if numbers.null_count() > cells.null_count():
            cells = cells.str.strip_chars()
            numbers = cast_numbers(cells, notation)
            if not is_missing(cells.filter(numbers.is_null()).unique().fill_null("")).all():
                return None
        self.notation = notation
        return numbers

    def _switch_to_text(self) -> None:
        """Spell out the numbers so far, since the column has proved to hold text."""
        numbers, self.numbers, self.is_text = np.frombuffer(self.numbers), array("d"), True
        for start in range(0, len(numbers), _SLICE):
            text = canonical_text(
                clean_text(pl.Series(numbers[start : start + _SLICE], nan_to_null=True))
            )
            self._add_text(text.str.replace(r"\.", ",") if self.notation == COMMA.name else text)

    def _add_text(self, cells: pl.Series) -> None:
        words, codes = distinct(cells.fill_nan(None) if cells.dtype.is_float() else cells)
        lengths = words.str.len_chars().to_numpy()
        if lengths.max() > MAX_CELL:
            row = len(self.codes) + int(np.argmax(codes == lengths.argmax()))
            message = f"the cell has {lengths.max():,} characters. The limit is {MAX_CELL:,}."
            raise Cell(self.column, row, "").error(message)
        self.codes.frombytes((codes.astype(np.uintc) + len(self.words)).tobytes())
        self.words.append(clean_text(words))
