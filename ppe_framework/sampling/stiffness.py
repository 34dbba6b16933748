"""How sharply the log posterior bends in its narrowest part, which limits a leapfrog step."""

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array
from ppe_framework.posterior.posterior import Posterior

PROBES = 40, 300  # of an expensive model, and of a cheap one
ITERATIONS = 5  # of the power method. Fewer understate the Hessian's largest eigenvalue
STEP = 1e-3  # of a difference of gradients: rounding against curvature
MARGIN = 0.6  # of the limit of stability, near which most steps are rejected


def stable_step(posterior: Posterior, variances: Array, rng: np.random.Generator) -> float:
    """The longest leapfrog step that is stable along nearly all of the posterior's ridges.

    A step tuned in the bulk is turned back where a ridge narrows. It need not diverge there, so
    no diagnostic would show that a tail is missing. `variances` are the inverse masses.
    """
    if not posterior.ridges:
        return np.inf
    count = posterior.likelihood.affordable(*PROBES) // len(posterior.ridges)
    on_crest = np.zeros((count, posterior.dimension - 1))
    values = [r.place(r.sample_positions(count, rng), on_crest) for r in posterior.ridges]
    z = posterior.whitening.unconstrain(np.vstack(values))
    z = z[np.isfinite(z).all(axis=1)]
    batches = chunks(len(z), posterior.likelihood.size)
    bends = [b for rows in batches for b in _curvatures(posterior, z[rows], variances**0.5, rng)]
    return MARGIN * 2 / np.sqrt(np.quantile(bends, 0.99)) if bends else np.inf


def _curvatures(posterior: Posterior, z: Array, scales: Array, rng: np.random.Generator) -> Array:
    """The Hessian's largest eigenvalue at each usable point, by power iteration."""
    density, slope = posterior.gradient(z)
    direction = rng.standard_normal(z.shape)
    for _ in range(ITERATIONS):
        direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300
        beside, other_slope = posterior.gradient(z + STEP * scales * direction)
        direction, density = scales * (slope - other_slope) / STEP, density + beside
    return np.linalg.norm(direction[np.isfinite(density)], axis=1)
