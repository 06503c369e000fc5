"""`worst_case_expectation` on wide and unbounded boxes, against closed forms.

The dual stops at a relative gap of 1e-10 and the quadrature at 1e-8 of the range of f, so exact
values are compared to 1e-8 and entropic ones to 1e-7, relative to the increase over E_P f.
"""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from shiftproof import worst_case_expectation

pytestmark = pytest.mark.filterwarnings("error")

WIDTHS = [1e2, 1e4, 1e9, 1e50, 1e300, np.inf]
REAL_SPACE = (-np.inf, np.inf)
DIRECTIONS = {1: np.ones(1), 2: np.array([0.6, -0.8]), 3: np.array([2.0, -3.0, 6.0]) / 7}


def assert_value(result, expected, tolerance):
    assert result.value == pytest.approx(expected, rel=0, abs=tolerance)
    assert result.converged


def compute_gaussian_value(radius, dimension, epsilon, delta, sigma, slope=1, curvature=0):
    """The entropic value of slope * x_1 + curvature * |x|^2 at order 2, for a point at 0."""

    def compute_dual(multiplier):
        tau = epsilon + multiplier * delta
        precision = multiplier + tau / sigma - curvature
        log_ratio = np.log1p((multiplier - curvature) * sigma / tau)
        return multiplier * radius**2 + slope**2 / (4 * precision) - dimension * tau / 2 * log_ratio

    pole = max((curvature - epsilon / sigma) / (1 + delta / sigma), 0)
    return minimize_scalar(
        lambda t: compute_dual(pole + np.exp(t)), bounds=(-25, 25), options={"xatol": 1e-11}
    ).fun


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    ("f", "order", "expected"),
    [
        (lambda x: x, 1, 10),
        (lambda x: x, 2, 10),
        (lambda x: -x, 3.5, 10),
        (lambda x: x**2, 2, 100),
        (lambda x: (x + 30) ** 2, 2, 1600),
        (lambda x: -((x - 25) ** 2), 2, -225),
        (lambda x: np.maximum(x - 20, 0), 2, 10**2 / (4 * 20)),
        (lambda x: np.maximum(3 * (x - 2), 2 - x) - (2 - x), 2, 4 * 8),
        (lambda x: x >= 40, 1, 1 / 4),
        (lambda x: abs(x + 45) <= 5, 2, 1 / 16),
    ],
    ids=[
        "linear-1", "linear-2", "linear-3.5", "square", "shifted-square", "concave", "hinge",
        "near-hinge", "step", "interval",
    ],
)  # fmt: skip
def test_exact_value_at_any_width_matches_closed_form(f, order, expected, width):
    result = worst_case_expectation(f, [0], 10, order=order, support=(-width, width))
    assert_value(result, expected, 1e-8 * abs(expected))
    assert result.weights @ f(result.atoms) == pytest.approx(expected, rel=1e-8)
    assert result.weights @ abs(result.atoms) ** order <= 10**order * (1 + 1e-12)


@pytest.mark.parametrize("high", [200, *WIDTHS[1:]])
def test_exact_linear_value_on_a_half_line_is_mean_plus_radius(high):
    result = worst_case_expectation(lambda x: x, [100.0], 10, order=2, support=(0, high))
    assert_value(result, 110, 1e-7)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("width", [1e9, np.inf])
@pytest.mark.parametrize(
    ("profile", "order", "expected"),
    [
        (lambda t: t, 1, 2),
        (lambda t: t, 2, 2),
        (lambda t: np.maximum(t - 5, 0), 1, 2),
        (lambda t: np.maximum(t - 5, 0), 2, 1 / 5),
        (lambda t: t > 1000, 2, 4e-6),
    ],
    ids=["linear-1", "linear-2", "hinge-1", "hinge-2", "step"],
)
def test_exact_oblique_function_matches_closed_form(profile, order, expected, width, dimension):
    result = worst_case_expectation(
        lambda x: profile(x @ DIRECTIONS[dimension]), np.zeros((1, dimension)), 2,
        order=order, support=(-width, width),
    )  # fmt: skip
    # At order 1 the hinge's value on a finite box is lower by at most 2 * 5 / width.
    assert_value(result, expected, 1e-8 * expected + 10 / width * (order == 1))


@pytest.mark.parametrize("width", [1e9, np.inf])
def test_exact_box_wide_in_one_coordinate_saturates_the_other(width):
    result = worst_case_expectation(
        lambda x: x.sum(axis=1), [[0, 0]], 5, order=2, support=([-1, -width], [3, width])
    )
    assert_value(result, 3 + 4, 1e-7)


@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize(("point", "radius"), [(1e8, 1), (0, 1e-12), (0, 1e-40), (0, 1e30)])
def test_value_is_equivariant_under_shift_and_scale(point, radius, epsilon):
    result = worst_case_expectation(
        lambda x: (x - point) / radius, [point], radius,
        order=2, support=REAL_SPACE, epsilon=epsilon,
    )  # fmt: skip
    assert_value(result, compute_gaussian_value(1, 1, epsilon, 0, 2) if epsilon else 1, 1e-7)


def test_exact_narrow_feature_near_each_distant_point_is_found():
    points = np.array([0, 1e6, 3e7])
    result = worst_case_expectation(
        lambda x: abs(x[:, None] - points - 5).min(axis=1) <= 1, points, 1,
        order=2, support=REAL_SPACE,
    )  # fmt: skip
    assert_value(result, 1 / 16, 1e-8)


