"""Mass that lies beyond a fold of the tangent plane's map is still sampled."""

import numpy as np
import pytest

import ppe_framework as ppe
from tests.reference import NIST


def richards(x, middle, log_rate, log_power):
    """Rat43's curve without its amplitude, in parameters that suit a grid."""
    power = np.exp(log_power)
    return np.exp(-np.logaddexp(0, log_power + np.exp(log_rate) * (middle - x)) / power)


@pytest.fixture(scope="module")
def power_cdf():
    """Of b4 under Jeffreys' prior, with the amplitude and sigma integrated out in closed form."""
    x, y = NIST["Rat43"].x, NIST["Rat43"].y
    logs, masses = np.linspace(-9, 5, 113), []
    middle, log_rate = np.meshgrid(np.linspace(5, 10, 101), np.linspace(-1.5, 3, 91))
    for log_power in logs:
        point = np.array([middle, log_rate, log_power + 0 * middle]).reshape(3, -1, 1)
        curve = richards(x, *point)
        slopes = [richards(x, *(point + 1e-6 * unit[:, None, None])) - curve for unit in np.eye(3)]
        basis = np.stack([curve, *slopes], axis=-1)
        volume = np.abs(np.linalg.qr(basis, mode="r").diagonal(0, 1, 2)).prod(axis=1)
        square = (curve**2).sum(axis=1)
        amplitude = curve @ y / square
        left = y @ y - amplitude**2 * square
        masses.append((volume * amplitude**3 / np.sqrt(square) * left ** (0.5 - len(y) / 2)).sum())
    below = (np.cumsum(masses) - np.array(masses) / 2) / np.sum(masses)
    return lambda power: np.interp(np.log(power), logs, below)


@pytest.mark.parametrize("seed", [6, 8, 9])
def test_both_tails_of_a_growth_curves_power(seed, power_cdf):
    case = NIST["Rat43"]
    result = ppe.estimate(ppe.Problem(case.model, case.x, case.y, start=case.starts[1]), seed=seed)
    error = np.sqrt(0.025 * 0.975 / result.checks["ess_tail"].value)
    assert power_cdf(result.interval()["b4"]) == pytest.approx([0.025, 0.975], abs=3.5 * error)
