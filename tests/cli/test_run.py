import importlib.metadata
import json
import os
import signal

import polars as pl
import pytest

import lltk
from lltk.predictions.attempts import Attempt
from lltk.state.files import locked
from tests.streams import shop_table
from tests.testing import sound

SHOPS = shop_table()


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Write a table and `lltk run` it, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def call(frame, *options):
        frame.write_csv("shops.csv")
        return cli("run", "shops.csv", "--task", "shop", "--target", "sales", *options)

    return call


def summary(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def saved_predictions(path):
    return lltk.Engine.load(path).predict("s8", SHOPS).tolist()


def test_jobs_give_the_learner_threads_and_change_no_result(run):
    shared = run(SHOPS, "--json", "--jobs", 2)
    assert "on up to 2 threads" in " ".join(shared.err.split())
    assert summary(shared) == summary(run(SHOPS, "--json"))


def test_the_terminal_shows_columns_progress_losses_and_bounds(run):
    outcome = run(SHOPS, "--meta", "ewa-ll-dictionary")
    assert "10/10 tasks" in outcome.err
    bounds = summary(run(SHOPS, "--json"))["bounds"]
    for text in ("price", "day", "alone", "pooled", f"{len(bounds)} bounds did not apply"):
        assert text in outcome.out


def test_whole_number_classes_are_written_as_in_the_table(run):
    frame = SHOPS.with_columns(sales=(pl.col("sales") > 72).cast(int) + 1)
    assert run(frame, "--meta", "alone", "--loss", "zero-one", "--predictions", "p.csv").status == 0
    assert set(pl.read_csv("p.csv", infer_schema=False)["prediction"]) == {"1", "2"}


def test_json_and_predictions_agree_and_keep_the_input_order(run):
    frame = SHOPS.sample(fraction=1, shuffle=True, seed=0)
    frame = frame.with_columns(pl.when(pl.int_range(pl.len()) != 50).then("sales"))
    found = summary(run(frame, "--json", "--predictions", "p.csv"))
    lines = pl.read_csv("p.csv")
    assert lines.columns[:3] == ["row", "task", "prediction"]
    assert lines["row"].to_list() == list(range(1, 201))
    assert lines["task"].to_list() == frame["shop"].to_list()
    assert lines["prediction"].null_count() == 0
    assert lines["status"][50] == "predicted"
    errors = lines.with_columns(error=(pl.col("prediction") - frame["sales"]) ** 2)[1:]
    by_task = errors.group_by("task").agg(pl.col("error").mean())
    assert found["loss"] == pytest.approx(by_task["error"].mean())
    assert found["loss"] < found["baselines"]["alone"]


def test_a_grown_export_teaches_only_its_new_rows(run):
    monday = pl.concat([SHOPS[:100], SHOPS[:3]])
    run(monday, "--state", "s.lltk")
    tuesday = pl.concat([monday, SHOPS[:1], SHOPS[100:]]).select(reversed(SHOPS.columns))
    found = summary(run(tuesday, "--state", "s.lltk", "--json", "--predictions", "p.csv"))
    assert found["skipped"] == 103
    assert [task["rows"] for task in found["tasks"]] == [1, 20, 20, 20, 20, 20]
    assert pl.read_csv("p.csv")["prediction"].is_null().to_list() == [True] * 103 + [False] * 101

    before = saved_predictions("s.lltk")
    again = run(tuesday.reverse(), "--state", "s.lltk")
    assert "Skipped 204 rows" in again.out
    assert saved_predictions("s.lltk") == before


def test_a_row_is_learned_once_its_label_arrives(run):
    run(SHOPS.with_columns(pl.when(pl.int_range(pl.len()) < 195).then("sales")), "--state", "s")
    assert summary(run(SHOPS, "--state", "s", "--json"))["skipped"] == 195


def test_a_column_that_began_empty_teaches_no_row_twice(run):
    late = SHOPS.with_columns(pl.when(pl.int_range(pl.len()) >= 20).then("day"))
    run(late[:20], "--state", "s", "--meta", "alone")
    assert summary(run(late[:40], "--state", "s", "--json"))["skipped"] == 20
    assert summary(run(late[:60].reverse(), "--state", "s", "--json"))["skipped"] == 40


@pytest.mark.parametrize("loss", [(), ("--loss", "square")])
def test_a_target_that_began_with_two_values_goes_on_as_a_number(run, loss):
    shops = SHOPS[:20].with_columns(sales=pl.Series([0.0, 1.0, *SHOPS["sales"][2:20]]))
    run(shops[:2], "--state", "s", "--meta", "alone", *loss)
    assert summary(run(shops, "--state", "s", "--json"))["skipped"] == 2
    assert lltk.Engine.load("s").choices["loss"] == "square"


def test_an_export_in_which_no_row_is_known_gets_a_notice(run):
    assert "no row matched" not in run(SHOPS[:20], "--state", "s", "--meta", "alone").err
    assert "no row matched" not in run(SHOPS[:30], "--state", "s").err
    assert "no row matched" in run(SHOPS[:30].with_columns(shop=pl.lit("0")), "--state", "s").err


def test_append_skips_nothing_and_a_later_export_skips_its_rows(run):
    run(SHOPS, "--state", "s")
    assert summary(run(SHOPS[:5], "--state", "s", "--append", "--json"))["skipped"] == 0
    assert summary(run(pl.concat([SHOPS, SHOPS[:6]]), "--state", "s", "--json"))["skipped"] == 205


@pytest.mark.parametrize("flags", [(), ("--append",), ("--shuffle",)])
def test_ctrl_c_keeps_the_finished_tasks_and_the_same_command_goes_on(run, monkeypatch, flags):
    commit = Attempt.commit

    def interrupted(attempt, state):
        if state.learned == 3:
            os.kill(os.getpid(), signal.SIGINT)
        commit(attempt, state)

    with monkeypatch.context() as patch:
        patch.setattr(Attempt, "commit", interrupted)
        assert run(SHOPS, "--state", "broken", *flags).status == 130
    assert len(lltk.Engine.load("broken").tasks) == 4
    assert summary(run(SHOPS, "--state", "broken", "--json", *flags))["skipped"] == 80
    run(SHOPS, "--state", "whole", *flags)
    assert saved_predictions("broken") == saved_predictions("whole")


@pytest.mark.parametrize("flags", [(), ("--append",)])
def test_ctrl_c_loses_no_prediction(run, monkeypatch, tmp_path, flags):
    frame, commit = pl.concat([SHOPS, SHOPS[:3]]), Attempt.commit
    options = (*flags, "--meta", "alone", "--state", "s", "--predictions", "p.csv")

    def interrupted(attempt, state):
        if {"s2", "s5"} & set(attempt.outcome.raw.names):
            os.kill(os.getpid(), signal.SIGINT)
        commit(attempt, state)

    with monkeypatch.context() as patch:
        patch.setattr(Attempt, "commit", interrupted)
        assert [run(frame, *options).status for _ in range(3)] == [130, 130, 0]
    run(frame, "--meta", "alone", "--predictions", "whole.csv")
    assert (tmp_path / "p.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_appending_rows_that_were_taught_gets_a_warning(run):
    options = "--state", "s", "--append", "--meta", "alone"
    assert "Warning" not in run(SHOPS[:40], *options).err + run(SHOPS[40:80], *options).err
    assert "already taught 10 rows" in run(SHOPS[70:100], *options).err
    assert "already taught 40 rows" in run(SHOPS[:40], *options).err


def test_a_key_of_several_columns_is_remembered_and_written(run, cli):
    frame = SHOPS[:60].with_columns(dept=pl.format("0{}", pl.int_range(pl.len()) % 2))
    options = "--task", "dept", "--state", "s", "--json"
    assert len(summary(run(frame, *options, "--predictions", "p.csv"))["tasks"]) == 6
    rewritten = run(frame.cast({"dept": int}), *options)
    assert summary(rewritten)["skipped"] == 60
    assert "'s0|0' is taken for 's0|00'" in rewritten.err
    predicted = cli("predict", "s", "shops.csv")
    assert "zero-shot" not in predicted.err
    for source in ("p.csv", predicted.out.encode()):
        written = pl.read_csv(source, infer_schema=False)
        assert written["shop", "dept"].equals(frame["shop", "dept"])
    assert "task s1|01" in cli("explain", "s", "--task", "s1", "--task", "01").out


def test_rows_with_no_task_are_skipped_on_request(run, cli):
    frame = SHOPS[:40].with_columns(pl.when(pl.int_range(pl.len()) != 4).then("shop"))
    assert "--skip-missing-task" in run(frame).err
    run(frame, "--skip-missing-task", "--state", "s", "--predictions", "p.csv")
    predicted = cli("predict", "s", "shops.csv", "--skip-missing-task").out.encode()
    for source in ("p.csv", predicted):
        assert pl.read_csv(source)["row"].to_list() == [1, 2, 3, 4, *range(6, 41)]


def test_predict_says_when_it_clamps_a_feature(run, cli):
    run(SHOPS[:20], "--state", "s", "--meta", "alone")
    SHOPS[:1].with_columns(price=1e15).write_csv("new.csv")
    assert "'price' lie far outside" in cli("predict", "s", "new.csv").err


def test_a_state_file_in_use_is_refused(run, tmp_path):
    with locked(tmp_path / "s"):
        outcome = run(SHOPS, "--state", "s")
    assert (outcome.status, outcome.out) == (2, "")
    assert "in use by another run" in outcome.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--meta", "pooled"), "made with --meta alone, not pooled"),
        (("--seed", "1"), "made with --seed 0, not 1"),
        (("--learner", "ogaa"), "Did you mean 'oga'"),
        (("--predictions", "shops.csv"), "would overwrite"),
        (("--report", "nowhere/r.html"), "does not exist"),
        (("--target", "price"), "--target takes one value"),
        (("--seed=0", "--seed", "2"), "--seed takes one value, and was given '0' and '2'"),
        (("--task", "day"), "named by 'shop', not 'shop' and 'day'"),
    ],
)
def test_bad_options_leave_the_state_alone(run, tmp_path, options, message):
    run(SHOPS[:100], "--state", "s", "--meta", "alone")
    before = (tmp_path / "s").read_bytes()
    outcome = run(SHOPS, "--state", "s", *options)
    assert outcome.status == 2
    assert message in outcome.err
    assert (tmp_path / "s").read_bytes() == before


