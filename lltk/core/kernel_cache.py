"""numba's cache on disk, made aware of other files, and unable to end a run."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401

_HAS_KERNEL = re.compile(rb"@[\w.]*kernel\b|\bkernel\(")


class KernelCache(FunctionCache):  # type: ignore[misc]
    """One kernel's machine code, which includes that of the kernels that it calls.

    A cache that is damaged, full or unreadable only costs a compilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        package = str(function.__module__).partition(".")[0]
        index = self._cache_file
        index._source_stamp = index._source_stamp, _digest("lltk"), _digest(package)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it needs to compile, which takes a third of a second.
        # Machine code needs only the runtime, and the symbols that `hashing` adds.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # numba unpickles its files unchecked
            self._discard()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # the index is written first, and may now point at older code
            self._discard()

    def _discard(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@cache
def _digest(package: str) -> str:
    """A hash of the package's source files that hold kernels."""
    digest = hashlib.sha256()
    for folder in getattr(sys.modules.get(package), "__path__", ()):
        for path in sorted(Path(folder).rglob("*.py")):
            if _HAS_KERNEL.search(source := path.read_bytes()):
                digest.update(source)
    return digest.hexdigest()
