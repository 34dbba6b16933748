"""A study file, read and checked in full before any work starts."""

import os
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from ppe_framework.base import registry
from ppe_framework.base.errors import PluginError, suggestion
from ppe_framework.base.options import require_count
from ppe_framework.config.selection import Usage
from ppe_framework.estimation.estimate import options_of
from ppe_framework.problem.statement import Problem
from ppe_framework.results.record import require_level
from ppe_framework.studies import statement
from ppe_framework.studies.comparison import compare
from ppe_framework.studies.entrants import label_for, require_draws
from ppe_framework.studies.schema import TomlValue
from ppe_framework.studies.simulation import MAX_REPEATS, coverage
from ppe_framework.studies.truth import checked_truth

ONE_PROBLEM = statement.PROBLEM | {"data": (dict,), "problem": (str, dict)}
TOP = ONE_PROBLEM | {"seed": (int,), "estimators": (list,)}
TOP |= dict.fromkeys(("problems", "compare", "coverage", "choose"), (dict,))
CHOOSE = {"rivals": (dict,), "method": (str,), "draws": (int,), "loo": (bool,)}
SHARED = {"estimators": (list,), "draws": (int,), "level": (float,)}
STUDIES: dict[str, dict[str, Any]] = {
    "compare": SHARED | {"reference": (str,)},
    "coverage": SHARED | {"truth": (dict,), "repeats": (int,)},
}
RUN: dict[str, Any] = {"compare": compare, "coverage": coverage}


@dataclass(frozen=True)
class StudyFile:
    """`studies` holds the arguments of `compare` and `coverage`, for those that are to run.

    `problem` is None in a file that only chooses between `rivals`, and a dict for a suite.
    `usage` says what was read, by the problem's label, which is "" for one alone.
    """

    root: TomlValue
    problem: Any
    usage: dict[str, Usage]
    studies: dict[str, dict[str, Any]]
    rivals: dict[str, Problem]

    @property
    def code_files(self) -> list[Path]:
        return [file for _, file in _code(self.root)]

    @property
    def sources(self) -> str:
        """In words, with the files as the study names them."""
        if "" not in self.usage:
            rows = sum(usage.rows for usage in self.usage.values())
            return f"{len(self.usage)} problems, with {rows:,} rows of data."
        return str(replace(self.usage[""], source=_data_files(self.root)[0].value))

    def resolved(self, seed: int, folder: Path) -> dict[str, Any]:
        """The same study with every default spelt out, and its paths relative to `folder`."""
        config = deepcopy(self.root.value) | {"seed": seed}
        config.pop("estimators", None)

        def put(node: TomlValue, text: str) -> None:
            *path, last = node.keys
            reduce(getitem, path, config)[last] = text

        for node in _data_files(self.root):
            put(node, _relative(node.file.parent / node.value, folder))
        for node, file in _code(self.root):
            put(node, f"{_relative(file, folder)}:{node.value.rpartition(':')[2]}")
        if "" in self.usage and "data" in config and not self.rivals:  # each rival has its own
            used = self.usage[""].columns
            columns = {role: name for role, name in used.items() if role in ("x", "y")}
            config["data"] = {"file": "", **columns, **config["data"]}
        for name, arguments in self.studies.items():
            nodes = _listed(self.root, name).elements()
            entrants = zip(nodes, arguments["estimators"].items(), strict=True)
            listed = [_spelt_out(node, *entrant) for node, entrant in entrants]
            config[name] = arguments | {"estimators": listed}
        return _without_none(config)


def read_study(file: Path) -> StudyFile:
    root = TomlValue.read(file)
    names = [name for name in STUDIES if name in root.value]
    names = names or ([] if "choose" in root.value else ["compare"])
    config, problem = root.table(TOP), None
    usage: dict[str, Usage] = {}
    rivals: dict[str, Problem] = {}
    with root["seed"].blamed():
        require_count("seed", config.get("seed", 0), least=0)
    if "problems" in config:
        problem, usage = _read_suite(root)
    if "choose" in config:
        method = root["choose"].table(CHOOSE, "rivals").get("method", "auto")
        with root["choose"]["method"].blamed():
            registry.estimator(method)
        root.table(TOP, "data")
        rivals, usage[""] = statement.read_rivals(root)
    if names and not problem:
        problem, usage[""] = statement.read_problem(root, root)
    studies = {name: _arguments(root, name, problem) for name in names}
    return StudyFile(root, problem, usage, studies, rivals)


