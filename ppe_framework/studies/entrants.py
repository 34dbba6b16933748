"""The estimators in a study: their labels, their seeds, and one run of one of them."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError, PluginError
from ppe_framework.base.options import option_defaults, require_count
from ppe_framework.estimation.estimate import MAX_SAMPLE_VALUES, choose_estimator, estimate_quietly
from ppe_framework.estimation.job import Estimator
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

LEAST_DRAWS = 100  # a rank is taken among 99


@dataclass(frozen=True)
class Trial:
    """All that a worker needs. A backend that is missing or broken stands as its error.

    The problems are `by_label`, and one that stands alone has the label "".
    """

    by_label: dict[str, Problem]
    entrants: dict[str, Estimator | PluginError]
    draws: int
    seed: int

    def __post_init__(self) -> None:
        for label, problem in self.by_label.items():
            if not isinstance(problem, Problem):
                name = repr(label) if label else "problem"
                raise InputError(f"{name} must be a ppe.Problem, not {type(problem).__name__}.")
            require_draws(self.draws, problem)
        require_count("seed", self.seed, least=0)

    @property
    def problems(self) -> list[Problem]:
        return list(self.by_label.values())

    @property
    def plugins(self) -> list[registry.Plugin]:
        return plugins_behind(*self.entrants.values())

    def stream(self, *task: int) -> np.random.Generator:
        """Random numbers that depend on the study's seed and the task alone."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=task))

    def attempt(self, label: str, problem: Problem, repeat: int = 0) -> Result | Exception:
        """The result, or the error that stands for it. Only Ctrl-C stops a study."""
        entrant = self.entrants[label]
        if isinstance(entrant, PluginError):
            return entrant
        seed = int(self.stream(repeat, zlib.crc32(label.encode())).integers(2**31))
        try:
            return estimate_quietly(problem, entrant, draws=self.draws, seed=seed)
        except SystemExit as error:
            return PluginError(f"{label} tried to end the program, with {error!r}.")
        except Exception as error:  # a plugin's, whose failure is a row of the table
            return error


def labelled(problems: Any) -> dict[str, Problem]:
    """A suite or a single problem, as a `Trial` takes them."""
    if not isinstance(problems, Mapping):
        return {"": problems}
    if not problems:
        raise InputError('A suite needs problems by label, as in {"decay": problem}.')
    for label in problems:
        if not (label and isinstance(label, str)):
            raise InputError(f"A problem has the label {label!r}, but it must be some text.")
    return dict(problems)


def require_draws(draws: int, problem: Problem) -> None:
    require_count("draws", draws, LEAST_DRAWS, MAX_SAMPLE_VALUES // len(problem.names))


def plugins_behind(*entrants: Any) -> list[registry.Plugin]:
    """The estimators' own, and those of the solvers and searches that they were given."""
    used = {("estimator", registry.name_of(entrant)) for entrant in entrants}
    for entrant in entrants:
        backends = registry.backends_of(entrant).items()
        used |= {(kind, registry.name_of(registry.chosen(kind, one))) for kind, one in backends}
    return [plugin for plugin in registry.available() if (plugin.kind, plugin.name) in used]


def enter(estimators: Any) -> dict[str, Estimator | PluginError]:
    """By label, from names and objects or a dict of them. A mistyped name is refused here."""
    if isinstance(estimators, str) or not isinstance(estimators, Iterable):
        estimators = [estimators]
    own = isinstance(estimators, Mapping)
    entrants: dict[str, Estimator | PluginError] = {}
    for key in estimators:
        method = estimators[key] if own else key
        try:
            entrant = method if isinstance(method, PluginError) else choose_estimator(method, {})[1]
        except PluginError as error:
            entrant = error
        label = str(key) if own or isinstance(key, str) else describe(key)
        if label in entrants:
            raise InputError(f"Two estimators have the label {label!r}. Name them in a dict.")
        entrants[label] = entrant
    if not entrants:
        raise InputError("A study needs estimators, such as ['linear', 'imh'].")
    return entrants


def describe(plugin: Any) -> str:
    """Its name, with the options that were given, as in "lsq(solver=lmfit)"."""
    options = {}
    if hasattr(plugin, "__dataclass_fields__"):
        given = getattr(plugin, "_given_options", ())
        for key, default in option_defaults(type(plugin)).items():
            value = getattr(plugin, key, default)
            if key in given or repr(value) != repr(default):
                options[key] = value
    return label_for(registry.name_of(plugin), options | registry.backends_of(plugin))


def label_for(name: str, options: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={_brief(value)}" for key, value in options.items())
    return f"{name}({listed})" if listed else name


def _brief(value: Any) -> str:
    if isinstance(value, Mapping) and "name" in value:
        return label_for(value["name"], {key: value[key] for key in value if key != "name"})
    if hasattr(value, "__dataclass_fields__"):
        return describe(value)
    return str(getattr(value, "__name__", value))
