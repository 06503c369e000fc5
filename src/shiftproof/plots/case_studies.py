"""The case studies: each method's worst regret, and the diamonds group by group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.comparison.summary import summarise_methods, tabulate_groups
from shiftproof.plots.comparison import MARKERS, plot_groups
from shiftproof.plots.style import COLOURS, GUIDE_COLOUR, panels, title_panels
from shiftproof.replication.experiment import Outcome

TITLE = "Four case studies"
CAPTION = r"""
Minimax regret on real data. (a-d) Held-out worst-group regret less that of ERM with the same model,
with paired 95% intervals: left of zero is better. Filled marks are linear models and open marks
boosted ones. (e, f) The linear models' held-out risk and regret in each grade of clarity, from
worst to best. MRO is the plug-in estimator.
"""
STUDIES = ("diamonds", "schools", "credit", "chile")
CLARITIES = ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"]


def _plot_changes(ax: Axes, summary: pd.DataFrame, methods: list[str]) -> None:
    ax.axvline(0, color=GUIDE_COLOUR, lw=0.6)
    for (model, method), row in summary.drop("ERM", level="method").iterrows():
        change = row["worst_regret_change"]
        ax.errorbar(
            change,
            methods.index(method) + (-0.18 if model == "linear" else 0.18),
            xerr=row["worst_regret_change_high"] - change,
            color=COLOURS[method],
            marker=MARKERS[method],
            markerfacecolor=COLOURS[method] if model == "linear" else "white",
            markeredgewidth=0.7,
            lw=0.8,
        )
    ax.set(ylim=(len(methods) - 0.5, -0.6), yticks=range(len(methods)), yticklabels=[])
    ax.set_xlabel("change in worst regret")


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, default_axes = panels(2, 1, height=1.85)
    for ax in default_axes:
        ax.remove()
    top, bottom = figure.subfigures(2, squeeze=False).ravel()
    upper_axes, lower_axes = top.subplots(1, len(STUDIES)), bottom.subplots(1, 2)

    diamonds = outcomes["studies.diamonds"]
    groups = tabulate_groups(diamonds.fits, diamonds.population.group_names).xs("linear")
    methods = list(groups.index.unique("method").drop("ERM"))
    for ax, name in zip(upper_axes, STUDIES, strict=True):
        _plot_changes(ax, summarise_methods(outcomes[f"studies.{name}"].fits), methods)
    upper_axes[0].set_yticklabels(methods)
    for ax, measure in zip(lower_axes, ("risk", "regret"), strict=True):
        plot_groups(ax, groups[measure].reindex(CLARITIES, level="group"))
        ax.set_ylabel(f"held-out {measure}")
    handles, labels = lower_axes[0].get_legend_handles_labels()
    bottom.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=len(labels),
        columnspacing=1,
        handletextpad=0,
    )
    titles = [*map(str.capitalize, STUDIES), "Diamonds: risk", "Diamonds: regret"]
    title_panels(np.concatenate([upper_axes, lower_axes]), *titles)
    return figure
