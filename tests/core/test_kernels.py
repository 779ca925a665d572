"""Kernels call each other across files, and their cache neither goes stale nor ends a run."""

import os
import pickle
import subprocess
import sys

import lltk

OUTER = """
import lltk
from loops.inner import step

@lltk.kernel(nogil=False)
def outer(x):
    return 2 * step(x)
"""
INNER = "import lltk\n@lltk.kernel(inline='always')\ndef step(x):\n    return x + {}\n"
MAIN = """
import errno, logging, sys
from numba.core.caching import IndexDataCacheFile
def full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")
if "full" in sys.argv:
    IndexDataCacheFile._save_data = full
logging.basicConfig(level="INFO", stream=sys.stdout, format="compiled%(name).0s")
from loops.outer import outer
print(outer(1))
"""


def test_the_cache_follows_another_file_and_survives_a_full_disk(tmp_path):
    def run(*arguments):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", MAIN, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    (package := tmp_path / "loops").mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(OUTER)
    (package / "inner.py").write_text(INNER.format(1))
    assert [run(), run()] == [["compiled", "4"], ["4"]]
    (package / "inner.py").write_text(INNER.format(2))
    assert [run("full"), run()] == [["compiled", "6"], ["compiled", "6"]]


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
