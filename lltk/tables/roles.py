"""Give each column of a sheet its role, and read it as that role asks."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.schemas import Column, Schema, Target
from lltk.tables import features, keys, kinds, limits, targets
from lltk.tables.gathering import Numbers, Words, gather
from lltk.tables.identifiers import is_key, restates_tasks
from lltk.tables.parsing import parse
from lltk.tables.sheets import Sheet
from lltk.tables.table import Indices, Reading, Role
from lltk.tables.words import as_names, folded, quoted

_MANY = 10  # tasks of one row each


class Roles:
    """The columns of a sheet, by position. Assign them, load them, then take each role's values.

    A column's cells are let go as soon as its values are taken.
    """

    def __init__(self, sheet: Sheet, like: Schema | None) -> None:
        self.sheet, self.like = sheet, like
        self.readings: dict[int, Reading] = {}
        self._roles: dict[int, Role] = {}
        self._earlier: dict[int, Column] = {}
        self._declared: dict[int, Column] = {}
        self._cells: dict[int, Numbers | Words] = {}

    def assign(self, j: int, role: Role) -> int:
        if self._roles.setdefault(j, role) != role:
            names = {"feature": "a feature, as in the first table", "left out": "dropped"}
            one, other = (names.get(r, f"the {r}") for r in (self._roles[j], role))
            raise self.sheet.error(f"it cannot be both {one} and {other}.", j)
        return j

    def assign_target(self, name: str | None, drop: Iterable[str]) -> int | None:
        """The target's column. Unnamed, it is the earlier table's, unless absent or dropped."""
        if name is None:
            j = self.sheet.find(self.like.target.name) if self.like else None
            dropped = [self.sheet.find(str(other)) for other in drop]
            return None if j is None or j in dropped else self.assign(j, "target")
        j = self.assign(self.sheet.require(str(name)), "target")
        if self.like and self.like.task and folded(str(name)) != folded(self.like.target.name):
            raise self.sheet.error(
                f"the first table's target was {quoted(self.like.target.name)}.", j
            )
        return j

    def assign_features(self, drop: Iterable[str], *, quietly: bool = False) -> None:
        """Every column that is left is a feature, or with `like`, those that were before."""
        sheet = self.sheet
        for name in drop:
            # A later table need not have a column that was dropped from the first.
            if not self.like or sheet.find(str(name)) is not None:
                self._leave_out(self.assign(sheet.require(str(name)), "left out"), "as asked")
        for column in self.like.columns if self.like else ():
            j = sheet.require(column.name, ", which the first table had")
            if j in self._earlier:
                raise sheet.error(
                    f"the first table had two such columns, as {quoted(column.name)}.", j
                )
            self._earlier[self.assign(j, "feature")] = column
        rest = [j for j in range(len(sheet.names)) if j not in self._roles]
        if self.like is None:
            self._roles |= dict.fromkeys(rest, "feature")
        elif rest := [j for j in rest if sheet.names[j]]:
            for j in rest:
                self._leave_out(j, "not a feature of the first table")
            if not quietly:
                names = ", ".join(quoted(sheet.names[j]) for j in rest[:10])
                more = f" and {len(rest) - 10:,} more" if len(rest) > 10 else ""
                sheet.note(f"left out, as not among the first table's features: {names}{more}.")

    def declare(self, chosen: Mapping[str, str]) -> None:
        """Take the user's word for these columns' kinds. Call it once every column has its role."""
        if not isinstance(chosen, Mapping):
            raise LltkError(f'kinds= is a dict such as {{"zip": "category"}}, not {chosen!r}.')
        for name, kind in chosen.items():
            absent = self.like and self.sheet.find(str(name)) is None
            if absent and self.like and folded(str(name)) == folded(self.like.target.name):
                continue  # a later table need not have the target
            j = self.sheet.require(str(name))
            column = kinds.declared(self.sheet, j, kind, self._roles[j], self.like)
            if self._declared.setdefault(j, column) != column:
                raise self.sheet.error("it is given two kinds.", j)

    def load(self, key: Sequence[int] = (), *, skip_missing_task: bool = False) -> None:
        """Gather every column that has a role, bar the rows that the `key` columns give no task."""
        known = self._earlier if self.like else self._declared
        text = {*key, *(j for j, column in known.items() if column.kind == "category")}
        if self.like and self.like.target.words and not targets.is_boolean(self.like.target):
            text |= {j for j, role in self._roles.items() if role == "target"}
        used = sorted(j for j, role in self._roles.items() if role != "left out")
        self._cells = gather(self.sheet, used, text)
        if key:
            self.sheet.kept = keys.name_rows(self.sheet, key, self._cells, skip_missing_task)
        earlier = {j: self._known(j) for j in used if j not in text and self.sheet.names[j]}
        for j, cells in self._cells.items():
            if isinstance(cells, Words) and self._roles[j] == "target":
                cells.declared = False  # a target's values alone say whether it has classes
        parse(self.sheet, self._cells, earlier)
        for cells in self._cells.values():
            if isinstance(cells, Words):
                cells.words = as_names(cells.words)

    def tasks(self, key: Sequence[int]) -> tuple[pl.Series, Indices]:
        """The tasks' names in order of first appearance, and the index of each row's task."""
        parts = []
        for j in key:
            cells = self._cells.pop(j)
            assert isinstance(cells, Words)
            features.note_lookalikes(self.sheet, j, cells, cells.words)
            parts.append(cells)
        tasks = keys.joined(parts)
        count = len(tasks.words)
        if count == len(tasks.codes) >= _MANY and self.like is None:
            self.sheet.note("each row has a task of its own. Is this the right column?", key[-1])
        for j in key:
            self._describe(j, f"{count:,} task{'s' * (count > 1)}")
        return tasks.words, tasks.codes

    def target(self, j: int, *, whole: bool) -> tuple[Array, Target]:
        cells, old = self._cells.pop(j), self.like.target if self.like else None
        y, target = targets.target(self.sheet, j, cells, old, self._declared.get(j), whole=whole)
        self._describe(j, targets.describe(target, cells, y))
        return y, target

    def leave_out_identifiers(self, tasks: Indices) -> None:
        """Leave out the columns that have no name, or only tell the rows or their `tasks` apart."""
        count = int(tasks.max()) + 1
        for j in [j for j in self._cells if j not in self._declared]:
            name, cells = self.sheet.names[j], self._cells[j]
            if not name or features.identifies(name, cells, count):
                why = "looks like a row identifier"
            elif _restates(name, cells, tasks):
                why = "only restates the task"
            else:
                continue
            del self._cells[j]
            if name:
                keep = kinds.option(
                    self.sheet, j, "category" if isinstance(cells, Words) else "number"
                )
                self.sheet.note(f"it {why}, and is left out. {keep} keeps it.", j)
                self._leave_out(j, why)
            elif not (cells.gaps if isinstance(cells, Words) else np.isnan(cells.values)).all():
                self.sheet.note("it has no name, like a row identifier, and is left out.", j)
                self._leave_out(j, "has no name")

    def features(self, rows: int) -> tuple[Array, tuple[Column, ...]]:
        """The features, in a matrix stored by column, which grows as their cells are freed."""
        order = list(self._earlier if self.like else self._cells)
        X, columns = np.empty((rows, len(order)), order="F"), []
        for index, j in enumerate(order):
            cells = self._cells.pop(j)
            X[:, index], column = features.feature(self.sheet, j, cells, self._known(j))
            self._describe(j, features.describe(column, cells, X[:, index]))
            columns.append(column)
        width = sum(len(c.categories) if c.kind == "category" else 1 for c in columns)
        if width > limits.FEATURES and self.like is None:
            raise self.sheet.error(
                f"its numbers and categories come to {width:,} features. "
                f"The limit is {limits.FEATURES:,}. Drop a column that has many categories."
            )
        return X, tuple(columns)

    def _known(self, j: int) -> Column | None:
        """The column as the first table had it, or else as the user declared it."""
        if self.like and self._roles[j] == "target":
            target = self.like.target
            return Column(target.name, notation=target.notation, unit=target.unit)
        return self._earlier.get(j) or self._declared.get(j)

    def _leave_out(self, j: int, why: str) -> None:
        self._roles[j] = "left out"
        self._describe(j, why)

    def _describe(self, j: int, description: str) -> None:
        self.readings[j] = Reading(self.sheet.title(j), self._roles[j], description)


def _restates(name: str, cells: Numbers | Words, tasks: Indices) -> bool:
    """Whether a column is the task's name or id again. Other numbers may describe the task."""
    if isinstance(cells, Words):
        cells = cells.merged()
        filled = ~cells.gaps[cells.codes]
        return restates_tasks(name, cells.codes[filled], tasks[filled])
    if cells.kind != "number" or not is_key(name):
        return False
    filled = ~np.isnan(cells.values)
    return restates_tasks(name, cells.values[filled], tasks[filled])
