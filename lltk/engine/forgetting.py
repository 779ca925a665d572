"""Remove tasks from an engine."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from lltk import certificates
from lltk.core.errors import LltkError
from lltk.engine.base import EngineBase
from lltk.journal.index import JOURNAL
from lltk.state.pickles import from_pickle, to_pickle

log = logging.getLogger(__name__)

NO_JOURNAL = (
    "the state has no whole journal of its rows, from which to learn again without a task. Put its "
    "folder STATE.rows back beside it, or learn the whole history less that task with "
    "`replace=True`."
)


def erase(engine: EngineBase, names: Sequence[str]) -> int | None:
    """Leave no trace of some tasks. Returns their number of rows, or None if it cannot."""
    if JOURNAL not in engine._attachments:
        return None
    from lltk.engine.replaying import forget

    return forget(engine, names)


def forget(engine: EngineBase, tasks: Sequence[object]) -> None:
    """`Engine.forget`."""
    names = [name for name in map(engine.name_of, tasks) if name in engine._known()]
    if not (names and (state := engine._state)):
        return
    if not engine._settings.meta.learns:
        for name in names:
            certificates.forget(state, name, engine._attachments)
    elif erase(engine, names) is None:
        if state.timeline:
            raise LltkError(f"Cannot forget a task in time: {NO_JOURNAL}")
        state.forget(names)
        # No sample of rows survives pickling, and any may hold some of these tasks'.
        engine._state, engine._monitor = from_pickle(to_pickle({"life": state}))["life"], None
        if JOURNAL in engine._attachments:
            journal = engine._journal
            engine._attachments[JOURNAL] = journal.without_rows(max(journal.last, 0.0))
            log.warning("Note: what was taught to other tasks stays, as %s", NO_JOURNAL)
        engine._folder.retain(())
