"""A study file, read and checked in full before any work starts."""

import os
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from ppe_framework.base.errors import PluginError, suggestion
from ppe_framework.base.options import require_count
from ppe_framework.config.calls import PluginCall, create_estimator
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

TOP = statement.PROBLEM | {"seed": (int,), "estimators": (list,)}
TOP |= dict.fromkeys(("data", "compare", "coverage", "choose"), (dict,))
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

    `problem` is None in a file that only chooses between `rivals`.
    """

    root: TomlValue
    problem: Problem | None
    usage: Usage
    studies: dict[str, dict[str, Any]]
    rivals: dict[str, Problem]

    @property
    def code_files(self) -> list[Path]:
        return [file for node in _code(self.root) if (file := statement.code_file(node))]

    def resolved(self, seed: int, folder: Path) -> dict[str, Any]:
        """The same study with every default spelt out, and its paths relative to `folder`."""

        def moved(path: Path) -> str:
            try:
                return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
            except ValueError:  # no relative path leads to another of Windows' drives
                return path.resolve().as_posix()

        config = deepcopy(self.root.value) | {"seed": seed}
        config.pop("estimators", None)
        data = config["data"] | {"file": moved(self.root.file.parent / config["data"]["file"])}
        columns = {role: self.usage.columns[role] for role in "xy" if role in self.usage.columns}
        columns = {} if self.rivals else columns  # each rival has its own
        config["data"] = {"file": "", **columns, **data}
        for node in _code(self.root):
            *path, last = node.keys
            name, file = node.value.rpartition(":")[2], statement.code_file(node)
            reduce(getitem, path, config)[last] = f"{moved(file or Path())}:{name}"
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
    config = root.table(TOP, "data", *["model"] * bool(names))
    with root["seed"].blamed():
        require_count("seed", config.get("seed", 0), least=0)
    table, problem, studies = statement.read_data(root), None, {}
    rivals: dict[str, Problem] = {}
    if "choose" in config:
        method = root["choose"].table(CHOOSE, "rivals").get("method", "auto")
        with root["choose"]["method"].blamed():
            create_estimator(PluginCall(method, {}))
        rivals, usage = statement.read_rivals(root, table)
    if names:
        problem, usage = statement.read_problem(root, table)
        studies = {name: _arguments(root, name, problem) for name in names}
    return StudyFile(root, problem, usage, studies, rivals)


def _code(root: TomlValue) -> list[TomlValue]:
    """Each value that is a function in a file."""
    rivals = [node for _, node in root["choose"]["rivals"].items()]
    inner = [one for node in (root, *rivals) for one in (node["model"], node["noise"]["f"])]
    return [
        node for node in rivals + inner if isinstance(node.value, str) and statement.code_file(node)
    ]


def _arguments(root: TomlValue, name: str, problem: Problem) -> dict[str, Any]:
    node, schema = root[name], STUDIES[name]
    arguments = {key: RUN[name].__kwdefaults__.get(key) for key in schema} | node.table(schema)
    with node["draws"].blamed():
        require_draws(arguments["draws"], problem)
    with node["level"].blamed():
        require_level(arguments["level"])
    if name == "coverage":
        with node["repeats"].blamed():
            require_count("repeats", arguments["repeats"], most=MAX_REPEATS)
        truth = node["truth"]
        with (node if truth.value is None else truth).blamed():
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
    own = root[study]["estimators"]
    return root["estimators"] if own.value is None else own


def _entrant(node: TomlValue) -> tuple[str, Any]:
    chosen = statement.plugin_call(node, omit="label")
    label = node["label"].of(str) or label_for(chosen.name, chosen.options)
    try:
        with node.blamed():
            statement.check_options("estimator", node, chosen)
            return label, create_estimator(chosen)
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
