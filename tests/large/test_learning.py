"""A large table is learned, revised and predicted as the same rows in memory are."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import lltk
from lltk import workers
from lltk.journal import segments
from lltk.tables import parts
from lltk.tables.large import remainder_of
from lltk.workflows import learn_new_rows
from tests.large.shops import PANEL, SCATTERED, c, folder, run, summary

FORMS = {
    "in time": SCATTERED,
    "by id": SCATTERED.drop("date"),
    "by values": SCATTERED.drop("date", "order_id"),
}


def edited(frame, row):
    return frame.with_columns(c("y") + (pl.int_range(pl.len()) == row))


def outcome(source, engine, **options):
    try:
        return summary(run(source, engine, **options)[1])
    except lltk.LltkError as error:
        return str(error)


@pytest.mark.parametrize("form", FORMS)
def test_every_night_goes_as_in_memory(form, monkeypatch):
    frame = FORMS[form].filter(c("shop") < "shop 5")[:220].with_columns(x=pl.int_range(220) % 7)
    monkeypatch.setattr(segments, "_ROWS", 32)
    gap = frame[:100].vstack(frame[110:])
    nights = [
        (frame[:170].drop("offer"), {"interval": 0.8}),
        (edited(frame, 150), {}),
        (gap, {}),
        (gap, {"replace": True}),
    ]
    large, whole = lltk.Engine("pooled"), lltk.Engine("pooled")
    for rows, options in nights:
        ours = outcome(folder(rows), large, **options)
        large.save("state")
        large = lltk.Engine.load("state")
        with monkeypatch.context() as patch:
            patch.setattr(parts, "MOST_CELLS", 10**9)
            assert ours == outcome(rows, whole, **options)
    large.forget("shop 3")
    monkeypatch.setattr(parts, "MOST_CELLS", 10**9)
    whole.forget("shop 3")
    assert large.predict_table(frame).equals(whole.predict_table(frame))
    hashes = (own.attachment("seen rows", list).hashes.tolist() for own in (large, whole))
    assert next(hashes) == next(hashes)


@pytest.mark.parametrize("form", ["in time", "by id"])
def test_an_interrupted_run_goes_on_and_loses_no_prediction(form, caplog):
    frame, asked = FORMS[form][:200], iter(range(99))
    with ThreadPoolExecutor(2) as threads, workers.using(executor=threads) as pool:
        pool.count = 2  # so the journal is written while the model learns
        engine, stopped = run(folder(frame), stop=lambda: next(asked) > 7)
        resumed = run("files", engine)[1]
    assert not stopped.complete
    assert caplog.text.count("pooled learns in this process alone") == 2
    labelled = frame["y"].is_not_null()
    assert resumed.predictions.filter(labelled)["prediction"].equals(
        run(frame)[1].predictions.filter(labelled)["prediction"]
    )
    assert run(frame, engine)[1].skipped == labelled.sum()


def test_a_shuffled_table_has_the_order_that_it_has_in_memory():
    frame, read = FORMS["by id"][:200], {"shuffle": True, "seed": 3}
    ours, theirs = (run(source, read=read)[1] for source in (folder(frame), frame))
    assert summary(ours) == summary(theirs) != summary(run(frame)[1])


def test_many_classes_have_the_same_columns():
    frame = PANEL[:200].drop("date").with_columns(y=c("offer")).drop("offer")
    assert summary(run(folder(frame))[1]) == summary(run(frame)[1])


def test_engine_run_has_the_backtest_and_the_coming_periods():
    options = {"task": "shop", "target": "y", "time": "date"}
    ours, theirs = (
        lltk.Engine("pooled").run(lltk.read_tasks(source, **options), horizon=2).backtest
        for source in (folder(SCATTERED), SCATTERED)
    )
    assert ours.distances == theirs.distances != ()
    assert ours.outlook.predictions.tolist() == theirs.outlook.predictions.tolist()
    assert ours.outlook.history.y.tolist() == theirs.outlook.history.y.tolist()


@pytest.mark.usefixtures("text_only")
@pytest.mark.parametrize("time", [[], ["--time", "date"]])
def test_the_commands_take_a_folder_and_write_parquet(cli, time):
    frame = SCATTERED.filter(c("order_id") < 180)
    frame.write_csv("table.csv")
    found, kept = [], ["--interval", 0.8, "--keep", "order_id"]
    for source, out in ((folder(frame), "a.parquet"), ("table.csv", "b.csv")):
        read, state = pl.read_parquet if out == "a.parquet" else pl.read_csv, f"{out}.lltk"
        command = ["run", source, "--task", "shop", "--target", "y", *time, "--json", *kept]
        said = json.loads(cli(*command, "--state", state, "--predictions", out).out)
        said.get("backtest", {}).pop("traces", None)
        found.append([said, read(out).rows(), cli("predict", state, source, *kept).out])
        if time:
            assert cli("forecast", state, "--horizon", 2, "--predictions", out).status == 0
            found[-1].append(read(out).rows())
    assert found[0] == found[1]
    assert (
        "a part of the table" in cli("predict", state, "files", "--predictions", "files/p.pq").err
    )
    assert cli(*command[:1], "files", *command[2:6], *time, "--report", "r.html").status == 0
    assert "shop 3" in Path("r.html").read_text()


def test_sums_are_those_of_the_rows_in_memory_in_any_order(monkeypatch):
    lines = SCATTERED.with_columns(
        c("date").cast(pl.Datetime) + pl.duration(minutes=c("order_id")),
        size=c("shop").rank("dense"),
    )
    early, read = lines.filter(c("order_id") < 400), {"sum_by": "week"}
    large, whole = lltk.Engine("pooled"), lltk.Engine("pooled")
    options = {"task": "shop", "target": "y", "time": "date", **read}
    for rows in (early, edited(lines, 7)):
        table = large.read_tasks(folder(rows), **options)
        assert remainder_of(table).unsummed.folders
        assert [column.name for column in table.schema.columns] == ["size"]
        ours = summary(learn_new_rows(large, table, predictions=True))
        with monkeypatch.context() as patch:
            patch.setattr(parts, "MOST_CELLS", 10**9)
            assert ours == summary(run(rows, whole, read)[1])
    backwards = lltk.read_tasks(rows.reverse(), **options).by_task
    assert {task.name: task.y.tobytes() for task in backwards} == {
        task.name: task.y.tobytes() for task in table.by_task
    }


def test_a_sum_loses_no_small_label_among_large_ones():
    labels = [1e15, 0.1, -1e15, 1e-30, 0.2, 0.0]
    lines = pl.DataFrame({"date": PANEL["date"][0], "y": labels})
    assert lltk.read_tasks(lines, target="y", time="date", sum_by="day")[0].y == [math.fsum(labels)]


def test_an_empty_folder_gets_a_file_of_predictions_for_each_part(cli):
    engine, out = run(PANEL[:200])[0], Path("out")
    engine.save("state")
    out.mkdir()
    assert cli("predict", "state", folder(PANEL[200:]), "--predictions", out).status == 0
    assert len(list(out.iterdir())) > 1
    assert pl.read_parquet(out).equals(engine.predict_table(PANEL[200:]))
    assert "not empty" in cli("predict", "state", "files", "--predictions", out).err
    Path("files/out").mkdir()
    assert "a part of" in cli("predict", "state", "files", "--predictions", "files/out").err
    assert not list(Path().glob(".out*"))
