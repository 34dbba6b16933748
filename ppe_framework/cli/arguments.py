"""The values of `ppe fit`'s options, from their text."""

import glob
import math
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

from ppe_framework.base import registry
from ppe_framework.base.errors import CheckWarning, InputError
from ppe_framework.base.silence import silenced
from ppe_framework.config.calls import Column, PluginCall, read_call, read_distribution
from ppe_framework.results.sides import two_sided_level

_NAMED = re.compile(
    r"\s*(?P<name>[^=<>!()\s]+(?: [^=<>!()\s]+)*)\s*"
    r"(?:\((?P<unit>[^=]*)\)\s*)?=(?!=)\s*(?P<formula>.+)"
)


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


def table_and_output(texts: list[str] | None) -> tuple[int | None, Path | None]:
    """--table is the number of a table in the data file, or the file to write a table to."""
    numbers = [text for text in texts or () if re.fullmatch(r"\s*[-+]?[0-9]+\s*", text)]
    paths = [Path(text) for text in texts or () if text not in numbers]
    if len(paths) > 1:
        raise InputError("--table writes one file. Give it once.")
    return int(numbers[-1]) if numbers else None, paths[0] if paths else None


def setting(text: str) -> Any:
    """A value as in a study file, where text needs no quotes."""
    words = {"true": True, "false": False, "none": None}
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return float(text) if re.fullmatch(r"-?\.\d+", text) else words.get(text.lower(), text)


def uncertainty(flag: str, text: str) -> float | Column:
    """A number for all rows, or a column."""
    try:
        value = float(text)
    except ValueError:
        if re.fullmatch(r"\d*,\d+", text):
            raise InputError(f"{flag} {text}: write decimals with a point, as in 0.5.") from None
        return Column(text)
    if not 0 < value < math.inf:
        raise InputError(f"{flag} is {text}, but an uncertainty must be positive.")
    return value


def noises(
    noise: str | None, sigma: str | None, x_sigma: str | None
) -> tuple[PluginCall | None, PluginCall | None]:
    """The noise of y and of x."""
    if sigma is not None and (noise or "").strip().startswith("gaussian_process"):
        noise = f"gaussian + {noise}"  # the error bars add to it
    of_y, of_x = read_call("noise", noise or "gaussian"), None
    inner = of_y
    # A noise that is built on another has a Gaussian inside by default.
    while "noise" in registry.declared_options("noise", inner.name):
        inner = inner.options.setdefault("noise", PluginCall("gaussian", {}))
    while inner.name == "sum" and "first" in inner.options:
        inner = inner.options["first"]
    if sigma is not None:
        takes_sigma = "sigma" in registry.declared_options("noise", inner.name)
        if "sigma" in inner.options or not takes_sigma:
            raise InputError(f"--noise {noise} sets the uncertainties itself. Leave out --sigma.")
        inner.options["sigma"] = uncertainty("--sigma", sigma)
    if x_sigma is not None:
        if of_y == PluginCall("gaussian", {}):
            raise InputError("The scatter can't be split between x and y. Give --sigma too.")
        options = {"sigma": uncertainty("--x-sigma", x_sigma)}
        of_x = PluginCall("gaussian", options | {"rescale": of_y.options.get("rescale", False)})
    return of_y if noise or sigma else None, of_x


def files(texts: list[str]) -> list[str]:
    """A folder stands for its files. Windows' shells leave a pattern such as *.csv to us."""
    found = []
    for text in texts:
        matches = []
        if os.path.isdir(text):
            matches = [*filter(os.path.isfile, glob.glob(os.path.join(glob.escape(text), "*")))]
        elif glob.has_magic(text) and not os.path.exists(text):
            matches = glob.glob(os.path.expanduser(text))
        found += sorted(matches) or [text]
    return list(dict.fromkeys(found))


