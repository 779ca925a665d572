"""The simulation of Alquier, Mai and Pontil (2017, section 4.2.1): tasks with one dictionary."""

from collections.abc import Callable

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.records import Result
from lltk.core.results import Report
from lltk.core.tasks import Task
from lltk.datasets.seeds import generator
from lltk.engine import Engine

PAPER_LEARNER = "oga:step_size=0.1"
"""The within-task learner of the paper's figures."""


@attrs.frozen(eq=False)
class Simulation:
    """A stream of `tasks`, and the d × K `dictionary` that made their labels."""

    tasks: tuple[Task, ...]
    dictionary: Array

    def oracle(
        self, learner: object = PAPER_LEARNER, *, each: Callable[[Result], object] | None = None
    ) -> Report:
        """The run of a learner that is given the dictionary, and learns each task alone."""
        revealed = (Task(task.name, task.X @ self.dictionary, task.y) for task in self.tasks)
        return Engine("alone", learner=learner).run(revealed, each=each)


def simulate(
    *,
    features: int = 5,
    atoms: int = 2,
    rows: int = 100,
    tasks: int = 150,
    noise: float = 0.1,
    seed: int = 0,
) -> Simulation:
    """Draw tasks whose labels are y = θ·Dᵀx plus noise. The defaults are the paper's.

    The columns of D are uniform on the unit sphere. Each coordinate of x, and of a task's θ, is
    uniform on [−1, 1].

    Parameters
    ----------
    features, atoms
        The shape (d, K) of the dictionary D.
    rows, tasks
        m, the rows of each task, and T, the number of tasks.
    noise
        The standard deviation of the Gaussian noise.
    seed
        Fixes every draw.

    Examples
    --------
    >>> simulation = simulate(tasks=3)
    >>> simulation.dictionary.shape, simulation.tasks[0].X.shape
    ((5, 2), (100, 5))
    """
    if min(features, atoms, rows, tasks) < 1 or noise < 0 or seed < 0:
        raise LltkError("A simulation needs sizes of 1 or more, and a noise and seed of 0 or more.")
    rng = generator(seed)
    dictionary = rng.standard_normal((features, atoms))
    dictionary /= np.linalg.norm(dictionary, axis=0)

    def task(number: int) -> Task:
        theta, X = rng.uniform(-1, 1, atoms), rng.uniform(-1, 1, (rows, features))
        return Task(number, X, X @ dictionary @ theta + rng.normal(0, noise, rows))

    return Simulation(tuple(map(task, range(1, tasks + 1))), dictionary)
