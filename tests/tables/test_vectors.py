"""Columns of vectors, such as embeddings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lltk

RNG = np.random.default_rng(0)
VECTORS = (RNG.normal(size=(24, 5)) * [5, 1, 1, 0.1, 0.01]).astype(np.float32)
PLAIN = {"task": list("abc") * 8, "price": RNG.normal(size=24), "y": VECTORS[:, 0] + 1.0}


def frame(vectors=VECTORS):
    return pl.DataFrame({**PLAIN, "emb": vectors})


def read(source, **options):
    return lltk.read_tasks(source, task="task", target="y", **options)


def taught(source):
    engine = lltk.Engine("alone")
    engine.run(read(source))
    return engine


@pytest.mark.parametrize("form", ["array", "list", "parquet", "pandas arrays", "pandas lists"])
def test_every_form_gives_the_same_exact_numbers(form, tmp_path):
    frame().write_parquet(tmp_path / "t.parquet")
    source = {
        "array": frame(),
        "list": frame(VECTORS.tolist()),
        "parquet": tmp_path / "t.parquet",
        "pandas arrays": pd.DataFrame({**PLAIN, "emb": list(VECTORS)}),
        "pandas lists": pd.DataFrame({**PLAIN, "emb": VECTORS.tolist()}),
    }[form]
    table = read(source)
    assert [c.name for c in table.schema.columns] == ["price", *(f"emb[{j}]" for j in range(5))]
    assert table[0].X[:, 1:].tolist() == VECTORS[::3].tolist()
    assert str(table.readings[-1]) == "emb (feature): vector of 5 numbers"


def test_a_vector_is_scaled_as_a_block():
    engine = taught(frame())
    *_, ctx = engine.inspect()
    scaled = ctx.standard(engine.encode(frame()))[0][:, 2:7]
    centred = VECTORS - VECTORS.mean(axis=0)
    assert scaled == pytest.approx(centred / np.sqrt(np.mean(centred**2)), abs=1e-5)


@pytest.mark.parametrize("library", [pl, pd])
def test_a_missing_vector_has_one_flag(library):
    cells = [None, [], *VECTORS[2:].tolist()]
    engine = taught(library.DataFrame({**PLAIN, "emb": cells}))
    assert [name for name in engine.inspect()[2].columns if "missing" in name] == ["emb is missing"]
    assert np.isfinite(engine.predict("a", library.DataFrame({"price": [1], "emb": [None]}))).all()


def test_a_saved_engine_reads_later_vectors_and_refuses_other_sizes(tmp_path):
    taught(frame()).save(tmp_path / "s")
    engine = lltk.Engine.load(tmp_path / "s")
    assert engine.read_tasks(frame()).schema == engine.schema
    assert engine.predict_table(frame()).equals(taught(frame()).predict_table(frame()))
    with pytest.raises(lltk.LltkError, match="vectors of 4 numbers, but the first table had vec"):
        engine.predict_table(frame(VECTORS[:, :4]))
    with pytest.raises(lltk.LltkError, match="single values, but the first table had vectors"):
        engine.predict_table(frame(VECTORS[:, 0]))
    with pytest.raises(lltk.LltkError, match="vectors of 5 numbers before, and now of 10"):
        engine.learn(lltk.Task("d", frame(np.tile(VECTORS, 2)).drop("task", "y"), PLAIN["y"]))


def test_ragged_and_oversized_vectors_are_refused():
    with pytest.raises(lltk.LltkError, match=r"row 24, column 'emb': the vector has 2 numbers"):
        read(frame([*VECTORS[:-1].tolist(), [1.0, 2.0]]))
    with pytest.raises(lltk.LltkError, match=r"6,001 features. The limit is 5,000"):
        read(frame(np.ones((24, 6000))))
