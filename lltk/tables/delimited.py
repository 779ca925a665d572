"""CSV and TSV files, in whatever encoding and with whatever separator they were saved.

The file is read in blocks, so that its text is never in memory all at once. polars parses a block
that is strictly regular. Any other goes through the `csv` module, which can say what is wrong.
Neither will do alone: polars pads a short row without a word, and `csv` is eight times as slow.
The separator is the one that finds the user's column names. A sniffer does not know those, and is
misled by a title that holds commas.
"""

import codecs
import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from gzip import GzipFile
from io import BufferedReader, IncrementalNewlineDecoder
from itertools import chain, islice
from typing import Any, NamedTuple

import polars as pl

from lltk.core.errors import LltkError
from lltk.tables.sources import (
    HEADER_ROWS,
    MAX_CELL,
    MAX_LINE,
    Spreadsheet,
    count_filled,
    has_names,
)

BLOCK = 1 << 23
"""The bytes in a block."""
_UNCUT = 1 << 30  # or in a file whose lines do not end in the one byte \n, as in UTF-16
_SEPARATORS = "\t;|,"
_BINARY_SAMPLE, _MOST_CONTROLS = 1_000, 5  # more control characters in so many mean a binary file


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    """Bytes as text. They are Unicode if they can be, and otherwise in `encoding` or Western."""
    candidates = [json.detect_encoding(content), encoding or "windows-1252", "latin-1"]
    if candidates[0] == "utf-8" and content.isascii():  # which spares most runs a slow import
        return Decoded(content.decode(), "utf-8")
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=candidates)
    return Decoded(found.unicode_markup or "", found.original_encoding or "utf-8")


