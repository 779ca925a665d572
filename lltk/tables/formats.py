"""Open a dataframe or a local file. A file's format is detected from its content, not its name."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import polars as pl
from fastexcel import FastExcelError
from polars.exceptions import PanicException, PolarsError

from lltk.core.errors import LltkError
from lltk.core.tasks import is_frame
from lltk.tables.delimited import CsvSource, decode
from lltk.tables.frames import FrameSource, JsonSource, ParquetSource
from lltk.tables.sources import Source
from lltk.tables.workbooks import ExcelSource

_PARQUET, _ZIP, _GZIP, _XLS = b"PAR1\x15", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_JSON = re.compile(r'\s*(\[\s*\{|\[\s*\]\s*$|\{\s*"[^"]*"\s*:)')
_BAD_ARCHIVE = (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error)


@contextmanager
def open_source(
    source: object, wanted: Collection[str] = (), encoding: str | None = None
) -> Iterator[Source]:
    """Open a path or a dataframe. The `wanted` column names help to find the header."""
    if isinstance(source, pl.LazyFrame) or is_frame(source):
        yield FrameSource(source, wanted)
        return
    if not isinstance(source, str | os.PathLike):
        raise LltkError(f"A table is a file's path or a dataframe, not {type(source).__name__}.")
    label = os.fsdecode(source)
    try:
        with Path(os.path.expanduser(label)).open("rb") as file:  # noqa: PTH111 (never raises)
            yield _open_file(label, file, wanted, encoding)
    except (PolarsError, PanicException, *_BAD_ARCHIVE) as error:
        raise LltkError(f"{label}: it is damaged or cut off ({_first_line(error)}).") from error
    except FastExcelError as error:
        raise LltkError(
            f"{label}: it cannot be read as an xlsx workbook ({_first_line(error)})."
        ) from error
    except OSError as error:
        hint = " A table must be a local file." if "://" in label else ""
        raise LltkError(f"Cannot read {label}: {error.strerror or error}.{hint}") from None


def _open_file(
    label: str, file: io.BufferedReader, wanted: Collection[str], encoding: str | None
) -> Source:
    start = file.peek(4)
    if start.startswith(_PARQUET) or label.lower().endswith(".parquet"):
        return ParquetSource(label, file if file.seekable() else io.BytesIO(file.read()))
    if start.startswith(_ZIP):
        return ExcelSource(label, file.read(), wanted)
    if start.startswith(_XLS):
        fix = "Save it as plain xlsx."
        raise LltkError(f"{label}: it is an old .xls workbook, or has a password. {fix}")
    unpacked = gzip.GzipFile(fileobj=file) if start.startswith(_GZIP) else file
    if _JSON.match(decode(unpacked.peek(4)[:256]).text):
        return JsonSource(label, decode(unpacked.read(), encoding).text)
    return CsvSource(label, unpacked, wanted, encoding)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
