"""The map between a model's named arguments and one vector of free parameters."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.data.arrays import place


class Layout:
    """Arguments with their `shapes`, whose elements are either `fixed` or free.

    `elements` names every element, and `names` the free ones, in order.
    """

    def __init__(
        self, shapes: Mapping[str, tuple[int, ...]], fixed: Mapping[str, float] | None = None
    ) -> None:
        self.shapes = dict(shapes)
        self.fixed = dict(fixed or {})
        self.members = {
            name: [place(name, index) for index in np.ndindex(shape)]
            for name, shape in shapes.items()
        }
        self.elements = [element for members in self.members.values() for element in members]
        self.names = tuple(element for element in self.elements if element not in self.fixed)
        self._constants = np.array(list(self.fixed.values()), dtype=float)
        source = {name: i for i, name in enumerate((*self.names, *self.fixed))}
        self._order = np.array([source[element] for element in self.elements], dtype=int)

    def unpack(self, point: Any) -> dict[str, Any]:
        """`(n, ...)` to fresh arguments, each `(*shape, ...)`. It takes JAX arrays too."""
        batch = point.shape[1:]
        if self.fixed:
            xp = point.__array_namespace__()
            constants = self._constants.reshape(-1, *[1] * len(batch))
            point = xp.concatenate([point, xp.broadcast_to(constants, (len(constants), *batch))])
        full = point[self._order]
        values, first = {}, 0
        for name, shape in self.shapes.items():
            count = math.prod(shape)
            block = full[first : first + count].reshape(*shape, *batch) if shape else full[first]
            values[name] = block
            first += count
        return values

    def by_element(self, given: Any, what: str, others: Sequence[str] = ()) -> dict[str, Any]:
        """Match the keys of `given`, which name arguments or elements, to elements.

        The value for each element is `(value, index)`, where `index` is its place in the argument
        that was named, and `()` if it was named itself, which wins. Keys in `others` are skipped.
        """
        if not isinstance(given, Mapping):
            raise InputError(f"{what} must be a dict with parameters' names as its keys.")
        whole: dict[str, Any] = {}
        single: dict[str, Any] = {}
        for key, value in given.items():
            if key in self.elements:
                single[key] = (value, ())
            elif key in self.shapes:
                indices = np.ndindex(self.shapes[key])
                for element, index in zip(self.members[key], indices, strict=True):
                    whole[element] = (value, index)
            elif key not in others:
                choices = dict.fromkeys([*self.shapes, *self.elements, *others])
                raise InputError(
                    f"{what} names {key!r}, which is not a parameter. {suggestion(key, choices)}"
                )
        return whole | single

    def shape_of(self, element: str) -> tuple[int, ...]:
        """The shape of the argument that an element belongs to."""
        return self.shapes.get(element, self.shapes.get(element.partition("[")[0], ()))
