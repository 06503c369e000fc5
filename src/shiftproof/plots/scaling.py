"""SMRO against MRO, when the targets share a minimiser and when they do not."""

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
    shades,
    title_panels,
)
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.mro import appd, cor9, lemma13, thm8
from shiftproof.replication.mro._rate_checks import LARGE_SAMPLE_SIZE, SAMPLE_SIZES, WEIGHT_BOUNDS

TITLE = "Scaled regret"
CAPTION = (
    r"Means with $95\%$ bands; dotted lines are predictions. SMRO has Theorem 8's scale unless "
    r"marked. (a) On Flag, MRO's regret under $P_0$ grows with the weight of a rare target, and "
    r"SMRO's stays within twice that of ERM. (b) The gain vanishes when the rare group has a "
    r"parameter of its own. (c) On Atoms with a rare target of mass $1/B$, SMRO gives that target "
    r"up, and its worst regret exceeds MRO's. (d) The scaled excess falls as $1/n$ on Flag, where "
    r"$R^* = 0$, and as $n^{-1/2}$ on Atoms, with either scale. (e) Regret under $P_0$ in Appendix "
    r"D's linear model. (f) The exact chance that Lemma 13 fails, with three constants on its "
    r"additive term, for $B = 1000$ and $\delta = 10^{-4}$ (dashed)."
)
MOMENT_SCALE_STYLE = {"color": COLOURS["SMRO"], "marker": "s", "mfc": "white", "ls": "--"}


def _plot_aligned_targets(ax: Axes, regrets: Mapping[str, np.ndarray]) -> None:
    for method in ("MRO", "moment SMRO", "SMRO"):
        label, line_style = (
            ("Thm 7", MOMENT_SCALE_STYLE) if method == "moment SMRO" else (method, {})
        )
        mean_band(ax, WEIGHT_BOUNDS, 4 * LARGE_SAMPLE_SIZE * regrets[method], label, **line_style)
        ax.loglog(
            WEIGHT_BOUNDS, cor9.compute_limiting_inflation(method), ":", color=GUIDE_COLOUR, lw=0.9
        )
    ax.set(xlabel="weight bound $B$", ylabel="regret / ERM's", ylim=(1, None))


def _plot_unaligned_targets(ax: Axes, regrets: Mapping[str, np.ndarray]) -> None:
    majority_regret, rare_regret = regrets["SMRO"].T
    ax.semilogx(thm8.ATOM_BOUNDS, rare_regret, color=COLOURS["SMRO"], label="SMRO, rare")
    ax.semilogx(thm8.ATOM_BOUNDS, regrets["MRO"].max(1), color=COLOURS["MRO"], label="MRO, both")
    ax.semilogx(thm8.ATOM_BOUNDS, majority_regret, "-.", color=COLOURS["SMRO"], label="SMRO, bulk")
    ax.set(xlabel="weight bound $B$", ylabel="population regret")


def _plot_failure_probability(ax: Axes) -> None:
    bound, delta = lemma13.WEIGHT_BOUNDS[-1], lemma13.DELTAS[-1]
    sizes = np.arange(bound, 40 * bound, 20)
    for constant, colour in zip(lemma13.CONSTANTS[::-1], shades(3), strict=True):
        probability = lemma13.compute_failure_probability(constant, bound, delta, sizes)
        ax.semilogy(sizes / bound, probability, color=colour, lw=0.9, label=f"{constant}")
    ax.axhline(delta, color=GUIDE_COLOUR, ls="--", lw=0.9)
    ax.set(xlabel="$n / B$", ylabel="chance of failure", ylim=(1e-10, 100), yticks=[1e-8, 1e-4, 1])
    ax.legend(
        title="constant",
        loc="upper right",
        ncols=3,
        columnspacing=0.6,
        handlelength=0.8,
        borderpad=0,
        borderaxespad=0,
        handletextpad=0.3,
    )


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    corollary, theorem = outcomes["mro.cor9"].fits, outcomes["mro.thm8"]
    _plot_aligned_targets(axes[0], corollary["B"])
    mean_band(axes[1], WEIGHT_BOUNDS, corollary["separate coef"]["MRO"], "MRO", lw=3, ms=5)
    mean_band(axes[1], WEIGHT_BOUNDS, corollary["separate coef"]["SMRO"], "SMRO", lw=0.8, ms=2)
    reference_slope(axes[1], WEIGHT_BOUNDS, WEIGHT_BOUNDS[0] / (2 * LARGE_SAMPLE_SIZE), 1, "$B$")
    axes[1].set(xlabel="weight bound $B$", ylabel="rare target's regret")
    _plot_unaligned_targets(axes[2], theorem.population)

    smro_colour = COLOURS["SMRO"]
    mean_band(
        axes[3], SAMPLE_SIZES, outcomes["mro.thm7"].fits["atoms"], "Thm 7", **MOMENT_SCALE_STYLE
    )
    mean_band(
        axes[3], SAMPLE_SIZES, theorem.fits["atoms"], "$R^* > 0$", color=smro_colour, marker="^"
    )
    mean_band(axes[3], SAMPLE_SIZES, theorem.fits["flag"], "$R^* = 0$", color=smro_colour)
    reference_slope(axes[3], SAMPLE_SIZES, 1e-2, -0.5, "$n^{-1/2}$")
    reference_slope(axes[3], SAMPLE_SIZES, 2.5e-4, -1, "$n^{-1}$")
    axes[3].set(xlabel="$n$", ylabel="scaled excess", ylim=(2e-9, None))

    for method in appd.METHODS[::-1]:
        mean_band(
            axes[4],
            appd.DIMENSIONS,
            LARGE_SAMPLE_SIZE * outcomes["mro.appd"].fits["d"][method],
            method,
        )
    reference_slope(axes[4], appd.DIMENSIONS, 5.5, 1, "$d$")
    axes[4].set(xlabel="dimension $d$", ylabel=r"$n \times$ regret", ylim=(None, 200))
    axes[4].set_xticks(appd.DIMENSIONS, map(str, appd.DIMENSIONS))
    axes[4].set_xticks([], minor=True)
    legend_locations = ("upper left", "upper left", (0.38, 0.3), "lower left", "upper left")
    for ax, location in zip(axes, legend_locations, strict=False):
        ax.legend(loc=location, borderaxespad=0.1)
    _plot_failure_probability(axes[5])
    title_panels(
        axes,
        "Targets that agree",
        "Nothing to borrow",
        "Targets that disagree",
        "Theorems 7 and 8",
        "Linear regression",
        "Lemma 13",
    )
    return figure
