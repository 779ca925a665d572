"""Ranges hold what they claim, for any model, and obey the engine's rules."""

import io
import json
import shutil
from pathlib import Path

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk.calibration.calibrator import Calibrator, Errors
from lltk.workflows import learn_new_rows
from tests.testing import sound

ENDS = np.array([0.1, 0.9])
RUN = ("run", "shops.csv", "--task", "shop", "--target", "sales")


def errors(tasks, predictions, y=np.nan, owners=0):
    """Rows of these tasks, from a model that has no variances or deviations."""
    owners, y, variances, widening = np.broadcast_arrays(owners, y, np.nan, 1.0, predictions)[:4]
    return Errors(np.array(tasks), owners.copy(), predictions, y, variances, variances, widening)


def calibrated(tasks, levels=ENDS):
    """A calibrator after these pairs of predictions and labels, and each task's quantiles."""
    calibrator, quantiles = Calibrator(), []
    for name, (predictions, y) in enumerate(tasks):
        calibration = calibrator.run(errors([name], predictions, y), levels)
        calibrator.commit(calibration, serve=True)
        quantiles.append(calibration.quantiles)
    return calibrator, quantiles


def inside(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def stream(tasks=60, rows=20, seed=0):
    rng = np.random.default_rng(seed)
    for name in range(tasks):
        X = rng.normal(size=(rows, 2))
        yield lltk.Task(name, X, 3 * rng.normal() + X @ [1, -1] + rng.normal(size=rows) / 2)


@pytest.fixture
def shops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tasks = list(stream(20))
    X, y = np.concatenate([t.X for t in tasks]), np.concatenate([t.y for t in tasks])
    names = [f"shop {t.name}" for t in tasks for _ in t.y]
    codes = [f"{row:05}" for row in range(len(y))]
    table = pl.DataFrame({"shop": names, "code": codes, "a": X[:, 0], "b": X[:, 1], "sales": y})
    table.sample(fraction=1, shuffle=True, seed=0).write_csv("shops.csv")
    return pl.read_csv("shops.csv", infer_schema=False)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.99])
@pytest.mark.parametrize("noise", ["standard_normal", "standard_cauchy", "standard_exponential"])
def test_any_level_is_covered_under_any_noise(level, noise):
    y = getattr(np.random.default_rng(0), noise)(size=(300, 20)) - 0.5
    _, ends = calibrated([(np.zeros(20), own) for own in y], 0.5 + np.array([-0.5, 0.5]) * level)
    missed = 1 - inside(np.array(ends[50:]), y[50:]).mean()
    assert missed == pytest.approx(1 - level, rel=0.1, abs=0.004)


def test_skewed_errors_get_a_lopsided_range():
    y = 5 + np.random.default_rng(0).exponential(size=(200, 20))
    _, ends = calibrated([(np.full(20, 6.0), own) for own in y])
    assert np.median(ends[-1], axis=0) == pytest.approx(5 - np.log(1 - ENDS), abs=0.25)


@pytest.mark.parametrize("told_by_size", [True, False])
def test_small_and_large_tasks_are_each_covered(told_by_size):
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(0, 4, size=(300, 1))
    predictions = (sizes if told_by_size else 1e5) * np.ones((300, 30))
    y = predictions + sizes * rng.normal(size=(300, 30)) / 20
    calibrator, _ = calibrated(zip(predictions, y, strict=True))
    ends = [calibrator.quantiles(errors([t], predictions[t]), ENDS) for t in range(300)]
    fresh = predictions + sizes * rng.normal(size=(300, 30)) / 20
    covered = inside(np.array(ends), fresh)
    for third in np.array_split(np.argsort(sizes[:, 0]), 3):
        assert 0.74 < covered[third].mean() < 0.87


def test_one_wild_label_hardly_moves_later_ranges():
    y = np.random.default_rng(0).normal(size=(30, 20))
    spoilt = y.copy()
    spoilt[28, 3] = 1e90
    clean, wild = (calibrated([(np.zeros(20), own) for own in labels])[1] for labels in (y, spoilt))
    assert np.abs(np.array(wild[28:]) / clean[28:] - 1).max() < 0.5
    assert wild[-1] == pytest.approx(clean[-1], rel=0.1)


def test_ranges_follow_a_change_of_noise():
    y = np.random.default_rng(0).normal(size=(400, 20)) * np.repeat([1, 5], 200)[:, None]
    _, ends = calibrated([(np.zeros(20), own) for own in y])
    assert 0.75 < inside(np.array(ends[250:]), y[250:]).mean() < 0.85


