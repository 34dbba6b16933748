"""One list of checks for each kind, which serves the plain functions, pytest and `ppe check`."""

import textwrap
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.testing.expect import ConformanceError


@dataclass(frozen=True)
class Outcome:
    """One check's verdict. "refused" is an `UnsupportedError` where the kit allows one."""

    name: str
    status: Literal["passed", "refused", "FAILED"]
    message: str = ""

    def __str__(self) -> str:
        lines = textwrap.wrap(self.message, 100, initial_indent=" " * 9, subsequent_indent=" " * 9)
        return "\n".join([f"{self.status:<8} {self.name}", *lines])


class Report(tuple[Outcome, ...]):
    """The outcome of each check, in order."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


@dataclass(frozen=True)
class ConformanceCheck:
    """One check. Calling it with a plugin, or a plugin's name, raises if that fails."""

    kind: str
    name: str
    function: Callable[[Any], str | None]

    def __call__(self, plugin: Any) -> Outcome:
        plugin = _built(self.kind, plugin)
        try:
            with np.errstate(all="ignore"):  # as it is when the core calls a plugin
                refusal = self.function(plugin)
        except ConformanceError:
            raise
        except Exception as error:  # the plugin's, or ours on account of what it returned
            last = traceback.extract_tb(error.__traceback__)[-1]
            raise ConformanceError(
                f"Expected an answer, but got {type(error).__name__}: {error} "
                f"(raised at {last.filename}:{last.lineno})"
            ) from error
        return Outcome(self.name, "refused", refusal) if refusal else Outcome(self.name, "passed")


def rules_for(kind: str, **settings: Any) -> list[ConformanceCheck]:
    kind = registry.known_kind(kind)
    checks = import_module(f"{__package__}.{kind}").checks(**settings)
    return [ConformanceCheck(kind, name, function) for name, function in checks.items()]


def outcomes(kind: str, plugin: Any, **settings: Any) -> Iterator[Outcome]:
    """Each as soon as it is known. A failure does not stop the rest."""
    plugin = _built(kind, plugin)
    for rule in rules_for(kind, **settings):
        try:
            yield rule(plugin)
        except ConformanceError as failure:
            yield Outcome(rule.name, "FAILED", str(failure))


def run_rules(kind: str, plugin: Any, **settings: Any) -> Report:
    report = Report(outcomes(kind, plugin, **settings))
    if failed := Report(outcome for outcome in report if outcome.status == "FAILED"):
        raise ConformanceError(f"{verdict(report)}\n{failed}")
    return report


def verdict(report: Report) -> str:
    statuses = [outcome.status for outcome in report]
    if failed := statuses.count("FAILED"):
        advice = " Mend the first one first: it may cause the others." if failed > 1 else ""
        return f"{failed} of {len(report)} checks failed.{advice}"
    refused = statuses.count("refused")
    return f"{len(report) - refused} checks passed, {refused} refused, none failed."


def _built(kind: str, plugin: Any) -> Any:
    if isinstance(plugin, type):
        raise InputError(f"Give the kit a name or an instance, as in {plugin.__name__}().")
    return registry.create(kind, plugin) if isinstance(plugin, str) else plugin
