"""Duality: max {E_Q f : W_p(P, Q) <= rho} = min_lambda lambda rho^p + E_P max (f - lambda c)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_most, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.wdro._instances import make_random_problem, replace_budget
from shiftproof.replication.wdro._transport import solve_primal_value, solve_transport
from shiftproof.wasserstein.regularised import UNREGULARISED, compute_dual_value, solve_regularised

TOLERANCE = 1e-8


class Fits(NamedTuple):
    primal: NDArray
    dual: NDArray
    unpowered_dual: NDArray
    excess_distance: NDArray


def run_repetition(rng: np.random.Generator) -> tuple[float, float, float, float]:
    """Solve a random problem's primal and dual, and return the fields of `Fits`."""
    problem = make_random_problem(rng)
    solution = solve_regularised(problem, UNREGULARISED)
    worst_case_marginal = solution.coupling.sum(axis=0)
    return (
        solve_primal_value(problem),
        compute_dual_value(problem, UNREGULARISED, solution.multiplier, solution.potential),
        solve_regularised(replace_budget(problem, problem.radius), UNREGULARISED).value,
        solve_transport(problem.costs, problem.mass, worst_case_marginal).fun - problem.budget,
    )


def check(fits: Fits, _: None) -> Iterator[Check]:
    yield at_most("largest primal-dual gap", abs(fits.primal - fits.dual).max(), TOLERANCE)
    yield at_most("distance beyond the ball", fits.excess_distance.max(), TOLERANCE)
    unpowered_gap = abs(fits.primal - fits.unpowered_dual).max()
    yield control(at_most("dual with the radius unpowered", unpowered_gap, TOLERANCE))


def report(fits: Fits, _: None) -> dict[str, Reported]:
    return {"problems": len(fits.primal)}


EXPERIMENT = Claim(
    id="wdro.duality",
    source="WDRO duality",
    verdict="confirmed",
    figure="duality",
    position=101,
    simulate=seeds,
    fit=for_each_seed(run_repetition, Fits),
    check=check,
    report=report,
    repetitions=300,
    quick_repetitions=20,
)
