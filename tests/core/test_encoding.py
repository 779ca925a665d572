from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lltk
from lltk.core.arrays import read_only
from lltk.features.scaling import Anchor, standardiser
from lltk.numerics.moments import Moments
from tests.streams import BARE, online_predictions, predicting_metas, read_shops, shop_table

SHOPS = shop_table(6, 12)


def with_cell(frame, column, row, value):
    values = frame[column].to_list()
    values[row] = value
    return frame.with_columns(pl.Series(column, values))


@cache
def plain_run(meta):
    """The report on `SHOPS` as it is, and each row's prediction."""
    results = []
    report = lltk.Engine(meta).run(read_shops(SHOPS), each=results.append)
    return report, np.concatenate([result.predictions for result in results])


@cache
def relabelled_from(row):
    later = pl.when(pl.int_range(pl.len()) >= row).then(1000 - 7 * pl.col("sales"))
    return read_shops(SHOPS.with_columns(later.otherwise(pl.col("sales")).alias("sales")))


@pytest.mark.parametrize("meta", predicting_metas())
@pytest.mark.parametrize("row", [0, 1, 2, 11, 12, 40])
def test_no_prediction_depends_on_its_own_or_a_later_label(meta, row):
    tasks = relabelled_from(row)[: row // 12 + 2]  # as far as the task after the row's
    after = online_predictions(lltk.Engine(meta, baselines=False), tasks)
    before = plain_run(meta)[1][: len(after)]
    np.testing.assert_allclose(after[: row + 1], before[: row + 1], rtol=1e-9)
    assert not np.allclose(after[row + 1 :], before[row + 1 :])


@pytest.mark.parametrize("meta", predicting_metas())
@pytest.mark.parametrize(
    ("price", "sales"), [((1e6, 1e10), (1e-6, 0)), ((1, 1e3), (1e6, 1e9))], ids=["small", "large"]
)
def test_units_do_not_matter(meta, price, sales):
    units, plain = {"price": price, "sales": sales}, plain_run(meta)[0]
    frame = SHOPS.with_columns(pl.col(n) * factor + shift for n, (factor, shift) in units.items())
    moved, (factor, shift) = lltk.Engine(meta).run(read_shops(frame)), sales
    zero_matters = meta == "auto" and shift  # to its proportional candidate
    assert moved.loss / factor**2 == pytest.approx(plain.loss, rel=2e-2 if zero_matters else 1e-3)
    pooled = plain.baselines["pooled"]
    assert moved.baselines["pooled"] / factor**2 == pytest.approx(pooled, rel=1e-3)


def later_loss(frame):
    return sum(task.loss for task in lltk.Engine(**BARE).run(read_shops(frame)).tasks[10:])


@pytest.fixture(scope="module")
def clean():
    return later_loss(shop_table(30, 20))


@pytest.mark.parametrize("row", [3, 30])
@pytest.mark.parametrize("value", [None, 1e30, -1e12])
def test_one_wild_feature_does_not_spoil_later_tasks(value, row, clean):
    assert later_loss(with_cell(shop_table(30, 20), "size", row, value)) < 1.3 * clean


@pytest.mark.parametrize("column", ["size", "sales"])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e200])
def test_a_number_too_large_to_square_is_read_as_missing(column, value):
    found, empty = (read_shops(with_cell(SHOPS, column, 3, own)) for own in (value, None))
    assert found.schema == empty.schema
    np.testing.assert_array_equal(found[0].X, empty[0].X)
    np.testing.assert_array_equal(found[0].y, empty[0].y)


def test_a_value_taken_for_an_error_is_reported(caplog):
    lltk.Engine("alone").run(read_shops(with_cell(SHOPS, "size", 30, 9999.0)))
    assert "in task 's2', 1 value(s) of 'size' lie far outside" in caplog.text


def test_one_wild_label_does_not_spoil_later_tasks():
    clean = plain_run("auto")[0].tasks[-1]
    dirty = lltk.Engine().run(read_shops(with_cell(SHOPS, "sales", 15, 1e200))).tasks[-1]
    assert dirty.loss < 1.3 * clean.loss


@pytest.mark.parametrize("meta", predicting_metas())
def test_tasks_of_one_row_or_one_class_do_not_stop_a_run(meta):
    frame = SHOPS.with_columns(sales=pl.col("sales") > 72).with_columns(
        shop=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("lone")).otherwise("shop"),
        sales=pl.col("sales") & (pl.col("shop") != "s0"),
    )
    predictions = online_predictions(lltk.Engine(meta), read_shops(frame))
    assert ((predictions > 0) & (predictions < 1)).all()


