"""The kinds that a user may declare for a column, and the guesses that deserve a notice."""

from typing import Literal, TypeAlias, get_args

from lltk.schemas import Column, Schema
from lltk.tables.sheets import Sheet
from lltk.tables.table import Role

Kind: TypeAlias = Literal["number", "category", "date"]
"""What `--kind` and `kinds=` accept. `features.feature` reads a column of each."""


def declared(sheet: Sheet, j: int, kind: str, role: Role, like: Schema | None) -> Column:
    """Describe column `j` as being of this kind, if its role and the first table allow that."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    if kind not in kinds:
        raise sheet.error(f"{kind!r} is no kind of column. Choose from {', '.join(kinds)}.", j)
    if role == "left out":
        why = "is not a feature of the first table" if like else "is dropped"
        raise sheet.error(f"it {why}, so it cannot be read as a {kind}.", j)
    if role == "task" and kind != "category":
        raise sheet.error(f"it names the tasks, so it cannot be read as a {kind}.", j)
    if like and role != "task" and kind not in (before := _kinds_before(sheet, j, like)):
        raise sheet.error(
            f"the first table had a {before[0]} here, so it cannot be read as a {kind}. "
            "Leave its kind out, or start again with a new state.",
            j,
        )
    return Column(sheet.names[j], kinds[kinds.index(kind)])


def _kinds_before(sheet: Sheet, j: int, like: Schema) -> tuple[str, ...]:
    """The kinds that agree with how the first table's column was read."""
    for column in like.columns:
        if sheet.find(column.name) == j:
            return (column.kind,)
    return ("category",) if like.target.classes else ("number", "date")


def option(sheet: Sheet, j: int, kind: Kind) -> str:
    """The option that gives column `j` this kind, as a message shows it."""
    setting = f"{sheet.names[j]}={kind}"
    return f"--kind {setting!r}" if " " in setting else f"--kind {setting}"
