"""A regression table: each term's estimate, standard error and interval."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.components import Knowledge
from lltk.components.knowledge import Curve
from lltk.core.arrays import Array
from lltk.features import Encoder
from lltk.features.scaling import standardiser
from lltk.features.targets import RealTarget

CONFIDENCE = 0.95
_ROUNDING = 1e-20
_TIDY = 1e-12  # a value within this share of its column's range is 0 but for rounding
_UNDETERMINED = 10.0  # a standard error of so many spreads of the target, per spread of the column
_NO_REFERENCES = ("", "(other)")  # the missing category, and the one that latecomers share


@attrs.frozen
class Effect:
    """The effect of one unit of a column, or of one category. What is not known is None.

    Attributes
    ----------
    estimate, standard_error
        The effect, and how precisely it is known.
    lower, upper
        The ends of its 95% interval. There is none where the data cannot tell the column's effect
        from that of others, or where the meta-updater gives no uncertainty.
    spread
        The standard deviation between tasks: how much they differ, which more data would not
        shrink. There is none for a column that is constant within tasks.
    reference
        For a category, the level that it is compared with.
    step
        A usual change in the column: its standard deviation, or 1 for a category. Effects times
        their steps can be compared.
    """

    estimate: float
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    spread: float | None = None
    reference: str | None = None
    step: float = 1.0


@attrs.frozen(eq=False)
class Terms:
    """The terms of a regression table, as linear maps of the d coefficients that components have.

    Attributes
    ----------
    columns, to_raw, shift
        The encoded columns' names, and the map to their coefficients in the table's units.
    names, references, places, contrasts
        Each term's name, reference level and encoded column, and its map, of shape (terms, d).
    steps, limits
        Each term's usual change, and the standard error beyond which it counts as undetermined.
    average
        The average encoded row, of shape (d,).
    """

    columns: tuple[str, ...]
    to_raw: Array
    shift: Array
    names: list[str]
    references: list[str | None]
    places: NDArray[np.intp]
    contrasts: Array
    steps: Array
    limits: Array
    average: Array

    @classmethod
    def of(cls, encoder: Encoder) -> Terms:
        """The first level of each category, in sorted order, is its reference."""
        columns, anchor = encoder.columns(), encoder.anchor
        to_raw, shift = np.eye(len(columns)), np.zeros(len(columns))
        limits, average = np.full(len(columns), math.inf), np.zeros(len(columns))
        steps = np.ones(len(columns))
        if anchor and encoder.moments:
            to_raw[1:, 1:] = np.diag(anchor.factor)
            to_raw[0, 1:] = -np.nan_to_num(anchor.centre) * anchor.factor
            if isinstance(encoder.target, RealTarget):
                shift[0] = encoder.target.origin or 0.0
            scaling = np.abs(to_raw) @ standardiser(encoder.moments, ())[1]
            limits = _UNDETERMINED * (encoder.target.spread or 1.0) * scaling
            np.divide(1, scaling[1:], out=steps[1:], where=scaling[1:] > 0)
            average = encoder.moments.mean

        if encoder.layout and (hidden := encoder.layout.effects + encoder.layout.calendar):
            columns = (*columns[:-hidden], *[""] * hidden)
        contrasts, place_of = to_raw.copy(), {name: j for j, name in enumerate(columns) if name}
        references: dict[str, str] = {}
        for column, slots in encoder.layout.categories.items() if encoder.layout else ():
            keys = [key for key in slots.names() if key is not None]
            keys.sort(key=lambda key: (key in _NO_REFERENCES, key))
            levels = [key or "(missing)" for key in keys]
            if levels:
                base = to_raw[place_of.pop(f"{column} = {levels[0]}")]
                contrasts[0] += base
            for level in levels[1:]:
                contrasts[place_of[f"{column} = {level}"]] -= base
                references[f"{column} = {level}"] = levels[0]
                steps[place_of[f"{column} = {level}"]] = 1.0
        names = list(place_of)
        places = np.array(list(place_of.values()), np.intp)
        terms = names, list(map(references.get, names)), places, contrasts[places]
        return cls(columns, to_raw, shift, *terms, steps[places], limits[places], average)

    def raw(self, coefficients: Array | None) -> Array | None:
        """Coefficients in the table's units."""
        return None if coefficients is None else self.to_raw @ coefficients + self.shift

    def effects(
        self,
        coefficients: Array | None,
        uncertainty: Array | None,
        freedom: float,
        between: Array | None = None,
    ) -> dict[str, Effect]:
        """Each term's effect, given the covariances of the estimate and `between` tasks."""
        if coefficients is None:
            return {}
        spreads = _deviations(self.contrasts, between)
        if between is not None:
            variances = between.diagonal()  # one that is only rounding counts as none
            spreads[variances[self.places] <= _ROUNDING * variances.max()] = math.nan
        table = np.column_stack([self._figures(coefficients, uncertainty, freedom), spreads])
        rows = zip(self.names, table.tolist(), self.references, self.steps.tolist(), strict=True)
        effects = {}
        for name, (estimate, *figures), reference, step in rows:
            error, lower, upper, spread = (None if math.isnan(x) else x for x in figures)
            effects[name] = Effect(estimate, error, lower, upper, spread, reference, step)
        return effects

    def curves(self, encoded: Mapping[int, Curve]) -> dict[str, Curve]:
        """Curves by column name and in the table's units, the most important first."""
        found = {}
        for j, curve in sorted(encoded.items(), key=lambda item: -item[1].importance):
            if self.columns[j]:
                values = (np.array(curve.values) - self.to_raw[0, j]) / self.to_raw[j, j]
                tidy = np.where(np.abs(values) < _TIDY * np.ptp(values), 0.0, values)
                found[self.columns[j]] = attrs.evolve(
                    curve, values=tuple(float(f"{v:.12g}") for v in tidy)
                )
        return found

    def own_figures(self, known: Knowledge) -> Array:
        """A task's level and then its terms, each as (estimate, standard error, lower, upper)."""
        assert known.own is not None
        deviation = known.own - (math.nan if known.shared is None else known.shared)
        error = _deviations(self.average[None], known.deviation_uncertainty)
        level = _with_interval(self.average[None] @ deviation, error, known.freedom)
        if own := known.level:
            level = _with_interval(
                np.array([own.estimate]), np.array([own.standard_error]), known.freedom
            )
        return np.vstack([level, self._figures(known.own, known.own_uncertainty, known.freedom)])

    def _figures(self, coefficients: Array, uncertainty: Array | None, freedom: float) -> Array:
        errors = _deviations(self.contrasts, uncertainty)
        errors[(errors > self.limits) | (errors == 0)] = math.nan
        estimates = self.contrasts @ coefficients + self.shift[self.places]
        return _with_interval(estimates, errors, freedom)


def _deviations(contrasts: Array, covariance: Array | None) -> Array:
    """The standard deviation of each contrast, or NaN."""
    if covariance is None:
        return np.full(len(contrasts), math.nan)
    deviations: Array = np.sqrt(((contrasts @ covariance) * contrasts).sum(axis=1).clip(0))
    return deviations


def _with_interval(estimates: Array, errors: Array, freedom: float) -> Array:
    from scipy.special import stdtrit

    reach = errors * stdtrit(freedom, (1 + CONFIDENCE) / 2)
    return np.column_stack([estimates, errors, estimates - reach, estimates + reach])
