"""What lltk prints agrees with itself and with the files that it writes."""

import json
import re

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk.reports import verdict
from lltk.workflows import learn_new_rows
from tests.streams import BARE

COLUMNS = ["--task", "store", "--target", "y"]
BAYES = type(lltk.build("learner", "bayes"))


def panel(y):
    """A table of the labels `y`, of shape (stores, periods). NaN leaves a row out."""
    store, t = np.indices(y.shape).reshape(2, -1)
    frame = pl.DataFrame({"store": [f"Store {k}" for k in store], "t": t, "y": y.ravel()})
    return frame.filter(pl.col("y").is_not_nan())


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def growing(stores=12, periods=16):
    return panel(20 + 3 * noise(stores, 1) + 6 * np.arange(periods) + noise(stores, periods))


def shops(tasks=40, rows=10):
    """Tasks that share their slopes."""
    X = noise(tasks * rows, 4)
    store = [f"Store {k}" for k in np.repeat(np.arange(tasks), rows)]
    frame = pl.DataFrame(X[:, 1:], ["a", "b", "c"])
    return frame.with_columns(store=pl.Series(store), y=X @ [0.3, 3, -2, 1])


def read(frame, **options):
    return lltk.read_tasks(frame, task="store", target="y", **options)


def mean_loss(rows, prediction):
    """The mean over tasks of each task's mean squared error."""
    losses = rows.group_by("store").agg(loss=((prediction - pl.col("y")) ** 2).mean())
    return losses["loss"].mean()


