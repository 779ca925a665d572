"""Choose which whole rows to read, and when to test. This decides only what a claim costs."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs
import numpy as np

from lltk import Array, Certificate, Context, QuestionPool, Turn, state_type
from lltk_certify.questions import trials
from lltk_certify.questions.claims import Claim, Indices, beating_constants, too_unclear
from lltk_certify.questions.plans import training_sizes
from lltk_certify.questions.trials import PoolTrial
from lltk_certify.rows.model import chances_of
from lltk_certify.rows.plans import Outlook, outlooks_of
from lltk_certify.rows.trials import freeze
from lltk_certify.wealth import recycled_level

_FEWEST_READ = 80  # rows, before a first test or forecast
_BATCH, _SMALLEST_BATCH, _GROWTH = 40, 20, 1 / 3  # a round adds this share to the rows read
_SPARE = 40  # rows, for a person to go on with while the next round is planned
_CHECKS = 0.1  # the share of a batch that is drawn at random
_NOISE = 0.2  # in the logarithm of a row's priority, which keeps a batch varied
# A training row also improves the answers, so it counts for this much less than a test's.
_DISCOUNT = 0.3
_HOPE = 0.5  # it gives up only if this share of the unclear rows that it expects is too many

_DEAR = (
    "It seems that most rows will have to be read. Weaken the claim, or leave a hard question out."
)
_NO_BUDGET = "Another row would exceed the budget. Raise that."

Group = tuple[str, ...]  # the questions of one claim


@state_type("lltk_certify.RowMemory")
@attrs.frozen(eq=False)
class RowMemory:
    """How far a question has come.

    Attributes
    ----------
    due
        How many rows must have been read before its next test.
    checks
        The rows that were drawn at random.
    trial, group
        Its open trial, and the questions that are in that trial.
    guarded
        Whether that trial also shows that a constant answer would fail.
    """

    due: int = _FEWEST_READ
    checks: Indices = attrs.field(factory=lambda: np.empty(0, np.intp))
    trial: PoolTrial | None = None
    group: Group = ()
    guarded: bool = False


@attrs.define(eq=False)
class RowSearch:
    """The search over one pool. If the claim is `pooled`, all its questions are one group.

    With `guard`, a claim that a constant answer could pass is made stricter.
    """

    pool: QuestionPool
    features: Array
    memories: dict[str, RowMemory]
    claim: Claim
    pooled: bool
    guard: bool
    delta: float
    transfer: bool
    ctx: Context

    def round(self) -> dict[str, Turn]:
        """Go on with the open tests. If there is none, refit, and then train or begin tests."""
        if self.pool.waiting:
            return {}
        return self._judge() or self._plan()

    def _judge(self) -> dict[str, Turn]:
        """The turns of the questions that are being tested, if any test passes or goes on."""
        open_, turns, ahead = self._open(), dict[str, Turn](), list[Indices]()
        labels = {group: self._labels(group) for group in open_}
        asked, forecast = [np.empty(0, np.intp)], 0.0
        for group, verdict, alpha in trials.judge(open_, labels, self.pool, self.delta):
            trial = open_[group]
            drawn = trial.drawn(labels[group])
            if verdict:
                turns |= self._certified(group, trial, drawn)
            elif verdict is None:
                asked.append(trial.next_rows(labels[group], alpha))
                ahead += [pile.rows for pile in trial.piles]
                left = [pile.expected - len(pile.drawn(labels[group])) for pile in trial.piles]
                forecast = max(forecast, *left)
            else:
                read = self._read()
                checks = np.union1d(self.memories[group[0]].checks, drawn)
                memory = RowMemory(read + round(_GROWTH * max(read - len(checks), 0)), checks)
                self.memories |= dict.fromkeys(group, memory)
        if turns or not ahead:  # certificates come first, and the next round asks
            return turns
        rows = np.unique(np.concatenate(asked))
        next_up = self._unread(np.concatenate(ahead))
        queue = self._unread(np.concatenate([rows, next_up]))
        frozen = {n: own for g, t in open_.items() for n, own in zip(g, t.yes.T, strict=True)}
        count = max(len(self._unread(rows)), _SMALLEST_BATCH)
        return self._ask(queue, count, forecast, frozen)

    def _plan(self) -> dict[str, Turn]:
        """Refit, and then train or test, whichever the cheapest plan begins with."""
        pool, read = self.pool, self._read()
        ctx = self.ctx.child(read)
        chances = chances_of(pool, self.features, self.transfer, ctx)
        groups = self._groups()
        outlooks = {group: self._outlooks(group, chances) for group in groups}
        best = {n: outlooks[g][0].answers[:, j] for g in groups for j, n in enumerate(g)}
        alpha, queue = recycled_level(self.delta, pool.trials.failures()), self._queue(chances, ctx)
        if lost := [group for group in groups if self._out_of_reach(outlooks[group], queue)]:
            return {name: self._unclear(name, best[name]) for group in lost for name in group}

        sizes = training_sizes(max(_BATCH, round(_GROWTH * read / 2)), len(queue))
        draws = {
            group: np.array(
                [[max(o.draws(queue[:t], read, alpha)) for t in sizes] for o in options]
            )
            for group, options in outlooks.items()
        }
        costs = sizes + np.max([own.min(axis=0) for own in draws.values()], axis=0)
        plan = int(np.argmin(costs - _DISCOUNT * sizes)) if np.isfinite(costs).any() else -1
        plan = int(costs.argmin()) if sizes[plan] > costs.min() else plan
        training = int(sizes[plan]) if np.isfinite(costs[plan]) else len(queue)
        owed = min(max(self.memories[name].due for name in best) - read, len(queue))
        if not training and owed <= 0:
            chosen = {g: outlooks[g][int(draws[g][:, 0].argmin())] for g in groups}
            self._begin(chosen, alpha)
            return self._judge()

        count = min(max(_BATCH, round(_GROWTH * read)), max(training, owed, _SMALLEST_BATCH))
        random = ctx.rng.choice(queue, min(round(_CHECKS * count), len(queue)), replace=False)
        for name in best:
            memory = self.memories[name]
            self.memories[name] = RowMemory(memory.due, np.union1d(memory.checks, random))
        forecast = min(max(costs[plan], owed), len(queue)) if read >= _FEWEST_READ else None
        turns = self._ask(self._unread(np.concatenate([random, queue])), count, forecast, best)
        for group, own in draws.items() if read >= 2 * _FEWEST_READ else ():
            if (sizes + own.min(axis=0)).min() > len(queue) * 3 / 4 > _FEWEST_READ:
                turns |= {name: attrs.evolve(turns[name], warning=_DEAR) for name in group}
        return turns

    def _ask(
        self,
        queue: Indices,
        count: int,
        forecast: float | None,
        answers: Mapping[str, Array],
    ) -> dict[str, Turn]:
        """Ask every question of the first rows in the queue, as far as the budget allows."""
        cells = np.isnan(self._labels(tuple(self.memories))[queue]).sum(axis=1)
        queue = queue[np.cumsum(cells) <= self.pool.affordable]
        rows, spare = queue[:count], queue[count : count + _SPARE]
        more = None if forecast is None else max(round(forecast), len(rows))
        end = None if len(rows) else Certificate(certified=False, reason=_NO_BUDGET)
        return {
            name: Turn(memory, rows, spare, answers.get(name), more, certificate=end)
            for name, memory in self.memories.items()
        }

    def _begin(self, outlooks: Mapping[Group, Outlook], alpha: float) -> None:
        """Freeze the answers, and enter their tests, the safest first."""
        draws = {g: o.draws(np.empty(0, np.intp), 0, alpha) for g, o in outlooks.items()}
        frozen = {}
        for group in sorted(outlooks, key=lambda group: max(draws[group])):
            outlook = outlooks[group]
            inequalities = zip(outlook.inequalities(), draws[group], strict=True)
            frozen[group] = freeze(inequalities, outlook.answers, outlook.labels, outlook.scope)
        for group, trial in trials.begin(frozen, self.pool).items():
            memory, guarded = self.memories[group[0]], outlooks[group].guarded
            self.memories |= dict.fromkeys(
                group, attrs.evolve(memory, trial=trial, group=group, guarded=guarded)
            )

    def _certified(self, group: Group, trial: PoolTrial, drawn: Indices) -> dict[str, Turn]:
        """A claim about the new rows is, with the earlier ones, a claim about all the rows."""
        pool, labels = self.pool, self._labels(group)
        covered = np.column_stack([pool.covered[name] for name in group])
        answers = np.where(covered == 0, trial.yes, covered)
        yes = int(np.sum(np.where(np.nan_to_num(labels) != 0, labels, answers) > 0))
        rows, pooled = len(labels), self.pooled and len(pool.labels) > 1
        claim = self.claim.sentence(rows, yes, len(pool.labels) if pooled else 1)
        guarded = self.memories[group[0]].guarded
        if guarded:
            wrong = round(beating_constants(trial.yes).ceiling) - 1
            claim += f" At most {wrong:,} answers are wrong, which no constant answer achieves."
        if pool.options:
            yes = int(np.bincount(answers[:, 0].astype(int)).max())
        certificate = Certificate(
            certified=True,
            route="pooled " * pooled + ("test" if trial.piles or covered.any() else "count"),
            claim=claim,
            warning=None if guarded else self.claim.warning(labels.size, yes),
        )
        memory = RowMemory(checks=self.memories[group[0]].checks)
        self.memories |= dict.fromkeys(group, memory)
        return {
            name: Turn(memory, answers=own, certificate=certificate, pooled=pooled, checked=drawn)
            for name, own in zip(group, answers.T, strict=True)
        }

    def _outlooks(self, group: Group, chances: Mapping[str, Array]) -> list[Outlook]:
        own, checks = {name: chances[name] for name in group}, self.memories[group[0]].checks
        return outlooks_of(self.pool, own, checks, self.claim, guard=self.guard)

    def _queue(self, chances: Mapping[str, Array], ctx: Context) -> Indices:
        """The rows that are left to read, most doubtful first. A rare yes counts for more."""
        priority = np.zeros(len(self.pool.X))
        for name in self._active():
            chance, labels = chances[name], self.pool.labels[name]
            doubt = np.minimum(chance, 1 - chance) / np.sqrt(chance.sum(axis=0) + 1)
            priority += (doubt.sum(axis=1) + 1e-9) * (
                np.isnan(labels) & (self.pool.covered[name] == 0)
            )
        priority *= np.exp(_NOISE * ctx.rng.standard_normal(len(priority)))
        return np.argsort(-priority, kind="stable")[: np.count_nonzero(priority)]

    def _out_of_reach(self, outlooks: list[Outlook], queue: Indices) -> bool:
        """Whether reading every row would fail, even if few of them were unclear."""
        hopeful = (attrs.evolve(o, unclear=o.unclear * _HOPE) for o in outlooks)
        sure = not len(queue) or self._read() >= 2 * _FEWEST_READ
        return sure and all(math.isinf(max(o.draws(queue, 0, 0.5))) for o in hopeful)

    def _unclear(self, name: str, answers: Array) -> Turn:
        failure = too_unclear(self.pool.labels[name])
        return Turn(self.memories[name], answers=answers, certificate=failure)

    def _open(self) -> dict[Group, PoolTrial]:
        """The open trials. One that has lost a question, whose labels have changed, is dropped."""
        open_ = {}
        for group in self._groups():
            memories = [self.memories[name] for name in group]
            if (trial := memories[0].trial) and all(m.trial and m.group == group for m in memories):
                open_[group] = trial
        return open_

    def _active(self) -> Group:
        return tuple(name for name in self.memories if name not in self.pool.stopped)

    def _groups(self) -> list[Group]:
        return [self._active()] if self.pooled else [(name,) for name in self._active()]

    def _labels(self, group: Group) -> Array:
        return np.column_stack([self.pool.labels[name] for name in group])

    def _read(self) -> int:
        """The fewest labels that an active question has."""
        return int(np.sum(~np.isnan(self._labels(self._active())), axis=0).min())

    def _unread(self, rows: Indices) -> Indices:
        """Those of these rows that lack a label, each once and in this order."""
        rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
        return rows[np.isnan(self._labels(tuple(self.memories))[rows]).any(axis=1)]
