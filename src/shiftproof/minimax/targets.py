"""K target distributions over the n rows of a sample: R_k = sum_i W_ik loss_i.

W_ik is row i's probability in the sample times its importance weight w_k(z_i).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.linalg.design import Design
from shiftproof.linalg.least_squares import split_by_group
from shiftproof.linalg.matrices import MAX_DENSE_ENTRIES, iterate_chunks, scale_rows, to_dense
from shiftproof.linalg.weights import compute_effective_size
from shiftproof.losses import Array
from shiftproof.minimax.criteria import compute_moment_scale


@dataclass(frozen=True)
class Targets(ABC):
    """The matrix W, with a label for each target and the rows' weights in the sample."""

    labels: NDArray
    sample_weight: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def compute_means(self, values: Array) -> Array:
        """Return W^T values: each target's mean of `values`, of shape (n,)."""

    @abstractmethod
    def mix_weights(self, mixture: Array) -> Array:
        """Return W mixture: the row weights of a mixture of the targets."""

    @abstractmethod
    def compute_gradients(self, design: Design, slopes: Array) -> Array:
        """Return W^T diag(slopes) Z, of shape (K, size)."""

    @abstractmethod
    def iterate_members(self) -> Iterator[tuple[NDArray[np.intp], Array]]:
        """Yield each target's rows of positive weight, and those weights."""

    @cached_property
    def masses(self) -> Array:
        """The sum of each column of W."""
        return self.compute_means(np.ones(len(self.weights)))

    @cached_property
    def effective_sizes(self) -> Array:
        """Kish's effective sample size of each column of W."""
        # Unnormalised importance weights may be large enough for their squares to overflow.
        largest = self.masses.max()
        squared = replace(self, weights=np.square(self.weights / largest))
        return np.square(self.masses / largest) / squared.compute_means(np.ones(len(self.weights)))

    def compute_scales(self, kind: str) -> Array:
        """Return each target's largest importance weight ("bound"), or `compute_moment_scale`."""
        total = self.sample_weight.sum()
        bounds, moments = np.empty((2, len(self)))
        for target, (rows, weights) in enumerate(self.iterate_members()):
            importance = weights / (self.sample_weight[rows] / total)
            bounds[target], moments[target] = importance.max(), importance @ weights
        if kind == "bound":
            return bounds
        return compute_moment_scale(moments, bounds, compute_effective_size(self.sample_weight))


@dataclass(frozen=True)
class GroupTargets(Targets):
    """Disjoint groups: the only entry in row i of W is weights[i], in column codes[i]."""

    codes: NDArray[np.intp]

    def compute_means(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.codes, self.weights * values, len(self)), np.float64)

    def mix_weights(self, mixture: Array) -> Array:
        return mixture[self.codes] * self.weights

    def compute_gradients(self, design: Design, slopes: Array) -> Array:
        if len(slopes) * len(self) <= MAX_DENSE_ENTRIES:
            weighted_slopes = (self.codes == np.arange(len(self))[:, None]) * (
                self.weights * slopes
            )
            return weighted_slopes @ design.matrix
        entries = self.weights * slopes, self.codes, np.arange(len(slopes) + 1)
        return to_dense(sparse.csc_array(entries, shape=(len(self), len(slopes))) @ design.matrix)

    def iterate_members(self) -> Iterator[tuple[NDArray[np.intp], Array]]:
        has_zeros = not self.weights.all()
        for group in split_by_group(self.codes):
            rows = group[self.weights[group] > 0] if has_zeros else group
            yield rows, self.weights[rows]


@dataclass(frozen=True)
class ColumnTargets(Targets):
    """Targets that may overlap: `weights` is W itself."""

    def compute_means(self, values: Array) -> Array:
        return values @ self.weights

    def mix_weights(self, mixture: Array) -> Array:
        return self.weights @ mixture

    def compute_gradients(self, design: Design, slopes: Array) -> Array:
        total = np.zeros((len(self), design.size))
        for rows in iterate_chunks(design.n_rows, design.size):
            total += self.weights[rows].T @ scale_rows(design.matrix[rows], slopes[rows])
        return total

    def iterate_members(self) -> Iterator[tuple[NDArray[np.intp], Array]]:
        for column in self.weights.T:
            rows = np.flatnonzero(column)
            yield rows, column[rows]
