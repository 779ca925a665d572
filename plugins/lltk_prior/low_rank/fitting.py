"""Fit w = μ + Lv + ε to many tasks by variational EM, and choose the rank of L.

W = [μ, L] has the prior variances `sizes`[k] × `relevances`[j]. Both take MacKay's (1992) step, so
a column of L that the tasks do not support shrinks away, as does a row that no task uses. A step
of EM reads the rows twice, and moves W along one preconditioned conjugate gradient. The columns
and the target are standardised.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Loss, state_type
from lltk_prior.low_rank.curvature import Information, Uncertainty
from lltk_prior.low_rank.rows import RowStack

NOISE, SLOPES, INTERCEPT = range(3)  # the parts of a label's variance that L leaves

# First guesses, as shares of the target's variance. For classes, that of the log-odds stands in.
_NOISE_GUESS, _SHARED_GUESS, _OWN_GUESS, _LOG_ODDS_VARIANCE = 0.5, 0.5, 0.3, 4.0
_INTERCEPT_PRIORS = 4.0, 0.3  # the prior variances of the first row of μ, and of L
_GUESS_WEIGHT, _RELEVANCE_WEIGHT = 0.1, 4.0  # in observations
_LEAST_VARIANCE, _MAX_VARIANCE = 1e-7, 100.0  # of any part of the labels
_MAX_CHANGE = 3.0  # the factor by which one step may move a variance

_SETTLING_STEPS, _STEPS, _TOLERANCE = 3, 12, 0.003
_FEWEST_TASKS, _NEW_COLUMNS, _POWER_STEPS = 4, 6, 8
_MARGIN = 2.0  # over √tasks: the share by which a new direction must beat the best of chance
_CHANCE_MEAN = 2.0  # a squared mean of v up to this many times its expectation stays out of μ
_LEAST_USE = 0.02  # the share of a coordinate of v that tasks must determine, for it to stay
_TINY = 1e-30


@state_type("lltk_prior.LowRankEstimate")
@attrs.frozen(eq=False)
class LowRankEstimate:
    """The result of a fit, and the start of the next.

    Attributes
    ----------
    weights
        W, of shape (d, 1 + rank).
    sizes, relevances
        Shapes (1 + rank,) and (d, 2). μ has the first column of relevances, and L the second.
    variances, doubts
        The three parts of a label's variance, and what the uncertainty of W adds to each.
    """

    weights: Array
    sizes: Array
    relevances: Array
    variances: Array
    doubts: Array

    @classmethod
    def first_guess(cls, d: int, slopes: int, loss: Loss) -> LowRankEstimate:
        """The estimate before any task, for d columns of which so many `slopes` hold data."""
        total = _LOG_ODDS_VARIANCE if loss.classes else 1.0
        size = total * _SHARED_GUESS / slopes
        own = [_NOISE_GUESS if loss.residuals else 1.0, total * _OWN_GUESS / slopes, _OWN_GUESS]
        doubts = np.array([0.0, size, _INTERCEPT_PRIORS[0]])
        return cls(np.zeros((d, 1)), np.array([size]), np.ones((d, 2)), np.array(own), doubts)


def fit_low_rank(
    stack: RowStack,
    start: LowRankEstimate,
    guess: LowRankEstimate,
    max_rank: int,
    known_noise: bool,
    rng: np.random.Generator,
) -> LowRankEstimate:
    """Go on from `start`, with any new directions that the tasks' residuals show."""
    fit = _Fit(stack, start, guess, known_noise, rng)
    for _ in range(_SETTLING_STEPS):
        fit.step()
    if stack.tasks >= _FEWEST_TASKS:
        fit.grow(min(max_rank, stack.tasks // 2) - fit.rank, rng)
    for _ in range(_STEPS):
        if fit.step() < _TOLERANCE:
            break
    return fit.estimate()


class _Fit:
    """A fit in progress. Arrays are indexed as in `RowStack`, or by task, and then by W's columns.

    `scores` is XW. A task's u = [1, v] has the mean `codes` and the second `moments`. `freedom`
    counts the numbers in each column of W that the rows determine, and `left` is the share of the
    rows that those leave free: without it, fewer rows than columns would seem to determine all.
    """

    def __init__(
        self,
        stack: RowStack,
        start: LowRankEstimate,
        guess: LowRankEstimate,
        known_noise: bool,
        rng: np.random.Generator,
    ) -> None:
        self.stack, self.guess, self.known_noise = stack, guess, known_noise
        self.weights, self.sizes, self.relevances = start.weights, start.sizes, start.relevances
        self.variances, self.rows, self.left = start.variances, int(stack.filled.sum()), 1.0
        self.scores, self.freedom = stack.times(self.weights), np.zeros(len(self.sizes))
        self.last: tuple[Array, Array, float] | None = None  # a direction, its gradient, its gain
        self._infer_codes()
        self.information = Information.of(stack, self.precisions, rng)
        for _ in range(_SETTLING_STEPS):
            self._uncertainty()

    @property
    def rank(self) -> int:
        return len(self.sizes) - 1

    def step(self) -> float:
        """One step of everything. Return the largest relative change of the variances' total."""
        before = self.stack.exposures @ self.variances
        self._infer_codes()
        self._reparametrise()
        uncertainty = self._uncertainty()
        gain = self._move_weights(uncertainty)
        self._update_priors(uncertainty)
        self._update_variances()
        after = self.stack.exposures @ self.variances
        return max(abs(after.sum() / before.sum() - 1), gain / self.rows * _STEPS)

    def grow(self, room: int, rng: np.random.Generator) -> None:
        """Add the directions in which tasks' residuals agree more than with signs flipped.

        That is parallel analysis (Hong, Sheng and Dobriban 2020).
        """
        count = min(room, max(_NEW_COLUMNS, self.rank))
        if count <= 0:
            return
        self._infer_codes()
        size = self.variances[SLOPES] + self.variances[NOISE] * self.guess.sizes[0]
        priors = self._priors(size)[:, -1:]
        totals = self.exposure.sum(axis=0)
        uncertainty = Uncertainty(self.information, totals[[SLOPES]], totals[[INTERCEPT]], priors)
        pulls = self.precisions * self._residuals()
        pulls[self.stack.exposures[:, :, INTERCEPT] > 0] = 0.0  # a lone mean shows no direction
        strengths, columns = self._directions(pulls, uncertainty, count, rng)
        flipped = pulls * rng.choice([-1.0, 1.0], pulls.shape)
        chance = self._directions(flipped, uncertainty, count, rng)[0].max()
        margin = 1 + _MARGIN / self.stack.tasks**0.5
        if (columns := columns[:, strengths > margin * abs(chance) + _TINY]).size:
            self.weights = np.hstack([self.weights, columns])
            self.scores = np.dstack([self.scores, self.stack.times(columns)])
            self.sizes = np.append(self.sizes, np.full(columns.shape[1], size))
            self.freedom, self.last = np.append(self.freedom, np.zeros(columns.shape[1])), None

    def estimate(self) -> LowRankEstimate:
        self._infer_codes()
        self._uncertainty()
        totals = self.exposure.sum(axis=0) + _TINY
        # tr(information × covariance), which is also how far W's error moves a new row's score.
        slopes = min(self.freedom.sum() / (self.left * totals[SLOPES]), self.sizes.sum())
        doubts = np.array([0.0, slopes, 1 / (totals[INTERCEPT] + 1 / _INTERCEPT_PRIORS[0])])
        return LowRankEstimate(self.weights, self.sizes, self.relevances, self.variances, doubts)

    def _infer_codes(self) -> None:
        """The E-step. The uncertainty of L adds to each task's precision, which curbs v."""
        stack, Z = self.stack, self.scores[:, :, 1:]
        self.precisions = stack.filled / (stack.exposures @ self.variances + _TINY)
        self.exposure = stack.by_task((self.precisions[:, None] @ stack.exposures)[:, 0])
        shares = self.exposure[:, SLOPES] / (self.exposure[:, SLOPES].sum() + _TINY)
        weighted = (Z * self.precisions[:, :, None]).swapaxes(1, 2)
        curb = np.eye(self.rank) * (1 + np.outer(shares, self.freedom[1:]))[:, None]
        covariances = np.linalg.inv(stack.by_task(weighted @ Z) + curb)
        pulls = stack.by_task(weighted @ (stack.y - self.scores[:, :, 0])[:, :, None])
        self.codes = np.column_stack([np.ones(stack.tasks), (covariances @ pulls)[:, :, 0]])
        self.moments = self.codes[:, :, None] * self.codes[:, None]
        self.moments[:, 1:, 1:] += covariances

    def _reparametrise(self) -> None:
        """Centre and whiten v, turn L's columns orthogonal, and drop those that no task uses.

        No score changes, but EM would take hundreds of steps to get there (Luttinen and Ilin 2010).
        """
        if not self.rank:
            return
        L, change, mean = self.weights[:, 1:], np.eye(self.rank + 1), self.codes[:, 1:].mean(axis=0)
        chance = _CHANCE_MEAN * self.rank / self.stack.tasks
        change[1:, 0] = mean * max(1 - chance / (mean @ mean + _TINY), 0.0)  # as James and Stein
        back = np.linalg.inv(change)
        root = np.linalg.cholesky((back @ self.moments.mean(axis=0) @ back.T)[1:, 1:])
        slopes = L[1:] @ root
        turn = np.linalg.eigh(slopes.T @ (slopes / self.relevances[1:, 1:]))[1][:, ::-1]
        change[1:, 1:] = root @ turn
        back = np.linalg.inv(change)
        codes = self.codes @ back.T
        kept = np.square(codes).mean(axis=0) > _LEAST_USE
        change, back = change[:, kept], back[kept]
        self.weights, self.scores = self.weights @ change, self.scores @ change
        self.codes, self.moments = codes[:, kept], back @ self.moments @ back.T
        self.sizes = self.sizes @ change**2
        if self.last:
            direction, gradient, gain = self.last
            self.last = direction @ change, gradient @ back.T, gain

    def _uncertainty(self) -> Uncertainty:
        """The uncertainty of W. It moves `freedom` and `left` toward agreeing with each other."""
        totals = self.left * self.exposure.T @ np.einsum("tkk->tk", self.moments)
        found = Uncertainty(self.information, totals[SLOPES], totals[INTERCEPT], self._priors())
        self.freedom = found.determined.sum(axis=0)
        self.left = 1 / (1 + self.freedom.sum() / (self.left * self.rows))
        return found

    def _move_weights(self, uncertainty: Uncertainty) -> float:
        """The M-step, along one direction. Return twice its gain in log-probability."""
        stack, priors, precisions = self.stack, self._priors(), self.precisions[:, :, None]
        moments = self.moments[stack.owners]
        pulls = stack.y[:, :, None] * self.codes[stack.owners, None] - self.scores @ moments
        gradient = stack.correlations(pulls * precisions) - self.weights / priors
        direction = uncertainty.times(gradient)
        gain = float(np.vdot(direction, gradient)) + _TINY
        if self.last:  # Polak and Ribière's rule
            momentum = (gain - np.vdot(direction, self.last[1])) / self.last[2]
            direction += min(max(momentum, 0.0), 1.0) * self.last[0]
        self.last, moves = (direction, gradient, gain), stack.times(direction)
        curvature = np.vdot(moves @ moments, moves * precisions) + np.sum(direction**2 / priors)
        slope = float(np.vdot(direction, gradient))
        length = slope / (float(curvature) + _TINY)
        self.weights, self.scores = self.weights + length * direction, self.scores + length * moves
        return length * slope

    def _update_priors(self, uncertainty: Uncertainty) -> None:
        squares, counts = np.square(self.weights), uncertainty.determined
        kinds = np.minimum(np.arange(self.rank + 1), 1)
        totals = (squares / self.relevances[:, kinds])[1:].sum(axis=0)
        sizes = totals + _GUESS_WEIGHT * self.guess.sizes[0] * (kinds == 0)
        sizes /= counts[1:].sum(axis=0) + _GUESS_WEIGHT
        self.sizes = sizes.clip(self.sizes / _MAX_CHANGE, self.sizes * _MAX_CHANGE)
        self.sizes = self.sizes.clip(_LEAST_VARIANCE * self.guess.sizes[0], _MAX_VARIANCE)
        by_kind = np.eye(2)[kinds]
        observed = (squares / self.sizes) @ by_kind + _RELEVANCE_WEIGHT
        self.relevances = observed / (counts @ by_kind + _RELEVANCE_WEIGHT)

    def _update_variances(self) -> None:
        """Fisher scoring, on the expected squared residuals. Each part has one imaginary row."""
        stack, old, residuals = self.stack, self.variances, self._residuals()
        doubts = self.moments - self.codes[:, :, None] * self.codes[:, None]
        squares = residuals**2 + np.sum((self.scores @ doubts[stack.owners]) * self.scores, axis=2)
        # Each square over its variance, with what fitting W took from it put back.
        ratios = (squares * self.precisions + stack.filled * (1 - self.left)).ravel()
        shares = (stack.exposures * old * self.precisions[:, :, None]).reshape(-1, 3)
        guess = self.guess.variances * min(2 * old[NOISE] / self.guess.variances[NOISE], 1.0)
        curvature, slope = shares.T @ shares + np.eye(3), ratios @ shares + guess / old
        curvature[NOISE, NOISE] += stack.freedom
        slope[NOISE] += stack.residual / old[NOISE]
        factors, free = np.ones(3), np.array([not self.known_noise, True, True])
        while free.any():  # hold each factor that passes its limits, and solve for the others
            rest = slope[free] - curvature[free][:, ~free] @ factors[~free]
            factors[free] = np.linalg.solve(curvature[free][:, free], rest)
            excess = np.abs(np.log(np.maximum(factors, _TINY))) * free
            if excess.max() <= np.log(_MAX_CHANGE):
                break
            worst = int(excess.argmax())
            factors[worst], free[worst] = (
                np.clip(factors[worst], 1 / _MAX_CHANGE, _MAX_CHANGE),
                False,
            )
        typical = self.guess.variances
        rough = max(old[NOISE] / typical[NOISE], 1.0)  # the first unit may be far too small
        most = _MAX_VARIANCE * typical * rough
        self.variances = np.clip(old * factors, _LEAST_VARIANCE * typical, most)

    def _residuals(self) -> Array:
        fitted = self.scores @ self.codes[self.stack.owners, :, None]
        residuals: Array = self.stack.y - fitted[:, :, 0]
        return residuals

    def _priors(self, *more: float) -> Array:
        """The prior variances of W, and of further columns of L that have `more` sizes."""
        sizes = np.append(self.sizes, more)
        kinds = np.minimum(np.arange(len(sizes)), 1)
        priors: Array = self.relevances[:, kinds] * sizes
        priors[0] = np.array(_INTERCEPT_PRIORS)[kinds]
        return priors

    def _directions(
        self, pulls: Array, uncertainty: Uncertainty, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The leading eigenvalues of the cosines between tasks' gradients, and a column for each.

        Each task's cosine with itself is left out, as it would drown the others in wide rows.
        """
        stack = self.stack
        gradients = stack.by_task((pulls.astype(np.float32)[:, None] @ stack.X)[:, 0].astype(float))
        whitened = uncertainty.times(gradients.T)
        lengths = np.sqrt(np.abs(np.sum(gradients.T * whitened, axis=0)) + _TINY)[:, None]
        image = rng.normal(size=(stack.tasks, count))
        for _ in range(_POWER_STEPS):
            codes = np.linalg.qr(image)[0]
            image = gradients @ (whitened @ (codes / lengths)) / lengths - codes
        strengths, turn = np.linalg.eigh(codes.T @ image)
        return strengths, whitened @ (codes @ turn) * stack.tasks**0.5
