"""Digests of a study, that change with its problem, its settings or its estimators' code."""

import sys
from pathlib import Path
from typing import Any

from ppe_framework.base import registry
from ppe_framework.estimation.estimate import core_versions
from ppe_framework.estimation.fingerprint import digest, problem_parts
from ppe_framework.estimation.local_code import is_local
from ppe_framework.studies.entrants import Trial, plugins_behind


def fingerprint(trial: Trial) -> dict[str, str]:
    """A digest for each part of a study, so that a message can say which has changed.

    Each problem has parts of its own, so that problems can come and go.
    """
    parts: dict[str, Any] = {"draws": trial.draws, "seed": trial.seed, "versions": core_versions()}
    for label, entrant in trial.entrants.items():
        versions = [plugin.version for plugin in plugins_behind(entrant)]
        backends = registry.backends_of(entrant)
        sources = [_package_source(one) for one in (entrant, *backends.values())]
        parts[f"estimators[{label!r}]"] = entrant, backends, versions, sources
    shared = {name: digest(part) for name, part in parts.items()}
    return {
        f"{name} of {label!r}" if label else name: value
        for label, problem in trial.by_label.items()
        for name, value in (problem_parts(problem) | shared).items()
    }


def _package_source(plugin: Any) -> list[bytes]:
    """The code of a plugin's package, which its author edits without changing the version."""
    package = sys.modules.get(type(plugin).__module__.partition(".")[0])
    files = [f for folder in getattr(package, "__path__", ()) for f in Path(folder).rglob("*.py")]
    if package and not files and not is_local(package.__name__):  # a script's are digested anyway
        files = [Path(getattr(package, "__file__", ""))]
    return [file.read_bytes() for file in sorted(files) if file.is_file()]
