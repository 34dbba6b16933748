"""`ppe run`: the studies in a TOML file."""

from pathlib import Path
from typing import Annotated

import typer

from ppe_framework.base.errors import Error
from ppe_framework.cli.outputs import aside, note, say
from ppe_framework.cli.workers import executor_for
from ppe_framework.studies.runner import claim_folder, run_study
from ppe_framework.studies.study_file import read_study


def run(
    file: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="See docs/studies.md.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The default is STUDY-results, beside it.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Use N processes.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use the Dask cluster at this address.")
    ] = None,
) -> None:
    """Compare estimators or models, or measure coverage. Running a study again resumes it."""
    with aside(), executor_for(workers, scheduler) as executor:
        study = read_study(file)
        folder, seed = claim_folder(study, out)
        note(f"Writing to {folder}. If this run is stopped, the same command resumes it.")
        if (folder / "report.html").exists():
            note("It holds this study already, and its finished tasks are reused.")
        found = run_study(study, folder, seed, executor)
    say(
        "\n\n".join(map(str, [study.sources, *found.values(), f"Report: {folder / 'report.html'}"]))
    )
    comparison, simulated = found.get("compare"), found.get("coverage")
    compared = "choose" in found or (comparison and comparison.results)
    if not (compared or (simulated and (simulated.table.failed < simulated.repeats).any())):
        raise Error("No estimator gave an answer.")
