"""The band to which a frequency without bounds is limited.

Any data are fitted as well by endless higher frequencies: exactly if x is evenly spaced, and
otherwise by chance.
"""

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood

UNEVEN_REACH = 2.0  # cycles in a typical gap: four times as many as even spacing can tell apart
AROUND_START = 2.0
MOST_PARAMETERS = 100


def highest_frequency(x: Array) -> float:
    """In cycles for each unit of x: Nyquist's if x lie on a grid, with or without gaps."""
    gaps = np.diff(np.unique(x))
    if not len(gaps := gaps[gaps > 1e-9 * gaps.sum()]):
        return np.inf
    steps = gaps / gaps.min()
    on_grid = np.abs(steps - steps.round()).max() < 0.02
    return float(min(0.5 / gaps.min() if on_grid else np.inf, UNEVEN_REACH / np.median(gaps)))


def limit_frequencies(likelihood: Likelihood) -> None:
    """Narrow `likelihood.limits`, where the user has set neither a bound nor a prior."""
    parameters, size = likelihood.parameters, len(likelihood.parameters.names)
    start = np.where(parameters.start == 0, 1e-3, parameters.start)
    rises, falls = np.zeros((2, size))  # the highest factor on a frequency, and on 1 / a period
    for part in likelihood.parts if size <= MOST_PARAMETERS else ():
        own, count = start[part.columns], len(part.columns)
        for angles in part.term.evaluator.phases(own * (1 + np.eye(count + 1, count, -1))):
            growth = np.ptp(angles[:, 1:], axis=0) / np.ptp(angles[:, 0])  # as each is doubled
            for factors, exact in ((rises, 2), (falls, 0.5)):
                if len(at := part.columns[np.isclose(growth, exact, rtol=1e-4)]):
                    factors[at] = np.maximum(
                        factors[at], highest_frequency(angles[:, 0] / (2 * np.pi))
                    )
    # A start of 1 that nobody gave says nothing.
    least = np.where(parameters.given | (parameters.start != 1), AROUND_START, 0)
    for j in np.flatnonzero(parameters.flat & (rises + falls > 0)):
        lower, upper = likelihood.limits[:, j]
        if rises[j]:
            reach = abs(start[j]) * max(rises[j], least[j])
            band = np.where(np.isinf([lower, upper]), [-reach, reach], [lower, upper])
        elif start[j] > 0 >= lower:
            band = np.array([start[j] / max(falls[j], least[j]), upper])
        else:
            continue
        if band[0] < band[1] and (band != [lower, upper]).any():
            likelihood.limits[:, j] = likelihood.bands[parameters.names[j]] = band


def band_checks(likelihood: Likelihood) -> dict[str, Check]:
    bands = [
        f"{name} from {low:.4g} to {high:.4g}" for name, (low, high) in likelihood.bands.items()
    ]
    message = (
        f"The band that was searched is {' and '.join(bands)}, as far as the spacing of x "
        "resolves. For faster oscillations, give bounds or a start."
    )
    return {"band": Check(len(bands), True, message)} if bands else {}
