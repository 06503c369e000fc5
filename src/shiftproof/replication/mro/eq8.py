"""Equation 8: over 0 <= w <= B with E w = 1, and with D = loss(f) - loss(f'),

    sup_w Regret_w(f) = sup_f' inf_t t + B E (D - t)_+,

and its analogue over a Cressie-Read ball.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from shiftproof.divergence.ambiguity_sets import CressieReadBall, CVaRBall, DivergenceBall
from shiftproof.replication.checks import Check, at_most, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported, seeds
from shiftproof.replication.mro._ball_regret import solve_minimax_regret
from shiftproof.replication.statistics import log_slope, mean

WEIGHT_BOUND = 4
BOUNDED_WEIGHTS = CVaRBall(1 / WEIGHT_BOUND)
N_FUNCTIONS, N_ATOMS = 3, 12
RADIUS = 0.2
SAMPLE_SIZES = 4 ** np.arange(3, 8)
# D is uniform on [-1, 1], and its upper 1 / B quantiles average 1 - 1 / B.
UNIFORM_VALUE = 1 - 1 / WEIGHT_BOUND
# The sample value has bias -0.75 / (n + 1) against a deviation of 0.52 / sqrt(n). That moves the
# first mean absolute error by under 2%, and so the slope by under 0.005.
SLOPE_BIAS = 0.005


class RandomProblems(NamedTuple):
    tables: NDArray
    powers: NDArray
    seeds: NDArray


class Fits(NamedTuple):
    """Disagreements between forms of the worst regret, and errors of its sample version."""

    solver: NDArray
    equation: NDArray
    separate_suprema: NDArray
    cressie_read: NDArray
    wrong_ball: NDArray
    errors: NDArray
    unnormalised_errors: NDArray


def compute_regrets_by_vertices(table: NDArray, bound: int) -> NDArray:
    """The left side. Regret is convex in w, and a vertex is uniform on 1 / B of the atoms."""
    n_atoms = table.shape[1]
    risks = table[:, list(combinations(range(n_atoms), n_atoms // bound))].mean(axis=2)
    return (risks - risks.min(axis=0)).max(axis=1)


def compute_regrets_by_equation(table: NDArray, bound: float) -> NDArray:
    """The right side. It is piecewise linear in t, with its breakpoints at the values of D."""
    differences = table[:, None] - table[None]
    excess = np.maximum(differences[:, :, None] - differences[..., None], 0).mean(axis=-1)
    return (differences + bound * excess).min(axis=-1).max(axis=-1)


def solve_cressie_read_dual(values: NDArray, moment: float, k: float) -> float:
    """inf_t t + moment^(1/k) (E (D - t)_+^k')^(1/k'), the dual over E w^k <= moment."""
    conjugate, factor = k / (k - 1), moment ** (1 / k)

    def evaluate_dual(threshold: float) -> float:
        tail = np.mean(np.maximum(values - threshold, 0) ** conjugate)
        return float(threshold + factor * tail ** (1 / conjugate))

    # By Jensen's inequality, the dual exceeds its value at max D for every t below `lower_limit`.
    lower_limit = (factor * values.mean() - values.max()) / (factor - 1)
    result = minimize_scalar(
        evaluate_dual, bounds=(lower_limit, values.max()), options={"xatol": 1e-10}
    )
    return float(min(result.fun, values.max()))


def simulate(draw: Draw) -> RandomProblems:
    return RandomProblems(
        draw.rng.random((draw.repetitions, N_FUNCTIONS, N_ATOMS)),
        draw.rng.uniform(1.5, 4, draw.repetitions),
        seeds(draw),
    )


def _run_repetition(table: NDArray, k: float, seed: int) -> tuple:
    vertex_regrets = compute_regrets_by_vertices(table, WEIGHT_BOUND)
    worst_risks = np.array([BOUNDED_WEIGHTS.compute_worst_mean(losses).value for losses in table])
    difference = table[0] - table[1]
    primal = CressieReadBall(RADIUS, k).compute_worst_mean(difference).value
    rng = np.random.default_rng(seed)
    samples = [rng.uniform(-1, 1, size) for size in SAMPLE_SIZES]
    return (
        abs(solve_minimax_regret(table, BOUNDED_WEIGHTS).worst_regrets - vertex_regrets).max(),
        abs(compute_regrets_by_equation(table, WEIGHT_BOUND) - vertex_regrets).max(),
        abs(worst_risks - worst_risks.min() - vertex_regrets).max(),
        abs(solve_cressie_read_dual(difference, 1 + k * (k - 1) * RADIUS, k) - primal),
        abs(solve_cressie_read_dual(difference, 1 + RADIUS, k) - primal),
        [
            abs(BOUNDED_WEIGHTS.compute_worst_mean(sample).value - UNIFORM_VALUE)
            for sample in samples
        ],
        [abs(WEIGHT_BOUND * np.maximum(sample, 0).mean() - UNIFORM_VALUE) for sample in samples],
    )


def fit(sample: RandomProblems) -> Fits:
    return Fits(*map(np.array, zip(*map(_run_repetition, *sample), strict=True)))


def population() -> dict[str, NDArray]:
    """The worst-case weights for a uniform D, in balls that all give the same worst mean."""
    differences = np.linspace(-1, 1, 801)
    # The radii are those at which the worst-case mean is UNIFORM_VALUE.
    balls: dict[str, DivergenceBall] = {
        "bounded": BOUNDED_WEIGHTS,
        "chi-square": CressieReadBall(23 / 18, 2),
        "KL": CressieReadBall(1.0767, 1),
    }
    weights = {
        name: ball.compute_worst_mean(differences).importance_weights
        for name, ball in balls.items()
    }
    return {"D": differences, **weights}


def check(fits: Fits, _: object) -> Iterator[Check]:
    yield at_most("error of the CVaR formula", fits.equation.max(), 1e-12)
    yield at_most("solver against the vertices", fits.solver.max(), 1e-12)
    yield control(at_most("a supremum for each risk", fits.separate_suprema.max(), 1e-12))
    yield at_most("Cressie-Read primal against dual", fits.cressie_read.max(), 1e-8)
    yield control(at_most("dual without k(k-1)", fits.wrong_ball.max(), 1e-8))
    yield close("slope of the error in n", log_slope(SAMPLE_SIZES, fits.errors), -0.5, SLOPE_BIAS)
    unnormalised = log_slope(SAMPLE_SIZES, fits.unnormalised_errors)
    yield control(close("slope without the sample constraint", unnormalised, -0.5, SLOPE_BIAS))


def report(fits: Fits, _: object) -> dict[str, Reported]:
    return {
        "problems": len(fits.equation),
        "unnormalised error": mean(fits.unnormalised_errors[:, -1]),
    }


EXPERIMENT = Claim(
    id="mro.eq8",
    source="Equation 8",
    verdict="confirmed",
    figure="weight_families",
    position=10,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=30,
)
