"""The proximal point of the negated logistic loss, by a monotone scalar Newton iteration.

The problem is to maximise ln(1 + exp(-u)) - (u - distance - gain)^2 / (4 gain) over the margin u.
So 2 gain is the proximal parameter, and distance + gain is the margin before the proximal step. The
stationary points solve u = distance + gain tanh(u / 2), and for distance >= 0 the largest one is
the global maximiser. The exact and the entropic Wasserstein duals both contain this problem.

References
----------
N. Parikh and S. Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
"""

import numpy as np

from shiftproof.losses import Array

# At gain = 2 and distance = 0 the root is triple: each step shrinks the error only by 2/3, and the
# derivative vanishes.
MAX_PROXIMAL_ITER, MIN_DERIVATIVE = 100, 1e-12


def solve_logistic_proximal(distances: Array, gain: float, atol: float) -> Array:
    """Return the largest u with u = distance + gain tanh(u / 2), for each distance >= 0.

    The difference of the two sides is convex for u >= 0, so Newton's method converges monotonically
    from any point above the root. It stops after a step of at most `atol`.
    """
    roots = distances + gain * np.tanh((distances + gain) / 2)
    for _ in range(MAX_PROXIMAL_ITER):
        tanh = np.tanh(roots / 2)
        residual = np.maximum(roots - distances - gain * tanh, 0.0)
        step = residual / np.maximum(1 - gain / 2 * (1 - tanh * tanh), MIN_DERIVATIVE)
        roots = np.maximum(roots - step, 0.0)
        if step.max() <= atol:
            break
    return roots
