"""Theorem 8: with c_w = B_w, Regret_w(SMRO) <= B_w (R*_B + sqrt(32 u R*_B) + 22 u), u = L / n.

The introduction adds that SMRO keeps MRO's worst-case guarantee. It does not when R* > 0: on
Atoms(1/10) SMRO tends to f = 1/4, with a worst regret of 9/16 against MRO's 1/4.
"""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_most, close, control, exactly
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import compute_covering_rate, compute_fast_bound
from shiftproof.replication.mro._instances import (
    make_atoms_instance,
    make_flag_instance,
    make_separate_coef_instance,
)
from shiftproof.replication.mro._rate_checks import (
    LARGE_SAMPLE_SIZE,
    QUICK_REPETITIONS,
    REPETITIONS,
    SAMPLE_SIZES,
    WEIGHT_BOUNDS,
    bound_relative_error,
    check_rate_in_bound,
    check_rate_in_n,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.mro._sampling import Sample, stack_instances
from shiftproof.replication.statistics import mean

WEIGHT_BOUND, LARGE_WEIGHT_BOUND = 10, 10**5
RARE_MASS, SCALED_SOLUTION = Fraction(1, 10), Fraction(1, 4)
ATOM_BOUNDS = np.geomspace(2, 1000, 25)


def compute_bound_ratio(sample: Sample, method: str) -> NDArray:
    """The method's scaled excess regret over the theorem's bound."""
    return sample.compute_excess(method, "SMRO") / compute_fast_bound(
        sample.compute_optimal_value("SMRO"), compute_covering_rate(sample)
    )


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "flag": make_flag_instance(WEIGHT_BOUND).sample(draw, SAMPLE_SIZES),
        "atoms": make_atoms_instance(float(RARE_MASS)).sample(draw, SAMPLE_SIZES),
        "separate coef": stack_instances(make_separate_coef_instance, WEIGHT_BOUNDS).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "large B": make_flag_instance(LARGE_WEIGHT_BOUND).sample(draw, LARGE_SAMPLE_SIZE),
        "unaligned": make_atoms_instance(float(RARE_MASS)).sample(draw, LARGE_SAMPLE_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict:
    methods, unaligned = ("SMRO", "MRO"), samples["unaligned"]
    return {
        "flag": samples["flag"].compute_excess("SMRO"),
        "atoms": samples["atoms"].compute_excess("SMRO"),
        "separate coef": samples["separate coef"].compute_regrets("SMRO")[..., 1],
        "ratio": {method: compute_bound_ratio(samples["large B"], method) for method in methods},
        "unaligned ratio": compute_bound_ratio(unaligned, "SMRO"),
        "worst": {method: unaligned.compute_regrets(method).max(axis=-1) for method in methods},
    }


def population() -> dict[str, NDArray]:
    """Each method's regrets on Atoms(1 / B), as the second target becomes rare."""
    instance = stack_instances(make_atoms_instance, 1 / ATOM_BOUNDS)
    smro_point = instance.solve("smro", instance.bounds).point
    return {
        "SMRO": instance.compute_regrets(smro_point),
        "MRO": instance.compute_regrets(instance.mro.point),
    }


def check(fits: dict, _: object) -> Iterator[Check]:
    yield check_rate_in_n("slope of the regret in n, R* = 0", fits["flag"], -1, WEIGHT_BOUND)
    yield check_rate_in_n(
        "slope of the scaled excess on Atoms", fits["atoms"], -0.5, float(1 / RARE_MASS)
    )
    yield check_rate_in_bound("slope of the rare target's regret in B", fits["separate coef"], 1)
    yield check_violation_rate("violations on Flag", fits["ratio"]["SMRO"])
    yield check_violation_rate("violations on Atoms", fits["unaligned ratio"])
    yield control(check_violation_rate("violations by MRO", fits["ratio"]["MRO"]))

    # One scaled regret rises with f and the other falls, so the minimax is where they are equal.
    majority_regret, rare_regret = SCALED_SOLUTION**2, (1 - SCALED_SOLUTION) ** 2
    yield exactly(
        "difference of the scaled regrets at 1/4",
        majority_regret * (1 - RARE_MASS) - rare_regret * RARE_MASS,
        0,
    )
    bias = float(bound_relative_error(float(1 / RARE_MASS), LARGE_SAMPLE_SIZE))
    smro, mro = mean(fits["worst"]["SMRO"]), mean(fits["worst"]["MRO"])
    yield close("worst regret of SMRO", smro, float(rare_regret), bias)
    yield close("worst regret of MRO", mro, 1 / 4, bias)
    yield control(at_most("SMRO against MRO's guarantee", smro, 1 / 4 + bias))


def report(fits: dict, _: object) -> dict[str, Reported]:
    return {
        "looseness on Flag": compute_slack_factor(fits["ratio"]["SMRO"]),
        "looseness on Atoms": compute_slack_factor(fits["unaligned ratio"]),
    }


EXPERIMENT = Claim(
    id="mro.thm8",
    source="Theorem 8",
    verdict="confirmed",
    figure="scaling",
    position=16,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
