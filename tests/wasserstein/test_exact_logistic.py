import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.wasserstein import compute_logistic_suprema

from shiftproof.linalg.design import Design
from shiftproof.wasserstein.exact.logistic import LogisticExcess, SmoothLogisticEnvelope


@pytest.mark.parametrize("moreau_parameter", [1e-6, 0.5, 1.999, 2.0, 2.001, 5.0, 300.0])
def test_logistic_excess_matches_global_maximum_on_grid(moreau_parameter):
    margins = moreau_parameter + np.array([-50, -3, -0.1, -1e-9, 0, 1e-9, 0.1, 3, 50])
    hinge = np.maximum(moreau_parameter - margins, 0)
    suprema = (
        hinge
        + LogisticExcess.from_distances(np.abs(margins - moreau_parameter), moreau_parameter).value
    )
    assert_allclose(
        suprema, compute_logistic_suprema(margins, 1 / (4 * moreau_parameter)), rtol=1e-11
    )


def test_smooth_supremum_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    design = Design.from_data(rng.normal(size=(20, 2)))
    supremum = SmoothLogisticEnvelope(design, np.full(20, 0.05), rng.choice([-1.0, 1.0], 20))
    point = np.array([1.0, -0.5, 0.2, 1.3])
    gradient, hessian = supremum(point)[1]()
    for k, step in enumerate(1e-5 * np.eye(4)):
        above, below = supremum(point + step), supremum(point - step)
        assert (above[0] - below[0]) / 2e-5 == pytest.approx(gradient[k], abs=1e-8)
        assert_allclose((above[1]()[0] - below[1]()[0]) / 2e-5, hessian[k], atol=1e-7)
