"""Work that spans several runs of an engine, such as learning a grown table night after night."""

from lltk.workflows.updates import TableUpdate, learn_new_rows

__all__ = ["TableUpdate", "learn_new_rows"]
