"""What people do between runs must leave no false claim, and leak nothing."""

import io
import stat
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lltk
from tests.labelling.people import LABELS, answer, finish, lines, write_lines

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


@pytest.mark.xfail(reason="the engine does not call certificates.predict_table yet")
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
    engine = lltk.Engine.load(Path(__file__).with_name("fixtures") / "distinct-rows.lltk")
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
