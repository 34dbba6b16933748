"""A result as HTML: a table for a notebook, and a page that stands alone."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.files import PathLike
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise import Noise
from ppe_framework.noise.support import span
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.families import ends_of
from ppe_framework.results.display import text
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.display.page import render, write_page
from ppe_framework.results.propagation.derived import derived_by_models
from ppe_framework.results.propagation.inputs import by_observation, column_captions
from ppe_framework.results.record import Record
from ppe_framework.results.reports.certificate import (
    certificate,
    correlation_table,
    included_quantities,
)
from ppe_framework.results.storage.distributions import distribution_record
from ppe_framework.results.storage.models import model_listing
from ppe_framework.results.storage.values import described

DATA_CELLS = 10_000  # more make a page that is slow to open


def as_html(result: Record, derived: Sequence[text.Row]) -> str:
    return render("summary.html", **_summary(result, derived))


def write_report(
    result: Record, path: PathLike, include: Any, units: Any, details: Any, **head: str
) -> None:
    """`head` is the page's title and source."""
    from ppe_framework.results.plots.overview import separate_figures

    included = included_quantities(result, include, units)
    derived = {k: v for k, v in derived_by_models(result).items() if k not in included}
    rows = [row for name, one in derived.items() for row in one.rows(name)]
    html = render(
        "report.html",
        **head,
        details=_dated(details or {}),
        **_summary(result, rows),
        **certificate(included),
        correlations=correlation_table(result.names, result.corr),
        figures=separate_figures(result),
        call=_call(result),
        settings=_settings(result),
        datasets=[_data(dataset) for dataset in result.problem.datasets],
        versions=result.versions,
    )
    write_page(path, html)


def _dated(details: Any) -> list[tuple[str, Any]]:
    """The details, and today's date unless they give one."""
    if not isinstance(details, Mapping):
        raise InputError('details must be a dict, such as {"Instrument": "No. 1234"}.')
    is_dated = any(str(key).lower() == "date" for key in details)
    return [*details.items(), *[("Date", date.today().isoformat())] * (not is_dated)]


def _summary(result: Record, derived: Sequence[text.Row]) -> dict[str, Any]:
    return {
        "table": text.headed("parameter", [*text.rows(result), *derived]).rows,
        "derived": len(derived),
        "origin": text.origin(result),
        "is_sampled": result.approximation is None,
        "heading": text.title(result),
        "fixed": text.fixed_values(result),
        "checks": result.checks,
        "failed": {name: check for name, check in result.checks.items() if not check.passed},
    }


def _call(result: Record) -> str:
    options = {**result.options, "seed": result.seed}
    method = options.pop("estimator", result.method)
    given = [f"{name}={described(value)}" for name, value in options.items()]
    return f"ppe.estimate({', '.join(['problem', repr(method), *given])})"


def _settings(result: Record) -> list[tuple[str, str, str, str]]:
    problem, parameters = result.problem, result.problem.parameters
    priors: dict[str, str] = {}
    for term in parameters.priors:
        priors |= dict.fromkeys(term.names, distribution_record(term.source)["text"].strip("'"))
    default = {"jeffreys": "Jeffreys' (default)"}.get(parameters.default_prior, "flat")
    rows = [
        (name, repr(float(start)), _limits(*ends), priors.get(name, default))
        for name, start, ends in zip(
            parameters.names, parameters.start, parameters.bounds.T, strict=True
        )
    ]
    for level in problem.levels:
        prior = distribution_record(level.prior.source)["text"] if level.prior else "1/sigma"
        rows.append((level.name, "", _limits(level.lower, level.upper), prior))
    return [
        (str(caption_of(problem, name)), start, bounds, prior if result.uses_prior else "not used")
        for name, start, bounds, prior in rows
    ]


def _limits(low: float, high: float) -> str:
    return "none" if np.isinf([low, high]).all() else f"[{low:.15g}, {high:.15g}]"


def _data(dataset: Dataset) -> dict[str, Any]:
    if not dataset.is_curve:
        return _sample(dataset)
    observations = dataset.observations
    masked = int((~observations.kept).sum())
    facts = [
        ("values", f"{observations.size:,}" + f", and {masked:,} masked" * bool(masked)),
        ("noise", dataset.noise.describe()),
    ]
    columns = [(str(dataset.captions.of_column(k)), v) for k, v in dataset.predictors.items()]
    if dataset.x_noise and dataset.inputs:
        facts.append(("noise in x", dataset.x_noise.describe()))
        columns += _noise_columns("x", dataset.x_noise, dataset.inputs)
    facts += [(f"uncertainty of {name}", span(size)) for name, size in dataset.x_errors.items()]
    facts.append(("SHA-256 of y", hashlib.sha256(observations.values.astype("<f8")).hexdigest()))
    y = by_observation(observations, observations.values)
    columns += zip(map(str, column_captions(dataset)), y.T, strict=True)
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


def _sample(dataset: Dataset) -> dict[str, Any]:
    """Events, or values with the ends between which they lie. A log likelihood has neither."""
    table = np.empty((0, 1)) if dataset.x is None else dataset.sample[:, None]
    header = [str(dataset.captions.of_column("x"))]
    if np.any(dataset.noise.censoring):
        table, header = ends_of(dataset.x)[:2].T, [*header, "upper"]
    digest = [("SHA-256", hashlib.sha256(table.astype("<f8").tobytes()).hexdigest())]
    return {
        "model": model_listing(dataset.model),
        "facts": [("data", dataset.noise.describe()), *digest[: len(table)]],
        "header": header[: len(table)],
        "rows": [[*map(repr, row)] for row in table[: DATA_CELLS // len(header)].tolist()],
        "count": len(table),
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
