"""The engine as a scikit-learn regressor or classifier, with each row's task in a column of X."""

# mypy: disable-error-code="misc, untyped-decorator"
# (scikit-learn's base classes and decorators have no types.)

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lltk import Array, Engine, LltkError, Task, build, check_aligned, read_frame
from lltk_adapters.task_column import key_columns, split, with_key_columns


class _Lifelong(BaseEstimator):
    """What the regressor and the classifier share: tasks in, and one number per row out."""

    _losses: tuple[str, ...]

    def __init__(
        self,
        task: str | int | Sequence[str | int] | None = None,
        *,
        meta: object = "auto",
        learner: object = None,
        ground: object = None,
        loss: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.task = task
        self.meta = meta
        self.learner = learner
        self.ground = ground
        self.loss = loss
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "engine_")

    def _forget(self) -> Self:
        for learned in ("engine_", "classes_"):
            self.__dict__.pop(learned, None)
        return self

    def _learn(self, X: Any, y: Array) -> Self:
        """Visit each task in X once, in order of first appearance."""
        first = not self.__sklearn_is_fitted__()
        engine = self._new_engine() if first else self.engine_
        tasks, features = self._split(X, reset=first)
        check_consistent_length(features, y)
        matrix, _, schema = read_frame(features, like=engine.schema)
        target = attrs.evolve(schema.target, classes=(0.0, 1.0) if is_classifier(self) else None)
        key = tuple(key_columns(self.task))
        named = key and all(isinstance(column, str) for column in key)
        column = (key if len(key) > 1 else key[0]) if named else None
        schema, peers = attrs.evolve(schema, target=target, task=column), tuple(tasks)
        for name, rows in tasks.items():
            engine.learn(Task(name, matrix[rows], y[rows], schema=schema, peers=peers))
        self.engine_: Engine = engine
        return self

    def _predict(self, X: Any) -> Array:
        check_is_fitted(self)
        tasks, features = self._split(X, reset=False)
        matrix, _, schema = read_frame(features, like=self.engine_.schema)
        predictions, peers = np.full(len(matrix), np.nan), tuple(tasks)
        for name, rows in tasks.items():  # a visit without labels predicts, and learns nothing
            unlabelled = Task(
                name, matrix[rows], np.full(len(rows), np.nan), schema=schema, peers=peers
            )
            predictions[rows] = self.engine_.learn(unlabelled).predictions
        return predictions

    def _new_engine(self) -> Engine:
        meta, loss, seed = build("meta", self.meta), self.loss or self._losses[0], self.random_state
        if loss not in self._losses:
            raise LltkError(f"{type(self).__name__} takes the loss {' or '.join(self._losses)}.")
        if not meta.learns:
            raise LltkError(
                f"{meta.name} certifies tasks, and cannot predict every row as an estimator must."
            )
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Engine(
            meta,
            learner=self.learner,
            ground=self.ground,
            loss=loss,
            seed=int(seed),
            baselines=False,
        )

    def _split(self, X: Any, *, reset: bool) -> tuple[dict[str, list[int]], Any]:
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        elif not len(X):
            raise LltkError("X has no rows.")
        X = with_key_columns(X, self.task)
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", None)
        return split(X, self.task, None if names is None else list(names))


class LifelongRegressor(RegressorMixin, _Lifelong):
    """Predict a number for rows of many related tasks, each helped by the others.

    `task` is the name or position of the column of X that names each row's task, or a list
    of those. With None, all
    rows are one task. `meta`, `learner`, `ground` and `loss` (square, or absolute) are the
    engine's, and `random_state` its seed. After fitting, `engine_` is that `lltk.Engine`.
    """

    _losses = ("square", "absolute")

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the tasks in X from nothing, in order of first appearance."""
        return self._forget().partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn more rows, of new tasks or known ones."""
        check_aligned(X, y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        return self._learn(X, y)

    def predict(self, X: Any) -> Array:
        """Each row's prediction, which is zero-shot for a task that was never seen."""
        return self._predict(X)


class LifelongClassifier(ClassifierMixin, _Lifelong):
    """Predict one of two classes for rows of many related tasks, each helped by the others.

    The parameters are `LifelongRegressor`'s. `loss` is logistic, or else hinge or zero-one, which
    give no probabilities. After fitting, `classes_` holds the two labels in sorted order.
    """

    _losses = ("logistic", "hinge", "zero-one")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the tasks in X from nothing, in order of first appearance."""
        return self._forget().partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows. If the first call's y lacks one of the two `classes`, name them."""
        check_aligned(X, y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        known = getattr(self, "classes_", None)
        if known is None:
            known = np.unique(y if classes is None else classes)
        if len(known) != 2:
            raise LltkError(
                f"Only binary classification is supported. There must be 2 classes, "
                f"not {len(known)} class{'es' * (len(known) != 1)}."
            )
        strays = {*y.tolist(), *([] if classes is None else classes)} - {*known.tolist()}
        if strays:
            raise LltkError(f"{min(strays)!r} is neither of the two classes, {known.tolist()}.")
        self._learn(X, (y == known[1]).astype(np.float64))
        self.classes_: Any = known
        return self

    def predict(self, X: Any) -> Any:
        """Each row's class, which is zero-shot for a task that was never seen."""
        greater = self._predict(X) > 0.5
        return self.classes_[greater.astype(int)]

    @available_if(lambda self: self.loss in (None, "logistic"))
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`."""
        greater = self._predict(X)
        return np.column_stack([1 - greater, greater])
