"""What the estimators with a `radius` or a `tail` share: "auto", and the constant-model warning."""

import warnings
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from shiftproof.calibration import PilotFit, fit_pilot
from shiftproof.estimators import _checks
from shiftproof.estimators._base import LinearClassifier, LinearModel, TrainingData
from shiftproof.exceptions import ConstantModelWarning

# Scores count as constant when their range is under this fraction of the pilot's. A relative gap of
# 1e-8 determines the scores to about 1e-4.
CONSTANT_FRACTION = 1e-3
# The number of rows whose scores are compared before all of them are.
PROBE_ROWS = 32


class AmbiguitySetModel(LinearModel, ABC):
    """A linear model that minimises the worst risk over a set whose size is one parameter."""

    # Whether "auto" may at most double the pilot's risk. A Wasserstein classifier has no such cap:
    # its radius is its only regulariser, and on separable classes the pilot's risk is near zero.
    _caps_excess: ClassVar[bool] = True

    @property
    def _size_parameter(self) -> str:
        """The name of the parameter that gives the size of the set."""
        return "radius"

    @abstractmethod
    def _calibrate_size(self, pilot: PilotFit, excess: float) -> float:
        """Return the size at which the pilot's worst-case risk exceeds its risk by `excess`."""

    def _resolve_size(self, data: TrainingData, alpha: float = 0.0) -> float:
        """Return the size to fit with."""
        size = getattr(self, self._size_parameter)
        if not _checks.is_automatic(size):
            return float(size)
        pilot = self._fit_pilot(data, alpha)
        return self._calibrate_size(pilot, pilot.choose_excess(self._caps_excess))

    def _get_current_size(self) -> float:
        """Return the size for `worst_case`, where a number set after the fit takes precedence."""
        size = getattr(self, self._size_parameter)
        return float(
            getattr(self, f"{self._size_parameter}_") if _checks.is_automatic(size) else size
        )

    def _fit_pilot(self, data: TrainingData, alpha: float) -> PilotFit:
        return fit_pilot(*data, self._get_loss(), alpha=alpha, fit_intercept=self.fit_intercept)

    def _warn_if_constant(self, data: TrainingData, alpha: float = 0.0) -> None:
        """Warn if the fitted model is constant, and say which settings would avoid that."""
        present = np.flatnonzero(data.sample_weight > 0)
        # The pilot costs a fit, so first compare with the scale on which scores usually vary. A few
        # rows nearly always decide this, which saves a pass over X.
        usual_range = (
            1.0 if isinstance(self, LinearClassifier) else self._measure_range(data.y[present])
        )
        for rows in (present[:PROBE_ROWS], present):
            score_range = self._measure_range(self._compute_scores(data.X[: rows[-1] + 1])[rows])
            if score_range > CONSTANT_FRACTION * usual_range:
                return
        pilot, name = self._fit_pilot(data, alpha), self._size_parameter
        is_hinge_like = pilot.loss.is_piecewise_linear and pilot.loss.is_margin_based
        if pilot.gain and score_range <= CONSTANT_FRACTION * self._measure_range(pilot.scores):
            limit = self._calibrate_size(pilot, pilot.gain)
            default = self._calibrate_size(pilot, pilot.choose_excess(self._caps_excess))
            message = (
                f"with {name}={self._get_current_size():g} is a constant model: the ambiguity set "
                "is so large that no linear model has a lower worst-case risk. On these data any "
                f"{name} {'above' if name == 'tail' else 'below'} {limit:.4g} gives a model that "
                f"is not constant, and {name}='auto' gives {default:.4g}."
            )
        elif not pilot.gain and is_hinge_like and _checks.is_automatic(getattr(self, name)):
            message = (
                f"is a constant model at every {name}, because plain ERM with loss={self.loss!r} "
                "is constant on these data, as is common with a rare class. Use loss='log_loss', "
                "or a sample_weight that balances the classes."
            )
        else:
            return
        warnings.warn(f"{type(self).__name__} {message}", ConstantModelWarning, stacklevel=3)

    def _measure_range(self, scores: NDArray) -> float:
        """Return how far the scores are from those of a model whose coefficients are zero."""
        return float((np.ptp(scores, axis=0) if self.fit_intercept else np.abs(scores)).max())
