"""Importance samples, and the fitting of a mixture to them."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.plugin import Array, Mixture, Posterior, Proposal, effective_size, flattened

GOOD_EFFICIENCY = 0.75
NO_NEED_OF_RIDGES = 0.9
FIRST_PILOT = 2000  # enough to judge a mixture, though not to fit one in many dimensions


@dataclass(frozen=True)
class Weighted:
    """Draws `z` from a proposal, with their log importance weights."""

    z: Array
    log_weights: Array

    @classmethod
    def draw(
        cls, posterior: Posterior, proposal: Proposal, count: int, rng: np.random.Generator
    ) -> "Weighted":
        z = proposal.sample(count, rng)
        log_weights = posterior.log_density(z) - proposal.log_density(z)
        return cls(z, np.where(np.isfinite(log_weights), log_weights, -np.inf))

    @property
    def efficiency(self) -> float:
        """The effective sample size as a share of the actual one."""
        return effective_size(self.log_weights) / len(self.z)


@dataclass(frozen=True)
class Pilot:
    """A `mixture`, with the `draws` that show how well it does."""

    mixture: Mixture
    draws: Weighted

    @classmethod
    def run(
        cls, posterior: Posterior, mixture: Mixture, rng: np.random.Generator, most: float = np.inf
    ) -> "Pilot":
        count = int(min(pilot_size(posterior, 0.1), most))
        return cls(mixture, Weighted.draw(posterior, mixture, count, rng))


def first_pilot(posterior: Posterior, rng: np.random.Generator) -> Pilot:
    """Of the mixture before any fitting. It has only the ridges that it needs."""
    for most in (0, 1, None) if posterior.is_compact else (None,):
        ridges = posterior.ridges[:most] if most != 0 else []
        pilot = Pilot.run(posterior, Mixture.over(posterior, ridges), rng, FIRST_PILOT)
        enough = GOOD_EFFICIENCY if ridges else NO_NEED_OF_RIDGES
        if pilot.draws.efficiency > enough or len(ridges) == len(posterior.ridges):
            break
    return pilot


def adapt(posterior: Posterior, pilot: Pilot, draws: int, rng: np.random.Generator) -> Pilot:
    """The best of the refits to a pilot's draws, made while one could save more than it costs."""
    size = pilot_size(posterior, 0.1)
    goal = min(GOOD_EFFICIENCY, np.sqrt(draws / (draws + size)))
    if pilot.draws.efficiency <= goal and len(pilot.draws.z) < size:
        pilot = Pilot.run(posterior, pilot.mixture, rng)
    best, pool, stale = pilot, [pilot.draws], 0
    for done in range(10):
        record = best.draws.efficiency
        if record > goal * 0.85**done or stale >= (2 if record > 0.2 else 4):
            break
        weights = [flattened(one.log_weights, 10 * posterior.dimension) for one in pool]
        pooled = np.concatenate([w / (w @ w) for w in weights])
        if not pooled.any():
            break
        grow = done > 0 and pilot.draws.efficiency < 0.6
        mixture = pilot.mixture.refitted(np.vstack([one.z for one in pool]), pooled, grow=grow)
        pilot = Pilot.run(posterior, mixture, rng)
        pool = [*pool[-3:], pilot.draws]
        stale = 0 if pilot.draws.efficiency > 1.1 * record else stale + 1
        # A later fit has seen more, so it wins unless it is clearly worse.
        if pilot.draws.efficiency > 0.7 * record:
            best = pilot
    return best


def pilot_size(posterior: Posterior, share: float) -> int:
    """Enough points to fit a mixture to, or `share` of what is left of the budget."""
    size = posterior.dimension
    wanted = posterior.likelihood.affordable(max(300, 40 * size), max(2000, 150 * size))
    return max(posterior.allowance(wanted, share), 12)
