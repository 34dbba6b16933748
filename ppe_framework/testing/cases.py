"""Problems whose answers are known in closed form, and how a result is held against them.

None of the answers comes from the core.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtri

from ppe_framework import noise
from ppe_framework.base.types import Array
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.sampling.diagnostics import required_ess
from ppe_framework.testing import expect
from ppe_framework.testing.expect import STANDARD_ERRORS

X = np.linspace(1, 4, 7)
DESIGN = np.column_stack([X, np.ones_like(X)])
SIGMA = np.array([0.1, 0.1, 0.15, 0.2, 0.2, 0.3, 0.3])
Y = np.array([3.06, 3.89, 5.12, 6.21, 6.83, 8.34, 8.77])
MEANINGS = ("inverse", "forward", "resampled", "both")
ENDS = np.array([0.025, 0.975])  # of the interval that is judged
CLOSED_FORM = 0.1  # standard uncertainties: what `linear_holds` asks of an interval's ends
OPTIMUM = 0.25  # standard uncertainties: the best of a few thousand draws comes closer


@dataclass(frozen=True)
class KnownAnswer:
    """A distribution by its `marginals`, each with a label and the weights that project on it."""

    marginals: Mapping[str, tuple[Any, Any]]
    best: Any = None  # the model's own parameters, where the optimum is one point


@dataclass(frozen=True)
class Case:
    """A problem, its `posterior`, and the scatter of least-squares `refits`, which have no prior.

    `exact` says that a closed form can be right. `optional` lets a method refuse the problem.
    """

    problem: partial[Problem]
    posterior: KnownAnswer
    refits: KnownAnswer
    cause: str
    exact: bool = True
    optional: bool = True


@dataclass(frozen=True)
class Clipped:
    """The distribution of max(0, v) for v from `inner`."""

    inner: Any

    def cdf(self, values: Array) -> Array:
        """The values at the bound share its probability evenly, as if they were continuous."""
        near = 0.01 * self.inner.std()  # some solvers stop just inside
        shares, stuck = self.inner.cdf(values), values < near
        shares[stuck] = self.inner.cdf(near) * (np.arange(stuck.sum()) + 0.5) / stuck.sum()
        return shares

    def ppf(self, shares: Array) -> Array:
        return np.maximum(self.inner.ppf(shares), 0)


def line(x: Array, slope: float, offset: float) -> Array:
    return slope * x + offset


LINE = partial(Problem, line, X, Y)


def least_squares(cov: Array, y: Array = Y) -> tuple[Array, Array]:
    """The line's generalised least-squares solution, and its covariance."""
    weighted = np.linalg.solve(cov, DESIGN).T
    spread = np.linalg.inv(weighted @ DESIGN)
    return spread @ weighted @ y, spread


def known_noise() -> Case:
    answer = _line_answer(*least_squares(np.diag(SIGMA**2)))
    cause = (
        "sigma taken for a variance, weights left out or rescaled by the residuals, a factor of 2 "
        "in the log density, or draws that are far from independent."
    )
    return Case(partial(LINE, noise=noise.Gaussian(SIGMA)), answer, answer, cause, optional=False)


def informative_prior() -> Case:
    fit, cov = least_squares(np.diag(SIGMA**2))
    centre, width = 2.2, 0.05  # as precise as the data, and three such widths away
    gain = cov[0] / (cov[0, 0] + width**2)
    posterior = _line_answer(fit + gain * (centre - fit[0]), cov - np.outer(gain, cov[0]))
    cause = (
        "the prior is dropped, or counted twice. posterior.log_density has it already. A method "
        "that leaves it out must say uses_prior=False, and a meaning other than 'inverse'."
    )
    problem = partial(LINE, noise=noise.Gaussian(SIGMA), prior={"slope": stats.norm(centre, width)})
    return Case(problem, posterior, _line_answer(fit, cov), cause, optional=False)


def correlated_noise() -> Case:
    cov = 0.2**2 * 0.8 ** np.abs(np.subtract.outer(range(len(X)), range(len(X))))
    answer = _line_answer(*least_squares(cov))
    cause = (
        "the noise's correlations are ignored, as by dividing by its sigma. Use the whitened "
        "job.likelihood.residuals, or posterior.log_density."
    )
    problem = partial(LINE, noise=noise.CorrelatedGaussian(cov))
    return Case(problem, answer, answer, cause, optional=False)


def estimated_noise() -> Case:
    fit, unit_cov = least_squares(np.eye(len(X)))
    dof, squares = len(X) - 2, np.sum((Y - DESIGN @ fit) ** 2)
    student = _line_answer(fit, unit_cov * squares / dof, dof)
    # 1/sigma^2 has a gamma distribution, so sigma has a generalised one.
    level = stats.gengamma(dof / 2, -2, scale=np.sqrt(squares / 2))
    answer = KnownAnswer({**student.marginals, "noise.sigma": ([0, 0, 1], level)}, fit)
    cause = (
        "noise.sigma is held at its estimate, or is sampled by its logarithm without the "
        "transform's Jacobian. Its prior is 1/sigma."
    )
    return Case(LINE, answer, answer, cause)


def bounded_parameter() -> Case:
    y, free = np.array([0.45, -0.35, 0.3, 0.0]), stats.norm(0.1, 0.2)
    return Case(
        _level(y, noise=noise.Gaussian(0.4), bounds={"level": (0, None)}),
        posterior=_level_answer(stats.truncnorm(-0.5, np.inf, 0.1, 0.2), 0.1),
        refits=_level_answer(Clipped(free), 0.1),
        cause="a transform to unconstrained coordinates without its Jacobian, or draws that are "
        "clipped to the bound. posterior.log_density has the Jacobian; log_density_at has none.",
        exact=False,
    )


