"""The map between a model's named arguments and one vector of free parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, unknown_key
from ppe_framework.data.arrays import place


class Layout:
    """Arguments with their `shapes`, whose elements are `fixed`, `tied` or free.

    `elements` names every element, and `names` the free ones, in order. A tie is a function of the
    values that it `reads`, which come before it. Those that are no elements are `added`, and are
    fixed or free like any other, though the model never gets them.
    """

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, Any] | None = None,
    ) -> None:
        self.shapes = dict(shapes)
        self.members = {
            name: [place(name, index) for index in np.ndindex(shape)] if shape else [name]
            for name, shape in shapes.items()
        }
        self.elements = [element for members in self.members.values() for element in members]
        used, fixed, tied = dict.fromkeys(self.elements), fixed or {}, tied or {}
        for name in reversed([*tied]):
            used |= dict.fromkeys(tied[name].reads.values() if name in used else ())
        self.fixed = {name: value for name, value in fixed.items() if name in used}
        self.tied = {name: tie for name, tie in tied.items() if name in used}
        read = dict.fromkeys(name for tie in self.tied.values() for name in tie.reads.values())
        self.added = [name for name in read if name not in self.elements]
        every = dict.fromkeys(self.elements + self.added)
        self.names = tuple(name for name in every if name not in fixed and name not in tied)
        self._constants = np.array(list(self.fixed.values()), dtype=float)
        source = {name: i for i, name in enumerate((*self.names, *self.fixed, *self.tied))}
        self._sources = {
            name: np.array([source[one] for one in ones], int).reshape(self.shapes[name])
            for name, ones in self.members.items()
        }
        self._is_plain = tuple(self.shapes) == self.names

    def unpack(self, point: Any) -> dict[str, Any]:
        """n numbers, or n arrays of one shape, to fresh arguments, each `(*shape, ...)`."""
        if self._is_plain and getattr(point, "ndim", 1) == 1:
            return dict(zip(self.names, point, strict=True))
        if isinstance(point, np.ndarray) and not (self.fixed or self.tied):
            return {name: point[sources] for name, sources in self._sources.items()}
        xp = point.__array_namespace__() if hasattr(point, "shape") else np
        given, values = [*self.values(point).values()], {}
        for name, sources in self._sources.items():
            parts = [given[i] for i in sources.flat]
            if sources.ndim:
                block = xp.stack(xp.broadcast_arrays(*parts))
                values[name] = block.reshape(*sources.shape, *block.shape[1:])
            else:
                values[name] = parts[0].copy() if isinstance(parts[0], np.ndarray) else parts[0]
        return values

    def values(self, point: Any) -> dict[str, Any]:
        """Each free, fixed and tied value, by name."""
        known = dict(zip((*self.names, *self.fixed), (*point, *self._constants), strict=True))
        for name, tie in self.tied.items():
            known[name] = tie(known)
        return known

    def only(self, name: str) -> "Layout":
        """That of one element, whose `names` are the free parameters that it follows from."""
        return Layout({name: ()}, self.fixed, self.tied)

    def require_untied(self, names: Any, what: str) -> None:
        for name in self.tied.keys() & set(names):
            raise InputError(
                f"{name} is tied to {self.tied[name].text}, so {what} can't name it. Name the "
                "parameters that it follows from."
            )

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
            if key in self.elements or key in self.added:
                single[key] = (value, ())
            elif key in self.shapes:
                indices = np.ndindex(self.shapes[key])
                for element, index in zip(self.members[key], indices, strict=True):
                    whole[element] = (value, index)
            else:
                raise unknown_key(what, key, [*self.shapes, *self.elements, *self.added])
        return whole | single

    def shape_of(self, element: str) -> tuple[int, ...]:
        """The shape of the argument that an element belongs to."""
        return self.shapes.get(element, self.shapes.get(element.partition("[")[0], ()))
