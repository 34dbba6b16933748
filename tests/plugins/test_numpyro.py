import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.data.densities import log_density
from ppe_framework.estimation.job import Job
from ppe_framework.models.response import double_precision
from ppe_framework.noise import CorrelatedGaussian, Custom, Gaussian, Independent, Poisson
from ppe_framework.posterior.jax_density import through_graph
from tests import cases

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X = np.linspace(0, 4, 9)
Y = 2 * np.exp(-0.5 * X) + 0.03 * np.cos(7 * X)

FAMILIES = """norm halfnorm truncnorm lognorm cauchy halfcauchy t laplace logistic uniform
loguniform expon gamma invgamma chi2 beta weibull_min gumbel_r"""


def decay(x, a, k):
    return a * np.exp(-k * x)


def in_place(x, a, k):
    x *= -1
    total = np.zeros_like(x)
    total += np.exp(k * x)
    total[1:] *= a
    total[0] = a
    return total


def through_a_view(x, a, k):
    curve = np.exp(-k * x)
    view = curve[:]
    view *= a
    return curve * a**0.5


def long_loop(x, a, k):
    for _ in range(1000):
        a = a * (1 - k * x / 1000)
    return a


def problem(model=decay, x=X, y=Y, **keywords):
    return ppe.Problem(model, x, y, **{"noise": Gaussian(0.03), "start": [2, 0.5]} | keywords)


COMPILED = {
    "jax.numpy": lambda: problem(lambda x, a, k: a * jnp.exp(-k * x)),
    "formula": lambda: problem(ppe.formula("a*exp(-k*x)*erfc(k*x^2/100)")),
    "a view": lambda: problem(through_a_view),
    "convolution": lambda: problem(lambda x, a, k: np.convolve(decay(x, a, k), [0.1, 0.9], "same")),
    "in place": lambda: problem(in_place),
    "asarray": lambda: problem(lambda x, p: np.exp(np.asarray(p))[0] * np.exp(-p[1] * x)),
    "array": lambda: problem(lambda x, a, k: np.vander(x, 2) @ np.array([-k, a])),
    "polyval": lambda: problem(lambda x, a, k: np.polyval([k**2.0 / 8, -k, a], x)),
    "special": lambda: problem(lambda x, a, k: a * scipy.special.expit(-k * x) / np.sum(k + x)),
    "frame": lambda: problem(lambda d, a, k: a * np.exp(-d.t * k), pd.DataFrame({"t": X})),
    "complex": lambda: problem(lambda x, a, k: a * np.exp(1j * k * x), y=2 * np.exp(0.5j * X)),
    "masked, fixed": lambda: problem(y=np.ma.masked_greater(Y, 1.9), fixed={"a": 2}),
    "groups": lambda: problem(
        noise=Gaussian(groups=list("abababab" + "a")), prior={"noise.sigma": st.lognorm(1, 0, 0.03)}
    ),
    "robust": lambda: problem(noise=Independent([st.t(4, 0, 0.03 + x / 100) for x in X])),
    "new-style prior": lambda: problem(prior={"a": st.Normal(mu=2.1, sigma=0.05)}),
    "joint prior": lambda: problem(prior=st.multivariate_normal([2, 0.5], [[1, 0.1], [0.1, 0.1]])),
    "vector prior": lambda: problem(lambda x, p: decay(x, *p), prior={"p": st.norm([2, 0], 1)}),
    "covariance": lambda: problem(noise=CorrelatedGaussian(1e-3 * 0.5 ** abs(X - X[:, None]))),
    "no counts": lambda: problem(y=np.floor(2 * Y), noise=Poisson(), start=[4, 0.5]),
    "joint": lambda: ppe.Problem.joint([problem(), problem(lambda x, b, k: b * np.exp(-k * x))]),
}
IN_PART = {
    "prior": lambda: problem(prior={"a": st.skewnorm(2, 2, 0.05)}),
    "level's prior": lambda: problem(
        noise=Gaussian(), prior={"noise.sigma": st.ncx2(3, 1, 0, 0.01)}
    ),
    "noise": lambda: problem(noise=Independent(st.skewnorm(2, 0, 0.03))),
    "its parameters": lambda: problem(
        noise=Custom(lambda mu, b: st.skewnorm(1, mu, b), {"b": 0.1})
    ),
}
BY_CALLBACK = {
    "math": lambda: problem(lambda x, a, k: a * math.exp(-k) ** x),
    "branch": lambda: problem(lambda x, a, k: decay(x, a, k if k > 0 else 0)),
    "NaN slope": lambda: problem(lambda x, a, k: a - np.where(x > 1, np.sqrt(k * (x - 1)), 0)),
    "long loop": lambda: problem(long_loop),
}


