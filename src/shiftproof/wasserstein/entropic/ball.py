"""A linear model's worst-case risk over an entropic Wasserstein ball, by Lagrangian duality.

The problem is to maximise, over couplings pi of the rows x and their transported copies x' in R^d,

    E loss - epsilon KL(pi | pi_0)    subject to    E |x' - x|^2 + delta KL(pi | pi_0) <= radius^2.

KL is the Kullback-Leibler divergence, |.| is the Euclidean norm, and the reference coupling pi_0
adds N(0, sigma/2 I) to each row. The loss of a linear model depends on x' only through the score
f = x' . coef + intercept, so the dual's integral is Gaussian in the d - 1 directions orthogonal to
coef. For the Lagrange multiplier lambda >= 0 of the constraint, and the score f_i of row i,

    dual = lambda radius^2 - (tau d / 2) ln(mu sigma / tau) + mean_i G(f_i, s, tau),
    G(f, s, tau) = tau ln E exp(loss(f + sqrt(s tau) z) / tau),   z ~ N(0, 1),

with the temperature tau = epsilon + lambda delta, the effective multiplier mu = lambda + tau /
sigma, and the Moreau parameter s = |coef|^2 / (2 mu). The smoothed loss G is a log-sum-exp
approximation of the upper Moreau envelope, max_t loss(f + t) - t^2 / (2 s).

The dual is convex in lambda, and is minimised by Brent's method on its derivative.

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from shiftproof.linalg.matrices import EPSILON
from shiftproof.losses import Array, Loss
from shiftproof.optimize.ambiguity import AmbiguitySet
from shiftproof.optimize.roots import find_positive_root
from shiftproof.wasserstein.budget import require_feasible
from shiftproof.wasserstein.entropic.smoothed_loss import MarginForm, SmoothedLosses, SmoothedRisk

# An estimate of the absolute rounding error of a computed KL divergence.
DIVERGENCE_ERROR = 1e-13
# A slack below this fraction of the budget is the rounding error of its subtractions.
SLACK_TOLERANCE = 4 * EPSILON
# The rounding error allowed for a sum, relative to the sum of its terms' absolute values.
SUM_ROUNDING_ERROR = 16 * EPSILON
# The mean of G and its derivatives, for a loss that is identically zero.
ZERO_RISK = SmoothedRisk(0.0, 0.0, 0.0)


class Coupling(NamedTuple):
    """The coupling that maximises the Lagrangian at `multiplier`.

    `value` is the dual function, `cost` is E |x' - x|^2, and `divergence` is KL(pi | pi_0).
    """

    multiplier: float
    value: float
    cost: float
    divergence: float


class QuadraticSolution(NamedTuple):
    """The worst-case coupling for squared error, which maps a residual r to N(k r, `variance`).

    k = 1 / (1 - 2 s) is `residual_scale`. `penalty` is the ridge penalty whose normal equations are
    the stationarity condition of the dual in coef.
    """

    coupling: Coupling
    residual_scale: float
    variance: float
    penalty: float


@dataclass(frozen=True)
class EntropicBall(AmbiguitySet):
    """The feasible couplings. The worst-case risk includes the penalty -epsilon KL."""

    radius: float
    epsilon: float
    delta: float
    sigma: float
    n_features: int

    @staticmethod
    def check_loss(loss: Loss) -> None:
        """Raise unless the loss is quadratic, logistic or piecewise linear in its argument."""
        purpose = "An entropic Wasserstein ball"
        loss.require_property("is_quadratic", "is_logistic", "is_piecewise_linear", purpose=purpose)
        loss.require_property("is_residual_based", "is_margin_based", purpose=purpose)

    def compute_worst_risk(
        self, loss: Loss, scores: Array, y: Array, weights: Array, coef: Array
    ) -> float:
        """Return the maximum of E loss - epsilon KL over the feasible couplings."""
        return self.solve_dual(loss, scores, y, weights, coef).value

    def solve_dual(
        self, loss: Loss, scores: Array, y: Array, weights: Array, coef: Array
    ) -> Coupling:
        """Minimise the dual in lambda, for a linear model and weights that sum to one."""
        self.check_loss(loss)
        norm_squared, risk = float(coef @ coef), float(weights @ loss.compute_value(scores, y))
        if self.radius == 0:
            return Coupling(math.inf, risk, 0.0, 0.0)
        if norm_squared == 0:
            return self.compute_constant_coupling(risk)
        if loss.is_quadratic:
            return self.solve_quadratic_dual(norm_squared, risk).coupling
        form = MarginForm.from_loss(loss, y, weights)
        return self.solve_margin_dual(form, scores / form.unit, norm_squared / form.unit**2)

    def check_feasible(self) -> None:
        """Raise unless radius^2 > (delta d / 2) ln(1 + sigma / delta), the constraint's minimum."""
        if self.delta > 0 and self.sigma > 0:
            min_budget = self.delta * self.n_features / 2 * math.log1p(self.sigma / self.delta)
            require_feasible(self.radius**2, min_budget, 2)

    @property
    def budget(self) -> float:
        """The constraint's right side: radius^2, plus delta times the rounding error of the KL."""
        return self.radius**2 + DIVERGENCE_ERROR * self.delta

    def compute_temperature(self, multiplier: float) -> float:
        """Return tau."""
        return self.epsilon + multiplier * self.delta

    def compute_effective_multiplier(self, multiplier: float) -> float:
        """Return mu."""
        return multiplier + self.compute_temperature(multiplier) / self.sigma

    def compute_moreau_parameter(self, multiplier: float, norm_squared: float) -> float:
        """Return s, for |coef|^2 = `norm_squared`."""
        return norm_squared / (2 * self.compute_effective_multiplier(multiplier))

    @property
    def effective_multiplier_slope(self) -> float:
        """The derivative of mu in lambda."""
        return 1 + self.delta / self.sigma

    def compute_coupling(
        self, multiplier: float, norm_squared: float, risk: SmoothedRisk
    ) -> Coupling:
        """Evaluate the dual, the cost and the KL, given |coef|^2 and the mean of G in `risk`."""
        temperature = self.compute_temperature(multiplier)
        effective_multiplier = self.compute_effective_multiplier(multiplier)
        half_dimension = self.n_features / 2
        # ln(mu sigma / tau), the log ratio of the reference's variance to the coupling's.
        log_variance_ratio = math.log1p(multiplier * self.sigma / temperature)
        # The part of the transport cost that is due to the loss, and not to the Gaussian noise.
        loss_cost = (
            norm_squared
            / effective_multiplier
            * risk.d_moreau_parameter
            / (2 * effective_multiplier)
        )
        return Coupling(
            multiplier,
            multiplier * self.budget
            - half_dimension * temperature * log_variance_ratio
            + risk.value,
            half_dimension * temperature / effective_multiplier + loss_cost,
            half_dimension * (log_variance_ratio - multiplier / effective_multiplier)
            + loss_cost / self.sigma
            - risk.d_temperature,
        )

    def compute_slack(self, coupling: Coupling) -> float:
        """Return the slack of the constraint, which is the derivative of the dual in lambda."""
        slack = self.budget - coupling.cost - self.delta * coupling.divergence
        return 0.0 if abs(slack) <= SLACK_TOLERANCE * self.budget else slack

    def solve_multiplier(
        self, evaluate_dual: Callable[[float], Coupling], guess: float, finite_at_zero: bool
    ) -> float:
        """Return the x >= 0 that minimises `evaluate_dual`, whose lambda is increasing in x.

        x = 0 is tried only if the dual is `finite_at_zero`. The search starts at `guess`.
        """
        if finite_at_zero and self.compute_slack(evaluate_dual(0.0)) >= 0:
            return 0.0
        return find_positive_root(lambda x: self.compute_slack(evaluate_dual(x)), guess).x

    def solve_lipschitz_dual(
        self, norm_squared: float, risk: Callable[[float, float], SmoothedRisk]
    ) -> Coupling:
        """Minimise the dual in lambda, for a Lipschitz loss whose mean G is risk(s, tau)."""

        def evaluate_dual(multiplier: float) -> Coupling:
            moreau_parameter = self.compute_moreau_parameter(multiplier, norm_squared)
            return self.compute_coupling(
                multiplier,
                norm_squared,
                risk(moreau_parameter, self.compute_temperature(multiplier)),
            )

        # The order of magnitude of lambda: its value without regularisation, plus that for no loss.
        guess = (math.sqrt(norm_squared) + self.epsilon / self.radius) / self.radius
        return evaluate_dual(self.solve_multiplier(evaluate_dual, guess, self.epsilon > 0))

    def solve_margin_dual(self, form: MarginForm, scores: Array, norm_squared: float) -> Coupling:
        """Minimise the dual in lambda, for scores and |coef|^2 > 0 in the units of `form`."""

        def compute_risk(moreau_parameter: float, temperature: float) -> SmoothedRisk:
            offsets = form.compute_offsets(scores, moreau_parameter)
            return SmoothedLosses(form, offsets, moreau_parameter, temperature).risk

        return self.solve_lipschitz_dual(norm_squared, compute_risk)

    def solve_quadratic_dual(self, norm_squared: float, mean_square: float) -> QuadraticSolution:
        """Minimise the dual in lambda, for squared error whose mean is `mean_square`.

        At the residual r, G = r^2 / (1 - 2 s) - (tau / 2) ln(1 - 2 s).
        """
        # G has a pole at mu = |coef|^2, which mu approaches for a perfect fit. To avoid
        # cancellation, the variable is the increase of mu from that pole or from lambda = 0.
        pole_distance = self.epsilon / self.sigma - norm_squared

        def evaluate_dual(increase: float) -> QuadraticSolution:
            multiplier = (max(-pole_distance, 0.0) + increase) / self.effective_multiplier_slope
            temperature = self.compute_temperature(multiplier)
            scale_minus_one = norm_squared / (max(pole_distance, 0.0) + increase)
            residual_scale, log_residual_scale = 1 + scale_minus_one, math.log1p(scale_minus_one)
            # The derivative of the mean of G in s, divided by residual_scale.
            slope = 2 * mean_square * residual_scale + temperature
            value = mean_square * residual_scale + temperature * log_residual_scale / 2
            risk = SmoothedRisk(value, slope * residual_scale, log_residual_scale / 2)
            coupling = self.compute_coupling(multiplier, norm_squared, risk)
            penalty = slope / (2 * self.compute_effective_multiplier(multiplier))
            return QuadraticSolution(
                coupling, residual_scale, scale_minus_one * temperature / 2, penalty
            )

        guess = math.sqrt(norm_squared * mean_square) / self.radius
        guess += (
            self.epsilon + self.delta * norm_squared / self.effective_multiplier_slope
        ) / self.radius**2
        return evaluate_dual(
            self.solve_multiplier(lambda x: evaluate_dual(x).coupling, guess, pole_distance > 0)
        )

    @cached_property
    def zero_loss_coupling(self) -> Coupling:
        """The optimal coupling for the zero loss. Its value is a lower bound for every model."""
        if self.epsilon > 0:
            return self.solve_lipschitz_dual(0.0, lambda moreau_parameter, temperature: ZERO_RISK)
        # Every feasible coupling is then optimal, and every multiplier gives the one that
        # minimises the constraint function.
        return self.compute_coupling(1.0, 0.0, ZERO_RISK)._replace(multiplier=0.0, value=0.0)

    def compute_constant_coupling(self, risk: float) -> Coupling:
        """Return the optimal coupling for an intercept-only model whose mean loss is `risk`."""
        return self.zero_loss_coupling._replace(value=self.zero_loss_coupling.value + risk)

    def compute_lower_bound(
        self, coupling: Coupling, risk_bound: float, required_scale: float
    ) -> float:
        """Return a lower bound on the minimum over all models, by weak duality.

        Let u be a random slope of the loss, and loss* the convex conjugate. If E u = 0 and
        E u x' = 0, the Fenchel-Young inequality gives E loss >= `risk_bound` = -E loss*(u) for
        every model. Multiplying the displacements x' - x of `coupling` by `required_scale` makes
        E u x' zero. So does any larger factor, if their sign is reversed with a suitable
        probability. If the scaled coupling violates the constraint, it is mixed with a strictly
        feasible coupling on which u = 0.
        """
        # A multiplier above the optimal one for the zero loss gives a positive slack.
        larger_multiplier = (
            2 * self.zero_loss_coupling.multiplier + self.epsilon * self.n_features / self.radius**2
        )
        low_cost_coupling = self.compute_coupling(larger_multiplier or 1.0, 0.0, ZERO_RISK)
        available_slack = max(self.compute_slack(low_cost_coupling), 0.0)
        half_dimension = self.n_features / 2

        def compute_bound(cost_growth: float) -> float:
            """Return the bound for displacements multiplied by sqrt(1 + cost_growth)."""
            divergence_increase = (
                cost_growth * coupling.cost / self.sigma - half_dimension * math.log1p(cost_growth)
            )
            violation = (
                cost_growth * coupling.cost
                + self.delta * divergence_increase
                - self.compute_slack(coupling)
            )
            mixing_weight = (
                available_slack / (available_slack + violation) if violation > 0 else 1.0
            )
            divergence = (
                mixing_weight * (coupling.divergence + divergence_increase)
                + (1 - mixing_weight) * low_cost_coupling.divergence
            )
            return mixing_weight * risk_bound - self.epsilon * divergence

        min_growth = max(required_scale**2, EPSILON) - 1
        # The derivative of the constraint function in cost_growth, at zero.
        constraint_slope = max(
            coupling.cost * self.effective_multiplier_slope - self.delta * half_dimension,
            EPSILON * coupling.cost,
        )
        zero_slack_growth = self.compute_slack(coupling) / constraint_slope
        return max(
            compute_bound(max(cost_growth, min_growth))
            for cost_growth in (min_growth, 0.0, zero_slack_growth)
        )


# Estimators pickled in format version 1 refer to the class by this name, and to `Coupling` here.
Ball = EntropicBall
