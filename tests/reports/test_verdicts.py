import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk.reports import verdict
from lltk.reports.intervals import Gain, paired_gain
from tests.benchmarks.intervals import coverage
from tests.reports.made import noisy, predicted, report_of


def schools(tasks=20, rows=12):
    rng = np.random.default_rng(0)
    x = rng.normal(size=tasks * rows)
    y = 2 * x + rng.normal(size=len(x))
    return pl.DataFrame({"school": np.repeat(np.arange(tasks), rows), "x": x, "y": y})


def judged(frame, meta="pooled", **options):
    return verdict(
        lltk.Engine(meta).run(lltk.read_tasks(frame, task="school", target="y", **options))
    )


@pytest.mark.parametrize(
    ("mean", "answer", "opening", "error", "ending"),
    [
        (0.19, "helped", "Transfer helped", "0.9000", ""),
        (-0.21, "harmed", "Transfer did harm", "1.100", ""),
        (
            0.002,
            "unclear",
            "Unclear whether transfer helped",
            "0.9990",
            ", and chance could explain the gap",
        ),
    ],
)
def test_the_sentence_gives_the_answer_in_the_targets_units(mean, answer, opening, error, ending):
    found = verdict(predicted(noisy(mean)))
    assert found.answer == answer
    assert found.sentence == (
        f"{opening}: the root mean squared error was {error}, "
        f"against 1.000 for each task learned alone{ending}."
    )
    assert found.gain.interval[0] < mean < found.gain.interval[1]
    assert found.gain.harmed == sum(gain < 0 for gain in noisy(mean))


@pytest.mark.parametrize(
    ("stream", "least"),
    [("independent", 0.93), ("neighbours correlated 0.5", 0.91), ("alike in groups of five", 0.91)],
)
def test_the_interval_covers_the_true_gain(stream, least):
    assert least <= coverage(stream, tasks=100, repeats=1000)[0] <= 0.975


def test_the_interval_scales_with_losses_of_any_size():
    gains = np.array(noisy(0.2))
    small, large = (paired_gain(unit * (1 - gains), [unit] * 40) for unit in (1e-200, 1e200))
    assert np.array(small.interval) / 1e-200 == pytest.approx(np.array(large.interval) / 1e200)


def test_shuffling_does_not_hide_that_neighbours_in_the_table_are_alike():
    gains = np.repeat([0.4, -0.3, 0.5, -0.2, 0.1], 20)
    visits = [attrs.evolve(v, span=(i + 1, i + 1)) for i, v in enumerate(predicted(gains).visits)]
    shuffled = report_of(np.random.default_rng(0).permutation(visits))
    assert verdict(shuffled).gain == verdict(report_of(visits)).gain
    assert verdict(shuffled).answer == "unclear"


def with_one_large(gains, large_gain, size):
    *small, last = predicted([*gains, large_gain]).visits
    baselines = {name: size * loss for name, loss in last.baselines.items()}
    return report_of([*small, attrs.evolve(last, loss=size * last.loss, baselines=baselines)])


@pytest.mark.parametrize("size", [40, 1600, 1e12])
@pytest.mark.parametrize(
    ("usual", "large", "answer"),
    [(0.1, 0.99, "helped"), (-0.2, -0.5, "harmed"), (0.0, 0.99, "unclear"), (0.2, -0.5, "unclear")],
)
def test_one_large_task_neither_hides_a_gain_nor_proves_one(usual, large, answer, size):
    report = with_one_large(noisy(usual, 39), large, size)
    found = verdict(report)
    assert found.answer == answer
    assert found.gain.mean == pytest.approx(report.baselines["alone"] - report.loss)
    assert bool(found.cautions) == (usual > 0 > large)


def test_a_large_gain_on_one_task_does_not_blur_small_gains_on_all_others():
    assert verdict(with_one_large([0.01] * 39, 0.75, size=4)).answer == "helped"


def test_tasks_of_any_sizes_that_all_gain_are_helped():
    rng = np.random.default_rng(0)
    for tasks in (10, 40, 1000):
        for sizes in rng.lognormal(0, 3, (20, tasks)):
            assert paired_gain(sizes * rng.uniform(0.1, 1, tasks), sizes).direction == 1


