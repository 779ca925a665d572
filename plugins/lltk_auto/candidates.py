"""The candidates of `auto`, and how users name them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol, TypeAlias, runtime_checkable

import attrs

from lltk import Batch, Context, GroundClass, Learner, MetaUpdater, UnmetNeed, build, state_type
from lltk.numerics import Mask
from lltk_auto.transformed import Proportional

Choice: TypeAlias = MetaUpdater | tuple[MetaUpdater, Learner]


@runtime_checkable
class Intermittent(Protocol):
    """A candidate that sees every visit, and says itself when it is worth blending."""

    def ready(self, state: Any, memories: Sequence[Any], batch: Batch) -> Mask:
        """The visits in which to blend it."""

    def as_follower(self) -> MetaUpdater:
        """Itself, for an ensemble in which another candidate answers while it is not ready."""

    def favour(self, state: Any) -> tuple[float, float]:
        """Factors on its weight for rows that are only predicted: in new tasks, and known ones."""


@state_type("lltk_auto.Candidate")
@attrs.frozen(eq=False)
class Candidate:
    """A meta-updater, with the learner and ground class that it runs with."""

    meta: MetaUpdater
    learner: Learner
    ground: GroundClass

    @classmethod
    def of(cls, choice: Choice, ctx: Context) -> Candidate:
        """The candidate for a choice. Raise `UnmetNeed` if it cannot run in this context."""
        meta, learner = choice if isinstance(choice, tuple) else (choice, ctx.learner)
        candidate = cls(meta, learner, ctx.ground_for(learner))
        if not meta.learns:
            raise UnmetNeed(f"auto needs candidates that predict rows, and {meta.name} does not.")
        candidate.context(0, ctx).check()
        return candidate

    def context(self, key: int, ctx: Context) -> Context:
        return ctx.child(key, meta=self.meta, learner=self.learner, ground=self.ground)

    def as_follower(self) -> Candidate:
        """The candidate for any place but the first."""
        meta = self.meta
        return (
            attrs.evolve(self, meta=meta.as_follower()) if isinstance(meta, Intermittent) else self
        )

    @cached_property
    def rests_itself(self) -> bool:
        return isinstance(self.meta, Intermittent)

    def applies(self, ctx: Context) -> bool:
        """False if the target has ruled it out. The first candidate then answers for it."""
        return ctx.floor is not None or not isinstance(self.meta, Proportional)


def meta_of(choice: Choice) -> MetaUpdater:
    return choice[0] if isinstance(choice, tuple) else choice


def keeps_rows(choice: Choice) -> bool:
    """Whether the choice keeps raw rows, beyond any that the run's own learner keeps."""
    if isinstance(choice, tuple):
        return choice[0].retains_rows or choice[1].online().retains_rows
    return choice.retains_rows


def as_choices(specs: object) -> tuple[Choice, ...] | None:
    """Build a list in which each item is a meta-updater, or a pair of one and a learner."""
    if specs is None:
        return None
    items = specs if isinstance(specs, list | tuple) else [specs]
    if not items:
        raise ValueError("candidates must list at least one meta-updater.")
    return tuple(map(_choice, items))


def names_of(choices: Sequence[Choice]) -> list[str]:
    """A distinct name for each choice."""
    plain = [" with ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in choices]
    repeats = [plain[:k].count(name) for k, name in enumerate(plain)]
    return [f"{name} ({n + 1})" if n else name for name, n in zip(plain, repeats, strict=True)]


def _choice(spec: object) -> Choice:
    if not isinstance(spec, list | tuple):
        return build("meta", spec)
    if len(spec) != 2:
        raise ValueError("a candidate with its own learner is a pair, such as [pooled,oga].")
    return build("meta", spec[0]), build("learner", spec[1])
