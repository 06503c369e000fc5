"""What the targets' apparent regrets T say about their true regrets D.

T exceeds D by v on average, and T / (D + v) is taken to be F(freedom, spare). Two explanations
compete with D = 0: all the targets have one typical D, or a single target is an outlier. An outlier
may differ in every direction, or in its level alone, which far fewer rows can show.

The constants trade the gain where targets agree against the loss where one small target differs.
They were fitted to the aims of `replication.studies.debiased`, which checks them on other samples.
Its groups share one level, so the two constants for levels are chosen rather than fitted.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from shiftproof.losses import Array
from shiftproof.minimax.noise import PRIOR_ROWS, Noise

# The log-likelihood ratio at which a typical regret is half believed.
TYPICAL_THRESHOLD = 4.0
POOLING_STEPS = 20
# An outlier has D >= v (1 + OUTLIER_MARGIN / freedom): from about there the plug-in fit is right.
OUTLIER_MARGIN = 3.0
# The prior odds of an outlier. The log loss can afford more, as its plug-in fit is the noisier, and
# so can a least-squares target with few rows to spare.
SQUARES_ODDS, LOG_LOSS_ODDS, FEW_SPARE_ROWS = 0.25, 0.4, 5.0
# The targets share those odds by this power of their load, freedom / rows. A large target can show
# that it differs, while a small one needs the benefit of the doubt.
LOAD_POWER = 3.5
# The prior odds of an outlier in level, which the targets share in proportion to 1 / rows.
LEVEL_ODDS = 0.05
# The spread of the levels is estimated as if this many more targets differed by chance alone.
PRIOR_TARGETS = 4
# The log loss has no noise level to estimate: it is 1/2, as if from this many rows.
KNOWN_NOISE = 1e6


class Census(NamedTuple):
    """Each target's degrees of freedom and effective rows, and how many targets share them."""

    freedom: Array
    sizes: Array
    copies: Array

    def prior(self, odds: Array | float, shares: Array) -> Array:
        """Share out the odds, such that a target's copies take none from it."""
        return np.log(odds * shares / np.sum(shares / self.copies))


def shares_of_rows(sizes: Array, copies: Array) -> Array:
    """Return each target's weight in the plain pooled fit, where shared rows count once."""
    return sizes / copies / np.sum(sizes / copies)


class Verdict(NamedTuple):
    """Each target's h from the typical regret, its odds, and its weight if the targets agree."""

    kept_share: Array
    outlier_log_odds: Array
    pooling: Array


def weigh_log_loss(apparent: Array, level: Array, census: Census, n_intercepts: int) -> Verdict:
    """v = freedom / (2 rows), by Wilks's theorem."""
    freedom, sizes, copies = census
    loads = freedom / sizes
    evidence = Evidence.of(apparent, loads / 2, freedom, KNOWN_NOISE)
    log_odds = np.maximum(
        evidence.outlier_log_ratio() + census.prior(LOG_LOSS_ODDS, loads**LOAD_POWER),
        _level_log_odds(level, 0.5, KNOWN_NOISE, census, n_intercepts),
    )
    return Verdict(evidence.kept_share(), log_odds, shares_of_rows(sizes, copies))


def weigh_squares(
    apparent: Array, level: Array, census: Census, fitted: Array, dispersion: float
) -> Verdict:
    """v = noise * dispersion * freedom / rows, where `fitted` is each target's squared error."""
    freedom, sizes, copies = census
    loads, noise = freedom / sizes, Noise.of(apparent, freedom, sizes, fitted)
    # Borrowing must not drown the regret of an outlier that is far quieter than the others.
    quiet = np.minimum(noise.common, fitted)
    shared, own = (
        Evidence.of(apparent, noise.levels(prior) * dispersion * loads, freedom, noise.rows)
        for prior in (noise.common, quiet)
    )
    # Student's test of the level spends one row, so it works with fewer rows than columns too.
    spare = sizes - 1 + PRIOR_ROWS
    scatter = (sizes * np.maximum(fitted - level, 0.0) + PRIOR_ROWS * quiet) / spare
    odds = SQUARES_ODDS * np.exp(FEW_SPARE_ROWS * loads**2 * (1 - loads))
    log_odds = np.maximum(
        own.outlier_log_ratio() + census.prior(odds, loads**LOAD_POWER),
        _level_log_odds(level, scatter, spare, census, 1),
    )
    return Verdict(shared.kept_share(), log_odds, noise.pooling(sizes / copies))


def _level_log_odds(
    level: Array, noise: Array | float, spare: Array | float, census: Census, n_intercepts: int
) -> Array:
    """`level` is the part of T that the intercepts alone gain."""
    freedom = np.full(len(level), float(n_intercepts))
    evidence = Evidence.of(level, noise * freedom / census.sizes, freedom, spare)
    # Where many levels differ, as among schools, an outlier must stand out from their spread too.
    others = np.sort(evidence.apparent / evidence.chance)[:-1]
    spread = max((others.sum() + PRIOR_TARGETS) / (len(others) + PRIOR_TARGETS), 1.0)
    evidence = replace(evidence, chance=spread * evidence.chance)
    return evidence.outlier_log_ratio() + census.prior(LEVEL_ODDS, 1 / census.sizes)


@dataclass(frozen=True)
class Evidence:
    """Each target's T and v, and the degrees of freedom of its fit and of its noise level."""

    apparent: Array
    chance: Array
    freedom: Array
    spare: Array | float

    @classmethod
    def of(cls, apparent: Array, chance: Array, freedom: Array, spare: Array | float) -> "Evidence":
        """Change to units in which no square overflows, and no v is zero."""
        unit = max(apparent.max(), chance.max()) or 1.0
        return cls(apparent / unit, np.maximum(chance / unit, 1e-30), freedom, spare)

    def kept_share(self) -> Array:
        """Return min(2 D / (D + v), 1) for the likeliest common D, times the belief in that D.

        Targets that overlap count as independent, which errs towards the plug-in fit.
        """
        excess = self.apparent - self.chance
        typical = max(excess.max(), 0.0)
        # Fisher scoring, from above.
        for _ in range(POOLING_STEPS):
            precision = self.freedom / (typical + self.chance) ** 2
            typical = max(precision @ excess / precision.sum(), 0.0)
        belief = expit(self._log_ratio(typical + self.chance).sum() - TYPICAL_THRESHOLD)
        return belief * np.minimum(2 * typical / (typical + self.chance), 1.0)

    def outlier_log_ratio(self) -> Array:
        """Return each log-likelihood ratio of an outlier's likeliest D against D = 0."""
        least = self.chance * (2 + OUTLIER_MARGIN / self.freedom)
        return self._log_ratio(np.maximum(self.apparent, least))

    def _log_ratio(self, mean: Array) -> Array:
        """Return the log-likelihood ratio of D + v = mean against D = 0."""
        scaled = self.freedom / self.spare * self.apparent
        misfit = np.log1p(scaled / self.chance) - np.log1p(scaled / mean)
        return (
            (self.freedom + self.spare) * misfit - self.freedom * np.log(mean / self.chance)
        ) / 2
