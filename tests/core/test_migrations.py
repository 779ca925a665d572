"""Old data becomes nodes, goes through the migrations, and only then becomes objects."""

import sys
import tracemalloc

import attrs
import numpy as np
import pytest

import lltk
from lltk import Node, migration
from lltk.core.nodes import MIGRATIONS
from lltk.core.state_types import BY_NAME
from lltk.state import files, upgrading
from lltk.state.files import read_state, write_state


@lltk.state_type("tests.Old")
@attrs.frozen(eq=False)
class Old:
    total: float
    inner: object = None


@lltk.state_type("tests.New")
@attrs.frozen(eq=False)
class New:
    double: float
    inner: object = None


@pytest.fixture
def reopened(tmp_path, monkeypatch):
    """Writes content in format 1, and opens it once `Old` has been deleted."""
    upgrading._import_migrations()
    before = dict(MIGRATIONS)

    def reopen(content):
        with monkeypatch.context() as patch:
            patch.setattr(files, "FORMAT", 1)
            write_state(tmp_path / "old", content)
        monkeypatch.delitem(BY_NAME, "tests.Old")
        return read_state(tmp_path / "old")

    MIGRATIONS.clear()
    yield reopen
    MIGRATIONS.clear()
    MIGRATIONS.update(before)


def doubled(node, root):
    return Node("tests.New", {"double": 2 * node["total"], "inner": node["inner"]})


def test_a_retired_type_is_replaced_everywhere_and_stays_shared(reopened):
    migration("tests.Old", to_format=2)(doubled)
    shared = Old(1.0)
    back = reopened({"a": Old(2.0, [shared]), "b": (shared,), "c": {3: shared}})
    assert (back["a"].double, back["b"][0].double) == (4.0, 2.0)
    assert back["a"].inner[0] is back["b"][0] is back["c"][3]


def test_a_parent_sees_raw_children_and_the_root_and_may_return_objects(reopened):
    @migration("tests.Old", to_format=2)
    def summed(node, root):
        if node["inner"] is None:
            return doubled(node, root)
        assert node["inner"].type == "tests.Old"
        return New(node["total"] + node["inner"]["total"] + root["extra"], node["inner"].build())

    leaf = Old(1.0)
    back = reopened({"top": Old(2.0, leaf), "leaf": leaf, "extra": 10})
    assert back["top"].double == 13.0
    assert back["top"].inner is back["leaf"]


def test_nodes_that_a_migration_makes_wait_for_the_next_format(reopened, monkeypatch):
    monkeypatch.setattr(upgrading, "FORMAT", 3)
    migration("tests.New", to_format=3)(lambda n, _: n.evolve(double=n["double"] + 1))
    migration("tests.New", to_format=2)(lambda n, _: n.evolve(double=-n["double"]))
    migration("tests.Old", to_format=2)(doubled)
    back = reopened({"made": Old(5.0), "kept": New(5.0)})
    assert (back["made"].double, back["kept"].double) == (11.0, -4.0)


def test_a_component_and_the_root_are_migrated_too(reopened):
    migration("learner:bayes", to_format=2)(lambda n, _: Node("learner:oga"))
    migration("lltk.Engine", to_format=2)(lambda n, _: n.without("a").evolve(b=n["a"]))
    assert reopened({"a": lltk.build("learner", "bayes")}) == {"b": lltk.build("learner", "oga")}


def test_a_type_without_a_class_or_a_migration_is_refused(reopened):
    with pytest.raises(lltk.LltkError, match=r"declares 'tests\.Old'"):
        reopened({"a": Old(1.0)})


def test_a_plugins_migrations_load_only_for_old_data(reopened, tmp_path, monkeypatch):
    (package := tmp_path / "migrating").mkdir()
    (package / "__init__.py").write_text(
        "import lltk\nclass Mine(type(lltk.build('meta', 'alone'))): name = 'mine'"
    )
    (package / "migrations.py").write_text(
        "from lltk.core.nodes import migration\n"
        "migration('tests.Old', to_format=2)(lambda node, _: node['total'])"
    )
    monkeypatch.syspath_prepend(tmp_path)
    mine = lltk.register(__import__("migrating").Mine)
    try:
        write_state(tmp_path / "new", {})
        read_state(tmp_path / "new")
        assert "migrating.migrations" not in sys.modules
        assert reopened({"a": Old(7.0)}) == {"a": 7.0}
    finally:
        lltk.unregister(mine)


def test_arrays_are_saved_and_loaded_without_a_copy(tmp_path):
    arrays = [np.ones((1000, 1000), order=order) for order in "CFCF"]
    size = sum(array.nbytes for array in arrays)
    lltk.build("meta", "alone")
    tracemalloc.start()
    try:
        write_state(tmp_path / "s", arrays)
        assert tracemalloc.get_traced_memory()[1] < 0.1 * size
        read_state(tmp_path / "s")
        assert tracemalloc.get_traced_memory()[1] < 1.1 * size
    finally:
        tracemalloc.stop()
