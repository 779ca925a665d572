"""What a comparison found, and how it is printed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from rich.console import Console
from scipy.special import stdtrit

from lltk.comparing.grids import Pair, RunResult
from lltk.comparing.results import Configuration, learning_curves, tidy_frame
from lltk.components import Component
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.printable import Printable
from lltk.core.records import Result
from lltk.reports.columns import RowOrder
from lltk.reports.display import written
from lltk.reports.intervals import LEVEL, Gain, paired_gain
from lltk.reports.order import order_cautions
from lltk.reports.summaries import plain
from lltk.reports.terminal import print_columns, print_paragraph
from lltk.reports.text import counted, number, shortened
from lltk.reports.verdicts import ANSWERS, Answer, objection

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

NO_CURVES = "Learning curves show the online loss, and this ranking is by {}."
_LEGEND = (
    "The gain is how far the loss lies below that of {} with the same choice of learner. "
    "Intervals are over tasks, approximate, and hold for one pair at a time."
)
_OVER_SEEDS = (
    "The interval over seeds shows how much the figure depends on the order of the tasks, and on "
    "what is held out. It does not show how another table would differ."
)
_LONGEST_NAME = 18  # characters: two such names and the figures fit in 80 columns
_TWO_ENCODINGS = (
    "The ranked alone has the scaling and intercept that some of these meta-updaters add to "
    "arrays. The gain of each that adds none is over alone on the bare arrays."
)


@attrs.frozen(kw_only=True)
class Standing:
    """A pair that finished. Its `loss` is the mean over tasks of their mean over seeds.

    Where rows are held out, `loss` is the figure that it was ranked by: the mean of `seed_losses`.
    `seed_interval` is Student's 95% interval for that mean, or None with one seed.

    `gain` and `answer` compare it with its `rival` under the same learner, ground class and
    encoding. That is `alone` or, with a time column, the best baseline. All three are None for the
    rival itself, where no baseline finished, and in a ranking by forgetting.
    """

    meta: str
    learner: str
    ground: str
    loss: float
    seed_losses: tuple[float, ...]
    seed_interval: tuple[float, float] | None = None
    gain: Gain | None = None
    answer: Answer | None = None
    rival: str | None = None


@attrs.frozen(kw_only=True)
class Failure:
    """A pair that was `refused` for an unmet need, or that failed under some seed."""

    meta: str
    learner: str | None
    refused: bool
    reason: str
    ground: str | None = None


@attrs.frozen(kw_only=True, repr=False)
class Comparison(Printable):
    """The `ranking` of the pairs that finished, best first, and the others' `failures`.

    `rank_by` and `loss_name` say what was measured, on so many `tasks` and `seeds`. `cautions` say
    why a verdict was withheld, or may mislead.
    """

    loss_name: str
    tasks: int
    seeds: int
    ranking: tuple[Standing, ...]
    failures: tuple[Failure, ...]
    cautions: tuple[str, ...]
    rank_by: str = "online"
    _configurations: tuple[Configuration, ...] = attrs.field(default=(), eq=False)
    _task_names: tuple[str, ...] = attrs.field(default=(), eq=False)

    def as_json(self) -> dict[str, Any]:
        """The object that `lltk compare --json` prints."""
        return dict(plain(attrs.asdict(self, filter=lambda field, _: bool(field.eq))))

    def frame(self) -> pl.DataFrame:
        """The results behind the ranking: a row for each ranked pair, seed and task.

        The columns are `meta`, `learner`, `ground`, `seed`, the task's `position` in that run from
        1 on, `task`, its number of `scored` labels, and their mean `loss`, or null if it had none.
        """
        return tidy_frame(self._configurations, self._task_names)

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `frame` to a CSV file, all or nothing."""
        from lltk.tables.writing import write_csv

        write_csv(path, self.frame().to_dict())

    def curves(self, window: int | None = None) -> Figure:
        """The learning curves of the best seven pairs and of `alone`, as a matplotlib figure.

        Parameters
        ----------
        window
            Each point is the mean loss on so many of the latest tasks: by default, an eighth of
            them all. Its band is one standard error over the seeds, which order the tasks.
        """
        if not self._configurations:
            raise LltkError("No pair finished, so there are no learning curves.")
        if self.rank_by != "online":
            raise LltkError(NO_CURVES.format(self.rank_by))
        if window is not None and (not isinstance(window, Integral) or window < 1):
            raise LltkError(f"window must be a whole number, 1 or more, not {window!r}.")
        return learning_curves(self._configurations, self.loss_name, window)

    def __repr__(self) -> str:
        return written(lambda console: print_comparison(self, console))

    __str__ = __repr__


