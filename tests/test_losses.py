import numpy as np
import pytest
from numpy.testing import assert_allclose

from shiftproof.losses import ABSOLUTE_ERROR, HINGE, LOG_LOSS, LOSSES, MULTINOMIAL_LOSS

SCORES = np.linspace(-6.1, 6.3, 40)
LABELS = np.resize([-1.0, 1.0], 40)
FORMULAS = {
    "squared_error": (LABELS - SCORES) ** 2,
    "absolute_error": abs(LABELS - SCORES),
    "log_loss": np.log(1 + np.exp(-LABELS * SCORES)),
    "hinge": np.clip(1 - LABELS * SCORES, 0, None),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_value_and_derivatives_match_formula_and_finite_differences(name):
    loss, step = LOSSES[name], 1e-5
    assert_allclose(loss.compute_value(SCORES, LABELS), FORMULAS[name])

    def compute_curvature(scores, y):
        return loss.compute_derivatives(scores, y)[1]

    for function, derivative in [
        (loss.compute_value, loss.compute_slope),
        (loss.compute_slope, compute_curvature),
    ]:
        difference = function(SCORES + step, LABELS) - function(SCORES - step, LABELS)
        assert_allclose(derivative(SCORES, LABELS), difference / (2 * step), atol=1e-8)


@pytest.mark.parametrize("name", FORMULAS)
def test_compute_conjugate_at_slope_satisfies_fenchel_young_equality(name):
    slope = LOSSES[name].compute_slope(SCORES, LABELS)
    expected = slope * SCORES - FORMULAS[name]
    assert_allclose(LOSSES[name].compute_conjugate(slope, LABELS), expected, atol=1e-12)


@pytest.mark.parametrize("loss", [ABSOLUTE_ERROR, HINGE, LOG_LOSS])
def test_compute_conjugate_outside_slope_bounds_is_infinite(loss):
    assert np.isposinf(loss.compute_conjugate(np.array([-1.001, 1.001]), np.ones(2))).all()


@pytest.mark.parametrize("name", ["absolute_error", "hinge"])
def test_compute_pieces_has_maximum_equal_to_formula(name):
    slopes, offsets = LOSSES[name].compute_pieces(LABELS)
    assert_allclose((slopes * SCORES + offsets).max(axis=0), FORMULAS[name])


def test_log_losses_at_extreme_margins_keep_relative_accuracy():
    margins, expected = np.array([-1e300, -800, 50, 1e300]), [1e300, 800, np.exp(-50), 0]
    assert_allclose(LOG_LOSS.compute_value(margins, np.ones(4)), expected)
    assert_allclose(LOG_LOSS.compute_slope(margins, np.ones(4)), [-1, -1, -np.exp(-50), 0])
    scores, labels = np.column_stack([0 * margins, margins]), np.ones(4, int)
    assert_allclose(MULTINOMIAL_LOSS.compute_value(scores, labels), expected)
    assert_allclose(MULTINOMIAL_LOSS.compute_slope(scores, labels)[:, 1], [-1, -1, -np.exp(-50), 0])


def test_multinomial_loss_matches_negative_log_softmax():
    scores, labels = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 3
    softmax = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    values, slopes = -np.log(softmax[np.arange(9), labels]), softmax - np.eye(3)[labels]
    assert_allclose(MULTINOMIAL_LOSS.compute_value(scores, labels), values)
    assert_allclose(MULTINOMIAL_LOSS.compute_derivatives(scores, labels), (slopes, softmax))
    assert_allclose(
        MULTINOMIAL_LOSS.compute_conjugate(slopes, labels), np.vecdot(slopes, scores) - values
    )
    assert np.isposinf(MULTINOMIAL_LOSS.compute_conjugate(slopes + 0.01, labels)).all()
    assert np.isposinf(MULTINOMIAL_LOSS.compute_conjugate(-slopes, labels)).all()