@pytest.mark.parametrize("factor", [1e-14, 1e6, 1e90])
def test_a_start_on_a_wholly_wrong_scale_is_soon_forgotten(factor):
    y = np.random.default_rng(0).normal(size=(60, 10))
    y[:2] *= factor
    _, ends = calibrated([(np.zeros(10), own) for own in y])
    assert np.diff(ends[40:]).mean() == pytest.approx(2.56, rel=0.25)


def test_counts_get_whole_ranges_that_are_never_negative():
    rng = np.random.default_rng(0)
    shop, x = np.repeat(np.arange(40), 20), rng.normal(size=800)
    visits = rng.poisson(np.exp(rng.normal(2, 1.5, size=40)[shop] + x / 2))
    table = pl.DataFrame({"shop": shop, "x": x, "visits": visits})
    engine = lltk.Engine("learned-prior", loss="poisson")
    report = engine.run(lltk.read_tasks(table[::2], task="shop", target="visits"))
    rows = engine.predict_table(table[1::2], interval=0.8, keep="visits")
    assert (rows["lower"].dtype, rows["upper"].dtype, rows["lower"].min()) == (pl.Int64,) * 2 + (0,)
    assert 0.78 < rows["visits"].is_between(rows["lower"], rows["upper"]).mean() < 0.92
    assert 0.78 < report.coverage.share < 0.92


def test_an_unusual_row_gets_a_wider_range():
    rng, engine = np.random.default_rng(0), lltk.Engine("learned-prior")
    for name in range(60):
        X = rng.normal(size=(8, 2))
        engine.learn(lltk.Task(name, X, X @ rng.normal(size=2) + rng.normal(size=8) / 2))
    usual, unusual = np.diff(engine.quantiles(0, [[0, 0], [9, -9]], ENDS))
    assert unusual > 2 * usual


def test_rows_of_many_tasks_may_come_together():
    y = np.random.default_rng(0).normal(size=(6, 10))
    calibrator, _ = calibrated([(np.zeros(10), own * (t + 1) ** 2) for t, own in enumerate(y)])
    tasks, owners = [5, 6, 0], np.array([2, 0, 1, 0])
    together = calibrator.quantiles(errors(tasks, np.ones(4), owners=owners), ENDS)
    apart = [calibrator.quantiles(errors([tasks[k]], np.ones(1)), ENDS)[0] for k in owners]
    assert np.array_equal(together, apart)


@pytest.mark.parametrize(
    ("meta", "learner"),
    [
        ("learned-prior", None),
        ("alone", "oga"),
        ("pooled", "bayes"),
        (sound.Separately(), sound.Ridge()),
    ],
)
def test_any_model_covers_known_and_new_tasks(meta, learner):
    engine = lltk.Engine(meta, learner=learner, scale=True)
    tasks = list(stream(160, rows=30))
    report = engine.run(task.take(slice(15)) for task in tasks[:80])
    assert report.coverage.share == pytest.approx(0.8, abs=0.04)
    ends = np.array([engine.quantiles(task.name, task.X[15:], ENDS) for task in tasks])
    covered = inside(ends, np.array([task.y[15:] for task in tasks]))
    assert 0.72 < covered[:80].mean() < 0.92  # a batch learner is refitted after its last error
    assert 0.65 < covered[80:].mean() < 0.92
    if meta != "pooled":
        assert np.diff(ends[80:]).mean() > 2 * np.diff(ends[:80]).mean()


def test_quantiles_never_cross_and_come_in_the_order_asked():
    engine = lltk.Engine()
    engine.run(stream(10))
    X, levels = np.random.default_rng(0).normal(size=(50, 2)), np.linspace(1e-6, 1 - 1e-6, 99)
    rising = engine.quantiles(3, X, levels)
    assert np.isfinite(rising).all()
    assert (np.diff(rising) >= 0).all()
    assert np.array_equal(engine.quantiles(3, X, levels[[70, 3, 70]]), rising[:, [70, 3, 70]])
    assert engine.quantiles(3, X[:0], levels).shape == (0, 99)


def test_a_range_is_negative_only_after_a_label_was():
    engine, X = lltk.Engine(), np.zeros((1, 2))
    engine.run(lltk.Task(t.name, t.X, np.abs(t.y)) for t in stream(10))
    assert engine.quantiles("new", X, [0.001]) == 0
    engine.learn(lltk.Task("loss", X, [-0.1]))
    assert engine.quantiles("new", X, [0.001]) < 0


def test_a_constant_target_has_a_point_for_a_range():
    engine = lltk.Engine()
    engine.run(lltk.Task(t.name, t.X, np.full(20, 7.0)) for t in stream(2))
    assert engine.quantiles(0, np.ones((1, 2)), ENDS).tolist() == [[7, 7]]


