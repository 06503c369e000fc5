"""Faults to plant in the replication's checks."""

from planted.fault import Fault

FAULTS = [
    Fault(
        "a control that cannot fail",
        "replication/checks.py",
        "passed=is_violated",
        "passed=True",
        "replication/test_machinery.py",
    ),
    Fault(
        "a verdict that needs only one passing check",
        "replication/runner.py",
        "if all(check.passed",
        "if any(check.passed",
        "replication/test_machinery.py",
    ),
    Fault(
        "one random stream for every shard",
        "replication/runner.py",
        "/{shard}",
        "",
        "replication/test_machinery.py",
    ),
    Fault(
        "a standard error that does not shrink",
        "replication/statistics.py",
        " / np.sqrt(influence.size)",
        "",
        "replication/test_machinery.py",
    ),
]
