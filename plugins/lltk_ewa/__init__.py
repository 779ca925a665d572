"""Exponentially weighted aggregation for lifelong learning (Alquier, Mai and Pontil 2017)."""

import lltk
from lltk import Hedge
from lltk_ewa import theorems
from lltk_ewa.bounds import BestCandidate, BestRepresentation, SampledMixture
from lltk_ewa.dictionary import EwaLLDictionary
from lltk_ewa.finite import EwaLL
from lltk_ewa.integrated import EwaLLIntegrated
from lltk_ewa.transfer import Transfer, learn_to_learn

__all__ = [
    "BestCandidate",
    "BestRepresentation",
    "EwaLL",
    "EwaLLDictionary",
    "EwaLLIntegrated",
    "Hedge",
    "SampledMixture",
    "Transfer",
    "learn_to_learn",
    "theorems",
]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [EwaLL, EwaLLIntegrated, EwaLLDictionary]


@lltk.hookimpl
def lltk_bounds() -> list[type[lltk.Bound]]:
    return [BestCandidate, BestRepresentation, SampledMixture]