def figures_in(text):
    return [float(figure.replace(",", "")) for figure in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


@pytest.fixture
def run(cli, tmp_path):
    """`lltk run --json`: the object, and the table beside its predictions."""

    def call(frame, *options):
        frame.write_csv(table := tmp_path / "table.csv")
        outputs = "--predictions", tmp_path / "p.csv", "--interval", "0.8", "--json"
        done = cli("run", table, *COLUMNS, *outputs, *options)
        assert done.status == 0, done.err
        return json.loads(done.out), frame.hstack(pl.read_csv(tmp_path / "p.csv"))

    return call


@pytest.mark.parametrize(("frame", "options"), [(shops(), []), (growing(), ["--time", "t"])])
@pytest.mark.usefixtures("text_only")
def test_one_sentence_on_one_measure_is_the_same_everywhere(cli, run, tmp_path, frame, options):
    frame = frame.with_columns(pl.col("y") * 1e9)
    shown, _ = run(frame, *options, "--report", tmp_path / "page.html")
    found, printed = shown["verdict"], cli("run", tmp_path / "table.csv", *COLUMNS, *options).out
    page = re.sub(r"<style>.*</style>|<[^>]*>", "", (tmp_path / "page.html").read_text("utf-8"))
    errors = np.sqrt([shown["loss"], shown["baselines"][found["rival"]]])
    assert found["answer"] == "helped"
    assert figures_in(found["sentence"]) == pytest.approx(errors, rel=1e-3)
    assert [found["value"], found["rival_value"]] == pytest.approx(errors)
    assert ". " not in found["sentence"]
    for text in (printed, page):
        assert found["sentence"] in " ".join(text.split())
        assert text.count(f"{errors[0]:,.0f}") >= 2
        assert not re.search(r"\de\+\d", text)


def test_forty_tasks_that_all_gain_are_helped_though_one_is_large(run):
    large = pl.when(store="Store 30").then(6).otherwise(1)
    shown, _ = run(shops().with_columns(pl.col("a", "b", "c", "y") * large))
    assert all(task["loss"] <= task["baselines"]["alone"] for task in shown["tasks"][1:])
    assert shown["verdict"]["answer"] == "helped"


def test_rivals_are_compared_on_the_rows_that_all_could_forecast(run):
    walks = np.exp(6 + noise(20, 1)) * (1 + np.cumsum(0.02 * noise(20, 24), axis=1))
    walks[np.arange(24) < np.arange(20)[:, None] // 2] = np.nan
    shown, rows = run(panel(walks), "--time", "t")
    assert rows["prediction"].is_null().to_list() == (rows["t"] == 0).to_list()
    shared = rows.with_columns(naive=pl.col("y").shift().over("store")).drop_nulls("naive")
    assert shown["loss"] == pytest.approx(mean_loss(shared, pl.col("prediction")))
    assert shown["baselines"]["naive"] == pytest.approx(mean_loss(shared, pl.col("naive")))
    assert shown["verdict"]["answer"] != "helped"
    ranged = rows.drop_nulls("lower")
    held = ranged.select(pl.col("y").is_between("lower", "upper").sum()).item()
    assert (shown["coverage"]["covered"], shown["coverage"]["rows"]) == (held, len(ranged))


def spiked(size):
    y = 100 + 5 * noise(12, 30)
    y[3, 20] = size
    return panel(y)


def test_spikes_in_a_panel_are_scored_in_the_run_and_in_the_state(run, tmp_path):
    shown, rows = run(spiked(5000), "--time", "t", "--state", tmp_path / "state")
    loss = mean_loss(rows.filter(pl.col("t") > 0), pl.col("prediction"))
    assert shown["loss"] == pytest.approx(loss)
    assert lltk.Engine.load(tmp_path / "state").report().loss == pytest.approx(loss)


@pytest.mark.parametrize("options", [[], ["--time", "t"]])
def test_a_label_that_taught_nothing_is_not_called_learned(run, options):
    (_, rows), (_, other) = (run(spiked(size), *options) for size in (50_000, 90_000))
    taught = not rows["prediction"].equals(other["prediction"])
    assert rows.filter(y=50_000)["status"].item() == ("learned" if taught else "predicted")
    assert (rows.filter(pl.col("y") < 50_000)["status"] == "learned").all()


@pytest.mark.parametrize("mean", [0, -10])
def test_ranges_in_time_hold_negative_labels(run, mean):
    _, rows = run(panel(mean + noise(10, 40)), "--time", "t")
    assert 0.72 < rows.select(pl.col("y").is_between("lower", "upper").mean()).item() < 0.9


def test_another_learner_does_not_cost_the_forecasts():
    table = read(growing(), time="t")
    usual = lltk.Engine(**BARE).run(table).loss
    for learner in "oga", "bayes:penalty=1.000001":
        assert lltk.Engine(learner=learner).run(table).loss < 1.5 * usual, learner


@pytest.mark.parametrize("time", [None, "t"])
@pytest.mark.parametrize("meta", ["auto", "alone", "pooled"])
def test_a_learner_that_is_named_is_called(meta, time):
    def fail(*_):
        raise lltk.LltkError("It was called.")

    methods = [name for name in ("predict", "forecast", "update", "run") if hasattr(BAYES, name)]
    failing = attrs.frozen(type("Failing", (BAYES,), dict.fromkeys(methods, fail)))
    with pytest.raises(lltk.LltkError, match="It was called"):
        lltk.Engine(meta, learner=failing(), baselines=False).run(read(growing(3, 5), time=time))


class Wide(lltk.Forecast):
    def quantiles(self, levels):
        return self.scores[:, None] + 1000 * (levels - 0.5)


@attrs.frozen
class Unsure(lltk.MetaUpdater):
    def predict(self, state, memory, X, ctx):
        return Wide(np.zeros(len(X)))

    def learn(self, state, memory, task, ctx):
        return lltk.Step(None, None, np.zeros(len(task.y)))


@pytest.mark.parametrize("time", [None, "t"])
def test_the_ranges_that_are_measured_are_a_plugins_own(time):
    frame, engine = panel(noise(4, 10) - 5).with_columns(x=noise(40)), lltk.Engine(Unsure())
    update = learn_new_rows(engine, read(frame, time=time), predictions=True, interval=0.8)
    served = engine.predict_table(frame.tail(1).with_columns(t=10), interval=0.8)
    for rows in (update.predictions.drop_nulls("lower"), served):
        assert (rows["upper"] - rows["lower"]).to_numpy() == pytest.approx(800)
    assert update.report.coverage.share == engine.report().coverage.share == 1


def test_a_bound_on_a_second_night_gives_its_own_figures(run, tmp_path):
    run(shops(), "--state", tmp_path / "state")
    later = shops(rows=3).with_columns(y=5 - pl.col("y"))
    shown, _ = run(later, "--state", tmp_path / "state", "--append")
    (bound,) = [bound for bound in shown["bounds"] if bound["name"] == "best-candidate"]
    own, best = figures_in(bound["quantity"])[-2:]
    assert own - best == pytest.approx(bound["measured"], abs=1e-3 * own)
    assert bound["measured"] <= bound["value"]
    assert "alone" not in bound["quantity"]


def test_compare_in_time_has_the_baselines_and_the_rival_of_a_run():
    y = 100 + 20 * noise(12, 1) + np.tile(10 * noise(12, 4), 6) + 0.1 * noise(12, 24)
    table = read(panel(y), time="t", seasons=[4])
    report = lltk.Engine("learned-prior").run(table)
    ranking = {pair.meta: pair for pair in lltk.compare(table, "learned-prior", seeds=1).ranking}
    losses = {meta: pair.loss for meta, pair in ranking.items()}
    assert losses == pytest.approx({"learned-prior": report.loss, **report.baselines})
    own, found = ranking["learned-prior"], verdict(report)
    assert (own.rival, own.answer) == (found.rival, found.answer) == ("seasonal-naive", "harmed")


@pytest.fixture(scope="module", params=[None, "t"])
def engine(request):
    engine = lltk.Engine()
    engine.run(read(growing().with_columns(x=noise(192)), time=request.param))
    return engine


@pytest.mark.parametrize("name", ["store 9", "STORE 9", "Store9"])
def test_a_misspelt_task_is_matched_or_refused(engine, name):
    row = {"t": 16, "x": 1}
    try:
        answer = engine.predict(name, row).item()
    except lltk.LltkError as error:
        answer = re.findall("Store 9", str(error))
    assert answer in (engine.predict("Store 9", row).item(), ["Store 9"])


def test_none_is_no_task_but_a_new_name_is(engine):
    with pytest.raises(lltk.LltkError, match="None"):
        engine.predict(None, {"t": 16, "x": 1})
    assert np.isfinite(engine.predict("Store 99", {"t": 16, "x": 1})).all()


def test_a_list_of_dicts_is_predicted_as_each_dict_is(engine):
    rows = [{"t": 16, "x": 1}, {"x": 0.5, "t": 19}, {"t": 17, "x": None}]
    each = np.concatenate([engine.predict("Store 9", row) for row in rows])
    assert engine.predict("Store 9", rows) == pytest.approx(each)
    assert engine.quantiles("Store 9", rows, [0.1, 0.9]).shape == (3, 2)
