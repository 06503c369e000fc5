"""The ln |W| in Theorem 2: the bound holds, and empirical MRO's excess regret grows with ln |W|.

A row has a fair sign s and K fair bits. The weights are w_0 = 2 [s < 0] and w_k = 4 [s > 0, bit k],
and the losses are [s < 0] for f0 and (1 - D) [s > 0] for f1, so choosing f0 costs D. A sample's
margin is the largest D at which MRO does so: about sqrt(2 / n) times the largest of K normals.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from shiftproof.replication.checks import Check, close, control, exactly
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._bounds import DELTA, compute_bernstein_bound
from shiftproof.replication.mro._hypothesis_classes import solve_finite
from shiftproof.replication.mro._rate_checks import (
    QUICK_REPETITIONS,
    check_rate,
    check_violation_rate,
    compute_slack_factor,
)
from shiftproof.replication.statistics import bootstrap, compute_slope_weights, fit_exponent

TARGET_COUNTS = 4 ** np.arange(1, 6)
SAMPLE_SIZE, WEIGHT_BOUND = 10**8, 4
# The margin's second-order term is smaller than the first by a factor of the margin itself.
BIAS = 20 / np.sqrt(SAMPLE_SIZE)


class Counts(NamedTuple):
    """The rows with s < 0, and for each k the rows with s > 0 and bit k set."""

    negative: NDArray
    bits: NDArray


def select_functions(counts: Counts, cost: NDArray) -> NDArray:
    """The subscript of the function that MRO chooses when D = cost."""
    risks = np.zeros((len(cost), 1 + counts.bits.shape[1], 2))
    risks[:, 0, 0] = 2 * counts.negative / SAMPLE_SIZE
    risks[:, 1:, 1] = (1 - cost[:, None]) * WEIGHT_BOUND * counts.bits / SAMPLE_SIZE
    return solve_finite(risks).point


def compute_margins(counts: Counts) -> tuple[NDArray, NDArray]:
    """sqrt(n) times the margin, and whether the solver's choice changes exactly there."""
    margin = 1 - counts.negative / (2 * counts.bits.max(axis=1))
    # 1e-12 exceeds the rounding error of the risks, which are of order 1.
    choice_changes = (select_functions(counts, margin - 1e-12) == 0) & (
        select_functions(counts, margin + 1e-12) == 1
    )
    return np.sqrt(SAMPLE_SIZE) * margin, choice_changes


def predict_margins() -> NDArray:
    """sqrt 2 E max of K standard normals, by the trapezoid rule."""
    z = np.linspace(-9, 9, 721)[:, None]
    density = (
        TARGET_COUNTS * ndtr(z) ** (TARGET_COUNTS - 1) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    )
    return np.sqrt(2) * np.trapezoid(z * density, z, axis=0)


def compute_growth_coefficient(mean_margins: NDArray) -> float:
    """The coefficient of ln K in n D^2. It rises to 4 as K grows."""
    return float(compute_slope_weights(np.log(TARGET_COUNTS)) @ mean_margins**2)


def simulate(draw: Draw) -> Counts:
    positive = draw.rng.binomial(SAMPLE_SIZE, 0.5, draw.repetitions)
    bits = draw.rng.binomial(positive[:, None], 0.5, (draw.repetitions, TARGET_COUNTS[-1]))
    return Counts(SAMPLE_SIZE - positive, bits.astype(np.int32))


def fit(counts: Counts) -> dict[str, NDArray]:
    distinct = [
        compute_margins(counts._replace(bits=counts.bits[:, :size])) for size in TARGET_COUNTS
    ]
    copies = [
        compute_margins(counts._replace(bits=counts.bits[:, [0] * size])) for size in TARGET_COUNTS
    ]
    values, choice_changes = map(np.column_stack, zip(*distinct, *copies, strict=True))
    return {
        "distinct": values[:, : len(TARGET_COUNTS)],
        "copies": values[:, len(TARGET_COUNTS) :],
        "choice changes": choice_changes,
    }


def compute_bound_ratios(fits: dict[str, NDArray]) -> NDArray:
    """The greatest excess that any D causes, over Theorem 2's bound for the largest K."""
    rate = np.log(2 * 2 * (TARGET_COUNTS[-1] + 1) / DELTA) / SAMPLE_SIZE
    return (
        fits["distinct"][:, -1]
        / np.sqrt(SAMPLE_SIZE)
        / (2 * compute_bernstein_bound(WEIGHT_BOUND, 2 * WEIGHT_BOUND, rate))
    )


def check(fits: dict[str, NDArray], _: None) -> Iterator[Check]:
    predicted = predict_margins()
    distinct, copies = (
        bootstrap(lambda rows: compute_growth_coefficient(rows.mean(axis=0)), fits[name])
        for name in ("distinct", "copies")
    )
    coefficient = compute_growth_coefficient(predicted)
    yield close("squared excess against ln(targets)", distinct, coefficient, coefficient * BIAS)
    yield control(
        close("growth with copies of one weight", copies, coefficient, coefficient * BIAS)
    )
    exponent = fit_exponent(np.log(TARGET_COUNTS), predicted)
    yield check_rate(
        "slope of the margin in ln K", np.log(TARGET_COUNTS), fits["distinct"], exponent, BIAS
    )
    yield exactly("samples where the solver disagrees", int(np.sum(~fits["choice changes"])), 0)
    yield check_violation_rate("violations", compute_bound_ratios(fits))


def report(fits: dict[str, NDArray], _: None) -> dict[str, Reported]:
    return {
        "looseness": compute_slack_factor(compute_bound_ratios(fits)),
        "predicted growth": compute_growth_coefficient(predict_margins()),
    }


EXPERIMENT = Claim(
    id="mro.log_w",
    source="Remark on ln|W|",
    verdict="confirmed",
    figure="slow_rates",
    position=9,
    simulate=simulate,
    fit=fit,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=QUICK_REPETITIONS,
)
