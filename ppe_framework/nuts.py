"""What every NUTS adapter shares: options, refusals, warm-up and the retry on divergences.

In whitened coordinates little is left to tune, so all chains share one short warm-up.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ppe_framework.checks import Check
from ppe_framework.errors import InputError, UnsupportedError
from ppe_framework.job import Job
from ppe_framework.numerics.chains import Draws
from ppe_framework.numerics.posterior import Posterior
from ppe_framework.options import require_count
from ppe_framework.protocols import Array
from ppe_framework.result import Result

RETRIES = 4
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
    """An estimator that lacks only its `kernel`. `warmup` is in steps of each chain."""

    chains: int | None = None
    warmup: int = 100
    target_accept: float = 0.9
    starts: int | None = None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        if self.chains is not None:
            require_count("chains", self.chains, most=1000)
        require_count("warmup", self.warmup, least=0, most=1_000_000)
        if not 0 < self.target_accept < 1:
            raise InputError(
                f"target_accept is {self.target_accept!r}, but must lie between 0 and 1, as 0.9 does."
            )

    @abstractmethod
    def kernel(self, posterior: Posterior, rng: np.random.Generator) -> Kernel: ...

    def estimate(self, job: Job) -> Result:
        if job.likelihood.has_edges:
            raise UnsupportedError(
                f"{job.method} follows gradients, which can't see the hard edge that this noise "
                "gives the likelihood. Use 'emcee', 'imh' or 'smc'."
            )
        return job.sample(self._run, starts=self.starts, max_evaluations=self.max_evaluations)

    def _run(self, posterior: Posterior, job: Job) -> Iterator[Draws]:
        if posterior.modes_apart:
            raise UnsupportedError(
                f"The posterior has separate modes, and {job.method} can't travel between them to "
                "weigh them. Use 'smc', 'imh' or 'emcee', or bounds that keep one mode."
            )
        kernel = self.kernel(posterior, job.rng)
        z = posterior.initial_points(self.chains or kernel.chains, job.rng)
        chains = Chains(kernel, z, self.target_accept)
        wanted = -(-kernel.surplus * job.draws // len(z))
        for retry in range(RETRIES + 1):
            yield from chains.warm_up(self.warmup)
            done = 0
            while True:
                steps = wanted - done if done < wanted else max(done // 4, 10)
                stretch = chains.advance(min(steps, chains.affordable, self._allowance(chains)))
                diverged = int(stretch.stats["diverging"].sum())
                checks = {**stretch.checks, "divergences": chains.divergences(diverged)}
                if diverged and retry < RETRIES:
                    yield replace(stretch, checks=checks, warmup=True)
                    break
                yield replace(stretch, checks=checks, restart=not done)
                done += stretch.z.shape[1]
            chains.slow_down()

    def _allowance(self, chains: "Chains") -> int:
        """The most steps in a stretch, so that a small budget is not overshot by much."""
        each = 4 * chains.z.size * chains.leapfrogs
        return max(int((self.max_evaluations or 1e18) / each), 1)


class Chains:
    """Where the chains are, `z`, and the tuning that they share."""

    def __init__(self, kernel: Kernel, z: Array, target: float) -> None:
        self.kernel, self.z, self.target = kernel, z, target
        self.variances = np.ones(z.shape[1])
        # About right for a standard normal. Rejections grow as the square of the step.
        self.step_size = min(3 * np.sqrt(1 - target), 1.5) * z.shape[1] ** -0.2
        self.ceiling = np.inf
        self.leapfrogs = 3.0  # in one step, lately

    @property
    def affordable(self) -> int:
        return max(int(self.kernel.stretch / self.leapfrogs / len(self.z)), 1)

    def advance(self, steps: int) -> Draws:
        stretch = self.kernel.advance(self.z, steps, self.step_size, self.variances)
        self.z, self.leapfrogs = stretch.z[:, -1], stretch.stats["n_steps"].mean()
        sizes = np.full(stretch.z.shape[:2], self.step_size)
        return replace(stretch, stats={**stretch.stats, "step_size": sizes})

    def warm_up(self, steps: int) -> Generator[Draws]:
        """Tune the step size by stochastic approximation, and the masses once, half way."""
        visited, blocks, age = [], -(-steps // BLOCK), 0
        for block in range(blocks):
            stretch = self.advance(min(BLOCK, steps - block * BLOCK))
            yield replace(stretch, warmup=True)
            visited.append(stretch.z)
            age += 1
            excess = (1 - stretch.stats["acceptance_rate"].mean()) / (1 - self.target) - 1
            self.step_size *= np.exp(-0.4 * min(excess, 4) / age**0.7)
            self.step_size = min(self.step_size, self.ceiling)
            if block == blocks // 2 and block and self.ceiling == np.inf:
                self._fit_masses(np.concatenate(visited, axis=1).reshape(-1, self.z.shape[1]))
                age = 2

    def slow_down(self) -> None:
        self.target = 1 - (1 - self.target) / 4
        self.step_size = self.ceiling = self.step_size / 2

    def divergences(self, count: int) -> Check:
        if not count:
            return Check(0, True, f"No step diverged, at a target acceptance of {self.target:.4g}.")
        return Check(
            count,
            False,
            f"{count} steps diverged at a target acceptance of {self.target:.4g}, so part of "
            "the posterior may be missing. Give bounds that keep out values at which the model "
            "fails or jumps, or use 'emcee'.",
        )

    def _fit_masses(self, z: Array) -> None:
        """Keep the whitening's unit variances, but for departures that are more than noise."""
        logs = np.log(np.maximum(z.var(axis=0), 1e-4))
        logs -= np.clip(logs, *np.array([-4, 4]) / np.sqrt(len(z)))
        self.variances = np.exp(logs - logs.mean())
