"""Each task's head: a level and a slope on the shared score f, fitted as a mixed model.

η = f + z·(β + b),   z = (1, f − its mean),   b ~ N(0, diag v)
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import Indices, Objective

_PASSES, _UPDATES, _MAX_MOVE = 4, 4, 0.75
_SHARED_VARIANCES, _FIRST_VARIANCES = np.array([1.0, 0.01]), np.array([0.1, 0.01])
_MOST_VARIANCES = np.array([4.0, 0.1])  # for classes and counts, whose rare labels could run away
_LEAST, _LEAST_LEFT = 1e-8, 0.02


@state_type("lltk_prior.Heads")
@attrs.frozen(eq=False)
class Heads:
    """β is `shared`, v is `variances`, and `noise` is the dispersion.

    The `tasks` that had rows, by rising number, have the `means` (k, 2) and `roots` (k, 2, 2)
    of their b.
    """

    centre: float
    shared: Array
    variances: Array
    noise: float
    tasks: Indices
    means: Array
    roots: Array

    def design(self, f: Array) -> Array:
        z = np.ones((len(f), 2))
        z[:, 1] = f - self.centre
        return z

    def beliefs(self, numbers: Indices) -> Array:
        """Some tasks' means above their roots as fitted, or else the prior's: (tasks, 3, 2)."""
        return self._beliefs[places_among(self.tasks, numbers)]

    @cached_property
    def _beliefs(self) -> Array:
        prior = np.vstack([np.zeros(2), np.diag(np.sqrt(self.variances))])
        return np.concatenate([np.hstack([self.means[:, None], self.roots]), prior[None]])


def places_among(tasks: Indices, numbers: Indices) -> Indices:
    """Where some task `numbers` are among the rising `tasks`, or −1."""
    places = np.minimum(tasks.searchsorted(numbers), len(tasks) - 1)
    return np.where(tasks[places] == numbers, places, -1)


def fit_heads(f: Array, offset: Array, tasks: Indices, objective: Objective) -> tuple[Heads, Array]:
    """The heads, and what each row's would add to its score if fitted without that row."""
    names, owners = np.unique(tasks, return_inverse=True)
    z, real = np.column_stack([np.ones(len(f)), f - f.mean()]), objective.family == "real"
    moved, v, noise, rows = np.zeros(len(f)), _FIRST_VARIANCES, 1.0, objective.weight.sum()
    for _ in range(_PASSES):
        g, h = objective.slopes(f + offset + moved)
        u = moved + g / h
        sums = (np.bincount(owners, h * a * b) for a in z.T for b in (*z.T, u))
        products = np.column_stack(list(sums)).reshape(-1, 2, 3)
        A, c = products[:, :, :2], products[:, :, 2:]
        for _ in range(_UPDATES):
            S = _inverses(A + np.diag(noise / v))
            kept = np.eye(2) - A @ S  # what a task's rows still say of β, given its own b
            precision = (kept @ A).sum(axis=0) + np.diag(noise / _SHARED_VARIANCES)
            shared = np.linalg.solve(precision, (kept @ c).sum(axis=0))
            b = (S @ (c - A @ shared))[:, :, 0]
            explained = np.maximum(1 - noise * S.diagonal(axis1=1, axis2=2) / v, 0.0).sum(axis=0)
            v = np.maximum(np.square(b).sum(axis=0) / (explained + _LEAST), _LEAST)
            v = np.minimum(v, np.inf if real else _MOST_VARIANCES)
            fitted = (z * (shared.T + b[owners])).sum(axis=1)
            if objective.family != "binary":
                noise = float(h @ np.square(u - fitted) / max(rows - explained.sum(), 1.0))
                noise = max(noise, _LEAST if real else 1.0)
        moved = fitted if real else moved + np.clip(fitted - moved, -_MAX_MOVE, _MAX_MOVE)
    g, h = objective.slopes(f + offset + moved)
    doubts = np.einsum("ij,ijk,ik->i", z, S[owners], z)
    apart = moved - doubts * g / np.maximum(1 - h * doubts, _LEAST_LEFT)
    roots = np.linalg.cholesky(noise * S).astype(np.float64)
    return Heads(float(f.mean()), shared[:, 0], v, noise, names, b, roots), apart


def _inverses(matrices: Array) -> Array:
    (a, b), (_, d) = matrices.transpose(1, 2, 0)
    inverses: Array = (np.array([[d, -b], [-b, a]]) / (a * d - b * b)).transpose(2, 0, 1)
    return inverses
