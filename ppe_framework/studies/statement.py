"""The problem in a study file: its data, model, noise, priors, starts and bounds."""

import re
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ppe_framework.base import registry
from ppe_framework.base.errors import Entry, InputError, explain, suggestion
from ppe_framework.config.calls import Column, PluginCall, read_call, read_distribution, read_family
from ppe_framework.config.equations import with_doses
from ppe_framework.config.likelihoods import LikelihoodRecipe, read_kind
from ppe_framework.config.problem_files import read_problem_file
from ppe_framework.config.recipe import Recipe, populations
from ppe_framework.config.rivals import build_rivals
from ppe_framework.config.selection import Usage
from ppe_framework.problem.statement import Problem
from ppe_framework.studies.schema import TomlValue
from ppe_framework.tables import Table, load_table

READING: dict[str, tuple[type, ...]] = dict.fromkeys(("header", "table", "totals"), (int,))
READING |= dict.fromkeys(("decimal", "delimiter", "sheet", "encoding"), (str,))
DATA = {"file": (str,), "x": (str, int, list), "y": (str, int, list), "drop_missing": (bool,)}
DATA |= {"by": (str, int), "where": (str,), "doses": (str,)}
SELECTING = ("x", "y", "by", "where", "drop_missing")  # the keys of `data` that any recipe takes
OF_SAMPLES: dict[str, Any] = {"upper": (str, int), "censored": (str,), "within": (list,)}
DATA |= OF_SAMPLES
PROBLEM: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("from", "default_prior"), (str,)),
    **dict.fromkeys(("model", "noise", "x_noise", "prior"), (str, dict)),
    **dict.fromkeys(("start", "bounds", "fixed", "tied", "units"), (dict,)),
    **dict.fromkeys(("local", "random"), (list,)),
}
# The options of a noise whose text is the name of a column.
BY_ROW = ("sigma", "mean", "groups", "trials", "times", "below", "above", "offset", "gain", "floor")
FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")


def _data(root: TomlValue, own: TomlValue) -> TomlValue:
    """The `data` of `own`, with those keys of the top's that it lacks."""
    merged = root["data"].table(DATA | READING) | own["data"].table(DATA | READING)
    return replace(own["data"].otherwise(root["data"]), value=merged)


def _table(node: TomlValue) -> Table:
    data = node.table(DATA | READING, "file")
    for role in ("x", "y"):
        if isinstance(data.get(role), list):
            for element in node[role].elements():
                element.of(str, int)
    with node["file"].blamed():
        options = {key: data[key] for key in READING if key in data}
        return load_table(node.file.parent / data["file"], **options)


def read_problem(root: TomlValue, own: TomlValue) -> tuple[Problem, Usage]:
    """`own` is the top of the file, or one of its many problems."""
    if own["problem"].value is not None:
        return _from_problem_file(own)
    for key in ("data", "model"):
        if key not in root.value | own.value:
            raise own.fault(f"the key {key!r} is missing.")
    table, recipe = _table(_data(root, own)), _recipe(root, own)
    with _blaming(own, own["model"].otherwise(root["model"])):
        selection = recipe.select(table)
        return recipe.problem(selection), selection.usage


def problem_file(own: TomlValue) -> TomlValue:
    """The name of the file that states the whole problem, whose value is None if there is none."""
    return own["problem"]["file"] if isinstance(own["problem"].value, dict) else own["problem"]


def _from_problem_file(own: TomlValue) -> tuple[Problem, Usage]:
    node, file = own["problem"], problem_file(own)
    for key in own.value.keys() & {"data", *PROBLEM}:
        raise own[key].fault("the file in `problem` states the whole problem, so leave this out.")
    if file.of(str) is None:
        raise node.fault("the key 'file' is missing.")
    options = {key: one.value for key, one in node.items()} if file.keys != node.keys else {}
    with node.blamed():
        return read_problem_file(own.file.parent / options.pop("file", file.value), options)


def read_rivals(root: TomlValue) -> tuple[dict[str, Problem], Usage]:
    """Each is a model's text, or a table with any of the keys that state the problem."""
    table = _table(root["data"])
    listed, recipes = root["choose"]["rivals"], {}
    for label, node in listed.items():
        if isinstance(node.of(str, dict), str):
            recipes[label] = _recipe(root, root, node)
        else:
            node.table(PROBLEM, *["model"] * (root["model"].value is None))
            recipes[label] = _recipe(root, node)
    if len(recipes) < 2:
        raise listed.fault('give two or more, as in: line = "a + b*x"')
    with _blaming(root, listed):
        return build_rivals(recipes, table)


def _recipe(root: TomlValue, own: TomlValue, model: TomlValue | None = None) -> Recipe:
    """From the keys of `own`, and those of `root` where it has none."""

    def node(key: str) -> TomlValue:
        return own[key].otherwise(root[key])

    def merged(key: str, read: Callable[[TomlValue], Any]) -> Any:
        shared, added = read(root[key]), read(own[key])
        are_tables = isinstance(shared, dict) and isinstance(added, dict)
        return shared | added if are_tables else read(node(key))

    data, kind = _data(root, own), node("from").value
    sample = {key: data.value[key] for key in OF_SAMPLES if key in data.value}
    for key in () if kind else sample:
        raise data[key].fault('this needs from = "distribution", or "events".')
    if "within" in sample:
        sample["within"] = _limits(data["within"], str)
    with node("from").blamed():
        read = read_kind(kind)
    stated = _model(model or node("model"), read)
    if "doses" in data.value:
        with data["doses"].blamed():
            stated = with_doses(stated, load_table(root.file.parent / data["doses"].value))
    return (partial(LikelihoodRecipe, kind=kind, **sample) if kind else Recipe)(
        model=stated,
        **{key: data.value[key] for key in SELECTING if key in data.value},
        noise=_noise(node("noise")),
        x_noise=_noise(node("x_noise")),
        start=merged("start", numbers),
        fixed=merged("fixed", numbers),
        tied=merged("tied", lambda n: {name: one.of(str) for name, one in _by_parameter(n)}),
        bounds=merged("bounds", lambda n: {name: _limits(one) for name, one in _by_parameter(n)}),
        prior=merged("prior", _priors),
        units=merged("units", lambda n: {name: one.of(str) for name, one in _by_parameter(n)}),
        default_prior=node("default_prior").value or "jeffreys",
        local=[one.of(str) for one in node("local").elements()],
        random=populations(one.of(str) for one in node("random").elements()),
    )


