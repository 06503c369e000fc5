"""The loss of an ensemble's game, resolved once from its `loss` parameter and its learner."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from shiftproof.estimators import _checks
from shiftproof.estimators._learners.composition import list_predictors
from shiftproof.estimators._learners.declared_loss import find_declared_loss
from shiftproof.estimators._learners.learner import (
    Learner,
    ResponseMethod,
    compute_response,
    copy_features,
    select_rows,
)
from shiftproof.estimators._learners.regression_losses import (
    PARAMETER_FREE_LOSSES,
    RegressionLoss,
    RowLoss,
)

RegressionLossName = Literal[
    "squared_error", "absolute_error", "poisson", "gamma", "quantile", "huber"
]
ClassificationLossName = Literal["log_loss", "error_rate"]

# Probabilities are clipped as in scikit-learn's log_loss, so that the loss is finite.
SMALLEST_PROBABILITY = np.finfo(float).eps


def compute_log_loss(probabilities: NDArray) -> NDArray:
    """Return the log loss of each row from the probability of its label."""
    return -np.log(np.maximum(probabilities, SMALLEST_PROBABILITY))


@dataclass(frozen=True)
class GameLoss:
    """A loss, and the method of a fitted model whose output it takes.

    `function` is None for the two classification losses, which `response_method` tells apart.
    """

    name: str
    response_method: ResponseMethod
    function: RowLoss | None = None

    def compute_losses(self, learner: Learner, model: Any, rows: NDArray) -> NDArray:
        """Return the loss of `model` on each of these rows of the learner's data."""
        y, classes = learner.y[rows], learner.classes
        X = select_rows(learner.X, rows)
        response = compute_response(model, X, len(classes), self.response_method)
        if self.function is None:
            own_class = response[np.arange(len(y)), y]
            return compute_log_loss(own_class) if self.name == "log_loss" else 1 - own_class
        if len(classes):
            y = classes[y]
            if self.response_method == "predict":
                response = classes[response.argmax(axis=1)]
        losses = np.asarray(self.function(y, response), dtype=float)
        if losses.shape != y.shape:
            raise ValueError(
                f"loss must return one value for each row, shape {y.shape}; got {losses.shape}."
            )
        return losses


def resolve_game_loss(loss: Any, learner: Learner) -> GameLoss:
    """Return the loss for the ensemble's `loss` parameter. This may cost one fit of the learner."""
    if len(learner.classes):
        return _resolve_classification_loss(loss, learner)
    if callable(loss):
        return GameLoss("callable", "predict", loss)
    if loss is not None:
        _checks.check_option("loss", loss, get_args(RegressionLossName))
    if loss in PARAMETER_FREE_LOSSES:
        return GameLoss(loss, "predict", RegressionLoss(loss))
    declared = find_declared_loss(learner.estimator, learner.y)
    if loss not in (None, declared.name):
        raise ValueError(
            f"loss={loss!r} takes its parameter from estimator, whose loss is {declared.name!r}. "
            "Pass a callable (y, prediction) -> row losses."
        )
    if declared.threshold_rule is not None:
        predictions = np.ravel(learner.fit_pooled().predict(copy_features(learner.X)))
        declared = declared.calibrate_threshold(learner.y, predictions, learner.sample_weight)
    return GameLoss(declared.name, "predict", declared)


def _resolve_classification_loss(loss: Any, learner: Learner) -> GameLoss:
    if loss is not None and not callable(loss):
        _checks.check_option("loss", loss, get_args(ClassificationLossName))
    if loss == "error_rate" or not _has_probabilities(learner):
        if loss == "log_loss":
            raise ValueError(
                f"loss='log_loss' needs predict_proba, which {type(learner.estimator).__name__} "
                "lacks. Set loss='error_rate', or wrap it in CalibratedClassifierCV."
            )
        default = GameLoss("error_rate", "predict")
    else:
        default = GameLoss("log_loss", "predict_proba")
    return GameLoss("callable", default.response_method, loss) if callable(loss) else default


def _has_probabilities(learner: Learner) -> bool:
    # A meta-estimator can gain or lose predict_proba in fit, as StackingClassifier does.
    if hasattr(learner.estimator, "predict_proba") and not list_predictors(learner.estimator):
        return True
    return hasattr(learner.fit_pooled(), "predict_proba")
