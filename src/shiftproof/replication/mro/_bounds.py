"""The paper's deviation terms with explicit constants, each from Bernstein's inequality.

With probability 1 - e^-L, a mean of n terms that have second moment v and lie within b of their
expectation exceeds it by at most sqrt(2 v L / n) + b L / (3 n).
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.replication.mro._sampling import Grid, Sample

# The failure probability of every high-probability bound.
DELTA = 0.05


def get_grid(sample: Sample) -> Grid:
    """Return the function class of `sample`, which must be finite."""
    functions = sample.instance.functions
    if not isinstance(functions, Grid):
        raise TypeError(f"This bound is for a finite class, not for {functions}.")
    return functions


def _compute_union_bound_rate(sample: Sample, n_events: NDArray | float) -> NDArray:
    """L / n, for a union bound over `n_events` events for each target."""
    n_targets = sample.instance.weights.shape[-2]
    return np.log(n_events * n_targets / DELTA) / sample.n


def compute_bernstein_bound(second_moment: ArrayLike, width: ArrayLike, rate: NDArray) -> NDArray:
    """sqrt(2 v rate) + b rate / 3, where rate = L / n."""
    return np.sqrt(2 * rate * second_moment) + rate * width / 3


def compute_risk_deviation(sample: Sample) -> NDArray:
    """Equation 13: sqrt(2 sigma_w^2 L / n) + B_w L / (3 n), with L = ln(2 |F| |W| / delta)."""
    rate = _compute_union_bound_rate(sample, 2 * get_grid(sample).size)[..., None]
    return compute_bernstein_bound(sample.instance.second_moments, sample.instance.bounds, rate)


def compute_slow_bound(sample: Sample) -> NDArray:
    """Theorem 2's bound on the worst regret minus R*. Differences of losses have b = 2 B_w."""
    rate = _compute_union_bound_rate(sample, 2 * get_grid(sample).size)[..., None]
    instance = sample.instance
    return 2 * compute_bernstein_bound(instance.second_moments, 2 * instance.bounds, rate).max(
        axis=-1
    )


def compute_moment_bound(sample: Sample) -> NDArray:
    """Theorem 7's bound on the scaled excess: 2 max_w (2 s_w sqrt(L/n) + 8 B_w L / (3n)) / c_w.

    Lemma 13 introduces s_w^2, the sample's mean of w^2. L = ln(|F|^2 |W| / delta) covers that lemma
    and every ordered pair of functions, since the comparator depends on the random c_w.
    """
    rate = _compute_union_bound_rate(sample, get_grid(sample).size ** 2)[..., None]
    deviation = 2 * np.sqrt(sample.empirical.second_moments * rate)
    deviation += 8 * sample.instance.bounds * rate / 3
    return 2 * (deviation / sample.compute_scales("moment SMRO")).max(axis=-1)


def compute_covering_rate(sample: Sample) -> NDArray:
    """L / n for F = [0, 1] and y in [0, 1]: L = ln(2 N |W| / delta), with a cover of N = 6n."""
    return _compute_union_bound_rate(sample, 12.0 * sample.n)


def compute_fast_bound(minimax_regret: NDArray, rate: NDArray) -> NDArray:
    """Return sqrt(32 u R*) + 22 u, the bound on the excess regret.

    R* is `minimax_regret`, and u is `rate`: B L / n in Theorem 4 and L / n in Theorem 8.
    """
    return np.sqrt(32 * rate * minimax_regret) + 22 * rate
