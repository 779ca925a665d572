import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

import lltk
from lltk.registry.loading import load_plugin
from tests.streams import related_tasks

LEARNER = """
import lltk

class Zero(lltk.BatchLearner):
    "Predict nothing but zero."
    name = {name!r}
    def fit(self, Z, y, offset, ctx): return None
    def predict(self, state, Z, offset, ctx): return offset

{decorator}
def {hook}():
    return [Zero]
"""


def learner_plugin(name, hook="lltk_learners", decorator="@lltk.hookimpl"):
    return LEARNER.format(name=name, hook=hook, decorator=decorator)


PLUGINS = {
    "good": learner_plugin("zero"),
    "clashing": learner_plugin("oga"),
    "misspelt": learner_plugin("a", hook="lltk_lerners"),
    "undecorated": learner_plugin("b", decorator=""),
    "wrong_kind": learner_plugin("c", hook="lltk_bounds"),
    "unimportable": "import a_package_that_is_absent",
    "exiting": "raise SystemExit(1)",
    "idle": "",
    "raising": "import lltk\n@lltk.hookimpl\ndef lltk_bounds(): raise RuntimeError('boom')",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Run Python with every plugin above installed."""
    folder = tmp_path_factory.mktemp("site")
    info = folder / "broken-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[lltk]\n" + "".join(f"{n} = {n}\n" for n in PLUGINS))
    for name, source in PLUGINS.items():
        (folder / f"{name}.py").write_text(source)
    env = {**os.environ, "PYTHONPATH": str(folder)}
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=env, capture_output=True, text=True, check=False
    )


def test_each_broken_plugin_is_listed_with_its_cause(installed):
    listing = json.loads(installed("-m", "lltk", "plugins", "--json").stdout)
    causes = {failure["plugin"]: failure["cause"] for failure in listing["failures"]}
    assert set(causes) == set(PLUGINS) - {"good"}
    assert "a_package_that_is_absent" in causes["unimportable"]
    assert "Did you mean 'lltk_learners'" in causes["misspelt"]
    assert "@lltk.hookimpl" in causes["undecorated"]
    assert "offers nothing" in causes["idle"]
    assert "boom" in causes["raising"]
    assert "no subclass of lltk.Bound" in causes["wrong_kind"]
    zero = {"name": "zero", "plugin": "good", "options": {}, "help": "Predict nothing but zero."}
    assert zero in listing["learners"]


def test_a_shared_name_fails_only_when_used_and_names_both_owners(installed):
    code = "import lltk; lltk.Engine('alone', learner='zero'); print('ok')"
    ran = installed("-c", code + "; lltk.build('learner', 'oga')")
    assert ran.stdout == "ok\n"
    assert "offered by lltk_basics and clashing" in ran.stderr


def test_packages_that_share_an_entry_point_name_are_named(tmp_path, monkeypatch, cli):
    for package in ("first", "second"):
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[lltk]\nsame = {package}_of_two\n")
        (tmp_path / f"{package}_of_two.py").write_text(learner_plugin("zero"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(lltk.registry.lookup, "_installed", None)
    with pytest.raises(lltk.LltkError, match=r"same \(first\) and same \(second\)"):
        lltk.build("learner", "zero")
    assert "same (first) and same (second)" in cli("plugins").out


def constant_learner(value):
    @attrs.frozen
    class Constant(lltk.BatchLearner):
        def fit(self, Z, y, offset, ctx):
            return None

        def predict(self, state, Z, offset, ctx):
            return np.full(len(Z), value)

    return Constant


def test_a_notebook_cell_can_register_again():
    lltk.register(constant_learner(1.0))
    newer = lltk.register(constant_learner(2.0))
    try:
        result = lltk.Engine("alone", learner="constant").learn(related_tasks()[0])
    finally:
        lltk.unregister(newer)
    assert result.predictions[-1] == 2.0
    with pytest.raises(lltk.LltkError, match="no learner 'constant'"):
        lltk.build("learner", "constant")


def test_an_object_with_hooks_registers():
    plugin = SimpleNamespace(lltk_learners=lltk.hookimpl(lambda: [constant_learner(1.0)]))
    lltk.register(plugin)
    try:
        assert lltk.build("learner", "constant").name == "constant"
    finally:
        lltk.unregister(plugin)


def test_an_unfinished_component_is_refused_at_registration():
    class Unfinished(lltk.OnlineLearner):
        pass

    with pytest.raises(lltk.LltkError, match="does not implement init, predict, update"):
        lltk.register(Unfinished)


def test_the_terminal_listing_has_options_and_help(cli):
    out = cli("plugins").out
    assert "oga  lltk_basics" in out
    assert "Options: step_size, lipschitz" in out
    assert "Every plugin loaded." in out


def test_threads_that_start_together_all_find_the_plugins(monkeypatch):
    def slowly(name, load):
        time.sleep(0.01)
        return load_plugin(name, load)

    monkeypatch.setattr(lltk.registry.lookup, "_installed", None)
    monkeypatch.setattr(lltk.registry.lookup, "load_plugin", slowly)
    with ThreadPoolExecutor(4) as pool:
        names = set(pool.map(lambda _: lltk.build("learner", "bayes").name, range(4)))
    assert names == {"bayes"}
