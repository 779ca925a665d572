"""Did transfer help? The answer, or the reason why this run cannot give one."""

from collections.abc import Iterator
from typing import Literal

import attrs
import numpy as np

from lltk.core.results import Report
from lltk.reports.columns import Columns, RowOrder, columns_of
from lltk.reports.forecasts import shown_baselines
from lltk.reports.intervals import FEWEST_TASKS, Gain, paired_gain
from lltk.reports.measures import Measure
from lltk.reports.order import SORTED, is_sorted, order_cautions, time_column
from lltk.reports.text import counted

Answer = Literal["helped", "harmed", "unclear", "withheld"]

ANSWERS: dict[int, Answer] = {1: "helped", 0: "unclear", -1: "harmed"}
RIVALS = {
    "alone": "each task learned alone",
    "pooled": "one model of all tasks",
    "naive": "the naive forecast",
    "seasonal-naive": "the seasonal naive forecast",
}
"""Each baseline, as a verdict names it."""

_OPENINGS = {1: "Transfer helped", 0: "Unclear whether transfer helped", -1: "Transfer did harm"}
_TIMED_OPENINGS = {
    1: "The forecasts beat the best baseline",
    0: "Unclear whether the forecasts beat the best baseline",
    -1: "A baseline beat the forecasts",
}
_OUTWEIGHED = "Most tasks did no worse, but the others lost more than those gained."


@attrs.frozen(kw_only=True)
class Verdict:
    """Whether transfer helped.

    Attributes
    ----------
    answer, sentence
        "helped", "harmed", "unclear" or "withheld", and the same in a sentence with its figures.
    rival
        The baseline to beat: `alone` or, with a time column, the one whose loss was least.
    measure, value, rival_value
        The sentence's measure, and its figures for the model and the rival, or None if withheld.
    gain
        The same comparison in the loss's own units, or None if it is withheld.
    cautions
        Sentences on how to read it.
    """

    answer: Answer
    sentence: str
    rival: str
    measure: str
    value: float | None = None
    rival_value: float | None = None
    gain: Gain | None = None
    cautions: tuple[str, ...] = ()


def verdict(report: Report) -> Verdict:
    """Whether the run's loss was below that of learning each task alone.

    With a time column, it must be below that of the best baseline.

    Examples
    --------
    >>> from lltk import Engine, Task
    >>> rows = np.random.default_rng(0).normal(size=(12, 8, 3))
    >>> tasks = [Task(name, X, X.sum(axis=1)) for name, X in enumerate(rows)]
    >>> verdict(Engine("pooled", baselines=True).run(tasks)).answer
    'helped'
    """
    return verdict_on(report, columns_of(report))


def verdict_on(report: Report, columns: Columns) -> Verdict:
    """`verdict`, for a caller who has the report's columns already."""
    measure, rival, loss = Measure(report.loss_name), _rival(report), report.loss
    gain, cautions = _gain_over(columns, rival), tuple(_cautions(columns))
    reason = objection(columns.order, gain.tasks) if gain else _why_uncompared(columns, loss)
    if reason or gain is None or loss is None:
        return Verdict(
            answer="withheld",
            sentence=f"No verdict: {reason}",
            rival=rival,
            measure=measure.name,
            cautions=cautions,
        )
    if gain.mean < 0 and gain.harmed < gain.tasks / 2:
        cautions += (_OUTWEIGHED,)
    opening = (_TIMED_OPENINGS if report.backtest else _OPENINGS)[gain.direction]
    rest = f"against {measure.written(gain.baseline)} for {RIVALS.get(rival, rival)}"
    if gain.interval == (0, 0):
        opening = "The forecasts matched the best baseline"
        opening = opening if report.backtest else "Transfer made no difference"
    elif not gain.direction:
        rest += ", and chance could explain the gap"
    return Verdict(
        answer=ANSWERS[gain.direction],
        sentence=f"{opening}: the {measure.name} was {measure.written(loss)}, {rest}.",
        rival=rival,
        measure=measure.name,
        value=float(measure.values(loss)),
        rival_value=float(measure.values(gain.baseline)),
        gain=gain,
        cautions=cautions,
    )


def objection(order: RowOrder, tasks: int) -> str | None:
    """Why no comparison on so many scored tasks, in this order, can be trusted, if it cannot."""
    if is_sorted(order) and not time_column(order):
        return SORTED
    if tasks < FEWEST_TASKS:
        return f"too few tasks, as it takes {FEWEST_TASKS} to tell and this run scored {tasks}."
    return None


def _rival(report: Report) -> str:
    if not report.backtest:
        return "alone"
    losses = {name: loss for name, loss in shown_baselines(report).items() if loss is not None}
    return min(losses, key=lambda name: (losses[name], name != "naive"), default="alone")


def _gain_over(columns: Columns, baseline: str) -> Gain | None:
    """The gain, with the tasks as in their table: neighbours are alike however they were run."""
    if baseline not in columns.baselines:
        return None
    in_table = np.argsort(columns.first_row, kind="stable")
    return paired_gain(columns.loss[in_table], columns.baselines[baseline][in_table])


def _why_uncompared(columns: Columns, loss: float | None) -> str:
    if not len(columns.names):
        return "there was nothing new to learn."
    if columns.certifies:
        return "this run certified tasks, and measured no loss to compare."
    if loss is None:
        return "no row was scored."
    return "no baseline ran beside the model, which Engine(baselines=True) asks for."


def _cautions(columns: Columns) -> Iterator[str]:
    yield from order_cautions(columns.order)
    if columns.wild and columns.unlearned:
        row, column, value = columns.wild
        yield (
            f"Wild values kept {counted(columns.unlearned, 'row')} from being learned, such as "
            f"{value:.15g} in {column!r} (row {row}). The losses still count such rows."
        )
    pooled = _gain_over(columns, "pooled")
    if pooled and pooled.direction < 0 and not is_sorted(columns.order):
        yield "One model for all tasks (pooled) had a clearly lower loss than this run."
