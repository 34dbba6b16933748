"""Forbes' independence Metropolis-Hastings.

A proposal does not depend on where a chain is, so all are evaluated in one batch. A chain then
moves from weight w to w' with probability min(1, w'/w), where w is posterior over proposal.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ppe_framework.plugin import Array, Check, Draws, Job, Posterior, Result, require_count
from ppe_samplers.components import ClosedForm, Component
from ppe_samplers.mixture import Weighted, adapt, first_proposal, normalised, pilot_size

STRETCH_VALUES = 2_000_000
STICKY = 60  # a weight this many times the mean holds a chain for about as many steps
READAPTATIONS = 3


@dataclass(frozen=True, kw_only=True)
class IndependenceSampler:
    """`proposal` is an adapted heavy-tailed mixture, N(a, V_a) or N(a, V_a^Q).

    Chains start from an importance sample, so `warmup` can be short.
    """

    proposal: Literal["adaptive", "linear", "quadratic"] = "adaptive"
    chains: int | None = None
    warmup: int = 10
    starts: int | None = None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        if self.chains is not None:
            require_count("chains", self.chains, most=100_000)
        require_count("warmup", self.warmup, least=0, most=1_000_000)

    def estimate(self, job: Job) -> Result:
        return job.sample(self._run, starts=self.starts, max_evaluations=self.max_evaluations)

    def _run(self, posterior: Posterior, job: Job) -> Iterator[Draws]:
        rng, count = job.rng, self.chains or int(np.clip(job.draws // 400, 8, 1000))
        budget = self.max_evaluations or np.inf
        stretch = min(job.draws, 500 if posterior.likelihood.is_costly else np.inf, budget / 2)
        stretch = np.clip(stretch, 8 * count, STRETCH_VALUES / posterior.dimension)
        steps = int(np.ceil(stretch / count))
        pilots = int(min(pilot_size(posterior), budget / 10 + 20))
        mixture, pilot = first_proposal(posterior, pilots, rng)
        for readaptations in range(READAPTATIONS + 1):
            mixture, pilot = adapt(posterior, mixture, pilot, rng)
            proposal = mixture if self.proposal == "adaptive" else self._closed_form(posterior, job)
            chains = Chains(posterior, proposal, _starts(posterior, pilot, count, rng), rng)
            for done in range(0, self.warmup, steps):
                chains.advance(min(steps, self.warmup - done))
            restart, length = True, steps
            while True:
                z, accepted, pilot = chains.advance(length)
                yield Draws(z, {"accepted": accepted}, chains.checks(), restart=restart)
                restart, length = False, max(steps // 2, 8)
                sticky = normalised(pilot.log_weights).max() * len(pilot.z) > STICKY
                if sticky and proposal is mixture and readaptations < READAPTATIONS:
                    weights = pilot.flattened(10 * posterior.dimension)
                    mixture = mixture.refitted(pilot.z, weights, grow=True)
                    pilot = Weighted.draw(posterior, mixture, pilot_size(posterior), rng)
                    break

    def _closed_form(self, posterior: Posterior, job: Job) -> Component:
        fit = job.fit(starts=self.starts) if self.proposal == "linear" else job.laplace()
        return ClosedForm(posterior, fit.approximation)


class Chains:
    def __init__(
        self, posterior: Posterior, proposal: Component, z: Array, rng: np.random.Generator
    ) -> None:
        self.posterior, self.proposal, self.rng = posterior, proposal, rng
        self.z, self.log_weights = z, posterior.log_density(z) - proposal.log_density(z)
        self.accepted = self.proposed = 0

    def advance(self, steps: int) -> tuple[Array, Array, Weighted]:
        """The next points, `(chain, step, dimension)`, which were moves, and all proposals."""
        count = len(self.z)
        proposed = Weighted.draw(self.posterior, self.proposal, steps * count, self.rng)
        log_weights = proposed.log_weights.reshape(steps, count)
        beaten = log_weights + self.rng.standard_exponential((steps, count))
        accepted = np.empty((steps, count), dtype=bool)
        for step in range(steps):
            np.greater(beaten[step], self.log_weights, out=accepted[step])
            np.copyto(self.log_weights, log_weights[step], where=accepted[step])
        last_move = np.maximum.accumulate(accepted * np.arange(1, steps + 1)[:, None])
        z = np.vstack([self.z, proposed.z]).take((last_move * count + np.arange(count)).T, axis=0)
        self.z = z[:, -1]
        self.accepted, self.proposed = self.accepted + accepted.sum(), self.proposed + accepted.size
        return z, accepted.T, proposed

    def checks(self) -> dict[str, Check]:
        rate = self.accepted / self.proposed
        hopeless = rate < 0.005 and self.proposed > 20_000
        return {"acceptance": Check(rate, not hopeless, f"{rate:.1%} of proposals were accepted.")}


def _starts(posterior: Posterior, pilot: Weighted, count: int, rng: np.random.Generator) -> Array:
    if not np.isfinite(pilot.log_weights).any():
        return posterior.initial_points(count, rng)
    return pilot.z[rng.choice(len(pilot.z), count, p=normalised(pilot.log_weights))]
