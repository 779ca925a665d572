"""What may be known of a table before its rows are learned: names, kinds and categories."""

from typing import Literal

import attrs

from lltk.core.state_types import state_type

EMPTY = "empty"  # the notation of a column that had no value to show its kind
MAX_INDICATORS = 32  # a column of more categories is an id, which gets shrunk effects instead
MAX_CLASSES = 100  # each costs as much as a run on two classes
MORE_CLASSES = "To allow more classes, start again with the multinomial loss."

Level = str | float
"""One of many classes: a word, or a number."""


@state_type("lltk.Column")
@attrs.frozen
class Column:
    """One feature. Its cells are numbers, with NaN for a missing one.

    A boolean is 0 or 1, a date is days since 1970, and a category is an index into `categories`.
    `notation` is how the file wrote numbers or dates. It settles a later file that is ambiguous.
    `unit` is the unit, currency or percent sign of its numbers, which later files must keep. It is
    "" for bare numbers, and None if it is not known. `vector` names the table's column of vectors
    of which this is a coordinate, if it is one. If those are embedded texts, `model` is the
    sentence model's name and, after an @, a hash of its files.
    """

    name: str
    kind: Literal["number", "boolean", "date", "category"] = "number"
    categories: tuple[str, ...] = ()
    has_missing: bool = False
    notation: str = attrs.field(default="", eq=False)
    unit: str | None = attrs.field(default=None, eq=False)
    vector: str = ""
    model: str = attrs.field(default="", eq=False)


@state_type("lltk.Target")
@attrs.frozen
class Target:
    """The column to predict.

    `classes` holds the lesser and the greater value of a two-class target. Where the table
    spells them in words, `words` holds those, and the classes are 0 and 1. `levels` holds the
    classes of a target that has many. A label is then a word's position there, or a number itself.
    `notation` and `unit` are as in `Column`.
    """

    name: str
    classes: tuple[float, float] | None = None
    words: tuple[str, str] | None = None
    notation: str = attrs.field(default="", eq=False)
    unit: str | None = attrs.field(default=None, eq=False)
    levels: tuple[Level, ...] = ()

    @property
    def word_levels(self) -> tuple[str, ...]:
        """The `levels`, if they are words."""
        return tuple(level for level in self.levels if isinstance(level, str))


@state_type("lltk.Schema")
@attrs.frozen
class Schema:
    """A table's features, its target, and the column or columns that name each row's task.

    `time` is the column that gives each row's time, if there is one. `seasons` are those that the
    user named, in periods, or None to infer them.
    """

    columns: tuple[Column, ...]
    target: Target
    task: str | tuple[str, ...] | None = None
    time: Column | None = None
    seasons: tuple[float, ...] | None = None

    @property
    def task_columns(self) -> tuple[str, ...]:
        """The names of the task columns: none, one, or those of a key of several."""
        return (self.task,) if isinstance(self.task, str) else self.task or ()
