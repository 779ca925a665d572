"""Did transfer help? The answer, or the reason why this run cannot give one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import attrs
import scipy

from lltk.core.records import Report, Result
from lltk.reports.forecasts import RIVALS, shown_baselines
from lltk.reports.intervals import FEWEST_TASKS, Gain, paired_gain
from lltk.reports.text import counted

Answer = Literal["helped", "harmed", "unclear", "withheld"]

ANSWERS: dict[int, Answer] = {1: "helped", 0: "unclear", -1: "harmed"}
_OPENINGS = {1: "Transfer helped", 0: "Unclear whether transfer helped", -1: "Transfer did harm"}
_TIMED_OPENINGS = {
    1: "The forecasts beat the best baseline",
    0: "Unclear whether the forecasts beat the best baseline",
    -1: "A baseline beat the forecasts",
}

SORTED = (
    "the rows are sorted by the target, so each label gives the next one away and the losses "
    "look better than they are. If that is not their order in time, run again with --shuffle "
    "(shuffle=True in read_tasks). If it is, keep it, and add the time as a column."
)
TRENDING = (
    "The target only rises or only falls along {!r} in many tasks, so the rows look to be in time "
    "order. Keep that order: in any other, later rows would inform earlier ones. If the table was "
    "sorted by the target instead, the losses look better than they are."
)
CAPPED = "with outsized tasks scaled down to the size of the rest"
_SORTED_LEVEL = 0.01  # of the test that more visits are sorted than chance explains
_TIME_SHARE = 0.9  # a column that is in order in this share of the sorted visits is their time
INTERLEAVED = (
    "The tasks' rows are interleaved in the table, and were grouped by task. If the table is in "
    "time order, one task's early rows were predicted after another's late rows were learned, "
    "so this score is not a forecast."
)


@attrs.frozen
class Verdict:
    """Whether transfer helped.

    Attributes
    ----------
    answer, sentence
        "helped", "harmed", "unclear" or "withheld", and the same in a sentence with its figures.
    gain
        The comparison with the `rival` that the answer rests on, or None if it is withheld.
    rival
        That is `alone` or, with a time column, the baseline whose loss was least.
    cautions
        Sentences on how to read it.
    """

    answer: Answer
    sentence: str
    gain: Gain | None = None
    cautions: tuple[str, ...] = ()
    rival: str = "alone"


def verdict(report: Report) -> Verdict:
    """Whether the run's loss was below that of learning each task alone.

    Examples
    --------
    >>> import numpy as np
    >>> from lltk import Engine, Task
    >>> rows = np.random.default_rng(0).normal(size=(12, 8, 3))
    >>> tasks = [Task(name, X, X.sum(axis=1)) for name, X in enumerate(rows)]
    >>> verdict(Engine("pooled", baselines=True).run(tasks)).answer
    'helped'
    """
    tasks = report.tasks
    gain = gain_over(tasks, "alone")
    cautions = tuple(_cautions(report.visits, tasks))
    if gain is None:
        return Verdict("withheld", f"No verdict: {_why_uncompared(report)}")
    if report.backtest:
        return _timed_verdict(report)
    if reason := objection(report.visits, gain.tasks):
        return Verdict("withheld", f"No verdict: {reason}", cautions=cautions)
    if gain.interval == (0, 0):
        same = "Transfer made no difference: the loss was the same as learning each task alone."
        return Verdict("unclear", same, gain, cautions)
    sentence = f"{_OPENINGS[gain.direction]}: {described(gain)}.{_nearer_rival(tasks, gain)}"
    return Verdict(ANSWERS[gain.direction], sentence, gain, cautions)


def _timed_verdict(report: Report) -> Verdict:
    """Whether the forecasts beat the best baseline, and how they did beside the naive ones."""
    gains = {name: g for name in shown_baselines(report) if (g := gain_over(report.tasks, name))}
    rival = min(gains, key=lambda name: (gains[name].baseline, name != "naive"))
    gain, others = (
        gains[rival],
        [name for name in gains if name.endswith("naive") and name != rival],
    )
    beside = "".join(
        f" It was {_change(gains[name], gains[name].mean)} than with {RIVALS[name]}."
        for name in others
    )
    if reason := objection(report.visits, gain.tasks):
        found = f"The loss was {_change(gain, gain.mean)} than with {RIVALS[rival]}."
        return Verdict("withheld", f"No verdict: {reason} {found}{beside}", rival=rival)
    opening = _TIMED_OPENINGS[gain.direction]
    sentence = f"{opening}: {described(gain, f'with {RIVALS[rival]}')}.{beside}"
    return Verdict(ANSWERS[gain.direction], sentence, gain, rival=rival)


def gain_over(tasks: Sequence[Result], baseline: str) -> Gain | None:
    """The gain over one of the baselines that ran beside the model."""
    tasks = in_table_order(tasks)
    others = [task.baselines.get(baseline) for task in tasks]
    return paired_gain([task.loss for task in tasks], others)


def in_table_order(visits: Sequence[Result]) -> list[Result]:
    """The visits as they stood in their table, where neighbours are alike however they were run."""
    return sorted(visits, key=lambda visit: visit.span or (0, 0))


def objection(visits: Sequence[Result], tasks: int) -> str | None:
    """Why no comparison on these visits can be trusted, if there is such a reason."""
    if is_sorted(visits) and not _time_column(visits):
        return SORTED
    if tasks < FEWEST_TASKS:
        return f"too few tasks. It takes {FEWEST_TASKS} to tell, and this run scored {tasks}."
    return None


def is_sorted(visits: Sequence[Result]) -> bool:
    """Whether more visits have their labels in order than chance explains.

    In a random order, n labels are sorted with probability at most 2/n, which one label of a
    rare class reaches. A binomial count with the mean of those chances has the heavier tail.
    """
    long = [visit for visit in visits if visit.labels > 2]
    found = sum(visit.sorted_target for visit in long)
    expected = sum(2 / visit.labels for visit in long)
    if found <= expected:
        return False
    return bool(scipy.special.bdtrc(found - 1, len(long), expected / len(long)) < _SORTED_LEVEL)


def order_cautions(visits: Sequence[Result]) -> Iterator[str]:
    """What a reader of the losses should know about the order of the table's rows."""
    if is_sorted(visits) and (column := _time_column(visits)):
        yield TRENDING.format(column)
    if _is_interleaved(visits):
        yield INTERLEAVED


