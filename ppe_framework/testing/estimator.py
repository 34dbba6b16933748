"""The checks on an estimator."""

import copy
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from ppe_framework import noise
from ppe_framework.base import registry
from ppe_framework.base.errors import ConvergenceError, IdentifiabilityError, UnsupportedError
from ppe_framework.base.options import require_count
from ppe_framework.base.types import Array
from ppe_framework.estimation.estimate import estimate_quietly, options_of
from ppe_framework.estimation.job import Estimator
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.sampling.diagnostics import LEAST_ESS
from ppe_framework.testing import cases, expect
from ppe_framework.testing.cases import judge
from ppe_framework.testing.expect import Checks, ConformanceError

DRAWS = 4000  # more make a sharper test, and a slower one
FEW_DRAWS = 101  # a prime, which no number of chains divides
RESERVED = ("problem", "method", "draws", "seed", "name")  # keywords that no option may take
WIDE = stats.uniform(-20, 40)  # a proper prior that changes no answer


def checks(draws: int = DRAWS, seed: int = 1) -> Checks:
    require_count("draws", draws, least=2 * LEAST_ESS)
    require_count("seed", seed, least=0)
    return {
        "shapes_and_names": shapes_and_names,
        **{case.__name__: partial(known_answer, case, draws, seed) for case in cases.CASES},
        "evidence": partial(evidence, draws, seed),
        "seeding": seeding,
        "undetermined_parameters": undetermined_parameters,
        "options": partial(expect.sound_options, use=_quick_run, reserved=RESERVED),
    }


def shapes_and_names(estimator: Estimator) -> None:
    """A vector parameter, a fixed one, and two values for each observation."""

    def model(x: Array, gain: float, beta: Array) -> Array:
        return np.stack([gain * beta[0] * x, beta[1] + 0 * x], axis=-1)

    y = np.column_stack([cases.Y, cases.Y - 2 * cases.X])
    make = partial(Problem, model, cases.X, y, start={"beta": [1, 1]}, fixed={"gain": 2})
    _required(estimator, partial(make, noise=noise.Gaussian(0.5)), FEW_DRAWS, 1)


def known_answer(
    make: Callable[[], cases.Case], draws: int, seed: int, estimator: Estimator
) -> str | None:
    case = make()
    try:
        result = (_run if case.optional else _required)(estimator, case.problem, draws, seed)
    except UnsupportedError as refusal:
        return _honest(refusal, estimator)
    except ConvergenceError as error:
        raise ConformanceError(
            f"Expected an answer to this easy problem, but: {error} Likely cause: {case.cause}"
        ) from error
    judge(result, case)
    return None


def evidence(draws: int, seed: int, estimator: Estimator) -> str | None:
    """A line under Gaussian priors, one of which a bound cuts in half."""
    centre, widths = np.array([2.0, 1.0]), np.array([0.5, 2.0])
    priors = dict(zip(("slope", "offset"), map(stats.norm, centre, widths), strict=True))
    make = partial(cases.known_noise().problem, prior=priors, bounds={"offset": (1, None)})
    try:
        found = _run(estimator, make, draws, seed).reported_evidence
    except UnsupportedError as refusal:
        return _honest(refusal, estimator)
    if found is None:
        return None
    cross = widths[:, None] ** 2 * cases.DESIGN.T
    data = stats.multivariate_normal(
        cases.DESIGN @ centre, cases.DESIGN @ cross + np.diag(cases.SIGMA**2)
    )
    gain = np.linalg.solve(data.cov, cross[1])
    offset = stats.norm(1 + gain @ (cases.Y - data.mean), np.sqrt(widths[1] ** 2 - gain @ cross[1]))
    exact = data.logpdf(cases.Y) + offset.logsf(1) + np.log(2)
    expect.that(
        abs(found.log - exact) < expect.STANDARD_ERRORS * found.error + 1e-3,
        f"Expected the log evidence {exact:.3f}, but got {found.log:.3f} +- {found.error:.3f}.",
        "a constant is missing from the density that the points were drawn from, or the error is "
        "too small. Give the log of the integral of exp(posterior.log_density(z)) over z.",
    )
    return None


