"""Columns of free text. A sentence model turns each into a column of vectors.

A text's first coordinate is no part of its embedding. It is a hash of the text, too small for any
learner to notice, by which a row is known again: embeddings differ slightly between machines.
"""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.foreign import TRUST_ADVICE
from lltk.core.hashing import hashed
from lltk.core.schemas import Column, Schema, TextModel
from lltk.tables.cells import RawColumn, VectorCells
from lltk.tables.sentences import DEFAULT_MODEL, SentenceModel, is_default

_HASH_SCALE = 2.0**-94  # takes 64 bits to below 10⁻⁹


def declare_text(raw: RawColumn, model: str, like: Schema | None) -> None:
    """Have a column read as text, by this model or else the state's or the default one."""
    if raw.role != "feature":
        raise raw.error("only a feature can be read as text.")
    if like is None and raw.expected is None:
        raw.expected = Column(raw.name, "category", model=TextModel(model or DEFAULT_MODEL))
    elif not (raw.expected and raw.expected.model):
        why = "the first table had no text here. Start again with a new state" if like else ""
        raise raw.error(f"{why or 'it is given two kinds'}.")
    elif model:
        first = raw.expected.model
        named = attrs.evolve(first, name=model, trusted=True)
        if model != first.name:
            named = attrs.evolve(named, revision="")
        raw.expected = attrs.evolve(raw.expected, model=named)


def embed_texts(raw: RawColumn) -> SentenceModel:
    """Replace a text column's cells by their vectors, and return the model. Empty is missing."""
    named = raw.expected.model if raw.expected else None
    assert named
    if not (named.trusted or is_default(named.name, named.revision)):
        raise raw.error(
            f"the state names the sentence model {named.name!r}, which is never fetched or run "
            f"unasked. {TRUST_ADVICE}."
        )
    model, cells = SentenceModel.open(named.name, named.revision, named.pooling), raw.text
    if not model.digest.startswith(named.digest):
        raise raw.error(
            f"{named.name} is not the sentence model that the state was made with. Give a folder "
            f"with that one, as in {raw.kind_option('text:FOLDER')}, or start a new state."
        )
    words = cells.words.to_list()
    hashes = np.array([hashed(word) for word in words], np.float64) * _HASH_SCALE
    vectors = np.column_stack([hashes, model.embed(words)])
    vectors[(cells.words == "").to_numpy()] = np.nan
    raw.cells = VectorCells(vectors[cells.codes, 0], vectors=vectors[cells.codes])
    raw.expected = raw.expected if named.digest else None  # a first table sets the vectors' size
    return model


def text_columns(raw: RawColumn, columns: list[Column], model: SentenceModel) -> list[Column]:
    """The schema's entries for a text's coordinates, which record the model."""
    raw.description = f"text, embedded by {model.name}" + "".join(
        raw.description.partition(",")[1:]
    )
    record = TextModel(model.name, model.revision, model.digest, model.pooling)
    return [attrs.evolve(column, model=record) for column in columns]


def likeness(
    X: Array, columns: Sequence[Column], models: Mapping[str, SentenceModel], wordings: list[str]
) -> dict[str, Array]:
    """How like each wording each row's texts are: their summed cosines. Without texts, nothing."""
    total = np.zeros((len(wordings), len(X)))
    for name, model in models.items():
        places = [j for j, column in enumerate(columns) if column.vector == name][1:]
        total += model.embed(wordings) @ np.nan_to_num(X[:, places]).T
    return dict(zip(wordings, total, strict=True)) if models else {}
