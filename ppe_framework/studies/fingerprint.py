"""Digests of a study, equal in every process, that change with anything that its numbers rest on.

A pickle won't do: it varies from run to run, and holds only the name of an imported function. So
the model, noise and priors are each put to work at fixed points, and their own code is added.
"""

import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.types import Array
from ppe_framework.estimation.estimate import core_versions
from ppe_framework.problem.dataset import Dataset
from ppe_framework.studies.entrants import Trial
from ppe_framework.studies.local_code import is_local

PROBES = 8
CONSTANTS = (str, int, float, complex, tuple, np.ndarray, np.generic)


def fingerprint(trial: Trial) -> dict[str, str]:
    """A digest for each part of a study, so that a message can say which has changed."""
    problem, parameters = trial.problem, trial.problem.parameters
    datasets, rng = problem.datasets, np.random.default_rng(0)
    steps = rng.standard_normal((PROBES, len(parameters.names)))
    steps *= np.linspace(0, 1, PROBES)[:, None]
    points = np.clip(parameters.start * (1 + steps) + steps**3, parameters.lower, parameters.upper)
    used = {registry.name_of(entrant) for entrant in trial.entrants.values()}
    providers = {(p.provider, p.version) for p in registry.available() if p.name in used}
    parts = {
        "data": [(d.x, d.observations.values, d.observations.kept) for d in datasets],
        "model": [
            (d.model, d.layout.fixed, [*_responses(d, parameters, points)]) for d in datasets
        ],
        "noise": [[*_scatter(d)] for d in datasets],
        "starts and bounds": (problem.names, parameters.start, parameters.given, parameters.bounds),
        "priors": (
            [(t.names, _rounded(t.sample(PROBES, rng))) for t in parameters.priors],
            [
                (v.lower, v.upper, v.prior and v.prior.sample((PROBES,), rng))
                for v in problem.levels
            ],
        ),
        "estimators": (list(trial.entrants.items()), [*map(_source, trial.entrants.values())]),
        "draws": trial.draws,
        "seed": trial.seed,
        "versions": (providers, list(core_versions().values())),
    }
    return {name: digest(part) for name, part in parts.items()}


def digest(value: Any) -> str:
    hasher = hashlib.sha256()
    for piece in _pieces(value, {}):
        hasher.update(piece if isinstance(piece, bytes) else repr(piece).encode())
    return hasher.hexdigest()


def _source(plugin: Any) -> list[bytes]:
    """The code of a plugin's package, which its author edits without changing the version."""
    package = sys.modules.get(type(plugin).__module__.partition(".")[0])
    if package is None or (is_local(package.__name__) and not hasattr(package, "__path__")):
        return []  # a script's classes are digested by themselves
    files = [f for folder in getattr(package, "__path__", ()) for f in Path(folder).rglob("*.py")]
    files = files or [Path(name) for name in [getattr(package, "__file__", None)] if name]
    return [file.read_bytes() for file in sorted(files) if file.is_file()]


def _responses(dataset: Dataset, parameters: Any, points: Array) -> Iterator[Any]:
    for point in points[:, parameters.indices(dataset.layout.names)]:
        try:
            yield _rounded(dataset.predict(point))
        except Exception:
            yield None


def _scatter(dataset: Dataset) -> Iterator[Any]:
    for noise, data in ((dataset.noise, dataset.observations), (dataset.x_noise, dataset.inputs)):
        if noise and data:
            drawn = noise.sample(np.ones((1, data.size)), 1.0, np.random.default_rng(0))
            yield type(noise), noise.levels, noise.groups, _rounded(drawn), _rounded(noise.sigma)


def _rounded(values: Any) -> tuple[Array, Array]:
    """Without the last bits, which may differ between machines and counts of threads."""
    mantissa, exponent = np.frexp(values)
    return mantissa.astype(np.float32), exponent


def _pieces(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes | int | float | complex | None):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.shape, value.dtype.str, value.tobytes())
    elif isinstance(value, set | frozenset):
        yield sorted(map(digest, value))
    elif id(value) not in seen:
        if not isinstance(value, tuple):  # equal tuples are one object in some processes only
            seen[id(value)] = value
        yield type(value).__name__
        for part in _parts(value):
            yield from _pieces(part, seen)
        yield "end"


def _parts(value: Any) -> Any:
    """What defines an object. Of installed code, the name does."""
    match value:
        case list() | tuple():
            return value
        case Mapping():
            return value.items()
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case FunctionType() if is_local(value.__module__):
            return value.__code__, value.__defaults__, value.__kwdefaults__, _reached(value)
        case type() if is_local(value.__module__):
            methods = [one for one in vars(value).values() if isinstance(one, FunctionType)]
            return value.__bases__, [one for one in methods if not one.__name__.startswith("__")]
        case FunctionType() | type() | ModuleType() | np.ufunc():
            return (value.__name__,)
        case MethodType():
            return value.__func__, value.__self__
        case functools.partial():
            return value.func, value.args, value.keywords
        case _ if hasattr(value, "to_numpy"):
            return list(getattr(value, "columns", ())), value.to_numpy()
        case np.ndarray():
            return value.tolist()
        case _ if dataclasses.is_dataclass(value):
            return type(value), [getattr(value, f.name) for f in dataclasses.fields(value)]
    inner = [getattr(value, name, None) for name in ("function", "__wrapped__")]
    settings = [
        one for one in getattr(value, "__dict__", {}).values() if isinstance(one, CONSTANTS)
    ]
    return type(value), type(value).__call__, inner, settings


def _reached(function: FunctionType) -> list[Any]:
    """The code and constants that a function only reads. Lists and the like may be mere caches."""
    names: list[str] = []
    codes = [function.__code__]
    for code in codes:
        names += code.co_names
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    steps = (step for code in codes for step in dis.get_instructions(code))
    counters = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    scope = {name: function.__globals__.get(name) for name in names}
    scope |= inspect.getclosurevars(function).nonlocals
    found = [one for name, one in scope.items() if name not in counters]
    for module in [m for m in found if isinstance(m, ModuleType) and is_local(m.__name__)]:
        found += [vars(module).get(name) for name in names]
    return [one for one in found if callable(one) or isinstance(one, CONSTANTS)]
