"""Call a model for one point at a time: the truth that every fast path is held to."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import Error, InputError, describe
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.data.observations import OutputError
from ppe_framework.models.response import Response, double_precision
from ppe_framework.models.verification import tried


class Plain:
    """A model that fails at a point of our choosing has no value there. `failure` says how.

    `home` is a point at which it has worked. If it fails there too, then it is broken.
    """

    def __init__(self, response: Response, home: Array, budget: Budget) -> None:
        self.response, self.budget = response, budget
        self.failure, self.evaluations = "", 0
        self._home, self._raised = home, 0

    def spend(self, count: int) -> None:
        self.budget.allow(self.evaluations + count)
        self.evaluations += count

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        values = np.empty((len(points), self.response.observations.size), dtype=points.dtype)
        for i, point in enumerate(points):
            values[i] = self._one(point, None if inputs is None else inputs[i])
        return values

    def jacobian(self, function: Callable[..., Any], points: Array) -> Array:
        """The model's own, `(k, n, m)`, and NaN where it fails."""
        response, layout = self.response, self.response.layout
        shape = (*response.observations.shape, len(layout.elements))
        free = [layout.elements.index(name) for name in layout.names]
        jacobian = np.full((*points.shape, response.observations.size), np.nan)
        for i, point in enumerate(points):
            try:
                with double_precision():
                    own = np.asarray(function(scratch(response.x), layout.unpack(point)))
            except (ArithmeticError, ValueError):
                continue
            if own.size != np.prod(shape) or own.shape[-1] not in (shape[-1], own.size):
                raise InputError(f"The Jacobian has shape {own.shape}, but must have {shape}.")
            columns = response.as_data(np.moveaxis(own.reshape(shape), -1, 0)[free], point)
            jacobian[i] = response.observations.flatten(columns, (len(free),))
        return jacobian

    def _one(self, point: Array, x: Array | None) -> Array | float:
        self.spend(1)
        try:
            return self.response.predict(point, x)
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, Error) and not isinstance(error, OutputError):
                raise
            self.failure = f"{type(error).__name__}: {error}"
        except Exception as error:  # the user's model, which may raise anything at a wild point
            self._raised += 1
            self.evaluations += isinstance(error, IndexError | TypeError)  # it was tried twice
            is_slip = isinstance(error, NameError | ImportError | MemoryError | Error)
            if is_slip or point.dtype.kind == "c" or self._is_broken():
                error.add_note(
                    f"The model raised this at {describe(self.response.layout.names, point)}."
                )
                raise
            self.failure = f"{type(error).__name__}: {error}"
        return np.nan

    def _is_broken(self) -> bool:
        if self._raised.bit_count() > 1:  # ever more rarely, so that a slow model loses little
            return False
        self.spend(1)
        return tried(self.response.predict, self._home) is None
