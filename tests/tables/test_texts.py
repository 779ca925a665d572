"""Columns of text. All but one test use a tiny model from a folder."""

import logging
import shutil
import sys

import huggingface_hub
import numpy as np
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
    chances = pl.read_csv(cli("predict", "s", "new.csv").out.encode())["prediction"]
    assert chances[0] > 0.8 > chances[2] > chances[1]

    shutil.move("model", "moved")
    write_model(tmp_path / "model", seed=1)
    assert "not the sentence model that the state" in cli(*command).err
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
    assert "Roughly" in cli(*command, *kind).out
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

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert "--kind COL=text:FOLDER" in refusal({"body": "text:nobody/nothing"})
    assert "needs tokenizer.json" in refusal({"body": f"text:{tmp_path}"})
    assert "only a feature" in refusal({"y": "text:model"})
    (tmp_path / "model" / "model.onnx").write_text("damaged")
    assert "does not run as a sentence model" in refusal({"body": "text:model"})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "lltk-lifelong[text]" in refusal({"body": "text"})
    assert "--kind body=text" in lltk.read_tasks(LONG, task="desk", target="y").notices[0]


def test_the_default_model_puts_like_sentences_together():
    try:
        model = SentenceModel.open(sentences.DEFAULT_MODEL)
    except lltk.LltkError:
        pytest.skip("The model hub cannot be reached.")
    asked, alike, other = model.embed(["refunds", "I want my money back", "Where is my parcel?"])
    assert asked @ alike > asked @ other + 0.2
