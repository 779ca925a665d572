"""Certify a table over several runs, with a person or a function giving the labels."""

from lltk.labelling.session import LabellingSession, QuestionSession

__all__ = ["LabellingSession", "QuestionSession"]
