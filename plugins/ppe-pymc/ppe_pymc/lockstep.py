"""Run chains that each ask for one gradient at a time, and answer them all in one batch."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet

from ppe_framework.plugin import Array


def ask(point: Array) -> Any:
    """Inside a task: wait for the answer at `point`."""
    caller = getcurrent().parent
    if caller is None:
        raise RuntimeError("ask works only inside a task of in_lockstep.")
    return caller.switch(point)


def in_lockstep(
    tasks: Sequence[Callable[[], Any]], answer: Callable[[Array], tuple[Array, ...]]
) -> list[Any]:
    """What each task returns. `answer` takes `(k, dimension)`, and gives arrays with k rows.

    The tasks are coroutines in this thread, so their order, and with it every draw, is repeatable.
    """
    runners = [greenlet(task) for task in tasks]
    for runner in runners:
        runner.gr_context = copy_context()  # NumPy keeps its error state there
    try:
        latest = [runner.switch() for runner in runners]
        while waiting := [i for i, runner in enumerate(runners) if not runner.dead]:
            answers = answer(np.array([latest[i] for i in waiting]))
            for i, *row in zip(waiting, *answers, strict=True):
                latest[i] = runners[i].switch(row)
        return latest
    finally:
        for runner in runners:
            runner.throw()  # after an error, unwind those that still wait
