"""Tempered sequential Monte Carlo.

Particles are drawn from a mixture q over the modes and ridges, and carried through
q^(1 - b) p^b to the posterior p, with b rising as fast as the weights allow. Chains then go on
from the particles with the same moves, so that the result meets the rule for every sampler.
The mean weights of the stages multiply to the evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppe_framework.plugin import (
    Array,
    Check,
    Draws,
    Job,
    Mixture,
    Posterior,
    Result,
    Weights,
    require_count,
)
from ppe_samplers.adaptation import Weighted, pilot_size
from ppe_samplers.moves import Moves

KEPT_SHARE = 0.5  # of the effective sample size, at each rise in temperature
SWEEPS = 4  # at each temperature. More spread the resampled particles further, at their cost
MAX_STAGES = 200  # after which the tempering is given up
STRETCH = 25  # sweeps between tests of the rule. More overshoot it, and fewer test too often
MOVES = 4  # the most that a sweep makes


@dataclass(frozen=True, kw_only=True)
class SequentialMonteCarlo:
    """`warmup` counts the sweeps of all particles at the posterior, before `chains` go on."""

    particles: int | None = None
    chains: int = 24
    warmup: int = 12
    starts: int | None = None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        require_count("chains", self.chains, most=100_000)
        require_count("warmup", self.warmup, least=0, most=1_000_000)
        if self.particles is not None:
            require_count("particles", self.particles, least=50, most=10_000_000)

    def estimate(self, job: Job) -> Result:
        return job.sample(
            self._run,
            starts=self.starts,
            max_evaluations=self.max_evaluations,
            frame=Posterior.collapsed,
        )

    def _run(self, posterior: Posterior, job: Job) -> Iterator[Draws]:
        count = self.particles or max(pilot_size(posterior, 0.005), posterior.allowance(50, 0.3), 2)
        moves = Moves(posterior, Mixture.over(posterior, posterior.ridges), job.rng)
        for stage in _temper(posterior, moves, count):
            yield stage
        z = stage.z[:, 0]
        density = posterior.log_density(z)
        for sweep in range(self.warmup):
            moves.sweep(z, density, posterior.log_density, tune=True)
            if sweep % SWEEPS == SWEEPS - 1:
                moves.learn(z, np.full(len(z), 1 / len(z)), grow=False)
        chosen = job.rng.choice(count, self.chains, replace=self.chains > count)
        z, density, each = z[chosen], density[chosen], MOVES * self.chains
        while True:
            steps = max(posterior.allowance(STRETCH * each) // each, 1)
            stretch = np.empty((self.chains, steps, posterior.dimension))
            for step in range(steps):
                moves.sweep(z, density, posterior.log_density)
                stretch[:, step] = z
            yield Draws(stretch, checks=stage.checks)


def _temper(posterior: Posterior, moves: Moves, count: int) -> Iterator[Draws]:
    """The particles at each stage, as chains of one step."""
    rng, reference = moves.rng, moves.mixture
    particles = Weighted.draw(posterior, reference, count, rng)
    z, ratios = particles.z, particles.log_weights
    evidence = Weights(np.where(np.isfinite(ratios), 0, -np.inf)).evidence
    if is_lost := np.isfinite(ratios).sum() < 10:  # edges leave the mixture next to no room
        z, ratios = posterior.initial_points(count, rng), np.zeros(count)
    z, ratios, power = z[np.isfinite(ratios)], ratios[np.isfinite(ratios)], 0.0

    def tempered(points: Array) -> Array:
        density = power * posterior.log_density(points)
        density += (1 - power) * reference.log_density(points)
        return np.where(np.isfinite(density), density, -np.inf)

    for stage in range(1, MAX_STAGES + 1):
        rise = 1 - power
        while Weights(rise * ratios).effective_size < KEPT_SHARE * len(ratios):
            rise *= 0.8
        power = 1.0 if rise == 1 - power else power + rise
        weights = Weights(rise * ratios)
        evidence = evidence.times(weights.evidence)
        moves.learn(z, weights.normalised, grow=stage % 2 == 1)
        z = z[weights.resampled(count, rng)]
        message = f"{count} particles took {stage} stage(s) to reach temperature {power:.3g}."
        checks = {"tempering": Check(stage, power == 1, message)}
        yield Draws(z[:, None], checks=checks, warmup=True, restart=True)
        density = tempered(z)
        for _ in range(SWEEPS):
            moves.sweep(z, density, tempered, tune=True)
        if power == 1:
            break
        ratios = posterior.log_density(z) - reference.log_density(z)
    found = evidence if power == 1 and not is_lost else None
    yield Draws(z[:, None], checks=checks, warmup=True, restart=True, evidence=found)
