"""Save the memories of very many tasks as a few arrays.

A memory is a small tree of records, tuples and vectors. Those of many tasks have the same few
shapes, so each part becomes one column. Objects that tasks or models share stay shared.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array, split
from lltk.core.state_types import BY_CLASS, BY_NAME, init_arguments
from lltk.state.codec import Pieces

_FEW = 1024  # so many objects are saved one by one
_PAGE = 4096  # vectors


def pack(columns: Sequence[list[Any]]) -> dict[str, Any]:
    """Saveable values that stand for some lists of memories."""
    packer = _Packer()
    packed = [packer.column(column) for column in columns]
    vectors = packer.vectors
    pages = [Pieces(vectors[start : start + _PAGE]) for start in range(0, len(vectors), _PAGE)]
    joined = [(page, np.cumsum(list(map(len, page)))) for page in pages]
    return {"columns": packed, "pages": joined}


def unpack(packed: dict[str, Any]) -> list[list[Any]]:
    """The lists that `pack` was given."""
    vectors = [vector for data, ends in packed["pages"] for vector in split(data, ends)]
    return [_column(column, vectors) for column in packed["columns"]]


class _Packer:
    def __init__(self) -> None:
        self.vectors: list[Array] = []
        self._places: dict[int, int] = {}

    def column(self, items: Sequence[Any]) -> dict[str, Any]:
        """The different `groups` of like items, and each item's `index` among all of theirs."""
        ids = np.fromiter(map(id, items), np.uintp, len(items))
        _, firsts, places = np.unique(ids, return_index=True, return_inverse=True)
        groups: dict[object, list[int]] = {}
        for first in np.sort(firsts).tolist():
            groups.setdefault(_shape(items[first]), []).append(first)
        index = np.empty(len(firsts), np.min_scalar_type(len(firsts)))
        index[places[list(chain(*groups.values()))]] = np.arange(len(firsts))
        found = [self._group(shape, [items[k] for k in own]) for shape, own in groups.items()]
        return {"groups": found, "index": index[places]}

    def _group(self, shape: object, items: list[Any]) -> dict[str, Any]:
        if shape is np.ndarray:
            places, known = self._places, len(self.vectors)
            found = np.array([places.setdefault(id(item), len(places)) for item in items])
            self.vectors += [items[k] for k in np.flatnonzero(found >= known).tolist()]
            return {"vectors": found.astype(np.uint32)}
        if len(items) > _FEW and isinstance(shape, int):
            return {"parts": [self.column(part) for part in zip(*items, strict=True)]}
        if len(items) > _FEW and isinstance(shape, type):
            fields = {
                field.alias: self.column(list(map(attrgetter(field.name), items)))
                for field in attrs.fields(shape)
                if field.init
            }
            return {"type": BY_CLASS[shape].name, "fields": fields} if fields else {"items": items}
        return {"items": items}


def _shape(item: Any) -> object:
    """What items must have in common to become columns, or None for one that cannot."""
    cls = type(item)
    if cls is np.ndarray:
        return cls if item.ndim == 1 and item.dtype == np.float64 else None
    if cls is tuple:
        return len(item) or None
    return cls if cls in BY_CLASS and BY_CLASS[cls].dump is init_arguments else None


def _column(packed: dict[str, Any], vectors: list[Array]) -> list[Any]:
    items = [item for group in packed["groups"] for item in _group(group, vectors)]
    return list(map(items.__getitem__, packed["index"].tolist()))


def _group(packed: dict[str, Any], vectors: list[Array]) -> list[Any]:
    if "vectors" in packed:
        return list(map(vectors.__getitem__, packed["vectors"].tolist()))
    if "parts" in packed:
        return list(zip(*(_column(part, vectors) for part in packed["parts"]), strict=True))
    if "fields" in packed:
        restore, names = BY_NAME[packed["type"]].restore, list(packed["fields"])
        rows = zip(*(_column(part, vectors) for part in packed["fields"].values()), strict=True)
        return [restore(dict(zip(names, row, strict=True))) for row in rows]
    return list(packed["items"])
