"""Small problems whose answers are known from closed forms or quadrature."""

import numpy as np
import scipy.stats as st
from scipy.integrate import solve_ivp

import ppe_framework as ppe
from ppe_framework.noise import BlockGaussian, Gaussian, Independent, Poisson
from ppe_framework.plugin import diagnose
from tests.reference import metrology

STANDARD_ERRORS = 4.5  # a correct sampler fails one such comparison in 150,000
X = np.arange(10.0)


def line(x, a, b):
    return a + b * x


def constant(x, c):
    return c


def power(x, alpha):
    return alpha**x


def saturation(t, A, k):
    return A * (1 - np.exp(-k * t))


def michaelis_menten(x, V, K):
    return V * x / (K + x)


def exact_line(**keywords):
    return ppe.Problem(line, X, 1 + 2 * X, **{"noise": Gaussian(0.5)} | keywords)


def forbes(example, default_prior="flat"):
    y, sigma = {"I": ([0.7, 0.1], [0.2, 0.2]), "II": ([0.1, 0.6], [0.3, 0.2])}[example]
    return ppe.Problem(power, [1, 3], y, noise=Gaussian(sigma), default_prior=default_prior)


def julia(prior_variance=None):
    model = ppe.pointwise(lambda x, p: [(x + 1) ** 2 - p[0] - p[1], (x + 1) ** 3 + p[1] - p[0]])
    y = [[-1.74, 2.231], [-1.43, 3.227], [-0.67, 4.525], [-0.11, 5.843], [0.58, 7.879]]
    noise = BlockGaussian([[[0.01, 0.006], [0.006, 0.04]]] * 5)
    x = [0.1, 0.3, 0.5, 0.7, 0.9]
    if prior_variance is None:
        return ppe.Problem(model, x, y, noise=noise, start=[0, 0])
    prior = st.multivariate_normal([0, 0], prior_variance * np.eye(2))
    return ppe.Problem(model, x, y, noise=noise, prior=prior)


def positive_constant():
    return ppe.Problem(constant, [0], [-0.05], noise=Gaussian(0.1), bounds={"c": (0, None)})


def counts(default_prior="flat"):
    return ppe.Problem(
        constant, X, [2, 5, 3, 0, 4, 6, 1, 3, 4, 2], noise=Poisson(), default_prior=default_prior
    )


def uniform_noise():
    noise = Independent(st.uniform(-0.5, 1))
    return ppe.Problem(constant, X[:4], [99.7, 100.1, 100.3, 99.9], noise=noise)


def half_normal_noise():
    noise = Independent(st.halfnorm(scale=0.1))
    return ppe.Problem(constant, X[:5], [5.02, 5.11, 5.05, 5.20, 5.07], noise=noise)


def sine():
    x = np.linspace(0, 10, 60)
    keywords = {"noise": Gaussian(0.1), "bounds": {"w": (0.5, 6)}, "start": {"w": 1}}
    return ppe.Problem(lambda x, w: np.sin(w * x), x, np.sin(3 * x), **keywords)


def square(**keywords):
    return ppe.Problem(lambda x, a: a**2, [0], [4], noise=Gaussian(0.2), **keywords)


def bod(**keywords):
    data = metrology("bod")["data"]
    return ppe.Problem(saturation, data["time"], data["demand"], start=data["start"], **keywords)


def bounded_bod():
    return bod(bounds={"A": (0, 60), "k": (0, 6)}, default_prior="flat")


def puromycin():
    data = metrology("puromycin")["data"]
    return ppe.Problem(michaelis_menten, data["conc"], data["rate"], start=[200, 0.05])


def decay_by_ode(t, y0, k):
    return solve_ivp(lambda _, y: -k * y, (0, t[-1]), [y0], t_eval=t, rtol=1e-8, atol=1e-12).y[0]


def ode(model=decay_by_ode):
    t = np.arange(1.0, 11)
    return ppe.Problem(model, t, 5 * np.exp(-0.3 * t), noise=Gaussian(0.05), start=[4, 0.2])


# The problem, and each parameter's posterior mean, u, and any quantiles as {probability: value}.
POSTERIORS = {
    "forbes I": (
        lambda: forbes("I"),
        {"alpha": (0.55318, 0.13432, {0.025: 0.25757, 0.975: 0.78206})},
    ),
    "forbes II": (
        lambda: forbes("II"),
        {"alpha": (0.54527, 0.30427, {0.025: -0.19513, 0.975: 0.91193})},
    ),
    "forbes I, Jeffreys": (lambda: forbes("I", "jeffreys"), {"alpha": (0.57887, 0.13170, {})}),
    "counts, Jeffreys": (lambda: counts("jeffreys"), {"c": (3.05, 0.55227, {})}),
    "julia flat": (julia, {"p[0]": (0.99900, 0.05568, {}), "p[1]": (2.00500, 0.04359, {})}),
    "julia wide": (
        lambda: julia(4),
        {"p[0]": (0.99898, 0.05565, {}), "p[1]": (2.00442, 0.04357, {})},
    ),
    "julia narrow": (
        lambda: julia(0.01),
        {"p[0]": (0.96951, 0.04748, {}), "p[1]": (1.80708, 0.03839, {})},
    ),
    "bound": (positive_constant, {"c": (0.06411, 0.05182, {0.95: 0.16590})}),
    "counts": (counts, {"c": (3.1, 0.55678, {})}),
    "uniform noise": (uniform_noise, {"c": (100.0, 0.11547, {0.025: 99.81, 0.975: 100.19})}),
    "half-normal noise": (half_normal_noise, {"c": (5.00081, 0.016985, {})}),
    "sine": (sine, {"w": (3.0, 0.00321, {})}),
    "bounded bod": (
        bounded_bod,
        {
            "A": (18.779, 4.664, {0.025: 12.53, 0.975: 30.08}),
            "k": (1.164, 1.257, {0.025: 0.195, 0.975: 5.225}),
        },
    ),
}


def assert_mean(values, expected, label=""):
    """`values`, `(chain, draw)`, average to `expected` within their Monte Carlo error."""
    from arviz_stats.base import array_stats

    values = np.asarray(values, dtype=float)
    unit = values.std()
    error = unit / np.sqrt(array_stats.ess(values / unit, method="mean"))
    assert abs(values.mean() - expected) < STANDARD_ERRORS * error, (label, values.mean(), expected)


def assert_draws_match(result, expected):
    """The draws have the `expected` means, uncertainties and quantiles, as in POSTERIORS."""
    chains = result.samples[None] if result.chains is None else result.chains
    for name, (mean, std, quantiles) in expected.items():
        draws = chains[..., result.names.index(name)]
        assert_mean(draws - mean, 0, f"mean of {name}")
        assert_mean(((draws - mean) / std) ** 2, 1, f"variance of {name}")
        for probability, value in quantiles.items():
            assert_mean(draws < value, probability, f"quantile {probability} of {name}")


def assert_meets_the_rule(result):
    found = diagnose(result.chains)
    assert found.r_hat.max() <= 1.01
    assert found.ess_bulk.min() >= max(400, len(result.samples) / 2)
    assert found.ess_tail.min() >= 400