def method(name: str, texts: list[str] | None = None, **backends: str | None) -> dict[str, Any]:
    """The keywords that name it, with any `solver` and `search`."""
    if "(" in name:
        raise InputError("--estimator takes a name. Give its options as --option KEY=VALUE.")
    options = by_name("--option", texts, setting)
    for kind in registry.BACKENDS:
        keys = [key for key in options if key.startswith(f"{kind}.")]
        inner = {key.partition(".")[2]: options.pop(key) for key in keys}
        if given := backends.get(kind) or options.get(kind):
            options[kind] = {"name": given, **inner} if inner else given
        elif inner:
            raise InputError(f"--option {keys[0]} needs --{kind}, to say whose.")
    return {"method": registry.estimator(name, **options)}


def scale(flag: str, text: str | None) -> str | None:
    if text and text.lower() not in ("linear", "log"):
        raise InputError(f"{flag} is {text!r}, but must be linear or log.")
    return text and text.lower()


class Derivations(NamedTuple):
    """What to compute from a result: the x of `readings`, and `formulas` with their `units`.

    The formulas may use the readings' names and the `inputs`. All intervals have this `level` and
    `side`.
    """

    formulas: dict[str, str]
    units: dict[str, str]
    readings: dict[str, list[float]]
    inputs: dict[str, Any]
    level: float
    side: str

    @classmethod
    def read(
        cls,
        derive: list[str] | None,
        invert: list[str] | None,
        inputs: list[str] | None,
        level: float,
        side: str,
    ) -> Self:
        two_sided_level(level, side)
        wanted = cls({}, {}, {}, by_name("--input", inputs, _input), level, side)
        for text in invert or ():
            name, _, values = (part.strip() for part in text.rpartition("="))
            if name and name in (*wanted.readings, *wanted.inputs):
                raise InputError(f"--invert {text}: {name} is given twice.")
            wanted.readings[name or f"x at {values}"] = _readings(values)
        for text in derive or ():
            named = _NAMED.fullmatch(text)
            name = named["name"] if named else text.strip()
            if name in (*wanted.formulas, *wanted.readings):
                raise InputError(f"--derive {name!r} is given twice.")
            wanted.formulas[name] = named["formula"] if named else text
            if named and named["unit"]:
                wanted.units[name] = named["unit"]
        return wanted

    @property
    def interval(self) -> tuple[float, str]:
        return self.level, self.side

    def __bool__(self) -> bool:
        return bool(self.formulas or self.readings)

    def of(self, result: Any, groups: Sequence[str] = (), only: str | None = None) -> Any:
        """Its `Predictions`, or `only` one. A reading is inverted on each of `groups`' curves."""
        named = {name: one for name, one in self.formulas.items() if only in (None, name)}
        inputs: dict[str, Any] = {}
        units = {k: v for k, v in self.units.items() if k in named}
        used = set(re.findall(r"\w+", " ".join(named.values())))
        curves = {f"[{label}]": {"group": label} for label in groups} or {"": {}}
        with silenced(category=CheckWarning):  # `derive` gives them again, with the names
            for (name, y), (suffix, curve) in product(self.readings.items(), curves.items()):
                if only in (None, name) or name in used:
                    reading = y if len(y) > 1 else y[0]
                    x = result.invert(reading, None, self.level, side=self.side, **curve)
                    named |= {name + suffix: x} if only in (None, name) else {}
                    inputs |= {name: x} if name in used and not groups else {}
        return result.derive(
            named, self.level, side=self.side, units=units, inputs=inputs | self.inputs
        )


def _input(text: str) -> Any:
    """A distribution, or an exact number."""
    return read_distribution(text) if "(" in text else number(text)


def _readings(text: str) -> list[float]:
    """Repeats are parted by spaces, since a comma could be a decimal mark."""
    if re.search(r"\d,\d", text) and "." not in text:
        raise InputError(f'--invert {text}: write decimals as 0.5, and repeats as "0.5 0.6".')
    return [number(part) for part in text.replace(",", " ").split() or [text]]
