"""Delivery of sample weights to every predictor inside a learner.

Some meta-estimators forward weights only with metadata routing (`OneVsRestClassifier`, or anything
around a pipeline), and some only without it (AdaBoost). So the route depends on the learner's
structure and not on the caller's configuration, and both settings give the same fit.
"""

from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from shiftproof.estimators._learners.composition import (
    get_search_spaces,
    is_estimator,
    iter_estimators,
    list_predictors,
)

WEIGHT = "sample_weight"
BAGGING = (BaggingClassifier, BaggingRegressor)
# These apply the weights by resampling rows, and raise if they cannot.
RESAMPLING = (*BAGGING, AdaBoostRegressor)
# Without routing, these pass `sample_weight=` to each member whatever its signature.
FORWARDING = (VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor)
WITHOUT_ROUTING = (AdaBoostClassifier, AdaBoostRegressor)


@dataclass(frozen=True)
class WeightRoute:
    """The keyword of `fit` that takes the weights, and whether it needs metadata routing."""

    keyword: str
    uses_routing: bool

    def fit(self, estimator: Any, X: Any, y: NDArray, weights: NDArray) -> Any:
        """Fit `estimator` with these weights, and return it."""
        with config_context(enable_metadata_routing=self.uses_routing):
            estimator.fit(X, y, **{self.keyword: weights})
        return estimator


def configure_weight_route(learner: Any) -> WeightRoute:
    """Return the route for `learner`, a private clone whose metadata requests are set in place.

    Every predictor gets the weights, as does a search's scorer. A transformer gets them only if it
    requests them.
    """
    _check_weights_accepted(learner)
    predictors = list(iter_estimators(learner, list_predictors))
    predictor_ids = set(map(id, predictors))
    with config_context(enable_metadata_routing=True):
        transformers = [
            estimator
            for estimator in iter_estimators(learner)
            if id(estimator) not in predictor_ids and has_fit_parameter(estimator, WEIGHT)
        ]
        unweighted = [each for each in transformers if not _is_requested(each, "fit")]
        keyword = _find_direct_keyword(learner)
        if keyword is not None and len(unweighted) == len(transformers):
            return WeightRoute(keyword, uses_routing=False)
        for transformer in unweighted:
            transformer.set_fit_request(sample_weight=False)
        # A router's requests depend on those of its children, so the children come first.
        for predictor in reversed(predictors):
            _set_weight_requests(predictor, learner)
    return WeightRoute(WEIGHT, uses_routing=True)


def _check_weights_accepted(estimator: Any) -> None:
    if not is_estimator(estimator):
        raise ValueError(f"estimator must be a scikit-learn estimator; got {estimator!r}.")
    if isinstance(estimator, RESAMPLING):
        return
    children = list_predictors(estimator)
    parameters = signature(estimator.fit).parameters.values()
    has_keywords = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
    # **kwargs count only if there is something to forward them to: a child or a base class.
    is_forwarded = has_keywords and (
        children
        or isinstance(estimator, TransformedTargetRegressor)
        or any(has_fit_parameter(base, WEIGHT) for base in type(estimator).__mro__)
    )
    if not (has_fit_parameter(estimator, WEIGHT) or is_forwarded):
        raise ValueError(
            f"estimator must accept sample_weight in fit; {type(estimator).__name__} does not."
        )
    for child in children:
        _check_weights_accepted(child)


def _find_direct_keyword(estimator: Any) -> str | None:
    """Return the keyword that reaches every predictor without routing, or None if none does."""
    children = list_predictors(estimator)
    if not children or isinstance(estimator, RESAMPLING):
        return WEIGHT
    keywords = [_find_direct_keyword(child) for child in children]
    if isinstance(estimator, Pipeline):
        return keywords[0] and f"{estimator.steps[-1][0]}__{keywords[0]}"
    if isinstance(estimator, TransformedTargetRegressor):
        return keywords[0]
    if any(keyword != WEIGHT for keyword in keywords):
        return None
    if isinstance(estimator, FORWARDING) or get_search_spaces(estimator):
        return WEIGHT
    # Asking for the routing of anything that contains AdaBoost raises NotImplementedError.
    has_routing = not any(isinstance(each, WITHOUT_ROUTING) for each in iter_estimators(estimator))
    if has_routing and not _is_router(estimator):
        return WEIGHT
    # CalibratedClassifierCV, for one, drops the weights unless the child's signature names them.
    is_explicit = all(has_fit_parameter(each, WEIGHT) for each in (estimator, *children))
    return WEIGHT if is_explicit else None


def _is_router(estimator: Any) -> bool:
    return isinstance(get_routing_for_object(estimator), MetadataRouter)


def _is_requested(estimator: Any, method: str) -> bool:
    if isinstance(estimator, WITHOUT_ROUTING):
        return False
    return bool(get_routing_for_object(estimator).consumes(method, [WEIGHT]))


def _set_weight_requests(predictor: Any, learner: Any) -> None:
    if isinstance(predictor, BAGGING) and predictor.estimator is None:
        # Bagging is routed what its base estimator requests, and the default one requests nothing.
        tree = DecisionTreeClassifier() if is_classifier(predictor) else DecisionTreeRegressor()
        predictor.set_params(estimator=tree.set_fit_request(sample_weight=True))
    for method in ("fit", "score"):
        setter = getattr(predictor, f"set_{method}_request", None)
        if setter is not None and WEIGHT in signature(setter).parameters:
            setter(sample_weight=True)
    if not _is_requested(predictor, "fit"):
        raise ValueError(
            f"sample_weight cannot reach {type(predictor).__name__} inside this "
            f"{type(learner).__name__}: the estimator needs metadata routing, and "
            f"{type(predictor).__name__}.fit cannot request sample_weight."
        )
    if "scoring" in predictor.get_params(deep=False) and _is_router(predictor):
        _set_scoring_requests(predictor)


def _set_scoring_requests(predictor: Any) -> None:
    """Weight the scores with which a search, or an estimator with built-in CV, selects a model."""
    scoring = predictor.scoring
    # "warn" is LogisticRegressionCV's placeholder for its default, accuracy.
    if scoring is None or scoring == "warn":
        if isinstance(predictor, RidgeCV | RidgeClassifierCV) or (
            get_search_spaces(predictor) and _is_requested(predictor.estimator, "score")
        ):
            return
        scoring = "accuracy" if is_classifier(predictor) else "r2"
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        predictor.set_params(scoring={k: _make_weighted_scorer(v) for k, v in scoring.items()})
    else:
        predictor.set_params(scoring=_make_weighted_scorer(scoring))


def _make_weighted_scorer(scoring: Any) -> Any:
    scorer = get_scorer(scoring)
    if not hasattr(scorer, "set_score_request"):
        raise ValueError(
            f"sample_weight cannot reach scoring={scoring!r} inside estimator. Pass a metric's "
            "name, or a scorer from sklearn.metrics.make_scorer."
        )
    return scorer.set_score_request(sample_weight=True)
