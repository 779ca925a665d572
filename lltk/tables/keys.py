"""The columns that name each row's task, and the rows that belong to no task."""

import re
from collections.abc import Sequence

import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.schemas import Schema
from lltk.tables.cells import NumberCells, RawColumn, TextCells, renumbered
from lltk.tables.features import note_lookalikes
from lltk.tables.sources import Source
from lltk.tables.spellings import joined_keys, task_names
from lltk.tables.table import Indices, Mask
from lltk.tables.words import name_key, quoted

_TOTAL = r"(?:sub-? ?)?totals?|sum|summe|gesamt|ergebnis"
_TOTAL_OF = re.compile(rf"(?:(.+?)[ :-]+)?(?:{_TOTAL}):?|(?:{_TOTAL})[ :]+(?:for )?(.+)", re.I)
_ALWAYS_TOTAL = re.compile(r"(sub-? ?|grand )totals?:?|zwischensumme|gesamtergebnis", re.I)
_ROUNDED_ID = r"^\d[.,]\d+E\+\d\d$"  # what a spreadsheet makes of a barcode
_MANY_TASKS = 10  # this many tasks of one row each suggest the wrong column
_SUM_TOLERANCE = 1e-3  # relative: the cells of a sum may have been rounded


class NoTasks(LltkError):
    """Every row was left out, which may happen to a part of a sound table."""


def find_key(source: Source, names: Sequence[str], like: Schema | None) -> list[int]:
    """The task columns' positions. They are the earlier table's, unless one was renamed since."""
    columns = list(dict.fromkeys(map(source.require, names)))
    if like is None or not like.task_columns:
        return columns
    before = [source.find(name) for name in like.task_columns]
    if set(before) == set(columns):
        return [j for j in before if j is not None]
    old, new = (" and ".join(map(quoted, key)) for key in (like.task_columns, names))
    if len(before) != len(columns) or any(
        i not in (None, j) for i, j in zip(before, columns, strict=True)
    ):
        raise source.error(
            f"the first table's tasks were named by {old}, not {new}. "
            "Name those columns with `task=`, or start a new state."
        )
    source.note(f"{new} is taken for {old}, which named the first table's tasks.")
    return columns


def name_rows(
    key: Sequence[RawColumn], columns: Sequence[RawColumn], skip_missing: bool
) -> Indices | None:
    """Turn the `key` columns into names, and take the rows of no task out of all the `columns`.

    Returns the index of each row that is kept, or None if all are.
    """
    for column in key:
        text = column.text.deduplicated()
        names = task_names(text.words)
        column.cells = text if names is text.words else TextCells(names, text.codes).deduplicated()
    numbers = [column.cells.values for column in columns if isinstance(column.cells, NumberCells)]
    kept = ~_taskless_rows(key, numbers, skip_missing)
    if kept.all():
        return None
    if not kept.any():
        raise NoTasks(str(key[0].error("no row has a task.")))
    for column in columns:
        column.cells = column.cells.take(kept)
    return np.flatnonzero(kept)


def read_key(key: Sequence[RawColumn], *, may_note: bool) -> TextCells:
    """Each row's task, with the tasks' names in order of first appearance."""
    names, codes = key[0].text.words, key[0].text.codes
    if len(key) > 1:
        for text in (column.text for column in key[1:]):
            first, codes = renumbered(codes.astype(np.int64) * len(text.words) + text.codes)
        parts = [column.text.words.gather(column.text.codes[first]) for column in key]
        names = joined_keys(parts)
    for column in key:
        if column.source.is_whole or column.source.whole:  # in every part, it would take long
            note_lookalikes(column, column.text.words)
        column.description = f"{len(names):,} task{'s' * (len(names) > 1)}"
        del column.cells
    if may_note and len(names) == len(codes) >= _MANY_TASKS:
        key[-1].note("each row has a task of its own. Is this the right column?")
    return TextCells(names, codes)


def _taskless_rows(key: Sequence[RawColumn], numbers: Sequence[Array], skip_missing: bool) -> Mask:
    """Which rows are subtotals, or have no task. The latter are an error unless `skip_missing`."""
    left_out = np.zeros(len(key[0].text.codes), dtype=np.bool_)
    for column in key:
        if (totals := _subtotals(column.text, numbers) & ~left_out).any():
            cell = column.first(totals)
            more = f", like {totals.sum() - 1:,} more" if totals.sum() > 1 else ""
            cell.note(f"{cell} is left out as a subtotal{more}.")
            left_out |= totals
    for column in key:
        words = column.text.words
        if (empty := (words == "").to_numpy()[column.text.codes] & ~left_out).any():
            cell, count = column.first(empty), f"{empty.sum():,} of {len(empty):,} rows"
            if not skip_missing:
                raise cell.error(
                    f"the cell is empty. Every row needs the name of its task. Fill in {count}, or "
                    "leave them out with `skip_missing_task=True`."
                )
            cell.note(f"the cell is empty. Left out for having no task: {count}.")
            left_out |= empty
        if (rounded := words.str.contains(_ROUNDED_ID).to_numpy()).any():
            cell = column.first_with(rounded)
            problem = "looks like a long id that a spreadsheet rounded, which may merge tasks."
            cell.note(f"{cell} {problem} Export the column as text.")
    return left_out


def _subtotals(cells: TextCells, numbers: Sequence[Array]) -> Mask:
    """Which rows are named as totals and look like them. "Colgate Total" may be a real task."""
    totals = np.zeros(len(cells.codes), dtype=np.bool_)
    candidates = cells.words.str.contains(f"(?i){_TOTAL}").arg_true().to_list()
    names = set(map(name_key, cells.words)) if candidates else set()
    for code in candidates:
        word = cells.words[code]
        match, always = _TOTAL_OF.fullmatch(word), _ALWAYS_TOTAL.fullmatch(word)
        group = match and (match[1] or match[2])
        if not always and (not match or (group and name_key(group) not in names)):
            continue
        rows = np.flatnonzero(cells.codes == code)
        if always or (group and len(rows) == 1) or any(_are_sums(v, rows) for v in numbers):
            totals[rows] = True
    return totals


def _are_sums(values: Array, rows: Indices) -> bool:
    """Whether each of these rows holds the sum of two or more rows directly above it."""
    for start, row in zip([-1, *rows], rows, strict=False):
        sums = np.nancumsum(values[start + 1 : row][::-1])[1:]
        if not values[row] or not np.isclose(sums, values[row], rtol=_SUM_TOLERANCE).any():
            return False
    return True
