import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.grouped import EVERY_LOSS, LOSSES, make_group_targets, make_grouped_sample
from scipy import optimize, sparse, special, stats

from shiftproof.linalg.design import Design
from shiftproof.losses import SQUARED_ERROR
from shiftproof.minimax import debias, evidence, noise, optimism
from shiftproof.minimax.risks import LinearRisks
from shiftproof.minimax.solver import fit_minimax
from shiftproof.minimax.targets import ColumnTargets
from shiftproof.optimize.result import StoppingCriterion


def fit_debiased(X, y, targets, n_classes, **options):
    return fit_minimax(X, y, LOSSES[n_classes], targets, baseline="debiased", **options)


@EVERY_LOSS
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_debiased_baselines_exceed_plugin_and_approach_pooled_risk_for_one_row(n_classes, alpha):
    X, y, groups = make_grouped_sample([1, 2, 6, 30, 200], n_classes)
    plugin = fit_minimax(X, y, LOSSES[n_classes], make_group_targets(groups), alpha=alpha)
    fitted = fit_debiased(X, y, make_group_targets(groups), n_classes, alpha=alpha)
    assert fitted.converged
    assert (plugin.baselines - 1e-8 <= fitted.baselines).all()
    assert fitted.baselines[0] > fitted.risks[0] / 2
    pooled = fit_minimax(
        X,
        y,
        LOSSES[n_classes],
        make_group_targets(0 * groups),
        alpha=alpha,
        stopping=StoppingCriterion(1e-12),
    )
    losses = LOSSES[n_classes].compute_value(X @ pooled.point.coef + pooled.point.intercept, y)
    assert fitted.baselines[0] > losses[groups == 0].mean() / 2
    # No model has a risk below every baseline.
    assert fitted.objective >= 0
    assert_allclose(fitted.objective, np.max(fitted.risks - fitted.baselines), atol=1e-14)


@EVERY_LOSS
def test_debiased_baselines_are_invariant_to_data_representation(n_classes):
    X, y, groups = make_grouped_sample([4, 20, 100], n_classes)
    counts = np.random.default_rng(1).integers(4, size=len(y))
    rows, targets = np.flatnonzero(counts), make_group_targets(groups, counts.astype(float))
    matrix = np.eye(3)[groups] * targets.weights[:, None]
    rescaled = make_group_targets(groups[rows], counts[rows] / 7)
    expected = fit_debiased(X[rows], y[rows], rescaled, n_classes).baselines
    for features, equivalent_targets in [
        (X, targets),
        (X * [1e6, 1e-6, 1] + [0, 0, 1e9], targets),
        (np.column_stack([X, X[:, 0]]), targets),
        (sparse.csr_array(X), targets),
        (X, ColumnTargets(targets.labels, targets.sample_weight, matrix)),
    ]:
        assert_allclose(
            fit_debiased(features, y, equivalent_targets, n_classes).baselines,
            expected,
            1e-5,
            1e-12,
        )


@EVERY_LOSS
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_debiased_baselines_are_equal_with_and_without_batching(
    n_classes, fit_intercept, monkeypatch
):
    X, y, groups = make_grouped_sample([4, 20, 22, 100], n_classes, coef_deviation=0.3)
    arguments, options = (
        (X + 1, y, make_group_targets(groups), n_classes),
        {"fit_intercept": fit_intercept},
    )
    stacked = fit_debiased(*arguments, alpha=0.01, **options).baselines
    monkeypatch.setattr(optimism, "BATCH_ENTRIES", 0)
    assert_allclose(fit_debiased(*arguments, alpha=0.01, **options).baselines, stacked, rtol=1e-6)


@pytest.mark.parametrize("weight", [1 / 110, 2.0, 87.5, 1000.0])
@pytest.mark.parametrize("coef_deviation", [0, 1])
def test_debiased_fit_with_constant_weights_equals_unweighted_fit(weight, coef_deviation):
    X, y, groups = make_grouped_sample([10, 100], 1, coef_deviation=coef_deviation)
    weighted = make_group_targets(groups, np.full(110, weight))
    assert_allclose(
        fit_debiased(X, y, weighted, 1).point.coef,
        fit_debiased(X, y, make_group_targets(groups), 1).point.coef,
    )


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_count_of_rows_and_duplicate_targets_is_invariant_to_weight_scale(unit):
    matrix = np.repeat([[1.0, 1, 0], [0, 0, 1]], [4, 9], axis=0)
    _, sizes, copies = debias._count(ColumnTargets(np.arange(3), np.ones(13), unit * matrix))
    assert_allclose([sizes, copies], [[4, 4, 9], [2, 2, 1]])


