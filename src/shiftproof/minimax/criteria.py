"""Three minimax criteria as one problem: minimise max_k (R_k - b_k) / c_k.

R_k is the risk on target distribution k. Distributionally robust optimisation (DRO) has b = 0 and c
= 1. Minimax regret optimisation (MRO) subtracts each target's baseline b_k, and scaled MRO (SMRO)
also divides by a scale c_k.

References
----------
A. Agarwal and T. Zhang (2022). Minimax regret optimization for robust machine learning under
distribution shift. Conference on Learning Theory.
"""

import numpy as np
from numpy.typing import ArrayLike

from shiftproof.losses import Array

CRITERIA = ("mro", "smro", "dro")


def compute_offsets_and_scales(
    criterion: str, baselines: Array, scales: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Return b and c: DRO ignores the baselines, and only SMRO uses the scales."""
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {CRITERIA}; got {criterion!r}.")
    offsets = np.zeros_like(baselines) if criterion == "dro" else baselines
    if criterion != "smro":
        return offsets, np.ones_like(offsets)
    scales = np.asarray(scales, dtype=np.float64)
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise ValueError("SMRO needs a positive, finite scale for every target.")
    return offsets, np.ones_like(offsets) * scales


def compute_moment_scale(second_moment: ArrayLike, bound: ArrayLike, n: ArrayLike) -> Array:
    """Return sqrt(second_moment) + bound / sqrt(n), the scale of Agarwal and Zhang's Theorem 7.

    `second_moment` and `bound` are the mean square and the maximum of a target's importance
    weights, and `n` is the sample size. The scale of their Theorem 8 is `bound` itself.
    """
    return np.sqrt(second_moment) + np.divide(bound, np.sqrt(n))