def _time_column(visits: Sequence[Result]) -> str | None:
    """The column, such as an age or a date, that is in order wherever the target is."""
    ordered = [visit for visit in visits if visit.sorted_target and visit.labels > 2]
    counts = Counter(name for visit in ordered for name in visit.sorted_columns)
    return next((name for name, n in counts.most_common() if n >= _TIME_SHARE * len(ordered)), None)


def _is_interleaved(visits: Sequence[Result]) -> bool:
    """Whether some task begins, in its table, among the rows of the task before it."""
    spans = [visit.span for visit in visits if visit.span]
    return any(first < begins < last for (first, last), (begins, _) in pairwise(spans))


def described(gain: Gain, rival: str = "learning each task alone") -> str:
    """A gain over `alone` and its interval, in words."""
    if gain.capped:
        plain = f"By the plain mean, it was {_change(gain, gain.mean)}"
        return f"{CAPPED}, {described(gain.capped, rival)}. {plain}"
    assert gain.interval is not None
    ends = sorted(gain.interval, reverse=gain.mean < 0)
    near, far = (_change(gain, end, side=not gain.direction) for end in ends)
    return (
        f"the loss was {_change(gain, gain.mean)} than {rival} "
        f"(approximate 95% interval: {near} to {far})"
    )


def _change(gain: Gain, value: float, *, side: bool = True) -> str:
    size = gain.written(value).removeprefix("-")
    return f"{size} {'lower' if value >= 0 else 'higher'}" if side else size


def _nearer_rival(tasks: Sequence[Result], over_alone: Gain) -> str:
    """A sentence on `pooled`, where that is the harder baseline to beat."""
    gain = gain_over(tasks, "pooled")
    if gain is None or gain.baseline >= over_alone.baseline or not gain.mean:
        return ""
    change = _change(gain, gain.mean)
    return f" It was {change} than with one model for all tasks (pooled), the nearer rival."


def _why_uncompared(report: Report) -> str:
    if not report.visits:
        return "there was nothing new to learn."
    if any(visit.certificate for visit in report.visits):
        return "this run certified tasks, and measured no loss to compare."
    if report.loss is None:
        return "no row was scored."
    return "no baseline ran beside the model. Ask for them with Engine(baselines=True)."


def _wild_cautions(visits: Sequence[Result]) -> Iterator[str]:
    screened = [visit.screened for visit in visits if visit.screened and visit.screened.unlearned]
    if screened:
        rows = counted(sum(each.unlearned for each in screened), "row")
        row, column, value = screened[0].values[0]
        yield (
            f"Wild values kept {rows} from being learned, such as {value:.15g} in {column!r} "
            f"(row {row}). The losses still count such rows."
        )


def _cautions(visits: Sequence[Result], tasks: Sequence[Result]) -> Iterator[str]:
    yield from order_cautions(visits)
    yield from _wild_cautions(visits)
    pooled = gain_over(tasks, "pooled")
    if pooled and pooled.direction < 0 and not is_sorted(visits):
        yield "One model for all tasks (pooled) had a clearly lower loss than this run."
