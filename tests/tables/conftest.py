import pytest

from lltk import read_tasks


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    """Read a file of these columns of cells, beside a `task` and a `y` unless they are given."""

    def call(*, separator=",", like=None, kinds=None, **columns):
        rows = range(len(next(iter(columns.values()))))
        columns = {"task": ["ab"[i % 2] for i in rows], "y": [10 * i for i in rows]} | columns
        lines = [columns, *zip(*columns.values(), strict=True)]
        text = "".join(separator.join(f'"{cell}"' for cell in line) + "\n" for line in lines)
        return read_tasks(save(text), task="task", target="y", like=like, kinds=kinds)

    return call
