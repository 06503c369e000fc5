"""Data-dependent defaults: the ridge penalty, and the size of an ambiguity set.

One rule gives every automatic radius and tail. A pilot model is fitted by ERM with a small ridge.
Its gain is the risk of the best constant model less its own. The ambiguity set is the one in which
the pilot's worst-case risk exceeds its risk by half the gain, usually capped at the risk itself.
The pilot's robust objective is then below that of every constant model, so the robust optimum is
not constant. The rule is equivariant under a change of units of X and y.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.divergence.ambiguity_sets import CressieReadBall, CVaRBall
from shiftproof.divergence.solver import fit_divergence
from shiftproof.linalg.design import Scaling, compute_column_moments
from shiftproof.linalg.least_squares import factor_pooled, solve_least_squares
from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.weights import (
    compute_effective_size,
    drop_zero_weight_rows,
    normalise_weights,
)
from shiftproof.losses import (
    TINY,
    Array,
    Loss,
)
from shiftproof.optimize.ambiguity import AmbiguitySet
from shiftproof.optimize.result import StoppingCriterion
from shiftproof.optimize.roots import find_positive_root
from shiftproof.wasserstein.exact.ball import WassersteinBall

# The pilot's ridge, for standardised columns and a standardised response. It keeps the pilot finite
# on separable classes. It does not depend on n, so an integer weight still acts as a repeated row.
PILOT_RIDGE = 1e-4
PILOT_STOPPING = StoppingCriterion(tol=1e-9)
# The relative tolerance on a radius or a tail.
SIZE_TOLERANCE = 1e-10
# The losses may be so nearly equal that no reweighting adds the required excess. The set then stops
# growing at this tail, or at the radius that holds the reweighting onto such a tail.
SMALLEST_AUTOMATIC_TAIL = 0.05


@dataclass(frozen=True)
class PilotFit:
    """A lightly penalised ERM fit, on the rows of positive weight. The weights sum to one."""

    loss: Loss
    y: NDArray
    weights: Array
    coef: Array
    scores: Array
    losses: Array
    gain: float
    """The best constant model's risk less the pilot's, with the estimator's own penalty."""

    @property
    def risk(self) -> float:
        """The mean loss."""
        return float(self.weights @ self.losses)

    def choose_excess(self, is_capped: bool) -> float:
        """Return the excess of the worst-case risk over the risk that "auto" asks for."""
        return min(self.gain / 2, self.risk) if is_capped else self.gain / 2


def calibrate_ridge(X: Matrix, weights: Array) -> float:
    """Return 1 / n, the alpha of scikit-learn's C = 1, where n is Kish's effective sample size.

    If the columns' variances sum to less than one it is multiplied by that sum, because a penalty
    in absolute units would shrink a model of small columns to a constant.
    """
    total_variance = float(compute_column_variances(X, weights, True).sum())
    return min(total_variance or 1.0, 1.0) / compute_effective_size(weights)


def compute_column_variances(X: Matrix, weights: Array, is_centred: bool) -> Array:
    """Return each column's weighted mean square, about its mean if `is_centred`."""
    centre, spread = compute_column_moments(X, weights, is_centred)
    if is_centred and sparse.issparse(X):
        # The columns that are mostly zero are left uncentred.
        uncentred_means = np.where(centre == 0, normalise_weights(weights) @ X, 0.0)
        return np.maximum(spread**2 - uncentred_means**2, 0.0)
    return spread**2


