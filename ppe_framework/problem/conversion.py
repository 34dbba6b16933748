"""Pint quantities as plain numbers, which is all that a model ever gets.

x and y keep their units. All else is converted to units that agree with theirs, so that a model
whose dimensions are right needs no factors.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.data.units import (
    in_unit,
    is_quantity,
    one_of,
    quantities_in,
    step,
    unit_of,
    without_quantities,
)
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.problem.captions import Captions
from ppe_framework.problem.parameters import start_by_name

# The power of the data's unit that a noise's argument has. Any other has that unit itself.
POWERS = {"cov": 2, "covs": 2, "fraction": 0, "gain": 0, "power": 0, "phi": 0}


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
    if "pint" not in sys.modules:
        return stated, captions
    of_y, settings = captions.of_output().unit, list(stated[4:])
    if (like := next(quantities_in([*stated[:2], *settings]), None)) is not None:
        settings[0] = start_by_name(model, stated.start, stated.fixed or {})
        doubted = [
            n for n in own if n.split("[")[0] in model.parameters and own[n] != implied.get(n)
        ]
        system = System(captions, like, doubted * any(True for _ in quantities_in(stated[:2])))
        captions = replace(captions, units=system.units_for(settings, prior))
        labels = ("The start", "A bound", "The fixed value")
        settings = [_values(one, captions, n) for one, n in zip(settings, labels, strict=True)]
    x, y = plain_x(stated.x, captions), in_unit(stated.y, of_y, "y")
    x_noise = plain_noise(stated.x_noise, captions.of_column("x").unit, "x_noise")
    return Stated(x, y, plain_noise(stated.noise, of_y, "noise"), x_noise, *settings), captions


def plain_x(x: Any, captions: Captions) -> Any:
    """`x` in the data's units."""
    if isinstance(x, Mapping) and next(quantities_in(x), None) is not None:
        return {k: in_unit(v, captions.of_column(str(k)).unit, f"x[{k!r}]") for k, v in x.items()}
    units = [caption.unit for caption in captions.x.values()]
    return in_unit(x, units[0] if len(units) == 1 else "", "x")


def plain_noise(noise: Any, unit: str, name: str) -> Any:
    """A noise model, or a standard deviation, for data in `unit`."""
    if not is_dataclass(noise) or isinstance(noise, type):
        return in_unit(noise, unit, name, POWERS.get(name, 1))
    given = {one.name: getattr(noise, one.name) for one in fields(noise) if one.init}
    plain = {
        key: without_quantities(value, lambda times: times.magnitude)
        if key == "times"  # they only count the lag
        else plain_noise(value, unit, key)
        for key, value in given.items()
    }
    return replace(noise, **plain) if any(plain[k] is not given[k] for k in given) else noise


