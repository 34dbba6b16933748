"""A result as HTML: a table for a notebook, and a page that stands alone."""

import hashlib
from typing import Any

import numpy as np

from ppe_framework.base.files import PathLike
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise import Noise
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.statement import Problem
from ppe_framework.results import text
from ppe_framework.results.inputs import by_observation, value_labels
from ppe_framework.results.page import render, write_page
from ppe_framework.results.record import Record
from ppe_framework.results.storage.distributions import distribution_record
from ppe_framework.results.storage.models import model_listing
from ppe_framework.results.storage.values import described

MATRIX_SIZE, STRONGEST_PAIRS = 12, 20
DATA_CELLS = 10_000


def as_html(result: Record) -> str:
    return render("summary.html", **_summary(result))


def write_report(result: Record, path: PathLike, title: str, source: str) -> None:
    from ppe_framework.results.figures import separate_figures

    problem = result.problem
    html = render(
        "report.html",
        title=title,
        source=source,
        **_summary(result),
        **_correlations(result),
        failed=[name for name, check in result.checks.items() if not check.passed],
        figures=separate_figures(result),
        call=_call(result),
        settings=_settings(problem) if problem else [],
        datasets=[_data(dataset) for dataset in problem.datasets] if problem else [],
        versions=result.versions,
    )
    write_page(path, html)


def _summary(result: Record) -> dict[str, Any]:
    return {
        "heading": text.title(result),
        "subtitle": text.subtitle(result),
        "header": text.HEADER,
        "rows": text.rows(result),
        "fixed": text.fixed_values(result),
        "checks": result.checks,
    }


def _correlations(result: Record) -> dict[str, Any]:
    names, corr = result.names, result.corr
    table: list[Any] = []
    note = ""
    if len(names) > MATRIX_SIZE:
        first, second = np.triu_indices(len(names), 1)
        order = np.argsort(-np.abs(corr[first, second]))[:STRONGEST_PAIRS]
        pairs = zip(first[order], second[order], strict=True)
        table = [
            ("", "", "correlation"),
            *((names[i], names[j], f"{corr[i, j]:z.3f}") for i, j in pairs),
        ]
        note = f"The {STRONGEST_PAIRS} strongest of {len(first):,} pairs."
    elif len(names) > 1:
        rows = ((name, *(f"{c:z.3f}" for c in row)) for name, row in zip(names, corr, strict=True))
        table = [("", *names), *rows]
    return {"correlations": table, "correlation_note": note}


def _call(result: Record) -> str:
    options = {**result.options, "seed": result.seed}
    method = options.pop("estimator", result.method)
    given = [f"{name}={described(value)}" for name, value in options.items()]
    return f"ppe.estimate({', '.join(['problem', repr(method), *given])})"


def _settings(problem: Problem) -> list[tuple[str, str, str, str]]:
    parameters = problem.parameters
    priors: dict[str, str] = {}
    for term in parameters.priors:
        priors |= dict.fromkeys(term.names, distribution_record(term.source)["text"].strip("'"))
    rows = [
        (name, repr(float(start)), _limits(*ends), priors.get(name, "flat"))
        for name, start, ends in zip(
            parameters.names, parameters.start, parameters.bounds.T, strict=True
        )
    ]
    for level in problem.levels:
        prior = distribution_record(level.prior.source)["text"] if level.prior else "1/sigma"
        rows.append((level.name, "", _limits(level.lower, level.upper), prior))
    return rows


def _limits(low: float, high: float) -> str:
    return "none" if np.isinf([low, high]).all() else f"[{low:.15g}, {high:.15g}]"


def _data(dataset: Dataset) -> dict[str, Any]:
    observations = dataset.observations
    masked = int((~observations.kept).sum())
    facts = [
        ("values", f"{observations.size:,}" + f", and {masked:,} masked" * bool(masked)),
        ("noise", dataset.noise.describe()),
    ]
    columns = [*dataset.predictors.items()]
    if dataset.x_noise and dataset.inputs:
        facts.append(("noise in x", dataset.x_noise.describe()))
        columns += _noise_columns("x", dataset.x_noise, dataset.inputs)
    facts.append(("SHA-256 of y", hashlib.sha256(observations.values.astype("<f8")).hexdigest()))
    y = by_observation(observations, observations.values)
    columns += zip(value_labels(dataset), y.T, strict=True)
    columns += _noise_columns("y", dataset.noise, observations)
    columns = [(name, values) for name, values in columns if len(values) == len(y)]
    shown = max(DATA_CELLS // len(columns), 1)
    cells = np.column_stack([values[:shown] for _, values in columns]).tolist()
    return {
        "model": model_listing(dataset.model),
        "facts": facts,
        "header": [name for name, _ in columns],
        "rows": [["" if np.isnan(value) else repr(value) for value in row] for row in cells],
        "count": len(y),
    }


def _noise_columns(of: str, noise: Noise, observations: Observations) -> list[tuple[str, Array]]:
    """What differs from one value to the next."""
    columns = []
    groups = 0 if noise.groups is None else noise.groups
    is_settled = noise.additive and not noise.parameters
    std = noise.standard_deviation(observations.values) if is_settled else None
    parts = {
        "sigma": 0 if std is None else np.nan_to_num(std, posinf=0),
        "trials": (1 / noise.observed(np.ones(observations.size))).round(6),
        "noise mean": noise.mean,
        "group": groups,
    }
    for name, values in parts.items():
        if np.ptp(values):
            table = by_observation(observations, values).T
            labels = [f"{of}[{i}]" for i in range(len(table))] if len(table) > 1 else [of]
            columns += [(f"{name} of {label}", c) for label, c in zip(labels, table, strict=True)]
    return columns
