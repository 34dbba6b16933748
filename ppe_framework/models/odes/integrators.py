"""What an integrator is given, and which one is taken.

The core stops at every dose, event and switch, so an integrator sees only smooth stretches. It
advances k families. A family is s members that must share their steps: a solution of d states and
p parameters, and s - 1 more that give its derivatives.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.types import Array

_ran: ContextVar[dict[str, Any] | None] = ContextVar("ran", default=None)


class Accuracy(NamedTuple):
    """The tolerances: `absolute` is a share of a state's size. Where the equations read the time,
    the solution takes at least `steps` steps, so as not to miss a broad pulse. Linear equations
    may be solved to rounding instead, if it `allows_exponential`.
    """

    relative: float
    absolute: float
    steps: int
    allows_exponential: bool = False


class Stretch(NamedTuple):
    """The task of an integrator's `advance(stretch)`, which returns the times reached, `(k,)`.

    Each family goes from its `start` to its `end`, which may be earlier. One that fails reaches
    NaN. One whose `start` is its `end`, or NaN, is left as it is.

    Attributes:
        rates: `rates(t, u, p)` takes `(d, ...)` and `(p, ...)` to `(d, ...)`.
        conditions: None, or the like with 0 or 1 for each event. A family stops at the first time
            at which those of its first member differ from its row of `holds`, `(k, e)`.
        states: `(k, s, d)`, to be replaced by those at the time reached.
        parameters: `(k, s, p)`.
        times: `(k, n)`, rising, and padded with NaN.
        path: `(k, n, s, d)`, to be filled in at the times that are `due` and were reached.
        sizes: `(k, d)`, of which the absolute tolerance is a share.
        longest: the longest step that is safe, or 0 for any.
        calls: `(k,)`, how often each may still call the rates. Subtract those that it takes.
    """

    rates: Any
    conditions: Any
    holds: Array
    states: Array
    parameters: Array
    start: Array
    end: Array
    times: Array
    path: Array
    sizes: Array
    accuracy: Accuracy
    longest: float
    calls: Array

    @property
    def due(self) -> Array:
        """Which of the `times` lie from the start up to, but not at, the end: `(k, n)`."""
        sign = np.sign(self.end - self.start)[:, None]
        times = sign * self.times
        return (times >= sign * self.start[:, None]) & (times < sign * self.end[:, None])


@contextmanager
def recording(ran: dict[str, Any]) -> Iterator[None]:
    """Put the integrator that solves any ODE inside this block into `ran`."""
    token = _ran.set(ran)
    try:
        yield
    finally:
        _ran.reset(token)


def record(integrator: Any, takes_over: bool = False) -> None:
    if (ran := _ran.get()) is not None and (takes_over or "integrator" not in ran):
        ran["integrator"] = registry.name_of(integrator)


def candidates(choice: Any) -> list[Any]:
    """The integrator that was chosen; or else those that claim more `speed` than the bundled one,
    from the fastest, and then that one.
    """
    if choice is not None:
        return [registry.create("integrator", choice) if isinstance(choice, str) else choice]
    offered: list[Any] = [one.load() for one in registry.available("integrator") if not one.fault]
    faster = [one for one in offered if getattr(one, "speed", 1) > 1]
    faster.sort(key=lambda one: -one.speed)
    return [*(one() for one in faster), registry.default("integrator")]