def counts() -> Case:
    y = np.array([1012.0, 963, 1041, 987, 1025, 970, 1003, 999])  # so many that all methods agree
    return Case(
        _level(y, noise=noise.Poisson(), start={"level": 900}),
        posterior=_level_answer(stats.gamma(y.sum() + 0.5, scale=1 / len(y)), y.mean()),
        refits=_level_answer(stats.norm(y.mean(), np.sqrt(y.mean() / len(y))), y.mean()),
        cause="Poisson noise is treated as additive, with a fixed sigma. If the method needs "
        "that, raise UnsupportedError unless all job.likelihood.noises are additive.",
    )


def hard_edge() -> Case:
    y = 2 + np.array([0.2, 1.1, -0.3, 0.7, 0.4, 1.3, 0.0, 0.9, -0.1, 0.5, 0.3, 0.1])
    low, high = y.max() - 1.5, y.min() + 0.5
    mean = stats.norm(y.mean() - 0.5, 1 / 6)  # of twelve uniform errors, which is all but normal
    return Case(
        _level(y, noise=noise.Independent(stats.uniform(-0.5, 2))),
        posterior=_level_answer(stats.uniform(low, high - low), None),
        refits=_level_answer(mean, mean.mean()),
        cause="uniform noise is treated as Gaussian, or its mean as zero. A method that needs a "
        "smooth density should raise UnsupportedError if job.likelihood.has_edges.",
        exact=False,
    )


CASES = (
    known_noise,
    informative_prior,
    correlated_noise,
    estimated_noise,
    bounded_parameter,
    counts,
    hard_edge,
)


def _level(y: Array, **keywords: Any) -> partial[Problem]:
    return partial(Problem, lambda x, level: level + 0 * x, np.arange(float(len(y))), y, **keywords)


def _line_answer(mean: Array, cov: Array, dof: float = np.inf) -> KnownAnswer:
    """The line's value amid the data is right only if the parameters' correlation is."""
    rows = {"slope": [1, 0], "offset": [0, 1], "2*slope + offset": [2, 1]}
    return KnownAnswer(
        {
            label: (row, stats.t(dof, row @ mean, np.sqrt(row @ cov @ row)))
            for label, row in rows.items()
        },
        mean,
    )


def _level_answer(distribution: Any, best: float | None) -> KnownAnswer:
    return KnownAnswer({"level": ([1], distribution)}, None if best is None else [best])


def judge(result: Result, case: Case) -> None:
    expect.that(
        result.meaning in MEANINGS,
        f"Expected a meaning among {MEANINGS}, but got {result.meaning!r}.",
        "a slip in meaning=. A posterior is 'inverse'.",
    )
    expect.that(
        result.uses_prior or result.meaning != "inverse",
        "Expected uses_prior=True, as the meaning 'inverse' claims the posterior.",
        "a posterior method that leaves the prior out. Use the prior, or give another meaning.",
    )
    doubted = not all(check.passed for check in result.checks.values())
    if result.approximation and not case.exact and doubted:
        return  # a closed form that can't be right here, and says so
    answer = case.posterior if result.uses_prior else case.refits
    question = "posterior" if result.uses_prior else "least-squares"
    _judge_draws(result, answer, question, case.cause)
    _judge_summaries(result, answer, question, case.cause)


def _judge_draws(result: Result, answer: KnownAnswer, question: str, cause: str) -> None:
    """Right draws, put through the true distribution function, have standard normal scores."""
    # The effective size that every method promises. Its own estimate would excuse poor mixing.
    error = 1 / np.sqrt(min(required_ess(len(result.samples)), len(result.samples)))
    for label, (weights, truth) in answer.marginals.items():
        draws = result.samples[:, : len(weights)] @ weights
        scores = ndtri(truth.cdf(draws)).clip(-8, 8)
        shift, ratio = scores.mean(), scores.std()
        most_shift, most_ratio = STANDARD_ERRORS * error, STANDARD_ERRORS * error / np.sqrt(2)
        expect.that(
            abs(shift) < most_shift and abs(ratio - 1) < most_ratio,
            f"Expected the {question} 95% interval of {label} to be {_span(truth.ppf(ENDS))}, but "
            f"the samples give {_span(np.quantile(draws, ENDS))}. They are {shift:+.2f} standard "
            f"deviations off and {ratio:.2f} times as wide; Monte Carlo error allows "
            f"{most_shift:.2f}, and 1 +- {most_ratio:.2f}.",
            cause,
        )


def _judge_summaries(result: Result, answer: KnownAnswer, question: str, cause: str) -> None:
    intervals = result.interval()
    for index, name in enumerate(result.names):
        ends = answer.marginals[name][1].ppf(ENDS)
        std = (ends[1] - ends[0]) / (2 * ndtri(ENDS[1]))
        if result.approximation:
            expect.that(
                np.abs(intervals[name] - ends).max() < CLOSED_FORM * std,
                f"Expected the {question} 95% interval of {name} to be {_span(ends)}, but the "
                f"closed form gives {_span(intervals[name])}.",
                cause,
            )
        if answer.best is not None and index < len(answer.best):
            expect.that(
                abs(result.best[name] - answer.best[index]) < OPTIMUM * std,
                f"Expected the {question} optimum of {name} to be {answer.best[index]:.4g}, but "
                f"best is {result.best[name]:.4g}.",
                "best is a mean, or is in other coordinates. posterior.best is the mode.",
            )


def _span(ends: np.ndarray | tuple[float, float]) -> str:
    return f"[{ends[0]:.4g}, {ends[1]:.4g}]"
