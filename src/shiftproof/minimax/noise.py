"""noise_k = (residual_k + borrowed * common) / (spare_k + borrowed), for the squared error.

A target's noise is measured on the degrees of freedom that its own fit leaves spare, and drawn
towards the noise of all the targets, the more so the more alike their noises are.
"""

from dataclasses import dataclass

import numpy as np

from shiftproof.losses import Array

# The noise of all the targets counts as at least this many rows in the estimate of each one's.
PRIOR_ROWS = 4


@dataclass(frozen=True)
class Noise:
    """Each target's sum of squares about its own fit, and its spare and borrowed rows together."""

    residual: Array
    rows: Array
    borrowed: float
    common: float

    @classmethod
    def of(cls, apparent: Array, freedom: Array, sizes: Array, fitted: Array) -> "Noise":
        """Estimate from each target's squared error and apparent regret at one model."""
        spare = np.maximum(sizes - freedom, 0.0)
        residual = sizes * np.maximum(fitted - apparent, 0.0)
        guess = sizes @ fitted / sizes.sum()
        common = (residual.sum() + PRIOR_ROWS * guess) / (spare.sum() + PRIOR_ROWS) or 1.0
        borrowed = _borrowed_rows(residual / common, spare)
        return cls(residual, spare + borrowed, borrowed, common)

    def levels(self, prior: Array | float) -> Array:
        """Return each target's noise, if the borrowed rows have the noise `prior`."""
        return (self.residual + self.borrowed * prior) / self.rows

    def pooling(self, sizes: Array) -> Array:
        """Return each target's share of the precision, rows / noise."""
        precision = sizes * (self.common / self.levels(self.common))
        return precision / precision.sum()


def _borrowed_rows(squares: Array, spare: Array) -> float:
    """Return about 2 / var(c), if each sum of squares is its own c times chi-square(spare).

    The variance is DerSimonian and Laird's moment estimate, excess / others.
    """
    scatter = np.sum((squares - spare) ** 2 / np.maximum(spare, 1.0))
    excess = max(scatter - 2 * (np.minimum(spare, 1.0).sum() - 1), 0.0)
    others = spare.sum() - spare @ spare / max(spare.sum(), 1.0)
    return float(max(2 * others / (2 + excess), PRIOR_ROWS))
