"""Importance samples, and the fitting of a proposal to them.

Every sample so far is weighed against all the mixtures that were drawn from (Cornuet and others,
2012), and new components go where the weights are heaviest (Raftery and Bao, 2010).
"""

from dataclasses import dataclass

import numpy as np

from ppe_framework.plugin import (
    Array,
    Mixture,
    Posterior,
    Proposal,
    Student,
    TangentPlane,
    Weights,
)

GOOD_EFFICIENCY = 0.75  # above which another pilot would cost more draws than it saves
NO_NEED_OF_RIDGES = 0.9  # an efficiency that ridges could hardly raise, for what they cost
POOR_EFFICIENCY = 0.35  # below which the tangent plane's several Jacobians a draw may repay
THIN_TAIL = 3  # the heaviest weight over the mean, less the dimension, that calls for a refit
FAIR_ON_PLANE = 0.15  # its losses are mostly draws beyond a bound, which make no chain stick
OUT_OF_REACH = 0.002  # of the mass. More would show in the end of an interval, if it were missed
TANGENT_PILOT = 300  # enough to judge a proposal that needs no fitting
MOST_ROUNDS = 8  # of adaptation. More suit a harder posterior, and delay the chains
SEEDS, MOST_COMPONENTS = 6, 32  # in a round, and in all. Each costs every draw about 30 ns
FITTED_POINTS = 3000  # that the pool is resampled to, which sets the cost of a refit


@dataclass(frozen=True)
class Weighted:
    """Draws `z` from a proposal, with its `log_density` there and their log importance weights."""

    z: Array
    log_density: Array
    log_weights: Array

    @classmethod
    def draw(
        cls, posterior: Posterior, proposal: Proposal, count: int, rng: np.random.Generator
    ) -> "Weighted":
        z = proposal.sample(count, rng)
        own, target = proposal.log_density(z), np.full(count, -np.inf)
        if (found := np.isfinite(z).all(axis=1)).any():
            target[found] = posterior.log_density(z if found.all() else z[found])
        return cls(z, own, np.where(np.isfinite(target - own), target - own, -np.inf))

    @property
    def efficiency(self) -> float:
        """The effective sample size as a share of the actual one."""
        return Weights(self.log_weights).effective_size / len(self.z)

    @property
    def heaviest(self) -> float:
        """The largest weight over the mean. It holds a chain for about as many steps."""
        return float(Weights(self.log_weights).normalised.max() * len(self.z))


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


