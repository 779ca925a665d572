"""What people do between runs must leave no false claim, and leak nothing."""

import io
import shutil
import stat
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import lltk
from tests.labelling.people import LABELS, answer, finish, lines, write_lines

FIXTURES = Path(__file__).with_name("fixtures")
X = np.random.default_rng(0).standard_normal((2000, 3))
Y = lltk.sign(X[:, 0])


def test_a_second_start_does_not_test_on_the_first_ones_rows():
    def first_test(y):
        engine = lltk.Engine("vote-sequential")
        account = engine.attachment("labels", dict).account("a")
        while rows := engine.learn(lltk.Task("a", X, y.copy())).facts.get("waiting"):
            y[rows], tested = Y[rows], set(account.tested)
        return tested

    y = np.full(len(X), np.nan)
    first, second = first_test(y), first_test(y)
    assert min(len(first), len(second)) > 20
    assert len(first & second) < len(second) / 4


def test_predict_says_which_rows_a_certificate_covers(certify, cli, tmp_path):
    rows = lines(LABELS)
    write_lines(tmp_path / "t.csv", rows)
    write_lines(tmp_path / "new.csv", [rows[5], rows[6] | {"u": 9.5}, rows[400]])
    for mode, covered in ("pool", [True, False, True]), ("population", [True] * 3):
        certify("--state", mode, "--mode", mode)
        outcome = cli("predict", mode, "new.csv")
        assert pl.read_csv(io.StringIO(outcome.out))["certified"].to_list() == covered
        assert ("no certificate covers 1 of" in outcome.err) == (mode == "pool")


def test_an_unsound_certificate_is_void_once_its_state_opens():
    engine = lltk.Engine.load(FIXTURES / "distinct-rows.lltk")
    rows = np.vstack([X[:, :2], np.zeros((20, 2))])
    assert not engine.report().tasks[0].certified
    with pytest.raises(lltk.LltkError, match="void"):
        engine.predict("a", rows)
    again = engine.learn(lltk.Task("a", rows, lltk.sign(rows[:, 0])))
    assert again.certified
    assert 0 < again.labels < engine.report().labels


def test_a_request_file_is_private_when_new_and_keeps_its_mode(certify, requests):
    certify()
    assert stat.S_IMODE(requests.stat().st_mode) == 0o600
    for mode in 0o600, 0o660:
        requests.chmod(mode)
        answer(requests, LABELS)
        assert certify().status == 3
        assert stat.S_IMODE(requests.stat().st_mode) == mode


def test_a_file_that_only_the_state_names_needs_trust(certify, tmp_path):
    certify("--requests", "mine.csv")
    (mine := tmp_path / "mine.csv").write_text("")
    outcome = certify()
    assert (outcome.status, mine.read_text()) == (2, "")
    assert "--requests mine.csv" in outcome.err
    assert certify("--trust").status == 3
    assert finish(certify, mine, "--requests", "mine.csv")[0]["labels"]


def tickets():
    """Rows with few distinct features, where one question's labels tell the other's answers."""
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.35
    old = [("yes" if yes else "no") if rng.random() < 0.95 else None for yes in truth]
    table = pl.DataFrame({"id": range(600), "priority": rng.integers(3, size=600), "refund": old})
    return table.with_columns(billing=None), truth


@pytest.mark.parametrize("ask", ["rows", "cells"])
def test_a_sorted_table_keeps_its_answers_and_its_certificate(tmp_path, ask):
    table, truth = tickets()

    def certify(table):
        table.write_csv(tmp_path / "t.csv")
        with lltk.QuestionSession(tmp_path / "t.csv", drop="id", epsilon=0.1, ask=ask) as session:
            session.run(oracle=lambda rows, names: dict.fromkeys(names, truth[rows["id"]]))
        return session.filled().sort(pl.col("id").cast(int)), session.report().labels

    first, second = certify(table), certify(table.reverse())
    assert np.sum((first[0]["billing"] == "yes").to_numpy() != truth) <= 60
    assert np.sum((first[0]["billing (by)"] == "oracle").to_numpy()) < 250  # refund votes for it
    assert (first[0].equals(second[0]), first[1]) == (True, second[1])


