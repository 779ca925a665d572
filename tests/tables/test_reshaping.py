"""One series, a column for each series or period, and order lines."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import lltk

LONG = pl.DataFrame(
    {
        "shop": ["a", "b"] * 6,
        "month": [f"2024-{m:02}" for m in range(1, 7) for _ in "ab"],
        "sold": [10.0, 20, 11, None, 12, 22, 13, 23, 14, 24, 15, 25],
    }
)
BY_SERIES, BY_PERIOD = LONG.pivot("shop", index="month"), LONG.pivot("month", index="shop")


def cells(panel):
    rows, times = panel.stacked()
    labels = [None if np.isnan(y) else y for y in rows.y]
    return [
        (rows.names[k], str(np.datetime64(round(24 * t), "h")), y)
        for k, t, y in zip(rows.owners, times, labels, strict=True)
    ]


EXPECTED = cells(lltk.read_tasks(LONG, task="shop", target="sold", time="month"))


def test_one_series_is_named_after_its_target():
    panel = lltk.read_tasks(BY_SERIES, time="month", target="a", drop="b")
    assert cells(panel) == cells(lltk.read_tasks(BY_SERIES, like=panel.schema)) == EXPECTED[::2]


def test_a_column_for_each_series_shares_the_other_columns_as_features():
    table = BY_SERIES.with_columns(holiday=pl.Series(["no", "yes"] * 3))
    panel = lltk.read_tasks(table, time="month")
    assert cells(panel) == EXPECTED
    assert [period.X.ravel().tolist() for period in panel[:2]] == [[0, 0], [1, 1]]
    assert lltk.read_tasks(table.with_columns(c=1), like=panel.schema).names == ("a", "b", "c")


def test_a_column_for_each_period_leaves_out_their_total():
    table = BY_PERIOD.with_columns(size=pl.Series([3, 7]), Total=pl.Series([75, 114]))
    panel = lltk.read_tasks(table, task="shop")
    assert cells(panel) == EXPECTED
    assert panel[0].X.tolist() == [[3], [7]]
    later = lltk.read_tasks(
        table.select("shop", "size", pl.lit(5).alias("Jul-24")), like=panel.schema
    )
    assert cells(later) == [(shop, "2024-07-01T00", 5) for shop in "ab"]


@pytest.mark.parametrize(
    "titles", [["2020", "2021"], ["2020 [YR2020]", "2021 [YR2021]"], ["d_1", "d_2"]]
)
def test_headers_that_are_times(titles):
    assert (
        len(lltk.read_tasks(pl.DataFrame({"shop": "a"} | dict.fromkeys(titles, 5)), task="shop"))
        == 2
    )


def orders(*lines):
    start = dt.datetime(2024, 1, 1)
    rows = [(shop, start + dt.timedelta(day), count, day, ord(shop)) for shop, day, count in lines]
    return pl.DataFrame(rows, ["shop", "at", "count", "price", "size"], orient="row")


def summed(frame, unit, **options):
    return lltk.read_tasks(frame, task="shop", target="count", time="at", sum_by=unit, **options)


def test_sums_are_zero_without_rows_and_know_nothing_of_the_rows():
    frame = orders(("a", 0.3, 1), ("a", 0.9, 2), ("b", 1.5, 1), ("a", 2.0, 1), ("b", 5.5, None))
    panel = summed(frame, "day")
    assert [(shop, time[8:10], y) for shop, time, y in cells(panel)] == [
        *[("a", "01", 3), ("a", "02", 0), ("b", "02", 1), ("a", "03", 1), ("b", "03", 0)],
        ("b", "06", None),
    ]
    assert [column.name for column in panel.schema.columns] == ["size"]
    assert panel.schema.target.classes is None
    assert cells(lltk.read_tasks(frame, like=panel.schema)) == cells(panel)


def test_a_period_that_the_table_cuts_short_is_not_learned():
    panel = summed(orders(*(("a", day + 0.5, 1) for day in range(38))), "week")
    assert [y for *_, y in cells(panel)] == [7, 7, 7, 7, 7, None]
    assert "only a part of the week from 2024-02-05" in panel.notices[-1]


def test_a_sum_that_lacks_many_of_its_labels_is_not_learned():
    panel = summed(orders(*(("a", day, None if day == 9 else 1) for day in range(21))), "week")
    assert [y for *_, y in cells(panel)] == [7, None, 7]


def test_days_are_those_of_the_zone_and_a_repeated_hour_is_two():
    frame = orders(*(("a", 299 + hour / 24, 1) for hour in range(-2, 47)))
    assert [y for *_, y in cells(summed(frame, "day", zone="Europe/Paris"))] == [24, 25]
    assert [y for *_, y in cells(summed(frame, "hour", zone="Europe/Paris"))] == [1] * 49


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LONG, {"task": "shop"}, "which column to predict"),
        (LONG, {"task": "shop", "time": "month"}, "which column to predict"),
        (LONG, {"target": "sold"}, "each row's task"),
        (LONG, {"time": "month", "drop": "sold"}, "no column of numbers"),
        (LONG, {"time": "month", "target": "sold", "sum_by": "fortnight"}, "takes hour, day"),
        (LONG, {"task": "shop", "target": "sold", "sum_by": "day"}, "need a time column"),
        (LONG, {"time": "month", "target": "shop", "sum_by": "year"}, "only numbers"),
        (pl.DataFrame({"year": [2023, 2024], "month": [12, 1]}), {"time": "month"}, "starts again"),
        (LONG[:0], {"time": "month"}, "no rows"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(lltk.LltkError, match=message):
        lltk.read_tasks(table, **options)


def test_the_commands_write_a_line_for_each_task_and_period(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BY_PERIOD.write_csv("t.csv")
    command = "run", "t.csv", "--task", "shop", "--meta", "naive", "--predictions", "p.csv"
    assert cli(*command, "--sum-by", "quarter", "--state", "s").status == 0
    assert pl.read_csv("p.csv").select("task", "time", "prediction").rows()[2] == (
        "a",
        "2024-04-01",
        33,
    )
    BY_PERIOD.select("shop", pl.lit(0).alias("2024-08")).write_csv("next.csv")
    coming = pl.read_csv(cli("predict", "s", "next.csv").out.encode())
    assert coming.select("time", "prediction").rows() == [("2024-07-01", 42), ("2024-07-01", 72)]
    assert "No column can be kept" in cli(*command, "--keep", "shop").err
