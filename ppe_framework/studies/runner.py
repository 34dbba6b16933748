"""Run a study file, and write its folder of results."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ppe_framework.base.errors import CheckWarning
from ppe_framework.base.files import as_path, write_atomically
from ppe_framework.base.silence import silenced
from ppe_framework.estimation.checkpoint import Occupied, open_checkpoint
from ppe_framework.estimation.choose import choose
from ppe_framework.estimation.fingerprint import digest
from ppe_framework.problem.statement import Problem
from ppe_framework.results.choice.choice import Choice
from ppe_framework.results.display.spreadsheets import write_csv
from ppe_framework.studies.entrants import LEAST_DRAWS, Trial, labelled
from ppe_framework.studies.fingerprint import fingerprint
from ppe_framework.studies.report import Section, Study, write_report
from ppe_framework.studies.study_file import RUN, StudyFile
from ppe_framework.studies.suite import Suite
from ppe_framework.studies.tally import scored_names


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rivalry(Study):
    """A study file's `[choose]`: rival models on its data."""

    choice: Choice

    heading = "Choice of model"

    @classmethod
    def run(cls, rivals: Mapping[str, Problem], seed: int, **arguments: Any) -> Self:
        with silenced(category=CheckWarning):  # the remarks name them
            choice = choose(rivals, seed=seed, **arguments)
        table, best = choice.table.reset_index(), rivals[choice.best]
        return cls(table=table, problem=best, level=0.95, seed=seed, choice=choice)

    def _sections(self) -> list[Section]:
        header, *rows = self.choice.rows()
        remarks = [("note", remark) for remark in self.choice.remarks()]
        return [Section(self.choice.verdict, header, rows), Section("Also:", (), remarks)]

    def _figures(self) -> list[tuple[Any, str]]:
        return [(self.choice.plot(), "The rivals' curves over the data")]


def claim_folder(study: StudyFile, out: Path | None) -> tuple[Path, int]:
    """The study's folder and seed. The default is the first of NAME-results, NAME-results-2, ...
    that is new or holds this very study."""
    if out is not None:
        return as_path(out), _claim(study, out)
    base = study.root.file.with_name(f"{study.root.file.stem}-results")
    folder, number = base, 1
    while True:
        with suppress(Occupied):
            return folder, _claim(study, folder)
        number += 1
        folder = base.with_name(f"{base.name}-{number}")


def run_study(study: StudyFile, folder: Path, seed: int, executor: Any) -> dict[str, Any]:
    """What each study found, by name. All is written to `folder`, from `claim_folder`."""
    import pandas as pd
    import tomli_w

    config = tomli_w.dumps(study.resolved(seed, folder))
    write_atomically(folder / "resolved.toml", config.encode())
    found: dict[str, Any] = {}
    if study.rivals:
        arguments = {k: v for k, v in study.root["choose"].value.items() if k != "rivals"}
        found["choose"] = Rivalry.run(study.rivals, seed, **arguments)
        found["choose"].to_csv(folder / "choose.csv")
    for name, arguments in study.studies.items():
        found[name] = RUN[name](
            study.problem, **arguments, seed=seed, executor=executor, checkpoint=folder / name
        )
        found[name].to_csv(folder / f"{name}.csv")
    if simulated := found.get("coverage"):
        write_csv(simulated.failures, folder / "failures.csv")
        if simulated.ranks:
            names = scored_names(simulated.problem)
            tables = {key: pd.DataFrame(one, columns=names) for key, one in simulated.ranks.items()}
            ranks = pd.concat(tables, names=["estimator", "answer"])
            write_csv(ranks.reset_index(allow_duplicates=True), folder / "ranks.csv")
    if isinstance(suite := found.get("compare"), Suite):
        write_csv(suite.summary, folder / "summary.csv")
    title = study.root.file.name
    write_report(folder / "report.html", [*found.values()], title, study.sources, config)
    return found


def _claim(study: StudyFile, folder: Path) -> int:
    with open_checkpoint(folder) as kept:
        seed = kept.seed(study.root["seed"].value)
        identity = {"the model's file": digest([file.read_bytes() for file in study.code_files])}
        for label, rival in study.rivals.items():
            parts = fingerprint(Trial(labelled(rival), {}, LEAST_DRAWS, seed))
            identity |= {f"{part} of the rival {label!r}": value for part, value in parts.items()}
        for name, arguments in study.studies.items():
            trial = Trial(
                labelled(study.problem), arguments["estimators"], arguments["draws"], seed
            )
            parts = fingerprint(trial) | {"settings": digest(arguments | {"estimators": None})}
            identity |= {f"{part} of [{name}]": value for part, value in parts.items()}
        kept.claim(identity | {"the studies": digest([*study.studies, *study.rivals])}, seed)
    return seed