def test_debiased_fit_with_duplicate_targets_is_nearly_unchanged():
    X, y, groups = make_grouped_sample([30, 300, 300], 2, seed=1)
    matrix = np.eye(3)[groups] / np.bincount(groups)

    def fit_coefficients(columns):
        return fit_debiased(
            X, y, ColumnTargets(columns, np.ones(630), matrix[:, columns]), 2
        ).point.coef

    # Duplicates affect only the posterior probability of a common regret, which is small here.
    plugin = fit_minimax(X, y, LOSSES[2], make_group_targets(groups)).point.coef
    without_copies, with_copies = fit_coefficients([0, 1, 2]), fit_coefficients([0, 1, 1, 1, 1, 2])
    assert (
        np.linalg.norm(with_copies - without_copies) < np.linalg.norm(plugin - without_copies) / 10
    )


def make_linear_risks(X, y, groups, n_classes=1):
    design = Design.from_data(X)
    shape = (design.size, 3) if n_classes == 3 else (design.size,)
    return LinearRisks(design, LOSSES[n_classes], y, make_group_targets(groups), 0.0, shape)


def test_newton_gains_for_squared_error_equal_explained_sum_of_squares():
    X, y, groups = make_grouped_sample([30, 3], 1)
    expected = []
    for rows in (groups == 0, groups == 1):
        group_design = np.column_stack([X, np.ones(33)])[rows]
        hat = group_design @ np.linalg.pinv(group_design)
        expected.append([y[rows] @ hat @ y[rows] / rows.sum(), hat.trace()])
    actual = optimism.newton_gains(
        make_linear_risks(X, y, groups), np.zeros(4), np.zeros(4), [0, 0]
    )
    assert_allclose(actual.T, expected, rtol=1e-6)


def make_risks_and_theta(X, y, groups, n_classes):
    risks = make_linear_risks(X, y, groups, n_classes)
    return risks, 0.3 * np.random.default_rng(2).normal(size=risks.shape)


@EVERY_LOSS
def test_newton_gains_shortcut_for_independent_rows_matches_hessian_solve(n_classes):
    risks, theta = make_risks_and_theta(
        *make_grouped_sample([1, 5, 9], n_classes, n_columns=12), n_classes
    )
    by_row, by_hessian = (
        optimism.newton_gains(risks, theta, 0 * theta, [shortcut] * 3) for shortcut in (True, False)
    )
    assert_allclose(by_row, by_hessian, rtol=1e-5)


@EVERY_LOSS
@pytest.mark.parametrize("slopes", [0, 1])
def test_level_gains_are_at_most_risk_decrease_from_group_intercepts(n_classes, slopes):
    X, y, groups = make_grouped_sample([40, 60], n_classes, coef_deviation=1)
    risks, theta = make_risks_and_theta(X, y, groups, n_classes)
    theta[:-1] *= slopes
    scores, expected = risks.design.compute_scores(theta), []
    for rows in (groups == 0, groups == 1):

        def compute_risk(shift, rows=rows):
            return risks.loss.compute_value(scores[rows] + shift, y[rows]).mean()

        expected.append(
            compute_risk(0) - optimize.minimize(compute_risk, np.zeros(theta[-1].size)).fun
        )
    actual = optimism.level_gains(risks, theta, np.ones(2))
    if slopes and n_classes > 1:
        assert (actual > 0).all() and (actual <= expected).all()
    else:
        assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_dispersion_equals_capped_sandwich_trace_per_coefficient(convert):
    X, _, groups = make_grouped_sample([2000], 1)
    y, rows = X[:, 0] ** 2 - 1, np.column_stack([X, np.ones(2000)])
    leverage = np.vecdot(rows, np.linalg.pinv(rows).T)
    pooled = make_linear_risks(convert(X), y, groups).mix_risks(np.ones(1))
    weights = np.full(2000, 1 / 2000), np.full(2000, 1 / (y @ y))
    actual = optimism.dispersion(pooled, np.zeros(4), convert(X), y, *weights)
    assert_allclose(actual, leverage @ np.minimum(y**2 / np.mean(y**2), 16) / 4)
    assert actual > 1.5


