"""An `lmfit.Model` with its `Parameters`, as a problem."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ppe_framework import InputError, Problem

_interpreting = threading.RLock()


def problem(model: Any, x: Any, y: Any, params: Any = None, **keywords: Any) -> Problem:
    """The problem that `model.fit(y, params, x=x)` solves.

    Args:
        x: the independent variable, or a dict or data frame of several by name.
        params: `lmfit.Parameters`, by default `model.make_params()`. Their values are the start,
            `min` and `max` the bounds, `vary=False` fixes one, and `expr` ties it to others.
        keywords: those of `ppe.Problem`. Its `start`, `bounds` and `fixed` win over `params`.
    """
    import lmfit

    if not isinstance(model, lmfit.Model):
        raise InputError(f"model must be an lmfit.Model, and not {type(model).__name__}.")
    params = model.make_params() if params is None else params
    if not isinstance(params, lmfit.Parameters):
        raise InputError("params must be lmfit.Parameters, as from model.make_params().")
    if missing := [name for name in model.param_names if name not in params]:
        raise InputError(f"params lacks {', '.join(missing)}. Use model.make_params().")
    offered = list(x.keys()) if hasattr(x, "keys") else model.independent_vars[:1]
    offered += [name for part in model.components for name in part.make_funcargs()]  # defaults
    if missing := [name for name in model.independent_vars if name not in offered]:
        raise InputError(f"x lacks {', '.join(missing)}. Give a dict of the independent variables.")
    given = {key: keywords.pop(key, None) or {} for key in ("start", "bounds", "fixed")}
    if not all(isinstance(value, Mapping) for value in given.values()):
        raise InputError("With an lmfit.Model, start, bounds and fixed must be dicts by name.")
    plain = {name: one for name, one in params.items() if not one.expr}
    fixed = {name: one.value for name, one in plain.items() if not one.vary} | given["fixed"]
    free = {name: one for name, one in plain.items() if name not in fixed}
    return Problem(
        LmfitModel(model, params),
        x,
        y,
        # A parameter that was never given a value has -inf.
        start={n: one.value for n, one in free.items() if np.isfinite(one.value)} | given["start"],
        bounds={name: (one.min, one.max) for name, one in free.items()} | given["bounds"],
        fixed=fixed,
        **keywords,
    )


class LmfitModel:
    """It goes round `Parameter`, which holds one float, so that batches and derivatives get in."""

    def __init__(self, model: Any, params: Any) -> None:
        self.model, self.params = model, copy.deepcopy(params)
        self.parameters = dict.fromkeys(name for name, one in params.items() if not one.expr)
        # Only what the functions take. Others, such as a peak's fwhm, are there to be reported.
        taken = {
            prefix + name
            for part in model.components
            for name in part.make_funcargs(params)
            for prefix in (part.prefix, "")
        }
        self._tied = sorted(taken & self.derived.keys())

    @property
    def derived(self) -> dict[str, Callable[[Mapping[str, Any]], Any]]:
        """Each parameter that has an `expr`, as a function of the others' values."""
        return {name: partial(self._value, name) for name, one in self.params.items() if one.expr}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        values = {**values, **{name: self._value(name, values) for name in self._tied}}
        names = self.model.independent_vars
        inputs = {n: x[n] for n in names if n in x} if hasattr(x, "keys") else {names[0]: x}
        held = {name: SimpleNamespace(value=value) for name, value in values.items()}
        with _borrowed(*(p.asteval for p in self.model.components if hasattr(p, "asteval"))):
            return self.model.eval(held, **inputs)

    def _value(self, name: str, values: Mapping[str, Any]) -> Any:
        one, interpreter = self.params[name], self.params._asteval
        if not one.expr:
            return values.get(name, one.value)
        needed = {n: self._value(n, values) for n in one._expr_deps if n in self.params}
        with _borrowed(interpreter):
            interpreter.symtable.update(needed)
            value = interpreter.eval(one._expr_ast, show_errors=False, raise_errors=True)
        return np.clip(value, one.min, one.max) if np.isfinite([one.min, one.max]).any() else value

    def __repr__(self) -> str:
        return self.model.name


@contextmanager
def _borrowed(*interpreters: Any) -> Iterator[None]:
    """lmfit's interpreters keep the last values, and after an error they answer None for good."""
    with _interpreting if interpreters else nullcontext():
        tables = [dict(one.symtable) for one in interpreters]
        try:
            yield
        finally:
            for one, table in zip(interpreters, tables, strict=True):
                one.symtable, one.error, one.code_text = table, [], []
