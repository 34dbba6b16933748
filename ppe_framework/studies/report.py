"""One or both studies as an HTML page that stands alone."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

from ppe_framework.base.files import PathLike
from ppe_framework.estimation.estimate import core_versions
from ppe_framework.results.page import environment, write_page
from ppe_framework.studies import tables

if TYPE_CHECKING:
    from ppe_framework.studies.comparison import Comparison
    from ppe_framework.studies.simulation import Coverage


def write_report(
    path: PathLike,
    *,
    comparison: Comparison | None = None,
    coverage: Coverage | None = None,
    title: str = "Study",
    data: str = "",
    config: str = "",
) -> None:
    from ppe_framework.results.storage.models import model_listing

    sections = []
    versions = dict(core_versions())
    if comparison:
        figures = [(comparison.plot(), "Densities and intervals")] if comparison.results else []
        sections.append(("Comparison", tables.of_comparison(comparison), figures))
        for result in comparison.results.values():
            versions |= result.versions
    if coverage:
        figures = [(coverage.plot(), "Each method's coverage")]
        figures += [(coverage.plot_ranks(), "Histograms of ranks")] if coverage.ranks else []
        sections.append(("Coverage", tables.of_coverage(coverage), figures))
    study = comparison or coverage
    models = [dataset.model for dataset in study.problem.datasets] if study else []
    template = files("ppe_framework.studies").joinpath("report.html").read_text(encoding="utf-8")
    page = environment().from_string(template)
    content = {"title": title, "data": data, "sections": sections, "config": config}
    sources = [model_listing(model) for model in models]
    write_page(path, page.render(content, models=sources, versions=versions))
