"""Any river regressor, classifier or pipeline as a within-task learner."""

from collections.abc import Mapping
from copy import deepcopy
from inspect import signature
from typing import Any, Self

import attrs
import numpy as np

from lltk import Array, Context, LltkError, OnlineLearner, UnmetNeed, state_type
from lltk_adapters.calibration import Calibrated, clip_odds, log_odds, refuse_classifier
from lltk_adapters.models import Library, fields, guarded, names_code, one_line

_ADAGRAD_RATE = 0.3  # of the default classifier
_LIBRARY = Library(
    "river", "learn_one", "river.tree.HoeffdingTreeRegressor", "river.compose.Pipeline"
)


@state_type("lltk_adapters.Learning", dump=lambda own: fields(own, "model"))
@attrs.define(eq=False)
class RiverState:
    """One task's `model`, whether it `classifies`, and its numbers of `rows` and of features."""

    model: Any
    classifies: bool
    rows: int = 0
    width: int = 0

    def predict(self, x: dict[str, float]) -> float:
        """The expected label of a row, or 0 before the model has learned anything."""
        if not self.rows:
            return 0.0
        if not self.classifies:
            return float(self.model.predict_one(x) or 0.0)
        try:
            probabilities = self.model.predict_proba_one(x)
        except NotImplementedError:
            probabilities = {self.model.predict_one(x): 1.0}
        return float(probabilities.get(True, 0.0) - probabilities.get(False, 0.0))

    def learn(self, x: dict[str, float], y: float) -> None:
        self.model.learn_one(x, y > 0 if self.classifies else y)
        self.rows += 1


@attrs.frozen
class River(OnlineLearner):
    """Any river regressor, classifier or pipeline, learning a row at a time.

    Parameters
    ----------
    model
        An object, a dotted path with any parameters, as in `(river.forest.ARFRegressor:seed=5)`,
        or a list of those for a pipeline. By default it is `BayesianLinearRegression` for numbers,
        and `LogisticRegression` with AdaGrad for classes: plain gradient steps can diverge on
        unscaled arrays. Only clones of it learn, on features named x0, x1 and so on.
    """

    retains_rows = True  # nearest neighbours do, and river cannot tell which other models do
    example_runs = (
        {"learner": "river:model=(river.forest.AMFClassifier:n_estimators=2)", "loss": "logistic"},
    )
    model: Any = None
    _template: Any = attrs.field(init=False, eq=False, repr=False)

    @_template.default
    def _built(self) -> Any:
        try:
            from river.base import Classifier, Regressor
        except ImportError as error:
            raise UnmetNeed(
                'This learner needs the river package: pip install "lltk-lifelong[river]"'
            ) from error
        if self.model is None:
            return None
        model = _LIBRARY.build(self.model)
        if not isinstance(model, Classifier | Regressor):
            raise LltkError(f"{one_line(model)} is neither a regressor nor a classifier.")
        return model.clone()

    @classmethod
    def wrap(cls, foreign: object) -> Self | None:
        return cls(foreign) if hasattr(foreign, _LIBRARY.method) else None

    def saved_options(self) -> Mapping[str, Any]:
        return {**super().saved_options(), "model": _LIBRARY.saved(self.model, self._template)}

    @classmethod
    def imports(cls, options: Mapping[str, Any]) -> bool:
        return names_code([options.get("model")])

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if _classifies(self._template):
            refuse_classifier(one_line(self._template), ctx)

    def online(self) -> OnlineLearner:
        return Calibrated(self)

    def init(self, d: int, ctx: Context) -> RiverState:
        template = _default(ctx) if self._template is None else self._template
        return RiverState(_seeded(template, ctx.rng), _classifies(template), width=d)

    def predict(self, state: RiverState, Z: Array, offset: Array, ctx: Context) -> Array:
        # Some models draw random numbers, or fill in defaults, as they predict.
        return self.run(deepcopy(state), Z, np.full(len(Z), np.nan), offset, ctx)[1]

    def update(
        self, state: RiverState, z: Array, y: float, offset: float, ctx: Context
    ) -> RiverState:
        return self.run(state, z[None], np.array([y]), np.array([offset]), ctx)[0]

    def run(
        self, state: RiverState, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[RiverState, Array]:
        names = [f"x{j}" for j in range(Z.shape[1])]
        means, rows = np.empty(len(y)), np.empty(len(y))
        with guarded(state.model, state.rows + len(y)):
            for i, label in enumerate(y.tolist()):
                x = dict(zip(names, Z[i].tolist(), strict=True))
                means[i], rows[i] = state.predict(x.copy()), state.rows
                if label == label:
                    state.learn(x, label)
        return state, clip_odds(log_odds((1 + means) / 2), rows, ctx) if ctx.loss.classes else means

    def linear_weights(self, state: RiverState, ctx: Context) -> tuple[Array, float]:
        """Those of river's `LinearRegression` for numbers, or of its `LogisticRegression`."""
        from river.linear_model import LinearRegression, LogisticRegression

        if not isinstance(
            state.model, LogisticRegression if ctx.loss.classes else LinearRegression
        ):
            raise UnmetNeed(f"{one_line(state.model)} gives no linear weights.")
        weights = state.model.weights
        return np.array(
            [weights.get(f"x{j}", 0.0) for j in range(state.width)]
        ), state.model.intercept


def _default(ctx: Context) -> Any:
    from river.linear_model import BayesianLinearRegression, LogisticRegression
    from river.optim import AdaGrad

    classifier = LogisticRegression(AdaGrad(_ADAGRAD_RATE))
    return classifier if ctx.loss.classes else BayesianLinearRegression()


def _classifies(model: Any) -> bool:
    from river.base import Classifier

    return isinstance(model, Classifier)


def _seeded(value: Any, rng: np.random.Generator) -> Any:
    """A clone of a model, or of its nested parameters, with a number for each seed left unset."""
    from river.base import Base

    if isinstance(value, Base):
        return value.clone(_seeded(_parameters(value), rng))
    if type(value) in (list, tuple):
        return type(value)(_seeded(item, rng) for item in value)
    if type(value) is dict:
        unset = {"seed": int(rng.integers(2**31))} if value.get("seed", 0) is None else {}
        return {key: _seeded(item, rng) for key, item in value.items()} | unset
    return value


def _parameters(model: Any) -> dict[str, Any]:
    """What `clone` can replace. river keeps each argument in an attribute of the same name."""
    parameters = {}
    for name, parameter in signature(type(model)).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            parameters[name] = getattr(model, name)
        elif isinstance(parts := getattr(model, name, None), dict):  # such as a pipeline's steps
            parameters |= parts
    return parameters
