"""A file that states a whole problem, which a plugin of the kind "reader" reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.config.selection import Usage
from ppe_framework.problem.statement import Problem


def reader_for(path: Path) -> str | None:
    """The full name of the installed reader that takes files with this suffix."""
    usable = (one for one in registry.available("reader") if not one.fault)
    takers = [one for one in usable if path.suffix.lower() in getattr(one.load(), "suffixes", ())]
    names = [f"{one.provider}:{one.name}" for one in takers]
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} both read {path}. Uninstall one of them.")
    return names[0] if names else None


def read_problem_file(
    path: Path, options: Mapping[str, Any] | None = None
) -> tuple[Problem, Usage]:
    """`options` are the reader's."""
    if not (name := reader_for(path)):
        raise InputError(
            f"No installed plugin reads a whole problem from {path}. Install the one for its "
            "format, or give a model with a table of data."
        )
    problem = registry.create("reader", name, **options or {}).read(path)
    rows = sum(dataset.observations.size for dataset in problem.datasets)
    return problem, Usage(str(path), {"reader": name.partition(":")[2]}, 0, rows, 0, [])
