"""Held-out evaluation: the transfer matrix, forgetting and k-shot adaptation."""

from lltk.evaluating.evaluations import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
