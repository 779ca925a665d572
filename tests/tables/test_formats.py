"""The same table gives the same numbers, however it was saved."""

import codecs
import datetime
import gzip
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from lltk import LltkError, read_tasks
from lltk.tables import delimited, read_cells
from tests.tables.samples import content, in_file_order, read_shops, shops

SHOPS = shops()
CLEAN = SHOPS.write_csv()
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = content(read_shops(SHOPS))


def respelt(separator=",", **spellings):
    columns = [pl.Series(name, map(spell, SHOPS[name])) for name, spell in spellings.items()]
    return SHOPS.with_columns(columns).write_csv(separator=separator)


def german(value):
    return None if value is None else f"{value:,}".translate(str.maketrans(".,", ",."))


SAVED = {
    "clean": CLEAN,
    "tabs": SHOPS.write_csv(separator="\t"),
    "pipes": SHOPS.write_csv(separator="|"),
    "semicolons": SHOPS.write_csv(separator=";"),
    "decimal commas": SHOPS.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": SHOPS.write_csv(decimal_comma=True),
    "thousands points": respelt(";", price=german, visits=german, share=german, sales=german),
    "thousands commas": respelt(price="{:,}".format, visits="{:,}".format),
    "thousands spaces": respelt(visits=lambda v: f"{v:,}".replace(",", "\u202f")),
    "accounts": respelt(price=lambda v: f"${v:,.2f}" if v >= 0 else f"(${-v:,.2f})"),
    "minus signs": respelt(price=lambda v: str(v).replace("-", "−")),
    "units": respelt(price="{} kg".format),
    "exponents": respelt(price="{:.8E}".format, visits="{}.0".format),
    "yes and no": respelt(promo=lambda v: "Yes" if v else "no"),
    "TRUE and FALSE": respelt(promo=lambda v: str(v).upper()),
    "day first": respelt(day="{:%d/%m/%Y}".format),
    "month first": respelt(day=lambda d: f"{d.month}/{d.day}/{d:%y}"),
    "dotted dates": respelt(day="{:%d.%m.%Y}".format),
    "month names": respelt(day="{:%d-%b-%y}".format),
    "long dates": respelt(day="{:%B %d, %Y}".format),
    "zoned times": respelt(day="{}T05:30:00+05:30".format),
    **{
        f"gap {gap}": SHOPS.write_csv(null_value=gap)
        for gap in ("NA", "n/a", "NaN", "-", ":", "#N/A", "#SPILL!")
    },
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "split accents": CLEAN.replace("ü", "u\u0308", 3),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": f"Sales, by store\n\n{CLEAN}",
    "padded title": f"Sales,,,,,,,\n,,,,,,,\nShop,,Values,,,,,\n{CLEAN}",
    "units row": f"{HEADER}\n,dd.mm.,EUR,1000 people,-,,%,€\n{BODY}",
    "JSON": SHOPS.write_json(),
    "JSON in an object": f'{{"count": 30,\n "data": {SHOPS.write_json()}}}',
    "JSON Lines": gzip.compress(codecs.BOM_UTF8 + SHOPS.write_ndjson().encode()),
    "sep line": "sep=;\n" + SHOPS.write_csv(separator=";"),
    "blank rows": CLEAN.replace("\n12,", "\n\n  \n,,,,,,,\n-,,---,,,,,\n12,") + "\n\n",
    "comments": CLEAN.replace("\n12,", "\n# checked\n12,"),
    "totals and notes": CLEAN + "Total,,123.4,55,,,,99\n\nSource: our tills\n",
    "spaces": SHOPS.write_csv(separator=";").replace(";", " ; "),
    "spaces round quotes": SHOPS.write_csv(quote_style="always").replace('","', '" , "'),
    "header case": f"{HEADER.upper()}\n{BODY}",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "separators after the rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "saved index": SHOPS.with_row_index("@").write_csv().removeprefix("@"),
    "guarded text": CLEAN.replace("\n007,", '\n="007",'),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_the_frame(how, save):
    path = save(SAVED[how])
    assert content(read_shops(path)) == EXPECTED
    assert len(read_cells(path)) == len(SHOPS)


@pytest.mark.parametrize("how", ["clean", "thousands points", "blank rows", "totals and notes"])
def test_the_size_of_a_block_changes_nothing(how, save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 250)
    assert content(read_shops(save(SAVED[how]))) == EXPECTED


@given(
    st.lists(st.text('ab,;" \n', max_size=5).map("x{}x".format), min_size=1, max_size=8),
    st.integers(12, 60),
)
def test_quoted_cells_survive_any_cut_between_blocks(tmp_path_factory, words, block):
    frame = pl.DataFrame({"task": "a", "w": words, "y": "1"})
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    frame.write_csv(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        assert read_cells(path, having=["task", "y"]).equals(frame)


def test_numbers_become_words_again_when_a_later_block_has_text(read, monkeypatch):
    cells = ["1", "2", "", "3"] * 10 + ["4+"] * 5
    whole = content(read(rooms=cells))
    monkeypatch.setattr(delimited, "BLOCK", 50)
    assert content(read(rooms=cells)) == whole
    assert whole[0] == [("rooms", "category", ("1", "2", "3", "4+"), True)]


def test_an_inch_mark_is_no_quote(save):
    table = read_tasks(save('t,disk,y\na,5" x,1\na,3" x,2\nb,big,4\n'), task="t", target="y")
    assert table.schema.columns[0].categories == ('5" x', '3" x', "big")


def test_parquet_and_frames(tmp_path):
    SHOPS.write_parquet(tmp_path / "shops [1].data")
    pandas = pd.DataFrame(SHOPS.to_dict(as_series=False))
    typed = pandas.convert_dtypes().astype({"region": "category", "price": "Float32"})
    typed["day"] = pd.to_datetime(pandas["day"]).dt.tz_localize("UTC").dt.tz_convert("-05:00")
    for source in (
        tmp_path / "shops [1].data",
        SHOPS.lazy(),
        SHOPS.cast({"price": pl.Decimal(10, 2), "sales": pl.Float32, "day": pl.Datetime("ns")}),
        pandas,
        pandas.astype(object).set_index("store"),
        typed,
    ):
        assert content(read_shops(source)) == EXPECTED


def test_pandas_needs_no_pyarrow():
    program = """if True:
        import sys; sys.modules["pyarrow"] = None
        import lltk, pandas as pd
        frame = pd.DataFrame({"t": ["a", "b"], "c": ["u", None], "n": pd.array([1, None]), "y": 5})
        print(lltk.read_tasks(frame, task="t", target="y")[1].X)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[[nan nan]]\n", done.stderr


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return path


def test_a_workbook_with_a_cover_a_title_and_blank_rows(tmp_path):
    rows = [[], ["Sales"], [], SHOPS.columns, *SHOPS[:5].rows(), [], *SHOPS[5:].rows()]
    path = workbook(tmp_path / "a.xlsx", {"Cover": [["About", "us"]], "Empty": [], "Data": rows})
    table = read_shops(path)
    assert content(table) == EXPECTED
    assert "only 'Data' is read" in table.notices[0]
    assert len(read_cells(path, having=["store"])) == len(SHOPS)


def test_an_error_in_a_workbook_has_the_sheet_s_row_number(tmp_path):
    rows = [[], ["t", "x", "y"], ["a", 1.5, 1], [], ["a", 2.5, 2], ["a", "oops", 3]]
    with pytest.raises(LltkError, match=r"a.xlsx, row 3 \(line 6\), column 'x': 'oops'"):
        read_tasks(workbook(tmp_path / "a.xlsx", {"S": rows}), task="t", target="y")


def test_a_workbook_s_numbers_are_exact_and_never_ambiguous(tmp_path):
    rows = [["t", "x", "tiny", "text", "y"], ["1.10", 1.234, 1.5e-20, "1,5", 1]]
    table = read_tasks(workbook(tmp_path / "a.xlsx", {"S": rows}), task="t", target="y")
    assert (table[0].name, table[0].X.tolist()) == ("1.10", [[1.234, 1.5e-20, 1.5]])


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ([7.0, 12.0], ("7", "12")),
        ([datetime.datetime(2024, 1, 2)] * 2, ("2024-01-02",)),
        ([datetime.datetime(2024, 1, 2, 3)] * 2, ("2024-01-02 03:00:00",)),
    ],
)
def test_a_task_has_one_name_in_every_format(cells, names, tmp_path):
    frame = pl.DataFrame({"t": cells, "y": [1, 2]})
    frame.write_csv(tmp_path / "a.csv")
    frame.write_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.xlsx", {"S": [frame.columns, *frame.rows()]})
    for source in (frame, pd.DataFrame(frame.to_dict(as_series=False)), *tmp_path.iterdir()):
        assert read_tasks(source, task="t", target="y").names == names


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")  # noqa: PTH112
def test_a_pipe():
    out, into = os.pipe()
    os.write(into, CLEAN.encode())
    os.close(into)
    assert content(read_shops(f"/dev/fd/{out}")) == EXPECTED
    os.close(out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("t,x,y\n", "a header, but no rows"),
        ("t,x,x,y\na,1,2,3\n", "2 columns are named 'x'"),
        ("t,x,yy\na,1,2\n", "no column 'y'. Did you mean 'yy'?"),
        ("t,x,y\na,1,2\n\na,1,5,2\n", "row 2 (line 4): the header has 3 cells, and this row 4"),
        ("t,x,y\na,1,2\na,1,500,\n", "row 2 (line 3): the header has 3 cells, and this row 4"),
        ("t,x,y\na,1,2\na,1\n", "row 2 (line 3): the header has 3 cells, and this row 2"),
        ("t,x,y\na,1,2\nNorth\nb,1,2\n", "row 2 (line 3): the header has 3 cells, and this row 1"),
        ('t,y,x\na,1,"open\nb,2,shut\n', 'row 1 (line 2): a cell opens with "'),
        ("Title\nt,x,y\na,1,2\n,,\n,1,2\n", "row 2 (line 5), column 't': the cell is empty"),
        (CLEAN.encode("utf-16")[:-1], "damaged or cut off"),
        ('[{"t": "a", "y": 1}, {"t"', "its JSON is damaged"),
        ('{"t": {"0": "a"}, "y": {"0": 1}}', "an array of records"),
        ("t,x,y\nz,oops,1\na,1,2\na,2,3\n", "'oops' is not a number"),
        (b"PAR1\x15\x04 and no more", "damaged or cut off"),
        (b"PK\x03\x04 and no more", "damaged or cut off"),
        (b"\x1f\x8b\x08", "damaged or cut off"),
        (np.random.default_rng(0).bytes(2000), "not a CSV, TSV, JSON, Parquet or xlsx file"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_gets_a_message_that_names_it(text, message, save):
    with pytest.raises(LltkError, match=f"table.csv.*{re.escape(message)}"):
        read_tasks(save(text), task="t", target="y")


def test_a_path_is_one_local_file(save, tmp_path):
    save(CLEAN)
    for path in (tmp_path / "*.csv", tmp_path, f"file://{tmp_path}/table.csv"):
        with pytest.raises(LltkError, match="Cannot read"):
            read_shops(path)


def test_a_last_row_of_a_known_task_is_never_taken_for_a_note(save):
    table = read_tasks(save("t,x,y\nTotal,1,2\nTotal,2,3\nTotal,,\n"), task="t", target="y")
    np.testing.assert_equal(in_file_order(table)[1], [2, 3, np.nan])


def test_cells_are_as_written(save):
    cells = read_cells(save('Title\nt;x;y;\n007;"1,50";NA;\n\n8;2;;\n'))
    assert cells.fill_null("").to_dict(as_series=False) == {
        "t": ["007", "8"],
        "x": ["1,50", "2"],
        "y": ["NA", ""],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({f"x{j}": [1] for j in range(2_000)}, "2,002 columns. The limit is 2,000"),
        ({"x": [f"c{i // 2}" for i in range(200_002)]}, "'x': it has 100,001 categories"),
        ({f"x{j}": [f"c{i // 2}" for i in range(60)] for j in range(200)}, "6,000 features"),
        ({"x": ["a", "b" * 100_001]}, "row 2 .*'x': the cell has 100,001 characters"),
        ({"x": ["a", "b" * 500_000]}, "row 2 .*'x': the cell has 500,000 characters"),
    ],
)
def test_limits(columns, message, read):
    with pytest.raises(LltkError, match=message):
        read(**columns)


def test_a_stray_cell_in_a_workbook_s_far_corner_is_refused_unread(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["t", "y"])
        sheet.write("CZ500000", 1)
    with pytest.raises(LltkError, match="limit of 50,000,000 cells"):
        read_tasks(tmp_path / "a.xlsx", task="t", target="y")


@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbook_s_times_and_durations_read_as_from_csv(from_1904, tmp_path, save):
    old = datetime.date(1912, 4, 15)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["t", "start", "hours", "born", "y"])
        for row, cells in enumerate([(7, 0.25, 70.5, old, 0), (7, 0, -0.25, old, 0.75)], start=1):
            for j, style in enumerate(
                ["0", "h:mm", "[h]:mm", "d/m/yyyy h:mm", "[$-F400]h:mm AM/PM"]
            ):
                sheet.write(row, j, cells[j], book.add_format({"num_format": style}))
    text = f"t,start,hours,born,y\n7,6:00,1692:00,{old},0:00\n7,0:00,-6:00,{old},6:00 pm\n"
    table = read_tasks(tmp_path / "a.xlsx", task="t", target="y")
    assert content(table) == content(read_tasks(save(text), task="t", target="y"))
    assert (table[0].X[:, :2].tolist(), table[0].y.tolist()) == (
        [[0.25, 70.5], [0, -0.25]],
        [0, 0.75],
    )


def test_a_workbook_s_newer_errors_are_missing_values(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([["t", "y", "x"], ["a", 1, 5], ["a", 2]]):
            sheet.write_row(index, 0, row)
        sheet.write_formula("C3", "=A:A", None, "#REF!")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(tmp_path / "b", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#REF!", b"#SPILL!"))
    np.testing.assert_equal(read_tasks(tmp_path / "b", task="t", target="y")[0].X, [[5], [np.nan]])


def test_two_digit_years_run_from_1950_to_2049(read):
    days = in_file_order(read(born=["1/13/69", "1/13/50", "1/13/49"]))[0][:, 0]
    assert days.astype("M8[D]").astype(str).tolist() == ["1969-01-13", "1950-01-13", "2049-01-13"]
