"""Text in any encoding, compressed or not."""

import codecs
import gzip

import pytest

from lltk import LltkError, read_tasks
from lltk.tables import delimited, read_cells

TEXT = "t,x,y\nZürich,1,2\nGenève €,2,3\n"
MARKED = [(codecs.BOM_UTF16_BE, "utf-16-be"), (codecs.BOM_UTF32_BE, "utf-32-be")]
UNMARKED = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("mark", "encoding"), MARKED + [(b"", name) for name in UNMARKED])
def test_common_encodings_are_read_unasked(mark, encoding, pack, save):
    table = read_tasks(save(pack(mark + TEXT.encode(encoding))), task="t", target="y")
    assert table.names == ("Zürich", "Genève €")
    assert ["encoding=" in notice for notice in table.notices] == [True] * ("-8" not in encoding)


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "Ѓ Москва"), ("cp1250", "Łódź"), ("shift_jis", "東京")]
)
def test_any_other_is_named(encoding, name, save):
    path = save(f"t,y\n{name},1\n".encode(encoding))
    assert "encoding=" in read_tasks(path, task="t", target="y").notices[0]
    table = read_tasks(path, task="t", target="y", encoding=encoding)
    assert (table.names, table.notices) == ((name,), ())
    assert read_cells(path, encoding=encoding)["t"].to_list() == [name]


def test_the_first_accent_may_come_in_any_block(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 50)
    path = save(("t,y\n" + "a,1\n" * 100 + "é,2\n" * 100).encode("cp1252"))
    table = read_tasks(path, task="t", target="y")
    assert (table.names, len(table.notices)) == (("a", "é"), 1)


@pytest.mark.parametrize(
    ("encoding", "message"), [("utf-8", "not utf-8 text"), ("rot13", "unknown"), ("x", "unknown")]
)
def test_a_wrong_encoding_is_an_error(encoding, message, save):
    with pytest.raises(LltkError, match=message):
        read_cells(save(TEXT.encode("cp1252")), encoding=encoding)


@pytest.mark.parametrize(("first", "last"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_mixture_of_encodings_is_refused_by_its_lines(first, last, save):
    path = save(TEXT.encode(first) + "Zürich,3,4\n".encode(last))
    with pytest.raises(LltkError, match=r"mixes encodings: .*line 4 is"):
        read_tasks(path, task="t", target="y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_unicode_is_recognised_whatever_encoding_is_named(encoding, save):
    path = save("t,y\nМосква,1\n".encode(encoding))
    assert read_cells(path, encoding="cp1251")["t"].to_list() == ["Москва"]
