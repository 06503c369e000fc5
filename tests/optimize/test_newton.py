import numpy as np
from numpy.testing import assert_allclose

from shiftproof.optimize.newton import minimise_newton
from shiftproof.optimize.result import StoppingCriterion

STOPPING = StoppingCriterion(tol=1e-10)


def evaluate_hyperbola(point):
    """sqrt(1 + x^2), on which full Newton steps diverge from |x| > 1."""
    value = np.hypot(1, point[0])
    return value, lambda: (point / value, np.array([[value**-3]]))


def test_minimise_newton_converges_where_full_steps_diverge():
    result = minimise_newton(evaluate_hyperbola, np.array([30.0]), STOPPING)
    assert result.converged
    assert abs(result.point[0]) < 1e-9


def test_minimise_newton_at_iteration_limit_reports_no_convergence():
    assert not minimise_newton(
        evaluate_hyperbola, np.array([30.0]), StoppingCriterion(max_iter=1)
    ).converged


def test_minimise_newton_on_log_barrier_converges_within_domain():
    def evaluate_barrier(point):
        value = point[0] - np.log(point[0]) if point[0] > 0 else np.inf
        return value, lambda: (1 - 1 / point, np.diag(point**-2))

    assert_allclose(minimise_newton(evaluate_barrier, np.array([50.0]), STOPPING).point, 1)


def test_minimise_newton_with_overestimated_curvature_extends_step():
    def evaluate_quadratic(point):
        return 1 + point[0] ** 2 / 2, lambda: (point, np.array([[1e3]]))

    # Steps of length one would shrink the point by only 0.1% each.
    result = minimise_newton(evaluate_quadratic, np.array([1.0]), StoppingCriterion(max_iter=2))
    assert abs(result.point[0]) < 0.01