def test_columns_are_matched_by_name():
    engine = lltk.Engine("pooled")
    engine.run(read_shops(SHOPS))
    expected = engine.predict("s1", SHOPS)
    assert engine.predict("s1", SHOPS.select(reversed(SHOPS.columns))).tolist() == expected.tolist()
    assert engine.predict("s1", SHOPS.reverse())[::-1] == pytest.approx(expected)
    with pytest.raises(lltk.LltkError, match="price"):
        engine.predict("s1", SHOPS.rename({"price": "prize"}))
    with pytest.raises(lltk.LltkError, match="Pass a dataframe with: price, size, day"):
        engine.predict("s1", np.zeros((1, 3)))


def test_a_later_category_and_scale_are_learned_and_spoil_no_stored_predictor():
    engine = lltk.Engine("alone")
    engine.run(read_shops(SHOPS))
    stored = engine.predict("s1", SHOPS)
    holiday = pl.int_range(pl.len()) % 2 == 0
    later = shop_table(1, 200, seed=1).with_columns(
        shop=pl.lit("new"),
        size=pl.col("size") * 1000,
        day=pl.when(holiday).then(pl.lit("holiday")).otherwise("day"),
        sales=pl.col("sales") + 50 * holiday,
    )
    engine.run(read_shops(later))
    assert engine.predict("s1", SHOPS).tolist() == stored.tolist()
    assert np.abs(engine.predict("new", later) - later["sales"].to_numpy()).mean() < 2


def test_more_new_categories_than_spare_slots_share_the_last():
    engine = lltk.Engine("pooled")
    engine.run(read_shops(SHOPS))
    later = SHOPS.with_columns(
        day=pl.format("feast {}", pl.int_range(pl.len()) % 5),
        sales=0 * pl.col("sales") + pl.col("price"),
    )
    engine.run(read_shops(later, like=engine.schema))
    rows = pl.DataFrame({"price": [9.0] * 2, "size": [0.0] * 2, "day": ["feast 1", "feast 4"]})
    first, second = engine.predict("s0", rows)
    assert first == pytest.approx(second)


def test_a_missing_number_is_flagged_so_that_its_absence_can_predict():
    gap = pl.int_range(pl.len()) % 3 == 0
    frame = shop_table().with_columns(
        size=pl.when(~gap).then("size"), sales=pl.col("sales") + 30 * gap
    )
    assert lltk.Engine("pooled").run(read_shops(frame)).tasks[-1].loss < 10


def test_baselines_are_the_same_runs_as_alone_and_pooled():
    baselines = lltk.Engine("alone", learner="oga").run(read_shops(SHOPS)).baselines
    for name, loss in baselines.items():
        assert lltk.Engine(name, learner="oga").run(read_shops(SHOPS)).loss == loss
    assert list(baselines) == ["alone", "pooled"]


values = st.integers(-1000, 1000).map(lambda n: n / 8)


@given(arrays(float, (12, 3), elements=values), st.integers(1, 11))
def test_compiled_moments_equal_numpys(rows, split):
    moments = Moments.empty(3).updated(read_only(rows[:split])).updated(read_only(rows[split:]))
    centre, factor = standardiser(moments, ())
    spread = rows.std(axis=0)
    np.testing.assert_allclose(centre[1:], rows.mean(axis=0)[1:], atol=1e-9)
    np.testing.assert_allclose(1 / factor[1:], np.where(spread > 0, spread, 1)[1:])


@given(
    arrays(float, (12, 2), elements=values | st.just(np.nan)),
    arrays(float, (4, 2), elements=values),
)
def test_compiled_anchoring_equals_numpys(rows, later):
    anchor = Anchor.empty(2).updated(read_only(rows[:6]), ()).updated(read_only(rows[6:]), ())
    X = read_only(np.vstack([rows, later * 1e4]))
    plain = (X - anchor.centre) * anchor.factor
    expected = np.column_stack([np.ones(len(X)), np.nan_to_num(plain)])
    np.testing.assert_allclose(anchor.rows(X), expected, atol=1e-9)


def test_categories_that_a_later_frame_shows_as_booleans_keep_their_meaning():
    smoker = np.array(["yes", "no", "former"] * 20)
    y = 10.0 * (smoker == "yes") + 5.0 * (smoker == "former")
    engine = lltk.Engine("pooled")
    engine.learn(lltk.Task("a", pl.DataFrame({"smoker": smoker}), y))
    result = engine.learn(lltk.Task("b", pl.DataFrame({"smoker": ["yes", "no"]}), [10.0, 0.0]))
    assert result.predictions == pytest.approx([10, 0], abs=0.3)


def test_rare_large_values_that_keep_coming_are_believed():
    rng, engine = np.random.default_rng(0), lltk.Engine("learned-prior")
    for t in range(40):
        X = np.zeros((30, 1))
        X[20] = rng.uniform(200, 400) if t else 0.1
        result = engine.learn(lltk.Task(t, X, X[:, 0] + rng.normal(size=30)))
    assert engine.encode([[400.0]])[0, 1] == pytest.approx(2 * engine.encode([[200.0]])[0, 1], 0.01)
    assert result.predictions[20] == pytest.approx(X[20, 0], rel=0.3)
