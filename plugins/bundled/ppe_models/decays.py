"""Exponential decays, as they are or as an instrument records them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ppe_framework import InputError
from ppe_framework.plugin import Array, Clues
from ppe_models.convolution import InstrumentResponse, integral, plain_sum
from ppe_models.sample import Sample, predictor
from ppe_models.shape import Repeated, least_gap, numbers_of, require_finite

MOST_LIFETIMES = 200  # from the origin to the data; the square of exp(200) is still a number
LEAST_CHANNELS = 0.05  # of a response, as the shortest lifetime that it can show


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Exponential(Repeated):
    """amplitude exp(-(x - origin) / tau), or that convolved with a `response` given at `times`.

    The data come later than the response by `shift`, which is a parameter if it is None.
    """

    response: Any = None
    times: Any = None
    origin: float = 0.0
    shift: float | None = 0.0
    convolution: Literal["integral", "sum"] = "integral"

    form: ClassVar[Mapping[str, float]] = {"tau": 1.0}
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
        if self.response is None and self.shift != 0:
            raise InputError("shift is the data's delay after the response, so it needs response.")
        require_finite("shift", self.shift or 0)

    @property
    def parameters(self) -> dict[str, Any]:
        taus = {"tau": 4 ** (np.arange(self.count) - (self.count - 1) / 2)}
        return super().parameters | taus | ({"shift": 0.0} if self.shift is None else {})

    @property
    def bounds(self) -> dict[str, tuple[float, None]]:
        """A far shorter lifetime only copies the response, as its amplitude grows without end."""
        if self.times is None or self.convolution == "sum":
            return super().bounds
        return {"tau": (LEAST_CHANNELS * float(np.diff(self._response.times).min()), None)}

    @property
    def dimensions(self) -> dict[str, str]:
        usual = {"amplitude": "y", "tau": "x", "rate": "1/x", "half_life": "x"}
        return usual | ({"shift": "x"} if self.shift is None else {})

    @property
    def former_defaults(self) -> dict[str, Any]:
        return {} if self.response is None else {"convolution": "sum"}

    @property
    def misfit_advice(self) -> str:
        if self.response is None or self.shift is None:
            return ""
        return (
            "A shift in time between the response and the data does this too, and biases the "
            "lifetimes. To estimate it, give the exponential model shift=None."
        )

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        return [0.0]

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

    def components(self, x: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if self.response is not None and self.times is None:
            return self.for_data(x).components(x, values)
        if self.shift is None:
            values = dict(values)
            x = predictor(x) - values.pop("shift")
        return super().components(x, values)

    def curves(self, x: Any, *form: Any) -> Sequence[Any]:
        if self.response is None:
            return [np.exp((self.origin - x) * (1 / form[0]))]
        response = (self.for_data(x) if self.times is None else self)._response
        convolved = integral if self.convolution == "integral" else plain_sum
        return [convolved(response, x - self.shift if self.shift else x, form[0])]

    @cached_property
    def _response(self) -> InstrumentResponse:
        return InstrumentResponse.of(self.response, self.times)

    def reach(self, x: Array) -> dict[str, tuple[float, float]]:
        return {"tau": lifetimes(x, self.origin if self.response is None else x[0])}

    def candidates(self, sample: Sample, residuals: Array) -> Array:
        return np.geomspace(least_gap(sample.x), 5 * np.ptp(sample.x), 20)[:, None]

    def guess(self, clues: Clues) -> dict[str, Any]:
        if self.shift is None:
            shift = float(np.clip(self._delay(clues), *clues.limits["shift"]))
            return replace(self, shift=shift).guess(clues) | {"shift": shift}
        if self.response is None and (clues.limits["tau"][1] <= 0).all():  # growth
            limits = {**clues.limits, "tau": np.abs(clues.limits["tau"][::-1])}
            mirrored = replace(clues, x=-predictor(clues.x), limits=limits)
            found = Repeated.guess(replace(self, origin=-self.origin), mirrored)
            return {name: -one if name == "tau" else one for name, one in found.items()}
        found = super().guess(clues)
        if found and self.response is None:
            require_near_origin(found["tau"], clues.x, self.origin)
        return found

    def _delay(self, clues: Clues) -> float:
        """The data have risen half way when about half of the response has come."""
        x, response = np.asarray(predictor(clues.x), float), self.for_data(clues.x)._response
        order = np.argsort(x)
        x, rise = x[order], np.abs(clues.y[order] - clues.y[order[0]])
        top = rise.argmax() + 1
        half = np.interp(rise.max() / 2, np.maximum.accumulate(rise[:top]), x[:top])
        peak = response.shares * (response.shares > 0.1 * response.shares.max())  # no background
        return float(half - peak @ response.times / peak.sum())


def _checked(given: Any, name: str) -> Array:
    values = np.array(given)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must be a vector of finite numbers, with one for each x.")
    return values.astype(float)
