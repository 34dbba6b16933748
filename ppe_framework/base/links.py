"""Coordinates in which an open range is the whole line: a logarithm, a logit or the value itself.

`support` is `(2, n)`, with an infinite end where there is none, and values are `(..., n)`.
"""

import numpy as np
from scipy.special import expit

from ppe_framework.base.types import Array


@np.errstate(all="ignore")
def linked(values: Array, support: Array) -> Array:
    (low, high), (has_low, has_high) = support, np.isfinite(support)
    above = np.where(has_low, np.log(values - low), 0)
    below = np.where(has_high, np.log(high - values), 0)
    return np.where(has_low | has_high, above - below, values)


@np.errstate(all="ignore")
def unlinked(links: Array, support: Array) -> Array:
    (low, high), (has_low, has_high) = support, np.isfinite(support)
    one_sided = np.where(has_low, low + np.exp(links), high - np.exp(-links))
    ranged = np.where(has_low & has_high, low + (high - low) * expit(links), one_sided)
    return np.where(has_low | has_high, ranged, links)


@np.errstate(all="ignore")
def link_slope(values: Array, support: Array) -> Array:
    """The derivative of `linked`."""
    slope = 1 / (values - support[0]) + 1 / (support[1] - values)
    return np.where(slope == 0, 1, slope)
