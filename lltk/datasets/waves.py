"""The sinusoid regression of Finn, Abbeel and Levine (2017)."""

import numpy as np

from lltk.core.errors import LltkError
from lltk.core.tasks import Task
from lltk.datasets.seeds import generator

_AMPLITUDES, _PHASES, _INPUTS = (0.1, 5.0), (0.0, np.pi), (-5.0, 5.0)


def sinusoids(
    tasks: int = 100, rows: int = 20, *, test_rows: int = 100, noise: float = 0.0, seed: int = 0
) -> tuple[list[Task], list[Task]]:
    """Tasks y = A·sin(x − φ), with A in [0.1, 5], φ in [0, π] and x in [−5, 5], all uniform.

    Parameters
    ----------
    tasks
        How many. Their names hold the seed, so another seed gives new tasks.
    rows, test_rows
        Each task's rows to learn from, and those held out.
    noise
        The standard deviation of Gaussian noise on y.
    seed
        Fixes every draw.

    Returns
    -------
    train, test
        Lists of the same tasks. X has the one column x.

    Examples
    --------
    >>> train, test = sinusoids(3)
    >>> train[2].name, train[2].X.shape, test[2].X.shape
    ('wave 3 of seed 0', (20, 1), (100, 1))
    """
    if min(tasks, rows, test_rows) < 1 or not noise >= 0:
        raise LltkError("Sinusoids need sizes of 1 or more, and a noise of 0 or more.")
    rng, train, test = generator(seed), [], []
    for number in range(1, tasks + 1):
        amplitude, phase = rng.uniform(*_AMPLITUDES), rng.uniform(*_PHASES)
        x = rng.uniform(*_INPUTS, rows + test_rows)
        y = amplitude * np.sin(x - phase) + rng.normal(0, noise, len(x))
        task = Task(f"wave {number} of seed {seed}", x[:, None], y)
        train.append(task.take(slice(rows)))
        test.append(task.take(slice(rows, None)))
    return train, test
