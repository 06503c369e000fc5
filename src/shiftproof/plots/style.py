"""The shared figure style: a colour-blind-safe colour for each estimator, and plot helpers."""

from collections.abc import Mapping
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

# The article's text width in inches, so that figures print unscaled.
WIDTH = 6.7
PNG_DPI = 170
# The 0.975 quantile of the standard normal distribution.
NORMAL_QUANTILE = 1.96
# Embeds TrueType fonts; the default is Type 3.
PDF_FONT_TYPE = 42
GUIDE_COLOUR = "#555555"
# Okabe and Ito's palette, extended with Paul Tol's indigo and wine.
COLOURS: Mapping[str, str] = {
    "ERM": "#999999",
    "balanced ERM": "#000000",
    "DRO": "#D55E00",
    "MRO": "#0072B2",
    "debiased MRO": "#56B4E9",
    "SMRO": "#009E73",
    "CVaR": "#E69F00",
    "Wasserstein DRO": "#CC79A7",
    "entropic WDRO": "#332288",
}
SEQUENTIAL = "mako"


def shades(count: int) -> list[tuple[float, float, float]]:
    """Return ordered colours for series that are not estimators, such as dimensions.

    Parameters
    ----------
    count : int
        The number of colours.

    Returns
    -------
    list of tuple of float
        RGB colours, from light to dark.
    """
    return list(sns.color_palette("flare", count))


def panels(rows: int, columns: int, height: float = 1.7, **options: Any) -> tuple[Figure, Any]:
    """Create a figure of width `WIDTH` in the shared style, resetting matplotlib's rcParams.

    Parameters
    ----------
    rows, columns : int
        The shape of the grid of axes.
    height : float, default=1.7
        The height of one row, in inches.
    **options
        Passed to `Figure.subplots`.

    Returns
    -------
    figure : Figure
        The new figure.
    axes : ndarray of shape (rows * columns,)
        Its axes, in row-major order.
    """
    # Discard the user's matplotlibrc, which would change the figure or require LaTeX.
    mpl.rcdefaults()
    sns.set_theme(
        context="paper",
        style="ticks",
        rc={
            **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], 8),
            **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 7),
            **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
            **dict.fromkeys(["xtick.major.size", "ytick.major.size", "lines.markersize"], 3),
            **dict.fromkeys(["xtick.minor.size", "ytick.minor.size"], 1.5),
            "font.sans-serif": ["DejaVu Sans"],
            "legend.title_fontsize": 7,
            "legend.labelspacing": 0.25,
            "legend.handlelength": 1.5,
            "axes.titlelocation": "left",
            "axes.linewidth": 0.7,
            "lines.linewidth": 1.2,
        },
    )
    figure = Figure(figsize=(WIDTH, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def title_panels(axes: Any, *titles: str) -> None:
    """Set the titles of the axes to "(a) title", "(b) title" and so on.

    Parameters
    ----------
    axes : iterable of Axes
        The panels, in lettering order.
    *titles : str
        One title for each panel.
    """
    for ax, letter, title in zip(axes, ascii_lowercase, titles, strict=False):
        ax.set_title(f"({letter}) {title}")


def mean_band(ax: Axes, x: ArrayLike, samples: ArrayLike, label: str, **line: Any) -> None:
    """Plot the mean of `samples` with its pointwise 95% confidence band.

    Parameters
    ----------
    ax : Axes
        The axes to draw on.
    x : array-like of shape (n_points,)
        The abscissae.
    samples : array-like of shape (n_repetitions, n_points)
        The observations.
    label : str
        The legend entry. A key of `COLOURS` also selects the default colour.
    **line
        Passed to `Axes.plot`.
    """
    values = np.asarray(samples, dtype=float)
    mean = values.mean(0)
    half_width = NORMAL_QUANTILE * values.std(0, ddof=1) / np.sqrt(len(values))
    (curve,) = ax.plot(x, mean, label=label, **{"color": COLOURS.get(label), "marker": "o", **line})
    ax.fill_between(
        x, mean - half_width, mean + half_width, color=curve.get_color(), alpha=0.2, lw=0
    )


def reference_slope(ax: Axes, x: ArrayLike, start: float, exponent: float, label: str) -> None:
    """Plot start * (x / x[0])^exponent as a labelled dotted line on logarithmic axes.

    Parameters
    ----------
    ax : Axes
        The axes to draw on.
    x : array-like of shape (n_points,)
        The line extends from the first to the last of these abscissae.
    start : float
        The ordinate at `x[0]`.
    exponent : float
        The slope on logarithmic axes.
    label : str
        The annotation at the end of the line.
    """
    x_limits = np.asarray(x, dtype=float)[[0, -1]]
    y_limits = start * (x_limits / x_limits[0]) ** exponent
    ax.loglog(x_limits, y_limits, ":", color=GUIDE_COLOUR, lw=0.9)
    label_offset = (0, 6 if exponent < 0 else 1)
    label_options: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "va": "bottom"}
    ax.annotate(
        label, (x_limits[1], y_limits[1]), label_offset, color=GUIDE_COLOUR, size=7, **label_options
    )


def save_figure(figure: Figure, path: Path | str) -> None:
    """Write a PDF or PNG without a timestamp, so that its bytes are reproducible."""
    with mpl.rc_context({"pdf.fonttype": PDF_FONT_TYPE}):
        figure.savefig(path, dpi=PNG_DPI, metadata={"CreationDate": None})
