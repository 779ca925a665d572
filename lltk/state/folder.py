"""The folder `STATE.rows`, which holds what must not travel with a state file.

Each file is named by a hash of its content, and never changes. The state file names those that it
needs, so replacing that one file commits them all.
"""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lltk.core.atomic import replacing
from lltk.core.errors import LltkError
from lltk.core.private_rows import PrivateRows

log = logging.getLogger(__name__)

_NAME = re.compile(r"[0-9a-f]{32}\.(parquet|checkpoint|sample)")
_DRAFT = re.compile(rf"\.{_NAME.pattern}\.\w+\.tmp")
_COPIES = 4  # at a time, as each waits for the disk


class RowFolder:
    """The files that lie beside a `state`, and those that wait until it is saved."""

    def __init__(self, state: Path | None = None) -> None:
        self._path = state and folder_of(state)
        self._unsaved: dict[str, tuple[bytes | Path, object]] = {}
        self._damaged: set[str] = set()

    def add(self, content: bytes, suffix: str) -> str:
        """Take in a file, and return its name."""
        self.hold(name := name_of(content, suffix), content)
        return name

    def hold(self, name: str, content: bytes | Path, owner: object = None) -> None:
        """Take in a file's content, or a temporary file that lasts as long as its `owner`."""
        self._unsaved[name] = content, owner

    def has(self, name: str) -> bool:
        """Whether a file can be read, for all that is known without reading it."""
        if name in self._unsaved:
            return True
        if not (self._path and _NAME.fullmatch(name)) or name in self._damaged:
            return False
        return os.path.isfile(self._path / name) and os.access(self._path / name, os.R_OK)  # noqa: PTH113 (never raises)

    def open(self, name: str) -> BinaryIO:
        """Open a file that it `has`, without a check of its content."""
        if name not in self._unsaved:
            assert self._path
            return (self._path / name).open("rb")
        held = self._unsaved[name][0]
        try:
            return held.open("rb") if isinstance(held, Path) else BytesIO(held)
        except OSError as error:
            raise LltkError(f"Cannot read this run's rows: {error.strerror}.") from None

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if it is missing or damaged."""
        if not self.has(name):
            return None
        with suppress(OSError), self.open(name) as file:
            content = file.read()
            if name in self._unsaved or name.startswith(_digest(content)):
                return content
        self._damaged.add(name)
        return None

    def retain(self, names: Collection[str]) -> None:
        """Free the unsaved files other than these."""
        self._unsaved = {name: own for name, own in self._unsaved.items() if name in names}

    def write(self, state: Path, names: Collection[str]) -> None:
        """Put these files beside a `state` that is about to be saved."""
        folder = folder_of(state)
        due = [name for name in names if name in self._unsaved or folder != self._path]
        if not any(map(self.has, due)):
            return
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise LltkError(f"Cannot write {folder}: {error.strerror}.") from None
        if not os.access(folder, os.W_OK):
            log.warning("Note: %s is closed to this user, so this run's rows are not kept.", folder)
            return
        with ThreadPoolExecutor(_COPIES) as threads:
            list(threads.map(partial(self._copy, folder), filter(self.has, due)))
        with suppress(OSError):  # the new names must reach the disk before the state does
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _copy(self, folder: Path, name: str) -> None:
        with self.open(name) as source, replacing(folder / name, private=True) as file:
            shutil.copyfileobj(source, file)

    def sweep(self, state: Path, names: Collection[str]) -> None:
        """Once a `state` is saved, delete the files beside it other than these."""
        self._path, self._damaged = folder_of(state), self._damaged.difference(self._unsaved)
        self._unsaved = {}
        with suppress(OSError):
            for path in list(self._path.iterdir()):
                is_ours = _NAME.fullmatch(path.name) or _DRAFT.fullmatch(path.name)
                if is_ours and path.name not in names:
                    path.unlink()
            self._path.rmdir()  # only if it is empty


class Samples:
    """Keeps the `PrivateRows` of one state in a folder, and lists their files in `names`."""

    def __init__(self, folder: RowFolder) -> None:
        self._folder = folder
        self.names: list[str] = []

    def keep(self, rows: PrivateRows) -> str:
        file = BytesIO()
        for array in rows.arrays:
            np.save(file, array, allow_pickle=False)
        self.names.append(self._folder.add(file.getvalue(), "sample"))
        return self.names[-1]

    def fetch(self, name: str) -> PrivateRows:
        """The rows in a file, or none if it is missing or damaged."""
        self.names.append(name)
        file, arrays = BytesIO(content := self._folder.read(name) or b""), []
        while file.tell() < len(content):
            arrays.append(np.load(file, allow_pickle=False))
        return PrivateRows(tuple(arrays))


def folder_of(state: Path) -> Path:
    """The folder beside a state file, or beside the file that it links to."""
    return Path(f"{os.path.realpath(state)}.rows")


def name_of(content: bytes, suffix: str) -> str:
    """The name of a file in the folder."""
    return f"{_digest(content)}.{suffix}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
