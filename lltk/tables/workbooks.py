"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence

import fastexcel
import polars as pl

from lltk.tables.sources import (
    HEADER_ROWS,
    MAX_SHEET,
    Spreadsheet,
    count_filled,
    find_header,
    has_names,
)
from lltk.tables.words import quoted

_SPAN = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')
_HEAD_BYTES, _BODY_BYTES = 1 << 12, 1 << 26  # how much of a sheet's XML is searched for each


class ExcelSource(Spreadsheet):
    """The first visible sheet that has the `wanted` columns, or else the first with any cell."""

    def __init__(self, label: str, content: bytes, wanted: Collection[str]) -> None:
        super().__init__(label)
        if _too_large(content):
            raise self.error(
                f"a sheet spans more than the limit of {MAX_SHEET:,} cells. "
                "Delete any stray cell far from the table, or save the table as CSV."
            )
        book = fastexcel.read_excel(content)
        texts = {name: _load(book, name, "string") for name in book.sheet_names}
        heads = {name: text.head(HEADER_ROWS).fill_null("").rows() for name, text in texts.items()}
        names = [name for name, head in heads.items() if any(map(count_filled, head))]
        if not names:
            raise self.error("it is empty.")
        name = max(names, key=lambda name: any(has_names(row, wanted) for row in heads[name]))
        if len(names) > 1:
            self.note(f"of its {len(names)} sheets, only {quoted(name)} is read.")
        index = find_header(heads[name], wanted)
        self.take_header(heads[name], index)
        columns = map(_exact, texts[name], _load(book, name, "float"))
        self._body = pl.DataFrame(list(columns))[index + 1 :]

    def frames(self) -> Iterator[pl.DataFrame]:
        yield self._body

    def blocks(self, columns: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        for block in super().blocks(columns):
            yield {j: _typed(cells) for j, cells in block.items()}


def _load(book: fastexcel.ExcelReader, name: str, kind: fastexcel.DType) -> pl.DataFrame:
    """A sheet's cells from its first row on, or none if it is hidden."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
    return pl.DataFrame(sheet) if sheet.visible == "visible" and sheet.width else pl.DataFrame()


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number when it spells it, so those are spelt again."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers, unless some cell is spelt as only text can be, like 007 or 1.10."""
    as_stored = r"^(-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?(e[+-]?[0-9]+)?)?$"
    return cells.cast(pl.Float64, strict=False) if cells.str.contains(as_stored).all() else cells


def _too_large(content: bytes) -> bool:
    """Whether a sheet spans more cells than the limit, found without loading it.

    fastexcel knows a sheet's size only once it has allocated every cell, so this reads the XML.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as xml:
                start = xml.read(_HEAD_BYTES)
                # The declared span is quick to read, but counts cells that are only formatted.
                if _area(_SPAN.findall(start)) > MAX_SHEET and (
                    _area(_FILLED_CELL.findall(start + xml.read(_BODY_BYTES))) > MAX_SHEET
                ):
                    return True
    return False


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    """The cells from A1 to the furthest of these columns and rows."""
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"")
    width = sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))
    )
    return width * max((int(row) for _, row in cells), default=0)
