"""R-hat and effective sample sizes (Vehtari et al., 2021), and the rule that samplers must meet."""

import math
from dataclasses import dataclass

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array

MAX_R_HAT = 1.01  # as Vehtari and others advise
LEAST_ESS = 400  # likewise. It places the end of a 95% interval to about 0.13 u
ENOUGH_FOR_TAILS = 25 * LEAST_ESS  # past which fewer chains are tested, to save time


@dataclass(frozen=True)
class Diagnostics:
    """Each is `(dimension,)`."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    def checks(self, names: tuple[str, ...], needed: float) -> dict[str, Check]:
        """`needed` is the bulk ESS that the rule asks for."""
        worst = int(np.argmax(self.r_hat))
        message = f"The largest R-hat is {self.r_hat[worst]:.3f}, for {names[worst]}"
        value = self.r_hat[worst]
        checks = {
            "r_hat": Check(value, value <= MAX_R_HAT, f"{message}; the limit is {MAX_R_HAT}.")
        }
        for kind, sizes, least in (
            ("bulk", self.ess_bulk, needed),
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

    def shortfall(self, needed: float) -> float:
        """About how many times longer the chains must be. At most 1 if they meet the rule."""
        sizes = max(needed / self.ess_bulk.min(), LEAST_ESS / self.ess_tail.min())
        return float(max(sizes, (self.r_hat.max() - 1) / (MAX_R_HAT - 1)))


def required_ess(draws: int) -> float:
    return max(LEAST_ESS, draws / 2)


def diagnose(chains: Array) -> Diagnostics:
    """From `(chain, draw, dimension)`. Chains that never move, or are too short, fail the rule."""
    count, length, dimension = chains.shape
    half, table = length // 2, np.full((3, dimension), np.nan)
    total = 2 * count * half
    scores = _scores_by_rank(total)
    for some in chunks(dimension, total) if half > 1 else ():
        draws = np.moveaxis(chains[..., some], 2, 0)
        draws = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
        bulk, ordered = _normal_scores(draws, scores)
        median = (ordered[:, total // 2 - 1] + ordered[:, total // 2]) / 2
        folded = _normal_scores(np.abs(draws - median[:, None, None]), scores)[0]
        ends = ordered.T[[int(0.05 * (total - 1)), int(0.95 * (total - 1))], :, None, None]
        with np.errstate(all="ignore"):
            ess = _ess(bulk)
            # Where the tails are far past their mark, a share of the chains shows that as well.
            used = max(4, int(np.fmin(count, np.ceil(count * ENOUGH_FOR_TAILS / ess.min()))))
            halves = np.arange(2 * count) % count < used
            tail = np.fmin(*_ess(1.0 * (draws[:, halves] <= ends))) / halves.mean()
            table[:, some] = np.fmax(_r_hat(bulk), _r_hat(folded)), ess, tail
    return Diagnostics(np.nan_to_num(table[0], nan=np.inf), *np.nan_to_num(table[1:], nan=1))


def _scores_by_rank(total: int) -> Array:
    """The normal quantiles for the ranks 1, 1.5, 2, ..., since ties share their mean rank.

    They are good to six digits. Importing SciPy's function would take longer than most runs.
    """
    grid = np.linspace(-7, 0, 6001)
    logs = np.log(np.fromiter(map(math.erfc, grid / -math.sqrt(2)), float) / 2)
    lower = np.interp(np.log((np.arange(total) / 2 + 5 / 8) / (total + 1 / 4)), logs, grid)
    return np.concatenate([lower, -lower[-2::-1]])


def _normal_scores(draws: Array, scores: Array) -> tuple[Array, Array]:
    """Each draw's score by its rank, `(dimension, chain, draw)`, and each parameter's in order."""
    rows = draws.reshape(len(draws), -1)
    order = np.argsort(rows) + rows.shape[1] * np.arange(len(rows))[:, None]
    ordered, is_new = rows.take(order), np.ones(rows.shape, dtype=bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_new)
    ties, result = np.diff(firsts, append=rows.size), np.empty(rows.size)
    result[order.ravel()] = np.repeat(scores[2 * (firsts % rows.shape[1]) + ties - 1], ties)
    return result.reshape(draws.shape), ordered


def _r_hat(draws: Array) -> Array:
    """`(..., chain, draw)` to `(...)`."""
    within = draws.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(draws.mean(axis=-1).var(axis=-1, ddof=1) / within + 1 - 1 / draws.shape[-1])


def _ess(draws: Array) -> Array:
    """`(..., chain, draw)` to `(...)`, by Geyer's initial monotone sequence."""
    count, length = draws.shape[-2:]
    means, padded = draws.mean(axis=-1, keepdims=True), 1 << (2 * length - 1).bit_length()
    power = (np.abs(np.fft.rfft(draws - means, padded)) ** 2).mean(axis=-2)
    covariances = np.fft.irfft(power)[..., : max((length - 1) // 2, 1) * 2] / length
    variance = covariances[..., :1]
    pooled = variance + means.var(axis=-2, ddof=1)
    correlations = 1 - (variance * length / (length - 1) - covariances) / pooled
    correlations[..., 0] = 1
    even, odd = correlations[..., ::2], correlations[..., 1::2]
    pairs = np.minimum.accumulate(even + odd, axis=-1)[..., :-1].clip(min=0)
    following = np.take_along_axis(even, (pairs > 0).sum(axis=-1, keepdims=True), axis=-1)
    time = 2 * pairs.sum(axis=-1) - 1 + following[..., 0].clip(min=0)
    return count * length / np.maximum(time, 1 / np.log10(count * length))
