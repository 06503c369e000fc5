"""Pickle fitted models with their outputs, using whichever release of shiftproof is imported.

python tests/stored/write_models.py tests/stored/version_1/models.pickle

Run it with the oldest supported scikit-learn, which cannot load the estimators of a later one.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shiftproof as sp

rng = np.random.default_rng(0)
X, groups = rng.normal(size=(90, 3)), np.array(["a", "b", "c"])[np.arange(90) % 3]
y = X @ [2.0, -1.0, 0.0] + (groups == "c") * X[:, 2] + rng.normal(size=90) / 2
binary, multiclass = np.where(y > 0, "yes", "no"), np.digitize(y, [-1, 1])


def make_search(scorer):
    pipeline = make_pipeline(StandardScaler(), sp.MinimaxRegressor())
    return GridSearchCV(pipeline, {"minimaxregressor__alpha": [0, 1]}, scoring=scorer, cv=2)


def make_record(model, labels):
    metadata = {"groups": groups} if "Minimax" in repr(model) else {}
    with config_context(enable_metadata_routing=True):
        model.fit(X, labels, **metadata)
        score_metadata = metadata if isinstance(model, GridSearchCV) else {}
        score = model.score(X, labels, **score_metadata)
    methods = ("predict", "predict_proba", "decision_function")
    return {
        "model": pickle.dumps(model),
        "X": X,
        "y": labels,
        "metadata": metadata,
        "score_metadata": score_metadata,
        "score": score,
        "outputs": {name: getattr(model, name)(X) for name in methods if hasattr(model, name)},
        "attributes": [name for name in vars(model) if name.endswith("_")],
    }


MODELS = {
    "minimax regressor": (sp.MinimaxRegressor(), y),
    "minimax classifier": (sp.MinimaxClassifier("smro"), multiclass),
    "ensemble regressor": (sp.MinimaxEnsembleRegressor(tol=0.05), y),
    "ensemble classifier": (sp.MinimaxEnsembleClassifier(tol=0.05), multiclass),
    "ensemble of ridge": (sp.MinimaxEnsembleRegressor(Ridge(), tol=0.05), y),
    "ensemble of logistic": (sp.MinimaxEnsembleClassifier(LogisticRegression(), tol=0.05), binary),
    "divergence regressor": (sp.DivergenceRegressor("kl"), y),
    "divergence classifier": (sp.DivergenceClassifier(), binary),
    "wasserstein regressor": (sp.WassersteinRegressor(), y),
    "wasserstein classifier": (sp.WassersteinClassifier(), binary),
    "entropic regressor": (sp.EntropicWassersteinRegressor(), y),
    "entropic classifier": (sp.EntropicWassersteinClassifier(), binary),
    "search by risk": (make_search(sp.worst_group_risk_scorer()), y),
    "search by regret": (make_search(sp.worst_group_regret_scorer()), y),
}

if __name__ == "__main__":
    records = {name: make_record(*pair) for name, pair in MODELS.items()}
    Path(sys.argv[1]).write_bytes(pickle.dumps(records))
