"""The four kinds of component. Each is a frozen attrs class of options; its state lives apart."""

from lltk.components.base import Component
from lltk.components.bounds import Bound
from lltk.components.certifiers import Certifier
from lltk.components.grounds import Fit, GroundClass
from lltk.components.knowledge import Knowledge
from lltk.components.learners import BatchLearner, Learner, OnlineLearner
from lltk.components.metas import MetaUpdater, Step

__all__ = [
    "BatchLearner",
    "Bound",
    "Certifier",
    "Component",
    "Fit",
    "GroundClass",
    "Knowledge",
    "Learner",
    "MetaUpdater",
    "OnlineLearner",
    "Step",
]
