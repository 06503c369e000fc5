"""Proposition 6: with probability 2/45, DRO's excess worst risk on Atoms(1/2) is 1 / (8 sqrt n).

That is true, but the instance has no noise, so MRO is the same estimator there, and normalising
the weights removes the excess. The two estimators have different rates on Weak, and on a noisy
instance the slow rate remains after normalisation.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import comb, isqrt

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._instances import (
    make_atoms_instance,
    make_two_group_instance,
    make_weak_instance,
)
from shiftproof.replication.mro._rate_checks import (
    QUICK_REPETITIONS,
    REPETITIONS,
    SAMPLE_SIZES,
    bound_relative_error,
    check_rate,
    check_rate_in_n,
)
from shiftproof.replication.mro._sampling import Sample, stack_instances
from shiftproof.replication.statistics import proportion

METHODS = ("DRO", "MRO")
PRINTED_PROBABILITY, LARGEST_EXACT_SIZE = Fraction(2, 45), 1000
# The solver's gap is under 1e-11 of the risks, which are at most 1.
SOLVER_ERROR = 1e-10


def compute_exact_excess(n_ones: NDArray, n: NDArray) -> NDArray:
    """max(n1, n2) / (sqrt n1 + sqrt n2)^2 - 1/4."""
    return np.maximum(n_ones, n - n_ones) / (np.sqrt(n_ones) + np.sqrt(n - n_ones)) ** 2 - 0.25


def compute_exact_probability(n: int) -> Fraction:
    """A lower bound on P(excess >= 1 / (8 sqrt n)): P(|n1 - n2| >= sqrt(n) / 2), in integers.

    The excess is at least |n1 - n2| / (4 n), by the Cauchy-Schwarz inequality.
    """
    half_width = isqrt(n)
    central_counts = range(max(n // 2 - half_width, 0), n // 2 + half_width + 1)
    return 1 - Fraction(sum(comb(n, k) for k in central_counts if 4 * (2 * k - n) ** 2 < n), 2**n)


def compute_self_normalised_excess(sample: Sample, method: str) -> NDArray:
    """The excess worst risk when each weight is rescaled to have mean 1 in the sample."""
    empirical = sample.empirical
    means = np.vecdot(empirical.weights, empirical.mass[..., None, :])
    normalised = replace(empirical, weights=empirical.weights / means[..., None])
    point = normalised.solve(method.lower()).point
    return sample.instance.compute_risks(point).max(axis=-1) - sample.compute_optimal_value("DRO")


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "atoms": make_atoms_instance(0.5).sample(draw, SAMPLE_SIZES),
        "noisy": make_two_group_instance(0.5, 1 / 16, 1 / 16).sample(draw, SAMPLE_SIZES),
        "weak": stack_instances(make_weak_instance, SAMPLE_SIZES).sample(draw, SAMPLE_SIZES),
    }


def fit(samples: dict[str, Sample]) -> dict:
    return {
        "atoms": {method: samples["atoms"].compute_excess(method, "DRO") for method in METHODS},
        "closed form": compute_exact_excess(samples["atoms"].counts[..., 1], SAMPLE_SIZES),
        "normalised": compute_self_normalised_excess(samples["atoms"], "DRO"),
        "noisy": {
            method: compute_self_normalised_excess(samples["noisy"], method) for method in METHODS
        },
        "weak": {method: samples["weak"].compute_excess(method, "DRO") for method in METHODS},
    }


def population() -> Fraction:
    return min(map(compute_exact_probability, range(1, LARGEST_EXACT_SIZE + 1)))


def check(fits: dict, min_probability: Fraction) -> Iterator[Check]:
    dro, mro = (fits["atoms"][method] for method in METHODS)
    yield check_rate_in_n("slope of DRO's excess risk in n", dro, -0.5, 2)
    printed = float(PRINTED_PROBABILITY)
    yield at_least("least exact probability", float(min_probability), printed)
    yield at_least("sampled probability", proportion(8 * np.sqrt(SAMPLE_SIZES) * dro >= 1), printed)
    error = np.abs(dro - fits["closed form"]).max()
    yield at_most("solver against the closed form", error, SOLVER_ERROR)

    yield at_most("difference of DRO and MRO", np.abs(dro - mro).max(), SOLVER_ERROR)
    yield control(check_rate_in_n("fast rate for MRO on Atoms", mro, -1, 2))
    yield at_most("self-normalised excess", fits["normalised"].max(), SOLVER_ERROR)
    exceedance_rate = proportion(8 * np.sqrt(SAMPLE_SIZES) * fits["normalised"] >= 1)
    yield control(at_least("probability when self-normalised", exceedance_rate, printed))
    for method in METHODS:
        yield check_rate_in_n(
            f"noisy self-normalised slope for {method}", fits["noisy"][method], -0.5, 2
        )

    yield check_rate_in_n("slope for DRO on Weak", fits["weak"]["DRO"], -0.5, 2)
    # MRO's fit is the sum of the groups' mean labels over 1 + x, where x = n^(-1/4).
    error = (1 + SAMPLE_SIZES**-0.25) ** 2 - 1 + bound_relative_error(2, SAMPLE_SIZES)
    yield check_rate("slope for MRO on Weak", SAMPLE_SIZES, fits["weak"]["MRO"], -1, error)
    yield control(
        check_rate("fast rate for DRO on Weak", SAMPLE_SIZES, fits["weak"]["DRO"], -1, error)
    )


def report(*_: object) -> dict[str, Reported]:
    return {"largest exact n": LARGEST_EXACT_SIZE}


EXPERIMENT = Claim(
    id="mro.prop6",
    source="Proposition 6",
    verdict="corrected",
    figure="fast_rates",
    position=13,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
