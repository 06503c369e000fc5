"""Fit every method on repeated splits of a data set, and record its held-out risk in each group."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

from shiftproof.comparison.dataset import Dataset
from shiftproof.comparison.encoding import check_encoded_size, compute_quantile_bins, make_encoder
from shiftproof.comparison.methods import (
    BoostedMethods,
    LinearMethods,
    Sample,
    get_max_training_rows,
)
from shiftproof.comparison.summary import FOLDS, HeldOut, MethodKey
from shiftproof.estimators.scorers import compute_row_losses


def describe_protocol(dataset: Dataset, repeats: int, boosted: bool) -> Iterator[str]:
    """Yield messages that state the number of splits and any subsampling of training rows."""
    yield f"Holding out a quarter of each group, {repeats * FOLDS} times."
    for model in ("linear", "boosted") if boosted else ("linear",):
        max_rows = get_max_training_rows(model, len(dataset.class_names))
        if max_rows < len(dataset.target) * (1 - 1 / FOLDS):
            yield (
                f"The {model} models train on about {max_rows:,} rows; small groups are kept whole."
            )


def run_study(
    dataset: Dataset,
    seeds: Sequence[int],
    boosted: bool = True,
    jobs: int = 1,
    report_progress: Callable[[int, int], None] = lambda done, total: None,
) -> HeldOut:
    """Cross-validate once for each seed, in folds stratified by group."""
    check_encoded_size(dataset.features, len(dataset.class_names))
    tasks = []
    for seed in seeds:
        splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
        for fold, rows in enumerate(splitter.split(dataset.features, dataset.groups)):
            rng = np.random.default_rng([seed, fold])
            tasks.append(delayed(evaluate_split)(dataset, *rows, boosted, rng))
    splits = []
    report_progress(0, len(tasks))
    for split in Parallel(min(jobs, len(tasks)), return_as="generator")(tasks):
        splits.append(split)
        report_progress(len(splits), len(tasks))
    return HeldOut(
        {name: np.vstack([s.risks[name] for s in splits]) for name in splits[0].risks},
        {name: np.vstack([s.references[name] for s in splits]) for name in splits[0].references},
        np.vstack([split.rows for split in splits]),
        np.concatenate([split.unconverged for split in splits]),
    )


def evaluate_split(
    dataset: Dataset,
    train_rows: NDArray,
    test_rows: NDArray,
    boosted: bool,
    rng: np.random.Generator,
) -> HeldOut:
    """Encode, tune and fit on `train_rows`, and compute each group's risk on `test_rows`."""
    encoder = make_encoder(dataset.features).fit(dataset.features.iloc[train_rows])
    X = encoder.transform(dataset.features)
    full_sample = Sample(
        X, dataset.target, dataset.groups, np.ones(len(X)), len(dataset.class_names)
    )
    families: dict[str, tuple[type[LinearMethods | BoostedMethods], Sample]] = {
        "linear": (LinearMethods, full_sample)
    }
    if boosted:
        families["boosted"] = (
            BoostedMethods,
            replace(full_sample, X=compute_quantile_bins(X, train_rows)),
        )

    risks: dict[MethodKey, NDArray] = {}
    references: dict[MethodKey, NDArray] = {}
    test_row_counts = np.bincount(dataset.groups[test_rows])[None]
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", ConvergenceWarning)
        for family, (family_class, sample) in families.items():
            fitter = family_class(sample.select_rows(train_rows), rng)
            test = sample.select_rows(test_rows)
            for method, model in fitter.fit_methods():
                risks[family, method] = test.compute_group_risks(model)[None]
            for method, group, model in fitter.fit_references():
                group_test = test.select_rows(np.flatnonzero(test.groups == group))
                reference = references.setdefault((family, method), np.zeros(test_row_counts.shape))
                reference[0, group] = compute_row_losses(model, group_test.X, group_test.y).mean()
    other_warnings = [
        warning.message for warning in caught_warnings if warning.category is not ConvergenceWarning
    ]
    for message in other_warnings:
        warnings.warn(message, stacklevel=2)
    unconverged_count = len(caught_warnings) - len(other_warnings)
    return HeldOut(risks, references, test_row_counts, np.array([unconverged_count]))