class System:
    """Units that agree with the data's, and with each other.

    It is a mistake if the stated unit of a `doubted` name does not, as the data are quantities.
    """

    def __init__(self, captions: Captions, like: Any, doubted: Sequence[str]) -> None:
        self.stated, self.like, self.doubted = captions.units, like, doubted
        texts = dict.fromkeys(one.unit for one in (*captions.x.values(), *captions.y) if one.unit)
        self.data = [one for text in texts if (one := one_of(text, like)) is not None]
        self.steps = [step(one) for one in self.data]
        self.others = [one_of("radian", like)]

    def units_for(self, settings: Sequence[Any], prior: Any) -> dict[str, str]:
        """The stated units, and one for each parameter that has a quantity among its `settings`."""
        units, given = dict(self.stated), dict[str, list[Any]]()
        for name, text in self.stated.items():
            if name.startswith(PREFIX) or (one := one_of(text, self.like)) is None:
                continue
            if not _root(one) or _product(one, self.steps) is None:
                self.others.insert(0, step(one))
            elif name in self.doubted and not _is_same(own := self._agreeing(name, one), one):
                raise InputError(
                    f"units gives {name} in {text}, but with these data the model takes it in "
                    f"{unit_of(own) or 'no unit'}. Convert the data too, as in "
                    "units={'x': ..., 'y': ...}, or pass them as plain numbers."
                )
        for setting in (one for one in settings if isinstance(one, Mapping)):
            for name, value in setting.items():
                given.setdefault(name, []).extend(value if type(value) is tuple else [value])
        for name, values in given.items():
            first = next(quantities_in(values), None)
            if first is None or name.startswith(PREFIX) or {name, name.split("[")[0]} & {*units}:
                continue
            one = type(first)(1.0, first.units)
            units[name] = unit_of(own := self._agreeing(name, one))
            has_prior = name in prior if isinstance(prior, Mapping) else prior is not None
            if not _is_same(own, one) and (has_prior or any(map(_is_bare, values))):
                raise InputError(
                    f"{name} is given in {unit_of(one)}, but is fitted in {units[name]} to agree "
                    f"with the data, so it is unclear which its prior or plain numbers are in. "
                    f"Put them in {units[name]}, and pass units={{{name!r}: {units[name]!r}}}."
                )
        return units

    def _agreeing(self, name: str, one: Any) -> Any:
        """1 of the unit that stands for that of `one`."""
        slopes = [top / bottom for top in self.steps for bottom in self.steps]
        if any(_is_same(one, other) for other in (*self.data, *slopes)):
            return one
        alike = [other for other in self.data if _root(other) == _root(one)]
        if any(map(_has_offset, alike)) and not _has_offset(one) and "Δ" not in unit_of(one):
            raise InputError(
                f"{name} is in {unit_of(one)} and the data in {unit_of(alike[0])}. Give it in "
                "theirs if it is a temperature, or as a difference, such as delta_degC."
            )
        if _has_offset(one) and alike:
            return alike[0]
        found = [_product(one, [*self.steps[::way], *self.others]) for way in (1, -1)]
        if found[0] is None:
            self.others.append(step(one))
            return one
        if any(_is_same(step(one), other) for other in found):
            return one
        if not _is_same(*found):  # with x in mm and y in m, only the model knows which it takes
            raise InputError(
                f"{name} is in {unit_of(one)}, and the model may take it in {unit_of(found[0])} or "
                f"in {unit_of(found[1])}. Give it in the one that suits its place in the model."
            )
        return found[0]


def _values(setting: Any, captions: Captions, label: str) -> Any:
    """Starts, bounds or fixed values, in their parameters' units."""
    if not isinstance(setting, Mapping):
        return setting
    return {
        name: plain_noise(value, captions.of_output().unit, _noise_argument(name))
        if str(name).startswith(PREFIX)
        else in_unit(value, captions.unit(str(name)), f"{label} of {name}")
        for name, value in setting.items()
    }


def _noise_argument(name: str) -> str:
    return name.removeprefix(PREFIX).partition("[")[0]


def _product(one: Any, basis: Sequence[Any]) -> Any:
    """The product of powers of the earliest of `basis` that has the dimensions of `one`, if any."""
    roots = [_root(quantity) for quantity in (one, *basis)]
    names = sorted({name for root in roots for name in root})
    if not roots[0].keys() <= {name for root in roots[1:] for name in root}:
        return None
    wanted, *rows = np.array([[root.get(name, 0) for name in names] for root in roots])
    kept: list[int] = []
    for i in range(len(rows)):
        if np.linalg.matrix_rank([rows[j] for j in (*kept, i)]) > len(kept):
            kept.append(i)
    matrix = np.array([rows[i] for i in kept]).T
    powers = np.linalg.lstsq(matrix, wanted)[0].round(9)
    product = type(one)(1.0, "")
    for i, power in zip(kept, powers.tolist(), strict=True):
        product = product * basis[i] ** (int(power) if power.is_integer() else power)
    return product if np.allclose(matrix @ powers, wanted) else None


def _root(quantity: Any) -> dict[str, float]:
    return dict(quantity.to_root_units().unit_items())


def _has_offset(one: Any) -> bool:
    return bool(type(one)(0, one.units).to_root_units().magnitude)


def _is_same(one: Any, other: Any) -> bool:
    first, second = (quantity.to_root_units().magnitude for quantity in (one, other))
    return _root(one) == _root(other) and bool(np.isclose(first, second, 1e-12, 0))


def _is_bare(value: Any) -> bool:
    """Whether it is a plain number that depends on its unit, as 0 and infinity do not."""
    if value is None or is_quantity(value):
        return False
    if isinstance(value, list):
        return any(map(_is_bare, value))
    return bool(np.any(np.isfinite(value) & (np.asarray(value) != 0)))
