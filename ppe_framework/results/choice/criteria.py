"""The criteria by which rival fits are weighed: BIC with what it leaves out, AICc, and LOO.

Minus half of BIC approximates the log evidence under a prior that is as wide as one observation
leaves each parameter (Schwarz). Each `for_...` gives, for each rival, what to add to that where
BIC would otherwise compare unlike things.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, log_ndtr

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.noise.base import Noise
from ppe_framework.optimise.maximum import Maximum
from ppe_framework.posterior.components import FALSE_CLAIMS
from ppe_framework.priors.terms import PriorTerm
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.results.choice.nested_tests import NestedTest
from ppe_framework.results.propagation.sources import precision_root
from ppe_framework.results.result import Result, parameter_count
from ppe_framework.results.scores import normalised_log_likelihood
from ppe_framework.results.storage.problems import has_posterior

CLOSE = 3.0  # odds, below which neither of two rivals is preferred
EXACT = 1e-12  # residuals, relative to the data, below which fits differ only by rounding
BEYOND_LUCK = 25.0  # a gain in log likelihood that needs no test: less is quick, but riskier
REACH = 5  # widths of a 95% interval, beyond which a posterior has no mass
FREE_WIDTH = 6.0  # standard deviations of the groups' values, over which a free one may lie


class Weighing(NamedTuple):
    """The log of each rival's weight up to a constant, and those that were only `lucky`."""

    scores: Array
    lucky: tuple[Any, ...] = ()


