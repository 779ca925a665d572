"""`auto`: several lifelong learners at once, weighed by how well they have done."""

import lltk
from lltk_auto.meta import Auto

__all__ = ["Auto"]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [Auto]
