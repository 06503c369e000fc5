"""Lemma 13: E w^2 <= 2 s_w^2 + 2 B_w^2 ln(|W| / delta) / n, with s_w^2 the sample mean of w^2.

For w = B Ber(1/B) it fails when the number of rows with w = B is under n / (2B) - ln(1 / delta),
so the probability of failure is a binomial sum.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr

from shiftproof.replication.checks import Check, at_most, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import DELTA
from shiftproof.replication.mro._instances import make_constant_instance
from shiftproof.replication.mro._rate_checks import (
    QUICK_REPETITIONS,
    REPETITIONS,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.mro._sampling import Sample
from shiftproof.replication.statistics import proportion

CONSTANT = 2
CONSTANTS = (CONSTANT, 1, 0)
WEIGHT_BOUNDS, DELTAS = (2, 10, 100, 1000), (DELTA, 1e-2, 1e-4)
# The expected number of rows with w = B, n / B. Above 100, P(failure) is far below every delta.
EXPECTED_COUNTS = np.arange(1, 1001) / 10
N_TARGETS, SAMPLE_SIZE = 20, 300


def compute_failure_probability(constant: float, bound: int, delta: float, n: ArrayLike) -> NDArray:
    """P(E w^2 > 2 s^2 + constant B^2 ln(1 / delta) / n) for w = B Ber(1/B)."""
    max_count = np.ceil(np.divide(n, 2 * bound) - constant * np.log(1 / delta) / 2) - 1
    return np.where(max_count < 0, 0, bdtr(max_count.clip(0), n, 1 / bound))


def compute_worst_ratio(constant: float) -> float:
    """The greatest probability of failure, as a multiple of delta."""
    return max(
        compute_failure_probability(
            constant, bound, delta, np.ceil(bound * EXPECTED_COUNTS).astype(int)
        ).max()
        / delta
        for bound, delta in product(WEIGHT_BOUNDS, DELTAS)
    )


def simulate(draw: Draw) -> Sample:
    """Equally likely groups, each of them a target."""
    groups = make_constant_instance(
        np.full(N_TARGETS, 1 / N_TARGETS), np.zeros(N_TARGETS), N_TARGETS * np.eye(N_TARGETS)
    )
    return groups.sample(draw, SAMPLE_SIZE)


def fit(sample: Sample) -> NDArray:
    """max_w (E w^2 - 2 s_w^2) over the additive term."""
    deficit = sample.instance.second_moments - 2 * sample.empirical.second_moments
    additive_term = CONSTANT * sample.instance.bounds**2 * np.log(N_TARGETS / DELTA) / sample.n
    return (deficit / additive_term).max(axis=-1)


def population() -> dict[int, float]:
    return {constant: compute_worst_ratio(constant) for constant in CONSTANTS}


def check(bound_ratios: NDArray, ratios: dict[int, float]) -> Iterator[Check]:
    yield at_most("greatest failure chance over delta", ratios[CONSTANT], 1)
    yield control(at_most("with the constant 1", ratios[1], 1))
    yield control(at_most("without the additive term", ratios[0], 1))
    yield check_violation_rate("violations", bound_ratios)
    yield control(
        at_most("violations without the additive term", proportion(bound_ratios > 0), DELTA)
    )


def report(bound_ratios: NDArray, _: object) -> dict[str, Reported]:
    return {"looseness": compute_slack_factor(bound_ratios)}


EXPERIMENT = Claim(
    id="mro.lemma13",
    source="Lemma 13",
    verdict="confirmed",
    figure="scaling",
    position=21,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
