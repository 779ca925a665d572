"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence

import fastexcel
import polars as pl

from lltk.tables.sources import (
    HEADER_ROWS,
    MAX_SHEET,
    Spreadsheet,
    count_filled,
    has_names,
)
from lltk.tables.words import quoted

_XML, _STYLES = re.compile(r".*\.(xml|rels)"), re.compile(r"xl/styles\.xml")
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
# fastexcel spells a time or a duration as a date, counted from 1899 or 1904.
_EARLY = r"^(18\d\d|19[0-3]\d)-\d\d-\d\d \d\d:"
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
        try:
            texts = _sheets(content)
        except fastexcel.CalamineError:  # it knows only the seven oldest kinds of error cell
            texts = _sheets(content := _rewritten(content, _SHEET, _with_plain_errors))
        heads = {name: text.head(HEADER_ROWS).fill_null("").rows() for name, text in texts.items()}
        names = [name for name, head in heads.items() if any(map(count_filled, head))]
        if not names:
            raise self.error("it is empty.")
        name = max(names, key=lambda name: any(has_names(row, wanted) for row in heads[name]))
        if len(names) > 1:
            self.note(f"of its {len(names)} sheets, only {quoted(name)} is read.")
        columns = list(map(_exact, texts[name], _load(content, name, "float")))
        if any(cells.str.contains(_EARLY).any() for cells in columns):
            unformatted = _rewritten(content, _STYLES, _without_time_formats)
            columns = list(map(_with_times, columns, _load(unformatted, name, "float")))
        index = self.take_header(heads[name], wanted)
        self._body = pl.DataFrame(columns)[index + 1 :]

    def frames(self) -> Iterator[pl.DataFrame]:
        yield self._body

    def blocks(self, columns: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        for block in super().blocks(columns):
            yield {j: _typed(cells) for j, cells in block.items()}


def _sheets(content: bytes) -> dict[str, pl.DataFrame]:
    names = fastexcel.read_excel(content).sheet_names
    return {name: _load(content, name, "string") for name in names}


def _load(content: bytes, name: str, kind: fastexcel.DType) -> pl.DataFrame:
    """A sheet's cells from its first row on, or none if it is hidden."""
    sheet = fastexcel.read_excel(content).load_sheet(
        name, header_row=None, skip_rows=0, dtypes=kind
    )
    return pl.DataFrame(sheet) if sheet.visible == "visible" and sheet.width else pl.DataFrame()


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number when it spells it, so those are spelt again."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _with_times(text: pl.Series, days: pl.Series) -> pl.Series:
    """Spell as hours, minutes and seconds each early date that was only formatted as a time."""
    whole = (days.abs() * 86_400_000).round().cast(pl.Int64, strict=False)  # in milliseconds
    parts = whole // 3_600_000, whole // 60_000 % 60, whole // 1_000 % 60, whole % 1_000
    padded = (
        part.cast(pl.String).str.zfill(n) for part, n in zip(parts, (2, 2, 2, 3), strict=True)
    )
    sign = pl.when(days < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    times = pl.select(
        pl.format("{}{}:{}:{}.{}", sign, *padded).str.strip_suffix(".000")
    ).to_series()
    is_time = text.str.contains(_EARLY).fill_null(False) & days.is_not_null()
    return times.zip_with(is_time, text).alias(text.name)


def _rewritten(content: bytes, parts: re.Pattern[str], edit: Callable[[bytes], bytes]) -> bytes:
    """The workbook, with the XML of these parts edited."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        for name in filter(_XML.fullmatch, old.namelist()):
            new.writestr(name, edit(old.read(name)) if parts.fullmatch(name) else old.read(name))
    return result.getvalue()


def _with_plain_errors(sheet: bytes) -> bytes:
    return re.sub(rb"(<(?:\w+:)?v>)#[A-Z_]+!?<", rb"\1#N/A<", sheet)


def _without_time_formats(styles: bytes) -> bytes:
    """The styles, with a format for plain numbers in place of each that shows no date."""

    def plain(found: re.Match[bytes]) -> bytes:
        shown = re.sub(rb"\[(?![hms]+\])[^]]*\]|&quot;.*?&quot;", b"", found[1].lower())
        is_time = re.search(rb"[hs]|\[m", shown) and b"y" not in shown
        return b'formatCode="0"' if is_time else found[0]

    styles = re.sub(rb'formatCode="([^"]*)"', plain, styles)
    return re.sub(rb'numFmtId="(18|19|20|21|45|46|47)"', b'numFmtId="0"', styles)


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers, unless some cell is spelt as only text can be, like 007 or 1.10."""
    as_stored = r"^(-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?(e[+-]?[0-9]+)?)?$"
    return cells.cast(pl.Float64, strict=False) if cells.str.contains(as_stored).all() else cells


def _too_large(content: bytes) -> bool:
    """Whether a sheet spans more cells than the limit, found without loading it.

    fastexcel knows a sheet's size only once it has allocated every cell, so this reads the XML.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in filter(_SHEET.fullmatch, archive.namelist()):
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
