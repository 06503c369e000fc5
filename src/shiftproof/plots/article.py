"""Generate the article's LaTeX definitions: measured values, claim tables and figure sections."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import import_module

from shiftproof.replication import latex, registry
from shiftproof.replication.checks import Check
from shiftproof.replication.experiment import Claim, Experiment, Outcome, Reported
from shiftproof.replication.runner import evaluate_checks
from shiftproof.replication.statistics import Estimate


def _format_definition(namespace: str, name: str, body: str) -> str:
    return f"\\defineresult{{{namespace}}}{{{name}}}{{{body}}}\n"


def _get_measurement(check: Check) -> Reported:
    if check.interval is None:
        return check.measured
    return Estimate(check.measured, check.interval, check.interval)


def _define_values(experiment: Experiment, outcome: Outcome, checks: list[Check]) -> Iterator[str]:
    items = {check.name: _get_measurement(check) for check in checks}
    items |= experiment.report(outcome.fits, outcome.population) or {}
    for name, item in items.items():
        yield _format_definition(experiment.id, name, latex.format_item(item, with_interval=False))
        yield _format_definition(experiment.id, f"{name}@interval", latex.format_item(item))


def _format_claim_row(claim: Claim, primary_check: Check, verdict: str) -> str:
    return latex.format_row(
        [
            rf"\hyperlink{{{claim.id}}}{{{latex.escape_text(claim.source)}}}",
            latex.escape_text(primary_check.name),
            latex.format_expected_value(primary_check.expected),
            latex.format_item(_get_measurement(primary_check)),
            rf"\verdict{{{verdict}}}",
            rf"\ref{{fig:{claim.figure}}}",
        ]
    )


def build_definitions(outcomes: Mapping[str, Outcome]) -> str:
    """Return the LaTeX definitions that the macros of paper/macros.tex expand to."""
    lines: list[str] = []
    rows: dict[str, str] = {}
    paragraphs: dict[str, str] = {}
    themes: dict[str, list[str]] = {}
    counts = Counter(dict.fromkeys(["confirmed", "corrected", "refuted"], 0))
    for experiment in registry.load_experiments():
        outcome, figure = outcomes[experiment.id], experiment.figure
        part = experiment.id.split(".")[0]
        entry = evaluate_checks(experiment, outcome)
        checks = [Check(**check) for check in entry["checks"]]
        lines += _define_values(experiment, outcome, checks)
        heading = ""
        if isinstance(experiment, Claim):
            verdict = entry["verdict"]
            rows[part] = rows.get(part, "") + _format_claim_row(experiment, checks[0], verdict)
            heading = rf"\claimheading{{{latex.escape_text(experiment.source)}}}{{{verdict}}}"
            counts.update(["claims", f"{part} claims", verdict])
            counts.update("controls" if check.control else "checks" for check in checks)
        if figure not in paragraphs:
            themes.setdefault(part, []).append(figure)
        paragraph = rf"\experiment{{{experiment.id}}}{{{heading}}}"
        paragraphs[figure] = paragraphs.get(figure, "") + paragraph
    for figure, body in paragraphs.items():
        plot = import_module(f"shiftproof.plots.{figure}")
        caption = re.sub(r"(?<!\\)%", r"\\%", plot.CAPTION.strip())
        section = rf"\themesection{{{figure}}}{{{plot.TITLE}}}{{{caption}}}"
        lines.append(_format_definition("theme", figure, section + body))
    for part, figures in themes.items():
        lines.append(
            _format_definition("themes", part, "".join(rf"\theme{{{name}}}" for name in figures))
        )
    lines += [_format_definition("rows", part, body) for part, body in rows.items()]
    lines += [_format_definition("count", name, str(count)) for name, count in counts.items()]
    return "".join(lines)
