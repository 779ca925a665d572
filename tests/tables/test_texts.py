"""Columns of text. All but one test use a tiny model from a folder."""

import logging
import shutil
import sqlite3
import sys
from contextlib import closing

import huggingface_hub
import numpy as np
import onnx
import polars as pl
import pytest

import lltk
from lltk.core.hashing import feature_hashes, row_hashes
from lltk.tables import sentences
from lltk.tables.sentences import SentenceModel
from tests.labelling.people import answer_sheet, read_lines
from tests.tables.sentence_models import TOPICS, tickets, write_model

TEXTS, TOPIC = tickets(300)
TRUTH = {name: ["yes" if topic == name else "no" for topic in TOPIC] for name in TOPICS}
LONG = pl.DataFrame({"desk": ["a", "b", "c"] * 100, "body": TEXTS, "y": TRUTH["refunds"]})


@pytest.fixture(autouse=True)
def kind(tmp_path, monkeypatch):
    """Work in a folder with a model and a cache of its own. Gives the option that uses them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *parts: cache(*parts))

    def cache(*parts):
        tmp_path.joinpath(*parts).mkdir(parents=True, exist_ok=True)
        return tmp_path.joinpath(*parts)

    return "--kind", f"body=text:{write_model(tmp_path / 'model')}"


def test_a_text_is_embedded_once_and_alike_in_any_company(caplog):
    caplog.set_level(logging.INFO, "lltk")
    first = SentenceModel.open("model").embed(["my parcel", "refund please", "my parcel"])
    again = SentenceModel.open("model").embed(["help " * 300, "refund please"])
    assert np.linalg.norm(first, axis=1) == pytest.approx(1)
    assert (first[1] == again[1]).all()
    assert "Embedding 2 texts" in caplog.text
    assert "Embedding 1 texts" in caplog.text
    assert "1 text(s) are read only as far as" in caplog.text


def test_a_run_learns_from_text_and_its_state_holds_to_the_model(cli, kind, tmp_path):
    LONG.write_csv("t.csv")
    command = "run", "t.csv", "--task", "desk", "--target", "y", "--state", "s", "--meta", "pooled"
    assert "text, embedded by" in cli(*command, *kind).out
    pl.DataFrame({"desk": "a", "body": ["money back", "late parcel", None]}).write_csv("new.csv")
    assert "never fetched or run unasked" in cli("predict", "s", "new.csv").err
    assert "--trust" in cli(*command, "--kind", "body=text").err
    chances = pl.read_csv(cli("predict", "s", "new.csv", "--trust").out.encode())["prediction"]
    assert chances[0] > 0.8 > chances[2] > chances[1]

    shutil.move("model", "moved")
    write_model(tmp_path / "model", seed=1)
    assert "not the sentence model that the state" in cli(*command, "--trust").err
    assert cli(*command, "--kind", "body=text:moved").status == 0
    assert "had a text here" in cli(*command, "--kind", "body=category").err


def test_a_row_is_known_by_its_text_whatever_the_rounding():
    task = lltk.read_tasks(LONG, task="desk", target="y", kinds={"body": "text:model"})[0]
    X = task.X.copy()
    X[:, 1:] *= 1 + 1e-7
    elsewhere = lltk.Task("a", X, task.y, schema=task.schema)
    for hashes in (feature_hashes, row_hashes):
        assert hashes(task).tolist() == hashes(elsewhere).tolist()
        assert len(set(hashes(task))) == LONG.filter(desk="a")["body"].n_unique()


def test_a_person_reads_texts_and_the_wording_leads_to_the_yeses(cli, kind, tmp_path):
    texts = [TEXTS[0] + ' é, "so"\n=1', *TEXTS[1:]]
    pl.DataFrame({"body": texts} | dict.fromkeys(TOPICS)).write_csv("t.csv")
    sheet, command = tmp_path / "t.certify.requests.csv", ("certify", "t.csv", "--questions")
    command += (*kind, "--ask", "cells", "--epsilon", 0.1)
    assert "too early to tell" in cli(*command).out
    lines = read_lines(sheet)
    assert list(lines[0]) == ["request", "row", "body", *TOPICS]
    asked = [TRUTH[name][int(x["row"]) - 1] for x in lines for name in TOPICS if x[name] == ""]
    assert asked.count("yes") > len(asked) / 2

    answer_sheet(sheet, TRUTH)
    good = sheet.read_bytes()
    sheet.write_bytes(good.replace(b"parcel", b"packet"))
    assert "sort only whole rows" in cli(*command).err
    sheet.write_bytes(good)
    while (outcome := cli(*command)).status == 3:
        answer_sheet(sheet, TRUTH)
    assert "Certified 3 of 3" in outcome.out
    filled = pl.read_csv("t.filled.csv")
    assert filled["body"].to_list() == texts
    assert (filled["refunds"] == pl.Series(TRUTH["refunds"])).mean() >= 0.9


def test_each_lack_is_met_with_what_to_do(monkeypatch, tmp_path):
    def refusal(kinds):
        with pytest.raises(lltk.LltkError) as error:
            lltk.read_tasks(LONG, task="desk", target="y", kinds=kinds)
        return str(error.value)

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert "`kinds={'COL': 'text:FOLDER'}`" in refusal({"body": "text:nobody/nothing"})
    assert "needs tokenizer.json" in refusal({"body": f"text:{tmp_path}"})
    assert "only a feature" in refusal({"y": "text:model"})
    (tmp_path / "model" / "model.onnx").write_text("damaged")
    assert "does not run as a sentence model" in refusal({"body": "text:model"})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "lltk-lifelong[text]" in refusal({"body": "text"})
    assert "{'body': 'text'}" in lltk.read_tasks(LONG, task="desk", target="y").notices[0]


def test_the_default_model_puts_like_sentences_together():
    try:
        model = SentenceModel.open(sentences.DEFAULT_MODEL)
    except lltk.LltkError:
        pytest.skip("The model hub cannot be reached.")
    asked, alike, other = model.embed(["refunds", "I want my money back", "Where is my parcel?"])
    assert asked @ alike > asked @ other + 0.2


def test_weights_in_a_file_of_their_own_tell_models_apart(tmp_path):
    for seed in (1, 2):
        path = write_model(tmp_path / str(seed), seed) / "model.onnx"
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    one, other = (SentenceModel.open(name) for name in "12")
    assert one.network.read_bytes() == other.network.read_bytes()
    assert not np.allclose(one.embed(["refund"]), other.embed(["refund"]))


def test_a_model_s_own_pooling_is_used(tmp_path):
    first_word = SentenceModel.open("model").embed(["refund", "refund please"])[0]
    (tmp_path / "model" / "1_Pooling").mkdir()
    config = '{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}'
    (tmp_path / "model" / "1_Pooling" / "config.json").write_text(config)
    assert SentenceModel.open("model").embed(["refund please"])[0] == pytest.approx(first_word)


def test_a_state_holds_to_its_commit_on_the_hub(tmp_path, monkeypatch):
    (tmp_path / "hub").mkdir()
    commits = [write_model(tmp_path / "hub" / "old")]

    def cached(name, file, revision):
        path = (tmp_path / "hub" / revision if revision else commits[-1]) / file
        return str(path) if path.exists() else object()

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    first = lltk.read_tasks(LONG, task="desk", target="y", kinds={"body": "text:some/model"})
    commits.append(write_model(tmp_path / "hub" / "new", seed=1))
    assert (lltk.read_tasks(LONG, like=first.schema)[0].X == first[0].X).all()


def test_the_cache_is_private_and_its_damage_changes_nothing(tmp_path, caplog):
    vectors = SentenceModel.open("model").embed(["refund"])
    [path] = tmp_path.glob("lltk/embeddings/*/*")
    assert not path.stat().st_mode & 0o077
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE vectors SET vector = x'01020304'")
    assert (SentenceModel.open("model").embed(["refund"]) == vectors).all()
    path.write_bytes(b"damaged" * 1000)
    assert (SentenceModel.open("model").embed(["refund"]) == vectors).all()
    assert "not cached" in caplog.text
