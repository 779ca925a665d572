import errno
import hashlib
import os
import subprocess
import sys

import attrs
import numpy as np
import pytest

import lltk
from lltk.state.files import locked, read_state, write_state
from lltk.state.upgrading import FORMAT
from tests.streams import built_in, read_shops, related_tasks, shop_table

RESUME = """
import sys, numpy as np, lltk
from tests.core.test_state import outcomes, stream
for path in sys.argv[1:]:
    engine = lltk.Engine.load(path)
    np.save(path + ".npy", outcomes(engine, stream(engine, path)[4:]))
"""


def stream(engine, kind):
    """Ten visits, of which the last returns to an early task."""
    if not engine.choices["meta"].learns:
        normals = np.random.default_rng(0).normal(size=(2, 2))
        return [
            lltk.OracleTask(t, lambda n, rng: rng.normal(size=(n, 2)), halfspace(normals[t % 2]))
            for t in [*range(9), 1]
        ]
    tasks = list(read_shops(shop_table())) if "table" in kind else related_tasks(classes=True)
    return [*tasks[:9], lltk.Task(tasks[1].name, tasks[9].X, tasks[9].y, schema=tasks[9].schema)]


def halfspace(normal):
    return lambda X: lltk.sign(X @ normal)


def outcomes(engine, tasks):
    found = []
    for task in tasks:
        result = engine.learn(task)
        if result.certificate:
            probe = np.random.default_rng(0).normal(size=(200, 2))
            found += [
                result.labels,
                *(engine.predict(task.name, probe) if result.certified else ()),
            ]
        else:
            found += [*result.predictions, *result.baselines.values()]
    return np.array(found + [bound.value or 0 for bound in engine.report().bounds])


def test_a_run_resumed_in_a_new_process_equals_an_unbroken_one(tmp_path):
    expected = {}
    for meta in built_in("meta"):
        learns = lltk.build("meta", meta).learns
        if isinstance(lltk.build("meta", meta), lltk.Forecaster):
            continue  # tests/dynamic resumes those
        for kind, loss in (
            [("arrays", "logistic"), ("table", None)] if learns else [("oracle", None)]
        ):
            engine = lltk.Engine(meta if learns else f"{meta}:epsilon=0.4", loss=loss, seed=3)
            path, tasks = tmp_path / f"{meta}-{kind}.lltk", stream(engine, kind)
            engine.run(tasks[:4])
            engine.save(path)
            expected[path] = outcomes(engine, tasks[4:])
    subprocess.run([sys.executable, "-c", RESUME, *expected], check=True)
    for path, unbroken in expected.items():
        np.testing.assert_allclose(np.load(f"{path}.npy"), unbroken, rtol=1e-12, err_msg=path.name)


def test_every_kind_of_value_comes_back(tmp_path):
    shared = np.arange(6.0).reshape(2, 3).T
    content = {
        "plain": [None, True, 2**70, -0.0, 0.1, float("inf"), "é\n\ud800", (1, (2,))],
        "keys": {1: "a", (2, "b"): {"at": 0, "float": "x"}},
        "arrays": [shared, shared, np.array(3), np.empty((0, 2)), np.array(["ab"]), shared[::2]],
    }
    write_state(tmp_path / "s", content)
    back = read_state(tmp_path / "s")
    assert (back["plain"], back["keys"]) == (content["plain"], content["keys"])
    assert back["arrays"][0] is back["arrays"][1]
    for array, original in zip(back["arrays"], content["arrays"], strict=True):
        np.testing.assert_array_equal(array, original, strict=True)


@pytest.fixture
def saved(tmp_path):
    engine = lltk.Engine("alone")
    engine.run(related_tasks(2))
    engine.save(tmp_path / "model.lltk")
    return tmp_path / "model.lltk"


def resealed(data, old, new):
    assert old in data
    body = data[:-32].replace(old, new)
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not an lltk state file"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], "damaged"),
        (lambda data: data.replace(b"format %d" % FORMAT, b"format 99"), "format 99, newer"),
        (lambda data: resealed(data, b'"bayes"', b'"gone"'), "'gone' of the plugin lltk_basics"),
        (lambda data: resealed(data, b"lltk.Encoder", b"os.system"), "needs the plugin"),
        (lambda data: resealed(data, b'"bayes"', b'"sklearn"'), "not valid"),
        (lambda data: resealed(data, b'"<f8"', b'"|O"'), "not valid"),
    ],
)
def test_a_bad_file_is_refused_and_left_as_it_was(saved, spoil, message):
    spoilt = spoil(saved.read_bytes())
    saved.write_bytes(spoilt)
    with pytest.raises(lltk.LltkError, match=message):
        lltk.Engine.load(saved)
    assert saved.read_bytes() == spoilt


def test_a_full_disk_leaves_the_old_file(saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lltk.LltkError, match="No space left"):
        lltk.Engine("pooled").save(saved)
    assert saved.read_bytes() == old
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_while_writing_leaves_the_old_file_and_no_lock(saved):
    old = saved.read_bytes()
    code = (
        "import os, sys, pathlib, lltk; from lltk.state.files import locked\n"
        "os.fsync = lambda _: os._exit(9)\n"
        "with locked(pathlib.Path(sys.argv[1])): lltk.Engine('pooled').save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, saved], check=False).returncode == 9
    with locked(saved):
        assert saved.read_bytes() == old


class Tally:
    def __init__(self, total):
        self.total = total


@attrs.frozen
class Summing(lltk.BatchLearner):
    def fit(self, Z, y, offset, ctx):
        return Tally(y.sum())

    def predict(self, state, Z, offset, ctx):
        return np.full(len(Z), state.total)


def test_a_third_party_state_is_saved_once_it_is_declared(tmp_path):
    engine, task = lltk.Engine("alone", learner=Summing()), related_tasks()[0]
    with pytest.raises(lltk.LltkError, match="until it is registered"):
        engine.check_saveable()
    lltk.register(Summing)
    try:
        with pytest.raises(lltk.LltkError, match="Tally cannot be saved safely"):
            engine.check_saveable(task)
        lltk.state_type("tests.Tally", dump=lambda tally: tally.total, restore=Tally)(Tally)
        engine.check_saveable(task)
        engine.learn(task)
        engine.save(tmp_path / "s")
        assert lltk.Engine.load(tmp_path / "s").predict("t0", task.X[:1]) == [task.y.sum()]
    finally:
        lltk.unregister(Summing)
