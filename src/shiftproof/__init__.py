"""Exact, certified estimators for learning under distribution shift."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "DivergenceClassifier",
    "DivergenceRegressor",
    "EntropicWassersteinClassifier",
    "EntropicWassersteinRegressor",
    "MinimaxClassifier",
    "MinimaxEnsembleClassifier",
    "MinimaxEnsembleRegressor",
    "MinimaxRegressor",
    "WassersteinClassifier",
    "WassersteinRegressor",
    "worst_case_expectation",
    "worst_group_regret_scorer",
    "worst_group_risk_scorer",
]

_EXPORT_MODULES = {
    "DivergenceClassifier": "estimators.divergence",
    "DivergenceRegressor": "estimators.divergence",
    "EntropicWassersteinClassifier": "estimators.entropic",
    "EntropicWassersteinRegressor": "estimators.entropic",
    "MinimaxClassifier": "estimators.minimax",
    "MinimaxEnsembleClassifier": "estimators.ensemble",
    "MinimaxEnsembleRegressor": "estimators.ensemble",
    "MinimaxRegressor": "estimators.minimax",
    "WassersteinClassifier": "estimators.wasserstein",
    "WassersteinRegressor": "estimators.wasserstein",
    "worst_case_expectation": "wasserstein.expectation",
    "worst_group_regret_scorer": "estimators.scorers",
    "worst_group_risk_scorer": "estimators.scorers",
}

# A type checker sees plain imports. At run time each name is imported on first use, so a workflow
# job that needs only a solver does not spend a second importing scikit-learn.
if TYPE_CHECKING:
    from shiftproof.estimators.divergence import DivergenceClassifier, DivergenceRegressor
    from shiftproof.estimators.ensemble import MinimaxEnsembleClassifier, MinimaxEnsembleRegressor
    from shiftproof.estimators.entropic import (
        EntropicWassersteinClassifier,
        EntropicWassersteinRegressor,
    )
    from shiftproof.estimators.minimax import MinimaxClassifier, MinimaxRegressor
    from shiftproof.estimators.scorers import worst_group_regret_scorer, worst_group_risk_scorer
    from shiftproof.estimators.wasserstein import WassersteinClassifier, WassersteinRegressor
    from shiftproof.wasserstein.expectation import worst_case_expectation
else:

    def __getattr__(name: str) -> object:
        if name not in _EXPORT_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
