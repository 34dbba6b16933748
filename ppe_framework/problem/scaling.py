"""What a model does to units, from how its output follows a change in the scale of its inputs.

Plain numbers in some units give the physical answer if converting them all to the SI would leave
the model's equation true. That is a linear condition on its derivatives, which are taken at a few
arbitrary points. A parameter that has no unit may make up for anything.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.arrays import place, scratch
from ppe_framework.graph.nodes import Node, in_order, make_inputs, shape_of
from ppe_framework.graph.tracing import trace
from ppe_framework.models.response import double_precision

OUTPUT = "y "  # no parameter or column is called so
STEP = 1e-4
POINTS = 2  # beside the user's own
DEGREE = math.pi / 180
CONVERTERS = {"radians": DEGREE, "deg2rad": DEGREE, "degrees": 1 / DEGREE, "rad2deg": 1 / DEGREE}

Function = Callable[[Mapping[str, Any]], Any]


class Slope(NamedTuple):
    """The output's derivative along some change, and about the norm of its error."""

    values: Array
    error: float


class Point(NamedTuple):
    """The slopes for a change of scale, and for a shift, of y and of each column and element."""

    scaled: dict[str, Slope]
    shifted: dict[str, Slope]

    @classmethod
    def pooled(cls, points: Sequence["Point"]) -> "Point":
        """All as one, so that the same changes of scale must do for each."""
        parts = {name: [point.scaled[name] for point in points] for name in points[0].scaled}
        scaled = {
            name: Slope(np.hstack([one.values for one in own]), sum(one.error for one in own))
            for name, own in parts.items()
        }
        return cls(scaled, {})

    def absorbs(self, change: list[tuple[float, Slope]], free: list[Slope]) -> bool:
        """Whether the sum of the `change`, each times its weight, is a combination of `free`."""
        target = sum(weight * slope.values for weight, slope in change)
        error = sum(abs(weight) * slope.error for weight, slope in change)
        if free := [one for one in free if np.linalg.norm(one.values) > one.error]:
            sizes = np.array([np.linalg.norm(one.values) for one in free])
            columns = np.array([one.values for one in free]).T / sizes
            shares = np.linalg.lstsq(columns, target, rcond=1e-10)[0]
            target = target - columns @ shares
            error += abs(shares / sizes) @ [one.error for one in free]
        return bool(np.linalg.norm(target) <= 10 * error)


