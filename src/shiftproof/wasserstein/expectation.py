"""The worst-case expectation of any function over a Wasserstein ball, exact or entropic."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.wasserstein import expectation_inputs as inputs
from shiftproof.wasserstein.box.gibbs import GibbsKernel
from shiftproof.wasserstein.box.problem import BoxProblem, TransportPlan, concatenate_plans
from shiftproof.wasserstein.box.sampling import FunctionSamples
from shiftproof.wasserstein.box.search import make_lagrangian_maximiser
from shiftproof.wasserstein.budget import ROUNDING, ConvexCombination, require_feasible, solve_dual
from shiftproof.wasserstein.regularised import (
    UNREGULARISED,
    Entropic,
    FiniteProblem,
    Regulariser,
    solve_regularised,
)

# The error, relative to the range of f plus epsilon, up to which a result counts as converged.
CONVERGENCE_TOLERANCE = 1e-6
# An error of a few units in the last place of the value also counts as converged.
VALUE_ROUNDING = 4 * ROUNDING
# The relative distance from the budget within which one Gibbs distribution counts as feasible.
BUDGET_TOLERANCE = 1e-9
# Adaptive quadrature resolves a reference kernel down to this fraction of the length scale.
KERNEL_RESOLUTION = 1 / 4


@dataclass(frozen=True)
class WorstCaseExpectation:
    """The result of `worst_case_expectation`.

    The worst-case distribution moves mass `weights[k]` from `points[origins[k]]` to `atoms[k]`.

    Attributes
    ----------
    value : float
        The optimal value. For the entropic problem it includes the term -epsilon KL.
    multiplier : float
        The dual variable of the constraint: the derivative of `value` in radius^order. It is
        infinite at radius 0.
    origins : ndarray of shape (n_atoms,)
        Indices into `points`.
    atoms : ndarray of shape (n_atoms,) or (n_atoms, n_dimensions)
        Locations, laid out as `points` is. The entropic worst case on a box has a density, and
        these are its quadrature nodes. A supremum that is not attained is approximated by a very
        small mass at a very distant atom.
    weights : ndarray of shape (n_atoms,)
        Masses, which sum to 1.
    error : float
        The duality gap plus, on a box, estimates of the errors from quadrature, from rounding the
        locations and from truncating the support. On a box it is not a bound.
    converged : bool
        Whether `error` is at most 1e-6 of the variation of f plus epsilon, up to rounding.

    Examples
    --------
    >>> from shiftproof import worst_case_expectation
    >>> result = worst_case_expectation(lambda x: x, [0.0], 0.25, order=1, support=[0.0, 1.0])
    >>> result.atoms.tolist(), result.weights.tolist(), result.converged
    ([0.0, 1.0], [0.75, 0.25], True)
    """

    value: float
    multiplier: float
    origins: NDArray
    atoms: NDArray
    weights: NDArray
    error: float
    converged: bool


def _make_result(
    value: float, multiplier: float, plan: TransportPlan, error: float, scale: float
) -> WorstCaseExpectation:
    converged = bool(error <= CONVERGENCE_TOLERANCE * scale + VALUE_ROUNDING * abs(value))
    return WorstCaseExpectation(float(value), multiplier, *plan, max(error, 0.0), converged)


def _solve_on_atoms(
    problem: FiniteProblem, atoms: NDArray, epsilon: float, delta: float, sigma: float
) -> WorstCaseExpectation:
    regulariser: Regulariser = UNREGULARISED
    if epsilon or delta:
        regulariser = Entropic(problem.log_reference(sigma), epsilon, delta)
    solution = solve_regularised(problem, regulariser)
    origins, targets = np.nonzero(solution.coupling)
    plan = TransportPlan(origins, atoms[targets], solution.coupling[origins, targets])
    value_range = np.ptp(problem.values) or 1.0
    return _make_result(solution.value, solution.multiplier, plan, solution.gap, value_range)


def _estimate_multiplier(samples: FunctionSamples) -> float:
    """The optimal multiplier if f were linear."""
    problem, (value_range, distance) = samples.problem, samples.variation
    return value_range / distance / (problem.order * problem.radius ** (problem.order - 1))


def _solve_exact_dual(samples: FunctionSamples) -> tuple[ConvexCombination, TransportPlan]:
    combination = solve_dual(
        make_lagrangian_maximiser(samples), samples.problem.budget, _estimate_multiplier(samples)
    )
    plan = concatenate_plans(
        term.primal.scale_weights(weight) for weight, term in combination.terms if weight > 0
    )
    pairs, inverse = np.unique(np.c_[plan.origins, plan.atoms], axis=0, return_inverse=True)
    weights = np.bincount(inverse.ravel(), plan.weights)
    return combination, TransportPlan(pairs[:, 0].astype(int), pairs[:, 1:], weights)


def _solve_entropic_dual(kernel: GibbsKernel) -> tuple[ConvexCombination, TransportPlan]:
    budget = kernel.problem.budget
    require_feasible(budget, kernel.compute_min_budget(), kernel.problem.order)
    initial_multiplier = _estimate_multiplier(kernel.samples)
    combination = solve_dual(kernel.maximise_lagrangian, budget, initial_multiplier)
    # Combining two distributions doubles the atoms, and is needed only near a kink of the dual.
    terms = combination.terms
    if abs(combination.certificate.cost - budget) <= BUDGET_TOLERANCE * budget:
        terms = ((1.0, combination.certificate),)
    return combination, concatenate_plans(
        kernel.compute_plan(term.multiplier).scale_weights(weight) for weight, term in terms
    )


def _solve_on_box(
    problem: BoxProblem, epsilon: float, delta: float, sigma: float
) -> WorstCaseExpectation:
    samples = FunctionSamples(problem)
    growth_rate, growth_error = samples.estimate_growth_rate()
    if epsilon or delta:
        combination, plan = _solve_entropic_dual(GibbsKernel(samples, epsilon, delta, sigma))
    else:
        combination, plan = _solve_exact_dual(samples)
    multiplier, budget = combination.certificate.multiplier, problem.budget

    # Locations are floats, which perturbs each distance by up to their spacing.
    perturbed_costs = (problem.radius + problem.float_spacing) ** problem.order
    rounding_error = multiplier * max(float(problem.mass @ (perturbed_costs - budget)), 0.0)
    # Mass beyond the truncation matters only if f / cost there can exceed the multiplier.
    truncation_error = budget * min(max(growth_rate + growth_error - multiplier, 0), growth_error)
    error = abs(combination.gap) + combination.certificate.error
    error += rounding_error + truncation_error
    scale = samples.variation.value_range + multiplier * budget + epsilon
    return _make_result(combination.value, multiplier, plan, error, scale)


def worst_case_expectation(
    f: Callable[[NDArray], ArrayLike],
    points: ArrayLike,
    radius: float,
    *,
    order: float,
    support: tuple[ArrayLike, ArrayLike] | ArrayLike,
    epsilon: float = 0.0,
    delta: float = 0.0,
    sigma: float | None = None,
    weights: ArrayLike | None = None,
) -> WorstCaseExpectation:
    """Compute the largest expectation of a function over a Wasserstein ball.

    The problem is

        sup E_pi f(x) - epsilon KL(pi | pi_0)  subject to  E_pi c + delta KL <= radius^order,

    over couplings pi of the points with any distribution on the support, where c is the Euclidean
    |x - point|^order, and pi_0(. | point) is exp(-c / sigma) normalised on the support. It is
    solved through its scalar Lagrangian dual. On a box, the inner problem is solved by multistart
    search if it is exact [1]_, and by adaptive cubature if it is entropic [2]_.

    Parameters
    ----------
    f : callable
        Maps an array of m locations, laid out as `points` is, to m values. On a box it is known
        only through samples, so a narrow feature can be missed: see Notes.
    points : array-like of shape (n_points, n_dimensions) or (n_points,)
        The atoms of the ball's centre. They must lie in the support.
    radius : float
        The Wasserstein distance itself, not its power. At least 0.
    order : float
        The exponent of the cost. At least 1.
    support : tuple or array-like
        A tuple `(low, high)` is a box in up to three dimensions. Each bound is a number or one
        number for each dimension, and may be infinite. An array or list holds the atoms of a
        finite support, in any dimension.
    epsilon : float, default=0.0
        The weight of KL in the objective.
    delta : float, default=0.0
        The weight of KL in the constraint. If `epsilon` and `delta` are 0 the problem is exact.
    sigma : float, default=None
        The scale of the reference kernel. By default order * radius^order / n_dimensions, at
        which the mean cost of pi_0 is radius^order, or less near a face of the box.
    weights : array-like of shape (n_points,), default=None
        The points' masses, up to a factor. Equal by default.

    Returns
    -------
    WorstCaseExpectation
        The value, the multiplier, the worst-case distribution and an error estimate.

    Raises
    ------
    ValueError
        If the value is infinite because f grows faster than the cost, if the entropic problem is
        not strictly feasible, if f is not finite (other than by overflow far from the points), or
        if an argument is invalid or exceeds a size limit.

    Warns
    -----
    RuntimeWarning
        If the result has not converged.

    Notes
    -----
    In one, two and three dimensions, a feature of f can be missed if it is narrower than about
    1/200, 1/100 and 1/30 of a finite box's side. If that is wider than the radius, f is also
    sampled at every scale from the radius up, and a missed feature is in addition narrower than
    about 1/8, 1/2 and 1 times its distance from the points (or the radius, if that is larger).

    References
    ----------
    .. [1] R. Gao and A. Kleywegt (2023). Distributionally robust stochastic optimization with
       Wasserstein distance. Mathematics of Operations Research 48(2), 603-655.
    .. [2] W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein
       distributionally robust optimization. ESAIM: Control, Optimisation and Calculus of
       Variations 29, 33.

    Examples
    --------
    >>> import numpy as np
    >>> from shiftproof import worst_case_expectation
    >>> ball = {"points": [100.0], "radius": 10, "order": 2, "support": (0, np.inf)}
    >>> round(worst_case_expectation(lambda x: x, **ball).value, 6)
    110.0

    The expected shortage of a newsvendor who stocks 120 units, exact and entropic:

    >>> def compute_shortage(demand):
    ...     return np.maximum(demand - 120, 0)
    >>> exact = worst_case_expectation(compute_shortage, **ball)
    >>> round(exact.value, 6)
    1.25
    >>> worst_case_expectation(compute_shortage, **ball, epsilon=0.1).value < exact.value
    True
    """
    for name, number in {"radius": radius, "epsilon": epsilon, "delta": delta}.items():
        inputs.require_at_least(name, number, 0)
    inputs.require_at_least("order", order, 1)
    radius, order, epsilon, delta = map(float, (radius, order, epsilon, delta))
    scalar_input, entropic = np.ndim(points) == 1, bool(epsilon or delta)
    centres = inputs.read_locations("points", points)
    mass = inputs.read_mass(weights, len(centres))
    nonzero_indices = np.flatnonzero(mass)
    centres, mass = centres[nonzero_indices], mass[nonzero_indices]
    sigma = inputs.read_sigma(sigma, radius, order, centres.shape[1], entropic)
    function = inputs.wrap_function(f, scalar_input)

    if isinstance(support, tuple):
        bounds = inputs.read_box(support, centres, entropic)
    else:
        atoms, distances = inputs.read_atoms(support, centres)

    if not (radius or entropic):
        # At radius 0 the dual approaches its infimum as the multiplier grows.
        value = mass @ inputs.require_finite(function(centres), centres)
        identity = TransportPlan(np.arange(len(mass)), centres, mass)
        result = _make_result(value, np.inf, identity, error=0, scale=0)
    elif isinstance(support, tuple):
        if not radius:
            raise ValueError("The entropic problem is not strictly feasible at radius 0.")
        kernel_scale = sigma ** (1 / order) / KERNEL_RESOLUTION if entropic else np.inf
        box = BoxProblem(function, centres, mass, bounds, order, radius, min(radius, kernel_scale))
        # On a wide box, distant scores and exponents overflow to -inf, which excludes them.
        with np.errstate(over="ignore" if box.is_multiscale else None):
            result = _solve_on_box(box, epsilon, delta, sigma)
    else:
        values = inputs.require_finite(function(atoms), atoms)
        finite = FiniteProblem(values, distances**order, mass, radius, order)
        result = _solve_on_atoms(finite, atoms, epsilon, delta, sigma)

    if not result.converged:
        message = (
            f"f was not fully resolved on the box: the value may be off by {result.error:.1e}."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    atoms = result.atoms[:, 0] if scalar_input else result.atoms
    return replace(result, origins=nonzero_indices[result.origins], atoms=atoms)
