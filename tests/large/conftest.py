import tempfile

import pytest

from lltk.tables import parts, samples


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Make a few hundred rows a large table. Gives the folder of its temporary files."""
    monkeypatch.setattr(parts, "MOST_CELLS", 500)
    monkeypatch.setattr(parts, "HELD", 1)
    monkeypatch.setattr(samples, "HEAD", 25)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"
