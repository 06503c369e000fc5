"""What both minimax ensembles share: validation, the game, and the mixture's prediction."""

import sys
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from shiftproof.estimators import _checks
from shiftproof.estimators._base import warn_unconverged
from shiftproof.estimators._learners.composition import is_estimator
from shiftproof.estimators._learners.cross_validation import (
    CrossValidatedOracle,
    Fold,
    make_stratified_folds,
)
from shiftproof.estimators._learners.game_loss import resolve_game_loss
from shiftproof.estimators._learners.learner import (
    Learner,
    clone_learner,
    compute_response,
    copy_features,
)
from shiftproof.estimators._learners.weight_routing import configure_weight_route
from shiftproof.estimators._migration import MigratingEstimator
from shiftproof.estimators._targets import (
    check_targets_given,
    read_scales,
    read_targets,
    warn_if_targets_small,
)
from shiftproof.estimators.minimax import Baseline, Criterion, ScaleRule
from shiftproof.linalg.weights import compute_effective_size
from shiftproof.minimax import games
from shiftproof.minimax.criteria import compute_offsets_and_scales
from shiftproof.minimax.targets import Targets

Solver = Literal["corrective", "exponentiated_gradient"]

# NumPy's legacy generator, which scikit-learn uses, takes 32-bit seeds; some learners, signed ones.
SEED_LIMIT = 2**31
# Mixtures of targets that agree to this many decimals share one call of the oracle.
CACHE_DECIMALS = 12


def _normalize_sample_weight(weights: NDArray) -> NDArray:
    """Rescale to sum to Kish's effective sample size, the n that a learner's penalty sees."""
    return weights * (compute_effective_size(weights) / weights.sum())


