import numpy as np
import polars as pl
import pytest

import lltk
from lltk import reports

META = "learned-prior"
AT_THE_FENCE = 50 + 3 * (17 + 6 * 17)  # x runs from 0 to 17, and here the fence is 6 ranges away


def stores(tasks=12, rows=20, seed=0):
    rng = np.random.default_rng(seed)
    x, store = rng.integers(0, 18, tasks * rows), np.repeat(np.arange(tasks), rows)
    sales = 50 + 3 * x + rng.normal(0, 1, tasks)[store] + rng.normal(0, 1, len(x))
    return pl.DataFrame({"store": store, "x": x.astype(float), "sales": sales})


def with_cells(frame, column, rows, value):
    return frame.with_columns(frame[column].clone().scatter(rows, value))


def read(frame):
    return lltk.read_tasks(frame, task="store", target="sales")


def predictions(frame, engine=None):
    engine = engine or lltk.Engine(META)
    return np.concatenate([engine.learn(task).predictions for task in read(frame)])


def harm(frame, dirty, rows, start):
    """The squared error on the other rows from `start` on, over that with a clean table."""
    others = np.setdiff1d(np.arange(start, len(frame)), rows)
    errors = [(predictions(own) - frame["sales"].to_numpy())[others] for own in (dirty, frame)]
    return np.mean(errors[0] ** 2) / np.mean(errors[1] ** 2)


@pytest.mark.parametrize(
    ("row", "value"),
    [(0, 1e30), (1, -999.0), (2, 99999.0), (20, 99999.0), (59, 700.0), (160, -999.0)],
)
def test_a_wild_label_harms_no_later_row_and_is_named(row, value, caplog):
    frame = stores()
    assert harm(frame, with_cells(frame, "sales", [row], value), [row], 20) < 1.05
    assert f"{value:.15g} in row {row + 1}." in caplog.text
    assert len(caplog.records) == 1


def test_a_wild_first_label_is_unlearned_within_its_own_task():
    frame = stores()
    errors = predictions(with_cells(frame, "sales", [0], 99999.0)) - frame["sales"].to_numpy()
    assert np.abs(errors[8:20]).max() < 15


@pytest.mark.parametrize("column", ["sales", "x"])
def test_a_wild_value_in_a_tiny_first_visit_is_forgotten(column, caplog):
    frame = stores(80, 2)
    assert harm(frame, with_cells(frame, column, [0], 99999.0), [0], 80) < 1.1
    assert "99999" in caplog.text


@pytest.mark.parametrize("rows", [[3, 4], [30, 31, 90, 200]])
def test_wild_cells_harm_no_other_row_and_are_predicted_within_the_fence(rows, caplog):
    frame = stores()
    dirty = with_cells(frame, "x", rows, 801.0)
    assert harm(frame, dirty, rows, 20) < 1.05
    assert predictions(dirty)[rows].max() < AT_THE_FENCE + 5
    assert all(f"801 in row {row + 1}" in caplog.text for row in rows)


def test_an_engine_that_has_started_afresh_knows_nothing_of_the_wild_label():
    frame, engines = stores(4, 2), [lltk.Engine(META) for _ in range(2)]
    for engine, label in zip(engines, (99999.0, None), strict=True):
        engine.run(read(with_cells(frame, "sales", [0], label)))
    assert engines[0].predict(0, frame) == pytest.approx(engines[1].predict(0, frame), rel=0.01)
    assert engines[0].report().visits[0].unlearned == 1


def test_a_notice_goes_with_the_visit_that_it_is_about():
    results = []
    dirty = with_cells(stores(60, 2), "sales", [110], 1e5)
    report = lltk.Engine(META).run(read(dirty), each=results.append)
    (notice,) = report.notices
    assert (notice.kind, notice.task, notice.rows) == ("far label", "55", (111,))
    assert [result.name for result in results if result.notices] == ["55"]


def test_a_wild_cell_is_clamped_and_named_in_a_prediction(caplog):
    engine = lltk.Engine(META)
    engine.run(read(stores()))
    table = pl.DataFrame({"store": [0, 1, 1], "x": [40.0, 3.0, 801.0]})
    assert engine.predict_table(table)["prediction"].to_list() == pytest.approx(
        [170, 59, AT_THE_FENCE], abs=5
    )
    assert "801 in row 3." in caplog.text


