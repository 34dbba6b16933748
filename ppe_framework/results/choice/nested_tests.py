"""Likelihood-ratio and F tests, for rivals of which one is the other with parameters fixed.

Twice the gain G in log likelihood is chi-squared in the d parameters added (Wilks). Where both
estimate one level of Gaussian noise from m values, F = (exp(2 G / m) - 1) s / d, with s to spare.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from ppe_framework.base.errors import listed
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.posterior.absent import absent_parameters, chance_of_fit, is_idle
from ppe_framework.posterior.nesting import ENDLESS, FAR, embedding
from ppe_framework.problem.grouping import SPREAD, correlation_name, some_of
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.result import Result, parameter_count
from ppe_framework.results.storage.problems import has_likelihood

LEAST_SIMULATED = 0.001  # the smallest p value that the simulation resolves
MOST_LOCAL = 100  # groups' own values: a test writes them all out, at a cost that grows as a cube


@dataclass(frozen=True)
class CandidateModel:
    """A rival's best fit as that of a problem without groups, which is what nesting is judged on.

    Each local value is a parameter of `likelihood`, and a population has shrunk to its centre.
    `population` says, by the name of each spread and correlation, what kind it is.
    """

    label: Any
    result: Result
    likelihood: Likelihood
    values: Array
    population: Mapping[str, Any]

    @classmethod
    def of(cls, label: Any, result: Any) -> "CandidateModel | None":
        problem, best, population = result.problem, dict(result.best), {}
        if not has_likelihood(problem):
            return None
        if (grouping := problem.grouping) and grouping.local:
            if grouping.random or grouping.local_count > MOST_LOCAL or not result.members:
                return None
            from ppe_framework.groups.whole import as_whole

            for name, own in result.groups.best.items():
                best |= {grouping.name_of(name, code): value for code, value in enumerate(own)}
            problem = as_whole(problem, None)
        elif grouping:
            codes = grouping.labels.codes.tobytes()
            population = {
                name + SPREAD: (codes, name in grouping.lognormal) for name in grouping.random
            }
            population |= {correlation_name(*pair): (codes, False) for pair in grouping.pairs}
            problem = _at_centre(problem, population)
        values = np.array([best[name] for name in problem.names])
        return cls(label, result, Likelihood(problem), values, population)

    @property
    def count(self) -> int:
        return parameter_count(self.result)

    @property
    def has_one_noise_level(self) -> bool:
        """Whether its likelihood depends on one sum of squares alone."""
        is_plain = self.likelihood.is_least_squares and not self.population
        return is_plain and self.likelihood.counts.tolist() == [self.likelihood.size]

    def place_in(self, other: "CandidateModel") -> Array | None:
        """The values at which `other` is this fit, if it is a special case of that."""
        small = _at_rows_of(self.likelihood, other.likelihood)
        if small.size != other.likelihood.size:  # they differ in the errors that x shares
            return None
        held = other.population.keys() - other.result.names
        if held or not self.population.items() <= other.population.items():
            return None
        return embedding(small, self.values, other.likelihood, other.values)


def _at_rows_of(own: Likelihood, other: Likelihood) -> Likelihood:
    """Rivals for the same events each have a quadrature of their own, and are compared on one."""
    pairs = list(zip(own.problem.datasets, other.problem.datasets, strict=False))
    if not all(hasattr(one.noise, "histogram") for pair in pairs for one in pair):
        return own
    moved = tuple(replace(a, x=b.x, observations=b.observations, noise=b.noise) for a, b in pairs)
    return Likelihood(assembled(moved, own.parameters, ()))


def _at_centre(problem: Any, population: Mapping[str, Any]) -> Problem:
    names = [name for name in problem.parameters.names if name not in population]
    parameters = some_of(problem.parameters, names)
    return assembled((problem.datasets[0].plain,), parameters, problem.levels)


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


@np.errstate(all="ignore")
def nested_tests(results: Mapping[Any, Result]) -> list[NestedTest]:
    fits = [fit for pair in results.items() if (fit := CandidateModel.of(*pair))]
    fits.sort(key=lambda fit: fit.count)
    tests: list[NestedTest] = []
    within: dict[Any, set[Any]] = {}  # by label, all the rivals that contain it
    for small in reversed(fits):
        own: list[NestedTest] = []
        within[small.label] = set()
        for large in fits:
            is_next = large.count > small.count and large.label not in within[small.label]
            if is_next and (null := small.place_in(large)) is not None:
                own += filter(None, [_test(small, large, null)])
                within[small.label] |= {large.label, *within[large.label]}
        tests = own + tests
    return tests


def _test(small: CandidateModel, large: CandidateModel, null: Array) -> NestedTest | None:
    likelihood, names = large.likelihood, np.array(large.likelihood.problem.names)
    gain = 2 * max(large.result.log_likelihood - small.result.log_likelihood, 0)
    dof, spare = large.count - small.count, likelihood.size - large.count + 1
    is_f = small.has_one_noise_level and large.has_one_noise_level and spare > 0

    def tail(extra: int) -> float:
        if not extra:
            return float(gain < 1e-6)
        ratio = np.expm1(gain / likelihood.size) * spare / extra
        return float(fdtrc(extra, spare, ratio) if is_f else chdtrc(extra, gain))

    absent = absent_parameters(likelihood, null, large.values)
    limited = names[_on_boundary(small, large, null) & ~absent].tolist()
    limited += [n for n in large.population if n.endswith(SPREAD) and n not in small.population]
    p_value = None
    if absent.any():
        if large.population:
            return None
        p_value = chance_of_fit(likelihood, null, absent, large.values, gain, is_f)
    if p_value is None:
        absent[:] = False
        # Exact for one limit, and an upper bound for more (Kodde and Palm).
        p_value = (tail(dof) + tail(dof - bool(limited))) / 2
    kind, statistic = "likelihood ratio", gain
    if is_f:
        kind, statistic = "F", float(np.expm1(gain / likelihood.size) * spare / dof)
    special = tuple(limited), tuple(names[absent].tolist())
    return NestedTest(small.label, large.label, kind, statistic, dof, p_value, *special)


def _on_boundary(small: CandidateModel, large: CandidateModel, null: Array) -> Array:
    likelihood, limits = large.likelihood, large.likelihood.problem.support
    found = (null == limits).any(axis=0) | (null == ENDLESS)
    found |= is_idle(likelihood, null, limits[0]) | is_idle(likelihood, null, limits[1])
    # Infinity is a limit only for a parameter that can't come back with the other sign.
    found |= (null == FAR * large.values) & np.isfinite(limits).any(axis=0)
    is_shared = np.isin(likelihood.problem.names, small.likelihood.problem.names)
    return found & ~(is_shared & np.isin(null, small.values))  # unless both have it there
