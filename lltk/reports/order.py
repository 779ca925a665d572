"""What the order of a table's rows means for the losses that were measured on it."""

from collections.abc import Iterator

import scipy

from lltk.reports.columns import RowOrder

SORTED = (
    "the rows are sorted by the target, so each label gives the next one away; if that is their "
    "order in time, add the time as a column, and otherwise read the table with `shuffle=True`."
)
TRENDING = (
    "The target only rises or only falls along {!r} in many tasks, so the rows look to be in time "
    "order. Keep that order: in any other, later rows would inform earlier ones. If the table was "
    "sorted by the target instead, the losses look better than they are."
)
INTERLEAVED = (
    "The tasks' rows are interleaved in the table, and were grouped by task. If the table is in "
    "time order, one task's early rows were predicted after another's late rows were learned, "
    "so this score is not a forecast."
)
_SORTED_LEVEL = 0.01  # of the test that more visits are sorted than chance explains
_TIME_SHARE = 0.9  # a column that is in order in this share of the sorted visits is their time


def is_sorted(order: RowOrder) -> bool:
    """Whether more visits have their labels in order than chance explains.

    In a random order, n labels are sorted with probability at most 2/n, which one label of a
    rare class reaches. A binomial count with the mean of those chances has the heavier tail.
    """
    long = order.labels > 2
    found, chances = order.is_sorted[long].sum(), 2 / order.labels[long]
    if found <= chances.sum():
        return False
    return bool(scipy.special.bdtrc(found - 1, len(chances), chances.mean()) < _SORTED_LEVEL)


def time_column(order: RowOrder) -> str | None:
    """The column, such as an age or a date, that is in order wherever the target is."""
    least = _TIME_SHARE * order.is_sorted[order.labels > 2].sum()
    return next((name for name, n in order.sorted_columns.most_common(1) if n >= least), None)


def order_cautions(order: RowOrder) -> Iterator[str]:
    """What a reader of the losses should know about the order of the table's rows."""
    if is_sorted(order) and (column := time_column(order)):
        yield TRENDING.format(column)
    first, last = order.spans[order.spans[:, 1] > 0].T
    if ((first[:-1] < first[1:]) & (first[1:] < last[:-1])).any():
        yield INTERLEAVED
