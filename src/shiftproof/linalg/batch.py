"""Many small weighted risks stacked in one array, so that NumPy vectorises across the problems."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shiftproof.linalg.design import assemble_hessian
from shiftproof.linalg.matrices import DIAGONAL_JITTER, add_to_diagonal
from shiftproof.losses import Array

Problem = TypeVar("Problem")

# A batch is complete when it holds this many entries, 1 MiB of float64.
BATCH_ENTRIES = 2**17
# Added to each Hessian's diagonal, per unit of weight, so that a zero column leaves it invertible.
MIN_BATCH_CURVATURE = 1e-30


@dataclass(frozen=True)
class ProblemBatch:
    """Problems padded with zeros to one shape, along the first axis.

    `matrix` is (problems, rows, size), `y` and `weights` are (problems, rows), and `ridge`, the
    diagonal of the penalty's Hessian, is (problems, size, 1). A binary theta has one column.
    """

    matrix: Array
    y: NDArray
    weights: Array
    ridge: Array

    def select_problems(self, selection: NDArray) -> "ProblemBatch":
        return replace(self, **{f.name: getattr(self, f.name)[selection] for f in fields(self)})

    def compute_scores(self, theta: NDArray) -> Array:
        """Return the concatenated scores of all the problems' rows."""
        scores = (self.matrix @ theta).reshape(self.y.size, -1)
        return scores[:, 0] if theta.shape[-1] == 1 else scores

    def sum_rows(self, values: NDArray) -> Array:
        """Return each problem's weighted sum over its rows."""
        return np.vecdot(self.weights, values.reshape(self.y.shape))

    def compute_penalty(self, theta: Array) -> Array:
        return np.sum(self.ridge * theta**2, axis=(1, 2)) / 2

    def compute_gradient(self, slope: Array, theta: Array) -> Array:
        """Return each Z^T (weights * slope) + ridge * theta, where Z is the problem's matrix."""
        weighted = slope.reshape(*self.y.shape, -1) * self.weights[..., None]
        return self.matrix.mT @ weighted + self.ridge * theta

    def compute_gram(self, weights: Array) -> Array:
        weights = weights.reshape(*self.y.shape, 1)
        if weights.min() < 0:
            return self.matrix.mT @ (self.matrix * weights)
        rows = self.matrix * np.sqrt(weights)
        return rows.mT @ rows

    def compute_hessian(self, curvature: Array) -> Array:
        """Return the Hessians, with a diagonal jitter that makes them invertible."""
        hessian = assemble_hessian(self.compute_gram, self.weights.ravel(), curvature)
        ridge = np.repeat(self.ridge[..., 0], curvature.size // self.y.size, axis=1)
        floor = MIN_BATCH_CURVATURE * self.weights.sum(axis=1, keepdims=True)
        add_to_diagonal(hessian, ridge + floor, relative=DIAGONAL_JITTER)
        return hessian


def stack_padded(arrays: list[NDArray]) -> NDArray:
    """Stack arrays, padded with zeros to the largest length along each axis."""
    if len(arrays) == 1:
        return arrays[0][None]
    padded = np.zeros((len(arrays), *np.max([a.shape for a in arrays], axis=0)), arrays[0].dtype)
    for destination, array in zip(padded, arrays, strict=True):
        destination[tuple(map(slice, array.shape))] = array
    return padded


def iterate_batches(
    problems: Iterable[tuple[int, Problem]], get_size: Callable[[Problem], tuple[Hashable, int]]
) -> Iterator[dict[int, Problem]]:
    """Group indexed problems into batches, consuming them lazily to bound the memory in use.

    `get_size` returns a key, which is equal for problems that may share a batch, and the number
    of entries that the problem adds to it.
    """
    pending: dict[Hashable, dict[int, Problem]] = defaultdict(dict)
    for index, problem in problems:
        key, n_entries = get_size(problem)
        pending[key][index] = problem
        if n_entries * len(pending[key]) >= BATCH_ENTRIES:
            yield pending.pop(key)
    yield from pending.values()
