"""The loss that a regressor declares through its class or its parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    PoissonRegressor,
    QuantileRegressor,
    RANSACRegressor,
    TweedieRegressor,
)
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR, NuSVR

from shiftproof.estimators._learners.composition import get_search_spaces, list_predictors
from shiftproof.estimators._learners.regression_losses import (
    FORMULAS,
    PARAMETER_FREE_LOSSES,
    RegressionLoss,
    compute_huber_threshold,
    compute_residual_quantile,
)

# The parameters that name a loss, in order of precedence: LightGBM's aliases of `objective`
# override it, and gradient boosting's `criterion` concerns only its splits.
NAMING_PARAMETERS = (
    "objective_type",
    "application",
    "app",
    "loss",
    "loss_function",
    "objective",
    "criterion",
)
# scikit-learn's, XGBoost's and LightGBM's other names for the losses in FORMULAS.
ALIASES = {
    "squared_error": (
        *("friedman_mse", "reg:squarederror", "reg:linear", "regression", "regression_l2", "l2"),
        *("mean_squared_error", "mse", "l2_root", "root_mean_squared_error", "rmse"),
    ),
    "absolute_error": ("reg:absoluteerror", "regression_l1", "l1", "mean_absolute_error", "mae"),
    "poisson": ("count:poisson",),
    "gamma": ("reg:gamma",),
    "tweedie": ("reg:tweedie",),
    "quantile": ("reg:quantileerror",),
    "pseudo_huber": ("reg:pseudohubererror",),
}
CANONICAL_NAMES = {name: name for name in FORMULAS} | {
    alias: name for name, aliases in ALIASES.items() for alias in aliases
}
# For each loss, the parameters that may hold its number, and the boosting libraries' default.
NUMERIC_PARAMETERS: dict[str, tuple[tuple[str, ...], float | None]] = {
    "quantile": (("quantile", "quantile_alpha", "alpha"), 0.9),
    "huber": (("huber_delta", "epsilon", "alpha"), 0.9),
    "pseudo_huber": (("huber_slope",), 1.0),
    "tweedie": (("tweedie_variance_power",), 1.5),
    "epsilon_insensitive": (("epsilon",), None),
    "squared_epsilon_insensitive": (("epsilon",), None),
}


def find_declared_loss(estimator: Any, y: NDArray) -> RegressionLoss:
    """Return the loss that `estimator` minimises; squared error if it declares none.

    `y` is used only to fit the transformer of a `TransformedTargetRegressor`.
    """
    if isinstance(estimator, TransformedTargetRegressor):
        return _find_transformed_loss(estimator, y)
    if isinstance(estimator, StackingRegressor):
        final = estimator.final_estimator
        children = [] if final is None else [final]
    else:
        children = list_predictors(estimator)
    if not children:
        return _read_own_loss(estimator)
    losses = [find_declared_loss(child, y) for child in children]
    losses += _list_searched_losses(estimator, y)
    # Separate fits of one transformer are distinct objects, so they are compared by their repr.
    if len({repr(loss) for loss in losses}) > 1:
        names = sorted({loss.name for loss in losses})
        raise _make_refusal(estimator, f"combines several losses or loss parameters, {names}")
    return losses[0]


def _make_refusal(estimator: Any, reason: str) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} {reason}. Set the ensemble's loss to one of "
        f"{PARAMETER_FREE_LOSSES} or to a callable (y, prediction) -> row losses."
    )


def _find_transformed_loss(estimator: Any, y: NDArray) -> RegressionLoss:
    transformers: tuple[Any, ...] = ()
    if estimator.transformer is not None or estimator.func is not None:
        transformer = estimator.transformer
        transformer = FunctionTransformer(estimator.func) if transformer is None else transformer
        transformers = (clone(transformer).fit(y[:, None].copy()),)
        y = RegressionLoss("squared_error", transformers=transformers).transform(y)
    if estimator.regressor is None:
        return RegressionLoss("squared_error", transformers=transformers)
    inner = find_declared_loss(estimator.regressor, y)
    return replace(inner, transformers=transformers + inner.transformers)


def _list_searched_losses(search: Any, y: NDArray) -> list[RegressionLoss]:
    """Return the loss under each candidate value of the parameters that can define a loss."""
    numeric = {name for names, _ in NUMERIC_PARAMETERS.values() for name in names}
    relevant = {*NAMING_PARAMETERS, *numeric, "power", "nu", "strategy"}
    losses = []
    for space in get_search_spaces(search):
        known = search.estimator.get_params()
        for key, values in space.items():
            *path, name = key.split("__")
            # A key that only a candidate step has cannot be set on the search's own estimator.
            if name not in relevant or (key not in known and "__".join(path) in space):
                continue
            # Two draws show whether a distribution changes the loss.
            for value in values.rvs(2, random_state=0) if hasattr(values, "rvs") else values:
                candidate = clone(search.estimator).set_params(**{key: value})
                losses.append(find_declared_loss(candidate, y))
    return losses


def _read_own_loss(estimator: Any) -> RegressionLoss:
    match estimator:
        case QuantileRegressor() | DummyRegressor(strategy="quantile"):
            return RegressionLoss("quantile", estimator.quantile)
        case DummyRegressor(strategy="median"):
            return RegressionLoss("absolute_error")
        case PoissonRegressor():
            return RegressionLoss("poisson")
        case GammaRegressor():
            return RegressionLoss("gamma")
        case TweedieRegressor() if estimator.power != 0:
            return RegressionLoss("tweedie", estimator.power)
        case SVR():
            return RegressionLoss("epsilon_insensitive", estimator.epsilon)
        case NuSVR():
            level = 1 - estimator.nu
            return RegressionLoss("epsilon_insensitive", level, compute_residual_quantile)
        case HuberRegressor():
            return RegressionLoss("huber", estimator.epsilon, compute_huber_threshold)
        case GradientBoostingRegressor(loss="huber"):
            return RegressionLoss("huber", estimator.alpha, compute_residual_quantile)
        case AdaBoostRegressor() | RANSACRegressor():
            # Their `loss` reweights or selects rows. The default base estimator is least squares.
            return RegressionLoss("squared_error")
    return _read_loss_parameters(estimator)


def _read_loss_parameters(estimator: Any) -> RegressionLoss:
    parameters = {k: v for k, v in estimator.get_params(deep=False).items() if v is not None}
    key = next((key for key in NAMING_PARAMETERS if key in parameters), None)
    if key is None:
        return RegressionLoss("squared_error")
    declared = parameters[key]
    name = CANONICAL_NAMES.get(declared.lower()) if isinstance(declared, str) else None
    if name is None:
        raise _make_refusal(estimator, f"has {key}={declared!r}, which is not a known loss")
    if name in PARAMETER_FREE_LOSSES:
        return RegressionLoss(name)
    keys, default = NUMERIC_PARAMETERS[name]
    number: Any = next((parameters[key] for key in keys if key in parameters), default)
    if number is None or np.size(number) != 1:
        raise _make_refusal(estimator, f"has {key}={declared!r} without a single {keys[0]}")
    return RegressionLoss(name, float(np.ravel(number)[0]))
