"""A report as arrays. No other file of this package does work for each task or visit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.records import Report, Result

Counts = NDArray[np.int64]


@attrs.frozen(eq=False, kw_only=True)
class RowOrder:
    """How the rows of some visits stood in their table. Each array has an entry for each visit.

    Attributes
    ----------
    labels, is_sorted
        The number of labels, and whether they only rise or only fall.
    spans
        The first and last table row, of shape (visits, 2), or zeros if there was no table.
    sorted_columns
        For each feature, in how many sorted visits of over two labels it was in order too.
    """

    labels: Counts
    is_sorted: NDArray[np.bool_]
    spans: Counts
    sorted_columns: Counter[str]

    @classmethod
    def of(cls, visits: Sequence[Result]) -> "RowOrder":
        telling = (visit for visit in visits if visit.sorted_target and visit.labels > 2)
        return cls(
            labels=_counts([visit.labels for visit in visits]),
            is_sorted=np.array([visit.sorted_target for visit in visits], bool),
            spans=_counts([visit.span or (0, 0) for visit in visits]).reshape(-1, 2),
            sorted_columns=Counter(name for visit in telling for name in visit.sorted_columns),
        )


@attrs.frozen(eq=False, kw_only=True)
class Columns:
    """A report's figures. Each array has an entry for each task, in the order of `report.tasks`.

    Attributes
    ----------
    names, rows, scored
        Each task's name, its number of rows, and how many of those were scored.
    loss, baselines
        Its mean loss, and each baseline's on the same rows. NaN if no row was scored.
    first_row
        Where it began in its table, or 0.
    order
        How the visits' rows were ordered.
    unlearned, wild
        How many rows were not learned for a wild value, and the first as (row, column, value).
    certifies
        Whether the visits ended in certificates.
    """

    names: Sequence[str]
    rows: Counts
    scored: Counts
    loss: Array
    baselines: Mapping[str, Array]
    first_row: Counts
    order: RowOrder
    unlearned: int
    wild: tuple[int, str, float] | None
    certifies: bool


def columns_of(report: Report) -> Columns:
    """All that reports need of every task and visit. Plots and tables may also index a sample."""
    tasks, visits = report.tasks, report.visits
    screened = [visit.screened for visit in visits if visit.screened and visit.screened.unlearned]
    return Columns(
        names=[task.name for task in tasks],
        rows=_counts([task.rows for task in tasks]),
        scored=_counts([task.scored for task in tasks]),
        loss=np.array([task.loss for task in tasks], float),
        baselines={
            name: np.array([task.baselines.get(name) for task in tasks], float)
            for name in report.baselines
        },
        first_row=_counts([task.span[0] if task.span else 0 for task in tasks]),
        order=RowOrder.of(visits),
        unlearned=sum(each.unlearned for each in screened),
        wild=screened[0].values[0] if screened else None,
        certifies=any(visit.certificate for visit in visits),
    )


def _counts(values: list[Any]) -> Counts:
    return np.array(values, np.int64)
