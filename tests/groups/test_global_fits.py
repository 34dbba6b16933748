"""Local parameters, against the same fit with each one written out."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.groups.cases import POPULATION, START, decay, decays, design

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X, BY = design(4, 12)
LABELS = np.array(list("abcd"))[BY]
CURVES = decay(X, np.array([40, 55, 30, 62])[BY], np.array([0.8, 1, 1.3, 0.9])[BY], 6)
Y = np.random.default_rng(0).poisson(CURVES)


@pytest.fixture(params=["written out", "eliminated"])
def route(request, monkeypatch):
    if request.param == "eliminated":
        monkeypatch.setattr("ppe_framework.estimation.routes.FEW_LOCAL", 0)


def both(noise=None, **options):
    start = {"A": [50.0] * 4, "k": [1.0] * 4, "c": 5}
    whole = ppe.Problem(
        lambda x, A, k, c: decay(x, A[BY], k[BY], c), X, Y, noise=noise, start=start, **options
    )
    return ppe.Problem(decay, X, Y, noise=noise, by=LABELS, local=["A", "k"], **options), whole


@pytest.mark.parametrize(
    ("method", "noise"),
    [
        *(("linear", noise) for noise in (None, ppe.noise.Gaussian(3), ppe.noise.Poisson())),
        ("linear", ppe.noise.Gaussian(groups=LABELS)),
        ("linear", ppe.noise.Proportional()),
        ("linear", ppe.noise.Systematic(ppe.noise.Gaussian(3), offset=1)),
        *(("ml", noise) for noise in (None, ppe.noise.LogNormal(), ppe.noise.Gamma())),
        ("ml", ppe.noise.Gaussian(groups=LABELS)),
        ("quadratic", ppe.noise.Gaussian(3)),
    ],
)
def test_closed_forms_are_those_of_the_whole_problem(method, noise, route):
    ours, whole = (ppe.estimate(problem, method) for problem in both(noise))
    tolerance = 1e-3 if method == "linear" else 0.03
    for name in ours.names:
        assert ours.best[name] == pytest.approx(whole.best[name], abs=5e-3 * whole.std[name])
    assert ours.std["c"] == pytest.approx(whole.std["c"], rel=tolerance)
    for name in ("A", "k"):
        std = np.array([whole.std[f"{name}[{i}]"] for i in range(4)])
        best = [whole.best[f"{name}[{i}]"] for i in range(4)]
        assert ours.groups.best[name] == pytest.approx(best, abs=5e-3 * std.min())
        assert ours.groups.std[name] == pytest.approx(std, rel=tolerance)
    ratio = whole.derive(lambda A: A[1] / A[0])
    assert ours.derive("A[b]/A[a]").std == pytest.approx(ratio.std, rel=tolerance)
    assert (ours.dof, ours.aic) == pytest.approx((whole.dof, whole.aic), abs=1e-3)
    assert ours.residuals == pytest.approx(whole.residuals, abs=0.02)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("imh", {}),
        ("imh", {"default_prior": "flat"}),
        ("imh", {"prior": {"A": stats.norm(45, 5), "k": stats.lognorm(0.1)}}),
        ("forward", {}),
    ],
)
def test_draws_are_those_of_the_whole_problem(method, options, route):
    ours, whole = (ppe.estimate(p, method, seed=1) for p in both(ppe.noise.Gaussian(2), **options))
    pairs = [(ours.mean["c"], ours.std["c"], "c")]
    pairs += [(ours.groups.mean[n][2], ours.groups.std[n][2], f"{n}[2]") for n in ("A", "k")]
    for mean, std, name in pairs:
        assert mean == pytest.approx(whole.mean[name], abs=4 * std * np.sqrt(2 / 2000))
        assert std == pytest.approx(whole.std[name], rel=0.08)


def test_a_group_that_leaves_its_parameter_open_is_named():
    rows = (BY != 2) | (X == 0)
    problem = ppe.Problem(decay, X[rows], Y[rows], by=LABELS[rows], local=["A", "k"])
    for method in ("linear", "ml", "auto"):
        with pytest.raises(ppe.IdentifiabilityError, match=r"group 'c' .* k.c.* random=") as error:
            ppe.estimate(problem, method)
        assert error.value.parameters == ("k[c]",)


def test_one_group_can_fix_the_scale_of_all(route):
    model = ppe.formula("s*(A*exp(-k*x) + c)")
    with pytest.raises(ppe.IdentifiabilityError, match="A, c"):
        ppe.estimate(ppe.Problem(model, X, Y, by=LABELS, local=["s"]), "linear")
    result = ppe.estimate(
        ppe.Problem(model, X, Y, by=LABELS, local=["s"], fixed={"s[b]": 1}), "linear"
    )
    assert (result.groups.best["s"][1], result.groups.std["s"][1]) == (1, 0)
    assert result.dof == 48 - 3 - 3


def test_only_the_noise_is_shared(route):
    result = ppe.estimate(
        ppe.Problem(decay, X, Y, by=BY, local=list(START)), "imh", draws=800, seed=1
    )
    alone = [ppe.estimate(ppe.Problem(decay, X[i == BY], Y[i == BY]), "linear") for i in range(4)]
    pooled = np.sqrt(np.mean([one.best["noise.sigma"] ** 2 for one in alone]))
    assert result.best == pytest.approx({"noise.sigma": pooled})
    assert result.groups.best["k"] == pytest.approx([one.best["k"] for one in alone], rel=1e-5)


def test_each_peak_is_found_wherever_it_is(route):
    def peak(x, height, centre, width):
        return height * np.exp(-0.5 * ((x - centre) / width) ** 2)

    (x, by), centres = design(6, 60), np.array([0.7, 4.2, 2.5, 1.5, 3.4, 2.6])
    y = np.random.default_rng(1).normal(peak(x, 5, centres[by], 0.15), 0.2)
    problem = ppe.Problem(peak, x, y, by=by, local=["height", "centre"], start=[5, 2.5, 0.2])
    assert ppe.estimate(problem, "linear").groups.best["centre"] == pytest.approx(centres, abs=0.03)


def test_the_model_sees_one_group_at_a_time(route):
    def from_first(t, A, k, c):
        assert (np.diff(t) > 0).all()
        return decay(np.array([float(time - t[0]) for time in t]), float(A), k, c)

    stated = {"by": BY, "local": ["A"], "start": {"A": {0: 40, 3: 60}, "k": 1, "c": 5}}
    shifted, plain = (
        ppe.estimate(ppe.Problem(model, x, Y, **stated), "linear")
        for model, x in ((from_first, X + BY), (decay, X))
    )
    assert shifted.best == pytest.approx(plain.best, rel=1e-5)


@pytest.mark.parametrize(("count", "sigma", "is_biased"), [(3000, 0.2, True), (100, 0.05, False)])
def test_many_short_groups_bias_what_they_share(count, sigma, is_biased):
    problem = decays(
        count, 8, truth=POPULATION | {"c.sd": 0, "noise.sigma": sigma}, local=["A", "k"]
    )
    check = ppe.estimate(problem, "linear").checks["bias"]
    assert (not check.passed) == ("random=" in check.message) == is_biased
    assert not ppe.estimate(problem, "ml").checks["noise_bias"].passed


def test_residual_checks_allow_for_each_groups_own_fit():
    truth = POPULATION | {"c.sd": 0}
    right, wrong = (
        ppe.estimate(decays(300, 5, truth=truth, local=local), "linear")
        for local in (["A", "k"], ["A"])
    )
    assert right.checks["residuals"].passed
    assert not wrong.checks["residuals"].passed


@pytest.mark.parametrize("noise", [None, ppe.noise.Gaussian(0.1)])
def test_a_large_joint_problem_is_solved_set_by_set(noise, monkeypatch):
    (x, by), y = design(6, 10), decays(6, 10, local=["A"]).datasets[0].observations.values
    texts = ["A{0}*exp(-k*x) + c{0}", "A{0}*exp(-k*x) + 0.5"]
    problem = ppe.Problem.joint(
        ppe.Problem(ppe.formula(texts[i % 2].format(i)), x[by == i], y[by == i], noise=noise)
        for i in range(6)
    )
    dense = ppe.estimate(problem, "linear")
    monkeypatch.setattr("ppe_framework.estimation.jobs.MANY_SETS", 0)
    sparse = ppe.estimate(problem, "linear")
    assert sparse.best == pytest.approx(dense.best, rel=1e-4)
    assert sparse.cov == pytest.approx(dense.cov, rel=1e-3, abs=1e-9)
    assert np.ravel([*sparse.interval().values()]) == pytest.approx(
        np.ravel([*dense.interval().values()]), abs=1e-4
    )
    assert sparse.log_likelihood == pytest.approx(dense.log_likelihood)
    assert sparse.predict(1.0, dataset=3).std == pytest.approx(
        dense.predict(1.0, dataset=3).std, rel=1e-3
    )
    assert ppe.estimate(problem, "imh", draws=800, seed=1).samples.shape == (
        800,
        len(problem.names),
    )
