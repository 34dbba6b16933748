"""A result as a readable table."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppe_framework.result import Result

MEANINGS = {
    "inverse": "the posterior: what the data say about the parameters",
    "forward": "the forward distribution: how the estimate would scatter on repetition",
    "resampled": "refits of the data with fresh noise taken off",
    "both": "the linear approximation, to both the posterior and the estimate's scatter",
}
HEADER = ("parameter", "mean", "uncertainty", "95% interval")


def rounded(value: float, uncertainty: float) -> str:
    """`value` to the place of the second significant digit of `uncertainty`."""
    if not (math.isfinite(value) and 0 < uncertainty < math.inf):
        return f"{value:.10g}"
    place = int(f"{uncertainty:.1e}".partition("e")[2]) - 1
    value = round(value, -place) + 0.0
    size = int(f"{max(abs(value), uncertainty):e}".partition("e")[2])
    if size - place > 15:
        return f"{value:.15g}"
    if size >= -4 and place <= 0:
        return f"{value:.{-place}f}"
    if 0 <= size < 6:
        return f"{value:.0f}"
    digits = max(size - place, 0)
    return f"{value / 10.0**size:.{digits}f}e{size}"


def rows(result: Result) -> list[tuple[str, str, str, str]]:
    table = []
    mean, std = result.mean, result.std
    for name, (low, high) in result.interval().items():
        u = std[name] if math.isfinite(std[name]) else (high - low) / 4
        fine = min(u, (high - low) / 2) or u  # a long tail must not round the interval away
        centre = "none" if name in result.no_variance else rounded(mean[name], u)
        interval = f"[{rounded(low, fine)}, {rounded(high, fine)}]"
        table.append((name, centre, rounded(std[name], std[name]), interval))
    return table


def title(result: Result) -> str:
    asked = result.options.get("estimator", result.method)
    chosen = f" (chosen by {asked})" if asked != result.method else ""
    return f"{result.method}{chosen}: {MEANINGS.get(result.meaning, result.meaning)}"


def as_text(result: Result) -> str:
    table = [HEADER, *rows(result)]
    widths = [max(len(row[i]) for row in table) for i in range(3)]
    lines = [title(result), f"{result.dof} degrees of freedom, seed {result.seed}", ""]
    lines += [
        f"{name:<{widths[0]}}  {mean:>{widths[1]}}  {std:>{widths[2]}}  {interval}"
        for name, mean, std, interval in table
    ]
    lines.append("")
    for name, check in result.checks.items():
        text = f"{'ok' if check.passed else 'FAILED':<6}  {name}: {check.message}"
        lines.append(textwrap.fill(text, 100, subsequent_indent=" " * 8))
    return "\n".join(lines).rstrip()
