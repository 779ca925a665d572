"""Open a dataframe or local files. A file's format is detected from its content, not its name."""

import gzip
import io
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from lltk.core.errors import LltkError
from lltk.core.tasks import is_frame
from lltk.tables.delimited import CsvSource, decode
from lltk.tables.files import PARQUET, ParquetFiles, are_many
from lltk.tables.frames import FrameSource, JsonSource, ParquetSource
from lltk.tables.sources import Source, unharmed
from lltk.tables.workbooks import ExcelSource

_ZIP, _GZIP, _XLS = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_JSON = re.compile(r'\s*(\[\s*\{|\[\s*\]\s*$|\{\s*"[^"]*"\s*:)')


@contextmanager
def open_source(
    source: object, wanted: Collection[str] = (), encoding: str | None = None
) -> Iterator[Source]:
    """Open a path or a dataframe. The `wanted` column names help to find the header."""
    if isinstance(source, Source):
        with unharmed(source.label):
            yield source
        return
    if isinstance(source, pl.LazyFrame) or is_frame(source):
        yield FrameSource(source, wanted)
        return
    if not isinstance(source, str | os.PathLike):
        raise LltkError(f"A table is a file's path or a dataframe, not {type(source).__name__}.")
    label = os.fsdecode(source)
    if are_many(source) and (files := ParquetFiles.open(source)):
        with unharmed(label):
            yield files.source()
        return
    with unharmed(label), Path(os.path.expanduser(label)).open("rb") as file:  # noqa: PTH111 (never raises)
        yield _open_file(label, file, wanted, encoding)


def _open_file(
    label: str, file: io.BufferedReader, wanted: Collection[str], encoding: str | None
) -> Source:
    start = file.peek(4)
    if start.startswith(PARQUET) or label.lower().endswith(".parquet"):
        whole = file if file.seekable() else io.BytesIO(file.read())
        return ParquetSource(label, pl.scan_parquet(whole))
    if start.startswith(_ZIP):
        return ExcelSource(label, file.read(), wanted)
    if start.startswith(_XLS):
        fix = "Save it as plain xlsx."
        raise LltkError(f"{label}: it is an old .xls workbook, or has a password. {fix}")
    unpacked = gzip.GzipFile(fileobj=file) if start.startswith(_GZIP) else file
    if _JSON.match(decode(unpacked.peek(4)[:256]).text):
        return JsonSource(label, decode(unpacked.read(), encoding).text)
    return CsvSource(label, unpacked, wanted, encoding)
