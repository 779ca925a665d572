"""A forecast: scores, with what a component knows of their uncertainty."""

from collections.abc import Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array


@attrs.frozen(eq=False)
class Forecast:
    """The scores of some rows, and how unsure each is.

    The engine makes ranges from the errors that it has seen, so the scores alone are enough.

    Parameters
    ----------
    scores
        What `predict` gives, of shape (rows,).
    variances
        The variance of each score's error, noise included, of shape (rows,). They need be right
        only up to a common factor.
    deviations
        For a model that follows the size of its own errors: the standard deviation of each, in the
        target's units. The engine then takes them as they are, and learns only the errors' shape.
    pooled
        What the model would have scored without knowing each row's task, or NaN. Without a time
        column, these stand in for the scores of the baseline `pooled`, which is only linear.
    """

    scores: Array
    variances: Array | None = None
    deviations: Array | None = attrs.field(default=None, kw_only=True)
    pooled: Array | None = attrs.field(default=None, kw_only=True)

    def quantiles(self, levels: Array) -> Array | None:
        """Override this to give quantiles that are calibrated already, in place of the engine's.

        Parameters
        ----------
        levels
            Rising numbers between 0 and 1, of shape (levels,).

        Returns
        -------
        Array or None
            Of shape (rows, levels), on the scale of the scores.
        """
        return None


def as_forecast(made: Array | Forecast | None, variances: Array | None = None) -> Forecast:
    """What a meta-updater returned, which may be bare scores, as a forecast."""
    return made if isinstance(made, Forecast) else Forecast(np.asarray(made, float), variances)


@attrs.frozen(eq=False, kw_only=True)
class _Joined(Forecast):
    parts: Sequence[Forecast]

    def quantiles(self, levels: Array) -> Array | None:
        found = [own for part in self.parts if (own := part.quantiles(levels)) is not None]
        return np.concatenate(found) if len(found) == len(self.parts) else None


def joined(parts: Sequence[Forecast]) -> Forecast:
    """One forecast of all their rows. It has quantiles if every part has."""
    return _Joined(
        np.concatenate([np.atleast_1d(part.scores) for part in parts]),
        _filled(parts, [part.variances for part in parts], np.nan),
        deviations=_filled(parts, [part.deviations for part in parts], np.nan),
        pooled=_filled(parts, [part.pooled for part in parts], np.nan),
        parts=parts,
    )


def _filled(parts: Sequence[Forecast], arrays: Sequence[Array | None], fill: float) -> Array | None:
    """The parts' arrays end to end, with `fill` for the rows of a part that has none."""
    if all(array is None for array in arrays):
        return None
    pairs = zip(parts, arrays, strict=True)
    return np.concatenate([np.full(np.size(p.scores), fill) if a is None else a for p, a in pairs])
