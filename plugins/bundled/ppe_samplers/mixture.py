"""The adaptive proposal: a mixture over the posterior's modes and ridges, fitted by weighted EM."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.plugin import Array, Posterior, Ridge
from ppe_samplers.components import AlongRidge, Component, Student

DEFENSIVE_SHARE = 0.04  # kept for wide tails, whatever the fit says
RIDGE_SHARE = 0.2  # kept for the ridges, which reach mass that a pilot run may never see
MAX_FITTED = 12
GOOD_EFFICIENCY = 0.75
NO_NEED_OF_RIDGES = 0.9


@dataclass(frozen=True)
class Mixture:
    """`fixed` components keep their shape and at least their `floors`; `fitted` ones adapt.

    `weights` runs over the fixed and then the fitted.
    """

    fixed: list[Component]
    floors: Array
    fitted: list[Student]
    weights: Array

    @classmethod
    def over(cls, posterior: Posterior, ridges: list[Ridge]) -> "Mixture":
        peaks = posterior.peaks
        shares = np.array([peak.weight for peak in peaks]) + 0.2 / len(peaks)
        shares /= shares.sum()
        fixed: list[Component] = [Student(peak.centre, 1.4 * peak.spread, 3) for peak in peaks]
        fixed += [AlongRidge(posterior, ridge) for ridge in ridges]
        along = np.full(len(ridges), 1 / max(len(ridges), 1))
        floors = np.concatenate([DEFENSIVE_SHARE * shares, RIDGE_SHARE * along])
        fitted = [Student(peak.centre, peak.spread, 8 + 3 * posterior.dimension) for peak in peaks]
        weights = np.concatenate([DEFENSIVE_SHARE * shares, along, shares])
        return cls(fixed, floors, fitted, weights / weights.sum())

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        components = [*self.fixed, *self.fitted]
        counts = rng.multinomial(count, self.weights)
        draws = np.vstack([c.sample(k, rng) for c, k in zip(components, counts, strict=True) if k])
        return draws.take(rng.permutation(count), axis=0)

    def log_density(self, z: Array) -> Array:
        terms = self._log_terms(z)
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))

    def refitted(self, z: Array, weights: Array, *, grow: bool = False) -> "Mixture":
        """Fit to points with `weights`. `grow` adds components where the weights are largest."""
        z, weights = z[weights > 0], weights[weights > 0] / weights.sum()
        mixture = self._grown(z, weights) if grow else self
        count = len(self.fixed)
        fixed_terms = screened(np.array([component.log_density(z) for component in self.fixed]))
        for _ in range(6 if len(mixture.fitted) > 1 or count > 1 else 2):
            terms = np.vstack([fixed_terms, *(one.log_density(z) for one in mixture.fitted)])
            terms += np.log(mixture.weights)[:, None]
            claims = np.exp(terms - terms.max(axis=0))
            claims *= weights / claims.sum(axis=0)
            shares = claims.sum(axis=1)
            alive = shares[count:] >= min(2e-3, shares[count:].max())
            fitted = [
                one.refitted(z, claim + 1e-300)
                for one, claim, lives in zip(mixture.fitted, claims[count:], alive, strict=True)
                if lives
            ]
            shares = np.concatenate(
                [np.maximum(shares[:count], self.floors), shares[count:][alive] + 1e-3]
            )
            mixture = Mixture(self.fixed, self.floors, fitted, shares / shares.sum())
        return mixture

    def _grown(self, z: Array, weights: Array) -> "Mixture":
        seeds = z[np.argsort(-weights)[: np.clip(MAX_FITTED - len(self.fitted), 0, 2)]]
        added = []
        for seed in seeds:
            nearest = self._nearest(seed)
            added.append(Student(seed, nearest.spread, 4 + len(seed)))
        shares = np.concatenate([self.weights, np.full(len(added), 0.1)])
        return Mixture(self.fixed, self.floors, self.fitted + added, shares / shares.sum())

    def _nearest(self, point: Array) -> Student:
        return min(self.fitted, key=lambda one: one.distances(point[None])[0])

    def _log_terms(self, z: Array) -> Array:
        terms = np.array([one.log_density(z) for one in (*self.fixed, *self.fitted)])
        return screened(terms) + np.log(self.weights)[:, None]


@dataclass(frozen=True)
class Weighted:
    """Draws `z` from a proposal, with their log importance weights."""

    z: Array
    log_weights: Array

    @classmethod
    def draw(
        cls, posterior: Posterior, proposal: Component, count: int, rng: np.random.Generator
    ) -> "Weighted":
        z = proposal.sample(count, rng)
        return cls(z, screened(posterior.log_density(z) - proposal.log_density(z)))

    @property
    def efficiency(self) -> float:
        """The effective sample size as a share of the actual one."""
        return effective_size(self.log_weights) / len(self.z)

    def flattened(self, least: float) -> Array:
        """Weights raised to the largest power up to 1 that leaves an effective size of `least`."""
        power = 1.0
        while power > 1e-6 and effective_size(power * self.log_weights) < least:
            power *= 0.7
        return normalised(power * self.log_weights)


def first_proposal(
    posterior: Posterior, count: int, rng: np.random.Generator
) -> tuple[Mixture, Weighted]:
    """The mixture before any fitting, with `count` draws. It has only the ridges that it needs."""
    for most in (0, 1, None) if posterior.is_compact else (None,):
        ridges = posterior.ridges[:most] if most != 0 else []
        mixture = Mixture.over(posterior, ridges)
        pilot = Weighted.draw(posterior, mixture, count, rng)
        enough = GOOD_EFFICIENCY if ridges else NO_NEED_OF_RIDGES
        if pilot.efficiency > enough or len(ridges) == len(posterior.ridges):
            break
    return mixture, pilot


def adapt(
    posterior: Posterior, mixture: Mixture, pilot: Weighted, rng: np.random.Generator
) -> tuple[Mixture, Weighted]:
    """Refit `mixture` to its `pilot` draws, round after round. Returns the best with its draws."""
    count, best = min(len(pilot.z), pilot_size(posterior)), (mixture, pilot)
    pool, stale = [pilot], 0
    for done in range(10):
        if best[1].efficiency > GOOD_EFFICIENCY or stale >= (2 if best[1].efficiency > 0.2 else 4):
            break
        weights = [one.flattened(10 * posterior.dimension) for one in pool]
        pooled = np.concatenate([w / (w @ w) for w in weights])
        if not pooled.any():
            break
        grow = done > 0 and pool[-1].efficiency < 0.6
        mixture = mixture.refitted(np.vstack([one.z for one in pool]), pooled, grow=grow)
        pool = [*pool[-3:], Weighted.draw(posterior, mixture, count, rng)]
        stale = 0 if pool[-1].efficiency > 1.1 * best[1].efficiency else stale + 1
        # A later fit has seen more, so it wins unless it is clearly worse.
        if pool[-1].efficiency > 0.7 * best[1].efficiency:
            best = mixture, pool[-1]
    return best


def pilot_size(posterior: Posterior) -> int:
    least, per_dimension = (300, 40) if posterior.likelihood.is_costly else (2000, 150)
    return max(least, per_dimension * posterior.dimension)


def normalised(log_weights: Array) -> Array:
    weights = np.nan_to_num(np.exp(log_weights - log_weights.max()))
    return weights / (weights.sum() or 1)


def effective_size(log_weights: Array) -> float:
    weights = normalised(log_weights)
    return float(1 / (weights @ weights)) if weights.any() else 0.0


def screened(log_values: Array) -> Array:
    """With -inf, a density of zero, for whatever is not finite."""
    return np.where(np.isfinite(log_values), log_values, -np.inf)
