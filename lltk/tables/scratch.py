"""The temporary files in which rows wait between the steps of a run."""

import pickle
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from lltk.core.errors import LltkError

_GROUP = 2**13  # rows in a file that can be read apart from the others


class Scratch:
    """A private temporary folder, which goes when nothing refers to it any more."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="lltk-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def spill(frame: pl.DataFrame, folder: Path, **options: Any) -> Path:
    """Write a frame to a new Parquet file in a folder, with these options or else quickly."""
    with _new_file(folder) as path:
        frame.write_parquet(path, **options or {"compression": "lz4", "row_group_size": _GROUP})
    return path


def scan(path: Path) -> pl.LazyFrame:
    """The frame that `spill` wrote."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def leave(value: object, folder: Path) -> Path:
    """Write any value to a new file in a folder, for another process to `take`."""
    with _new_file(folder) as path, path.open("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    return path


def take(path: Path) -> Any:
    """The value that was left in a file, which then goes."""
    with path.open("rb") as file:
        value = pickle.load(file)
    path.unlink()
    return value


@contextmanager
def _new_file(folder: Path) -> Iterator[Path]:
    try:
        yield folder / secrets.token_hex(8)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise LltkError(
            f"Cannot write in {folder.parent}: {error}. Set TMPDIR to a folder that has room for "
            "the table, and that all workers share."
        ) from None
