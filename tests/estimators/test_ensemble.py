import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from shiftproof import (
    MinimaxClassifier,
    MinimaxEnsembleClassifier,
    MinimaxEnsembleRegressor,
    MinimaxRegressor,
)
from shiftproof.exceptions import EffectiveSampleSizeWarning

rng = np.random.default_rng(0)
GROUPS = np.repeat([0, 1, 2], [200, 60, 40])
X = rng.normal(size=(300, 2))
Y = X[:, 0] * (1 + GROUPS) + rng.normal(size=300) * np.array([0.3, 2, 1])[GROUPS]
LABELS = np.where(Y + rng.normal(size=300) > GROUPS, "yes", "no")


@pytest.mark.parametrize("criterion", ["dro", "mro", "smro"])
def test_linear_learner_reaches_the_interior_point_optimum(criterion):
    options = {"criterion": criterion, "baseline": "plugin"}
    exact = MinimaxRegressor(**options).fit(X, Y, groups=GROUPS)
    mixed = MinimaxEnsembleRegressor(LinearRegression(), tol=1e-6, **options)
    mixed.fit(X, Y, groups=GROUPS)
    assert mixed.objective_ - mixed.gap_ - 1e-7 <= exact.objective_ <= mixed.objective_ + 1e-7
    assert mixed.gap_ < 1e-5
    risks = np.bincount(GROUPS, (mixed.predict(X) - Y) ** 2) / np.bincount(GROUPS)
    assert (risks <= mixed.risks_ + 1e-12).all()


def test_fit_on_overlapping_targets_matches_the_linear_classifier():
    weights = np.exp(X @ [[0.5, -0.5, 0], [0, 0, 0.5]])
    exact = MinimaxClassifier(alpha=0, baseline="plugin").fit(X, LABELS, importance_weights=weights)
    learner = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-9)
    mixed = MinimaxEnsembleClassifier(learner, baseline="plugin", tol=1e-6)
    mixed.fit(X, LABELS, importance_weights=weights)
    assert mixed.objective_ == pytest.approx(exact.objective_, abs=1e-6)
    assert mixed.predict_proba(X) == pytest.approx(exact.predict_proba(X), abs=1e-2)


def test_exponentiated_gradient_lowers_the_objective_and_its_gap_bounds_the_optimum():
    exact = MinimaxRegressor(baseline="plugin").fit(X, Y, groups=GROUPS)
    options = {"solver": "exponentiated_gradient", "baseline": "plugin"}
    with pytest.warns(ConvergenceWarning):
        first, last = (
            MinimaxEnsembleRegressor(max_iter=rounds, **options).fit(X, Y, groups=GROUPS)
            for rounds in (1, 60)
        )
    assert last.objective_ - last.gap_ <= exact.objective_ <= last.objective_ < first.objective_


def test_default_baseline_gives_held_out_risks():
    tree = DecisionTreeRegressor()
    assert (
        MinimaxEnsembleRegressor(tree, baseline="plugin").fit(X, Y, groups=GROUPS).risks_.max()
        < 1e-20
    )
    # No held-out risk is below group 1's noise, 4, by more than three standard errors of 60 rows.
    floor = 4 * (1 - 3 * np.sqrt(2 / 60))
    assert MinimaxEnsembleRegressor(tree).fit(X, Y, groups=GROUPS).risks_[1] > floor


def test_random_learner_is_seeded_whatever_the_number_of_jobs():
    forest = RandomForestRegressor(2, max_depth=2)
    one, two = (
        MinimaxEnsembleRegressor(forest, n_jobs=jobs, tol=0.05).fit(X, Y, groups=GROUPS).predict(X)
        for jobs in (1, 2)
    )
    assert (one == two).all()
    assert forest.random_state is None


