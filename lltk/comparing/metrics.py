"""What an evaluation measures: the engine's own loss, or one of scikit-learn's metrics."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest
from lltk.predictions.held_out import HeldOut

# What a metric takes for classes, by the name that scikit-learn gives its second parameter.
_RESPONSES = {
    "y_proba": "predict_proba",
    "y_prob": "predict_proba",
    "y_score": ("decision_function", "predict_proba"),
    "pred_decision": "decision_function",
}
_LOWER_IS_BETTER = ("_loss", "_error", "_deviance")


@attrs.frozen
class Metric:
    """A measure of held-out scores, with its `name` and its direction."""

    name: str | None
    greater_is_better: bool
    measure: Callable[[HeldOut], float]


def metric_of(given: Any, greater_is_better: bool | None) -> Metric:
    """The metric for None, a scorer or its name, or a function of labels and predictions."""
    if given is None:
        return Metric(None, False, lambda rows: rows.loss.mean(rows.scores, rows.y))
    from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

    if isinstance(given, str):
        if given not in get_scorer_names():
            raise LltkError(f"There is no metric {given!r}. {suggest(given, get_scorer_names())}")
        name, scorer, greater = given, get_scorer(given), True
    elif hasattr(given, "get_metadata_routing"):
        name, scorer, greater = repr(given), given, True
    elif callable(given) and len(parameters := list(signature(given).parameters)) > 1:
        name = getattr(getattr(given, "func", given), "__name__", repr(given))
        scorer = make_scorer(given, response_method=_RESPONSES.get(parameters[1], "predict"))
        greater = _direction(name, given) if greater_is_better is None else greater_is_better
    else:
        raise LltkError(f"A metric is a name, a scorer or a function of two arrays, not {given!r}.")

    def measure(rows: HeldOut) -> float:
        model = _Predicted(rows)
        return float(scorer(model, model.y, model.y))

    return Metric(name, greater if greater_is_better is None else greater_is_better, measure)


def _direction(name: str, function: Any) -> bool:
    """Whether greater is better, by scikit-learn's convention for names."""
    own = getattr(function, "func", function).__module__.startswith("sklearn.")
    if not own and not name.endswith(("_score", *_LOWER_IS_BETTER)):
        raise LltkError(f"Say which way the metric {name} points, with greater_is_better=.")
    return not name.endswith(_LOWER_IS_BETTER)


class _Predicted:
    """Held-out scores, in the form of the fitted estimator that a scorer asks for predictions."""

    def __init__(self, rows: HeldOut) -> None:
        self._rows, family = rows, rows.loss.family
        self._classifies = family in ("binary", "categorical")
        if family == "categorical":
            labels = rows.target.decode(np.eye(rows.scores.shape[1]), rows.loss)
            self.y, self._order = labels[rows.y.astype(int)], np.argsort(labels)
            self.classes_ = labels[self._order]
        elif family == "binary":
            self.classes_ = np.array([0, 1])
            self.y = (rows.y > 0).astype(int)
        else:
            self.y = rows.target.decode(rows.y, rows.loss) if rows.loss.residuals else rows.y

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("classifier" if self._classifies else "regressor", TargetTags(required=True))

    def predict(self, _: object) -> Array:
        if self._rows.loss.classes:
            return (self._rows.scores >= 0).astype(int)
        return self._rows.target.decode(self._rows.scores, self._rows.loss)

    def decision_function(self, rows: object) -> Array:
        return self._rows.scores if self._rows.loss.classes else self.predict_proba(rows)

    def predict_proba(self, _: object) -> Array:
        scores, loss = self._rows.scores, self._rows.loss
        if loss.family == "categorical":
            return np.exp(scores[:, self._order])
        if loss.name != "logistic":
            raise ValueError(f"It needs probabilities, which the {loss.name} loss does not give.")
        return np.asarray(np.exp(-np.logaddexp(0.0, np.column_stack([scores, -scores]))))
