"""Three families of importance weights: covariate shift, bandit policies and divergence balls."""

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
from shiftproof.replication.mro import eq8, ex2, ex3

TITLE = "Families of weights"
CAPTION = (
    "Left, Example 2: (a) the lines that each method tends to when the regression function is a "
    "parabola, above the five targets' densities, of which the grey one is $P_0$; (d) worst regret "
    "as that function bends from a line to the parabola. Middle, Example 3: (b) each policy's "
    "value error at the largest $n$, a policy being its actions for $x < 0$ and $x > 0$, coloured "
    "as in (e); (e) the worst of these errors, where MRO's curve covers DRO's. Right, their "
    "equation 8: (c) the worst-case weights for a uniform difference of losses $D$, in three balls "
    "that give the same worst mean; (f) the error of the sample version. Bands are 95% intervals."
)
BANDIT_COLOURS = {**COLOURS, "per policy": shades(3)[2]}


def _plot_fitted_lines(ax: Axes, outcome: Outcome) -> None:
    misspecified, x = ex2.make_instance(1), ex2.COVARIATES
    for index, density in enumerate((misspecified.mass * misspecified.weights)[:, ::2]):
        ax.plot(x, 2 * density - 0.4, color=GUIDE_COLOUR, lw=0.5)
        ax.fill_between(
            x, -0.4, 2 * density - 0.4, color=GUIDE_COLOUR, alpha=0.3 * (index == 0), lw=0
        )
    ax.plot(x, ex2.evaluate_regression_function(1), "--", color="black", label="$f^*$")
    for method in ex2.METHODS:
        ax.plot(x, outcome.population[method], color=COLOURS[method], label=method)
    ax.set(xlabel="$x$", ylabel="prediction", yticks=[0, 0.3, 0.6], ylim=(-0.4, 0.9))
    ax.legend(ncols=2, columnspacing=1, borderaxespad=0)


def _plot_regret_by_curvature(ax: Axes, outcome: Outcome) -> None:
    for method, regrets in outcome.fits.by_curvature.items():
        mean_band(ax, ex2.CURVATURES, regrets, method)
    ax.plot(
        ex2.CURVATURES[1:],
        outcome.population["minimax regret"][1:],
        ":",
        color=GUIDE_COLOUR,
        label="$R^*$",
    )
    ax.set(xlabel="bend of $f^*$", ylabel="worst regret", yscale="log", ylim=(5e-5, 0.1))
    ax.legend(ncols=2, columnspacing=1, borderaxespad=0, loc="upper left")


def _plot_value_errors(policy_ax: Axes, size_ax: Axes, outcome: Outcome) -> None:
    positions = np.arange(len(ex3.ACTION_PAIRS))
    for index, (name, errors) in enumerate(outcome.fits.errors.items()):
        colour = BANDIT_COLOURS[name]
        policy_ax.plot(positions + (index - 1.5) * 0.16, errors[:, -1].mean(0), "o", color=colour)
        mean_band(size_ax, ex3.SAMPLE_SIZES, errors.max(axis=-1), name, color=colour)
    policy_ax.set_xticks(
        positions, ["ABC"[left] + "ABC"[right] for left, right in ex3.ACTION_PAIRS]
    )
    policy_ax.tick_params(axis="x", labelsize=6)
    policy_ax.set(xlabel="policy", ylabel="value error")
    size_ax.set(xlabel="$n$", ylabel="worst value error", xscale="log", yscale="log")
    size_ax.legend(borderaxespad=0, loc="lower left")


def _plot_divergence_balls(weight_ax: Axes, rate_ax: Axes, outcome: Outcome) -> None:
    weights = dict(outcome.population)
    differences = weights.pop("D")
    colours = [COLOURS["CVaR"], *shades(3)[1:]]
    for (name, importance), colour in zip(weights.items(), colours, strict=True):
        weight_ax.plot(differences, importance, color=colour, label=name)
    weight_ax.set(xlabel="$D$", ylabel="worst-case $w$")
    weight_ax.legend(borderaxespad=0)
    fits = outcome.fits
    mean_band(
        rate_ax, eq8.SAMPLE_SIZES, fits.unnormalised_errors, "only $w \\leq B$", color=GUIDE_COLOUR
    )
    mean_band(rate_ax, eq8.SAMPLE_SIZES, fits.errors, "and sample mean 1", color=COLOURS["CVaR"])
    reference_slope(rate_ax, eq8.SAMPLE_SIZES, 1.8 * fits.errors[:, 0].mean(), -0.5, "$n^{-1/2}$")
    rate_ax.set(xlabel="$n$", ylabel="absolute error", ylim=(7e-4, None))
    rate_ax.legend(borderaxespad=0, loc="lower left")


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    _plot_fitted_lines(axes[0], outcomes["mro.ex2"])
    _plot_regret_by_curvature(axes[3], outcomes["mro.ex2"])
    _plot_value_errors(axes[1], axes[4], outcomes["mro.ex3"])
    _plot_divergence_balls(axes[2], axes[5], outcomes["mro.eq8"])
    title_panels(
        axes,
        "Covariate shift",
        "One reward model",
        "Balls of weights",
        f"Misspecification, $n$ = {ex2.SWEEP_SIZE:,}",
        "Its worst policy",
        "Equation 8 on a sample",
    )
    return figure
