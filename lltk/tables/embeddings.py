"""The embeddings of earlier runs, on disk. A run goes on without them if the disk fails."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from lltk.core.errors import cause

log = logging.getLogger(__name__)

_SETUP = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)
"""


class EmbeddingCache:
    """One model's vectors by key. They give texts away, so only their owner can read them."""

    def __init__(self, model: str) -> None:
        from huggingface_hub import cached_assets_path

        self._database: sqlite3.Connection | None = None
        self._place = "the hub's cache"
        with self._surviving():
            folder = cached_assets_path("lltk", "embeddings", model)
            self._place = str(path := folder / "vectors.sqlite")
            if folder.parent.stat().st_mode & 0o077:
                folder.parent.chmod(0o700)
            if not path.exists():
                path.touch(0o600)
            self._database = sqlite3.connect(path, timeout=60)
            self._database.executescript(_SETUP)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """The vectors of those keys that have one."""
        found: dict[bytes, bytes] = {}
        with self._surviving():
            if database := self._database:
                for key in keys:
                    found.update(database.execute("SELECT * FROM vectors WHERE key = ?", [key]))
        return found

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        """Store vectors at once, so that an interrupted run keeps what it has done."""
        with self._surviving():
            if database := self._database:
                with database:
                    database.executemany("REPLACE INTO vectors VALUES (?, ?)", vectors.items())

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            log.warning("Note: embeddings are not cached in %s (%s).", self._place, cause(error))
            self.close()
