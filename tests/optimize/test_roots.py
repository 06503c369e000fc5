import math

import pytest

from shiftproof.optimize.roots import find_positive_root


@pytest.mark.parametrize("expected", [1e-40, 0.3, 1.0, 7.0, 1e40])
def test_find_positive_root_of_logarithm_returns_root_at_any_scale(expected):
    root = find_positive_root(lambda x: math.log(x / expected), guess=1.0)
    assert root.is_bracketed
    assert root.x == pytest.approx(expected, rel=1e-12, abs=0)


def test_find_positive_root_of_step_function_returns_discontinuity_without_repeated_points():
    points = []

    def evaluate_step(x):
        points.append(x)
        return -1.0 if x < 3 else 1.0

    root = find_positive_root(evaluate_step, guess=100.0, rtol=1e-10)
    assert root.x == pytest.approx(3, rel=1e-9)
    assert root.n_evaluations == len(points) == len(set(points))


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (-1.0, {"upper": 5.0}, 5.0),
        (-1.0, {"upper": 0.5}, 0.5),
        (-1.0, {"max_log_ratio": 3.0}, math.exp(3)),
        (1.0, {"max_log_ratio": 3.0}, math.exp(-3)),
    ],
)
def test_find_positive_root_without_sign_change_returns_end_of_range(value, options, expected):
    root = find_positive_root(lambda x: value, guess=1.0, **options)
    assert (root.x, root.is_bracketed) == (expected, False)
