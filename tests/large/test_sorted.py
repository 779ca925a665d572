"""Rows that were sorted by their labels are learned in one random order, however they come."""

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.tables import parts
from lltk_adapters import LifelongClassifier
from tests.large.shops import PANEL, c, folder, run, summary

ROWS = PANEL[:240].drop("date")
YES = ROWS.with_columns(y=(c("price") > 0.7).cast(int)).drop("price")
WORDS = ROWS.with_columns(y="offer").drop("offer")
SORTED = {
    "numbers": (ROWS.sort("y"), ROWS.sort("y", descending=True), ROWS.sort("shop", "y")),
    "two classes": (YES.sort("y"), pl.concat([YES.filter(y=1), YES.filter(c("y").ne_missing(1))])),
    "many classes": (WORDS.sort("y"), WORDS.sort(c("y").str.reverse())),
    "whole tasks": [
        YES.with_columns(shop=c("order_id") // 4, y=c("order_id") // 4 % 3 == 0).sort(
            "y", descending=way
        )
        for way in (False, True)
    ],
}


def read(frame, **options):
    return lltk.read_tasks(frame, task="shop", target="y", **options)


def is_mixed(table):
    return any("sorted by the target" in notice for notice in table.notices)


@pytest.mark.parametrize("kind", SORTED)
def test_every_way_of_sorting_gives_the_same_order(kind):
    tables = list(map(read, SORTED[kind]))
    assert all(map(is_mixed, tables))
    assert len({np.concatenate([task.y for task in own]).tobytes() for own in tables}) == 1
    first = SORTED[kind][0]
    assert not is_mixed(kept := read(first, shuffle=False))
    assert (np.diff(kept[0].rows) > 0).all()


def test_chance_and_time_are_left_alone():
    rng = np.random.default_rng(0)
    for size in (2, 3, 5, 40):
        shop = np.arange(12 * size) // size
        for y in (rng.normal(size=len(shop)), (rng.random(len(shop)) < 0.05) * 1, shop // 6):
            assert not is_mixed(read(pl.DataFrame({"shop": shop, "y": y})))
    growing = ROWS.drop_nulls("y").sort("y").with_columns(age=pl.int_range(pl.len()).over("shop"))
    assert not is_mixed(read(growing))


def test_a_folder_is_mixed_as_one_table_is():
    frame = SORTED["numbers"][0]
    for options in ({}, {"resumable": False}):
        assert summary(run(folder(frame), **options)[1]) == summary(run(frame, **options)[1])


def test_a_corrected_row_of_a_sorted_export_takes_the_place_that_it_would_have_had(monkeypatch):
    monkeypatch.setattr(parts, "MOST_CELLS", 10**9)
    corrected = ROWS.with_columns(c("y") + 9 * (c("order_id") == 50)).sort("y")
    engine, update = run(corrected, run(ROWS.sort("y"))[0])
    assert update.changed == 1
    assert engine.predict_table(ROWS).equals(run(corrected)[0].predict_table(ROWS))


def test_a_nights_sorted_rows_are_mixed_below_unsorted_ones(monkeypatch):
    monkeypatch.setattr(parts, "MOST_CELLS", 10**9)
    first, night = ROWS[:120].drop_nulls("y"), ROWS[120:].sort("y")
    ours, theirs = (run(own, run(first)[0])[0] for own in (first.vstack(night), night))
    assert ours.predict_table(ROWS).equals(theirs.predict_table(ROWS))


def test_an_estimator_serves_the_same_whichever_class_came_first():
    frames = (own.drop_nulls("y").drop("order_id") for own in SORTED["two classes"])
    fitted = (
        LifelongClassifier("shop", meta="pooled").fit(own.drop("y"), own["y"]) for own in frames
    )
    one, other = (own.predict_proba(YES.select("shop", "offer")) for own in fitted)
    assert one.tolist() == other.tolist()
