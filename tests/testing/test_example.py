"""The example plugin installs as a distribution of its own, and the tutorial leads to it."""

import json
import re
import shlex
import subprocess
import sys
import zipfile
from importlib import invalidate_caches
from pathlib import Path

import pytest

import lltk
from lltk.datasets.exam import exam_table

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "examples"
TUTORIAL = (DOCS / "tutorial.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the example's wheel is installed."""
    folder = tmp_path_factory.mktemp("example")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", folder]
    subprocess.run(build, cwd=EXAMPLE, check=True, capture_output=True)
    [wheel] = folder.glob("lltk_tutorial-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch, tmp_path):
    """This process, as if it had started with the example installed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(lltk.registry.lookup, "_installed", None)
    invalidate_caches()


def test_the_tutorial_shows_every_file_as_it_is():
    shown = dict(
        re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', TUTORIAL, re.DOTALL | re.MULTILINE)
    )
    files = [
        *EXAMPLE.glob("lltk_tutorial/*.py"),
        *EXAMPLE.glob("test_*.py"),
        *EXAMPLE.glob("*.toml"),
    ]
    assert shown == {p.relative_to(EXAMPLE).as_posix(): p.read_text("utf-8") for p in files}


@pytest.mark.usefixtures("installed")
def test_it_is_found_with_one_component_of_each_kind(cli):
    listed = json.loads(cli("plugins", "--json").out)
    assert listed.pop("failures") == []
    assert {
        kind: [item["name"] for item in items if item["plugin"] == "lltk_tutorial"]
        for kind, items in listed.items()
    } == {
        "ground_classes": ["one-column"],
        "learners": ["nlms"],
        "meta_updaters": ["head-start"],
        "bounds": ["large-errors"],
    }


@pytest.mark.usefixtures("installed")
def test_the_tutorials_commands_run_and_the_plugin_helps(cli):
    exam_table().write_csv("exam.csv")
    commands = [shlex.split(line) for line in re.findall(r"^\$ lltk (.*)", TUTORIAL, re.MULTILINE)]
    assert {command[0] for command in commands} == {"plugins", "run", "check"}
    for command in commands:
        outcome = cli(*command, *(["--examples", "1"] if command[0] == "check" else []))
        assert outcome.status == 0, outcome

    engine = lltk.Engine("head-start", learner="nlms", bounds=["large-errors"])
    report = engine.run(lltk.read_tasks("exam.csv", task="school", target="score"))
    assert report.loss < report.baselines["alone"]
    assert 0 < report.bounds[0].measured < report.bounds[0].value < 1

    rows = engine.predict_table("exam.csv", interval=0.8, keep="score")
    covered = rows["score"].cast(float).is_between(rows["lower"], rows["upper"])
    assert (report.coverage.share, covered.mean()) == pytest.approx((0.8, 0.8), abs=0.04)


@pytest.mark.usefixtures("installed")
def test_its_one_line_test_file_passes(tmp_path, capsys):
    line = (EXAMPLE / "test_plugin.py").read_text(encoding="utf-8")
    (tmp_path / "test_plugin.py").write_text(line.replace('")', '", examples=1)'))
    status = pytest.main(["-v", "--import-mode=importlib"])
    printed = capsys.readouterr().out
    assert status == 0, printed
    for case in (
        "plugin/lltk_tutorial/plugin-loads",
        "ground/one-column/exact-fit",
        "learner/nlms/no-look-ahead",
        "meta/head-start/resumes",
        "bound/large-errors/bound-covers",
    ):
        assert f"test_plugin[{case}] PASSED" in printed