def ranked(
    pairs: Sequence[Pair],
    outcomes: Sequence[Sequence[RunResult]],
    visits: Sequence[Result],
    loss: str,
    baselines: Sequence[str],
    rank_by: str,
) -> Comparison:
    """Rank the pairs by their outcomes, of which each has one per seed.

    A pair's rival is the best of the `baselines` that has its setting.

    Seeds only reorder the same tasks, so they are averaged first, and the interval is over tasks.
    """
    labels = _labels([pair.meta for pair in pairs])
    for parts in ([pair.learner for pair in pairs], [pair.ground for pair in pairs]):
        labels |= _labels([part for part in parts if part])
    failures, finished = [], []
    for pair, own in zip(pairs, outcomes, strict=True):
        if failure := _failure(pair, own, labels):
            failures.append(failure)
        else:
            learner = labels.get(id(pair.learner), str(own[0].learner))
            ground = labels.get(id(pair.ground), str(own[0].ground))
            finished.append((pair, Configuration(labels[id(pair.meta)], learner, ground, own)))
    finished.sort(key=lambda entry: _figure(entry[1].losses, rank_by))
    rivals = {_setting(pair): own for pair, own in finished[::-1] if pair.meta.name in baselines}
    mixed = len({pair.scale for pair in pairs}) > 1
    tasks, order = len({visit.name for visit in visits if visit.labels}), RowOrder.of(visits)
    if rank_by != "online" and finished:
        tasks = int(np.isfinite(finished[0][1].losses).any(axis=0).sum())
    reason = None if rank_by == "forgetting" else objection(order, tasks)
    ranking, configurations = [], []
    least = -np.inf if rank_by == "forgetting" else 0.0
    for pair, configuration in finished:
        losses, rival = configuration.losses, rivals.get(_setting(pair))
        if pair.meta.name == "alone" and mixed and not pair.scale:
            continue
        gain = None
        if rival and rival is not configuration and rank_by != "forgetting":
            gain = paired_gain(_means(losses), _means(rival.losses))
        configurations.append(configuration)
        ranking.append(
            Standing(
                meta=configuration.meta,
                learner=configuration.learner,
                ground=configuration.ground,
                loss=_figure(losses, rank_by),
                seed_losses=tuple(np.nanmean(losses, axis=1).tolist()),
                seed_interval=_student(np.nanmean(losses, axis=1), least),
                gain=attrs.evolve(gain, interval=None) if gain and reason else gain,
                answer=("withheld" if reason else ANSWERS[gain.direction]) if gain else None,
                rival=rival.meta if rival and gain else None,
            )
        )
    cautions = [f"No verdict: {reason}"] if reason else []
    return Comparison(
        loss_name=loss,
        rank_by=rank_by,
        tasks=tasks,
        seeds=len(outcomes[0]),
        ranking=tuple(ranking),
        failures=tuple(dict.fromkeys(failures)),
        cautions=(*cautions, *order_cautions(order), *[_TWO_ENCODINGS] * mixed),
        configurations=tuple(configurations),
        task_names=tuple(dict.fromkeys(visit.name for visit in in_table_order(visits))),
    )


def in_table_order(visits: Sequence[Result]) -> list[Result]:
    """The visits as they stood in their table, where neighbours are alike however they were run."""
    return sorted(visits, key=lambda visit: visit.span or (0, 0))


def _setting(pair: Pair) -> tuple[int, int, bool]:
    """What a pair has in common with its baseline. Pairs share their component objects."""
    return id(pair.learner), id(pair.ground), pair.scale


def _labels(components: Sequence[Component]) -> dict[int, str]:
    """Each component's text, by its `id`. Those that read alike, as lambdas do, are numbered."""
    labels: dict[int, str] = {}
    for text in set(map(str, components)):
        alike = list(dict.fromkeys(id(part) for part in components if str(part) == text))
        labels |= {key: f"{text} ({n})" if alike[1:] else text for n, key in enumerate(alike, 1)}
    return labels


