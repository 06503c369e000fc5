"""Format the results of a comparison as a printed table and as CSV files."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from shiftproof.comparison.summary import MEASURES, HeldOut, compute_relative_risk

# ERM's risk relative to a constant's, below which target leakage is likely.
LEAKAGE_RISK_RATIO = 0.005
HEADINGS = ("mean risk", "worst-group risk", "worst-group regret")
LEGEND = """\
Lower is better. In brackets: the change from ERM with the same model, and its 95% margin;
* marks a change beyond its margin. Regret is a group's risk less the best that any method, or a
fit to that group, attained. The baseline is linear for linear methods and any model for boosted
ones, so compare the two kinds by risk, not regret. MRO is the plug-in estimator."""


def format_summary(summary: pd.DataFrame) -> str:
    """Format each measure with its paired change, in aligned columns."""
    lines = [["model", "method", *HEADINGS]]
    for (model, method), row in summary.iterrows():
        cells = [
            f"{row[name]:#.4g}{_format_change(row, name) * (method != 'ERM')}" for name in MEASURES
        ]
        lines.append([model, method, *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([*table, "", LEGEND])


def _format_change(row: pd.Series, measure: str) -> str:
    change = row[f"{measure}_change"]
    margin = row[f"{measure}_change_high"] - change
    return f" ({change:+.2g} +- {margin:.2g}){'*' * bool(abs(change) > margin)}"


def iter_cautions(held_out: HeldOut) -> Iterator[str]:
    """Yield a message for each condition that makes the results unreliable."""
    ratio = compute_relative_risk(held_out)
    if ratio >= 1:
        yield "Caution: linear ERM predicts no better than a constant."
    if ratio < LEAKAGE_RISK_RATIO:
        yield "Caution: the fit is nearly perfect. If a column leaks the target, --drop it."
    if held_out.unconverged.any():
        yield f"Caution: {held_out.unconverged.sum()} fits did not converge to their tolerance."


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame`, prefixing an apostrophe to labels that a spreadsheet would evaluate."""
    table = frame.reset_index()
    for name in frame.index.names:
        table[name] = table[name].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    table.to_csv(path, index=False, float_format="%.8g")
