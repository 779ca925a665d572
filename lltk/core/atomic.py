"""Write a file so that a reader, a crash or a full disk finds the old one or the new one."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from lltk.core.errors import LltkError

_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def require_writable(path: Path) -> None:
    """Refuse a folder, a file in no folder, and a file that was made read-only."""
    try:
        if path.is_dir():
            raise LltkError(f"Cannot write {path}: it is a folder.")
        if not path.resolve().parent.is_dir():
            raise LltkError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if path.is_file() and not path.stat().st_mode & _ANY_WRITE:
            raise LltkError(f"Cannot write {path}: it is read-only.")
    except OSError as error:
        raise LltkError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if the block ends well.

    It keeps the permissions of the file that it replaces. A new file that is `private` is for its
    owner alone.
    """
    require_writable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written, not replaced
            with path.open("wb") as file:
                yield file
            return
        old = target.stat() if target.exists() else None
        opener = partial(os.open, mode=0o600 if private or old else 0o666)
        with open(draft, "xb", opener=opener) as file:
            if old:
                _copy_permissions(old, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise LltkError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    """Keep the mode, and the owner and group where this user may. No other group gains access."""
    mode = stat.S_IMODE(old.st_mode)
    for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, old.st_gid)
    if draft.stat().st_gid != old.st_gid:
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    draft.chmod(mode)
