"""A result as a readable table."""

import math
import textwrap
from collections.abc import Sequence
from typing import TypeAlias

from ppe_framework.base import registry
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.record import Record

Row: TypeAlias = tuple[str, ...]  # a name, the mean, its uncertainty, the interval, and any unit

MEANINGS = {
    "inverse": "the posterior: what the data say about the parameters",
    "forward": "the forward distribution: how the estimate would scatter on repetition",
    "resampled": "refits of the data with fresh noise taken off",
    "both": "the linear approximation, to both the posterior and the estimate's scatter",
}
SKEWED = 2.5  # the ratio of the halves of an interval, past which a mean and u mislead


def rounded(value: float, uncertainty: float) -> str:
    """`value` to the place of the second significant digit of `uncertainty`."""
    if not (math.isfinite(value) and 0 < uncertainty < math.inf):
        return f"{value:.10g}" if uncertainty == 0 else f"{value:.6g}"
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


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name can't steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def summary_row(
    name: str, mean: float, std: float, low: float, high: float, median: float | None = None
) -> Row:
    """Each number rounded to the uncertainty. Without a variance, a mean of draws says nothing."""
    u = std if math.isfinite(std) else (high - low) / 4
    fine = min(u, (high - low) / 2) or u  # a long tail must not round the interval away
    centre, spread, ends = rounded(mean, u), rounded(std, std), (fine, fine)
    if std == math.inf and math.isfinite(u):
        centre = "none" if median is None else f"median {rounded(median, fine / 4)}"
    if median is not None and low < median < high and math.isfinite(high - low):
        below, above = median - low, high - median
        if max(below, above) > SKEWED * min(below, above):
            centre = f"median {rounded(median, min(below, above) / 2)}"
            spread = spread if std == math.inf else "skewed"
            ends = min(below / 2, abs(low) or below), min(above / 2, abs(high) or above)
    return name, centre, spread, f"[{rounded(low, ends[0])}, {rounded(high, ends[1])}]"


def rows(result: Record) -> list[Row]:
    mean, std = result.mean, result.std
    median = {} if result.approximation or "warmup" in result.checks else result.median
    return [
        (
            *summary_row(printable(name), mean[name], std[name], *ends, median.get(name)),
            printable(caption_of(result.problem, name).unit),
        )
        for name, ends in result.own_interval().items()
    ]


def fixed_values(result: Record) -> str:
    """The parameters that were held, as "a = 1, b = 2"."""
    datasets = result.problem.datasets
    held = (
        f"{name} = {value:.10g} {one.captions.unit(name)}".strip()
        for one in datasets
        for name, value in one.layout.fixed.items()
    )
    return printable(", ".join(dict.fromkeys(held)))


def title(result: Record) -> str:
    asked = result.options.get("estimator", result.method)
    chosen = f" (chosen by {asked})" if asked != result.method else ""
    return printable(f"{result.method}{chosen}: {MEANINGS.get(result.meaning, result.meaning)}")


def subtitle(result: Record) -> str:
    return f"{result.dof} degree{'s' * (result.dof != 1)} of freedom, seed {result.seed}"


def headed(heading: str, rows: Sequence[Row], level: float = 0.95) -> list[Row]:
    """`rows` under a header, and without their units if all are blank."""
    header = (heading, "mean", "uncertainty", f"{100 * level:g}% interval", "unit")
    return [row[: 4 + any(row[4] for row in rows)] for row in (header, *rows)]


def tabulated(heading: str, rows: Sequence[Row], level: float = 0.95) -> list[str]:
    return aligned(headed(heading, rows, level), "<>><<")


def aligned(table: Sequence[Sequence[str]], sides: str = "<") -> list[str]:
    """Lines with even columns. `sides` says which side the first keep to; the rest keep right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    forms = [f"{side}{w}" for side, w in zip(sides + ">" * len(widths), widths, strict=False)]
    return ["  ".join(map(format, row, forms)).rstrip() for row in table]


def origin(result: Record) -> str:
    """One plain line on how the table was got."""
    if result.linear_holds:
        how = "The usual linear uncertainties, which a test against the posterior confirmed"
    elif result.meaning != "inverse":
        how = (result.approximation and _summary_of(result.method)) or title(result)
    elif result.approximation:
        how = f"From a closed form for the posterior by {result.method}"
    else:
        how = f"From {len(result.all_draws):,} draws of the posterior by {result.method}"
    return f"{how} ({subtitle(result)})."


def as_text(result: Record, derived: Sequence[Row] = ()) -> str:
    lines = [*_table(result, derived), "", printable(origin(result))]
    if "modes" in result.checks:  # the table alone would mislead
        lines.append(textwrap.fill(printable(result.checks["modes"].message), 100))
    return "\n".join(lines + _checks(result, passed=(False,)))


def in_full(result: Record, derived: Sequence[Row] = ()) -> str:
    lines = [title(result), subtitle(result), "", *_table(result, derived), ""]
    return "\n".join(lines + _checks(result, passed=(False, True))).rstrip()


def _table(result: Record, derived: Sequence[Row]) -> list[str]:
    lines, held = tabulated("parameter", [*rows(result), *derived]), fixed_values(result)
    if derived:
        lines.insert(-len(derived), "derived:")
    return lines + textwrap.wrap(held and f"fixed: {held}", 100)


def _checks(result: Record, passed: tuple[bool, ...]) -> list[str]:
    texts = [
        printable(f"{'ok' if check.passed else 'FAILED':<6}  {name}: {check.message}")
        for name, check in result.checks.items()
        if check.passed in passed
    ]
    return [textwrap.fill(text, 100, subsequent_indent=" " * 8) for text in texts]


def _summary_of(method: str) -> str:
    """How a method describes itself, if it is installed here."""
    summaries = (one.summary for one in registry.available("estimator") if one.name == method)
    return next(summaries, "").removesuffix(".")
