"""The base classes of files and dataframes: named columns, and messages that point at a cell."""

import gzip
import re
import zlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from zipfile import BadZipFile

import numpy as np
import polars as pl
from fastexcel import FastExcelError
from polars.exceptions import PanicException, PolarsError

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest
from lltk.tables.table import Indices
from lltk.tables.words import MISSING, clean_text, name_key, quoted

# The largest table that lltk reads. Past any of these, it refuses before it learns anything.
MAX_COLUMNS = 2_000
MAX_CATEGORIES = 100_000  # in one column
MAX_FEATURES = 5_000  # counting each indicator of a category as one
MAX_CELL = 100_000  # characters
MAX_LINE = 10_000_000  # characters, in a text file
MAX_SHEET = 50_000_000  # cells in the rectangle that a worksheet spans, all held in memory

HEADER_ROWS = 100  # the header is looked for in this many rows
_FOOTER_ROWS = 10  # the most totals and notes that may follow a table
_HEADER_FILL = 2 / 3  # a header has more than this share of the cells of the fullest row
_BLANK = " \t\xa0\x00\x1a-"  # a row of nothing else is blank, or a rule
_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")  # what pandas calls a saved index
_NUMERIC = re.compile(r"\W*\d[\d\WeETZ]*")  # a number, a date or a time
_BAD_ARCHIVE = (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)


