"""What every NUTS adapter shares: options, refusals, warm-up and the retry on divergences.

In whitened coordinates little is left to tune, so all chains share one short warm-up.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.options import require_count
from ppe_framework.base.types import Array
from ppe_framework.estimation.job import Job
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.results.result import Result
from ppe_framework.sampling.chains import Draws
from ppe_framework.sampling.stiffness import stable_step

RETRIES = 5  # each with half the step size
BLOCK = 5  # warm-up steps between two changes of the step size


class Kernel(Protocol):
    """A backend's NUTS transition on one posterior.

    Attributes:
        chains: how many chains suit it.
        stretch: about how many gradients make a call worth its overhead, yet let Ctrl-C in.
        surplus: how many draws are worth making for each that is wanted.
    """

    chains: int
    stretch: int
    surplus: int

    def advance(self, z: Array, steps: int, step_size: float, variances: Array) -> Draws:
        """Move chains on from `z`, `(chain, dimension)`, with the inverse masses `variances`.

        The statistics include `diverging`, `acceptance_rate` and `n_steps`.
        """


@dataclass(frozen=True, kw_only=True)
class Nuts(ABC):
    """An estimator that lacks only its `kernel`. `warmup` is in steps of each chain.

    Unless it is to `marginalise` the groups of a problem, it samples their values too. With None
    it does so where they compile.
    """

    chains: int | None = None
    warmup: int | None = None
    target_accept: float = 0.9
    marginalise: bool | None = True
    starts: int | None = None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        if self.chains is not None:
            require_count("chains", self.chains, most=1000)
        if self.warmup is not None:
            require_count("warmup", self.warmup, least=0, most=1_000_000)
        if not 0 < self.target_accept < 1:
            raise InputError(
                f"target_accept is {self.target_accept!r}, but must lie between 0 and 1."
            )

    @abstractmethod
    def kernel(self, posterior: Posterior, rng: np.random.Generator) -> Kernel: ...

    def estimate(self, job: Job) -> Result:
        if job.likelihood.has_edges:
            raise UnsupportedError(
                f"{job.method} follows gradients, which can't see the hard edge that this noise "
                "gives the likelihood. Use 'emcee', 'imh' or 'smc'."
            )
        return job.sample(
            self._run, starts=self.starts, max_evaluations=self.max_evaluations, frame=self._frame
        )

    def _frame(self, posterior: Posterior) -> Posterior:
        if self.marginalise:
            return posterior
        return posterior.unmarginalised(required=self.marginalise is not None)

    def _run(self, posterior: Posterior, job: Job) -> Iterator[Draws]:
        if posterior.modes_apart:
            raise UnsupportedError(
                f"The posterior has separate modes, and {job.method} can't travel between them to "
                "weigh them. Use 'smc', 'imh' or 'emcee', or bounds that keep one mode."
            )
        kernel = self.kernel(posterior, job.rng)
        z = posterior.initial_points(self.chains or kernel.chains, job.rng)
        chains = NutsChains(posterior, kernel, z, self.target_accept)
        steps = 100 if len(z) <= 8 else 30  # many chains tune sooner, as they do it together
        yield from chains.warm_up(steps if self.warmup is None else self.warmup)
        chains.step_size = min(chains.step_size, stable_step(posterior, chains.variances, job.rng))
        wanted = -(-kernel.surplus * job.draws // len(z))
        done, retries = 0, RETRIES
        while True:
            stretch = chains.advance(wanted - done if done < wanted else max(done // 4, 10))
            check = _divergences(stretch)
            stretch = replace(stretch, checks={**stretch.checks, "divergences": check})
            if check.passed or not retries:
                done *= not stretch.restart
                yield replace(stretch, restart=not done)
                done += stretch.z.shape[1]
            else:
                yield replace(stretch, warmup=True)
                chains.step_size /= 2
                done, retries = 0, retries - 1


class NutsChains:
    """Where the chains are, `z`, and the tuning that they share."""

    def __init__(self, posterior: Posterior, kernel: Kernel, z: Array, target: float) -> None:
        self.posterior, self.kernel, self.z, self.target = posterior, kernel, z, target
        self.variances = np.ones(z.shape[1])
        # About right for a standard normal. Rejections grow as the square of the step.
        self.step_size = min(3 * np.sqrt(1 - target), 1.5) * z.shape[1] ** -0.2
        self._pace = 1e-9  # seconds to a gradient, lately, with the backend's own work
        self._duration = 3 * self.step_size  # of a trajectory, lately

    def advance(self, most: int) -> Draws:
        """Take `most` steps, or as many as fit in one stretch."""
        size, seconds = self.z.shape[1], self.posterior.likelihood.budget.seconds_left
        allowed = self.posterior.allowance(self.kernel.stretch * size, 1 / 4) / size
        each = len(self.z) * self._duration / self.step_size
        steps = int(np.clip(min(allowed, seconds / 3 / self._pace) / each, 1, most))
        began = time.perf_counter()
        stretch = self.kernel.advance(self.z, steps, self.step_size, self.variances)
        self._pace = (time.perf_counter() - began) / stretch.stats["n_steps"].sum()
        self.z = stretch.z[:, -1]
        self._duration = stretch.stats["n_steps"].mean() * self.step_size
        sizes = np.full(stretch.z.shape[:2], self.step_size)
        return replace(stretch, stats={**stretch.stats, "step_size": sizes})

    def warm_up(self, steps: int) -> Iterator[Draws]:
        """Tune the step size by stochastic approximation, and the masses once, half way."""
        visited, done, age = [], 0, 1
        while done < steps:
            stretch = self.advance(min(BLOCK, steps - done))
            yield replace(stretch, warmup=True)
            visited.append(np.concatenate(stretch.z))
            excess = (1 - stretch.stats["acceptance_rate"].mean()) / (1 - self.target) - 1
            self.step_size *= np.exp(-0.4 * min(excess, 4) / age**0.7)
            before, done, age = done, done + stretch.z.shape[1], age + 1
            if BLOCK < before < steps / 2 <= done:
                self.variances, age = _variances(np.concatenate(visited)), 3


def _variances(z: Array) -> Array:
    """The whitening's unit variances, but for departures in the draws that are more than noise."""
    logs, noise = np.log(np.maximum(z.var(axis=0), 1e-4)), 4 / np.sqrt(len(z))
    logs -= np.clip(logs, -noise, noise)
    return np.exp(logs - logs.mean())


def _divergences(stretch: Draws) -> Check:
    if not (count := stretch.stats["diverging"].sum()):
        return Check(0, True, "No step diverged.")
    return Check(
        count,
        False,
        f"{count} steps diverged at a step size of {stretch.stats['step_size'].max():.2g}, so part "
        "of the posterior may be missing. Give bounds that keep out values at which the model "
        "fails or jumps, or use 'emcee'.",
    )