def test_pipeline_gets_the_data_frame_and_its_weights_under_routing():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.array(list("abc"))[GROUPS]})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder="passthrough"
    )
    boosted = make_pipeline(encode, GradientBoostingRegressor(n_estimators=3))
    with config_context(enable_metadata_routing=True):
        fits = cross_validate(
            MinimaxEnsembleRegressor(boosted, tol=0.1, cv=2),
            frame,
            Y,
            params={"groups": GROUPS},
            cv=[(np.arange(0, 300, 2), np.arange(1, 300, 2))],
            return_estimator=True,
        )
    assert fits["estimator"][0].groups_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "learner",
    [
        TransformedTargetRegressor(),
        GridSearchCV(make_pipeline(LinearRegression()), {}, cv=2),
        TransformedTargetRegressor(make_pipeline(StandardScaler(), LinearRegression())),
        make_pipeline(StandardScaler(), GridSearchCV(LinearRegression(), {}, cv=2)),
    ],
)
def test_wrapped_learner_receives_the_weights(learner):
    wrapped, bare = (
        MinimaxEnsembleRegressor(each, baseline="plugin", tol=0.05).fit(X, Y, groups=GROUPS)
        for each in (learner, LinearRegression())
    )
    assert wrapped.predict(X) == pytest.approx(bare.predict(X))


@pytest.mark.parametrize("learner", [None, RidgeClassifier()])
def test_fit_with_groups_of_one_row_or_one_class_gives_finite_regrets(learner):
    groups = np.where((GROUPS == 2) & (LABELS == "no"), 3, GROUPS)
    groups[0] = 9
    model = MinimaxEnsembleClassifier(learner, tol=0.02).fit(X, LABELS, groups=groups)
    assert np.isfinite(model.regrets_).all()
    assert set(model.predict(X)) <= {"yes", "no"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"estimator": KNeighborsRegressor()},
            "sample_weight in fit; KNeighborsRegressor does not",
        ),
        ({"estimator": LogisticRegression()}, "must be a regressor"),
        ({"cv": [(np.arange(100, 300), np.arange(100))]}, "no row of the target 1"),
        ({"cv": GroupKFold(3)}, "cv=GroupKFold.* is not given groups"),
        ({"estimator": "ridge"}, "must be a scikit-learn estimator"),
    ],
)
def test_fit_with_invalid_options_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        MinimaxEnsembleRegressor(**options).fit(X, Y, groups=GROUPS)


@pytest.mark.parametrize("classes", [(1, 2), ("no", "yes"), (False, True)])
def test_class_weight_is_keyed_by_the_labels_of_y(classes):
    y = np.where(LABELS == "no", *classes)
    learner = make_pipeline(LogisticRegression(class_weight={classes[0]: 10}))
    mixed = MinimaxEnsembleClassifier(learner, require_groups=False).fit(X, y)
    assert mixed.predict_proba(X) == pytest.approx(learner.fit(X, y).predict_proba(X))


def test_fit_with_a_category_missing_from_a_fold_names_handle_unknown():
    kinds = np.array([["rare"], *[["common"]] * 299])
    model = MinimaxEnsembleRegressor(make_pipeline(OneHotEncoder(), LinearRegression()))
    with pytest.raises(ValueError, match="handle_unknown"):
        model.fit(kinds, Y, groups=GROUPS)


def test_fit_with_huge_max_iter_allocates_nothing_for_unused_iterations():
    assert MinimaxEnsembleRegressor(max_iter=10**15).fit(X, Y, groups=GROUPS).n_iter_ < 100


@pytest.mark.parametrize("ensemble", [MinimaxEnsembleRegressor, MinimaxEnsembleClassifier])
def test_search_without_routing_raises_for_lack_of_groups(ensemble):
    search = GridSearchCV(ensemble(), {}, cv=GroupKFold(2), error_score="raise")
    with pytest.raises(ValueError, match=r"enable_metadata_routing.*step__groups="):
        search.fit(X, Y > 0, groups=GROUPS)


