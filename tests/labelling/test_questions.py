"""`lltk certify --questions`, with a full table and with a person."""

import json

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.certificates.identities import RowIndex
from lltk.datasets.digits import digit_tasks
from tests.certify.questions.pools import certify, holds, topics
from tests.labelling.people import answer_sheet, read_lines, write_lines

X, SIGNS = topics(rows=300, count=4, d=12)
TRUTH = {name: np.where(y > 0, "yes", "no").tolist() for name, y in SIGNS.items()}
FEATURES = pl.DataFrame(X).with_columns(id=pl.format("item {}", pl.int_range(len(X))))
FULL = FEATURES.with_columns(pl.DataFrame(TRUTH))
EMPTY = FEATURES.with_columns(pl.lit(None, pl.String).alias(name) for name in TRUTH)
CELLS = "--ask", "cells", "--epsilon", 0.1


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run the command on a table, written to t.csv if given. Returns the status, and the JSON."""
    monkeypatch.chdir(tmp_path)

    def call(table=None, *options):
        if table is not None:
            table.write_csv("t.csv")
        outcome = cli("certify", "t.csv", "--questions", "--json", *options)
        return outcome.status, json.loads(outcome.out) if outcome.out else outcome.err

    return call


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "t.certify.requests.csv"


def finish(run, sheet, *options, truth=TRUTH):
    while (outcome := run(None, *options))[0] == 3:
        answer_sheet(sheet, truth)
    assert outcome[0] == 0
    return outcome[1]


@pytest.mark.parametrize("ask", ["rows", "cells"])
@pytest.mark.parametrize(
    "terms",
    [{"epsilon": 0.05}, {"recall": 0.8}, {"precision": 0.9}, {"recall": 0.8, "precision": 0.8}],
)
def test_the_claims_hold_of_the_delivered_answers(run, terms, ask):
    flags = [word for name, value in terms.items() for word in (f"--{name}", value)]
    status, found = run(FULL, *flags, "--ask", ask, "--predictions", "p.csv")
    lines = pl.read_csv("p.csv", schema_overrides={"label": pl.Int8})
    assert (status, lines.columns) == (0, ["row", "task", "prediction", "label"])
    assert found["labels"] == lines["label"].count() < len(lines) / (2 if ask == "cells" else 1.2)
    assert found["rows_read"] == lines.drop_nulls()["row"].n_unique()
    for task in found["tasks"]:
        own, truth = lines.filter(task=task["name"]).sort("row"), SIGNS[task["name"]] > 0
        yes = own["label"].fill_null(own["prediction"]).to_numpy() == 1
        assert task["certified"]
        assert holds(yes, truth, **terms)
        assert task["yes"] == yes.sum() > truth.sum() / 2


def test_the_order_of_rows_and_questions_changes_nothing(run):
    first = run(FULL)[1]
    second = run(FULL.reverse().select(*FEATURES.columns, *reversed(TRUTH)))[1]
    assert first["tasks"] == second["tasks"][::-1]


def test_questions_that_vote_for_each_other_need_fewer_labels():
    tasks = digit_tasks()[:18]
    rows, truth = tasks[0].X[:500], {task.name: task.y[:500] for task in tasks}
    together, alone = (certify(rows, truth, f"transfer={t}").report() for t in ("true", "false"))
    assert together.labels < 0.9 * alone.labels


@pytest.mark.parametrize("options", [(), CELLS])
def test_a_person_gives_the_labels_that_a_full_table_would(run, sheet, options):
    direct = run(FULL, *options)[1]
    status, waiting = run(EMPTY, *options)
    lines = read_lines(sheet)
    assert list(lines[0]) == ["request", "row", "id", *TRUTH]
    assert len({line["row"] for line in lines}) == len(lines)
    assert (status, waiting["waiting"]) == (3, sum(list(x.values()).count("") for x in lines))
    assert waiting["forecast"] is None
    assert run() == (status, waiting)
    assert read_lines(sheet) == lines

    assert finish(run, sheet) == direct
    assert (direct["rows_shown"] == direct["rows_read"]) == (not options)
    filled = pl.read_csv("t.filled.csv")
    assert filled.select(FEATURES.columns).equals(FEATURES)
    for task in direct["tasks"]:
        right = filled[task["name"]] == pl.Series(TRUTH[task["name"]])
        by_person = filled[f"{task['name']} (by)"] == "person"
        assert by_person.sum() == task["labels"]
        assert right.filter(by_person).all()
        assert right.mean() >= 0.9
    assert "filled in by lltk" in run(filled, "--state", "other")[1]


def test_answers_in_the_table_are_kept_and_never_asked_for(run, sheet):
    table = pl.concat([FULL[:100], EMPTY[100:]]).with_columns(pl.col(TRUTH).replace("yes", "Y"))
    run(table.with_columns(pl.col(TRUTH).replace("no", "N")))
    assert min(int(line["row"]) for line in read_lines(sheet)) > 100
    finish(run, sheet)
    filled = pl.read_csv("t.filled.csv")
    assert set(filled["topic 0"]) == {"Y", "N"}
    assert set(filled["topic 0 (by)"][:100]) == {"person"}


def test_no_answer_is_lost_to_sorting_comments_or_extra_work(run, sheet):
    run(EMPTY, *CELLS)
    asked = answer_sheet(sheet, TRUTH)
    lines = [line | {"note": f"see {line['id']}"} for line in read_lines(sheet)][::-1]
    left = next(line for line in lines if line["topic 0"] != "skip")
    extra = next(line for line in lines if line["topic 1"] == "skip")
    left["topic 0"], extra["topic 1"] = "", TRUTH["topic 1"][int(extra["row"]) - 1].upper()
    write_lines(sheet, lines, delimiter=";")
    assert run(EMPTY.reverse())[1]["labels"] == asked
    (again,) = (line for line in read_lines(sheet) if line["topic 0"] == "")
    assert (again["id"], again["note"]) == (left["id"], left["note"])


def test_answers_that_nobody_asked_for_replace_none_that_are_chosen():
    def chosen(extra):
        engine, y = lltk.Engine("vote-sequential:ask=cells,epsilon=0.3"), np.full(len(X), np.nan)
        y[:extra], account = SIGNS["topic 0"][:extra], None
        while not (account and (account.certified or engine.inspect()[1]["q"].trial)):
            asked = np.isin(keys, np.array(account.asked if account else [], np.uint64))
            y[asked] = SIGNS["topic 0"][asked]
            list(engine.learn_questions([lltk.Task("q", X, y)]))
            account = engine.attachment("labels", dict).accounts["q"]
        return account.labels - extra

    keys = RowIndex(lltk.Task("", X, X[:, 0])).keys
    assert min(chosen(0), chosen(100)) >= 30


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace(",yes", ",yse", 1), "'yse' is no answer"),
        (lambda text: text.replace("topic 2,", "topic two,", 1), "Restore its header"),
        (lambda text: text.replace("\nr", "\nx"), "made no request"),
    ],
)
def test_a_slip_in_the_sheet_is_refused_and_changes_nothing(run, sheet, edit, message):
    run(EMPTY)
    asked, good = answer_sheet(sheet, TRUTH), sheet.read_text()
    sheet.write_text(edit(good))
    assert message in run()[1]
    assert sheet.read_text() == edit(good)
    sheet.write_text(good)
    assert run()[1]["labels"] == asked


def test_a_changed_table_voids_what_it_must(run):
    run(FULL[:250], "--epsilon", 0.1, "--state", "s", "--predictions", "p.csv")
    row = pl.read_csv("p.csv", infer_schema_length=None).filter(task="topic 0", label=1)["row"][0]
    corrected = FULL[:250].with_columns(FULL["topic 0"][:250].scatter(row - 1, "no"))
    ledger = lambda: lltk.Engine.load("s").attachment("labels", dict)  # noqa: E731
    tests = len(ledger().trials.passed)
    run(corrected, "--state", "s")
    assert len(ledger().trials.passed) == tests + 1
    grown = run(FULL.with_columns(pl.col("topic 1").alias("new")), "--state", "s")[1]
    assert len(grown["tasks"]) == len(TRUTH) + 1
    assert all("these 300 answers" in task["claim"] for task in grown["tasks"])


def test_repeated_rows_keep_their_own_answers(run, sheet):
    twins = pl.concat([EMPTY[:60], EMPTY[:60].with_columns(pl.col("id") + " again")])
    truth = {name: [*y[:60], *y[60:120]] for name, y in TRUTH.items()}
    run(twins)
    answer_sheet(sheet, truth)
    run()
    answer_sheet(sheet, truth)
    twins.reverse().write_csv("t.csv")
    run(None, "--predictions", "p.csv")
    used = pl.read_csv("p.csv", infer_schema_length=None).drop_nulls("label")
    assert len(used) > 60
    assert all((truth[task][-row] == "yes") == label for row, task, _, label in used.rows())


@pytest.mark.parametrize("ask", ["rows", "cells"])
def test_a_person_who_often_cannot_tell_gets_no_certificate(run, sheet, ask):
    truth = {"topic 0": ["?" if i % 4 == 0 else y for i, y in enumerate(TRUTH["topic 0"])]}
    run(EMPTY.select(*FEATURES.columns, "topic 0"), "--ask", ask, "--epsilon", 0.1)
    (task,) = finish(run, sheet, truth=truth)["tasks"]
    assert "cannot tell" in task["reason"]
    assert task["labels"] < len(X) * 0.8


def test_typed_columns_and_embeddings_are_read(cli, tmp_path):
    truth = SIGNS["topic 0"] > 0
    pl.DataFrame(
        {"emb": X, "size": X[:, 0], "a": truth, "b": 1.0 - truth, "c": None}
    ).write_parquet(tmp_path / "t.parquet")
    outcome = cli("certify", tmp_path / "t.parquet", "--questions")
    assert (outcome.status, "Certified 0 of 3" in outcome.out) == (3, True)
    assert list(read_lines(tmp_path / "t.certify.requests.csv")[0]) == ["request", "row", "c"]


def test_a_budget_is_kept_and_can_be_raised(run):
    found = run(FULL, "--budget", 250, "--state", "s")[1]
    assert found["labels"] <= 250
    assert "budget" in next(task["reason"] for task in found["tasks"] if not task["certified"])
    assert all(
        task["certified"] for task in run(None, "--budget", 5000, "--state", "s")[1]["tasks"]
    )


@pytest.mark.parametrize("learner", ["logistic", "oga", "erm", "kernel-logistic"])
def test_any_learner_gives_true_certificates(learner):
    truth = dict(list(SIGNS.items())[:2])
    engine = certify(X[:200], {name: y[:200] for name, y in truth.items()}, learner=learner)
    assert engine.report().learner == learner
    for name, y in truth.items():
        assert holds(engine.predict(name, X[:200]) > 0, y[:200] > 0, epsilon=0.1)
    assert np.mean(engine.predict("topic 0", X)[200:] == truth["topic 0"][200:]) > 0.8


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (FEATURES, (), "no question"),
        (FULL.drop(pl.selectors.float()), (), "--kind COL=text"),
        (FULL.with_columns(FULL["topic 0"].scatter(6, "yse")), (), "row 7"),
        (FULL, ("--epsilon", 0.1, "--recall", 0.8), "either"),
        (FULL, ("--recall", 80), "recall"),
        (FULL, ("--task", "id"), "long table"),
        (FULL, ("--mode", "population"), "'pool'"),
        (FULL, ("--meta", "vote"), "does not certify questions"),
    ],
)
def test_bad_input_is_refused(run, table, options, message):
    status, error = run(table, *options)
    assert status == 2
    assert message in error


def test_another_claim_keeps_the_answers_and_the_log_of_tests(run, sheet):
    run(EMPTY)
    first = finish(run, sheet)
    assert run(None, "--delta", 0.1)[0] == 2
    ledger = lambda: lltk.Engine.load("t.certify.lltk").attachment("labels", dict)  # noqa: E731
    tests = ledger().trials.passed
    second = finish(run, sheet, "--recall", 0.9, "--learner", "logistic")
    assert first["labels"] < second["labels"]
    assert second["rows_shown"] == second["rows_read"]
    assert all(task["claim"].endswith("recall is at least 0.9.") for task in second["tasks"])
    assert ledger().trials.passed[: len(tests)] == tests != []
