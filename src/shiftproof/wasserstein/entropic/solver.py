"""Entropically regularised Wasserstein-robust fitting of a linear model, with a duality gap.

    min_{coef, intercept} max_pi  E_pi loss(x' . coef + intercept, y) - epsilon KL(pi | pi_0)
                      subject to  E_pi |x' - x|^2 + delta KL(pi | pi_0) <= radius^2

pi couples each row x with a transported row x', and the reference pi_0 adds N(0, sigma/2 I) to x.
KL is the Kullback-Leibler divergence, and |.| is the Euclidean norm.

The maximum is replaced by its Lagrangian dual (`entropic.ball`). This module selects the method: a
root search along the ridge regression path for squared error (`entropic.quadratic`), and
predictor-corrector continuation with Newton's method for the other losses (`entropic.lipschitz`).

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.
"""

import math

from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.weights import normalise_weights
from shiftproof.losses import Array, Loss
from shiftproof.optimize.result import DEFAULT_STOPPING, StoppingCriterion
from shiftproof.wasserstein.entropic.lipschitz import fit_lipschitz
from shiftproof.wasserstein.entropic.parameters import EntropicParameters
from shiftproof.wasserstein.entropic.quadratic import fit_quadratic
from shiftproof.wasserstein.entropic.termination import EntropicResult
from shiftproof.wasserstein.exact.ball import WassersteinBall
from shiftproof.wasserstein.exact.solver import fit_wasserstein


def fit_entropic(
    X: Matrix,
    y: Array,
    weights: Array,
    loss: Loss,
    parameters: EntropicParameters,
    *,
    fit_intercept: bool = True,
    stopping: StoppingCriterion = DEFAULT_STOPPING,
) -> EntropicResult:
    """Minimise the worst-case risk. At radius 0 this is empirical risk minimisation.

    `weights` are non-negative, on any scale. For a margin-based loss, `y` holds -1 and +1.
    """
    ball = parameters.build_ball(X.shape[1])
    ball.check_loss(loss)
    if ball.radius == 0:
        singleton = WassersteinBall(0.0, order=2)
        erm = fit_wasserstein(
            X, y, weights, loss, singleton, fit_intercept=fit_intercept, stopping=stopping
        )
        fields = erm.point, erm.objective, erm.lower_bound, erm.n_iter, erm.converged
        return EntropicResult(*fields, ball=ball, multiplier=math.inf)
    weights = normalise_weights(weights)
    if loss.is_quadratic:
        return fit_quadratic(parameters, X, y, weights, fit_intercept, stopping)
    return fit_lipschitz(parameters, loss, X, y, weights, fit_intercept, stopping)
