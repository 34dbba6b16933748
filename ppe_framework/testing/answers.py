"""Judge a result by the question that it says it answers."""

import numpy as np
from scipy.special import ndtri

from ppe_framework.results.result import Result
from ppe_framework.sampling.diagnostics import required_ess
from ppe_framework.testing import expect
from ppe_framework.testing.cases import Answer, Case
from ppe_framework.testing.expect import STANDARD_ERRORS

MEANINGS = ("inverse", "forward", "resampled", "both")
ENDS = np.array([0.025, 0.975])
CLOSED_FORM = 0.1  # standard uncertainties: what `linear_holds` asks of an interval's ends
OPTIMUM = 0.25  # standard uncertainties: the best of a few thousand draws comes closer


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


def _judge_draws(result: Result, answer: Answer, question: str, cause: str) -> None:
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


def _judge_summaries(result: Result, answer: Answer, question: str, cause: str) -> None:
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
