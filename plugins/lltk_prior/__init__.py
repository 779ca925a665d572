"""Learned priors: hierarchical models of a stream of tasks."""

import lltk
from lltk_prior.boosting import BoostedPrior
from lltk_prior.curves import LearnedCurves
from lltk_prior.ids import CrossedEffects
from lltk_prior.learned import LearnedPrior
from lltk_prior.low_rank import LowRankPrior
from lltk_prior.trees.meta import SharedTrees

__all__ = ["BoostedPrior", "LearnedCurves", "LearnedPrior", "LowRankPrior", "SharedTrees"]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [LearnedPrior, LearnedCurves, BoostedPrior, LowRankPrior, SharedTrees]


@lltk.hookimpl
def lltk_id_effects() -> type[CrossedEffects]:
    return CrossedEffects