def _failure(pair: Pair, outcomes: Sequence[RunResult], labels: dict[int, str]) -> Failure | None:
    failed = {seed: outcome for seed, outcome in enumerate(outcomes) if outcome.losses is None}
    if not failed:
        return None
    seed, first = min(failed.items())
    return Failure(
        meta=labels[id(pair.meta)],
        learner=labels.get(id(pair.learner)),
        ground=labels.get(id(pair.ground)),
        refused=first.refused,
        reason=f"{first.reason}{'' if len(failed) == len(outcomes) else f' (seed {seed})'}",
    )


def _means(losses: Array) -> Array:
    """Each task's mean over seeds, leaving out a seed under which it was not scored."""
    counts = np.count_nonzero(~np.isnan(losses), axis=0)
    means: Array = np.nansum(losses, axis=0) / np.where(counts, counts, np.nan)
    return means


def _figure(losses: Array, rank_by: str) -> float:
    """What a pair is ranked by. Seeds that hold out different rows each count once."""
    return float(np.nanmean(_means(losses) if rank_by == "online" else np.nanmean(losses, axis=1)))


def _student(values: Array, least: float) -> tuple[float, float] | None:
    """Student's interval for the mean of the seeds' figures, which cannot lie below `least`."""
    if len(values) < 2:
        return None
    reach = stdtrit(len(values) - 1, (1 + LEVEL) / 2) * values.std(ddof=1) / len(values) ** 0.5
    return max(float(values.mean() - reach), least), float(values.mean() + reach)


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Print the ranking, how to read it, and each failure."""
    if comparison.ranking:
        extent = f"{counted(comparison.tasks, 'task')}, {counted(comparison.seeds, 'seed')}"
        kind = {"online": "", "forgetting": "rise in held-out "}.get(
            by := comparison.rank_by, f"{by} "
        )
        print_paragraph(console, f"Mean {kind}{comparison.loss_name} loss ({extent})", style="bold")
        _print_ranking(comparison.ranking, by, console)
    for caution in comparison.cautions:
        print_paragraph(console, caution, style="yellow")
    if comparison.failures:
        console.print()
        print_paragraph(console, "Not ranked", style="bold")
    for failure in comparison.failures:
        pair = " with ".join(filter(None, [failure.meta, failure.learner]))
        pair += f" on {failure.ground}" if failure.ground else ""
        ending = "was refused" if failure.refused else "failed"
        print_paragraph(console, f"{pair} {ending}: {failure.reason}", indent=2, hang=2)


def _print_ranking(ranking: Sequence[Standing], rank_by: str, console: Console) -> None:
    notes: dict[str, str] = {}

    def named(spec: str) -> str:
        """A short name. Long options move to a note under the table."""
        if len(spec) <= _LONGEST_NAME:
            return spec
        mark = notes.setdefault(spec, f"[{len(notes) + 1}]")
        return f"{shortened(spec.partition(':')[0], _LONGEST_NAME)} {mark}"

    parts = ["meta", "learner"]
    if len({(pair.meta, pair.learner) for pair in ranking}) < len(ranking):
        parts.append("ground")
    over_seeds = rank_by != "online" and ranking[0].seed_interval is not None
    titles = ["forgetting" if rank_by == "forgetting" else "loss", *["95% over seeds"] * over_seeds]
    gains = [] if rank_by == "forgetting" else ["gain", "95% interval", ""]
    rows = [("", *parts, *titles, *gains)]
    for rank, pair in enumerate(ranking, start=1):
        names = (named(getattr(pair, part)) for part in parts)
        ends = [" to ".join(map(number, pair.seed_interval or ()))] * over_seeds
        cells = _gain_cells(pair) if gains else ()
        rows.append((str(rank), *names, number(pair.loss), *ends, *cells))
    sides = f">{'<' * len(parts)}{'>' * len(titles)}{'>><' if gains else ''}"
    print_columns(console, rows, sides, header=True)
    for spec, mark in notes.items():
        print_paragraph(console, f"{mark} {spec}", indent=2, hang=4, style="dim")
    console.print()
    if over_seeds:
        print_paragraph(console, _OVER_SEEDS, style="dim")
    if rivals := dict.fromkeys(pair.rival for pair in ranking if pair.rival):
        print_paragraph(console, _LEGEND.format(" or ".join(rivals)), style="dim")


def _gain_cells(pair: Standing) -> tuple[str, str, str]:
    if (gain := pair.gain) is None:
        return "", "", ""
    ends = " to ".join(map(gain.written, gain.interval or ()))
    return gain.written(gain.mean), ends, pair.answer or ""
