"""What may be known of a table before its rows are learned: names, kinds and categories."""

from typing import Literal

import attrs

from lltk.core.foreign import is_untrusted
from lltk.core.state_types import state_type

EMPTY = "empty"  # the notation of a column that had no value to show its kind
MAX_INDICATORS = 32  # a column of more categories is an id, which gets shrunk effects instead
MAX_CLASSES = 100  # each costs as much as a run on two classes
MORE_CLASSES = "To allow more classes, start again with the multinomial loss."

Layout = Literal["rows", "one series", "series in columns", "periods in columns"]

Level = str | float
"""One of many classes: a word, or a number."""


@state_type(
    "lltk.TextModel",
    dump=lambda model: attrs.asdict(model, filter=lambda field, _: field.name != "trusted"),
    restore=lambda fields: TextModel(**{**fields, "trusted": not is_untrusted()}),
)
@attrs.frozen
class TextModel:
    """The sentence model that embeds a column of texts. All but its name are "" until it is opened.

    Attributes
    ----------
    name, revision
        A folder, or a name on the Hugging Face hub and the commit there.
    digest
        A hash of its files.
    pooling
        How the vectors of a text's tokens become one.
    trusted
        False if the name comes from a state file that was opened without trust. It is not saved.
    """

    name: str
    revision: str = ""
    digest: str = ""
    pooling: str = ""
    trusted: bool = True


@state_type("lltk.Column")
@attrs.frozen
class Column:
    """One feature. Its cells are numbers, with NaN for a missing one.

    A boolean is 0 or 1, a date is days since 1970, and a category is an index into `categories`.
    `notation` is how the file wrote numbers or dates. It settles a later file that is ambiguous.
    `unit` is the unit, currency or percent sign of its numbers, which later files must keep. It is
    "" for bare numbers, and None if it is not known. `vector` names the table's column of vectors
    of which this is a coordinate, if it is one. If those are embedded texts, `model` embeds them.
    """

    name: str
    kind: Literal["number", "boolean", "date", "category"] = "number"
    categories: tuple[str, ...] = ()
    has_missing: bool = False
    notation: str = attrs.field(default="", eq=False)
    unit: str | None = attrs.field(default=None, eq=False)
    vector: str = ""
    model: TextModel | None = attrs.field(default=None, eq=False)


@state_type("lltk.Target")
@attrs.frozen
class Target:
    """The column to predict.

    `classes` holds the lesser and the greater value of a two-class target. Where the table
    spells them in words, `words` holds those, and the classes are 0 and 1. `levels` holds the
    classes of a target that has many. A label is then a word's position there, or a number itself.
    Two numbers that look like amounts, and not like codes, are classes only under a loss for
    classes, and `is_amount` says so. `notation` and `unit` are as in `Column`.
    """

    name: str
    classes: tuple[float, float] | None = None
    words: tuple[str, str] | None = None
    notation: str = attrs.field(default="", eq=False)
    unit: str | None = attrs.field(default=None, eq=False)
    levels: tuple[Level, ...] = ()
    is_amount: bool = False

    @property
    def word_levels(self) -> tuple[str, ...]:
        """The `levels`, if they are words."""
        return tuple(level for level in self.levels if isinstance(level, str))


@state_type("lltk.Schema")
@attrs.frozen
class Schema:
    """A table's features, its target, and the column or columns that name each row's task.

    Attributes
    ----------
    time, time_parts
        The column that gives each row's time, if there is one, and any several that it is made of.
    seasons
        Those that the user named, in periods, or None to infer them.
    date_format, zone, sum_by
        As `read_tasks` was given them. A dataframe's times may bring their own zone.
    layout
        Where the table has its tasks and periods. Unless that is in "rows", the task, the target
        or the time has a name that is no column's.
    weight, exposure
        The columns that give each row those, if any.
    """

    columns: tuple[Column, ...]
    target: Target
    task: str | tuple[str, ...] | None = None
    time: Column | None = None
    seasons: tuple[float, ...] | None = None
    time_parts: tuple[Column, ...] = ()
    date_format: str | None = attrs.field(default=None, eq=False)
    zone: str | None = None
    sum_by: str | None = None
    layout: Layout = "rows"
    weight: Column | None = None
    exposure: Column | None = None

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The names of the columns that give the time: none, one or several."""
        return tuple(part.name for part in self.time_parts or [self.time] if part)

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns of the task or, without any, of the time: those that find the header."""
        return self.time_columns if "series" in self.layout else self.task_columns

    @property
    def is_reshaped(self) -> bool:
        """Whether its rows are sums or cells of the table, and not the table's own rows."""
        return bool(self.sum_by) or self.layout.endswith("in columns")

    @property
    def task_columns(self) -> tuple[str, ...]:
        """The names of the task columns: none, one, or those of a key of several."""
        return (self.task,) if isinstance(self.task, str) else self.task or ()
