"""The benchmark's problems: a method (an estimator with its parameters) on a shape of data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True)
class Method:
    name: str
    family: str
    loss: str
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def is_classification(self) -> bool:
        return self.loss in ("log_loss", "hinge")

    @property
    def is_ensemble(self) -> bool:
        return self.name == "MRO ensemble"


@dataclass(frozen=True)
class Shape:
    n: int
    d: int
    targets: int = 10
    kind: str = ""


@dataclass(frozen=True)
class Data:
    """y is numeric, -1/+1 or class indices. Targets are `groups`, or the columns of `weights`."""

    X: Any
    y: NDArray
    groups: NDArray
    weights: NDArray | None
    n_classes: int


# (coef, intercept)
Solution = tuple[Any, Any]
Contender = Callable[[Method, Data], Solution]


def get_solution(model: Any) -> Solution:
    return np.squeeze(model.coef_.T), np.squeeze(model.intercept_)


SMOOTH = ("squared_error", "log_loss")
LIPSCHITZ = ("log_loss", "hinge", "absolute_error")
# Sampling is most accurate at about this sigma, which favours skwdro.
ENTROPIC = {"radius": 0.3, "epsilon": 0.05, "sigma": 0.01}


def _make_methods(
    name: str, family: str, losses: tuple[str, ...], **parameters: Any
) -> list[Method]:
    return [Method(name, family, loss, parameters) for loss in losses]


METHODS = [
    *_make_methods("MRO", "Minimax", SMOOTH, criterion="mro", baseline="plugin"),
    *_make_methods("debiased MRO", "Minimax", SMOOTH, criterion="mro", baseline="debiased"),
    *_make_methods("DRO", "Minimax", SMOOTH, criterion="dro"),
    *_make_methods("CVaR", "Divergence", SMOOTH, divergence="cvar", tail=0.5),
    *_make_methods("chi-square", "Divergence", SMOOTH, divergence="chi2", radius=0.1),
    *_make_methods("KL", "Divergence", SMOOTH, divergence="kl", radius=0.1),
    *_make_methods(
        "Cressie-Read", "Divergence", SMOOTH, divergence="cressie_read", radius=0.1, k=3
    ),
    *_make_methods("W1", "Wasserstein", LIPSCHITZ, order=1, norm=2, radius=0.05),
    *_make_methods("W1, norm 1", "Wasserstein", ("hinge",), order=1, norm=1, radius=0.05),
    *_make_methods("W1, norm inf", "Wasserstein", ("log_loss",), order=1, norm=np.inf, radius=0.02),
    *_make_methods(
        "W1, flips", "Wasserstein", LIPSCHITZ[:2], order=1, norm=2, radius=0.05, label_cost=1
    ),
    *_make_methods("W2", "Wasserstein", (*SMOOTH, *LIPSCHITZ[1:]), order=2, norm=2, radius=0.1),
    *_make_methods("entropic", "EntropicWasserstein", (*SMOOTH, "hinge"), **ENTROPIC),
]

# These share their solvers with the methods above, so one size is enough.
OTHER_METHODS = [
    *_make_methods("CVaR", "Divergence", LIPSCHITZ[1:], divergence="cvar", tail=0.7),
    *_make_methods("chi-square", "Divergence", LIPSCHITZ[1:], divergence="chi2", radius=0.1),
    *_make_methods("entropic", "EntropicWasserstein", ("absolute_error",), **ENTROPIC),
    *_make_methods("MRO ensemble", "Minimax", SMOOTH, criterion="mro", baseline="plugin"),
]


def _make_cases(shapes: list[Shape], *names: str) -> list[tuple[Method, Shape]]:
    selected = [method for method in METHODS if not names or method.name in names]
    return [
        (method, shape)
        for shape in shapes
        for method in selected
        if shape.kind != "five classes" or method.loss == "log_loss"
    ]


BASE_SHAPE = Shape(10_000, 20)
SUITES = {
    "tiny": _make_cases([Shape(100, 5, 2)]),
    "medium": _make_cases([BASE_SHAPE]),
    "large": _make_cases([Shape(100_000, 50, 100)]),
    "huge": _make_cases([Shape(1_000_000, 50, 100)], "MRO", "DRO", "CVaR", "W1", "W2", "entropic"),
    "others": [(method, BASE_SHAPE) for method in OTHER_METHODS],
    "shapes": [
        *_make_cases([Shape(200_000, 10, 500), Shape(200_000, 10, 5000)], "MRO"),
        *_make_cases([replace(BASE_SHAPE, kind="dense weights")], "MRO"),
        *_make_cases([replace(BASE_SHAPE, kind="five classes")], "MRO", "CVaR"),
        *_make_cases(
            [Shape(10_000, 2, 2), replace(BASE_SHAPE, kind="ill-conditioned")], "MRO", "W1"
        ),
        *_make_cases(
            [Shape(10_000, 500, 2), Shape(20_000, 200, kind="sparse one-hot")], "MRO", "W1"
        ),
    ],
}


def generate_data(shape: Shape, is_classification: bool) -> Data:
    """Groups of unequal size and noise, whose coefficients differ along a shared direction."""
    n, d, targets = shape.n, shape.d, shape.targets
    rng = np.random.default_rng([n, d, targets])
    proportions = rng.uniform(1, 3, targets)
    groups = rng.choice(targets, n, p=proportions / proportions.sum())
    n_classes = (5 if shape.kind == "five classes" else 2) if is_classification else 0
    n_outputs = n_classes if n_classes > 2 else 1
    if shape.kind == "sparse one-hot":
        columns = rng.integers(20, size=(n, d // 20)) + np.arange(0, d, 20)
        row_offsets = np.arange(0, columns.size + 1, d // 20)
        X = sparse.csr_matrix((np.ones(columns.size), columns.ravel(), row_offsets), shape=(n, d))
    else:
        X = rng.standard_normal((n, d))
    shared, varying = (X @ rng.standard_normal((d, n_outputs)) for _ in range(2))
    group_slopes = rng.normal(0, 0.4, targets)[groups, None]
    signal = 1.5 * shared / shared.std() + group_slopes * varying / varying.std()
    noise = rng.uniform(0.5, 1.5, targets)[groups, None]
    if n_classes > 2:
        y = (signal + noise * rng.gumbel(size=signal.shape)).argmax(axis=1)
    else:
        y = (signal + noise * rng.logistic(size=signal.shape))[:, 0]
        y = np.sign(y) if is_classification else y / 2
    weights = np.exp(X[:, :targets] / 2) if shape.kind == "dense weights" else None
    if shape.kind == "ill-conditioned":
        X = (X + 10 * X[:, :1]) * np.logspace(-3, 3, d)
    return Data(X, y, groups, weights, n_classes)
