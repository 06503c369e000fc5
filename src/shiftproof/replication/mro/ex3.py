"""Example 3, offline bandits: one reward model for a class of policies, with w = pi / mu.

Two corrections: the logging policy mu must cover every action of pi, and the value estimate is
the mean (1/n) sum_i sum_a pi(a | x_i) model(x_i, a), where the paper prints the sum. If the class
of models is linear and contains the constants, the fit for pi has mean residual 0 under pi, so

    |V_model(pi) - V(pi)| <= sqrt(Regret_w(model)).
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, close, control, exactly
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro import _rate_checks
from shiftproof.replication.mro._sampling import EuclideanBall, Instance, Sample
from shiftproof.replication.statistics import mean, ratio

CONTEXTS = np.linspace(-1, 1, 8)
# Each action's reward has a different slope in x, and the model has one slope for all three.
REWARDS = 0.5 + np.outer(CONTEXTS, [0.3, 0, -0.3])
# The logging policy selects each context's best action 8 times in 10, and each other once.
LOGGED_TENTHS = 1 + 7 * (REWARDS.max(axis=1, keepdims=True) == REWARDS)
# A policy selects one action where x < 0 and one where x > 0; the axes are (policy, x, action).
ACTION_PAIRS = list(product(range(3), repeat=2))
POLICIES = np.eye(3, dtype=int)[np.repeat(ACTION_PAIRS, len(CONTEXTS) // 2, axis=1)]
RADIUS = 4
SAMPLE_SIZES = np.append(4 ** np.arange(3, 6), _rate_checks.SAMPLE_SIZES)
ASYMPTOTIC = slice(-len(_rate_checks.SAMPLE_SIZES), None)


class Fits(NamedTuple):
    """The axes are (repetition, n), and then the policy for `errors`."""

    errors: dict[str, NDArray]
    printed_errors: NDArray
    excess_regrets: dict[str, NDArray]
    bound_excess: NDArray
    unweighted_bound_excess: NDArray


def make_instance(rewards: NDArray, logging: NDArray, policies: NDArray) -> Instance:
    """Atoms (x, a, r), with r ~ Ber(rewards[x, a]), and the model offset[a] + slope x."""
    context, action, reward = np.indices((*rewards.shape, 2)).reshape(3, -1)
    likelihood = np.where(reward, rewards[context, action], 1 - rewards[context, action])
    return Instance(
        logging[context, action] * likelihood / len(CONTEXTS),
        np.column_stack([np.eye(3)[action], CONTEXTS[context]]),
        reward.astype(float),
        policies[:, context, action] / logging[context, action],
        EuclideanBall(RADIUS),
    )


BANDIT = make_instance(REWARDS, LOGGED_TENTHS / 10, POLICIES)
UNIFORM = np.full(len(CONTEXTS), 1 / len(CONTEXTS))


def predict_rewards(models: NDArray) -> NDArray:
    """Each model's table of rewards, with the last axes (x, action)."""
    return models[..., None, :-1] + models[..., -1, None, None] * CONTEXTS[:, None]


def compute_policy_values(
    tables: NDArray, contexts: NDArray = UNIFORM, policies: NDArray = POLICIES
) -> NDArray:
    """sum_x contexts[x] sum_a pi(a | x) tables[pi, x, a]; one table may serve every policy."""
    return np.vecdot((policies * tables).sum(axis=-1), contexts[..., None, :])


def compute_min_mean_weight(tenths: NDArray) -> Fraction:
    """min over the policies of E pi / mu, exactly: the sum runs over the support of mu."""
    return Fraction(int((POLICIES * (tenths > 0)).sum(axis=(1, 2)).min()), len(CONTEXTS))


