"""Kernels call each other across files, and their cache neither goes stale nor ends a run."""

import errno
import pickle
import sys
from importlib import import_module
from unittest.mock import patch

from numba.core.caching import IndexDataCacheFile

import lltk
from lltk.core import kernel_cache, kernels

OUTER = """
import lltk
from loops.inner import step

@lltk.kernel(nogil=False)
def outer(x):
    return 2 * step(x)
"""
INNER = "import lltk\n@lltk.kernel(inline='always')\ndef step(x):\n    return x + {}\n"


def test_the_cache_follows_another_file_and_survives_a_full_disk(tmp_path, monkeypatch, caplog):
    def run():
        """Import the package as a new process would. Return its result, and if it was compiled."""
        kernels._announce_compilation.cache_clear()
        kernel_cache._digest.cache_clear()
        caplog.clear()
        for name in ("loops", "loops.inner", "loops.outer"):
            sys.modules.pop(name, None)
        with caplog.at_level("INFO", "lltk"):
            return import_module("loops.outer").outer(1), "Compiling" in caplog.text

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (package := tmp_path / "loops").mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(OUTER)
    (package / "inner.py").write_text(INNER.format(1))
    assert [run(), run()] == [(4, True), (4, False)]
    (package / "inner.py").write_text(INNER.format(2))
    full = OSError(errno.ENOSPC, "No space left on device")
    with patch.object(IndexDataCacheFile, "_save_data", side_effect=full):
        assert run() == (6, True)
    assert run() == (6, True)


def test_options_reach_numba_and_survive_pickling():
    import cloudpickle

    @lltk.kernel(inline="always")
    def half(x):
        return x / 2

    @lltk.kernel(nogil=False)
    def quarter(x):
        return half(half(x))

    assert quarter(1.0) == 0.25
    assert half._compiled.signatures == []  # it was inlined, and never compiled alone
    copy = pickle.loads(cloudpickle.dumps(quarter))
    assert (copy(2.0), copy._compiled.targetoptions["nogil"]) == (0.5, False)