@pytest.mark.parametrize("name", ["unsorted", "sorted"])
def test_an_old_pool_keeps_its_labels_and_only_its_true_certificates(tmp_path, name):
    """Both states were certified on `tickets`. The second then met that table reversed."""
    (table, truth), state = tickets(), tmp_path / "t.lltk"
    shutil.copy(FIXTURES / f"{name}-pool.lltk", state)
    engine = lltk.Engine.load(state)
    assert [task.certified for task in engine.report().tasks] == [name == "unsorted"] * 2
    paid = engine.attachment("labels", dict).accounts["billing"].labels

    table.reverse().write_csv(tmp_path / "t.csv")
    with lltk.QuestionSession(tmp_path / "t.csv", drop="id", state=state) as session:
        session.run()
        kept = session.filled().reverse().with_columns(truth=truth)
        kept = kept.filter(pl.col("billing (by)") == "person")
        assert len(kept) == paid
        assert ((kept["billing"] == "yes") == kept["truth"]).all()
        session.run(oracle=lambda rows, names: dict.fromkeys(names, truth[rows["id"]]))
    assert np.sum((session.filled()["billing"] == "yes").to_numpy()[::-1] != truth) <= 60


def test_questions_draw_anew_after_a_second_start_with_labels_or_guesses():
    def seeds(y, **about):
        with patch.object(lltk.QuestionPool, "order", autospec=True, side_effect=order) as spy:
            engine, task = lltk.Engine("vote-sequential"), lltk.Task("a", X[:800], y)
            list(engine.learn_questions([task], **about))
        return {call.args[0].seed for call in spy.call_args_list}

    order, part = lltk.QuestionPool.order, np.where(np.arange(800) < 300, Y[:800], np.nan)
    found = [seeds(Y[:800]), seeds(part), seeds(Y[:800], guesses={"a": np.nan_to_num(part)})]
    assert len(set.union(*found)) == 3


def test_rows_added_to_a_task_are_tested_on_their_own():
    engine = lltk.Engine("vote-sequential")
    engine.learn(lltk.Task("a", X[:1999], Y[:1999]))
    before, added = engine.predict("a", X), engine.learn(lltk.Task("a", X, Y))
    assert (added.certified, added.labels) == (True, 1)
    assert (engine.predict("a", X) == before).all()

    far = np.vstack([X, X[:600] + np.array([0, 9, 0])])  # where the predictor is always wrong
    y = np.append(Y, -engine.predict("a", far[2000:]))
    result = engine.learn(lltk.Task("a", far, y))
    assert not result.certified or np.mean(engine.predict("a", far) != y) <= 0.1


def test_the_default_error_is_below_that_of_a_constant_answer():
    rare = lltk.sign(X[:, 0] - 1.6)
    engine = lltk.Engine("vote-sequential")
    claimed = int(engine.learn(lltk.Task("a", X, rare)).certificate.claim.split()[2])
    assert np.sum(engine.predict("a", X) != rare) <= claimed < np.sum(rare > 0)
    assert "constant answer" in engine.learn(lltk.Task("b", X, 0 * Y - 1)).certificate.reason


def test_a_task_out_of_budget_has_its_best_answers_marked(certify, tmp_path):
    write_lines(tmp_path / "t.csv", lines(LABELS))
    certify("--budget", 30, "--predictions", "p.csv")
    written = pl.read_csv("p.csv", infer_schema_length=None)[:300]
    assert not written["certified"].any()
    assert (written["prediction"] == pl.Series(LABELS[:300])).mean() > 0.8


def test_rows_that_cannot_be_told_apart_after_a_sort_are_asked_again(tmp_path):
    table, truth = tickets()

    def session(table):
        table.write_csv(tmp_path / "t.csv")
        return lltk.QuestionSession(tmp_path / "t.csv", drop="id", epsilon=0.1)

    with session(table) as first:
        first.run(oracle=lambda rows, names: dict.fromkeys(names, truth[rows["id"]]))
    with session(table.reverse().with_columns(id=pl.col("id") + 1000)) as renumbered:
        assert renumbered.run()
    assert not any(task.facts["covered"] for task in renumbered.report().tasks)
    assert "oracle" not in renumbered.filled()["billing (by)"]
