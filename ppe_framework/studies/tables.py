"""A study's tables: rounded for people, and in full as CSV."""

from __future__ import annotations

import csv
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ppe_framework.base.files import PathLike, write_atomically
from ppe_framework.results.text import MEANINGS, rounded
from ppe_framework.studies.agreement import STANDARD_ERRORS, TOLERANCE

if TYPE_CHECKING:
    import pandas as pd

    from ppe_framework.studies.comparison import Comparison
    from ppe_framework.studies.simulation import Coverage


class Block(NamedTuple):
    """A table of text with the sentences that introduce it. Without a header, it is a list."""

    caption: str
    header: Sequence[str]
    rows: list[Sequence[str]]


def of_comparison(study: Comparison) -> list[Block]:
    table = study.table[study.table.estimator.isin(study.results)]
    names = list(dict.fromkeys(table.parameter))
    estimates = sorted(table.itertuples(), key=lambda row: names.index(row.parameter))
    against = f"Shifts are from the ends of {study.reference}, in its u, with Monte Carlo errors. "
    against += f"Within {TOLERANCE} u or {STANDARD_ERRORS} such errors, a method agrees."
    meanings = dict.fromkeys(result.meaning for result in study.results.values())
    header = ("parameter", "estimator", "mean", "u", f"{100 * study.level:g}% interval")
    notes = [(row.estimator, row.error) for row in study.table.itertuples() if row.error]
    doubts = [
        (label, check.message)
        for label, result in study.results.items()
        for check in result.checks.values()
        if not check.passed
    ]
    return _filled(
        Block(
            f"Comparison with seed {study.seed}. "
            + (against if study.reference else "There are no shifts, as the reference failed."),
            (*header, "low shift", "high shift", "verdict"),
            [_estimate(row) for row in estimates],
        ),
        Block(
            "What each method answers, and its cost.",
            ("estimator", "method", "question", "prior", "seconds", "evaluations", "least ESS/s"),
            [_cost(table[table.estimator == label]) for label in study.results],
        ),
        Block("The questions:", (), [(m, MEANINGS[m]) for m in meanings if m in MEANINGS]),
        Block("Failed checks:", (), [*doubts]),
        Block("No answer:", (), [*notes]),
    )


def of_coverage(study: Coverage) -> list[Block]:
    values = ", ".join(f"{name} = {value:g}" for name, value in (study.truth or {}).items())
    ranked = study.ranks is not None
    rows: list[Sequence[str]] = [
        (
            *(row.parameter, row.estimator),
            _percentage(row.coverage, row.coverage_error, study.repeats),
            _with_error(row.bias, row.bias_error),
            *(_number(row.width, ".3g"), str(row.failed), str(row.flagged)),
            *([_number(row.rank_p, ".2g")] if ranked else []),
        )
        for row in sorted(
            study.table.itertuples(), key=lambda r: study.problem.names.index(r.parameter)
        )
    ]
    caption = (
        f"Coverage of {100 * study.level:g}% intervals over {study.repeats:,} data sets, simulated "
        f"with seed {study.seed} at {values or 'draws from the prior'}. A failed fit counts as a "
        "miss; a flagged one failed a check, and counts as it stands."
    ) + ranked * " A tiny rank p shows that a method does not give the posterior."
    header = ("parameter", "estimator", "coverage", "bias", "width", "failed", "flagged")
    failures: list[Sequence[str]] = [
        (label, f"{count:,} times {error}, first: {message}")
        for label, error, count, message in study.failures.itertuples(index=False)
    ]
    return _filled(
        Block(caption, (*header, *["rank p"] * ranked), rows), Block("Failures:", (), failures)
    )


def as_text(blocks: Iterable[Block]) -> str:
    paragraphs = []
    for caption, header, rows in blocks:
        lines = [textwrap.fill(caption, 100)]
        if header:
            widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
        else:
            lines += [textwrap.fill(f"  {a}: {b}", 100, subsequent_indent=" " * 4) for a, b in rows]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Text is quoted, and gets a leading apostrophe where a spreadsheet would see a formula."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    safe = table.map(inert).rename(columns=inert)
    text = safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    write_atomically(path, text.encode(errors="backslashreplace"))


def _filled(*blocks: Block) -> list[Block]:
    return [block for block in blocks if block.rows]


def _estimate(row: Any) -> Sequence[str]:
    u = min(row.std, (row.high - row.low) / 2)
    compared = row.verdict not in ("", "reference")
    shifts = ((row.low_shift, row.low_shift_error), (row.high_shift, row.high_shift_error))
    return (
        *(row.parameter, row.estimator),
        rounded(row.mean, u) if math.isfinite(row.std) else "none",
        rounded(row.std, row.std),
        f"[{rounded(row.low, u)}, {rounded(row.high, u)}]",
        *(f"{shift:+z.2f} +- {error:.2f}" if compared else "" for shift, error in shifts),
        row.verdict,
    )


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
