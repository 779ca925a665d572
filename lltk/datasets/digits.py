"""Forty yes-or-no questions about the same handwritten digits.

The 1,797 images are those that scikit-learn ships: the test part of "Optical Recognition of
Handwritten Digits", by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
"""

import numpy as np

from lltk.core.tasks import Task

_COMPONENTS, _TASKS = 40, 40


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
