"""The columns that name each row's task, and the rows that belong to no task."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.names import join_key, task_name
from lltk.core.schemas import Schema
from lltk.tables.gathering import Numbers, Words
from lltk.tables.sheets import Sheet
from lltk.tables.table import Indices, Mask
from lltk.tables.words import folded, quoted

_TOTAL = r"(?:sub-? ?)?totals?|sum|summe|gesamt|ergebnis"
_TOTAL_OF = re.compile(rf"(?:(.+?)[ :-]+)?(?:{_TOTAL}):?|(?:{_TOTAL})[ :]+(?:for )?(.+)", re.I)
_ALWAYS_TOTAL = re.compile(r"(sub-? ?|grand )totals?:?|zwischensumme|gesamtergebnis", re.I)
_ROUNDED_ID = r"^\d[.,]\d+E\+\d\d$"  # what a spreadsheet makes of a barcode
_SUM_TOLERANCE = 1e-3  # relative: the cells of a sum may have been rounded


def key_names(task: Any, like: Schema | None) -> tuple[str, ...]:
    """The names of the task columns, from the argument `task` or else the earlier table."""
    if task is None:
        task = like.task_columns if like else ()
    columns = task if isinstance(task, list | tuple) else [task]
    if not columns or any(np.ndim(column) for column in columns):
        raise LltkError(
            "Say which column names each row's task, with task=: its name, or a list of names."
        )
    return tuple(map(str, columns))


def find_key(sheet: Sheet, names: Sequence[str], like: Schema | None) -> list[int]:
    """The task columns' positions. They are the earlier table's, unless one was renamed since."""
    columns = list(dict.fromkeys(map(sheet.require, names)))
    if like is None or not like.task_columns:
        return columns
    before = [sheet.find(name) for name in like.task_columns]
    if set(before) == set(columns):
        return [j for j in before if j is not None]
    old, new = (" and ".join(map(quoted, key)) for key in (like.task_columns, names))
    if len(before) != len(columns) or any(
        i not in (None, j) for i, j in zip(before, columns, strict=True)
    ):
        raise sheet.error(
            f"the first table's tasks were named by {old}, not {new}. "
            "Go on with that --task, or start a new state."
        )
    sheet.note(f"{new} is taken for {old}, which named the first table's tasks.")
    return columns


def name_rows(
    sheet: Sheet, key: Sequence[int], columns: dict[int, Numbers | Words], skip_missing: bool
) -> Indices | None:
    """Turn the `key` columns into names, and take the rows of no task out of all the `columns`.

    Returns the index of each row that is kept, or None if all are.
    """
    names = {j: _named(columns[j]) for j in key}
    if not len(names[key[0]].codes):
        raise sheet.error("it has a header, but no rows.")
    columns.update(names)
    kept = ~_taskless_rows(sheet, names, columns.values(), skip_missing)
    if kept.all():
        return None
    if not kept.any():
        raise sheet.error("no row has a task.", key[0])
    for cells in columns.values():
        _keep_rows(cells, kept)
    return np.flatnonzero(kept)


def _named(cells: Numbers | Words) -> Words:
    """A task column, with each distinct name listed once."""
    assert isinstance(cells, Words)
    cells = cells.merged()
    names = pl.Series([task_name(word) for word in cells.words], dtype=pl.String)
    return cells if names.equals(cells.words) else Words(names, cells.codes).merged()


def _taskless_rows(
    sheet: Sheet, key: dict[int, Words], others: Iterable[Numbers | Words], skip_missing: bool
) -> Mask:
    """Which rows are subtotals, or have no task. The latter are an error unless `skip_missing`."""
    numbers = [cells.values for cells in others if isinstance(cells, Numbers)]
    left_out = np.zeros(len(next(iter(key.values())).codes), dtype=np.bool_)
    for j, cells in key.items():
        if (totals := _subtotals(cells, numbers) & ~left_out).any():
            row = int(totals.argmax())
            more = f", like {totals.sum() - 1:,} more" if totals.sum() > 1 else ""
            sheet.note(f"{quoted(cells.at(row))} is left out as a subtotal{more}.", j, row)
            left_out |= totals
    for j, cells in key.items():
        if (empty := (cells.words == "").to_numpy()[cells.codes] & ~left_out).any():
            count, row = f"{empty.sum():,} of {len(empty):,} rows", int(empty.argmax())
            if not skip_missing:
                raise sheet.error(
                    f"the cell is empty. Every row needs the name of its task. Fill in {count}, or "
                    "leave them out with --skip-missing-task (skip_missing_task=True).",
                    j,
                    row,
                )
            sheet.note(f"the cell is empty. Left out for having no task: {count}.", j, row)
            left_out |= empty
        if (rounded := cells.words.str.contains(_ROUNDED_ID).to_numpy()).any():
            row = cells.first_row(rounded)
            message = "looks like a long id that a spreadsheet rounded, which may merge tasks."
            sheet.note(f"{quoted(cells.at(row))} {message} Export the column as text.", j, row)
    return left_out


def joined(key: Sequence[Words]) -> Words:
    """Each row's task, with the tasks' names in order of first appearance."""
    if len(key) == 1:
        return key[0]
    codes = key[0].codes
    for cells in key[1:]:
        pairs = codes.astype(np.int64) * len(cells.words) + cells.codes
        _, first, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        codes, first = np.argsort(np.argsort(first))[inverse], np.sort(first)
    parts = zip(*(cells.words.gather(cells.codes[first]) for cells in key), strict=True)
    return Words(pl.Series([join_key(list(part)) for part in parts]), codes)


def _keep_rows(cells: Numbers | Words, rows: Mask) -> None:
    """Keep only these rows of a column, as if the others had never been there."""
    if isinstance(cells, Numbers):
        cells.values = cells.values[rows]
        return
    used, first, inverse = np.unique(cells.codes[rows], return_index=True, return_inverse=True)
    order = np.argsort(first)
    cells.words, cells.codes = cells.words.gather(used[order]), np.argsort(order)[inverse]


def _subtotals(cells: Words, numbers: Sequence[Array]) -> Mask:
    """Which rows are named as totals and look like them. "Colgate Total" may be a real task."""
    found = np.zeros(len(cells.codes), dtype=np.bool_)
    candidates = cells.words.str.contains(f"(?i){_TOTAL}").arg_true().to_list()
    names = set(map(folded, cells.words)) if candidates else set()
    for code in candidates:
        word = cells.words[code]
        match, always = _TOTAL_OF.fullmatch(word), _ALWAYS_TOTAL.fullmatch(word)
        group = match and (match[1] or match[2])
        if not always and (not match or (group and folded(group) not in names)):
            continue
        rows = np.flatnonzero(cells.codes == code)
        if always or (group and len(rows) == 1) or any(_are_sums(v, rows) for v in numbers):
            found[rows] = True
    return found


def _are_sums(values: Array, rows: Indices) -> bool:
    """Whether each of these rows holds the sum of two or more rows directly above it."""
    for start, row in zip([-1, *rows], rows, strict=False):
        sums = np.nancumsum(values[start + 1 : row][::-1])[1:]
        if not values[row] or not np.isclose(sums, values[row], rtol=_SUM_TOLERANCE).any():
            return False
    return True
