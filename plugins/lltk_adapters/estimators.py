"""The engine as a scikit-learn regressor or classifier, with each row's task in a column of X."""

# mypy: disable-error-code="misc, untyped-decorator"
# (scikit-learn's base classes and decorators have no types.)

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from lltk import Array, Engine, LltkError, Task, build, check_aligned, read_frame, unsorted
from lltk_adapters.task_column import key_columns, split, with_key_columns


class _Lifelong(BaseEstimator):
    """What the regressor and the classifier share: tasks in, and one number per row out."""

    _losses: tuple[str, ...]
    _exposed = False  # whether it was fitted with exposures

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
        for learned in ("engine_", "classes_", "_numbered", "_exposed"):
            self.__dict__.pop(learned, None)
        return self

    def _learn(self, X: Any, y: Array, weight: Any, exposure: Any = None) -> Self:
        """Visit each task in X once, in order of first appearance unless y is sorted."""
        fitted = self.__sklearn_is_fitted__()
        engine = self.engine_ if fitted else self._new_engine(counts=exposure is not None)
        engine.run([task for _, task in self._tasks(engine, X, y, weight, exposure)])
        self._exposed = exposure is not None
        self.engine_: Engine = engine
        return self

    def _predict(
        self, X: Any, method: Callable[[Engine, Task], Array] = Engine.predict, exposure: Any = None
    ) -> Array:
        check_is_fitted(self)
        rows, tasks = zip(*self._tasks(self.engine_, X, exposure=exposure), strict=True)
        predictions = np.concatenate([method(self.engine_, task) for task in tasks])
        return predictions[np.argsort(np.concatenate(rows))]

    def _loss(self) -> str:
        return self.loss or self._losses[0]

    def _target(self) -> dict[str, Any]:
        """What the schema is to say of the target."""
        return {"classes": None}

    def _new_engine(self, *, counts: bool) -> Engine:
        meta, seed = build("meta", self.meta), self.random_state
        loss = "poisson" if counts and self.loss is None else self._loss()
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
        self,
        engine: Engine,
        X: Any,
        y: Array | None = None,
        weight: Any = None,
        exposure: Any = None,
    ) -> Iterator[tuple[Sequence[int], Task]]:
        """For each task in X, the positions of its rows, and the task."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        elif not len(X):
            raise LltkError("X has no rows.")
        weight, exposure = _per_row(weight, X, "sample_weight"), _per_row(exposure, X, "exposure")
        if weight is not None and not weight.any():
            raise LltkError("Every sample_weight is zero, so there is nothing to learn.")
        X, key = with_key_columns(X, self.task), tuple(key_columns(self.task))
        validate_data(self, X, reset=not self.__sklearn_is_fitted__(), skip_check_array=True)
        groups, features = split(X, self.task, getattr(self, "feature_names_in_", None))
        y = np.full(len(features), np.nan) if y is None else y
        check_consistent_length(features, y)
        matrix, _, schema = read_frame(features, like=engine.schema)
        target = attrs.evolve(schema.target, **self._target())
        named = key and all(isinstance(column, str) for column in key)
        column = (key if len(key) > 1 else key[0]) if named else None
        schema, peers = attrs.evolve(schema, target=target, task=column), tuple(groups)
        for name, rows in unsorted(groups, matrix, y, schema).items():
            yield (
                rows,
                Task(
                    name,
                    matrix[rows],
                    y[rows],
                    weight=None if weight is None else weight[rows],
                    exposure=None if exposure is None else exposure[rows],
                    schema=schema,
                    peers=peers,
                ),
            )


def _per_row(values: Any, X: Any, what: str) -> Array | None:
    """Weights or exposures as numbers of shape (rows,). One number stands for every row."""
    if values is None:
        return None
    check_aligned(X, values, what)
    numbers = np.asarray(values, dtype=float)
    if numbers.shape not in ((), (len(X),)):
        raise LltkError(f"X has {len(X):,} rows, but {what} has shape {numbers.shape}.")
    return np.broadcast_to(numbers, len(X))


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
        square, the default, absolute, or poisson for counts.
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

    _losses = ("square", "absolute", "poisson")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Learn afresh from X, of shape (rows, columns), and the numbers y, of shape (rows,).

        Parameters
        ----------
        sample_weight
            How many times each row counts, of shape (rows,).
        exposure
            What multiplies the mean of each row's count, of shape (rows,). It implies the poisson
            loss, and `predict` and `score` then need exposures too.
        """
        return self._reset().partial_fit(X, y, sample_weight, exposure)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Learn more rows, of new tasks or known ones. The arguments are those of `fit`."""
        self._require(exposure)
        check_aligned(X, y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        return self._learn(X, y, sample_weight, exposure)

    def predict(self, X: Any, exposure: Any = None) -> Array:
        """Each row's prediction, which is zero-shot for a task that was never seen.

        After a fit with exposures, give each row's `exposure`, or 1 for the rate.
        """
        self._require(exposure)
        return self._predict(X, exposure=exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² of the predictions under these exposures."""
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def _require(self, exposure: Any) -> None:
        if exposure is None and self._exposed:
            raise LltkError(
                "This model was fitted with exposures. Pass each row's as exposure=, or "
                "exposure=1 for rates."
            )


