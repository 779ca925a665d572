"""What a comparison found, and how it is printed."""

from collections.abc import Sequence
from io import StringIO
from typing import Any

import attrs
import numpy as np
from rich.console import Console

from lltk.comparing.grids import Pair, RunResult
from lltk.components import Component
from lltk.core.arrays import Array
from lltk.core.records import Result
from lltk.reports.intervals import Gain, paired_gain
from lltk.reports.summaries import plain
from lltk.reports.terminal import print_columns, print_paragraph
from lltk.reports.text import counted, number, shortened
from lltk.reports.verdicts import ANSWERS, CAPPED, Answer, objection, order_cautions

_LEGEND = (
    "The gain is how far the loss lies below that of alone with the same choice of learner. "
    "Intervals are over tasks, approximate, and hold for one pair at a time."
)
_LONGEST_NAME = 18  # characters: two such names and the figures fit in 80 columns
_TWO_ENCODINGS = (
    "The ranked alone has the scaling and intercept that some of these meta-updaters add to "
    "arrays. The gain of each that adds none is over alone on the bare arrays."
)


@attrs.frozen(kw_only=True)
class Standing:
    """A pair that finished. Its `loss` is the mean over tasks of their mean over seeds.

    `gain` and `answer` compare it with `alone` under the same learner and encoding. Both are None
    for `alone` itself, and where `alone` did not finish.
    """

    meta: str
    learner: str
    loss: float
    seed_losses: tuple[float, ...]
    gain: Gain | None = None
    answer: Answer | None = None


@attrs.frozen(kw_only=True)
class Failure:
    """A pair that was `refused` for an unmet need, or that failed under some seed."""

    meta: str
    learner: str | None
    refused: bool
    reason: str


@attrs.frozen(kw_only=True, repr=False)
class Comparison:
    """The `ranking` of the pairs that finished, best first, and the others' `failures`."""

    loss_name: str
    tasks: int
    seeds: int
    ranking: tuple[Standing, ...]
    failures: tuple[Failure, ...]
    cautions: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        """The object that `lltk compare --json` prints."""
        return dict(plain(self))

    def __repr__(self) -> str:
        text = StringIO()
        print_comparison(self, Console(file=text, width=80, color_system=None, force_jupyter=False))
        return text.getvalue().rstrip()


def ranked(
    pairs: Sequence[Pair],
    outcomes: Sequence[Sequence[RunResult]],
    visits: Sequence[Result],
    loss: str,
) -> Comparison:
    """Rank the pairs by their outcomes, of which each has one per seed.

    Seeds only reorder the same tasks, so they are averaged first, and the interval is over tasks.
    """
    labels = _labels([p.meta for p in pairs]) | _labels([p.learner for p in pairs if p.learner])
    failures, finished = [], []
    for pair, own in zip(pairs, outcomes, strict=True):
        if failure := _failure(pair, own, labels):
            failures.append(failure)
        else:
            learner = labels.get(id(pair.learner), str(own[0].learner))
            finished.append((pair, learner, np.array([o.losses for o in own])))
    # Pairs share their learner objects, and so each finds its baseline by identity.
    alone = {
        (id(pair.learner), pair.scale): _means(losses)
        for pair, _, losses in finished
        if pair.meta.name == "alone"
    }
    mixed = len({pair.scale for pair in pairs}) > 1
    tasks = len({visit.name for visit in visits if visit.labels})
    reason = objection(visits, tasks)
    ranking = []
    for pair, learner, losses in finished:
        is_alone = pair.meta.name == "alone"
        if is_alone and mixed and not pair.scale:
            continue
        baseline = None if is_alone else alone.get((id(pair.learner), pair.scale))
        gain = None if baseline is None else paired_gain(_means(losses), baseline)
        ranking.append(
            Standing(
                meta=labels[id(pair.meta)],
                learner=learner,
                loss=float(np.nanmean(_means(losses))),
                seed_losses=tuple(np.nanmean(losses, axis=1).tolist()),
                gain=attrs.evolve(gain, interval=None, capped=None) if gain and reason else gain,
                answer=("withheld" if reason else ANSWERS[gain.direction]) if gain else None,
            )
        )
    cautions = [f"No verdict: {reason}"] if reason else []
    return Comparison(
        loss_name=loss,
        tasks=tasks,
        seeds=len(outcomes[0]),
        ranking=tuple(sorted(ranking, key=lambda standing: standing.loss)),
        failures=tuple(dict.fromkeys(failures)),
        cautions=(*cautions, *order_cautions(visits), *[_TWO_ENCODINGS] * mixed),
    )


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
        refused=first.refused,
        reason=f"{first.reason}{'' if len(failed) == len(outcomes) else f' (seed {seed})'}",
    )


def _means(losses: Array) -> Array:
    """Each task's mean over seeds, leaving out a seed under which it was not scored."""
    counts = np.count_nonzero(~np.isnan(losses), axis=0)
    means: Array = np.nansum(losses, axis=0) / np.where(counts, counts, np.nan)
    return means


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Print the ranking, how to read it, and each failure."""
    if comparison.ranking:
        extent = f"{counted(comparison.tasks, 'task')}, {counted(comparison.seeds, 'seed')}"
        print_paragraph(console, f"Mean {comparison.loss_name} loss ({extent})", style="bold")
        _print_ranking(comparison.ranking, console)
    for caution in comparison.cautions:
        print_paragraph(console, caution, style="yellow")
    if comparison.failures:
        console.print()
        print_paragraph(console, "Not ranked", style="bold")
    for failure in comparison.failures:
        pair = " with ".join(filter(None, [failure.meta, failure.learner]))
        ending = "was refused" if failure.refused else "failed"
        print_paragraph(console, f"{pair} {ending}: {failure.reason}", indent=2, hang=2)


def _print_ranking(ranking: Sequence[Standing], console: Console) -> None:
    notes: dict[str, str] = {}

    def named(spec: str) -> str:
        """A short name. Long options move to a note under the table."""
        if len(spec) <= _LONGEST_NAME:
            return spec
        mark = notes.setdefault(spec, f"[{len(notes) + 1}]")
        return f"{shortened(spec.partition(':')[0], _LONGEST_NAME)} {mark}"

    rows = [("", "meta", "learner", "loss", "gain", "95% interval", "")]
    rows += [
        (str(rank), named(pair.meta), named(pair.learner), number(pair.loss), *_gain_cells(pair))
        for rank, pair in enumerate(ranking, start=1)
    ]
    print_columns(console, rows, "><<>>><", header=True)
    for spec, mark in notes.items():
        print_paragraph(console, f"{mark} {spec}", indent=2, hang=4, style="dim")
    console.print()
    if any(pair.gain for pair in ranking):
        print_paragraph(console, _LEGEND, style="dim")
    if any(pair.gain and pair.gain.capped for pair in ranking):
        print_paragraph(console, f"Gains are measured {CAPPED}.", style="dim")


def _gain_cells(pair: Standing) -> tuple[str, str, str]:
    if (gain := pair.gain) is None:
        return "", "", ""
    gain = gain.capped or gain
    ends = " to ".join(map(gain.written, gain.interval or ()))
    return gain.written(gain.mean), ends, pair.answer or ""
