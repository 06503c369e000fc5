"""Equivalent representations of a problem give the same fit."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles.cases import GROUPS, LINEAR, MINIMAX, X, parametrize_cases, predict_outputs
from scipy import sparse
from sklearn.base import clone

from shiftproof import MinimaxClassifier


def assert_same_fit(case, model, X=X, unit=1.0, shift=0.0, power=1):
    """A gap of 1e-8 fixes the scores to about its square root."""
    expected = case.fitted_model
    assert model.objective_ / unit**power == pytest.approx(expected.objective_, rel=1e-6, abs=1e-6)
    assert (predict_outputs(model, X) - shift) / unit == pytest.approx(
        predict_outputs(expected), abs=1e-4
    )


def remove_ridge(case):
    """The ensemble's default classifier has a ridge, which depends on the columns' units."""
    if case.family + case.task != "MinimaxEnsembleClassifier":
        return case
    return replace(case, options=case.options | {"estimator": MinimaxClassifier("dro", alpha=0)})


@parametrize_cases(task="Regressor")
@pytest.mark.parametrize(("unit", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_fit_on_rescaled_or_shifted_y_is_equivariant(case, unit, shift):
    power = 1 if case.options.get("loss") == "absolute_error" else 2
    assert_same_fit(case, case.fit(y=case.y * unit + shift), unit=unit, shift=shift, power=power)


@parametrize_cases()
def test_fit_on_shifted_column_is_unchanged(case):
    shifted = X + np.array([1e9, 0, 0])
    assert_same_fit(case, case.fit(shifted), shifted)


@parametrize_cases("Minimax", "MinimaxEnsemble", "Divergence")
def test_fit_on_rescaled_columns_is_unchanged(case):
    case, scaled = remove_ridge(case), X * [1e6, 1e-6, 1]
    assert_same_fit(case, case.fit(scaled), scaled)


@parametrize_cases("Wasserstein", "EntropicWasserstein")
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_fit_on_rescaled_x_and_radius_is_unchanged(case, unit):
    powers = {"radius": 1, "label_cost": 1, "delta": 2}
    parameters = case.make_model().get_params()
    options = {name: parameters[name] * unit ** powers[name] for name in powers.keys() & parameters}
    assert_same_fit(case, case.fit(X * unit, **options), X * unit)


@parametrize_cases("Minimax", "MinimaxEnsemble", "Divergence")
def test_fit_with_duplicate_constant_and_collinear_columns_is_unchanged(case):
    case = remove_ridge(case)
    wide = np.column_stack([X, X[:, 0], np.full(60, 7.0), X[:, 0] - 2 * X[:, 1] + 1])
    assert_same_fit(case, case.fit(wide), wide)


@parametrize_cases("Minimax", "Divergence")
def test_fit_on_columns_equal_to_seven_digits_is_unchanged(case):
    nearly_collinear = X @ [[1, 1, 0], [0, 1e-7, 0], [0, 0, 1]]
    assert_same_fit(case, case.fit(nearly_collinear), nearly_collinear)


@parametrize_cases(*LINEAR, norm=2, one_per_loss=True)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_fit_with_euclidean_penalty_on_large_timestamps_is_rotation_invariant(case, container):
    options = {"max_iter": 40} | ({"alpha": 0.01} if hasattr(case.make_model(), "alpha") else {})
    midpoint, duration = 2**27 * X[:, 2], X[:, 0]
    times = np.column_stack([midpoint - duration, midpoint + duration, X[:, 1], X[:, 1]])
    rotated = np.column_stack([midpoint, duration, X[:, 1], np.zeros(60)]) * 2**0.5
    model, expected = case.fit(container(times), **options), case.fit(rotated, **options)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-6, abs=1e-6)
    assert predict_outputs(model, times) == pytest.approx(
        predict_outputs(expected, rotated), abs=1e-4
    )


@parametrize_cases("Wasserstein", norm=2)
def test_fit_on_column_duplicated_and_divided_by_root_2_is_unchanged(case):
    wide = np.column_stack([X[:, :1] / 2**0.5, X[:, :1] / 2**0.5, X[:, 1:], np.full(60, 7.0)])
    assert_same_fit(case, case.fit(wide), wide)


def _make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _split_entries(X):
    """A valid CSR matrix whose entries are each stored as two halves, in descending order."""
    halves = np.tile(X[:, ::-1] / 2, 2)
    return sparse.csr_array((halves.ravel(), np.tile([2, 1, 0], 120), 6 * np.arange(61)), X.shape)


@parametrize_cases(one_per_loss=True)
@pytest.mark.parametrize(
    "container",
    [
        np.float32,
        np.asfortranarray,
        _make_read_only,
        pd.DataFrame,
        sparse.coo_matrix,
        _split_entries,
    ],
)
def test_fit_on_any_container_of_x_is_unchanged(case, container):
    assert_same_fit(case, case.fit(container(X)), container(X))


@parametrize_cases(one_per_loss=True)
def test_fit_on_integer_data_equals_fit_on_floats(case):
    integers, y = np.round(40 * X).astype(np.int8), np.round(case.y * 10).astype(np.int8)
    model, float_model = case.fit(integers, y), case.fit(integers.astype(float), y.astype(float))
    assert predict_outputs(model, integers) == pytest.approx(
        predict_outputs(float_model, integers.astype(float))
    )


@parametrize_cases(one_per_loss=True)
def test_fit_on_data_frame_ignores_index_and_records_feature_names(case):
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(60)[::-1])
    model = case.fit(frame, pd.Series(case.y), pd.Series(np.ones(60), index=frame.index))
    assert_same_fit(case, model, frame)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("cba")])


@parametrize_cases(task="Classifier", one_per_loss=True)
@pytest.mark.parametrize("names", [[-1, 1, 2], [False, True], ["yes", "no", "maybe"]], ids=str)
def test_fit_on_relabelled_classes_is_unchanged(case, names):
    names = np.array([*names, 5] if case.multiclass else names[:2])
    model, expected = case.fit(y=names[case.y]), case.fitted_model
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-6, abs=1e-6)
    assert (model.predict(X) == names[expected.predict(X)]).all()
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        assert probabilities.min() >= 0
        assert probabilities.sum(axis=1) == pytest.approx(1)
        assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(X)).all()


@parametrize_cases(*MINIMAX, one_per_loss=True)
@pytest.mark.parametrize(
    "groups",
    [
        np.array([10**12, 7, -4])[GROUPS],
        [["west", "east", "north"][group] for group in GROUPS],
        pd.Categorical.from_codes(GROUPS, ["c", "a", "b", "unused"]),
    ],
    ids=["numbers", "strings", "categorical"],
)
def test_fit_on_relabelled_groups_is_unchanged(case, groups):
    model, expected = case.fit(targets={"groups": groups}), case.fitted_model
    assert_same_fit(case, model)
    risks = dict(zip(model.groups_, model.risks_, strict=True))
    assert [risks[label] for label in groups[:3]] == pytest.approx(expected.risks_, abs=1e-3)


@parametrize_cases(*LINEAR)
def test_fit_with_integer_weights_equals_fit_on_shuffled_repeated_rows(case):
    rng = np.random.default_rng(1)
    counts = rng.integers(3, size=60)
    rows = rng.permutation(np.repeat(np.arange(60), counts))
    targets = {"groups": GROUPS[rows]} if case.family == "Minimax" else {}
    # The debiased baseline and the moment scale use Kish's sample size, which repetition changes.
    options = {"baseline": "plugin", "scale": "bound"} if case.family == "Minimax" else {}
    repeated = case.fit(X[rows], case.y[rows], targets=targets, **options)
    # A row of weight zero is ignored, however large its values.
    weighted = case.fit(np.where(counts[:, None], X, 1e12), sample_weight=counts, **options)
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-6, abs=1e-6)


@parametrize_cases()
def test_fit_is_deterministic_and_does_not_modify_inputs_or_parameters(case):
    first = case.fitted_model
    expected, refitted = predict_outputs(first), clone(first)
    targets = {"groups": _make_read_only(GROUPS)} if case.family in MINIMAX else {}
    refitted.fit(*map(_make_read_only, (X, case.y, np.ones(60))), **targets)
    assert refitted.get_params() == case.make_model().get_params()
    for model in (first, refitted, pickle.loads(pickle.dumps(first))):
        assert (predict_outputs(model) == expected).all()
