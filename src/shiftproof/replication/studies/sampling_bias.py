"""The entropic dual with its inner expectation replaced by a mean over draws from the reference.

By Jensen's inequality it is too low on average. One logistic model is scored on the same margins
in every dimension, at the default epsilon and sigma, so only the dimension and the draws vary.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.losses import LOG_LOSS, Array
from shiftproof.replication.checks import Check, at_least, at_most, close, control
from shiftproof.replication.experiment import Experiment, Reported, seeds
from shiftproof.replication.statistics import Estimate, mean
from shiftproof.wasserstein.entropic.ball import Coupling, EntropicBall
from shiftproof.wasserstein.entropic.parameters import EntropicParameters
from shiftproof.wasserstein.entropic.worst_case import (
    EntropicWorstCase,
    compute_entropic_worst_case,
)

DIMENSIONS = (1, 2, 5, 10, 20, 50)
DRAW_COUNTS = (10, 100, 1000, 10_000)
MARGINS = np.linspace(-1, 3, 8)
RADIUS, COEF_NORM = 0.5, 2.0
# Relative weights below exp(-100) are negligible, and clipping them avoids underflow.
MIN_LOG_WEIGHT = -100
REPORTED_DIMENSION_INDEX = DIMENSIONS.index(20)
# Here the sampled weights have a small variance, so plain Monte Carlo can test the reduction.
LOW_VARIANCE_BALL = EntropicBall(RADIUS, epsilon=0.5, delta=0.02, sigma=0.1, n_features=5)


class Fits(NamedTuple):
    """Sampled values by (dimension, draws), and a sampled mean weight in `LOW_VARIANCE_BALL`."""

    values: Array
    mean_weight: Array


class ExactValues(NamedTuple):
    """The empirical risk; by dimension, the exact values and the adversary's divergences."""

    risk: float
    values: Array
    divergences: Array


def _make_ball(n_features: int) -> EntropicBall:
    return EntropicParameters(RADIUS).build_ball(n_features, gradient_norm=COEF_NORM / 2)


def _make_coef(n_features: int) -> Array:
    return np.full(n_features, COEF_NORM / np.sqrt(n_features))


def _solve_worst_case(ball: EntropicBall, margins: Array) -> EntropicWorstCase:
    coef, ones = _make_coef(ball.n_features), np.ones(len(margins))
    return compute_entropic_worst_case(
        np.outer(margins, coef) / COEF_NORM**2, ones, ones, LOG_LOSS, ball, coef, 0.0
    )


def _compute_loss(margins: Array) -> Array:
    return LOG_LOSS.compute_value(margins, np.ones(1))


def solve_sampled_dual(ball: EntropicBall, losses: Array, costs: Array) -> float:
    """min_lambda lambda radius^2 + epsilon mean_i ln mean_j exp((loss - lambda cost) / epsilon)."""

    def evaluate_dual(multiplier: float) -> Coupling:
        penalised_losses = losses - multiplier * costs
        row_maxima = penalised_losses.max(axis=1)
        weights = np.exp(
            np.maximum((penalised_losses - row_maxima[:, None]) / ball.epsilon, MIN_LOG_WEIGHT)
        )
        log_mean_exp = row_maxima + ball.epsilon * np.log(weights.mean(axis=1))
        cost = np.mean(np.vecdot(weights, costs) / weights.sum(axis=1))
        return Coupling(multiplier, multiplier * ball.radius**2 + log_mean_exp.mean(), cost, 0.0)

    multiplier = ball.solve_multiplier(evaluate_dual, COEF_NORM / RADIUS / 4, finite_at_zero=True)
    return evaluate_dual(multiplier).value


