"""Equation 4: IRM minimises R_P0 subject to sup_P Regret_P <= epsilon, which needs epsilon >= R*.

At epsilon = R* the feasible functions are MRO's. On Bern the solution is max(1/2, 1 - sqrt(eps)).
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, close, control, exactly
from shiftproof.replication.experiment import Claim
from shiftproof.replication.mro._hypothesis_classes import solve_interval
from shiftproof.replication.mro._instances import make_bern_instance

REGRET_LIMITS = np.linspace(1 / 16, 1 / 4, 13)
SOLUTIONS = {
    Fraction(1, 16): Fraction(3, 4),
    Fraction(9, 64): Fraction(5, 8),
    Fraction(1, 4): Fraction(1, 2),
}
INFEASIBLE_LIMIT = Fraction(1, 25)
# A penalty is exact once it exceeds the constraint's multiplier, (f - 1/2) / (1 - f) <= 1 on Bern.
PENALTY = 4


def list_feasible_points(epsilon: Fraction) -> list[Fraction]:
    """The multiples of 1/200 that meet the constraint on Bern, in order of increasing R_P0."""
    grid = [Fraction(step, 200) for step in range(201)]
    feasible_points = [f for f in grid if max((f - Fraction(1, 2)) ** 2, (f - 1) ** 2) <= epsilon]
    return sorted(feasible_points, key=lambda f: (f - Fraction(1, 2)) ** 2)


def solve_irm(epsilons: NDArray) -> NDArray:
    """argmin R_P0 + PENALTY max(0, max_w Regret_w - epsilon), as a minimax problem on Bern."""
    instance = make_bern_instance()
    weights = 1 + PENALTY * np.vstack([np.zeros(2), instance.weights])
    masses = np.tile(instance.mass, (len(epsilons), 1))
    penalised = replace(instance, mass=masses, weights=weights).quadratics
    baselines = np.pad(PENALTY * (instance.mro.baselines + epsilons[:, None]), ((0, 0), (1, 0)))
    return solve_interval(penalised, 0, 1, "mro", baselines=baselines).point


def population() -> dict[str, NDArray]:
    return {
        "path": solve_irm(REGRET_LIMITS),
        "minimax regret": make_bern_instance().mro.objective,
        "mro": make_bern_instance().mro.point,
    }


def check(_: None, solutions: dict[str, NDArray]) -> Iterator[Check]:
    yield close(
        "least feasible regret limit in IRM", float(solutions["minimax regret"]), 1 / 16, 1e-10
    )
    for epsilon, solution in SOLUTIONS.items():
        yield exactly(
            f"solution at epsilon = {epsilon}", list_feasible_points(epsilon)[0], solution
        )
    yield exactly("feasible functions at R*", len(list_feasible_points(Fraction(1, 16))), 1)
    # A gap under 1e-10 leaves f within 1e-5 of the minimiser.
    error = np.abs(solutions["path"] - np.maximum(0.5, 1 - np.sqrt(REGRET_LIMITS))).max()
    yield at_most("solver against the closed form", error, 1e-5)
    yield close("IRM at R* against MRO", solutions["path"][0], solutions["mro"].item(), 2e-5)
    yield control(
        at_least(
            "feasible functions at epsilon = 1/25", len(list_feasible_points(INFEASIBLE_LIMIT)), 1
        )
    )


EXPERIMENT = Claim(
    id="mro.eq4",
    source="Equation 4",
    verdict="corrected",
    figure="noise",
    position=5,
    population=population,
    check=check,
)
