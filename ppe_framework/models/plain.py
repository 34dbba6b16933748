"""Call a model for one point at a time: the truth that every fast path is held to."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import Error, InputError, describe
from ppe_framework.base.progress import count_call
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.data.observations import OutputError
from ppe_framework.models.response import Response, double_precision
from ppe_framework.models.verification import tried

REMEMBERED_POINTS, REMEMBERED_VALUES = 50_000, 20_000_000  # beyond either, the oldest go

Call = tuple[Array, Array | None]
"""A point, and its own x if it has one."""


class Failure(NamedTuple):
    """What a model raised, as `text`, in how many `calls`.

    Its `kind` is "usual" at a wild point, "unusual" if the model may be broken, or "fatal".
    """

    text: str
    kind: str
    calls: int
    error: Exception | None = None


CALLER: ContextVar[Callable[[Response, list[Call]], Iterator[Array | Failure]] | None]
CALLER = ContextVar("caller", default=None)
"""What makes a run's calls, if it has workers or a checkpoint. It yields each `attempt` in order.

It is not an argument, since a model for groups builds evaluators of its own inside the run.
"""


def attempt(response: Response, call: Call) -> Array | Failure:
    is_complex = call[0].dtype.kind == "c"
    try:
        # A cast to float only warns that it drops a complex step.
        with silenced("error") if is_complex else nullcontext():
            return np.array(response.predict(*call))  # a model may reuse its buffer
    except Exception as error:  # the user's model, which may raise anything at a wild point
        is_ours = isinstance(error, Error) and not isinstance(error, OutputError)
        if isinstance(error, ArithmeticError | ValueError) and not is_ours:
            kind = "usual"
        else:
            is_slip = isinstance(error, NameError | ImportError | MemoryError | Error)
            kind = "fatal" if is_slip or is_complex else "unusual"
        calls = 1 + isinstance(error, IndexError | TypeError)  # it was tried with integers too
        return Failure(f"{type(error).__name__}: {error}", kind, calls, error)


def key_of(call: Call) -> bytes:
    point, x = call
    return point.tobytes() if x is None else point.tobytes() + x.tobytes()


class Plain:
    """A model that fails at a point of our choosing has no value there. `failure` says how.

    `home` is a point at which it has worked. If it fails there too, then it is broken.
    """

    def __init__(self, response: Response, home: Array, budget: Budget) -> None:
        self.response, self.budget = response, budget
        self.failure, self.evaluations = "", 0
        self._home, self._raised = home, 0
        self._known: OrderedDict[bytes, Array | float] = OrderedDict()

    def spend(self, count: int) -> None:
        self.budget.allow(self.evaluations + count)
        self.evaluations += count

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        """From fresh calls in this process, as a test of the model needs them."""
        values = np.empty((len(points), self.response.observations.size), dtype=points.dtype)
        for i, call in enumerate(_calls(points, inputs)):
            self.spend(1)
            values[i] = self._judged(attempt(self.response, call), call[0])
        return values

    def remembered(self, points: Array, inputs: Array | None = None) -> Array:
        """As `values`, but no point is evaluated twice, and any `CALLER` does the work."""
        calls, known = _calls(points, inputs), self._known
        keys, size = [key_of(call) for call in calls], self.response.observations.size
        new = {key: call for key, call in zip(keys, calls, strict=True) if key not in known}
        allowed = [*new.values()][: int(min(len(new), self.budget.evaluations - self.evaluations))]
        if allowed and (caller := CALLER.get()):
            outcomes = caller(self.response, allowed)
        else:
            outcomes = (attempt(self.response, call) for call in allowed)
        for key, call in new.items():
            self.spend(1)
            known[key] = self._judged(next(outcomes), call[0])
            count_call()
        values = np.empty((len(points), size), dtype=points.dtype)
        for i, key in enumerate(keys):
            values[i] = known[key]
        while len(known) > min(REMEMBERED_POINTS, REMEMBERED_VALUES / size):
            known.popitem(last=False)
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

    def _judged(self, outcome: Array | Failure, point: Array) -> Array | float:
        if not isinstance(outcome, Failure):
            return outcome
        self.evaluations += outcome.calls - 1
        self._raised += outcome.kind == "unusual"
        if outcome.kind == "fatal" or (outcome.kind == "unusual" and self._is_broken()):
            error, place = outcome.error, describe(self.response.layout.names, point)
            error = error or RuntimeError(outcome.text)
            error.add_note(f"The model raised this at {place}.")
            raise error
        self.failure = outcome.text
        return np.nan

    def _is_broken(self) -> bool:
        if self._raised.bit_count() > 1:  # ever more rarely, so that a slow model loses little
            return False
        self.spend(1)
        return tried(self.response.predict, self._home) is None


def _calls(points: Array, inputs: Array | None) -> list[Call]:
    return [(point, None if inputs is None else inputs[i]) for i, point in enumerate(points)]