def _read_suite(root: TomlValue) -> tuple[Any, dict[str, Usage]]:
    for key in root.value.keys() & {"problem", "coverage", "choose"}:
        raise root[key].fault("this is for one problem, and a file with [problems] only compares.")
    problems, usage = {}, {}
    for label, own in root["problems"].items():
        own.table(ONE_PROBLEM)
        problems[label], usage[label] = statement.read_problem(root, own)
    if not problems or "" in problems:
        raise root["problems"].fault(
            "give each problem a table with a name, as in [problems.decay]"
        )
    return problems, usage


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # no relative path leads to another of Windows' drives
        return path.resolve().as_posix()


def _code(root: TomlValue) -> list[tuple[TomlValue, Path]]:
    """Each value that is a function in a file, with that file."""
    rivals = [node for _, node in root["choose"]["rivals"].items()]
    owners = [root, *rivals, *(node for _, node in root["problems"].items())]
    inner = [one for node in owners for one in (node["model"], *_noise_functions(node))]
    return [(node, file) for node in rivals + inner if (file := statement.code_file(node))]


def _noise_functions(owner: TomlValue) -> Iterator[TomlValue]:
    """The `f` of each noise in a table, and of the noises inside those."""
    for key in ("noise", "x_noise", "first", "second"):
        if isinstance(owner[key].value, dict):
            yield owner[key]["f"]
            yield from _noise_functions(owner[key])


def _data_files(root: TomlValue) -> list[TomlValue]:
    """Each value that names a file of data, or of a whole problem."""
    owners = [root, *(node for _, node in root["problems"].items())]
    nodes = [own["data"][key] for own in owners for key in ("file", "doses")]
    nodes += map(statement.problem_file, owners)
    return [node for node in nodes if node.value is not None]


def _arguments(root: TomlValue, name: str, problem: Any) -> dict[str, Any]:
    node, schema = root[name], STUDIES[name]
    arguments = {key: RUN[name].__kwdefaults__.get(key) for key in schema} | node.table(schema)
    with node["draws"].blamed():
        for one in problem.values() if isinstance(problem, dict) else [problem]:
            require_draws(arguments["draws"], one)
    with node["level"].blamed():
        require_level(arguments["level"])
    if name == "coverage":
        with node["repeats"].blamed():
            require_count("repeats", arguments["repeats"], most=MAX_REPEATS)
        truth = node["truth"]
        with truth.otherwise(node).blamed():
            given = None if truth.value is None else statement.numbers(truth)
            arguments["truth"] = checked_truth(problem, given)
    entrants: dict[str, Any] = {}
    for element in _listed(root, name).elements():
        label, entrant = _entrant(element)
        if label in entrants:
            raise element.fault(f"two estimators have the label {label!r}. Give one a label.")
        entrants[label] = entrant
    if not entrants:
        raise root.fault(f'{name} needs estimators, as in: estimators = ["linear", "imh"]')
    if (reference := arguments.get("reference")) not in (None, *entrants):
        raise node["reference"].fault(f"it is no label. {suggestion(reference, entrants)}")
    return arguments | {"estimators": entrants}


def _listed(root: TomlValue, study: str) -> TomlValue:
    return root[study]["estimators"].otherwise(root["estimators"])


def _entrant(node: TomlValue) -> tuple[str, Any]:
    chosen = statement.plugin_call(node, omit="label")
    label = node["label"].of(str) or label_for(chosen.name, chosen.options)
    try:
        with node.blamed():
            statement.check_options("estimator", node, chosen)
            return label, registry.estimator(chosen.name, **chosen.options)
    except PluginError as error:  # a row in the table, while the others run
        return label, error


def _spelt_out(node: TomlValue, label: str, entrant: Any) -> dict[str, Any]:
    chosen = statement.plugin_call(node, omit="label")
    plain = {k: v for k, v in options_of(entrant).items() if isinstance(v, str | int | float)}
    return {"name": chosen.name, "label": label} | plain | chosen.options


def _without_none(value: Any) -> Any:
    """TOML has no None."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return value
