"""Corollary 9: when all targets share a minimiser, SMRO's bound for w involves w alone.

Regret_w <= c_w kappa with Theorem 7's scale, and Regret_w <= 22 B_w L / n with Theorem 8's. On Flag
the regret under P0 then stays within twice ERM's as B grows, while MRO's grows like B.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import (
    compute_covering_rate,
    compute_fast_bound,
    compute_moment_bound,
)
from shiftproof.replication.mro._instances import (
    compute_regret_inflation,
    make_bern_instance,
    make_flag_instance,
    make_local_instance,
    make_separate_coef_instance,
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
from shiftproof.replication.statistics import mean, ratio

# The power of B in the rare target's scale, and the resulting exponent of the regret in B.
POWERS = {"SMRO": (1, 0), "moment SMRO": (0.5, 0.5), "MRO": (0, 1)}
METHODS = ("ERM", *POWERS)
WEIGHT_BOUND, LARGE_WEIGHT_BOUND, UNALIGNED_SIZE = 10, 10**5, 10**6


def compute_limiting_inflation(method: str) -> NDArray:
    """The limit of the method's regret over ERM's, at each of `WEIGHT_BOUNDS`."""
    return compute_regret_inflation(WEIGHT_BOUNDS, WEIGHT_BOUNDS ** POWERS[method][0])


def compute_fast_bound_ratio(sample: Sample, method: str) -> NDArray:
    scaled_regrets = sample.compute_regrets(method) / sample.instance.bounds
    bound = compute_fast_bound(np.zeros(()), compute_covering_rate(sample))
    return scaled_regrets.max(axis=-1) / bound


def compute_slow_bound_ratio(sample: Sample) -> NDArray:
    scaled_regrets = sample.compute_regrets("moment SMRO") / sample.compute_scales("moment SMRO")
    return scaled_regrets.max(axis=-1) / compute_moment_bound(sample)


def simulate(draw: Draw) -> dict[str, Sample]:
    return {
        "B": stack_instances(make_flag_instance, WEIGHT_BOUNDS).sample(draw, LARGE_SAMPLE_SIZE),
        "n": make_flag_instance(WEIGHT_BOUND).sample(draw, SAMPLE_SIZES),
        "separate coef": stack_instances(make_separate_coef_instance, WEIGHT_BOUNDS).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "large B": make_flag_instance(LARGE_WEIGHT_BOUND).sample(draw, LARGE_SAMPLE_SIZE),
        "local": make_local_instance(WEIGHT_BOUND, LARGE_SAMPLE_SIZE).sample(
            draw, LARGE_SAMPLE_SIZE
        ),
        "unaligned": restrict_to_grid(make_bern_instance()).sample(draw, UNALIGNED_SIZE),
    }


def fit(samples: dict[str, Sample]) -> dict:
    return {
        "B": {method: samples["B"].compute_regrets(method)[..., 0] for method in METHODS},
        "n": {method: samples["n"].compute_regrets(method)[..., 0] for method in POWERS},
        "separate coef": {
            method: samples["separate coef"].compute_regrets(method)[..., 1]
            for method in ("MRO", "SMRO")
        },
        "fast ratio": {m: compute_fast_bound_ratio(samples["large B"], m) for m in ("MRO", "SMRO")},
        "slow ratio": {
            name: compute_slow_bound_ratio(samples[name]) for name in ("local", "unaligned")
        },
    }


def check(fits: dict, _: None) -> Iterator[Check]:
    for method, (_power, exponent) in POWERS.items():
        regrets, limit = fits["B"][method], compute_limiting_inflation(method)
        prefactor = limit / WEIGHT_BOUNDS**exponent
        relative_error = prefactor.max() / prefactor - 1
        yield check_rate_in_bound(
            f"slope of {method}'s regret in B", regrets, exponent, relative_error
        )
        # ERM's mean regret is exactly 1 / (4 n).
        ratio_to_limit = mean((4 * LARGE_SAMPLE_SIZE * regrets / limit).mean(axis=1))
        bias = float(bound_relative_error(WEIGHT_BOUNDS, LARGE_SAMPLE_SIZE).mean())
        yield close(f"{method}'s regret over its limit", ratio_to_limit, 1, bias)
        yield check_rate_in_n(
            f"slope of {method}'s regret in n", fits["n"][method], -1, WEIGHT_BOUND
        )
    yield check_violation_rate("violations of the slow bound", fits["slow ratio"]["local"])
    yield check_violation_rate("violations of the fast bound", fits["fast ratio"]["SMRO"])
    yield control(check_violation_rate("violations by MRO", fits["fast ratio"]["MRO"]))
    yield control(
        check_violation_rate("violations without alignment", fits["slow ratio"]["unaligned"])
    )
    gain = ratio(fits["separate coef"]["MRO"][:, -1], fits["separate coef"]["SMRO"][:, -1])
    yield control(at_least("gain when the rare group has its own parameter", gain, 1.01))


def report(fits: dict, _: None) -> dict[str, Reported]:
    return {
        "slow looseness": compute_slack_factor(fits["slow ratio"]["local"]),
        "fast looseness": compute_slack_factor(fits["fast ratio"]["SMRO"]),
        "gain": ratio(fits["B"]["MRO"][:, -1], fits["B"]["SMRO"][:, -1]),
        "largest B": int(WEIGHT_BOUNDS[-1]),
    }


EXPERIMENT = Claim(
    id="mro.cor9",
    source="Corollary 9",
    verdict="confirmed",
    figure="scaling",
    position=17,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=REPETITIONS,
    quick_repetitions=QUICK_REPETITIONS,
)
