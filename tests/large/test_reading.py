"""Many files are read as the same rows in one table would be."""

import gc
import shutil
from pathlib import Path

import polars as pl
import pytest

import lltk
from lltk.tables import LargeTable
from tests.large.shops import PANEL, SCATTERED, c, folder

N = c("order_id")
LATE = N >= 400
COLUMNS = {
    "empty at first": pl.when(LATE).then(N % 3 * 1.5),
    "a word among yes and no": pl.when(LATE).then(pl.lit("maybe")).otherwise(pl.lit("yes")),
    "a number that counts the rows": N + 1,
    "words that only look like ids at first": pl.format("c{}", N % 30),
    "the name of the task": pl.format("{} ltd", c("shop")),
    "dates whose order shows late": pl.format("{}/02/2024", N // 30 + 1),
    "vectors": pl.concat_list(N % 5 * 0.5, N % 7 * 0.5),
}


def read(source, **options):
    return lltk.read_tasks(source, **{"task": "shop", "target": "y", **options})


def assert_same(large, whole):
    assert isinstance(large, LargeTable)
    assert (large.schema, large.names, large.rows) == (whole.schema, whole.names, whole.rows)
    assert large.readings == whole.readings
    for ours, theirs in zip(large, whole, strict=True):
        assert ours.X.tobytes() + ours.y.tobytes() == theirs.X.tobytes() + theirs.y.tobytes()
        assert ours.rows.tolist() == theirs.rows.tolist()


@pytest.mark.parametrize("time", [None, "date"])
@pytest.mark.parametrize("frame", [PANEL, SCATTERED, PANEL.sort("shop", "date")])
def test_rows_come_in_the_order_of_one_table(frame, time):
    large, whole = read(folder(frame, rows=40), time=time), read(frame, time=time)
    assert_same(large, whole)
    assert [own.replace("files", "The dataframe") for own in large.notices] == list(whole.notices)


def test_the_last_rows_have_a_say_in_the_schema():
    frame = PANEL.with_columns(**COLUMNS, y=pl.when(LATE).then(7).otherwise(N % 2))
    assert_same(read(folder(frame)), read(frame))


def test_hive_folders_give_columns_and_a_pattern_chooses_files():
    frame = PANEL.with_columns(shop=c("shop").str.replace("shop 1$", "a/b")).sort("shop", "date")
    frame.write_parquet("hive", partition_by="shop")
    for path in Path("hive").glob("*/*"):
        pl.read_parquet(path).drop("shop").write_parquet(path)
    Path("hive/_SUCCESS").touch()
    folder(PANEL[:5], "hive/state.rows")
    shops = ["a/b", *(f"shop {k}" for k in range(12) if k != 1)]
    frame = pl.concat(frame.filter(shop=name) for name in shops).select(pl.exclude("shop"), "shop")
    assert_same(read("hive"), read(frame))
    assert read("hive/shop=shop*1?/*.parquet").names == ("shop 10", "shop 11")


def test_files_may_differ_in_their_columns_and_types():
    first, rest = PANEL[:200].drop("offer").with_columns(c("y").round().cast(int)), PANEL[200:]
    shutil.move(folder(rest, "b"), folder(first))
    Path("files/notes.txt").write_text("hello")
    large = read("files")
    assert_same(large, read(pl.concat([rest, first], how="diagonal_relaxed")))
    assert "such as notes.txt" in large.notices[0]
    assert "part-0.parquet has no column 'offer'" in large.notices[1]


def test_an_error_names_the_file_and_its_row(scratch):
    frame = PANEL.with_columns(shop=pl.when(~N.is_between(143, 400)).then("shop"))
    with pytest.raises(lltk.LltkError, match=r"part-2.parquet, row 4, column 'shop': the cell is"):
        read(folder(frame))
    assert_same(*(read(own, skip_missing_task=True) for own in ("files", frame)))
    Path("files/part-3.parquet").write_bytes(b"PAR1")
    with pytest.raises(lltk.LltkError, match=r"part-3.parquet: it is damaged"):
        read("files")
    for nothing in ("scratch/none*", "files/*.csv"):
        with pytest.raises(lltk.LltkError, match="no Parquet files"):
            read(nothing)
    gc.collect()
    assert not list(scratch.iterdir())
