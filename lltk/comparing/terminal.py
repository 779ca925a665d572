"""A comparison in the terminal."""

from collections.abc import Sequence

from rich.console import Console

from lltk.comparing.rankings import Comparison, Standing
from lltk.reports.terminal import print_columns, print_paragraph
from lltk.reports.text import counted, number, shortened
from lltk.reports.verdicts import CAPPED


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
        if len(spec) <= 18:
            return spec
        mark = notes.setdefault(spec, f"[{len(notes) + 1}]")
        return f"{shortened(spec.partition(':')[0], 18)} {mark}"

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


_LEGEND = (
    "The gain is how far the loss lies below that of alone with the same choice of learner. "
    "Intervals are over tasks, approximate, and hold for one pair at a time."
)


def _gain_cells(pair: Standing) -> tuple[str, str, str]:
    gain = pair.gain
    if gain is None:
        return "", "", ""
    gain = gain.capped or gain
    ends = " to ".join(map(gain.written, gain.interval or ()))
    return gain.written(gain.mean), ends, pair.answer or ""
