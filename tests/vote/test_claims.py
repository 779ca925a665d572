"""A certificate is true on awkward tables, and says what it is about."""

import json
import re

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.reports import write_html
from tests.certify.streams.streams import gaussian_task, halfspace
from tests.vote.tables import KINDS, SETTINGS, Source, audit

SEQUENTIAL = "vote-sequential:epsilon=0.04,delta=0.01,horizon=2"
ROWS = np.random.default_rng(0).standard_normal((3000, 2))
LABELS = lltk.sign(ROWS[:, 0])


def population(meta="vote-sequential", **choices):
    return lltk.Engine(meta, mode="population", **choices)


@pytest.mark.parametrize("kind", ["repeated", "missing"])
def test_rows_without_features_count_as_often_as_they_occur(kind):
    meta = "vote-sequential:epsilon=0.01"
    for seed in range(2):
        assert audit(kind, "population", seed, meta=meta, hard=0.045, rows=20_000) is None


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_only_a_task_within_epsilon_is_certified(kind, setting):
    def error(hard):
        return audit(kind, setting, 0, meta=SEQUENTIAL, hard=hard, rows=6000)

    assert error(hard=0.09) is None
    assert error(hard=0.004) <= 0.04


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_papers_algorithm_is_true_on_missing_cells(setting):
    def error(hard):
        meta = "vote:epsilon=0.45,horizon=1,dimension=1"
        return audit("missing", setting, 0, meta=meta, hard=hard, rows=20_000)

    assert error(hard=0.95) is None
    assert error(hard=0.04) <= 0.45


def test_a_task_that_used_up_the_hard_rows_does_not_hide_them_from_the_next():
    meta = "vote-sequential:epsilon=0.02,horizon=2"
    for seed in range(3):
        assert audit("nested", "population", seed, meta=meta, hard=0.06, rows=6000) is None


def test_tasks_with_rows_of_their_own_do_not_compete_for_those_without_features():
    rng = np.random.default_rng(0)
    tables = [Source.of("missing", 0.02, rng).draw(1000, rng) for _ in range(12)]
    report = population().run(lltk.Task(i, pl.DataFrame(X), y) for i, (X, y) in enumerate(tables))
    assert all(task.certified for task in report.tasks)
    assert "separate draws" in report.tasks[0].certificate.claim


def test_a_person_finishes_tasks_whose_rows_overlap():
    engine, parts = population(), {"a": slice(0, 2500), "b": slice(500, 3000)}
    given = {name: np.full(2500, np.nan) for name in parts}
    for _ in range(30):
        report = engine.run(lltk.Task(name, ROWS[parts[name]], given[name]) for name in parts)
        for task in report.tasks:
            rows = task.facts.get("waiting", [])
            given[task.name][rows] = LABELS[parts[task.name]][rows]
    assert [task.certified for task in report.tasks] == [True, True]


def test_a_test_begun_on_a_sampler_is_not_resumed_on_a_table():
    engine = lltk.Engine("vote-sequential")
    engine._attachments["labels"].budget = 60
    assert engine.learn(gaussian_task("a", halfspace(np.array([1, 0])), 2)).facts["attempts"] == 1
    engine._attachments["labels"].budget = None
    assert engine.learn(lltk.Task("a", ROWS, LABELS)).facts["attempts"] == 2


def test_too_small_a_population_is_told_the_rows_that_it_needs():
    def learn(rows):
        task = lltk.Task("a", ROWS[:rows], np.ones(rows))
        return population("vote-sequential:epsilon=0.05,delta=0.05,horizon=1").learn(task)

    result = learn(6)
    assert result.labels == 0
    needed = int(re.search(r"needs about (\d+) rows", result.certificate.reason)[1])
    assert learn(needed).certified
    assert not learn(needed // 2).certified


@pytest.mark.parametrize(
    ("meta", "mode", "rows"),
    [
        ("vote-sequential", "pool", "rows of each task's own table, and no new ones"),
        ("vote-sequential", "population", "new rows from each task's source"),
        ("vote:epsilon=0.9,horizon=1,dimension=1", "pool", "rows of each task's own table"),
    ],
)
def test_a_bound_says_which_rows_it_is_about(meta, mode, rows):
    report = lltk.Engine(meta, mode=mode).run([lltk.Task("a", ROWS, LABELS)])
    (bound,) = (b for b in report.bounds if b.applies and b.name.endswith("-error"))
    assert rows in bound.quantity
    assert rows in report.tasks[0].certificate.scope


@pytest.fixture
def certify(cli, tmp_path):
    def run(X, y, *options):
        pl.DataFrame(X).with_columns(t=pl.lit("a"), y=y).write_csv(tmp_path / "t.csv")
        out = cli("certify", tmp_path / "t.csv", "--task", "t", "--target", "y", *options).out
        return " ".join(out.split())

    return run


def test_memorised_coin_tosses_are_never_called_a_true_error(certify):
    rng = np.random.default_rng(0)
    out = certify(rng.standard_normal((120, 100)), rng.integers(2, size=120))
    assert "Certified 1 of 1" in out
    assert "true error" not in out
    assert out.count("own table, and no new ones") == 2  # under the headline, and in the bound


def test_a_warning_says_that_a_constant_answer_would_pass(certify):
    defects = np.random.default_rng(0).random(950) < 0.02
    assert "constant answer" in certify(ROWS[:950], defects, "--epsilon", 0.1)
    (task,) = json.loads(certify(ROWS[:950], defects, "--epsilon", 0.1, "--json"))["tasks"]
    assert "constant answer" in task["warning"]
    assert "constant answer" not in certify(ROWS[:950], ROWS[:950, 0] > 0.5)


@pytest.mark.usefixtures("text_only")
def test_the_page_has_the_warning_and_the_scope(tmp_path):
    rare = gaussian_task("rare", lambda X: lltk.sign(X[:, 0] - 2), 2)
    report = lltk.Engine("vote-sequential").run([lltk.Task("even", ROWS, LABELS), rare])
    write_html(report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Warning for rare: A constant answer" in page
    assert "no new ones or new rows from each task" in page
