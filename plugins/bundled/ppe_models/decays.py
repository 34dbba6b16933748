"""Exponential decays, as they are or as an instrument records them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array, Clues
from ppe_models.sample import Sample, predictor
from ppe_models.shape import Repeated, least_gap, numbers_of, require_finite

MOST_LIFETIMES = 200  # from the origin to the data; the square of exp(200) is still a number


def lifetimes(x: Array, origin: float) -> tuple[float, float]:
    """The range of the lifetimes that the sorted x can show."""
    shortest = max(least_gap(x) / 4, abs(x[0] - origin) / MOST_LIFETIMES)
    return shortest, max(1e3 * (x[-1] - x[0]), shortest)


def require_near_origin(tau: Any, x: Any, origin: float) -> None:
    values = numbers_of(x)
    first, shortest = values.min(), abs(values.min() - origin) / MOST_LIFETIMES
    # Nearer to the origin, a lifetime at its limit is more likely to be fitting noise.
    if shortest > np.ptp(values) / 20 and np.min(tau) <= 1.001 * shortest:
        raise InputError(
            f"x begins at {first:.12g}, so many lifetimes from {origin:g} that the amplitude there "
            f"is out of range. Give the model origin={first:.12g}, to have the amplitude at that x."
        )


class Response(NamedTuple):
    """An instrument's, as `shares` that add up to 1, at `times` that rise."""

    times: Array
    shares: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Exponential(Repeated):
    """amplitude exp(-(x - origin) / tau), or that convolved with a `response` given at `times`."""

    response: Any = None
    times: Any = None
    origin: float = 0.0

    form: ClassVar[Mapping[str, float]] = {"tau": 1.0}
    dimensions: ClassVar[Mapping[str, str]] = {
        "amplitude": "y",
        "tau": "x",
        "rate": "1/x",
        "half_life": "x",
    }
    positive: ClassVar[tuple[str, ...]] = ("tau",)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_finite("origin", self.origin)
        for name in ("response", "times"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked(given, name))
        if self.response is not None and not self.response.sum() > 0:
            raise InputError("response must add up to more than 0.")
        if self.response is None and self.times is not None:
            raise InputError("times says where response was measured, so it needs response too.")
        if self.response is not None and self.origin:
            raise InputError("With a response, the decay begins at that. Leave origin out.")

    @property
    def parameters(self) -> dict[str, Any]:
        return super().parameters | {"tau": 4 ** (np.arange(self.count) - (self.count - 1) / 2)}

    def derived(self, values: Mapping[str, Any]) -> dict[str, Any]:
        tau = np.multiply(values["tau"], 1.0)
        return {"rate": 1 / tau, "half_life": np.log(2) * tau}

    def for_data(self, x: Any) -> Self:
        numbers_of(x)
        if self.response is None or self.times is not None:
            return self
        times = np.asarray(predictor(x), float)
        if len(times) != len(self.response):
            times = np.unique(times)
        if len(times) != len(self.response):
            raise InputError(
                f"response has {len(self.response)} values, but x has {len(times)}. Give one for "
                "each x, or give times= the x at which it was measured."
            )
        return replace(self, times=times)

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        if self.response is None:
            return [np.exp((self.origin - x) * (1 / form[0]))]
        return [
            _convolved(
                self.for_data(x)._response if self.times is None else self._response, x, form[0]
            )
        ]

    @cached_property
    def _response(self) -> Response:
        if len(self.times) != len(self.response):
            raise InputError(
                f"response has {len(self.response)} values, but times has {len(self.times)}."
            )
        times, at = np.unique(self.times, return_inverse=True)
        if len(times) < 2:
            raise InputError("response needs values at two or more different times.")
        shares = np.bincount(at, self.response) / np.bincount(at) * np.gradient(times)
        return Response(times, shares / shares.sum())

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        return {"tau": lifetimes(x, self.origin if self.response is None else x[0])}

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        return np.geomspace(least_gap(sample.x), 5 * np.ptp(sample.x), 20)[:, None]

    def guess(self, clues: Clues) -> dict[str, Any]:
        if self.response is None and (clues.limits["tau"][1] <= 0).all():  # growth
            limits = {**clues.limits, "tau": np.abs(clues.limits["tau"][::-1])}
            mirrored = replace(clues, x=-predictor(clues.x), limits=limits)
            found = Repeated.guess(replace(self, origin=-self.origin), mirrored)
            return {name: -one if name == "tau" else one for name, one in found.items()}
        found = super().guess(clues)
        if found and self.response is None:
            require_near_origin(found["tau"], clues.x, self.origin)
        return found


def _convolved(response: Response, x: Any, tau: Any) -> Any:
    """The sum of shares[j] exp(-(x - times[j]) / tau) over times up to x; straight between them."""
    times, size = response.times, len(response.times)
    gaps = np.diff(times)
    is_even = np.ptp(gaps) < 1e-9 * gaps[0]
    # Each pass doubles how far back the sums reach. No exponent is positive, so none overflows.
    sums, lag = response.shares, 1
    while lag < size:
        earlier = np.maximum(np.arange(size) - lag, 0)
        delays = times[lag] - times[0] if is_even else times - times[earlier]
        sums = sums + np.exp(-delays / tau) * ((np.arange(size) >= lag) * sums[..., earlier])
        lag *= 2
    if np.array_equal(x, times):
        return sums
    after = np.searchsorted(times, x).clip(1, size - 1)
    share = np.clip((x - times[after - 1]) / gaps[after - 1], 0, 1)
    between = (1 - share) * sums[..., after - 1] + share * sums[..., after]
    return (x >= times[0]) * between * np.exp(-np.maximum(x - times[-1], 0) / tau)


def _checked(given: Any, name: str) -> Array:
    values = np.array(given)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must be a vector of finite numbers, with one for each x.")
    return values.astype(float)
