"""Work that spans several runs of an engine: nightly resuming, and labelling by a person."""

from lltk.workflows.resuming import TableUpdate, learn_new_rows

__all__ = ["TableUpdate", "learn_new_rows"]