def test_what_cannot_be_saved_is_refused_before_the_run(run, monkeypatch, tmp_path):
    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})
    lltk.register(sound.Unsaveable)
    outcome = run(SHOPS, "--state", "s", "--meta", "alone", "--learner", "unsaveable")
    assert outcome.status == 2
    assert "cannot be saved safely" in outcome.err
    assert "Learning" not in outcome.err
    assert not (tmp_path / "s").exists()


def test_class_predictions_are_spelt_as_in_the_table(run):
    sold = pl.when(pl.col("sales") > 72).then(pl.lit("yes")).otherwise(pl.lit("no"))
    frame = SHOPS.with_columns(sales=sold)
    run(frame, "--meta", "pooled", "--loss", "zero-one", "--predictions", "p.csv")
    assert (pl.read_csv("p.csv")["prediction"] == frame["sales"]).mean() > 0.8


def test_predict_serves_known_and_new_tasks_and_learns_nothing(run, cli, tmp_path):
    run(SHOPS[:180], "--state", "s")
    before = (tmp_path / "s").read_bytes()
    SHOPS[160:].drop("sales").select(reversed(SHOPS.columns[:-1])).write_csv("new.csv")
    outcome = cli("predict", "s", "new.csv")
    assert "1 of 2 tasks are new" in outcome.err
    engine = lltk.Engine.load("s")
    expected = [*engine.predict("s8", SHOPS[160:180]), *engine.predict("?", SHOPS[180:])]
    assert pl.read_csv(outcome.out.encode())["prediction"].to_list() == pytest.approx(expected)
    assert (tmp_path / "s").read_bytes() == before


