"""Certificates from a sequential test, which need few labels and hold for any learner."""

import lltk
from lltk_certify.bounds import SequentialError
from lltk_certify.logistic import KernelLogistic, Logistic
from lltk_certify.meta import VoteSequential

__all__ = ["KernelLogistic", "Logistic", "VoteSequential"]


@lltk.hookimpl
def lltk_learners() -> list[type[lltk.Learner]]:
    return [Logistic, KernelLogistic]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [VoteSequential]


@lltk.hookimpl
def lltk_bounds() -> list[type[lltk.Bound]]:
    return [SequentialError]
