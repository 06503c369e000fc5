"""Held-out accuracy under a shift of the pixels, for logistic models of scikit-learn's 3s and 8s.

Pixels lie in [0, 1], and a shift may take them outside. For a linear model both accuracies are
exact: a shift of length r changes a margin by at most r |coef|, and Gaussian noise of mean squared
length r^2 changes it by N(0, r^2 |coef|^2 / d). The classes are separable, so ERM has no
minimiser and stops near its infimum; scikit-learn's default ridge penalty is a fairer baseline.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from shiftproof.estimators.entropic import EntropicWassersteinClassifier
from shiftproof.estimators.wasserstein import WassersteinClassifier
from shiftproof.losses import LOG_LOSS, Array
from shiftproof.replication.checks import Check, at_least, at_most, control
from shiftproof.replication.experiment import Draw, Experiment, Reported
from shiftproof.replication.statistics import mean

CLASSES = (3, 8)
METHODS = ("ERM", "Wasserstein DRO", "entropic WDRO", "ridge ERM")
RADIUS = 0.5
ADVERSARIAL_SIZES = RADIUS * np.arange(13) / 4
RANDOM_SIZES = np.arange(11.0)
# Indices into ADVERSARIAL_SIZES and RANDOM_SIZES.
RADIUS_INDEX, CHECKED_NOISE_INDEX = 4, 4
MAX_PIXEL_VALUE = 16


class Fits(NamedTuple):
    """Percentages correct by (method, size), and the excess loss of ERM and the exact fit.

    That is the training loss once every image has moved by the radius, less the fit's objective.
    """

    adversarial: Array
    random: Array
    excess: Array


def _load_two_digits() -> tuple[Array, Array]:
    pixels, digits = load_digits(return_X_y=True)
    is_selected = np.isin(digits, CLASSES)
    labels = np.where(digits[is_selected] == CLASSES[1], 1.0, -1.0)
    return pixels[is_selected] / MAX_PIXEL_VALUE, labels


def _fit_models(X: Array, y: Array) -> list[Any]:
    return [
        WassersteinClassifier(0.0).fit(X, y),
        WassersteinClassifier(RADIUS, order=2).fit(X, y),
        EntropicWassersteinClassifier(RADIUS).fit(X, y),
        LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(X, y),
    ]


def simulate(draw: Draw) -> NDArray:
    """Random permutations of the images, whose first halves train the models."""
    return draw.rng.random((draw.repetitions, len(_load_two_digits()[1]))).argsort(axis=1)


def _compute_accuracies(model: Any, X: Array, y: Array) -> tuple[Array, Array]:
    distances = (y * model.decision_function(X))[:, None] / np.linalg.norm(model.coef_)
    adversarial = np.mean(distances > ADVERSARIAL_SIZES, axis=0)
    noisy = ndtr(distances * np.sqrt(X.shape[1]) / RANDOM_SIZES[1:]).mean(axis=0)
    return 100 * adversarial, 100 * np.append(adversarial[0], noisy)


def _compute_excess_loss(model: Any, X: Array, y: Array) -> float:
    attacked = model.decision_function(X) - y * RADIUS * np.linalg.norm(model.coef_)
    return float(LOG_LOSS.compute_value(attacked, y).mean() - model.objective_)


def fit(permutations: NDArray) -> Fits:
    X, y = _load_two_digits()
    splits = []
    for permutation in permutations:
        train, test = np.array_split(permutation, 2)
        models = _fit_models(X[train], y[train])
        accuracies = zip(
            *(_compute_accuracies(model, X[test], y[test]) for model in models), strict=True
        )
        excess_losses = [_compute_excess_loss(model, X[train], y[train]) for model in models[:2]]
        splits.append((*accuracies, excess_losses))
    return Fits(*map(np.array, zip(*splits, strict=True)))


def population() -> Array:
    """Images by (original, exact worst case, entropic draw) and by digit, for fits to all rows.

    Of each class, these are the two images that the exact adversary moves furthest.
    """
    X, y = _load_two_digits()
    _, exact, entropic, _ = _fit_models(X, y)
    worst_case = exact.worst_case(X, y)
    furthest = np.argsort(-np.abs(worst_case.steps))
    atoms = np.concatenate(
        [furthest[worst_case.labels[furthest] == label][:2] for label in (-1, 1)]
    )
    rows = worst_case.origins[atoms]
    sampled = entropic.worst_case(X, y).sample()[0]
    return np.reshape([X[rows], worst_case.atoms[atoms], sampled[rows]], (3, -1, 8, 8))


def check(fits: Fits, images: Array) -> Iterator[Check]:
    # Moving every image by the radius is one distribution in the ball.
    excess = fits.excess.max(axis=0)
    yield at_most("attacked loss less the objective", excess[1], 0)
    yield control(at_most("attacked loss less ERM's objective", excess[0], 0))
    attacked, noisy = fits.adversarial[..., RADIUS_INDEX], fits.random[..., CHECKED_NOISE_INDEX]
    for index, name in ((1, "exact"), (2, "entropic")):
        gain = mean(attacked[:, index] - attacked[:, 0])
        yield at_least(f"{name} gain under attack", gain, 0)
        yield control(at_most(f"no {name} gain under attack", gain, 0))
        yield at_least(f"{name} gain under noise", mean(noisy[:, index] - noisy[:, 0]), 0)


def report(fits: Fits, images: Array) -> dict[str, Reported]:
    settings = {
        "clean": fits.adversarial[..., 0],
        "attacked": fits.adversarial[..., RADIUS_INDEX],
    }
    return {"splits": len(fits.adversarial)} | {
        f"{method} {setting}": mean(accuracies[:, index])
        for setting, accuracies in settings.items()
        for index, method in enumerate(METHODS)
    }


EXPERIMENT = Experiment(
    id="studies.digits",
    figure="entropic_in_practice",
    position=203,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=40,
    quick_repetitions=5,
)
