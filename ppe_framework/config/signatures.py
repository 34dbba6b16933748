"""A plugin's options, read from its source, since importing it might import its backend."""

import ast
import importlib.util
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any


def options_in_source(target: str) -> list[str] | None:
    """Each option of a "module:name" as "key" or "key=default"; None if the source doesn't tell."""
    with suppress(
        AttributeError, ImportError, LookupError, RecursionError, SyntaxError, ValueError
    ):
        module, _, name = target.partition(":")
        found = _options(module, name)
        return [
            key if value is None else f"{key}={ast.unparse(value)}" for key, value in found.items()
        ]
    return None


def _options(module: str, name: str) -> dict[str, ast.expr | None]:
    top, *parts = module.split(".")
    spec: Any = importlib.util.find_spec(top)
    for part in parts:  # find_spec itself would import the parents
        spec = PathFinder.find_spec(f"{spec.name}.{part}", spec.submodule_search_locations)
    for node in reversed(ast.parse(spec.loader.get_source(spec.name) or "").body):
        match node:
            case ast.FunctionDef() if node.name == name:
                return _arguments(node.args)
            case ast.ClassDef() if node.name == name:
                return _fields(module, node)
            case ast.ImportFrom(origin, aliases, level):
                for alias in aliases:
                    if (alias.asname or alias.name) == name:
                        relative = "." * level + (origin or "")
                        absolute = importlib.util.resolve_name(relative, spec.parent)
                        return _options(absolute, alias.name)
    raise LookupError(name)


def _fields(module: str, cls: ast.ClassDef) -> dict[str, ast.expr | None]:
    fields: dict[str, ast.expr | None] = {}
    for base in reversed(cls.bases):
        if isinstance(base, ast.Name) and base.id not in ("object", "ABC", "Protocol"):
            fields |= _options(module, base.id)
    for node in cls.body:
        match node:
            case ast.FunctionDef("__init__", arguments):
                return dict(list(_arguments(arguments).items())[1:])
            case ast.AnnAssign(ast.Name(key), hint, value) if cls.decorator_list:
                if key != "_" and "ClassVar" not in ast.unparse(hint):
                    fields[key] = value
    return fields


def _arguments(arguments: ast.arguments) -> dict[str, ast.expr | None]:
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    keys = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
    return dict(zip(keys, defaults + arguments.kw_defaults, strict=True))
