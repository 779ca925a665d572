"""A Parquet file whose times have a fixed offset, as pandas saves them."""

import os
from pathlib import Path

from lltk import read_tasks
from lltk.tables import read_cells

PATH = Path(__file__).parent / "fixtures" / "tz_offset.parquet"


def test_times_with_an_offset_are_read_in_utc(capfd):
    environment = dict(os.environ)
    table = read_tasks(PATH, task="store", target="sales")
    assert (table.schema.columns[1].kind, table[0].X[0, 1]) == ("date", 19723.125)
    assert read_tasks(PATH, task="c", target="sales").names[0] == "2024-01-01 03:00:00"
    assert "2024-01-01T03:00:00" in read_cells(PATH).write_csv()
    assert (capfd.readouterr().err, dict(os.environ)) == ("", environment)
