import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import hinge_loss, log_loss, mean_absolute_error, mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shiftproof.estimators.ensemble import MinimaxEnsembleRegressor
from shiftproof.estimators.minimax import MinimaxClassifier, MinimaxRegressor
from shiftproof.estimators.scorers import worst_group_regret_scorer, worst_group_risk_scorer

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
GROUPS = rng.choice(["a", "b", "c"], 120, p=[0.5, 0.3, 0.2])
Y = X[:, 0] * np.where(GROUPS == "c", -1, 1) + rng.normal(size=120) * np.where(GROUPS == "b", 2, 1)
MEMBERS = [name == GROUPS for name in "abc"]
METADATA = {"groups": GROUPS, "importance_weights": np.column_stack(MEMBERS) + 0.1}


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("model", "y", "loss", "metric", "method"),
    [
        (LinearRegression(), Y, None, mean_squared_error, "predict"),
        (LinearRegression(), Y, "absolute_error", mean_absolute_error, "predict"),
        (LogisticRegression(), np.where(Y > 0, "up", "down"), None, log_loss, "predict_proba"),
        (LogisticRegression(), np.digitize(Y, [-1, 1]), None, log_loss, "predict_proba"),
        (LogisticRegression(), Y > 0, "hinge", hinge_loss, "decision_function"),
    ],
)
def test_risk_is_the_worst_group_of_scikit_learns_metric(model, y, loss, metric, method):
    outputs, weights = getattr(model.fit(X, y), method)(X), 1 + np.arange(120) % 3
    worst = max(metric(y[rows], outputs[rows], sample_weight=weights[rows]) for rows in MEMBERS)
    scorer = pickle.loads(pickle.dumps(worst_group_risk_scorer(loss)))
    for targets in ({"groups": GROUPS}, {"importance_weights": np.column_stack(MEMBERS)}):
        assert scorer(model, X, y, sample_weight=weights, **targets) == pytest.approx(-worst)


def test_regret_subtracts_each_groups_own_best_risk():
    model = LinearRegression().fit(X, Y)
    risks = np.array([mean_squared_error(Y[rows], model.predict(X[rows])) for rows in MEMBERS])
    own = [LinearRegression().fit(X[rows], Y[rows]).predict(X[rows]) - Y[rows] for rows in MEMBERS]
    best = [np.mean(residuals**2) for residuals in own]
    plugin = MinimaxRegressor(baseline="plugin")
    given = dict(zip("cba", best[::-1], strict=True))
    for baselines in (
        given,
        plugin,
        make_pipeline(plugin),
        make_pipeline(StandardScaler(), make_pipeline(plugin)),
    ):
        score = worst_group_regret_scorer(baselines)(model, X, Y, groups=GROUPS)
        assert score == pytest.approx(-max(risks - best))


def test_regret_is_independent_of_the_scored_models_baselines():
    good, poor = (MinimaxRegressor(alpha=alpha).fit(X, Y, groups=GROUPS) for alpha in (0, 1e6))
    poor.coef_, poor.intercept_ = good.coef_, good.intercept_
    scorer = worst_group_regret_scorer()
    assert scorer(poor, X, Y, groups=GROUPS) == scorer(good, X, Y, groups=GROUPS)


def test_scorer_with_invalid_input_names_the_cause():
    model = LinearRegression().fit(X, Y)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        worst_group_risk_scorer()(model, X, Y)
    with pytest.raises(ValueError, match="no value for the group 'b'"):
        worst_group_regret_scorer({"a": 0.0})(model, X, Y, groups=GROUPS)
    with pytest.raises(ValueError, match="loss must be one of"):
        worst_group_risk_scorer("hinge")(model, X, Y, groups=GROUPS)


