"""A study's tables: rounded for people, and in full as CSV."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ppe_framework.results.result import Result
from ppe_framework.results.text import MEANINGS, rounded, summary_row
from ppe_framework.studies.agreement import STANDARD_ERRORS, TOLERANCE

if TYPE_CHECKING:
    import pandas as pd


class Block(NamedTuple):
    """A table of text with the sentences that introduce it. Without a header, it is a list."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def of_comparison(
    whole: pd.DataFrame, results: dict[str, Result], reference: str | None, level: float, seed: int
) -> list[Block]:
    table = whole[whole.estimator.isin(results)]
    against = f"Shifts are from the ends of {reference}, in its u, with Monte Carlo errors. "
    against += f"Within {TOLERANCE} u or {STANDARD_ERRORS} such errors, a method agrees."
    meanings = dict.fromkeys(result.meaning for result in results.values())
    header = ("parameter", "estimator", "mean", "u", f"{100 * level:g}% interval")
    notes = [(row.estimator, row.error) for row in whole.itertuples() if row.error]
    doubts = [
        (label, check.message)
        for label, result in results.items()
        for check in result.checks.values()
        if not check.passed
    ]
    return [
        Block(
            f"Comparison with seed {seed}. "
            + (against if reference else "There are no shifts, as the reference failed."),
            (*header, "low shift", "high shift", "verdict"),
            [_estimate(row) for row in _by_parameter(table)],
        ),
        Block(
            "What each method answers, and its cost.",
            ("estimator", "method", "question", "prior", "seconds", "evaluations", "least ESS/s"),
            [_cost(table[table.estimator == label]) for label in results],
        ),
        Block("The questions:", (), [(m, MEANINGS[m]) for m in meanings if m in MEANINGS]),
        Block("Failed checks:", (), doubts),
        Block("No answer:", (), notes),
    ]


def of_coverage(
    table: pd.DataFrame, errors: pd.DataFrame, truth: Any, repeats: int, level: float, seed: int
) -> list[Block]:
    values = ", ".join(f"{name} = {value:g}" for name, value in (truth or {}).items())
    ranked = "rank_p" in table
    rows = [
        (
            *(row.parameter, row.estimator),
            _percentage(row.coverage, row.coverage_error, repeats),
            _with_error(row.bias, row.bias_error),
            *(_number(row.width, ".3g"), str(row.failed), str(row.flagged)),
            *([_number(row.rank_p, ".2g")] if ranked else []),
        )
        for row in _by_parameter(table)
    ]
    caption = (
        f"Coverage of {100 * level:g}% intervals over {repeats:,} data sets, simulated "
        f"with seed {seed} at {values or 'draws from the prior'}. A failed fit counts as a "
        "miss; a flagged one failed a check, and counts as it stands."
    ) + ranked * " A tiny rank p shows that a method does not give the posterior."
    header = ("parameter", "estimator", "coverage", "bias", "width", "failed", "flagged")
    failures = [
        (label, f"{count:,} times {error}, first: {message}")
        for label, error, count, message in errors.itertuples(index=False)
    ]
    return [Block(caption, (*header, *["rank p"] * ranked), rows), Block("Failures:", (), failures)]


def as_text(blocks: Iterable[Block]) -> str:
    paragraphs = []
    for caption, header, rows in (block for block in blocks if block.rows):
        lines = [textwrap.fill(caption, 100)]
        if header:
            widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
        else:
            lines += [textwrap.fill(f"  {a}: {b}", 100, subsequent_indent=" " * 4) for a, b in rows]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def _by_parameter(table: pd.DataFrame) -> list[Any]:
    return [row for _, rows in table.groupby("parameter", sort=False) for row in rows.itertuples()]


def _estimate(row: Any) -> Sequence[str]:
    name, *summary = summary_row(row.parameter, row.mean, row.std, row.low, row.high)
    compared = row.verdict not in ("", "reference")
    shifts = ((row.low_shift, row.low_shift_error), (row.high_shift, row.high_shift_error))
    shown = (f"{shift:+z.2f} +- {error:.2f}" if compared else "" for shift, error in shifts)
    return name, row.estimator, *summary, *shown, row.verdict


def _cost(rows: pd.DataFrame) -> Sequence[str]:
    row = next(rows.itertuples())
    return (
        *(row.estimator, row.method, row.meaning, "used" if row.uses_prior else "left out"),
        *(f"{row.seconds:.3f}", f"{row.evaluations:,.0f}"),
        _number(rows.ess_per_second.min(), ",.0f"),
    )


def _percentage(share: float, error: float, repeats: int) -> str:
    # At 0% and 100% the binomial error is 0, so show the width of Wilson's interval.
    return f"{100 * share:.1f}% +- {100 * (error or 1 / (repeats + 1)):.1f}"


def _with_error(value: float, error: float) -> str:
    if math.isnan(error):
        return _number(value, ".3g")
    return f"{rounded(value, error)} +- {rounded(error, error)}"


def _number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)
