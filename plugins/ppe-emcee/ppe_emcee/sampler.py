"""emcee's ensemble sampler, with moves that warm-up weighs against each other.

Differential evolution adapts to any shape. Jumps are several times faster near a Gaussian, and
carry walkers between modes. Slides reach the far end of a curved ridge, which the others miss.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import emcee
import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array, Draws, Job, Mixture, Posterior, Result, require_count, slide

STRETCH = 25  # steps between tests of convergence: their cost against needless steps
TRIAL = 10  # steps of one move in warm-up: more judge it better, and refit the jumps less often
LEAST_SHARE = 0.1  # of the steps, for a move that warm-up may have misjudged
WALKERS = 20, 128  # for an expensive model and for a cheap one: more mix better in each step
MEMORY = 100  # a refit counts this many of the walkers' points as one independent draw


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """`chains` is the number of walkers, and `warmup` is in steps of each."""

    chains: int | None = None
    warmup: int | None = None
    starts: int | None = None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        if self.chains is not None:
            require_count("chains", self.chains, least=4, most=10_000)
        if self.warmup is not None:
            require_count("warmup", self.warmup, least=0, most=1_000_000)

    def estimate(self, job: Job) -> Result:
        fewest = 2 * len(job.problem.names)
        if self.chains is not None and self.chains < fewest:
            raise InputError(
                f"chains is {self.chains}, but emcee needs two walkers for each parameter. "
                f"Give at least {fewest}, or leave chains out."
            )
        return job.sample(
            self._run,
            starts=self.starts,
            max_evaluations=self.max_evaluations,
            frame=Posterior.collapsed,
        )

    def _run(self, posterior: Posterior, job: Job) -> Iterator[Draws]:
        # R-hat needs long chains however many there are, so more walkers pay only in a batch.
        usual = max(posterior.allowance(posterior.likelihood.affordable(*WALKERS), 0.1), 4)
        walkers = Walkers(posterior, self.chains or max(usual, 2 * posterior.dimension), job.rng)
        warmup = 60 + 4 * posterior.dimension if self.warmup is None else self.warmup
        yield from walkers.warm_up(warmup)
        while True:
            yield walkers.advance(STRETCH, list(zip(walkers.moves, walkers.shares, strict=True)))


class BatchedEnsembleSampler(emcee.EnsembleSampler):
    """emcee's own wrapper unpacks each value, and prints the walkers if anything is raised."""

    def __init__(self, posterior: Posterior, count: int, moves: Any) -> None:
        super().__init__(count, posterior.dimension, posterior.log_density, moves=moves)
        self.posterior = posterior

    def compute_log_prob(self, coords: Array) -> tuple[Array, None]:
        return self.posterior.log_density(coords), None


class Walkers:
    """The ensemble's `state`, and its `moves` with their `shares` of the steps."""

    def __init__(self, posterior: Posterior, count: int, rng: np.random.Generator) -> None:
        self.posterior = posterior
        self.mixture = Mixture.over(posterior, [], dof=4 + posterior.dimension)
        self.jump = emcee.moves.MHMove(lambda z, _: self.mixture.jump(z, rng))
        self.moves = [self.jump, emcee.moves.DEMove()]
        if posterior.ridges:
            self.moves.append(emcee.moves.MHMove(lambda z, _: slide(posterior, z, rng)))
        self.shares = np.ones(len(self.moves))
        seeded = np.random.RandomState(rng.integers(2**32, size=4)).get_state()
        self.state = emcee.State(posterior.initial_points(count, rng), random_state=seeded)

    def advance(self, most: int, moves: Any) -> Draws:
        """Take `most` steps, or as many as the budget allows."""
        before, count = self.state.coords, len(self.state.coords)
        steps = max(self.posterior.allowance(most * count) // count, 1)
        sampler = BatchedEnsembleSampler(self.posterior, count, moves)
        self.state = sampler.run_mcmc(self.state, steps, skip_initial_state_check=True)
        z = sampler.get_chain().swapaxes(0, 1)
        accepted = np.diff(z, axis=1, prepend=before[:, None]).any(axis=2)
        return Draws(z, {"lp": sampler.get_log_prob().T, "accepted": accepted})

    def warm_up(self, steps: int) -> Iterator[Draws]:
        """Try the moves in turn. Fit the jumps to the walkers, and favour what moves them most."""
        travel = {}
        for turn, done in enumerate(range(0, steps, TRIAL)):
            move, before = self.moves[turn % len(self.moves)], self.state.coords[:, None]
            stretch = self.advance(min(TRIAL, steps - done), move)
            yield replace(stretch, warmup=True)
            travel[move] = np.mean(np.diff(stretch.z, axis=1, prepend=before) ** 2)
            if move is self.jump:
                z = np.concatenate(stretch.z)
                self.mixture = self.mixture.refitted(z, np.ones(len(z)), memory=MEMORY)
        scores = np.array([travel.get(move, 1) for move in self.moves]) + 1e-9
        self.shares = np.maximum(scores / scores.sum(), LEAST_SHARE)
