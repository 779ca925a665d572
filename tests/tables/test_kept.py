"""Kept columns stand beside the right rows, whatever the table's format."""

import polars as pl
import pytest

import lltk

TABLE = pl.DataFrame(
    {
        "row": [1, 2, 3, 4, 5],
        "task": ["a", "b", None, "a", "b"],
        "code": ["007", "=1", "x", "x y", "010"],
        "x": [1.5, 2.5, 0.5, 3.5, 1.0],
        "y": [1.0, 5.0, 0.0, 3.0, 2.0],
    }
)


@pytest.fixture
def engine():
    engine = lltk.Engine("alone")
    engine.run(lltk.read_tasks(TABLE["task", "x", "y"].drop_nulls(), task="task", target="y"))
    return engine


@pytest.mark.parametrize("form", ["polars", "pandas", "csv", "parquet"])
def test_kept_cells_are_as_written_and_no_column_comes_twice(engine, form, tmp_path):
    source = tmp_path / f"table.{form}"
    if form == "polars":
        source = TABLE
    elif form == "pandas":
        source = pytest.importorskip("pandas").DataFrame(TABLE.to_dict(as_series=False))
    else:
        getattr(TABLE, f"write_{form}")(source)
    keep = ["row", "code", "task", "Code", "y"]
    rows = engine.predict_table(source, keep=keep, skip_missing_task=True)
    assert rows.columns == ["row", "task", "prediction", "status", "code", "y"]
    assert rows["code"].to_list() == ["007", "=1", "x y", "010"]
    assert rows["y"].cast(float).to_list() == [1, 5, 3, 2]


def test_a_column_that_no_csv_can_hold_is_refused(engine, tmp_path):
    TABLE.drop_nulls().with_columns(tags=pl.lit([1, 2])).write_parquet(tmp_path / "table.parquet")
    with pytest.raises(lltk.LltkError, match="'tags' cannot be kept"):
        engine.predict_table(tmp_path / "table.parquet", keep="tags")
