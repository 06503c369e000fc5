"""Appendix D: in well-specified linear regression SMRO has the rate d / n of least squares.

Equation 17 needs E[noise | x] = 0 and n >= 8 ln(2d / delta) / lambda. It then reads
|OLS - beta|^2_Sigma <= 2 s^2 (d + 2 sqrt(d t) + 2t) / n, with |noise| <= s and t = ln(2 / delta),
and carries over only to targets that keep the conditional mean.
"""

from collections.abc import Iterator
from fractions import Fraction
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.replication.checks import Check, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import DELTA, compute_fast_bound
from shiftproof.replication.mro._instances import compute_regret_inflation, make_linear_instance
from shiftproof.replication.mro._rate_checks import (
    LARGE_SAMPLE_SIZE,
    SAMPLE_SIZES,
    bound_relative_error,
    check_rate,
    check_rate_in_n,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.mro._sampling import EuclideanBall, Instance
from shiftproof.replication.statistics import proportion, ratio

METHODS = ("ERM", "SMRO", "MRO")
WEIGHT_BOUND, DIMENSION, DIMENSIONS = 25, 3, np.array([2, 4, 8, 16])
NOISE = 0.5
RARE_MASS, SMALL_FEATURE, SMALL_SAMPLE_SIZE = Fraction(1, 100), 1e-4, 100
BURN_IN_SIZE = int(np.ceil(8 * np.log(2 / DELTA) / RARE_MASS))


def make_regression_instance(mass: ArrayLike, x: ArrayLike, y: ArrayLike) -> Instance:
    """One feature, over a ball that contains the ordinary least-squares solution."""
    mass, x, y = (np.asarray(array, dtype=float) for array in (mass, x, y))
    return Instance(mass, x[:, None], y, np.ones((1, len(y))), EuclideanBall(1 / SMALL_FEATURE))


def make_rare_feature_instance() -> Instance:
    """x = 1 with probability 1/100 and 1e-4 otherwise; y = +-1/2, so beta = 0."""
    mass = np.repeat([float(RARE_MASS), float(1 - RARE_MASS)], 2) / 2
    return make_regression_instance(
        mass, np.repeat([1, SMALL_FEATURE], 2), np.tile([-NOISE, NOISE], 2)
    )


def compute_failure_probability() -> Fraction:
    """P(no x = 1, and the labels do not cancel). OLS is then at least 100, and its error 100."""
    n = SMALL_SAMPLE_SIZE
    return (1 - RARE_MASS) ** n * (1 - Fraction(comb(n, n // 2), 2**n))


def compute_ols_bound(dimension: int, n: ArrayLike) -> NDArray:
    """Return the right side of the corrected equation 17."""
    t = np.log(2 / DELTA)
    return 2 * NOISE**2 * (dimension + 2 * np.sqrt(dimension * t) + 2 * t) / np.asarray(n)


def compute_smro_bound(dimension: int, n: int) -> NDArray:
    """Corollary 9 under P0, with |f - y| <= 2 and a cover of the unit ball of size (1 + 12n)^d."""
    complexity = dimension * np.log1p(12 * n) + np.log(2 * 2 / DELTA)
    return compute_fast_bound(np.zeros(()), 2**2 * complexity / n)


def simulate(draw: Draw) -> dict:
    return {
        "n": make_linear_instance(WEIGHT_BOUND, DIMENSION).sample(draw, SAMPLE_SIZES),
        "d": [
            make_linear_instance(WEIGHT_BOUND, dimension).sample(draw, LARGE_SAMPLE_SIZE)
            for dimension in DIMENSIONS
        ],
        "rare feature": make_rare_feature_instance().sample(
            draw, [SMALL_SAMPLE_SIZE, BURN_IN_SIZE]
        ),
        "intercept only": make_regression_instance([0.5, 0.5], [1, 1], [-NOISE, NOISE]).sample(
            draw, SAMPLE_SIZES
        ),
        # beta = 0, and the noise has mean zero but is x / 2.
        "confounded": make_regression_instance([0.5, 0.5], [-1, 1], [-NOISE, NOISE]).sample(
            draw, SAMPLE_SIZES
        ),
    }


def fit(samples: dict) -> dict:
    shifted = make_regression_instance([1], [1], [NOISE])
    return {
        "n": {method: samples["n"].compute_regrets(method)[..., 0] for method in METHODS},
        "d": {
            method: np.column_stack(
                [sample.compute_regrets(method)[:, 0] for sample in samples["d"]]
            )
            for method in METHODS
        },
        "rare feature": samples["rare feature"].compute_regrets("ERM")[..., 0],
        "shifted": np.abs(
            shifted.compute_risks(samples["intercept only"].fit("ERM"))[..., 0] - NOISE**2
        ),
        "confounded": samples["confounded"].fit("ERM")[..., 0] ** 2,
    }


def check(fits: dict, _: None) -> Iterator[Check]:
    relative_error = bound_relative_error(WEIGHT_BOUND * DIMENSIONS, LARGE_SAMPLE_SIZE)
    for method in ("SMRO", "MRO", "ERM"):
        yield check_rate(
            f"slope of {method}'s error in d", DIMENSIONS, fits["d"][method], 1, relative_error
        )
        yield check_rate_in_n(
            f"slope of {method}'s error in n", fits["n"][method], -1, WEIGHT_BOUND * DIMENSION
        )
    pooled = {method: (fits["d"][method] / DIMENSIONS).sum(axis=1) for method in METHODS}
    for method, scale in (("SMRO", WEIGHT_BOUND), ("MRO", 1)):
        limit = float(compute_regret_inflation(WEIGHT_BOUND, scale))
        measured = ratio(pooled[method], pooled["ERM"])
        yield close(f"{method} over OLS", measured, limit, limit * relative_error.max())
    yield check_violation_rate(
        "violations by SMRO",
        fits["d"]["SMRO"][:, -1] / compute_smro_bound(DIMENSIONS[-1], LARGE_SAMPLE_SIZE),
    )
    yield check_violation_rate(
        "violations by OLS",
        fits["d"]["ERM"][:, -1] / compute_ols_bound(DIMENSIONS[-1], LARGE_SAMPLE_SIZE),
    )

    before_burn_in, after_burn_in = (
        fits["rare feature"] / compute_ols_bound(1, [SMALL_SAMPLE_SIZE, BURN_IN_SIZE])
    ).T
    yield close(
        "chance of an error above 1",
        proportion(fits["rare feature"][:, 0] > 1),
        float(compute_failure_probability()),
    )
    yield control(check_violation_rate("violations before the burn-in", before_burn_in))
    yield check_violation_rate("violations after the burn-in", after_burn_in)
    yield check_rate_in_n("slope under a shifted mean", fits["shifted"], -0.5, 1)
    yield control(check_rate_in_n("fast rate under a shifted mean", fits["shifted"], -1, 1))
    yield control(
        check_violation_rate(
            "violations with confounded noise",
            fits["confounded"][:, -1] / compute_ols_bound(1, SAMPLE_SIZES[-1]),
        )
    )


def report(fits: dict, _: None) -> dict[str, Reported]:
    dimension = DIMENSIONS[-1]
    return {
        "looseness for OLS": compute_slack_factor(
            fits["d"]["ERM"][:, -1] / compute_ols_bound(dimension, LARGE_SAMPLE_SIZE)
        ),
        "looseness for SMRO": compute_slack_factor(
            fits["d"]["SMRO"][:, -1] / compute_smro_bound(dimension, LARGE_SAMPLE_SIZE)
        ),
        "exact chance": float(compute_failure_probability()),
    }


EXPERIMENT = Claim(
    id="mro.appd",
    source="Appendix D",
    verdict="corrected",
    figure="scaling",
    position=18,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=2000,
    quick_repetitions=150,
)
