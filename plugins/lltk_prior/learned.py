"""`learned-prior`: a hierarchical linear model, fitted as the tasks stream past."""

from typing import Literal

import attrs
from attrs.validators import ge, optional

from lltk import Context, UnmetNeed
from lltk_prior.dense import Dense
from lltk_prior.meta import HierarchicalPrior

_MAX_COLUMNS = 2_048  # beyond these, the many square matrices of a fit take gigabytes


@attrs.frozen
class LearnedPrior(HierarchicalPrior):
    """Learn the mean and covariance of the tasks' weights, and start each task from them.

    A task's weights follow N(μ, Σ). μ, Σ and the noise are fitted by empirical Bayes.

    Parameters
    ----------
    covariance
        The form of Σ. "shrunk" distrusts correlations while the tasks are few, "full" does not,
        and "diagonal" has none. Under "intercept", tasks differ in nothing else.
    noise
        Whether the noise is "shared" by all tasks, or learned "per-task".
    window
        Forget all but this many tasks, and all those before a lasting rise in the loss.
    """

    name = "learned-prior"

    covariance: Literal["shrunk", "full", "diagonal", "intercept"] = "shrunk"
    noise: Literal["shared", "per-task"] = "shared"
    window: int | None = attrs.field(default=None, validator=optional(ge(2)))

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if len(ctx.columns) > _MAX_COLUMNS:
            raise UnmetNeed(
                f"{self.name} takes at most {_MAX_COLUMNS:,} columns, and these rows come to "
                f"{len(ctx.columns):,}. Use low-rank-prior or auto."
            )

    @property
    def _form(self) -> Dense:
        return Dense(self.covariance, self.noise == "per-task", self.window)
