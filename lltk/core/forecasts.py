"""A forecast: scores, with what a component knows of their uncertainty."""

import attrs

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
    """

    scores: Array
    variances: Array | None = None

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
