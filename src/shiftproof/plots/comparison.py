"""Each group's held-out risk and regret under each method."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.plots.style import COLOURS, panels, save_figure

MAX_GROUPS_SHOWN = 16
MAX_LABEL_LENGTH = 24
# Tick labels are rotated when they would need more characters than this across a panel.
MAX_HORIZONTAL_CHARACTERS = 45
# Each method also has its own marker, for readers who cannot distinguish the colours.
MARKERS = dict(zip(COLOURS, "osv^DP<>X", strict=False))


def plot_groups(ax: Axes, values: pd.Series) -> None:
    """Dots for values indexed by (method, group), with the methods side by side in each group."""
    methods, groups = values.index.unique("method"), values.index.unique("group")
    positions = np.arange(len(groups))
    for method, offset in zip(methods, np.linspace(-0.36, 0.36, len(methods)), strict=True):
        heights, colour = values[method][groups], COLOURS[method]
        ax.plot(positions + offset, heights, MARKERS[method], c=colour, ms=2.5, label=method)
    for position in positions[1::2]:
        ax.axvspan(position - 0.5, position + 0.5, color="#f2f2f2", lw=0, zorder=0)
    # Group names are user input, so a dollar sign must not start mathtext.
    ax.set_xticks(positions, groups, parse_math=False)
    if max(map(len, groups)) * len(groups) > MAX_HORIZONTAL_CHARACTERS:
        for label in ax.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(groups) - 0.5)


def _truncate_labels(names: pd.Index) -> list[str]:
    """Elide the middle of long names, and number all labels if any two become equal."""
    half = MAX_LABEL_LENGTH // 2
    labels = [
        name if len(name) <= MAX_LABEL_LENGTH else f"{name[:half]}…{name[-half:]}" for name in names
    ]
    if len(set(labels)) == len(labels):
        return labels
    return [f"{number}. {label}" for number, label in enumerate(labels, 1)]


def draw_groups(group_table: pd.DataFrame, loss: str) -> Figure:
    """A row of panels for each kind of model; of many groups, only the worst are shown."""
    models, groups = group_table.index.unique("model"), group_table.index.unique("group")
    labels = _truncate_labels(groups)
    group_table = group_table.rename(dict(zip(groups, labels, strict=True)), level="group")
    # Rotated labels reduce the height of the axes, which must still fit the y label.
    figure, axes = panels(len(models), 2, height=2.8 + 0.05 * max(map(len, labels)))
    for model, pair in zip(models, axes.reshape(-1, 2), strict=True):
        for measure, ax in zip(("risk", "regret"), pair, strict=True):
            values = group_table[measure].xs(model)
            worst_groups = values.groupby("group").max().nlargest(MAX_GROUPS_SHOWN).index
            plot_groups(ax, values[values.index.isin(worst_groups, level="group")])
            title_suffix = f", worst {len(worst_groups)} of {len(groups)} groups" * (
                len(groups) > MAX_GROUPS_SHOWN
            )
            ax.set(
                title=f"{model.capitalize()}{title_suffix}", ylabel=f"held-out {measure} ({loss})"
            )
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def save_groups(group_table: pd.DataFrame, loss: str, path: Path) -> None:
    """Draw and write the figure. A glyph missing from the font is drawn as a box."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        save_figure(draw_groups(group_table, loss), path)