def test_a_task_that_is_truly_different_is_believed_from_its_second_label(caplog):
    frame = stores().with_columns(sales=pl.col("sales") + 1e5 * (pl.col("store") == 6))
    made = predictions(frame, lltk.Engine("alone"))[120:140]
    assert made[1] < 200
    assert made[2] > 2e4  # one label against the prior
    assert made[-1] > 9e4
    assert [record.notice.rows for record in caplog.records] == [(121,)]


def test_a_new_level_is_believed_across_visits_of_one_row():
    engine = lltk.Engine("alone", scale=True)
    engine.learn(lltk.Task("a", np.ones((20, 1)), np.arange(20.0)))
    results = [engine.learn(lltk.Task("b", [[1.0]], [1e5 + k])) for k in range(5)]
    assert [result.unlearned for result in results] == [1, 0, 0, 0, 0]
    assert results[-1].predictions[0] > 5e4


@pytest.mark.parametrize("tail", ["log-normal", "rare"])
def test_heavy_tails_are_learned(tail):
    rng, frame = np.random.default_rng(0), stores(80, 30)
    rare = 2000.0 * (rng.random(len(frame)) < 0.04) * rng.uniform(0.5, 1.5, len(frame))
    extra = rare if tail == "rare" else rng.lognormal(3, 2, len(frame))
    frame = frame.with_columns(sales=pl.col("sales") + extra)
    report = lltk.Engine("pooled").run(read(frame))
    left_out = [visit.unlearned for visit in report.visits]
    assert sum(left_out) <= 8
    assert not sum(left_out[20:])


@pytest.mark.parametrize("row", [0, 3, 50])
def test_no_prediction_or_range_depends_on_a_later_wild_label(row):
    def made(frame):
        engine = lltk.Engine(META)
        results = [engine.learn(task, interval=0.8) for task in read(frame)]
        return np.vstack([np.column_stack([r.predictions, r.ranges]) for r in results])

    frame = with_cells(stores(4), "sales", [1], 5000.0)
    np.testing.assert_array_equal(
        made(with_cells(frame, "sales", [row], -1e6))[: row + 1], made(frame)[: row + 1]
    )


def test_resuming_is_exact(tmp_path):
    frame = with_cells(with_cells(stores(12, 2), "sales", [0, 20], 99999.0), "x", [17], 1e6)
    engine, parts = lltk.Engine(META), []
    for task in read(frame):
        parts.append(engine.learn(task).predictions)
        engine.save(tmp_path / "state")
        engine = lltk.Engine.load(tmp_path / "state")
    np.testing.assert_array_equal(np.concatenate(parts), predictions(frame))


def test_losses_count_a_wild_label_and_bounds_say_that_they_do_not():
    frame = with_cells(stores(), "sales", [50], 99999.0)
    report = (engine := lltk.Engine()).run(read(frame))
    errors = predictions(frame, lltk.Engine()) - frame["sales"].to_numpy()
    assert report.tasks[2].loss == pytest.approx(np.mean(errors[40:60] ** 2))
    assert any("99999" in caution for caution in reports.verdict(report).cautions)
    engine.learn(read(frame)[2].take(slice(10, 11)))  # a visit that teaches nothing
    (bound,) = [bound for bound in engine.report().bounds if bound.name == "best-candidate"]
    assert bound.measured <= bound.value
    assert "2 wild row(s)" in bound.quantity


def test_a_wild_label_in_a_panel_harms_no_later_period(caplog):
    frame = stores().with_columns(week=pl.int_range(pl.len()) % 20)

    def last_loss(frame):
        engine, panel = (
            lltk.Engine(META),
            lltk.read_tasks(frame, task="store", target="sales", time="week"),
        )
        return np.mean([engine.learn(period).loss for period in panel][10:])

    assert last_loss(with_cells(frame, "sales", [20, 46], 99999.0)) < 1.05 * last_loss(frame)
    assert "99999 in row 21." in caplog.text
    assert "99999 in row 47." in caplog.text


def test_the_papers_algorithms_take_arrays_as_they_are(caplog):
    engine = lltk.Engine("pooled")
    engine.learn(lltk.Task("a", np.ones((20, 1)), [*range(19), 1e6]))
    assert engine.predict("a", [[1.0]])[0] > 4e4
    assert not caplog.text
