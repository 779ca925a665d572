"""The dynamic prior for people to read: each task's present level, and the features' effects."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Knowledge
from lltk.numerics import Indices, rows_at
from lltk_dynamic.advice import TimedRows
from lltk_dynamic.design import FIXED
from lltk_dynamic.forecasting import advise
from lltk_dynamic.links import LOGIT_PER_PROBIT
from lltk_dynamic.model import DynamicModel
from lltk_dynamic.weighing import normalised
from lltk_dynamic.windows import NAMES


@attrs.frozen(eq=False)
class LinearSummary:
    """One candidate as coefficients of the encoded columns, of which the first is the constant.

    The constant's coefficient is the forecast for the next step, where all other columns are 0.
    `own` and `own_uncertainty` have a row for each task.
    """

    shared: Array
    covariance: Array
    uncertainty: Array
    own: Array
    own_uncertainty: Array

    @classmethod
    def of(
        cls,
        model: DynamicModel,
        columns: Indices,
        centre: Array,
        spread: Array,
        origin: float,
        *,
        logs: bool,
    ) -> LinearSummary:
        """That of the best candidate on the scale of the scores: on logarithms if `logs`.

        `columns` are those that hold features. `centre`, `spread` and `origin` are a batch's.
        """
        first, drifts = logs * len(model.drifts), len(model.drifts)
        best = first + int(np.argmax(model.standings.support[0, first : first + drifts]))
        tasks, prior = np.arange(len(model.histories.last)), model.population
        known = ~np.isnan(model.histories.last)
        to_columns = np.zeros((len(spread), prior.width))
        features = columns[model.design.features]
        to_columns[features, FIXED - 1 + np.arange(len(features))] = spread[features]

        means, roots = (part[:, best] for part in model.posteriors(tasks))
        posterior = roots @ roots.swapaxes(1, 2)
        own, own_uncertainty = means @ to_columns.T, to_columns @ posterior @ to_columns.T
        shared = to_columns @ prior.mean[best]
        covariance = to_columns @ prior.covariance[best] @ to_columns.T
        error = prior.mean_uncertainty(best, posterior[known].sum(axis=0), int(known.sum()))
        uncertainty = to_columns @ error @ to_columns.T

        times, local = (np.full(len(tasks), time) for time in model.clock.following())
        filters = advise(
            model, TimedRows(tasks, np.tile(centre[columns], (len(tasks), 1)), times, local)
        ).filters
        own[:, 0], own_uncertainty[:, 0, 0] = filters.means[:, best], filters.variances[:, best]
        factor = LOGIT_PER_PROBIT
        if model.numbers:
            factor, noise = 1.0, model.drifts[best - first].noise
            own[:, 0] += model.numbers.origins[int(logs)] - origin
            own_uncertainty[:, 0, 0] *= (
                1 - noise * filters.settled[:, best] / filters.drift[:, best]
            )
        shared[0], covariance[0, 0] = own[known, 0].mean(), own[known, 0].var()
        uncertainty[0, 0] = (covariance[0, 0] + own_uncertainty[known, 0, 0].mean()) / known.sum()
        return cls(
            shared=factor * shared,
            covariance=factor**2 * covariance,
            uncertainty=factor**2 * uncertainty,
            own=factor * own,
            own_uncertainty=factor**2 * own_uncertainty,
        )

    def knowledge(self, model: DynamicModel, task: int | None) -> Knowledge:
        """What all tasks share and, given a task's number, its own."""
        if task is not None and np.isnan(rows_at(model.histories.last, np.array([task]), np.nan)):
            task = None  # the copy for a class that came late has not seen every task
        support = model.standings.support[0]
        shares = normalised(np.exp(support - support.max()))
        if task is not None:
            shares = model.standings.at(model.histories.take(np.array([task])).record, np.ones(1))[
                0
            ][0]
        links = model.numbers.links if model.numbers else ("probit",)
        names = [f"{drift.name} level, {link}" for link in links for drift in model.drifts]
        names += NAMES * bool(model.numbers)
        own_uncertainty = None if task is None else self.own_uncertainty[task]
        return Knowledge(
            shared=self.shared,
            covariance=self.covariance,
            uncertainty=self.uncertainty,
            own=None if task is None else self.own[task],
            own_uncertainty=own_uncertainty,
            deviation_uncertainty=own_uncertainty,
            weights=dict(zip(names, shares.tolist(), strict=True)),
        )
