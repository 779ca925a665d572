"""Normalise the text of cells, and recognise missing values and booleans."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.names import LOCAL_BOOLEANS
from lltk.tables.table import Indices, Mask

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "<na>", "null", "(null)", "\\n"),
    *("none", "nil", "missing", "(blank)", "-", "--", "---", "–", "—", ".", "..", "?"),
    *(":", "...", "…"),  # as statistical offices write
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"),
    *("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#error!"),
    *("#getting_data", "#python!", "#timeout!", "#external!", "#wert!", "#bezug!", "#zahl!"),
)
_BOOLEANS = (
    *(("no", "yes"), ("false", "true"), ("0", "1"), ("n", "y"), ("f", "t")),
    *LOCAL_BOOLEANS,
)
_QUOTED = 60  # the most characters that a message quotes
_EDGE = r"[\s\x00\u200b\ufeff]+"


def clean_text(cells: pl.Series) -> pl.Series:
    """Each cell as NFC text, without padding or a spreadsheet's guard, and "" if it is null."""
    text = _filled_text(cells)
    if not text.str.contains(r"[^ -~]|^[ =']| $").any():  # plain ASCII, with nothing to take off
        return text
    text = text.str.replace_all(f"^{_EDGE}|{_EDGE}$", "")
    text = text.str.replace(r"""^="(.*)"$|^'([=+\-@].*)$""", "${1}${2}")  # guards for spreadsheets
    return text.str.normalize("NFC")


def canonical_text(words: pl.Series) -> pl.Series:
    """Spell cleaned words alike, whichever format they came from: 7 and not 7.0."""
    if not words.str.contains(r"[\xa0\u202f:]|[.,]0").any():
        return words
    text = words.str.replace_all(r"[\xa0\u202f]", " ")
    text = text.str.replace(r"^(0|-?[1-9][0-9]*)(\.0+|,00?)$", "${1}")
    text = text.str.replace(r"(?-u)^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.0+)?$", "${1} ${2}")
    return text.str.strip_suffix(" 00:00:00")


def as_text(cells: pl.Series) -> pl.Series:
    """Cells spelt alike, whichever format they came from, with null for an empty one."""
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    return canonical_text(clean_text(cells)).replace("", None)


def name_key(name: str) -> str:
    """The key by which names are compared, which ignores letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def is_missing(words: pl.Series) -> Mask:
    """Which words stand for a missing value."""
    return _among(words, MISSING)


def parse_booleans(words: pl.Series) -> Array:
    """1 for each word that means yes, 0 for no, and NaN for any other."""
    noes, yeses = zip(*_BOOLEANS, strict=True)
    return np.select([_among(words, noes), _among(words, yeses)], [0.0, 1.0], np.nan)


def are_no_and_yes(pair: Sequence[str]) -> bool:
    """Whether two words mean no and yes, in that order."""
    return np.array_equal(parse_booleans(pl.Series(pair)), [0, 1])


def distinct(cells: pl.Series) -> tuple[pl.Series, Indices]:
    """The distinct texts in order of first appearance, and each cell's index among them."""
    keys = cells if cells.dtype.is_integer() and not cells.has_nulls() else _filled_text(cells)
    starts = np.ones(len(keys), bool)  # a run of equal cells is looked up once
    starts[1:] = (keys[1:] != keys[:-1]).to_numpy()
    runs = keys.filter(starts).to_frame("key").with_row_index()
    firsts = runs.select(pl.col("index").first().over("key")).to_series().to_numpy()
    are_first = firsts == np.arange(len(firsts), dtype=np.uint32)
    codes = (np.cumsum(are_first, dtype=np.uint32) - 1)[firsts]
    words = runs["key"].filter(are_first).cast(pl.String).alias(cells.name)
    return words, codes[np.cumsum(starts, dtype=np.uint32) - 1]


def _filled_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return text.fill_null("") if text.has_nulls() else text


def quoted(text: str) -> str:
    """A user's text for a message: short, and with control characters spelt out."""
    return repr(text if len(text) <= _QUOTED else text[: _QUOTED - 3] + "…")


def lookalike_keys(names: pl.Series) -> pl.Series:
    """The names without their letter case, spacing and any final full stop."""
    return names.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|\.$", "")


def lookalikes(names: pl.Series) -> tuple[str, str] | None:
    """The first two names that differ only in letter case, spacing or a final full stop."""
    keys = lookalike_keys(names)
    if keys.equals(names) or not len(repeats := (~keys.is_first_distinct()).arg_true()):
        return None
    return names.filter(keys == keys[repeats[0]])[0], names[repeats[0]]


def boolean_words(words: pl.Series) -> tuple[str, str] | None:
    """How a column spells no and yes, if all its words but missing ones are one or the other."""
    words = words.filter(~is_missing(words))
    values = parse_booleans(words)
    if not len(words) or np.isnan(values).any():
        return None
    spelt = {value: words[int(np.argmax(values == value))] for value in np.unique(values).tolist()}
    if len(spelt) == 2:
        return spelt[0], spelt[1]
    if len(words[0]) == 1 and words[0].isalpha():  # a lone F is as likely to be female
        return None
    return next(pair for pair in _BOOLEANS if words[0].lower() in pair)


def _among(words: pl.Series, spellings: tuple[str, ...]) -> Mask:
    """Which words have one of these spellings, in any letter case."""
    return words.str.contains(f"(?i)^(?:{'|'.join(map(re.escape, spellings))})$").to_numpy()
