"""Decide what a table is from the user's word, now or earlier, or else stop and ask."""

from __future__ import annotations

import logging
from collections.abc import Callable

import attrs

from lltk.core.errors import LltkError
from lltk.core.schemas import Schema
from lltk.journal.index import Mode
from lltk.journal.pairing import Match
from lltk.journal.revisions import Revision
from lltk.tables.records import LABELLED

log = logging.getLogger(__name__)

_ADVICE = (
    "Say what the table is: `append=True` if all its rows are new, {}or `replace=True` if it is "
    "the whole history."
)
_MERGE_ADVICE = "`merge=True` if absent rows stay, "
_ID_ADVICE = " `id=` names a column by which an edited row is known."
_EXPORT = (
    "The table's rows differ from the learned ones, but may be the same rows with other values, "
    "as after a change of rounding or units."
)


def settle(
    found: Revision, match: Match, given: Mode | None, may_repeat: Callable[[Match, Schema], bool]
) -> tuple[Match, Mode | None]:
    """The match that holds, and what the table is. It raises if there is a doubt.

    Where rows may be learned twice, an earlier word holds only if it answered the same doubt.
    """
    if not (labels := found.rows.count(LABELLED)):
        return match, None
    is_resumed = found.checksum == found.taught.appending
    mode, answered = _mode(found, match, given, is_resumed=is_resumed), found.journal.answered
    is_keyed = bool(found.schema.time or (match.id and (match.known or found.journal.id)))
    may_double = not is_resumed if mode == "append" else mode != "replace" and not is_keyed
    if may_double and match.same < match.old and may_repeat(match, found.schema):
        # Without a key, merging replaces nothing. It suits only a table that is mostly known.
        may_merge = is_keyed or 2 * match.same >= labels
        is_settled = mode == "append" or (mode == "merge" and may_merge)
        if not (is_settled and (given or answered == "export")):
            raise _asking(_EXPORT, match, may_merge=may_merge)
        answered = "export"
    elif match.edit is not None and mode in (None, "merge"):
        if not (mode and (given or answered)):
            edit = (
                f"Row {match.edit:,} may be new, or an edit of a learned row that the table lacks."
            )
            raise _asking(match.doubt if match.doubt and not mode else edit, match)
        answered = answered or "edit"
    if match.doubt and mode is None:
        raise _asking(match.doubt, match)
    if mode is None and match.old and not (found.schema.time or match.id or match.same):
        log.warning(
            "Note: no row matched one that an earlier run taught, so all are learned as new. "
            "If the table holds new rows only, say so with `append=True`."
        )
    found.journal, found.appends = attrs.evolve(found.journal, answered=answered), mode == "append"
    return Match.none(match.rows, match.old) if mode == "append" else match, mode


def _mode(found: Revision, match: Match, given: Mode | None, *, is_resumed: bool) -> Mode | None:
    """The user's word for this table, or their last one unless the table belies it."""
    mode, repeats = found.journal.mode, match.same
    is_repeat = found.checksum == found.taught.checksum or (
        repeats > 1 and not (match.twins and match.absent)
    )
    if mode == "append" and is_repeat and not (is_resumed or given):
        return None
    is_repeat = is_repeat or repeats == found.rows.count()
    if given == "append" and is_repeat and repeats and not is_resumed:
        log.warning(
            "Warning: an earlier run already taught %s rows of this table, and `append=True` "
            "teaches every row again, which flatters the loss. `merge=True` skips known rows.",
            f"{repeats:,}",
        )
    if mode == "replace" and not given and match.absent > match.old / 2:
        raise _asking(
            "An earlier table was the whole history, but this one lacks most of the "
            f"{match.old:,} learned rows.",
            match,
        )
    return mode


def _asking(doubt: str, match: Match, *, may_merge: bool = True) -> LltkError:
    advice = _ADVICE.format(_MERGE_ADVICE * may_merge)
    return LltkError(f"{doubt} {advice}" + _ID_ADVICE * (match.id is None))
