"""Forbes' independence Metropolis-Hastings.

A proposal does not depend on where a chain is, so all are evaluated in one batch. A chain then
moves from weight w to w' with probability min(1, w'/w), where w is posterior over proposal.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, Literal

import numpy as np

from ppe_framework.plugin import (
    Array,
    Check,
    Draws,
    Job,
    Posterior,
    Proposal,
    Result,
    Weights,
    require_count,
)
from ppe_samplers.adaptation import Pilot, Pool, Weighted, adapt, first_pilot, tuned
from ppe_samplers.closed_form import ClosedForm

STRETCH_VALUES = 2_000_000  # held at once, which bounds the memory
LONGEST_STRETCH = 25_000  # draws. A longer one wastes more when the proposal proves poor
STICKY = 60  # a weight over the mean. Below it, going on is quicker than adapting again
READAPTATIONS = 5  # fresh starts. Each mends a thin tail, and discards the draws so far
POOR = 0.5  # the efficiency below which an expensive model's proposal is refitted on the way
GROWTH = 0.25  # of the pool between such refits. Less finds thin tails sooner, but refits more
FEWEST_CHAINS = 4  # R-hat asks for 100 effective draws a chain, so a poor proposal gets few
WEIGHED = 50_000  # proposals, after which the evidence is left as it is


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
        return job.sample(
            self._run,
            starts=self.starts,
            max_evaluations=self.max_evaluations,
            frame=Posterior.collapsed,
        )

    def _run(self, posterior: Posterior, job: Job) -> Iterator[Draws]:
        rng, pool, adaptive = job.rng, Pool(posterior), self.proposal == "adaptive"
        pool.add(first_pilot(posterior, rng))
        pilot = (tuned if adaptive else adapt)(pool, max(job.draws, 4000), rng)
        for readaptations in range(READAPTATIONS + 1):
            count = FEWEST_CHAINS if pool.is_curved or pilot.draws.efficiency < 0.5 else 8
            count = self.chains or max(count, min(job.draws // 1000, 1000))
            stretch = posterior.likelihood.affordable(min(job.draws, 500), job.draws)
            stretch = min(stretch, LONGEST_STRETCH, STRETCH_VALUES // posterior.dimension)
            steps = max(8, int(np.ceil(stretch / count)))
            proposal = pilot.mixture if adaptive else self._closed_form(posterior, job)
            chains = Chains(posterior, proposal, _starts(posterior, pilot.draws, count, rng), rng)
            chains.weighed += [pilot.draws.log_weights] if adaptive else []
            while chains.steps < self.warmup:
                is_first, draws = (
                    not chains.steps,
                    chains.advance(min(steps, self.warmup - chains.steps)),
                )
                yield replace(draws, warmup=True, restart=is_first)
            stretch_of_draws = replace(chains.advance(steps), restart=True)
            may_adapt = adaptive and readaptations < READAPTATIONS
            while not (may_adapt and chains.are_sticky(readaptations, job.draws)):
                yield stretch_of_draws
                if may_adapt and chains.may_learn(len(pool.z)):
                    pool.add(Pilot(chains.proposal, chains.recall()))
                    chains.take(pool.refitted(True, rng))
                stretch_of_draws = chains.advance(max(steps // 2, 8))
            yield replace(stretch_of_draws, warmup=True, restart=True)
            pool.add(Pilot(chains.proposal, chains.proposed))
            pool.add(Pilot.run(posterior, pool.refitted(True, rng), rng))
            pilot = adapt(pool, max(job.draws, 4000), rng) if not readaptations else pool.pilots[-1]

    def _closed_form(self, posterior: Posterior, job: Job) -> Proposal:
        fit = job.fit(starts=self.starts) if self.proposal == "linear" else job.laplace()
        return ClosedForm(posterior, fit)


class Chains:
    """Where the chains are, `z`, after `steps` each, and the points last `proposed`."""

    def __init__(
        self, posterior: Posterior, proposal: Proposal, z: Array, rng: np.random.Generator
    ) -> None:
        self.posterior, self.rng = posterior, rng
        self.proposal: Any = proposal
        self._unpooled: list[Weighted] = []
        self.z, self.log_weights = z, posterior.log_density(z) - proposal.log_density(z)
        self.accepted = self.steps = 0
        self.weighed: list[Array] = []  # log weights, whose mean is the evidence

    def are_sticky(self, readaptations: int, draws: int) -> bool:
        """Whether a weight would hold a chain for so long that to begin again is quicker."""
        drawn, efficiency = self.steps * len(self.z), self.proposed.efficiency
        is_far_off = efficiency < 0.3 and efficiency * drawn < draws / 3
        limit = max(STICKY * 1.5**readaptations, 0 if is_far_off else drawn / 100)
        return self.proposed.heaviest > limit

    def may_learn(self, pooled: int) -> bool:
        """Whether a poor proposal has added much to what is known. A refit then costs far less than
        the points of an expensive model, and the growing gaps make the adaptation die away.
        """
        logs = np.concatenate([np.empty(0), *(one.log_weights for one in self._unpooled)])
        return len(logs) > GROWTH * pooled and Weights(logs).effective_size < POOR * len(logs)

    def recall(self) -> Weighted:
        """What has been proposed since the last call."""
        parts, self._unpooled = self._unpooled, []
        return Weighted(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))

    def take(self, proposal: Proposal) -> None:
        """Go on from here with another proposal."""
        self.log_weights += self.proposal.log_density(self.z) - proposal.log_density(self.z)
        self.proposal = proposal

    def advance(self, most: int) -> Draws:
        """Take `most` steps, or as many as the budget allows."""
        count = len(self.z)
        steps = max(self.posterior.allowance(most * count) // count, 1)
        self.proposed: Weighted = Weighted.draw(
            self.posterior, self.proposal, steps * count, self.rng
        )
        self._unpooled += [self.proposed] if self.posterior.affordable(1, 4) == 1 else []
        self.weighed += [self.proposed.log_weights] if self.steps * count < WEIGHED else []
        log_weights = self.proposed.log_weights.reshape(steps, count)
        beaten = log_weights + self.rng.standard_exponential((steps, count))
        accepted = np.empty((steps, count), dtype=bool)
        for step in range(steps):
            np.greater(beaten[step], self.log_weights, out=accepted[step])
            np.copyto(self.log_weights, log_weights[step], where=accepted[step])
        last_move = np.maximum.accumulate(accepted * np.arange(1, steps + 1)[:, None])
        rows = (last_move * count + np.arange(count)).T
        z = np.vstack([self.z, self.proposed.z]).take(rows, axis=0)
        self.z, self.steps = z[:, -1], self.steps + steps
        self.accepted += accepted.sum()
        rate = self.accepted / (self.steps * count)
        hopeless = rate < 0.005 and self.steps * count > 20_000
        check = Check(rate, not hopeless, f"{rate:.1%} of proposals were accepted.")
        evidence = Weights(np.concatenate(self.weighed)).evidence
        return Draws(z, {"accepted": accepted.T}, {"acceptance": check}, evidence=evidence)


def _starts(posterior: Posterior, pilot: Weighted, count: int, rng: np.random.Generator) -> Array:
    if not np.isfinite(pilot.log_weights).any():
        return posterior.initial_points(count, rng)
    return pilot.z[rng.choice(len(pilot.z), count, p=Weights(pilot.log_weights).normalised)]
