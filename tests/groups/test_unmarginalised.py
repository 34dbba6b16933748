"""Populations with their members sampled too, and the default's integrals held to them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.estimation.jobs import job_for
from ppe_framework.sampling.diagnostics import diagnose

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
BY = np.repeat(np.arange(9), [5, 6, 7] * 3)
X = np.random.default_rng(0).uniform(-1, 1, len(BY))


def parabolas(**keywords):
    rng = np.random.default_rng(1)
    a, b, c = rng.normal([[3], [1], [2]], 0.5, (3, 9))[:, BY]
    y = rng.normal(a + b * X + c * X**2, 0.2)
    return ppe.Problem(ppe.formula("a + b*x + c*x^2"), X, y, by=BY, **keywords)


def posterior_of(problem):
    return job_for(problem, 1, 1, np.random.default_rng(1), "test", {}, {}).posterior()


@pytest.mark.parametrize(
    "keywords",
    [
        {"random": [("a", "b", "c")]},
        {"random": ["c", "a"], "fixed": {"a.sd": 0.5}, "prior": {"b": stats.norm(1, 0.1)}},
    ],
)
@np.errstate(all="ignore")
def test_a_linear_population_has_the_gaussian_marginal(keywords):
    """Its members' z are then standard normal, whatever the shared parameters are."""
    problem = parabolas(default_prior="flat", **keywords)
    marginal, rng = posterior_of(problem), np.random.default_rng(2)
    joint, size = marginal.unmarginalised(required=True), marginal.dimension
    z = rng.standard_normal((5, joint.dimension))
    values, volume = marginal.whitening.constrain(z[:, :size])
    design, expected = X[:, None] ** np.arange(3), []
    for row in values:
        known = {"a.sd": 0.5, "b.sd": 0} | dict(zip(problem.names, row, strict=True))
        spreads = np.array([known[f"{name}.sd"] for name in "abc"])
        pairs = [
            [known.get(f"corr[{min(i, j)},{max(i, j)}]", i == j) for j in "abc"] for i in "abc"
        ]
        cov = design @ (np.outer(spreads, spreads) * pairs) @ design.T * (BY[:, None] == BY)
        cov += known["noise.sigma"] ** 2 * np.eye(len(BY))
        mean, y = design @ [known[name] for name in "abc"], problem.datasets[0].observations.values
        prior = sum(one.logpdf(known[name]) for name, one in keywords.get("prior", {}).items())
        expected.append(stats.multivariate_normal.logpdf(y, mean, cov) + prior - np.log(row[-1]))
    density, slopes = joint.gradient(z)
    gaps = density + (z[:, size:] ** 2).sum(axis=1) / 2 - volume - expected
    assert np.ptp(gaps) < 1e-7
    assert slopes[:, size:] == pytest.approx(-z[:, size:], abs=1e-5)


@np.errstate(all="ignore")
def test_correlations_a_prior_and_local_values_compile():
    jax = pytest.importorskip("jax")
    for keywords in ({"random": [("a", "b", "c")]}, {"random": {"c": "lognormal"}, "local": ["a"]}):
        joint = posterior_of(parabolas(**keywords)).unmarginalised(required=True)
        check = joint.compiled(jax.numpy).check
        assert check.message == "The model was traced to JAX, verified and compiled."


def test_pymc_samples_the_members_and_they_are_saved(tmp_path):
    """With the spread and the noise known, each member is shrunk a third of the way."""
    pytest.importorskip("pymc")
    y, by = np.array([0.5, 1.5, 2.0, 4.0, -1.0, 0.0]), np.arange(6) // 2
    stated = {"by": by, "random": ["a"], "fixed": {"a.sd": 1}, "noise": ppe.noise.Gaussian(1)}
    problem = ppe.Problem(ppe.formula("a"), by, y, **stated)
    ppe.estimate(problem, "pymc", marginalise=False, draws=1000, seed=1).save(tmp_path / "a.nc")
    groups, means = ppe.load(tmp_path / "a.nc").groups, y.reshape(3, 2).mean(axis=1)
    std = np.sqrt(1 / 3 + 1.5 / 3 / 9)
    assert groups.mean["a"] == pytest.approx((2 * means + y.mean()) / 3, abs=4 * std / 500**0.5)
    assert groups.std["a"] == pytest.approx(std, rel=4 / 1000**0.5)


