"""Any scikit-learn regressor, classifier or pipeline as a within-task learner."""

from collections.abc import Mapping
from copy import deepcopy
from inspect import signature
from typing import Any, Self

import attrs
import numpy as np

from lltk import Array, BatchLearner, Context, LltkError, OnlineLearner, UnmetNeed, state_type
from lltk_adapters import boosters
from lltk_adapters.calibration import (
    Calibrated,
    base_odds,
    clip_odds,
    label_weights,
    log_odds,
    refuse_classifier,
)
from lltk_adapters.models import Library, fields, guarded, log_once, names_code, one_line

_TRIAL_ROWS = 128, 2048  # the sizes of `_try_more_rows`: the first is quick, and enough for most
_JITTER = 0.1  # the noise on its rows, relative to each column's size
_LIBRARY = Library(
    "sklearn", "get_params", "sklearn.linear_model.Ridge", "sklearn.pipeline.make_pipeline"
)


@state_type(
    "lltk_adapters.Fitted",
    dump=lambda own: fields(own, "estimator"),
    restore=lambda own: SklearnState(**own | {"estimator": _completed(own["estimator"])}),
)
@attrs.frozen(eq=False)
class SklearnState:
    """One task's fit to its first `rows` rows, using those of `width` features in `columns`.

    `estimator` is None if it could not be fitted. The score is then `fallback`: the mean label,
    or the log-odds of the base rate. `corrects` says that it was fitted on top of offsets.
    """

    estimator: Any
    columns: Any
    rows: int
    fallback: float
    corrects: bool = False
    width: int = 0


@attrs.frozen
class Sklearn(BatchLearner):
    """Any scikit-learn regressor, classifier or pipeline, refitted as a task's rows double.

    Parameters
    ----------
    estimator
        An object, a dotted path with any parameters, as in `(sklearn.svm.SVR:C=3,kernel=linear)`,
        or a list of those for a pipeline. By default it is `Ridge` for numbers and
        `LogisticRegression` for classes. Only clones of it are fitted.
    """

    retains_rows = True
    example_runs = (
        {"learner": "sklearn:estimator=sklearn.tree.ExtraTreeClassifier", "loss": "logistic"},
    )
    estimator: Any = None
    _template: Any = attrs.field(init=False, eq=False, repr=False)

    @_template.default
    def _built(self) -> Any:
        if self.estimator is None:
            return None
        from sklearn.base import clone

        estimator = _completed(_LIBRARY.build(self.estimator))
        with guarded(estimator, 0):
            role = _role(estimator)
            estimator = deepcopy(clone(estimator))  # a FrozenEstimator is its own clone
        if role not in ("regressor", "classifier", None) or not hasattr(estimator, "predict"):
            raise LltkError(f"{one_line(estimator)} is neither a regressor nor a classifier.")
        return estimator

    @classmethod
    def wrap(cls, foreign: object) -> Self | None:
        return cls(foreign) if hasattr(foreign, _LIBRARY.method) else None

    def saved_options(self) -> Mapping[str, Any]:
        return {
            **super().saved_options(),
            "estimator": _LIBRARY.saved(self.estimator, self._template),
        }

    @classmethod
    def imports(cls, options: Mapping[str, Any]) -> bool:
        return names_code([options.get("estimator")])

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if self._template is not None and _role(self._template) == "classifier":
            refuse_classifier(one_line(self._template), ctx)

    @property
    def takes_offset(self) -> bool:  # type: ignore[override]
        """Whether the estimator is a classifier whose own `fit` takes an offset."""
        return boosters.takes_offset(self._template)

    def online(self) -> OnlineLearner:
        return Calibrated(super().online())

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> SklearnState:
        rng = np.random.default_rng(ctx.rng.integers(2**63))
        blank = SklearnState(None, None, len(y), _fallback(y, offset, ctx), width=Z.shape[1])
        if ctx.loss.classes and (y == y[0]).all():
            return blank
        template = _default(ctx) if self._template is None else self._template
        extras = boosters.head_start(template, offset) if offset.any() else {}
        with guarded(template, len(y)):
            for columns in _column_choices(Z):
                try:
                    estimator = _fitted(template, Z[:, columns], y, rng, ctx, **extras)
                    return attrs.evolve(
                        blank, estimator=estimator, columns=columns, corrects=bool(extras)
                    )
                except _refusals() as error:
                    refusal = error
            _try_more_rows(template, Z, y, rng, ctx)
        log_once(template, len(y), refusal, "(Until it fits, the mean label is predicted.)")
        return blank

    def predict(self, state: SklearnState, Z: Array, offset: Array, ctx: Context) -> Array:
        scores = np.full(len(Z), state.fallback)
        if state.estimator is not None and len(Z):
            with guarded(state.estimator, state.rows):
                rows = Z[:, state.columns]
                own = (
                    boosters.corrections(state.estimator, rows)
                    if state.corrects
                    else _scores(state.estimator, rows, ctx)
                )
            scores = np.where(np.isnan(own), scores, own)  # as when no neighbour is in range
        return offset + clip_odds(scores, state.rows, ctx) if ctx.loss.classes else scores

    def linear_weights(self, state: SklearnState, ctx: Context) -> tuple[Array, float]:
        """Those of a linear regressor for numbers, or of a linear classifier."""
        from sklearn.linear_model._base import LinearClassifierMixin, LinearModel

        model = _default(ctx) if self._template is None else self._template
        if not isinstance(model, LinearClassifierMixin if ctx.loss.classes else LinearModel):
            raise UnmetNeed(f"The scores of {one_line(model)} are not linear in its features.")
        weights = np.zeros(state.width)
        if state.estimator is None:
            return weights, state.fallback
        weights[state.columns] = np.ravel(state.estimator.coef_)
        return weights, float(np.ravel(state.estimator.intercept_)[0])


