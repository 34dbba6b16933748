"""PEtab problems: `ppe_petab.problem(path)`. libsbml is imported only when one is read."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar

import ppe_framework as ppe
from ppe_framework.plugin import Descriptor, hookimpl

__all__ = ["problem"]


def problem(path: str | PathLike[str], start: bool = True) -> ppe.Problem:
    """The problem that a PEtab file states, in its parameters' ids and on the linear scale.

    Args:
        path: the YAML file, in version 1 or 2 of the format.
        start: whether to start at the nominal values. Otherwise the problem has no start.
    """
    from ppe_petab.statement import read_problem

    return read_problem(Path(path), start)


@dataclass(frozen=True, kw_only=True)
class Reader:
    start: bool = True

    suffixes: ClassVar = (".yaml", ".yml")

    def read(self, path: Path) -> ppe.Problem:
        return problem(path, self.start)


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="petab",
            kind="reader",
            summary="A PEtab problem with an SBML model",
            api=1,
            target="ppe_petab:Reader",
            needs=("libsbml", "yaml"),
        ),
        Descriptor(
            name="petab",
            kind="noise",
            summary="Normal or Laplace noise whose scale is a formula, as a PEtab problem has",
            api=1,
            target="ppe_petab.noise:FormulaNoise",
        ),
    ]