class LifelongClassifier(ClassifierMixin, _Lifelong):
    """Predict a class for rows of many related tasks, each helped by the others.

    The parameters are `LifelongRegressor`'s. `loss` is logistic for two classes and multinomial for
    more. hinge and zero-one take two classes, and give no probabilities. After fitting, `classes_`
    holds the labels in sorted order.
    """

    _losses = ("logistic", "multinomial", "hinge", "zero-one")
    _numbered: Any  # the classes in the order in which the engine met them

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._has_probabilities()
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn afresh from X, of shape (rows, columns), and the classes y, of shape (rows,).

        `sample_weight`, of shape (rows,), says how many times each row counts.
        """
        return self._reset().partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. Under the multinomial loss, a class may first come in any call.

        Otherwise the first call fixes them: if its y lacks one of the `classes`, name them all.
        """
        check_aligned(X, y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        given = np.unique(y) if classes is None else unique_labels(y, classes)
        fitted = self.__sklearn_is_fitted__()
        known = self._numbered if fitted else given[:0]
        new = given[[label not in known.tolist() for label in given.tolist()]]
        if fitted and len(new) and self.engine_.choices["loss"] != "multinomial":
            raise LltkError(
                f"{new.tolist()[0]!r} is neither of the two classes, {known.tolist()}. "
                'To let classes come later, fit with loss="multinomial".'
            )
        numbered = np.concatenate([known, new]) if len(new) else known
        if len(numbered) > 2 and not self._has_probabilities():
            raise LltkError(f"Only binary classification is supported by the {self.loss} loss.")
        if len(numbered) < 2:
            raise LltkError("There must be 2 classes or more, not 1 class.")
        order = np.argsort(numbered)
        self._numbered, self.classes_ = numbered, numbered[order]
        return self._learn(
            X, order[np.searchsorted(self.classes_, y)].astype(np.float64), sample_weight
        )

    def predict(self, X: Any) -> Any:
        """Each row's class, which is zero-shot for a task that was never seen."""
        likeliest = self._probabilities(X).argmax(axis=1)
        return self.classes_[likeliest]

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`, in the shape (rows, classes)."""
        return self._probabilities(X)

    def _has_probabilities(self) -> bool:
        return self.loss not in ("hinge", "zero-one")

    def _loss(self) -> str:
        return "multinomial" if len(self._numbered) > 2 else super()._loss()

    def _target(self) -> dict[str, Any]:
        if self._loss() == "multinomial":
            return {"classes": None, "levels": tuple(map(float, range(len(self._numbered))))}
        return {"classes": (0.0, 1.0)}

    def _probabilities(self, X: Any) -> Array:
        check_is_fitted(self)
        if self.engine_.choices["loss"] != "multinomial":
            greater = self._predict(X)
            return np.column_stack([1 - greater, greater])

        def by_class(engine: Engine, task: Task) -> Array:
            known, never = engine.probabilities(task), np.zeros(len(task.y))
            return np.column_stack([known.get(k, never) for k in np.argsort(self._numbered)])

        return self._predict(X, by_class)
