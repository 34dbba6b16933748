"""Build a plugin from options, the same way for Python, the command line and config files."""

import dataclasses
import inspect
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal

from ppe_framework.base.errors import InputError, suggestion


def option_defaults(target: Callable[..., Any]) -> dict[str, Any]:
    """Each option of a plugin with its default, `inspect.Parameter.empty` where it has none."""
    parameters = inspect.signature(target).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


def build(name: str, target: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """Call `target(**options)` once every option's name and type are known to be right."""
    defaults, hints = _declared(target)
    for key, value in options.items():
        if key not in defaults:
            raise InputError(f"{name} has no option {key!r}. {suggestion(key, defaults)}")
        if not _fits(value, hints.get(key, Any)):
            raise InputError(f"{name}: {key} is {value!r}, but must be {_describe(hints[key])}.")
    for key, default in defaults.items():
        if default is inspect.Parameter.empty and key not in options:
            raise InputError(f"{name} needs the option {key!r}.")
    made = target(**options)
    if dataclasses.is_dataclass(made) and hasattr(made, "__dict__"):
        # A study's label names them, even at their defaults.
        object.__setattr__(made, "_given_options", tuple(options))
    return made


def require_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not _fits(value, int) or value < least or (most is not None and value > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{name} is {value!r}, but must be a whole number {limits}.")


@lru_cache(maxsize=64)
def _declared(target: Callable[..., Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each option's default, and its type."""
    try:
        return option_defaults(target), typing.get_type_hints(target)
    except NameError:  # a plugin may annotate with names that it imports for type checkers only
        return option_defaults(target), {}


def _fits(value: Any, hint: Any) -> bool:
    """Judge the plain types. Anything richer is the plugin's to check."""
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, member) for member in typing.get_args(hint))
    if origin is Literal:
        return value in typing.get_args(hint)
    if hint in (int, float):
        kind = numbers.Integral if hint is int else numbers.Real
        return isinstance(value, kind) and not isinstance(value, bool)
    return isinstance(value, hint) if hint in (str, bool, type(None)) else True


def _describe(hint: Any) -> str:
    if members := typing.get_args(hint):
        word = repr if typing.get_origin(hint) is Literal else _describe
        return " or ".join(word(member) for member in members)
    words = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
    return words.get(hint, "None")


def given_options(plugin: Any) -> dict[str, Any]:
    """The arguments that a dataclass was made from."""
    return {one.name: getattr(plugin, one.name) for one in dataclasses.fields(plugin) if one.init}
