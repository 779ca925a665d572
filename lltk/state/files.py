"""The state file: a header line, a line of JSON, array bytes, and a SHA-256 of all three."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lltk.core.atomic import replacing
from lltk.core.errors import LltkError, cause
from lltk.state.codec import decode, encode

FORMAT = 1
_HEADER = re.compile(rb"lltk state, format (\d{1,9})\n")
_DIGEST_SIZE = hashlib.sha256().digest_size


def write_state(path: Path, content: Any) -> None:
    """Save `content`, replacing the file in one step."""
    try:
        document, buffers = encode(content)
    except LltkError as error:
        raise LltkError(f"Cannot save {path}: {error}.") from None
    text = json.dumps(document, separators=(",", ":"), allow_nan=False, check_circular=False)
    digest = hashlib.sha256()
    with replacing(path) as file:
        for part in (memoryview(f"lltk state, format {FORMAT}\n{text}\n".encode()), *buffers):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def read_state(path: Path) -> Any:
    """The content of a state file, once its format and checksum have been verified."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise LltkError(f"Cannot read {path}: {error.strerror}.") from None
    header = _HEADER.match(data)
    if not header:
        raise LltkError(f"{path} is not an lltk state file, or its start is damaged.")
    if int(header[1]) > FORMAT:
        raise LltkError(
            f"{path} has format {int(header[1])}, newer than this lltk's format {FORMAT}. "
            "Upgrade lltk to open it."
        )
    body = memoryview(data)[:-_DIGEST_SIZE]
    if hashlib.sha256(body).digest() != data[-_DIGEST_SIZE:]:
        raise LltkError(f"{path} is damaged: its checksum does not match. Restore it from a copy.")
    try:
        end = data.index(b"\n", header.end())
        return decode(json.loads(data[header.end() : end]), body[end + 1 :])
    except LltkError as error:
        raise LltkError(f"Cannot open {path}: {error}.") from None
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise LltkError(f"Cannot open {path}: its content is not valid ({cause(error)}).") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a state file for one run. The system lets go of it if the process dies."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise LltkError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise LltkError(f"{path} is in use by another run. Wait for that one to end.") from None
    except OSError as error:
        raise LltkError(f"Cannot write beside {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