@pytest.mark.parametrize("name", COMPILED | IN_PART | BY_CALLBACK)
def test_the_route_taken_gives_the_posterior(name):
    rng = np.random.default_rng(1)
    job = Job((COMPILED | IN_PART | BY_CALLBACK)[name](), 1, 1, rng, "numpyro", {}, {})
    with np.errstate(all="ignore"), double_precision():
        posterior = job.posterior(starts=1)
        target = posterior.compiled(jnp)
        share = 1 if name in COMPILED else 0.5 if name in IN_PART else 0
        assert target.check.value == share, target.check.message
        assert target.calls_numpy == (name not in COMPILED)
        z = posterior.initial_points(3, rng)
        assert np.array(jax.jit(target)(z)) == pytest.approx(posterior.log_density(z), abs=1e-8)


@pytest.mark.parametrize("name", FAMILIES.split())
def test_densities_are_those_of_scipy(name):
    family = getattr(st, name)
    source = family(*[1.5, 4][: family.numargs], loc=[0.5, 1], scale=2)
    values = source.ppf([[0.2, 0.4], [0.9, 0.7]])
    with double_precision():
        found = jax.jit(lambda at: through_graph(partial(log_density, source), at))(values)
    assert np.array(found) == pytest.approx(source.logpdf(values))


@pytest.mark.parametrize(
    "model", [lambda x, c: c * jnp.ones(25), lambda x, c: jnp.ones(25) * (c if c > 0 else 0)]
)
def test_float64_while_jax_is_at_its_default(model):
    y = 1e7 + 0.001 * np.cos(np.arange(25))
    readings = ppe.Problem(model, np.arange(25), y, noise=Gaussian(0.001), start={"c": 1e7})
    result = ppe.estimate(readings, "numpyro", draws=400, seed=1)
    cases.assert_draws_match(result, {"c": (y.mean(), 0.0002, {})})
    assert jnp.ones(1).dtype == np.float32


def capped(x, a):
    out = a * x
    tail = out[3:]
    np.minimum(tail, 4.3, out=tail)
    return out


def hypergeometric(x, a):
    return scipy.special.hyp2f1(0.5, 1.0, 1.5, -a * x / 4.4) * 30


def other_when_traced(x, a):
    """A model whose graph is wrong in a tail that few probes reach."""
    return a * x - (0 if isinstance(a, float | np.ndarray) else 3) * np.maximum(a - 1.17, 0) * x


@pytest.mark.parametrize("model", [capped, hypergeometric, other_when_traced])
def test_draws_follow_the_plain_model_into_its_tails(model):
    y = model(X, 1.0)
    problem = ppe.Problem(model, X, y, noise=Gaussian(0.5), prior={"a": st.norm(1, 0.3)})
    grid = np.linspace(0.2, 2.5, 2000)
    misfit = [(((model(X, a) - y) / 0.5) ** 2).sum() / 2 for a in grid.tolist()]
    weights = np.exp(st.norm.logpdf(grid, 1, 0.3) - misfit)
    mean = np.average(grid, weights=weights)
    std = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    upper = np.interp(0.99, (np.cumsum(weights) - weights / 2) / weights.sum(), grid)
    result = ppe.estimate(problem, "numpyro", draws=2000, seed=1)
    cases.assert_draws_match(result, {"a": (mean, std, {0.99: upper})})
