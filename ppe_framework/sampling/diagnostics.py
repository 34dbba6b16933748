"""R-hat and effective sample sizes (Vehtari et al., 2021), and the rule that samplers must meet."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array

MAX_R_HAT = 1.01
LEAST_ESS = 400
ENOUGH_FOR_TAILS = 25 * LEAST_ESS


@dataclass(frozen=True)
class Diagnostics:
    """Each is `(dimension,)`."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    def checks(self, names: tuple[str, ...], draws: int) -> dict[str, Check]:
        worst = int(np.argmax(self.r_hat))
        message = f"The largest R-hat is {self.r_hat[worst]:.3f}, for {names[worst]}"
        value = self.r_hat[worst]
        checks = {
            "r_hat": Check(value, value <= MAX_R_HAT, f"{message}; the limit is {MAX_R_HAT}.")
        }
        for kind, sizes, least in (
            ("bulk", self.ess_bulk, required_ess(draws)),
            ("tail", self.ess_tail, LEAST_ESS),
        ):
            worst = int(np.argmin(sizes))
            checks[f"ess_{kind}"] = Check(
                sizes[worst],
                sizes[worst] >= least,
                f"The smallest {kind} effective sample size is {sizes[worst]:.0f}, for "
                f"{names[worst]}; at least {least:.0f} is needed.",
            )
        return checks

    def shortfall(self, draws: int) -> float:
        """About how many times longer the chains must be. At most 1 if they meet the rule."""
        sizes = max(required_ess(draws) / self.ess_bulk.min(), LEAST_ESS / self.ess_tail.min())
        return float(max(sizes, (self.r_hat.max() - 1) / (MAX_R_HAT - 1)))


def required_ess(draws: int) -> float:
    return max(LEAST_ESS, draws / 2)


def diagnose(chains: Array) -> Diagnostics:
    """From `(chain, draw, dimension)`.

    The values are those of arviz-stats. Its own rank normalisation would take most of a fast
    sampler's time, so that is done here, once.
    """
    from arviz_stats.base import array_stats
    from scipy.special import ndtri

    count, length, dimension = chains.shape
    total = count * length
    half_ranks = np.arange(2, 2 * total + 1) / 2  # ties share the mean of their ranks
    scores = ndtri((half_ranks - 3 / 8) / (total + 1 / 4))
    table = np.empty((3, dimension))
    for j in range(dimension):
        draws = np.ascontiguousarray(chains[..., j])
        bulk, ordered = _normal_scores(draws, scores)
        if ordered[0] == ordered[-1]:
            table[:, j] = np.inf, 1, 1
            continue
        folded = _normal_scores(np.abs(draws - ordered[total // 2]), scores)[0]
        r_hat = max(array_stats.rhat(z, method="split") for z in (bulk, folded))
        ess = array_stats.ess(bulk, method="mean")
        # Where the tails are far past their mark, a share of the chains shows that as well as all.
        some = draws[: max(4, int(np.ceil(count * ENOUGH_FOR_TAILS / ess)))]
        ends = ordered[[int(0.05 * (total - 1)), int(0.95 * (total - 1))]]
        tail = min(array_stats.ess(1.0 * (some <= end), method="mean") for end in ends)
        table[:, j] = r_hat, ess, tail * count / len(some)
    return Diagnostics(np.nan_to_num(table[0], nan=np.inf), *np.nan_to_num(table[1:], nan=1))


def _normal_scores(draws: Array, scores: Array) -> tuple[Array, Array]:
    """Each draw's score by its rank, and the draws in order."""
    order = np.argsort(draws, axis=None)
    ordered = draws.ravel()[order]
    firsts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    result = np.empty(draws.size)
    result[order] = np.repeat(scores[firsts[:-1] + firsts[1:] - 1], np.diff(firsts))
    return result.reshape(draws.shape), ordered
