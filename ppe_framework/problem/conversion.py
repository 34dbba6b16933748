"""Quantities as plain numbers, which is all that a model ever gets.

x and y keep their units. All else is converted to units that agree with theirs, so that a model
whose dimensions are right needs no factors.
"""

import re
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.options import given_options
from ppe_framework.data.arrays import as_table, is_frame
from ppe_framework.data.layout import Layout
from ppe_framework.data.quantities import Unit, are_in_use
from ppe_framework.data.units import has_units, in_unit, unit_of, units_in, without_quantities
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.problem.captions import Captions
from ppe_framework.problem.parameters import start_by_name
from ppe_framework.problem.scaling import OUTPUT, scaling_of
from ppe_framework.problem.unit_system import UnitSystem

# The power of the data's unit that a noise's argument has, unless its `unit_powers` has another.
POWERS: dict[str, float | None] = {"cov": 2, "covs": 2} | dict.fromkeys(
    ("fraction", "gain", "power", "phi", "trials", "theta", "shape", "df"), 0
)
LAGS = ("length", "period")  # which have the unit of the times
DEGREES = re.compile(r"((°|º|deg\w*)[ _.]*)?(C|F|celsius|fahrenheit)|℃|℉", re.IGNORECASE)


class Stated(NamedTuple):
    """The arguments of `Problem` that may hold quantities."""

    x: Any
    y: Any
    noise: Any
    x_noise: Any
    start: Any
    bounds: Any
    fixed: Any


def in_plain_numbers(
    model: Any, stated: Stated, prior: Any, units: Any, titles: Any
) -> tuple[Stated, Captions]:
    captions = Captions.of(model, stated.x, stated.y, units, titles)
    own, implied = captions.units, captions.implied_by(model)
    captions = replace(captions, units={**implied, **own})
    _require_unit_of_x(model, stated.x, captions)
    if not are_in_use():
        return stated, captions
    _require_plain_distributions(prior, "prior")
    x, y = plain_x(stated.x, captions), _plain_y(stated.y, captions)
    settings = list(stated[4:])
    if like := next(units_in([*stated[:2], *settings]), None):
        settings[0] = start_by_name(model, stated.start, stated.fixed or {})
        named = {name: text for name, text in own.items() if text != implied.get(name)}
        system = _system(model, stated._replace(start=settings[0]), x, captions, named, like)
        found = _parameters_units(system, settings, prior, captions)
        captions = replace(captions, units={**captions.units, **found})
        labels = ("The start", "A bound", "The fixed value")
        settings = [
            _values(one, captions, stated.noise, label)
            for one, label in zip(settings, labels, strict=True)
        ]
    noise = plain_noise(stated.noise, _shared_unit(captions), "noise", captions=captions)
    x_noise = plain_noise(stated.x_noise, captions.of_column("x").unit, "x_noise")
    return Stated(x, y, noise, x_noise, *settings), captions


def require_plain_additions(layout: Layout, stated: Mapping[str, Any]) -> None:
    """A tie is arithmetic on plain numbers, so the unit of a name that it adds can't be found."""
    settings = [stated[what] for what in ("start", "bounds", "fixed")]
    for name in (name for name in layout.added if name not in (stated["units"] or ())):
        if has_units([one.get(name) for one in settings if isinstance(one, Mapping)]):
            raise InputError(
                f"{name} is given as a quantity, but a tie does not tell its unit. State the one "
                f"that agrees with the rest of the tie, as in units={{{name!r}: ...}}."
            )


def plain_x(x: Any, captions: Captions) -> Any:
    """`x` in the data's units."""
    x = as_table(x)
    if (isinstance(x, Mapping) or is_frame(x)) and has_units(x):
        parts = {k: in_unit(v, captions.of_column(str(k)).unit, f"x[{k!r}]") for k, v in x.items()}
        return type(x)(parts) if is_frame(x) else parts
    units = [caption.unit for caption in captions.x.values()]
    if isinstance(x, tuple) and units == [""] and any(one.dimensions for one in units_in(x)):
        raise InputError("x is a tuple of quantities. Make it a dict, so that each keeps its unit.")
    return in_unit(x, units[0] if len(units) == 1 else "", "x")


