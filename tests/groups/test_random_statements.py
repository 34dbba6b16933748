"""Random problems have one answer, written out or with `by=`, in few groups or in more."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

MODELS = {  # in a local A and k and a shared c
    "decay": "{A}*exp(-{k}*x) + c",
    "saturation": "{A}*x/({k} + x) + c",
    "peak": "{A}*exp(-((x - 2 - {k})/c)^2)",
}


def statements(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0.2, 6, 14)
    text, count = MODELS[[*MODELS][seed % 3]], [3, 10][seed // 3 % 2]
    sigma, by = rng.choice([0.05, 0.2]), np.repeat(np.arange(count), len(x))
    truth = {"A": rng.uniform(4, 8, count)[by], "k": rng.uniform(0.7, 1.3, count)[by], "c": 1}
    model = ppe.formula(text.format(A="A", k="k"))
    y = rng.normal(model.predict(np.tile(x, count), truth), sigma)
    y[5] += 12 * sigma * (seed % 4 == 0)
    stated = {"noise": ppe.noise.Gaussian(sigma if seed % 2 else None)}
    stated |= {"prior": {"c": stats.norm(1, 0.1)}} if seed % 5 < 2 else {"bounds": {"c": (0, 5)}}
    start = {"A": 5, "k": 1, "c": 1}
    grouped = ppe.Problem(
        model, np.tile(x, count), y, by=by, local=["A", "k"], start=start, **stated
    )

    def written(x, A, k, c):
        return model.predict(x, {"A": A[by], "k": k[by], "c": c})

    start |= {"A": [5.0] * count, "k": [1.0] * count}
    return grouped, ppe.Problem(written, np.tile(x, count), y, start=start, **stated)


@pytest.mark.parametrize("method", ["linear", "auto"])
@pytest.mark.parametrize("seed", range(6))
def test_the_same_intervals_and_failed_checks(seed, method):
    grouped, written = statements(seed)
    whole, result = (ppe.estimate(one, method, seed=seed) for one in (written, grouped))
    found = result.interval()
    for name, ends in result.groups.interval().items():
        found |= {f"{name}[{i}]": pair for i, pair in enumerate(np.transpose(ends))}
    # An end from 2,000 effective draws is off by 0.06 u, and auto's closed form by up to 0.1 u.
    tolerance = 0.01 if method == "linear" else 0.35
    for name, ends in whole.interval().items():
        assert found[name] == pytest.approx(ends, abs=tolerance * whole.std[name]), name
    assert failed(result) - {"bias"} == failed(whole)


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}