@EVERY_LOSS
def test_debiased_fit_on_small_homogeneous_groups_is_near_pooled_fit(n_classes):
    plugin_error, debiased_error = 0.0, 0.0
    for seed in range(6):
        X, y, groups = make_grouped_sample([15] * 40 + [500], n_classes, n_columns=6, seed=seed)
        pooled = fit_minimax(X, y, LOSSES[n_classes], make_group_targets(0 * groups)).point.coef
        plugin_error += np.sum(
            (fit_minimax(X, y, LOSSES[n_classes], make_group_targets(groups)).point.coef - pooled)
            ** 2
        )
        debiased_error += np.sum(
            (fit_debiased(X, y, make_group_targets(groups), n_classes).point.coef - pooled) ** 2
        )
    assert debiased_error < plugin_error / 5


def test_debiased_fit_on_heteroscedastic_groups_is_near_weighted_least_squares():
    X, _, groups = make_grouped_sample([500, 500], 1)
    noise_std = np.array([0.1, 3.0])[groups]
    y = X[:, 0] + noise_std * np.random.default_rng(1).normal(size=1000)
    rows = np.column_stack([X, np.ones(1000)])
    expected = np.linalg.lstsq(rows / noise_std[:, None], y / noise_std)[0][:3]
    plugin = np.linalg.lstsq(rows, y)[0][:3]
    actual = fit_debiased(X, y, make_group_targets(groups), 1).point.coef
    assert np.sum((actual - expected) ** 2) < np.sum((plugin - expected) ** 2) / 5


@EVERY_LOSS
def test_debiased_fit_on_large_heterogeneous_groups_matches_plugin_fit(n_classes):
    X, y, groups = make_grouped_sample([300, 2000], n_classes, coef_deviation=1)
    plugin = fit_minimax(X, y, LOSSES[n_classes], make_group_targets(groups))
    assert_allclose(
        fit_debiased(X, y, make_group_targets(groups), n_classes).point.coef,
        plugin.point.coef,
        atol=0.02,
    )


def compute_retained_regret_fraction(X, y, groups, n_classes):
    """Return group 0's risk at the debiased fit, on a scale from 0 (pooled) to 1 (plug-in)."""
    plugin = fit_minimax(X, y, LOSSES[n_classes], make_group_targets(groups))
    pooled = fit_minimax(X, y, LOSSES[n_classes], make_group_targets(0 * groups))
    rows = groups == 0
    pooled_risk = (
        LOSSES[n_classes]
        .compute_value(X[rows] @ pooled.point.coef + pooled.point.intercept, y[rows])
        .mean()
    )
    debiased_risk = fit_debiased(X, y, make_group_targets(groups), n_classes).risks[0]
    return (pooled_risk - debiased_risk) / (pooled_risk - plugin.risks[0])


def test_debiased_fit_with_leverage_point_retains_regret_of_other_group():
    X, _, groups = make_grouped_sample([100, 5000, 5000], 1)
    y = 2 * X[:, 0] + 1.5 * X[:, 1] * (groups == 0)
    y += np.random.default_rng(1).normal(size=len(y))
    X[np.argmax(groups == 1), 0] = 40
    assert compute_retained_regret_fraction(X, y, groups, 1) > 0.8


def test_debiased_fit_with_many_columns_retains_regret_of_low_base_rate_group():
    X, _, groups = make_grouped_sample([100, 3000, 3000], 2, n_columns=30)
    y = np.sign(X[:, 0] - 2 + np.random.default_rng(1).logistic(size=len(X)))
    y[groups == 0] = -1
    assert compute_retained_regret_fraction(X, y, groups, 2) > 0.8


