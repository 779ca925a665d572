"""Certify a table over several runs, with a person answering the requests for labels."""

from lltk.workflows.labelling.session import LabellingSession

__all__ = ["LabellingSession"]
