"""A pickled engine opens in any later version, wherever its classes have moved."""

import gzip
import json
import pickle
import subprocess
import sys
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


def near(predictions):
    """They all hold `auto`, whose blend may have changed since."""
    return pytest.approx(predictions, rel=1e-3, abs=5e-3)


def released(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {"estimator"}))
def test_a_pickle_of_the_first_release_serves_and_goes_on_learning(name):
    engine = pickle.loads(pickle.dumps(released(name)))
    assert engine.predict("s0", ROWS.drop("shop")) == near(EXPECTED[name]["served"])
    table = SHOPS.with_columns(sales=SHOPS["price"] < 10) if "classes" in name else SHOPS
    result = engine.learn(read_shops(table[36:], like=engine.schema)[0])
    assert result.predictions[-3:] == near(EXPECTED[name]["resumed"])


def test_an_estimator_of_the_first_release_predicts():
    assert released("estimator").predict(ROWS) == near(EXPECTED["estimator"]["served"])


def test_a_fresh_process_opens_one_with_pickle_alone():
    program = "import gzip, pickle, sys; print(pickle.load(gzip.open(sys.argv[1])).tasks)"
    command = [sys.executable, "-c", program, FOLDER / "default.pickle.gz"]
    assert subprocess.check_output(command, text=True).strip() == "('s0', 's1', 's2')"


RETIRED = """
import gzip, pickle, sys, attrs, lltk
from lltk.core.nodes import MIGRATIONS, migration
from lltk.core.state_types import BY_NAME
from lltk.registry.lookup import plugins
from lltk.state import old_pickles

plugins()
for module, names in old_pickles._old_names().items():
    for name, saved in names.items():
        if saved == "lltk.Column" and module in sys.modules:
            vars(sys.modules[module]).pop(name, None)
        if saved == "lltk.Settings":  # a class of that name, with other fields
            changed = attrs.make_class(name, [], slots=True)
            BY_NAME[saved] = attrs.evolve(BY_NAME[saved], cls=changed)
del BY_NAME["lltk.Column"]

@migration("lltk.Engine", to_format=2)
def show(node, root):
    found = []
    walk = old_pickles.Walk(lambda node: (found.append(node), walk(node.fields)))
    walk(root)
    print(root["settings"]["seed"], *sorted({n["name"] for n in found if n.type == "lltk.Column"}))
    sys.exit()

MIGRATIONS[2, "lltk.Engine"].reverse()
pickle.load(gzip.open(sys.argv[1]))
"""


def test_an_old_pickle_needs_none_of_its_classes():
    command = [sys.executable, "-c", RETIRED, FOLDER / "default.pickle.gz"]
    shown = subprocess.check_output(command, text=True).split()
    assert shown == ["0", *sorted(ROWS.drop("shop").columns)]


def test_a_pickle_of_a_later_version_is_refused():
    pickled = lltk.Engine().__getstate__() | {"format": 99}
    with pytest.raises(lltk.LltkError, match="format 99, newer"):
        lltk.Engine().__setstate__(pickled)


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
