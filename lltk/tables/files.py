"""A table in many Parquet files: a folder, with any Hive partitions, or a pattern."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import attrs
import numpy as np
import polars as pl

from lltk.core.errors import LltkError
from lltk.tables.frames import ParquetSource, any_time_zone
from lltk.tables.sources import unharmed
from lltk.tables.table import Indices
from lltk.tables.words import quoted

PARQUET = b"PAR1\x15"  # how such a file begins
_WILDCARD = re.compile(r"[*?\[]")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@attrs.frozen(eq=False)
class ParquetFiles:
    """Files that are read as one table, which has the columns of them all.

    Attributes
    ----------
    paths, keys
        Each file, and the cells that the names of its folders give it, as in `year=2024`.
    starts
        The index of each file's first row, and then the number of rows.
    """

    label: str
    paths: list[Path]
    keys: list[dict[str, str | None]]
    starts: Indices
    schema: pl.Schema
    notices: tuple[str, ...]

    @classmethod
    def open(cls, source: object) -> ParquetFiles | None:
        """The files of a folder or a pattern, or one Parquet file. None for any other source."""
        if not isinstance(source, str | os.PathLike):
            return None
        label = os.fsdecode(source)
        root, found = _find(label)
        paths = list(filter(_is_parquet, found))
        if not paths and are_many(source):
            raise LltkError(f"Cannot read {label}: it has no Parquet files.")
        if not paths:
            return None
        keys, sizes, heads = [_hive_keys(path, root) for path in paths], [0], []
        for path, own in zip(paths, keys, strict=True):
            with unharmed(str(path)), any_time_zone():
                sizes.append(_scan(path, {}).select(pl.len()).collect().item())
                heads.append(_scan(path, own).collect_schema())
        notices = [
            f"{label}: {len(found) - len(paths):,} file(s) are not Parquet, such as {other.name}, "
            "and are left out."
            for other in sorted(set(found) - set(paths))[:1]
        ]
        kinds = {str(head): head for head in heads}.values()
        try:
            schema = pl.concat((own.to_frame() for own in kinds), how="diagonal_relaxed").schema
        except pl.exceptions.PolarsError as error:
            raise LltkError(f"{label}: a column's type differs between files ({error}).") from None
        for path, head in zip(paths, heads, strict=True):
            if lacking := [name for name in schema if name not in head]:
                notices.append(f"{path} has no column {quoted(lacking[0])}, so it is empty there.")
                break
        return cls(label, paths, keys, np.cumsum(sizes), schema, tuple(notices))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def rows(self, span: range) -> pl.LazyFrame:
        """The rows at these indices."""
        frames = [self.schema.to_frame().lazy()]
        first = int(np.searchsorted(self.starts, span.start, "right")) - 1
        for k in range(first, min(int(np.searchsorted(self.starts, span.stop)), len(self.paths))):
            start, stop = (max(end - int(self.starts[k]), 0) for end in (span.start, span.stop))
            frames.append(_scan(self.paths[k], self.keys[k]).slice(start, stop - start))
        return pl.concat(frames, how="diagonal_relaxed")

    def spans(self, size: int) -> list[range]:
        """The indices of all the rows, so many at a time."""
        return [range(start, min(start + size, len(self))) for start in range(0, len(self), size)]

    def source(self, span: range | None = None) -> FileRows:
        """Some of the rows, by default all, ready to be read."""
        span = range(len(self)) if span is None else span
        return FileRows(self, self.rows(span), span)


class FileRows(ParquetSource):
    """The rows that have these `indices` among some files. Messages name a row's own file."""

    def __init__(self, files: ParquetFiles, frame: pl.LazyFrame, indices: range | Indices) -> None:
        super().__init__(files.label, frame)
        self._files, self._indices = files, indices
        self.notices += files.notices
        self.is_whole = len(indices) == len(files)

    def locate(self, row: int) -> str:
        index, starts = self._indices[row], self._files.starts
        file = int(np.searchsorted(starts, index, "right")) - 1
        return f"{self._files.paths[file]}, row {index - starts[file] + 1}"


def are_many(source: object) -> bool:
    """Whether a source is a folder or a pattern."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = os.path.expanduser(os.fsdecode(source))  # noqa: PTH111 (these never raise)
    is_pattern = bool(_WILDCARD.search(path)) and "://" not in path and not os.path.exists(path)  # noqa: PTH110
    return is_pattern or os.path.isdir(path)  # noqa: PTH112


def would_read(source: Path, path: Path) -> bool:
    """Whether a Parquet file at this `path` would be part of a folder or a pattern."""
    if not are_many(source):
        return False
    pattern, path = source.expanduser().resolve(), path.resolve()
    for own in (path, *path.parents):
        if own == pattern or own.match(str(pattern)) or own.match(str(pattern).replace("**/", "")):
            return True
        if _is_hidden(own.name):
            break
    return False


def _find(label: str) -> tuple[Path, list[Path]]:
    """The folder above a source's files, and those, in order: part-2 comes before part-10."""
    path = Path(os.path.expanduser(label)).absolute()  # noqa: PTH111
    if not are_many(label):
        return path.parent, [path] if os.path.isfile(path) else []  # noqa: PTH113
    if path.is_dir():
        root, matches = path, [path]
    else:
        root = next(own for own in path.parents if own.is_dir() or own == own.parent)
        rest = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / own for own in rest if not any(map(_is_hidden, Path(own).parts))]
    return root, sorted({file for match in matches for file in _walk(match)}, key=_natural)


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    with unharmed(str(path)):
        children = [child for child in path.iterdir() if not _is_hidden(child.name)]
    for child in children:
        yield from _walk(child)


def _is_hidden(name: str) -> bool:
    """Whether a name is a journal's, or like those that Spark and Hive give to marks and drafts."""
    return name.startswith(".") or ("=" not in name and bool(re.search(r"^_|\.rows$", name)))


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], str(path)


def _is_parquet(path: Path) -> bool:
    with unharmed(str(path)), path.open("rb") as file:
        return path.suffix.lower() == ".parquet" or file.read(len(PARQUET)) == PARQUET


def _hive_keys(path: Path, root: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.relative_to(root).parts[:-1] if "=" in folder)
    return {unquote(name): None if text == _NO_VALUE else unquote(text) for name, text in pairs}


def _scan(path: Path, keys: dict[str, str | None]) -> pl.LazyFrame:
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    held = frame.collect_schema() if keys else ()
    return frame.with_columns(
        pl.lit(text, pl.String).alias(name) for name, text in keys.items() if name not in held
    )
