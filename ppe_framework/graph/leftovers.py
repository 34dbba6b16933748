"""A tracer that the traced function kept, as in `self.buffer += ...`, must not break it."""

from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppe_framework.graph.nodes import in_order
from ppe_framework.graph.program import Program


class Leftover(NDArrayOperatorsMixin):
    """What every tracer becomes when its trace ends: its value where all the inputs are 1."""

    _node: Any

    @cached_property
    def value(self) -> Any:
        inputs = [node for node in in_order([self._node]) if node.operation is None]
        with np.errstate(all="ignore"):
            found = Program(inputs, [self._node])([np.ones((*one.shape, 1)) for one in inputs])
        return found[0][..., 0].copy()[()]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        targets = tuple(filter(np.ndim, map(_plain, options.pop("out", ()))))
        return getattr(ufunc, method)(
            *map(_plain, values), **options, **{"out": targets} if targets else {}
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.value, dtype, copy=copy or None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.value, name)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Leftover) else value


# Python looks these up on the class, past `__getattr__`.
for _name in ("getitem", "setitem", "len", "iter", "bool", "float", "repr", "format", "reduce_ex"):
    setattr(Leftover, f"__{_name}__", property(attrgetter(f"value.__{_name}__")))
