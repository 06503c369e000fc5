"""The reference coupling pi_0(dx, dx') ~ P(dx) exp(-c / sigma) dx' must have first marginal P.

It does only if it is normalised for each x. On [0, 1] with P uniform on {0, 1/2} the kernel at 0
is truncated to half its mass, so one global constant gives the marginal (1/3, 2/3).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from shiftproof.replication.checks import Check, close, control
from shiftproof.replication.experiment import Claim
from shiftproof.wasserstein.expectation import worst_case_expectation
from shiftproof.wasserstein.regularised import Entropic, FiniteProblem, solve_regularised

POINTS, MASS = np.array([0, 0.5]), np.array([0.5, 0.5])
SIGMA, EPSILON, RADIUS = 0.02, 0.1, 0.15
GRID = (np.arange(2000) + 0.5) / 2000
# The kernel at 1/2 has mass erfc(3.5) = 6e-7 outside [0, 1]; the midpoint rule's error is less.
TOLERANCE = 1e-6
# Bounds the rounding error of a sum over GRID.
ROUNDING_TOLERANCE = 1e-12
# KL(P | (1/3, 2/3)), which the global reference adds to the KL term of every feasible coupling.
MARGINAL_DIVERGENCE = np.log(9 / 8) / 2


class Population(NamedTuple):
    pointwise_reference: NDArray
    global_reference: NDArray
    dual: float
    pointwise_primal: float
    global_primal: float


def population() -> Population:
    problem = FiniteProblem(GRID, (GRID - POINTS[:, None]) ** 2, MASS, RADIUS, 2)
    pointwise_reference = problem.log_reference(SIGMA)
    global_reference = log_softmax(np.log(MASS)[:, None] - problem.costs / SIGMA)
    # The slides' dual depends only on pi_0(. | x), which the two normalisations share.
    dual = worst_case_expectation(
        lambda x: x, POINTS, RADIUS, order=2, support=(0, 1), epsilon=EPSILON, sigma=SIGMA
    )
    primals = [
        solve_regularised(problem, Entropic(log_reference, EPSILON))
        for log_reference in (pointwise_reference, global_reference)
    ]
    return Population(
        np.exp(pointwise_reference),
        np.exp(global_reference),
        dual.value,
        *(p.value for p in primals),
    )


def check(_: None, population_values: Population) -> Iterator[Check]:
    pointwise_mass = population_values.pointwise_reference[0].sum()
    global_mass = population_values.global_reference[0].sum()
    yield close("reference's mass on an atom of P", pointwise_mass, 1 / 2, ROUNDING_TOLERANCE)
    yield control(close("marginal, normalised once", global_mass, 1 / 2, TOLERANCE))
    yield close("that marginal against 1/3", global_mass, 1 / 3, TOLERANCE)
    pointwise_gap = population_values.dual - population_values.pointwise_primal
    yield close("dual minus primal", pointwise_gap, 0, TOLERANCE)
    global_gap = population_values.dual - population_values.global_primal
    yield close("the same, normalised once", global_gap, EPSILON * MARGINAL_DIVERGENCE, TOLERANCE)


EXPERIMENT = Claim(
    id="wdro.reference",
    source="Reference coupling",
    verdict="corrected",
    figure="duality",
    position=102,
    population=population,
    check=check,
)
