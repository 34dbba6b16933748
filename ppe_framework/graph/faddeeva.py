"""The Faddeeva function of the Voigt profile, several times as fast as SciPy's on a large array.

This is Weideman's rational series (SIAM J. Numer. Anal. 31, 1497, 1994).
"""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from ppe_framework.base.types import Array

FEWEST = 20  # values for each term, below which the series' many passes don't pay
BLOCK = 8192  # values that stay in the cache through those passes
NEAR_AXIS = 1e-3  # below it the real part can be far smaller than the series' error
FAR_WING = 1e-7  # below it that error would show, where a search offsets a huge peak's wing
FAR = 60  # |z| from which the slope's asymptotic series is exact to rounding


def wofz(z: Any, terms: int = 38) -> Any:
    """exp(-z^2) erfc(-iz). The default `terms` reach rounding, and 12 give five digits."""
    if np.size(z) < FEWEST * terms or z.dtype != complex:
        return special.wofz(z)
    order: Any = "F" if z.flags.f_contiguous else "C"
    flat = z.ravel(order)
    values = np.empty_like(flat)
    for first in range(0, len(flat), BLOCK):
        values[first : first + BLOCK] = _series(flat[first : first + BLOCK], terms)
    if (awkward := ~((flat.imag >= NEAR_AXIS) & (values.real * flat.imag >= FAR_WING))).any():
        values[awkward] = special.wofz(flat[awkward])
    return values.reshape(z.shape, order=order)


def wofz_slope(z: Any, w: Any) -> Any:
    """The derivative of `wofz`, given its value `w`, in NumPy or JAX.

    The usual 2i/sqrt(pi) - 2zw cancels at a large z, as for a Voigt peak that is nearly Lorentzian.
    """
    slope, is_far = 2j / np.sqrt(np.pi) - 2 * z * w, (abs(z) > FAR) & (z.imag >= 0)
    if isinstance(is_far, np.ndarray | np.bool_) and not is_far.any():
        return slope
    inverse, series = 1 / (z * z), 1.0
    for order in (11, 9, 7, 5, 3):
        series = 1 + order / 2 * inverse * series
    return slope.__array_namespace__().where(is_far, -1j / np.sqrt(np.pi) * inverse * series, slope)


def _series(z: Array, terms: int) -> Array:
    length, coefficients = _expansion(terms)
    inverse = 1 / (length - 1j * z)
    ratio = 2 * length * inverse - 1
    total = np.full_like(z, coefficients[0])
    for coefficient in coefficients[1:]:
        total *= ratio
        total += coefficient
    return (total * inverse + 1 / np.sqrt(np.pi)) * inverse


@cache
def _expansion(terms: int) -> tuple[float, Array]:
    """The series' length L, and twice the cosine coefficients of (L^2 + t^2) exp(-t^2) in the
    angle 2 arctan(t / L), the highest first.
    """
    length, angles = float(np.sqrt(terms / np.sqrt(2))), np.pi * (np.arange(200) + 0.5) / 200
    squares = (length * np.tan(angles / 2)) ** 2
    cosines = np.cos(np.arange(terms, 0, -1)[:, None] * angles)
    return length, (cosines @ ((length**2 + squares) * np.exp(-squares)) / 100).astype(complex)