class CsvSource(Spreadsheet):
    """A text file whose header has the `wanted` names, if any row has them."""

    separator: str

    def __init__(
        self,
        label: str,
        file: BufferedReader | GzipFile,
        wanted: Collection[str],
        encoding: str | None,
    ) -> None:
        super().__init__(label)
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, TypeError):
            raise self.error(
                f"the encoding {encoding!r} is unknown. Try one like cp1251."
            ) from None
        self._file, self._encoding, self._lines = file, encoding, 0
        start = file.peek(4)
        size = BLOCK if b"\0" not in start[:4] and b"\n" in start else _UNCUT
        self._first = self._read_header(self._read(size).removeprefix("\ufeff"), wanted)

    def frames(self) -> Iterator[pl.DataFrame]:
        schema = dict.fromkeys(map(str, range(len(self.names))), pl.String)
        for text in chain([self._first], iter(lambda: self._read(BLOCK), "")):
            frame = self._parse_regular(text, schema)
            if frame is None:
                frame = pl.DataFrame(list(self._parse_rows(text)), schema, orient="row")
            yield frame

    def _read(self, size: int = 0) -> str:
        """Read this many bytes, and on to the end of their line."""
        content, rest = self._file.read(size), self._file.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise self.error(f"a line is longer than the limit of {MAX_LINE:,} characters.")
        text = self._decoded(content + rest) if content or rest else ""
        text = IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        self._lines += text.count("\n")
        return text + "\n" if text and not text.endswith("\n") else text

    def _decoded(self, content: bytes) -> str:
        text, encoding = decode(content, self._encoding)
        if encoding in ("utf-8", "utf-8-sig"):
            return text
        expected = self._encoding or json.detect_encoding(content)
        if not self._encoding and expected.startswith("utf-8"):
            self._refuse_mixture(content)
        elif not encoding.startswith("utf") and codecs.lookup(encoding) != codecs.lookup(expected):
            raise self.error(
                f"it is not {expected} text, or is damaged or cut off. "
                "Name its encoding with `encoding=`, or save it again as UTF-8."
            )
        if not self._encoding:
            self.note(
                f"it is not UTF-8, and is read as {encoding}. "
                "If its letters come out wrong, name its encoding with `encoding=`."
            )
        return text

    def _refuse_mixture(self, content: bytes) -> None:
        """Refuse a block that has lines of UTF-8 among the others, whose letters would be wrong."""
        if content.decode(errors="ignore").isascii():
            return
        first: dict[bool, int] = {}
        for number, line in enumerate(content.splitlines(), start=self._lines + 1):
            if not line.isascii():
                first.setdefault(line.decode(errors="ignore").encode() == line, number)
        if len(first) > 1:
            raise self.error(
                f"it mixes encodings: line {first[True]} is UTF-8, and line {first[False]} is not. "
                "Save all its parts as UTF-8. If none is, name its encoding with `encoding=`."
            )

    def _read_header(self, text: str, wanted: Collection[str]) -> str:
        """Find the separator and the header, and return the text below."""
        if len(re.findall(r"[\x01-\x08\x0e-\x19]", text[:_BINARY_SAMPLE])) > _MOST_CONTROLS:
            raise self.error("this is not a CSV, TSV, JSON, Parquet or xlsx file.")
        declared = re.match(r'"?sep=(.)"?\n', text)  # how a file tells Excel
        text = text[declared.end() - 1 :] if declared else text
        separators = declared[1] if declared else _SEPARATORS
        absent = [own for own in separators if own not in text]  # which all give the same rows
        heads = {own: _head(text, own) for own in separators if own not in absent[1:]}
        self.separator = max(
            heads, key=lambda separator: _separator_score(heads[separator][0], wanted)
        )
        head, ends = heads[self.separator]
        if not any(map(count_filled, head)):
            if not re.search(r"\w", text):
                raise self.error("it is empty.")
            raise self.error(
                f"it has no header in its first {HEADER_ROWS} lines, or one past the limit of "
                f"{MAX_CELL:,} characters in a cell."
            )
        index = self.take_header(head, wanted)
        body = head[index + 1 :]
        commas = re.search(r"\d,\d", " ".join(chain.from_iterable(body)))
        self.may_have_decimal_commas = self.separator == ";" or bool(commas)
        # Rows may lack the header's last, unnamed cells, or all end in a separator that it lacks.
        narrowest = max((j + 1 for j, name in enumerate(self.names) if name), default=0)
        usual = min((len(row) for row in body if count_filled(row) > 1), default=0)
        self._widths = range(narrowest, max(len(self.names), usual) + 1)
        return text.split("\n", ends[index])[-1]

    def _parse_regular(self, text: str, schema: dict[str, type[pl.String]]) -> pl.DataFrame | None:
        """The block's cells, if its quotes are in order and each line is as wide as the header."""
        bare, separator = text, self.separator
        if '"' in text:
            ends = rf"\x{{{ord(separator):x}}}\n"
            block = pl.Series([text])
            if not block.str.contains(rf'\A(?:(?:(?:"[^"]*")+|[^"{ends}]*)[{ends}])*\z').item():
                return None
            bare = block.str.replace_all(r'"[^"]*"', "").item()
        if not text or bare.count(separator) != (len(schema) - 1) * bare.count("\n"):
            return None
        # The first line keeps polars from taking the block for a compressed file or a blank start.
        lines = (separator.join(schema) + "\n" + text).encode()
        try:
            return pl.read_csv(lines, separator=separator, schema=schema)
        except (pl.exceptions.PolarsError, ValueError):
            return None

    def _parse_rows(self, text: str) -> Iterator[list[str]]:
        """The block's rows, each as wide as the header. A quoted cell may run on past the block."""
        reader = _reader(chain(_lines(text), iter(self._read, "")), self.separator, strict=True)
        lines, width, row, note = text.count("\n"), len(self.names), self.rows, None
        while reader.line_num < lines:
            try:
                cells = next(reader)
            except csv.Error as error:
                raise self.error(_describe_error(error), row=row) from None
            alone = len(cells) == 1 < self._widths.start
            if not count_filled(cells) or (alone and cells[0].startswith("#")):
                self.skip_line(row)
                continue
            if alone:  # a note, which may stand only below the table
                note = note or self._width_error(cells, row)
            elif note or len(cells) not in self._widths or count_filled(cells[width:]):
                raise note or self._width_error(cells, row)
            yield cells[:width] + [""] * (width - len(cells))
            row += 1

    def _width_error(self, cells: list[str], row: int) -> LltkError:
        fix = "The row may be cut off, or lack a separator."
        if len(cells) > len(self.names):
            fix = f"Put a cell that holds {self.separator!r} in double quotes."
        counts = f"the header has {len(self.names)} cells, and this row {len(cells)}"
        return self.error(f"{counts}. {fix}", row=row)


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n", text))


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
    padding = re.compile(rf'("[^"]*")(?: +(?={re.escape(separator)}|$))?')
    trimmed = (padding.sub(r"\1", line) if '" ' in line else line for line in lines)
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _head(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows with this separator, and the line on which each ends."""
    reader = _reader(_lines(text), separator, strict=False)
    rows, ends = [], []
    with suppress(csv.Error):  # reported later, when the row has a number
        for row in islice(reader, HEADER_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _separator_score(head: list[list[str]], wanted: Collection[str]) -> tuple[bool, int, int]:
    """Whether it finds the names, how many rows have its commonest width, and that width."""
    widths = Counter(len(row) for row in head if len(row) > 1)
    if len(wanted) == 1 and head and len(head[0]) == 1 and has_names(head[0], wanted):
        return True, -widths.total(), 1  # one column: the separator that splits fewest rows
    rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 0))
    return any(has_names(row, wanted) for row in head), rows, width


def _describe_error(error: csv.Error) -> str:
    quote = 'a cell opens with " and does not end with it. Close it, and write "" for one inside.'
    if "field limit" in str(error):
        return f"a cell is longer than the limit of {MAX_CELL:,} characters, or {quote}"
    return quote
