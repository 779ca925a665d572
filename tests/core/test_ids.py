"""Columns of many categories."""

import numpy as np
import polars as pl
import pytest

import lltk
from lltk_prior.ids.sites import Sites

TASKS, ROWS, IDS = 30, 30, 50


def ratings(kind="number", *, nested=False, tasks=TASKS, ids=IDS):
    """A table, and each row's true score. The ids matter most."""
    rng, task = np.random.default_rng(0), np.repeat(np.arange(tasks), ROWS)
    film = (
        3 * task + rng.integers(3, size=len(task)) if nested else rng.integers(ids, size=len(task))
    )
    x = rng.normal(size=len(task))
    score = 0.3 * x + 0.3 * rng.normal(size=tasks)[task] + rng.normal(size=film.max() + 1)[film]
    y = {
        "number": score + 0.3 * rng.normal(size=len(task)),
        "class": (2 * score + rng.logistic(size=len(task)) > 0) * 1,
        "count": rng.poisson(np.exp(score + 1)),
        "classes": np.array(["a", "b", "c"])[np.digitize(score, [-0.5, 0.5])],
    }[kind]
    return pl.DataFrame({"task": task, "film": [f"f{k}" for k in film], "x": x, "y": y}), score


def run(frame, engine=None, **options):
    engine = engine or lltk.Engine("learned-prior", baselines=False)
    table = engine.read_tasks(frame, task="task", target="y", **options)
    results = [engine.learn(task) for task in table]
    return engine, results


def predictions(results):
    return np.concatenate([result.predictions for result in results])


@pytest.mark.parametrize(
    ("kind", "loss", "share"),
    [
        ("number", None, 0.15),
        ("class", None, 0.8),
        ("count", "poisson", 0.4),
        ("classes", None, 0.6),
    ],
)
def test_effects_lower_the_loss(kind, loss, share):
    frame, _ = ratings(kind)
    late = [
        np.mean([r.loss for r in run(f, lltk.Engine("learned-prior", loss=loss))[1][15:]])
        for f in (frame, frame.drop("film"))
    ]
    assert late[0] < share * late[1]


def test_classes_within_schools_are_learned_within_the_visit():
    frame, score = ratings(nested=True)
    engine, results = run(frame)
    assert np.mean((predictions(results) - score)[-300:] ** 2) < 0.3
    assert np.mean((engine.predict_table(frame)["prediction"].to_numpy() - score) ** 2) < 0.04


def test_each_column_is_shrunk_by_its_own_variance():
    frame, _ = ratings()
    noise = np.random.default_rng(1).integers(IDS, size=len(frame))
    engine, _ = run(frame.with_columns(seat=noise), kinds={"seat": "category"})
    found = engine.explain()
    means = dict(frame.group_by("film").agg(pl.col("y").mean()).rows())
    assert np.std([effect - means[film] for film, effect in found.ids["film"].items()]) < 0.2
    assert np.std(list(found.ids["seat"].values())) < 0.08
    assert set(found.shared) == {"(intercept)", "x"}


def test_forecasts_use_the_effects():
    frame = ratings(tasks=20)[0].with_columns(week=pl.int_range(pl.len()).over("task"))
    tables = (
        lltk.read_tasks(f, task="task", target="y", time="week")
        for f in (frame, frame.drop("film"))
    )
    with_ids, without = (lltk.Engine(baselines=False).run(table).loss for table in tables)
    assert with_ids < without / 2


@pytest.mark.parametrize("meta", ["auto", "ewa-ll"])
@pytest.mark.parametrize("row", [5, 20, 110])
def test_no_prediction_draws_on_its_own_label_or_a_later_one(meta, row):
    frame, _ = ratings(tasks=5)
    other = frame.with_columns(
        y=pl.when(pl.int_range(pl.len()) >= row).then(-pl.col("y")).otherwise("y")
    )
    before, after = (predictions(run(f, lltk.Engine(meta))[1]) for f in (frame, other))
    np.testing.assert_allclose(after[: row + 1], before[: row + 1], rtol=1e-9, atol=1e-12)
    assert not np.allclose(after, before)


def test_resuming_is_exact_and_a_failed_visit_leaves_no_trace(tmp_path, monkeypatch):
    frame, _ = ratings(ids=200, tasks=12)
    whole = predictions(run(frame)[1])
    first, _ = run(frame.head(4 * ROWS))
    first.save(tmp_path / "state")
    engine = lltk.Engine.load(tmp_path / "state")
    with monkeypatch.context() as patch:
        patch.setattr(type(engine.choices["meta"]), "learn_batch", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(frame.tail(-4 * ROWS), engine)
    later = predictions(run(frame.tail(-4 * ROWS), engine)[1])
    np.testing.assert_array_equal(later, whole[4 * ROWS :])


def test_categories_beyond_a_small_first_table_get_effects():
    frame, score = ratings()
    engine, _ = run(frame.head(ROWS).with_columns(film=pl.lit("f0")))
    _, results = run(frame.tail(-ROWS), engine)
    assert np.mean((predictions(results)[-300:] - score[-300:]) ** 2) < 0.06


def test_the_state_follows_the_data(tmp_path):
    frame, _ = ratings(ids=1000, tasks=60)
    run(frame, lltk.Engine())[0].save(tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < 500_000


def test_too_many_categories_are_refused_at_once():
    def table(count):
        films = pl.int_range(2 * count, eager=True) // 2
        frame = pl.DataFrame({"task": 1, "film": "f" + films.cast(str), "y": films % 2})
        return lltk.read_tasks(frame, task="task", target="y")

    with pytest.raises(lltk.LltkError, match="limit is 100,000"):
        table(100_001)
    with pytest.raises(lltk.LltkError, match="For certifying, the limit is 1,000"):
        lltk.Engine("vote-sequential").run(table(1_001))


def test_sites_are_a_map_that_keeps_its_earlier_versions():
    rng, sites, plain, versions = np.random.default_rng(0), Sites(), np.zeros((300, 3)), []
    keys = [str(k) for k in range(300)]
    for _ in range(80):
        chosen = rng.choice(300, rng.integers(1, 20), replace=False)
        plain = plain.copy()
        plain[chosen] = rng.normal(size=(len(chosen), 3))
        sites = sites.updated([keys[k] for k in chosen], plain[chosen])
        versions.append((sites, plain))
    assert all(np.array_equal(sites.of(keys), plain) for sites, plain in versions)
    assert max(len(sites.layers) for sites, _ in versions) < 9


def test_the_command_lists_the_highest_and_lowest_effects(cli, tmp_path):
    engine, _ = run(ratings()[0])
    engine.save(tmp_path / "state")
    effects = engine.explain().ids["film"]
    shown = cli("explain", tmp_path / "state").out.split()
    assert shown.index(max(effects, key=effects.get)) < shown.index(min(effects, key=effects.get))
    assert len(set(shown) & set(effects)) == 10


@pytest.mark.parametrize("blank", ["film", "user"])
def test_a_task_whose_ids_are_all_blank_is_learned_from_its_other_columns(blank):
    frame, score = ratings()
    users = pl.Series([f"u{k}" for k in np.random.default_rng(1).integers(IDS, size=len(frame))])
    frame = frame.with_columns(user=users)
    frame = frame.with_columns(pl.when(pl.col("task") != 10).then(blank))
    made = predictions(run(frame)[1])
    assert np.isfinite(made).all()
    assert np.mean(np.square(made - score)[-300:]) < 0.2 * score.var()