def test_neither_of_two_equal_methods_is_favoured_on_tasks_of_any_sizes():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 3, (400, 1, 60))
    directions = [paired_gain(*pair).direction for pair in sizes * rng.chisquare(2, (400, 2, 60))]
    assert max(directions.count(1), directions.count(-1)) <= 0.045 * len(directions)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ("absolute", "mean absolute error was 0.7500, against 1.000"),
        ("zero-one", "error rate was 75.0%, against 100.0%"),
        ("logistic", "log loss was 0.7500, against 1.000"),
    ],
)
def test_each_loss_has_its_measure(loss, words):
    assert words in verdict(attrs.evolve(predicted(noisy(0.25)), loss_name=loss)).sentence


def test_growth_curves_are_not_told_to_shuffle():
    table = schools().with_columns(age=pl.int_range(pl.len()).over("school"))
    found = judged(table.with_columns(y=5 * pl.col("age") + pl.col("school") + pl.col("x") / 10))
    assert found.answer != "withheld"
    assert "'age'" in found.cautions[0]
    assert "shuffle" not in " ".join([found.sentence, *found.cautions])


def test_ten_tasks_are_needed():
    assert verdict(predicted(noisy(0.5, 10))).answer == "helped"
    found = verdict(predicted(noisy(0.5, 9)))
    assert (found.answer, found.gain) == ("withheld", None)
    assert "too few tasks" in found.sentence


def test_visits_to_one_task_count_once():
    assert "too few" in verdict(predicted(noisy(0.5), ["a", "b"] * 20)).sentence


def test_a_table_sorted_by_target_gets_no_verdict_until_it_is_shuffled():
    table = schools().sort("school", "y")
    assert judged(table, shuffle=False).answer == "withheld"
    assert "`shuffle=True`" in judged(table, shuffle=False).sentence
    assert judged(table).answer == judged(table, shuffle=True).answer == "helped"


def test_few_shot_tasks_are_seen_to_be_sorted():
    assert (
        "sorted"
        in judged(schools(30, 3).sort("school", "y", descending=True), shuffle=False).sentence
    )


@pytest.mark.parametrize("rows", [2, 3, 5, 40])
def test_tasks_that_are_sorted_by_chance_rarely_cost_the_verdict(rows):
    rng, visits = np.random.default_rng(0), predicted(noisy(0.2), labels=rows).visits
    # The worst case: one label of a rare class, which is first or last in 2 of `rows` orders.
    reports = (
        report_of(attrs.evolve(v, sorted_target=rng.random() < 2 / rows) for v in visits)
        for _ in range(200)
    )
    assert np.mean([verdict(report).answer == "withheld" for report in reports]) <= 0.02


def test_interleaved_tasks_are_no_forecast():
    table = schools().with_columns(day=pl.int_range(pl.len()).over("school"))
    assert judged(table.drop("day")).cautions == ()
    found = judged(table.sort("day", "school").drop("day"))
    assert found.answer == "helped"
    assert "not a forecast" in found.cautions[0]


def test_two_files_in_one_life_are_not_interleaved():
    engine = lltk.Engine("pooled")
    for table in (schools(), schools(rows=7)):
        engine.run(lltk.read_tasks(table, task="school", target="y"))
    assert verdict(engine.report()).cautions == ()


def test_a_better_pooled_baseline_is_pointed_out():
    found = judged(schools(), meta="alone")
    assert "no difference" in found.sentence
    assert "pooled" in found.cautions[0]


@pytest.mark.parametrize(
    ("labels", "words"),
    [([], "nothing new"), ([[1.0, 2.0]], "baselines=True"), ([[np.nan] * 2], "no row was scored")],
)
def test_a_run_without_a_comparison_says_why(labels, words):
    found = verdict(lltk.Engine("alone").run(lltk.Task("a", np.eye(2), y) for y in labels))
    assert found.answer == "withheld"
    assert words in found.sentence


def test_a_perfect_baseline_has_no_share():
    visits = predicted(noisy(0.5)).visits
    found = verdict(report_of(attrs.evolve(v, baselines={"alone": 0.0}) for v in visits))
    assert "0.7071, against 0 for" in found.sentence
    assert found.gain.share is None


def test_no_loss_is_said_to_fall_by_more_than_all_of_it():
    gain = Gain(mean=1.6, interval=(0.8, 2.4), baseline=2.0, tasks=12, harmed=1)
    assert list(map(gain.written, gain.interval)) == ["40.0%", "100.0%"]
