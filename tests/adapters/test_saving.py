"""State files that hold other libraries' models."""

import hashlib
import json
import pickle
import sys

import attrs
import numpy as np
import polars as pl
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import lltk
from lltk.state import archives
from lltk.state.vetting import doubts_about
from tests.adapters.streams import noisy

FIRST, SECOND = (noisy(12, classes=True, seed=seed, name=f"t{seed}") for seed in (1, 2))
PIPELINE = "[sklearn.preprocessing.StandardScaler,(sklearn.linear_model.RidgeClassifier:alpha=3)]"


def saved(learner, path, meta="learned-prior"):
    engine = lltk.Engine(meta, learner=learner, loss="logistic")
    engine.learn(FIRST)
    engine.save(path)
    return engine


def rewrite(path, change):
    """Change a state file's JSON, and give it a checksum that matches."""
    header, text, data = path.read_bytes()[:-32].split(b"\n", 2)
    change(document := json.loads(text))
    body = b"\n".join([header, json.dumps(document).encode(), data])
    path.write_bytes(body + hashlib.sha256(body).digest())


@pytest.mark.parametrize(
    ("learner", "trust"),
    [
        ("sklearn", False),
        (LogisticRegression(C=0.5), False),
        (f"sklearn:estimator={PIPELINE}", False),
        ("sklearn:estimator=sklearn.tree.ExtraTreeClassifier", True),
        ("river", True),
        ("river:model=(river.tree.HoeffdingTreeClassifier:grace_period=5)", True),
    ],
    ids=str,
)
def test_a_run_resumes_exactly_and_needs_trust_only_for_a_pickle(learner, trust, tmp_path):
    engine = saved(learner, path := tmp_path / "s.lltk")
    if trust:
        with pytest.raises(lltk.LltkError, match=r"could run code.*trust=True"):
            lltk.Engine.load(path)
    lltk.Engine.load(path, trust=trust).save(path)
    resumed = lltk.Engine.load(path, trust=trust)
    assert resumed.report().learner == engine.report().learner
    assert resumed.choices["learner"] == lltk.build("learner", learner)
    for task in (SECOND, FIRST):
        assert resumed.learn(task).predictions.tolist() == engine.learn(task).predictions.tolist()


def as_an_option(document, text):
    [learner] = [entry for entry in document["table"] if entry.get("name") == "sklearn"]
    learner["options"]["dict"]["estimator"] = text


def as_a_step(document, text):
    as_an_option(document, [text])


def as_a_candidate(document, text):
    [auto] = [entry for entry in document["table"] if entry.get("name") == "auto"]
    auto["options"]["dict"]["candidates"] = [["alone", f"sklearn:estimator={text}"]]


def as_a_choice(document, text):
    for entry in document["table"]:
        if entry.get("type") in ("lltk.Settings", "lltk.Model"):
            entry["fields"]["dict"]["learner"] = f"sklearn:estimator={text}"


