"""The columns that give each row a weight or an exposure."""

from typing import Literal, TypeAlias

import numpy as np

from lltk.core.arrays import Array
from lltk.core.schemas import Column
from lltk.core.tasks import RANGE_RULES, are_out_of_range
from lltk.tables.cells import NumberCells, RawColumn
from lltk.tables.features import describe_numbers
from lltk.tables.roles import Roles
from lltk.tables.table import Mask
from lltk.tables.words import name_key, quoted

Measure: TypeAlias = Literal["weight", "exposure"]


def assign_measure(
    roles: Roles, role: Measure, name: str | None, *, optional: bool = False
) -> RawColumn | None:
    """The column of weights or exposures. Unnamed, it is the first table's, unless `optional`."""
    source, like = roles.source, roles.like
    first: Column | None = getattr(like, role, None)
    if name is None:
        if first is None or optional:
            return None
        name = first.name
    column = roles.assign(source.require(str(name), f", which gives the {role}"), role)
    if like and (first is None or name_key(first.name) != name_key(column.name)):
        had = f"its {role} in {quoted(first.name)}" if first else f"no {role}"
        raise column.error(f"the first table had {had}. Start again with a new state.")
    column.expected = first
    return column


def read_measure(
    column: RawColumn | None, unused: Mask | None = None
) -> tuple[Array | None, Column | None]:
    """A loaded column's values, and its entry in the schema. A blank in an `unused` row is 1."""
    if column is None:
        return None, None
    cells, role = column.cells, str(column.role)
    if type(cells) is not NumberCells or cells.kind != "number":
        cell = column.first(cells.filled_rows())
        raise cell.error(f"{cell} is no number. {RANGE_RULES[role]}")
    values = (
        cells.values
        if unused is None
        else np.where(unused & np.isnan(cells.values), 1, cells.values)
    )
    if (bad := are_out_of_range(values, role)).any():
        cell = column.first(bad)
        what = "empty" if np.isnan(values[cell.row]) else cell.text
        raise cell.error(f"the {role} is {what}. {RANGE_RULES[role]}")
    column.description = describe_numbers(cells)
    return values, column.expected or Column(column.name, notation=cells.notation, unit=cells.unit)
