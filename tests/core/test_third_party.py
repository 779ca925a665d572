"""Components as other people write them: with other styles, and with slips."""

from __future__ import annotations

import runpy
from typing import TYPE_CHECKING, Annotated, Literal

import attrs
import numpy as np
import pytest

import lltk
from lltk.numerics import joined
from tests.streams import related_tasks
from tests.testing import sound

if TYPE_CHECKING:
    from decimal import Decimal


@pytest.fixture
def register():
    added = []
    yield lambda cls: added.append(lltk.register(cls))
    for cls in added:
        lltk.unregister(cls)


@attrs.frozen(eq=False)
class Postponed(sound.Ridge):
    exact: Decimal | None = None
    rate: float = 0.1
    steps: Annotated[int, "a count"] | None = None
    style: Literal["a", "b"] = "a"
    weights: np.ndarray = attrs.field(default=np.ones(2))


@pytest.mark.parametrize(
    ("option", "message"),
    [("rate=banana", "a number"), ("steps=1.5", "a whole number or none"), ("style=c", "'a' or")],
)
def test_annotations_that_are_text_are_checked(register, option, message):
    register(type("Heir", (Postponed,), {"__module__": "elsewhere"}))
    with pytest.raises(lltk.LltkError, match=f"must be {message}"):
        lltk.build("learner", f"heir:{option}")
    assert lltk.build("learner", "heir:rate=2,steps=none,style=b,exact=1").rate == 2


def test_components_without_their_own_equality_compare_by_options():
    assert Postponed(rate=1) != Postponed(rate=2)
    assert Postponed(weights=np.zeros(2)) != Postponed() == Postponed(weights=np.ones(2))
    assert str(Postponed(rate=2)) == "postponed:rate=2"


def misshapen(base, method, reshape):
    def wrong(self, *arguments):
        return reshape(getattr(base, method)(self, *arguments))

    return type("Odd", (base,), {method: wrong})


@pytest.mark.parametrize("reshape", [np.vstack, np.atleast_2d, np.mean])
@pytest.mark.parametrize("base", [sound.Descent, sound.Ridge])
def test_a_learners_scores_of_another_shape_are_refused(base, reshape):
    engine = lltk.Engine("alone", learner=misshapen(base, "predict", reshape))
    with pytest.raises(lltk.LltkError, match=r"odd returned scores of shape \(.*one number for"):
        engine.learn(related_tasks()[0])


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_a_column_of_offsets_is_refused(loss):
    class Column(sound.Separately):
        def learn(self, state, memory, task, ctx):
            return ctx.run(lambda X: (X, X[:, :1]), task.X, task.y)

    with pytest.raises(lltk.LltkError, match=r"offsets of shape \(20, 1\)"):
        lltk.Engine(Column, loss=loss).learn(related_tasks(classes=True)[0])


@pytest.mark.parametrize("saveable", [True, False])
@pytest.mark.parametrize("fact", [{1, 2}, [np.array([None])], {"f": len}])
def test_a_bound_whose_facts_no_file_can_hold_spoils_only_itself(
    register, fact, saveable, tmp_path
):
    def observe(self, task, step, ctx):
        return {"fact": fact}

    register(type("Hoarder", (sound.Worst,), {"observe": observe, "saveable": saveable}))
    register(sound.Worst)
    engine = lltk.Engine("alone")
    engine.run(related_tasks(2))
    engine.save(tmp_path / "state")
    bounds = {bound.name: bound for bound in lltk.Engine.load(tmp_path / "state").report().bounds}
    assert "The bound failed: hoarder cannot record its facts" in bounds["hoarder"].reason
    assert bounds["worst"].applies


def test_a_bound_that_is_asked_for_and_declared_unsaveable_records_anything():
    class Private(sound.Worst):
        saveable = False

        def observe(self, task, step, ctx):
            return {**super().observe(task, step, ctx), "names": {task.name}}

    assert lltk.Engine("alone", bounds=[Private]).run(related_tasks(2)).bounds[0].applies


KERNELS = """
import lltk

@lltk.kernel
def inner(x): return x + 1

@lltk.kernel
def outer(x): return 2 * inner(x)

result = outer(1)
"""


def test_a_damaged_cache_of_kernels_is_compiled_again(tmp_path, monkeypatch):
    (tmp_path / "loops.py").write_text(KERNELS)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def run():
        """The script's kernels are new objects each time, so all they share is the disk."""
        return runpy.run_path(str(tmp_path / "loops.py"))["result"]

    assert run() == 4
    for pattern, kept in (("*outer*.nbi", 0), ("*outer*.nbc", 100)):  # the index, and the code
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(damaged := file.read_bytes()[:kept])
        assert run() == 4
        assert file.read_bytes() != damaged


def test_batch_methods_that_are_written_for_periods_get_nothing_else():
    class ForPeriods(sound.Separately):
        def predict_batch(self, *arguments):
            raise AssertionError("There is no time column.")

        learn_batch = predict_batch

    tasks, engine, plain = related_tasks(3), lltk.Engine(ForPeriods), lltk.Engine(sound.Separately)
    assert engine.run(tasks).loss == plain.run(tasks).loss
    assert engine.predict(tasks[0]).tolist() == plain.predict(tasks[0]).tolist()


def test_a_batchs_fact_needs_an_item_for_each_visit():
    class Terse(sound.Rates):
        def learn_batch(self, *arguments):
            return attrs.evolve(super().learn_batch(*arguments), facts={"rate": 1.0})

    with pytest.raises(lltk.LltkError, match="'rate', without an item for each visit"):
        lltk.Engine(Terse, loss="poisson").learn(lltk.Task("a", [[1.0]], [2.0]))


def test_one_visit_without_variances_does_not_cost_the_others_theirs():
    both = joined([lltk.Forecast(np.zeros(1)), lltk.Forecast(np.zeros(2), np.ones(2))])
    np.testing.assert_array_equal(both.variances, [np.nan, 1, 1])


@pytest.mark.parametrize(("meta", "learner"), [(sound.Separately, "bayes"), ("alone", "oga")])
def test_weights_are_refused_by_a_component_that_would_ignore_them(meta, learner):
    engine = lltk.Engine(meta, learner=learner)
    with pytest.raises(lltk.UnmetNeed, match="cannot take weights"):
        engine.learn(lltk.Task("a", [[1.0]], [2.0], weight=[3]))
    assert not engine.tasks
