"""The bias of a sampled entropic dual, and robust classifiers of digits under shift."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.losses import Array
from shiftproof.plots.style import COLOURS, GUIDE_COLOUR, mean_band, panels, shades, title_panels
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.studies import digits, sampling_bias

TITLE = "Entropic Wasserstein DRO in practice"
CAPTION = (
    "(a) The entropic dual of one logistic model, without and with draws from the reference. "
    "(b) The share of its excess over the plain risk that sampling misses. "
    "(c, d) Held-out accuracy on the digits 3 and 8 when each image moves by a given length, "
    "against the model or at random; the dotted line marks the training radius. Bands are "
    "pointwise 95% intervals. (e) The images that the exact adversary moves furthest, where it "
    "puts them, and one draw from the entropic adversary; white marks pixels pushed below zero."
)
COMPACT_LEGEND: dict[str, Any] = {"handlelength": 0.8, "borderaxespad": 0, "borderpad": 0}
LINE_STYLES: tuple[dict[str, Any], ...] = (
    {},
    {"lw": 2.2},
    {"ls": "--"},
    {"ls": "-.", "color": COLOURS["ERM"]},
)


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = panels(2, 3)
    grid = axes[2].get_gridspec()
    for ax in axes[[2, 5]]:
        ax.remove()
    image_ax = figure.add_subplot(grid[:, 2])
    _plot_sampling_bias(axes[0], axes[1], outcomes["studies.sampling_bias"])
    _plot_accuracies(axes[3], axes[4], outcomes["studies.digits"].fits)
    _plot_images(image_ax, outcomes["studies.digits"].population)
    title_panels(
        [*axes[[0, 1, 3, 4]], image_ax],
        "Sampling is biased low",
        "More draws help slowly",
        "Adversarial shift",
        "Random shift",
        "Worst-case images",
    )
    return figure


def _plot_sampling_bias(dimension_ax: Axes, draws_ax: Axes, outcome: Outcome) -> None:
    dimensions = sampling_bias.DIMENSIONS
    draws = sampling_bias.DRAW_COUNTS
    exact = outcome.population
    dimension_ax.plot(dimensions, exact.values, color=COLOURS["entropic WDRO"], lw=1.8)
    for index, (count, colour) in enumerate(zip(draws, shades(len(draws)), strict=True)):
        values = outcome.fits.values[..., index]
        mean_band(dimension_ax, dimensions, values, f"{count:,}", color=colour)
    dimension_ax.plot(dimensions, [exact.risk] * len(dimensions), ":", color=GUIDE_COLOUR, lw=0.9)
    for label, height in (("no sampling", exact.values[-1]), ("plain risk", exact.risk)):
        dimension_ax.text(
            1.2 * dimensions[-1], height, label, color=GUIDE_COLOUR, size=7, va="center"
        )
    dimension_ax.legend(title="draws", loc="center right", reverse=True, **COMPACT_LEGEND)
    dimension_ax.set(xscale="log", xlim=(0.85, 900), xlabel="dimension $d$", ylabel="value")
    dimension_ax.set_xticks(dimensions, map(str, dimensions))
    dimension_ax.margins(y=0.1)
    dimension_ax.minorticks_off()

    bias_percentage = sampling_bias.compute_bias_percentage(outcome.fits, exact)
    for index, (dimension, colour) in enumerate(
        zip(dimensions, shades(len(dimensions)), strict=True)
    ):
        mean_band(draws_ax, draws, bias_percentage[:, index], f"$d$ = {dimension}", color=colour)
    draws_ax.set(xscale="log", xlim=(7, 3e5), xlabel="draws a row", ylabel="missed (%)")
    draws_ax.set_xticks(draws)
    draws_ax.minorticks_off()
    draws_ax.legend(loc="upper right", reverse=True, **COMPACT_LEGEND)


def _plot_accuracies(adversarial_ax: Axes, random_ax: Axes, fits: digits.Fits) -> None:
    for ax, sizes, accuracies, label in (
        (adversarial_ax, digits.ADVERSARIAL_SIZES, fits.adversarial, "length of the move"),
        (random_ax, digits.RANDOM_SIZES, fits.random, "root mean square length"),
    ):
        for index, (method, line_style) in enumerate(zip(digits.METHODS, LINE_STYLES, strict=True)):
            mean_band(ax, sizes, accuracies[:, index], method, marker="", **line_style)
        ax.set(xlabel=label, ylabel="accuracy (%)")
    adversarial_ax.axvline(digits.RADIUS, color=GUIDE_COLOUR, ls=":", lw=0.9)
    random_ax.set_ylim(*adversarial_ax.get_ylim())
    random_ax.legend(loc="lower left", borderaxespad=0.1, handlelength=2.2)


def _plot_images(ax: Axes, images: Array) -> None:
    padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    ax.imshow(
        np.hstack([np.vstack(list(kind)) for kind in padded]), cmap="gray_r", vmin=-0.3, vmax=1
    )
    # A padded image is 10 pixels wide, so its centre is at 4.5.
    ax.set_xticks(10 * np.arange(3) + 4.5, ["original", "exact", "entropic"])
    ax.set_yticks(10 * np.arange(4) + 4.5, np.repeat(digits.CLASSES, 2))
    ax.tick_params(length=0)
    ax.set_anchor("N")
    ax.spines[:].set_visible(False)