class Source(ABC):
    """A file or a dataframe. `names` has its header, with "" for a column that has no name."""

    separator: str | None = None
    may_have_decimal_commas = True
    is_whole = True  # and not a sample or a part of a large table
    whole: Sequence[pl.LazyFrame] = ()  # in a sample, all the rows in parts
    may_end_in_notes = True  # not where a row may well be one text, with nothing beside it

    def __init__(self, label: str) -> None:
        self.label = label
        self.names: list[str] = []
        self.notices: list[str] = []
        self.kept: Indices | None = None  # once rows are left out, the index of each other row

    @abstractmethod
    def blocks(self, columns: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        """The cells of these columns, by position, a block at a time. Rows keep their order."""

    def cells(self) -> pl.DataFrame:
        """Every cell, under its column's title. A column with no name and no cells is left out."""
        blocks = list(self.blocks(range(len(self.names))))
        columns = (
            pl.concat([block[j] for block in blocks if j in block] or [pl.Series(dtype=pl.String)])
            for j in range(len(self.names))
        )
        return pl.DataFrame(
            cells.alias(self.title(j))
            for j, cells in enumerate(columns)
            if self.names[j] or (cells.cast(pl.String) != "").any()
        )

    def utc_offsets(self, column: int) -> Array | None:
        """How far each cell's local time is ahead of UTC, in days, if the column has a zone."""
        return None

    def zone(self, column: int) -> str | None:
        """The name of the time zone in a column's type, if it has one with a name."""
        return None

    def name_columns(self, header: Sequence[str | None]) -> None:
        if len(header) > MAX_COLUMNS:
            raise self.error(f"it has {len(header):,} columns. The limit is {MAX_COLUMNS:,}.")
        names = (" ".join(name.split()) for name in clean_text(pl.Series(header, dtype=pl.String)))
        self.names = ["" if _UNNAMED.fullmatch(name) else name for name in names]
        for name, count in Counter(self.names).items():
            if name and count > 1:
                raise self.error(f"{count} columns are named {quoted(name)}. Rename all but one.")

    def find(self, name: str) -> int | None:
        """The column of this name, or else the only one that differs by case or spacing."""
        if name and name in self.names:
            return self.names.index(name)
        wanted = name_key(name)
        matches = [j for j, ours in enumerate(self.names) if ours and name_key(ours) == wanted]
        if len(matches) > 1:
            both = " or ".join(quoted(self.names[j]) for j in matches)
            raise self.error(f"the column {quoted(name)} could be {both}. Rename one of them.")
        return matches[0] if matches else None

    def require(self, name: str, why: str = "") -> int:
        if (index := self.find(name)) is None:
            nearest = suggest(name, filter(None, self.names))
            raise self.error(f"there is no column {quoted(name)}{why}. {nearest}")
        return index

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def line(self, row: int) -> int | None:
        """The number that a spreadsheet shows beside a data row."""
        return None

    def locate(self, row: int) -> str:
        """Where a data row is, in words."""
        line = self.line(row)
        return f"{self.label}, row {row + 1}" + (f" (line {line})" if line else "")

    def error(self, message: str, column: int | None = None, row: int | None = None) -> LltkError:
        """An error that names the file, and the `column` and `row` if given. Both count from 0."""
        parts = [self.label]
        if row is not None:
            parts = [self.locate(row if self.kept is None else int(self.kept[row]))]
        if column is not None:
            parts.append(f"column {quoted(name) if (name := self.names[column]) else column + 1}")
        return LltkError(f"{', '.join(parts)}: {message}")

    def note(self, message: str, column: int | None = None, row: int | None = None) -> None:
        """Add a notice, worded as `error` would word it, unless it is there already."""
        if (notice := str(self.error(message, column, row))) not in self.notices:
            self.notices.append(notice)


class Spreadsheet(Source):
    """A CSV file or a worksheet, which may have titles above, blank rows and totals below."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.rows = 0  # the data rows so far
        self._above = 0  # the lines down to the header
        self._blanks: list[int] = []  # for each blank line, the data rows before it

    @abstractmethod
    def frames(self) -> Iterator[pl.DataFrame]:
        """The lines under the header as text, some at a time."""

    def take_header(self, head: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
        """Name the columns after one of the first rows. Return the index of the last above data."""
        index = find_header(head, wanted)
        self.name_columns(head[index])
        if any(count_filled(row) for row in head[:index]):
            self.note(f"the header is on line {index + 1}. What stands above it is left out.")
        if _begins_with_units(head[index + 1 :]):
            index += 1
            self.note(f"line {index + 1} is left out as a row of units or descriptions.")
        self._above = index + 1
        return index

    def skip_line(self, row: int) -> None:
        """Count a line that `frames` leaves out before this data row."""
        self._blanks.append(row)

    def line(self, row: int) -> int:
        return self._above + row + 1 + bisect_right(self._blanks, row)

    def blocks(self, columns: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        frames = filter(len, map(self._without_blanks, self.frames()))
        for frame, following in pairwise(chain(frames, [None])):
            assert frame is not None
            cells = (self._without_footer(frame) if following is None else frame).get_columns()
            yield {j: cells[j] for j in columns}

    def _without_blanks(self, frame: pl.DataFrame) -> pl.DataFrame:
        blank = np.arange(len(frame))
        for cells in frame.iter_columns():
            rest = cells.gather(blank) if len(blank) < len(frame) else cells
            blank = blank[(rest.str.strip_chars(_BLANK).fill_null("") == "").to_numpy()]
            if not len(blank):
                break
        self._blanks += (self.rows + blank - np.arange(len(blank))).tolist()
        self.rows += len(frame) - len(blank)
        return frame[np.delete(np.arange(len(frame)), blank)] if len(blank) else frame

    def _without_footer(self, frame: pl.DataFrame) -> pl.DataFrame:
        for _ in range(min(_FOOTER_ROWS, self.rows - 1, len(frame))):
            if not (text := _footer(frame, self.may_end_in_notes)):
                break
            frame, self.rows = frame[:-1], self.rows - 1
            self.note(
                f"line {self.line(self.rows)}, {quoted(text)}, is left out as a total or a note."
            )
        return frame


@contextmanager
def unharmed(label: str) -> Iterator[None]:
    """Turn a failure to read a file into an error that names it."""
    try:
        yield
    except (PolarsError, PanicException, *_BAD_ARCHIVE) as error:
        raise LltkError(f"{label}: it is damaged or cut off ({_first_line(error)}).") from error
    except FastExcelError as error:
        raise LltkError(
            f"{label}: it cannot be read as an xlsx workbook ({_first_line(error)})."
        ) from error
    except OSError as error:
        hint = " A table must be a local file." if "://" in label else ""
        raise LltkError(f"Cannot read {label}: {error.strerror or error}.{hint}") from None


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def count_filled(row: Sequence[str]) -> int:
    """The number of cells that are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def has_names(row: Sequence[str], names: Collection[str]) -> bool:
    """Whether there are names to look for, and this row has them all."""
    return bool(names) and set(map(name_key, names)) <= set(map(name_key, row))


def find_header(head: Sequence[Sequence[str]], names: Collection[str]) -> int:
    """The first row that has these names, or else the first that is about as full as any."""
    for index, row in enumerate(head):
        if has_names(row, names):
            return index
    counts = [count_filled(row) + (count_filled(row) > 1 and not row[0].strip()) for row in head]
    return next(index for index, count in enumerate(counts) if count > _HEADER_FILL * max(counts))


def _begins_with_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first of these rows has no number, and words above columns of numbers.

    One such word beside a filled cell of text is more likely a slip in a row of data.
    """
    words = others = 0
    for first, *rest in zip(*filter(count_filled, rows), strict=False):
        below = [cell for cell in rest if cell.strip().lower() not in MISSING]
        if _NUMERIC.fullmatch(first):
            return False
        if first.strip().lower() in MISSING:
            continue
        if first in below:
            return False
        if len(below) > 1 and all(map(_NUMERIC.fullmatch, below)):
            words += 1
        elif not first.strip().startswith(("(", "[")):
            others += 1
    return bool(rows and count_filled(rows[0])) and words > bool(others)


def _footer(frame: pl.DataFrame, notes: bool) -> str | None:
    """The last row's text, if no other row has it, and it stands alone or announces a total."""
    cells = {j: cell.strip() for j, cell in enumerate(frame.row(-1)) if cell and cell.strip()}
    (j, text), *others = cells.items() or [(0, "")]
    if others:
        is_footer = _TOTAL.fullmatch(text) and not any(_has_word(cell) for _, cell in others)
    else:
        is_footer = notes and frame.width > 2 and (_has_word(text) or not re.search(r"\d", text))
    return text if is_footer and (frame.to_series(j).str.strip_chars() == text).sum() == 1 else None


def _has_word(text: str) -> bool:
    return bool(re.search(r"[^\W\d_]{2}", text))
