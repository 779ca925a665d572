"""The learning rate η, which every form of EWA-LL takes in the same way."""

from collections.abc import Callable
from math import inf
from typing import Literal

import attrs
from attrs.validators import gt, optional

from lltk import MetaUpdater


@attrs.frozen(kw_only=True)
class Rated(MetaUpdater):
    """The options that every form of EWA-LL has.

    Parameters
    ----------
    learning_rate
        η. It is a number; or "theorem", for its theorem's rate; or None, to tune itself.
    loss_bound, horizon
        C, the largest mean loss of a task, and T, the number of tasks. Only "theorem" uses them.
    """

    learning_rate: float | Literal["theorem"] | None = attrs.field(default=None)
    loss_bound: float | None = attrs.field(default=None, validator=optional(gt(0)))
    horizon: int | None = attrs.field(default=None, validator=optional(gt(0)))

    @learning_rate.validator
    def _check_learning_rate(self, _: object, rate: float | str | None) -> None:
        planned = (self.loss_bound, self.horizon)
        if rate == "theorem":
            if None in planned:
                raise ValueError(
                    "learning_rate=theorem needs loss_bound, the largest mean loss C of a task, "
                    "and horizon, the number of tasks T."
                )
        elif planned != (None, None):
            raise ValueError("loss_bound and horizon serve only for learning_rate=theorem.")
        elif rate is not None and not 0 < float(rate) < inf:
            raise ValueError(f"learning_rate must be above 0, not {rate}.")

    @property
    def uses_metropolis(self) -> bool:
        """Whether its draws come from a Markov chain, which no theorem covers."""
        return False

    def _fixed_rate(self, theorem: Callable[..., float], **sizes: int) -> float | None:
        """η, from this theorem if the user asked for it, or None where it tunes itself."""
        if self.learning_rate == "theorem":
            return theorem(loss_bound=self.loss_bound, tasks=self.horizon, **sizes)
        return None if self.learning_rate is None else float(self.learning_rate)
