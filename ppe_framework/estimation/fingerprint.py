"""Digests of a problem, equal in every process, that change with anything that it states.

A pickle won't do: it varies from run to run, and holds only the name of an imported function. So
the model, noise and priors are each put to work at fixed points, and their own source is added.
"""

import ast
import dataclasses
import functools
import hashlib
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.estimation.local_code import is_local
from ppe_framework.models.verification import probes_near
from ppe_framework.problem.densities import PROBES, densities
from ppe_framework.problem.statement import Problem

# The types of globals and attributes that count as part of a model's definition.
CONSTANTS = (str, int, float, complex, tuple, np.ndarray, np.generic)


def problem_parts(problem: Problem, is_slow: bool = False) -> dict[str, str]:
    """A digest for each part, so that a message can say which has changed.

    A model that `is_slow` is called only twice, and near its start.
    """
    parameters, datasets = problem.parameters, problem.datasets
    probed = densities(problem)
    parts = {
        "data": [(d.x, d.observations.values, d.observations.kept) for d in datasets],
        "model": _models(problem, is_slow),
        "noise": ([(type(d.noise), d.noise.groups) for d in datasets], _rounded(probed["noise"])),
        "starts and bounds": (problem.names, parameters.start, parameters.given, parameters.bounds),
        "priors": (
            [term.names for term in parameters.priors],
            parameters.default_prior,
            [(level.lower, level.upper) for level in problem.levels],
            _rounded(probed["priors"]),
        ),
    }
    if grouping := problem.grouping:
        kinds = grouping.random, grouping.lognormal, grouping.local, dict(grouping.held)
        parts["groups"] = grouping.labels.codes, kinds, grouping.starts, grouping.limits
    return {name: digest(part) for name, part in parts.items()}


def digest(value: Any) -> str:
    return hashlib.sha256(_as_text(value).encode()).hexdigest()


def _models(problem: Problem, is_slow: bool) -> list[Any]:
    """Their values, and their definitions less whatever a call changes, such as a counter."""
    parameters, datasets = (problem.grouping or problem).parameters, problem.datasets
    steps = np.random.default_rng(0).standard_normal((PROBES, len(parameters.names)))
    steps *= np.linspace(0, 1, PROBES)[:, None]
    points = np.clip(parameters.start * (1 + steps) + steps**3, parameters.lower, parameters.upper)
    if is_slow:
        points = probes_near(parameters.start, parameters.lower, parameters.upper)[[1, 3]]
    values, definitions = [], []
    for half in np.split(points, 2):
        for dataset in datasets:
            for point in half[:, parameters.indices(dataset.layout.names)]:
                with suppress(Exception):  # the user's model may fail anywhere but at its start
                    values.append(_rounded(dataset.predict(point)))
        definitions.append(_as_text([(d.model, d.layout.fixed) for d in datasets]).splitlines())
    return [values, [one for one, other in zip(*definitions, strict=False) if one == other]]


def _rounded(values: Any) -> tuple[Array, Array]:
    """Without the last bits, which may differ between machines and counts of threads."""
    mantissa, exponent = np.frexp(values)
    return mantissa.astype(np.float32), exponent


def _as_text(value: Any) -> str:
    """JSON, with a line for each item."""
    parts = functools.partial(_parts, {})
    return json.dumps(value, default=parts, indent=0, skipkeys=True, check_circular=False)


def _parts(seen: dict[int, Any], value: Any) -> Any:
    """What defines an object that JSON lacks. Of installed code, the name does."""
    match value:
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case np.ndarray() if value.dtype != object:
            return str((value.shape, value.dtype.str)), value.tobytes()
        case np.ndarray():
            return value.tolist()
        case np.generic() | complex():
            return str(value)
        case set() | frozenset():
            return sorted(map(digest, value))
        case _ if id(value) in seen:
            return None
    seen[id(value)] = value
    match value:
        case Mapping():
            return list(value.items())
        case FunctionType() if is_local(value.__module__):
            defaults = value.__defaults__, value.__kwdefaults__
            return _source(value.__code__), defaults, _reached(value)
        case type() if is_local(value.__module__):
            methods = [one for one in vars(value).values() if isinstance(one, FunctionType)]
            return value.__bases__, [one for one in methods if not one.__name__.startswith("__")]
        case FunctionType() | type() | ModuleType() | np.ufunc():
            return value.__name__
        case MethodType():
            return value.__func__, value.__self__
        case functools.partial():
            return value.func, value.args, value.keywords
        case _ if hasattr(value, "to_numpy"):
            return list(getattr(value, "columns", ())), value.to_numpy()
        case _ if dataclasses.is_dataclass(value):
            return type(value), [getattr(value, f.name) for f in dataclasses.fields(value)]
    inner = [getattr(value, name, None) for name in ("function", "__wrapped__")]
    settings = [v for v in getattr(value, "__dict__", {}).values() if isinstance(v, CONSTANTS)]
    return type(value), type(value).__call__, inner, settings


def _source(code: CodeType) -> list[str]:
    """The definitions that start on its first line, without comments. A prompt keeps no source."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return []
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    starts = {[*getattr(node, "decorator_list", ()), node][0]: node for node in nodes}
    return [ast.dump(node) for start, node in starts.items() if start.lineno == code.co_firstlineno]


def _reached(function: FunctionType) -> list[Any]:
    """The names, code and constants that a function reads. Lists and such may be mere caches."""
    found = list(inspect.getclosurevars(function).nonlocals.values())
    found += [function.__code__]
    names: list[str] = []
    for code in filter(inspect.iscode, found):
        names += code.co_names
        found += code.co_consts
    found += map(function.__globals__.get, names)
    for module in [m for m in found if isinstance(m, ModuleType) and is_local(m.__name__)]:
        found += map(vars(module).get, names)
    return names + [one for one in found if callable(one) or isinstance(one, CONSTANTS)]