@pytest.mark.parametrize("name", METADATA)
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MinimaxRegressor(), Y),
        (MinimaxClassifier(), Y > 0),
        (MinimaxEnsembleRegressor(LinearRegression(), tol=0.05, random_state=0), Y),
    ],
)
def test_cross_validate_routes_targets_to_fit_and_scorers(routing, name, model, y):
    scoring = {"risk": worst_group_risk_scorer(), "regret": worst_group_regret_scorer()}
    pipeline = make_pipeline(StandardScaler(), model)
    params = {name: METADATA[name]}
    result = cross_validate(pipeline, X, y, params=params, scoring=scoring, cv=KFold(2))

    scaled = StandardScaler().fit(X[60:]).transform(X)
    direct = sklearn.clone(model).fit(scaled[60:], y[60:], **{name: METADATA[name][60:]})
    for key, scorer in scoring.items():
        expected = scorer(direct, scaled[:60], y[:60], **{name: METADATA[name][:60]})
        assert result[f"test_{key}"][0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", METADATA)
@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_grid_search_routes_targets_to_its_refit(routing, name, container):
    grid, targets = {"criterion": ["dro", "mro"]}, {name: METADATA[name]}
    search = GridSearchCV(MinimaxRegressor(), grid, scoring=worst_group_risk_scorer(), cv=2)
    search.fit(container(X), Y, **targets)
    direct = MinimaxRegressor(**search.best_params_).fit(X, Y, **targets)
    np.testing.assert_allclose(search.best_estimator_.risks_, direct.risks_, rtol=1e-4)
    assert len(direct.risks_) == 3


def test_regret_on_text_columns_takes_a_pipeline_for_its_baselines(routing):
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right")})
    encode = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    pipeline = make_pipeline(encode, MinimaxRegressor()).fit(frame, Y, groups=GROUPS)
    score = worst_group_regret_scorer(pipeline)(pipeline, frame, Y, groups=GROUPS)
    assert score == pytest.approx(-pipeline[-1].regrets_.max())


def test_dro_estimator_as_baselines_gives_the_default_regret():
    model = MinimaxRegressor("dro").fit(X, Y, groups=GROUPS)
    expected = worst_group_regret_scorer()(model, X, Y, groups=GROUPS)
    assert worst_group_regret_scorer(model)(model, X, Y, groups=GROUPS) == expected


def test_baselines_may_be_a_series():
    model, ones = LinearRegression().fit(X, Y), pd.Series(1.0, list("abc"))
    risk = worst_group_risk_scorer("absolute_error")(model, X, Y, groups=GROUPS)
    regret = worst_group_regret_scorer(ones, "absolute_error")(model, X, Y, groups=GROUPS)
    assert regret == pytest.approx(risk + 1)


@pytest.mark.parametrize(
    ("baselines", "loss"),
    [(LinearRegression(), None), (None, "hinge"), (MinimaxRegressor(), "absolute_error")],
)
def test_regret_scorer_with_unusable_baselines_raises_at_construction(baselines, loss):
    with pytest.raises(ValueError, match="baselines"):
        worst_group_regret_scorer(baselines, loss)


def compute_expected_regret(predictions, features):
    risks = [mean_squared_error(Y[rows], predictions[rows]) for rows in MEMBERS]
    return -max(risks - MinimaxRegressor().fit(features, Y, groups=GROUPS).baselines_)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(model[:2], model[2]),
        lambda model: GridSearchCV(model, {}, cv=2),
        lambda model: MinimaxEnsembleRegressor(model, require_groups=False),
    ],
    ids=["pipeline", "nested", "search", "ensemble"],
)
def test_default_regret_uses_the_imputer_but_not_the_feature_selector(wrap):
    missing = np.where(np.arange(360).reshape(X.shape) % 7, X, np.nan)
    steps = SimpleImputer(strategy="median"), SelectKBest(f_regression, k=1), LinearRegression()
    model = wrap(make_pipeline(*steps)).fit(missing, Y)
    imputed = np.where(np.isnan(missing), np.nanmedian(missing, axis=0), missing)
    expected = compute_expected_regret(model.predict(missing), imputed)
    assert worst_group_regret_scorer()(model, missing, Y, groups=GROUPS) == pytest.approx(expected)


