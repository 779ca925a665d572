"""A pickled engine opens in any later version, wherever its classes have moved."""

import gzip
import json
import pickle
import subprocess
import sys
from importlib import import_module
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import pytest
from sklearn.linear_model import Ridge

import lltk
from tests.streams import read_shops, shop_table

FOLDER = Path(__file__).with_name("fixtures") / "pickles-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
SHOPS = shop_table(4, 12)
ROWS = SHOPS.drop("sales")[:3]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def released(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {"estimator"}))
def test_a_pickle_of_the_first_release_serves_and_goes_on_learning(name):
    engine = pickle.loads(pickle.dumps(released(name)))
    assert engine.predict("s0", ROWS.drop("shop")) == pytest.approx(EXPECTED[name]["served"])
    table = SHOPS.with_columns(sales=SHOPS["price"] < 10) if "classes" in name else SHOPS
    result = engine.learn(read_shops(table[36:], like=engine.schema)[0])
    assert result.predictions[-3:] == pytest.approx(EXPECTED[name]["resumed"])


def test_an_estimator_of_the_first_release_predicts():
    assert released("estimator").predict(ROWS) == pytest.approx(EXPECTED["estimator"]["served"])


def test_a_fresh_process_opens_one_with_pickle_alone():
    program = "import gzip, pickle, sys; print(pickle.load(gzip.open(sys.argv[1])).tasks)"
    command = [sys.executable, "-c", program, FOLDER / "default.pickle.gz"]
    assert subprocess.check_output(command, text=True).strip() == "('s0', 's1', 's2')"


def test_every_old_name_has_a_successor():
    released("default")
    listed = json.loads((files("lltk.state") / "first_release.json").read_text())
    for module, names in listed.items():
        assert all(callable(getattr(import_module(module), name)) for name in names)


def test_a_new_pickle_names_no_class_of_ours_but_the_engine():
    engine = lltk.Engine(learner=Ridge())
    engine.run(read_shops(SHOPS))
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    copy = Recorder(BytesIO(pickle.dumps(engine))).load()
    assert {pair for pair in named if pair[0].startswith("lltk")} == {("lltk.engine", "Engine")}
    rows = ROWS.drop("shop")
    assert copy.predict("s1", rows).tolist() == engine.predict("s1", rows).tolist()
