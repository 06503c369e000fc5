"""The ensemble's game uses its `loss`, or else the loss that its learner declares."""

from functools import partial

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from scipy.stats import uniform
from sklearn import clone, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    RidgeClassifier,
    SGDRegressor,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR, NuSVR
from xgboost import XGBRegressor

from shiftproof import MinimaxEnsembleClassifier, MinimaxEnsembleRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(101, 2))
Y = np.exp(0.3 * X[:, 0]) * rng.gamma(4, size=101)
LABELS = np.where(Y > 4, "high", "low")

QUANTILE = QuantileRegressor(quantile=0.9, alpha=0)
make_xgboost = partial(XGBRegressor, n_estimators=2, n_jobs=1)
make_lightgbm = partial(LGBMRegressor, n_estimators=2, n_jobs=1, verbose=-1)
make_boosting = partial(GradientBoostingRegressor, n_estimators=2)
make_histogram_boosting = partial(HistGradientBoostingRegressor, max_iter=2)
compute_pinball = partial(metrics.mean_pinball_loss, alpha=0.9)


def compute_half_deviance(y, predictions, power):
    return metrics.mean_tweedie_deviance(y, predictions, power=power) / 2


def compute_huber(y, predictions, delta):
    errors = np.abs(y - predictions)
    return np.where(errors <= delta, errors**2 / 2, delta * (errors - delta / 2)).mean()


def compute_insensitive(y, predictions, width, power=1):
    return np.mean(np.maximum(np.abs(y - predictions) - width, 0) ** power)


def fit_pooled(learner, **options):
    return MinimaxEnsembleRegressor(learner, require_groups=False, **options).fit(X, Y)


@pytest.mark.parametrize(
    ("learner", "metric"),
    [
        (Ridge(), metrics.mean_squared_error),
        (make_pipeline(QUANTILE), compute_pinball),
        (BaggingRegressor(QUANTILE, 1), compute_pinball),
        (StackingRegressor([("a", Ridge())], QUANTILE, cv=2), compute_pinball),
        (GridSearchCV(QUANTILE, {"alpha": [0, 1]}, cv=2), compute_pinball),
        (make_boosting(loss="quantile", alpha=0.9), compute_pinball),
        (make_boosting(loss="absolute_error"), metrics.mean_absolute_error),
        (make_boosting(loss="huber"), lambda y, f: compute_huber(y, f, np.sort(abs(y - f))[90])),
        (make_histogram_boosting(loss="quantile", quantile=0.9), compute_pinball),
        (make_histogram_boosting(loss="gamma"), partial(compute_half_deviance, power=2)),
        (PoissonRegressor(), partial(compute_half_deviance, power=1)),
        (GammaRegressor(), partial(compute_half_deviance, power=2)),
        (TweedieRegressor(power=1.3), partial(compute_half_deviance, power=1.3)),
        (RandomForestRegressor(2, criterion="poisson"), partial(compute_half_deviance, power=1)),
        (RandomForestRegressor(2, criterion="absolute_error"), metrics.mean_absolute_error),
        (SGDRegressor(loss="huber", epsilon=2), partial(compute_huber, delta=2)),
        (
            SGDRegressor(loss="squared_epsilon_insensitive"),
            partial(compute_insensitive, width=0.1, power=2),
        ),
        (SVR(epsilon=0.5), partial(compute_insensitive, width=0.5)),
        (NuSVR(), lambda y, f: compute_insensitive(y, f, np.median(abs(y - f)))),
        (
            TransformedTargetRegressor(func=np.log1p, inverse_func=np.expm1),
            metrics.mean_squared_log_error,
        ),
        (make_xgboost(), metrics.mean_squared_error),
        (make_xgboost(objective="reg:quantileerror", quantile_alpha=0.9), compute_pinball),
        (make_xgboost(objective="reg:tweedie"), partial(compute_half_deviance, power=1.5)),
        (make_lightgbm(), metrics.mean_squared_error),
        (make_lightgbm(objective="l1"), metrics.mean_absolute_error),
        (make_lightgbm(objective="quantile"), compute_pinball),
        (make_lightgbm(objective="huber", alpha=2), partial(compute_huber, delta=2)),
    ],
)
def test_default_loss_is_the_learners_own(learner, metric):
    model = fit_pooled(learner)
    assert model.risks_[0] == pytest.approx(metric(Y, model.predict(X)))


