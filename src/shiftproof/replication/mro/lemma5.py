"""Lemma 5 and equation 15: for a convex class, Regret_P(f) >= E_P (f - f_P)^2.

The difference is 2 E (f_P - y)(f - f_P). It vanishes when f_P is interior, as in an affine class.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_most, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._instances import make_constant_instance
from shiftproof.replication.mro._sampling import EuclideanBall, Grid, Instance

N_ATOMS, DIMENSION, RADIUS = 12, 3, 0.5
# The solver's gap is under 1e-11 of a regret below 1, so f_P is known to 4e-6 in L2(P).
SOLVER_ERROR = 1e-5


def compute_identity_terms(instance: Instance, point: NDArray) -> dict[str, NDArray]:
    """Regret(f), E (f - f_P)^2 and 2 E (f_P - y)(f - f_P) under one target, from the atoms."""
    minimiser = instance.mro.point
    values, minimiser_values = (np.vecdot(instance.X, f[..., None, :]) for f in (point, minimiser))
    mass = instance.mass * instance.weights[..., 0, :]
    return {
        "regret": instance.compute_regrets(point)[..., 0],
        "distance": np.vecdot(mass, (values - minimiser_values) ** 2),
        "cross": 2 * np.vecdot(mass, (minimiser_values - instance.y) * (values - minimiser_values)),
        "norm": np.linalg.norm(minimiser, axis=-1),
    }


def simulate(draw: Draw) -> tuple[Instance, NDArray]:
    """Random regressions over a ball, and a random member of the ball for each."""
    rng, n_problems = draw.rng, draw.repetitions
    X = rng.uniform(-1, 1, (n_problems, N_ATOMS, DIMENSION)) / np.sqrt(DIMENSION)
    y = rng.uniform(-0.5, 0.5, (n_problems, N_ATOMS))
    mass = rng.dirichlet(np.ones(N_ATOMS), n_problems)
    points = rng.uniform(-1, 1, (n_problems, DIMENSION)) * RADIUS / np.sqrt(DIMENSION)
    return Instance(mass, X, y, np.ones((1, N_ATOMS)), EuclideanBall(RADIUS)), points


def fit(sample: tuple[Instance, NDArray]) -> dict[str, NDArray]:
    return compute_identity_terms(*sample)


def is_interior(fits: dict[str, NDArray]) -> NDArray:
    return fits["norm"] < RADIUS - SOLVER_ERROR


def check(fits: dict[str, NDArray], _: None) -> Iterator[Check]:
    slack, interior = fits["regret"] - fits["distance"], is_interior(fits)
    yield at_most("squared distance minus regret", -slack.min(), SOLVER_ERROR)
    yield at_most("error of the identity", np.abs(slack - fits["cross"]).max(), SOLVER_ERROR)
    yield at_most("slack at an interior minimiser", np.abs(slack[interior]).max(), SOLVER_ERROR)
    yield control(at_most("slack on the boundary", slack[~interior].max(), SOLVER_ERROR))
    # With F = {0, 1} and y = 1/2 both functions are optimal, at a distance of 1.
    nonconvex_terms = compute_identity_terms(
        replace(make_constant_instance([1], [0.5], [[1]]), functions=Grid(2)), np.ones(1)
    )
    excess = float(nonconvex_terms["distance"] - nonconvex_terms["regret"])
    yield control(at_most("a class that is not convex", excess, SOLVER_ERROR))


def report(fits: dict[str, NDArray], _: None) -> dict[str, Reported]:
    return {"problems": len(fits["regret"])}


EXPERIMENT = Claim(
    id="mro.lemma5",
    source="Lemma 5",
    verdict="confirmed",
    figure="fast_rates",
    position=12,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=100,
)
