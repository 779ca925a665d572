import pytest

from tests.labelling.people import lines, write_lines


@pytest.fixture
def certify(cli, tmp_path, monkeypatch):
    """`lltk certify` on t.csv, whose labels are empty until a test writes others."""
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "t.csv", lines([""] * 900))
    usual = "certify", "t.csv", "--task", "task", "--target", "y", "--epsilon", 0.2
    return lambda *more: cli(*usual, *more)


@pytest.fixture
def requests(tmp_path):
    return tmp_path / "t.certify.requests.csv"
