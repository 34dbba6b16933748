"""Where a run looks: inside the bounds, where the model works, and at frequencies that x resolves.

Any data are fitted as well by endless higher frequencies: exactly if x is evenly spaced, and
otherwise by chance. So a frequency that the user left open is limited to a band.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood

UNEVEN_REACH = 2.0  # cycles in a typical gap. More finds faster signals, and more chance fits
AROUND_START = 2.0  # the factor by which a band reaches beyond a start that was meant
WIDE_GAP = 10  # typical gaps, between two runs of x. Scattered x seldom leave a gap so wide
MOST_PARAMETERS = 100  # beyond which the test for frequencies would cost more than the fit


@dataclass(frozen=True)
class Domain:
    """Immutable, so what one step learns reaches the next only by being handed to it.

    Attributes:
        limits: `(2, n)`, the parameters' support, just inside `working`, and within the `bands`.
        working: `(2, n)`, the values beyond which the model was found to fail.
        bands: by name, the limits of each frequency that the user left open.
        sampling: by index, the frequency at which evenly spaced x sample a frequency, in its unit.
            It is negative for a period, and is then minus the period of the sampling.
        fringes: the same for the rate at which runs of x recur, as nights of observing do.
    """

    limits: Array
    working: Array
    bands: Mapping[str, Array] = field(default_factory=dict)
    sampling: Mapping[int, float] = field(default_factory=dict)
    fringes: Mapping[int, float] = field(default_factory=dict)

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Domain":
        return cls(likelihood.limits, np.full(likelihood.limits.shape, [[-np.inf], [np.inf]]))

    def resized(self, likelihood: Likelihood) -> "Domain":
        """For the same model under another noise, which has more parameters or fewer."""
        size, other = likelihood.parameters.model_size, Domain.of(likelihood)
        limits = np.hstack([self.limits[:, :size], other.limits[:, size:]])
        working = np.hstack([self.working[:, :size], other.working[:, size:]])
        return replace(self, limits=limits, working=working)

    def banded(self, likelihood: Likelihood) -> "Domain":
        """With a band for each frequency or period that has neither a bound nor a prior."""
        parameters, limits = likelihood.parameters, self.limits.copy()
        start = np.where(parameters.start == 0, 1e-3, parameters.start)
        (rises, falls), sampling, fringes = _resolved(likelihood, start)
        # A start of 1 that nobody gave says nothing.
        least = np.where(parameters.given | (parameters.start != 1), AROUND_START, 0)
        bands = dict(self.bands)
        for j in np.flatnonzero(parameters.flat & (rises + falls > 0)):
            lower, upper = limits[:, j]
            if rises[j]:
                reach = abs(start[j]) * max(rises[j], least[j])
                band = np.where(np.isinf([lower, upper]), [-reach, reach], [lower, upper])
            elif start[j] > 0 >= lower:
                band = np.array([start[j] / max(falls[j], least[j]), upper])
            else:
                continue
            if band[0] < band[1] and (band != [lower, upper]).any():
                limits[:, j] = bands[parameters.names[j]] = band
        return replace(self, limits=limits, bands=bands, sampling=sampling, fringes=fringes)

    def aliases(self, point: Array) -> Array:
        """Copies of `point` with a frequency at one of its nearest aliases inside the limits."""
        return self._beside(point, self.sampling)

    def other_cycles(self, point: Array) -> Array:
        """The same with a cycle or two more, or fewer, in the gaps between runs of x."""
        return self._beside(point, self.fringes)

    def _beside(self, point: Array, rates: Mapping[int, float]) -> Array:
        found = [np.empty((0, len(point)))]
        for j, rate in rates.items():
            power = np.sign(rate)
            own, turns = abs(point[j] / rate) ** power, np.arange(-2, 3)
            others = np.unique(np.abs([own + turns, np.round(2 * own) - own + turns]).round(12))
            values = np.copysign(abs(rate) * others[np.abs(others - own) > 1e-9] ** power, point[j])
            values = values[(values > self.limits[0, j]) & (values < self.limits[1, j])]
            found.append(np.where(np.arange(len(point)) == j, values[:, None], point))
        return np.vstack(found)

    def checks(self) -> dict[str, Check]:
        bands = [f"{name} from {low:.4g} to {high:.4g}" for name, (low, high) in self.bands.items()]
        message = (
            f"The band that was searched is {' and '.join(bands)}, as far as the spacing of x "
            "resolves. For faster oscillations, give bounds or a start."
        )
        return {"band": Check(len(bands), True, message)} if bands else {}


def highest_frequency(x: Array) -> tuple[float, float]:
    """In cycles for each unit of x: the highest worth seeking, and Nyquist's. That is infinite
    unless x lie on a grid, with or without gaps.
    """
    gaps = np.diff(np.unique(x))
    if not len(gaps := gaps[gaps > 1e-9 * gaps.sum()]):
        return np.inf, np.inf
    steps = gaps / gaps.min()
    nyquist = float(0.5 / gaps.min()) if np.abs(steps - steps.round()).max() < 0.02 else np.inf
    return min(nyquist, float(UNEVEN_REACH / np.median(gaps))), nyquist


def _recurrence(x: Array) -> float:
    """The rate at which runs of x follow each other, or 0 if there is only one run."""
    x = np.unique(x)
    starts = np.append(0, 1 + np.flatnonzero(np.diff(x) > WIDE_GAP * np.median(np.diff(x))))
    centres = np.add.reduceat(x, starts) / np.diff(starts, append=len(x))
    return float(1 / np.median(np.diff(centres))) if len(centres) > 1 else 0.0


def _resolved(
    likelihood: Likelihood, start: Array
) -> tuple[Array, dict[int, float], dict[int, float]]:
    """The highest factor on each frequency's `start`, and on each 1 / period, `(2, n)`, with 0 for
    other parameters; and a `Domain`'s `sampling` and `fringes`.

    A frequency is known by this: to double it doubles an angle in the model. A period halves one.
    """
    factors, sampling, fringes = np.zeros((2, len(start))), {}, {}
    for part in likelihood.parts if len(start) <= MOST_PARAMETERS else ():
        own, count = start[part.columns], len(part.columns)
        for angles in part.term.evaluator.phases(own * (1 + np.eye(count + 1, count, -1))):
            growth = np.ptp(angles[:, 1:], axis=0) / np.ptp(angles[:, 0])
            for row, power in zip(factors, (1, -1), strict=True):
                for j in part.columns[np.isclose(growth, 2.0**power, rtol=1e-4)].tolist():
                    highest, nyquist = highest_frequency(angles[:, 0] / (2 * np.pi))
                    if highest > row[j] and nyquist < np.inf:
                        sampling[j] = power * abs(start[j]) * (2 * nyquist) ** power
                    if highest > row[j] and (rate := _recurrence(angles[:, 0] / (2 * np.pi))):
                        fringes[j] = power * abs(start[j]) * rate**power
                    row[j] = max(row[j], highest)
    return factors, sampling, fringes
