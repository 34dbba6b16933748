"""The answers to a linear problem, from the densities of its noise and prior and nothing else."""

from typing import Any

import numpy as np

from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.types import Array
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.sampling.student import Student
from ppe_framework.testing import expect

CANDIDATES, DRAWS = 20_000, 4000
CHANCES = np.array([0.1, 0.5, 0.9])


class Reference:
    """The model is its parameters times `design`. `rough` draws say where to look for the mass.

    `points`, `(k, len(names))`, have the posterior's `weights`, and `draws` are picked from them.
    """

    def __init__(self, problem: Problem, design: Array, rough: Array) -> None:
        self.problem, self.design, self.dataset = problem, design, problem.datasets[0]
        parameters, rng = problem.parameters, np.random.default_rng(0)
        ends = np.reshape([(one.lower, one.upper) for one in problem.levels], (-1, 2)).T
        self.support = np.hstack([[parameters.lower, parameters.upper], ends])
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
        self.draws = rng.choice(points, DRAWS, p=self.weights)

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
