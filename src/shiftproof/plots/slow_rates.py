"""Theorem 2 and related results: rates in n, B and |W| for bounded losses."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.plots.style import (
    COLOURS,
    GUIDE_COLOUR,
    mean_band,
    panels,
    reference_slope,
    title_panels,
)
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.mro import log_w
from shiftproof.replication.mro._rate_checks import LARGE_SAMPLE_SIZE, SAMPLE_SIZES, WEIGHT_BOUNDS

TITLE = "Slow rates for bounded losses"
CAPTION = (
    r"Means with $95\%$ bands; dotted lines have the predicted slopes. (a, b) On Bern each method "
    r"converges at the rate $n^{-1/2}$ in its own criterion, and not at all in the other's. (c) "
    r"Local attains the dependence on $B$. (d) The excess on Bern as a multiple of each bound "
    r"(mean, and range over the runs where visible): the estimator that a result concerns "
    r"stays below 1, and the other does not. (e) With a common mean and unequal variances, DRO "
    r"converges at the same rate as MRO. (f) The cost $D$ up to which MRO picks the wrong function "
    r"grows with the number of distinct weights; the dotted line is the Gaussian limit."
)


def _plot_rates_in_n(ax: Axes, curves: Mapping[str, np.ndarray], label: str) -> None:
    for method, values in curves.items():
        mean_band(ax, SAMPLE_SIZES, values, method)
    ax.set(xlabel="$n$", ylabel=label)
    ax.legend(loc="right")


def _plot_bound_ratios(ax: Axes, bound_ratios: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    for position, methods in enumerate(bound_ratios.values()):
        for offset, (method, values) in zip((-0.1, 0.1), methods.items(), strict=True):
            ax.vlines(position + offset, values.min(), values.max(), color=COLOURS[method])
            label = None if position else method
            ax.plot(position + offset, values.mean(), "o", color=COLOURS[method], label=label)
    ax.axhline(1, color=GUIDE_COLOUR, ls="--", lw=0.9)
    ax.set_xticks(range(len(bound_ratios)), list(bound_ratios))
    ax.set(ylabel="excess / bound", xlim=(-0.5, len(bound_ratios) - 0.5), ylim=(-0.1, 2.7))
    ax.legend(loc="upper right", ncols=2, columnspacing=0.5, handletextpad=0, borderaxespad=0)


def _plot_margins(ax: Axes, margins: Mapping[str, np.ndarray]) -> None:
    mean_band(
        ax, log_w.TARGET_COUNTS, margins["distinct"], "distinct weights", color=COLOURS["MRO"]
    )
    mean_band(
        ax,
        log_w.TARGET_COUNTS,
        margins["copies"],
        "copies of one",
        color=COLOURS["MRO"],
        mfc="white",
    )
    ax.semilogx(log_w.TARGET_COUNTS, log_w.predict_margins(), ":", color=GUIDE_COLOUR)
    ax.set(xlabel="number of weights $K$", ylabel=r"$\sqrt{n}\,D$")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.1))


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    thm2, cor3, eq7 = (outcomes[f"mro.{name}"].fits for name in ("thm2", "cor3", "eq7"))
    _plot_rates_in_n(axes[0], {"DRO": thm2["bern DRO"], "MRO": thm2["bern"]}, "excess worst regret")
    reference_slope(axes[0], SAMPLE_SIZES, 2.5 * thm2["bern"][:, 0].mean(), -0.5, "$n^{-1/2}$")
    _plot_rates_in_n(axes[1], eq7["bern"], "excess worst risk")
    reference_slope(
        axes[1], SAMPLE_SIZES, 2.5 * eq7["bern"]["DRO"][:, 0].mean(), -0.5, "$n^{-1/2}$"
    )
    _plot_rates_in_n(axes[4], eq7["gaussian"], "worst regret")
    axes[4].legend(loc="lower left")
    reference_slope(axes[4], SAMPLE_SIZES, 3 * eq7["gaussian"]["DRO"][:, 0].mean(), -1, "$n^{-1}$")

    regrets = np.sqrt(LARGE_SAMPLE_SIZE) * thm2["local B"]
    mean_band(axes[2], WEIGHT_BOUNDS, regrets, "MRO")
    reference_slope(axes[2], WEIGHT_BOUNDS, 1.5 * regrets[:, 0].mean(), 0.5, "$B^{1/2}$")
    axes[2].set(xlabel="weight bound $B$", ylabel=r"$\sqrt{n}\,\times$ MRO's regret")
    bound_ratios = {
        "Thm 2": {"DRO": thm2["DRO ratio"], "MRO": thm2["ratio"]},
        "Cor. 3": {"DRO": cor3["DRO"], "MRO": cor3["MRO"]},
        "Eq. 7": eq7["ratio"],
    }
    _plot_bound_ratios(axes[3], bound_ratios)
    _plot_margins(axes[5], outcomes["mro.log_w"].fits)
    title_panels(
        axes,
        "Theorem 2: regret",
        "Equation 7: risk",
        "Heavier weights",
        "Bounds and controls",
        "The Gaussian remark",
        "More targets",
    )
    return figure
