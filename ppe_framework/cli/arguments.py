"""The values of `ppe fit`'s options, from their text."""

import math
import os
import re
import tempfile
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.base.files import as_path
from ppe_framework.base.options import option_defaults
from ppe_framework.config.calls import Choice, Column, read_choice
from ppe_framework.tables import Table


def by_name(flag: str, texts: list[str] | None, read: Callable[[str], Any]) -> dict[str, Any]:
    """Each "name=value" of a repeated option."""
    values = {}
    for text in texts or ():
        name, sign, value = (part.strip() for part in text.partition("="))
        try:
            if not (name and sign and value) or "(" in name:
                raise InputError("it must have the form NAME=VALUE.")
            if name in values:
                raise InputError(f"{name} is given twice.")
            values[name] = read(value)
        except InputError as error:
            raise InputError(f"{flag} {text[:80]!r}: {error}") from error
    return values


def number(text: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        hint = "Write decimals as 0.5, and repeat the option for each name."
        raise InputError(f"{text!r} is not a number. {hint}") from None


def limits(text: str) -> tuple[float | None, float | None]:
    if text.count(":") != 1:
        raise InputError("a bound is LOW:HIGH, with either left empty if it is open, as in k=0:")
    low, high = (number(end) if end.strip() else None for end in text.split(":"))
    return low, high


def setting(text: str) -> Any:
    """A value as in a study file, where text needs no quotes."""
    words = {"true": True, "false": False, "none": None}
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return float(text) if re.fullmatch(r"-?\.\d+", text) else words.get(text.lower(), text)


def uncertainty(flag: str, text: str, table: Table) -> float | Column:
    """A number for all rows, or a column."""
    try:
        value = float(text)
    except ValueError:
        if re.fullmatch(r"\d*,\d+", text) and text not in table.names:
            raise InputError(f"{flag} {text}: write decimals with a point, as in 0.5.") from None
        return Column(text)
    if not 0 < value < math.inf:
        raise InputError(f"{flag} is {text}, but an uncertainty must be positive.")
    return value


def refuse_if_column(
    flag: str, text: str | None, table: Table, used: Collection[str | None]
) -> None:
    """A whole number could also be the place of a column of numbers that has no other role."""
    for number, name in enumerate(table.names, start=1):
        if (text or "").strip() == str(number) and name not in used and table.holds_numbers(name):
            raise InputError(
                f"{flag} {text} could be a value or the column {name!r}. Write {number}.0 for the "
                f"value, or '#{number}' for the column."
            )


def noises(
    noise: str | None, sigma: str | None, x_sigma: str | None, table: Table
) -> tuple[Choice | None, Choice | None]:
    """The noise of y and of x."""
    of_y, of_x = read_choice("noise", noise or "gaussian"), None
    inner = of_y
    while "noise" in _option_names(inner):  # it is built on another, by default a Gaussian
        inner = inner.options.setdefault("noise", Choice("gaussian", {}))
    if sigma is not None:
        if "sigma" in inner.options or "sigma" not in _option_names(inner):
            raise InputError(f"--noise {noise} sets the uncertainties itself. Leave out --sigma.")
        inner.options["sigma"] = uncertainty("--sigma", sigma, table)
    if x_sigma is not None:
        if of_y == Choice("gaussian", {}):
            raise InputError("The scatter can't be split between x and y. Give --sigma too.")
        options = {"sigma": uncertainty("--x-sigma", x_sigma, table)}
        of_x = Choice("gaussian", options | {"rescale": of_y.options.get("rescale", False)})
    return of_y, of_x


def _option_names(noise: Choice) -> Collection[str]:
    return option_defaults(registry.installed().find("noise", noise.name).load())


def require_writable(outputs: Mapping[str, Path | None], data: str) -> None:
    """Refuse, before the fit, an output that would be lost or would replace the data."""
    seen = {} if data == "-" else {"the data file": as_path(data)}
    for flag, path in ((flag, as_path(given)) for flag, given in outputs.items() if given):
        for role, other in seen.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise InputError(f"{flag} {path} is also {role}. Choose another name.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"{flag} {path} is not a file that can be written. Choose another.")
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise InputError(f"{flag} {path} can't be written: {error.strerror}.") from error
        seen[f"the file for {flag}"] = path
