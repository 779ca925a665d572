"""Write a Parquet file, or a CSV file that a spreadsheet opens without running any of it."""

import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from lltk.core.atomic import replacing, require_writable
from lltk.core.errors import LltkError
from lltk.tables.parts import Parts, mapped

# A spreadsheet takes text that starts with one of these signs for a formula.
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])"
_WORDS = pl.selectors.enum().cast(pl.String)
_PRINTED = 100_000  # the rows that are turned into text at once
_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def check_destination(path: Path) -> None:
    """Refuse a path that `write_table` could not write."""
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        require_writable(path)
    elif not os.access(path, os.R_OK | os.W_OK) or any(path.iterdir()):
        raise LltkError(f"Cannot write {path}: it is a folder, and is not empty or not writable.")


def write_table(path: str | os.PathLike[str], rows: Parts) -> None:
    """Write these rows, all or nothing: as Parquet if the file's name says so, and else as CSV.

    An empty folder gets a Parquet file for each part, which the workers write.
    """
    check_destination(path := Path(path))
    if path.is_dir():
        _write_parts(path.resolve(), rows)
        return
    with replacing(path) as file:
        if path.suffix.lower() not in (".parquet", ".pq"):
            file.writelines(map(str.encode, csv_blocks(rows)))
            return
        try:
            rows.lazy.with_columns(_WORDS).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise LltkError(f"Cannot write {path}: {error}.") from None


def _write_parts(folder: Path, rows: Parts) -> None:
    """The files are written in a hidden folder, which then takes the place of the empty one."""
    try:
        with TemporaryDirectory(".tmp", f".{folder.name}.", folder.parent) as draft:
            width = len(str(len(rows.frames)))
            paths = (Path(draft, f"part-{k:0{width}}.parquet") for k in range(len(rows.frames)))
            items = list(zip(paths, rows.frames, strict=True))
            deque(
                mapped(_write_part, items, "Writing") if rows.folders else map(_write_part, items),
                0,
            )
            shutil.copymode(folder, draft)
            Path(draft).replace(folder)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise LltkError(f"Cannot write {folder}: {error}.") from None


def _write_part(item: tuple[Path, pl.LazyFrame]) -> None:
    with replacing(item[0]) as file:
        item[1].with_columns(_WORDS).sink_parquet(file)


def write_csv(
    path: str | os.PathLike[str],
    columns: Mapping[str, Iterable[Any]],
    *,
    marked: bool = False,
) -> None:
    """Write these columns, all or nothing.

    NaN and None become empty cells. Text that would be taken for a formula gets an apostrophe in
    front. Numbers stay numbers. A `marked` file begins with a byte-order mark if it is not plain
    ASCII, which Excel needs in order to show its text.
    """
    frame = _inert_frame(columns)
    with replacing(Path(path)) as file:
        frame.write_csv(file, include_bom=marked and not frame.write_csv().isascii())


def csv_blocks(table: Mapping[str, Iterable[Any]] | Parts) -> Iterator[str]:
    """The text that `write_csv` would write, some lines at a time."""
    if isinstance(table, Parts):
        parts: Iterable[Any] = (frame.collect().to_dict() for frame in table.frames)
    else:
        parts = [table]
    for k, frame in enumerate(map(_inert_frame, parts)):
        for start in range(0, max(1, len(frame)), _PRINTED):
            yield frame.slice(start, _PRINTED).write_csv(include_header=not (start or k))


def _inert_frame(columns: Mapping[str, Iterable[Any]]) -> pl.DataFrame:
    names = _inert(pl.Series(list(columns), dtype=pl.String))
    series = (pl.Series(values=values, strict=False) for values in columns.values())
    return pl.DataFrame([_inert(cells).alias(n) for n, cells in zip(names, series, strict=True)])


def _inert(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if isinstance(cells.dtype, pl.Enum):  # stays one small number a row
        words = _inert(cells.dtype.categories)
        if words.equals(cells.dtype.categories):
            return cells
        return words.gather(cells.to_physical())
    if cells.dtype not in (pl.String, pl.Categorical):
        return cells
    text = cells.cast(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(risky.fill_null(False), text) if risky.any() else text