def test_local_values_that_it_can_not_take_are_refused():
    pytest.importorskip("numpyro")
    problem = parabolas(random=["b"], local=["a"], bounds={"a": (0, 9)})
    with pytest.raises(ppe.UnsupportedError, match="marginalise=False takes"):
        ppe.estimate(problem, "numpyro", marginalise=False)


def test_the_default_agrees_with_sampled_members_on_theophylline():
    pytest.importorskip("numpyro")
    data = ppe.read_table(EXAMPLES / "theophylline.csv")
    model = ppe.formula("dose*ka/(V*ka - CL)*(exp(-CL/V*t) - exp(-ka*t))", columns=["dose", "t"])
    random, start = dict.fromkeys(("ka", "V", "CL"), "lognormal"), {"ka": 1.5, "V": 0.5, "CL": 0.04}
    problem = ppe.Problem(model, data, data["conc"], by=data["subject"], random=random, start=start)
    default = ppe.estimate(problem, draws=8000, seed=1)
    joint = ppe.estimate(problem, "numpyro", marginalise=False, draws=1000, seed=1)
    assert joint.checks["compiled"].value == 1 and "quadrature" not in joint.checks
    assert joint.chains.shape[2] == len(problem.names)
    for share in (0.025, 0.5, 0.975):
        below = [
            one.chains <= np.quantile(default.all_draws, share, axis=0) for one in (default, joint)
        ]
        error = np.sqrt(sum(share * (1 - share) / diagnose(1.0 * one).ess_bulk for one in below))
        assert (np.abs(below[1].mean(axis=(0, 1)) - share) < 4 * error).all()
    for name in random:  # with an ESS of 3,000, four errors and the default's are 0.15 u
        shifts = (default.groups.mean[name] - joint.groups.mean[name]) / joint.groups.std[name]
        assert np.abs(shifts).max() < 0.15


@pytest.mark.parametrize(("distance", "decoy"), [(2, 1.0), (3.2, 1.05)])
def test_a_second_mode_of_one_member_widens_the_spread(distance, decoy):
    """A weak trace has a peak among the others', and one far off that fits it better."""
    rng, x = np.random.default_rng(3), np.linspace(-4, 4, 25)
    heights, places = np.array([1] * 6 + [0.33]), np.append(rng.normal(0, 0.15, 6), distance)

    def peaks(centres):
        return heights[:, None] * np.exp(-2 * (x - centres[..., None]) ** 2)

    y = rng.normal(peaks(places) + decoy * peaks(0 * places) * (heights < 1)[:, None], 0.06)
    grid = np.linspace(-6, 6, 1201)
    logs = -((peaks(grid[:, None]) - y) ** 2).sum(axis=2) / (2 * 0.06**2)
    centres, spreads = np.linspace(-3, 3.5, 131)[:, None], np.geomspace(0.03, 3, 80)
    likelihoods = np.exp(logs - logs.max(axis=0))
    mass = [s * (stats.norm.pdf(grid, centres, s) @ likelihoods).prod(1).sum() for s in spreads]
    far = np.sum(mass, where=spreads > 0.5) / np.sum(mass)

    model = ppe.formula("h*exp(-2*(x - c)^2)", columns=["h"])
    columns = {"x": np.tile(x, 7), "h": heights.repeat(25)}
    stated = {"noise": ppe.noise.Gaussian(0.06), "default_prior": "flat", "start": {"c": 0}}
    stated |= {"by": np.arange(7).repeat(25), "random": ["c"], "bounds": {"c.sd": (0, 3)}}
    result = ppe.estimate(ppe.Problem(model, columns, y.ravel(), **stated), seed=1)
    is_far = 1.0 * (result.chains[..., 1:] > 0.5)
    error = np.sqrt(far * (1 - far) / diagnose(is_far).ess_bulk[0])
    assert is_far.mean() == pytest.approx(far, abs=4 * error)