def test_level_log_odds_of_largest_intercept_is_positive_only_for_outlier():
    sizes = np.full(100, 30.0)
    group_statistics = evidence.Census(np.full(100, 5.0), sizes, np.ones(100))
    deviations = stats.norm.ppf((np.arange(100) + 0.5) / 100)

    def compute_last_log_odds(intercepts):
        return evidence._level_log_odds(intercepts**2 / sizes, 1.0, 30.0, group_statistics, 1)[-1]

    dispersed = 3 * deviations
    assert (
        compute_last_log_odds(dispersed)
        < 0
        < compute_last_log_odds(np.append(deviations[:-1], dispersed[-1]))
    )


def test_debiased_fit_with_large_noisy_group_retains_regret_of_small_group():
    retained_fractions = []
    for seed in range(10):
        X, _, groups = make_grouped_sample([20, 500, 5000], 1, seed=seed)
        errors = np.array([1, 1, 10])[groups] * np.random.default_rng(seed + 10).normal(size=len(X))
        retained_fractions.append(
            compute_retained_regret_fraction(X, 1.5 * (groups == 0) + errors, groups, 1)
        )
    assert np.mean(retained_fractions) > 0.8


def test_debiased_baseline_of_distinct_low_noise_group_is_near_plugin():
    X, _, groups = make_grouped_sample([30, 500, 500], 1)
    y = np.where(groups == 0, 3 * X[:, 0], 0.0)
    y += np.array([0.01, 10, 10])[groups] * np.random.default_rng(1).normal(size=len(y))
    plugin = fit_minimax(X, y, SQUARED_ERROR, make_group_targets(groups)).baselines[0]
    assert (
        fit_debiased(X, y, make_group_targets(groups), 1).baselines[0] - plugin
        < np.var(y[groups == 0]) / 100
    )


@pytest.mark.parametrize("n_rows", [1, 3, 8])
def test_debiased_baseline_of_small_outlier_group_is_near_plugin(n_rows):
    X, y, groups = make_grouped_sample([n_rows, 100, 200, 300], 1)
    y[groups == 0] += 30
    pooled_risk = np.mean((y[groups == 0] - y.mean()) ** 2)
    plugin = fit_minimax(X, y, SQUARED_ERROR, make_group_targets(groups)).baselines[0]
    assert (
        fit_debiased(X, y, make_group_targets(groups), 1).baselines[0] - plugin < pooled_risk / 100
    )


def test_outlier_log_ratio_equals_log_ratio_of_f_densities():
    ratios, model_dof, residual_dof = np.array([0.5, 1.5, 4.0, 0.1]), np.full(4, 5.0), 12.0
    min_scale = 2 + evidence.OUTLIER_MARGIN / 5
    outlier = stats.f.pdf(ratios, model_dof, residual_dof, scale=np.maximum(ratios, min_scale))
    actual = evidence.Evidence.of(7 * ratios, np.full(4, 7.0), model_dof, residual_dof)
    expected = outlier / stats.f.pdf(ratios, model_dof, residual_dof)
    assert_allclose(np.exp(actual.outlier_log_ratio()), expected)


@pytest.mark.parametrize("n_targets", [2, 50])
def test_kept_share_of_common_regret_matches_posterior_shrinkage_formula(n_targets):
    regret, null_regret, model_dof = 0.5, np.geomspace(0.2, 1.5, n_targets), np.full(n_targets, 5.0)
    density = stats.f(model_dof, 100.0).logpdf
    ratio = density(1.0) - np.log1p(regret / null_regret) - density(1 + regret / null_regret)
    posterior_probability = special.expit(ratio.sum() - evidence.TYPICAL_THRESHOLD)
    retained_fractions = evidence.Evidence.of(
        regret + null_regret, null_regret, model_dof, 100.0
    ).kept_share()
    assert_allclose(
        retained_fractions,
        posterior_probability * np.minimum(2 * regret / (regret + null_regret), 1),
        rtol=1e-6,
    )


def test_borrowed_rows_recovers_prior_degrees_of_freedom_of_variances():
    rng, residual_dof = np.random.default_rng(0), np.full(5000, 30.0)
    squares = rng.chisquare(residual_dof)
    assert noise._borrowed_rows(squares, residual_dof) > 200
    assert_allclose(
        noise._borrowed_rows(squares * rng.gamma(10, 0.1, 5000), residual_dof), 20, rtol=0.2
    )