def _sample_dual_values(rng: np.random.Generator, n_features: int) -> list[float]:
    ball, shape = _make_ball(n_features), (len(MARGINS), DRAW_COUNTS[-1])
    # A Gaussian draw matters only through its part along coef and the squared length of the rest.
    parallel_shifts = rng.normal(scale=np.sqrt(ball.sigma / 2), size=shape)
    costs = parallel_shifts**2 + rng.gamma((n_features - 1) / 2, ball.sigma, size=shape)
    losses = _compute_loss(MARGINS[:, None] + COEF_NORM * parallel_shifts)
    return [solve_sampled_dual(ball, losses[:, :count], costs[:, :count]) for count in DRAW_COUNTS]


def fit(sample: NDArray) -> Fits:
    ball = LOW_VARIANCE_BALL
    values, weights, solution = [], [], _solve_worst_case(ball, np.zeros(1))
    for rng in map(np.random.default_rng, sample):
        values.append([_sample_dual_values(rng, n_features) for n_features in DIMENSIONS])
        shifts = rng.normal(scale=np.sqrt(ball.sigma / 2), size=(DRAW_COUNTS[-1], ball.n_features))
        slack = RADIUS**2 - np.sum(shifts**2, axis=1)
        losses = _compute_loss(shifts @ _make_coef(ball.n_features))
        penalised_losses = losses + solution.multiplier * slack
        temperature = ball.compute_temperature(solution.multiplier)
        weights.append(np.exp((penalised_losses - solution.objective) / temperature).mean())
    return Fits(np.array(values), np.array(weights))


def population() -> ExactValues:
    solutions = [_solve_worst_case(_make_ball(n_features), MARGINS) for n_features in DIMENSIONS]
    values, divergences = np.transpose(
        [(solution.objective, solution.divergence) for solution in solutions]
    )
    return ExactValues(float(_compute_loss(MARGINS).mean()), values, divergences)


def compute_bias_percentage(fits: Fits, exact: ExactValues) -> Array:
    """The percentage of the exact value's excess over the empirical risk that sampling misses."""
    return 100 * (exact.values[:, None] - fits.values) / (exact.values[:, None] - exact.risk)


def check(fits: Fits, exact: ExactValues) -> Iterator[Check]:
    bias_percentage = compute_bias_percentage(fits, exact)
    yield close("sampled over exact integral", mean(fits.mean_weight), 1)
    ball = LOW_VARIANCE_BALL
    multiplier = _solve_worst_case(ball, np.zeros(1)).multiplier
    kappa = (
        ball.compute_effective_multiplier(multiplier)
        * ball.sigma
        / ball.compute_temperature(multiplier)
    )
    parallel_only = fits.mean_weight * kappa ** ((1 - ball.n_features) / 2)
    yield control(close("other directions left out", mean(parallel_only), 1))
    yield at_least("least bias", _find_lowest_mean(bias_percentage), 0)
    bias_decrease = -np.diff(bias_percentage, axis=2)
    yield at_least("least fall with ten times the draws", _find_lowest_mean(bias_decrease), 0)
    yield control(
        close("percentage missed", mean(bias_percentage[:, REPORTED_DIMENSION_INDEX, -1]), 0)
    )
    yield control(
        at_most("growth with d", mean(bias_percentage[:, -1, -1] - bias_percentage[:, 0, -1]), 0)
    )


def _find_lowest_mean(samples: Array) -> Estimate:
    """Return the mean over the first axis that has the lowest upper confidence limit."""
    estimates = map(mean, samples.reshape(len(samples), -1).T)
    return min(estimates, key=lambda estimate: estimate.check_interval[1])


def report(fits: Fits, exact: ExactValues) -> dict[str, Reported]:
    bias_percentage = compute_bias_percentage(fits, exact)
    return {
        "percentage missed with ten draws": mean(bias_percentage[:, REPORTED_DIMENSION_INDEX, 0]),
        "divergence": float(exact.divergences[REPORTED_DIMENSION_INDEX]),
    }


EXPERIMENT = Experiment(
    id="studies.sampling_bias",
    figure="entropic_in_practice",
    position=202,
    simulate=seeds,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=50,
    quick_repetitions=8,
)
