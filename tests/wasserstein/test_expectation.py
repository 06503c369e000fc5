import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles.coupling import make_kl_penalty, solve_primal
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from shiftproof import worst_case_expectation
from shiftproof.wasserstein.box import gibbs, quadrature

POINTS_2D = np.array([[0.1, 0.2], [-0.3, 0.4]])


def evaluate_sinusoid(x):
    return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1])


def make_unit_vector(dimension):
    slope = np.arange(1.0, dimension + 1)
    return slope / np.linalg.norm(slope)


def minimise_dual(compute_dual):
    """The minimum of a function that is convex on lambda > 0."""
    return minimize_scalar(
        lambda t: compute_dual(np.exp(t)), bounds=(-25, 8), options={"xatol": 1e-11}
    ).fun


def compute_transport_cost(result, points, order):
    offsets = (result.atoms - points[result.origins]).reshape(len(result.atoms), -1)
    return result.weights @ np.linalg.norm(offsets, axis=1) ** order


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 1.5, 2]),
    st.sampled_from([(0, 0), (0.05, 0), (0, 0.01), (0.1, 0.02)]),
)
def test_finite_support_agrees_with_cvxpy(seed, order, strengths):
    rng, (epsilon, delta) = np.random.default_rng(seed), strengths
    atoms, weights = rng.random((8, 4)), rng.uniform(1, 3, 3)
    costs, mass = np.linalg.norm(atoms[:3, None] - atoms, axis=2) ** order, weights / weights.sum()
    penalty = make_kl_penalty(costs, mass, 0.4)
    expected, _ = solve_primal(
        evaluate_sinusoid(atoms), costs, mass, 0.3**order, penalty, epsilon, delta
    )
    result = worst_case_expectation(
        evaluate_sinusoid, atoms[:3], 0.3, order=order, support=atoms,
        epsilon=epsilon, delta=delta, sigma=0.4, weights=weights,
    )  # fmt: skip
    assert result.value == pytest.approx(expected, abs=1e-6)
    assert compute_transport_cost(result, atoms, order) <= 0.3**order + 1e-12
    np.testing.assert_allclose(np.bincount(result.origins, result.weights), mass)


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize(
    ("profile", "order", "expected", "multiplier"),
    [
        (lambda t: t, 1, 0.3, 1),
        (lambda t: t, 3, 0.3, 1 / 0.27),
        (lambda t: -abs(t - 0.7), 2, -0.4, 1 / 0.6),
        (lambda t: t > 0.7, 2, 0.09 / 0.49, 1 / 0.49),
    ],
    ids=["linear", "cubic cost", "oblique ridge", "oblique jump"],
)
def test_exact_ridge_function_matches_closed_form(dimension, profile, order, expected, multiplier):
    points = np.full((1, dimension), 0.013)

    def evaluate_function(x):
        return profile((x - points) @ make_unit_vector(dimension))

    result = worst_case_expectation(evaluate_function, points, 0.3, order=order, support=(-2, 2))
    assert result.value == pytest.approx(expected, abs=1e-9)
    assert result.multiplier == pytest.approx(multiplier, rel=1e-4)
    assert result.weights @ evaluate_function(result.atoms) == pytest.approx(expected, abs=1e-9)
    assert compute_transport_cost(result, points, order) == pytest.approx(0.3**order)


def test_narrow_distant_peak_matches_dense_grid_dual():
    def evaluate_function(x):
        return 0.2 * np.exp(-((x - 0.1) ** 2)) + np.maximum(1 - 200 * abs(x - 0.8137), 0)

    grid = np.append(np.linspace(-1, 1, 20001), 0.8137)
    expected = minimise_dual(
        lambda multiplier: (
            multiplier * 0.09 + np.max(evaluate_function(grid) - multiplier * grid**2)
        )
    )
    for epsilon in (0, 1e-8):
        result = worst_case_expectation(
            evaluate_function, [0], 0.3, order=2, support=(-1, 1), epsilon=epsilon
        )
        assert result.value == pytest.approx(expected, abs=1e-6)
        assert result.weights[result.atoms > 0.8].sum() == pytest.approx(0.135, abs=0.01)


@pytest.mark.parametrize(
    ("dimension", "epsilon", "delta"),
    [(1, 10, 0), (1, 1e-8, 0), (1, 0, 1e-3), (2, 0.01, 0.1), (2, 1e-8, 1e-8), (3, 1e-8, 0)],
)
def test_entropic_linear_function_has_the_gaussian_value(dimension, epsilon, delta):
    def compute_dual(multiplier):
        tau = epsilon + multiplier * delta
        return (
            multiplier * 0.09
            + 1 / (4 * (multiplier + tau / 0.05))
            - dimension * tau / 2 * np.log1p(multiplier * 0.05 / tau)
        )

    result = worst_case_expectation(
        lambda x: x @ make_unit_vector(dimension), np.zeros((1, dimension)), 0.3,
        order=2, support=(-2, 2.1), epsilon=epsilon, delta=delta, sigma=0.05,
    )  # fmt: skip
    assert result.value == pytest.approx(minimise_dual(compute_dual), abs=1e-10)


