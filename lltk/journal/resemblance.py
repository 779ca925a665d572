"""Tell rows that were exported again with other values from new ones, without an id or a time.

New rows are drawn afresh, so they have nothing to do with the learned rows of their task. Rows that
were rounded, converted or labelled again still follow those: in their order, in their values,
or in each task's `moments`.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Indices
from lltk.core.hashing import Hashes, embeds, scrambled
from lltk.core.schemas import EMPTY, Schema
from lltk.journal.hashes import moments_of
from lltk.journal.moments import chance_of
from lltk.journal.pairing import IS_NEW, KNOWN, SAME, Match, sides
from lltk.tables.parts import Parts
from lltk.tables.records import LABEL, LABELLED, STAMP, TASK, named

RARE = 1e-4  # the chance below which new rows are not believed to be so like the old ones
_TURN = "<turn>"
_SAMPLE = 100_000  # about the most rows that are compared
_LEAST = 6  # rows that it takes to tell a resemblance from chance
_CLOSE = 0.9  # a correlation, or a share of rows
_DECIMALS = 5  # numbers are compared to at most so many, which single precision keeps
_DIMENSIONS, _PROBES = 8, 2_000  # the most columns and rows in a search for neighbours


def may_repeat(match: Match, schema: Schema) -> bool:
    """Whether the table's rows that equal no learned row may be other versions of such rows."""
    rows = match.rows.filter(~SAME & LABELLED & (KNOWN | (not schema.time)))
    tasks = rows.least([TASK], old=IS_NEW, new=~IS_NEW).filter(old=False, new=False).sort(TASK)
    tasks = tasks.filter(pl.col("len").cum_sum() - pl.col("len") < _SAMPLE)
    if not len(tasks):
        return False
    old, new = sides(rows.filter(pl.col(TASK).is_in(tasks[TASK].implode())).collect())
    features = [own.name for own in schema.columns if own.notation != EMPTY and not embeds(own)]
    if _goes_on(old, new, features):
        return False
    if (
        match.id and not match.known
    ):  # fresh ids speak for new rows, which may have the old features
        schema, features = attrs.evolve(schema, columns=()), []
    names = [*(name for name in features if not _is_planned(old, name)), LABEL]
    latest = old.filter(pl.col(STAMP) == pl.col(STAMP).max())
    if _recur(old, new, names) or _follow(old, new, names):
        return True
    return _follow(old.reverse(), new.reverse(), names) or any(
        _agree(own, new, schema) or _pair_off(own, new, names)
        for own in ([old, latest] if len(latest) < len(old) else [old])
    )


def _agree(old: pl.DataFrame, new: pl.DataFrame, schema: Schema) -> bool:
    """Whether the tasks have their old means and spreads again, in any units."""
    chance = chance_of(*(moments_of(Parts.of(own), schema) for own in (old, new)))
    return chance is not None and chance < RARE


