"""The faults that `planted_faults.py` plants, with one module for each part of the package."""

from planted import comparison, ensembles, estimators, expectation, replication, solvers

FAULTS = [
    fault
    for module in (comparison, ensembles, estimators, expectation, replication, solvers)
    for fault in module.FAULTS
]
