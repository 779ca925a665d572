"""EWA-LL for dictionary learning: Algorithm 4 of Alquier, Mai and Pontil (2017)."""

from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import gt, optional
from numpy.typing import NDArray

from lltk import Array, Context, Predictor, Representation, Step, Task, UnmetNeed, state_type
from lltk_ewa.history import History, TaskBlock
from lltk_ewa.metropolis import MetropolisChain
from lltk_ewa.rates import Rated
from lltk_ewa.theorems import dictionary_rate

_FIRST_WIDTH = 0.3  # σ, before it has tuned itself

Memory = tuple[Predictor, ...]
"""A task's predictor on each chain's dictionary, as that was when the task first came."""


@state_type("lltk_ewa.Projected")
@attrs.frozen(eq=False)
class Projected(Representation):
    """The features x·`matrix`."""

    matrix: Array

    def __call__(self, X: Array) -> tuple[Array, None]:
        return X @ self.matrix, None


@state_type("lltk_ewa.Search")
@attrs.frozen(eq=False)
class DictionaryState:
    """The Metropolis `chains`, and the `history` on which they compare dictionaries."""

    chains: tuple[MetropolisChain, ...]
    history: History


@attrs.frozen(kw_only=True)
class EwaLLDictionary(Rated):
    """Learn a linear dictionary that all tasks share, by Metropolis steps (Algorithm 4).

    Parameters
    ----------
    atoms
        K, the dictionary's number of columns.
    proposals, proposal_width
        N, the steps after each task, and their size σ, which by default tunes itself.
    window
        Each step replays this many recent tasks, or by default all.
    learning_rate, loss_bound, horizon
        η: a number; or "theorem", for Theorem 4.3's from C and T; or by default
        m / (2 × the mean loss), for tasks of mean length m.
    """

    name = "ewa-ll-dictionary"
    default_learner = "oga"
    example_runs = ({"meta": "ewa-ll-dictionary:window=2,proposals=3,learning_rate=5"},)
    atoms: int = attrs.field(default=2, validator=gt(0))
    proposals: int = attrs.field(default=10, validator=gt(0))
    proposal_width: float | None = attrs.field(default=None, validator=optional(gt(0)))
    window: int | None = attrs.field(default=None, validator=optional(gt(0)))

    @property
    def retains_rows(self) -> bool:
        return True

    @property
    def uses_metropolis(self) -> bool:
        return True

    @property
    def _chains(self) -> int:
        return 1

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.columns:
            raise UnmetNeed("A dictionary needs rows with at least one column.")

    def init(self, ctx: Context) -> DictionaryState:
        width = self.proposal_width or _FIRST_WIDTH
        used = _used_rows(ctx)
        drawn = (
            MetropolisChain.start(used.sum(), self.atoms, width, ctx.rng)
            for _ in range(self._chains)
        )
        return DictionaryState(
            tuple(MetropolisChain(_padded(own.dictionary, used), width) for own in drawn), History()
        )

    def predict(
        self, state: DictionaryState, memory: Memory | None, X: Array, ctx: Context
    ) -> Array:
        return _mean([ctx.predict(start, X) for start in memory or _starts(state, ctx)])

    def learn(
        self, state: DictionaryState, memory: Memory | None, task: Task, ctx: Context
    ) -> Step:
        if not state.history.tasks and not ctx.in_use.all():
            state = self.init(ctx)  # a table's first visit brings its categories into use

        # Step i: run the learner on the current dictionary.
        passes = [ctx.run(start, task.X, task.y) for start in memory or _starts(state, ctx)]
        predictors, advice = zip(*passes, strict=True)

        # Steps ii to iv: move the dictionary, judged by all the tasks so far.
        history = _extended(state.history, task, memory is not None, self.window, ctx)
        grew, chains, accepted = history.tasks > state.history.tasks and not memory, [], 0
        for chain, scores in zip(state.chains, advice, strict=True):
            known = chain.loss + ctx.loss.mean(scores, task.y) if grew else None
            chain, steps = self._moved(chain, known, history, ctx)
            chains.append(chain)
            accepted += steps
        facts = {
            "dictionaries": tuple(chain.dictionary for chain in chains),
            "acceptance": accepted / (self.proposals * len(chains)),
        }
        return Step(DictionaryState(tuple(chains), history), predictors, _mean(advice), facts)

    def _moved(
        self, chain: MetropolisChain, loss: float | None, history: History, ctx: Context
    ) -> tuple[MetropolisChain, int]:
        """Step iii. `loss` is the chain's total on this history, where that needs no replay."""
        used = _used_rows(ctx)

        def loss_of(dictionary: Array) -> float:
            return history.loss(_matrix(_padded(dictionary, used), ctx), ctx)

        dictionary = chain.dictionary[used]
        chain = MetropolisChain(
            dictionary, chain.width, loss_of(dictionary) if loss is None else loss
        )
        rate = self._fixed_rate(dictionary_rate, atoms=self.atoms, features=len(dictionary))
        temperature = 1 / rate if rate else 2 * chain.loss / history.rows
        chain, accepted = chain.moved(loss_of, temperature, self.proposals, ctx.rng)
        chain = MetropolisChain(_padded(chain.dictionary, used), chain.width, chain.loss)
        return chain if self.proposal_width else chain.tuned(accepted, self.proposals), accepted


def _used_rows(ctx: Context) -> NDArray[np.bool_]:
    """Which of a dictionary's rows the chain moves. There is at least one.

    A table's constant column has no row, so every task has an intercept. The row of a spare column
    is zero and takes no draws, so the chain is the same however many there are.
    """
    used = ctx.in_use[ctx.intercept :]
    return used if used.any() else np.arange(max(len(used), 1)) == 0


def _padded(rows: Array, used: NDArray[np.bool_]) -> Array:
    if len(rows) == len(used):
        return rows
    dictionary = np.zeros((len(used), rows.shape[1]))
    dictionary[used] = rows
    return dictionary


def _matrix(dictionary: Array, ctx: Context) -> Array:
    """The map from rows to features: the dictionary, with any constant column passed through."""
    if not ctx.intercept:
        return dictionary
    matrix = np.zeros((len(dictionary) + 1, dictionary.shape[1] + 1))
    matrix[0, 0], matrix[1:, 1:] = 1.0, dictionary
    return matrix[: len(ctx.columns)]


def _starts(state: DictionaryState, ctx: Context) -> list[Representation]:
    return [ctx.standard.then(Projected(_matrix(chain.dictionary, ctx))) for chain in state.chains]


def _mean(advice: Sequence[Array]) -> Array:
    return advice[0] if len(advice) == 1 else np.mean(advice, axis=0)


def _extended(
    history: History, task: Task, returning: bool, window: int | None, ctx: Context
) -> History:
    """The history with this visit's labelled rows, after any that the task has there already."""
    X, y, scale = ctx.view(ctx.standard, task.X, task.y)
    if (missing := np.isnan(y)).any():
        X, y = X[~missing], y[~missing]
    if returning and (block := history.find(task.name)):
        old_X, old_y, old_scale = block.task(task.name)
        old_y *= (old_scale / scale) ** (1 / (ctx.loss.degree or 1))  # into today's unit
        X, y = np.concatenate([old_X, X]), np.concatenate([old_y, y])
        history = history.without(task.name)
    return history.added(TaskBlock.of(task.name, X, y, scale), window)
