"""What Ville's inequality says of a run."""

import attrs

from lltk import Bound, Context, Guarantee, Record


@attrs.frozen
class SequentialError(Bound):
    """The error of every task that a sequential test certified (Ville's inequality)."""

    name = "sequential-error"
    example_runs = ({"meta": "vote-sequential:epsilon=0.3"},)

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        untested = f"{ctx.meta.name} does not certify tasks by a sequential test."
        epsilon, delta = record.facts("tested_at", untested)[0]
        measure = record.visits[0].facts.get("measure", "error")
        whose = "the certified tasks together" if "pooled" in measure else "a certified task"
        return Guarantee(
            value=epsilon,
            quantity=f"largest {measure} of {whose}, on {record.certified_rows()}",
            assumptions=(
                f"The tests were not unlucky, which has probability at least {1 - delta:.12g}.",
                "Test rows are drawn at random, and labelled without seeing the predictions.",
            ),
        )
