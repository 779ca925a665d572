"""Shared trees: the booster, the sample, and their part in the default model."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.numerics import Binned, Objective, Rows, Sample, boost
from lltk_prior.trees.heads import fit_heads


def stream(kind="number", tasks=50, rows=25, product=2.0, seed=0):
    """Tasks with their own levels, whose score is a product of two columns."""
    rng, made = np.random.default_rng(seed), []
    for name in range(tasks):
        X = rng.uniform(-1, 1, (rows, 3))
        score = product * np.sign(X[:, 0] * X[:, 1]) + X[:, 2] + rng.normal(0, 0.3)
        y = {
            "number": score + rng.normal(0, 0.3, rows),
            "class": np.sign(score + rng.logistic(size=rows)),
            "count": rng.poisson(np.exp(score / 2)),
        }[kind]
        made.append(lltk.Task(f"{seed} {name}", X, y))
    return made


def test_a_tree_scores_raw_rows_as_it_scored_their_bins():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(900), rng.normal(size=900), rng.random(900) < 0.1])
    y, scores = np.sin(3 * X[:, 1]) + 2 * X[:, 2], np.zeros(900)
    slopes, fitted = np.column_stack([y, np.ones(900)]), np.arange(900) % 5 > 0
    tree = Binned.of(X).tree(slopes, fitted, np.ones(2, bool), 1.0, scores, 15)
    assert (tree.scores(X) == scores).all()
    assert np.mean((y - scores)[~fitted] ** 2) < 0.15 * y.var()


def test_scores_out_of_fold_do_not_fit_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 4)), rng.normal(size=600)
    rows = Rows(X.repeat(3, 0), y.repeat(3), np.ones(1800), np.zeros(1800), np.zeros(1800, int))
    for own in (Rows(*(part[::3].copy() for part in rows)), rows):  # copies test nothing
        objective = Objective("real", own.y, own.weight)
        assert boost(Binned.of(own.X), objective, own.offset, own.groups()).saved < 0.02


def test_a_head_is_left_out_of_its_own_row():
    rng, tasks = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    f, levels, noise = rng.normal(size=1200), rng.normal(size=300), rng.normal(size=1200)
    objective = Objective("real", f + levels[tasks] + noise, np.ones(1200))
    heads, apart = fit_heads(f, np.zeros(1200), tasks, objective)
    assert (heads.variances[0], heads.noise) == pytest.approx((1, 1), rel=0.25)
    assert abs(np.corrcoef(apart, noise)[0, 1]) < 0.07
    assert np.corrcoef(apart, levels[tasks])[0, 1] > 0.8


def test_the_sample_is_uniform_however_the_rows_are_cut():
    def sampled(size):
        sample = Sample(500)
        for y in np.arange(5000.0).reshape(-1, size):
            sample = sample.updated(Rows.of(lltk.Batch.of_visit("", np.ones((size, 1)), y)))
        return sample.taken().y

    assert (sampled(10) == sampled(5000)).all()
    assert np.histogram(sampled(10), 5)[0] == pytest.approx([100] * 5, abs=30)


@pytest.mark.parametrize(
    ("kind", "loss", "share"),
    [("number", "square", 0.2), ("class", "logistic", 0.75), ("count", "poisson", 0.6)],
)
def test_the_default_finds_an_interaction_in_unseen_tasks(kind, loss, share):
    unseen = stream(kind, tasks=1, rows=500, seed=1)[0]

    def error(meta):
        engine = lltk.Engine(meta, loss=loss, baselines=False)
        engine.run(stream(kind))
        y = (unseen.y + 1) / 2 if kind == "class" else unseen.y
        return np.mean((engine.predict("new", unseen.X) - y) ** 2)

    assert error("auto") < share * error("learned-prior")


def test_the_trees_are_explained_and_are_the_pooled_rival():
    rng = np.random.default_rng(0)
    X, shop = rng.uniform([10, 0, 0], [20, 1, 1], (1500, 3)), np.arange(1500) // 30
    levels = rng.normal(0, 0.3, 50)
    y = 6 * (X[:, 0] > 16) * X[:, 1] + levels[shop] + rng.normal(0, 0.2, 1500)
    frame = pl.DataFrame(X, schema=["price", "share", "noise"]).with_columns(shop=shop, y=y)
    engine, table = lltk.Engine(), lltk.read_tasks(frame, task="shop", target="y")
    report, curves = engine.run(table), engine.explain().curves
    assert list(curves) == ["price", "share", "noise"]
    assert curves["noise"].importance < 0.1 * curves["price"].importance
    values, effects = curves["price"].values, curves["price"].effects
    assert np.interp([12, 15, 17, 19], values, effects) == pytest.approx(
        [-1.2, -1.2, 1.8, 1.8], abs=0.5
    )
    shown = engine.task_effects().filter(column="(level)")
    assert np.corrcoef(shown["estimate"], levels)[0, 1] > 0.95
    linear = lltk.Engine("pooled", baselines=False).run(table).visits
    rival = np.mean([visit.baselines["pooled"] for visit in report.visits[-10:]])
    assert rival < 0.5 * np.mean([visit.loss for visit in linear[-10:]])


def test_trees_rest_on_straight_lines():
    engine = lltk.Engine(baselines=False)
    engine.run(stream(product=0.0))
    assert engine.explain().weights["shared-trees"] == 0


def test_the_fit_at_the_end_of_a_run_changes_no_later_learning():
    tasks, whole, parted = stream(), lltk.Engine(), lltk.Engine()
    expected = [visit.loss for visit in whole.run(tasks).visits[35:]]
    parted.run(tasks[:35])
    assert [visit.loss for visit in parted.run(tasks[35:]).visits] == expected
    assert (whole.predict("0 3", tasks[0].X) == parted.predict("0 3", tasks[0].X)).all()


def test_a_visit_without_labels_takes_nothing_from_the_last_fit():
    tasks, whole, parted = stream(), lltk.Engine(), lltk.Engine()
    blank, back = (lltk.Task("0 33", tasks[0].X, y) for y in (np.full(25, np.nan), tasks[0].y))
    expected = whole.run([*tasks[:35], blank, back]).visits[-1].loss
    parted.run(tasks[:35])
    parted.learn(blank)
    assert parted.learn(back).loss == expected


def last_fit(tasks):
    engine = lltk.Engine("shared-trees", baselines=False)
    engine.run(tasks)
    return engine


def test_new_tasks_inherit_less_of_the_level_of_a_task_with_like_columns(monkeypatch):
    rng, tasks = np.random.default_rng(0), []
    for name in range(60):  # the last column is a task's own, and says nothing of its level
        X = np.column_stack([rng.uniform(-1, 1, (40, 2)), np.full(40, rng.normal())])
        y = np.sign(X[:, 0] * X[:, 1]) + rng.normal(0, 1.5) + rng.normal(0, 0.2, 40)
        tasks.append(lltk.Task(str(name), X, y))

    def spread():
        engine = last_fit(tasks[:40])
        return np.var([engine.predict("new", task.X).mean() for task in tasks[40:]])

    refined = spread()
    monkeypatch.setattr("lltk_prior.trees.refining._APART_SHARE", 0.0)
    assert refined < 0.6 * spread()


def test_large_tasks_get_effects_that_a_level_and_a_slope_cannot_express():
    rng, tasks, unseen = np.random.default_rng(0), [], []
    for name, level in enumerate(np.linspace(-3, 3, 30)):  # the level decides which column acts
        X = rng.uniform(-1, 1, (120, 3))
        y = level + np.sign(X[:, 0] * X[:, 1]) + np.sign(level) * X[:, 2] + rng.normal(0, 0.1, 120)
        tasks.append(lltk.Task(str(name), X[:80], y[:80]))
        unseen.append(lltk.Task(str(name), X[80:], y[80:]))
    engine = last_fit(tasks)
    errors = [engine.predict(task.name, task.X) - task.y for task in unseen]
    assert np.mean(np.square(errors)) < 0.5 * np.var(X[:, 2])


def test_trees_learn_the_effects_of_ids_that_first_came_in_one_large_task():
    rng = np.random.default_rng(0)
    x, ids = rng.uniform(-1, 1, (2, 3000)), rng.integers(60, size=3000)
    y = 3 * rng.normal(size=60)[ids] + np.sign(x[0] * x[1]) + rng.normal(0, 0.3, 3000)
    shop = np.maximum(np.arange(3000) - 2000, 0) // 50
    frame = pl.DataFrame({"shop": shop, "a": x[0], "b": x[1], "item": [f"i{k}" for k in ids]})
    frame, unseen, engine = frame.with_columns(y=y), np.arange(3000) % 5 == 0, lltk.Engine()
    engine.run(lltk.read_tasks(frame.filter(~unseen), task="shop", target="y"))
    made = engine.predict_table(frame.filter(unseen).drop("y"))["prediction"]
    assert np.mean(np.square(made.to_numpy() - y[unseen])) < 0.5  # straight lines leave 1.1


def test_boosting_survives_counts_that_are_thousands_of_times_their_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    y = rng.poisson(np.where(X[:, 0] > 0.985, 20_000, 0.5)).astype(float)
    objective, start = Objective("count", y, np.ones(2000)), np.zeros(2000)
    assert boost(Binned.of(X), objective, start, np.arange(2000)).saved > 0.8


def test_the_default_finds_an_interaction_in_a_wide_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 25, 100))
    y = 4.0 * (X[..., 0] > 0) * (X[..., 1] > 0) + rng.normal(0, 0.2, (70, 25))
    tasks = [lltk.Task(str(name), X[name], y[name]) for name in range(70)]
    engine = lltk.Engine(baselines=False)
    engine.run(tasks[:60])
    errors = [engine.predict("new", task.X) - task.y for task in tasks[60:]]
    assert np.mean(np.square(errors)) < 0.4  # additive curves leave 1


def test_a_pickle_serves_and_learns_without_the_sample(tmp_path):
    tasks, engine = stream(), lltk.Engine("shared-trees", baselines=False)
    engine.run(tasks)
    engine.save(tmp_path / "state")
    labels = engine._state.model.state.sample.taken().y[:20]
    for stored in (pickle.dumps(engine), (tmp_path / "state").read_bytes()):
        assert not any(label.tobytes() in stored for label in labels if label)
    copy = pickle.loads(pickle.dumps(engine))
    assert (copy.predict("0 3", tasks[0].X) == engine.predict("0 3", tasks[0].X)).all()
    assert copy.run(stream(tasks=10, seed=2)).loss < 1.0


def test_tasks_keep_their_heads_once_the_sample_holds_little_of_them():
    tasks, engine = stream(tasks=130, rows=40), lltk.Engine("shared-trees:rows=512")
    engine.run(tasks)
    known, unknown = (
        [np.mean(engine.predict(name or task.name, task.X) - task.y) ** 2 for task in tasks]
        for name in (None, "new")
    )
    assert np.mean(known) < 0.3 * np.mean(unknown)


def test_short_tasks_keep_their_levels_when_the_sample_holds_a_third_of_their_rows():
    rng = np.random.default_rng(0)
    X, levels = rng.uniform(-1, 1, (500, 4, 2)), rng.normal(0, 3, (500, 1))
    y = levels + 2 * np.sign(X[..., 0] * X[..., 1])
    engine = lltk.Engine("shared-trees:rows=512", baselines=False)
    engine.run(lltk.Task(t, X[t, :3], y[t, :3]) for t in range(500))
    known = np.array([engine.predict(t, X[t]).mean() for t in range(500)])
    assert np.corrcoef(known, y.mean(axis=1))[0, 1] > 0.9


def test_the_last_fit_learns_from_more_rows_than_those_along_the_way(monkeypatch):
    monkeypatch.setattr("lltk_prior.trees.meta._STREAM_ROWS", 512)
    tasks, unseen = stream(tasks=20, rows=100), stream(tasks=1, rows=2000, seed=1)[0]

    def error(meta):
        engine = lltk.Engine(meta, baselines=False)
        engine.run(tasks)
        return np.var(engine.predict("new", unseen.X) - unseen.y)

    assert error("shared-trees") < 0.8 * error("shared-trees:rows=512")


def test_the_trees_of_format_2_open_without_their_sample():
    folder = Path(__file__).with_name("fixtures")  # written once, from stream(tasks=22)
    engine, X = lltk.Engine.load(folder / "format-2-trees.lltk"), stream(tasks=1)[0].X
    served = [engine.predict(name, X) for name in ("0 3", "new")]
    assert np.allclose(served, np.loadtxt(folder / "format-2-trees.txt"))
    assert engine.run(stream(tasks=10, seed=2)).loss < 1.5