@pytest.mark.parametrize("earlier", [0, 5])
def test_no_range_depends_on_its_own_label_or_a_later_one(earlier):
    *tasks, last = stream(earlier + 1)
    last = lltk.Task(last.name, last.X, np.abs(last.y))

    def ranges(y):
        engine = lltk.Engine()
        engine.run(tasks)
        return engine.learn(lltk.Task(last.name, last.X, y), interval=0.9).ranges

    whole = ranges(last.y)
    for row in (0, 1, 2, 3, 11):
        changed = ranges(np.concatenate([last.y[:row], -50 * last.y[row:]]))
        assert changed[: row + 1] == pytest.approx(whole[: row + 1], nan_ok=True)
        assert not np.allclose(changed, whole, equal_nan=True)


def test_a_resumed_state_is_the_same_whatever_was_asked(tmp_path):
    whole, resumed = lltk.Engine(), lltk.Engine()
    for task in [*stream(6), *stream(3, seed=1)]:
        whole.learn(task)
        resumed.learn(task, interval=0.5)
        resumed.save(tmp_path / "state")
        resumed = lltk.Engine.load(tmp_path / "state")
    assert np.array_equal(whole.quantiles(1, task.X, ENDS), resumed.quantiles(1, task.X, ENDS))
    assert whole.report().coverage == resumed.report().coverage


def test_a_forecast_may_bring_its_own_quantiles():
    class Uniform(lltk.Forecast):
        def quantiles(self, levels):
            return self.scores[:, None] + levels - 0.5

    @attrs.frozen
    class Sure(sound.Separately):
        def predict(self, state, memory, X, ctx):
            return Uniform(super().predict(state, memory, X, ctx))

    engine, X = lltk.Engine(Sure(), scale=True), np.ones((1, 2))
    engine.run(stream(3))
    assert engine.quantiles(0, X, ENDS)[0] == pytest.approx(engine.predict(0, X) + ENDS - 0.5)


def test_a_subclass_that_overrides_predict_batch_is_still_asked():
    @attrs.frozen
    class Raised(type(lltk.build("meta", "alone"))):
        def predict_batch(self, state, memories, batch, ctx):
            return lltk.Forecast(super().predict_batch(state, memories, batch, ctx).scores + 100)

    engine = lltk.Engine(Raised(), scale=True)
    engine.run(stream(5))
    assert engine.quantiles(0, np.ones((1, 2)), [0.1]) > 80


@pytest.mark.parametrize("levels", [[0, 0.5], [10, 90], [np.nan], [], "wide", [[0.1, 0.9]]])
def test_bad_levels_are_refused(levels):
    with pytest.raises(lltk.LltkError, match="levels between 0 and 1"):
        lltk.Engine().quantiles("a", [[1.0]], levels)


def test_classes_have_no_ranges():
    engine, task = lltk.Engine("alone", loss="logistic"), lltk.Task("a", np.eye(2), [0, 1])
    with pytest.raises(lltk.LltkError, match="for numbers and counts"):
        engine.learn(task, interval=0.8)
    assert engine.run([task]).coverage is None
    with pytest.raises(lltk.LltkError, match="for numbers and counts"):
        engine.quantiles("a", task.X, ENDS)


def test_a_released_state_says_what_it_needs_and_then_has_ranges(tmp_path):
    fixtures = Path(__file__).parent / "fixtures" / "format-1"
    engine = lltk.Engine.load(shutil.copy(fixtures / "auto.lltk", tmp_path))
    with pytest.raises(lltk.LltkError, match="Teach it new labelled rows"):
        engine.predict_table(fixtures / "shops.csv", interval=0.8)
    learn_new_rows(engine, engine.read_tasks(fixtures / "shops.csv", target="sales", drop="busy"))
    rows = engine.predict_table(fixtures / "shops.csv", interval=0.8, keep="sales")
    assert 0.7 < rows["sales"].cast(float).is_between(rows["lower"], rows["upper"]).mean() < 0.93


def test_a_released_state_says_when_ranges_are_missing_or_rough(tmp_path, caplog):
    fixtures = Path(__file__).parent / "fixtures" / "format-1"
    engine = lltk.Engine.load(shutil.copy(fixtures / "alone.lltk", tmp_path))
    rows = pl.read_csv(fixtures / "shops.csv").drop("busy").tail(3)
    for sales, notice in ((None, "no row has a range"), (1.0, "rest on only 3 error")):
        table = engine.read_tasks(rows.with_columns(sales=pl.lit(sales, float)), target="sales")
        learn_new_rows(engine, table, predictions=True, interval=0.8)
        if sales:  # it cannot know that no earlier label was negative
            assert engine.predict_table(rows, interval=0.9999)["lower"].min() < 0
        assert caplog.text.count(notice) == 1