def test_default_regret_encodes_text_with_or_without_a_pipeline():
    frame = pd.DataFrame({"x": X[:, 0], "side": pd.Categorical(np.where(X[:, 1] > 0, "l", "r"))})
    encode = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    encoded = np.column_stack([X[:, 0], X[:, 1] > 0])
    for model in (
        make_pipeline(encode, LinearRegression()),
        HistGradientBoostingRegressor(max_iter=2),
    ):
        expected = compute_expected_regret(model.fit(frame, Y).predict(frame), encoded)
        assert worst_group_regret_scorer()(model, frame, Y, groups=GROUPS) == pytest.approx(
            expected
        )


def test_default_regret_imputes_for_a_model_that_accepts_missing_values():
    missing = np.where(np.arange(360).reshape(X.shape) % 7, X, np.nan)
    model = HistGradientBoostingRegressor(max_iter=2).fit(missing, Y)
    imputed = np.where(np.isnan(missing), np.nanmean(missing, axis=0), missing)
    expected = compute_expected_regret(
        model.predict(missing), np.hstack([imputed, np.isnan(missing)])
    )
    assert worst_group_regret_scorer()(model, missing, Y, groups=GROUPS) == pytest.approx(expected)


CODES = np.unique(GROUPS, return_inverse=True)[1]
DATES = pd.Series(pd.to_datetime(["2020", "2021", "2022"]).as_unit("ns")[CODES])
GROUP_CONTAINERS = {
    "dates": DATES,
    "dates with a zone": DATES.dt.tz_localize("UTC"),
    "durations": DATES - DATES.min(),
    "intervals": pd.Series(pd.cut(CODES, 3)),
    "nullable integers": pd.Series(CODES, dtype="Int64"),
    "one column": pd.DataFrame({"g": GROUPS}),
    "two columns": pd.DataFrame({"g": np.where(CODES == 2, "y", "x"), "h": CODES % 2}),
    "text and dates": pd.DataFrame({"g": GROUPS, "h": DATES}),
}


@pytest.mark.parametrize("name", GROUP_CONTAINERS)
def test_any_group_labels_give_the_same_fit_and_scores(name):
    groups, reference = GROUP_CONTAINERS[name], MinimaxRegressor().fit(X, Y, groups=GROUPS)
    model = MinimaxRegressor().fit(X, Y, groups=groups)
    assert model.regrets_ == pytest.approx(reference.regrets_)
    table = pd.DataFrame(groups)
    by_pandas = pd.Series(reference.baselines_[CODES]).groupby([table[c] for c in table]).first()
    for baselines in (None, dict(zip(model.groups_, model.baselines_, strict=True)), by_pandas):
        score = worst_group_regret_scorer(baselines)(model, X, Y, groups=groups)
        assert score == pytest.approx(-reference.regrets_.max())


def test_data_frame_of_groups_with_a_missing_value_raises():
    groups = pd.DataFrame({"g": GROUPS, "h": np.where(CODES, 1, np.nan)})
    with pytest.raises(ValueError, match="missing label nan"):
        MinimaxRegressor().fit(X, Y, groups=groups)


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(Y > 0, dtype="boolean"),
        pd.Series(Y > 0).astype("Int64"),
        pd.Series(np.where(Y > 0, "up", "down"), dtype="category"),
        pd.Series(np.where(Y > 0, "up", "down"), dtype="string"),
        np.where(Y > 0, "up", "down").tolist(),
    ],
    ids=["boolean", "Int64", "category", "string", "list"],
)
def test_any_class_labels_give_the_same_regret(y):
    actual, expected = (
        worst_group_regret_scorer()(
            MinimaxClassifier().fit(X, each, groups=GROUPS), X, each, groups=GROUPS
        )
        for each in (y, Y > 0)
    )
    assert actual == pytest.approx(expected)


def test_regret_on_rows_of_one_class_equals_the_risk():
    model, rows = LogisticRegression().fit(X, Y > 0), Y > 0
    arguments = model, X[rows], rows[rows]
    risk = worst_group_risk_scorer()(*arguments, groups=GROUPS[rows])
    assert worst_group_regret_scorer()(*arguments, groups=GROUPS[rows]) == risk


def test_regret_on_a_tiny_group_emits_no_warning():
    model = LinearRegression().fit(X, Y)
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(worst_group_regret_scorer()(model, X, Y, groups=np.arange(120) < 2))
