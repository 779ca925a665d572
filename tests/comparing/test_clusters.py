import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

import lltk
from lltk.registry import lookup as registry
from lltk.workers import clusters
from tests.comparing.parts import Guess, Watched, related

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A folder with another distribution, whose entry point offers `guess` and `steps`."""
    metadata = tmp_path / "site" / "guesswork-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: guesswork\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[lltk]\nguesswork = {Guess.__module__}\n")
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.setattr(registry, "_installed", None)
    return metadata.parent


@pytest.fixture
def cluster(plugin, tmp_path):
    """A client of a scheduler with two workers, and the processes of those."""
    paths = os.pathsep.join([str(plugin), str(Path(__file__).parents[2])])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with ExitStack() as stack:
        client = Client(n_workers=0, protocol="tcp://", set_as_default=False, timeout=120, **local)
        command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
        command += [*LOOPBACK, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path]
        environment = os.environ | {"PYTHONPATH": paths}
        processes = [subprocess.Popen(command, env=environment) for _ in range(2)]
        stack.enter_context(client)
        for process in processes:
            stack.enter_context(process)
            stack.callback(process.kill)
        client.wait_for_workers(2, timeout=120)
        yield client, processes


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(cluster, tmp_path):
    client, processes = cluster
    fuse, tasks = tmp_path / "fuse", Watched(related(), tmp_path / "log")
    grid = {"metas": ["pooled", Guess(str(fuse)), "guess"], "learners": ["bayes", "steps"]}
    serial = lltk.compare(tasks, **grid)
    assert len(serial.ranking) == 8

    fuse.touch()
    assert lltk.compare(tasks, **grid, scheduler=client.scheduler.address) == serial
    assert sum(process.poll() is None for process in processes) == 1
    assert sorted(tasks.arrivals()) == sorted(str(process.pid) for process in processes)

    spread = lltk.compare(tasks, **grid, scheduler=client)
    assert spread == serial
    assert spread.frame().equals(serial.frame())
    held = client.run(lambda dask_worker: [key for key in dask_worker.plugins if "lltk" in key])
    assert list(held.values()) == [[]]


def test_an_unreachable_scheduler_is_one_clear_error(monkeypatch, capfd):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(lltk.LltkError, match=f"Cannot reach a Dask scheduler at '{address}'"):
            lltk.compare(related(), "pooled", scheduler=address)
    assert capfd.readouterr().err == ""


def test_a_malformed_address_is_one_clear_error():
    with pytest.raises(lltk.LltkError, match=r"Cannot reach a Dask scheduler .* such as tcp://"):
        lltk.compare(related(), "pooled", scheduler="tcp://127.0.0.1:port")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, clusters.__name__)
    with pytest.raises(lltk.LltkError, match=r"pip install 'lltk-lifelong\[dask\]'"):
        lltk.compare(related(), "pooled", scheduler="unused")
