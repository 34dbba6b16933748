"""An `lmfit.Model` with its `Parameters`, as a problem."""

import copy
import threading
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ppe_framework import InputError, Problem

_interpreter = threading.Lock()  # expressions are evaluated in a table that their model shares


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
        self._tied: list[str] = []
        # Only what the functions take. Others, such as a peak's fwhm, are there to be reported.
        for part in model.components:
            for name in part.make_funcargs(params):
                self._tie(part.prefix + name)
                self._tie(name)

    def _tie(self, name: str) -> None:
        """List a tied parameter after those that it needs."""
        if name in self.params and self.params[name].expr and name not in self._tied:
            for other in self.params[name]._expr_deps:
                self._tie(other)
            self._tied.append(name)

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        values = dict(values)
        with _interpreter:
            evaluate = self.params._asteval
            evaluate.symtable.update(values)
            for name in self._tied:
                one = self.params[name]
                value = evaluate.eval(one._expr_ast, show_errors=False, raise_errors=True)
                if np.isfinite([one.min, one.max]).any():
                    value = np.clip(value, one.min, one.max)
                values[name] = evaluate.symtable[name] = value
        names = self.model.independent_vars
        inputs = {n: x[n] for n in names if n in x} if hasattr(x, "keys") else {names[0]: x}
        return self.model.eval({n: SimpleNamespace(value=v) for n, v in values.items()}, **inputs)

    def __repr__(self) -> str:
        return self.model.name