def test_predict_does_not_read_the_target(run, cli):
    run(SHOPS[:20], "--state", "s", "--meta", "alone")
    SHOPS[:2].with_columns(sales=pl.lit("pending")).write_csv("new.csv")
    assert cli("predict", "s", "new.csv").out.count("predicted") == 2


def test_a_crash_in_a_plugin_is_one_message_that_names_it(run):
    class Fragile(lltk.BatchLearner):
        def fit(self, Z, y, offset, ctx):
            return 1 / 0

        def predict(self, state, Z, offset, ctx):
            return offset

    lltk.register(Fragile)
    try:
        outcome = run(SHOPS, "--meta", "alone", "--learner", "fragile")
    finally:
        lltk.unregister(Fragile)
    assert outcome.status == 2
    assert f"The learner fragile failed at {__file__}" in outcome.err
    assert "ZeroDivisionError" in outcome.err


def test_the_version_is_the_distributions(cli):
    assert cli("--version").out == f"lltk {importlib.metadata.version('lltk-lifelong')}\n"


def test_certify_and_compare_take_a_key_and_skip_rows_with_no_task(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    n = pl.int_range(600, eager=True)
    frame = pl.DataFrame({"a": "007", "b": n % 2, "x": n - 299.5, "ok": n >= 300})
    frame = frame.with_columns(pl.when(n != 4).then("a"))
    frame.write_csv("t.csv")
    table = "t.csv", "--task", "a", "--task", "b", "--target", "ok", "--skip-missing-task"
    assert cli("compare", *table, "--meta", "pooled", "--seeds", "1").status == 0
    assert cli("certify", *table, "--state", "s", "--predictions", "first.csv").status == 0
    frame.cast({"a": int}).write_csv("t.csv")
    later = cli("certify", *table, "--state", "s", "--predictions", "later.csv")
    assert "'7|0' is taken for '007|0'" in later.err
    written = pl.read_csv("later.csv", infer_schema=False)
    assert written.equals(pl.read_csv("first.csv", infer_schema=False))
    assert written.row(4) == ("6", "007|1", "false", "false", "007", "1")
