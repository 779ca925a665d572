"""Task columns, rows of no task, and pandas' indexes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lltk

SALES = pd.DataFrame(
    {"store": list("aabbab"), "dept": [1, 2, 1, 1, 1, 2], "x": range(6), "y": [3.0, 1, 4, 1, 5, 9]}
)


def read(source, task="store", **options):
    return lltk.read_tasks(source, task=task, target="y", **options)


def from_text(tmp_path, text, task="store", **options):
    (tmp_path / "t.csv").write_text(text.replace(";", "\n"))
    return read(tmp_path / "t.csv", task, **options)


def test_a_key_of_several_columns_gives_a_task_for_each_combination():
    table = read(SALES, ["store", "dept"])
    assert table.names == ("a|1", "a|2", "b|1", "b|2")
    assert [task.rows.tolist() for task in table] == [[1, 5], [2], [3, 4], [6]]
    assert [column.name for column in table.schema.columns] == ["x"]
    assert read(SALES, ["dept", "store"], like=table.schema).names == table.names
    assert lltk.read_tasks(SALES, like=table.schema).names == table.names


def test_parts_that_hold_the_separator_do_not_collide():
    frame = SALES[:2].assign(store=["a|b", "a"], dept=["c", "b|c"])
    assert len(read(frame, ["store", "dept"])) == 2


def test_a_later_table_keeps_the_task_column_unless_it_is_renamed():
    schema = read(SALES, drop="dept").schema
    with pytest.raises(lltk.LltkError, match="named by 'store', not 'dept'"):
        read(SALES, "dept", like=schema)
    later = read(SALES.drop(columns="dept").rename(columns={"store": "shop"}), "shop", like=schema)
    assert "'shop' is taken for 'store'" in later.notices[0]


def test_ids_in_place_of_a_column_s_name_are_refused():
    with pytest.raises(lltk.LltkError, match="its name, or a list of names"):
        read(SALES, SALES["store"])


def test_rows_with_no_task_can_be_skipped_and_leave_no_trace(tmp_path):
    text = "store,x,y;a,1,yes;,junk,maybe;b,2,no;a,3,no"
    with pytest.raises(lltk.LltkError, match=r"row 2 .*1 of 4 rows.*skip_missing_task=True"):
        from_text(tmp_path, text)
    table = from_text(tmp_path, text, skip_missing_task=True)
    assert [task.rows.tolist() for task in table] == [[1, 4], [3]]
    assert table.schema == from_text(tmp_path, "store,x,y;a,1,yes;b,2,no;a,3,no").schema
    assert "1 of 4 rows" in table.notices[0]
    with pytest.raises(lltk.LltkError, match=r"row 5 \(line 6\)"):
        from_text(tmp_path, text + ";b,oops,no", skip_missing_task=True)


@pytest.mark.parametrize("label", ["{} Total", "Total {}", "{} - subtotal", "Subtotal", "Total"])
def test_subtotals_are_left_out(tmp_path, label):
    a, b = label.format("a"), label.format("b")
    text = f"store,x,y;a,1,10;a,2,12;{a},3,22;b,3,15;b,4,17;{b},7,32;Grand Total,10,54"
    table = from_text(tmp_path, text)
    assert {task.name: task.rows.tolist() for task in table} == {"a": [1, 2], "b": [4, 5]}
    assert any("left out as a subtotal" in notice for notice in table.notices)


def test_subtotals_of_a_key_of_several_columns_are_left_out(tmp_path):
    text = "store,dept,y;a,1,10;a,2,12;a Total,,22;b,1,15;b,2,18;b,Total,33;c,1,4"
    assert from_text(tmp_path, text, ["store", "dept"]).names == ("a|1", "a|2", "b|1", "b|2", "c|1")


def test_a_task_that_is_only_named_like_a_total_is_kept(tmp_path):
    text = "store,y;Total,5;Aqua,1;Aqua Total,7;Aqua,2;Aqua Total,4;Total Wine,3;Total,6;Aqua,8"
    assert from_text(tmp_path, text).names == ("Total", "Aqua", "Aqua Total", "Total Wine")


def test_a_column_that_restates_the_task_is_left_out():
    ids = np.arange(1100).repeat(3)
    frame = pl.DataFrame({"store": ids, "size": ids * 1.5, "y": np.arange(3300.0)}).with_columns(
        town=pl.format("town {}", pl.col("store") % 1090),
        region=pl.format("r{}", pl.col("store") % 7),
        legacy_id=pl.col("store") + 5000,
    )
    table = read(frame)
    assert [column.name for column in table.schema.columns] == ["size", "region"]
    assert "'town': it only restates the task" in table.notices[0]
    assert len(read(frame[:60], kinds={"town": "category"}).schema.columns) == 3


def test_levels_of_an_index_serve_when_named_and_are_noted_otherwise():
    indexed = SALES.set_index(["store", "dept"])
    assert read(indexed, ["store", "dept"]).names == read(SALES, ["store", "dept"]).names
    assert "'dept' of the index is left out" in read(indexed).notices[0]
    assert not read(indexed, drop="dept").notices
    assert "level 0 of the index" in read(SALES.set_axis(list("uvwxyz"))).notices[0]
    assert not read(SALES.sample(frac=1, random_state=0)).notices


def test_labels_under_another_index_are_refused():
    X, y = SALES[["x"]], SALES["y"]
    reset = X[3:].reset_index(drop=True)
    for rows, labels in ((X, y[::-1]), (X[1:4], y[2:5]), (reset, y[3:])):
        with pytest.raises(lltk.LltkError, match=r"different indexes.*y.to_numpy"):
            lltk.Task("a", rows, labels)
    assert lltk.Task("a", X[::-1], y[::-1]).y.tolist() == y.tolist()[::-1]
