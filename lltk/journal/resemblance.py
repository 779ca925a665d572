"""Tell rows that were exported again with other values from new ones, without an id or a time.

New rows are drawn afresh, so they have nothing to do with the learned rows of their task. Rows that
were rounded, converted or labelled again still follow those: in their order, or in their values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from lltk.core.hashing import Hashes, scrambled
from lltk.tables.records import LABEL, TASK, named

_SAMPLE = 20_000  # about the most rows that are compared
_LEAST = 6  # rows that it takes to tell a resemblance from chance
_CLOSE = 0.9  # a correlation, or a share of rows
_DECIMALS = 5  # numbers are compared to at most so many, which single precision keeps


def resemble(old: pl.DataFrame, new: pl.DataFrame, features: Sequence[str]) -> bool:
    """Whether `new` rows may be other versions of the `old` ones, none of which they equal."""
    sizes = pl.concat(own[TASK].to_frame() for own in (old, new))
    sizes = sizes.filter(*(pl.col(TASK).is_in(own[TASK].implode()) for own in (old, new)))
    sizes = sizes.group_by(TASK, maintain_order=True).len()
    tasks = sizes.filter(pl.col("len").cum_sum() - pl.col("len") < _SAMPLE)[TASK].implode()
    old, new = (own.filter(pl.col(TASK).is_in(tasks)) for own in (old, new))
    if not len(old) or _goes_on(old, new, features):
        return False
    names = [*features, LABEL]
    return (
        _recur(old, new, names)
        or _follow(old, new, names)
        or _follow(old.reverse(), new.reverse(), names)
    )


def _goes_on(old: pl.DataFrame, new: pl.DataFrame, features: Sequence[str]) -> bool:
    """Whether a feature begins soon after where it ended in nearly every task, as a date would."""
    cells = [named(name) for name in features if old[name].dtype != pl.String]
    low, high, start = (
        own.group_by(TASK).agg(map(end, cells)).sort(TASK).drop(TASK).to_numpy()
        for own, end in ((old, pl.Expr.min), (old, pl.Expr.max), (new, pl.Expr.min))
    )
    is_next = (start > high) & (start - high <= high - low)
    return bool(cells) and bool((is_next.mean(axis=0) >= _CLOSE).any())


def _follow(old: pl.DataFrame, new: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether half the columns move together, if each task's rows are laid side by side."""
    turn = pl.int_range(pl.len()).over(TASK).alias("<turn>")
    pairs = old.select(TASK, turn, *names).join(
        new.select(TASK, turn, *names), [TASK, "<turn>"], suffix="<new>", maintain_order="left"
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
            steps = ours.diff().over(TASK), theirs.diff().over(TASK)
            is_sorted = (steps[0] >= 0).all()  # as dates are, which rise in step in any two tables
            follows = pl.when(is_sorted).then(follows).otherwise(pl.corr(*steps).abs())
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
