"""Wasserstein-robust fitting of a Lipschitz loss, by a primal-dual interior-point method.

The worst-case risk is written as a conic program in epigraph form. Let theta be the coefficients
and intercept for standardised columns, L the loss's Lipschitz constant, and |.|* the dual of the
ground norm, which measures the transport of a row. The program has one of two forms:

    linear penalty     min  r + mean loss_i(theta)            subject to  r >= radius L |coef|*
    Moreau envelope    min  c + mean envelope_i(theta, g)     subject to  r >= radius |coef|*,
                                                                          4 c g >= r^2

The second is for a ball of order 2 and positive radius, unless the loss has the slopes -L and L.
There envelope_i = sup_u loss(t_i + u) - u^2 / (4 g) at the residual or margin t_i, and g is called
the Moreau parameter. With label flips, loss_i is max(loss(t_i), loss(-t_i) - r label_cost /
radius). The variables begin with (theta, r) or (theta, g, r, c), and are theta alone at radius 0.
The shared variable is the one after theta, g or r, on which every row's loss may depend, and
`shared_slope` is the derivative in it.

Mehrotra's predictor-corrector method solves the program. The lower bound is by weak duality: the
dual variables give an affine minorant of the risk, which is scaled until it is dual feasible.

References
----------
S. Shafieezadeh-Abadeh, D. Kuhn and P. Mohajerin Esfahani (2019). Regularization via mass
transportation. Journal of Machine Learning Research 20(103).

S. Mehrotra (1992). On the implementation of a primal-dual interior point method. SIAM Journal on
Optimization 2(4).
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shiftproof.linalg.design import Design
from shiftproof.losses import Array, Loss
from shiftproof.optimize.dual_bounds import (
    GRADIENT_TOLERANCES,
    Minorants,
    SupportingPlane,
    compute_supporting_plane,
    reweight_to_zero_mean_slope,
)
from shiftproof.optimize.erm import EmpiricalRisk
from shiftproof.optimize.interior_point.cones import RotatedCone
from shiftproof.optimize.interior_point.norm_cones import build_norm_cone
from shiftproof.optimize.interior_point.piecewise_linear import AffinePieces, PiecewiseLinearTerm
from shiftproof.optimize.interior_point.screening import ScreenedPiecewiseLinearTerm, ScreeningError
from shiftproof.optimize.interior_point.solver import minimise_conic
from shiftproof.optimize.interior_point.terms import ProximalTerm, SmoothTerm, Term
from shiftproof.optimize.result import SolverResult, StoppingCriterion
from shiftproof.wasserstein.exact.ball import WassersteinBall
from shiftproof.wasserstein.exact.logistic import (
    LogisticEnvelopeTerm,
    NonsmoothError,
    SmoothLogisticEnvelope,
)

# The log loss has its largest curvature at theta = 0, so Newton steps from there do not overshoot,
# and the initial barrier parameter can be small. Its value is empirical.
LOGISTIC_BARRIER = 0.03
# The empirical initial barrier parameter for a piecewise-linear, margin-based loss at radius 0.
UNPENALISED_BARRIER = 1e3
# At a positive radius it is sqrt(largest column scale / radius) over the divisor, clipped to
# [1, MAX_PENALISED_BARRIER]. Both values are empirical.
MARGIN_SCALE_DIVISOR, MAX_PENALISED_BARRIER = 10, 10.0
# At most a mass radius / label_cost changes label. A smaller mass than this is negligible, and its
# reciprocal would be a huge coefficient in the program.
MIN_FLIPPED_MASS = 1e-30


@dataclass(frozen=True)
class ConicProgram:
    """The program for one ball, loss and data set. The weights are positive and sum to one."""

    ball: WassersteinBall
    loss: Loss
    design: Design
    y: Array
    weights: Array
    stopping: StoppingCriterion

    @property
    def has_moreau_parameter(self) -> bool:
        """Whether the program has the Moreau envelope form, and not the linear penalty form."""
        return self.ball.radius > 0 and not self.ball.has_linear_penalty(self.loss)

    @property
    def penalty_factor(self) -> float:
        """The factor k in the constraint r >= k |coef|*."""
        return self.ball.radius * (1 if self.has_moreau_parameter else self.loss.lipschitz_constant)

    @property
    def has_flips(self) -> bool:
        """Whether the program includes label flips. The reported objective always does."""
        return self.ball.radius > MIN_FLIPPED_MASS * self.ball.label_cost

    def solve(self) -> SolverResult:
        """Return the solution, with its worst-case risk and a lower bound on the minimum.

        A smooth loss without label flips is one smooth term, as is the log loss's envelope until g
        reaches the value at which it is non-differentiable, when the solve restarts. Otherwise each
        row has an epigraph variable. Except for that envelope, screening is tried first: it omits
        the epigraph variables of rows that are expected to stay on one affine piece.
        """
        design, weights, y = self.design, self.weights, self.y
        if self.loss.is_logistic and self.has_moreau_parameter:
            envelope = SmoothLogisticEnvelope(design, weights, y)
            with suppress(NonsmoothError):
                smooth_term = SmoothTerm(envelope, design.size + 1)
                return self._solve_terms(
                    [smooth_term], envelope.compute_minorants, LOGISTIC_BARRIER
                )
            return self._solve_piecewise(LogisticEnvelopeTerm)
        if self.loss.is_smooth and not self.has_flips:
            barrier = LOGISTIC_BARRIER if self.loss.is_logistic else 1.0
            return self._solve_terms([self._build_risk_term()], self._compute_tangents, barrier)
        with suppress(ScreeningError):
            return self._solve_piecewise(ScreenedPiecewiseLinearTerm)
        return self._solve_piecewise(PiecewiseLinearTerm)

    def _solve_piecewise(self, term_class: type[PiecewiseLinearTerm]) -> SolverResult:
        """Solve with an epigraph variable for each row, which `term_class` implements."""
        signs, _ = self.loss.compute_argument_map(self.y)
        piecewise_term = term_class(self.design, self.weights, signs, self._build_pieces())
        if not (self.loss.is_smooth and self.has_flips):
            return self._solve_terms(
                [piecewise_term],
                lambda _: piecewise_term.compute_minorants(),
                self._choose_initial_barrier(),
            )
        smooth_term = self._build_risk_term()

        def compute_flip_minorants(_: Array) -> Minorants:
            # The dual variables correspond to the current iterate, so the tangents are taken there
            # and not at the extrapolated solution that is passed in.
            tangents = self._compute_tangents(smooth_term.point)
            flipped = piecewise_term.compute_minorants()
            return Minorants(
                tangents.offsets, tangents.slopes + flipped.slopes, flipped.shared_slopes
            )

        return self._solve_terms(
            [smooth_term, piecewise_term], compute_flip_minorants, self._choose_initial_barrier()
        )

    def _choose_initial_barrier(self) -> float:
        """Return the initial barrier parameter, which is larger where the margins can be large.

        A small radius allows large margins, and initial slacks far below their final values make
        every step short.
        """
        if self.loss.is_residual_based:
            return 1.0
        if self.ball.radius == 0:
            return UNPENALISED_BARRIER
        margin_scale = np.sqrt(self.design.scaling.scale.max()) / np.sqrt(self.ball.radius)
        return float(np.clip(margin_scale / MARGIN_SCALE_DIVISOR, 1.0, MAX_PENALISED_BARRIER))

    def _build_risk_term(self) -> SmoothTerm:
        """Return the mean loss, without transport, as a smooth function of theta."""
        return SmoothTerm(
            EmpiricalRisk(self.design, self.loss, self.y, self.weights, 0.0), self.design.size
        )

    def _build_pieces(self) -> AffinePieces:
        """Return the affine pieces of each row: slopes in t_i, slopes in g or r, and offsets."""
        loss = self.loss
        # The envelope of the log loss is a hinge, given here, plus a smooth function. With label
        # flips the log loss is a separate term, and the pieces are those of
        # max(0, margin - r label_cost / radius).
        slopes = np.array(loss.slope_bounds[::-1])
        flipped = -slopes[slopes != 0] if self.has_flips else np.empty(0)
        if loss.is_smooth and self.has_flips:
            slopes = np.zeros(1)
        flip_slope = -self.ball.label_cost / self.ball.radius if self.has_flips else 0.0
        breakpoints = self.y if loss.is_residual_based else [loss.breakpoint]
        return AffinePieces(
            np.append(slopes, flipped),
            np.append(self.has_moreau_parameter * slopes**2, np.full(len(flipped), flip_slope)),
            np.outer(np.append(-slopes, flipped), breakpoints),
        )

    def _compute_tangents(self, point: Array) -> Minorants:
        """Return the tangent of each row's loss as a function of its score."""
        scores = self.design.compute_scores(point[: self.design.size])
        slopes = self.loss.compute_slope(scores, self.y)
        return Minorants(self.loss.compute_value(scores, self.y) - slopes * scores, slopes)

    def _solve_terms(
        self, terms: list[Term], compute_minorants: Callable[[Array], Minorants], barrier: float
    ) -> SolverResult:
        """Add the cones (at radius 0, a proximal term) to the loss `terms`, and solve."""
        size, factor = self.design.size, self.penalty_factor
        # The auxiliary variables are (g, r, c), or r alone, or none at radius 0.
        auxiliary_start = [barrier] * (3 if self.has_moreau_parameter else int(factor > 0))
        start = np.append(np.zeros(size), auxiliary_start)
        cost_index = len(start) - 1
        if factor > 0:
            norm_bound_index = size + self.has_moreau_parameter
            cone, start = build_norm_cone(
                self.design.scaling, factor, self.ball.dual_norm, norm_bound_index, start
            )
            terms = [*terms, cone]
        else:
            terms = [*terms, ProximalTerm()]
        cost = np.zeros(len(start))
        cost[cost_index] = factor > 0
        if self.has_moreau_parameter:
            terms = [*terms, RotatedCone(size, len(start))]

        def certify_point(point: Array) -> SolverResult:
            """Return `point` with upper and lower bounds on the minimum."""
            penalty_gradient = (
                cone.compute_dual_gradient()
                if factor > 0 and self.design.scaling.preconditioner
                else None
            )
            return SolverResult(
                point,
                self._compute_objective(point),
                self._compute_lower_bound(compute_minorants(point), point, penalty_gradient),
            )

        return minimise_conic(cost, terms, start, certify_point, self.stopping, barrier)

    def _compute_objective(self, point: Array) -> float:
        """Return the exact worst-case risk of the model in `point`."""
        theta = point[: self.design.size]
        coef, _ = self.design.scaling.compute_coefficients(theta)
        guess = point[len(theta)] if self.has_moreau_parameter else 0.0
        scores = self.design.compute_scores(theta)
        return self.ball.solve_dual(self.loss, scores, self.y, self.weights, coef, guess).value

    def _compute_lower_bound(
        self, minorants: Minorants, point: Array, penalty_gradient: Array | None
    ) -> float:
        """Return a dual objective value, after making the minorants dual feasible."""
        weights = self.weights
        if self.design.scaling.fit_intercept and self.has_flips:
            minorants = self._restore_intercept_stationarity(minorants)
        elif self.design.scaling.fit_intercept:
            weights = reweight_to_zero_mean_slope(weights, minorants.slopes)
        planes = (
            compute_supporting_plane(
                self.design, weights, minorants, point, tolerance, penalty_gradient
            )
            for tolerance in GRADIENT_TOLERANCES
        )
        return max(map(self._compute_plane_bound, planes))

    def _restore_intercept_stationarity(self, minorants: Minorants) -> Minorants:
        """Return minorants whose mean slope, the derivative in the intercept, is zero.

        They are a convex combination with the margin times the loss's least slope for one class,
        and 0 for the other, which are minorants too. Label flips can leave slopes of one sign, when
        `reweight_to_zero_mean_slope` would reduce the bound to zero.
        """
        mean_slope = self.weights @ minorants.slopes
        opposing_slopes = self.loss.slope_bounds[0] * self.y * (self.y * mean_slope > 0)
        mixing_weight = (
            mean_slope / (mean_slope - self.weights @ opposing_slopes) if mean_slope else 0.0
        )
        slopes = (1 - mixing_weight) * minorants.slopes + mixing_weight * opposing_slopes
        return Minorants(
            (1 - mixing_weight) * minorants.offsets,
            slopes,
            (1 - mixing_weight) * minorants.shared_slopes,
        )

    def _compute_plane_bound(self, plane: SupportingPlane) -> float:
        """Return max(plane.offset, 0), scaled by the largest dual-feasible factor in [0, 1].

        For k = `penalty_factor` and the ground norm, the dual constraint is |gradient|^2 <=
        k^2 shared_slope in the Moreau envelope form, or else |gradient| <= k (1 + shared_slope).
        """
        gradient_norm = float(np.linalg.norm(plane.gradient, self.ball.norm))
        factor = self.penalty_factor
        if self.has_moreau_parameter:
            constraint_value, constraint_limit = gradient_norm**2, factor**2 * plane.shared_slope
        else:
            constraint_value, constraint_limit = gradient_norm - factor * plane.shared_slope, factor
        return max(plane.offset, 0.0) * (
            constraint_limit / constraint_value if constraint_value > constraint_limit else 1.0
        )
