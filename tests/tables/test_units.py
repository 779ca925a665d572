"""A column keeps its unit, per cent or currency, within a table and in later ones."""

import re

import attrs
import polars as pl
import pytest

from lltk import Engine, LltkError, Task, read_tasks
from tests.tables.samples import in_file_order

BOTH = pytest.mark.parametrize("column", ["x", "y"])


def values(table, column):
    X, y = in_file_order(table)
    return (X[:, 0] if column == "x" else y).tolist()


def written(form):
    return [form.format(n) for n in (5, 7, 22, 14)]


@BOTH
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12%", "14%", "15", "17%"], "'15' is not written like '12%'"),
        (["0.12", "0.14", "15%", "0.17"], "'15%' is not written like '0.12'"),
        (["$12", "$13", "€15", "€17"], "it is in '€', not '$'"),
        (["$12", "$13", "€15", "€17"] * 20, "it is in '€', not '$'"),
        (["$12", "$13", "15%", "$17"], "it is in '%', not '$'"),
        (["12 USD", "13 USD", "15 EUR", "17 EUR"], "it is in 'EUR', not 'USD'"),
        (["5 kg", "7 kg", "500 g", "9 kg"], "it is in 'g', not 'kg'"),
        (["5 m", "7 m", "500 ms", "9 m"], "it is in 'ms', not 'm'"),
        (["5°C", "7°C", "50°F", "9°C"], "it is in '°F', not '°C'"),
        (["5 pcs", "7 pcs", "2 boxes", "9 pcs"], "it is in 'boxes', not 'pcs'"),
        (["1 kg", "2 kg", *(f"{n} {u}" for n in range(30) for u in ("g", "kg"))], "in 'g', not"),
    ],
)
def test_two_notations_in_a_column_are_an_error_that_names_the_cell(cells, message, column, read):
    with pytest.raises(LltkError, match=f"row 3 .*'{column}'.*{re.escape(message)}"):
        read(**{column: cells})


@BOTH
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $12.00 ", " $-   ", " $(15.50)", " $1,017.00 "], [12, 0, -15.5, 1017]),
        (["12,50 €", "- €", "– €", "3 €"], [12.5, 0, 0, 3]),
        (["12%", "0", "15%", "17%"], [0.12, 0, 0.15, 0.17]),
        (["1 day", "2 days", "5 days", "9 days"], [1, 2, 5, 9]),
    ],
)
def test_zeros_and_plurals(cells, expected, column, read):
    assert values(read(**{column: cells}), column) == expected


def test_a_number_without_the_unit_of_the_others_gets_a_notice(read):
    [notice] = read(x=["5 kg", "7", "9 kg"]).notices
    assert "row 2 (line 3), column 'x': '7' has no unit, and is taken to be in 'kg'" in notice


@pytest.mark.parametrize(
    "cells", [["500 ml", "1 l", "2 l"] * 4, ["2020 Spring", "2020 Fall", "2021 Spring"]]
)
def test_sizes_and_names_stay_categories(cells, read):
    assert read(x=cells).schema.columns[0].categories == tuple(cells[:3])


@BOTH
@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("{} kg", "500 g"),
        ("{} kg", "500g"),
        ("{} kg", "$5"),
        ("${}", "€15"),
        ("{}%", "15"),
        ("{}%", "1"),
        ("{}", "15%"),
        ("{}", "500 g"),
        ("{}:00", "6"),
    ],
)
def test_another_notation_in_a_later_table_is_an_error(first, later, column, read):
    like = read(**{column: written(first)}).schema
    with pytest.raises(LltkError, match=f"row 1 .*'{column}'.* the first table had numbers"):
        read(like=like, **{column: [later]})


@BOTH
@pytest.mark.parametrize(
    ("first", "later", "value", "notices"),
    [
        ("{} kg", "3 kg", 3, 0),
        ("{} kg", "3kg", 3, 0),
        ("{} days", "1 day", 1, 0),
        ("${}", "$-", 0, 0),
        ("{} kg", "3", 3, 1),
        ("{}%", "0.15", 0.15, 1),
        ("{}", "$3", 3, 1),
    ],
)
def test_what_a_later_table_may_write(first, later, value, notices, column, read):
    table = read(like=read(**{column: written(first)}).schema, **{column: [later]})
    assert (values(table, column), len(table.notices)) == ([value], notices)


def test_a_saved_engine_keeps_the_units_for_tables_and_frames(read, tmp_path):
    engine = Engine("alone", baselines=False)
    engine.run(read(x=written("{} kg"), y=written("${}")))
    engine.save(tmp_path / "state")
    engine = Engine.load(tmp_path / "state")
    grams, kilos = pl.DataFrame({"task": "a", "x": ["500 g"]}), pl.DataFrame({"x": ["5 kg"]})
    for attempt in (
        lambda: read_tasks(grams, like=engine.schema),
        lambda: engine.predict("a", grams),
        lambda: engine.learn(Task("a", grams.drop("task"), ["$1"])),
        lambda: engine.learn(Task("a", kilos, ["€1"])),
    ):
        with pytest.raises(LltkError, match=r"in '[g€]', where the first table had .*'(kg|\$)'"):
            attempt()


def test_a_state_that_recorded_no_unit_reads_its_tables(read):
    cells = {"x": written("{} kg"), "y": written("{}%")}
    schema = read(**cells).schema
    columns = (attrs.evolve(schema.columns[0], unit=None),)
    like = attrs.evolve(schema, columns=columns, target=attrs.evolve(schema.target, unit=None))
    table = read(like=like, **cells)
    assert (values(table, "x"), values(table, "y")[0], table.notices) == ([5, 7, 22, 14], 0.05, ())
