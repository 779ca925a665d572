"""Choosing subjects, exempting checks, and what a user sees of a failure."""

import json
import re
import sys
from types import SimpleNamespace

import attrs
import pytest

import lltk
from lltk.testing import run_checks, strategies, suite
from lltk.testing.cases import cases_of
from lltk.testing.drawing import Source
from lltk.testing.examples import always
from lltk.testing.rules import CHECKS, SearchSettings, search
from lltk.testing.subjects import subjects_of
from tests.testing import gallery, sound


@pytest.fixture(autouse=True)
def _empty_folder_and_registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})


def outcomes(subject, exempt=None):
    """Each check's outcome by name, computed only when it is asked for."""
    cases = {case.check.name: case for case in cases_of(subject, SearchSettings(4), exempt or {})}
    return lambda name: cases[name].outcome


def test_a_failure_prints_the_rule_and_a_shrunk_example_and_leaves_nothing(cli, tmp_path):
    lltk.register(gallery.AddsInPlace)
    ended = cli("check", "addsinplace", "--examples", 1, "--seed", 3)
    assert ended.status == 1
    assert "meta/addsinplace fails old-state-unchanged." in ended.out
    assert CHECKS["old-state-unchanged"].rule in ended.out
    assert "stream = [Task('t1', [[0.0]], [0.0])]" in ended.out
    assert list(tmp_path.iterdir()) == []


def test_a_counterexample_shrinks_and_names_the_authors_line():
    found = outcomes(gallery.NormalEquations)("constant-columns")
    assert found.example.endswith("stream = [Task('t1', [[0.0], [0.0]], [0.0, 0.0])]")
    assert re.search(r"LinAlgError.*gallery\.py:\d+", found.detail)


def test_a_seed_fixes_the_examples():
    def labels(seed):
        seen, source = [], Source(subject.runs[0], (("task", always(strategies.tasks())),))
        search(lambda run, task: seen.append(task.y.tolist()), [source], SearchSettings(5, seed))
        return seen

    [subject] = subjects_of(sound.Ridge)
    assert labels(1) == labels(1) != labels(2)


def test_json_and_an_exemption_from_the_shell(cli):
    lltk.register(gallery.KeepsTheLastRow)
    excuse = "keeps-no-rows=It shows the last row."
    ended = cli("check", "meta/keepsthelastrow", "--examples", 1, "--json", "--exempt", excuse)
    assert ended.status == 0
    [exempt] = [check for check in json.loads(ended.out)["checks"] if check["status"] == "exempt"]
    assert (exempt["check"], exempt["detail"]) == tuple(excuse.split("="))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ogaa"], "Did you mean 'oga'"),
        (["lerner/oga"], "Did you mean 'learner'"),
        (["meta/oga"], "'oga' is a learner"),
        (["oga:step=1"], "step_size"),
        (["plugin/oga"], "There is no component or plugin 'oga'"),
        (["oga", "--exempt", "resumes"], "needs a reason"),
        (["oga", "--exempt", "resume=Because."], "Did you mean 'resumes'"),
        (["oga", "--exempt", "exact-fit=Because."], "has no check 'exact-fit'"),
    ],
)
def test_bad_input_ends_with_one_message(cli, arguments, message):
    ended = cli("check", *arguments)
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err


def test_without_hypothesis_it_names_the_extra(cli, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("lltk.testing")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    ended = cli("check", "oga")
    assert ended.status == 2
    assert "lltk-lifelong[testing]" in ended.err


def test_a_name_of_two_kinds_needs_its_kind():
    lltk.register(type("Oga", (sound.Line,), {}))
    with pytest.raises(lltk.LltkError, match="ground/oga or learner/oga"):
        subjects_of("oga")
    assert [subject.kind for subject in subjects_of("ground/oga")] == ["ground"]


def test_given_options_are_the_only_ones_checked():
    [subject] = subjects_of("oga:step_size=0.25")
    assert {str(run.learner) for run in subject.runs} == {"oga:step_size=0.25"}
    assert "linear:radius=1" in {str(run.ground) for run in subject.runs}  # where it has a β


def test_a_required_option_comes_from_a_named_run():
    @attrs.frozen
    class Needy(sound.Ridge):
        penalty: float

    with pytest.raises(lltk.LltkError, match="needs the option penalty"):
        run_checks(Needy)
    Needy.example_runs = ({"learner": "needy:penalty=2", "loss": "hinge", "columns": 9},)
    assert outcomes(Needy)("resumes").status == "passed"
    assert lltk.registry.lookup._registered == {}


def test_a_module_with_hooks_needs_no_installing():
    @lltk.hookimpl
    def lltk_learners():
        return [sound.Ridge, lltk.OnlineLearner]

    plugin = SimpleNamespace(__name__="draft", lltk_learners=lltk_learners)
    cases = {
        str(case): case for case in cases_of(plugin, SearchSettings(1), {"ridge/one-row": "Later."})
    }
    assert "does not implement" in cases["plugin/draft/plugin-loads"].outcome.detail
    assert cases["learner/ridge/one-row"].outcome.status == "exempt"
    assert cases["learner/ridge/resumes"].outcome.status == "passed"


def test_a_class_declares_its_own_exemptions():
    excused = type(
        "Excused", (gallery.CentresEachBatch,), {"exemptions": {"rows-independent": "T"}}
    )
    assert outcomes(excused)("rows-independent").status == "exempt"
    for reasonless in ({"rows-independent": " "}, ["rows-independent"]):
        excused.exemptions = reasonless
        with pytest.raises(lltk.LltkError, match="needs a reason"):
            outcomes(excused)


def test_one_fault_does_not_break_every_comparison():
    outcome = outcomes(gallery.OwnGenerator)
    assert outcome("no-look-ahead").detail == "It must pass seed-repeats first."


def test_a_bound_that_never_applies_does_not_pass():
    silent = type("Silent", (gallery.NamesARunInVain,), {"example_runs": ()})
    found = outcomes(silent)("bound-covers")
    assert found.status == "skipped"
    assert "example_runs" in found.detail


def test_suite_fails_and_skips_as_pytest_does():
    test = suite(gallery.ForgetsAttrs)
    cases = {case.check.name: case for case in test.pytestmark[0].args[1]}
    assert set(cases) == {name for name, check in CHECKS.items() if "learner" in check.kinds}
    with pytest.raises(pytest.fail.Exception, match="Rule: Each annotated attribute"):
        test(cases["options-declared"])
    with pytest.raises(pytest.skip.Exception, match="no regret bound"):
        test(cases["regret-holds"])
