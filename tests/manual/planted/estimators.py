"""Faults to plant in the linear estimators."""

from planted.fault import Fault

FAULTS = [
    Fault(
        "importance weights left unnormalised",
        "estimators/_targets.py",
        "weights /= masses",
        "pass",
        "estimators/test_minimax_estimators.py",
    ),
    Fault(
        "sample weights ignored by the linear models",
        "estimators/_base.py",
        "weights, reset), weights)",
        "weights, reset), np.ones(len(labels)))",
        "estimators/test_equivalent_inputs.py",
    ),
    Fault(
        "sample weights ignored within a group",
        "estimators/_targets.py",
        "sample_weight / masses[codes]",
        "1 / np.bincount(codes)[codes]",
        "estimators/test_minimax_estimators.py",
    ),
]
