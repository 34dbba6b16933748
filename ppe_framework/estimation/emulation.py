"""A slow model's answer, found on a surrogate and corrected by true evaluations.

The surrogate passes through the model's values at more and more of its own draws. Each new batch
first tests it: the draws' weights are the density after it over the density before.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import ConvergenceError
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import covariance_root, lengths
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.estimation.answers import Answers
from ppe_framework.likelihood.likelihood import LARGE, Likelihood
from ppe_framework.models.emulator import Emulator, Patch
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.numerics.surrogate import farthest, whitened
from ppe_framework.posterior.dense import DensePosterior
from ppe_framework.posterior.jeffreys import Jeffreys
from ppe_framework.posterior.landscape import Landscape
from ppe_framework.posterior.modes import Mode
from ppe_framework.posterior.ridges import Ridge
from ppe_framework.results.result import Result
from ppe_framework.sampling.chains import thin
from ppe_framework.sampling.weights import Weights, normalised

MOST_PARAMETERS = 20  # beyond which a spline needs more nodes than a sampler does draws
APART = 8  # standard deviations between modes, from which each has a spline of its own
WIDENING = 1.5  # of the first nodes, over the Laplace approximation
DEPTH = 12  # in the log density, down to which a path's nodes are the spline's too
# True evaluations that test an answer. The three quarters that are taken at random find a fault in
# 1% of the mass nine times in ten.
TESTS = 320
LOOKED_AT = 4000  # draws, among which the others are the farthest from any node
MOST_NODES = 1400  # after which the model itself is sampled
REFINING = "Refining a surrogate"
# The weights' variance. Its root is about the most by which they could move a mean, in u.
CLOSE, CLOSE_FOR_LINEAR = 0.03, 0.003


def suits(likelihood: Likelihood) -> bool:
    """Errors in x would give a spline too many dimensions, and hard edges ask for every digit."""
    has_own_x = any(dataset.x_noise for dataset in likelihood.problem.datasets)
    is_small = likelihood.parameters.model_size <= MOST_PARAMETERS and likelihood.size <= LARGE
    return is_small and not (likelihood.is_cost_known or has_own_x or likelihood.has_edges)


class _Emulated(DensePosterior):
    _collapsed = None  # it would ask the surrogate about amplitudes of 0, where that knows nothing


class Emulation:
    """The `job`'s posterior over a `landscape` that the model itself has shown."""

    def __init__(
        self, job: Answers, landscape: Landscape, levels: Array, checks: dict[str, Check]
    ) -> None:
        self._job, self._found = job, (landscape, levels, checks)
        main, centres = landscape.modes[0], [landscape.modes[0].point]
        std = np.fmin(main.optimum.std, 1e300)
        for mode in landscape.modes[1:]:
            centres += [mode.point] * bool((lengths((centres - mode.point) / std) > APART).all())
        self._emulators = [
            (part, Emulator(exact, np.array(centres)[:, part.columns], std[part.columns]))
            for part in job.likelihood.parts
            if not (exact := part.term.evaluator).stacks
        ]
        self._nodes = np.empty((0, len(std)))
        self._prior: Patch | None = None
        self._learn(_first_nodes(landscape, job.rng), REFINING)
        if landscape.open:
            self._learn_prior()
        self._renew()

    def corrected(self, answer: Callable[[], Result], explore: Callable[[], Result]) -> Result:
        """`answer`, once true evaluations bear out the surrogate, and otherwise on the model.

        `explore` gives a few draws quickly, and serves until the surrogate is close.
        """
        job = self._job
        is_close = self._posterior.is_compact
        while len(self._nodes) < MOST_NODES:
            result, error = self._run(answer if is_close else explore)
            if result is None:
                break
            draws = result.all_draws if result.posterior_draws is None else result.posterior_draws
            count = max(TESTS if is_close else 16 * draws.shape[1], len(self._nodes) // 24 * 8)
            random = 3 * count // 4 if is_close else count // 2
            logs, variance = self._tested(draws, random, count - random, is_close)
            most = CLOSE_FOR_LINEAR if result.approximation else CLOSE
            if is_close and variance < min(most, random / max(job.draws, 4000)):
                result = self._reweighted(result, logs, variance / random)
                if error:
                    error.result = result
                    raise error
                return result
            if not self._prior and len(self._nodes) > MOST_NODES / 2:
                self._learn_prior()
            is_close = variance < 10 * CLOSE
            self._renew()
        job.shared.posterior = DensePosterior(*self._found)
        result = answer()
        message = (
            f"True evaluations showed a surrogate on {len(self._nodes):,} points to be wrong, as "
            "at a jump, so the model itself was sampled."
        )
        return replace(result, checks={**result.checks, "surrogate": Check(0, True, message)})

    def _renew(self) -> None:
        with self._in_use():
            self._job.shared.posterior = self._posterior = _Emulated(*self._found)
        if self._prior and (jeffreys := self._posterior.jeffreys):
            jeffreys.surrogate, jeffreys.exact = None, self._log_prior

    def _run(self, find: Callable[[], Result]) -> tuple[Result | None, ConvergenceError | None]:
        """Draws that fall short may be the surrogate's fault, and still show where to refine it."""
        with self._in_use():
            try:
                return find(), None
            except ConvergenceError as error:
                if self._job.budget.seconds_left < 0:
                    raise
                return error.result, error

    def _tested(
        self, draws: Array, random: int, outlying: int, is_last: bool
    ) -> tuple[Array, float]:
        """The log weights of all `draws`, and the weights' variance, from true evaluations at some
        `random` draws and some `outlying` ones.
        """
        size, likelihood = self._posterior.size, self._job.likelihood
        some = self._job.rng.permutation(draws[np.isfinite(draws).all(axis=1)])[:LOOKED_AT]
        if len(np.unique(some, axis=0)) < random:  # chains that are stuck agree with any surrogate
            self._learn(some[:random, :size], REFINING)
            return np.zeros(len(draws)), np.inf
        points, levels = np.split(some, [size], axis=1)
        nodes = np.vstack([self._nodes, points[:random]])
        known, z = np.split(whitened(np.vstack([nodes, points])), [len(nodes)])
        if jeffreys := self._posterior.jeffreys:
            jeffreys.surrogate = None  # it would not follow the surrogate
        before, phase = self._log_density(draws), "Testing the answer" if is_last else REFINING
        with self._in_use():
            claimed = likelihood.log_density(points[:random], levels[:random])
        self._learn(np.vstack([points[:random], points[farthest(z, known, outlying)]]), phase)
        logs = self._log_density(draws) - before
        # A draw that has gained much weight may show a new fault, and not an old one mended.
        if heavy := int((logs > np.median(logs) + 1).sum()):
            self._learn(draws[np.argsort(-logs)[: min(heavy, 16)], :size], phase)
            logs = self._log_density(draws) - before
        logs = np.where(np.isfinite(logs), logs, -np.inf)
        # The new spline may smooth over what is rough, so the model's own values count too.
        true = likelihood.log_density(points[:random], levels[:random]) - claimed
        return logs, max(np.mean((len(w) * normalised(w) - 1) ** 2) for w in (logs, true))

    def _log_density(self, draws: Array) -> Array:
        with self._in_use():
            return self._posterior.log_density_at(draws)

    def _learn(self, points: Array, phase: str) -> None:
        self._nodes = np.vstack([self._nodes, points])
        with progress(phase, calls=len(points) * len(self._emulators)):
            for part, emulator in self._emulators:
                emulator.learn(points[:, part.columns])
        if self._prior:
            self._learn_prior()

    def _learn_prior(self) -> None:
        """Give Jeffreys' prior a spline of its own, through true Jacobians at some of the nodes.

        The slopes of the model's invent mass where that smooths a jump or wavers on a plateau.
        """
        rows = (np.arange(len(self._nodes)) ** 1.4).astype(int)  # ever fewer, since each is costly
        points = np.unique(self._nodes[rows[rows < len(self._nodes)]], axis=0)
        expansion = self._found[0].expansion
        if expansion.objective.has_jeffreys.any():
            with progress(REFINING):
                logs = Jeffreys(expansion).log_density(points)
            self._prior, self._highest = Patch(points, logs[:, None]), logs.max() + 1

    def _log_prior(self, points: Array) -> Array:
        assert self._prior
        logs = self._prior.values(points)[:, 0] if len(points) else np.empty(0)
        return np.nan_to_num(np.minimum(logs, self._highest), nan=-np.inf)

    def _reweighted(self, result: Result, logs: Array, error: float) -> Result:
        """The chains resampled systematically, which repeats or drops very few draws.

        `error` is the variance that the tests leave in a mean, as a share of the posterior's.
        """
        job, checks = self._job, dict(result.checks)
        ess = 1 / (error + 1 / (checks["ess_bulk"].value if "ess_bulk" in checks else job.draws))
        message = (
            "The answer was found on a surrogate of the model. With the weights from true "
            f"evaluations, its effective sample size is {ess:.0f}."
        )
        checks |= {"ess": Check(ess, True, message), **job.failure_checks()}
        result = replace(result, checks=checks, evaluations=job.likelihood.evaluations)
        if result.approximation:
            return result
        if evidence := result.reported_evidence:
            log = evidence.log + Evidence.of_weights(logs).log
            evidence = Evidence(log, math.hypot(evidence.error, math.sqrt(error)))
        rows = Weights(logs).resampled(len(logs), job.rng)
        samples, chains = result.all_draws[rows], result.chains
        if chains is not None:
            samples = thin(chains := samples.reshape(chains.shape), len(result.samples))
        return replace(result, samples=samples, chains=chains, reported_evidence=evidence)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        budget = self._job.budget
        held, budget.evaluations = (budget.evaluations, budget.has_ended), math.inf
        for part, emulator in self._emulators:
            part.term.evaluator, emulator.evaluations = cast(VerifiedEvaluator, emulator), 0
        try:
            yield
        finally:
            budget.evaluations, budget.has_ended = held
            for part, emulator in self._emulators:
                part.term.evaluator = emulator.exact


def _first_nodes(landscape: Landscape, rng: np.random.Generator) -> Array:
    """The modes and their paths, whose values are known, and points scattered about them."""
    size, main = len(landscape.modes[0].point), landscape.modes[0]
    nodes = []
    for mode in (*landscape.modes, *landscape.humps):
        share = np.exp(min(mode.log_mass - main.log_mass, 0) / 4)
        count = max(int(share * (16 * size + 8)) // (1 + len(landscape.humps) // 3), 2 * size)
        found = _about(mode, 20 * count, rng)
        nodes += [mode.point, found[mode.region.holds(found)][:count]]
        for path in mode.paths:
            points = path.nodes.points[path.log_density > path.log_density.max() - DEPTH]
            nodes.append(points[mode.region.holds(points)])
    return np.vstack(nodes)


def _about(mode: Mode, count: int, rng: np.random.Generator) -> Array:
    size, root = len(mode.point), covariance_root(mode.optimum.root)
    found = [mode.point + WIDENING * rng.standard_normal((count, size)) @ root.T]
    for ridge in (Ridge(mode.objective, path) for path in mode.paths if len(path.nodes) > 2):
        offsets = np.zeros((count, size - 1 + len(mode.objective.counts)))
        offsets[:, : size - 1] = WIDENING * rng.standard_normal((count, size - 1))
        found.append(ridge.place(ridge.sample_positions(count, rng), offsets)[:, :size])
    points = rng.permutation(np.vstack(found))
    return points[(points == mode.objective.clip(points)).all(axis=1)]
