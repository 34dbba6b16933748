"""What a model does to units, from how its output follows a change in the scale of its inputs.

Plain numbers in some units give the physical answer if converting them all to the SI would leave
the model's equation true. That is a linear condition on its derivatives, which are taken at a few
arbitrary points. A parameter that has no unit may make up for anything.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import Columns, in_memory, place, scratch
from ppe_framework.data.each import mapped
from ppe_framework.graph.nodes import Node, in_order, make_inputs, shape_of
from ppe_framework.graph.tracing import trace
from ppe_framework.models.combination import fitted_to
from ppe_framework.models.response import double_precision

OUTPUT = "y "  # no parameter or column is called so
STEP = 1e-4  # relative, for differences: rounding against curvature
POINTS = 2  # beside the user's own: each costs four calls for every name, and one could mislead
DEGREE = math.pi / 180
CONVERTERS = {"radians": DEGREE, "deg2rad": DEGREE, "degrees": 1 / DEGREE, "rad2deg": 1 / DEGREE}

ROWS = 40  # of x that are tried: more than a model has parameters, and few enough to be quick
MOST_ELEMENTS = 100  # of a parameter. More are the starts of many sets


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


def _absorbs(slopes: Mapping[str, Slope], change: Mapping[str, float], free: list[str]) -> bool:
    """Whether the sum of the slopes in `change`, with its weights, is a combination of `free`."""
    target = sum(weight * slopes[name].values for name, weight in change.items())
    error = sum(abs(weight) * slopes[name].error for name, weight in change.items())
    if real := [one for n in free if np.linalg.norm((one := slopes[n]).values) > one.error]:
        sizes = np.array([np.linalg.norm(one.values) for one in real])
        columns = np.array([one.values for one in real]).T / sizes
        shares = np.linalg.lstsq(columns, target, rcond=1e-10)[0]
        target = target - columns @ shares
        error += abs(shares / sizes) @ [one.error for one in real]
    return bool(np.linalg.norm(target) <= 10 * error)


@dataclass(frozen=True)
class Scaling:
    """`function` takes the `columns` of x and the `parameters` by name. Those here are the user's.

    `source` is the Python function behind it, if any, which is read where it can't be traced.
    """

    function: Callable[[Mapping[str, Any]], Any]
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
        pooled = [Point.pooled(self.drawn)] if strictly and self.drawn else []
        free = [name for name in self.points[0].scaled if name not in logs] if self.points else []
        return all(_absorbs(point.scaled, logs, free) for point in self.points + pooled)

    def allows_shift(self, shifts: Mapping[str, float], free: Collection[str]) -> bool:
        """Whether a change in those that are `free` can make up for adding `shifts` to others."""
        shifts, others = self._by_element(shifts), self._by_element(dict.fromkeys(free, 0))
        free = [name for name in others if name not in shifts]
        return not shifts or all(_absorbs(point.shifted, shifts, free) for point in self.points)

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

    @np.errstate(all="ignore")
    def _point(self, values: Mapping[str, Array]) -> Point | None:
        def run(changed: Mapping[str, Array]) -> Array:
            output = np.ravel(self.function(scratch({**values, **changed})))
            imaginary: Any = output.imag if output.dtype.kind == "c" else []
            return np.append(output.real, imaginary).astype(float)

        def slope(name: str, change: Any) -> Array:
            """Central differences with two steps."""
            steps = STEP * np.array([1, -1, 2, -2])
            a, b, c, d = (run({name: values[name] + step * change}) for step in steps)
            return np.array([(a - b) / 2, (c - d) / 4]) / STEP

        parts: dict[str, tuple[str, Any]] = {name: (name, values[name]) for name in self.columns}
        for name, one in self.parameters.items():
            for index, unit in zip(np.ndindex(one.shape), np.eye(one.size), strict=True):
                parts[place(name, index)] = name, values[name] * unit.reshape(one.shape)
        sizes = {name: np.abs(values[name]).mean() or 1 for name in self.columns}
        try:
            with double_precision():
                centre = run({})
                scaled = {key: slope(*part) for key, part in parts.items()}
                shifted = {name: slope(name, size) / size for name, size in sizes.items()}
        except Exception:  # the user's model, which may fail at values that we choose
            return None
        if any(one.shape != (2, len(centre)) for one in (*scaled.values(), *shifted.values())):
            return None
        shifted |= {key: scaled[key] / np.sum(parts[key][1]) for key in scaled if key not in sizes}
        scaled[OUTPUT], shifted[OUTPUT] = -np.array([centre] * 2), -np.ones((2, len(centre)))
        rows = np.isfinite([*scaled.values(), *shifted.values()]).all(axis=(0, 1))
        rounding = 1e-11 * np.linalg.norm(centre[rows])
        if not (np.isfinite(rounding) and rows.any()):
            return None

        def judged(pair: Array) -> Slope:
            fine, coarse = pair[:, rows]
            error = np.linalg.norm(fine - coarse) + 1e-9 * np.linalg.norm(fine) + rounding
            return Slope(fine, float(error))

        return Point(*({k: judged(v) for k, v in one.items()} for one in (scaled, shifted)))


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


def scaling_of(model: Any, x: Any, columns: Collection[str], start: Any, fixed: Any) -> Scaling:
    """The first way of calling `model` that works, if any does. It varies the named `columns`,
    and if it can, all others that hold numbers.
    """
    given = {**start, **fixed} if isinstance(fixed, Mapping) else start
    source = getattr(model, "function", None)
    models = [model, *([model.row_by_row()] if hasattr(model, "row_by_row") else [])]
    for cut, one, kinds in product((_few, _of_one_set, _whole), models, ("iuf", "f")):
        some = mapped(cut, dict(x.items()) if isinstance(x, Mapping) else x, frames=True)
        parts = {str(k): v for k, v in some.items()} if isinstance(some, Mapping) else {"x": some}
        try:
            own = fitted_to(one, some)
            varied = {
                key: np.asarray(part, float)
                for key, part in parts.items()
                if key in columns or (isinstance(part, np.ndarray) and part.dtype.kind in kinds)
            }
        except (InputError, TypeError, ValueError):
            continue
        varied = {key: part for key, part in varied.items() if key not in own.parameters}
        for values in _starts(own, given):
            scaling = Scaling(partial(_call, own, some), varied, values, source)
            if scaling.points:
                return scaling
    return Scaling(lambda _: np.nan, {}, {})


def _call(model: Any, x: Any, values: Mapping[str, Any]) -> Any:
    own = {name: values[name][()] for name in model.parameters}
    if isinstance(x, Mapping):
        return model.predict(Columns({k: values.get(str(k), part) for k, part in x.items()}), own)
    return model.predict(x if "x" in own else values.get("x", x), own)


def _starts(model: Any, given: Mapping[str, Any]) -> Iterator[dict[str, Array]]:
    """The user's values, and then plain ones, in case those were for each group or set."""
    for source in (given, {}):
        values = {}
        for name, default in model.parameters.items():
            length = sum(str(key).startswith(f"{name}[") for key in source)
            usual = np.ones(length or ()) if default is None else np.asarray(default, float)
            value = np.asarray(source.get(name, usual))
            is_usable = value.dtype.kind in "iuf" and value.size <= MOST_ELEMENTS
            shape = getattr(model, "shapes", {}).get(name, value.shape)
            values[name] = value.astype(float) if is_usable and value.shape == shape else usual
        yield values


def _whole(part: Any) -> Any:
    is_array = isinstance(part, list | tuple | range) or hasattr(part, "__array__")
    return np.asarray(np.ma.getdata(in_memory(part))) if is_array else part


def _few(part: Any) -> Any:
    if not isinstance(part := _whole(part), np.ndarray):
        return part
    rows = [evenly_spaced(length, min(length, ROWS)) for length in part.shape]
    return part[np.ix_(*rows)] if rows else part


def _of_one_set(part: Any) -> Any:
    return part[(0,) * (part.ndim - 1)] if np.ndim(part := _few(part)) > 1 else part
