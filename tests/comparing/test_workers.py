import json
import multiprocessing
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import lltk
from lltk.workers.parcels import Pickled
from tests.comparing.parts import Broken, Fatal, Guess, Steps, Watched, related

METAS = ["pooled", Guess, Broken]

# A script without a main guard, whose components no worker can import.
NOTEBOOK = """
import json, threading, attrs, lltk
from tests.comparing.parts import Guess, Steps, related

lock = threading.Lock()

@lltk.register
@attrs.frozen
class Mine(Guess):
    scale: float = 0.5

    def predict(self, state, memory, X, ctx):
        return self.scale * X.sum(axis=1)

@lltk.register
@attrs.frozen
class Wrapper(Guess):
    def predict(self, state, memory, X, ctx):
        return lltk.build("meta", "mine:scale=0.9").predict(state, memory, X, ctx)

@lltk.register
@attrs.frozen
class Locked(Guess):
    def predict(self, state, memory, X, ctx):
        with lock:
            return X[:, 0]

metas = ["mine", "wrapper", "locked"]
print(json.dumps([lltk.compare(related(), metas, Steps, jobs=jobs).as_json() for jobs in (1, 2)]))
"""


@pytest.fixture(scope="module")
def serial():
    return lltk.compare(related(), METAS, Steps).as_json()


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


def test_threads_give_the_serial_results(serial):
    with ThreadPoolExecutor(2) as threads:
        assert lltk.compare(related(), METAS, Steps, executor=threads).as_json() == serial


def test_each_worker_of_an_executor_gets_the_table_once(serial, pool, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tasks = Watched(related(), tmp_path / "log")
    assert lltk.compare(tasks, METAS, Steps, executor=pool).as_json() == serial
    assert len(tasks.arrivals()) == 1
    assert list(tmp_path.iterdir()) == [tasks.log]


def test_workers_need_no_shared_folder(serial, pool, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert lltk.compare(related(), METAS, Steps, executor=pool).as_json() == serial


def test_workers_follow_a_component_that_is_registered_anew(pool):
    class Caller(Guess):
        def predict(self, state, memory, X, ctx):
            return lltk.build("meta", "edited").predict(state, memory, X, ctx)

    for scale in (0.0, 1.0):

        @lltk.register
        class Edited(Guess):
            def predict(self, state, memory, X, ctx, scale=scale):
                return scale * X.sum(axis=1)

        try:
            assert lltk.compare(related(), Caller, Steps, executor=pool) == lltk.compare(
                related(), Caller, Steps
            )
        finally:
            lltk.unregister(Edited)


def test_a_pair_that_kills_its_process_spoils_no_other():
    found = lltk.compare(related(), [Fatal, "pooled"], Steps, seeds=1, jobs=2)
    assert found.ranking == lltk.compare(related(), "pooled", Steps, seeds=1).ranking
    assert [(f.meta, f.reason) for f in found.failures] == [("fatal", "Its worker process died.")]


def test_a_notebooks_components_work_on_workers_or_fail_clearly():
    ended = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, timeout=300)
    here, there = json.loads(ended.stdout)
    assert len(here["ranking"]) == 4
    assert there["ranking"] == [pair for pair in here["ranking"] if pair["meta"] != "locked"]
    assert "cannot be sent to a worker" in there["failures"][0]["reason"]


def test_a_module_that_workers_lack_is_sent_as_code(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("class Part:\n    answer = 42\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        part = __import__("only_here").Part
        as_code, by_name = (pickle.dumps(Pickled(part(), classes)) for classes in ([part], []))
    del sys.modules["only_here"]
    assert pickle.loads(as_code).load().answer == 42
    with pytest.raises(lltk.LltkError, match="No module named 'only_here'"):
        pickle.loads(by_name).load()
