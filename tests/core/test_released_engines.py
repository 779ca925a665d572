"""Engines and estimators that a release saved or pickled open whole, serve, and go on learning."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import lltk
from lltk.state.upgrading import FORMAT
from tests.core.released_engines import CASES, ESTIMATORS, EXAMPLES, estimator_rows, promises

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = {
    f"{listing.parent.name}/{name}": seen
    for listing in sorted(FIXTURES.glob("*/engines.json"))
    for name, seen in json.loads(listing.read_text()).items()
}
AS_WELL = 1.05  # the most that today's code may raise the loss of a default model
MOVED = 0.05  # how far a migration may move predictions, as a share of their spread

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads(gzip.decompress((FIXTURES / f"{name}.pickle.gz").read_bytes()))


@pytest.mark.parametrize("name", [name for name in EXPECTED if Path(name).name in CASES])
def test_an_engine_serves_and_goes_on_learning(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    case, expected = CASES[Path(name).name], EXPECTED[name]
    if case.pickled:
        engine = pickle.loads(pickle.dumps(unpickled(name)))
    else:
        lltk.Engine.load(FIXTURES / f"{name}.lltk", trust=case.trust).save(tmp_path / "again")
        engine = lltk.Engine.load(tmp_path / "again", trust=case.trust)
    report = engine.report()
    assert (list(engine.tasks), report.labels) == (expected["tasks"], expected["labels"])
    assert report.loss == pytest.approx(expected["loss"])

    served, labels = case.served(engine)
    assert np.sqrt(np.mean((served - expected["served"]) ** 2)) <= MOVED * np.std(served)
    if name.startswith(f"format-{FORMAT}"):
        found = [*served, *promises(engine, case)]
        assert found == pytest.approx([*expected["served"], *expected["promises"]])
    resumed = engine.run(case.tasks(engine, early=False)).loss
    if case.exact:
        assert [*served, resumed] == pytest.approx([*expected["served"], expected["resumed"]])
    now, then = (np.mean((np.array(p) - labels) ** 2) for p in (served, expected["served"]))
    assert now <= AS_WELL * then
    assert resumed <= AS_WELL * expected["resumed"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if Path(name).name in ESTIMATORS])
def test_an_estimator_predicts_and_can_be_fitted_again(name):
    from sklearn.base import clone

    estimator, least = unpickled(name), EXPECTED[name]["score"] / AS_WELL
    early, later = (estimator_rows(Path(name).name, early) for early in (True, False))
    if name.startswith(f"format-{FORMAT}"):
        assert estimator.score(*later) == pytest.approx(EXPECTED[name]["score"])
    assert estimator.score(*later) >= least
    assert estimator.partial_fit(*later).score(*later) >= least
    assert clone(estimator).fit(*early).engine_.tasks == estimator.engine_.tasks
