"""One estimator for each code path through the solvers, and a data set that each can fit."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pytest
from sklearn.base import is_classifier

import shiftproof

rng = np.random.default_rng(0)
# On a binary grid, so that float32 and a shift by 1e9 are exact.
X, NOISE = np.split(np.round(64 * rng.normal(size=(60, 4))) / 64, [3], axis=1)
GROUPS = np.arange(60) % 3
Y = X[:, 0] * (2 + GROUPS) - X[:, 1] + 1.5 * NOISE[:, 0] + 1
LABELS = (Y > 1).astype(int)
THREE_LABELS = np.digitize(Y, [-0.5, 2.5])

LOSSES = {"Regressor": ["squared_error", "absolute_error"], "Classifier": ["log_loss", "hinge"]}
# Explicit values, so that the problem does not depend on the data. test_defaults.py covers "auto".
FAMILY_OPTIONS = {
    "Minimax": {"alpha": 0.0, "require_groups": False},
    "MinimaxEnsemble": {"tol": 0.05, "cv": 2},
    "Divergence": {"alpha": 0.0, "tail": 0.5},
    "Wasserstein": {"radius": 0.1},
    "EntropicWasserstein": {"radius": 0.1},
}


@dataclass(frozen=True)
class Case:
    family: str
    task: str
    options: dict = field(default_factory=dict)
    multiclass: bool = False

    def __str__(self):
        values = [*self.options.values(), *["multiclass"] * self.multiclass]
        return "-".join([self.family + self.task, *map(str, values)])

    @property
    def y(self):
        return Y if self.task == "Regressor" else THREE_LABELS if self.multiclass else LABELS

    @cached_property
    def fitted_model(self):
        return self.fit()

    def make_model(self, **options):
        options = FAMILY_OPTIONS[self.family] | self.options | options
        return getattr(shiftproof, self.family + self.task)(**options)

    def fit(self, X=X, y=None, sample_weight=None, *, targets=None, **options):
        if targets is None:
            targets = {"groups": np.arange(X.shape[0]) % 3} if "Minimax" in self.family else {}
        return self.make_model(**options).fit(
            X, self.y if y is None else y, sample_weight, **targets
        )


def _generate_cases(task):
    for options in (
        {},
        {"criterion": "dro"},
        {"criterion": "smro", "scale": "moment", "baseline": "plugin"},
    ):
        yield Case("Minimax", task, options)
    for options in ({}, {"baseline": "plugin"}):
        yield Case("MinimaxEnsemble", task, options)
    for loss in LOSSES[task]:
        yield Case("Divergence", task, {"loss": loss, "divergence": "cvar", "tail": 0.8})
        for name in ("chi2", "kl", "cressie_read"):
            options = {"loss": loss, "divergence": name, "radius": 0.02, "k": 3}
            yield Case("Divergence", task, options)
        for order in (2,) if loss == "squared_error" else (1, 2):
            for norm in (1, 2, np.inf):
                yield Case("Wasserstein", task, {"loss": loss, "order": order, "norm": norm})
        if task == "Classifier":
            yield Case("Wasserstein", task, {"loss": loss, "order": 1, "label_cost": 2.0})
        for delta in (0, 0.01):
            yield Case("EntropicWasserstein", task, {"loss": loss, "delta": delta})


CASES = [case for task in LOSSES for case in _generate_cases(task)]
CASES += [
    replace(case, multiclass=True)
    for case in CASES
    if case.task == "Classifier"
    and "Wasserstein" not in case.family
    and case.make_model().get_params().get("loss") != "hinge"
]
MINIMAX = ("Minimax", "MinimaxEnsemble")
LINEAR = ("Minimax", "Divergence", "Wasserstein", "EntropicWasserstein")


def parametrize_cases(*families, task=None, one_per_loss=False, **options):
    """Parametrise `case`. `one_per_loss` keeps one case for each estimator and loss."""
    selected = [
        case
        for case in CASES
        if case.family in (families or [case.family])
        and task in (None, case.task)
        and all(getattr(case.make_model(), name, value) == value for name, value in options.items())
    ]
    if one_per_loss:
        selected = [c for c in selected if not (c.multiclass and c.family == "MinimaxEnsemble")]
        keys = [(c.family, c.task, c.options.get("loss"), c.multiclass) for c in selected]
        selected = [selected[keys.index(key)] for key in dict.fromkeys(keys)]
    return pytest.mark.parametrize("case", selected, ids=str)


def predict_outputs(model, X=X):
    """Return the probabilities if the model has them, and otherwise the scores."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
