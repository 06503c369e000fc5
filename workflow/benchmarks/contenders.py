"""The contenders that need no peer installed: shiftproof, and one scikit-learn ERM fit."""

from typing import Any

import numpy as np
from cases import Data, Method, Solution, get_solution
from sklearn.linear_model import LogisticRegression, Ridge

import shiftproof


def fit_estimator(method: Method, data: Data) -> Any:
    """Return the fitted shiftproof estimator of a case.

    Classifiers get alpha=0, because the peers and the reference objectives have no ridge.
    """
    task = "Classifier" if method.is_classification else "Regressor"
    if method.is_ensemble:
        model = getattr(shiftproof, "MinimaxEnsemble" + task)(**method.parameters)
        if method.is_classification:
            model.set_params(estimator=shiftproof.MinimaxClassifier("dro", alpha=0))
    else:
        has_ridge = method.is_classification and method.family in ("Minimax", "Divergence")
        parameters = method.parameters | ({"alpha": 0} if has_ridge else {})
        model = getattr(shiftproof, method.family + task)(loss=method.loss, **parameters)
    if method.family != "Minimax":
        return model.fit(data.X, data.y)
    if data.weights is None:
        return model.fit(data.X, data.y, groups=data.groups)
    return model.fit(data.X, data.y, importance_weights=data.weights)


def fit_shiftproof(method: Method, data: Data) -> Solution:
    """An ensemble's solution is the weighted mean of its linear members' coefficients."""
    model = fit_estimator(method, data)
    if not method.is_ensemble:
        return get_solution(model)
    coefs, intercepts = zip(*map(get_solution, model.estimators_), strict=True)
    return model.weights_ @ coefs, model.weights_ @ intercepts


def fit_scikit_learn(method: Method, data: Data) -> Solution:
    if method.is_classification:
        model = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    else:
        # scikit-learn's Cholesky solver fits no intercept on sparse data.
        model = Ridge(solver="cholesky", fit_intercept=isinstance(data.X, np.ndarray))
    return get_solution(model.fit(data.X, data.y))
