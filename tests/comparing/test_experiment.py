"""The documented script, and the example plugin that it runs."""

import re
import runpy
import sys
from pathlib import Path

import polars as pl
import pytest

import lltk
from lltk.datasets import sinusoids
from lltk.testing import run_checks

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})


def test_the_script_takes_a_plugin_to_a_table_curves_and_forgetting(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["experiment.py", "30"])
    runpy.run_path(str(EXAMPLES / "experiment.py"))
    printed = capsys.readouterr().out
    assert re.search(r"\d  network +bayes .* helped", printed)
    forgetting = dict(re.findall(r"^(\S+) .* forgetting +(\S+)", printed, re.MULTILINE))
    assert float(forgetting["network"]) == 0 < float(forgetting["pooled"])
    assert len(pl.read_csv("results.csv")) == 5 * 3 * 30
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_network_learns_its_features_and_passes_the_checks():
    from lltk_network import SharedNetwork

    train, _ = sinusoids(100)
    trained, fixed = (lltk.Engine(SharedNetwork(steps=steps)).run(train) for steps in (5, 0))
    assert trained.loss < fixed.loss / 2
    outcomes = run_checks(SharedNetwork, runs=[{"loss": "square"}], examples=1)
    assert [str(outcome) for outcome in outcomes if outcome.status == "failed"] == []
