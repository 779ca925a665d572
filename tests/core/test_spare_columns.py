"""A first file leaves other room for later categories and gaps than the whole table does."""

import numpy as np
import polars as pl
import pytest

import lltk
from tests.streams import online_predictions, predicting_metas, read_shops, shop_table

ROWS = 10
_row = pl.int_range(pl.len())
GROWN = shop_table(rows=ROWS).with_columns(
    day=pl.when(_row > 55, _row % 3 == 0).then(pl.lit("holiday")).otherwise("day"),
    price=pl.when(_row != 77).then("price"),
    size=pl.when(_row != 15).then("size"),
)


@pytest.mark.parametrize("meta", [*predicting_metas(), "ewa-ll-integrated:atoms=2,draws=2"])
def test_four_tasks_and_six_with_new_columns_predict_as_ten(meta, tmp_path):
    whole, first = (lltk.Engine(meta, baselines=False) for _ in range(2))
    expected = online_predictions(whole, read_shops(GROWN))
    early = online_predictions(first, read_shops(GROWN[: 4 * ROWS]))
    first.save(tmp_path / "state")
    resumed = lltk.Engine.load(tmp_path / "state")
    late = online_predictions(resumed, read_shops(GROWN[4 * ROWS :], like=resumed.schema))
    assert resumed.encode(GROWN).shape != whole.encode(GROWN).shape
    tolerance = 1e-6 if meta == "low-rank-prior" else 1e-9  # it keeps rows in single precision
    np.testing.assert_allclose(np.r_[early, late], expected, rtol=tolerance)
