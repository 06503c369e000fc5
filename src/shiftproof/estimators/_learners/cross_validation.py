"""The oracle of an ensemble's game, whose risks are measured on each fold's test rows."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed

from shiftproof.estimators._learners.game_loss import GameLoss
from shiftproof.estimators._learners.learner import Learner
from shiftproof.estimators._targets import MAX_NAMED_TARGETS, list_labels
from shiftproof.minimax.targets import Targets

Fold = tuple[NDArray, NDArray]

# A learner with internal cross-validation, of up to ten folds, may need this many rows a class.
MIN_ROWS_PER_CLASS = 10


def make_stratified_folds(strata: NDArray, n_splits: int, rng: np.random.RandomState) -> list[Fold]:
    """Assign each stratum's shuffled rows to the folds in rotation, for strata of any size."""
    # Strata are taken in order of appearance, so that renaming a group or class changes no fold.
    _, first_rows, codes = np.unique(strata, return_index=True, return_inverse=True)
    order = np.lexsort((rng.permutation(len(strata)), first_rows[codes]))
    fold_indices = np.argsort(order) % n_splits
    return [
        (np.flatnonzero(fold_indices != index), np.flatnonzero(fold_indices == index))
        for index in range(n_splits)
    ]


@dataclass(frozen=True)
class CrossValidatedOracle:
    """Fits and scores a learner on each fold. For training risks, one fold tests all rows."""

    learner: Learner
    loss: GameLoss
    targets: Targets
    folds: list[Fold]
    n_jobs: int | None

    def __post_init__(self) -> None:
        if not self._test_masses.all():
            label = list_labels(self.targets.labels[self._test_masses == 0])[0]
            raise ValueError(f"cv holds out no row of the target {label!r}.")

    @cached_property
    def _test_masses(self) -> NDArray:
        test_rows = np.concatenate([test for _, test in self.folds])
        test_counts = np.bincount(test_rows, minlength=len(self.learner.y))
        return self.targets.compute_means(test_counts.astype(float))

    def _evaluate_fold(
        self, weights: NDArray, train: NDArray, test: NDArray
    ) -> tuple[Any, NDArray]:
        # The mixture may be concentrated on a target that has no training row in this fold.
        weights = weights if weights[train].any() else self.learner.sample_weight
        model = self.learner.fit(train, weights[train])
        # A row of weight zero is absent, and its y may be outside the domain of the loss.
        test = test[self.learner.sample_weight[test] > 0]
        losses = self.loss.compute_losses(self.learner, model, test) if len(test) else np.zeros(0)
        if not np.isfinite(losses).all():
            raise ValueError(
                f"loss ({self.loss.name}) is not finite on row {test[~np.isfinite(losses)][0]}: "
                "y or the estimator's prediction is outside its domain."
            )
        return model, np.bincount(test, losses, len(weights))

    def compute_best_response(self, mixture: NDArray) -> tuple[tuple[NDArray, Any], NDArray]:
        """Return the mixture of targets with its first fold's model, and each target's risk."""
        weights = self.targets.mix_weights(mixture)
        results = Parallel(self.n_jobs if len(self.folds) > 1 else 1)(
            delayed(self._evaluate_fold)(weights, train, test) for train, test in self.folds
        )
        total_losses = np.sum([losses for _, losses in results], axis=0, dtype=float)
        return (mixture, results[0][0]), self.targets.compute_means(
            total_losses
        ) / self._test_masses

    def _is_too_small(self, rows: NDArray) -> bool:
        class_count = len(np.unique(self.learner.y[rows])) if len(self.learner.classes) else 1
        return len(rows) < MIN_ROWS_PER_CLASS * class_count

    def _compute_target_risk(
        self, label: Any, rows: NDArray, weights: NDArray, fold_masks: NDArray
    ) -> tuple[float, str | None]:
        """Return the risk of a fit to one target, and the learner's error if it was too small."""
        total_loss = total_weight = 0.0
        for is_train, is_test in fold_masks:
            if not is_test.any():
                continue
            if not is_train.any():
                return np.inf, None
            try:
                model = self.learner.fit(rows[is_train], weights[is_train])
            except ValueError as error:
                if self._is_too_small(rows[is_train]):
                    return np.inf, f"target {label!r} ({is_train.sum()} rows): {error}"
                error.add_note(
                    f"estimator was being fitted to the target {label!r} alone, for its baseline. "
                    "Merge that target with another, or use criterion='dro', which needs none."
                )
                raise
            losses = self.loss.compute_losses(self.learner, model, rows[is_test])
            total_loss += weights[is_test] @ losses
            total_weight += weights[is_test].sum()
        return total_loss / total_weight, None

    def compute_target_risks(self, verbose: int) -> NDArray:
        """Return each target's risk under a fit to it alone; infinite if it is too small to fit."""
        all_rows = np.arange(len(self.learner.y))
        masks = np.array([[np.isin(all_rows, part) for part in fold] for fold in self.folds])
        labelled = zip(
            list_labels(self.targets.labels), self.targets.iterate_members(), strict=True
        )
        results = Parallel(self.n_jobs, verbose=verbose)(
            delayed(self._compute_target_risk)(label, rows, weights, masks[..., rows])
            for label, (rows, weights) in labelled
        )
        if failures := [failure for _, failure in results if failure]:
            warnings.warn(
                f"estimator cannot be fitted to {len(failures)} small target(s) alone, so their "
                "baselines are the risks of the fit to all targets.\n"
                + "\n".join(failures[:MAX_NAMED_TARGETS]),
                FitFailedWarning,
                stacklevel=4,
            )
        return np.array([risk for risk, _ in results])
