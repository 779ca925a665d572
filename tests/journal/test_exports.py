"""A changed export is not learned twice, and a night of new rows is not taken for one."""

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from tests.journal.sales import PANEL, ROWS, assert_as_one_run, edited, run, sales, shipped

c = pl.col
CHANGES = {
    "rounded": [c("price", "y").round(1)],
    "single precision": [c("price", "y").cast(pl.Float32)],
    "other labels": [c("y").shuffle(0)],
    "other units": [c("price") * 1.19, c("y") / 1000],
    "units and rounding": [(c("price") * 1.19).round(1), (c("y") * 1.8 + 32).round()],
    "one feature": [c("price").exp()],
    "most labels": [c("y") + (c("store") != "store 0")],
}
MANY = sales(20, 30).drop("date")


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("change", CHANGES)
def test_an_export_whose_rows_all_changed_is_not_learned_twice(change):
    engine, export = run(ROWS[:100])[0], ROWS.with_columns(CHANGES[change])[:110]
    for table in (export, shuffled(export)):
        with pytest.raises(lltk.LltkError, match=r"append.*replace.*id"):
            run(table, engine)
    run(export, engine, replace=True)
    assert_as_one_run(engine, export)


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("word", ["merge", "append"])
def test_no_earlier_word_lets_a_changed_export_in(word, has_journal):
    engine = run(MANY[:300], no_rows=not has_journal)[0]
    for night in (MANY[300:400], MANY[400:560]):
        run(night, engine, **{word: True})
    for change in ("units and rounding", "other labels", "most labels"):
        export = MANY.with_columns(CHANGES[change])
        for table in (export, export[400:560]):  # a grown history, and the last night's rows
            with pytest.raises(lltk.LltkError, match=r"other values.*are new, or `replace=True`"):
                run(shuffled(table), engine)
    with pytest.raises(lltk.LltkError, match="other values"):  # it could replace no row
        run(export, engine, merge=True)
    run(export, engine, replace=True)
    assert_as_one_run(engine, export)


@pytest.mark.parametrize(
    "frame",
    [PANEL, ROWS.with_row_index("order_id"), sales(1, 60).drop("date"), sales(60, 1)[:, [0, 2, 3]]],
)
def test_nor_with_a_key_a_single_task_or_single_rows(frame):
    engine = run(frame, append=True)[0]
    export = shuffled(frame.with_columns(c("price") * 1.19, (c("y") / 7).round(2)))
    for own in (engine, shipped(engine)):
        with pytest.raises(lltk.LltkError, match="replace=True"):
            run(export, own)


def test_nor_under_fresh_ids():
    engine = run(MANY.with_row_index("order_id"))[0]
    with pytest.raises(lltk.LltkError, match="other values"):
        run(shuffled(MANY.with_columns(c("y").round(1))).with_row_index("order_id", 900), engine)


def test_a_state_without_moments_asks_about_a_table_that_may_be_the_whole_history():
    engine = shipped(run(MANY[:400])[0])
    engine._attachments["seen rows"] = attrs.evolve(engine._attachments["seen rows"], moments=())
    with pytest.raises(lltk.LltkError, match="other values"):
        run(MANY.with_columns(CHANGES["rounded"]), engine)
    assert run(MANY[400:], engine)[1] == (200, 0, 0, 0)


def test_a_merge_for_absent_rows_does_not_answer_for_an_edit():
    engine = run(ROWS[:100], merge=True)[0]
    with pytest.raises(lltk.LltkError, match="Row 51 may be new, or an edit"):
        run(edited(ROWS[:100], 50), engine)
    assert run(edited(ROWS[:100], 50), engine, merge=True)[1] == (1, 0, 0, 99)
    assert run(edited(ROWS[:100], 60), engine)[1] == (1, 0, 0, 99)


def test_nights_that_repeat_their_features_are_asked_about_once():
    first, second, third = (MANY.with_columns(c("y").shuffle(seed)) for seed in range(3))
    engine = run(first, append=True)[0]
    with pytest.raises(lltk.LltkError, match="append=True"):
        run(second, engine)
    assert run(second, engine, append=True)[1] == run(third, engine)[1] == (600, 0, 0, 0)


@pytest.mark.parametrize("options", [{}, {"no_rows": True}])
@pytest.mark.parametrize(
    ("features", "rows"),
    [
        ([], 2),
        (["price"], 1),
        (["price"], 20),
        (["promo"], 1),
        (["promo"], 7),
        (["day", "weekday"], 7),
        (["size", "weekday"], 7),
        (["size", "x"], 1),
    ],
)
def test_the_next_night_of_the_same_tasks_needs_no_option(features, rows, options):
    day = pl.int_range(pl.len()) // 10
    frame = sales(10, 3 * rows).with_columns(
        promo=c("price") > 0.5, day=day, weekday=day % 7, size=c("store").rank(), x=c("price") % 1
    )
    engine = None
    for night in frame.select("store", "y", *features).iter_slices(10 * rows):
        engine, counts = run(night, engine, **options)
        assert counts == (10 * rows, 0, 0, 0)


@pytest.mark.parametrize("options", [{}, {"no_rows": True}])
def test_a_season_that_comes_again_under_later_dates_is_new(options):
    size = c("store").rank("dense")
    frame = PANEL.select("store", day=c("date"), y=size * c("date").dt.weekday() * 9.0 + c("price"))
    assert run(frame[56:112], run(frame[:56], **options)[0])[1] == (56, 0, 0, 0)


def test_moments_add_up_over_nights():
    whole, parts = (run(MANY[:220], no_rows=no_rows)[0] for no_rows in (False, True))
    found = [
        run(MANY[220:300], own)[0]._attachments["seen rows"].moments[0] for own in (whole, parts)
    ]
    ours, theirs = (own.of(("store 3",), ("price",)).ravel() for own in found)
    prices = MANY[:300].filter(store="store 3")["price"].to_numpy()
    assert np.allclose([ours, theirs], [15, prices.mean(), 15 * prices.var()], rtol=1e-5)