def plain_noise(
    noise: Any, unit: str, name: str, power: float | None = 1, captions: Captions | None = None
) -> Any:
    """A noise model, or a standard deviation, for data in `unit`.

    With `captions`, any length or period is put in the unit of the times.
    """
    if not is_dataclass(noise) or isinstance(noise, type):
        _require_plain_distributions(noise, name)
        if power is None and has_units(noise):
            raise InputError(f"The unit of {name} depends on what is estimated. Give it none.")
        return in_unit(noise, unit, name, power)
    given, plain = given_options(noise), {}
    for key, value in given.items():
        if key in ("times", "groups"):  # they only count the lag, or label the values
            plain[key] = in_unit(value, unit_of(value), key)
        elif captions and key in LAGS and has_units(value):
            plain[key] = in_unit(value, _unit_of_times(noise, captions), key, 1)
        else:
            plain[key] = plain_noise(value, unit, key, _power(noise, key), captions)
    return replace(noise, **plain) if any(plain[k] is not given[k] for k in given) else noise


def _unit_of_times(noise: Any, captions: Captions) -> str:
    """That of the noise's `times`, or else of x."""
    every = (getattr(one, "times", None) for one in getattr(noise, "models", [noise]))
    units = [unit_of(times) for times in every if times is not None]
    return " or ".join(dict.fromkeys(units or [one.unit for one in captions.x.values()]))


def _power(noise: Any, argument: str) -> float | None:
    while not hasattr(noise, argument) and hasattr(noise, "noise"):
        noise = noise.noise
    return getattr(noise, "unit_powers", {}).get(argument, POWERS.get(argument, 1))


def _shared_unit(captions: Captions) -> str:
    """y's. Where its columns differ, this text is no unit, so a quantity for all is refused."""
    return " or ".join(dict.fromkeys(one.unit or "none" for one in captions.y)).removeprefix("none")


def _plain_y(y: Any, captions: Captions) -> Any:
    if is_frame(y) and has_units(y):
        units = {key: captions.of_output(index).unit for index, key in enumerate(y)}
        return type(y)({key: in_unit(y[key], unit, f"y[{key!r}]") for key, unit in units.items()})
    return in_unit(y, _shared_unit(captions), "y")


def _require_unit_of_x(model: Any, x: Any, captions: Captions) -> None:
    """A law may need kelvins. Of units that are only text, degrees are known to be wrong."""
    wanted = getattr(model, "dimensions", {}).get("x")
    caption = next(iter(captions.x.values())) if len(captions.x) == 1 else captions.of_column("x")
    if not (wanted and caption.unit):
        return
    like = next(units_in(x), None)
    own, other = (like and like.read(text) for text in (caption.unit, wanted))
    is_other = own and other and not (own.is_like(other) and own.zero == other.zero)
    if is_other or (wanted == "K" and DEGREES.fullmatch(caption.unit)):
        remedy = f"pass units={{'x': {wanted!r}}}" if like else "add 273.15 to degrees Celsius"
        raise InputError(
            f"x is in {caption.unit}, but the model needs {wanted}. To convert, {remedy}."
        )


def _require_plain_distributions(given: Any, name: str) -> None:
    """SciPy would drop the units of a distribution's arguments."""
    parts = given.values() if isinstance(given, Mapping) else given
    for one in parts if isinstance(given, Mapping | list | tuple) else [given]:
        if hasattr(one, "kwds") and has_units([one.args, one.kwds]):
            raise InputError(
                f"{name} has a distribution of quantities, whose units SciPy ignores. Give it "
                "plain numbers, and state their unit in units=."
            )


