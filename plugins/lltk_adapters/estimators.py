"""The engine as a scikit-learn regressor or classifier, with each row's task in a column of X."""

# mypy: disable-error-code="misc, untyped-decorator"
# (scikit-learn's base classes and decorators have no types.)

from collections.abc import Iterator, Sequence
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

    def _reset(self) -> Self:
        for learned in ("engine_", "classes_"):
            self.__dict__.pop(learned, None)
        return self

    def _learn(self, X: Any, y: Array) -> Self:
        """Visit each task in X once, in order of first appearance."""
        engine = self.engine_ if self.__sklearn_is_fitted__() else self._new_engine()
        for _, task in self._tasks(engine, X, y):
            engine.learn(task)
        self.engine_: Engine = engine
        return self

    def _predict(self, X: Any) -> Array:
        check_is_fitted(self)
        rows, tasks = zip(*self._tasks(self.engine_, X), strict=True)
        predictions = np.concatenate([self.engine_.predict(task) for task in tasks])
        return predictions[np.argsort(np.concatenate(rows))]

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

    def _tasks(
        self, engine: Engine, X: Any, y: Array | None = None
    ) -> Iterator[tuple[list[int], Task]]:
        """For each task in X, the positions of its rows, and the task."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        elif not len(X):
            raise LltkError("X has no rows.")
        X, key = with_key_columns(X, self.task), tuple(key_columns(self.task))
        validate_data(self, X, reset=not self.__sklearn_is_fitted__(), skip_check_array=True)
        groups, features = split(X, self.task, getattr(self, "feature_names_in_", None))
        y = np.full(len(features), np.nan) if y is None else y
        check_consistent_length(features, y)
        matrix, _, schema = read_frame(features, like=engine.schema)
        target = attrs.evolve(schema.target, classes=(0.0, 1.0) if is_classifier(self) else None)
        named = key and all(isinstance(column, str) for column in key)
        column = (key if len(key) > 1 else key[0]) if named else None
        schema, peers = attrs.evolve(schema, target=target, task=column), tuple(groups)
        for name, rows in groups.items():
            yield rows, Task(name, matrix[rows], y[rows], schema=schema, peers=peers)


class LifelongRegressor(RegressorMixin, _Lifelong):
    """Predict a number for rows of many related tasks, each helped by the others.

    Parameters
    ----------
    task
        The name or position of the column of X that names each row's task, or a list of those.
        With None, all rows are one task.
    meta, learner, ground
        As for `lltk.Engine`.
    loss
        square, the default, or absolute.
    random_state
        The engine's seed.

    Attributes
    ----------
    engine_
        The fitted `lltk.Engine`.

    Examples
    --------
    >>> X = np.array([[store, price] for store in (1, 2) for price in range(30)])
    >>> model = LifelongRegressor(task=0).fit(X, 100 * X[:, 0] - 2 * X[:, 1])
    >>> model.predict([[1, 10], [2, 10]]).round(-1)
    array([ 80., 180.])
    """

    _losses = ("square", "absolute")

    def fit(self, X: Any, y: Any) -> Self:
        """Learn afresh from X, of shape (rows, columns), and the numbers y, of shape (rows,)."""
        return self._reset().partial_fit(X, y)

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
        """Learn afresh from X, of shape (rows, columns), and the classes y, of shape (rows,)."""
        return self._reset().partial_fit(X, y)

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
        """Each row's probability of each of `classes_`, in shape (rows, 2)."""
        greater = self._predict(X)
        return np.column_stack([1 - greater, greater])
