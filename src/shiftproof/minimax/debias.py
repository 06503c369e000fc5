"""Debiased baselines: b_k = plugin_k + (1 - h_k) (R_k - P - plugin_k), at a pilot fit.

The pilot is the pooled fit, drawn towards each target by the probability that it is an outlier, and
P is the pooled regret that this costs. With every h_k = 0 the targets tie at the pilot, which is
then the minimax fit, and with every h_k = 1 the baselines are the paper's.

A target's apparent regret exceeds its true one, D, by v = noise * freedom / rows. A share t of the
way to its own fit, its regret is (1 - t)^2 D + t^2 v, which is least at t = D / (D + v). Minimax
regret goes to t = h / 2, so h = 2 D / (D + v), up to 1. A certain outlier has h = 1.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from shiftproof.linalg.matrices import Matrix
from shiftproof.losses import Array
from shiftproof.minimax import optimism
from shiftproof.minimax.baselines import Baselines
from shiftproof.minimax.evidence import Census, shares_of_rows, weigh_log_loss, weigh_squares
from shiftproof.minimax.noise import Noise
from shiftproof.minimax.risks import LinearRisks
from shiftproof.minimax.targets import GroupTargets, Targets
from shiftproof.optimize.newton import minimise_newton
from shiftproof.optimize.result import StoppingCriterion

# Fitted like the constants of `evidence`: an outlier's weight in the pilot, where the pooled sample
# weighs 1, and the log odds at which it is half certain.
OUTLIER_WEIGHT, CERTAIN = 0.7, 7.5
ONE_STEP = StoppingCriterion(max_iter=1)


def debiased(
    risks: LinearRisks, start: Array, least: Baselines, X: Matrix, y: NDArray, sample: Targets
) -> Array:
    """Correct the plug-in baselines. The `risks` may be a factor of the rows X, y and `sample`."""
    plugin = least.values
    if len(sample) == 1:
        return plugin
    masses, sizes, copies = _count(sample)
    is_squares = risks.loss.is_quadratic
    mixture = shares_of_rows(sizes, copies) / masses
    pooled = risks.mix_risks(mixture)
    theta = minimise_newton(
        pooled, start, StoppingCriterion(1e-6, 100, atol=1e-12 * (not is_squares))
    ).point
    ridge = pooled.compute_ridge_diagonal(theta) / mixture.sum()
    gains, freedom = optimism.newton_gains(risks, theta, ridge, least.interpolated)
    freedom = np.maximum(np.minimum(freedom, sizes), 1.0)
    census = Census(freedom, sizes, copies)

    def measure(theta: Array) -> tuple[Array, Array, Array]:
        """Return each target's risk and, for a unit of mass, its apparent regret and its loss."""
        values = risks.evaluate_risks(theta.ravel())[0]
        losses = values - np.vdot(ridge, theta**2) / 2
        return values, np.maximum(values - plugin, 0.0) / masses, np.maximum(losses, 0.0) / masses

    at_pooled, apparent, fitted = measure(theta)
    if is_squares:
        # A large noisy target moves the plain pooled fit, which makes the quiet ones look unusual.
        pooling = Noise.of(apparent, freedom, sizes, fitted).pooling(sizes / copies)
        theta = minimise_newton(risks.mix_risks(pooling / masses), theta, ONE_STEP).point
        at_pooled, apparent, fitted = measure(theta)
        scaled = sample.mix_weights(mixture / (fitted + (1e-9 * fitted.max() or 1.0)))
        dispersion = optimism.dispersion(pooled, theta, X, y, sample.mix_weights(mixture), scaled)
        level = optimism.level_gains(risks, theta, masses)
        verdict = weigh_squares(apparent, level, census, fitted, dispersion)
    else:
        # Near-separation flatters the log loss, so only the gain of one Newton step is evidence.
        credible = np.minimum(apparent, gains / masses)
        level = optimism.level_gains(risks, theta, masses)
        verdict = weigh_log_loss(credible, level, census, optimism.free_scores(theta))

    # Doubtful outliers compete for one place, and certain ones do not.
    certain = expit(verdict.outlier_log_odds - CERTAIN)
    rivals = np.append(verdict.outlier_log_odds - np.log(copies), 0.0)
    outlier = np.maximum(softmax(rivals)[:-1], certain / copies)
    # Fewer rows than columns pull the harder in the few directions that they span.
    pull = OUTLIER_WEIGHT * outlier * np.sqrt(np.minimum(sizes / freedom.max(), 1.0))
    pilot = minimise_newton(risks.mix_risks((verdict.pooling + pull) / masses), theta, ONE_STEP)
    at_pilot = risks.evaluate_risks(pilot.point.ravel())[0]
    price = max(float(verdict.pooling @ ((at_pilot - at_pooled) / masses)), 0.0)
    flattery = np.maximum(at_pilot - price * masses - plugin, 0.0)
    return plugin + (1 - verdict.kept_share) * (1 - certain) * flattery


def _count(sample: Targets) -> tuple[Array, Array, Array]:
    """Return each target's total weight, its effective rows, and its summed cosines with all."""
    masses, sizes = sample.masses, sample.effective_sizes
    # Groups share no rows, and checking that would cost two more passes over them.
    copies = np.ones(len(sample))
    if not isinstance(sample, GroupTargets):
        norms = masses / np.sqrt(sizes)
        copies = sample.compute_means(sample.mix_weights(1 / norms)) / norms
    return masses, sizes, copies
