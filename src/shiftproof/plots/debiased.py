"""Debiased MRO and ERM against plug-in MRO, cell by cell."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from shiftproof.plots.style import COLOURS, GUIDE_COLOUR, panels, title_panels
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.studies._group_models import GRID, GROUP_SIZES
from shiftproof.replication.studies.debiased import (
    AGREEING_RATIO_LIMIT,
    RATIO_LIMIT,
    estimate_regret_ratio,
)

TITLE = "Debiased baselines"
CAPTION = (
    "Mean population worst regret as a multiple of plug-in MRO's, with 95% intervals for debiased "
    "MRO. Above each pattern of group sizes stand eight cells: for each loss, 4 then 20 columns, "
    "with even then uneven noise. Dotted lines are the aims. Debiased MRO gives up part of ERM's "
    "gain where the groups agree, to stay with plug-in MRO where ERM would lose."
)
HEADINGS = {
    "none": "groups agree",
    "mild": "all differ a little",
    "strong": "all differ much",
    "smallest": "the smallest differs",
}
MARKERS = {"squared_error": "o", "log_loss": "^"}
OFFSETS = [np.linspace(-0.35, -0.09, 4), np.linspace(0.09, 0.35, 4)]
TICKS = [0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1, 2]


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    fits = outcomes["studies.debiased"].fits
    figure, axes = panels(2, 2, height=1.55, sharex=True)
    for ax, disagreement in zip(axes, HEADINGS, strict=True):
        ax.set_yscale("log")
        ax.set_yticks(TICKS, [f"{tick:g}" for tick in TICKS])
        ax.minorticks_off()
        ax.axhline(1, color=COLOURS["MRO"], lw=0.6, label="plug-in MRO")
        # AGREEING_RATIO_LIMIT does not apply to the last pattern, which has no small group.
        ratio_limit, n_patterns = (
            (AGREEING_RATIO_LIMIT, len(GROUP_SIZES) - 1)
            if disagreement == "none"
            else (RATIO_LIMIT, len(GROUP_SIZES))
        )
        ax.hlines(ratio_limit, -0.5, n_patterns - 0.5, color=GUIDE_COLOUR, ls=":", lw=0.9)
        for loss_index, (loss, marker) in enumerate(MARKERS.items()):
            cells = [c for c in GRID if (c.loss, c.disagreement) == (loss, disagreement)]
            x = np.add.outer(range(len(GROUP_SIZES)), OFFSETS[loss_index]).ravel()
            for name, regrets in [("ERM", fits.erm), ("debiased MRO", fits.debiased)]:
                ratios = [estimate_regret_ratio(regrets, fits.plugin, cell) for cell in cells]
                values = np.array([ratio.value for ratio in ratios])
                label = f"{name}, {loss.replace('_', ' ')}"
                ax.plot(x, values, marker, color=COLOURS[name], mew=0, ms=3.5, label=label)
                if regrets is fits.debiased:
                    # The delta method for the logarithm: a skewed cell's interval can include zero.
                    factors = np.exp([ratio.interval[1] / ratio.value - 1 for ratio in ratios])
                    ax.vlines(x, values / factors, values * factors, color=COLOURS[name], lw=0.6)
        ax.set_xticks(range(len(GROUP_SIZES)), list(GROUP_SIZES))
        ax.autoscale()
    figure.supylabel("worst regret / plug-in MRO's", size=8)
    title_panels(axes, *HEADINGS.values())
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        columnspacing=1,
        handletextpad=0.4,
    )
    return figure