@pytest.mark.parametrize("name", [as_an_option, as_a_step, as_a_candidate, as_a_choice])
def test_a_file_cannot_name_a_module_to_import(name, tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    saved("sklearn", path := tmp_path / "s.lltk", "auto:candidates=[alone]")
    rewrite(path, lambda document: name(document, "named_by_a_file.model"))
    with pytest.raises(lltk.LltkError, match=r"trust=True|not valid"):
        lltk.Engine.load(path)
    assert "named_by_a_file" not in sys.modules


def test_the_text_of_an_option_is_not_imported_again(tmp_path, monkeypatch):
    source = "from sklearn.linear_model import LogisticRegression\ntuned = LogisticRegression(C=9)"
    (tmp_path / "my_models.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    engine = saved("sklearn:estimator=my_models.tuned", path := tmp_path / "s.lltk")
    del sys.modules["my_models"]
    resumed = lltk.Engine.load(path)
    resumed.check_saveable()
    assert resumed.learn(SECOND).loss == engine.learn(SECOND).loss
    assert "my_models" not in sys.modules


def test_a_pickle_that_claims_to_be_safe_is_not_unpickled(tmp_path):
    saved("river", path := tmp_path / "s.lltk")
    rewrite(path, lambda document: document["archive"].update(pickled=[]))
    with pytest.raises(lltk.LltkError, match="cannot be loaded"):
        lltk.Engine.load(path)


def cached(folder):
    return make_pipeline(StandardScaler(), LogisticRegression(), memory=str(folder))


@pytest.mark.parametrize("vetted", [True, False], ids=["today", "as an earlier release saved it"])
def test_a_model_that_names_a_folder_needs_trust(vetted, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        if not vetted:
            patch.setattr(archives, "doubts_about", lambda models: set())
        engine = saved(cached(tmp_path / "cache"), path := tmp_path / "s.lltk", "alone")
    with pytest.raises(lltk.LltkError, match=r"Pipeline\(memory=.*trust=True"):
        lltk.Engine.load(path)
    assert lltk.Engine.load(path, trust=True).learn(SECOND).loss == engine.learn(SECOND).loss


@pytest.mark.parametrize(
    ("model", "doubt"),
    [
        (BaggingClassifier(cached("folder")), "Pipeline(memory=…)"),
        (
            np.array([{"held": (AgglomerativeClustering(memory="f"),)}]),
            "AgglomerativeClustering(memory=…)",
        ),
        (GridSearchCV(make_pipeline(LogisticRegression()), {"memory": ["f"]}), "GridSearchCV"),
        (CountVectorizer(input="filename", token_pattern=None), "CountVectorizer"),
        (FunctionTransformer(Pipeline, kw_args={"memory": "folder"}), "Pipeline"),
        (FunctionTransformer(StandardScaler().fit), "StandardScaler.fit"),
        (LogisticRegression(solver="some.module"), "LogisticRegression(solver=…)"),
        (make_pipeline(FunctionTransformer(np.log1p), LogisticRegression(solver="saga")), None),
    ],
)
def test_whatever_could_name_a_path_or_code_is_found(model, doubt):
    assert doubts_about([model]) == {doubt} - {None}


def test_only_saved_scikit_learn_models_need_the_extra(tmp_path, monkeypatch):
    saved("sklearn", path := tmp_path / "s.lltk", "alone")
    monkeypatch.setitem(sys.modules, "skops.io", None)
    for attempt in (lambda: lltk.Engine.load(path), lambda: saved("sklearn", path, "alone")):
        with pytest.raises(lltk.LltkError, match=r"lltk-lifelong\[models\]"):
            attempt()
    for meta in ("auto", "boosted-prior"):
        saved(None, path, meta)
        assert lltk.Engine.load(path).tasks == (FIRST.name,)


def test_an_engine_opened_without_trust_stays_so_when_pickled(tmp_path):
    saved("sklearn", path := tmp_path / "s.lltk", "alone")
    for trust in (True, False):
        assert pickle.loads(pickle.dumps(lltk.Engine.load(path, trust=trust))).trusted is trust


def test_a_model_gets_the_parameters_that_its_library_has_added_since(tmp_path):
    learner = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    expected = saved(learner, path := tmp_path / "s.lltk", "alone").learn(SECOND).loss
    engine = lltk.Engine.load(path)
    del engine.choices["learner"].estimator.model[-1].tol
    assert pickle.loads(pickle.dumps(engine)).learn(SECOND).loss == expected


def test_trust_must_be_explicit(tmp_path):
    saved("river", path := tmp_path / "s.lltk")
    with pytest.raises(lltk.LltkError, match="True or False"):
        lltk.Engine.load(path, trust="no")


def test_a_third_party_state_may_hold_a_model(tmp_path, monkeypatch):
    @attrs.frozen
    class Wrapping(lltk.BatchLearner):
        def fit(self, Z, y, offset, ctx):
            return Held(LogisticRegression().fit(np.vstack([Z, -Z]), np.r_[y, -y]))

        def predict(self, state, Z, offset, ctx):
            return state.model.decision_function(Z)

    @lltk.state_type("tests.Held", dump=lambda held: {"model": lltk.Foreign(held.model)})
    @attrs.frozen
    class Held:
        model: object

    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})
    engine = saved(lltk.register(Wrapping), path := tmp_path / "s.lltk")
    assert lltk.Engine.load(path).predict(FIRST).tolist() == engine.predict(FIRST).tolist()


def test_the_commands_take_trust(cli, tmp_path):
    table, state = tmp_path / "t.csv", tmp_path / "s.lltk"
    pl.DataFrame({"task": "a", "x": FIRST.X[:, 0], "y": FIRST.X[:, 1]}).write_csv(table)
    run = ["run", table, "--task", "task", "--target", "y", "--state", state, "--learner", "river"]
    assert "needs --trust" in cli(*run, "--meta", "learned-prior").err
    for command in (run, ["predict", state, table], ["explain", state]):
        refused = cli(*command)
        assert refused.status == 2
        assert "add --trust" in refused.err
        assert cli(*command, "--trust").status == 0


@pytest.mark.parametrize(("learner", "trust"), [("sklearn", False), ("river", True)])
def test_a_person_labels_over_many_sessions(learner, trust, tmp_path):
    table = tmp_path / "parts.csv"
    pl.DataFrame({"line": "a", "size": np.linspace(0, 1, 400), "ok": None}).write_csv(table)
    options = {"task": "line", "target": "ok", "epsilon": 0.2, "learner": learner, "trust": trust}
    for rounds in range(20):  # noqa: B007
        with lltk.LabellingSession(table, **options, batch=40) as session:
            if not session.run():
                break
            asked = pl.read_csv(session.requests)
            asked.with_columns(ok=pl.col("size") < 0.6).write_csv(session.requests)
    assert rounds > 0
    assert session.report().tasks[0].certified
