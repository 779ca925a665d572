"""A later table, or one task's dataframe, is read as the first table was."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lltk import Engine, LltkError, Task, read_tasks
from lltk.tables import read_frame
from tests.tables.samples import content, in_file_order, read_shops, shops

SHOPS = shops()
FIRST = read_shops(SHOPS)


def test_columns_are_matched_by_name_and_extra_ones_get_a_notice():
    later = SHOPS.select(SHOPS.columns[::-1]).rename(str.upper).with_columns(note=pl.lit("x"))
    table = read_tasks(later, like=FIRST.schema)
    assert content(table) == content(FIRST)
    assert table.schema is FIRST.schema
    assert "'note'" in table.notices[0]
    assert read_tasks(later, like=FIRST.schema, drop=["note", "gone"]).notices == ()


def test_a_missing_column_is_an_error():
    with pytest.raises(LltkError, match=r"no column 'price', which the first .* mean 'prices'"):
        read_tasks(SHOPS.rename({"price": "prices"}), like=FIRST.schema)


def test_the_target_may_be_absent_unless_it_is_named():
    table = read_tasks(SHOPS.drop("sales"), like=FIRST.schema)
    assert np.isnan(in_file_order(table)[1]).all()
    with pytest.raises(LltkError, match="no column 'sales'"):
        read_shops(SHOPS.drop("sales"), like=FIRST.schema)
    with pytest.raises(LltkError, match="the first table's target was 'sales'"):
        read_tasks(SHOPS, target="price", like=FIRST.schema)


def test_a_tiny_file_keeps_the_kinds_and_notations(read):
    first = read(code=["A", "007", "B", "C"], day=["13/01/1970"] * 4, on=["yes", "no"] * 2)
    later = read(like=first.schema, code=["007", "9"], day=["01/02/1970", ""], on=[1, 0], y=[0, 1])
    np.testing.assert_equal(in_file_order(later)[0], [[1, 31, 1], [4, np.nan, 0]])
    assert later.schema.columns[0].categories == ("A", "007", "B", "C", "9")
    assert later.schema.target.classes is None


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ({"x": [1, 2]}, {"x": ["", "high"]}, "'high' is not a number"),
        ({"x": [1, 2]}, {"x": ["", "2024-01-01"]}, "a date, where the first table had a number"),
        ({"x": ["2024-01-01"] * 2}, {"x": ["", 45292]}, "a number, where .* had a date"),
        ({"x": ["yes", "no"]}, {"x": [1, 2]}, "a number, where the first table had a boolean"),
        ({"y": [0, 1]}, {"y": [1, 2]}, "2 is a third class, beside 0 and 1"),
        ({"y": ["cat", "dog"]}, {"y": ["DOG", "emu"]}, "'emu' is a third class"),
        ({"y": ["cat", "dog"]}, {"y": ["", 1]}, "'1' is a third class"),
        ({"y": [1, 2, 3, 4]}, {"y": ["", "high"]}, "'high' is not a number"),
    ],
)
def test_a_change_of_kind_names_its_row(first, later, message, read):
    with pytest.raises(LltkError, match=f"row 2 .*{message}"):
        read(like=read(**first).schema, **later)


def test_a_new_word_among_booleans_is_missing_with_a_notice(read):
    later = read(like=read(x=["yes", "no"]).schema, x=["yes", "maybe"], y=[0, 10])
    np.testing.assert_equal(in_file_order(later)[0], [[1], [np.nan]])
    assert "'maybe' is read as missing" in later.notices[0]


@pytest.mark.parametrize(
    ("first", "later", "y"),
    [
        (["yes", "no"], ["FALSE", "TRUE"], [0, 1]),
        (["yes", "no"], [0, 1], [0, 1]),
        ([-1, 1], ["no", "yes"], [-1, 1]),
        (["", ""], ["no", "yes"], [0, 1]),
        (["N", "N"], ["Y", "N"], [1, 0]),
        (["cat", "dog"], ["Dog", "Dog"], [1, 1]),
    ],
)
def test_classes_keep_their_meaning(first, later, y, read):
    assert in_file_order(read(like=read(y=first).schema, y=later))[1].tolist() == y


@pytest.mark.parametrize(
    ("labels", "classes", "y"),
    [
        ([2.5, 4], None, [2.5, 4]),
        ([1.234, None], None, [1.234, np.nan]),
        (np.array([1, 0]), (0, 1), [1, 0]),
        (pl.Series([True, None]), (0, 1), [1, np.nan]),
        (pd.Series(["dog", "cat"]), (0, 1), [1, 0]),
        (np.array(["cat", "cat"]), (0, 1), [1, 1]),
    ],
)
def test_one_task_s_labels_are_classes_only_if_plainly_so(labels, classes, y):
    _, read, schema = read_frame(pd.DataFrame({0: [1, 2]}), labels)
    np.testing.assert_equal(read, y)
    assert schema.target.classes == classes


def test_one_task_s_frame_keeps_every_column_and_is_left_unchanged(caplog):
    frame = pd.DataFrame({"id": range(30), "x": np.inf})
    X, y, _ = read_frame(frame)
    assert (X[:, 0].tolist(), y) == (list(range(30)), None)
    assert np.isnan(X[:, 1]).all()
    assert np.isinf(frame["x"]).all()
    assert "row 1, column 'x': inf" in caplog.text


@pytest.mark.parametrize("library", [pd, pl])
def test_the_labels_own_column_is_no_feature(library):
    frame = library.DataFrame({"x": [1, 2, 4], "y": [3.0, None, 5.0]})
    assert Task("a", frame, frame["y"]).X.tolist() == [[1], [2], [4]]
    assert Task("a", frame, [7, 8, 9]).X.shape == (3, 2)


@pytest.mark.parametrize("library", [pd, pl])
def test_text_in_a_column_that_began_empty_is_learned(library):
    engine = Engine("pooled", baselines=False)
    engine.learn(Task("a", library.DataFrame({"offer": [None] * 4}), [0, 0.1, -0.1, 0]))
    offers = library.DataFrame({"offer": ["half", None, "free"] * 30})
    engine.learn(Task("b", offers, [5, 0, 9] * 30))
    assert engine.predict("b", offers[::-1][:3]) == pytest.approx([9, 0, 5], abs=0.3)


def test_a_later_frame_of_dates_for_numbers_is_refused():
    engine = Engine("alone", baselines=False)
    engine.learn(Task("a", pl.DataFrame({"day": [45292, 45293]}), [3, 4]))
    with pytest.raises(LltkError, match=r"'day' held a number .* now holds a date"):
        engine.learn(Task("b", pl.DataFrame({"day": ["2024-01-03"]}), [5]))


@pytest.mark.parametrize("first", [["yes", "no"], ["N", "N"], [1, -1]])
def test_later_frames_may_spell_no_and_yes_in_any_way(first):
    engine, frame = Engine("alone", baselines=False), pl.DataFrame({"x": [1, 0] * 10})
    engine.learn(Task("a", frame[:2], first))
    engine.learn(Task("b", frame, [True, False] * 10))
    assert engine.predict("b", frame[:2]).round().tolist() == [1, 0]


def test_words_learned_as_numbers_keep_their_meaning():
    engine, frame = Engine("alone", loss="square", baselines=False), pl.DataFrame({"x": [1] * 20})
    engine.learn(Task("a", frame, ["churn", "stay"] * 10))
    engine.learn(Task("b", frame, ["churn"] * 20))
    assert engine.predict("b", frame[:1]) == pytest.approx([0], abs=0.1)


@pytest.mark.parametrize("first", [[0, 1], [2.5, 7]])
def test_a_later_frame_of_words_for_numbers_is_refused(first):
    engine, frame = Engine("alone", baselines=False), pl.DataFrame({"x": [1, 0]})
    engine.learn(Task("a", frame, first))
    with pytest.raises(LltkError, match="'cat' is not a number"):
        engine.learn(Task("b", frame, ["cat", "dog"]))


def test_a_column_that_outgrows_its_room_gets_effects_and_no_refusal(read, caplog):
    engine = Engine("alone", baselines=False)
    engine.run(read(ticket=["t0", "t1", "t2"]))
    engine.run(read(like=engine.schema, ticket=[f"t{n}" for n in range(1100)]))
    assert set(engine.explain().ids["ticket"]) == {f"t{n}" for n in range(3, 1100)}
    assert "learned as one" not in caplog.text


def test_labels_of_the_wrong_shape():
    with pytest.raises(LltkError, match="one dimension"):
        Task("a", SHOPS, np.zeros((30, 1)))
    with pytest.raises(LltkError, match="must hold 30 labels"):
        Task("a", SHOPS, [1, 2])


def test_an_engine_predicts_the_same_from_reordered_columns_and_takes_a_new_category():
    engine = Engine("alone", baselines=False)
    engine.run(FIRST)
    expected = engine.predict("007", SHOPS)
    shuffled = pd.DataFrame(SHOPS.select(SHOPS.columns[::-1]).to_dict(as_series=False))
    np.testing.assert_array_equal(engine.predict("007", shuffled), expected)
    assert np.isfinite(engine.predict("007", shuffled.assign(region="Mars"))).all()


def test_extreme_and_missing_values_spoil_no_prediction(read):
    x = np.random.default_rng(0).normal(size=60).round(2)
    cells, labels = list(1e10 + x), list(1e9 + 3 * x)
    cells[10:13], labels[20:22] = ["inf", "NaN", "1e200"], ["-inf", "1e200"]
    results = []
    Engine("alone", baselines=False).run(read(x=cells, y=labels), each=results.append)
    np.testing.assert_allclose(results[1].predictions[-10:] - 1e9, 3 * x[1::2][-10:], atol=1)
