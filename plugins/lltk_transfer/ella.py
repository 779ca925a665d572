"""`ella`: Algorithm 1 of Ruvolo and Eaton (2013)."""

from copy import deepcopy

import attrs
import numpy as np
from attrs.validators import ge, gt

from lltk import (
    Array,
    Context,
    Gaussian,
    MetaUpdater,
    Predictor,
    Representation,
    Step,
    Task,
    UnmetNeed,
    state_type,
)
from lltk.numerics import Likelihood
from lltk_transfer.starts import Start

_MOST_UNKNOWNS = 4096  # in the basis: its normal equations then take 128 MB
_SWEEPS = 100  # of coordinate descent, for a code


@state_type("lltk_transfer.Library")
@attrs.frozen(eq=False)
class Library:
    """The `basis` L, of shape (d, k), and the sums over `tasks` that it is solved from.

    `A` and `b` are the paper's normal equations for vec(L), and `codes` is the sum of the codes.
    """

    basis: Array
    A: Array
    b: Array
    codes: Array
    tasks: int = 0


@state_type("lltk_transfer.Coded")
@attrs.frozen(eq=False)
class Coded:
    """What is kept of a task.

    Attributes
    ----------
    standard, start, predictor
        Its standard features, where its learner starts on those, and that learner.
    belief, labels
        Its own regression, and the number of labels in that.
    code, model
        Its sparse code s, and Ls as that was after its last visit.
    """

    standard: Representation
    start: Start
    predictor: Predictor
    belief: Gaussian
    labels: int
    code: Array
    model: Array


@attrs.frozen
class Ella(MetaUpdater):
    """Make each task's weights a sparse mix of a few basis vectors, which all tasks refine.

    After a visit, the task's own ridge or logistic regression gives its weights θ and their
    curvature D. Its code s minimises μ‖s‖₁ + (θ − Ls)ᵀD(θ − Ls). The basis L then minimises
    λ‖L‖² plus the mean of that second term over tasks. The first k tasks each found a basis vector.

    The paper predicts a task only after it has been learned. Here rows are predicted as they come,
    so the learner fits the code row by row, from the mean code of the earlier tasks. When the
    basis moves Ls, the task's predictions move with it, as in the paper. A task that keeps coming
    back starts again from its code, on the latest basis, each time that its labels have doubled.

    Parameters
    ----------
    size
        k, the number of basis vectors. A visit takes time in proportion to (kd)³, for d columns.
    sparsity
        μ, the penalty on a code.
    penalty
        λ, the penalty on the basis.

    References
    ----------
    Ruvolo and Eaton, *ELLA: An Efficient Lifelong Learning Algorithm* (ICML 2013).
    """

    scales_arrays = needs_offset = True
    size: int = attrs.field(default=4, validator=ge(1))
    sparsity: float = attrs.field(default=0.01, validator=ge(0))
    penalty: float = attrs.field(default=0.001, validator=gt(0))

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if (unknowns := self.size * len(ctx.columns)) > _MOST_UNKNOWNS:
            raise UnmetNeed(
                f"ella needs its size times the number of columns to be at most "
                f"{_MOST_UNKNOWNS:,}, not {unknowns:,}. Use low-rank-prior for wide rows."
            )

    def init(self, ctx: Context) -> Library:
        d, k = len(ctx.columns), self.size
        return Library(np.zeros((d, k)), np.zeros((d * k, d * k)), np.zeros(d * k), np.zeros(k))

    def predict(self, state: Library, memory: Coded | None, X: Array, ctx: Context) -> Array:
        return ctx.predict(self._start(state, memory, ctx)[1], X)

    def learn(self, state: Library, memory: Coded | None, task: Task, ctx: Context) -> Step:
        start, learner = self._start(state, memory, ctx)
        predictor, scores = ctx.run(learner, task.X, task.y)
        standard = memory.standard if memory else ctx.standard
        belief = _regression(memory, standard, task, predictor.unit, ctx)
        labels = ctx.rows + (memory.labels if memory else 0)
        theta, D = belief.mean, _curvature(belief, labels)

        if memory:
            old = memory.belief.mean, _curvature(memory.belief, memory.labels), memory.code
            state = _counted(state, *old, times=-1)
        if not memory and state.tasks < self.size:
            code = np.eye(self.size)[state.tasks]
        else:
            code = sparse_code(state.basis, theta, D, self.sparsity)
        state = _counted(state, theta, D, code, times=1)
        ridge = self.penalty * state.tasks * np.eye(len(state.b))
        columns = np.linalg.solve(state.A + ridge, state.b).reshape(self.size, -1)
        basis = np.array(columns.T, dtype=np.float64, order="C")

        if memory and labels.bit_length() > memory.labels.bit_length():  # they have doubled
            start = _restart(basis, code, labels * D, predictor.unit)
            fresh = attrs.evolve(ctx, unit=predictor.unit)
            predictor, _ = fresh.run(standard.then(start), task.X[:0], task.y[:0])
        kept = Coded(standard, start, predictor, belief, labels, code, basis @ code)
        return Step(attrs.evolve(state, basis=basis), kept, scores)

    def _start(
        self, state: Library, memory: Coded | None, ctx: Context
    ) -> tuple[Start, Representation | Predictor]:
        """The weights that a task's learner adds to, and that learner, or its representation."""
        if memory:
            moved = (memory.predictor.unit or 1.0) * (state.basis @ memory.code - memory.model)
            start = attrs.evolve(memory.start, weights=memory.start.weights + moved)
            return start, attrs.evolve(memory.predictor, representation=memory.standard.then(start))
        if state.tasks < self.size:
            start = Start(np.zeros(len(ctx.columns)))
        else:
            start = Start((ctx.unit or 1.0) * state.basis @ state.codes / state.tasks, state.basis)
        return start, ctx.standard.then(start)