def _completed(model: Any) -> Any:
    """A saved model, with the default of each parameter that scikit-learn has added since."""
    if isinstance(model, list | tuple):
        for part in model:
            _completed(part)
    elif type(model).__module__.startswith("sklearn.") and hasattr(model, "get_params"):
        for name, parameter in signature(type(model)).parameters.items():
            if parameter.default is not parameter.empty and not hasattr(model, name):
                setattr(model, name, parameter.default)
        _completed(list(vars(model).values()))
    return model


def _refusals() -> tuple[type[Exception], ...]:
    """What estimators raise at rows that are too few or too alike, and also at real mistakes."""
    return ValueError, ArithmeticError, IndexError, *boosters.errors()


def _default(ctx: Context) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge

    return LogisticRegression() if ctx.loss.classes else Ridge()


def _fallback(y: Array, offset: Array, ctx: Context) -> float:
    if ctx.loss.classes:
        return float(base_odds(label_weights(y, offset).sum(axis=0)))
    return float(y.mean())


def _role(estimator: Any) -> str | None:
    from sklearn.utils import get_tags

    role: str | None = get_tags(estimator).estimator_type
    return role


def _column_choices(Z: Array) -> list[Any]:
    """All columns, and then those that vary: some estimators divide by each one's variance."""
    everything, varying = np.arange(Z.shape[1]), np.flatnonzero((Z[0] != Z).any(axis=0))
    return [everything, varying] if 0 < len(varying) < len(everything) else [everything]


def _fitted(
    template: Any, Z: Array, y: Array, rng: np.random.Generator, ctx: Context, **extras: Array
) -> Any:
    """A seeded clone, fitted and tried on a row: too few neighbours only show in predicting."""
    from sklearn.base import clone

    estimator, first = clone(template), Z[:1].copy()
    for part in (estimator, *estimator.get_params().values()):  # splitters have seeds too
        if getattr(part, "random_state", 0) is None:
            part.random_state = int(rng.integers(2**31))
    estimator.fit(
        Z, (y > 0).astype(int) if _role(estimator) == "classifier" else y.copy(), **extras
    )
    if np.isnan(_scores(estimator, first, ctx)).any():
        raise ValueError("It predicts NaN for a row that it was fitted to.")
    return estimator


def _try_more_rows(
    template: Any, Z: Array, y: Array, rng: np.random.Generator, ctx: Context
) -> None:
    """Raise the estimator's error if it would refuse more rows like these too: that one is real.

    The trial repeats the rows, with both classes equally often, and adds a little noise.
    """
    groups = [np.flatnonzero(y > 0), np.flatnonzero(y < 0)] if ctx.loss.classes else [range(len(y))]

    def trial(size: int) -> None:
        rows = np.concatenate([np.resize(group, max(size, len(y))) for group in groups])
        labels = y[rows] if ctx.loss.classes else _jittered(y[rows], rng)
        _fitted(template, _jittered(Z[rows], rng), labels, rng, ctx)

    try:
        trial(_TRIAL_ROWS[0])
    except _refusals():
        trial(_TRIAL_ROWS[1])


def _jittered(values: Array, rng: np.random.Generator) -> Array:
    """Values moved a little away from zero, so that they all differ and keep their signs."""
    noise = _JITTER * (np.abs(values).max(axis=0) + 1) * rng.random(values.shape)
    jittered: Array = values + np.where(values < 0, -noise, noise)
    return jittered


def _scores(estimator: Any, Z: Array, ctx: Context) -> Array:
    """Predicted numbers, or log-odds that may be infinite. A regressor's mean of ±1 is 2p − 1."""
    if _role(estimator) == "classifier":
        if hasattr(estimator, "predict_proba"):
            found = np.asarray(estimator.predict_proba(Z), dtype=np.float64).reshape(len(Z), -1)
            return found[:, -1] if boosters.gives_raw_scores(estimator) else log_odds(found[:, 1])
        if hasattr(estimator, "decision_function"):
            return np.asarray(estimator.decision_function(Z), dtype=np.float64).reshape(len(Z))
    means = np.asarray(estimator.predict(Z), dtype=np.float64).reshape(len(Z))
    return log_odds((1 + means) / 2) if ctx.loss.classes else means