class MinimaxEnsemble(MigratingEstimator):
    """A mixture of a learner's fits that minimises the worst regret or risk over K targets."""

    __metadata_request__fit: ClassVar = {"groups": True, "importance_weights": True}
    _default_estimator: ClassVar[Any]

    def __init__(
        self,
        estimator: Any,
        loss: Any,
        solver: Solver,
        criterion: Criterion,
        scale: ScaleRule | ArrayLike,
        baseline: Baseline,
        require_groups: bool,
        cv: Any,
        tol: float,
        max_iter: int,
        n_jobs: int | None,
        random_state: Any,
        verbose: int,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.solver = solver
        self.criterion = criterion
        self.scale = scale
        self.baseline = baseline
        self.require_groups = require_groups
        self.cv = cv
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state if "loss" in state else self._convert_version_1(state))

    def _convert_version_1(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return the state of a pickle of format version 1, which has no `loss`, in today's."""
        return state | {"loss": None, "_response_method": "predict"}

    def _get_estimator(self) -> Any:
        return self._default_estimator if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if is_estimator(self._get_estimator()):
            tags.input_tags = get_tags(self._get_estimator()).input_tags
        return tags

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        importance_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit the mixture to the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of length n_samples
            Anything that `estimator` accepts, such as text or missing values.
        y : array-like of shape (n_samples,)
            The responses or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Only their ratios matter: they are rescaled to sum to Kish's
            effective sample size.
        groups : array-like of shape (n_samples,) or DataFrame, default=None
            A label for each row. Each label, or combination of a DataFrame's columns, is a target.
        importance_weights : array-like of shape (n_samples, K), default=None
            Instead of `groups`, the density ratio of each target to the sample.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data are invalid, `require_groups` finds no targets, the weights
            cannot reach `estimator`, or `loss` is None and the estimator's own loss is ambiguous.

        Warns
        -----
        EffectiveSampleSizeWarning
            If a target's effective sample size is too small for the number of features.
        FitFailedWarning
            If `estimator` refuses a target with under ten training rows a class. That target's
            baseline is then its risk under the fit to all targets.
        ConvergenceWarning
            If the solver stops before `gap_` meets `tol`.
        """
        self._check_parameters()
        rng = check_random_state(self.random_state)
        learner = self._make_learner(X, y, sample_weight, rng.randint(SEED_LIMIT))
        check_targets_given(self, groups, importance_weights)
        targets = read_targets(groups, importance_weights, learner.sample_weight)
        rows = np.arange(len(learner.y))
        is_held_out = self.baseline == "debiased" and len(targets) > 1
        folds = self._make_folds(learner, targets, rng) if is_held_out else [(rows, rows)]
        loss = resolve_game_loss(self.loss, learner)
        oracle = CrossValidatedOracle(learner, loss, targets, folds, self.n_jobs)
        try:
            solution, self.baselines_ = self._solve_game(oracle)
        except ValueError as error:
            if "unknown categories" in str(error):
                error.add_note(
                    "estimator is fitted to folds and to each target alone, which can lack a "
                    "category: set the encoder's handle_unknown."
                )
            raise

        support = np.flatnonzero(solution.weights)
        self.estimators_ = [
            learner.fit(rows, targets.mix_weights(mixture)) if is_held_out else model
            for mixture, model in (solution.members[index] for index in support)
        ]
        self.loss_, self._response_method = loss.name, loss.response_method
        self.weights_, self.adversary_ = solution.weights[support], solution.adversary
        self.groups_, self.risks_ = targets.labels, solution.weights @ solution.member_risks
        self.regrets_ = self.risks_ - self.baselines_
        self.effective_sample_sizes_ = targets.effective_sizes
        self.objective_, self.gap_ = solution.objective, solution.gap
        self.n_iter_ = len(solution.gaps)
        if groups is not None or importance_weights is not None:
            # The learner's complexity is unknown, so a linear model's is the reference.
            warn_if_targets_small(targets, getattr(self, "n_features_in_", 0) + 1)
        if not solution.converged:
            warn_unconverged(self)
        return self

    def _check_parameters(self) -> None:
        _checks.check_option("solver", self.solver, get_args(Solver))
        _checks.check_option("criterion", self.criterion, get_args(Criterion))
        _checks.check_option("baseline", self.baseline, get_args(Baseline))
        _checks.check_number("tol", self.tol)
        _checks.check_count("max_iter", self.max_iter)
        estimator = self._get_estimator()
        if not is_estimator(estimator):
            raise ValueError(f"estimator must be a scikit-learn estimator; got {estimator!r}.")
        if is_classifier(estimator) != is_classifier(self):
            kind = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(
                f"estimator must be a {kind} for {type(self).__name__}; "
                f"got {type(estimator).__name__}."
            )

    def _make_learner(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, seed: int
    ) -> Learner:
        """Validate y and the weights. X is the learner's to validate: it may be text."""
        estimator = clone_learner(self._get_estimator(), seed)
        route = configure_weight_route(estimator)
        response = validate_data(self, y=y)
        if not len(response):
            raise ValueError("y has no rows.")
        if not hasattr(X, "shape") and not isinstance(X, list):
            X = np.asarray(X)
        X, response = indexable(validate_data(self, X, skip_check_array=True), response)
        weights = _checks.check_sample_weight(sample_weight, len(response))
        weights = _normalize_sample_weight(weights)
        if is_classifier(self):
            self.classes_ = _checks.find_classes(response, weights)
            codes = _checks.encode_labels(response, self.classes_, weights)
            return Learner(estimator, route, X, codes, weights, self.classes_)
        response = response.astype(float)
        _checks.check_magnitude("y", response, _checks.LARGEST_RESPONSE_NORM)
        return Learner(estimator, route, X, response, weights, np.empty(0))

    def _make_folds(
        self, learner: Learner, targets: Targets, rng: np.random.RandomState
    ) -> list[Fold]:
        if not isinstance(self.cv, Integral):
            splitter = check_cv(self.cv)
            try:
                return list(splitter.split(learner.X, learner.y))
            except ValueError as error:
                raise ValueError(
                    f"cv={self.cv!r} is not given groups, since each target needs training rows, "
                    f"and it failed on X and y: {error} Pass a number of folds or a list of splits."
                ) from error
        _checks.check_count("cv", self.cv, 2)
        strata = getattr(targets, "codes", np.zeros(len(learner.y), int))
        if len(learner.classes):
            strata = strata * len(learner.classes) + learner.y
        return make_stratified_folds(strata, min(int(self.cv), len(strata)), rng)

    def _solve_game(self, oracle: CrossValidatedOracle) -> tuple[games.GameSolution, NDArray]:
        """Return the optimal mixture of fits, and the baselines."""
        target_count = len(oracle.targets)
        given_scales = read_scales(self.criterion, self.scale, oracle.targets)
        cache: dict[bytes, Any] = {}

        def call_oracle(mixture: NDArray) -> tuple[Any, NDArray]:
            if (key := mixture.round(CACHE_DECIMALS).tobytes()) not in cache:
                cache[key] = oracle.compute_best_response(mixture)
                if self.verbose:
                    worst_risk = cache[key][1].max()
                    print(f"fit {len(cache)}: worst risk {worst_risk:.5g}", file=sys.stderr)
            return cache[key]

        baselines = balanced_risks = call_oracle(np.full(target_count, 1 / target_count))[1]
        if self.criterion != "dro" and target_count > 1:
            # A fit to a small target alone can have a higher risk on it than the balanced fit, or
            # predict outside the domain of the loss, which gives NaN.
            baselines = np.fmin(balanced_risks, oracle.compute_target_risks(self.verbose))
        baselines, scales = compute_offsets_and_scales(self.criterion, baselines, given_scales)
        if self.solver == "corrective":
            solution = games.solve_fully_corrective(
                call_oracle, baselines, scales, tol=self.tol, max_iter=self.max_iter
            )
        else:
            # The losses are unbounded, so the balanced fit's worst regret estimates the bound B.
            bound = np.max((balanced_risks - baselines) / scales) or 1
            solution = games.solve_exponentiated_gradient(
                call_oracle, baselines, scales, bound=bound, rounds=self.max_iter, tol=self.tol
            )
        return solution, baselines

    def _compute_mean_response(self, X: Any) -> NDArray:
        check_is_fitted(self, "weights_")
        class_count = len(getattr(self, "classes_", ()))
        responses = [
            compute_response(model, copy_features(X), class_count, self._response_method)
            for model in self.estimators_
        ]
        validate_data(self, X, reset=False, skip_check_array=True)
        return np.average(responses, axis=0, weights=self.weights_)