def fit_pilot(
    X: Matrix, y: NDArray, weights: Array, loss: Loss, *, alpha: float, fit_intercept: bool
) -> PilotFit:
    """Minimise the risk plus alpha/2 |coef|^2 plus the small ridge on standardised coefficients."""
    X, y, weights = drop_zero_weight_rows(X, y, normalise_weights(weights))
    constant = loss.fit_constant(y, weights) if fit_intercept else 0.0
    constant_scores = np.full((len(y), *loss.get_score_shape(y)), constant)
    constant_risk = float(weights @ loss.compute_value(constant_scores, y))
    # A ridge is quadratic in the unit of y, so it is converted to the unit of any other loss.
    unit = 1.0
    if loss.is_residual_based and not loss.is_quadratic and constant_risk:
        unit = float(weights @ np.abs(y - constant)) ** 2 / constant_risk
    variances = compute_column_variances(X, weights, fit_intercept)
    small_ridge = PILOT_RIDGE / unit * np.where(variances > 0, variances, 1.0)
    coef, intercept = _fit_ridge(X, y, weights, loss, small_ridge + alpha, fit_intercept)

    scores = X @ coef + intercept
    losses = loss.compute_value(scores, y)
    risk = float(weights @ losses)
    gain = constant_risk - risk - alpha / 2 * float(np.vdot(coef, coef))
    if gain <= PILOT_STOPPING.tol * constant_risk or not constant_risk:
        gain = 0.0
    return PilotFit(loss, y, weights, coef, scores, losses, gain)


def calibrate_tail(pilot: PilotFit, excess: float) -> float:
    """Return the tail at which the CVaR of the pilot's losses exceeds their mean by `excess`."""
    largest_odds = 1 / SMALLEST_AUTOMATIC_TAIL - 1
    return 1 / (1 + _solve_size(lambda odds: CVaRBall(1 / (1 + odds)), pilot, excess, largest_odds))


def calibrate_divergence_radius(pilot: PilotFit, excess: float, k: float) -> float:
    """Return the Cressie-Read radius at which the worst mean loss exceeds the mean by `excess`."""
    largest = CressieReadBall(0, k).compute_tail_divergence(SMALLEST_AUTOMATIC_TAIL)
    return _solve_size(lambda radius: CressieReadBall(radius, k), pilot, excess, largest)


def calibrate_wasserstein_radius(pilot: PilotFit, excess: float, ball: WassersteinBall) -> float:
    """Return the radius at which a ball of this kind raises the pilot's risk by `excess`."""
    if excess == 0:
        return 0.0
    guess = excess / ball.compute_dual_norm(pilot.coef)
    return _solve_size(lambda radius: replace(ball, radius=radius), pilot, excess, math.inf, guess)


def _solve_size(
    make_set: Callable[[float], AmbiguitySet],
    pilot: PilotFit,
    excess: float,
    largest: float,
    guess: float = 0.1,
) -> float:
    """Return the size, at most `largest`, of the set that raises the pilot's risk by `excess`."""
    if excess == 0:
        return 0.0

    def compute_log_ratio(size: float) -> float:
        worst_risk = make_set(size).compute_worst_risk(
            pilot.loss, pilot.scores, pilot.y, pilot.weights, pilot.coef
        )
        return math.log(max((worst_risk - pilot.risk) / excess, TINY))

    return find_positive_root(compute_log_ratio, guess, upper=largest, rtol=SIZE_TOLERANCE).x


def _fit_ridge(
    X: Matrix, y: NDArray, weights: Array, loss: Loss, penalty: Array, fit_intercept: bool
) -> tuple[Array, Array | float]:
    """Minimise the risk plus sum_j penalty_j coef_j^2 / 2, and return coef and the intercept."""
    if loss.is_quadratic:
        factor = factor_pooled(X, y, weights, fit_intercept)
        design = factor.design
        diagonal = np.append(penalty, np.zeros(int(fit_intercept))) * design.scaling.coef_scale**2
        return factor.compute_coefficients(solve_least_squares(design.matrix, factor.y, diagonal))
    # On these rescaled columns the penalty is a plain ridge, and CVaR at a tail of one is ERM.
    scale = np.sqrt(penalty)
    rescaled = Scaling(np.zeros(len(scale)), scale, fit_intercept=False).transform(X)
    fitted = fit_divergence(
        rescaled,
        y,
        weights,
        loss,
        CVaRBall(1),
        alpha=1.0,
        fit_intercept=fit_intercept,
        stopping=PILOT_STOPPING,
    ).point
    return (fitted.coef.T / scale).T, fitted.intercept
