"""One-sided limits. A 95% upper limit is the high end of the 90% interval with equal tails."""

from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.results.record import require_level


def two_sided_level(level: float, side: str) -> float:
    """The probability of the interval with equal tails that ends where the one asked for does."""
    require_level(level)
    if side not in ("both", "upper", "lower"):
        raise InputError(f"side is {side!r}, but must be 'both', 'upper' or 'lower'.")
    return level if side == "both" else max(round(abs(2 * level - 1), 14), 1e-14)


def on_side(ends: Any, level: float, side: str) -> tuple[Any, Any]:
    """The interval that was asked for, from the low and high `ends` at `two_sided_level`."""
    low, high = ends
    if side == "both":
        return low, high
    limit = high if (side == "upper") == (level > 0.5) else low
    endless = np.where(np.isnan(limit), np.nan, np.inf) if np.ndim(limit) else np.inf
    return (-endless, limit) if side == "upper" else (limit, endless)
