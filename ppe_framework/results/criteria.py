"""Information criteria of rival fits, and the weights that BIC gives them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.posterior.components import FALSE_CLAIMS
from ppe_framework.posterior.constants import support
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.adjustments import has_stated_prior
from ppe_framework.results.contenders import parameter_count
from ppe_framework.results.nested_tests import NestedTest
from ppe_framework.results.result import Result
from ppe_framework.results.scores import normalised_log_likelihood
from ppe_framework.results.storage.problems import has_posterior

CLOSE = 3.0  # odds, below which neither of two rivals is preferred
EXACT = 1e-12  # residuals, relative to the data
BEYOND_LUCK = 25.0  # a gain in the log likelihood
REACH = 5  # widths of a 95% interval, beyond which a posterior has no mass


class Weighing(NamedTuple):
    """The log of each rival's weight up to a constant, and those that were only `lucky`."""

    scores: Array
    lucky: tuple[Any, ...] = ()


def data_of(problem: Problem) -> Array:
    return np.concatenate([one.observations.values for one in problem.datasets])


def aicc(result: Result) -> float:
    """Akaike's criterion, corrected for few data."""
    count = parameter_count(result)
    spare = len(data_of(result.problem)) - count - 1
    return result.aic + 2 * count * (count + 1) / spare if spare > 0 else np.inf


@np.errstate(all="ignore")
def with_common_bounds(posteriors: Mapping[Any, Result]) -> dict[Any, Result]:
    """Rivals that differ only in their stated priors, with the same wide bounds on all else, so
    that each has an evidence and the improper priors cancel. Other rivals give nothing.
    """
    results = list(posteriors.values())
    problems = [one.problem for one in results]
    if not all(has_stated_prior(p) and has_posterior(p) and not p.grouping for p in problems):
        return {}
    if len({one.names for one in results}) > 1:
        return {}
    unstated, limits = _unstated(problems[0]), support(problems[0])
    bests = np.array([[*one.best.values()] for one in results])
    probes = np.split(bests, [len(problems[0].parameters.names)], axis=1)
    heights = [normalised_log_likelihood(Likelihood(one), *probes) for one in problems]
    for problem, own in zip(problems, heights, strict=True):
        is_same = np.allclose(own, heights[0], 1e-9, 1e-6) and all(_unstated(problem) == unstated)
        if not (is_same and (support(problem) == limits)[:, unstated].all()):
            return {}
    ends = np.array([[*one.own_interval().values()] for one in results])
    low, high = ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)
    low = np.where((limits[0] == 0) & (low > 0), low / 1e3, low - REACH * (high - low))
    wide = np.array([low, high + REACH * (high - low)]).clip(*limits)
    if not np.isfinite(wide[:, unstated]).all():
        return {}
    return {
        label: replace(one, problem=_within(problem, np.where(unstated, wide, support(problem))))
        for (label, one), problem in zip(posteriors.items(), problems, strict=True)
    }


def _unstated(problem: Problem) -> Array:
    return np.append(problem.parameters.flat, [not level.prior for level in problem.levels]) > 0


def _within(problem: Problem, limits: Array) -> Problem:
    own, of_levels = np.split(limits, [len(problem.parameters.names)], axis=1)
    parameters = replace(problem.parameters, lower=own[0], upper=own[1], default_prior="flat")
    levels = tuple(
        replace(level, lower=low, upper=high)
        for level, (low, high) in zip(problem.levels, of_levels.T, strict=True)
    )
    return assembled(problem.datasets, parameters, levels)


def weighed_by_bic(
    results: Mapping[Any, Result], adjustments: Any, tests: Callable[[], list[NestedTest]]
) -> Weighing:
    """BIC overlooks that an extra component can choose its shape to fit noise. Where that alone
    would keep a rival in contention, it gets the gain that is as unlikely with only one shape.
    """
    y = data_of(next(iter(results.values())).problem)
    # Fits that are exact differ only by rounding, so their parameters alone count.
    exact = -len(y) / 2 * np.log(EXACT**2 * np.mean(y**2) + 1e-300)
    scores = {
        label: np.nan_to_num(own - one.bic / 2 - max(one.log_likelihood - exact, 0), nan=-np.inf)
        for (label, one), own in zip(results.items(), adjustments, strict=True)
    }

    def is_doubtful(simpler: Any, richer: Any) -> bool:
        gain = results[richer].log_likelihood - results[simpler].log_likelihood
        is_richer = parameter_count(results[richer]) > parameter_count(results[simpler])
        return is_richer and gain < BEYOND_LUCK and scores[richer] > scores[simpler] - np.log(CLOSE)

    lucky = []
    for test in tests() if any(is_doubtful(*pair) for pair in permutations(results, 2)) else ():
        is_unsupported = test.p_value > FALSE_CLAIMS or results[test.richer].faint
        if test.absent and is_unsupported and is_doubtful(test.simpler, test.richer):
            fair = chdtri(test.dof, test.p_value) - test.dof * np.log(len(y))
            if (most := scores[test.simpler] + min(fair / 2, -0.01)) < scores[test.richer]:
                scores[test.richer] = most
                lucky.append(test.richer)
    return Weighing(np.array(list(scores.values())), tuple(dict.fromkeys(lucky)))
