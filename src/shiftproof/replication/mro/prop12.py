"""Proposition 12: "the MRO solution is the weighted ERM of some mixture of targets" is false.

For a convex class and loss it is one of that mixture's minimisers, and the only one if unique.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_most, control, exactly
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.mro import _games as games
from shiftproof.replication.mro._hypothesis_classes import solve_ball, solve_finite


class Fits(NamedTuple):
    """Distances from the MRO solution to a weighted fit, over the distance that theory allows."""

    adversary: NDArray
    uniform: NDArray
    distance: NDArray


class Population(NamedTuple):
    finite_suboptimality: Fraction
    convex_suboptimality: Fraction
    convex_minimisers: int


def minimise_suboptimality(risks: NDArray) -> tuple[Fraction, NDArray]:
    """Return the MRO solution's least suboptimality over mixtures, and that mixture's risks.

    Its suboptimality is its weighted risk minus the minimal one. That is convex and piecewise
    linear in the mixture weight, so it is least at an endpoint or where two functions' risks cross.
    """
    mro_index = solve_finite(risks.astype(float)).point
    slopes = risks[0] - risks[1]
    crossings = [
        Fraction(risks[1, j] - risks[1, i]) / (slopes[i] - slopes[j])
        for i, j in combinations(range(len(slopes)), 2)
        if slopes[i] != slopes[j]
    ]
    weights = [Fraction(0), Fraction(1), *(weight for weight in crossings if 0 < weight < 1)]
    weighted_risks = min(
        (risks[1] + weight * slopes for weight in weights), key=lambda r: r[mro_index] - r.min()
    )
    return weighted_risks[mro_index] - weighted_risks.min(), weighted_risks


def _measure_refit_distances(rng: np.random.Generator) -> tuple[float, ...]:
    problem, _ = games.make_random_problem(rng)
    solution, oracle = solve_ball(problem, games.RADIUS), games.make_least_squares_oracle(problem)
    # A gap g leaves the solution within sqrt(g / least curvature) of its adversary's minimiser.
    curvature = np.linalg.eigvalsh(problem.curvature).min()
    distance_bound = np.sqrt((solution.gap + np.finfo(float).eps) / curvature)
    mixtures = solution.adversary, np.full(games.N_TARGETS, 1 / games.N_TARGETS)
    refit, uniform = (
        float(np.linalg.norm(oracle(mixture)[0] - solution.point)) for mixture in mixtures
    )
    return refit / distance_bound, uniform / distance_bound, refit


def population() -> Population:
    convex_suboptimality, weighted_risks = minimise_suboptimality(games.ABSOLUTE_LOSS_RISKS)
    n_minimisers = int(np.sum(weighted_risks == weighted_risks.min()))
    return Population(
        minimise_suboptimality(games.FINITE_CLASS_RISKS)[0], convex_suboptimality, n_minimisers
    )


def check(fits: Fits, exact: Population) -> Iterator[Check]:
    yield exactly("least excess weighted risk of MRO", exact.finite_suboptimality, Fraction(1, 10))
    yield control(exactly("as printed, finite class", exact.finite_suboptimality, 0))
    yield exactly("least excess weighted risk, convex class", exact.convex_suboptimality, 0)
    yield control(exactly("minimisers under absolute loss", exact.convex_minimisers, 1))
    yield at_most("refit distance over its bound", fits.adversary.max(), 1)
    yield control(at_most("the same with the uniform mixture", fits.uniform.min(), 1))


def report(fits: Fits, exact: Population) -> dict[str, Reported]:
    return {"problems": len(fits.distance), "largest distance": fits.distance.max()}


EXPERIMENT = Claim(
    id="mro.prop12",
    source="Proposition 12",
    verdict="refuted",
    figure="algorithms",
    position=20,
    simulate=seeds,
    fit=for_each_seed(_measure_refit_distances, Fits),
    population=population,
    check=check,
    report=report,
    repetitions=100,
    quick_repetitions=10,
)
