"""The state file: a header line, a line of JSON, array bytes, and a SHA-256 of all three."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lltk.core.atomic import replacing
from lltk.core.errors import LltkError, cause
from lltk.core.foreign import reading
from lltk.state.archives import pack, unpack
from lltk.state.codec import decode, encode

log = logging.getLogger(__name__)

FORMAT = 1
_HEADER = re.compile(rb"lltk state, format (\d{1,9})\n")
_DIGEST_SIZE = hashlib.sha256().digest_size
_noted: set[Path] = set()  # the files whose need for trust is known


def serialise(content: Any) -> tuple[dict[str, Any], list[memoryview]]:
    """A file's JSON and its bytes. Other libraries' models, if any, come last, in one archive."""
    models: list[Any] = []
    document, buffers = encode(content, models=models)
    if models:
        doubts, archive = pack(models)
        document["archive"] = {"size": len(archive), "pickled": doubts}
        buffers.append(memoryview(archive))
    return document, buffers


def write_state(path: Path, content: Any) -> None:
    """Save `content`, replacing the file in one step."""
    try:
        document, buffers = serialise(content)
    except LltkError as error:
        raise LltkError(f"Cannot save {path}: {error}.") from None
    text = json.dumps(document, separators=(",", ":"), allow_nan=False, check_circular=False)
    digest = hashlib.sha256()
    with replacing(path) as file:
        for part in (memoryview(f"lltk state, format {FORMAT}\n{text}\n".encode()), *buffers):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())
    if (doubts := document.get("archive", {}).get("pickled")) and path not in _noted:
        _noted.add(path)
        log.warning(
            "Note: %s holds pickled models (%s), so opening it needs --trust, or trust=True.",
            *(path, ", ".join(doubts)),
        )


def read_state(path: Path, *, trust: bool = False) -> Any:
    """The content of a state file, once its format and checksum have been verified.

    Without `trust`, nothing that the file holds or names is run or imported.
    """
    if not isinstance(trust, bool):
        raise LltkError(f"trust must be True or False, not {trust!r}.")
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
        document, models = json.loads(data[header.end() : end]), []
        with reading(trust=trust):
            if "archive" in document:
                archive = document["archive"]
                models = unpack(archive["pickled"], bytes(body[-archive["size"] :]))
                if archive["pickled"]:
                    _noted.add(path)
            return decode(document, body[end + 1 :], models=models)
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
