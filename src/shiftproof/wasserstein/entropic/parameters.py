"""The parameters of an entropic Wasserstein ball, with defaults that keep its constraint active.

The worst-case coupling of rows x and transported rows x' maximises E loss - epsilon KL, subject to
E |x' - x|^2 + delta KL <= radius^2. E |x' - x|^2 is the transport cost, and KL is the divergence
from the reference coupling, which adds N(0, sigma/2 I) to each row.

For d features, the default sigma = 2 radius^2 / d gives the reference coupling a transport cost of
exactly radius^2. Exponential tilting by a convex loss can only increase that cost, so for every
epsilon the constraint is active, unless the loss is constant on the reference's support (as for
coef = 0, or numerically for a hinge loss of zero). At this sigma every delta is feasible.

The default epsilon = 0.1 radius g / d leaves about nine tenths of the transport cost for
displacement along the loss's gradient in x, whose norm is g. The solvers estimate g from a ridge
regression with the penalty radius^2. An unpenalised fit would give zero for separable classes or a
perfect fit, and an arbitrarily large value for a column of small scale.
"""

from dataclasses import dataclass

from shiftproof.wasserstein.entropic.ball import EntropicBall

# About this fraction of the transport cost is Gaussian noise at the default epsilon.
NOISE_FRACTION = 0.1
# Keeps the default epsilon positive where g = 0. It is relative to `constant_risk`.
MIN_RELATIVE_EPSILON = 1e-12


@dataclass(frozen=True)
class EntropicParameters:
    """The parameters as the user gives them. None selects the default."""

    radius: float
    epsilon: float | None = None
    delta: float = 0.0
    sigma: float | None = None

    def build_ball(
        self, n_features: int, gradient_norm: float = 0.0, constant_risk: float = 0.0
    ) -> EntropicBall:
        """Return the ball with its defaults resolved; raise a ValueError if it is infeasible.

        `gradient_norm` is g, and `constant_risk` is the mean loss of the best intercept-only model.
        """
        epsilon, sigma = self.epsilon, self.sigma
        if epsilon is None:
            min_epsilon = MIN_RELATIVE_EPSILON * (constant_risk or 1.0) if self.radius else 0.0
            epsilon = max(NOISE_FRACTION * self.radius * gradient_norm, min_epsilon) / n_features
        if sigma is None:
            sigma = 2 * self.radius**2 / n_features
        ball = EntropicBall(self.radius, float(epsilon), self.delta, float(sigma), n_features)
        if self.sigma is not None:
            ball.check_feasible()
        return ball
