"""The interface of a set of distributions around the sample."""

from abc import ABC, abstractmethod

from numpy.typing import NDArray

from shiftproof.losses import Array, Loss


class AmbiguitySet(ABC):
    """A set of distributions, over which a robust estimator minimises the worst risk.

    Each family of solvers has a subclass that adds the dual in the form that its solver needs.
    """

    @abstractmethod
    def check_loss(self, loss: Loss) -> None:
        """Raise ValueError, naming the missing property, if the solver cannot take this loss."""

    @abstractmethod
    def compute_worst_risk(
        self, loss: Loss, scores: Array, y: NDArray, weights: Array, coef: Array
    ) -> float:
        """Return the supremum of a linear model's risk over the set.

        Parameters
        ----------
        loss : Loss
            A loss that `check_loss` accepts.
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The model's scores on the sample.
        y : ndarray of shape (n_samples,)
            The labels.
        weights : ndarray of shape (n_samples,)
            The sample's distribution: positive weights that sum to one.
        coef : ndarray of shape (n_features,) or (n_features, n_classes)
            The model's coefficients, which determine the effect of moving a row.

        Returns
        -------
        float
            The worst-case risk.
        """