class Pool:
    """All the draws so far that have a density, as one sample from all their mixtures."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.pilots = posterior, list[Pilot]()
        self.z = np.empty((0, posterior.dimension))
        self.log_target, self.log_proposed, self.log_last = np.empty((3, 0))

    @property
    def is_curved(self) -> bool:
        return self.pilots[0].draws.efficiency < POOR_EFFICIENCY

    def add(self, pilot: Pilot) -> None:
        draws = pilot.draws
        rows = np.isfinite(draws.log_weights) & (np.abs(draws.z) < 1e6).all(axis=1)
        z, own = draws.z[rows], draws.log_density[rows]
        earlier = [one.mixture.log_density(z) + np.log(len(one.draws.z)) for one in self.pilots]
        earlier_sum = np.logaddexp.reduce(
            np.reshape(earlier, (len(earlier), len(z))), initial=-np.inf
        )
        self.log_last = np.append(pilot.mixture.log_density(self.z) if len(self.z) else [], own)
        self.log_proposed = np.logaddexp(
            np.append(self.log_proposed, earlier_sum), self.log_last + np.log(len(draws.z))
        )
        self.z = np.vstack([self.z, z])
        self.log_target = np.append(self.log_target, draws.log_weights[rows] + own)
        self.pilots.append(pilot)

    def refitted(self, grow: bool, rng: np.random.Generator) -> Mixture:
        """The last mixture, fitted to the pool. To `grow` is to add components first."""
        mixture, dimension = self.pilots[-1].mixture, self.posterior.dimension
        if len(self.z) <= dimension:
            return mixture
        logs = self.log_target - self.log_proposed
        ceiling = np.sort(logs)[-min(max(10, dimension), len(logs))]  # so that no few rule the fit
        weights = Weights(np.minimum(logs, ceiling)).flattened(min(10 * dimension, len(logs) / 2))
        if grow and (count := min(SEEDS, MOST_COMPONENTS - len(mixture.fitted))) > 0:
            # A draw by each point's share in the variance of the last mixture's weights.
            shares = logs + self.log_target - self.log_last + rng.gumbel(size=len(logs))
            seeds = self.z[np.argsort(-shares)[:count]]
            offsets = self.z - weights @ self.z
            spread = np.linalg.cholesky(offsets.T * weights @ offsets + 1e-9 * np.eye(dimension))
            spreads = self.posterior.local_spreads(seeds, spread)
            dof = 2 + dimension / 2
            mixture = mixture.joined(
                [Student(*pair, dof) for pair in zip(seeds, spreads, strict=True)]
            )
        chosen = Weights(np.log(weights)).resampled(FITTED_POINTS, rng)
        rows, counts = np.unique(chosen, return_counts=True)
        return mixture.refitted(self.z[rows], counts / FITTED_POINTS, memory=4 if grow else 1)


def first_pilot(posterior: Posterior, rng: np.random.Generator) -> Pilot:
    """Of the mixture before any fitting. It has only the ridges that it needs."""
    for most in (0, 1, None) if posterior.is_compact else (None,):
        ridges = posterior.ridges[:most] if most != 0 else []
        count = posterior.affordable(400, 2000)
        pilot = Pilot.run(posterior, Mixture.over(posterior, ridges), rng, count)
        enough = GOOD_EFFICIENCY if ridges else NO_NEED_OF_RIDGES
        if pilot.draws.efficiency > enough or len(ridges) == len(posterior.ridges):
            break
    return pilot


def tuned(pool: Pool, draws: int, rng: np.random.Generator) -> Pilot:
    """The adapted mixture, with the tangent plane beside it where the posterior is curved.

    The mixture reaches what lies beyond a fold, and the plane the far end of a ridge.
    """
    posterior, first = pool.posterior, pool.pilots[0]
    may_repay = posterior.likelihood.is_batched and posterior.allowance(40_000) == 40_000
    if not (pool.is_curved and may_repay and TangentPlane.suits(posterior)):
        return adapt(pool, draws, rng)
    plane = TangentPlane(posterior)
    if posterior.affordable(1, 4) < 4 and _reaches(plane, first.draws):  # adapting is expensive
        tried = Pilot.run(posterior, first.mixture.beside(plane, 0.8), rng, TANGENT_PILOT)
        if tried.draws.efficiency > max(FAIR_ON_PLANE, 1.3 * first.draws.efficiency):
            return tried
    pilot = adapt(pool, draws, rng)
    tried = Pilot.run(posterior, pilot.mixture.beside(plane, 0.5), rng, TANGENT_PILOT)
    return (
        tried
        if tried.draws.efficiency > max(FAIR_ON_PLANE, 0.8 * pilot.draws.efficiency)
        else pilot
    )


def _reaches(plane: TangentPlane, draws: Weighted) -> bool:
    weights = Weights(draws.log_weights).normalised
    heaviest = np.argsort(-weights)[:TANGENT_PILOT]
    return bool(weights[heaviest] @ np.isinf(plane.log_density(draws.z[heaviest])) < OUT_OF_REACH)


def adapt(pool: Pool, draws: int, rng: np.random.Generator) -> Pilot:
    """The best of the refits to the pool, made while one could save more than it costs."""
    posterior, best, stale = pool.posterior, pool.pilots[-1], 0
    size = pilot_size(posterior, 0.1)
    goal, pilot = min(GOOD_EFFICIENCY, np.sqrt(draws / (draws + size))), best
    for done in range(MOST_ROUNDS):
        record = best.draws.efficiency
        # An efficient proposal can still be thin in a tail, where an interval ends.
        is_thin = not done and best.draws.heaviest > THIN_TAIL + posterior.dimension
        if (record > goal * 0.85**done and not is_thin) or stale >= (2 if record > 0.2 else 4):
            break
        grow = is_thin or pilot.draws.efficiency < (0.6 if len(pool.pilots) > 1 else 0.2)
        pool.add(pilot := Pilot.run(posterior, pool.refitted(grow, rng), rng))
        stale = 0 if pilot.draws.efficiency > 1.1 * record else stale + 1
        # A later fit has seen more, so it wins unless it is clearly worse.
        if pilot.draws.efficiency > 0.7 * record:
            best = pilot
    return best


def pilot_size(posterior: Posterior, share: float) -> int:
    """Enough points to fit a mixture to, or `share` of what is left of the budget."""
    size = posterior.dimension
    wanted = posterior.likelihood.affordable(max(300, 60 * size), max(2000, 150 * size))
    return max(posterior.allowance(wanted, share), 12)
