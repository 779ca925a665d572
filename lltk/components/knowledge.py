"""What a meta-updater can show of what it has learned."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs

from lltk.core.arrays import Array


@attrs.frozen
class Curve:
    """How the score moves with one column, on average over the others.

    Attributes
    ----------
    importance
        The standard deviation of the score as this column varies, with its interactions.
    values, effects
        Some of the column's values, rising, and how far the score lies above its mean at each.
    """

    importance: float
    values: tuple[float, ...]
    effects: tuple[float, ...]


@attrs.frozen
class TaskLevel:
    """How far a task's score lies above the `typical` one on rows like its own.

    The `standard_error` is NaN if it is not known.
    """

    estimate: float
    standard_error: float
    typical: float = 0.0


@attrs.frozen(eq=False, kw_only=True)
class Knowledge:
    """What a meta-updater can show of its state. Any part may be missing.

    Attributes
    ----------
    shared, covariance
        The mean and covariance, between tasks, of the linear coefficients of `ctx.columns`, of
        shapes (d,) and (d, d). A variance of 0 marks a column that has no effect per task.
    own
        One task's coefficients.
    uncertainty, own_uncertainty, deviation_uncertainty
        The covariances of the errors of `shared`, of `own`, and of `own` less `shared`.
    freedom
        The degrees of freedom of Student's distribution for those errors.
    weights
        Those of its candidates.
    curves
        For a model that is not linear: the `Curve` of each column, by its place in `ctx.columns`.
    level
        For such a model, one task's `TaskLevel`.
    """

    shared: Array | None = None
    covariance: Array | None = None
    own: Array | None = None
    weights: Mapping[str, float] = attrs.field(factory=dict)
    uncertainty: Array | None = None
    own_uncertainty: Array | None = None
    deviation_uncertainty: Array | None = None
    freedom: float = math.inf
    curves: Mapping[int, Curve] = attrs.field(factory=dict)
    level: TaskLevel | None = None
