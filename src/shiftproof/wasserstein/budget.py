"""Lagrangian duality for a concave maximisation with one convex budget constraint."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

Primal = TypeVar("Primal")

# Tolerance on the duality gap, relative to multiplier * budget.
RELATIVE_TOLERANCE = 1e-10
# Relative error of a result of a few floating-point operations.
ROUNDING = 4 * float(np.finfo(float).eps)
MAX_ITERATIONS = 200
# The bracketing factor is raised to a power at each step, so a few steps span the float range.
INITIAL_FACTOR, FACTOR_EXPONENT = 4.0, 1.5
# Past these factors, the upward search fails and the downward search tries multiplier 0.
MAX_UPWARD_FACTOR, MAX_DOWNWARD_FACTOR = 1e90, 1e4
# Bound on the logarithm of a secant step, against overflow.
MAX_LOG_STEP = 50
# Cutting planes shrink the cost only by a constant factor a step near a pole of the dual. They
# count as slow when that factor exceeds the first number and cost / budget exceeds the second.
SLOW_COST_DECREASE, SLOW_COST_RATIO = 1.5, 1e3


@dataclass(frozen=True)
class LagrangianSolution(Generic[Primal]):
    """A maximiser `primal` of objective - multiplier * cost, and the error of that maximum."""

    multiplier: float
    objective: float
    cost: float
    primal: Primal
    error: float = 0.0

    def compute_dual_value(self, budget: float) -> float:
        return self.objective + self.multiplier * (budget - self.cost)


@dataclass(frozen=True)
class ConvexCombination(Generic[Primal]):
    """Feasible (coefficient, solution) `terms` with objective `value`.

    The dual function at `certificate.multiplier` is `value + gap`.
    """

    terms: tuple[tuple[float, LagrangianSolution[Primal]], ...]
    value: float
    certificate: LagrangianSolution[Primal]
    gap: float


def _combine_solutions(
    infeasible: LagrangianSolution[Primal],
    feasible: LagrangianSolution[Primal],
    latest: LagrangianSolution[Primal],
    budget: float,
) -> ConvexCombination[Primal]:
    """Make the constraint active. Only `latest` certifies: earlier ones may be local maxima."""
    fraction = (budget - feasible.cost) / (infeasible.cost - feasible.cost)
    value = feasible.objective + fraction * (infeasible.objective - feasible.objective)
    terms = ((fraction, infeasible), (1 - fraction, feasible))
    return ConvexCombination(terms, value, latest, latest.compute_dual_value(budget) - value)


def _is_converged(combination: ConvexCombination, budget: float) -> bool:
    scale = combination.certificate.multiplier * budget
    return combination.gap <= RELATIVE_TOLERANCE * scale + ROUNDING * abs(combination.value)


def _compute_secant_step(
    first: LagrangianSolution, second: LagrangianSolution, budget: float
) -> float:
    """Interpolate in logarithms, since the cost is close to a power of the multiplier."""
    if min(first.multiplier, second.multiplier, first.cost, second.cost) <= 0:
        return math.nan
    log_cost_ratio = math.log(first.cost) - math.log(second.cost)
    if abs(log_cost_ratio) <= ROUNDING:
        return math.nan
    step = math.log(budget / second.cost) / log_cost_ratio
    log_step = step * math.log(first.multiplier / second.multiplier)
    return second.multiplier * math.exp(min(log_step, MAX_LOG_STEP))


def _bracket_multiplier(
    maximise_lagrangian: Callable[[float], LagrangianSolution[Primal]],
    budget: float,
    initial_multiplier: float,
) -> tuple[LagrangianSolution[Primal], LagrangianSolution[Primal]]:
    """The last two solutions: on either side of `budget`, unless multiplier 0 is feasible."""
    previous = latest = maximise_lagrangian(initial_multiplier)
    factor = INITIAL_FACTOR
    while (latest.cost > budget) == (previous.cost > budget):
        if latest.cost > budget:
            multiplier = latest.multiplier * factor
            if factor > MAX_UPWARD_FACTOR:
                raise ValueError("The radius is within rounding error of the smallest feasible.")
        elif latest.multiplier > 0:
            multiplier = latest.multiplier / factor if factor < MAX_DOWNWARD_FACTOR else 0.0
        else:
            break
        previous, latest = latest, maximise_lagrangian(multiplier)
        factor **= FACTOR_EXPONENT
    return previous, latest


def solve_dual(
    maximise_lagrangian: Callable[[float], LagrangianSolution[Primal]],
    budget: float,
    initial_multiplier: float,
) -> ConvexCombination[Primal]:
    """Solve the strictly feasible problem max objective subject to cost <= budget.

    The dual is min over lambda >= 0 of D(lambda) = max objective + lambda (budget - cost), and
    each maximiser of the Lagrangian gives a tangent of the convex function D. The method takes
    secant steps on cost = budget, safeguarded by Kelley's cutting-plane step, which is exact at
    a kink of D. A convex combination of an infeasible and a feasible maximiser recovers a primal
    point, and the iteration stops on its duality gap.

    References
    ----------
    J. E. Kelley (1960). The cutting-plane method for solving convex programs. Journal of the
    Society for Industrial and Applied Mathematics 8(4), 703-712.
    """
    previous, latest = _bracket_multiplier(maximise_lagrangian, budget, initial_multiplier)
    feasible, infeasible = sorted((previous, latest), key=lambda solution: solution.cost)
    if infeasible.cost <= budget:
        gap = latest.compute_dual_value(budget) - latest.objective
        return ConvexCombination(((1.0, latest),), latest.objective, latest, gap)

    previous_gap, is_slow = math.inf, False
    for _ in range(MAX_ITERATIONS):
        combination = _combine_solutions(infeasible, feasible, latest, budget)
        if _is_converged(combination, budget):
            break
        lower, upper = infeasible.multiplier, feasible.multiplier
        slope = (infeasible.objective - feasible.objective) / (infeasible.cost - feasible.cost)
        intersection = max(slope, 0.0)
        multiplier = _compute_secant_step(previous, latest, budget)
        if is_slow and lower < intersection < upper:
            # Bisect the logarithm of the step from `lower`, which can span many decades.
            multiplier = lower + math.sqrt(intersection - lower) * math.sqrt(upper - lower)
        elif combination.gap > previous_gap / 2 or not lower < multiplier < upper:
            multiplier = intersection
        previous, latest, previous_gap = latest, maximise_lagrangian(multiplier), combination.gap
        is_slow = SLOW_COST_RATIO * budget < latest.cost < infeasible.cost / SLOW_COST_DECREASE
        infeasible, feasible = (latest, feasible) if latest.cost > budget else (infeasible, latest)
    if abs(combination.certificate.cost - budget) <= RELATIVE_TOLERANCE * budget:
        return combination

    # The gap fixes a smooth dual's multiplier to half of its digits. Interpolation adds the rest.
    latest = maximise_lagrangian(
        sum(coefficient * solution.multiplier for coefficient, solution in combination.terms)
    )
    infeasible, feasible = (latest, feasible) if latest.cost > budget else (infeasible, latest)
    refined = _combine_solutions(infeasible, feasible, latest, budget)
    return refined if _is_converged(refined, budget) else combination


def require_feasible(budget: float, min_budget: float, order: float) -> None:
    """Raise if budget = radius^order <= min_budget, where the dual has no minimiser."""
    if budget <= min_budget:
        raise ValueError(
            f"The problem is not strictly feasible at radius {budget ** (1 / order):.9g}: the "
            f"smallest feasible radius is {max(min_budget, 0) ** (1 / order):.9g}. "
            "Take a larger radius or a smaller delta."
        )
