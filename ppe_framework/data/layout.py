"""The map between a model's named arguments and one vector of free parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, unknown_key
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
            name: [place(name, index) for index in np.ndindex(shape)] if shape else [name]
            for name, shape in shapes.items()
        }
        self.elements = [element for members in self.members.values() for element in members]
        self.names = tuple(element for element in self.elements if element not in self.fixed)
        self._constants = np.array(list(self.fixed.values()), dtype=float)
        source = {name: i for i, name in enumerate((*self.names, *self.fixed))}
        self._sources = {
            name: np.array([source[one] for one in ones], int).reshape(self.shapes[name])
            for name, ones in self.members.items()
        }
        self._is_plain = tuple(self.shapes) == self.names

    def unpack(self, point: Any) -> dict[str, Any]:
        """n numbers, or n arrays of one shape, to fresh arguments, each `(*shape, ...)`."""
        if self._is_plain and getattr(point, "ndim", 1) == 1:
            return dict(zip(self.names, point, strict=True))
        if isinstance(point, np.ndarray) and not self.fixed:
            return {name: point[sources] for name, sources in self._sources.items()}
        xp = point.__array_namespace__() if hasattr(point, "shape") else np
        given, values = [*point, *self._constants], {}
        for name, sources in self._sources.items():
            parts = [given[i] for i in sources.flat]
            if sources.ndim:
                block = xp.stack(xp.broadcast_arrays(*parts))
                values[name] = block.reshape(*sources.shape, *block.shape[1:])
            else:
                values[name] = parts[0].copy() if isinstance(parts[0], np.ndarray) else parts[0]
        return values

    def by_element(self, given: Any, what: str) -> dict[str, Any]:
        """Match the keys of `given`, which name arguments or elements, to elements.

        The value for each element is `(value, index)`, where `index` is its place in the argument
        that was named, and `()` if it was named itself, which wins.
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
            else:
                raise unknown_key(what, key, [*self.shapes, *self.elements])
        return whole | single

    def shape_of(self, element: str) -> tuple[int, ...]:
        """The shape of the argument that an element belongs to."""
        return self.shapes.get(element, self.shapes.get(element.partition("[")[0], ()))
