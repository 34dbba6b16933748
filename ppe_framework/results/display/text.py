"""A result as a readable table."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ppe_framework.base import registry
from ppe_framework.results.display.markup import Printed
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.record import Record

Row: TypeAlias = tuple[str, ...]  # a name, estimate, uncertainty, interval, unit and note

MEANINGS = {
    "inverse": "the posterior: what the data say about the parameters",
    "forward": "the forward distribution: how the estimate would scatter on repetition",
    "resampled": "refits of the data with fresh noise taken off",
    "both": "the linear approximation, to both the posterior and the estimate's scatter",
}
SIDES = "<>><<<"  # to which the columns of a row keep
LONGEST_PLAIN = 10  # characters of a number without an exponent
SKEWED = 2.5  # the ratio of the halves of an interval, past which a mean and u mislead


def rounded(value: float, uncertainty: float, scientific: bool | None = None) -> str:
    """`value` to the place of the second significant digit of `uncertainty`.

    By default it has an exponent if it is very small or very large.
    """
    if not (math.isfinite(value) and 0 < uncertainty < math.inf):
        return f"{value:.10g}" if uncertainty == 0 else f"{value:.6g}"
    place = int(f"{uncertainty:.1e}".partition("e")[2]) - 1
    value = round(value, -place) + 0.0
    size = int(f"{max(abs(value), uncertainty):e}".partition("e")[2])
    place = max(place, size - 14)  # a float has no more digits
    if size < -4 or (size >= 6 and place > 0) if scientific is None else scientific:
        return f"{value / 10.0**size:.{max(size - place, 0)}f}e{size}"
    return f"{value:.{max(-place, 0)}f}"


def rounded_alike(*pairs: tuple[float, float]) -> list[str]:
    """Values with their uncertainties, in the first one's notation unless that is too long."""
    plain = [rounded(*pair, scientific=False) for pair in pairs]
    if "e" in rounded(*pairs[0]) or max(map(len, plain)) > max(LONGEST_PLAIN, len(plain[0]) + 2):
        return [rounded(*pair, scientific=True) for pair in pairs]
    return plain


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name can't steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def summary_row(
    name: str, mean: float, std: float, low: float, high: float, median: float | None = None
) -> Row:
    """The name, the estimate, its uncertainty and the interval, each rounded as it deserves."""
    return table_row(name, mean, std, low, high, median)[:4]


def table_row(
    name: str,
    mean: float,
    std: float,
    low: float,
    high: float,
    median: float | None,
    unit: str = "",
) -> Row:
    """Where a mean would mislead, the estimate is the median, and a note says why."""
    u = std if math.isfinite(std) else (high - low) / 4
    fine = min(u, (high - low) / 2) or u  # a long tail must not round the interval away
    centre, ends, note = (mean, u), (fine, fine), ""
    if std == math.inf and math.isfinite(u):
        centre, note = (mean if median is None else median, fine / 4), "median; no variance"
    if median is not None and low < median < high and math.isfinite(high - low):
        below, above = median - low, high - median
        if max(below, above) > SKEWED * min(below, above):
            centre, note = (median, min(below, above) / 2), note or "median; skewed"
            ends = min(below / 2, abs(low) or below), min(above / 2, abs(high) or above)
    value, spread, first, last = rounded_alike(centre, (std, std), (low, ends[0]), (high, ends[1]))
    return printable(name), value, spread, f"[{first}, {last}]", printable(unit), note


def rows(result: Record, intervals: Mapping[str, tuple[float, float]] | None = None) -> list[Row]:
    """A row for each parameter, by default with its 95% interval."""
    mean, std, problem = result.mean, result.std, result.problem
    median = {} if result.approximation or "warmup" in result.checks else result.median
    return [
        table_row(n, mean[n], std[n], *ends, median.get(n), caption_of(problem, n).unit)
        for n, ends in (intervals or result.own_interval()).items()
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
    if not any(len(dataset.sample) for dataset in result.problem.datasets):
        return f"seed {result.seed}"
    return f"{result.dof} degree{'s' * (result.dof != 1)} of freedom, seed {result.seed}"


def headed(heading: str, rows: Sequence[Row], level: float = 0.95) -> Printed:
    """`rows` under a header, and without the units or the notes if all are blank."""
    estimate = "estimate" if any(row[-1] for row in rows) else "mean"
    header = heading, estimate, "uncertainty", f"{100 * level:g}% interval", "unit", "note"
    kept = [i for i in range(len(header)) if i < 4 or any(row[i] for row in rows)]
    return Printed([[row[i] for i in kept] for row in (header, *rows)], "tnnntt"[: len(kept)])


def tabulated(
    heading: str, rows: Sequence[Row], level: float, hidden: int, notes: Sequence[str]
) -> str:
    """A table of predictions, then how many more are `hidden`, and their `notes`."""
    more = [f"and {hidden:,} more"] if hidden > 0 else []
    return "\n".join([*aligned(headed(heading, rows, level).rows, SIDES), *more, *notes])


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


def as_text(result: Record, table: Printed, derived: int) -> str:
    """The last `derived` rows of the `table` are not parameters."""
    lines = [*_table(result, table, derived), "", printable(origin(result))]
    for name in ("modes", "flat_prior"):  # the table alone would mislead
        if name in result.checks:
            lines.append(textwrap.fill(printable(result.checks[name].message), 100))
    return "\n".join(lines + _checks(result, passed=(False,)))


def in_full(result: Record, table: Printed, derived: int) -> str:
    lines = [title(result), subtitle(result), "", *_table(result, table, derived), ""]
    return "\n".join(lines + _checks(result, passed=(False, True))).rstrip()


def _table(result: Record, table: Printed, derived: int) -> list[str]:
    lines, held = aligned(table.rows, SIDES), fixed_values(result)
    if derived:
        lines.insert(-derived, "derived:")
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
