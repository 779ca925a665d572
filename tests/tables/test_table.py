import pickle

import numpy as np
import polars as pl
import pytest

from lltk import LltkError, Task, read_tasks
from tests.tables.samples import content, in_file_order, read_shops, shops

TABLE = read_shops(shops())


def test_tasks_come_in_order_of_first_appearance_and_rows_in_file_order():
    assert [task.name for task in TABLE] == ["007", "Zürich", "12"]
    assert TABLE[1].rows.tolist() == list(range(2, 31, 3))
    assert TABLE[1].y.tolist() == shops()["sales"][1::3].to_list()


def test_it_is_a_sequence():
    assert (len(TABLE), TABLE.rows, TABLE[-1].name) == (3, 30, "12")
    assert content(TABLE[::-2])[2] == content(TABLE)[2][::-2]
    assert (TABLE[1:].rows, TABLE[5:].rows, TABLE[1:].schema) == (20, 0, TABLE.schema)
    with pytest.raises(IndexError):
        TABLE[3]


def test_shuffling_reorders_tasks_and_their_rows_by_seed():
    tables = [read_shops(shops(), shuffle=True, seed=seed) for seed in (0, 0, 1, 2, 3)]
    assert content(tables[0]) == content(tables[1]) != content(tables[2])
    assert len({table.names for table in tables}) > 1
    np.testing.assert_equal(in_file_order(tables[0]), in_file_order(TABLE))
    for task in tables[0]:
        in_order = TABLE[TABLE.names.index(task.name)].rows.tolist()
        assert task.rows.tolist() != sorted(task.rows) == in_order


def test_a_pickle_is_hardly_larger_than_the_numbers():
    numbers = np.random.default_rng(0).normal(size=(2_000, 10))
    frame = pl.DataFrame(numbers).with_columns(task=np.arange(2_000) % 100)
    table = read_tasks(frame, task="task", target="column_0")
    assert len(pickle.dumps(table)) < 1.1 * numbers.nbytes
    assert content(pickle.loads(pickle.dumps(table))) == content(table)


def test_weights_and_exposures_stay_with_their_rows():
    task = Task("a", np.eye(3), [1, 2, 3], weight=[0, 1, 2], exposure=[4, 5, 6]).take(slice(1, 3))
    assert (task.weight.tolist(), task.exposure.tolist()) == ([1, 2], [5, 6])


@pytest.mark.parametrize(
    "option",
    [{"weight": [1, -1]}, {"weight": [1, np.nan]}, {"exposure": [1, 0]}, {"exposure": [1]}],
)
def test_a_bad_weight_or_exposure_is_refused(option):
    with pytest.raises(LltkError, match=next(iter(option))):
        Task("a", np.eye(2), [1, 2], **option)
