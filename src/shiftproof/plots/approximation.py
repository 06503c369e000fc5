"""The error of the entropic value and of a gradient penalty as approximations of the exact one."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.plots.style import COLOURS, GUIDE_COLOUR, panels, shades, title_panels
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.wdro import approximation, gradient

TITLE = "Approximations of the robust value"
CAPTION = r"""
(a) The remainder of the gradient penalty: of second order for the sine ($p = 2, 3$), but of first
order for the square, at $p = 1$ or with the mean gradient norm. (b, c) The gap on $[0, 1]$ at
$\rho = 0.2$, with our explicit bound and the printed shape $\eta \ln(1/\eta)$, which vanishes at
$\eta = 1$. (d) For a linear function, gap$/\varepsilon$ grows as $(d/2) \ln(1/\varepsilon)$, but
not on a fixed grid. (e) That coefficient and its counterpart in $\delta$, from the Gaussian closed
form; dotted lines are $d/2$ and $\lambda^* d/2$. (f) The optimal multiplier, the slide's bound
$\bar\lambda$ and the sharper one in our proof. Both bounds are negative in the shaded region,
$\rho^2 < \mathrm{E}_{\pi_0} c$.
"""
ENTROPIC_COLOUR, CONTROL_COLOUR = COLOURS["entropic WDRO"], COLOURS["ERM"]
SYMBOLS = {"epsilon": r"$\varepsilon$", "delta": r"$\delta$"}


def _plot_remainders(ax: Axes, population: gradient.Population) -> None:
    curves = {
        "$p = 1$": population.stationary[1],
        "$p = 2$": population.sine[2],
        "$p = 3$": population.sine[3],
    }
    for (label, remainders), colour in zip(curves.items(), shades(3), strict=True):
        ax.loglog(gradient.RADII, remainders, "o-", color=colour, label=label)
    ax.loglog(gradient.RADII, population.mean_norm, "o--", color=CONTROL_COLOUR, label="mean norm")
    ax.set(xlabel=r"radius $\rho$", ylabel="|remainder|", ylim=(1e-12, 1e-2), xlim=(1e-4, 1e-2))
    ax.legend(ncols=2, loc="lower right", columnspacing=0.8, borderaxespad=0)


def _plot_gaps(ax: Axes, population: approximation.Population, name: str) -> None:
    strengths = approximation.STRENGTHS
    scale = 1 if name == "epsilon" else approximation.INTERVAL.lambda_bar
    etas = np.geomspace(scale * strengths[0], 1 - 1e-7, 300)
    ax.loglog(strengths, population.bounds[name], "--", color=GUIDE_COLOUR, label="our bound")
    ax.loglog(etas / scale, -etas * np.log(etas), color=CONTROL_COLOUR, label=r"$\eta \ln(1/\eta)$")
    ax.loglog(strengths, population.gaps[name], "o-", color=ENTROPIC_COLOUR, label="gap")
    ax.set(xlabel=SYMBOLS[name], ylabel="exact - entropic", ylim=(2e-6, 1e3))
    ax.legend(loc="upper left", borderaxespad=0)


def _plot_gap_ratios(ax: Axes, population: approximation.Population) -> None:
    logs = -np.log(approximation.SMALL_STRENGTHS)
    for d, colour in enumerate(shades(3), 1):
        ax.plot(logs, population.ratios["epsilon", d], "o-", color=colour, label=f"$d = {d}$")
    ax.plot(logs, population.grid_ratios, "o--", color=CONTROL_COLOUR, label="grid")
    ax.set(xlabel=r"$\ln(1/\varepsilon)$", ylabel=r"gap / $\varepsilon$", ylim=(7, 40))
    ax.legend(ncols=2, loc="upper left", columnspacing=0.8, borderaxespad=0)


def _plot_coefficients(ax: Axes, population: approximation.Population) -> None:
    dimensions = approximation.DIMENSIONS
    for name, slope, marker in (("epsilon", 1 / 2, "o"), ("delta", 1 / 4, "s")):
        ax.plot(dimensions, slope * dimensions, ":", color=GUIDE_COLOUR)
        coefficients = population.closed_form_coefficients[name]
        ax.plot(
            dimensions, coefficients, marker, color=ENTROPIC_COLOUR, label=f"in {SYMBOLS[name]}"
        )
    ax.set(xlabel="dimension $d$", ylabel="coefficient", xticks=[1, 4, 8, 12, 16])
    ax.legend(loc="upper left", borderaxespad=0)


def _plot_multipliers(ax: Axes, population: approximation.Population) -> None:
    radii = approximation.RADII
    printed, sharper = np.where(population.lambda_bars > 0, population.lambda_bars, np.nan).T
    ax.axvspan(
        0, np.sqrt(approximation.INTERVAL.reference_means[0]), color=CONTROL_COLOUR, alpha=0.2, lw=0
    )
    ax.semilogy(radii, printed, color=CONTROL_COLOUR, label=r"$\bar\lambda$")
    ax.semilogy(radii, sharper, "--", color=GUIDE_COLOUR, label="our bound")
    ax.semilogy(radii, population.multipliers, "o-", color=ENTROPIC_COLOUR, label=r"$\lambda^*$")
    ax.set(xlabel=r"radius $\rho$", ylabel="multiplier", xlim=(0, None), ylim=(0.8, 2e4))
    ax.legend(loc="upper right", borderaxespad=0)


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    population = outcomes["wdro.approximation"].population
    _plot_remainders(axes[0], outcomes["wdro.gradient"].population)
    _plot_gaps(axes[1], population, "epsilon")
    _plot_gaps(axes[2], population, "delta")
    _plot_gap_ratios(axes[3], population)
    _plot_coefficients(axes[4], population)
    _plot_multipliers(axes[5], population)
    title_panels(
        axes,
        "Gradient penalty",
        "KL in the objective",
        "KL in the constraint",
        "The logarithm",
        "The dimension",
        "The multiplier",
    )
    return figure
