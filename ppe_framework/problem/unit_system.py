"""Units for the parameters that agree with the data's, and with what the model does to them."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed
from ppe_framework.data.quantities import Unit
from ppe_framework.problem.scaling import OUTPUT, Scaling

POWERS = (-1, 1, -2, 2, -3, 3, -4, 4, -0.5, 0.5)  # of a unit that are tried; others are refused
PLAIN = "If the numbers are right for the model as they are, pass them without their unit."


@dataclass
class UnitSystem:
    """`data` has the units of x's columns and of `OUTPUT`, and `stated` those that the user gave to
    parameters. Of the data, only the `quantities` are surely meant to be judged by theirs.
    """

    trial: Callable[[], Scaling]
    data: dict[str, Unit]
    stated: dict[str, Unit]
    quantities: Collection[str]
    radian: Unit

    def __post_init__(self) -> None:
        self.steps, self.others = (
            [one.step for one in units.values() if not one.step.is_logarithmic]
            for units in (self.data, self.stated)
        )

    @cached_property
    def scaling(self) -> Scaling:
        return self.trial()

    def units_for(self, given: Mapping[str, Unit]) -> dict[str, Unit]:
        """One for each parameter whose start, bounds or fixed value are `given` in a unit."""
        for name, unit in self.stated.items():
            is_bound = self.quantities and unit.dimensions and self._product(unit, self.steps)
            if is_bound and not any(map(unit.is_like, own := self._agreeing(name, unit))):
                raise InputError(
                    f"units gives {name} in {unit}, but with these data the model takes it in "
                    f"{str(own[0]) or 'no unit'}. Convert the data too, as in "
                    "units={'x': ..., 'y': ...}, or pass them as plain numbers."
                )
        choices = {name: self._agreeing(name, unit) for name, unit in given.items()}
        units = {name: own[0] for name, own in choices.items()}
        are_plain = all(map(self._is_plain, [*self.data.values(), *self.stated.values()]))
        has_ratio = any(not unit.dimensions and unit.size != 1 for unit in given.values())
        if are_plain and all(map(self._is_plain, units.values())) and not has_ratio:
            return units
        if not self.scaling.points:
            self._require_no_doubt(given, choices)
            return units
        units |= self._in_kelvins(self._judged(units))
        self._require_no_zero({name: self.data[name] for name in self.quantities} | units)
        for name, unit in given.items():
            if not unit.dimensions and self.scaling.converts(name, unit.size):
                units[name] = unit
        known = self._judged(self.data | self.stated | units)
        self._require_si(self._judged(units))
        if self.scaling.allows(self._logs(known), strictly=True):
            return units
        has_no_ratio = all(one.dimensions or one.size == 1 for one in known.values())
        if has_no_ratio and not self._has_right_dimensions(known):
            self._require_one_choice(given, choices)
            return units  # its constants are in the data's units
        return self._reconciled(known, units, given)

    def _reconciled(
        self, known: dict[str, Unit], units: dict[str, Unit], given: Mapping[str, Unit]
    ) -> dict[str, Unit]:
        """Settle the parameters one by one, in the first unit that keeps the equation true."""
        settled = {name: one for name, one in known.items() if name not in units}
        if not self.scaling.allows(self._logs(settled)):
            meant = {*self.quantities, *self.stated}
            settled = {name: one for name, one in settled.items() if name in meant}
            self._require(settled)
        for name in (name for name in units if name in known):
            variants = list(self._variants(units[name], [*known.values(), given[name]]))
            for strictly, unit in product((True, False), variants):
                if self.scaling.allows(self._logs(settled | {name: unit}), strictly):
                    settled[name] = units[name] = unit
                    break
            else:
                self._require(settled | {name: units[name]})
        return units

    def _is_plain(self, unit: Unit) -> bool:
        """Whether it needs no look at the model: one system has it, and its zero is a true one."""
        is_known = math.isclose(unit.size, 1) or bool(self._product(unit, self.steps))
        return is_known and not unit.has_offset and unit.step.is_like(self._coherent(unit.step))

    def _in_kelvins(self, units: Mapping[str, Unit]) -> dict[str, Unit]:
        """Temperatures that are compared neither with each other, nor with data or a constant."""
        kelvin = self.radian.read("K")
        shifts = self._shifts(units)
        unknown = [name for name in (*self.scaling.columns, OUTPUT) if name not in self.data]
        has_offset = any(one.has_offset for one in self.data.values())
        if has_offset or not kelvin or self.scaling.allows_shift(shifts, unknown):
            return {}
        coherent = self._coherent(kelvin)
        return dict.fromkeys(shifts, kelvin if kelvin.is_like(coherent) else coherent)

    def _shifts(self, units: Mapping[str, Unit]) -> dict[str, float]:
        return {
            name: unit.zero / unit.size
            for name, unit in self._judged(units).items()
            if unit.has_offset and not self.scaling.shifts(name)
        }

    def _variants(self, unit: Unit, others: Sequence[Unit]) -> Iterator[Unit]:
        yield unit
        for other in others:
            if not (coherent := self._coherent(other)).is_like(other.step):
                ratio = other.step.times(coherent, -1)
                yield from (unit.step.times(ratio, power) for power in POWERS)

    def _require(self, units: Mapping[str, Unit]) -> None:
        if self.scaling.allows(logs := self._logs(units)):
            return
        odd = [name for name, log in logs.items() if log]
        alone = [name for name in odd if self.scaling.allows(logs | {name: 0})]
        names = alone[:1] or odd
        wanted = {name.strip(): str(self._coherent(units[name])) for name in names}
        found = listed([f"{name.strip()} is in {units[name]}" for name in names])
        raise InputError(
            f"{found}, but the model gets plain numbers, and needs "
            f"{listed([text or 'a pure number' for text in wanted.values()])} there. To convert, "
            f"pass units={wanted}. {PLAIN}"
        )

    def _require_no_zero(self, units: Mapping[str, Unit]) -> None:
        """Degrees Celsius will do where parameters can make up for the place of their zero."""
        shifts = self._shifts(units)
        free = [*self.scaling.parameters]
        if shifts.keys() <= {*free} or self.scaling.allows_shift(shifts, free):
            return
        for name in (one for one in shifts if not self.scaling.allows_shift({one: 1}, free)):
            raise InputError(
                f"{name.strip()} is in {units[name]}, but what the model does with it depends "
                f"on where zero is. To convert, pass units={{{name.strip()!r}: 'K'}}. {PLAIN}"
            )

    def _require_si(self, units: Mapping[str, Unit]) -> None:
        """A parameter's unit may rest on a constant in the model, as an energy's does on R."""
        data = self._judged(self.data)
        for name, unit in units.items():
            is_foreign = unit.dimensions and not self._product(unit, self.steps)
            if not is_foreign or math.isclose(unit.size, 1):
                continue
            with_it = data | {name: unit}
            if self._has_right_dimensions(data) and not self._has_right_dimensions(with_it):
                raise InputError(
                    f"{name} is in {unit}, but the unit that the model takes it in depends on a "
                    f"constant there. State that unit, as in units={{{name!r}: {str(unit)!r}}}."
                )

    def _require_no_doubt(self, given: Mapping[str, Unit], choices: Mapping[str, Any]) -> None:
        self._require_one_choice(given, choices)
        for name in self.quantities:
            unit = self.data[name]
            if unit.has_offset or not (unit.dimensions or unit.zero or unit.size == 1):
                raise InputError(
                    f"{name.strip()} is in {unit}, and the model fails when it is tried to see "
                    "what it does with that. Pass plain numbers, in the unit that it takes."
                )

    def _require_one_choice(self, given: Mapping[str, Unit], choices: Mapping[str, Any]) -> None:
        for name, own in choices.items():
            if len(own) > 1:
                raise InputError(
                    f"{name} is in {given[name]}, and the model may take it in {own[0]} or in "
                    f"{own[1]}. Give it in the one that suits its place in the model."
                )

    def _judged(self, units: Mapping[str, Unit]) -> dict[str, Unit]:
        """Those that the model reads. No factor converts a logarithm, so it says nothing here."""
        reads = self.scaling.reads
        return {name: one for name, one in units.items() if reads(name) and not one.is_logarithmic}

    def _has_right_dimensions(self, units: Mapping[str, Unit]) -> bool:
        bases = {base for one in units.values() for base in one.dimensions}
        powers = ({n: one.dimensions.get(base, 0) for n, one in units.items()} for base in bases)
        return all(map(self.scaling.allows, powers))

    def _logs(self, units: Mapping[str, Unit]) -> dict[str, float]:
        """Of the factors that would put each in one coherent system, unless the model has them."""
        sizes = {name: one.size / self._coherent(one).size for name, one in units.items()}
        return {
            name: 0 if self.scaling.converts(name, size) else round(math.log(size), 11)
            for name, size in sizes.items()
        }

    def _coherent(self, unit: Unit) -> Unit:
        basis = [one for one in (*self.steps, *self.others) if one.dimensions]
        return self._product(unit, [self.radian, *basis]) or unit.step

    def _agreeing(self, name: str, unit: Unit) -> list[Unit]:
        """The unit that stands for `unit`. With x in mm and y in m, only the model knows which."""
        alike = [one for one in self.data.values() if one.roots == unit.roots]
        for other in (one for one in alike if one.dimensions or one.zero):
            if other.is_logarithmic != unit.is_logarithmic and unit.dimensions:
                raise InputError(
                    f"{name} is in {unit} and the data in {other}, and the model may take it in "
                    f"either. State which, as in units={{{name!r}: {str(unit)!r}}}."
                )
            is_clear = unit.has_offset or "Δ" in str(unit) or str(unit) in map(str, alike)
            if other.has_offset and not is_clear:
                raise InputError(
                    f"{name} is in {unit} and the data in {other}. Give it in theirs if it is a "
                    "temperature, or as a difference, such as delta_degC."
                )
        if unit.zero:
            same = [one for one in alike if one.is_logarithmic == unit.is_logarithmic]
            if own := next((one for one in same if one.is_like(unit)), same[0] if same else None):
                return [own]
            self.others += [unit.step] * unit.has_offset
            return [unit]
        slopes = [top.times(bottom, -1) for top in self.steps for bottom in self.steps]
        if any(unit.is_like(other) for other in (*self.steps, *slopes)):
            return [unit]
        pure = [self.radian] + [one for one in self.others if not one.dimensions]
        rest = [one for one in self.others if one.dimensions]
        found = [self._product(unit, [*self.steps[::way], *pure, *rest]) for way in (1, -1)]
        if not (found[0] and found[1]):
            self.others.append(unit)
            return [unit]
        if any(unit.is_like(other) for other in found if other):
            return [unit]
        return [found[0]] if found[0].is_like(found[1]) else [found[0], found[1]]

    def _product(self, unit: Unit, basis: Sequence[Unit]) -> Unit | None:
        """The product of powers of the earliest of `basis` with the dimensions of `unit`."""
        roots = [one.roots for one in (unit, *basis)]
        names = sorted({name for root in roots for name in root})
        whole = self.radian.times(self.radian, -1)
        if not roots[0].keys() <= {name for root in roots[1:] for name in root}:
            return None
        if not roots[0]:
            return whole
        wanted, *rows = np.array([[root.get(name, 0) for name in names] for root in roots], float)
        kept: list[int] = []
        for i in range(len(rows)):
            if np.linalg.matrix_rank([rows[j] for j in (*kept, i)]) > len(kept):
                kept.append(i)
        matrix = np.array([rows[i] for i in kept]).T
        powers = np.linalg.lstsq(matrix, wanted)[0].round(9)
        for i, power in zip(kept, powers.tolist(), strict=True):
            whole = whole.times(basis[i], power) if power else whole
        return whole if np.allclose(matrix @ powers, wanted) else None
