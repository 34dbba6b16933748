"""A plugin at work in a small linear problem: the fits that its checks share, and the answers."""

import re
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import CheckWarning, ConvergenceError, UnsupportedError
from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.types import Array
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.estimation.redraw import load
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.sampling.student import Student
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks

CANDIDATES, PICKED = 20_000, 4000  # for the reference: more make it sharper and slower
CHANCES = np.array([0.1, 0.5, 0.9])  # the quantiles at which a sampler is held to the reference
SAMPLERS = ("auto", "imh", "smc", "emcee", "numpyro", "pymc")
DRAWS = 1000  # of each sampler, which trades in the same way


class Reference:
    """The answers, from the densities of the noise and prior and nothing else.

    The model is its parameters times `design`. `rough` draws say where to look for the mass.
    `points`, `(k, len(names))`, have the posterior's `weights`, and `draws` are picked from them.
    """

    def __init__(self, problem: Problem, design: Array, rough: Array) -> None:
        self.problem, self.design, self.dataset = problem, design, problem.datasets[0]
        parameters, rng = problem.parameters, np.random.default_rng(0)
        self.support = problem.support
        links = linked(rough, self.support)
        links = links[np.isfinite(links).all(axis=1)]
        self.cov = np.atleast_2d(np.cov(links.T))
        proposal = Student(links.mean(axis=0), 1.3 * np.linalg.cholesky(self.cov), 4)
        links = proposal.sample(CANDIDATES, rng)
        self.points = points = unlinked(links, self.support)
        logs = self.log_likelihood(points) + parameters.density().log_density(points)
        for level in problem.levels:
            logs += level.log_density(points[:, problem.names.index(level.name)])
        logs -= proposal.log_density(links) + np.log(link_slope(points, self.support)).sum(axis=1)
        weights = np.where(np.isfinite(logs), np.exp(logs - logs[np.isfinite(logs)].max()), 0)
        self.weights = weights / weights.sum()
        self.draws = rng.choice(points, PICKED, p=self.weights)

    def noise_at(self, points: Array) -> tuple[Any, Any]:
        return self.dataset.noise_at(
            dict(zip(self.problem.names, points.T[..., None], strict=True))
        )

    def log_terms(self, points: Array, y: Array | None = None) -> Array:
        noise, scale = self.noise_at(points)
        y = self.dataset.observations.values if y is None else y
        return noise.log_density(points[:, : len(self.design)] @ self.design, y, scale)

    def log_likelihood(self, points: Array) -> Array:
        return np.fmax(self.log_terms(points).sum(axis=1), -np.inf)

    def replicas(self) -> Array:
        """A new data set for each of `draws`."""
        noise, scale = self.noise_at(self.draws)
        predicted = self.draws[:, : len(self.design)] @ self.design
        return noise.sample(predicted, scale, np.random.default_rng(2))

    def highest(self, start: Array, held: int | None = None) -> float:
        """The greatest log likelihood near `start`, by a random search that narrows."""
        free, rng = np.arange(len(start)) != held, np.random.default_rng(0)
        root = np.linalg.cholesky(np.linalg.inv(np.linalg.inv(self.cov)[np.ix_(free, free)]))
        best = linked(start, self.support).clip(-700, 1e300)
        for width in 2 * 0.7 ** np.arange(20):
            tries = np.tile(best, (100, 1))
            tries[1:, free] += width * rng.standard_normal((99, free.sum())) @ root.T
            heights = self.log_likelihood(unlinked(tries, self.support))
            best = tries[heights.argmax()]
        return float(heights.max())

    def verify(self, result: Result) -> None:
        """Each parameter's quantiles, to the Monte Carlo error of both sets of draws."""
        ends = np.quantile(result.all_draws, CHANCES, axis=0)
        below = (self.points < ends[:, None]).swapaxes(1, 2) @ self.weights
        variance = CHANCES * (1 - CHANCES) * (2 / len(result.samples) + self.weights @ self.weights)
        misses = np.abs(below.T - CHANCES) / np.sqrt(variance)
        worst = int(misses.max(axis=1).argmax())
        expect.that(
            misses.max() < expect.STANDARD_ERRORS,
            f"Expected the posterior to have {CHANCES} below the quantiles that {result.method} "
            f"gives for {result.names[worst]}, but it has {below[:, worst].round(3)}.",
            "an optional member that belies the density, or a density that changes between calls.",
        )


class Subject:
    """The model of `problem` is its parameters times `design`. `again` is what `load` may need."""

    def __init__(self, problem: Problem, design: Array, **again: Any) -> None:
        self.problem, self.design, self.again = problem, design, again
        self.dataset, self._fits = problem.datasets[0], dict[str, Result]()

    def fit(self, method: str) -> Result:
        if method not in self._fits:
            draws = 200 if method == "forward" else DRAWS
            self._fits[method] = estimate_quietly(self.problem, method, draws=draws, seed=1)
        return self._fits[method]

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.problem, self.design, self.fit("auto").samples)


def uses(
    subject_of: Callable[[Any], Subject],
    samplers: Iterable[str] | None,
    functions: Iterable[Callable[[Subject], str | None]],
) -> Checks:
    """A check of each sampler, of a saved file and for each function. Without samplers, none."""
    if samplers is None:
        ready = {one.name for one in registry.available("estimator") if not one.fault}
        samplers = [name for name in SAMPLERS if name in ready]
    latest: list[Any] = [None, None]

    def run(function: Callable[[Subject], str | None], plugin: Any) -> str | None:
        with warnings.catch_warnings(action="ignore", category=CheckWarning):
            try:
                if latest[0] is not plugin:
                    latest[:] = plugin, subject_of(plugin)
                return function(latest[1])
            except UnsupportedError as refusal:
                if latest[0] is plugin:
                    _follow(latest[1], str(refusal))
                return str(refusal)

    named: dict[str, Any] = {name: partial(posterior, name) for name in samplers}
    others = {function.__name__: function for function in (*functions, saved)} if named else {}
    return {name: partial(run, function) for name, function in {**named, **others}.items()}


def posterior(method: str, subject: Subject) -> str | None:
    reference = subject.reference  # for which `auto` must answer
    try:
        result = subject.fit(method)
    except ConvergenceError as refusal:  # as from NUTS, where a density ends at a wall
        return str(refusal)
    reference.verify(result)
    compiled = result.checks.get("compiled")
    return compiled.message if compiled and compiled.value < 1 else None


def saved(subject: Subject) -> None:
    result, points = subject.fit("auto"), subject.reference.draws[:20]
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder) / "result.nc")
        load(path).save(path)  # what it can't restore must outlast this
        loaded = load(path, subject.dataset.model, **subject.again)
    again = Reference(loaded.problem, subject.design, result.samples)
    expect.that(
        np.allclose(again.log_likelihood(points), subject.reference.log_likelihood(points))
        and np.allclose(again.weights, subject.reference.weights, 1e-6, 1e-12),
        "Expected a loaded result to have the same likelihood and prior, but they differ.",
        "state that is no field of the dataclass, or that changes between calls.",
    )


def _follow(subject: Subject, refusal: str) -> None:
    """A refusal must name a method that works."""
    methods = {one.name for one in registry.available("estimator")}
    advised = re.findall(r"'(\w+)'", refusal.rpartition("se ")[2])  # as a user reads "Use 'smc'."
    named = [name for name in advised if name in methods]
    expect.that(
        named,
        f"Expected an answer, or a refusal that names a method, but got: {refusal}",
        "a member of the protocol that belies the others.",
    )
    subject.fit(named[0])
