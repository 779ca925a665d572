import polars as pl
import pytest

import lltk
from lltk.tables.reading import read_exposures

CALLS = pl.DataFrame(
    {"desk": list("aba"), "w": [2, 0, None], "hours": ["1,5", "8", "4"], "x": 1, "n": [3, 9, None]}
)


def read(frame, **options):
    options = {"weight": "w", "exposure": "hours"} | options
    return lltk.read_tasks(frame, task="desk", target="n", **options)


def test_they_stay_with_their_rows_and_are_remembered():
    first = read(CALLS)
    assert [column.name for column in first.schema.columns] == ["x"]
    for table in (first, lltk.read_tasks(CALLS, like=first.schema)):
        assert (table[0].weight.tolist(), table[0].exposure.tolist()) == ([2, 1], [1.5, 4])


def test_rows_to_predict_need_an_exposure_and_no_weight():
    schema = read(CALLS).schema
    assert lltk.read_tasks(CALLS.drop("n", "w"), like=schema).schema is schema
    assert read_exposures(CALLS, schema).tolist() == [1.5, 8, 4]
    for absent in ("w", "hours"):
        with pytest.raises(lltk.LltkError, match=f"no column '{absent}', which gives"):
            lltk.read_tasks(CALLS.drop(absent), like=schema)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": -1}, {}, "row 1, column 'w': the weight is -1"),
        ({"w": None}, {}, "the weight is empty"),
        ({"hours": 0}, {}, "the exposure is 0"),
        ({"hours": pl.lit("long")}, {}, "'long' is no number"),
        ({}, {"weight": "hours"}, "both the weight and the exposure"),
        ({}, {"time": "x", "sum_by": "day"}, "not for sums"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(lltk.LltkError, match=message):
        read(CALLS.with_columns(**change), **options)
