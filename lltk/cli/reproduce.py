"""`lltk reproduce`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.table import Table

from lltk.cli import common
from lltk.cli.terminal import tracked
from lltk.core.atomic import replacing
from lltk.core.errors import LltkError
from lltk.datasets.reproduction import ORACLE, SETTLED, figures, simulated_losses
from lltk.datasets.simulation import PAPER_LEARNER


def reproduce(
    output: Annotated[
        Path, typer.Option("--output", metavar="FOLDER", help="Where to write the two PNG files.")
    ] = Path(),
    learner: Annotated[
        str, typer.Option("--learner", metavar="L", help="The within-task learner.")
    ] = PAPER_LEARNER,
    seed: common.SeedOption = None,
    seeds: Annotated[
        int, typer.Option("--seeds", metavar="N", min=1, help="How many seeds the medians cover.")
    ] = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Redraw Figures 1 and 2 of Alquier, Mai and Pontil (2017), from their simulation."""
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LltkError(f"Cannot make the folder {output}: {error.strerror}.") from None
    first = seed or 0
    chosen = tracked(range(first, first + seeds), "Simulating", "seeds")
    runs = [simulated_losses(learner, own) for own in chosen]
    paths = [output / f"ewa-ll-figure-{number}.png" for number in (1, 2)]
    for path, figure in zip(paths, figures(runs[0]), strict=True):
        with replacing(path) as file:
            figure.savefig(file, format="png")

    settled = {name: np.array([run[name][SETTLED].mean() for run in runs]) for name in runs[0]}
    medians = {
        name: {"loss": float(np.median(own)), "ratio": float(np.median(own / settled[ORACLE]))}
        for name, own in settled.items()
    }
    if as_json:
        common.print_json({"seeds": seeds, "runs": [{"name": n, **m} for n, m in medians.items()]})
        return
    table = Table("Run", "Loss", "Over the oracle's", box=None, pad_edge=False)
    for name, median in medians.items():
        table.add_row(name, f"{median['loss']:.4f}", f"{median['ratio']:.3f}")
    screen = common.console()
    covered = f"as the median of {seeds} seeds" if seeds > 1 else f"with seed {first}"
    screen.print(f"Mean square loss on tasks {SETTLED.start + 1} to {SETTLED.stop}, {covered}:\n")
    screen.print(table)
    screen.print(f"\nWrote {paths[0]} and {paths[1]}, for seed {first}.", soft_wrap=True)
