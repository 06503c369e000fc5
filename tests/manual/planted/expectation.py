"""Faults to plant in `worst_case_expectation`."""

from planted.fault import Fault

FAULTS = [
    Fault(
        "rho for rho^p on a finite support",
        "wasserstein/regularised.py",
        "return self.radius**self.order",
        "return self.radius",
        "wasserstein/test_expectation.py",
    ),
    Fault(
        "rho for rho^p on a box",
        "wasserstein/box/problem.py",
        "return self.radius**self.order",
        "return self.radius",
        "wasserstein/test_expectation.py",
    ),
    Fault(
        "a reference kernel that is not normalised",
        "wasserstein/box/gibbs.py",
        " + self._log_normaliser",
        "",
        "wasserstein/test_expectation.py",
    ),
    Fault(
        "a reference normalised once, not for each point",
        "wasserstein/regularised.py",
        "-self.costs / sigma, axis=1",
        "-self.costs / sigma",
        "wasserstein/test_expectation.py",
    ),
    Fault(
        "a temperature without lambda delta",
        "wasserstein/regularised.py",
        "temperature = self.epsilon + multiplier * self.delta",
        "temperature = self.epsilon",
        "wasserstein/test_regularised.py",
    ),
    Fault(
        "an understated gap: quadrature",
        "wasserstein/expectation.py",
        "abs(combination.gap) + combination.certificate.error",
        "abs(combination.gap)",
        "wasserstein/test_expectation.py",
    ),
    Fault(
        "one uniform grid on a wide box",
        "wasserstein/box/problem.py",
        " or bool(self.grid_spacing.max() > self.length_scale)",
        "",
        "wasserstein/test_expectation_scales.py",
    ),
]
