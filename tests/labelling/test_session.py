"""`LabellingSession`, and what it asks of a meta-updater."""

import attrs
import numpy as np
import pytest

import lltk
from tests.labelling.people import LABELS, answer, finish, lines, read_lines, write_lines


def session(**options):
    return lltk.LabellingSession("t.csv", task="task", target="y", **options)


def test_one_session_does_what_many_commands_do(certify, requests, tmp_path):
    found, asked = finish(certify, requests, "--predictions", "p.csv")
    with session(epsilon=0.2, state="s.lltk") as labelling:
        assert labelling.run() == len(read_lines(labelling.requests))
        first = labelling.report().tasks[0]
        rows = [int(line["row"]) for line in read_lines(labelling.requests)]
        assert first.facts["waiting"] == sorted(row - 1 for row in rows if row <= 300)
        with pytest.raises(lltk.LltkError, match="in use"):
            session(state="s.lltk")
        answered = answer(labelling.requests, LABELS)
        while labelling.run():
            answered += answer(labelling.requests, LABELS)
    assert (answered, labelling.report().labels) == (asked, found["labels"])
    assert labelling.engine.choices["meta"].planned == 3
    labelling.write_predictions("q.csv")
    assert read_lines(tmp_path / "q.csv") == read_lines(tmp_path / "p.csv")
    with pytest.raises(lltk.LltkError, match="has ended"):
        labelling.run()


def test_a_session_that_is_refused_lets_go_of_its_state(certify):
    certify()
    with pytest.raises(lltk.LltkError, match=r"made with delta 0\.05"):
        session(delta=0.3)
    assert certify().status == 3


def test_a_corrected_answer_voids_a_task_with_a_key_of_two_columns(certify, tmp_path):
    write_lines(tmp_path / "t.csv", [line | {"site": "a/b"} for line in lines([""] * 900)])
    with lltk.LabellingSession("t.csv", task=["task", "site"], target="y", epsilon=0.2) as s:
        while s.run():
            answer(s.requests, LABELS)
        answer(s.requests, [{"yes": "no", "no": "yes"}[label] for label in LABELS])
        assert s.run()
        assert not all(task.certified for task in s.report().tasks)


@attrs.frozen
class Second(lltk.MetaUpdater):
    """Certifies the task "hard" only once it has met another."""

    name = "second"
    default_loss = "zero-one"

    def predict(self, state, memory, X, ctx):
        return np.ones(len(X))

    def certify(self, state, memory, oracle, ctx):
        met = (state or 0) + (oracle.number > 1)
        certificate = lltk.Certificate(certified=met > 0, route="base", reason="It is too early.")
        return lltk.Step(met, None, certificate=certificate)


@attrs.frozen
class Declared(Second):
    @staticmethod
    def resources(state, facts):
        return {"met": state}


@pytest.mark.parametrize(("meta", "retried"), [(Second(), False), (Declared(), True)])
def test_a_task_is_retried_when_the_resources_have_grown(meta, retried):
    tasks = [lltk.Task(name, np.eye(2), [1, -1]) for name in ("hard", "easy")]
    visits = lltk.Engine(meta, bounds=()).run(tasks).visits
    assert [visit.certified for visit in visits] == [False, True] + [True] * retried


def test_a_capability_follows_from_its_method_unless_it_is_declared():
    class Learning:
        def learn(self, state, memory, task, ctx): ...

    class Both(Learning, Second): ...

    class Withheld(Both):
        learns = False

    class Heir(Withheld): ...

    assert [kind.learns for kind in (Second, Both, Withheld, Heir)] == [False, True, False, False]
    assert issubclass(Second, lltk.Certifier)
    assert not isinstance(lltk.build("meta", "alone"), lltk.Certifier)


def test_answers_are_entered_commonest_first(certify):
    with session() as labelling:
        labelling.run()
        answer(labelling.requests, ["no" if row % 4 else "yes" for row in range(900)])
        labelling.run()
    for account in labelling.engine.attachment("labels", dict).accounts.values():
        assert list(account.paid.values()) == sorted(account.paid.values())