@pytest.mark.parametrize(
    ("f", "order", "high", "expected"),
    [
        (lambda x: np.hypot(1, x), 1, np.inf, 1 + 2),
        (lambda x: np.maximum(x - 1e6, 0), 1, np.inf, 2),
        (lambda x: np.maximum(x - 1e6, 0) ** 2, 2, np.inf, 4),
        (lambda x: np.maximum(x - 1e12, 0), 2, np.inf, 1e-12),
        (lambda x: x**3, 2, 1e50, 4e50),
    ],
)
def test_exact_supremum_with_vanishing_distant_mass_matches_closed_form(f, order, high, expected):
    result = worst_case_expectation(f, [0], 2, order=order, support=(0, high))
    assert_value(result, expected, 1e-8 * expected)


@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize(
    ("f", "order"),
    [
        (np.square, 1),
        (np.exp, 2),
        (lambda x: -(x**3), 2),
        (lambda x: 1e-30 * abs(x) ** 2.01, 2),
        (lambda x: x * np.log1p(abs(x)), 1),
    ],
)
def test_function_growing_faster_than_cost_raises(f, order, epsilon):
    with pytest.raises(ValueError, match="infinite: f grows faster than the cost"):
        worst_case_expectation(f, [1], 0.5, order=order, support=REAL_SPACE, epsilon=epsilon)


def test_overflowing_value_on_finite_box_raises():
    with pytest.raises(ValueError, match="out of floating-point range"):
        worst_case_expectation(np.exp, [1], 0.5, order=2, support=(0, 1e9))


def test_nan_without_overflow_on_wide_box_raises():
    with pytest.raises(ValueError, match="f is NaN or infinite at"):
        worst_case_expectation(np.sqrt, [100], 1, order=2, support=REAL_SPACE)


@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize(
    "f",
    [lambda x: np.log(1 + np.exp(x)), lambda x: np.exp(x) / (1 + np.exp(x)), lambda x: -np.exp(x)],
    ids=["inf", "nan", "minus-inf"],
)
def test_distant_overflow_gives_the_value_on_a_moderate_box(f, epsilon):
    options = {"order": 2, "epsilon": epsilon}
    expected = worst_case_expectation(f, [0, 1], 0.5, support=(-15, 15), **options).value
    result = worst_case_expectation(f, [0, 1], 0.5, support=REAL_SPACE, **options)
    assert_value(result, expected, 1e-7)


@pytest.mark.parametrize(
    ("f", "point", "order", "expected"),
    [(lambda x: np.log(1 + np.exp(x)), 0, 1, np.log(2) + 1), (lambda x: x - 1e17, 1e17, 2, 1)],
    ids=["overflow-before-supremum", "radius-below-float-spacing"],
)
def test_unresolvable_problem_warns_and_error_covers_the_deviation(f, point, order, expected):
    with pytest.warns(RuntimeWarning, match="may be off by"):
        result = worst_case_expectation(f, [point], 1, order=order, support=REAL_SPACE)
    assert abs(result.value - expected) <= result.error


@pytest.mark.parametrize(
    ("dimension", "width", "epsilon", "delta", "sigma", "curvature"),
    [
        *[(1, width, 0.5, 0, 2, 0) for width in WIDTHS],
        (1, np.inf, 1e-8, 0, 2, 0),
        (1, np.inf, 0, 0.1, 2, 0),
        (1, np.inf, 0.1, 0, 1e20, 0),
        (1, np.inf, 1e-9, 0, 1e-8, 0),
        (1, np.inf, 0.1, 0, 2, 3),
        (2, 1e9, 0.1, 0.01, 1, 0),
        (2, np.inf, 0.1, 0, 1, 1),
        (3, np.inf, 0.1, 0, 1, 0),
    ],
)
def test_entropic_quadratic_matches_gaussian_value(
    dimension, width, epsilon, delta, sigma, curvature
):
    result = worst_case_expectation(
        lambda x: x @ DIRECTIONS[dimension] + curvature * (x**2).sum(axis=1),
        np.zeros((1, dimension)), 1,
        order=2, support=(-width, width), epsilon=epsilon, delta=delta, sigma=sigma,
    )  # fmt: skip
    expected = compute_gaussian_value(1, dimension, epsilon, delta, sigma, curvature=curvature)
    assert_value(result, expected, 1e-7 * (1 + curvature))


@pytest.mark.parametrize("width", [1e9, np.inf])
@pytest.mark.parametrize("epsilon", [0.1, 1e-4])
def test_entropic_order_1_matches_exponential_value(width, epsilon):
    # The worst case is exponential with mean 2, the radius, and the reference has mean 1/2.
    result = worst_case_expectation(
        lambda x: x, [0], 2, order=1, support=(0, width), epsilon=epsilon, sigma=0.5
    )
    assert_value(result, 2 - epsilon * (4 - 1 - np.log(4)), 1e-7)


@pytest.mark.parametrize(("order", "expected"), [(1, 1), (2, 1 / 4000)])
def test_entropic_distant_hinge_with_small_epsilon_is_near_exact_value(order, expected):
    # A feasible plan attains the exact value with KL of order 1, which costs about epsilon.
    result = worst_case_expectation(
        lambda x: np.maximum(x - 1000, 0), [0], 1, order=order, support=REAL_SPACE, epsilon=1e-9
    )
    assert_value(result, expected, 1e-7)
