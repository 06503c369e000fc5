"""If W_p(P_N, P) <= rho, then E_P f <= max {E_Q f : W_p(P_N, Q) <= rho} for every f.

For the 1-Lipschitz class no smaller radius is sufficient. The distance to the sample has a robust
value of at most rho, and a true mean of order N^(-1/d).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from shiftproof.replication.checks import Check, at_least, at_most, close, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.statistics import log_slope, mean
from shiftproof.replication.wdro._instances import ATOM_COUNT, SAMPLE_SIZE, bound_boundary_bias
from shiftproof.replication.wdro._transport import solve_transport
from shiftproof.wasserstein.expectation import worst_case_expectation

TOLERANCE = 1e-8
SIZES = 4 ** np.arange(3, 7)
DIMENSIONS = (3, 5, 8)
# The mean distance to the sample is estimated from this many uniform points.
QUERY_POINT_COUNT = 16
# The control tests the radius ROOT_N_CONSTANT / sqrt(N).
ROOT_N_CONSTANT = 3


class Fits(NamedTuple):
    """Robust value minus true mean; and the true mean distance to the sample, by d and N."""

    random_margin: NDArray
    potential_margin: NDArray
    reduced_radius_margin: NDArray
    distances: NDArray


def compute_margins(rng: np.random.Generator) -> tuple[float, float, float]:
    """Return the robust value minus the true mean in three cases.

    They are a random f at the radius W_p(P_N, P), and the Kantorovich potential at the radii
    W_1(P_N, P) and 0.9 W_1(P_N, P).
    """
    atoms, true_mass = rng.random((ATOM_COUNT, 2)), rng.dirichlet(np.ones(ATOM_COUNT))
    sample = atoms[rng.choice(ATOM_COUNT, SAMPLE_SIZE, p=true_mass)]
    distances, uniform = cdist(sample, atoms), np.full(SAMPLE_SIZE, 1 / SAMPLE_SIZE)

    def compute_margin(values: NDArray, radius: float, order: float) -> float:
        def evaluate_function(locations: NDArray) -> NDArray:
            return values[cdist(locations, atoms).argmin(axis=1)]

        robust = worst_case_expectation(
            evaluate_function, sample, radius, order=order, support=atoms
        )
        return float(robust.value - true_mass @ values)

    order = float(rng.choice([1, 2, 3]))
    radius = solve_transport(distances**order, uniform, true_mass).fun ** (1 / order)
    plan = solve_transport(distances, uniform, true_mass)
    potential = (distances - plan.eqlin.marginals[:SAMPLE_SIZE, None]).min(axis=0)
    return (
        compute_margin(rng.random(ATOM_COUNT), radius, order),
        compute_margin(potential, plan.fun, 1),
        compute_margin(potential, 0.9 * plan.fun, 1),
    )


def _sample_mean_distances(rng: np.random.Generator, dimension: int) -> NDArray:
    distances = cdist(
        rng.random((QUERY_POINT_COUNT, dimension)), rng.random((SIZES[-1], dimension))
    )
    return np.array([distances[:, :size].min(axis=1).mean() for size in SIZES])


def _run_repetition(rng: np.random.Generator) -> tuple:
    return (
        *compute_margins(rng),
        [_sample_mean_distances(rng, dimension) for dimension in DIMENSIONS],
    )


def population() -> float:
    """Return the robust value of the distance to a sample in the cube, divided by the radius."""
    sample, radius = np.array([[0.2, 0.3, 0.7], [0.8, 0.5, 0.4]]), 0.05
    robust = worst_case_expectation(
        lambda x: cdist(x, sample).min(axis=1), sample, radius, order=1, support=(0, 1)
    )
    return robust.value / radius


def check(fits: Fits, value_to_radius_ratio: float) -> Iterator[Check]:
    yield at_least("least robust value less true mean", fits.random_margin.min(), -TOLERANCE)
    yield at_most("slack for the optimal potential", abs(fits.potential_margin).max(), TOLERANCE)
    yield control(at_least("radius a tenth short", fits.reduced_radius_margin.max(), -TOLERANCE))
    yield close("robust distance / radius", value_to_radius_ratio, 1, TOLERANCE)
    for row, d in enumerate(DIMENSIONS):
        slope = log_slope(SIZES, fits.distances[:, row])
        yield close(f"slope of the radius, d = {d}", slope, -1 / d, bound_boundary_bias(SIZES, d))
    scaled_radius = mean(fits.distances[:, -1, -1] * np.sqrt(SIZES[-1]))
    yield control(at_most("needed radius times root N", scaled_radius, ROOT_N_CONSTANT))


def report(fits: Fits, _: float) -> dict[str, Reported]:
    return {"problems": len(fits.random_margin)}


EXPERIMENT = Claim(
    id="wdro.esfahani_kuhn",
    source="Covering radius",
    verdict="confirmed",
    figure="generalisation",
    position=109,
    simulate=seeds,
    fit=for_each_seed(_run_repetition, Fits),
    population=population,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=30,
)
