"""Streams of handwritten digits: many questions about them, and the continual-learning pair.

The 1,797 images are those that scikit-learn ships: the test part of "Optical Recognition of
Handwritten Digits", by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
"""

import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.tasks import Task
from lltk.datasets.seeds import generator

_COMPONENTS, _TASKS = 40, 40
_DARKEST = 16  # the value of a black pixel
_HELD_OUT = 4  # one image in so many is a test image


def digit_tasks(seed: int = 0) -> list[Task]:
    """Each digit against the rest, the even digits, those from 5 up, and 28 random unions.

    A union has 2 to 5 digits, which `seed` chooses. Every task has the same X, of shape
    (1797, 40): the first principal components, scaled together to unit variance. Labels are ±1.
    """
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    left, sizes, _ = np.linalg.svd(images - images.mean(axis=0), full_matrices=False)
    X = left[:, :_COMPONENTS] * sizes[:_COMPONENTS]
    X /= X.std()

    rng = np.random.default_rng(seed)
    unions = [(digit,) for digit in range(10)] + [(0, 2, 4, 6, 8), (5, 6, 7, 8, 9)]
    while len(unions) < _TASKS:
        union = tuple(sorted(rng.choice(10, rng.integers(2, 6), replace=False).tolist()))
        if union not in unions:
            unions.append(union)
    return [
        Task(" or ".join(map(str, union)), X, np.where(np.isin(digits, union), 1.0, -1.0))
        for union in unions
    ]


def split_digits(seed: int = 0) -> tuple[list[Task], list[Task]]:
    """Five tasks of two digits each: 0 or 1, 2 or 3, and so on. Use `loss="logistic"`.

    Parameters
    ----------
    seed
        Orders the images, and chooses the quarter of them that is held out.

    Returns
    -------
    train, test
        Lists of the same five tasks. X has 64 pixels in [0, 1], and y is 1 for the odd digit.

    Examples
    --------
    >>> train, test = split_digits()
    >>> train[1].name, train[1].X.shape[1], len(test)
    ('2 or 3', 64, 5)
    """

    def tasks(X: Array, digits: Array) -> list[Task]:
        pairs = ((even, digits // 2 == even // 2) for even in range(0, 10, 2))
        return [Task(f"{even} or {even + 1}", X[own], digits[own] % 2) for even, own in pairs]

    train, test = _divided(generator(seed))
    return tasks(*train), tasks(*test)


def permuted_digits(tasks: int = 5, seed: int = 0) -> tuple[list[Task], list[Task]]:
    """All ten digits, with the pixels in another order for each task. Use `loss="multinomial"`.

    Parameters
    ----------
    tasks
        How many tasks. The first has the pixels in their own order.
    seed
        Chooses the permutations, the order of the images, and the quarter that is held out.

    Returns
    -------
    train, test
        Lists of the same tasks. X has 64 pixels in [0, 1], and y is the digit.
    """
    if tasks < 1:
        raise LltkError(f"A stream needs 1 or more tasks, not {tasks}.")
    rng = generator(seed)
    train, test = _divided(rng)
    pixels = np.arange(train[0].shape[1])
    orders = [pixels, *(rng.permutation(pixels) for _ in range(tasks - 1))]

    def permuted(X: Array, digits: Array) -> list[Task]:
        return [Task(f"permutation {t}", X[:, order], digits) for t, order in enumerate(orders, 1)]

    return permuted(*train), permuted(*test)


def _divided(rng: np.random.Generator) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """The pixels and digits of the training images, and of the test images."""
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    test, train = np.split(rng.permutation(len(digits)), [len(digits) // _HELD_OUT])
    return (images[train] / _DARKEST, digits[train]), (images[test] / _DARKEST, digits[test])