@pytest.mark.parametrize("epsilon", [1e-2, 1e-8])
def test_entropic_maximum_at_vertex_matches_closed_form(epsilon):
    # The budget is slack and the reference flat, so each axis adds epsilon ln E exp(x / epsilon).
    result = worst_case_expectation(
        lambda x: x.sum(axis=1), [[0.5, 0]], 2, order=2, support=(0, 1), epsilon=epsilon, sigma=1e12
    )
    assert result.value == pytest.approx(2 + 2 * epsilon * np.log(epsilon), abs=1e-3 * epsilon)
    assert result.multiplier == 0


def test_entropic_equal_modes_have_mass_proportional_to_width():
    def evaluate_function(x):
        return np.maximum(-((x - 0.3137) ** 2), -4 * (x + 0.7219) ** 2)

    result = worst_case_expectation(
        evaluate_function, [0], 2, order=2, support=(-1, 1), epsilon=1e-8, sigma=1e12
    )
    assert result.weights[result.atoms > 0].sum() == pytest.approx(2 / 3, abs=1e-5)


@pytest.mark.parametrize(
    ("order", "epsilon", "delta"), [(1, 0.02, 0), (1.5, 0, 0.02), (3, 0.01, 0.002)]
)
def test_entropic_box_agrees_with_a_dense_midpoint_rule(order, epsilon, delta):
    def evaluate_function(x):
        return np.sin(9 * x) + abs(x - 0.4)

    points, mass, grid = (
        np.array([0, 0.5]),
        np.array([0.25, 0.75]),
        (np.arange(20000) + 0.5) / 20000,
    )
    costs = abs(grid - points[:, None]) ** order
    reference = -costs / 0.05 - logsumexp(-costs / 0.05, axis=1, keepdims=True)

    def compute_dual(multiplier):
        tau = epsilon + multiplier * delta
        return multiplier * 0.15**order + tau * mass @ logsumexp(
            (evaluate_function(grid) - multiplier * costs) / tau + reference, 1
        )

    result = worst_case_expectation(
        evaluate_function, points, 0.15, order=order, support=(0, 1),
        epsilon=epsilon, delta=delta, sigma=0.05, weights=mass,
    )  # fmt: skip
    assert result.value == pytest.approx(minimise_dual(compute_dual), abs=1e-7)
    np.testing.assert_allclose(np.bincount(result.origins, result.weights), mass)
    assert compute_transport_cost(result, points, order) <= 0.15**order * (1 + 1e-8)


@pytest.mark.parametrize("epsilon", [0, 1e-3])
def test_value_is_equivariant_under_scaling_offset_and_weights(epsilon):
    def solve_problem(
        f=evaluate_sinusoid,
        points=POINTS_2D,
        radius=0.2,
        support=(-1, 1),
        epsilon=epsilon,
        **options,
    ):
        return worst_case_expectation(
            f, points, radius, order=2, support=support, epsilon=epsilon, **options
        )

    value = solve_problem().value
    assert solve_problem(lambda x: evaluate_sinusoid(x) + 1e9).value == pytest.approx(
        value + 1e9, abs=2e-6, rel=0
    )
    assert solve_problem(
        lambda x: evaluate_sinusoid(x) / 1e6, epsilon=epsilon / 1e6
    ).value * 1e6 == pytest.approx(value)
    assert solve_problem(
        lambda x: evaluate_sinusoid(x / 1e6), POINTS_2D * 1e6, 2e5, (-1e6, 1e6)
    ).value == pytest.approx(value)
    weighted = solve_problem(points=POINTS_2D[[1, 0, 1]], weights=[0, 2, 1])
    assert weighted.value == pytest.approx(solve_problem(points=POINTS_2D[[0, 0, 1]]).value)
    assert set(weighted.origins) == {1, 2}


def test_zero_and_large_radius_give_mean_and_maximum():
    def compute_value(radius, **options):
        return worst_case_expectation(
            evaluate_sinusoid, POINTS_2D, radius, order=2, support=(-1, 1), **options
        ).value

    assert compute_value(0) == evaluate_sinusoid(POINTS_2D).mean()
    assert compute_value(1e3) == pytest.approx(1)
    assert compute_value(1e3, delta=1e-3) == pytest.approx(1)


def test_default_sigma_gives_reference_cost_equal_to_budget():
    result = worst_case_expectation(np.zeros_like, [0], 0.1, order=1, support=(-3, 3), epsilon=1)
    assert compute_transport_cost(result, np.zeros(1), 1) == pytest.approx(0.1)


