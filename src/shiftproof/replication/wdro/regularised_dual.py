"""The general regularised dual, for R = a |pi|^2 / 2 and S = b |pi|^2 / 2:

    min_{lambda, phi} lambda rho^p + E_P max (f - lambda c - phi) + |phi|^2 / (2 (a + lambda b)).

By weak duality, a feasible coupling and a dual point with equal values are both optimal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.wdro._instances import (
    compute_infeasibility,
    make_random_problem,
    make_strictly_feasible,
)
from shiftproof.wasserstein.regularised import Quadratic, compute_dual_value, solve_regularised

TOLERANCE = 1e-8


class Fits(NamedTuple):
    primal: NDArray
    dual: NDArray
    infeasibility: NDArray
    perturbed_dual: NDArray
    dual_without_s: NDArray


def run_repetition(rng: np.random.Generator) -> tuple[float, ...]:
    """Solve a random problem with quadratic regularisers, and return the fields of `Fits`."""
    regulariser = Quadratic(*10 ** rng.uniform(-2, 0, 2))
    problem = make_strictly_feasible(make_random_problem(rng), regulariser)
    solution = solve_regularised(problem, regulariser)
    coupling, half_squared_norm = solution.coupling, np.sum(solution.coupling**2) / 2
    perturbed_potential = solution.potential + rng.normal(0, 1e-3, coupling.shape)
    return (
        np.sum(coupling @ problem.values) - regulariser.epsilon * half_squared_norm,
        compute_dual_value(problem, regulariser, solution.multiplier, solution.potential),
        compute_infeasibility(problem, coupling, regulariser.delta * half_squared_norm),
        compute_dual_value(
            problem, regulariser, solution.multiplier * rng.uniform(0.9, 1.1), perturbed_potential
        ),
        solve_regularised(problem, Quadratic(regulariser.epsilon)).value,
    )


def check(fits: Fits, _: None) -> Iterator[Check]:
    yield at_most("largest primal-dual gap", abs(fits.primal - fits.dual).max(), TOLERANCE)
    yield at_most("infeasibility of the coupling", fits.infeasibility.max(), TOLERANCE)
    yield at_least("other dual points minus primal", (fits.perturbed_dual - fits.primal).min(), 0)
    gap_without_s = abs(fits.primal - fits.dual_without_s).max()
    yield control(at_most("conjugate of R alone", gap_without_s, TOLERANCE))


def report(fits: Fits, _: None) -> dict[str, Reported]:
    return {"problems": len(fits.primal)}


EXPERIMENT = Claim(
    id="wdro.regularised_dual",
    source="General regularised dual",
    verdict="confirmed",
    figure="duality",
    position=103,
    simulate=seeds,
    fit=for_each_seed(run_repetition, Fits),
    check=check,
    report=report,
    repetitions=300,
    quick_repetitions=20,
)