def population() -> dict[str, float]:
    """Limits of the worst value error, if the logging policy ignores the context."""
    uniform_logging = make_instance(REWARDS, np.full(REWARDS.shape, 1 / 3), POLICIES)
    exact = Sample(uniform_logging, np.array(1), uniform_logging.mass)
    true_values = compute_policy_values(REWARDS)
    limits = {
        f"blind {method}": abs(
            compute_policy_values(predict_rewards(exact.fit(method))) - true_values
        ).max()
        for method in ("ERM", "MRO")
    }
    # Every model in the class gives a policy and its reflection in x the same value.
    best, reflected = (true_values[ACTION_PAIRS.index(pair)] for pair in ((2, 0), (0, 2)))
    return {**limits, "floor": (best - reflected) / 2}


def simulate(draw: Draw) -> Sample:
    return BANDIT.sample(draw, SAMPLE_SIZES)


def fit(sample: Sample) -> Fits:
    models = {method: sample.fit(method) for method in ("ERM", "DRO", "MRO")}
    tables = {method: predict_rewards(model)[..., None, :, :] for method, model in models.items()}
    tables["per policy"] = predict_rewards(sample.empirical.quadratics.find_minimisers(RADIUS))
    counts = sample.counts.reshape(*sample.counts.shape[:-1], len(CONTEXTS), -1)
    context_counts = counts.sum(axis=-1)
    sums = {name: compute_policy_values(table, context_counts) for name, table in tables.items()}
    true_values = compute_policy_values(REWARDS)
    regrets = {method: BANDIT.compute_regrets(model) for method, model in models.items()}
    squared_bias = {
        method: (compute_policy_values(tables[method]) - true_values) ** 2 for method in models
    }
    logged_error = compute_policy_values(
        (tables["ERM"] - REWARDS) ** 2, policies=LOGGED_TENTHS[None] / 10
    )
    return Fits(
        {name: abs(total / SAMPLE_SIZES[:, None] - true_values) for name, total in sums.items()},
        abs(sums["per policy"] - true_values).max(axis=-1),
        {method: regret.max(axis=-1) - BANDIT.mro.objective for method, regret in regrets.items()},
        np.max([squared_bias[method] - regrets[method] for method in models], axis=(0, -1)),
        (squared_bias["ERM"] - logged_error).max(axis=-1),
    )


def check(fits: Fits, population: dict[str, float]) -> Iterator[Check]:
    def check_slow_rate(name: str, samples: NDArray) -> Check:
        return _rate_checks.check_rate_in_n(name, samples[:, ASYMPTOTIC], -0.5, BANDIT.bounds.max())

    worst_errors = {name: errors.max(axis=-1) for name, errors in fits.errors.items()}
    yield check_slow_rate("slope of the value error in n", worst_errors["per policy"])
    yield control(check_slow_rate("slope as printed", fits.printed_errors))
    yield exactly("mean weight", compute_min_mean_weight(LOGGED_TENTHS), 1)
    greedy = 10 * (LOGGED_TENTHS > 1)
    yield control(exactly("mean weight without overlap", compute_min_mean_weight(greedy), 1))
    yield at_most("squared value error less regret", fits.bound_excess.max(), 1e-12)
    unweighted = mean(fits.unweighted_bound_excess[:, -1])
    yield control(at_most("the same without weights", unweighted, 1e-12))
    yield check_slow_rate("slope of the excess regret", fits.excess_regrets["MRO"])
    yield control(check_slow_rate("slope of the unweighted fit", fits.excess_regrets["ERM"]))
    gain = ratio(worst_errors["MRO"][:, -1], worst_errors["ERM"][:, -1])
    yield control(at_least("value error, MRO over unweighted", gain, 1))
    yield close(
        "unweighted equals MRO if blind", population["blind ERM"], population["blind MRO"], 1e-6
    )


def report(fits: Fits, population: dict[str, float]) -> dict[str, Reported]:
    worst_errors = {name: errors[:, -1].max(axis=-1) for name, errors in fits.errors.items()}
    means = {f"worst error of {name}": mean(errors) for name, errors in worst_errors.items()}
    return {**means, **population}


EXPERIMENT = Claim(
    id="mro.ex3",
    source="Example 3",
    verdict="corrected",
    figure="weight_families",
    position=4,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=40,
)
