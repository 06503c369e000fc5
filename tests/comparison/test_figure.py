import numpy as np
import pandas as pd
import pytest

from shiftproof.plots.comparison import draw_groups


@pytest.mark.parametrize(
    "template",
    ["Department of Health and Care, {}", "WASHINGTON METROPOLITAN AREA {} HOMEOWNERS ONLY"],
)
def test_draw_groups_with_long_names_keeps_labels_distinct_and_below_legend(template):
    levels = [["linear"], ["ERM", "DRO", "MRO", "SMRO", "CVaR"], list(map(template.format, "ABCD"))]
    index = pd.MultiIndex.from_product(levels, names=["model", "method", "group"])
    values = np.random.default_rng(0).random((len(index), 2))
    figure = draw_groups(pd.DataFrame(values, index, ["risk", "regret"]), "squared error")
    figure.draw_without_rendering()
    for ax in figure.axes:
        assert len({label.get_text() for label in ax.get_xticklabels()}) == 4
        assert ax.yaxis.label.get_window_extent().y1 < figure.legends[0].get_window_extent().y0
