"""Certify a table over several runs, with a person answering the requests for labels."""

from lltk.labelling.question_session import QuestionSession
from lltk.labelling.task_session import LabellingSession

__all__ = ["LabellingSession", "QuestionSession"]
