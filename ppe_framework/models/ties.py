"""Parameters that are formulas in others, from the user's `tied`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from ppe_framework.base.errors import Entry, InputError, Message, suggestion, unknown_key
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import place
from ppe_framework.data.layout import Layout
from ppe_framework.models.formula_program import Postfix

ELEMENT = re.compile(r"`[^`]*`|([^\W\d]\w*)\s*\[\s*(\d+(?:\s*,\s*\d+)*)\s*\]")
PROBES = np.array([0.0, 1.0, -7.3e5, -2.9, 0.37, 4.1, 1.9e6])  # to tell if a tie is a straight line


@dataclass(frozen=True)
class Tie:
    """The formula `text`, each of whose names `reads` one element. Beyond `limits` it is NaN."""

    text: str
    reads: Mapping[str, str]
    limits: tuple[float, float] = (-np.inf, np.inf)

    @cached_property
    def _program(self) -> Postfix:
        return _parsed(self.text, tuple(self.reads))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self.reads, self.limits)

    @np.errstate(all="ignore")
    def __call__(self, known: Mapping[str, Any]) -> Any:
        value = self._program.run({name: known[one] for name, one in self.reads.items()})
        value, (low, high) = np.float64(value) if type(value) is float else value, self.limits
        if low > -np.inf:
            value = np.where(value < low, np.nan, value)[()]
        return np.where(value > high, np.nan, value)[()] if high < np.inf else value


def read_ties(tied: Mapping[str, Any], layout: Layout) -> dict[str, Tie]:
    """By element, each after those that it reads. A vector's tie leaves out the elements that are
    fixed, that have a tie of their own, or that it reads.
    """
    ties: dict[str, Tie] = {}
    for key in sorted(tied, key=lambda key: key not in layout.shapes):
        shape = layout.shapes.get(key, ())
        for at in np.ndindex(shape):
            try:
                tie = _tie(tied[key], layout, shape, at)
            except InputError as error:
                raise InputError(Message(Entry("tied", key), ", but ", *error.parts)) from None
            element = place(key, at)
            if not (shape and (element in layout.fixed or element in tie.reads.values())):
                ties[element] = tie
    read = {name for tie in ties.values() for name in tie.reads.values()}
    for key in tied.keys() - {*layout.shapes, *layout.elements, *read}:
        raise unknown_key("tied", key, [*layout.shapes, *layout.elements], "not in the model")
    try:
        order = [*TopologicalSorter({n: t.reads.values() for n, t in ties.items()}).static_order()]
    except CycleError as error:
        raise InputError(
            f"The ties form a cycle: {' needs '.join(error.args[1][::-1])}. Leave one of them free."
        ) from None
    return {name: ties[name] for name in order if name in ties}


def _tie(text: Any, layout: Layout, shape: tuple[int, ...], at: tuple[int, ...]) -> Tie:
    """For the element `at` of an argument. A vector of that `shape` is read there too."""
    if not isinstance(text, str):
        raise InputError(f"{text!r} is not a formula as text. To hold it at a number, use fixed=.")
    program, reads = _parsed(text, tuple(layout.shapes)), {}
    for name in (*program.data, *program.parameters):
        own = layout.shapes.get(name, ())
        if name == "x" and name not in layout.shapes:
            raise InputError("a tie can't read x. Write that into the model.")
        if "[" in name and name not in layout.elements:
            raise InputError(f"the model has no {name}. {suggestion(name, layout.elements)}")
        if own and own != shape and np.prod(own) > 1:
            raise InputError(f"{name} is a vector. Name one, as in {layout.members[name][0]}.")
        reads[name] = place(name, at if own == shape else (0,) * len(own))
    return Tie(text, reads)


def _parsed(text: str, known: tuple[str, ...]) -> Postfix:
    def quoted(match: re.Match[str]) -> str:
        return f"`{place(match[1], tuple(match[2].split(',')))}`" if match[1] else match[0]

    return Postfix(ELEMENT.sub(quoted, text), known)


@np.errstate(all="ignore")
def with_limits(
    layout: Layout, limits: Mapping[str, tuple[float, float]]
) -> tuple[Layout, dict[str, tuple[float, float]]]:
    """Keep tied elements within their `limits`. One that is a straight line in a single free
    parameter hands them on to that. Any other has no value beyond them, which acts as a bound.
    """
    ties, limits = dict(layout.tied), dict(limits)
    for name in [name for name in ties if np.isfinite(limits.get(name, np.inf)).any()]:
        own = layout.only(name)
        values = own.unpack(np.tile(PROBES, (len(own.names), 1)))[name] + 0 * PROBES
        slope = values[1] - values[0]
        is_straight = np.allclose(values, values[0] + slope * PROBES, 1e-7, 0)
        if len(own.names) == 1 and slope and is_straight:
            low, high = np.sort((np.array(limits[name]) - values[0]) / slope) + 0.0
            before = limits.get(own.names[0], (low, high))
            limits[own.names[0]] = max(low, before[0]), min(high, before[1])
        else:
            ties[name] = replace(ties[name], limits=limits[name])
    return Layout(layout.shapes, layout.fixed, ties), limits


def untied(layout: Layout, ends: Array) -> tuple[Layout, Array]:
    """With the tied elements free between their limits, unless they follow from what is known."""
    plain = Layout(layout.shapes, layout.fixed)
    limits = dict(zip(layout.names, ends.T, strict=True))
    known = layout.values(np.where(ends[0] == ends[1], ends[0], np.nan))
    for name, tie in layout.tied.items():
        limits[name] = tie.limits if np.isnan(known[name]) else (known[name],) * 2
    return plain, np.array([limits[name] for name in plain.names]).T