@dataclass(frozen=True)
class Scaling:
    """`function` takes the `columns` of x and the `parameters` by name. Those here are the user's.

    `source` is the Python function behind it, if any, which is read where it can't be traced.
    """

    function: Function
    columns: Mapping[str, Array]
    parameters: Mapping[str, Array]
    source: Any = None

    @cached_property
    def drawn(self) -> list[Point]:
        """At values near 1, which suit any model that has no constant with a unit."""
        rng = np.random.default_rng(0)
        drawn = [
            {name: rng.uniform(0.6, 1.4, one.shape) for name, one in self.parameters.items()}
            | {name: _like(one, rng) for name, one in self.columns.items()}
            for _ in range(POINTS)
        ]
        return [point for values in drawn if (point := self._point(values))]

    @cached_property
    def points(self) -> list[Point]:
        """All those at which the model could be run, the user's own included."""
        moved = {name: np.where(one == 0, 0.7, one) for name, one in self.parameters.items()}
        own = self._point({**self.columns, **moved})
        return self.drawn + ([own] if own else [])

    def reads(self, name: str) -> bool:
        return name in self.parameters or name in self.points[0].scaled

    def allows(self, logs: Mapping[str, float], strictly: bool = False) -> bool:
        """Whether the equation holds when each of `logs` is multiplied by its exponential.

        All else may change to make up for that, or `strictly` by a fixed factor, as a unit does.
        """
        if not any(logs.values()):
            return True
        logs = self._by_element(logs)
        return all(
            point.absorbs(
                [(log, point.scaled[name]) for name, log in logs.items()],
                [slope for name, slope in point.scaled.items() if name not in logs],
            )
            for point in self.points
            + ([Point.pooled(self.drawn)] if strictly and self.drawn else [])
        )

    def allows_shift(self, shifts: Mapping[str, float], free: Collection[str]) -> bool:
        """Whether a change in those that are `free` can make up for adding `shifts` to others."""
        shifts, others = self._by_element(shifts), self._by_element(dict.fromkeys(free, 0))
        return all(
            point.absorbs(
                [(shift, point.shifted[name]) for name, shift in shifts.items()],
                [point.shifted[name] for name in others if name not in shifts],
            )
            for point in (self.points if shifts else ())
        )

    def _by_element(self, values: Mapping[str, float]) -> dict[str, float]:
        whole = {
            place(name, index): values[name]
            for name, one in self.parameters.items()
            if name in values
            for index in np.ndindex(one.shape)
        }
        return whole | {name: one for name, one in values.items() if name not in self.parameters}

    def converts(self, name: str, size: float) -> bool:
        """Whether the model itself takes the value from a unit of this `size`, as `x/100` does."""
        wanted = 1 / size if name == OUTPUT else size
        sizes = wanted * math.pi ** np.array([0, -1, 1, -1, 1]) * [1, 1, 1, 0.5, 2]  # or 180, 360
        return not math.isclose(size, 1) and any(
            bool({name, name.partition("[")[0]} & names)
            and np.isclose(factor, sizes, 1e-3, 0).any()
            for kind, factor, names in self._constants
            if kind == "factor"
        )

    def shifts(self, name: str) -> bool:
        """Whether it adds a constant to that very value, which then says where its zero is."""
        return any(kind == "term" and name in names for kind, _, names in self._constants)

    @cached_property
    def _constants(self) -> list[tuple[str, float, set[str]]]:
        """Each "factor" or "term" that the model has, its value, and the names that it acts on."""
        given = {**self.columns, **self.parameters}
        inputs = make_inputs([one.shape for one in given.values()])
        try:
            with np.errstate(all="ignore"):
                output = trace(lambda *v: self.function(dict(zip(given, v, strict=True))), inputs)
        except Exception:  # the user's model, which can't be traced
            return [(kind, value, {*given, OUTPUT}) for kind, value in _in_code(self.source)]
        found = []
        for node in in_order([output]):
            for kind, value in _in_node(node):
                pairs = list(zip(given, inputs, strict=True))
                if kind == "factor":
                    names = {OUTPUT, *(name for name, one in pairs if one.inputs & node.inputs)}
                else:
                    names = {name for name, one in pairs if any(one is o for o in node.operands)}
                found.append((kind, value, names | ({OUTPUT} if node is output else set())))
        return found

    def _point(self, values: Mapping[str, Array]) -> Point | None:
        def run(changed: Mapping[str, Array]) -> Array:
            output = np.ravel(self.function(scratch({**values, **changed})))
            return np.append(output.real, output.imag if output.dtype.kind == "c" else [])

        def slope(name: str, change: Any) -> Array:
            """Central differences with two steps."""
            steps = STEP * np.array([1, -1, 2, -2])
            a, b, c, d = (run({name: values[name] + step * change}) for step in steps)
            return np.array([(a - b) / 2, (c - d) / 4]) / STEP

        parts: dict[str, tuple[str, Any]] = {name: (name, 1) for name in self.columns}
        for name, one in self.parameters.items():
            for index, unit in zip(np.ndindex(one.shape), np.eye(one.size), strict=True):
                parts[place(name, index)] = name, unit.reshape(one.shape)
        with suppress(Exception), double_precision(), np.errstate(all="ignore"):  # the user's model
            centre = run({})
            scaled, shifted = (
                {OUTPUT: -np.array([centre] * 2)},
                {OUTPUT: -np.ones((2, len(centre)))},
            )
            for key, (name, part) in parts.items():
                scaled[key] = slope(name, values[name] * part)
                if name in self.columns:
                    size = np.abs(values[name]).mean() or 1
                    shifted[key] = slope(name, size) / size
                else:
                    shifted[key] = scaled[key] / np.sum(values[name] * part)
            rows = np.isfinite([*scaled.values(), *shifted.values()]).all(axis=(0, 1))
            rounding = 1e-11 * np.linalg.norm(centre[rows])

            def judged(pair: Array) -> Slope:
                fine, coarse = pair[:, rows]
                error = np.linalg.norm(fine - coarse) + 1e-9 * np.linalg.norm(fine) + rounding
                return Slope(fine, float(error))

            if np.isfinite(rounding) and rows.any():
                return Point(*({k: judged(v) for k, v in one.items()} for one in (scaled, shifted)))
        return None


def _like(column: Array, rng: np.random.Generator) -> Array:
    """Numbers near 1 that rank as `column` does, since times must rise."""
    distinct, ranks = np.unique(column, return_inverse=True)
    return np.sort(rng.uniform(0.1, 1.5, len(distinct)))[ranks].reshape(column.shape)


def _in_node(node: Node) -> Iterator[tuple[str, float]]:
    name = getattr(getattr(node.operation, "function", None), "__name__", "")
    if name in CONVERTERS:
        yield "factor", CONVERTERS[name]
    for side, operand in enumerate(node.operands):
        if type(operand) is not Node and not shape_of(operand) and (value := abs(operand)):
            if name in ("multiply", "divide"):
                yield "factor", 1 / value if name == "divide" and side else value
            elif name in ("add", "subtract"):
                yield "term", value


def _in_code(function: Any) -> Iterator[tuple[str, float]]:
    """The same from the names and numbers in a function, without knowing what they act on."""
    if code := getattr(function, "__code__", None):
        yield from (("factor", CONVERTERS[name]) for name in code.co_names if name in CONVERTERS)
        for value in (abs(one) for one in code.co_consts if isinstance(one, int | float) and one):
            yield from [("factor", value), ("factor", 1 / value)]
            if 273 <= value <= 273.2:
                yield "term", value
