"""Worst-group risk and regret as scikit-learn scorers, negated so that greater is better.

They need the scored rows' `groups` or `importance_weights`, which reach them by metadata routing:
call `sklearn.set_config(enable_metadata_routing=True)` first.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest

from shiftproof.estimators import _checks
from shiftproof.estimators._learners.game_loss import compute_log_loss
from shiftproof.estimators._learners.learner import copy_features
from shiftproof.estimators._reference_features import make_reference_features
from shiftproof.estimators._targets import list_labels, read_targets
from shiftproof.estimators.minimax import MinimaxClassifier, MinimaxRegressor
from shiftproof.exceptions import EffectiveSampleSizeWarning
from shiftproof.losses import LOSSES

ScorerLoss = Literal["squared_error", "absolute_error", "log_loss", "hinge"]


def compute_row_losses(estimator: Any, X: Any, y: ArrayLike, loss: str | None = None) -> NDArray:
    """Return loss(f(x_i), y_i) for a fitted estimator; by default log loss or squared error."""
    labels = column_or_1d(y)
    check_consistent_length(X, labels)
    if not is_classifier(estimator):
        _checks.check_option("loss", loss or "squared_error", ("squared_error", "absolute_error"))
        predictions = column_or_1d(estimator.predict(X))
        return LOSSES[loss or "squared_error"].compute_value(predictions, labels.astype(float))
    _checks.check_option("loss", loss or "log_loss", ("log_loss", "hinge"))
    is_label = labels[:, None] == estimator.classes_
    if loss != "hinge":
        probabilities = np.sum(estimator.predict_proba(X), axis=1, where=is_label)
        return compute_log_loss(probabilities)
    if is_label.shape[1] != 2 or not is_label.any(axis=1).all():
        raise ValueError("The hinge loss needs two classes, the same in y as in the fit.")
    return LOSSES[loss].compute_value(estimator.decision_function(X), 2.0 * is_label[:, 1] - 1)


def _get_baseline(baselines: Mapping[Any, float], label: Any) -> float:
    if label in baselines:
        return baselines[label]
    # Equal times of different types, such as datetime64 and Timestamp, can differ in their hash.
    for key, baseline in baselines.items():
        if np.all(key == label):
            return baseline
    raise ValueError(f"baselines has no value for the group {label!r}.")


def _get_final_estimator(estimator: Any) -> Any:
    return _get_final_estimator(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _fit_baselines(reference: Any, X: Any, y: ArrayLike, **metadata: Any) -> NDArray:
    """Fit an unfitted minimax estimator, or a pipeline that ends in one, for its baselines."""
    while isinstance(reference, Pipeline):
        if len(reference) > 1:
            X = reference[:-1].fit_transform(copy_features(X), y)
        reference = reference[-1]
    # The warning is about the user's model, and would be repeated for every fold and candidate.
    with warnings.catch_warnings(action="ignore", category=EffectiveSampleSizeWarning):
        # Under "dro" the baselines are zero, so the score would be the risk and not the regret.
        return reference.set_params(criterion="mro").fit(X, y, **metadata).baselines_


@dataclass(frozen=True)
class _WorstGroupScorer:
    """A scorer that requests the targets. Pickled searches refer to its name and its fields."""

    loss: str | None
    regret: bool = False
    baselines: Any = None

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        importance_weights: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        if groups is None and importance_weights is None:
            raise ValueError(
                "A worst-group scorer got neither groups nor importance_weights. Pass one, after "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        losses = compute_row_losses(estimator, copy_features(X), y, self.loss)
        weights = _checks.check_sample_weight(sample_weight, len(losses))
        targets = read_targets(groups, importance_weights, weights)
        risks = targets.compute_means(losses)
        if not self.regret:
            return -float(risks.max())
        if isinstance(self.baselines, Mapping):
            labels = list_labels(targets.labels)
            return -float(np.max(risks - [_get_baseline(self.baselines, each) for each in labels]))
        if is_classifier(estimator) and len(np.unique(column_or_1d(y)[weights > 0])) == 1:
            # A constant model has zero loss on rows of one class.
            return -float(risks.max())
        if self.baselines is None:
            # The scored risks include no penalty, so the baselines must include none.
            linear_model = MinimaxClassifier if is_classifier(estimator) else MinimaxRegressor
            reference, X = linear_model(alpha=0.0), make_reference_features(estimator, X)
        else:
            reference = clone(self.baselines)
        baselines = _fit_baselines(
            reference,
            X,
            y,
            groups=groups,
            importance_weights=importance_weights,
            sample_weight=weights,
        )
        return -float(np.max(risks - baselines))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("groups", "importance_weights", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


def _check_loss(loss: ScorerLoss | None) -> None:
    if loss is not None:
        _checks.check_option("loss", loss, get_args(ScorerLoss))


def worst_group_risk_scorer(loss: ScorerLoss | None = None) -> _WorstGroupScorer:
    """Make a scorer of ``-max_k R_k``, with R_k the mean loss of target k on the scored rows.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "log_loss", "hinge"}, default=None
        None is squared error for a regressor and log loss for a classifier.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, *, groups, importance_weights, sample_weight)``. It needs `groups`
        (labels or a DataFrame) or `importance_weights`, and requests them by metadata routing.

    Raises
    ------
    ValueError
        If `loss` is unknown.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from shiftproof import worst_group_risk_scorer
    >>> X, y, groups = [[0], [0], [0], [0]], [1, -1, 3, -3], ["a", "a", "b", "b"]
    >>> model = DummyRegressor().fit(X, y)
    >>> worst_group_risk_scorer()(model, X, y, groups=groups)
    -9.0
    """
    _check_loss(loss)
    return _WorstGroupScorer(loss)


def worst_group_regret_scorer(
    baselines: Any = None, loss: ScorerLoss | None = None
) -> _WorstGroupScorer:
    """Make a scorer of ``-max_k (R_k - b_k)``, with R_k as in `worst_group_risk_scorer`.

    b_k is never the scored model's own baseline, which would reward it for fitting that badly.

    Parameters
    ----------
    baselines : mapping, minimax estimator or pipeline that ends in one, default=None
        A mapping gives b_k for each group. An estimator is cloned and fitted to the scored rows,
        and gives its `baselines_`. None is the unpenalised linear minimax estimator. If X has text
        or missing values, that estimator gets X after the fewest steps of the scored pipeline that
        make it numeric, so pass `baselines` in a search over those steps.
    loss : {"squared_error", "absolute_error", "log_loss", "hinge"}, default=None
        None is squared error for a regressor and log loss for a classifier.
        "absolute_error" and "hinge" need a mapping.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, *, groups, importance_weights, sample_weight)``. It needs `groups`
        (labels or a DataFrame) or `importance_weights`, and requests them by metadata routing.

    Raises
    ------
    ValueError
        If `loss` is unknown, or `baselines` cannot give baselines for it.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from shiftproof import worst_group_regret_scorer
    >>> X, y, groups = [[0], [0], [0], [0]], [1, -1, 3, -3], ["a", "a", "b", "b"]
    >>> model = DummyRegressor().fit(X, y)
    >>> worst_group_regret_scorer({"a": 0.25, "b": 8.5})(model, X, y, groups=groups)
    -0.75
    """
    _check_loss(loss)
    final = _get_final_estimator(baselines)
    if hasattr(baselines, "keys"):
        baselines = dict(baselines)
    elif baselines is not None and not hasattr(final, "baseline"):
        raise ValueError(
            f"baselines must map each group to a risk, or be a minimax estimator; got {final!r}."
        )
    elif loss in ("absolute_error", "hinge"):
        raise ValueError(
            f"No minimax estimator gives baselines for loss={loss!r}: pass them as a mapping."
        )
    return _WorstGroupScorer(loss, regret=True, baselines=baselines)
