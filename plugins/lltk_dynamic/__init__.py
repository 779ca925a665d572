"""Forecasts for tasks that live in time: the dynamic prior, and the naive forecasts."""

import lltk
from lltk_dynamic.meta import DynamicPrior
from lltk_dynamic.naive import Naive, SeasonalNaive

__all__ = ["DynamicPrior", "Naive", "SeasonalNaive"]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [DynamicPrior, Naive, SeasonalNaive]
