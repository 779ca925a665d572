"""Use each dependency once. `.ci/run` runs this file again on their lowest and newest versions."""

import json
import subprocess
import sys

import numpy as np
import pytest

import lltk
from lltk.testing import run_checks
from tests.comparing.parts import Steps
from tests.streams import related_tasks, shop_table
from tests.testing import sound

ROLES = ["--task", "shop", "--target", "sales"]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_workbook_is_learned_saved_and_reported(cli):
    shop_table().write_excel("shops.xlsx")
    ran = cli("run", "shops.xlsx", *ROLES, "--state", "state", "--report", "report.html")
    assert ran.status == 0, ran
    shop_table().write_csv("shops.csv")
    assert cli("predict", "state", "shops.csv").status == 0
    assert cli("explain", "state").status == 0


def test_the_command_line_helps_and_refuses(cli):
    assert "--task" in cli("run", "--help").out
    assert cli("--version").out.split() == ["lltk", lltk.__version__]
    assert "certify" in cli("--help").out
    assert json.loads(cli("plugins", "--json").out)["failures"] == []
    assert [cli(*bad).status for bad in (["run"], ["run", "--tsak"], ["rnu"])] == [2, 2, 2]


PIPELINE = "[river.preprocessing.StandardScaler,river.linear_model.BayesianLinearRegression]"


@pytest.mark.parametrize(
    ("meta", "learner"),
    [("alone", f"river:model={PIPELINE}"), ("alone", "sklearn"), ("boosted-prior", None)],
)
def test_other_libraries_models_learn(meta, learner):
    tasks = related_tasks(3, rows=30)
    assert lltk.Engine(meta, learner=learner).run(tasks).loss < np.var([task.y for task in tasks])


def test_a_scikit_learn_model_is_saved_and_opens_without_trust():
    engine, tasks = lltk.Engine("alone", learner="sklearn"), related_tasks(2)
    engine.run(tasks)
    engine.save("state")
    assert lltk.Engine.load("state").predict(tasks[0]) == pytest.approx(engine.predict(tasks[0]))


def test_the_estimator_finds_its_task_column_in_a_polars_frame():
    from lltk_adapters import LifelongRegressor

    X, y = shop_table().select("shop", "price"), shop_table()["sales"]
    assert len(LifelongRegressor("shop", meta="pooled").fit(X, y).engine_.tasks) == 10


def test_the_solver_fits_a_halfspace():
    X = np.random.default_rng(0).standard_normal((30, 2))
    engine = lltk.Engine("alone", learner="erm", ground="halfspaces", loss="zero-one")
    engine.learn(lltk.Task("a", X, lltk.sign(X[:, 0])))
    assert ((engine.predict("a", X) > 0) == (X[:, 0] > 0)).all()


def test_the_libraries_of_numpy_and_scipy_can_be_limited_to_one_thread():
    code = (
        "import scipy.linalg, threadpoolctl\n"
        "with threadpoolctl.threadpool_limits(1):\n"
        "    print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    found = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert found == "{1}" or sys.platform == "darwin"  # whose Accelerate has no pool to limit


def test_worker_processes_and_dask_compare():
    from distributed import Client

    grid = (related_tasks(3), "pooled", Steps)
    serial = lltk.compare(*grid, seeds=1)
    assert lltk.compare(*grid, seeds=1, jobs=2) == serial
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with Client(n_workers=1, protocol="tcp://", set_as_default=False, **local) as client:
        assert lltk.compare(*grid, seeds=1, scheduler=client) == serial


def test_the_kit_checks_a_component():
    outcomes = run_checks(sound.Ridge, runs=[{"loss": "square"}], examples=1)
    assert {outcome.status for outcome in outcomes} == {"passed", "skipped"}


def test_the_demo_finds_its_data():
    from lltk.datasets.exam import exam_table

    assert exam_table().height == 4059
