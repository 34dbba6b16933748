"""Keep a model's components in order in every draw, whichever estimator made them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import listed
from ppe_framework.problem.order import has_order, in_order
from ppe_framework.results.result import Result

BLURRED = 2.0  # the growth in a parameter's spread that shows two distinct components mixed


def ordered(result: Result) -> Result:
    """A narrow and a broad peak at one place have no order, and sorting would only mix them."""
    problem = getattr(result, "problem", None)
    if problem is None or not has_order(problem):
        return result
    before, after = (
        draws.std(axis=0) for draws in (result.samples, in_order(problem, result.samples))
    )
    if len(blurred := np.array(result.names)[after > BLURRED * before]):
        message = (
            "The data leave the order of the components open, and to sort them in each draw would "
            f"mix up {listed(blurred)}. So they keep the labels that they have in the best fit."
        )
        return replace(
            result, checks={**result.checks, "order": Check(len(blurred), True, message)}
        )
    held = {name: getattr(result, name) for name in ("samples", "chains", "posterior_draws")}
    changed: dict[str, Any] = {
        n: in_order(problem, one) for n, one in held.items() if one is not None
    }
    if result.approximation is None:
        best = in_order(problem, np.array([result.best[name] for name in result.names]))
        changed["best"] = dict(zip(result.names, best.tolist(), strict=True))
    return replace(result, **changed)
