"""Information criteria of rival fits, and the weights that BIC gives them."""

from collections.abc import Callable, Mapping
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from ppe_framework.base.types import Array
from ppe_framework.posterior.components import FALSE_CLAIMS
from ppe_framework.problem.statement import Problem
from ppe_framework.results.contenders import parameter_count
from ppe_framework.results.nested_tests import NestedTest
from ppe_framework.results.result import Result

CLOSE = 3.0  # odds, below which neither of two rivals is preferred
EXACT = 1e-12  # residuals, relative to the data
BEYOND_LUCK = 25.0  # a gain in the log likelihood


class Weighing(NamedTuple):
    """The log of each rival's weight up to a constant, and those that were only `lucky`."""

    scores: Array
    lucky: tuple[Any, ...] = ()


def data_of(problem: Problem) -> Array:
    return np.concatenate([one.observations.values for one in problem.datasets])


def aicc(result: Result) -> float:
    """Akaike's criterion, corrected for few data."""
    count = parameter_count(result)
    spare = len(data_of(result.stated_problem)) - count - 1
    return result.aic + 2 * count * (count + 1) / spare if spare > 0 else np.inf


def weighed_by_bic(
    results: Mapping[Any, Result], tests: Callable[[], list[NestedTest]]
) -> Weighing:
    """BIC overlooks that an extra component can choose its shape to fit noise. Where that alone
    would keep a rival in contention, it gets the gain that is as unlikely with only one shape.
    """
    y = data_of(next(iter(results.values())).stated_problem)
    # Fits that are exact differ only by rounding, so their parameters alone count.
    exact = -len(y) / 2 * np.log(EXACT**2 * np.mean(y**2) + 1e-300)
    scores = {
        label: np.nan_to_num(-one.bic / 2 - max(one.log_likelihood - exact, 0), nan=-np.inf)
        for label, one in results.items()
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
