"""Format numbers, text and tables as LaTeX, with special characters escaped."""

import math
import re

from shiftproof.replication.experiment import Reported, Table
from shiftproof.replication.statistics import Estimate

# Magnitudes outside [MIN_FIXED_POINT, MAX_FIXED_POINT) are printed in scientific notation.
MIN_FIXED_POINT = 1e-3
MAX_FIXED_POINT = 1e6
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"[": "{[}", "*": "{*}"}  # Either would be read as an option of the line break before it.
)


def escape_text(plain: str) -> str:
    return plain.translate(_ESCAPES)


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` for math mode with `digits` significant digits; integers print in full."""
    if not math.isfinite(value):
        return {math.inf: r"\infty", -math.inf: r"-\infty"}.get(value, r"\mathrm{NaN}")
    if abs(value) < MAX_FIXED_POINT and (value == round(value) or abs(value) >= 10 ** (digits - 1)):
        return f"{round(value):,}".replace(",", "{,}")
    if MIN_FIXED_POINT <= abs(value) < MAX_FIXED_POINT:
        return f"{value:#.{digits}g}".rstrip(".")
    mantissa, exponent = f"{value:.1e}".split("e")
    return rf"{mantissa}{{\cdot}}10^{{{int(exponent)}}}".removeprefix(r"1.0{\cdot}")


def format_expected_value(expected: str) -> str:
    """Format a check's `expected` string, such as "<= 1e-08" or "-0.5 +- 0.02"."""
    powers = re.sub(r"[\d.]+e[-+]\d+", lambda match: format_number(float(match[0])), expected)
    signs = powers.replace("+-", r"\pm").replace("<=", r"\le").replace(">=", r"\ge")
    return f"${signs}$"


def format_item(item: Reported, with_interval: bool = True) -> str:
    if isinstance(item, Table):
        return format_table(item)
    if isinstance(item, str):
        return escape_text(item)
    value = rf"\ensuremath{{{format_number(item.value if isinstance(item, Estimate) else item)}}}"
    if isinstance(item, Estimate) and with_interval:
        low, high = map(format_number, item.interval)
        return rf"{value} \ensuremath{{[{low},\allowbreak {high}]}}"
    return value


def format_row(cells: list[str]) -> str:
    return " & ".join(cells) + " \\\\\n"


def format_table(table: Table) -> str:
    columns = "".join("l" if isinstance(cell, str) else "r" for cell in table.rows[0])
    header = format_row([escape_text(name) for name in table.header])
    body = "".join(format_row([format_item(cell) for cell in cells]) for cells in table.rows)
    return (
        f"\\begin{{tabular}}{{@{{}}{columns}@{{}}}}\\toprule\n"
        f"{header}\\midrule\n{body}\\bottomrule\\end{{tabular}}"
    )