def test_resampled_distribution_preserves_marginal_mean_and_cost(monkeypatch):
    options = {"order": 2, "support": (-1, 1), "epsilon": 0.01}
    full = worst_case_expectation(evaluate_sinusoid, POINTS_2D, 0.2, **options)
    monkeypatch.setattr(gibbs, "MAX_ATOMS", 200)
    resampled = worst_case_expectation(evaluate_sinusoid, POINTS_2D, 0.2, **options)
    assert len(resampled.atoms) <= 400 < len(full.atoms)
    assert resampled.weights @ evaluate_sinusoid(resampled.atoms) == pytest.approx(
        full.weights @ evaluate_sinusoid(full.atoms)
    )
    assert compute_transport_cost(resampled, POINTS_2D, 2) == pytest.approx(0.04)
    np.testing.assert_allclose(np.bincount(resampled.origins, resampled.weights), 0.5)


def test_quadrature_at_cell_limit_warns_and_error_covers_deviation(monkeypatch):
    options = {"order": 2, "support": (-1, 1), "epsilon": 1e-4}
    accurate = worst_case_expectation(evaluate_sinusoid, POINTS_2D, 0.2, **options)
    monkeypatch.setattr(quadrature, "MAX_SUBREGIONS", {2: 40})
    with pytest.warns(RuntimeWarning, match="may be off by"):
        coarse = worst_case_expectation(evaluate_sinusoid, POINTS_2D, 0.2, **options)
    assert accurate.converged and not coarse.converged
    assert abs(coarse.value - accurate.value) <= coarse.error


@pytest.mark.parametrize("support", [(-3, 3), np.linspace(-3, 3, 601)], ids=["box", "atoms"])
def test_infeasible_radius_raises_with_smallest_feasible_radius(support):
    options = {"order": 2, "support": support, "delta": 0.1, "sigma": 0.3}
    with pytest.raises(ValueError, match="smallest feasible radius") as exception:
        worst_case_expectation(np.sin, [0.3], 0.1, **options)
    smallest = float(re.search(r"radius is (\d\.\d+)", str(exception.value))[1])
    assert smallest**2 == pytest.approx(0.05 * np.log(4))
    result = worst_case_expectation(np.sin, [0.3], smallest * (1 + 1e-6), **options)
    assert result.weights @ result.atoms == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": np.zeros((1, 4))}, "at most 3 dimensions"),
        ({"points": np.zeros((1001, 3)), "epsilon": 1}, "at most 1,000 points"),
        ({"points": np.zeros(4000), "support": np.arange(4000)}, "pairs"),
        ({"points": [np.nan]}, "points contains NaN"),
        ({"points": [1e200], "support": (0, np.inf)}, "in magnitude"),
        ({"points": []}, "points must have shape"),
        ({"points": [0, 2]}, r"point \[2.\] lies outside the box"),
        ({"support": [-1, 1]}, "outside the finite support"),
        ({"support": np.zeros((3, 2))}, "2 dimension"),
        ({"support": (1, -1)}, "low < high"),
        ({"support": (0, np.nan)}, "low < high"),
        ({"support": (0, 1, 2)}, "is a box"),
        ({"f": lambda x: np.where(x > 0.5, np.nan, x)}, "f is NaN or infinite at"),
        ({"f": np.sum}, "vectorised"),
        ({"radius": np.nan}, "radius"),
        ({"radius": 0, "epsilon": 1}, "not strictly feasible"),
        ({"order": 0.5}, "order"),
        ({"order": np.inf}, "order"),
        ({"epsilon": -1}, "epsilon"),
        ({"sigma": 0}, "sigma"),
        ({"weights": [-1]}, "weights"),
        ({"weights": [1, 1]}, "weights"),
    ],
)
def test_invalid_argument_raises_with_its_cause(change, message):
    arguments = {"f": np.sin, "points": [0], "radius": 0.1, "order": 2, "support": (-1, 1)}
    with pytest.raises(ValueError, match=message):
        worst_case_expectation(**arguments | change)


def test_narrow_cone_indicator_gives_radius_over_apex_distance(monkeypatch):
    monkeypatch.setattr(quadrature, "MAX_SUBREGIONS", {2: 600})
    apex, axis, normal = np.array([0.33, 0.44]), np.array([0.6, 0.8]), np.array([0.8, -0.6])

    def is_in_cone(x):
        return abs((x - apex) @ normal) < 0.05 * ((x - apex) @ axis)

    for epsilon in (0, 1e-8):
        result = worst_case_expectation(
            is_in_cone, [[0, 0]], 0.11, order=1, support=(0, 1), epsilon=epsilon
        )
        assert result.value == pytest.approx(0.11 / 0.55, abs=1e-6)
