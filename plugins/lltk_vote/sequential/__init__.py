"""Majority votes that are certified by a sequential test, and so need few labels."""

from lltk_vote.bounds import SequentialError
from lltk_vote.sequential.logistic import KernelLogistic, Logistic
from lltk_vote.sequential.meta import VoteSequential

__all__ = ["KernelLogistic", "Logistic", "SequentialError", "VoteSequential"]
