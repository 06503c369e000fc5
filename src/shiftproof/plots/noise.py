"""How unequal noise affects DRO and MRO, and an example where MRO has the higher worst risk."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.plots.style import (
    COLOURS,
    GUIDE_COLOUR,
    SEQUENTIAL,
    mean_band,
    panels,
    shades,
    title_panels,
)
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.mro import eq4, ex1, prop1
from shiftproof.replication.mro._instances import make_bern_instance

TITLE = "Risk follows noise, regret does not"
CAPTION = (
    r"(a, b) Proposition 1: risk and regret under $\mathrm{Ber}(\mu)$, shaded above their maximum. "
    r"The noise of $\mu = 1/2$ lifts its risk curve, so DRO sits at that target's own optimum. "
    r"Regret removes the lift. IRM's solutions run from MRO's to that of $P_0$ as $\epsilon$ "
    r"grows. (c) Two groups whose variances differ by $h$: sampled fits (points) and closed forms "
    r"(lines). (d, e) Worst regret of the population solutions, as the distance $D$ between the "
    r"groups' means makes the class more misspecified. Right of the dashed curve $h = D^2$, DRO "
    r"ignores the quiet group. (f) Example 1 at $\epsilon = 0.05$: MRO accepts a far greater worst "
    r"risk for a slightly smaller worst regret."
)
MEANS = (0.5, 0.75, 1.0)


def _plot_curves(ax: Axes, measure: str, fits: Mapping[str, float]) -> None:
    instance, points = make_bern_instance(MEANS), np.linspace(0.3, 1, 141)
    compute_values = instance.compute_risks if measure == "risk" else instance.compute_regrets
    values = compute_values(points[:, None])
    ax.fill_between(points, values.max(axis=1), 1, color=GUIDE_COLOUR, alpha=0.1, lw=0)
    for mu, curve, colour in zip(MEANS, values.T, shades(len(MEANS)), strict=True):
        ax.plot(points, curve, color=colour, label=rf"$\mu$ = {mu:g}")
    for method, point in fits.items():
        worst = compute_values(np.array([point])).max()
        ax.plot(point, worst, "o", color=COLOURS[method], ms=5, zorder=3)
        ax.text(point + 0.02, worst + 0.055, method, color=COLOURS[method], size=7, ha="center")
    ax.set(xlabel="prediction $f$", ylabel=measure, xlim=(0.3, 1), ylim=(0, 0.5))


def _plot_noise_sweep(ax: Axes, regrets: Mapping[str, np.ndarray]) -> None:
    heterogeneities = np.linspace(0, prop1.HETEROGENEITY[-1], 101)
    minimax_regret = prop1.DISTANCE**2 / 4
    factors = {
        "DRO": prop1.predict_regret_ratio(prop1.DISTANCE, heterogeneities),
        "MRO": np.ones_like(heterogeneities),
    }
    for method, factor in factors.items():
        ax.plot(heterogeneities, minimax_regret * factor, color=COLOURS[method], lw=0.8)
        mean_band(ax, prop1.HETEROGENEITY, regrets[method], method, ls="")
    ax.set(xlabel="difference of variances $h$", ylabel="worst regret", ylim=(0, 0.1))
    ax.legend(loc="center right")


def _plot_regret_maps(figure: Figure, axes: np.ndarray, maps: Mapping[str, np.ndarray]) -> None:
    noise, distances = prop1.MAP_HETEROGENEITY, prop1.MAP_DISTANCES
    levels = np.linspace(0, 0.18, 19)
    for ax, method in zip(axes, prop1.METHODS, strict=True):
        image = ax.contourf(noise, distances, maps[method].clip(0), levels, cmap=SEQUENTIAL + "_r")
        ax.set(xlabel="difference of variances $h$", ylabel="misspecification $D$")
    axes[0].plot(noise, np.sqrt(noise), "--", color="black", lw=0.9)
    figure.colorbar(image, ax=axes[1], ticks=levels[::6], pad=0.02)


def _plot_example1(ax: Axes) -> None:
    epsilon = Fraction(1, 20)
    risks, regrets = ex1.compute_risks(epsilon), ex1.compute_regrets(epsilon)
    method_by_index = {
        min(ex1.find_minimisers(regrets)): "MRO",
        min(ex1.find_minimisers(risks)): "DRO",
    }
    for index, coordinates in enumerate(np.array([risks.max(0), regrets.max(0)], dtype=float).T, 1):
        method = method_by_index.get(index, "")
        colour = COLOURS.get(method, GUIDE_COLOUR)
        ax.plot(*coordinates, "o", color=colour, ms=5)
        label = f"$f_{index}$ {method}".strip()
        ax.annotate(
            label, coordinates, (0, 5), textcoords="offset points", color=colour, ha="center"
        )
    ax.set(xlabel="worst risk", ylabel="worst regret", xlim=(0.4, 1.1), ylim=(0.45, 0.65))


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    proposition = outcomes["mro.prop1"]
    _plot_curves(axes[0], "risk", proposition.population["fit"])
    _plot_curves(axes[1], "regret", proposition.population["fit"])
    path = outcomes["mro.eq4"].population["path"]
    axes[1].plot(path, eq4.REGRET_LIMITS, ".", color="black", ms=2.5, label="IRM")
    axes[1].legend(loc="upper right", ncols=2, columnspacing=0.8, handlelength=1, borderaxespad=0)
    _plot_noise_sweep(axes[2], proposition.fits["sweep"])
    _plot_regret_maps(figure, axes[3:5], proposition.population["map"])
    _plot_example1(axes[5])
    title_panels(
        axes,
        "Risk keeps the noise",
        "Regret removes it",
        "DRO follows noise",
        "DRO's worst regret",
        "MRO's worst regret",
        "Where MRO is worse",
    )
    return figure
