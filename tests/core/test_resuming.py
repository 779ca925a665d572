"""The Python forms of `lltk run --state` and `lltk predict`."""

import polars as pl
import pytest

import lltk
from lltk.workflows import learn_new_rows
from tests.streams import shop_table

SHOPS = shop_table()[:60].with_columns(pl.col("shop").str.replace("s", "00"))


def taught(frame=SHOPS, **options):
    engine = lltk.Engine("alone", **options)
    learn_new_rows(engine, engine.read_tasks(frame, task="shop", target="sales"))
    return engine


def test_python_and_the_command_share_one_state(cli, tmp_path):
    state, table = tmp_path / "s", tmp_path / "t.csv"
    taught(SHOPS[:50]).save(state)
    SHOPS.write_csv(table)
    outcome = cli("run", table, "--task", "shop", "--target", "sales", "--state", state)
    assert "Skipped 50 rows" in outcome.out
    frame = lltk.Engine.load(state).predict_table(table)
    assert frame.write_csv() == cli("predict", state, table).out


def test_rows_are_skipped_however_the_table_was_read_or_spelt():
    table = lltk.read_tasks(SHOPS.cast({"shop": int}), task="shop", target="sales")
    update = learn_new_rows(taught(SHOPS[:50]), table, predictions=True)
    assert update.skipped == 50
    assert update.predictions["status"].to_list() == ["skipped"] * 50 + ["learned"] * 10


def test_a_slice_of_a_table_gets_the_predictions_of_its_own_rows():
    table = lltk.read_tasks(SHOPS, task="shop", target="sales")
    frame = learn_new_rows(lltk.Engine("alone"), table[1:2], predictions=True).predictions
    assert frame["row"].to_list() == list(range(21, 41))
    assert set(frame["task"]) == {"001"}


def test_predict_table_keeps_the_rows_order_and_notes_new_tasks(caplog):
    engine, rows = taught(SHOPS[:40]), SHOPS.sample(20, seed=0)
    frame = engine.predict_table(rows.drop("sales"))
    assert frame.columns == ["row", "task", "prediction", "status"]
    assert frame["task"].equals(rows["shop"], check_dtypes=True)
    expected = [engine.predict(row["shop"][0], row)[0] for row in rows.iter_slices(1)]
    assert frame["prediction"].to_list() == pytest.approx(expected)
    assert "1 of 3 tasks are new" in caplog.text


@pytest.mark.parametrize("classes", [(1, 2), ("high", "low")])
def test_predict_table_gives_classes_as_the_table_has_them(classes):
    above = pl.col("sales") > pl.col("sales").median().over("shop")
    frame = SHOPS.with_columns(above.replace_strict([False, True], classes))
    assert set(taught(frame, loss="hinge").predict_table(frame)["prediction"]) == set(classes)


def test_predict_table_needs_an_engine_that_learned_from_a_table():
    with pytest.raises(lltk.LltkError, match="knows no task column"):
        lltk.Engine().predict_table(SHOPS)
