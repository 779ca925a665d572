"""A report as arrays. No other file of this package does work for each task or visit."""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.records import Result
from lltk.core.results import Report, Results, Tally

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
        visits = Results.of(visits)
        labels, is_sorted = visits.counts(Tally.LABELS), visits.counts(Tally.SORTED) > 0
        marks = visits.counts(Tally.SORTED_COLUMNS)[is_sorted & (labels > 2)]
        counts = {name: int((marks >> j & 1).sum()) for j, name in enumerate(visits.features)}
        spans = np.column_stack([visits.counts(Tally.FIRST_ROW), visits.counts(Tally.LAST_ROW)])
        return cls(labels=labels, is_sorted=is_sorted, spans=spans, sorted_columns=+Counter(counts))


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
    with_facts
        The positions of the visits that have facts on record. In a long stream, few do.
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
    with_facts: Counts
    certifies: bool


def columns_of(report: Report) -> Columns:
    """All that reports need of every task and visit. Plots and tables may also index a sample."""
    tasks, visits = report.tasks, report.visits
    far = next(
        (own for own in report.notices if own.kind in ("far label", "far cell", "code")), None
    )
    recorded = np.fromiter(visits.extras, np.int64)
    return Columns(
        names=tasks.names[: len(tasks)],
        rows=tasks.counts(Tally.ROWS),
        scored=tasks.counts(Tally.SCORED),
        loss=tasks.losses[:, 0],
        baselines=dict(zip(tasks.baselines, tasks.losses[:, 1:].T, strict=True)),
        first_row=tasks.counts(Tally.FIRST_ROW),
        order=RowOrder.of(visits),
        unlearned=int(visits.counts(Tally.UNLEARNED).sum()),
        wild=(far.rows[0], far.column or "", far.values[0]) if far else None,
        with_facts=np.sort(recorded[recorded < len(visits)]),
        certifies=any("certificate" in own for own in visits.extras.values()),
    )
