"""The state file: a header line, a line of JSON, array bytes, and a SHA-256 of all three."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from lltk.core.atomic import replacing, require_writable
from lltk.core.errors import LltkError, cause
from lltk.core.foreign import reading
from lltk.state.archives import pack, unpack
from lltk.state.codec import decode, encode
from lltk.state.folder import RowFolder, Samples
from lltk.state.upgrading import FORMAT, require_known

log = logging.getLogger(__name__)

_HEADER = re.compile(rb"lltk state, format (\d{1,9})\n")
_LONGEST_HEADER = 64
_BLOCK = 2**20  # bytes that are hashed at a time
_INVALID = AttributeError, LookupError, MemoryError, RecursionError, TypeError, ValueError
_DIGEST_SIZE = hashlib.sha256().digest_size
_noted: set[Path] = set()  # the files whose need for trust is known


def serialise(
    content: Any, samples: Samples | None = None
) -> tuple[dict[str, Any], Iterator[memoryview]]:
    """A file's JSON and its bytes. Other libraries' models, if any, come last, in one archive."""
    models: list[Any] = []
    document, buffers = encode(content, models=models, samples=samples)
    if models:
        doubts, archive = pack(models)
        document["archive"] = {"size": len(archive), "pickled": doubts}
        buffers = chain(buffers, [memoryview(archive)])
    return document, buffers


def write_state(
    path: Path, content: Any, folder: RowFolder | None = None, files: Collection[str] = ()
) -> None:
    """Save `content`, replacing the file in one step.

    With a `folder`, its `files` and the content's private rows are put beside the state first.
    """
    samples = Samples(folder) if folder else None
    try:
        document, buffers = serialise(content, samples)
    except LltkError as error:
        raise LltkError(f"Cannot save {path}: {error}.") from None
    require_writable(path)
    files = {*files, *(samples.names if samples else ())}
    if folder:
        folder.write(path, files)
    with replacing(path) as file:
        _write(file, document, buffers)
    (folder or RowFolder()).sweep(path, files)
    if (doubts := document.get("archive", {}).get("pickled")) and path not in _noted:
        _noted.add(path)
        log.warning(
            "Note: %s holds pickled models (%s), so opening it needs `trust=True`.",
            *(path, ", ".join(doubts)),
        )


def write_stream(file: BinaryIO, content: Any, samples: Samples) -> bytes:
    """Write the bytes of a state file, and return their checksum."""
    return _write(file, *serialise(content, samples))


def _write(file: BinaryIO, document: dict[str, Any], buffers: Iterator[memoryview]) -> bytes:
    text = json.dumps(document, separators=(",", ":"), allow_nan=False, check_circular=False)
    digest = hashlib.sha256()
    for part in chain([memoryview(f"lltk state, format {FORMAT}\n{text}\n".encode())], buffers):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())
    return digest.digest()


def read_state(path: Path, folder: RowFolder | None = None, *, trust: bool = False) -> Any:
    """The content of a state file, with the private rows that its `folder` has.

    Without `trust`, nothing that the file holds or names is run or imported.
    """
    if not isinstance(trust, bool):
        raise LltkError(f"trust must be True or False, not {trust!r}.")
    try:
        with path.open("rb") as file:
            whole = file if file.seekable() else BytesIO(file.read())
            return read_stream(whole, path, Samples(folder) if folder else None, trust=trust)
    except OSError as error:
        raise LltkError(f"Cannot read {path}: {error.strerror}.") from None


def read_stream(file: BinaryIO, path: Path | str, samples: Samples | None, *, trust: bool) -> Any:
    """The content of an open state file, once its format and checksum have been verified."""
    try:
        with reading(trust=trust):
            return _read(file, Path(path), samples)
    except LltkError as error:
        raise LltkError(f"Cannot open {path}: {str(error).rstrip('.')}.") from None
    except _INVALID as error:
        raise LltkError(
            f"Cannot open {path}: its content is not valid ({cause(error)})."
        ) from error


def _read(file: BinaryIO, path: Path, samples: Samples | None) -> Any:
    header = _HEADER.match(file.readline(_LONGEST_HEADER))
    if not header:
        raise LltkError("it is not an lltk state file, or its start is damaged")
    require_known(format := int(header[1]))
    end = file.seek(0, os.SEEK_END) - _DIGEST_SIZE
    if _checksum(file, end) != file.read():
        raise LltkError("it is damaged: its checksum does not match. Restore it from a copy")
    file.seek(header.end())
    document, models = json.loads(file.readline()), []
    if archive := document.get("archive"):
        arrays = file.tell()
        file.seek(end - archive["size"])
        models = unpack(archive["pickled"], file.read(archive["size"]))
        if archive["pickled"]:
            _noted.add(path)
        file.seek(arrays)
    return decode(document, file, format, models=models, samples=samples)


def _checksum(file: BinaryIO, size: int) -> bytes:
    """The SHA-256 of a file's first `size` bytes."""
    file.seek(0)
    digest = hashlib.sha256()
    for start in range(0, size, _BLOCK):
        digest.update(file.read(min(_BLOCK, size - start)))
    return digest.digest()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a state file for one run. The system lets go of it if the process dies."""
    from filelock import FileLock, Timeout

    require_writable(path)
    target = Path(os.path.realpath(path))
    # The empty file stays behind, and the next run may be another user's.
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise LltkError(f"{path} is in use by another run. Wait for that one to end.") from None
    except OSError as error:
        if Path(lock.lock_file).exists():
            raise LltkError(
                f"Cannot use the lock {lock.lock_file}: {error.strerror}. "
                f"Delete it, once no other run uses {path}."
            ) from None
        raise LltkError(f"Cannot write beside {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