def test_run_writes_ranges_and_kept_columns_and_reports_their_coverage(cli, shops):
    options = ("--interval", 0.9, "--keep", "code", "--keep", "sales", "--predictions", "out.csv")
    coverage = json.loads(cli(*RUN, "--drop", "code", *options, "--json").out)["coverage"]
    rows = pl.read_csv("out.csv", schema_overrides={"code": str})
    assert " ".join(rows.columns) == "row task prediction lower upper status code sales"
    assert rows["code"].equals(shops["code"])
    covered = rows.select(pl.col("sales").is_between("lower", "upper")).to_series().drop_nulls()
    assert coverage == {
        "level": 0.9,
        "covered": covered.sum(),
        "rows": 398,
        "share": covered.mean(),
    }
    assert "80% ranges held" in cli(*RUN, "--drop", "code").out


def test_predict_gives_any_level_later(cli, shops):
    cli(*RUN, "--drop", "code", "--state", "state")
    shops.with_columns(status=pl.lit("open")).write_csv("later.csv")
    out = cli("predict", "state", "later.csv", "--interval", 0.5, "--keep", "status").out
    rows, engine = pl.read_csv(io.StringIO(out)), lltk.Engine.load("state")
    assert rows.equals(engine.predict_table("later.csv", interval=0.5, keep=["status"]))
    assert set(rows["status_"]) == {"open"}
    own = shops["shop"] == "shop 3"
    expected = engine.quantiles("shop 3", shops.filter(own), [0.25, 0.75])
    assert rows.filter(own)["lower", "upper"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--interval", 80), "such as 0.8 for 80%"),
        (("--keep", "code"), "add --predictions"),
        (("--keep", "cod", "--predictions", "out.csv"), "no column 'cod' to keep"),
    ],
)
def test_bad_options_are_refused_before_learning(cli, shops, options, message):
    outcome = cli(*RUN, "--state", "state", *options)
    assert (outcome.status, Path("state").exists()) == (2, False)
    assert message in outcome.err


@pytest.mark.parametrize("level", [0.8, 0.5])
def test_an_interrupted_run_keeps_its_ranges_for_the_same_level(shops, level):
    def update(engine, interval, **options):
        table = engine.read_tasks("shops.csv", task="shop", target="sales", drop="code")
        return learn_new_rows(engine, table, predictions=True, interval=interval, **options)

    whole, engine = update(lltk.Engine("alone"), level).predictions, lltk.Engine("alone")
    assert not update(engine, 0.8, stop=lambda: len(engine.tasks) == 5).complete
    engine.save("state")
    resumed = update(lltk.Engine.load("state"), level).predictions
    assert resumed["lower"].null_count() == (2 if level == 0.8 else 100)
    assert resumed.drop_nulls().equals(whole.filter(resumed["lower"].is_not_null()))


def test_long_visits_calibrate_on_a_sample_whether_or_not_ranges_are_asked_for():
    rng, tasks = np.random.default_rng(0), []
    for name in range(30):
        X, noise = rng.normal(size=(1000, 2)), 3.0 ** rng.integers(-1, 2)
        tasks.append(lltk.Task(name, X, X[:, 0] + noise * rng.normal(size=1000)))
    asked, unasked = lltk.Engine("alone"), lltk.Engine("alone")
    results = [asked.learn(task, interval=0.5) for task in tasks]
    assert unasked.run(tasks).visits[-1].coverage.rows < 100
    assert asked.report().coverage == unasked.report().coverage
    assert (asked.quantiles(29, X, [0.1, 0.9]) == unasked.quantiles(29, X, [0.1, 0.9])).all()
    for result in results[15:]:
        assert result.coverage.rows == 1000
        assert result.coverage.share == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("meta", ["learned-prior", "low-rank-prior"])
@pytest.mark.parametrize("gap", [0.02, 5.0])
def test_the_first_tasks_ranges_do_not_depend_on_the_gap_between_its_first_labels(meta, gap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 2))
    y = 0.3 * X[:, 0] + rng.normal(0, 0.5, 1200)
    y[1] = y[0] + gap
    engine = lltk.Engine(meta, baselines=False)
    engine.learn(lltk.Task("first", X[:200], y[:200]))
    assert 0.7 < inside(engine.quantiles("first", X[200:], ENDS), y[200:]).mean() < 0.9