def data_of(problem: Problem) -> Array:
    return np.concatenate([one.sample for one in problem.datasets])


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
    unstated, limits = _unstated(problems[0]), problems[0].support
    bests = np.array([[*one.best.values()] for one in results])
    probes = np.split(bests, [len(problems[0].parameters.names)], axis=1)
    heights = [normalised_log_likelihood(Likelihood(one), *probes) for one in problems]
    for problem, own in zip(problems, heights, strict=True):
        is_same = np.allclose(own, heights[0], 1e-9, 1e-6) and all(_unstated(problem) == unstated)
        if not (is_same and (problem.support == limits)[:, unstated].all()):
            return {}
    ends = np.array([[*one.own_interval().values()] for one in results])
    low, high = ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)
    low = np.where((limits[0] == 0) & (low > 0), low / 1e3, low - REACH * (high - low))
    wide = np.array([low, high + REACH * (high - low)]).clip(*limits)
    if not np.isfinite(wide[:, unstated]).all():
        return {}
    return {
        label: replace(one, problem=_within(problem, np.where(unstated, wide, problem.support)))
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
    if not len(y):
        raise UnsupportedError(
            "BIC needs the number of observations, and these rivals have none. Let a log "
            "likelihood return a term for each, or give every parameter a proper prior."
        )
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


def for_counts(results: Mapping[Any, Result]) -> Array:
    """A density can't be compared with a probability. Against a noise for counts, a continuous
    one is judged by its probability of the values that round to each count.
    """
    gains = np.zeros(len(results))
    each_counted = np.array([_counted(one.problem) for one in results.values()])
    if (each_counted == (counted := each_counted.any(axis=0))).all():
        return gains
    for i, (label, result) in enumerate(results.items()):
        datasets, residuals = result.problem.datasets, result.residuals
        ends = np.cumsum([one.observations.size for one in datasets])
        each = residuals if len(datasets) > 1 else [residuals]
        for dataset, left, rows in zip(datasets, each, np.split(counted, ends[:-1]), strict=True):
            if rows.any() and not dataset.noise.discrete:
                fitted = dataset.observations.values - dataset.observations.flatten(left)
                gains[i] += _rounding_gain(dataset, fitted, rows, result.best)
        if np.isnan(gains[i]):
            raise UnsupportedError(
                f"{label!r} gives these counts a density and another rival a probability, which "
                "can't be compared, and its noise gives no probability of rounding to a count. "
                "Compare noises for counts with each other."
            )
    return gains


def _counted(problem: Problem) -> Array:
    return np.hstack([np.full(len(d.sample), d.noise.discrete) for d in problem.datasets])


@np.errstate(all="ignore")
def _rounding_gain(dataset: Dataset, fitted: Array, rows: Array, best: Mapping[str, float]) -> Any:
    """From the log density to the log probability, with the noise's scale fitted anew."""
    y, rows = dataset.observations.values, rows & (dataset.noise.censoring == 0)
    own = zip(dataset.noise.parameters, dataset.noise_names, strict=True)
    scales = [*(name for one, name in own if one.exponent), *dataset.noise.levels]
    if dataset.x_noise or _rounded(*dataset.noise_at(best), fitted, y) is None:
        return np.nan

    def highest(terms: Callable[[Noise, Any], Any]) -> float:
        def loss(logs: Array) -> float:
            moved = {name: best[name] * np.exp(log) for name, log in zip(scales, logs, strict=True)}
            return float(np.fmin(-terms(*dataset.noise_at({**best, **moved}))[rows].sum(), 1e300))

        start = np.zeros(len(scales))
        return -(minimize(loss, start, method="Powell").fun if scales else loss(start))

    probability = highest(lambda noise, scale: _rounded(noise, scale, fitted, y))
    return probability - highest(lambda noise, scale: noise.log_density(fitted, y, scale))


def _rounded(noise: Noise, scale: Any, fitted: Array, y: Array) -> Array | None:
    """The log probability of a value within a half of each y, given those before it."""
    if noise.correlated and (widths := noise.log_widths(fitted)) is not None:
        z, half = -np.abs(noise.residuals(fitted, y) / scale), np.exp(-widths) / scale / 2
        inner, outer = log_ndtr(z + half), log_ndtr(z - half)
    else:
        low, high = (noise.log_tails(fitted, y + half, scale) for half in (-0.5, 0.5))
        if low is None or high is None:
            return None
        is_below = high[0] < low[1]  # the smaller tail keeps its digits
        inner, outer = np.where(is_below, high[0], low[1]), np.where(is_below, low[0], high[1])
    return inner + np.log1p(-np.exp(np.fmax(outer, -np.inf) - inner))


def for_free_values(results: Mapping[Any, Result]) -> Array:
    """BIC takes each group's own value to be known beforehand as well as one observation shows it,
    while a population pays for its whole spread. Against one, each such value has a flat prior of
    `FREE_WIDTH`, whose centre and width count as two parameters, and Laplace's method applies.
    """
    costs = np.zeros(len(results))
    groupings = [one.problem.grouping for one in results.values()]
    if not (random := {name for one in groupings if one for name in one.random}):
        return costs
    for i, result in enumerate(results.values()):
        charge = np.log(len(data_of(result.problem))) / 2  # BIC's, for each parameter
        values, log_volume = _free_values(result, random)
        if len(values) > 1:
            widths = FREE_WIDTH * values.std(axis=0, ddof=1)
            cost = len(values) * np.log(widths + 1e-300).sum() - log_volume
            cost += 2 * len(widths) * charge - values.size * (LOG_ROOT_TWO_PI + charge)
            costs[i] = max(np.nan_to_num(cost, posinf=0), 0)
    return -costs


def _free_values(result: Result, random: set[str]) -> tuple[Array, float]:
    """`(groups, p)`, and half of the log determinant of their covariance. Without `by`, they are
    the elements of any vector that has the name of a `random` parameter.
    """
    if (grouping := result.problem.grouping) and result.members:
        own = [grouping.names.index(name) for name in grouping.local]
        roots = result.members.roots[:, own]
        logs = np.linalg.slogdet(roots @ roots.mT)[1]
        is_free = np.isfinite(logs) & bool(own)  # a group's value may be fixed
        return result.members.best[is_free][:, own], logs[is_free].sum() / 2
    vectors = [[i for i, n in enumerate(result.names) if n.startswith(f"{r}[")] for r in random]
    most = max(map(len, vectors))
    places = np.array([one for one in vectors if len(one) == most], dtype=int).T
    cov = result.cov[np.ix_(places.ravel(), places.ravel())]
    return np.array([*result.best.values()])[places], np.linalg.slogdet(cov)[1] / 2


def stated_priors(problem: Problem) -> list[PriorTerm]:
    return [term for term in problem.parameters.priors if not term.is_default]


def has_stated_prior(problem: Problem) -> bool:
    return bool(stated_priors(problem)) or any(level.prior for level in problem.levels)


@np.errstate(all="ignore")
def for_priors(posteriors: Mapping[Any, Result]) -> Array:
    """The likelihood is taken at the posterior's mode. A prior that is narrower than BIC's own is
    integrated over by Laplace's method, in place of BIC's charge for its parameters.
    """
    gains, problems = np.zeros(len(posteriors)), [r.problem for r in posteriors.values()]
    if any(one.grouping or not has_posterior(one) for one in problems if has_stated_prior(one)):
        if len(set(map(_outline, problems))) > 1:
            raise UnsupportedError(
                "These rivals differ in their priors, which BIC ignores. With groups, or without "
                "the model at hand, only the evidence can weigh that: give every parameter a "
                "proper prior, or give all rivals the same priors."
            )
        return gains
    for i, (result, problem) in enumerate(zip(posteriors.values(), problems, strict=True)):
        gains[i] = _narrow_priors_gain(result)
        if has_stated_prior(problem):
            gains[i] += min(_at_mode(result) - result.log_likelihood, 0)
    return gains


def _outline(problem: Problem) -> frozenset[Any]:
    """Enough of the stated priors to tell them from others."""
    terms = [(t.names, *t.centre, *t.width) for t in stated_priors(problem)]
    levels = [(one.name, p.median, p.width) for one in problem.levels if (p := one.prior)]
    return frozenset(map(str, [*terms, *levels]))


def _at_mode(result: Result) -> float:
    """The log likelihood there, with each noise level that has no prior at its own best."""
    problem = result.problem
    likelihood, best = Likelihood(problem), np.array([[*result.best.values()]])
    points, levels = np.split(best, [len(problem.parameters.names)], axis=1)
    likeliest = Maximum(likelihood).levels(likelihood.misfit(points))
    levels = np.where([bool(one.prior) for one in problem.levels], levels, likeliest)
    return float(normalised_log_likelihood(likelihood, points, levels)[0])


def _narrow_priors_gain(result: Result) -> float:
    problem, size = result.problem, len(data_of(result.problem))
    best, cov = np.array([*result.best.values()]), result.cov
    gain, narrow = 0.0, list[int]()
    for term in stated_priors(problem):
        at = problem.parameters.indices(term.names)
        precisions = (precision_root(term) ** 2).sum(axis=0)
        shares = precisions * np.diag(cov)[at]  # the prior's, in each parameter's precision
        if np.isfinite(shares).all() and np.log(shares * size).mean() > 0:
            limits = np.array([problem.parameters.lower[at], problem.parameters.upper[at]])
            gain += term.log_density(best[None, at])[0] - term.log_mass(limits).log
            narrow += at.tolist()
    for name, sizes in (pair for one in problem.datasets for pair in one.x_errors.items()):
        gain -= np.log(sizes.max()) + LOG_ROOT_TWO_PI  # the rest is in the likelihood
        narrow.append(result.names.index(name))
    log_volume = np.linalg.slogdet(cov[np.ix_(narrow, narrow)])[1] / 2
    return float(gain + log_volume + len(narrow) * (LOG_ROOT_TWO_PI + np.log(size) / 2))


class LooScores(NamedTuple):
    """The expected log predictive density, its standard error, and the largest Pareto k."""

    elpd_loo: float
    loo_error: float
    pareto_k: float


def loo_scores(result: Result) -> LooScores:
    """By ArviZ's Pareto-smoothed importance sampling, or NaN without draws of the posterior."""
    if not find_spec("arviz"):
        raise UnsupportedError("loo=True needs ArviZ: pip install arviz")
    if {"determined", "warmup"} & result.checks.keys():
        return LooScores(np.nan, np.nan, np.nan)
    with silenced(), np.errstate(all="ignore"):  # `pareto_k` says what its warnings would
        found = import_module("arviz").loo(result.to_arviz(log_likelihood=True), pointwise=True)
    elpd = found.elpd if hasattr(found, "elpd") else found.elpd_loo  # as named before ArviZ 1
    return LooScores(float(elpd), float(found.se), float(found.pareto_k.max()))
