"""Likelihood-ratio and F tests, for rivals of which one is the other with parameters fixed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from ppe_framework.base.errors import listed
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.posterior.absent import absent_parameters, chance_of_fit, is_idle
from ppe_framework.posterior.constants import support
from ppe_framework.posterior.nesting import ENDLESS, embedding
from ppe_framework.results.result import Result
from ppe_framework.results.storage.problems import has_likelihood

LEAST_SIMULATED = 0.001


@dataclass(frozen=True)
class NestedTest:
    """If `simpler` is true, `richer` fits this much better with probability `p_value`.

    Attributes:
        kind: "F" where both estimate one level of Gaussian noise, or else "likelihood ratio".
        statistic: F, or twice the gain in log likelihood.
        dof: how many parameters `richer` adds.
        on_boundary: those that `simpler` puts on a limit of their range.
        absent: those that have no effect in `simpler`, such as the place of a peak of height 0.
    """

    simpler: Any
    richer: Any
    kind: str
    statistic: float
    dof: int
    p_value: float
    on_boundary: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()

    def __str__(self) -> str:
        least = LEAST_SIMULATED if self.absent else 1e-300
        chance = f"p = {self.p_value:.2g}" if self.p_value > least else f"p < {least:g}"
        if self.absent:
            verb = "have" if len(self.absent) > 1 else "has"
            chance += f", simulated, since {listed(self.absent)} then {verb} no effect"
        elif self.on_boundary:
            chance += f", allowing for the limit of {listed(self.on_boundary)}"
        name = "F" if self.kind == "F" else "2 log(likelihood ratio)"
        return (
            f"{self.simpler!r} is a special case of {self.richer!r}: {name} = {self.statistic:.3g} "
            f"for {self.dof} more parameter{'s' * (self.dof > 1)}, {chance}."
        )


def parameter_count(result: Result) -> int:
    """As the information criteria count them."""
    return (
        round(result.aic / 2 + result.log_likelihood)
        if np.isfinite(result.aic)
        else len(result.names)
    )


@np.errstate(all="ignore")
def nested_tests(results: Mapping[Any, Result]) -> list[NestedTest]:
    usable = [label for label, one in results.items() if has_likelihood(one.stated_problem)]
    usable = [label for label in usable if not results[label].stated_problem.grouping]
    usable.sort(key=lambda label: parameter_count(results[label]))
    fits = [_Fit(label, results[label]) for label in usable]
    tests: list[NestedTest] = []
    within: dict[Any, set[Any]] = {}  # by label, all the rivals that contain it
    for small in reversed(fits):
        within[small.label], own = set(), []
        for large in fits:
            if large.count > small.count and large.label not in within[small.label]:
                null = embedding(small.likelihood, small.values, large.likelihood, large.values)
                if null is not None:
                    own.append(_test(small, large, null))
                    within[small.label] |= {large.label, *within[large.label]}
        tests = own + tests
    return tests


class _Fit:
    def __init__(self, label: Any, result: Result) -> None:
        self.label, self.result, self.count = label, result, parameter_count(result)
        self.likelihood = likelihood = Likelihood(result.stated_problem)
        self.values = np.array([result.best[name] for name in likelihood.problem.names])
        self.has_one_level = likelihood.is_least_squares and likelihood.counts.tolist() == [
            likelihood.size
        ]


def _test(small: _Fit, large: _Fit, null: Array) -> NestedTest:
    likelihood, names = large.likelihood, np.array(large.likelihood.problem.names)
    gain = 2 * max(large.result.log_likelihood - small.result.log_likelihood, 0)
    dof, spare = large.count - small.count, likelihood.size - large.count + 1
    is_f = small.has_one_level and large.has_one_level and spare > 0

    def tail(extra: int) -> float:
        if not extra:
            return float(gain < 1e-6)
        ratio = np.expm1(gain / likelihood.size) * spare / extra
        return float(fdtrc(extra, spare, ratio) if is_f else chdtrc(extra, gain))

    absent = absent_parameters(likelihood, null, large.values)
    limits = support(likelihood.problem)
    on_boundary = (null == limits).any(axis=0) | (null == ENDLESS)
    on_boundary |= is_idle(likelihood, null, limits[0]) | is_idle(likelihood, null, limits[1])
    on_boundary &= ~absent
    shared = np.isin(names, small.likelihood.problem.names)
    on_boundary &= ~(shared & np.isin(null, small.values))  # both have it there
    if absent.any():
        p_value = chance_of_fit(likelihood, null, absent, large.values, gain, is_f)
    else:
        # Exact for one limit, and an upper bound for more (Kodde and Palm).
        p_value = (tail(dof) + tail(dof - int(on_boundary.any()))) / 2
    kind, statistic = "likelihood ratio", gain
    if is_f:
        kind, statistic = "F", float(np.expm1(gain / likelihood.size) * spare / dof)
    special = (tuple(names[mask].tolist()) for mask in (on_boundary, absent))
    return NestedTest(small.label, large.label, kind, statistic, dof, p_value, *special)
