"""Each row is shown once: pooled claims, choices, guesses, oracles, and tomorrow's rows."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lltk
from tests.certify.questions.pools import holds, topics
from tests.labelling.people import read_lines, write_lines

ROWS = 700
X, SIGNS = topics(rows=ROWS + 200, count=4, d=12)
YES = pl.DataFrame({name: y > 0 for name, y in SIGNS.items()})
TAGS = pl.Series("tag", np.array(["red", "green", "blue", "none"])[YES[:, :4].to_numpy().argmax(1)])
FEATURES = pl.DataFrame(X).with_columns(id=pl.format("item {}", pl.int_range(len(X))))
EMPTY = FEATURES.with_columns(pl.lit(None).alias(name) for name in SIGNS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def person(rows, questions):
    return YES.with_columns(TAGS)[rows["row"] - 1].select(questions)


def certified(table, oracle=person, rows=ROWS, **options):
    table[:rows].write_csv("t.csv")
    with lltk.QuestionSession("t.csv", **options) as session:
        session.waiting = session.run(oracle=oracle)
    return session


def said(session):
    return session.filled().select(YES.columns).to_numpy() == "yes"


def test_by_default_a_row_is_shown_once_for_one_pooled_claim(cli):
    calls = []
    session = certified(EMPTY, lambda *asked: calls.append(asked) or person(*asked))
    rows = pl.concat(rows for rows, _ in calls)
    assert {tuple(questions) for _, questions in calls} == {tuple(SIGNS)}
    assert (rows.columns, rows["column_0"].dtype) == (["row", *FEATURES.columns], pl.Float64)
    assert len(rows) == rows["row"].n_unique() == session.rows_shown < ROWS / 3
    assert holds(said(session), YES[:ROWS].to_numpy(), recall=0.8, precision=0.8)
    assert set(session.filled()["topic 0 (by)"]) == {"oracle", "model"}

    out = " ".join(cli("certify", "t.csv", "--questions").out.split())
    assert "recall is at least 0.8 and precision is at least 0.8, pooled over the 6" in out
    assert "the claims take its answers as true" in out
    found = json.loads(cli("certify", "t.csv", "--questions", "--json").out)
    assert (found["rows_shown"], found["labels_by_oracle"]) == (len(rows), 6 * len(rows))
    for task, yes, truth in zip(found["tasks"], said(session).T, YES[:ROWS], strict=True):
        recall = round(yes[truth.to_numpy()].mean(), 4)
        assert task["recall"]["lower"] <= recall <= task["recall"]["upper"]


@pytest.mark.parametrize("share", [0.05, 0.93])
def test_no_constant_answer_passes_by_default(share):
    rng = np.random.default_rng(1)
    scores = X[:ROWS, 0] + rng.standard_normal(ROWS)
    yes = scores > np.quantile(scores, 1 - share)
    session = certified(FEATURES[:ROWS].with_columns(q=yes), None)
    session.write_predictions("p.csv")
    wrong = np.sum(pl.read_csv("p.csv", infer_schema_length=None)["prediction"].to_numpy() != yes)
    assert session.report().tasks[0].certified
    assert wrong < min(yes.sum(), (~yes).sum()) / 2


def test_a_choice_is_certified_and_written_as_words(cli):
    FEATURES[:ROWS].with_columns(tag=None).write_csv("t.csv")
    command = "certify", "t.csv", "--choice", "tag", "--predictions", "p.csv"
    assert "--option" in cli(*command).err
    options = [word for tag in TAGS.unique(maintain_order=True) for word in ("--option", tag)]
    assert cli(*command, *options).status == 3
    lines = read_lines(sheet := Path("t.certify.requests.csv"))
    write_lines(sheet, [line | {"tag": "gren"} for line in lines])
    assert "Did you mean 'green'" in cli(*command).err
    write_lines(sheet, lines)
    while cli(*command).status == 3:
        write_lines(
            sheet, [x | {"tag": TAGS[int(x["row"]) - 1].upper()} for x in read_lines(sheet)]
        )
    written = pl.read_csv("p.csv")
    assert written.columns == ["row", "prediction", "label"]
    assert (written["prediction"] != TAGS[:ROWS]).sum() <= 70
    assert (written["label"] == TAGS[:ROWS]).sum() == written["label"].count() < ROWS / 3
    assert "--choice tag" in cli("certify", "t.csv", "--questions").err

    FEATURES[ROWS:].write_csv("new.csv")
    new = pl.read_csv(io.StringIO(cli("predict", "t.certify.lltk", "new.csv").out))
    assert new.columns == ["row", "prediction", "probability", "certified"]
    assert (new["prediction"] == TAGS[ROWS:]).mean() > 0.85


def test_a_guess_is_used_as_far_as_it_proves_reliable():
    rng = np.random.default_rng(0)
    blind = pl.DataFrame({"noise": rng.random(len(X))}).hstack(YES)

    def shown(flips):
        guesses = YES.to_numpy() ^ (rng.random(YES.shape) < flips)
        titles = [f"{name} (guess)" for name in SIGNS]
        session = certified(blind.hstack(pl.DataFrame(guesses, titles)), None)
        assert session.table.names == tuple(SIGNS)
        session.write_predictions("p.csv")
        yes = pl.read_csv("p.csv", infer_schema_length=None)["prediction"].to_numpy() > 0
        assert holds(yes, YES[:ROWS].to_numpy().ravel(), recall=0.8, precision=0.8)
        return session.rows_shown

    assert max(shown(0.02), shown(0.98)) < shown(0.5) / 2


def test_an_oracle_that_fails_loses_no_answer():
    def failing(rows, questions):
        calls.append(len(rows))
        return person(rows, questions).with_columns(pl.lit("maybe").alias("topic 1"))

    calls = []
    with pytest.raises(lltk.LltkError, match="'maybe' is no answer"):
        certified(EMPTY, failing)
    with pytest.raises(lltk.LltkError, match="a column 'topic 1'"):
        certified(EMPTY, lambda rows, questions: {})
    session = certified(EMPTY, lambda rows, questions: dict.fromkeys(questions, [None] * len(rows)))
    assert (session.report().labels, session.waiting) == (5 * calls[0], calls[0])


def test_a_function_may_label_a_long_table():
    FEATURES.with_columns(task=pl.lit("a"), y=None).write_csv("t.csv")
    with lltk.LabellingSession("t.csv", task="task", target="y") as session:
        assert not session.run(oracle=lambda rows, _: {"y": YES["topic 0"][rows["row"] - 1]})
    session.write_predictions("p.csv")
    written = pl.read_csv("p.csv", infer_schema_length=None)
    assert (written["by"] == "oracle").sum() == session.report().labels > 0
    assert (written["prediction"] == YES["topic 0"]).mean() >= 0.9


@pytest.mark.parametrize("options", [{}, {"ask": "cells", "epsilon": 0.1}])
def test_added_rows_are_certified_on_their_own_and_new_ones_are_marked(options):
    first = certified(EMPTY, **options)
    served = first.engine.predict_table(FEATURES[ROWS - 10 :], keep="id")
    assert served["certified"].to_list() == [True] * 60 + [False] * 1200
    assert ((served["probability"] > 0.5)[60:] == YES[ROWS:].to_numpy().ravel()).mean() > 0.9
    assert (served["prediction"][:60].to_numpy() == said(first)[-10:].ravel()).all()

    waiting = certified(EMPTY, None, ROWS + 1)
    assert {row for task in waiting.report().tasks for row in task.facts["waiting"]} == {ROWS}
    assert waiting.filled()[:ROWS].equals(first.filled())
    grown = certified(EMPTY, rows=ROWS + 200)
    assert all(task.certified for task in grown.report().tasks)
    assert grown.filled()[:ROWS].equals(first.filled())
    assert "900" in grown.report().tasks[0].certificate.claim


def test_a_pooled_claim_is_void_without_one_of_its_rows_or_questions():
    for table, options in (EMPTY[1:], {}), (EMPTY, {"drop": "topic 0"}):
        certified(EMPTY, state=f"{len(options)}.lltk")
        after = certified(table, None, state=f"{len(options)}.lltk", **options)
        assert not any(task.facts["covered"] for task in after.report().tasks)


@pytest.mark.parametrize("options", [{}, {"ask": "cells", "recall": 0.95}])
def test_a_budget_that_runs_out_leaves_the_best_answers_marked(options):
    session = certified(EMPTY, budget=300, **options)
    assert 250 < session.report().labels <= 300
    assert set(session.filled()["topic 0 (by)"]) == {"oracle", "model (uncertified)"}
    assert np.mean(said(session) == YES[:ROWS].to_numpy()) > 0.9
    session.write_predictions("p.csv")
    assert not pl.read_csv("p.csv", infer_schema_length=None)["certified"].any()


def test_ticks_in_a_sheet_close_their_lines():
    session = certified(EMPTY, None)
    lines = read_lines(session.requests)
    lines[0]["topic 1"], lines[1]["topic 0"], lines[2]["topic 0"] = "X", "none", "yes"
    write_lines(session.requests, lines)
    session = certified(EMPTY, None)
    rows = session.filled().select(YES.columns)[[int(line["row"]) - 1 for line in lines[:3]]].rows()
    assert rows == [("no", "yes", *["no"] * 4), ("no",) * 6, ("yes", *[None] * 5)]
    assert session.rows_shown == len(lines) + 1


def test_ticks_and_tags_in_a_table_are_read():
    ticked = YES.select(pl.when(pl.col(name)).then(pl.lit("x")).alias(name) for name in SIGNS)
    tags = ["#".join(name for name in SIGNS if row[name]) for row in YES.iter_rows(named=True)]
    for answers in ticked, pl.DataFrame({"tags": tags}):
        unread = answers.with_columns(pl.when(pl.int_range(pl.len()) < 300).then(pl.all()))
        session = certified(FEATURES.hstack(unread), state=answers.columns[0])
        assert set(session.table.names) == set(SIGNS)
        assert (said(session)[:300] == YES[:300].to_numpy()).all()
        assert set(session.filled()["topic 0 (by)"][:300]) == {"person"}
        assert "person" not in session.filled()["topic 0 (by)"][300:]
