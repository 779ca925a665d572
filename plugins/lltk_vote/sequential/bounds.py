"""The guarantee of a run whose certificates come from sequential tests."""

import attrs

from lltk import Bound, Context, Guarantee, Record, UnmetNeed
from lltk_vote.bounds import error_quantity


@attrs.frozen
class SequentialError(Bound):
    """The error of every task that a sequential test certified (Ville's inequality)."""

    name = "sequential-error"
    example_runs = ({"meta": "vote-sequential:epsilon=0.3"},)

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        untested = f"{ctx.meta.name} does not certify tasks by a sequential test."
        epsilon, delta = record.facts("tested_at", untested)[0]
        if not any(visit.certified for visit in record.visits):
            raise UnmetNeed("No task is certified.")
        return Guarantee(
            value=epsilon,
            quantity=error_quantity(record),
            assumptions=(
                f"The tests were not unlucky, which has probability at least {1 - delta:.12g}.",
                "Test rows are independent draws of those, labelled blind to the predictions.",
            ),
        )
