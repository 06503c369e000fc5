"""Equation 7: sup_w R_w(DRO) <= inf_f sup_w R_w(f) + 2 max_w e_w, with e_w from equation 13.

The Gaussian remark after it compares two upper bounds. With a common mean the two population
solutions coincide, and both estimators have regret of order 1 / n.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import compute_risk_deviation
from shiftproof.replication.mro._instances import (
    make_bern_instance,
    make_constant_instance,
    make_local_instance,
    restrict_to_grid,
)
from shiftproof.replication.mro._rate_checks import (
    LARGE_SAMPLE_SIZE,
    QUICK_REPETITIONS,
    REPETITIONS,
    SAMPLE_SIZES,
    WEIGHT_BOUNDS,
    check_rate_in_bound,
    check_rate_in_n,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.mro._sampling import EuclideanBall, Instance, Sample, stack_instances

METHODS = ("DRO", "MRO")
COVERAGE_SIZE = 10**5
TARGET_STD = 0.3


def make_gaussian_instance() -> Instance:
    """P0 = N(0, 1) on 33 points of [-4, 4]; the targets are P0 and N(0, TARGET_STD^2)."""
    y = np.linspace(-4, 4, 33)
    targets = np.exp(-0.5 * (y / np.array([[1], [TARGET_STD]])) ** 2)
    targets /= targets.sum(axis=1, keepdims=True)
    return replace(
        make_constant_instance(targets[0], y, targets / targets[0]), functions=EuclideanBall(1)
    )


def compute_bound_ratio(sample: Sample, method: str) -> NDArray:
    """The method's excess worst risk over the bound."""
    return sample.compute_excess(method, "DRO") / (2 * compute_risk_deviation(sample).max(axis=-1))


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "bern": make_bern_instance().sample(draw, SAMPLE_SIZES),
        "local B": stack_instances(make_local_instance, WEIGHT_BOUNDS, LARGE_SAMPLE_SIZE).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "coverage": restrict_to_grid(make_bern_instance()).sample(draw, COVERAGE_SIZE),
        "gaussian": make_gaussian_instance().sample(draw, SAMPLE_SIZES),
    }


def fit(samples: dict[str, Sample]) -> dict:
    return {
        "bern": {method: samples["bern"].compute_excess(method, "DRO") for method in METHODS},
        "local B": samples["local B"].compute_excess("DRO"),
        "ratio": {method: compute_bound_ratio(samples["coverage"], method) for method in METHODS},
        "local ratio": compute_bound_ratio(samples["local B"], "DRO")[:, 0],
        "gaussian": {
            method: samples["gaussian"].compute_excess(method, "MRO") for method in METHODS
        },
    }


def check(fits: dict, _: None) -> Iterator[Check]:
    yield check_rate_in_n("slope of DRO's excess risk in n", fits["bern"]["DRO"], -0.5, 2)
    yield check_rate_in_bound("slope in B", fits["local B"], 0.5)
    yield check_violation_rate("violations", fits["ratio"]["DRO"])
    yield check_violation_rate("violations on Local", fits["local ratio"])
    yield control(check_violation_rate("violations by MRO", fits["ratio"]["MRO"]))
    for method in METHODS:
        yield check_rate_in_n(
            f"Gaussian slope for {method}", fits["gaussian"][method], -1, 1 / TARGET_STD
        )


def report(fits: dict, _: None) -> dict[str, Reported]:
    return {"looseness": compute_slack_factor(fits["local ratio"])}


EXPERIMENT = Claim(
    id="mro.eq7",
    source="Equation 7",
    verdict="confirmed",
    figure="slow_rates",
    position=8,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