def test_huber_regressor_keeps_its_fitted_threshold():
    own = HuberRegressor(tol=1e-8).fit(X, Y)
    expected = compute_huber(Y, own.predict(X), own.epsilon * own.scale_)
    # L-BFGS stops at a relative decrease of 2e-9, which fixes scale_ to about its square root.
    assert fit_pooled(clone(own)).risks_[0] == pytest.approx(expected, rel=1e-4)


def test_quantile_game_attains_the_least_worst_pinball_loss():
    groups = np.arange(101) < 40
    y = Y * np.where(groups, 3, 1)
    model = MinimaxEnsembleRegressor(QUANTILE, criterion="dro", baseline="plugin", tol=0.01)
    predictions = model.fit(X, y, groups=groups).predict(X)
    noisy = clone(QUANTILE).fit(X[groups], y[groups]).predict(X)
    lower_bound = compute_pinball(y[groups], noisy[groups])
    worst = max(compute_pinball(y[rows], predictions[rows]) for rows in (groups, ~groups))
    assert lower_bound - 1e-9 <= worst <= model.objective_ + 1e-9
    upper_bound = max(lower_bound, compute_pinball(y[~groups], noisy[~groups]))
    assert model.objective_ - model.gap_ <= upper_bound + 1e-9


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("squared_error", metrics.mean_squared_error),
        ("quantile", compute_pinball),
        (lambda y, f: abs(y - f) / y, metrics.mean_absolute_percentage_error),
    ],
)
def test_explicit_regression_loss_gives_the_risks(loss, metric):
    model = fit_pooled(QUANTILE, loss=loss)
    assert model.risks_[0] == pytest.approx(metric(Y, model.predict(X)))


@pytest.mark.parametrize(
    ("learner", "loss"),
    [
        (LogisticRegression(), "error_rate"),
        (LogisticRegression(), lambda y, proba: (y == "low") != (proba[:, 1] > 0.5)),
        (RidgeClassifier(), lambda y, labels: y != labels),
    ],
)
def test_explicit_classification_loss_gives_the_error_rate(learner, loss):
    model = MinimaxEnsembleClassifier(learner, loss=loss, require_groups=False).fit(X, LABELS)
    assert model.risks_[0] == pytest.approx(1 - clone(learner).fit(X, LABELS).score(X, LABELS))


@pytest.mark.parametrize(
    ("learner", "loss", "message"),
    [
        (make_lightgbm(objective="fair"), None, "objective='fair'.*Set the ensemble's loss"),
        (make_xgboost(objective=np.subtract), None, "Set the ensemble's loss"),
        (VotingRegressor([("a", QUANTILE), ("b", Ridge())]), None, "several losses"),
        (GridSearchCV(QUANTILE, {"quantile": [0.1, 0.9]}), None, "several losses"),
        (RandomizedSearchCV(QUANTILE, {"quantile": uniform()}), None, "several losses"),
        (Ridge(), "quantile", "takes its parameter from estimator"),
        (Ridge(), "log_loss", "loss must be one of"),
        (Ridge(), metrics.mean_squared_error, "one value for each row"),
        (LinearRegression(fit_intercept=False), "poisson", "not finite on row"),
    ],
)
def test_fit_with_an_unusable_loss_names_it(learner, loss, message):
    with pytest.raises(ValueError, match=message):
        fit_pooled(learner, loss=loss)


def test_log_loss_without_probabilities_raises():
    model = MinimaxEnsembleClassifier(RidgeClassifier(), loss="log_loss", require_groups=False)
    with pytest.raises(ValueError, match="needs predict_proba"):
        model.fit(X, LABELS)
