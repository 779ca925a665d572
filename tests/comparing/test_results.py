import numpy as np
import polars as pl
import pytest

import lltk
from lltk.comparing.sweeps import swept
from lltk.datasets.simulation import simulate

TASKS = simulate(tasks=12, rows=8).tasks


@pytest.fixture(scope="module")
def comparison():
    sweeps = {"learners": "oga:step_size={0.1,0.5}", "ground": "linear:radius={0.1,2}"}
    return lltk.compare(TASKS, "pooled", seeds=2, **sweeps)


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        ("a:x={1, 2},y={3,4}", ["a:x=1,y=3", "a:x=1,y=4", "a:x=2,y=3", "a:x=2,y=4"]),
        ("a:x={[1,2],(b:y=1,z=2)}", ["a:x=[1,2]", "a:x=(b:y=1,z=2)"]),
        ("a:x=(b:y={1,2})", ["a:x=(b:y=1)", "a:x=(b:y=2)"]),
    ],
)
def test_a_sweep_stands_for_every_combination(text, texts):
    assert swept(text) == texts


@pytest.mark.parametrize("text", ["a:x={}", "a:x={1,2", "a:x=1}"])
def test_a_broken_sweep_is_refused(text):
    with pytest.raises(lltk.LltkError, match="values in braces"):
        lltk.compare(TASKS, text)


def test_each_ground_class_has_its_own_baseline(comparison):
    assert len(comparison.ranking) == 8
    for ground in ("linear:radius=0.1", "linear:radius=2"):
        by_itself = lltk.compare(TASKS, "pooled", "oga:step_size=0.5", ground=ground, seeds=2)
        assert all(standing in comparison.ranking for standing in by_itself.ranking)
    assert "linear:radius=0.1" in repr(comparison)


def test_the_frame_holds_the_runs_behind_the_ranking(comparison, tmp_path):
    frame, best = comparison.frame(), comparison.ranking[0]
    assert len(frame) == 8 * 2 * len(TASKS)
    run = frame.filter(meta=best.meta, learner=best.learner, ground=best.ground, seed=1)
    assert run["loss"].mean() == pytest.approx(best.seed_losses[1])
    by_name = {task.name: task for task in TASKS}
    engine = lltk.Engine(best.meta, learner=best.learner, ground=best.ground, seed=1)
    visits = engine.run(by_name[name] for name in run["task"]).visits
    assert run["loss"].to_list() == pytest.approx([visit.loss for visit in visits])
    assert run["scored"].to_list() == [visit.scored for visit in visits]
    comparison.write_csv(tmp_path / "runs.csv")
    assert pl.read_csv(tmp_path / "runs.csv", schema=frame.schema).equals(frame)


def test_a_curve_is_the_moving_mean_of_the_frame_and_its_band_the_standard_error(comparison):
    [ax], best = comparison.curves(window=3).axes, comparison.ranking[0]
    runs = comparison.frame().filter(meta=best.meta, learner=best.learner, ground=best.ground)
    last = runs.filter(pl.col("position") > 9).group_by("seed").agg(pl.mean("loss"))["loss"]
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([12, last.mean()])
    outline = ax.collections[0].get_paths()[0].vertices
    assert np.ptp(outline[outline[:, 0] == 12, 1]) == pytest.approx(2 * last.std() / 2**0.5)


def test_with_no_finished_pair_the_frame_is_empty():
    comparison = lltk.compare(TASKS, "pooled", "logistic", seeds=1)
    assert comparison.frame().shape == (0, 8)
    with pytest.raises(lltk.LltkError, match="No pair finished"):
        comparison.curves()