def _system(
    model: Any, stated: Stated, x: Any, captions: Captions, named: Mapping[str, str], like: Unit
) -> UnitSystem:
    is_table = isinstance(stated.x, Mapping) or is_frame(stated.x)
    parts = {str(key): part for key, part in stated.x.items()} if is_table else {"x": stated.x}
    texts = {key: one.unit for key, one in captions.x.items()} | {OUTPUT: _shared_unit(captions)}
    quantities = [key for key, part in (parts | {OUTPUT: stated.y}).items() if has_units(part)]
    if isinstance(stated.x, tuple):
        quantities = [key for key in quantities if key != "x"]
    data = {k: one for k, t in texts.items() if (t or k in quantities) and (one := like.read(t))}
    own = {n: one for n, t in named.items() if not n.startswith(PREFIX) and (one := like.read(t))}
    own = {name: one for name, one in own.items() if name.partition("[")[0] in model.parameters}
    starts = without_quantities([stated.start, stated.fixed or {}], lambda numbers, _: numbers)
    trial = partial(scaling_of, model, x, [key for key in data if key != OUTPUT], *starts)
    radian = like.read("rad")
    assert radian is not None
    return UnitSystem(trial, data, own, [key for key in quantities if key in data], radian)


def _parameters_units(
    system: UnitSystem, settings: list[Any], prior: Any, captions: Captions
) -> dict[str, str]:
    """One for each parameter that has none yet, but has a quantity among its `settings`."""
    values: dict[str, list[Any]] = {}
    for setting in (one for one in settings if isinstance(one, Mapping)):
        for name, value in setting.items():
            if not (name.startswith(PREFIX) or {name, name.partition("[")[0]} & {*captions.units}):
                values.setdefault(name, []).extend(value if type(value) is tuple else [value])
    firsts = {name: unit for name, own in values.items() if (unit := next(units_in(own), None))}
    given = {name: system.radian.read(str(unit)) or unit for name, unit in firsts.items()}
    for name in [name for name in given if not re.fullmatch(r"[^[]*(\[[\d, ]+\])?", name)]:
        stem = name.partition("[")[0]  # of one group's value
        given.setdefault(stem, given.pop(name))
        values.setdefault(stem, []).extend(values[name])
    units = system.units_for(given)
    for name, unit in units.items():
        has_prior = name in prior if isinstance(prior, Mapping) else prior is not None
        is_same = unit.is_like(given[name]) and unit.zero == given[name].zero
        if not is_same and (has_prior or any(map(_is_bare, values[name]))):
            raise InputError(
                f"{name} is given in {given[name]}, but is fitted in {unit} to agree with the "
                f"data, so it is unclear which its prior or plain numbers are in. Put them in "
                f"{unit}, and pass units={{{name!r}: {str(unit)!r}}}."
            )
    return {name: str(unit) for name, unit in units.items()}


def _values(setting: Any, captions: Captions, noise: Any, label: str) -> Any:
    """Starts, bounds or fixed values, in their parameters' units."""
    if not isinstance(setting, Mapping):
        return setting
    values = {}
    for name, value in setting.items():
        if not str(name).startswith(PREFIX):
            values[name] = _value(value, captions.unit(str(name)), f"{label} of {name}")
            continue
        argument = name.removeprefix(PREFIX).partition("[")[0]
        is_factor = getattr(getattr(noise, "noise", noise), "rescale", False)
        power = 0 if is_factor and argument == "sigma" else _power(noise, argument)
        unit = _unit_of_times(noise, captions) if argument in LAGS else _shared_unit(captions)
        values[name] = plain_noise(value, unit, argument, power)
    return values


def _value(value: Any, text: str, label: str) -> Any:
    """In degrees Celsius or in dBm, a parameter may be a level or a difference."""
    own = next(units_in(value), None)
    if not (own and (wanted := own.read(text)) and wanted.zero):
        return in_unit(value, text, label)
    if "Δ" in str(own) or own.dimensions != wanted.dimensions:
        return in_unit(value, text, label, power=1)
    if wanted.has_offset and not own.has_offset:
        raise InputError(
            f"{label} is in {own}, and is needed in {text}. Give it in that if it is a "
            "temperature, or as a difference, such as delta_degC."
        )
    return in_unit(value, text, label)


def _is_bare(value: Any) -> bool:
    """Whether it is a plain number that depends on its unit, as 0 and infinity do not."""
    if isinstance(value, list | Mapping):
        return any(map(_is_bare, value.values() if isinstance(value, Mapping) else value))
    if value is None or has_units(value):
        return False
    return bool(np.any(np.isfinite(value) & (np.asarray(value) != 0)))
