import csv
import io

import numpy as np
import polars as pl
import pytest

from lltk import LltkError, read_tasks
from lltk.cli.terminal import print_csv
from lltk.tables.writing import write_csv

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum([*FORMULAS, "-3", "a,b"])])
def test_text_stays_text_and_numbers_stay_numbers(dtype, tmp_path):
    names = pl.Series([*FORMULAS, "-3", "a,b", None], dtype=dtype)
    write_csv(tmp_path / "a.csv", {"=name": names, "p": np.array([-0.1] * 8 + [np.nan])})
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "p"],
            *([f"'{formula}", "-0.1"] for formula in FORMULAS),
            ["-3", "-0.1"],
            ["a,b", "-0.1"],
            ["", ""],
        ]


def test_what_is_written_reads_back(tmp_path):
    names = ("=A", "007", "-x", "Zürich")
    write_csv(tmp_path / "a.csv", {"task": names, "y": [1, 0.1 + 0.2, 3, None]})
    table = read_tasks(tmp_path / "a.csv", task="task", target="y")
    assert (table.names, table[1].y[0]) == (names, 0.1 + 0.2)


@pytest.mark.parametrize(
    ("is_terminal", "printed"),
    [(True, "task\n\\x1b[2J\n\\u6771\n"), (False, "task\n\x1b[2J\n東\n")],
)
def test_a_terminal_gets_no_control_codes_and_a_file_gets_utf_8(is_terminal, printed, monkeypatch):
    out = io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace", write_through=True)
    out.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stdout", out)
    print_csv({"task": ["\x1b[2J", "東"]})
    assert out.buffer.getvalue().decode() == printed


def test_a_missing_folder_is_a_clear_error(tmp_path):
    with pytest.raises(LltkError, match="Cannot write"):
        write_csv(tmp_path / "gone" / "a.csv", {"row": [1]})
