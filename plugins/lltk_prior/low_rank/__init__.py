"""`low-rank-prior`: a hierarchical model for wide rows, with nothing of the width squared."""

from lltk_prior.low_rank.form import LowRankPrior

__all__ = ["LowRankPrior"]
