"""The entropic solver's stopping criterion: a duality gap, with an allowance for rounding error.

The objective is the worst-case mean loss minus epsilon times a KL divergence, and can be near zero
or negative. So the tolerance is relative to the mean loss alone.

A `Coupling` holds a model's objective (`value`), that divergence, and the Lagrange multiplier of
the ball's constraint. The gap is the objective minus a lower bound on its minimum. A constant model
is intercept-only: coef = 0.
"""

from dataclasses import dataclass

from shiftproof.losses import Array
from shiftproof.optimize.result import (
    MIN_RELATIVE_RISK,
    Coefficients,
    SolverResult,
    StoppingCriterion,
)
from shiftproof.wasserstein.entropic.ball import (
    DIVERGENCE_ERROR,
    SUM_ROUNDING_ERROR,
    Coupling,
    EntropicBall,
)

# A fit counts as converged only if `constant_risk` is zero or at least this empirical multiple of
# the rounding error. Otherwise the allowance for that error would accept almost any model.
MIN_RISK_TO_ERROR_RATIO = 100


@dataclass(frozen=True, kw_only=True)
class EntropicResult(SolverResult[Coefficients]):
    """A fitted model, with its ball (defaults resolved) and the Lagrange multiplier."""

    ball: EntropicBall
    multiplier: float


@dataclass(frozen=True)
class EntropicTermination:
    """The stopping criterion. `constant_risk` is the mean loss of the best constant model.

    That model is returned whenever it meets the criterion, since its coefficients are exact zeros.
    """

    ball: EntropicBall
    stopping: StoppingCriterion
    constant_risk: float

    @property
    def constant_coupling(self) -> Coupling:
        """The optimal coupling for the best constant model."""
        return self.ball.compute_constant_coupling(self.constant_risk)

    def estimate_rounding_error(self, coupling: Coupling) -> float:
        """Estimate the rounding error of the dual's value from the magnitudes of its terms."""
        ball, multiplier = self.ball, coupling.multiplier
        entropy_magnitude = ball.epsilon * (abs(coupling.divergence) + ball.n_features)
        magnitude = abs(coupling.value) + multiplier * ball.radius**2 + entropy_magnitude
        return SUM_ROUNDING_ERROR * magnitude + 2 * DIVERGENCE_ERROR * multiplier * ball.delta

    def compute_gap_tolerance(self, coupling: Coupling) -> float:
        """Return the tolerance of `stopping` at the worst-case mean loss, plus the rounding error.

        That mean loss is clipped to [MIN_RELATIVE_RISK, 1] times `constant_risk`.
        """
        risk = min(coupling.value + self.ball.epsilon * coupling.divergence, self.constant_risk)
        scale = max(risk, MIN_RELATIVE_RISK * self.constant_risk)
        return self.stopping.compute_gap_tolerance(scale) + self.estimate_rounding_error(coupling)

    def is_met(self, coupling: Coupling, lower_bound: float) -> bool:
        """Return whether the gap is at most the gap tolerance."""
        return coupling.value - lower_bound <= self.compute_gap_tolerance(coupling)

    def is_constant_optimal(self, lower_bound: float) -> bool:
        """Return whether the best constant model's gap is within tolerance at its own mean loss."""
        gap_tolerance = self.stopping.compute_gap_tolerance(self.constant_risk)
        return self.constant_coupling.value - lower_bound <= gap_tolerance

    def build_result(
        self,
        model: tuple[Array, float],
        constant_intercept: float,
        coupling: Coupling,
        lower_bound: float,
        n_iter: int,
    ) -> EntropicResult:
        """Return the result for `model` = (coef, intercept), whose solution is `coupling`.

        The best constant model replaces it if that is within tolerance of `lower_bound`, or has no
        larger objective. The reported gap includes the rounding error.
        """
        coef, intercept = model
        lower_bound = max(lower_bound, self.ball.zero_loss_coupling.value)
        if self.is_constant_optimal(lower_bound) or self.constant_coupling.value <= coupling.value:
            coef, intercept, coupling = 0.0 * abs(coef), constant_intercept, self.constant_coupling
        gap = max(coupling.value - lower_bound, 0.0) + self.estimate_rounding_error(coupling)
        is_below_rounding_error = (
            0
            < self.constant_risk
            < MIN_RISK_TO_ERROR_RATIO * self.estimate_rounding_error(coupling)
        )
        converged = self.is_met(coupling, lower_bound) and not is_below_rounding_error
        return EntropicResult(
            point=Coefficients(coef, intercept),
            objective=coupling.value,
            lower_bound=coupling.value - gap,
            n_iter=n_iter,
            converged=bool(converged),
            ball=self.ball,
            multiplier=coupling.multiplier,
        )
