"""Checks that the data are of a kind that a noise can give, and shared wording."""

from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, Message
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise


def require_support(observations: Observations, valid: Array, need: str) -> None:
    """Name the first value that is not `valid`. `need` says what is wanted, and what to do."""
    if observations.is_complex:
        raise InputError(f"{observations.name} is complex, but {need}")
    if not valid.all():
        value = observations.values[first := int(np.argmin(valid))]
        raise InputError(Message(observations.element(first, value), f" is {value:g}, but {need}"))


def require_counts(observations: Observations, family: str, remedy: str) -> None:
    y = observations.values
    need = f"{family} noise needs counts: whole numbers from 0. {remedy}"
    require_support(observations, (y >= 0) & (y == np.round(y)), need)


def require_positive(observations: Observations, family: str) -> None:
    need = (
        f"{family} noise needs positive data. Use ppe.noise.Proportional(floor=None), or "
        "ppe.noise.Censored for values below a detection limit."
    )
    require_support(observations, observations.values > 0, need)


def span(values: Any) -> str:
    low, high = np.min(values), np.max(values)
    return f"{low:.15g}" if low == high else f"from {low:.6g} to {high:.6g}"


def in_words(noise: Noise, family: str) -> str:
    """`family`, and each of the noise's known and estimated values."""
    free = [one.name for one in noise.parameters]
    parts = [f"{name} {span(value)}" for name, value in noise.current.items() if name not in free]
    estimated = [*(one.full_name for one in noise.parameters), *noise.levels]
    return ", ".join([family, *parts] + [f"estimated as {', '.join(estimated)}"] * bool(estimated))
