"""The user may overrule the guess of a column's kind, and is told when it is in doubt."""

import polars as pl
import pytest

from lltk import LltkError, read_tasks
from tests.tables.samples import in_file_order

CODES = "store,date,zip,sales\na,19700102,02134,10\na,19700201,00501,12\nb,19700103,02134,15\n"
CODES += "b,19700104,94107,17\n"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("when", [20231230, "", 20240102], "date"),
        ("when", [202312, 202401], "date"),
        ("order_date", [45306, 45307.5], "date"),
        ("area", ["02134", "94107"], "category"),
        ("zip", [10001, 94107], "category"),
        ("Postal Code", [10001, 94107], "category"),
        ("productCode", [10001, 94107], "category"),
    ],
)
def test_a_doubtful_number_gets_a_notice_that_names_the_option(name, cells, kind, read):
    table = read(**{name: cells})
    [notice] = table.notices
    assert f"`kinds={ {name: kind} }`" in notice
    assert table.schema.columns[0].kind == "number"
    assert read(like=table.schema, **{name: cells}).notices == ()
    declared = read(kinds={name: kind}, **{name: cells})
    assert (declared.schema.columns[0].kind, declared.notices) == (kind, ())


@pytest.mark.parametrize("cells", [[20231230, 20231250], [2023, 2024], ["01", "12"], [0.5, 0.25]])
def test_a_plain_number_gets_no_notice(cells, read):
    assert read(x=cells).notices == ()


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("date", [19700102, 197002, 1971, 19700101060000], [1, 31, 365, 0.25]),
        ("date", [25570, 25571.5], [1, 2.5]),
        ("date", ["1970-01-02", "1970-01-03"], [1, 2]),
        ("category", ["007", "7", "007"], [0, 1, 0]),
        ("category", ["$1", "€1"], [0, 1]),
        ("category", ["yes", "no"], [0, 1]),
        ("number", ["5kg", "7kg"], [5, 7]),
        ("number", range(100, 130), list(range(100, 130))),
    ],
)
def test_a_declared_kind_is_read_and_remembered(kind, cells, values, read):
    table = read(kinds={"ID": kind}, id=cells)
    assert table.schema.columns[0].kind == kind
    for one in (table, read(like=table.schema, id=cells)):
        assert in_file_order(one)[0][:, 0].tolist() == values


def test_a_frame_s_types_can_be_overruled():
    frame = pl.DataFrame({"t": "a", "n": ["1", "5"], "c": [7.0, 9.0], "y": [1, 2]})
    kinds = {"n": "number", "c": "category", "y": "number", "t": "category"}
    table = read_tasks(frame.cast({"n": pl.Categorical}), task="t", target="y", kinds=kinds)
    assert table[0].X.tolist() == [[1, 0], [5, 1]]
    assert (table.schema.columns[1].categories, table.schema.target.classes) == (("7", "9"), None)
    assert len(read_tasks(frame.drop("y"), like=table.schema, kinds=kinds)) == 1


@pytest.mark.parametrize(
    ("kinds", "cells", "message"),
    [
        ({"x": "number"}, ["1", "2", "4+"] * 5, r"row 3 .*'4\+' is not a number"),
        ({"x": "number"}, ["red"], "'red' is not a number, but `kinds=` asks for one"),
        ({"x": "number"}, ["2024-01-01"], "a date, where `kinds=` asks for a number"),
        ({"x": "date"}, [20240101, 20241301], "row 2 .*20241301 is not a date"),
        ({"x": "colour"}, [1], "Choose from number, category, date"),
        ({"xx": "date"}, [1], "no column 'xx'"),
        ({"task": "number"}, [1], "it names the tasks"),
        ({"x": "date", "X": "number"}, [1], "two kinds"),
        (["x=date"], [1], "is a dict"),
    ],
)
def test_a_kind_that_cannot_be(kinds, cells, message, read):
    with pytest.raises(LltkError, match=message):
        read(kinds=kinds, x=cells)


def test_a_later_table_cannot_change_a_kind(read):
    with pytest.raises(LltkError, match="the first table had a number here"):
        read(like=read(x=[1, 2]).schema, kinds={"x": "category"}, x=[1, 2])


def test_the_commands_take_kinds_and_an_encoding(save, tmp_path, cli):
    table, state = save(CODES.replace("\nb", "\nЯ").encode("cp1251")), tmp_path / "state"
    common = [table, "--task", "store", "--target", "sales", "--meta", "alone"]
    guessed = cli("run", *common).err
    assert all(option in guessed for option in ("date=date", "zip=category", "--encoding"))
    common += ["--kind", "date=date", "--kind", "zip=category", "--encoding", "cp1251"]
    for arguments in (["run", *common, "--state", state], ["compare", *common]):
        assert "zip: 3 categories ('02134'" in cli(*arguments).out
    predicted = cli("predict", state, table, "--encoding", "cp1251")
    assert (predicted.out.count("Я"), predicted.err) == (2, "")
