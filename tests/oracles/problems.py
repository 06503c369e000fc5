"""Small problems for every linear estimator, most of them degenerate in some way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

import shiftproof

NAMES = [
    family + task
    for family in ("Minimax", "Divergence", "Wasserstein", "EntropicWasserstein")
    for task in ("Regressor", "Classifier")
]
COLUMN_TRAITS = [
    "duplicate",
    "constant",
    "zero",
    "collinear",
    "nearly collinear",
    "one-hot",
    "rare",
    "ties",
    "outlier",
    "repeated rows",
    "start and end",
    "times 1e6",
    "times 1e-6",
    "plus 1e9",
]
RESPONSE_TRAITS = ["perfect", "constant", "pure noise", "heavy tails", "ties"]
RESPONSE_TRAITS += ["times 1e6", "times 1e-6", "plus 1e9"]
LABEL_TRAITS = ["separable", "pure noise", "rare class"]


@dataclass
class Problem:
    """y is numeric, or class indices. `traits` names the degeneracies of the data."""

    model: Any
    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray
    targets: dict
    traits: list
    stopped_early: bool

    def fit(self, model):
        X = sparse.csr_array(self.X) if "sparse" in self.traits else self.X
        return model.fit(X, self.y, self.sample_weight, **self.targets)


def generate_problem(seed):
    """Consecutive seeds cycle through the estimators."""
    rng, name = np.random.default_rng(seed), NAMES[seed % len(NAMES)]
    n, d = _choose_one(rng, 2, 3, 5, 8, 12, 20, 20, 30, 40), _choose_one(rng, 1, 2, 3, 3, 4, 6)
    traits = [_choose_one(rng, *COLUMN_TRAITS) for _ in range(_choose_one(rng, 0, 1, 1, 2, 3))]
    X, signal = _make_features(rng, n, d, traits)
    options = _make_options(rng, name, d)
    if name.endswith("Regressor"):
        trait = _choose_one(rng, *RESPONSE_TRAITS, *["noisy"] * 6)
        y = _make_response(rng, signal, trait)
    else:
        multiclass = options["loss"] == "log_loss" and "Wasserstein" not in name and n > 3
        trait = _choose_one(rng, *LABEL_TRAITS, *["noisy"] * 3)
        y = _make_labels(rng, signal, trait, _choose_one(rng, 2, 2, 3, 4) if multiclass else 2)
    traits += [f"y {trait}", _choose_one(rng, "dense", "dense", "dense", "sparse")]

    weights = _make_weights(rng, n) if rng.random() < 0.4 else np.ones(n)
    first_indices = np.unique(y, return_index=True)[1] if name.endswith("Classifier") else [0]
    weights[first_indices] += weights[first_indices] == 0
    targets = _make_targets(rng, weights) if name.startswith("Minimax") else {}
    if stopped_early := bool(rng.random() < 0.25):
        options["max_iter"] = _choose_one(rng, 1, 2, 3, 5, 8)
    model = getattr(shiftproof, name)(fit_intercept=bool(rng.random() < 0.8), **options)
    return Problem(model, X, y, weights, targets, traits, stopped_early)


def _choose_one(rng, *choices):
    return choices[rng.integers(len(choices))]


def _draw_normal(rng, *shape):
    """Normal draws on a binary grid, so that sums and a shift by 1e9 are exact."""
    return np.round(1024 * rng.normal(size=shape)) / 1024


def _make_features(rng, n, d, traits):
    """Return X, and a linear signal that is of order one whatever the columns' units."""
    X = _draw_normal(rng, n, d)
    scale, shift, timestamps = np.ones(d), np.zeros(d), np.zeros((n, d))
    for trait in traits:
        column, other_column = rng.integers(d, size=2)
        match trait:
            case "duplicate":
                X[:, column] = X[:, column - 1]
            case "constant" | "zero":
                X[:, column] = 3.0 * (trait == "constant")
            case "collinear":
                X[:, column] = X[:, column - 1] - 2 * X[:, other_column - 1] + 1
            case "nearly collinear":
                X[:, column] = X[:, column - 1] + _draw_normal(rng, n) / _choose_one(
                    rng, 2**7, 2**13, 2**24
                )
            case "one-hot":
                X = np.eye(d)[rng.integers(d, size=n)]
            case "rare":
                X[:, column] = np.arange(n) == rng.integers(n)
            case "ties":
                X = np.round(X)
            case "outlier":
                X[rng.integers(n), column] = 1000.0
            case "repeated rows":
                X = X[rng.integers(max(n // 3, 1), size=n)]
            case "start and end":
                timestamps[:, [column - 1, column]] = _choose_one(rng, 2**17, 2**27) * _draw_normal(
                    rng, n, 1
                )
            case "plus 1e9":
                shift[column] = 1e9
            case _:
                scale[column] = float(trait.removeprefix("times "))
    return (X + timestamps) * scale + shift * (scale == 1), X @ _draw_normal(rng, d)


def _make_response(rng, signal, trait):
    noise = _draw_normal(rng, len(signal))
    noisy = signal + noise
    return {
        "noisy": noisy,
        "perfect": signal,
        "constant": np.full(len(signal), _choose_one(rng, 0.0, 2.5)),
        "pure noise": noise,
        "heavy tails": signal + rng.standard_cauchy(len(signal)) ** 2,
        "ties": np.round(noisy),
        "times 1e6": noisy * 1e6,
        "times 1e-6": noisy * 1e-6,
        "plus 1e9": noisy + 1e9,
    }[trait]


def _make_labels(rng, signal, trait, n_classes):
    noise = rng.logistic(size=len(signal))
    ranks = (
        {"separable": signal, "pure noise": noise}.get(trait, signal + noise).argsort().argsort()
    )
    if trait == "rare class":
        return np.minimum(ranks, n_classes - 1)
    return ranks * n_classes // len(ranks)


def _make_weights(rng, n):
    counts, lognormal = rng.integers(4, size=n).astype(float), np.exp(rng.normal(size=n))
    return _choose_one(
        rng, counts, counts, lognormal, lognormal**4, 1e6 * lognormal, 1e-6 * lognormal
    )


def _make_targets(rng, weights):
    n, n_targets = len(weights), _choose_one(rng, 1, 2, 3, 3, 5)
    support = np.flatnonzero(weights)
    if rng.random() < 0.6:
        groups = rng.choice(n_targets, size=n, p=rng.dirichlet(np.ones(n_targets)))
        return {"groups": np.where(weights > 0, groups, groups[support[0]])}
    columns = np.column_stack([_make_weights(rng, n) for _ in range(n_targets)])
    columns[rng.choice(support), ~columns[support].any(axis=0)] = 1.0
    columns[:, -1] = columns[:, _choose_one(rng, 0, -1, -1)]
    return {"importance_weights": columns * rng.uniform(0.5, 2, n_targets) / columns.mean(axis=0)}


def _make_options(rng, name, d):
    regression = name.endswith("Regressor")
    smooth, piecewise_linear = (
        ("squared_error", "absolute_error") if regression else ("log_loss", "hinge")
    )
    loss, alpha = (
        _choose_one(rng, smooth, piecewise_linear),
        _choose_one(rng, 0.0, 0.0, 0.0, 1e-6, 0.01, 10.0),
    )
    radius = _choose_one(rng, 0.0, 1e-4, 0.01, 0.1, 0.1, 0.1, 0.5, 2.0, 1e3)
    if name.startswith("Minimax"):
        return {
            "loss": smooth,
            "alpha": alpha,
            "criterion": _choose_one(rng, "dro", "mro", "mro", "smro"),
            "scale": _choose_one(rng, "bound", "moment"),
            "baseline": _choose_one(rng, "plugin", "debiased"),
            "normalize": _choose_one(rng, True, True, False),
        }
    if name.startswith("Divergence"):
        return {
            "loss": loss,
            "alpha": alpha,
            "divergence": _choose_one(rng, "cvar", "chi2", "kl", "cressie_read"),
            "tail": _choose_one(rng, 1e-3, 0.1, 0.5, 0.5, 0.9, 1.0),
            "radius": radius,
            "k": _choose_one(rng, 1.25, 1.5, 3.0, 5.0),
        }
    if name.startswith("Wasserstein"):
        order = 2 if loss == "squared_error" else _choose_one(rng, 1, 2)
        allows_label_flips = order == 1 and not regression
        return {
            "loss": loss,
            "radius": radius,
            "order": order,
            "norm": _choose_one(rng, 1, 2, np.inf),
            "label_cost": _choose_one(rng, np.inf, 0.1, 1.0, 10.0)
            if allows_label_flips
            else np.inf,
        }
    return {
        "loss": loss,
        "radius": radius,
        "epsilon": _choose_one(rng, None, None, None, 1e-8, 1e-4, 0.01, 1.0, 10.0),
        **_choose_one(
            rng,
            {},
            {},
            {"delta": _choose_one(rng, 1e-4, 0.1, 10.0)},
            {"sigma": _choose_one(rng, 0.01, 1, 100) * (radius or 1) ** 2 / d},
        ),
    }