def sparse_code(L: Array, theta: Array, D: Array, mu: float) -> Array:
    """The s that minimises μ‖s‖₁ + (θ − Ls)ᵀD(θ − Ls), by coordinate descent."""
    gram, target = L.T @ D @ L, theta @ D @ L
    s = np.zeros(len(target))
    for _ in range(_SWEEPS):
        before = s.copy()
        for j in np.flatnonzero(gram.diagonal() > 0):
            pull = target[j] - gram[j] @ s + gram[j, j] * s[j]
            s[j] = np.sign(pull) * max(abs(pull) - mu / 2, 0.0) / gram[j, j]
        if np.abs(s - before).max() < 1e-6:
            break
    return s


def _restart(L: Array, code: Array, precision: Array, unit: float | None) -> Start:
    """A start at a task's code, with features as small as its rows have made the code certain."""
    root = np.linalg.cholesky(np.linalg.inv(np.eye(len(code)) + L.T @ precision @ L))
    return Start((unit or 1.0) * L @ code, L @ root)


def _regression(
    memory: Coded | None, standard: Representation, task: Task, unit: float | None, ctx: Context
) -> Gaussian:
    """The task's own regression on its standard features, with this visit's rows added."""
    Z, centre = standard(task.X)
    y = (task.y - (0.0 if centre is None else centre)) / (unit or 1.0)
    likelihood = Likelihood.of(ctx.loss)
    belief = deepcopy(memory.belief) if memory else Gaussian.isotropic(Z.shape[1], 1.0, likelihood)
    belief.run(Z, y, np.zeros(len(y)), ctx.loss.classes)
    return belief


def _curvature(belief: Gaussian, labels: int) -> Array:
    """D: the Hessian of the task's penalised loss for each label."""
    return np.linalg.pinv(belief.root @ belief.root.T, hermitian=True) / labels


def _counted(state: Library, theta: Array, D: Array, code: Array, times: int) -> Library:
    """The sums with one task's terms added, or with `times` −1 taken out."""
    A = state.A + times * np.kron(np.outer(code, code), D)
    b = state.b + times * np.kron(code, D @ theta)
    return Library(state.basis, A, b, state.codes + times * code, state.tasks + times)
