"""A worker that is killed costs only its own work, and a driver leaves the old state whole."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import lltk
from lltk import workers
from lltk.tables import parts
from tests.comparing.test_clusters import cluster, plugin  # noqa: F401 (fixtures)
from tests.large.shops import PANEL, SCATTERED, folder, run, summary

# It is killed once the first new segment lies beside the state, whichever thread put it there.
DRIVER = """
import os, pathlib, signal, lltk.cli, lltk.tables.parts
lltk.tables.parts.MOST_CELLS, replace = 1000, pathlib.Path.replace

def replace_and_die(draft, target):
    is_new_segment = target.suffix == ".parquet" and not target.exists()
    replace(draft, target)
    if is_new_segment:
        os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.replace = replace_and_die
lltk.cli.main()
"""


def killing(kill):
    """Progress that kills once, when the first part has been sorted and others are under way."""
    kills = [kill]

    def progress(items, doing):
        for k, item in enumerate(items):
            if doing == "Sorting" and k == 1 and kills:
                kills.pop()()
            yield item

    return progress


def test_a_cluster_that_loses_a_worker_gives_the_same_results(cluster, monkeypatch):  # noqa: F811
    (client, processes), source = cluster, folder(SCATTERED[:220])
    engine, alone = run(source, interval=0.8)
    monkeypatch.delattr(parts, "_by_key")  # so the rows are shuffled by Dask, which loses a worker
    token, there = parts.progress.set(killing(processes[0].kill)), {"scheduler": client}
    try:
        shared, update = run(source, read=there, interval=0.8, **there)
    finally:
        parts.progress.reset(token)
    assert processes[0].wait(60) == -signal.SIGKILL
    assert summary(update) == summary(alone)
    assert shared.predict_table(source, **there).equals(engine.predict_table(SCATTERED[:220]))
    assert shared.forecast(3, **there).equals(engine.forecast(3))


def test_a_local_process_that_dies_is_replaced(tmp_path):
    def work(item):
        with (tmp_path / str(item)).open("a") as log:
            is_first = not log.tell()
            log.write(".")
        if item == 9 or (item == 1 and is_first):
            os.kill(os.getpid(), signal.SIGKILL)
        return item * item

    before = set(psutil.Process().children())
    with workers.using(jobs=2) as pool:
        assert list(pool.map(work, range(4))) == [0, 1, 4, 9]
        with pytest.raises(lltk.LltkError, match="Workers keep dying"):
            list(pool.map(work, [9]))
    assert [(tmp_path / str(k)).read_text() for k in range(4)] == [".", "..", ".", "."]
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(own.cmdline()) for own in left)


def test_a_local_process_that_loads_a_large_model_is_kept():
    def work(size):
        vars(sys).setdefault("held", []).append(b"." * size)
        time.sleep(1.1 * bool(size))  # its memory is looked at once a second
        return os.getpid()

    with workers.using(jobs=2) as pool:
        assert len(set(pool.map(work, [0, 400_000_000, 0], ahead=1))) == 1


def test_a_driver_that_is_killed_leaves_the_old_state_whole(scratch):
    run(PANEL[:120])[0].save("state")
    old, segments = Path("state").read_bytes(), set(Path("state.rows").glob("*.parquet"))
    command = [sys.executable, "-c", DRIVER, "run", folder(PANEL[:240]), "--state", "state"]
    driver = subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)})
    assert driver.returncode == -signal.SIGKILL
    assert set(Path("state.rows").glob("*.parquet")) > segments
    assert Path("state").read_bytes() == old
    corrected = PANEL[:240].with_columns(y=PANEL["y"][:240].scatter(5, 0.0))
    engine, update = run(corrected, lltk.Engine.load("state"))
    assert (update.new, update.changed) == (119, 1)
    assert engine.forecast(2).equals(run(corrected)[0].forecast(2))


def test_a_model_that_workers_cannot_take_is_named_and_runs_here(caplog, monkeypatch):
    engine = run(PANEL[:60])[0]
    expected = engine.predict_table(PANEL[60:70])
    monkeypatch.setattr(lltk.engine.base, "to_pickle", lambda _: {"lock": threading.Lock()})
    assert engine.predict_table(PANEL[60:70], jobs=2).equals(expected)
    assert "pooled with bayes runs in this process alone" in caplog.text