def test_fit_with_degenerate_weights_warns_and_reports_kish_sizes():
    weights = np.column_stack([np.ones(300), np.exp(4 * X[:, 0])])
    with pytest.warns(EffectiveSampleSizeWarning, match="target 1"):
        model = MinimaxEnsembleRegressor(tol=0.5).fit(X, Y, importance_weights=weights)
    expected = weights.sum(axis=0) ** 2 / (weights**2).sum(axis=0)
    assert model.effective_sample_sizes_ == pytest.approx(expected)


def test_default_classifier_on_separable_classes_matches_logistic_regression():
    features, y = 2 * X, X[:, 0] > 0
    model = MinimaxEnsembleClassifier(require_groups=False).fit(features, y)
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(features, y)
    # A relative gap of 1e-8 fixes the coefficients to about its square root.
    assert model.predict_proba(features) == pytest.approx(
        reference.predict_proba(features), abs=1e-3
    )


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (MinimaxEnsembleClassifier(tol=0.05, cv=2), LABELS, "predict_proba"),
        (MinimaxEnsembleRegressor(Ridge(30), tol=0.05, cv=2), Y, "predict"),
    ],
)
def test_fit_is_invariant_to_the_scale_of_sample_weight(model, y, method):
    weights = 1 + np.arange(300) % 3
    small, large = (
        getattr(model.fit(X, y, factor * weights, groups=GROUPS), method)(X)
        for factor in (1e-3, 1e3)
    )
    assert small == pytest.approx(large, abs=1e-8)


def test_minimax_estimator_as_learner_needs_no_groups_of_its_own():
    given, default = (
        MinimaxEnsembleRegressor(learner, tol=0.1).fit(X, Y, groups=GROUPS).predict(X)
        for learner in (MinimaxRegressor("dro"), None)
    )
    assert given == pytest.approx(default)


def test_learner_error_on_a_large_target_is_raised_with_its_label():
    counts = np.where(GROUPS == 1, 0, np.abs(Y))
    learner = HistGradientBoostingRegressor(loss="poisson", max_iter=1)
    with pytest.raises(ValueError, match=r"(?s)poisson.*target 1 alone"):
        MinimaxEnsembleRegressor(learner, baseline="plugin").fit(X, counts, groups=GROUPS)


def test_learner_error_on_a_tiny_target_warns_and_uses_the_balanced_fit():
    groups = np.arange(300) < 3
    learner = RidgeCV([1.0], cv=4, scoring="neg_mean_squared_error")
    with pytest.warns(FitFailedWarning, match=r"target True \(3 rows\).*n_splits=4"):
        model = MinimaxEnsembleRegressor(learner, baseline="plugin", tol=1).fit(X, Y, groups=groups)
    balanced = Ridge().fit(X, Y, np.where(groups, 150 / 3, 150 / 297))
    assert model.baselines_[1] == pytest.approx(np.mean((balanced.predict(X) - Y)[:3] ** 2))


@pytest.mark.parametrize("is_writeable", [True, False])
@pytest.mark.parametrize("learner", [None, DecisionTreeRegressor(max_depth=2)])
def test_fit_and_predict_leave_an_unsorted_csr_matrix_unchanged(learner, is_writeable):
    indices, pointers = np.tile(np.int32([1, 0]), 300), np.arange(0, 601, 2, dtype=np.int32)
    matrix = sparse.csr_array((X[:, ::-1].flatten(), indices.copy(), pointers))
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = is_writeable
    model = MinimaxEnsembleRegressor(learner, tol=0.5).fit(matrix, Y, groups=GROUPS)
    assert model.predict(matrix) == pytest.approx(model.predict(X))
    assert (matrix.indices == indices).all()


def test_predict_with_an_inplace_transformer_leaves_x_unchanged():
    features = 3 * X + 1
    inplace, copying = (
        MinimaxEnsembleRegressor(make_pipeline(StandardScaler(copy=copy), Ridge()), tol=0.1)
        .fit(features, Y, groups=GROUPS)
        .predict(features)
        for copy in (False, True)
    )
    assert (features == 3 * X + 1).all()
    assert inplace == pytest.approx(copying)
