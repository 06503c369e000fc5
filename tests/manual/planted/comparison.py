"""Faults to plant in `shiftproof compare`."""

from planted.fault import Fault

FAULTS = [
    Fault(
        "an encoder fitted on the held-out rows",
        "comparison/study.py",
        "fit(dataset.features.iloc[train_rows])",
        "fit(dataset.features)",
        "comparison/test_study.py",
    ),
    Fault(
        "intervals that treat the splits as independent",
        "comparison/summary.py",
        "1 / n_splits + 1 / (FOLDS - 1)",
        "1 / n_splits",
        "comparison/test_summary.py",
    ),
]
