"""`start`, `replace`, `log_likelihood`, `plot` and `where`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Poisson, StudentT

X = np.linspace(0, 5, 30)
Y = 3 * np.exp(-X / 2) + 0.05 * np.random.default_rng(0).standard_normal(30)
BY = np.arange(30) % 3


def line(x, a, b):
    return a + b * x


def lines_of(axes):
    return {one.get_label(): one.get_xydata() for one in axes.lines}


def test_start_has_guesses_and_the_size_of_the_residuals():
    problem = ppe.Problem(ppe.model("exponential", count=2), X, Y)
    assert tuple(problem.start) == problem.names
    assert 0.03 < problem.start["noise.sigma"] < 0.1
    plain = ppe.Problem(line, X, Y, start={"a": 2, "b": -1})
    assert plain.start["noise.sigma"] == pytest.approx(np.sqrt(np.mean((Y - 2 + X) ** 2)))
    wanted = {"a": 1, "b": 3, "noise.sigma": 0.7}
    assert plain.replace(start=wanted).start == wanted


def test_log_likelihood_is_normalised():
    values = {"a": 2.0, "b": -0.5, "noise.sigma": 0.4}
    mean = line(X, 2, -0.5)
    assert ppe.Problem(line, X, Y).log_likelihood(values) == pytest.approx(
        stats.norm(mean, 0.4).logpdf(Y).sum(), abs=1e-10
    )
    assert ppe.Problem(line, X, Y, noise=StudentT()).log_likelihood(values) == pytest.approx(
        stats.t(4, mean, 0.4).logpdf(Y).sum(), abs=1e-10
    )
    counts = ppe.Problem(lambda x, p: p[0] + p[1] * x, X, BY, noise=Poisson(), start=[1, 1])
    assert counts.log_likelihood({"p": [1, 0.5]}) == pytest.approx(
        stats.poisson(1 + 0.5 * X).logpmf(BY).sum(), abs=1e-10
    )
    assert counts.log_likelihood({"p": [-1, 0]}) == -np.inf
    assert ppe.Problem(line, X, Y).log_likelihood(values | {"noise.sigma": -1}) == -np.inf


def test_log_likelihood_of_groups():
    local = ppe.Problem(line, X, Y, by=BY, local=["a"])
    values = {"b": -0.5, "noise.sigma": 0.4}
    own = np.array([1.0, 2.0, 3.0])
    assert local.log_likelihood(values | {f"a[{i}]": own[i] for i in range(3)}) == pytest.approx(
        stats.norm(own[BY] - 0.5 * X, 0.4).logpdf(Y).sum()
    )
    best = np.bincount(BY, Y + 0.5 * X) / 10
    assert local.log_likelihood(values) == pytest.approx(
        stats.norm(best[BY] - 0.5 * X, 0.4).logpdf(Y).sum()
    )
    cov = 0.16 * np.eye(30) + 0.09 * (BY[:, None] == BY)
    random = ppe.Problem(line, X, Y, by=BY, random=["a"])
    assert random.log_likelihood(values | {"a": 2, "a.sd": 0.3}) == pytest.approx(
        stats.multivariate_normal(2 - 0.5 * X, cov).logpdf(Y)
    )


@pytest.mark.parametrize("keywords", [{}, {"noise": Gaussian(0.04), "x_noise": Gaussian(0.02)}])
def test_log_likelihood_at_the_maximum_is_the_results(keywords):
    problem = ppe.Problem(lambda x, a, k: a * np.exp(-k * x), X, Y, **keywords)
    result = ppe.estimate(problem, "ml")
    assert problem.log_likelihood(result.best) == pytest.approx(result.log_likelihood)


@pytest.mark.parametrize(
    ("values", "words"),
    [({"a": 1, "b": 1}, "lacks noise.sigma"), ({"c": 1}, "'c'"), ([1, 2, 3], "must be a dict")],
)
def test_log_likelihood_refuses(values, words):
    with pytest.raises(ppe.InputError, match=words):
        ppe.Problem(line, X, Y).log_likelihood(values)


def test_replace_keeps_the_rest_and_its_own_copy():
    x, y, sigma, bounds = pd.DataFrame({"t": X, "u": X**2}), Y.copy(), 0.1 + 0 * X, {"a": [0, 9]}
    problem = ppe.Problem(ppe.formula("a + b*t"), x, y, noise=Gaussian(sigma), bounds=bounds)
    x.loc[:, "u"], y[:], sigma[:], bounds["a"][1] = 0.0, 0, 9, 1
    changed = pickle.loads(pickle.dumps(problem)).replace(model=ppe.formula("a + b*u"))
    assert changed.parameters.upper[0] == 9
    assert changed.log_likelihood({"a": 1, "b": 2}) == pytest.approx(
        stats.norm(1 + 2 * X**2, 0.1).logpdf(Y).sum()
    )
    assert problem.replace(fixed={"a": 1}).names == ("b",)
    with pytest.raises(ppe.InputError, match="bounds"):
        problem.replace(bound={})


def test_replace_in_joint_and_simulated_problems():
    second = ppe.Problem(lambda x, c, b: c + b * x, X, Y)
    joint = ppe.Problem.joint([ppe.Problem(line, X, Y), second])
    start = dict(zip(joint.names, [1, 2, 3, 4, 5], strict=True))
    assert joint.replace(start=start).start == start
    assert "b" not in joint.replace(fixed={"b": 0}).names
    simulated = joint.simulate(start, np.random.default_rng(0))
    assert simulated.replace(start=start).log_likelihood(start) == simulated.log_likelihood(start)
    with pytest.raises(ppe.InputError, match="one of its parts"):
        joint.replace(where=X > 1)


def test_where_fits_those_rows_and_plots_the_rest(tmp_path):
    y = np.where(X < 0.1, np.nan, Y)
    result = ppe.estimate(ppe.Problem(line, X, y, where=X > 2), "linear")
    slope, intercept = np.polyfit(X[X > 2], Y[X > 2], 1)
    assert [result.best["a"], result.best["b"]] == pytest.approx([intercept, slope])
    result.save(tmp_path / "fit.nc")
    for axes in (result.problem.plot(), ppe.load(tmp_path / "fit.nc", model=line).plot_fit()):
        grey = lines_of(axes)["not fitted"][:, 1]
        np.testing.assert_array_equal(grey, np.where(X > 2, np.nan, y))
    assert result.problem.replace(where=X > 1).datasets[0].observations.size == (X > 1).sum()


def test_where_in_batches():
    sets, chosen = np.array([Y, 2 * Y + X]), np.array([X > 2, X < 3])
    expected = [np.polyfit(X[own], y[own], 1)[0] for y, own in zip(sets, chosen, strict=True)]
    stacked = ppe.estimate_many(line, X, sets, "linear", where=chosen)
    by = np.repeat([0, 1], 30)
    long = ppe.estimate_many(line, np.tile(X, 2), sets.ravel(), by=by, where=chosen.ravel())
    assert stacked.best["b"] == pytest.approx(expected)
    assert long.best["b"] == pytest.approx(expected)
    shared = ppe.estimate_many(line, X, sets, "linear", where=X > 2)
    assert shared.best["b"] == pytest.approx([expected[0], 2 * expected[0] + 1])


@pytest.mark.parametrize(
    ("where", "words"), [([1, 2], "true or false"), (X[1:] > 2, "each row"), (X > 9, "no values")]
)
def test_where_refuses(where, words):
    with pytest.raises(ppe.InputError, match=words):
        ppe.Problem(line, X, Y, where=where)


def test_plot_draws_the_start():
    x, curve = lines_of(ppe.Problem(line, X, Y, start=[2, -1]).plot())["start"].T
    assert curve == pytest.approx(2 - x)
    start = {"a": [1, 2, 3], "b": 0.5}
    axes = ppe.Problem(line, X, Y, by=BY, local=["a"], start=start).plot()
    curves = [one.get_xydata() for one in axes.lines if one.get_gid() != "data"]
    assert [one[0, 1] - 0.5 * one[0, 0] for one in curves] == pytest.approx([1, 2, 3])
