"""Integrated EWA-LL: Algorithm 5 of Alquier, Mai and Pontil (2017)."""

from functools import cached_property
from typing import Any

import attrs
from attrs.validators import gt, optional

from lltk import Array, Context, Knowledge, MetaUpdater, Step, Task
from lltk_ewa.dictionary import EwaLLDictionary
from lltk_ewa.finite import OverFiniteSet

_CHAINS = 5  # the draws from all dictionaries, unless the user asks for another number


@attrs.frozen(kw_only=True)
class _Dictionaries(EwaLLDictionary):
    """Algorithm 4 with several independent chains, whose predictions are averaged."""

    chains: int

    @property
    def _chains(self) -> int:
        return self.chains


@attrs.frozen(kw_only=True)
class _FiniteAverage(OverFiniteSet):
    """Algorithm 5 on a finite set: the exact average, or that of some `draws`."""

    name = "ewa-ll-integrated"
    draws: int | None = None

    @property
    def _draws(self) -> int | None:
        return self.draws


@attrs.frozen(kw_only=True)
class EwaLLIntegrated(OverFiniteSet):
    """Average the predictions of all representations, by exponential weights (Algorithm 5).

    Parameters
    ----------
    draws
        Average N independent draws. By default, the average over a finite set is exact.
    atoms
        Average over all dictionaries with this many columns, and not over a finite set. Each of
        the N draws, 5 by default, then comes from its own chain.
    others
        Those of `EwaLL` for a finite set, and those of `EwaLLDictionary` with `atoms`.
    """

    name = "ewa-ll-integrated"
    example_runs = (
        {"meta": "ewa-ll-integrated:draws=3"},
        {"meta": "ewa-ll-integrated:atoms=2,draws=2,proposals=2"},
    )
    draws: int | None = attrs.field(default=None, validator=optional(gt(0)))
    atoms: int | None = attrs.field(default=None, validator=optional(gt(0)))
    proposals: int | None = attrs.field(default=None, validator=optional(gt(0)))
    proposal_width: float | None = attrs.field(default=None, validator=optional(gt(0)))
    window: int | None = attrs.field(default=None, validator=optional(gt(0)))

    def __attrs_post_init__(self) -> None:
        if self.atoms and (self.representations or self.prior or self.learners):
            raise ValueError(
                "representations, prior and learners are for a finite set: drop atoms."
            )
        if not self.atoms and (self.proposals or self.proposal_width or self.window):
            raise ValueError(
                "proposals, proposal_width and window are for dictionaries: add atoms."
            )

    @property
    def retains_rows(self) -> bool:
        return self._algorithm.retains_rows

    @property
    def uses_metropolis(self) -> bool:
        return bool(self.atoms)

    def check(self, ctx: Context) -> None:
        self._algorithm.check(ctx)

    def init(self, ctx: Context) -> Any:
        return self._algorithm.init(ctx)

    def predict(self, state: Any, memory: Any, X: Array, ctx: Context) -> Any:
        return self._algorithm.predict(state, memory, X, ctx)

    def learn(self, state: Any, memory: Any, task: Task, ctx: Context) -> Step:
        return self._algorithm.learn(state, memory, task, ctx)

    def explain(self, state: Any, memory: Any, ctx: Context) -> Knowledge:
        return self._algorithm.explain(state, memory, ctx)

    @cached_property
    def _algorithm(self) -> MetaUpdater:
        form = EwaLLDictionary if self.atoms else _FiniteAverage
        options = {field.name: getattr(self, field.name) for field in attrs.fields(form)}
        given = {name: value for name, value in options.items() if value is not None}
        if self.atoms:
            return _Dictionaries(chains=self.draws or _CHAINS, **given)
        return _FiniteAverage(**given)
