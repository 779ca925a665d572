"""Open a dataframe or a local file. A file's format is told from its content, not its name."""

import gzip
import io
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from lltk.core.errors import LltkError
from lltk.core.tasks import is_frame
from lltk.tables.delimited import Delimited
from lltk.tables.frames import Frame, Parquet
from lltk.tables.sheets import Sheet

_DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    BadZipFile,
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
)


@contextmanager
def opened(
    source: object, wanted: Collection[str] = (), encoding: str | None = None
) -> Iterator[Sheet]:
    """The sheet in `source`. The `wanted` column names help to find a header."""
    if isinstance(source, pl.LazyFrame) or is_frame(source):
        yield Frame(source, wanted)
        return
    if not isinstance(source, str | os.PathLike):
        raise LltkError(f"A table is a file's path or a dataframe, not {type(source).__name__}.")
    label = os.fsdecode(source)
    try:
        with Path(os.path.expanduser(label)).open("rb") as file:  # noqa: PTH111 (never raises)
            yield _sheet(label, file, wanted, encoding)
    except _DAMAGE as error:
        raise LltkError(f"{label}: it is damaged or cut off ({_first_line(error)}).") from error
    except OSError as error:
        hint = " A table must be a local file." if "://" in label else ""
        raise LltkError(f"Cannot read {label}: {error.strerror or error}.{hint}") from None


def _sheet(
    label: str, file: io.BufferedReader, wanted: Collection[str], encoding: str | None
) -> Sheet:
    start = file.peek(4)
    if start.startswith(b"PAR1\x15") or label.lower().endswith(".parquet"):
        return Parquet(label, file if file.seekable() else io.BytesIO(file.read()))
    if start.startswith(b"PK\x03\x04"):
        from fastexcel import FastExcelError

        from lltk.tables.workbooks import Workbook

        try:
            return Workbook(label, file.read(), wanted)
        except FastExcelError as error:
            raise LltkError(f"{label}: it is no xlsx workbook ({_first_line(error)}).") from error
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise LltkError(
            f"{label}: it is an old .xls workbook, or has a password. Save it as plain xlsx."
        )
    unpacked = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
    return Delimited(label, unpacked, wanted, encoding)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
