"""Traversal of the estimators that are nested in a pipeline, a search or another meta-estimator."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def is_estimator(value: Any) -> bool:
    """Return whether `value` is an estimator instance."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def get_search_spaces(estimator: Any) -> list[dict[str, Any]]:
    """Return the grids or distributions of a parameter search; none for any other estimator."""
    spaces = getattr(estimator, "param_grid", getattr(estimator, "param_distributions", []))
    return [spaces] if isinstance(spaces, Mapping) else list(spaces)  # type: ignore[list-item]


def _iterate_candidates(estimator: Any) -> Iterator[tuple[str, Any]]:
    """Yield the estimators among a search's candidate values, each with its parameter's name."""
    for space in get_search_spaces(estimator):
        for name, values in space.items():
            if isinstance(values, list | tuple):
                yield from ((name, value) for value in values if is_estimator(value))


def _iterate_parameters(estimator: Any) -> Iterator[tuple[str, Any]]:
    """Yield the estimators among the parameters, including lists of (name, estimator, ...)."""
    if isinstance(estimator, FrozenEstimator):
        # A clone shares the frozen estimator with the caller, so it must not be reconfigured.
        return
    for name, value in estimator.get_params(deep=False).items():
        items = value if isinstance(value, list | tuple) else [value]
        for item in items:
            child = item[1] if isinstance(item, list | tuple) and len(item) > 1 else item
            if is_estimator(child):
                yield name, child


def list_children(estimator: Any) -> list[Any]:
    """Return the estimators directly inside `estimator`, transformers included."""
    return [
        child for _, child in (*_iterate_parameters(estimator), *_iterate_candidates(estimator))
    ]


def list_predictors(estimator: Any) -> list[Any]:
    """Return the children that `estimator` predicts with, which excludes transformers."""
    if isinstance(estimator, Pipeline):
        return [estimator.steps[-1][1]]
    # Gradient boosting's `init` only gives the starting point.
    children = [c for n, c in _iterate_parameters(estimator) if n not in ("transformer", "init")]
    return children + [c for _, c in _iterate_candidates(estimator) if hasattr(c, "predict")]


def iter_estimators(
    estimator: Any, get_children: Callable[[Any], list[Any]] = list_children
) -> Iterator[Any]:
    """Yield `estimator` and its descendants, each before its children."""
    yield estimator
    for child in get_children(estimator):
        yield from iter_estimators(child, get_children)
