"""Write a CSV file that a spreadsheet opens without running any of it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from lltk.core.atomic import replacing

# A spreadsheet takes text that starts with one of these signs for a formula.
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])"
_PRINTED = 100_000  # the rows that are turned into text at once
_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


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


def csv_blocks(columns: Mapping[str, Iterable[Any]]) -> Iterator[str]:
    """The text that `write_csv` would write, some lines at a time."""
    frame = _inert_frame(columns)
    for start in range(0, max(1, len(frame)), _PRINTED):
        yield frame.slice(start, _PRINTED).write_csv(include_header=not start)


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
