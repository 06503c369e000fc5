"""The Wasserstein ball, and a linear model's worst-case risk over it by Lagrangian duality.

The ball holds the distributions Q within a Wasserstein distance `radius` of the sample. The
distance has order 1 or 2, and its ground metric between rows is |x - x'|_norm + label_cost
[y != y']. Let s = |coef|* be the dual norm of the coefficients, L the Lipschitz constant of the
loss, t its argument (a residual or a margin), and lambda the multiplier of the constraint
E distance^order <= radius^order. Then sup_Q E_Q loss is

    order 1, without label flips   mean loss + radius L s
    order 1, with label flips      min_{lambda >= L s} lambda radius
                                       + mean max(loss(t), loss(-t) - lambda label_cost)
    order 2, quadratic loss        (RMSE + radius s)^2
    order 2, otherwise             min_{g > 0} (radius s)^2 / (4 g)
                                       + mean sup_u loss(t + u) - u^2 / (4 g)

The first formula also holds at order 2 for a piecewise-linear loss with the slopes -L and L.
The supremum over u is the upper Moreau envelope of the loss, and g = s^2 / (4 lambda) is called
the Moreau parameter.

References
----------
S. Shafieezadeh-Abadeh, D. Kuhn and P. Mohajerin Esfahani (2019). Regularization via mass
transportation. Journal of Machine Learning Research 20(103).

J. Blanchet and K. Murthy (2019). Quantifying distributional model risk via optimal transport.
Mathematics of Operations Research 44(2).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shiftproof.losses import Array, Loss
from shiftproof.optimize.ambiguity import AmbiguitySet
from shiftproof.wasserstein.exact.suprema import (
    compute_flip_supremum,
    compute_logistic_supremum,
    compute_piecewise_linear_supremum,
)

# The order q of the dual of each p-norm: 1 / p + 1 / q = 1.
DUAL_NORMS = {1: np.inf, 2: 2, np.inf: 1}


class DualSolution(NamedTuple):
    """The supremum, and the multiplier of the constraint E distance^order <= radius^order."""

    value: float
    multiplier: float


@dataclass(frozen=True)
class WassersteinBall(AmbiguitySet):
    """A ball of order 1 or 2, for the ground norm 1, 2 or infinity, on an unbounded support."""

    radius: float
    order: int
    norm: float = 2
    label_cost: float = np.inf

    @property
    def dual_norm(self) -> float:
        """The order q of the dual norm |.|*."""
        return DUAL_NORMS[self.norm]

    @property
    def flips_labels(self) -> bool:
        """Whether transport can change a label."""
        return self.label_cost < np.inf

    def check_loss(self, loss: Loss) -> None:
        """Raise unless the loss is supported at this order and label_cost."""
        for alternatives in (
            ("is_residual_based", "is_margin_based"),
            ("is_smooth", "is_piecewise_linear"),
        ):
            loss.require_property(*alternatives, purpose="A Wasserstein ball")
        if self.order == 1:
            loss.require_property(
                "is_lipschitz",
                purpose="A loss that grows faster than linearly has no finite worst case at "
                "order=1 (squared error needs order=2), so that order",
            )
        else:
            loss.require_property(
                "is_quadratic", "is_logistic", "is_piecewise_linear", purpose="order=2"
            )
        if not self.flips_labels:
            return
        loss.require_property(
            "is_margin_based", purpose="A finite label_cost needs a classifier, so it"
        )
        loss.require_property("is_logistic", "is_piecewise_linear", purpose="A finite label_cost")
        if self.order == 2:
            raise ValueError("A finite label_cost is supported only with order=1.")

    def has_linear_penalty(self, loss: Loss) -> bool:
        """Return whether transporting the features adds exactly radius L |coef|* to the risk."""
        return self.order == 1 or (loss.is_piecewise_linear and sum(loss.slope_bounds) == 0)

    def compute_dual_norm(self, coef: Array) -> float:
        """Return |coef|*, the Lipschitz constant of the score in the ground norm."""
        return float(np.linalg.norm(coef, self.dual_norm))

    def compute_steepest_direction(self, coef: Array) -> Array:
        """Return a direction of unit ground norm that adds |coef|* to the score; 0 if coef = 0."""
        if self.norm == np.inf or not coef.any():
            return np.sign(coef)
        if self.norm == 2:
            return coef / np.linalg.norm(coef)
        return np.sign(coef) * (np.arange(len(coef)) == np.abs(coef).argmax())

    def compute_worst_risk(
        self, loss: Loss, scores: Array, y: Array, weights: Array, coef: Array
    ) -> float:
        """Return sup_Q E_Q loss, for weights that sum to one."""
        self.check_loss(loss)
        return self.solve_dual(loss, scores, y, weights, coef).value

    def solve_dual(
        self, loss: Loss, scores: Array, y: Array, weights: Array, coef: Array, guess: float = 0.0
    ) -> DualSolution:
        """Return the worst-case risk and lambda, by the formulas in the module docstring.

        `weights` sum to one. A positive `guess` is the initial g of the root search.
        """
        coef_norm = self.compute_dual_norm(coef)
        score_radius = self.radius * coef_norm
        if score_radius > 0 and not (loss.is_quadratic or self.has_linear_penalty(loss)):
            if loss.is_piecewise_linear:
                value, moreau_parameter = compute_piecewise_linear_supremum(
                    loss, scores, y, weights, score_radius
                )
            else:
                start = guess if guess > 0 else score_radius
                value, moreau_parameter = compute_logistic_supremum(
                    y * scores, weights, score_radius, start
                )
            return DualSolution(value, coef_norm / moreau_parameter * coef_norm / 4)
        losses = loss.compute_value(scores, y)
        risk = float(weights @ losses)
        if self.order == 2 and score_radius == 0:
            return DualSolution(risk, np.inf if coef_norm else 0.0)
        if loss.is_quadratic:
            worst_rmse = math.sqrt(risk) + score_radius
            return DualSolution(worst_rmse**2, worst_rmse * coef_norm / self.radius)
        lipschitz_constant = loss.lipschitz_constant * coef_norm
        if self.flips_labels:
            loss_increases = loss.compute_value(scores, -y) - losses
            excess_risk, multiplier = compute_flip_supremum(
                loss_increases, weights, self.radius, self.label_cost, lipschitz_constant
            )
            return DualSolution(risk + excess_risk, multiplier)
        multiplier = (
            lipschitz_constant if self.order == 1 else lipschitz_constant / (2 * self.radius)
        )
        return DualSolution(risk + self.radius * lipschitz_constant, multiplier)
