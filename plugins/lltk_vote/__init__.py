"""Lifelong learning with weighted majority votes (Pentina and Urner, 2016)."""

import lltk
from lltk_vote.bounds import IsolationLabels, VoteCapacity, VoteError, VoteLabels
from lltk_vote.complexity import (
    LabelPlan,
    deviation,
    error_bound,
    excess_deviation,
    rows_needed,
    votes_vc_dimension,
)
from lltk_vote.diversity import distance_to_votes, effective_dimension, separation
from lltk_vote.fitting import fewest_errors, fit_vote
from lltk_vote.grounds import Erm, Halfspaces, Stumps
from lltk_vote.networks import Network, network
from lltk_vote.vote import Vote

__all__ = [
    "Erm",
    "Halfspaces",
    "LabelPlan",
    "Network",
    "Stumps",
    "Vote",
    "deviation",
    "distance_to_votes",
    "effective_dimension",
    "error_bound",
    "excess_deviation",
    "fewest_errors",
    "fit_vote",
    "network",
    "rows_needed",
    "separation",
    "votes_vc_dimension",
]


@lltk.hookimpl
def lltk_ground_classes() -> list[type[lltk.GroundClass]]:
    return [Halfspaces, Stumps]


@lltk.hookimpl
def lltk_learners() -> list[type[lltk.Learner]]:
    return [Erm]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [Vote]


@lltk.hookimpl
def lltk_bounds() -> list[type[lltk.Bound]]:
    return [VoteError, VoteCapacity, VoteLabels, IsolationLabels]
