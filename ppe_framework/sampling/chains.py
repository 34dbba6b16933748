"""Run any sampler on until its chains meet the rule, or its budget ends."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ppe_framework.base.batches import scratch_space
from ppe_framework.base.budget import Exhausted
from ppe_framework.base.checks import Check
from ppe_framework.base.effort import is_costly
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.sampling.diagnostics import LEAST_ESS, diagnose, required_ess

FEWEST_STEPS = 20  # of each chain before the rule is tested, since R-hat needs some
HELD_VALUES = 50_000_000  # past this, and ten times the draws, the chains are thinned
PATIENCE = 500_000  # evaluations, after which a run that is far from the rule is given up
HOPELESS = 4  # how many budgets such a run would need
SECONDS_PER_VALUE = 3e-7  # kept in hand to judge and summarise the draws
IN_WARMUP = Check(0, False, "The run ended during warm-up, so these draws are not to be trusted.")


@dataclass(frozen=True)
class Draws:
    """The next stretch of every chain.

    Attributes:
        z: whitened points, `(chain, step, dimension)`.
        stats: the sampler's own record of each draw, each `(chain, step)`.
        checks: its own checks on the run so far. One that fails ends the run with an error.
        evaluations: those spent on this stretch without calling the core, as compiled code does.
        restart: whether to discard all earlier stretches.
        warmup: whether it is warm-up, which is kept only by a run that ends with nothing better.
            Its failed checks don't end the run, but stand until a later stretch replaces them.
        evidence: the sampler's own estimate of the integral of exp(`posterior.log_density`).
    """

    z: Array
    stats: Mapping[str, Array] = field(default_factory=dict)
    checks: Mapping[str, Check] = field(default_factory=dict)
    evaluations: int = 0
    restart: bool = False
    warmup: bool = False
    evidence: Evidence | None = None


class Run:
    """The chains so far, in the user's parameters. `stopped` says why they fall short, if so.

    One that `is_lenient` settles for the least ESS once more would be costly.
    """

    _values: list[Array]
    _stats: dict[str, list[Array]]

    def __init__(self, posterior: Posterior, draws: int, is_lenient: bool = False) -> None:
        self.posterior, self.draws, self.is_lenient = posterior, draws, is_lenient
        self.checks: dict[str, Check] = {}
        self.stopped = ""
        self.interrupt: KeyboardInterrupt | None = None
        self.evaluations = 0
        self.evidence: Evidence | None = None
        self._clear()

    @property
    def chains(self) -> Array:
        if len(self._values) > 1:
            self._values = [np.concatenate(self._values, axis=1)]
        return self._values[0] if self._values else np.empty((0, 0, self.posterior.dimension))

    @property
    def stats(self) -> dict[str, Array]:
        return {name: np.concatenate(parts, axis=1) for name, parts in self._stats.items()}

    def extend(self, stretches: Iterator[Draws], budget: int, label: str) -> None:
        likelihood = self.posterior.likelihood
        limits, before, outside = likelihood.budget, likelihood.evaluations, 0
        self.stopped = "the sampler ended"
        try:
            with scratch_space(self.draws), progress(f"Sampling with {label}") as report:
                for stretch in stretches:
                    self._append(stretch)
                    self.evidence = stretch.evidence or self.evidence
                    outside += stretch.evaluations
                    self.evaluations = likelihood.evaluations - before + outside
                    report(min(self._steps / self._due, 1))
                    if not (stretch.warmup or all(c.passed for c in stretch.checks.values())):
                        self.stopped = "the sampler could not go on"
                        break
                    if self._steps >= self._due and not stretch.warmup:
                        if self._meets_rule():
                            self.stopped = ""
                            return
                        if self._is_hopeless(budget):
                            self.stopped = f"it would need far more than {budget:,} evaluations"
                            return
                    if self.evaluations >= budget:
                        self.stopped = f"its budget of {budget:,} evaluations ran out"
                        break
                    limits.allow(likelihood.evaluations + outside)
                    held = sum(values.size for values in self._values)
                    if limits.seconds_left < SECONDS_PER_VALUE * held:
                        self.stopped = f"its budget of {limits.seconds:g} seconds ran out"
                        break
        except KeyboardInterrupt as interrupt:
            if not self._steps:
                raise
            self.stopped, self.interrupt = "it was interrupted", interrupt
        except Exhausted as cause:
            if not self._steps:
                raise
            self.stopped = str(cause)
        finally:
            if isinstance(stretches, Generator):
                stretches.close()
        met = self._steps >= 8 and self._meets_rule()
        if met and not self.interrupt and all(check.passed for check in self.checks.values()):
            self.stopped = ""

    def _clear(self) -> None:
        self._values, self._stats = [], {}
        self._steps, self._due, self._stride, self._seen = 0, 0.0, 1, 0
        self._began, self._shortfall = self.evaluations, 1.0
        self.checks.pop("warmup", None)

    def _append(self, stretch: Draws) -> None:
        warming = "warmup" in self.checks
        if stretch.warmup and self._steps and not warming:
            self.checks |= stretch.checks
            return
        z = np.asarray(stretch.z, dtype=float)
        if z.ndim != 3 or z.shape[2] != self.posterior.dimension:
            raise ValueError(f"Draws.z is {z.shape}, but must be (chain, step, dimension).")
        if stretch.restart or warming != stretch.warmup:
            self._clear()
        kept = slice(-self._seen % self._stride, None, self._stride)
        values = self.posterior.values(z[:, kept])
        stats = {name: [np.asarray(value)[:, kept]] for name, value in stretch.stats.items()}
        stats = {name: self._stats.get(name, []) + new for name, new in stats.items()}
        # In one statement, so that Ctrl-C leaves the draws and their statistics in step.
        self._values, self._stats = [*self._values, values], stats
        self.checks |= {**stretch.checks, "warmup": IN_WARMUP} if stretch.warmup else stretch.checks
        self._seen, self._steps = self._seen + z.shape[1], self._steps + values.shape[1]
        wanted = max(self.draws, 2 * LEAST_ESS)
        self._due = self._due or max(FEWEST_STEPS, wanted / len(z))
        if self._steps * len(z) > max(HELD_VALUES / z.shape[2], 10 * self.draws):
            self._values = [self.chains[:, ::2].copy()]
            self._stats = {name: [value[:, ::2].copy()] for name, value in self.stats.items()}
            self._steps = self.chains.shape[1]
            self._due, self._stride = self._due / 2, 2 * self._stride

    def _meets_rule(self) -> bool:
        diagnostics = diagnose(self.chains)
        needed, likelihood = required_ess(self.draws), self.posterior.likelihood
        more = (self.evaluations - self._began) * max(diagnostics.shortfall(needed) - 1, 0)
        cost = self.posterior.evaluation_cost
        if self.is_lenient and is_costly(likelihood.evaluations + more, cost):
            needed = LEAST_ESS
        checks = diagnostics.checks(self.posterior.names, needed)
        self.checks |= checks
        self._shortfall = diagnostics.shortfall(needed)
        self._due = self._steps * np.clip(1.1 * self._shortfall, 1.2, 2 if self.is_lenient else 3)
        enough = self._steps * len(self.chains) >= self.draws
        return enough and all(check.passed for check in checks.values())

    def _is_hopeless(self, budget: int) -> bool:
        """Patience grows with the budget, so that raising it always buys a longer run."""
        spent = self.evaluations - self._began
        patience = min(PATIENCE, budget / 3) if self.is_lenient else PATIENCE
        return spent > max(patience, budget / 16) and spent * self._shortfall > HOPELESS * budget


def verified(sampler: Callable[[], Iterator[Draws]], posterior: Posterior) -> Iterator[Draws]:
    """The stretches of `sampler`. If it has compiled the density, and that proves wrong at its
    draws, it begins again, and the density then calls NumPy.
    """
    for stretch in sampler():
        if compiled := posterior.in_jax:
            with compiled.running():
                is_right = stretch.warmup or compiled.confirms(np.concatenate(stretch.z))
            if not is_right:
                yield from _afresh(verified(sampler, posterior))
                return
            uncounted = stretch.evaluations if compiled.check.value else 0
            checks = {**stretch.checks, "compiled": compiled.check}
            stretch = replace(stretch, checks=checks, evaluations=uncounted)
        yield stretch


def _afresh(stretches: Iterator[Draws]) -> Iterator[Draws]:
    is_first = True
    for stretch in stretches:
        yield replace(stretch, restart=stretch.restart or (is_first and not stretch.warmup))
        is_first &= stretch.warmup


def thin(chains: Array, draws: int) -> Array:
    """Up to `draws` rows, evenly spaced in each chain, with neighbours from different chains."""
    count, length, _ = chains.shape
    each = min(-(-draws // count), length)
    steps = np.linspace(length - 1, 0, each, endpoint=False)[::-1].round().astype(int)
    return chains[:, steps].swapaxes(0, 1).reshape(each * count, -1)[:draws]
