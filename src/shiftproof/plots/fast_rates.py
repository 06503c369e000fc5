"""Theorem 4 and related results: when the squared loss gives the rate 1 / n."""

from collections.abc import Mapping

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
from shiftproof.replication.mro import lemma5
from shiftproof.replication.mro._rate_checks import SAMPLE_SIZES, WEIGHT_BOUNDS

TITLE = "Fast rates for the squared loss"
CAPTION = (
    r"Means with $95\%$ bands; dotted lines have the predicted slopes. (a) MRO's excess falls as "
    r"$1/n$ on Flag, and as $n^{-1/2}$ when $R^* > 0$ (Bern) or the class is not convex (Local). "
    r"(b) On Flag it is linear in $B$. (c) Lemma 5 on random regressions over a ball: equality "
    r"holds when the minimiser is interior. (d) On the instance of Proposition 6, DRO and MRO are "
    r"one estimator. (e) Weak does separate them. (f) The remainder in equation 9 falls as $1/n$ "
    r"with the factor $c = 3$ on the empirical regret, but not with $c = 1$."
)
SLOPE_LABELS = {-0.5: "$n^{-1/2}$", -1: "$n^{-1}$"}


def _format_rate_panel(ax: Axes, label: str, starts: Mapping[float, float]) -> None:
    """Finish a panel over `SAMPLE_SIZES`, with a reference line from each exponent's start."""
    for exponent, start in starts.items():
        reference_slope(ax, SAMPLE_SIZES, start, exponent, SLOPE_LABELS[exponent])
    ax.set(xlabel="$n$", ylabel=label)
    ax.legend(loc="lower left", borderaxespad=0.1)


def _plot_lemma5(ax: Axes, terms: dict) -> None:
    is_interior = lemma5.is_interior(terms)
    for rows, label, colour in zip(
        (~is_interior, is_interior), ("on the boundary", "interior"), shades(2), strict=True
    ):
        ax.plot(
            terms["distance"][rows], terms["regret"][rows], ".", ms=2, color=colour, label=label
        )
    ax.axline((0, 0), slope=1, color=GUIDE_COLOUR, ls=":", lw=0.9)
    ax.set(xlabel=r"$\mathrm{E}\,(f - f_P)^2$", ylabel="regret")
    ax.legend(loc="upper left", markerscale=3, handletextpad=0, borderaxespad=0)
    ax.margins(y=0.02)
    ax.set_ylim(top=1.3 * terms["regret"].max())


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    thm4, prop6, eq9 = (outcomes[f"mro.{name}"].fits for name in ("thm4", "prop6", "eq9"))
    mro_colour = COLOURS["MRO"]

    mean_band(
        axes[0], SAMPLE_SIZES, thm4["local"], "not convex", color=mro_colour, ls="-.", marker="^"
    )
    mean_band(
        axes[0], SAMPLE_SIZES, thm4["bern"], "$R^* > 0$", color=mro_colour, ls="--", marker="s"
    )
    mean_band(axes[0], SAMPLE_SIZES, thm4["flag n"], "$R^* = 0$", color=mro_colour)
    _format_rate_panel(axes[0], "excess worst regret", {-0.5: 2e-2, -1: 5e-4})
    axes[0].set_ylim(bottom=1e-9)

    mean_band(axes[1], WEIGHT_BOUNDS, thm4["flag B"], "MRO")
    reference_slope(axes[1], WEIGHT_BOUNDS, 2 * thm4["flag B"][:, 0].mean(), 1, "$B$")
    axes[1].set(xlabel="weight bound $B$", ylabel="MRO's worst regret")
    _plot_lemma5(axes[2], outcomes["mro.lemma5"].fits)

    mean_band(axes[3], SAMPLE_SIZES, prop6["atoms"]["DRO"], "DRO", lw=3, ms=5)
    mean_band(axes[3], SAMPLE_SIZES, prop6["atoms"]["MRO"], "MRO", lw=0.8, ms=2)
    _format_rate_panel(axes[3], "excess worst risk", {-0.5: 8e-3})
    axes[3].set_ylim(1e-5, 0.1)
    for method, excess in prop6["weak"].items():
        mean_band(axes[4], SAMPLE_SIZES, excess, method)
    _format_rate_panel(axes[4], "excess worst risk", {-0.5: 8e-3, -1: 5e-4})

    for (form, factor), colour in zip({"slow": 1, "fast": 3}.items(), shades(2), strict=True):
        mean_band(axes[5], SAMPLE_SIZES, eq9[form]["n"], f"$c = {factor}$", color=colour)
    _format_rate_panel(axes[5], "remainder", {-0.5: 2e-2, -1: 3e-4})
    title_panels(
        axes,
        "Theorem 4 in $n$",
        "Theorem 4 in $B$",
        "Lemma 5",
        "Proposition 6 as printed",
        "A true separation",
        "Equation 9",
    )
    return figure
