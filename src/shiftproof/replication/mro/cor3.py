"""Corollary 3: if f* has regret at most r everywhere, R_w(MRO) <= R_w(f*) + r + 2 max_w e_w.

Here e_w is Theorem 2's. On Bern f* = 3/4 and r = 1/16; on Local f* = 1 and r = 0.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from shiftproof.replication.checks import Check, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import compute_slow_bound
from shiftproof.replication.mro._instances import (
    LOCAL_MARGIN,
    make_bern_instance,
    make_local_instance,
    restrict_to_grid,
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

LOCAL_BOUND, COVERAGE_SIZE = 4, 10**5
BERN_COMPARATOR, LOCAL_COMPARATOR = np.array([0.75]), np.array([1.0])


def compute_risk_difference(sample: Sample, method: str, comparator: NDArray) -> NDArray:
    """max_w R_w(fit) - R_w(f*)."""
    return (sample.compute_risks(method) - sample.instance.compute_risks(comparator)).max(axis=-1)


def compute_risk_bound(sample: Sample, comparator: NDArray) -> NDArray:
    return sample.instance.compute_regrets(comparator).max(axis=-1) + compute_slow_bound(sample)


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "local n": stack_instances(make_local_instance, LOCAL_BOUND, SAMPLE_SIZES).sample(
            draw, SAMPLE_SIZES
        ),
        "local B": stack_instances(make_local_instance, WEIGHT_BOUNDS, LARGE_SAMPLE_SIZE).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "bern": restrict_to_grid(make_bern_instance()).sample(draw, COVERAGE_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict[str, NDArray]:
    names, grid = ("local n", "local B"), samples["bern"]
    fits = {name: compute_risk_difference(samples[name], "MRO", LOCAL_COMPARATOR) for name in names}
    fits["local ratio"] = (
        fits["local n"] / compute_risk_bound(samples["local n"], LOCAL_COMPARATOR)
    )[:, -1]
    for method in ("MRO", "DRO"):
        difference = compute_risk_difference(grid, method, BERN_COMPARATOR)
        fits[method] = difference / compute_risk_bound(grid, BERN_COMPARATOR)
    return fits


def check(fits: dict[str, NDArray], _: None) -> Iterator[Check]:
    yield check_rate_in_n("slope of the risk above f* in n", fits["local n"], -0.5, LOCAL_BOUND)
    yield check_rate_in_bound("slope in B", fits["local B"], 0.5)
    constant = mean((fits["local B"] / np.sqrt(WEIGHT_BOUNDS / LARGE_SAMPLE_SIZE)).mean(axis=1))
    limit = LOCAL_MARGIN * ndtr(-LOCAL_MARGIN)
    error = bound_relative_error(WEIGHT_BOUNDS[-1], LARGE_SAMPLE_SIZE)
    yield close("constant of the rate", constant, limit, limit * error)
    yield check_violation_rate("violations on Local", fits["local ratio"])
    yield check_violation_rate("violations on Bern", fits["MRO"])
    yield control(check_violation_rate("violations by DRO", fits["DRO"]))


def report(fits: dict[str, NDArray], _: None) -> dict[str, Reported]:
    return {"looseness": compute_slack_factor(fits["local ratio"])}


EXPERIMENT = Claim(
    id="mro.cor3",
    source="Corollary 3",
    verdict="confirmed",
    figure="slow_rates",
    position=7,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
