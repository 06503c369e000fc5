"""A sum of piecewise-linear losses in epigraph form, for a primal-dual interior-point method.

The function is sum_i weights_i max_j (slopes_j m_i + shared_slopes_j v + offsets_ji), over n rows i
and J affine pieces j. The variables begin with (theta, v). The shared variable v is an optional
auxiliary scalar that all rows share, such as the multiplier of a transport constraint. The margin
of row z_i of the design is m_i = signs_i z_i . theta.

Each maximum is replaced by an epigraph variable e. With the barrier parameter `target`, a row's
central-path conditions are

    slack_j = e - piece_j > 0,    dual_j slack_j = target,    sum_j dual_j = 1.

The steps in e, the slacks and the duals are eliminated row by row (a Schur complement). For one
row, let d_j = dual_j / slack_j (the barrier weights), a_j be the gradient of piece j, a the mean of
the a_j under the d_j, and c_j = a - a_j. Let u_j (`_dual_target`) be target / slack_j, with
Mehrotra's correction for the affine-scaling direction `predicted`. Then

    Newton matrix = sum over rows of weight * sum_j d_j c_j c_j^T,
    gradient      = sum over rows of weight * (a - sum_j u_j c_j),
    slack_j step  = c_j . step + (sum_j u_j - 1) / sum_j d_j,
    dual_j step   = u_j - dual_j - d_j * slack_j step.

The matrix costs one weighted Gram matrix of the design. `add_hessian`, `compute_gradient`,
`compute_direction` and `take_step` each use values that the previous one cached.

References
----------
S. Portnoy and R. Koenker (1997). The Gaussian hare and the Laplacian tortoise: computability of
squared-error versus absolute-error estimators. Statistical Science 12(4).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftproof.linalg.design import Design
from shiftproof.linalg.matrices import iterate_chunks
from shiftproof.losses import Array
from shiftproof.optimize.dual_bounds import Minorants
from shiftproof.optimize.interior_point.terms import InequalityTerm, SearchDirection


@dataclass(frozen=True)
class AffinePieces:
    """Slopes of shape (J,), and offsets of shape (J, n) or (J, 1)."""

    slopes: Array
    shared_slopes: Array
    offsets: Array


class PiecewiseLinearTerm(InequalityTerm):
    """The epigraph form, with slacks and duals of shape (J, n).

    Barriers carry the row weights, so a row of weight k equals k copies. `value` tracks weights .
    e, which the solver uses only as the objective's scale.
    """

    def __init__(self, design: Design, weights: Array, signs: Array, pieces: AffinePieces) -> None:
        self.design, self.weights, self.signs, self.pieces = design, weights, signs, pieces
        self.degree = len(pieces.slopes) * float(weights.sum())
        self._signed_weights = signs * weights
        self._has_shared_variable = bool(pieces.shared_slopes.any())

    def initialise_state(self, point: Array, target: float) -> None:
        values = self.evaluate_pieces(point)
        epigraph = values.max(axis=0) + len(values) * target
        self.slack = epigraph - values
        self.dual = 1 / self.slack
        self.dual /= self.dual.sum(axis=0)
        self.value = float(self.weights @ epigraph)

    def add_hessian(self, matrix: Array) -> None:
        self._barrier_weights = self.dual / self.slack
        slopes, shared_slopes = self.pieces.slopes[:, None], self.pieces.shared_slopes[:, None]
        self._add_schur_complement(matrix, self._barrier_weights, slopes, shared_slopes)

    def project_hessian(self, directions: Array) -> Array:
        size, n_directions = self.design.size, directions.shape[1]
        total = np.zeros((n_directions, n_directions))
        for rows in iterate_chunks(len(self.weights), n_directions):
            margins = self.signs[rows, None] * self.design.select_rows(rows).compute_scores(
                directions[:size]
            )
            for piece, barrier_weights in enumerate(self._schur_weights[:, rows]):
                factor = self._centred_slopes[piece, rows, None] * margins
                if self._has_shared_variable:
                    factor += self._centred_shared_slopes[piece, rows, None] * directions[size]
                factor *= np.sqrt(self.weights[rows] * barrier_weights)[:, None]
                total += factor.T @ factor
        return total

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        self._dual_target = self._compute_dual_target(target, predicted)
        return self._compute_reduced_gradient(self._dual_target)

    def compute_direction(self, step: Array) -> SearchDirection:
        slack = self._compute_slack_change(step)
        return SearchDirection(
            step, slack, self._dual_target - self.dual - self._barrier_weights * slack
        )

    def take_step(self, direction: SearchDirection, length: float) -> None:
        super().take_step(direction, length)
        # An epigraph variable equals the row's first piece plus that piece's slack. The shared
        # variable's contribution takes the weights to sum to one.
        value_change = self.weights @ (
            direction.slack[0] + self.pieces.slopes[0] * self._margin_change
        )
        if self._has_shared_variable:
            value_change += self.pieces.shared_slopes[0] * direction.step[self.design.size]
        self.value += length * float(value_change)

    def compute_minorants(self) -> Minorants:
        """Return the affine minorant of each row's loss that the current duals define."""
        return self.mix_pieces(self.dual / self.dual.sum(axis=0))

    def mix_pieces(self, proportions: NDArray) -> Minorants:
        """Return convex combinations of each row's pieces, with `proportions` of shape (J, n)."""
        return Minorants(
            (proportions * self.pieces.offsets).sum(axis=0),
            self.signs * (self.pieces.slopes @ proportions),
            self.pieces.shared_slopes @ proportions,
        )

    def evaluate_pieces(self, point: Array) -> Array:
        """Return the value of each piece in each row, of shape (J, n)."""
        size = self.design.size
        values = np.outer(self.pieces.slopes, self.signs * self.design.compute_scores(point[:size]))
        if self._has_shared_variable:
            values += self.pieces.shared_slopes[:, None] * point[size]
        return values + self.pieces.offsets

    def _add_schur_complement(
        self, matrix: Array, barrier_weights: Array, slopes: Array, shared_slopes: Array
    ) -> None:
        """Add each row's Schur complement: the scatter of its slopes under `barrier_weights`."""
        size = self.design.size
        self._schur_weights, self._inverse_weight_sum = (
            barrier_weights,
            1 / barrier_weights.sum(axis=0),
        )
        proportions = barrier_weights * self._inverse_weight_sum
        self._mean_slope, self._centred_slopes = _centre_slopes(proportions, slopes)
        weighted_slopes = barrier_weights * self._centred_slopes
        matrix[:size, :size] += self.design.compute_gram(
            self.weights * _sum_products(weighted_slopes, self._centred_slopes)
        )
        if self._has_shared_variable:
            self._mean_shared_slope, self._centred_shared_slopes = _centre_slopes(
                proportions, shared_slopes
            )
            cross = self.design.multiply_transposed(
                self._signed_weights * _sum_products(weighted_slopes, self._centred_shared_slopes)
            )
            matrix[size, :size] += cross
            matrix[:size, size] += cross
            matrix[size, size] += self.weights @ _sum_products(
                barrier_weights * self._centred_shared_slopes, self._centred_shared_slopes
            )
        self._n_variables = len(matrix)

    def _compute_reduced_gradient(self, dual_target: Array) -> Array:
        """Return the gradient after elimination of the epigraph variables, slacks and duals."""
        size = self.design.size
        self._epigraph_shift = (dual_target.sum(axis=0) - 1) * self._inverse_weight_sum
        gradient = np.zeros(self._n_variables)
        slope = self._mean_slope - _sum_products(dual_target, self._centred_slopes)
        gradient[:size] = self.design.multiply_transposed(self._signed_weights * slope)
        if self._has_shared_variable:
            gradient[size] = self.weights @ (
                self._mean_shared_slope - _sum_products(dual_target, self._centred_shared_slopes)
            )
        return gradient

    def _compute_slack_change(self, step: Array) -> Array:
        self._margin_change = self.signs * self.design.compute_scores(step[: self.design.size])
        change = self._centred_slopes * self._margin_change
        change += self._epigraph_shift
        if self._has_shared_variable:
            change += self._centred_shared_slopes * step[self.design.size]
        return change


def _sum_products(first: Array, second: Array) -> Array:
    return np.einsum("jn,jn->n", first, second)


def _centre_slopes(proportions: Array, slopes: Array) -> tuple[Array, Array]:
    """Return each row's mean slope, and that mean less each slope.

    Summing differences avoids cancellation when one of the `proportions` is nearly 1.
    """
    if slopes.shape[1] == 1:
        centred = (slopes.T - slopes) @ proportions
    else:
        centred = np.stack([_sum_products(proportions, slopes - slope) for slope in slopes])
    return centred[0] + slopes[0], centred
