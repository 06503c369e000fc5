"""The radius at which the robust value covers the true mean."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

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
from shiftproof.replication.wdro import _linear_class as linear
from shiftproof.replication.wdro import an_gao, esfahani_kuhn, fournier_guillin, generalisation
from shiftproof.replication.wdro._instances import FAILURE_PROBABILITY

TITLE = "The radius that generalisation needs"
CAPTION = r"""
(a) The distance between two uniform samples of the cube, and (b) a lower bound on the radius that
covers all 1-Lipschitz functions; dotted lines have slope $-1/d$, or $-1/2$ for $d = 1$. (c, d) The
radius that covers the linear class in 19 runs out of 20; dotted lines have slopes $-1/2$ and $1/2$.
(e) With fixed $\varepsilon$ the entropic value can lie below the true mean. (f) How often the
second inequality holds at a binding and a slack radius, and how often the sample's value covers the
true mean at $\rho = 3/\sqrt{N}$; the dotted line is 95%. (g, h) As (c) for the entropic value, with
$\varepsilon$ and $\sigma$ fixed, or scaled with the radius.
"""
DIMENSION_COLOURS = dict(zip((1, 3, 5, 8, 20), shades(5), strict=True))
ENTROPIC_COLOUR, CONTROL_COLOUR = COLOURS["entropic WDRO"], COLOURS["ERM"]
LEGEND_STYLE = {
    "borderaxespad": 0.3,
    "borderpad": 0.1,
    "handlelength": 0.9,
    "handletextpad": 0.4,
    "columnspacing": 0.7,
}


def _plot_distances(
    ax: Axes, sizes: NDArray, dimensions: tuple[int, ...], samples: NDArray
) -> None:
    for row, d in enumerate(dimensions):
        mean_band(ax, sizes, samples[:, row], f"$d = {d}$", color=DIMENSION_COLOURS[d])
        reference_slope(ax, sizes, samples[:, row, 0].mean(), -1 / max(d, 2), "")
    ax.set(xlabel="$N$", ylim=(0.003, 1), xticks=sizes[::2], xticklabels=sizes[::2])
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    ax.legend(loc="lower left", ncols=2, **LEGEND_STYLE)


def _plot_radii_by_size(ax: Axes, required_radii: NDArray) -> None:
    for d, radii in zip(
        linear.DIMENSIONS, linear.compute_radius_quantile(required_radii), strict=True
    ):
        ax.loglog(linear.SIZES, radii, "o-", color=DIMENSION_COLOURS[d], label=f"$d = {d}$")
    reference_slope(ax, linear.SIZES, 0.07, -0.5, "")
    ax.set(xlabel="$N$", ylabel="radius", ylim=(2e-4, 1))
    ax.legend(loc="lower left", **LEGEND_STYLE)


def _plot_radii_by_dimension(ax: Axes, required_radii: NDArray) -> None:
    radii = linear.compute_radius_quantile(required_radii) * np.sqrt(an_gao.SIZE)
    ax.plot(an_gao.DIMENSION_GRID, radii, "o-", color=COLOURS["Wasserstein DRO"], label="radius")
    ax.loglog(
        an_gao.DIMENSION_GRID,
        np.sqrt(an_gao.DIMENSION_GRID),
        ":",
        color=GUIDE_COLOUR,
        label=r"$\sqrt{d}$",
    )
    ax.set(xlabel="$d$", ylabel=r"radius $\times \sqrt{N}$", ylim=(1, 30))
    ax.legend(loc="upper left", **LEGEND_STYLE)


def _plot_first_inequality(ax: Axes, population: generalisation.Population) -> None:
    ax.axhline(0, color=GUIDE_COLOUR, ls=":", lw=0.9)
    ax.semilogx(generalisation.RADII, population.linear, color=CONTROL_COLOUR, label=r"$f = \xi$")
    ax.semilogx(
        generalisation.RADII, population.concave, color=ENTROPIC_COLOUR, label=r"$f = -\xi^2$"
    )
    ax.set(xlabel="radius $r$", ylabel=r"$F_r^\varepsilon(f, P) - \mathrm{E}_P f$")
    ax.legend(loc="lower right", **LEGEND_STYLE)


def _plot_coverage(ax: Axes, covered: Mapping[str, NDArray]) -> None:
    ax.axhline(1 - FAILURE_PROBABILITY, color=GUIDE_COLOUR, ls=":", lw=0.9)
    for name, label, colour, style in (
        ("binding", "binding", ENTROPIC_COLOUR, "-"),
        ("slack", "slack", CONTROL_COLOUR, "-"),
        ("shrinking", r"$3/\sqrt{N}$", GUIDE_COLOUR, "--"),
    ):
        mean_band(ax, generalisation.TWO_POINT_SIZES, covered[name], label, color=colour, ls=style)
    ax.set(xscale="log", xlabel="$N$", ylabel="coverage")
    ax.legend(loc="lower right", bbox_to_anchor=(1.05, 0.05), **LEGEND_STYLE)


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 4)
    cube, lipschitz = outcomes["wdro.fournier_guillin"].fits, outcomes["wdro.esfahani_kuhn"].fits
    exact, entropic = outcomes["wdro.an_gao"].fits, outcomes["wdro.generalisation"]
    _plot_distances(axes[0], fournier_guillin.SIZES, fournier_guillin.DIMENSIONS, cube.cube)
    _plot_distances(axes[1], esfahani_kuhn.SIZES, esfahani_kuhn.DIMENSIONS, lipschitz.distances)
    axes[0].set(ylabel="$W_1$")
    axes[1].set(ylabel="radius")
    _plot_radii_by_size(axes[2], exact.by_size)
    _plot_radii_by_dimension(axes[3], exact.by_dimension)
    _plot_first_inequality(axes[4], entropic.population)
    _plot_coverage(axes[5], entropic.fits.covered)
    _plot_radii_by_size(axes[6], entropic.fits.required_radii["fixed"])
    _plot_radii_by_size(axes[7], entropic.fits.required_radii["scaled"])
    title_panels(
        axes,
        "Distance",
        "Lipschitz class",
        "Linear class",
        "Dimension",
        "First inequality",
        "Coverage",
        r"Fixed $\varepsilon$",
        r"Scaled $\varepsilon$",
    )
    return figure
