"""`choose`: fit rival models to the same data, and weigh them."""

import secrets
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import (
    CheckWarning,
    ConvergenceError,
    Error,
    IdentifiabilityError,
    InputError,
)
from ppe_framework.base.options import require_count
from ppe_framework.estimation.estimate import choose_estimator, estimate_quietly
from ppe_framework.estimation.job import Estimator
from ppe_framework.problem.statement import Problem
from ppe_framework.results.choice import Choice
from ppe_framework.results.result import Result

SAME = "Rivals must have the same y, in the same order and with the same values masked."


def choose(
    rivals: Mapping[Any, Problem | Result],
    method: str | Estimator = "auto",
    *,
    draws: int = 4000,
    seed: int | None = None,
    loo: bool = False,
    **options: Any,
) -> Choice:
    """Which of several models, or noises, the data prefer.

    Args:
        rivals: `{label: Problem}`, all with the same y. A `Result` is taken as it is.
        method, draws, seed, options: as for `estimate`, for each problem.
        loo: whether to add leave-one-out scores to the table. They need ArviZ.

    Warns:
        CheckWarning: once, if any check of the best rival failed.
    """
    _require_rivals(rivals)
    choose_estimator(method, {k: v for k, v in options.items() if k != "max_seconds"})
    seed = secrets.randbelow(2**31) if seed is None else seed
    require_count("seed", seed, least=0)
    results = {}
    for label, rival in rivals.items():
        try:
            results[label] = _fit(rival, method, draws, seed, options)
        except Error as error:
            error.args = (f"{label!r}: {error}",)
            raise
    choice = Choice.among(results, loo=loo)
    checks = results[choice.best].checks.values()
    if failed := [check.message for check in checks if not check.passed]:
        warnings.warn(f"{choice.best!r}: {' '.join(failed)}", CheckWarning, stacklevel=2)
    return choice


def _fit(
    rival: Problem | Result, method: str | Estimator, draws: int, seed: int, options: dict[str, Any]
) -> Result:
    """A rival that is too rich for the data still has a best fit, by which it is judged."""
    if isinstance(rival, Result):
        return rival
    try:
        return estimate_quietly(rival, method, draws=draws, seed=seed, **options)
    except (IdentifiabilityError, ConvergenceError) as error:
        if error.result is None:
            raise
        return error.result


def _require_rivals(rivals: Any) -> None:
    if not isinstance(rivals, Mapping) or len(rivals) < 2:
        raise InputError(
            'choose takes two or more problems by their labels: {"line": p1, "curve": p2}.'
        )
    data = {}
    for label, rival in rivals.items():
        problem = rival.stated_problem if isinstance(rival, Result) else rival
        if not isinstance(problem, Problem):
            raise InputError(f"{label!r} must be a ppe.Problem, and not {type(rival).__name__}.")
        data[label] = np.concatenate([one.observations.values for one in problem.datasets])
    (first, y), *others = data.items()
    for label, other in others:
        pair = f"{first!r} and {label!r} have different data"
        if len(other) != len(y):
            raise InputError(f"{pair}: {len(y)} values and {len(other)}. {SAME}")
        if len(places := np.flatnonzero(np.abs(other - y) > 1e-12 * np.abs(y))):
            raise InputError(
                f"{pair}: value {places[0]} is {y[places[0]]:.12g} and {other[places[0]]:.12g}. "
                f"{SAME} Instead of fitting log y, use ppe.noise.LogNormal()."
            )
