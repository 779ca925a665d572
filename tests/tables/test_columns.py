"""How a column's cells decide what it is."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lltk
from lltk import LltkError, read_tasks
from tests.tables.samples import in_file_order, read_shops, shops

NAN = np.nan


def first_column(table):
    return in_file_order(table)[0][:, 0]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["007", "08", ""], "number", [7, 8, NAN]),
        (["1.234", "2.345"], "number", [1.234, 2.345]),
        (["1,234", "1,234,567", "12,34,567"], "number", [1234, 1234567, 1234567]),
        (["1'234.5", "12-", "１２"], "number", [1234.5, -12, 12]),
        (["12.3%", "7 %", "NA"], "number", [0.123, 0.07, NAN]),
        (["3,50 €", "-1,25 €"], "number", [3.5, -1.25]),
        (["21.5°C", "-3°C"], "number", [21.5, -3]),
        (["06:00", "6:00:00 PM"], "number", [0.25, 0.75]),
        (["", "NA"], "number", [NAN, NAN]),
        (["1970-01-02", "1969-12-31 12:00", "1970/1/3"], "date", [1, -0.5, 2]),
        (["1/13/1970 12:00 AM", "1/2/1970 6:00 pm"], "date", [12, 1.75]),
        (["1970-02", "Mar 1970", "Friday, January 2, 1970"], "date", [31, 59, 1]),
        (["2010-11", "2011-12", "2012-13"], "category", [0, 1, 2]),
        (["Y", "n", "?"], "boolean", [1, 0, NAN]),
        (["yes", "1", "0", "0"], "boolean", [1, 1, 0, 0]),
        (["F", "F"], "category", [0, 0]),
        (["yes", "no", "maybe"], "category", [0, 1, 2]),
        (["none", "low", "NULL", " low"], "category", [0, 1, NAN, 1]),
        (["top 25%", "mid 50%"], "category", [0, 1]),
        (["18-24", "25-34", "65+"], "category", [0, 1, 2]),
        (["1 year", "2 years"], "category", [0, 1]),
        (["1.2.3", "1.2.10"], "category", [0, 1]),
    ],
)
def test_kinds(cells, kind, values, read):
    table = read(x=cells)
    assert table.schema.columns[0].kind == kind
    np.testing.assert_equal(first_column(table), values)


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "2.5", "about 3"],
        ["1", "0", "l", "1", "0"],
        ["$1", "$2", "€3"],
        ["1 kg", "2 kg", "heavy"],
        ["1", "2", "3 approx"],
        ["1.5", "2.5", "3,5"],
        ["2024-01-01", "2024-01-02", "2024-02-30"],
        ["13/01/2024", "14/01/2024", "01/15/2024"],
        ["1", "2", *["unknown"] * 200, *range(100)],
    ],
)
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_stray_word_is_an_error_that_names_its_cell(cells, column, read):
    place = f"table.csv, row 3 (line 4), column '{column}': '{cells[2]}' is not a"
    with pytest.raises(LltkError, match=re.escape(place)):
        read(**{column: cells})


def test_codes_that_mix_numbers_and_words_are_categories_with_a_notice(read):
    table = read(grade=["1", "K", "02", "3"] * 5)
    assert table.schema.columns[0].categories == ("1", "K", "02", "3")
    assert "row 2 (line 3), column 'grade': 'K' is no number" in table.notices[0]


@pytest.mark.parametrize("word", ["inf", "-Infinity", "1e200", "1e100", "1e999", "-3.4028235e38"])
def test_a_huge_value_is_missing_with_a_notice(word, read):
    table = read(x=[1e37, word, 3, word], y=[5, 6, word, 8.5])
    X, y = in_file_order(table)
    np.testing.assert_equal([X[:, 0], y], [[1e37, NAN, 3, NAN], [5, 6, NAN, 8.5]])
    notices = "\n".join(table.notices)
    assert re.search(r"table.csv, row 2 .* column 'x': .* missing, like 1 more", notices)
    assert re.search(r"table.csv, row 3 .* column 'y': .* missing\.", notices)


@pytest.mark.parametrize(
    ("separator", "cells", "message"),
    [
        (",", ["01/01/2024", "01/02/2024"], "could be 1 February 2024 or 2 January 2024"),
        ("\t", ["5", "1,234"], "could be 1234 or 1.234"),
        (";", ["5", "1.234"], "could be 1.234 or 1234"),
    ],
)
def test_what_nothing_settles_is_an_error(separator, cells, message, read):
    with pytest.raises(LltkError, match=f"row 2 .*'x': .* ambiguous: it {message}.* Write the"):
        read(separator=separator, x=cells)


@pytest.mark.parametrize(
    ("separator", "cell", "other", "value"),
    [
        (",", "01/02/1970", "13/02/1970", 31),
        (",", "01/02/1970", "02/13/1970", 1),
        ("\t", "1,234", "0.5", 1234),
        ("\t", "1,234", "0,5", 1.234),
        (";", "1.234", "0,5", 1234),
        (";", "1.000", "0,5", 1000),
        (",", "1.000", "0,5", 1000),
        (";", "1,234", "5", 1.234),
        (",", "1,234", "5", 1234),
    ],
)
def test_the_file_settles_what_the_column_cannot(separator, cell, other, value, read):
    table = read(separator=separator, x=[cell], z=[other])
    assert first_column(table) == [value]
    assert f"'{cell}' is read with the" in table.notices[0]


ROWS = np.arange(40)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", ROWS * 7 + 1000),
        ("visit_id", ROWS * 7),
        ("pupilID", np.random.default_rng(0).permutation(1000)[:40]),
        ("order_number", [*ROWS[:38], 0, 1]),
        ("pupil", ROWS[::-1] + 1),
        ("rownames", ROWS[:5]),
        ("code", [f"{i * 7919:x}-q" for i in ROWS]),
        ("invoice_no", [*ROWS[:39], "C39"]),
        ("Unnamed: 0", ROWS % 4),
    ],
)
def test_an_identifier_is_left_out_with_a_notice(name, cells, read):
    table = read(**{name: cells})
    assert table.schema.columns == ()
    assert "row identifier" in " ".join(table.notices)
    assert table.readings[2].role == "left out"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Days", ROWS),
        ("week_no", ROWS),
        ("x1", ROWS),
        ("position", ROWS // 2),
        ("income", ROWS**2 + 20_000),
        ("weight", ROWS + 0.5),
        ("price_index", ROWS * 3),
        ("paid", ROWS * 3),
        ("region_id", ROWS % 5),
        ("when", np.datetime64("2024-01-01") + ROWS),
        ("colour", ["red", "green", "blue", "grey"]),
    ],
)
def test_a_real_feature_is_kept(name, cells, read):
    table = read(**{name: cells})
    assert [column.name for column in table.schema.columns] == [name]
    assert not any(name in notice for notice in table.notices)


@pytest.mark.parametrize(
    ("cells", "classes", "words", "y"),
    [
        (["yes", "No", "", "YES"], (0, 1), ("No", "yes"), [1, 0, NAN, 1]),
        (["TRUE", "FALSE"], (0, 1), ("FALSE", "TRUE"), [1, 0]),
        (["spam", "Ham", "Spam", "-"], (0, 1), ("Ham", "spam"), [1, 0, 1, NAN]),
        (["+", "-", ""], (0, 1), ("-", "+"), [1, 0, NAN]),
        (["yes", "yes"], (0, 1), ("no", "yes"), [1, 1]),
        (["4", "2"], (2, 4), None, [4, 2]),
        (["1", "1"], (0, 1), None, [1, 1]),
        (["-1", ""], (-1, 1), None, [-1, NAN]),
        (["", ""], (0, 1), None, [NAN, NAN]),
        (["5", "5"], None, None, [5, 5]),
    ],
)
def test_targets(cells, classes, words, y, read):
    table = read(y=cells)
    assert (table.schema.target.classes, table.schema.target.words) == (classes, words)
    np.testing.assert_equal(in_file_order(table)[1], y)


def test_a_third_class(read):
    table = read(y=["cat", "cta", "dog", "cat", "dog", "Cat"])
    assert table.schema.target.levels == ("cat", "cta", "dog")
    assert in_file_order(table)[1].tolist() == [0, 1, 2, 0, 2, 0]
    assert "row 2 (line 3), column 'y': 'cta' is read as a class of its own" in table.notices[0]
    table = read(y=[0, 1, 0, 1, 2])
    assert table.schema.target.classes is None
    assert "row 5 (line 6), column 'y': 2 is a third value" in table.notices[0]
    with pytest.raises(LltkError, match="every label is 'cat'"):
        read(y=["cat", "cat"])


def test_task_names_stay_text(read):
    names = ("007", "7", "NA", "1.10", "1.1", "1e3", "12345678901234567890", "a", "A")
    assert read(task=[*names, " 7.0 ", "7,0"]).names == names


@pytest.mark.parametrize("column", ["task", "x"])
def test_names_that_look_alike_stay_apart_with_a_notice(column, read):
    [notice] = read(**{column: ["St Ives", "Hull", "St\xa0Ives", "st ives."]}).notices
    assert f"row 4 (line 5), column '{column}': 'st ives.' and 'St Ives' are kept apart" in notice


def test_a_declared_category_of_numbers_stays_one():
    frame = pd.DataFrame({"t": "a", "zone": [3, 1, None], "y": [2, 2, 4]}).astype("category")
    schema = read_tasks(frame, task="t", target="y").schema
    assert (schema.columns[0].categories, schema.target.classes) == (("3", "1"), (2, 4))


def test_a_column_of_lists_of_words_is_refused_unless_dropped():
    frame = pl.DataFrame({"t": "a", "tags": [["a"], ["b"]], "y": 5})
    with pytest.raises(LltkError, match=r"column 'tags': .* Drop the column"):
        read_tasks(frame, task="t", target="y")
    assert read_tasks(frame, task="t", target="y", drop="TAGS")[0].X.shape == (2, 0)


def test_readings_say_how_each_column_was_read():
    assert [str(reading) for reading in read_shops(shops(), drop=["visits"]).readings] == [
        "store (task): 3 tasks",
        "day (feature): date",
        "price (feature): number",
        "visits (left out): as asked",
        "region (feature): 3 categories ('north', 'Genève', 'south, east')",
        "promo (feature): boolean ('false' or 'true')",
        "share (feature): number, 4 missing",
        "sales (target): number",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "stor", "target": "sales"}, "no column 'stor'. Did you mean 'store'"),
        ({"task": "store", "target": "sales", "drop": ["prize"]}, "Did you mean 'price'"),
        ({"task": "store", "target": "STORE"}, "both the task and the target"),
        ({"task": "store", "target": "sales", "drop": ["sales"]}, "both the target and dropped"),
        ({"task": "store"}, "which column to predict"),
        ({"target": "sales"}, "which column names"),
        ({"task": "store", "target": "sales", "seed": -1}, "seed"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LltkError, match=message):
        read_tasks(shops(), **options)


@pytest.mark.parametrize(
    ("cells", "loss", "chosen"),
    [
        (["19", "49"], None, "square"),
        (["$1", "$2"], None, "square"),
        (["1", "2"], None, "logistic"),
        (["19", "49"], "logistic", "logistic"),
    ],
)
def test_two_numbers_are_classes_if_they_look_like_codes_or_are_asked_to_be(
    cells, loss, chosen, read
):
    engine = lltk.Engine("alone", loss=loss)
    engine.run(read(y=cells * 4))
    assert engine.choices["loss"] == chosen
    if chosen == "square":
        assert engine.run(read(y=[cells[0] + "9"], like=engine.schema)).labels == 1