def seeding(estimator: Estimator) -> None:
    states = []

    def draw(seed: int) -> Array:
        samples = _quick_run(estimator, seed).samples
        states.append(np.random.get_state())  # noqa: NPY002
        return samples

    expect.seeded(draw, "job.rng")
    # From the end of the first run, since some libraries draw numbers as they are imported.
    expect.untouched("NumPy's global random state", states[0], states[-1])


def undetermined_parameters(estimator: Estimator) -> str | None:
    problem = Problem(lambda x, a, b: (a + b) * x, cases.X, cases.Y, noise=noise.Gaussian(0.5))
    try:
        estimate_quietly(problem, estimator, draws=FEW_DRAWS, seed=1)
    except IdentifiabilityError:
        return None
    except UnsupportedError as refusal:
        return _honest(refusal, estimator)
    except Exception as error:  # the plugin's
        found = f"{type(error).__name__}: {error}"
    else:
        found = "a result"
    raise ConformanceError(
        f"Expected IdentifiabilityError for the model (a + b)*x, but got {found}. Likely cause: "
        "the estimator calls none of job.fit, job.laplace, job.posterior and job.sample, which "
        "raise it, or it catches their error."
    )


def _quick_run(estimator: Estimator, seed: int = 1) -> Result:
    return _required(estimator, cases.known_noise().problem, FEW_DRAWS, seed)


def _required(estimator: Estimator, make: partial[Problem], draws: int, seed: int) -> Result:
    """The answer to a problem that no method may refuse, except for want of a proper prior."""
    with suppress(UnsupportedError):
        return _run(estimator, make, draws, seed)
    proper = partial(make, prior=dict.fromkeys(make().names, WIDE) | make.keywords.get("prior", {}))
    try:
        return _run(estimator, proper, draws, seed)
    except UnsupportedError as refusal:
        raise ConformanceError(
            f"Expected an answer for a linear model with known Gaussian noise and proper priors, "
            f"which every method must treat, but it was refused: {refusal}"
        ) from refusal


def _honest(refusal: UnsupportedError, estimator: Estimator) -> str:
    others = {plugin.name for plugin in registry.available("estimator")}
    others.discard(registry.name_of(estimator))
    expect.that(
        others & set(re.findall(r"[\w-]+", str(refusal))),
        f"Expected the refusal to name a method that can treat the problem, but got: {refusal}",
        "the message lacks a remedy, such as \"Use 'auto'.\"",
    )
    return str(refusal)


def _run(estimator: Estimator, make: partial[Problem], draws: int, seed: int) -> Result:
    """One run, with all that must hold of any run."""
    problem = make()
    before = copy.deepcopy(_inputs(estimator, problem))
    result = estimate_quietly(problem, estimator, draws=draws, seed=seed)
    for label, after in _inputs(estimator, problem).items():
        expect.untouched(label, before[label], after)
    expect.that(
        isinstance(result, Result) and result.names == tuple(result.best) == problem.names,
        f"Expected a Result for {problem.names}, but got {getattr(result, 'names', result)!r}.",
        "estimate does not return what job.sample, job.from_samples or job.closed_form gave.",
    )
    expect.that(
        np.shape(result.samples) == (draws, len(problem.names)),
        f"Expected samples of shape {(draws, len(problem.names))}, but got "
        f"{np.shape(result.samples)}.",
        "there must be exactly job.draws rows, and a column for each of job.problem.names, "
        "estimated noise levels included.",
    )
    if result.chains is not None:
        expect.shape("chains", result.chains, (*result.chains.shape[:2], len(problem.names)))
    parameters = problem.parameters
    points = result.samples[:, : len(parameters.names)]
    expect.that(
        np.isfinite(result.samples).all()
        and ((points >= parameters.lower) & (points <= parameters.upper)).all(),
        "Expected samples that are finite and inside the bounds, but some are not.",
        "job.problem.parameters.lower and .upper are ignored, or posterior.values(z) is missing.",
    )
    return result


def _inputs(estimator: Estimator, problem: Problem) -> dict[str, Any]:
    dataset, parameters = problem.datasets[0], problem.parameters
    return {
        "the data": (dataset.x, dataset.observations.values, dataset.noise.sigma),
        "the start and the bounds": (parameters.start, parameters.lower, parameters.upper),
        "the estimator's options": repr(options_of(estimator)),
    }
