"""The state of `auto`, and how a batch runs, mixes and weighs its candidates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, repeat
from operator import is_not
from typing import Any

import attrs
import numpy as np

from lltk import Array, Batch, Context, Forecast, Hedge, Step, state_type
from lltk.numerics import Indices, Mask, distinct, rows_at, with_rows, within
from lltk_auto.blending import Blend, Blended
from lltk_auto.candidates import Candidate
from lltk_auto.scheduler import Scheduler

_FEW_ROWS = 8  # a task that comes back after no more is given to every candidate


@state_type("lltk_auto.Memory")
@attrs.frozen(eq=False)
class Memory:
    """What `auto` keeps of a task.

    Attributes
    ----------
    parts
        Each candidate's memory of it.
    awake
        The candidates that are blended for it: those it began with, since no others know its rows.
    rows, recent
        The count of its labels and, if several are awake, their recent losses: see `Blend.run`.
    """

    parts: tuple[Any, ...]
    awake: tuple[int, ...]
    rows: float
    recent: Array | None


@attrs.frozen(eq=False, kw_only=True)
class MixedForecast(Forecast):
    """The weighted mean of the `advice`, which has the candidates' `parts` and then their blend."""

    parts: dict[int, Forecast]
    advice: Array


@state_type("lltk_auto.Ensemble")
@attrs.frozen(eq=False, kw_only=True)
class Ensemble:
    """The candidates, their states and their weights.

    `hedge` weighs the candidates and their `blend`, which is the last of the `names`. In time,
    forecasts use the two as they were `served` at the end of the last block. Without a `scheduler`,
    no candidate rests. One that rests has no part in the blend, and the first one answers for it in
    the hedge. Only `alone` runs even then, so that the bound is about its real scores.

    In time, every task comes in every period. So `recent` has a row for each, as in `Blend.run`,
    and a task has a memory only if some candidate keeps one.
    """

    candidates: tuple[Candidate, ...]
    names: tuple[str, ...]
    states: tuple[Any, ...]
    hedge: Hedge
    blend: Blend
    scheduler: Scheduler | None = None
    served: tuple[Hedge, Blend] | None = None
    recent: Array | None = None

    def predict(
        self, memories: Sequence[Memory | None], batch: Batch, ctx: Context
    ) -> MixedForecast:
        """The forecast of a batch without labels, with the variances of the first candidate."""
        (weights, blend), tilts = self._serving, self._tilts
        awake, advice, parts = self._awake(memories, batch, ctx)[0], self._blank(batch), {}
        for k, own, kept, part, rows in self._parts(self._running(awake), memories, batch, ctx):
            parts[k] = own.predict_batch(self.states[k], kept, part)
            advice[k if k else slice(None), rows] = parts[k].scores
        self._blended(blend, tilts, memories, awake, advice, batch, ctx)
        mixed = _mixed(advice, weights, list(parts))
        return MixedForecast(
            mixed, parts[0].variances, deviations=parts[0].deviations, parts=parts, advice=advice
        )

    def learn(
        self,
        memories: Sequence[Memory | None],
        batch: Batch,
        made: MixedForecast | None,
        ctx: Context,
    ) -> Step:
        """Run the candidates on a batch, mix their scores, and weigh them again."""
        awake, lists = self._awake(memories, batch, ctx, learning=True)
        counted, advice, steps = self._running(awake), self._blank(batch), {}
        running = counted | [candidate.rests_itself for candidate in self.candidates]
        if batch.changed:  # those that rest learn of the change from its last visit
            running[-1] = [candidate.applies(ctx) for candidate in self.candidates]
        states = list(self.states)
        parts: list[Sequence[Any]] = [[None] * len(memories)] * len(states)
        for k, own, kept, part, rows in self._parts(running, memories, batch, ctx):
            if part.changed and not counted[-1, k]:
                part = attrs.evolve(part, changed=1)
            steps[k] = own.learn_batch(states[k], kept, part, made and made.parts[k])
            if counted[:, k].any():
                advice[k if k else slice(None), rows] = steps[k].forecast.scores
                if (running[:, k] > counted[:, k]).any():
                    np.copyto(advice[k], advice[0], where=~counted[batch.owners, k])
            states[k] = steps[k].state
            parts[k] = _scattered(steps[k].memory, running[:, k])
        after = attrs.evolve(self, states=tuple(states))
        if made and ctx.clock and batch.time == ctx.clock.start:  # nothing forecasts a first period
            recent = self._recent(memories, batch).copy()
            recent[:, -1] += batch.labels
            return Step(*after._remembering(parts, lists, awake, recent, batch))

        tilts = np.zeros((2, len(states)))
        blended = self._blended(self.blend, tilts, memories, awake, advice, batch, ctx)
        ran = np.flatnonzero(counted.any(axis=0)).tolist()
        hedge, mixed, facts = self._weighed(made.advice if made else advice, ran, batch, ctx)
        blend = blended.blend.forgetting() if batch.changed else blended.blend
        after = attrs.evolve(after, hedge=hedge, blend=blend)
        if made:
            served = None if batch.closes else self.served or (self.hedge, self.blend)
            after = attrs.evolve(after, served=served)
        else:
            facts["shares"] = _shares(facts["weights"], blended.weights, counted)
        if self.scheduler:
            new = np.array([memory is None for memory in memories])
            worth = blended.worth[:, : self.scheduler.sums.shape[1]]
            scheduler = self.scheduler.updated(new, batch, worth, facts["mixed_loss"])
            after = attrs.evolve(after, scheduler=scheduler)
        after, remembered = after._remembering(parts, lists, awake, blended.recent, batch)
        offered = (
            step.forecast.pooled for k, step in steps.items() if self.candidates[k].rests_itself
        )
        pooled = next((own for own in offered if own is not None), None)
        return Step(
            after, remembered, Forecast(mixed, steps[0].forecast.variances, pooled=pooled), facts
        )

    def shares(self, memory: Memory | None, ctx: Context) -> Array:
        """Each candidate's part in recent predictions, or in a given task's next one.

        Where a last fit has changed the weights, they are those of the predictions to come.
        """
        row = Batch.of_visit("", np.zeros((1, 0)), np.full(1, np.nan))
        awake, weights = self._awake([memory], row, ctx)[0], self.blend.usual[None]
        weights = weights * (awake | [not candidate.rests_itself for candidate in self.candidates])
        weights /= weights.sum()
        if memory or (ctx.clock and ctx.task is not None):
            row = attrs.evolve(row, numbers=np.array([ctx.task or 0]))
            weights = self._blended(
                self._serving[1], self._tilts, [memory], awake, 0 * self._blank(row), row, ctx
            ).weights
        elif self._tilts.any():
            weights = self._serving[1].typical(awake[0], self._tilts)[None]
        hedged = self.hedge.weights if self.served else self._serving[0]
        shares: Array = _shares(hedged[None], weights, self._running(awake))[0]
        return shares

    def _awake(
        self,
        memories: Sequence[Memory | None],
        batch: Batch,
        ctx: Context,
        *,
        learning: bool = False,
    ) -> tuple[Mask, list[tuple[int, ...]]]:
        """The candidates that are blended in each visit: as a mask, and as their positions."""
        everyone = tuple(range(len(self.candidates)))
        lists, kinds, chosen = [everyone] * len(memories), [everyone], np.zeros(len(memories), int)
        if self.scheduler:
            new, few = self.scheduler.awake, _FEW_ROWS * learning
            lists = [new if m is None else m.awake if m.rows > few else everyone for m in memories]
            kinds, chosen = distinct(lists)
        applies = [candidate.applies(ctx) for candidate in self.candidates]
        mask = np.array([[k in kind and applies[k] for k in everyone] for kind in kinds])[chosen]
        for k, candidate in enumerate(self.candidates):
            if k and candidate.rests_itself:
                kept = [memory.parts[k] if memory else None for memory in memories]
                mask[:, k] = candidate.meta.ready(self.states[k], kept, batch)  # type: ignore[attr-defined]
        return mask, lists

    @cached_property
    def _serving(self) -> tuple[Array, Blend]:
        """The hedge's weights and the blend, for rows that are only predicted."""
        hedge, blend = self.served or (self.hedge, self.blend)
        if self._tilts.any():  # the hedge's record is of a blend without the last fit
            return np.eye(len(self.names))[-1], blend
        return hedge.weights, blend

    @cached_property
    def _tilts(self) -> Array:
        """The logarithm of each candidate's favour when it serves: see `Blend.run`."""
        pairs = zip(self.candidates, self.states, strict=True)
        favours = [c.meta.favour(own) if c.rests_itself else (1, 1) for c, own in pairs]  # type: ignore[attr-defined]
        return np.asarray(np.log(np.column_stack(favours)))

    def _running(self, awake: Mask) -> Mask:
        running = awake.copy()
        if "alone" in self.names:
            running[:, self.names.index("alone")] = True
        return running

    def _blank(self, batch: Batch) -> Array:
        return np.zeros((len(self.names), len(batch.y)))

    def _parts(
        self, running: Mask, memories: Sequence[Memory | None], batch: Batch, ctx: Context
    ) -> Iterator[tuple[int, Context, list[Any], Batch, Indices | slice]]:
        """For each candidate that runs: its position, context, memories, batch, and those rows."""
        for k, count in enumerate(running.sum(axis=0).tolist()):
            if not count:
                continue
            kept, part, rows = memories, batch, slice(None)
            if count < len(running):
                visits = np.flatnonzero(running[:, k])
                kept, rows = [memories[v] for v in visits.tolist()], batch.rows_of(visits)  # type: ignore[assignment]
                part = batch.take(visits)
                if not running[-1, k]:
                    part = attrs.evolve(part, closes=False, changed=0)
            own = [m and m.parts[k] for m in kept] if any(kept) else list(kept)
            yield k, self.candidates[k].context(k, ctx), own, part, rows

    def _remembering(
        self,
        parts: list[Sequence[Any]],
        lists: list[tuple[int, ...]],
        awake: Mask,
        recent: Array,
        batch: Batch,
    ) -> tuple[Ensemble, list[Memory] | None]:
        """The ensemble and the memories that keep each candidate's `parts`, and the losses."""
        after, losses = self, np.full(len(awake), None)
        if self.recent is None:
            blended = np.flatnonzero(awake.sum(axis=1) > 1)
            losses[blended] = np.fromiter(recent[blended, :-1], object, len(blended))
        else:
            after = attrs.evolve(self, recent=with_rows(self.recent, batch.tasks, recent))
            if not any(any(map(is_not, own, repeat(None))) for own in parts):
                return after, None
        by_task = zip(*parts, strict=True)
        return after, list(map(Memory, by_task, lists, recent[:, -1].tolist(), losses.tolist()))

    def _recent(self, memories: Sequence[Memory | None], batch: Batch) -> Array:
        if self.recent is not None:
            return rows_at(self.recent, batch.tasks)
        recent = np.zeros((len(memories), len(self.names) + 1))
        for v, memory in compress(enumerate(memories), memories):
            assert memory
            recent[v, -1] = memory.rows
            if memory.recent is not None:
                recent[v, :-1] = memory.recent
        return recent

    def _blended(
        self,
        blend: Blend,
        tilts: Array,
        memories: Sequence[Memory | None],
        awake: Mask,
        advice: Array,
        batch: Batch,
        ctx: Context,
    ) -> Blended:
        """Put the blend's scores in the last row of the `advice`."""
        # As the engine will, so that the bound is about what users get.
        advice[:] = within(advice, batch.y, ctx.floor, ctx.ceiling)
        recent = self._recent(memories, batch)
        blended = blend.run(recent, awake, advice[:-1], batch, ctx.loss.family, tilts)
        advice[-1] = blended.scores
        return blended

    def _weighed(
        self, advice: Array, ran: list[int], batch: Batch, ctx: Context
    ) -> tuple[Hedge, Array, dict[str, Any]]:
        """The hedge after a round for each visit or period, the mixed scores, and the facts."""
        rounds = batch if batch.times is None else batch.by_period
        losses = np.empty((len(rounds.starts), len(self.names)))
        for k in [*ran, -1]:
            losses[:, slice(None) if k == 0 else [k]] = rounds.means(ctx.loss(advice[k], batch.y))[
                :, None
            ]
        hedge, weights = self.hedge.run(losses)
        if batch.times is not None:
            weights[:] = (self.served[0] if self.served else self.hedge).weights
        mixed = _mixed(advice, weights.T, ran, rounds.owners)
        facts = {
            "candidates": [self.names] * len(losses),
            "weights": weights,
            "losses": losses,
            "mixed_loss": rounds.means(ctx.loss(mixed, batch.y)),
            "learning_rate": [None] * len(losses),
        }
        return hedge, mixed, facts


def _mixed(advice: Array, weights: Array, ran: list[int], rounds: Indices | None = None) -> Array:
    """The weighted mean of the advice, in a form where those that did not run add exactly 0.

    Given each row's round, the `weights` are indexed (candidate, round).
    """
    mixed: Array = advice[0].copy()
    gaps = advice[others := [*ran[1:], -1]] - mixed
    gaps *= weights[others, None] if rounds is None else weights[others][:, rounds]
    for gap in gaps:  # in order, so that the rounding does not depend on the batch
        mixed += gap
    return mixed


def _shares(weights: Array, blended: Array, running: Mask) -> Array:
    """Each candidate's part in each visit's predictions, directly and through the blend."""
    shares: Array = weights[:, -1:] * blended + weights[:, :-1] * running
    shares[:, 0] += (weights[:, :-1] * ~running).sum(axis=1)
    return shares


def _scattered(items: Sequence[Any], places: Mask) -> Sequence[Any]:
    """The items in these places, and None in the others."""
    if len(items) == len(places):
        return items
    found = np.full(len(places), None)
    found[places] = np.fromiter(items, object, len(items))
    return list(found)