def _pair_off(old: pl.DataFrame, new: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether two rows that are each other's nearest are nearly always an old one and a new one.

    Each side is standardised by itself. Among new rows, about half of such pairs would be so.
    """
    from scipy.spatial import KDTree

    numbers = [name for name in names if old[name].dtype != pl.String and old[name].n_unique() > 2]
    cells = [named(name) for name in numbers[-_DIMENSIONS:]]
    if len(cells) < 2:
        return False
    scaled = [((own - own.mean()) / own.std()).fill_nan(0).fill_null(0) for own in cells]
    new = new.filter(pl.col(TASK).is_in(old[TASK].unique().implode()))
    both = pl.concat(own.select(TASK, *scaled) for own in (old, new))
    tasks, is_new = both[TASK].rank("dense").to_numpy(), np.arange(len(both)) >= len(old)
    points = np.column_stack([1e4 * tasks, both.drop(TASK).to_numpy()])
    tree = KDTree(points)

    def nearest(rows: Indices) -> Indices:
        first, second = np.asarray(tree.query(points[rows], 2)[1]).T
        return np.asarray(np.where(first == rows, second, first))

    rows = np.arange(0, len(points), len(points) // _PROBES + 1)
    others = nearest(rows)
    is_pair = (nearest(others) == rows) & (rows < others)
    rows, others = rows[is_pair], others[is_pair]
    m, total = np.bincount(tasks, is_new)[tasks[rows]], np.bincount(tasks)[tasks[rows]]
    chances = 2 * m * (total - m) / (total * (total - 1))
    mixed, expected = (is_new[rows] != is_new[others]).sum(), chances.sum()
    margin = max(0.7 * (len(rows) - expected), 4.5 * np.sqrt(chances @ (1 - chances)))
    return bool(mixed > expected + margin)


def _goes_on(old: pl.DataFrame, new: pl.DataFrame, features: Sequence[str]) -> bool:
    """Whether a feature begins soon after where it ended in nearly every task, as a date would."""
    cells = [named(name) for name in features if old[name].dtype != pl.String]
    low, high, start = (
        own.group_by(TASK).agg(map(end, cells)).sort(TASK).drop(TASK).to_numpy()
        for own, end in ((old, pl.Expr.min), (old, pl.Expr.max), (new, pl.Expr.min))
    )
    is_next = (start > high) & (start - high <= high - low)
    return bool(cells) and bool((is_next.mean(axis=0) >= _CLOSE).any())


def _is_planned(rows: pl.DataFrame, name: str) -> bool:
    """Whether a feature is fixed for each task, or takes the same course in all, as a weekday does.

    New rows are then expected to repeat it.
    """
    rows = rows.select(TASK, named(name), pl.int_range(pl.len()).over(TASK).alias(_TURN))
    return any(
        2 * rows[key].n_unique() <= len(rows)
        and rows.n_unique([key, named(name)]) == rows[key].n_unique()
        for key in (TASK, _TURN)
    )


def _follow(old: pl.DataFrame, new: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether half the columns move together, if each task's rows are laid side by side."""
    turn = pl.int_range(pl.len()).over(TASK).alias(_TURN)
    pairs = old.select(TASK, turn, *names).join(
        new.select(TASK, turn, *names), [TASK, _TURN], suffix="<new>", maintain_order="left"
    )
    if len(pairs) - pairs[TASK].n_unique() < _LEAST:
        return False
    verdicts = []
    for name in names:
        ours, theirs = pl.col(name), pl.col(f"{name}<new>")
        if pairs.select((ours.n_unique().over(TASK) == 1).all()).item():
            continue
        follows = ours.eq_missing(theirs).filter(ours.ne_missing(ours.shift().over(TASK))).mean()
        if pairs[name].dtype != pl.String:
            steps = [(own.diff() / own.std()).over(TASK).fill_nan(None) for own in (ours, theirs)]
            is_sorted = (steps[0] >= 0).all()  # as dates are, which rise in step in any two tables
            moves = pl.when((steps[0] * steps[1]).count() >= _LEAST).then(pl.corr(*steps).abs())
            follows = pl.when(is_sorted).then(follows).otherwise(moves)
        verdicts.append(bool(pairs.select(follows.fill_nan(0).fill_null(0)).item() >= _CLOSE))
    return 2 * sum(verdicts) >= len(verdicts) > 0


def _recur(old: pl.DataFrame, new: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether the rows come again in any order, once they are rounded alike, but for one column."""
    cells = [_hashes(old[name], new[name], k) for k, name in enumerate([TASK, *names])]
    whole, count = np.sum(cells, axis=0), len(old)
    has_several = min(count, len(new)) >= 2 * old[TASK].n_unique()
    for left_out in (np.uint64(0), *cells[1:]):
        keys = whole - left_out
        ours, theirs = np.sort(keys[:count]), np.sort(keys[count:])
        distinct = [len(np.unique(own)) for own in (ours, theirs)]
        are_keys = distinct[0] >= _CLOSE * count and distinct[1] >= _CLOSE * len(new)
        recurring = len(np.intersect1d(ours, theirs))
        if has_several and are_keys and recurring >= max(min(distinct) / 2, _LEAST):
            return True
        if np.array_equal(ours, theirs) and len(np.unique((keys - cells[0])[:count])) > 2:
            return True
    return False


def _hashes(old: pl.Series, new: pl.Series, seed: int) -> Hashes:
    """A hash of each old and then each new cell, to the decimals of the coarser of the two."""
    cells = pl.concat([old, new])
    if cells.dtype.is_float():
        kept = (d for d in range(_DECIMALS) if any(own.round(d).equals(own) for own in (old, new)))
        cells = cells.round(next(kept, _DECIMALS)) + 0.0
    return scrambled(cells.hash(seed).to_numpy())
