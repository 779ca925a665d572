"""The results behind a ranking: each task's loss in each run, as a frame and as learning curves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from lltk.comparing.grids import RunResult
from lltk.core.arrays import Array

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

_WINDOWS = 8  # by default, a curve averages over this fraction of the tasks
_LOG_RANGE = 10  # curves that differ by more than this factor get a logarithmic axis
_FINE_RANGE = 1000  # below this factor, that axis also marks each 2 and 5
_WIDTH, _HEIGHT = 8.0, 3.6  # inches


@attrs.frozen(eq=False)
class Configuration:
    """The names of a pair that finished, and its run under each seed."""

    meta: str
    learner: str
    ground: str
    runs: Sequence[RunResult]

    @property
    def losses(self) -> Array:
        """Each task's loss, of shape (seeds, tasks)."""
        return np.array([run.losses for run in self.runs])


def tidy_frame(configurations: Sequence[Configuration], tasks: Sequence[str]) -> pl.DataFrame:
    """One row for each configuration, seed and task, in the order in which they were learned."""
    import polars as pl

    types = dict.fromkeys(("meta", "learner", "ground"), pl.String) | {"seed": pl.Int64}
    schema = types | {"position": pl.Int64, "task": pl.String, "scored": pl.Int64}
    frames = [pl.DataFrame(schema=schema | {"loss": pl.Float64})]
    for own in configurations:
        for seed, run in enumerate(own.runs):
            values = (own.meta, own.learner, own.ground, seed, run.turns + 1, tasks, run.scored)
            columns = dict(zip(schema, values, strict=True)) | {"loss": run.losses}
            frames.append(pl.DataFrame(columns, schema=frames[0].schema).sort("position"))
    return pl.concat(frames).fill_nan(None)


def learning_curves(
    configurations: Sequence[Configuration], loss_name: str, window: int | None
) -> Figure:
    """The loss on the latest `window` tasks, for configurations that are given best first."""
    from lltk.reports import canvas as c

    seeds, count = configurations[0].losses.shape
    window = min(window or -(-count // _WINDOWS), count)
    band = f" (bands: one standard error over {seeds} seeds)" if seeds > 1 else ""
    latest = f", last {window:,} tasks" if window > 1 else ""
    figure, ax = c.plot(f"tasks so far{band}", f"{loss_name} loss{latest}", _WIDTH, _HEIGHT)
    alone = [own for own in configurations if own.meta == "alone"]
    shown = list(dict.fromkeys([*configurations[: len(c.PALETTE)], *alone[:1]]))
    points = window - 1 + c.thinned(count - window + 1)
    entries: list[tuple[Artist, str]] = []
    for own, name, colour in zip(shown, _names(shown), (*c.PALETTE, c.FAINT), strict=False):
        curves = np.array([_moving_mean(run, window)[points] for run in own.runs])
        mean, dashes = curves.mean(axis=0), "--" if own in alone else "-"
        marker = "o" if len(points) == 1 else ""
        (line,) = ax.plot(points + 1, mean, color=colour, ls=dashes, lw=2, marker=marker)
        if seeds > 1:
            error = curves.std(axis=0, ddof=1) / seeds**0.5
            ax.fill_between(points + 1, mean - error, mean + error, color=colour, alpha=0.18, lw=0)
        entries.append((line, name))
    drawn = np.array([line.get_ydata() for line in ax.lines])
    if 0 < _LOG_RANGE * (least := np.nanmin(drawn)) < np.nanmax(drawn):
        ax.set(yscale="log", ylim=(least / 2, None))  # a band may reach below 0
        ax.locator_params(
            axis="y", subs=(1, 2, 5) if np.nanmax(drawn) < _FINE_RANGE * least else (1,)
        )
        c.plain_numbers(ax.yaxis)
    c.count_along(ax, count)
    c.legend(figure, entries)
    return c.supply_glyphs(figure)


def _moving_mean(run: RunResult, window: int) -> Array:
    """At each position, the mean loss of the scored tasks among the latest `window`."""
    losses, box = np.asarray(run.losses)[np.argsort(run.turns)], np.ones(window)
    totals, counts = (
        np.convolve(v, box)[: len(losses)] for v in (np.nan_to_num(losses), ~np.isnan(losses))
    )
    means: Array = totals / np.where(counts, counts, np.nan)
    return means


def _names(configurations: Sequence[Configuration]) -> list[str]:
    """Each one's meta-updater, with its learner and ground class where those differ."""
    parts = [p for p in ("learner", "ground") if len({getattr(o, p) for o in configurations}) > 1]
    return [", ".join(getattr(own, p) for p in ("meta", *parts)) for own in configurations]
