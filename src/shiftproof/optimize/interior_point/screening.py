"""Heuristic sample screening for a sum of piecewise-linear losses in an interior-point method.

Each row's loss is a maximum of affine pieces. A row that is far from a breakpoint, relative to the
last Newton step, is fixed at its largest piece and leaves the active set. The fixed rows sum to one
linear term, so later Newton matrices are assembled from the active rows alone.

Fixing a row can only lower the objective, so lower bounds stay valid. The optimum is unchanged
unless a fixed row crosses a breakpoint, which is checked after each step. Portnoy and Koenker's
preprocessing for quantile regression aggregates rows in the same way.

References
----------
S. Portnoy and R. Koenker (1997). The Gaussian hare and the Laplacian tortoise: computability of
squared-error versus absolute-error estimators. Statistical Science 12(4).
"""

from dataclasses import replace

import numpy as np

from shiftproof.losses import Array
from shiftproof.optimize.dual_bounds import Minorants
from shiftproof.optimize.interior_point.piecewise_linear import PiecewiseLinearTerm
from shiftproof.optimize.interior_point.terms import SearchDirection

# These four thresholds are empirical. Fewer rows than this cost less than a step's fixed overhead.
MIN_SCREENING_ROWS = 1500
# A row is fixed when all slacks but its smallest exceed this multiple of that smallest slack plus
# the estimated bound on a slack's change.
SCREENING_SAFETY_FACTOR = 4.0
# Screening copies the active rows, which saves time only if at most this fraction remains.
MAX_ACTIVE_FRACTION = 0.35
# A shorter step is a poor estimate of the distance to the optimum, so no screening follows it.
MIN_SCREENING_STEP = 0.3


class ScreeningError(Exception):
    """A fixed row has crossed a breakpoint, so the problem must be solved without screening."""


class ScreenedPiecewiseLinearTerm(PiecewiseLinearTerm):
    """A piecewise-linear term whose inherited arrays cover only the active rows.

    `value`, the gradient and the minorants include the fixed rows. `_fixed_pieces[j, i]` is true if
    row i is fixed at piece j. A piece's slack is its distance below the row's epigraph variable.
    """

    def initialise_state(self, point: Array, target: float) -> None:
        super().initialise_state(point, target)
        self._full_term = PiecewiseLinearTerm(self.design, self.weights, self.signs, self.pieces)
        self._point, self._active_rows = point, np.arange(len(self.weights))
        self._fixed_pieces = np.zeros(self.slack.shape, dtype=bool)
        self._fixed_gradient = np.zeros(len(point))

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        return super().compute_gradient(target, predicted) + self._fixed_gradient

    def take_step(self, direction: SearchDirection, length: float) -> None:
        """Step, raise ScreeningError if a fixed piece is not the largest, and screen again."""
        super().take_step(direction, length)
        self._point = self._point + length * direction.step
        self.value += length * float(self._fixed_gradient @ direction.step)
        if len(self._active_rows) < len(self._full_term.weights):
            values = self._full_term.evaluate_pieces(self._point)
            if (self._fixed_pieces & (values < values.max(axis=0))).any():
                raise ScreeningError
        if len(self._active_rows) >= MIN_SCREENING_ROWS and length > MIN_SCREENING_STEP:
            self._screen_rows(np.ptp(direction.slack, axis=0))

    def compute_minorants(self) -> Minorants:
        proportions = self._fixed_pieces.astype(np.float64)
        proportions[:, self._active_rows] = self.dual / self.dual.sum(axis=0)
        return self._full_term.mix_pieces(proportions)

    def _screen_rows(self, slack_changes: Array) -> None:
        """Fix the rows with one candidate piece, given each row's range of slack changes."""
        min_slack = self.slack.min(axis=0)
        # A heuristic bound: the row's own change plus the root mean square change.
        slack_change_bound = slack_changes + np.sqrt(
            self.weights @ slack_changes**2 / self.weights.sum()
        )
        is_candidate = self.slack <= SCREENING_SAFETY_FACTOR * (slack_change_bound + min_slack)
        remains_active = is_candidate.sum(axis=0) > 1
        if not 0 < remains_active.mean() <= MAX_ACTIVE_FRACTION:
            return
        proportions = is_candidate & ~remains_active
        self._fixed_pieces[:, self._active_rows] = proportions
        minorants, size = self.mix_pieces(proportions), self.design.size
        self._fixed_gradient[:size] += self.design.multiply_transposed(
            self.weights * minorants.slopes
        )
        if self._has_shared_variable:
            self._fixed_gradient[size] += self.weights @ minorants.shared_slopes
        self.value -= float(self.weights @ (min_slack * ~remains_active))

        kept = np.flatnonzero(remains_active)
        offsets = np.broadcast_to(self.pieces.offsets, self.slack.shape).take(kept, axis=1)
        pieces = replace(self.pieces, offsets=offsets)
        super().__init__(
            self.design.select_rows(kept), self.weights[kept], self.signs[kept], pieces
        )
        self._active_rows = self._active_rows[kept]
        self.slack, self.dual = self.slack.take(kept, axis=1), self.dual.take(kept, axis=1)
