"""Upgrades of estimators that were pickled in format version 1."""

from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator

# Parameters that version 1 lacks, with the values that reproduce its behaviour.
ADDED_PARAMETERS: dict[str, Any] = {"require_groups": False}
# In version 1 these parameters were always numbers, and so equal to their fitted values.
RESOLVED_PARAMETERS = ("alpha", "radius", "tail")


class MigratingEstimator(BaseEstimator):
    """An estimator that adds the parameters and attributes that an older pickle lacks."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        accepted = signature(type(self)).parameters
        added = {name: value for name, value in ADDED_PARAMETERS.items() if name in accepted}
        if "coef_" in state:
            added |= {f"{name}_": state[name] for name in RESOLVED_PARAMETERS if name in state}
        super().__setstate__(added | state)
