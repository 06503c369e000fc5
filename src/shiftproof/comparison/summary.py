"""Held-out risk and regret, with intervals that allow for the overlap of the splits.

With R[m, g] the held-out risk of method m in group g, averaged over the splits,

    regret[m, g] = R[m, g] - min_c R[c, g],

where c runs over the methods and the models fitted for group g. A model that overfits a group has
a high held-out risk, so it is not the minimum and affects no regret. Linear methods are compared
with the linear candidates, and boosted ones with all.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

FOLDS = 4
MEASURES = ("mean_risk", "worst_risk", "worst_regret")
N_PERTURBATIONS = 1_000

MethodKey = tuple[str, str]


@dataclass(frozen=True)
class HeldOut:
    """Arrays of shape (splits, groups); `risks` and `references` are keyed by (model, method)."""

    risks: dict[MethodKey, NDArray]
    references: dict[MethodKey, NDArray]
    rows: NDArray
    unconverged: NDArray


def compute_relative_risk(held_out: HeldOut) -> float:
    """Return linear ERM's mean risk divided by that of the best constant prediction."""
    erm, constant = held_out.risks["linear", "ERM"], held_out.references["linear", "constant"]
    return float(np.sum(erm * held_out.rows) / np.sum(constant * held_out.rows))


def tabulate_groups(held_out: HeldOut, group_names: Sequence[str]) -> pd.DataFrame:
    """Return one row for each method and group, with its held-out risk and regret."""
    n_splits = len(held_out.rows)
    risks, regrets = _compute_risks_and_regrets(held_out, np.full((1, n_splits), 1 / n_splits))
    rows = held_out.rows.sum(axis=0) * FOLDS // n_splits
    frames = {
        name: pd.DataFrame(
            {"rows": rows, "risk": risks[name][0], "regret": regrets[name][0]}, group_names
        )
        for name in risks
    }
    return pd.concat(frames, names=["model", "method", "group"])


def summarise_methods(held_out: HeldOut, reference_method: str = "ERM") -> pd.DataFrame:
    """Return each measure and its paired change from `reference_method` with the same model.

    A change's standard error is its standard deviation under Gaussian perturbations of the mean
    risks, with (1 / n_splits + test rows / training rows) times their covariance over the splits.
    For the mean risk this is Nadeau and Bengio's (2003) corrected variance; for the other two it
    also includes the uncertainty about which group is worst and which reference is best.
    """
    n_splits = len(held_out.rows)
    noise = np.random.default_rng(0).normal(size=(N_PERTURBATIONS, n_splits))
    # Whitening leaves no Monte Carlo error in the variance of a linear measure.
    noise = np.linalg.qr(noise)[0] * np.sqrt(N_PERTURBATIONS)
    noise -= noise.mean(axis=1, keepdims=True)
    noise *= np.sqrt((1 / n_splits + 1 / (FOLDS - 1)) / (n_splits - 1))
    split_weights = 1 / n_splits + np.vstack([np.zeros(n_splits), noise])

    risks, regrets = _compute_risks_and_regrets(held_out, split_weights)
    group_proportions = held_out.rows.sum(axis=0) / held_out.rows.sum()
    measures = {
        name: np.stack([risk @ group_proportions, risk.max(axis=1), regrets[name].max(axis=1)])
        for name, risk in risks.items()
    }
    quantile = stdtrit(n_splits - 1, 0.975)
    summary = {}
    for (model, method), values in measures.items():
        changes = values - measures[model, reference_method]
        standard_errors = np.sqrt(np.mean(np.square(changes[:, 1:] - changes[:, :1]), axis=1))
        row = dict(zip(MEASURES, values[:, 0], strict=True))
        for measure, change, standard_error in zip(
            MEASURES, changes[:, 0], standard_errors, strict=True
        ):
            row[f"{measure}_change"] = change
            row[f"{measure}_change_low"] = change - quantile * standard_error
            row[f"{measure}_change_high"] = change + quantile * standard_error
            row[f"{measure}_change_se"] = standard_error
        summary[model, method] = row
    return pd.DataFrame.from_dict(summary, orient="index").rename_axis(["model", "method"])


def _compute_risks_and_regrets(
    held_out: HeldOut, split_weights: NDArray
) -> tuple[dict[MethodKey, NDArray], dict[MethodKey, NDArray]]:
    """Average over the splits by each row of `split_weights`; the columns are the groups."""
    risks = {name: split_weights @ risk for name, risk in held_out.risks.items()}
    candidates = risks | {name: split_weights @ risk for name, risk in held_out.references.items()}
    linear_risks = [risk for (model, _), risk in candidates.items() if model == "linear"]
    min_risks = {
        "linear": np.min(linear_risks, axis=0),
        "boosted": np.min(list(candidates.values()), axis=0),
    }
    return risks, {name: risk - min_risks[name[0]] for name, risk in risks.items()}