@contextmanager
def _blaming(root: TomlValue, model: TomlValue) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        named = (root[part.argument][part.key] for part in error.parts if isinstance(part, Entry))
        raise next(named, root).fault(str(error)) from error
    except Exception as error:  # the user's model, which a problem tries at its start
        raise model.fault(f"it failed at the start. {explain(error)}") from error


def code_file(node: TomlValue) -> Path | None:
    """The file in "file.py:name", if the value is such text."""
    match = FUNCTION.fullmatch(str(node.value))
    return node.file.parent / match["file"] if match else None


def numbers(table: TomlValue) -> dict[str, Any]:
    return {name: node.of(float, list) for name, node in _by_parameter(table)}


def plugin_call(node: TomlValue, omit: str = "") -> PluginCall:
    """From a plugin's name, or a table of its name and options."""
    if isinstance(node.of(str, dict), str):
        return PluginCall(node.value, {})
    if node["name"].of(str) is None:
        raise node.fault("the key 'name' is missing. For the names, run: ppe list")
    options = {key: value for key, value in node.value.items() if key not in ("name", omit)}
    return PluginCall(node["name"].value, options)


def check_options(kind: str, node: TomlValue, chosen: PluginCall) -> None:
    """Refuse an unknown plugin or option at its own line."""
    with (node["name"] if chosen.options else node).blamed():
        known = registry.declared_options(kind, chosen.name)
    for key in chosen.options.keys() - known.keys():
        raise node[key].fault(f"{chosen.name} has no such option. {suggestion(key, known)}")


def _by_parameter(table: TomlValue) -> Iterator[tuple[str, TomlValue]]:
    for name, node in table.items():
        is_table = isinstance(node.value, dict)  # TOML splits noise.sigma and A.sd
        if is_table and ("sd" in node.value or (name == "noise" and "name" not in node.value)):
            yield from ((f"{name}.{key}", inner) for key, inner in node.items())
        else:
            yield name, node


def _limits(node: TomlValue, other: type = list) -> Any:
    if len(node.of(list)) != 2:
        raise node.fault("it must be [low, high], with -inf or inf for an open side.")
    return tuple(end.of(float, other) for end in node.elements())


def _create(kind: str, node: TomlValue) -> Any:
    chosen = plugin_call(node)
    check_options(kind, node, chosen)
    return registry.create(kind, chosen.name, **chosen.options)


def _priors(node: TomlValue) -> Any:
    """One joint distribution as text, or a table of them by parameter."""
    if isinstance(node.value, str):
        return _prior(node)
    return {name: _prior(inner) for name, inner in _by_parameter(node)}


def _prior(node: TomlValue) -> Any:
    with node.blamed():
        is_text = isinstance(node.of(str, dict), str)
        return read_distribution(node.value) if is_text else _create("prior", node)


def _noise(node: TomlValue) -> PluginCall | None:
    if node.value is None:
        return None
    with node.blamed():
        if isinstance(node.value, str):
            return read_call("noise", node.value)
        chosen = plugin_call(replace(node, value={"name": "gaussian"} | node.value))
        check_options("noise", node, chosen)
    for key, value in chosen.options.items():
        if isinstance(value, dict) and "column" in value:
            chosen.options[key] = Column(node[key].table({"column": (str, int)})["column"])
        elif value == "none":  # TOML has no None
            chosen.options[key] = None
        elif isinstance(value, str) and key in BY_ROW:
            chosen.options[key] = Column(value)
        elif key in ("dists", "noise", "first", "second"):
            chosen.options[key] = (_prior if key == "dists" else _noise)(node[key])
        elif isinstance(value, str) and key == "f":
            with node[key].blamed():
                chosen.options[key] = _from_file(node[key]) or read_family(value)
    return chosen


def _model(node: TomlValue, read: Callable[[str], Any]) -> Any:
    with node.blamed():
        if isinstance(node.value, dict):
            return _create("model", node)
        if (function := _from_file(node)) is not None:
            return function
        if node.value.endswith(".py"):
            raise InputError(f"name the function too, as in '{node.value}:model'.")
        return read(node.value)


def _from_file(node: TomlValue) -> Any:
    """The function that "file.py:name" stands for, or None for other text."""
    if not (file := code_file(node)):
        return None
    name = node.value.rpartition(":")[2]
    if not file.is_file():
        raise InputError(f"there is no file {file}.")
    sys.path.append(str(file.resolve().parent))  # it may import the files beside it
    try:
        # Under a name that is no module's, so that its code travels to the workers.
        names = runpy.run_path(str(file), run_name="<study>")
    except (Exception, SystemExit) as error:  # the user's file
        raise InputError(f"{file} failed to load. {explain(error)}") from error
    if name not in names:
        functions = [key for key, value in names.items() if callable(value)]
        raise InputError(f"{file} has no function {name!r}. {suggestion(name, functions)}")
    return names[name]
