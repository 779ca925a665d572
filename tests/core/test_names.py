"""A task has one name, wherever it comes from."""

import datetime as dt
import doctest
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lltk
from lltk.core import names
from lltk.engine.names import NameFinder
from lltk.tables.migrations import respelt_tasks
from lltk.tables.spellings import joined_keys, task_names
from lltk.tables.words import clean_text

X = np.arange(4.0)[:, None]


def frame(*keys):
    """Four rows of each task. The n-th task's level is 100 n."""
    rows = [(key, x, 100.0 * n + x) for n, key in enumerate(keys) for x in range(4)]
    return pd.DataFrame(rows, columns=["store", "x", "y"])


def read(source):
    return lltk.read_tasks(source, task="store", target="y")


def taught(*keys):
    engine = lltk.Engine("alone")
    engine.run(read(frame(*keys)))
    return engine


def test_the_examples_run():
    assert doctest.testmod(names) == (0, 1)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        *((seven, "7") for seven in (7, 7.0, np.float32(7), np.int8(7), "7.0", " 7\xa0")),
        ("007", "007"),
        (np.float32(0.1), "0.1"),
        *((yes, "true") for yes in (True, np.True_, "TRUE")),
        (dt.date(2024, 1, 5), "2024-01-05"),
        (pd.Timestamp("2024-01-05"), "2024-01-05"),
        (np.datetime64("2024-01-05T06:30", "ns"), "2024-01-05 06:30:00"),
        ("cafe\u0301", "café"),
    ],
)
def test_an_argument_a_frame_and_a_file_give_one_name(value, name, tmp_path):
    table = frame(value)
    table.to_csv(tmp_path / "t.csv", index=False)
    assert read(table).names == read(tmp_path / "t.csv").names == (name,)
    assert lltk.Task(value, X, X[:, 0]).name == lltk.OracleTask(value, None, None).name == name
    engine = taught(value)
    assert engine.predict(value, X).tolist() == engine.predict(name, X).tolist()
    assert engine.explain(value) == engine.explain(name)


@pytest.mark.parametrize(
    "value", [pd.Series([7, 7]), pl.Series([7]), np.array([7]), [7], (7, 8), np.nan, pd.NA]
)
def test_many_ids_or_a_missing_one_are_refused(value):
    with pytest.raises(lltk.LltkError, match="name"):
        taught(7, 8).predict(value, X)


@given(st.lists(st.text('a|" \n,', max_size=4), min_size=2, max_size=3))
def test_a_key_gives_its_parts_back_so_no_two_collide(parts):
    assert names.split_key(names.join_key(parts)) == parts


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["007", "012"], ["7", "12"]),
        (["7", "12"], ["007", "012"]),
        (["1.50", "1000"], ["1,5", "1,000"]),
        (["2024-01-02", "2024-01-13"], ["1/2/2024", "1/13/2024"]),
        (["2024-01-02", "2024-02-01", "2024-01-13"], ["02.01.24", "01.02.24", "13.01.24"]),
        (["2024-01", "2024-02-03 06:00:00"], ["Jan-24", "2024-02-03T07:00:00+01:00"]),
        ([True, False], ["WAHR", "FALSCH"]),
        (["New  York", "Rome"], ["New York", " Rome "]),
    ],
)
def test_a_rewritten_table_goes_on_with_the_same_tasks(first, later, caplog):
    engine, unbroken = taught(*first), taught(*first)
    assert engine.run(read(frame(*later))).loss == unbroken.run(read(frame(*first))).loss
    assert engine.tasks == unbroken.tasks
    assert "is taken for" in caplog.text


def test_names_that_one_table_keeps_apart_stay_apart():
    engine = taught("007")
    engine.run(read(frame("7", "007")))
    assert engine.tasks == taught("007", "7").tasks == ("007", "7")
    engine, table = lltk.Engine("alone"), read(frame("007", "7"))
    assert engine.run(table[:1]).visits[0].name != engine.run(table[1:]).visits[0].name


def test_a_name_with_two_matches_is_a_new_task_with_a_notice(caplog):
    engine = taught("007", "07")
    engine.run(read(frame("7")))
    assert engine.tasks == ("007", "07", "7")
    assert "'7' may be '007' or '07'" in caplog.text


def test_an_id_that_lost_its_zeros_is_predicted_as_its_task(caplog):
    engine = taught("001", "007")
    store = pd.read_csv(io.StringIO("store\n007"))["store"][0]
    assert engine.predict(store, X).tolist() == engine.predict("007", X).tolist()
    assert "'7' is taken for '007'" in caplog.text


@pytest.mark.parametrize("value", [7.0, True, " a", ("a", np.int64(1)), dt.datetime(2024, 1, 5)])
def test_a_task_of_the_first_release_gets_today_s_name_unless_it_is_taken(value):
    assert respelt_tasks([str(value), "b"]) == {str(value): lltk.task_name(value)}
    assert respelt_tasks([str(value), lltk.task_name(value)]) == {}


@given(st.lists(st.lists(st.sampled_from([*"07.,a =\"|'\xa0", "TRUE"]), max_size=6).map("".join)))
def test_a_column_is_named_as_its_cells_would_be(cells):
    words = clean_text(pl.Series(cells, dtype=pl.String))
    assert task_names(words).to_list() == list(map(lltk.task_name, words))
    assert joined_keys([words, words]).to_list() == [names.join_key([w, w]) for w in words]


def test_a_finder_follows_its_names_as_they_come_and_go():
    finder, known = NameFinder(), dict.fromkeys(["007|a", "Store 1"])
    assert finder.of_argument((7, "a"), known, ()) == "007|a"
    known["008"] = None
    assert finder.of_argument(8, known, ()) == "008"
    del known["008"]
    known["009"] = None
    assert [finder.of_argument(n, known, ()) for n in (8, 9)] == ["8", "009"]
    assert finder.lookalike("store1", known) == "Store 1"


def test_a_sparse_matrix_is_read_like_a_dense_one_up_to_the_limit():
    assert lltk.Task("a", sparse.coo_array(X), X[:, 0]).X.tolist() == X.tolist()
    assert taught(7).predict(7, sparse.csr_matrix(X)).tolist() == taught(7).predict(7, X).tolist()
    with pytest.raises(lltk.LltkError, match=r"1,000,000 columns. The limit is 5,000"):
        lltk.Task("a", sparse.csr_array((10**5, 10**6)), np.zeros(10**5))


def test_a_value_that_is_clamped_in_a_prediction_gets_a_notice(caplog):
    engine = taught(7)
    engine.predict(7, 50 * X)
    assert not caplog.text
    engine.predict(7, 1e4 * X)
    assert "3 value(s) of 'x' lie far outside" in caplog.text
