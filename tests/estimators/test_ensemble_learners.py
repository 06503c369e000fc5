"""Weights and class labels reach boosters and scikit-learn's meta-estimators."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from shiftproof import MinimaxEnsembleClassifier, MinimaxEnsembleRegressor

rng = np.random.default_rng(0)
GROUPS = np.repeat([0, 1], [120, 60])
X = rng.normal(size=(180, 2))
SCORES = X[:, 0] * np.where(GROUPS, -1, 1) + 0.3 * rng.normal(size=180)
# Group 1 lacks the middle class.
CODES = np.where(GROUPS, 2 * (SCORES > 0), np.digitize(SCORES, [-0.5, 0.5]))
NAMES = np.array(["a", "b", "c"])

# With constant features the best model is the weighted frequency of class 1: 0.9, not 0.1.
CONSTANT, RARE = np.zeros((400, 1)), (np.arange(400) % 10 == 0).astype(int)
RARE_WEIGHTS = np.where(RARE, 81.0, 1.0)[:, None]

XGBOOST = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 3, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
TREE = DecisionTreeClassifier()
PIPELINE = make_pipeline(StandardScaler(), TREE)
REGRESSION_PIPELINE = make_pipeline(StandardScaler(), LinearRegression())
CLASSIFIERS = {
    "xgboost": XGBClassifier(**XGBOOST),
    "lightgbm": LGBMClassifier(**LIGHTGBM),
    "pipeline": PIPELINE,
    "calibrated pipeline": CalibratedClassifierCV(PIPELINE, cv=2, method="isotonic"),
    "one-vs-rest": OneVsRestClassifier(TREE),
    "one-vs-rest of xgboost": OneVsRestClassifier(XGBClassifier(**XGBOOST)),
    "one-vs-rest of lightgbm": OneVsRestClassifier(LGBMClassifier(**LIGHTGBM)),
    "one-vs-rest of bagging": OneVsRestClassifier(BaggingClassifier(n_estimators=2)),
    "stacking": StackingClassifier([("a", PIPELINE)], cv=2),
    "voting": VotingClassifier([("a", PIPELINE), ("b", TREE), ("c", "drop")], voting="soft"),
    "bagging": BaggingClassifier(n_estimators=2),
    "search": GridSearchCV(PIPELINE, {"decisiontreeclassifier": [TREE]}, cv=2),
    "threshold": FixedThresholdClassifier(TREE),
}
REGRESSORS = {
    "transformed target": TransformedTargetRegressor(
        REGRESSION_PIPELINE, transformer=StandardScaler()
    ),
    "voting": VotingRegressor([("a", REGRESSION_PIPELINE)]),
    "stacking": StackingRegressor([("a", REGRESSION_PIPELINE)], REGRESSION_PIPELINE, cv=2),
    "search": RandomizedSearchCV(REGRESSION_PIPELINE, {}, n_iter=1, cv=2, scoring="r2"),
}


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield


def fit_groups(learner, y, **options):
    """One iteration suffices for the baselines, and every gap is within this tolerance."""
    model = MinimaxEnsembleClassifier(learner, baseline="plugin", tol=1e9, **options)
    return model.fit(X, y, groups=GROUPS)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_receives_the_weights(routing, name):
    model = MinimaxEnsembleClassifier(CLASSIFIERS[name])
    model.fit(CONSTANT, RARE, importance_weights=RARE_WEIGHTS)
    # Bagging resamples 400 rows: four standard errors are 0.06.
    tolerance = 0.06 if "bagging" in name else 1e-3
    assert model.predict_proba(CONSTANT[:1])[0, 1] == pytest.approx(0.9, abs=tolerance)


@pytest.mark.parametrize("learner", [OneVsOneClassifier(TREE), AdaBoostClassifier(n_estimators=1)])
def test_voting_classifier_receives_the_weights(routing, learner):
    model = MinimaxEnsembleClassifier(learner).fit(CONSTANT, RARE, importance_weights=RARE_WEIGHTS)
    assert model.predict(CONSTANT[:1]) == [1]


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor_receives_the_weights(routing, name):
    model = MinimaxEnsembleRegressor(REGRESSORS[name])
    model.fit(CONSTANT, RARE, importance_weights=RARE_WEIGHTS)
    assert model.predict(CONSTANT[:1]) == pytest.approx(0.9)


def test_calibrated_pipeline_passes_the_weights_to_its_last_step(routing):
    model = MinimaxEnsembleClassifier(CLASSIFIERS["calibrated pipeline"])
    model.fit(CONSTANT, RARE, importance_weights=RARE_WEIGHTS)
    inner = model.estimators_[0].calibrated_classifiers_[0].estimator
    assert inner.predict_proba(CONSTANT[:1])[0, 1] == pytest.approx(0.9)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_search_selects_by_weighted_scores(routing, is_nested, scoring):
    learner, key = make_pipeline(DummyRegressor(strategy="constant")), "dummyregressor__constant"
    if is_nested:
        learner, key = VotingRegressor([("a", learner)]), f"a__{key}"
    search = GridSearchCV(learner, {key: [0.1, 0.9]}, cv=2, scoring=scoring)
    model = MinimaxEnsembleRegressor(search).fit(CONSTANT, RARE, importance_weights=RARE_WEIGHTS)
    assert model.predict(CONSTANT[:1]) == pytest.approx(0.9)


def test_transformer_receives_the_weights_only_on_request():
    with config_context(enable_metadata_routing=True):
        scalers = StandardScaler(), StandardScaler().set_fit_request(sample_weight=True)
    for scaler, expected in zip(scalers, (0.1, 0.9), strict=True):
        model = MinimaxEnsembleClassifier(make_pipeline(scaler, TREE))
        model.fit(RARE[:, None], RARE, importance_weights=RARE_WEIGHTS)
        assert model.estimators_[0][0].mean_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (CalibratedClassifierCV(KNeighborsClassifier()), "KNeighborsClassifier does not"),
        (
            OneVsRestClassifier(make_pipeline(KNeighborsClassifier())),
            "KNeighborsClassifier does not",
        ),
        (OneVsRestClassifier(AdaBoostClassifier()), "cannot reach AdaBoostClassifier"),
        (GridSearchCV(PIPELINE, {}, scoring=lambda model, X, y: 0), "cannot reach scoring"),
        (LogisticRegression(class_weight={"z": 2}), "class_weight has the key 'z'"),
        (DummyClassifier(strategy="constant", constant="b"), "constant='b' is not among"),
        (GaussianNB(priors=[0.5, 0.5]), "priors must have one entry for each class"),
        (GridSearchCV(TREE, {}, scoring=make_scorer(f1_score, pos_label="c")), "pos_label"),
    ],
)
def test_fit_with_an_unusable_learner_names_the_cause(routing, learner, message):
    with pytest.raises(ValueError, match=message):
        fit_groups(learner, NAMES[CODES])


LOGISTIC = LogisticRegression(class_weight={"c": 2, "b": 9})
BINARY_LOGISTIC = LogisticRegression(class_weight={1: 2})


@pytest.mark.parametrize(
    ("learner", "binary_equivalent"),
    [
        (XGBClassifier(**XGBOOST), XGBClassifier(**XGBOOST)),
        (XGBClassifier(num_class=3, **XGBOOST), XGBClassifier(**XGBOOST)),
        pytest.param(
            XGBClassifier(scale_pos_weight=9, **XGBOOST),
            XGBClassifier(**XGBOOST),
            marks=pytest.mark.filterwarnings("ignore:(?s).*scale_pos_weight"),
        ),
        (
            XGBClassifier(objective="multi:softprob", **XGBOOST),
            XGBClassifier(objective="multi:softprob", num_class=2, **XGBOOST),
        ),
        (
            LGBMClassifier(objective="multiclass", num_class=3, **LIGHTGBM),
            LGBMClassifier(objective="multiclass", num_class=2, **LIGHTGBM),
        ),
        (
            LGBMClassifier(class_weight={"c": 2, "b": 9}, scale_pos_weight=9, **LIGHTGBM),
            LGBMClassifier(class_weight={1: 2}, **LIGHTGBM),
        ),
        (GaussianNB(priors=[0.2, 0.5, 0.3]), GaussianNB(priors=[0.4, 0.6])),
        (make_pipeline(LOGISTIC), BINARY_LOGISTIC),
        (
            VotingClassifier([("a", LogisticRegression(class_weight={2: 2}))], voting="soft"),
            BINARY_LOGISTIC,
        ),
        (GridSearchCV(LogisticRegression(), {"class_weight": [{"c": 2}]}, cv=2), BINARY_LOGISTIC),
        (OneVsRestClassifier(BINARY_LOGISTIC), BINARY_LOGISTIC),
    ],
)
def test_baseline_of_a_group_without_the_middle_class_is_its_binary_fit(learner, binary_equivalent):
    features, y = X[GROUPS == 1], CODES[GROUPS == 1] // 2
    expected = log_loss(y, clone(binary_equivalent).fit(features, y).predict_proba(features))
    # XGBoost computes in single precision.
    assert fit_groups(learner, NAMES[CODES]).baselines_[1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "learner",
    [
        DummyClassifier(strategy="constant", constant=1),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.0, pos_label=1),
    ],
)
def test_parameter_that_names_a_label_is_not_read_as_an_index(learner):
    model = fit_groups(learner, 1 + (SCORES > 0), loss="error_rate")
    assert (model.predict(X) == 1).all()


@pytest.mark.parametrize("final", [None, RidgeClassifier()])
def test_stacking_uses_log_loss_if_the_fitted_model_has_probabilities(routing, final):
    y = SCORES > 0
    model = fit_groups(StackingClassifier([("a", GaussianNB())], final, cv=2), y)
    assert hasattr(model, "predict_proba") == (final is None)
    losses = (
        -np.log(model.predict_proba(X)[range(180), 1 * y])
        if final is None
        else model.predict(X) != y
    )
    assert model.risks_ == pytest.approx([losses[group == GROUPS].mean() for group in (0, 1)])
