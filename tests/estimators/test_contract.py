"""scikit-learn's own checks, on every estimator."""

import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import shiftproof

NAMES = [name for name in shiftproof.__all__ if name.endswith(("Regressor", "Classifier"))]
REPETITION_CHECKS = [
    f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
]


def make_estimator(name):
    """The checks pass no targets, which the minimax estimators refuse by default."""
    options = {"require_groups": False} if name.startswith("Minimax") else {}
    return getattr(shiftproof, name)(**options)


def list_expected_failures(estimator):
    if is_classifier(estimator) and "Wasserstein" not in type(estimator).__name__:
        reason = "The default ridge uses Kish's sample size, which repeating a row changes."
        return dict.fromkeys(REPETITION_CHECKS, reason)
    return {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(
    [make_estimator(name) for name in NAMES], expected_failed_checks=list_expected_failures
)
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MinimaxClassifier", "DivergenceClassifier"])
@pytest.mark.parametrize("check_name", REPETITION_CHECKS)
def test_fit_with_integer_weights_and_explicit_alpha_equals_repeated_rows(name, check_name):
    estimator = make_estimator(name).set_params(alpha=0.01)
    checks = estimator_checks_generator(estimator)
    next(check for _, check in checks if check.func.__name__ == check_name)(estimator)
