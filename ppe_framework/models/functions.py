"""Python functions as models."""

import inspect
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError


class FunctionModel:
    """`f(x, a, b, ...)`, `f(x, p)` or `f(x, *p)`.

    An argument that is keyword-only with a default (as `functools.partial` leaves one), or whose
    default is not a number, is a setting and not a parameter. `jacobian` takes the same
    arguments.
    """

    leading = 1  # arguments before the parameters

    def __init__(
        self, function: Callable[..., Any], jacobian: Callable[..., Any] | None = None
    ) -> None:
        signed = getattr(function, "pyfunc", function)  # np.vectorize hides the signature
        try:
            arguments = list(inspect.signature(signed).parameters.values())[self.leading :]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"model is {function!r}, but must be a function f(x, a, b, ...), "
                'ppe.formula("a*x + b") or a Model.'
            ) from error
        self.function = function
        self.jacobian = jacobian and partial(self._call, jacobian)
        fitted = [argument for argument in arguments if _is_parameter(argument)]
        self.parameters = {a.name: None if a.default is a.empty else a.default for a in fitted}
        self.starred = next((a.name for a in fitted if a.kind is a.VAR_POSITIONAL), None)
        # By position up to the first setting, since wrappers such as np.vectorize expect that.
        self._positional: list[str] = []
        for argument in arguments:
            if argument.name not in self.parameters or argument.kind >= argument.VAR_POSITIONAL:
                break
            self._positional.append(argument.name)
        self._named = [n for n in self.parameters if n not in (*self._positional, self.starred)]

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return self._call(self.function, x, values)

    def row_by_row(self) -> "Pointwise":
        return Pointwise(self.function)

    def _call(self, function: Callable[..., Any], x: Any, values: Mapping[str, Any]) -> Any:
        positional, named = self._arguments(values)
        return function(*[x] * self.leading, *positional, **named)

    def _arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Those after the leading ones: by position, and by name."""
        positional = [values[name] for name in self._positional]
        if self.starred:
            positional.extend(values[self.starred])
        return positional, {name: values[name] for name in self._named} if self._named else {}

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"{name}({', '.join(['x'] * self.leading + [*self.parameters])})"


class OfParameters(FunctionModel):
    """`f(a, b, ...)`, which takes no x."""

    leading = 0


class Pointwise(FunctionModel):
    """A function of one observation, called for each row of x."""

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        one = super().predict
        outputs = [_as_array(one(row, values)) for row in _rows(x)]
        if len({np.shape(output) for output in outputs}) == 1:
            return np.stack(outputs)
        return np.concatenate([np.atleast_1d(output) for output in outputs])


def pointwise(function: Callable[..., Any]) -> Pointwise:
    """A model from a function of one observation, which returns a number or a vector."""
    return Pointwise(function)


def _is_parameter(argument: inspect.Parameter) -> bool:
    if argument.default is argument.empty:
        return argument.kind is not argument.VAR_KEYWORD
    if argument.kind is argument.KEYWORD_ONLY or isinstance(argument.default, bool):
        return False
    if isinstance(argument.default, list | tuple | np.ndarray):
        return np.size(argument.default) > 0 and np.asarray(argument.default).dtype.kind in "iuf"
    return isinstance(argument.default, numbers.Real)


def _as_array(output: Any) -> Any:
    return np.stack(np.broadcast_arrays(*output)) if isinstance(output, list | tuple) else output


def _rows(x: Any) -> Any:
    if hasattr(x, "iterrows"):
        return (row for _, row in x.iterrows())
    if isinstance(x, Mapping):
        return (dict(zip(x, row, strict=True)) for row in zip(*x.values(), strict=True))
    return zip(*x, strict=True) if isinstance(x, tuple) else x
