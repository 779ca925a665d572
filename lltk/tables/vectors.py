"""Columns whose cells are vectors, such as embeddings. Each coordinate becomes a feature."""

from collections.abc import Sequence

import attrs
import numpy as np

from lltk.core.arrays import LARGEST, Array
from lltk.core.schemas import Column
from lltk.tables.cells import RawColumn, VectorCells


def vector_columns(name: str, vectors: Array) -> list[Column]:
    """The schema's entries for the coordinates of `vectors`, which has shape (rows, size)."""
    gaps = bool(np.isnan(vectors).any())
    return [Column(f"{name}[{j}]", has_missing=gaps, vector=name) for j in range(vectors.shape[1])]


def table_columns(columns: Sequence[Column]) -> list[Column]:
    """A schema's columns as the table has them: one for all the coordinates of a vector."""
    return [
        attrs.evolve(column, name=column.vector) if column.vector else column
        for j, column in enumerate(columns)
        if not (column.vector and j and columns[j - 1].vector == column.vector)
    ]


def vector_size(raw: RawColumn, known: Sequence[Column]) -> int:
    """The size of a column's vectors, or 0 if it has none. A later table's must be as `known`."""
    size = raw.cells.vectors.shape[1] if isinstance(raw.cells, VectorCells) else 0
    if raw.expected is None:
        return size
    name = raw.expected.vector
    expected = sum(column.vector == name for column in known) if name else 0
    if size != expected and raw.cells.filled_rows().any():
        now, before = (
            f"vectors of {n:,} numbers" if n else "single values" for n in (size, expected)
        )
        asker = "`kinds=` asks for" if raw.declared else "the first table had"
        raise raw.error(f"it holds {now}, but {asker} {before}.")
    return expected


def read_vectors(raw: RawColumn, known: Sequence[Column], out: Array) -> list[Column]:
    """Fill `out`, of shape (rows, size), with a column's vectors. Return its schema's entries."""
    filled = raw.cells.filled_rows().any()
    out[:] = raw.cells.vectors if filled and isinstance(raw.cells, VectorCells) else np.nan
    if (huge := (out > LARGEST) | (out < -LARGEST)).any():
        out[huge] = np.nan
        raw.first(np.asarray(huge.any(axis=1))).note(
            "a number is too large, and is read as missing."
        )
    missing = np.count_nonzero(np.isnan(out).any(axis=1))
    raw.description = f"vector of {out.shape[1]:,} numbers"
    raw.description += f", {missing:,} missing or incomplete" if missing else ""
    if raw.expected and not missing:
        return [column for column in known if column.vector == raw.expected.vector]
    return vector_columns(raw.expected.vector if raw.expected else raw.name, out)
