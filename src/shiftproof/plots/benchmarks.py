"""The benchmark's measurements as a figure and as Markdown tables."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from scipy.stats import gmean

from shiftproof.plots import style

Case = dict[str, Any]
Suites = Mapping[str, list[Case]]
LIBRARY, BASELINE, REDUCED_CVXPY = "shiftproof", "scikit-learn", "cvxpy on Gram factors"
PEERS = ("cvxpy", "dro", "skwdro")
# A peer this far above the best objective, relatively, has not solved the problem.
MAX_RELATIVE_ERROR = 0.01
# For a smaller X, fixed overheads dominate the memory ratio, so it is not printed.
MIN_BYTES_FOR_MEMORY_RATIO = 1e7
MIN_CASES_FOR_SUMMARY = 10


def _format_case_name(case: Case) -> str:
    return f"{case['method']}, {case['loss'].replace('_', ' ')}"


def _format_shape(case: Case) -> str:
    return f"n = {case['n']:,}, d = {case['d']}, K = {case['targets']:,} {case['kind']}".strip()


def _compute_time_ratio(case: Case, solver: str) -> float:
    return case[solver]["seconds"] / case[LIBRARY]["seconds"]


def _compute_suboptimality(case: Case, solver: str) -> float | None:
    """Return the objective of `solver` minus the lowest objective of any solver."""
    names = (LIBRARY, REDUCED_CVXPY, *PEERS)
    objectives = {n: case[n]["objective"] for n in names if "objective" in case.get(n, {})}
    return objectives[solver] - min(objectives.values()) if solver in objectives else None


def _find_fastest_peer(case: Case) -> str | None:
    timed = [name for name in PEERS if "seconds" in case.get(name, {})]
    accurate = [
        n
        for n in timed
        if (_compute_suboptimality(case, n) or 0)
        <= MAX_RELATIVE_ERROR * case[LIBRARY].get("objective", 1)
    ]
    return min(accurate, key=lambda name: case[name]["seconds"], default=None)


def _format_cell(case: Case, solver: str) -> str:
    if solver not in case:
        return ""
    result, error = case[solver], _compute_suboptimality(case, solver)
    if result["status"] == "failed":
        return "failed"
    time_ratio = _compute_time_ratio(case, solver)
    ratio = f"{time_ratio:,.{1 if time_ratio < 10 else 0}f}x"
    if result["status"] == "stopped":
        return f"over {ratio}"
    time = f"{result['seconds'] * 1e3:,.1f} ms" if solver == LIBRARY else ratio
    return f"{time}; {result['memory'] / 1e6:,.0f} MB" + (
        f"; {error:.0e}" if error else "" if error is None else "; 0"
    )


def _format_table(cases: list[Case]) -> str:
    peers = [name for name in (*PEERS, REDUCED_CVXPY) if any(name in case for case in cases)]
    rows = [["Fit", LIBRARY, "Plain fits", "Memory / X", *peers], ["---"] * (4 + len(peers))]
    for case in cases:
        cost = 1 / _compute_time_ratio(case, BASELINE)
        memory = case[LIBRARY]["memory"] / case["bytes"]
        relative = [
            f"{cost:.2f}",
            f"{memory:.2f}" if case["bytes"] > MIN_BYTES_FOR_MEMORY_RATIO else "",
        ]
        rows.append(
            [
                _format_case_name(case),
                _format_cell(case, LIBRARY),
                *relative,
                *(_format_cell(case, p) for p in peers),
            ]
        )
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _format_summary(cases: list[Case]) -> str:
    exact = [case for case in cases if case["method"] not in ("entropic", "MRO ensemble")]
    ratios = [
        _compute_time_ratio(case, peer) for case in exact if (peer := _find_fastest_peer(case))
    ]
    if len(ratios) < MIN_CASES_FOR_SUMMARY:
        return ""
    return (
        f"\nExact fits against the fastest of cvxpy and dro: least {min(ratios):.1f}x, "
        f"geometric mean {gmean(ratios):.1f}x.\n"
    )


def format_tables(suites: Suites) -> str:
    """Return a Markdown page with one table for each shape of data."""
    shapes: dict[str, list[Case]] = {}
    for cases in suites.values():
        for case in cases:
            shapes.setdefault(_format_shape(case), []).append(case)
    sections = (
        f"\n## {name}\n\n{_format_table(cases)}{_format_summary(cases)}"
        for name, cases in shapes.items()
    )
    return (
        "# Benchmark results\n\nWritten by `snakemake --cores 1 benchmarks`. "
        "[Benchmarks](benchmarks.md) gives the method and the machine.\n\n"
        "A cell holds time (a peer's as a multiple of ours); extra peak memory; and the objective "
        'above the best that any contender reached. "Over" marks a peer that was stopped. '
        '"Plain fits" is our time over one scikit-learn fit\'s.\n' + "".join(sections)
    )


def draw(suites: Suites) -> Figure:
    figure, (speed_ax, cost_ax, memory_ax) = style.panels(
        1, 3, height=4.8, sharey=True, width_ratios=[3, 2, 1.5]
    )
    names = [_format_case_name(case) for case in suites["medium"]]
    sizes = ("tiny", "medium", "large", "huge")
    for suite, colour in zip(sizes, style.shades(len(sizes)), strict=True):
        cases = suites[suite]
        rows = [names.index(_format_case_name(case)) for case in cases]
        costs = [1 / _compute_time_ratio(case, BASELINE) for case in cases]
        cost_ax.semilogx(costs, rows, "o", color=colour, label=f"$n$ = {cases[0]['n']:,}")
        for row, case in zip(rows, cases, strict=True):
            if peer := _find_fastest_peer(case):
                marker = ">" if case[peer]["status"] == "stopped" else "o"
                speed_ax.semilogx(_compute_time_ratio(case, peer), row, marker, color=colour)
            if suite in sizes[2:]:
                memory_ax.plot(case[LIBRARY]["memory"] / case["bytes"], row, "o", color=colour)
    speed_ax.set_yticks(range(len(names)), names)
    speed_ax.set(
        xlabel="peer's time / ours ($\\blacktriangleright$ at least)", ylim=(len(names), -1)
    )
    cost_ax.set_xlabel("our time / one plain fit")
    memory_ax.set(xlabel="extra / size of $X$", xlim=(0, None))
    for ax in (speed_ax, cost_ax, memory_ax):
        ax.axvline(1, color=style.GUIDE_COLOUR, ls=":")
        ax.grid(axis="y", lw=0.3)
    figure.legend(loc="outside upper center", ncols=len(sizes))
    style.title_panels([speed_ax, cost_ax, memory_ax], "Against the best peer", "Cost", "Memory")
    return figure
