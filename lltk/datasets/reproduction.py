"""Figures 1 and 2 of Alquier, Mai and Pontil (2017): Algorithm 4 beside an oracle."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lltk.core.arrays import Array
from lltk.core.records import Result
from lltk.datasets.simulation import simulate
from lltk.engine import Engine

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ORACLE = "oracle"
SETTLED = slice(100, 150)
"""The tasks on which the runs are compared, once the dictionary has been learned."""

_PROPOSALS = {"N = 10": 10, "N = 1": 1}
_COLOURS = {ORACLE: "black", "N = 10": "tab:blue", "N = 1": "tab:red"}  # as in the paper
_FIRST_TASKS = 15


def simulated_losses(learner: object, seed: int) -> dict[str, Array]:
    """The loss on each row, indexed (task, row), of the oracle and of Algorithm 4 for each N."""
    simulation = simulate(seed=seed)
    labels, atoms = np.array([task.y for task in simulation.tasks]), simulation.dictionary.shape[1]

    results: dict[str, list[Result]] = {name: [] for name in (ORACLE, *_PROPOSALS)}
    simulation.oracle(learner, each=results[ORACLE].append)
    for name, proposals in _PROPOSALS.items():
        meta = f"ewa-ll-dictionary:atoms={atoms},proposals={proposals}"
        Engine(meta, learner=learner, seed=seed).run(simulation.tasks, each=results[name].append)
    predictions = {name: np.array([r.predictions for r in own]) for name, own in results.items()}
    return {name: np.square(own - labels) for name, own in predictions.items()}


def figures(losses: Mapping[str, Array]) -> tuple[Figure, Figure]:
    """Figure 1, the oracle on the first tasks, and Figure 2, all three runs on all tasks."""
    first = {ORACLE: losses[ORACLE][:_FIRST_TASKS]}
    return (
        _cumulative(first, f"Figure 1: the oracle on the first {_FIRST_TASKS} tasks"),
        _cumulative(losses, "Figure 2: EWA-LL with N Metropolis steps a task, and the oracle"),
    )


def _cumulative(losses: Mapping[str, Array], title: str) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), dpi=150, layout="constrained")
    axes = figure.subplots()
    for name, own in losses.items():
        tasks = np.arange(own.size + 1) / own.shape[1]
        axes.plot(tasks, np.r_[0.0, own.cumsum()], color=_COLOURS[name], label=name, linewidth=1.4)
    axes.set(title=title, xlabel=f"Tasks, of {own.shape[1]} rows each", xlim=(0, len(own)))
    axes.set(ylabel="Cumulative square loss", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="upper left", reverse=True)
    return figure
