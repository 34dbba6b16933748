"""`choose`: fit rival models to the same data, and weigh them."""

import secrets
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import CheckWarning, Error, InputError
from ppe_framework.base.options import require_count
from ppe_framework.base.types import Array
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.estimation.job import Estimator
from ppe_framework.problem.statement import Problem
from ppe_framework.results.choice.choice import Choice
from ppe_framework.results.choice.criteria import data_of, has_stated_prior
from ppe_framework.results.result import Result
from ppe_framework.results.storage.problems import has_posterior

SAMPLED_PER_DRAW = 15  # evaluations, after which a sampler gives up on a rival that has lost
SAME = "Rivals must have the same y, in the same order and with the same values masked or censored."


def choose(
    rivals: Mapping[Any, Problem | Result],
    method: str | Estimator = "auto",
    *,
    draws: int | None = None,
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
    seed = secrets.randbelow(2**31) if seed is None else seed
    require_count("seed", seed, least=0)
    if draws is not None:
        require_count("draws", draws)
    options |= {"method": method, "draws": draws, "seed": seed}
    brief = None if "max_evaluations" in options else SAMPLED_PER_DRAW * max(draws or 0, 4000)
    fits = {
        label: _fit(label, rival, max_sampled=brief, **options) for label, rival in rivals.items()
    }
    results = {label: one.result for label, one in fits.items()}

    def posterior(result: Result) -> Result:
        problem = result.problem
        if result.uses_prior or not (has_stated_prior(problem) and has_posterior(problem)):
            return result
        label = next(label for label, one in results.items() if one is result)
        return _fit(label, problem, method="auto", draws=draws, seed=seed, max_sampled=brief).result

    choice = Choice.among(results, posterior)
    # Only the winner is worth as long a run as it needs.
    if brief and fits[choice.best].is_cut_short:
        results[choice.best] = _fit(choice.best, rivals[choice.best], **options).result
        choice = Choice.among(results, posterior)
    choice = choice.with_loo() if loo else choice
    checks = choice.results[choice.best].checks.values()
    if failed := [check.message for check in checks if not check.passed]:
        warnings.warn(f"{choice.best!r}: {' '.join(failed)}", CheckWarning, stacklevel=2)
    return choice


class _Fit(NamedTuple):
    result: Result
    is_cut_short: bool = False


def _fit(label: Any, rival: Problem | Result, **options: Any) -> _Fit:
    """A rival that is too rich for the data still has a best fit, by which it is judged."""
    if isinstance(rival, Result):
        return _Fit(rival)
    try:
        return _Fit(estimate_quietly(rival, **options))
    except Error as error:
        if (result := getattr(error, "result", None)) is None:
            error.add_note(f"This is in the rival {label!r}.")
            raise
        return _Fit(result, result.chains is not None)


def _require_rivals(rivals: Any) -> None:
    if not isinstance(rivals, Mapping) or len(rivals) < 2:
        raise InputError(
            'choose takes two or more problems by their labels: {"line": p1, "curve": p2}.'
        )
    problems = {}
    for label, rival in rivals.items():
        problem = rival.problem if isinstance(rival, Result) else rival
        if not isinstance(problem, Problem):
            raise InputError(f"{label!r} must be a ppe.Problem, and not {type(rival).__name__}.")
        problems[label] = problem
    (first, problem), *others = problems.items()
    for label, rival in others:
        y, other = data_of(problem), data_of(rival)
        pair = f"{first!r} and {label!r} have different data"
        if len(other) != len(y):
            raise InputError(f"{pair}: {len(y)} values and {len(other)}. {SAME}")
        if len(places := np.flatnonzero(np.abs(other - y) > 1e-12 * np.abs(y))):
            raise InputError(
                f"{pair}: value {places[0]} is {y[places[0]]:.12g} and {other[places[0]]:.12g}. "
                f"{SAME} Instead of fitting log y, use ppe.noise.LogNormal()."
            )
        for treated, marks in (("masked", _masks), ("censored", _censoring)):
            own, theirs = marks(problem), marks(rival)
            if len(own) == len(theirs) and len(places := np.flatnonzero(own != theirs)):
                raise InputError(f"{pair}: value {places[0]} is not {treated} alike. {SAME}")


def _masks(problem: Problem) -> Array:
    return np.concatenate([one.observations.kept for one in problem.datasets])


def _censoring(problem: Problem) -> Array:
    return np.concatenate(
        [np.broadcast_to(one.noise.censoring, one.observations.size) for one in problem.datasets]
    )
