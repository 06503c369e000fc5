"""The distribution in a Wasserstein ball that maximises a linear model's risk.

It is recovered from the dual solution by complementary slackness. Rows are transported along the
direction of steepest ascent of the score in the ground norm, which measures transport distance.
Where a row has two optimal destinations, or its label can be flipped, a greedy fractional knapsack
allocates the transport budget. It splits at most one row into two atoms (support points).

Below, a shift is a change in a row's score, and `score_radius` is the radius times the dual norm of
coef: the bound on the shifts' mean absolute value (order 1) or root mean square (order 2).

References
----------
R. Gao and A. Kleywegt (2023). Distributionally robust stochastic optimization with Wasserstein
distance. Mathematics of Operations Research 48(2).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.weights import normalise_weights
from shiftproof.losses import Array, Loss
from shiftproof.optimize.line_search import backtrack_step
from shiftproof.wasserstein.exact.ball import WassersteinBall
from shiftproof.wasserstein.exact.logistic import LogisticExcess

# Where the supremum is not attained, the distribution comes within this fraction of it.
MAX_RELATIVE_SHORTFALL = 1e-8
# A remainder below this fraction of the budget is rounding error, and must not create an atom.
COST_TOLERANCE = 1e-12


@dataclass(frozen=True)
class WorstCase:
    """A discrete distribution in a Wasserstein ball that maximises a model's mean loss.

    The `worst_case` method of `WassersteinRegressor` and `WassersteinClassifier` returns it. Atom k
    is ``X[origins[k]] + steps[k] * direction``. A row can give several atoms, and a row of zero
    weight gives none.

    Attributes
    ----------
    atoms : {ndarray, sparse matrix} of shape (n_atoms, n_features)
        The transported rows. They are computed on first access, and are sparse if `X` is.
    origins : ndarray of shape (n_atoms,)
        The index in `X` of each atom's source row, in ascending order.
    steps : ndarray of shape (n_atoms,)
        The signed distance of each atom from its source row.
    direction : ndarray of shape (n_features,)
        The direction of transport, of length one in the ground norm; zero if the coefficients are.
    labels : ndarray of shape (n_atoms,)
        The response or class label of each atom. A finite `label_cost` allows flipped labels.
    weights : ndarray of shape (n_atoms,)
        The probability of each atom. They sum to one.
    value : float
        The mean loss under this distribution.
    shortfall : float
        The supremum over the ball minus `value`. It is a rounding error if `attained` is true.
    attained : bool
        Whether this distribution attains the supremum. If not, it approximates the supremum by
        transporting a very small mass a long distance.
    X : {ndarray, sparse matrix} of shape (n_samples, n_features)
        The rows at the centre of the ball.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import WassersteinRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 2))
    >>> y = X @ [2, -1] + rng.normal(size=50)
    >>> model = WassersteinRegressor(radius=0.1).fit(X, y)
    >>> worst = model.worst_case(X, y)
    >>> errors = model.predict(worst.atoms) - worst.labels
    >>> bool(np.isclose(worst.weights @ errors**2, worst.value))
    True
    >>> round(float(np.sqrt(worst.weights @ worst.steps**2)), 6)
    0.1
    """

    origins: NDArray[np.intp]
    steps: Array
    direction: Array
    labels: NDArray
    weights: Array
    value: float
    shortfall: float
    attained: bool
    X: Matrix = field(repr=False)

    @cached_property
    def atoms(self) -> Matrix:
        """The transported rows, computed on first access. They are sparse if `X` is."""
        if not sparse.issparse(self.X):
            return self.X[self.origins] + np.outer(self.steps, self.direction)
        displacements = sparse.csr_array(self.steps[:, None]) @ sparse.csr_array(
            self.direction[None, :]
        )
        return self.X[self.origins] + displacements


@dataclass(frozen=True)
class _TransportPlan:
    """For each atom: its source row, label, probability and change in score."""

    origins: NDArray[np.intp]
    labels: Array
    weights: Array
    shifts: Array

    def split(self, moved_mass: Array, labels: Array, shifts: Array) -> "_TransportPlan":
        """Split `moved_mass` off each atom, into a new atom with the given label and shift."""
        remaining = self.weights - moved_mass
        has_remainder, is_moved = remaining > 0, moved_mass > 0
        return _TransportPlan(
            np.append(self.origins[has_remainder], self.origins[is_moved]),
            np.append(self.labels[has_remainder], labels[is_moved]),
            np.append(remaining[has_remainder], moved_mass[is_moved]),
            np.append(self.shifts[has_remainder], shifts[is_moved]),
        )


def compute_worst_case(
    X: Matrix,
    y: Array,
    weights: Array,
    loss: Loss,
    ball: WassersteinBall,
    coef: Array,
    intercept: float,
) -> WorstCase:
    """Return the worst-case distribution in `ball`, centred on the weighted rows (X, y).

    `weights` are non-negative, on any scale. For a margin-based loss, `y` holds -1 and +1.
    """
    ball.check_loss(loss)
    scores, coef_norm = X @ coef + intercept, ball.compute_dual_norm(coef)
    weights = normalise_weights(weights)
    rows = np.flatnonzero(weights)
    plan = _TransportPlan(rows, y[rows], weights[rows], np.zeros(len(rows)))
    dual_solution = ball.solve_dual(loss, scores[rows], plan.labels, plan.weights, coef)
    score_radius, attained = ball.radius * coef_norm, True
    if ball.flips_labels:
        plan, remaining_radius = _apply_label_flips(
            plan, ball, loss, scores[rows], loss.lipschitz_constant * coef_norm
        )
        score_radius = remaining_radius * coef_norm
    if score_radius > 0 and loss.is_quadratic:
        residuals = scores[rows] - plan.labels
        plan = _rescale_shifts(
            replace(plan, shifts=residuals if residuals.any() else np.ones(len(rows))), score_radius
        )
    elif score_radius > 0 and ball.has_linear_penalty(loss):
        max_shortfall = MAX_RELATIVE_SHORTFALL * dual_solution.value
        plan, attained = _transport_order1(
            plan, loss, scores[plan.origins], score_radius, max_shortfall
        )
    elif score_radius > 0:
        moreau_parameter = coef_norm / dual_solution.multiplier * coef_norm / 4
        plan = _transport_order2(plan, loss, scores[rows], score_radius, moreau_parameter)
    value = float(
        plan.weights @ loss.compute_value(scores[plan.origins] + plan.shifts, plan.labels)
    )
    order = np.argsort(plan.origins, kind="stable")
    return WorstCase(
        origins=plan.origins[order],
        steps=plan.shifts[order] / (coef_norm or 1.0),
        direction=ball.compute_steepest_direction(coef),
        labels=plan.labels[order],
        weights=plan.weights[order],
        value=value,
        shortfall=max(dual_solution.value - value, 0.0),
        attained=attained,
        X=X,
    )


def _solve_knapsack(priority: Array, costs: Array, budget: float) -> Array:
    """Return the fraction of each item selected within `budget`, in descending `priority`."""
    order = np.argsort(-priority, kind="stable")
    remaining = np.empty(len(costs))
    remaining[order] = budget - (np.cumsum(costs[order]) - costs[order])
    remaining[remaining <= COST_TOLERANCE * abs(budget)] = 0.0
    return np.minimum(remaining, costs) / np.where(costs > 0, costs, 1.0)


def _apply_label_flips(
    plan: _TransportPlan, ball: WassersteinBall, loss: Loss, scores: Array, min_multiplier: float
) -> tuple[_TransportPlan, float]:
    """Flip the labels whose loss increase per unit cost exceeds `min_multiplier`.

    That is the rate for transporting the features. Return the plan and the remaining radius.
    """
    flipped_losses = loss.compute_value(scores, -plan.labels)
    loss_increases = flipped_losses - loss.compute_value(scores, plan.labels)
    costs = ball.label_cost * plan.weights * (loss_increases > ball.label_cost * min_multiplier)
    moved_mass = plan.weights * _solve_knapsack(loss_increases, costs, ball.radius)
    return plan.split(moved_mass, -plan.labels, plan.shifts), max(ball.radius - costs.sum(), 0.0)


def _rescale_shifts(plan: _TransportPlan, score_radius: float) -> _TransportPlan:
    """Scale the shifts so that their root mean square is `score_radius`."""
    shifts = plan.shifts / np.abs(plan.shifts).max()
    return replace(plan, shifts=shifts * score_radius / np.sqrt(plan.weights @ shifts**2))


def _transport_order2(
    plan: _TransportPlan, loss: Loss, scores: Array, score_radius: float, moreau_parameter: float
) -> _TransportPlan:
    """Shift each row to a maximiser u of loss(t + u) - u^2 / (4 g), for the Moreau parameter g.

    t is the row's residual or margin, and g = |coef|*^2 / (4 lambda) for the dual norm |.|* and the
    optimal multiplier lambda. There are up to two local maximisers, each 2 g times the loss's slope
    there. Rows take the steeper slope in the order in which it becomes the global maximiser as g
    grows, until the budget is exhausted.
    """
    signs, breakpoints = loss.compute_argument_map(plan.labels)
    offsets = signs * scores - breakpoints
    if loss.is_piecewise_linear:
        small_slope, large_slope = (
            np.full(len(scores), bound) for bound in sorted(loss.slope_bounds, key=abs)
        )
    else:
        distances = np.abs(offsets - moreau_parameter)
        probability = LogisticExcess.from_distances(distances, moreau_parameter).probability
        small_slope, large_slope = -probability, probability - 1
    budget = (score_radius / (2 * moreau_parameter)) ** 2 - float(plan.weights @ small_slope**2)
    costs = plan.weights * (large_slope**2 - small_slope**2)
    moved_mass = plan.weights * _solve_knapsack(np.sign(large_slope) * offsets, costs, budget)
    plan = replace(plan, shifts=signs * small_slope)
    return _rescale_shifts(plan.split(moved_mass, plan.labels, signs * large_slope), score_radius)


def _transport_order1(
    plan: _TransportPlan, loss: Loss, scores: Array, score_radius: float, max_shortfall: float
) -> tuple[_TransportPlan, bool]:
    """Shift the rows whose |slope| is the Lipschitz constant; return the plan and whether any is.

    If none does, the supremum is not attained. A mass m shifted by score_radius / m approaches it
    as m tends to zero, so m is halved until the shortfall is at most `max_shortfall`.

    At order 2 this also serves a piecewise-linear loss whose two slopes have equal magnitude: every
    row is then shifted by `score_radius`.
    """
    signs, breakpoints = loss.compute_argument_map(plan.labels)
    slopes, curvature = loss.compute_derivatives(scores, plan.labels)
    left_slope, right_slope = loss.slope_bounds
    if left_slope + right_slope:
        directions = signs * np.sign(left_slope + right_slope)
    else:
        directions = np.where(slopes < 0, -1.0, 1.0)
    is_steepest = (directions * slopes == loss.lipschitz_constant) & (curvature == 0)
    if loss.is_piecewise_linear:
        is_steepest |= signs * scores == breakpoints
    moved_mass = plan.weights * is_steepest
    if not is_steepest.any():
        row = np.lexsort((directions * scores, directions * slopes))[-1:]
        score, label = scores[row], plan.labels[row]

        def try_mass(mass: float) -> tuple[bool, None]:
            """Return whether shifting `mass` of the row leaves at most `max_shortfall`."""
            shifted_loss = loss.compute_value(score + directions[row] * score_radius / mass, label)
            risk_increase = mass * (shifted_loss - loss.compute_value(score, label)).item()
            return loss.lipschitz_constant * score_radius - risk_increase <= max_shortfall, None

        moved_mass[row] = backtrack_step(try_mass, plan.weights[row].item())[0]
    shifts = directions * score_radius / moved_mass.sum()
    return plan.split(moved_mass, plan.labels, shifts), bool(is_steepest.any())
