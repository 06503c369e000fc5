"""The slides' dual problems against their primals, and the worst-case distribution."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.plots.style import COLOURS, GUIDE_COLOUR, panels, shades, title_panels
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.wdro import entropic_dual, reference, worst_case

TITLE = "Duality and the worst-case distribution"
CAPTION = r"""
(a) Dual against primal value on the first few finite problems, and (b) the distribution of their
difference over all of them, floored at $10^{-16}$. (c) The entropic dual function at four budgets,
given as multiples of the feasibility threshold; dotted lines are the optimal values, and below the
threshold the dual is unbounded. (d) The second marginal of $\pi_0$, normalised for each point or
once. (e-g) The worst-case distribution of four points (crosses) as $\varepsilon = \delta$ shrinks,
over the contours of $f$, and (h) the exact one.
"""
EXACT_COLOUR, ENTROPIC_COLOUR = COLOURS["Wasserstein DRO"], COLOURS["entropic WDRO"]
PROBLEMS = {
    "wdro.duality": ("exact", EXACT_COLOUR),
    "wdro.regularised_dual": ("quadratic", COLOURS["ERM"]),
    "wdro.entropic_dual": ("entropic", ENTROPIC_COLOUR),
}


def _plot_primal_against_dual(
    value_ax: Axes, error_ax: Axes, outcomes: Mapping[str, Outcome]
) -> None:
    value_ax.axline((0.5, 0.5), slope=1, color=GUIDE_COLOUR, lw=0.6, ls=":")
    for claim, (label, colour) in PROBLEMS.items():
        fits = outcomes[claim].fits
        value_ax.plot(fits.primal[:15], fits.dual[:15], "o", color=colour, label=label, mfc="none")
        error_ax.ecdf(np.maximum(abs(fits.dual - fits.primal), 1e-16), color=colour)
    value_ax.set(xlabel="primal", ylabel="dual")
    value_ax.legend(loc="upper left", handletextpad=0, borderaxespad=0, borderpad=0)
    error_ax.set(xscale="log", xlabel="|dual - primal|", ylabel="share of problems", ylim=(0, 1.03))


def _plot_dual_curves(ax: Axes, population: entropic_dual.Population) -> None:
    for (budget_ratio, curve), colour in zip(population.curves.items(), shades(4), strict=True):
        ax.semilogx(entropic_dual.MULTIPLIERS, curve, color=colour, label=f"{budget_ratio:g}")
        if budget_ratio in population.values:
            ax.axhline(population.values[budget_ratio], color=colour, ls=":", lw=0.8)
    ax.set(xlabel=r"$\lambda$", ylabel="dual function", ylim=(-0.1, 1))
    ax.legend(loc="lower left", ncols=2, columnspacing=0.6, handlelength=0.8, borderaxespad=0)


def _plot_marginals(ax: Axes, population: reference.Population) -> None:
    for coupling, label, colour in (
        (population.pointwise_reference, "each point", ENTROPIC_COLOUR),
        (population.global_reference, "once", COLOURS["ERM"]),
    ):
        ax.plot(reference.GRID, coupling.sum(axis=0) * len(reference.GRID), c=colour, label=label)
    ax.set(xlabel=r"$\xi'$", ylabel="density", ylim=(0, 4.6))
    ax.legend(loc="upper right", handlelength=1, borderaxespad=0)


def _plot_distributions(axes: list[Axes], population: worst_case.Population) -> None:
    ticks, points = worst_case.GRID_COORDINATES, worst_case.POINTS
    heights = worst_case.evaluate_gaussian_mixture(worst_case.GRID_POINTS).reshape(len(ticks), -1)
    for ax, image in zip(axes, population.images, strict=False):
        ax.pcolormesh(ticks, ticks, image, cmap="Purples", rasterized=True)
    for ax in axes:
        ax.contour(ticks, ticks, heights, 6, colors=GUIDE_COLOUR, linewidths=0.3)
        ax.plot(*points.T, "x", color="black", ms=4, mew=0.9)
        ax.set(aspect="equal", xlim=(-1, 1), ylim=(-1, 1), xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    for start, end in zip(points[population.exact.origins], population.exact.atoms, strict=True):
        axes[-1].plot(*np.transpose([start, end]), "-o", color=EXACT_COLOUR, markevery=[1], ms=4)


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 4)
    _plot_primal_against_dual(axes[0], axes[1], outcomes)
    _plot_dual_curves(axes[2], outcomes["wdro.entropic_dual"].population)
    _plot_marginals(axes[3], outcomes["wdro.reference"].population)
    _plot_distributions(axes[4:], outcomes["wdro.worst_case"].population)
    strengths = [
        rf"$\varepsilon = \delta = {strength:g}$" for strength in worst_case.PLOTTED_STRENGTHS
    ]
    title_panels(
        axes, "Values", "Duality gap", "Feasibility", r"Normalising $\pi_0$", *strengths, "Exact"
    )
    return figure
