"""Two more forests for the last fit of a run, which only serves.

The shared score can tell known tasks apart by their columns, which is no help on a new one. So new
tasks also get trees that were stopped by their loss on tasks that they had not seen. And a task's
columns may act in ways that a level and a slope cannot express. So large tasks also get trees that
see the task's *traits*: its mean score, its level and its slope.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import Binned, Forest, Indices, Rows, boost
from lltk_prior.trees.fitting import CrossFit
from lltk_prior.trees.heads import places_among
from lltk_prior.trees.ridges import best_level, ridge

_APART_SHARE, _LEAST_TASKS = 0.4, 5  # of a new task's score, given so many tasks to judge it by
_LEAST_ROWS = 24  # the traits of a smaller task would give its labels away
_LEAST_SAVED = 0.005  # those of a larger one still flatter the trees a little


@state_type("lltk_prior.NewTaskTrees")
@attrs.frozen(eq=False)
class NewTaskTrees:
    """A new task's score is `level` + `share` · f + the `forest`'s.

    `saved` is the share of the simpler model's loss that such trees save, both without heads.
    """

    level: float
    share: float
    forest: Forest
    saved: float

    @classmethod
    def of(cls, rows: Rows, crossed: CrossFit) -> NewTaskTrees:
        names, owners = np.unique(rows.tasks, return_inverse=True)
        objective, scores = crossed.objective, crossed.f
        share, forest, saved = 1.0, Forest.sum_of([]), 0.0
        if len(names) >= _LEAST_TASKS:
            start = best_level(objective, rows.offset) + rows.offset
            apart = boost(Binned.of(rows.X), objective, start, owners)
            share, forest = 1 - _APART_SHARE, Forest.sum_of([apart.forest], _APART_SHARE)
            scores = share * scores + _APART_SHARE * apart.scores
            loss = objective.loss(start + apart.scores)
            saved = 1 - loss / objective.loss(crossed.simpler + rows.offset)
        (level,), _ = ridge(np.ones((len(scores), 1)), objective, scores + rows.offset)
        return cls(float(level), share, forest, saved)

    def scores(self, X: Array, f: Array) -> Array:
        """The scores of some rows, given their shared scores."""
        return self.level + self.share * f + self.forest.scores(X)


@state_type("lltk_prior.LargeTaskTrees")
@attrs.frozen(eq=False)
class LargeTaskTrees:
    """A `forest` that adds to the scores of some `tasks`, which are listed by rising number.

    Its last columns are their `traits`, of shape (tasks, 3).
    """

    tasks: Indices
    traits: Array
    forest: Forest

    @classmethod
    def of(cls, rows: Rows, crossed: CrossFit) -> LargeTaskTrees | None:
        """The trees, or None if they add nothing."""
        names, owners, sizes = np.unique(rows.tasks, return_inverse=True, return_counts=True)
        scores, large = crossed.f + crossed.effects, sizes >= _LEAST_ROWS
        if large.sum() < 2:
            return None
        traits = np.column_stack([np.bincount(owners, scores) / sizes, crossed.fit.heads.means])
        kept, whole = large[owners], crossed.objective
        binned = Binned.of(np.hstack([rows.X, traits[owners]])[kept])
        objective = whole._replace(y=whole.y[kept], weight=whole.weight[kept])
        own = boost(binned, objective, (scores + rows.offset)[kept], rows.groups()[kept])
        return cls(names[large], traits[large], own.forest) if own.saved >= _LEAST_SAVED else None

    def scores(self, X: Array, tasks: Indices) -> Array:
        """What it adds to each row, given the number of the row's task."""
        places = places_among(self.tasks, tasks)
        scores = self.forest.scores(np.hstack([X, self.traits[places]]))
        return np.where(places >= 0, scores, 0.0)
