"""Run a study file, and write its folder of results."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ppe_framework.base.files import write_atomically
from ppe_framework.studies.checkpoint import Occupied, open_checkpoint
from ppe_framework.studies.comparison import compare
from ppe_framework.studies.entrants import LEAST_DRAWS, Trial
from ppe_framework.studies.fingerprint import digest, fingerprint
from ppe_framework.studies.report import write_report
from ppe_framework.studies.simulation import coverage
from ppe_framework.studies.statement import model_file
from ppe_framework.studies.study_file import StudyFile
from ppe_framework.studies.tables import write_csv

RUN: dict[str, Callable[..., Any]] = {"compare": compare, "coverage": coverage}


def claim_folder(study: StudyFile, out: Path | None) -> tuple[Path, int]:
    """The study's folder and seed. The default is the first of NAME-results, NAME-results-2, ...
    that is new or holds this very study."""
    if out is not None:
        return out, _claim(study, out)
    base = study.root.file.with_name(f"{study.root.file.stem}-results")
    folder, number = base, 1
    while True:
        with suppress(Occupied):
            return folder, _claim(study, folder)
        number += 1
        folder = base.with_name(f"{base.name}-{number}")


def run_study(study: StudyFile, folder: Path, seed: int, executor: Any) -> dict[str, Any]:
    """What each study found, by name. All is written to `folder`, from `claim_folder`."""
    import tomli_w

    config = tomli_w.dumps(study.resolved(seed, folder))
    write_atomically(folder / "resolved.toml", config.encode())
    found = {}
    for name, arguments in study.studies.items():
        found[name] = RUN[name](
            study.problem, **arguments, seed=seed, executor=executor, checkpoint=folder / name
        )
        found[name].to_csv(folder / f"{name}.csv")
    if simulated := found.get("coverage"):
        write_csv(simulated.failures, folder / "failures.csv")
        if simulated.ranks:
            write_csv(_rank_table(simulated.ranks, study.problem.names), folder / "ranks.csv")
    write_report(
        folder / "report.html",
        comparison=found.get("compare"),
        coverage=simulated,
        title=study.root.file.name,
        data=str(replace(study.usage, source=study.root["data"]["file"].value)),
        config=config,
    )
    return found


def _claim(study: StudyFile, folder: Path) -> int:
    with open_checkpoint(folder) as kept:
        seed = kept.seed(study.root["seed"].value)
        file = model_file(study.root)
        identity = {"the model's file": digest(file and file.read_bytes())}
        # Paths are left out, so that a study can move with its results.
        config = study.resolved(seed, folder)
        identity["settings"] = digest(repr([config.get(name) for name in RUN]))
        entrants = [arguments["estimators"] for arguments in study.studies.values()]
        every = {label: one for some in entrants for label, one in some.items()}
        kept.claim(identity | fingerprint(Trial(study.problem, every, LEAST_DRAWS, seed)), seed)
    return seed


def _rank_table(ranks: dict[str, Any], names: Iterable[str]) -> Any:
    import pandas as pd

    tables = {label: pd.DataFrame(some, columns=list(names)) for label, some in ranks.items()}
    stacked = pd.concat(tables, names=["estimator", "answer"])
    return stacked.reset_index(allow_duplicates=True)
