"""The methods compared, and the reference models of each group, fitted on training rows alone."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

from shiftproof.comparison.summary import FOLDS
from shiftproof.estimators.divergence import DivergenceClassifier, DivergenceRegressor
from shiftproof.estimators.ensemble import MinimaxEnsembleClassifier, MinimaxEnsembleRegressor
from shiftproof.estimators.minimax import MinimaxClassifier, MinimaxRegressor
from shiftproof.estimators.scorers import compute_row_losses
from shiftproof.estimators.wasserstein import WassersteinClassifier, WassersteinRegressor
from shiftproof.exceptions import ConstantModelWarning, EffectiveSampleSizeWarning

GAMES: dict[str, dict[str, Any]] = {
    "DRO": {"criterion": "dro"},
    "MRO": {"criterion": "mro", "baseline": "plugin"},
    "debiased MRO": {"criterion": "mro", "baseline": "debiased"},
    "SMRO": {"criterion": "smro", "baseline": "debiased"},
}
ALPHAS = (1e-4, 1e-3, 1e-2, 1e-1)
TAILS = (0.5, 0.75, 0.9)
RADII = (0.002, 0.01, 0.05)
# Far below the sampling error of any held-out risk.
TOLERANCE = 1e-5
MAX_TRAINING_ROWS = {"linear": 80_000, "boosted": 10_000, "tuning": 6_000}
BOOSTING_PARAMS = {
    "max_iter": 20,
    "learning_rate": 0.25,
    "max_leaf_nodes": 8,
    "early_stopping": False,
}
ENSEMBLE_MAX_ITER = 8
# A group's reference model is fitted to its rows plus pooled rows with this total weight.
POOLED_WEIGHTS = (2, 50)
POOLED_ROWS = 200
MIN_ROWS_FOR_GROUP_MODEL = 100


def get_max_training_rows(model: str, classes: int) -> int:
    """Return the maximum number of training rows, divided by `classes` for multiclass models."""
    return MAX_TRAINING_ROWS[model] // (classes if classes > 2 else 1)


@dataclass(frozen=True)
class Sample:
    """Encoded rows. `classes` is 0 for regression, and `weights` are frequency weights."""

    X: NDArray
    y: NDArray
    groups: NDArray
    weights: NDArray
    classes: int

    def select_rows(self, rows: NDArray) -> "Sample":
        return Sample(
            self.X[rows], self.y[rows], self.groups[rows], self.weights[rows], self.classes
        )

    def subsample_rows(self, size: int, rng: np.random.Generator) -> "Sample":
        """Subsample the largest groups and classes to about `size` rows, keeping their weight."""
        if len(self.y) <= size:
            return self
        strata = self.groups * self.classes + self.y if self.classes else self.groups
        counts = np.bincount(strata)
        # The cap is the largest one at which the sum of min(counts, cap) is at most `size`.
        sorted_counts = np.sort(counts)
        n_capped = np.arange(len(counts), 0, -1)
        candidate_caps = (size - np.cumsum(sorted_counts) + sorted_counts) // n_capped
        cap = max(candidate_caps.max(), FOLDS)
        order = np.lexsort((rng.random(len(strata)), strata))
        ranks = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata[order]]
        rows = np.sort(order[ranks < cap])
        subsample = self.select_rows(rows)
        weight_factors = np.maximum(counts / cap, 1)[strata[rows]]
        return replace(subsample, weights=subsample.weights * weight_factors)

    def compute_group_risks(self, model: Any) -> NDArray:
        totals = np.bincount(self.groups, self.weights * compute_row_losses(model, self.X, self.y))
        return totals / self.group_weights

    @property
    def group_weights(self) -> NDArray:
        return np.bincount(self.groups, self.weights)

    def rescale_groups(self, group_weights: NDArray) -> "Sample":
        weight_factors = (group_weights / self.group_weights)[self.groups]
        return replace(self, weights=self.weights * weight_factors)

    def balance_groups(self) -> "Sample":
        """Give every group the same weight, keeping the total weight."""
        return self.rescale_groups(self.group_weights.mean(keepdims=True))

    def fit(self, model: Any, **metadata: NDArray) -> Any:
        with warnings.catch_warnings():
            # A grid may hold values that give a constant model, and the report gives each group's
            # size and held-out risk, so neither warning would tell the user anything.
            warnings.simplefilter("ignore", ConstantModelWarning)
            warnings.simplefilter("ignore", EffectiveSampleSizeWarning)
            return model.fit(self.X, self.y, sample_weight=self.weights, **metadata)


class LinearMethods:
    """Linear models. The ridge is tuned once, for ERM, and shared; Wasserstein DRO has its own."""

    def __init__(self, train: Sample, rng: np.random.Generator) -> None:
        self.rng = rng
        self.train = train.subsample_rows(get_max_training_rows("linear", train.classes), rng)
        tuning = train.subsample_rows(get_max_training_rows("tuning", train.classes), rng)
        train_rows, validation_rows = next(_make_splitter(rng).split(tuning.X, tuning.groups))
        self.inner_train = tuning.select_rows(train_rows)
        self.validation = tuning.select_rows(validation_rows)
        minimax = MinimaxClassifier if train.classes else MinimaxRegressor
        # Without groups there is one target, and its worst risk is the mean risk.
        erm = partial(minimax, criterion="dro", require_groups=False, tol=TOLERANCE)
        group_proportions = train.group_weights / train.group_weights.sum()
        self.erm = self._tune_parameter(erm, "alpha", ALPHAS, group_proportions.dot)

    def fit_methods(self) -> Iterator[tuple[str, Any]]:
        train = self.train
        yield "ERM", train.fit(self.erm())
        yield "balanced ERM", train.balance_groups().fit(self.erm())
        for name, params in GAMES.items():
            yield name, train.fit(self.erm(**params), groups=train.groups)
        divergence = DivergenceClassifier if train.classes else DivergenceRegressor
        cvar = partial(divergence, divergence="cvar", alpha=self.erm().alpha, tol=TOLERANCE)
        yield "CVaR", train.fit(self._tune_parameter(cvar, "tail", TAILS, np.max)())
        if train.classes <= 2:
            wasserstein_class = WassersteinClassifier if train.classes else WassersteinRegressor
            wasserstein = self._tune_parameter(
                partial(wasserstein_class, tol=TOLERANCE), "radius", RADII, np.max
            )
            yield "Wasserstein DRO", train.fit(wasserstein())

    def fit_references(self) -> Iterator[tuple[str, int, Any]]:
        constant = self.train.fit(DummyClassifier() if self.train.classes else DummyRegressor())
        for group in range(self.train.groups.max() + 1):
            yield "constant", group, constant
        for weight in POOLED_WEIGHTS:
            for group, sample in _iter_group_samples(self.train, weight, self.rng):
                yield f"own rows and {weight} pooled", group, sample.fit(self.erm())

    def _tune_parameter(
        self, model: partial, parameter: str, grid: Sequence[float], score: Callable[[NDArray], Any]
    ) -> partial:
        """Fix `parameter` at the value in `grid` that minimises `score` of the validation risks."""
        return min(
            (partial(model, **{parameter: value}) for value in grid),
            key=lambda make_model: score(
                self.validation.compute_group_risks(self.inner_train.fit(make_model()))
            ),
        )


class BoostedMethods:
    """Small gradient-boosted trees with fixed settings, alone or in a minimax ensemble."""

    def __init__(self, train: Sample, rng: np.random.Generator) -> None:
        self.rng = rng
        self.train = train.subsample_rows(get_max_training_rows("boosted", train.classes), rng)
        booster_class = (
            HistGradientBoostingClassifier if train.classes else HistGradientBoostingRegressor
        )
        self.learner = partial(booster_class, **BOOSTING_PARAMS, random_state=0)
        self.pooled = self.train.fit(self.learner())

    def fit_methods(self) -> Iterator[tuple[str, Any]]:
        train = self.train
        yield "ERM", self.pooled
        yield "balanced ERM", train.balance_groups().fit(self.learner())
        ensemble = MinimaxEnsembleClassifier if train.classes else MinimaxEnsembleRegressor
        split = [next(_make_splitter(self.rng).split(train.X, train.groups))]
        for name, params in GAMES.items():
            model = ensemble(
                self.learner(), **params, cv=split, max_iter=ENSEMBLE_MAX_ITER, random_state=0
            )
            # max_iter limits the run time, so stopping before the tolerance is expected.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                train.fit(model, groups=train.groups)
            yield name, model

    def fit_references(self) -> Iterator[tuple[str, int, Any]]:
        weight, sizes = POOLED_WEIGHTS[-1], np.bincount(self.train.groups)
        for group, sample in _iter_group_samples(self.train, weight, self.rng):
            has_enough_rows = sizes[group] >= MIN_ROWS_FOR_GROUP_MODEL
            model = sample.fit(self.learner()) if has_enough_rows else self.pooled
            yield f"own rows and {weight} pooled", group, model


def _make_splitter(rng: np.random.Generator) -> StratifiedKFold:
    return StratifiedKFold(FOLDS, shuffle=True, random_state=int(rng.integers(2**32)))


def _iter_group_samples(
    train: Sample, pooled_weight: float, rng: np.random.Generator
) -> Iterator[tuple[int, Sample]]:
    """Yield each group's rows plus low-weight pooled rows, to cover absent classes and levels."""
    pooled = replace(train, groups=np.zeros_like(train.groups)).subsample_rows(POOLED_ROWS, rng)
    pooled_weights = pooled.weights * pooled_weight / pooled.weights.sum()
    for group in range(train.groups.max() + 1):
        group_sample = train.select_rows(np.flatnonzero(train.groups == group))
        y = np.concatenate([group_sample.y, pooled.y])
        weights = np.concatenate(
            [group_sample.weights / group_sample.weights.mean(), pooled_weights]
        )
        X = np.vstack([group_sample.X, pooled.X])
        yield group, Sample(X, y, np.zeros(len(y), dtype=int), weights, train.classes)
