"""What `Problem` accepts, and how it refuses the rest."""

import dataclasses
import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import BlockGaussian, CorrelatedGaussian, Gaussian, Independent, Poisson
from tests.cases import X, exact_line, line

Y = 1 + 2 * X
KNOWN = Gaussian(0.5)
pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


def spoilt(array, index, value):
    array = np.array(array, dtype=float)
    array[index] = value
    return array


def best(problem, method="linear"):
    return ppe.estimate(problem, method, seed=0).best


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({"noise": Gaussian(spoilt(Y, 3, v))}, rf"sigma\[3\] is {v}") for v in (0, -1, np.nan)),
        ({"noise": Gaussian(0)}, "sigma is 0.*Poisson"),
        ({"noise": Gaussian([1, 2])}, r"sigma has shape \(2,\)"),
        ({"noise": Gaussian(1, mean=np.inf)}, "mean is inf"),
        ({"noise": Gaussian(1, groups=X)}, "rescale=True"),
        ({"noise": 0.5}, "noise must be a noise model"),
        ({"noise": Poisson(), "y": spoilt(Y, 2, 0.5)}, r"y\[2\] is 0.5"),
        ({"noise": CorrelatedGaussian(spoilt(np.eye(10), (4, 4), -1))}, "definite, from row 4"),
        ({"noise": CorrelatedGaussian(np.ones((10, 10)))}, "definite, from row 1"),
        ({"noise": CorrelatedGaussian(spoilt(np.eye(10), (0, 1), 0.5))}, r"cov\[0, 1\].*symmetric"),
        ({"noise": CorrelatedGaussian(np.eye(9))}, "10 by 10"),
        (
            {"noise": BlockGaussian(spoilt(np.ones((10, 1, 1)), 6, -1))},
            r"covs\[6\] is not positive",
        ),
        ({"noise": Independent(st.poisson(1))}, "continuous"),
        ({"noise": Independent(st.norm(0, -1))}, "invalid parameters"),
        ({"x": spoilt(X, 5, np.inf)}, r"x\[5\] is inf"),
        ({"x": {"t": spoilt(X, 5, np.nan)}}, r"x\['t'\]\[5\] is nan"),
        ({"x": X[:9]}, r"shape \(9,\), but y has shape \(10,\)"),
        ({"y": spoilt(Y, 7, np.nan)}, r"y\[7\] is nan"),
        ({"y": []}, "no values"),
        ({"y": ["a"] * 10}, "array of numbers"),
        ({"model": "a + b*x"}, "ppe.formula"),
        ({"model": lambda x: x}, "no free parameter"),
        ({"model": lambda x, a: None}, "returned None"),
        ({"model": lambda x, a: np.log(a - x), "start": {"a": 3.5}}, r"NaN for y\[4\].*a=3.5"),
        ({"model": lambda x, a: a * 1j + x}, "complex y"),
        ({"start": {"bb": 1}}, "Did you mean 'b'"),
        ({"start": [1, 2, 3]}, "3 values"),
        ({"start": {"a": np.nan}}, "start of a is nan"),
        ({"start": {"a": -1}, "bounds": {"a": (0, 1)}}, "Start inside"),
        ({"bounds": {"a": (1, 1)}}, "fixed="),
        ({"bounds": {"a": 0}}, r"\(low, high\)"),
        ({"bounds": ([0, 0], [1, 1])}, "must be a dict"),
        ({"bounds": {"a": (None, -1)}, "prior": {"a": st.expon()}}, "no value in common"),
        ({"prior": {"a": 3}}, "scipy.stats"),
        ({"prior": {"noise.sigma": st.expon()}}, "not a parameter"),
        ({"prior": st.multivariate_normal(np.zeros(3))}, "3 dimensions"),
        ({"prior": st.dirichlet([1, 1])}, "singular"),
        ({"fixed": {"a": 1, "b": 2}}, "no free parameter"),
        ({"noise": None, "x_noise": Gaussian(0.1)}, "uncertainties of both"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"model": line, "x": X, "y": Y, "noise": KNOWN} | change
    with pytest.raises(ppe.InputError, match=message):
        ppe.Problem(**arguments)


def test_the_models_own_exception_comes_with_the_parameter_values():
    def broken(x, a, b):
        raise KeyError("mine")

    with pytest.raises(KeyError, match=r"(?s)mine.*a=4, b=5"):
        ppe.Problem(broken, X, Y, start=[4, 5])


def test_a_start_of_our_own_choosing_is_replaced_if_the_model_fails_there():
    problem = ppe.Problem(lambda x, a: np.log(a - x), X, np.log(12 - X), noise=Gaussian(0.01))
    assert best(problem) == pytest.approx({"a": 12})


def test_a_problem_is_immutable_and_keeps_its_own_data():
    x, y, sigma = X.copy(), Y.copy(), np.full(10, 0.5)
    problem = ppe.Problem(line, x, y, noise=Gaussian(sigma))
    x[:], y[:], sigma[:] = 0, 0, 9
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.levels = ()
    result = ppe.estimate(pickle.loads(pickle.dumps(problem)), "linear")
    assert (result.mean["b"], result.std["b"]) == pytest.approx((2, 0.05505), abs=5e-6)


def with_settings(x, a, b=5, kind="line", *, scale=1):
    return {"line": a + b * x}[kind] * scale


class OwnModel:
    parameters = {"a": None, "b": 3.0}  # noqa: RUF012

    def predict(self, x, values):
        return values["a"] + values["b"] * x


@pytest.mark.parametrize(
    ("model", "x", "keywords", "names"),
    [
        (lambda x, p: p[0] + p[1] * x, X, {"start": [0, 0]}, ("p[0]", "p[1]")),
        (lambda x, *p: p[0] + p[1] * x, X, {"start": [0, 0]}, ("p[0]", "p[1]")),
        (lambda x, a, *p: a + p[0] * x, X, {"start": [0, 0]}, ("a", "p[0]")),
        (
            lambda x, q: q[0] + q[1] * x,
            X,
            {"prior": st.multivariate_normal([0, 0])},
            ("q[0]", "q[1]"),
        ),
        (lambda x, a, b: a + x @ b, X[:, None], {"start": {"b": [0]}}, ("a", "b[0]")),
        (
            lambda x, w: w[0, 0] + w[1, 0] * x,
            X,
            {"start": {"w": [[0], [0]]}},
            ("w[0, 0]", "w[1, 0]"),
        ),
        (
            lambda x, p: np.polyval(p[::-1], x),
            X,
            {"start": [0, 0, 0], "fixed": {"p[2]": 0}},
            ("p[0]", "p[1]"),
        ),
        (lambda x, a, c, b: a + b * x + c, X, {"fixed": {"c": 0}, "start": [0, 0]}, ("a", "b")),
        (lambda x, a, b: a * x[0] + b * x[1], (np.ones(10), X), {}, ("a", "b")),
        (lambda x, a, b: a + b * x["t"], {"t": list(range(10))}, {}, ("a", "b")),
        (lambda x, a, b: a + b * x.t, pd.DataFrame({"t": range(10), "s": "text"}), {}, ("a", "b")),
        (line, pd.Series(X, index=X[::-1]), {}, ("a", "b")),
        (ppe.formula("a + b*t"), pd.DataFrame({"t": X, "gap": np.nan}), {}, ("a", "b")),
        (ppe.pointwise(lambda x, a, b: a + b * x if x else a), X, {}, ("a", "b")),
        (ppe.pointwise(lambda x, a, b: a + b * x[0]), [(t, "run") for t in X], {}, ("a", "b")),
        (ppe.formula("a + b*x"), pd.Series(X), {}, ("a", "b")),
        (lambda i, a, b: a + b * X[i], np.arange(10), {}, ("a", "b")),
        (lambda x, a, b, n: a + sum(b * x for _ in range(n)), X, {"fixed": {"n": 1}}, ("a", "b")),
        (
            lambda x, p: p[0] + p[1] * x,
            X,
            {"start": [1, 1], "bounds": {"p": ([-9, None], [None, 9])}},
            ("p[0]", "p[1]"),
        ),
        (with_settings, X, {}, ("a", "b")),
        (functools.partial(with_settings, scale=1.0), X, {}, ("a", "b")),
        (OwnModel(), X, {}, ("a", "b")),
    ],
)
def test_ways_to_write_a_model(model, x, keywords, names):
    result = ppe.estimate(ppe.Problem(model, x, Y, noise=KNOWN, **keywords), "linear")
    assert result.names == names
    assert list(result.mean.values()) == pytest.approx([1, 2])
    assert list(result.std.values()) == pytest.approx([0.29388, 0.05505], abs=5e-6)


def test_a_sequence_of_one_suits_a_number_or_a_vector():
    assert ppe.Problem(lambda x, k: k * x, X, Y, noise=KNOWN, start=[1]).names == ("k",)
    assert ppe.Problem(lambda x, p: p[0] * x, X, Y, noise=KNOWN, start=[1]).names == ("p[0]",)


def test_where_a_missing_start_comes_from():
    def model(x, given, by_prior, bounded, plain, default=7):
        return given + by_prior + bounded + plain + default

    keywords = {
        "start": {"given": 2},
        "prior": {"by_prior": st.norm(5)},
        "bounds": {"bounded": (2, 4)},
    }
    assert ppe.Problem(model, X, Y, **keywords).parameters.start.tolist() == [2, 5, 3, 1, 7]


def test_vector_priors_and_bounds_go_whole_or_by_element():
    problem = ppe.Problem(
        lambda x, p: p, None, [0, 0, 0], noise=Gaussian(1), start={"p": [0.5] * 3},
        prior={"p": st.norm([2, 4, 6], 1), "p[2]": st.norm(-2, 1)},
        bounds={"p": (-5, [9, 1.5, 9]), "p[0]": (-8, 8)},
    )  # fmt: skip
    assert problem.parameters.bounds.tolist() == [[-8, -5, -5], [8, 1.5, 9]]
    assert list(best(problem, "quadratic").values()) == pytest.approx([1, 1.5, -1])


def test_a_multivariate_prior_is_conditioned_on_what_is_fixed():
    prior = st.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]])
    result = ppe.estimate(exact_line(noise=Gaussian(1e6), prior=prior, fixed={"a": 1}), "quadratic")
    assert (result.mean["b"], result.std["b"]) == pytest.approx((0.6, 0.8), rel=1e-5)


def test_a_prior_of_ones_own():
    class Tight:
        def log_density(self, points):
            return -0.5 * (points**2).sum(axis=1) / 0.01

        def sample(self, count, rng):
            return 0.1 * rng.normal(size=(count, 2))

    expected = best(exact_line(prior=st.multivariate_normal([0, 0], 0.01)), "quadratic")
    design = np.vander(X, 2, increasing=True)
    exact = np.linalg.solve(design.T @ design / 0.25 + 100 * np.eye(2), design.T @ Y / 0.25)
    assert list(expected.values()) == pytest.approx(exact)
    assert best(exact_line(prior=Tight()), "quadratic") == pytest.approx(expected)


def test_observations_of_differing_lengths():
    model = ppe.pointwise(lambda x, c: [c] * int(x))
    covs = [[[1.0]], [[2, 1], [1, 2]], np.eye(3)]
    problem = ppe.Problem(model, [1, 2, 3], [[1], [2, 2], [3, 3, 3]], noise=BlockGaussian(covs))
    result = ppe.estimate(problem, "linear")
    weights = np.array([1, 2 / 3, 3])
    assert result.mean["c"] == pytest.approx(np.average([1, 2, 3], weights=weights))
    assert result.std["c"] == pytest.approx(weights.sum() ** -0.5)


@pytest.mark.parametrize("method", ["linear", "quadratic", "auto"])
def test_a_global_fit_shares_parameters_by_name(method):
    first = ppe.Problem(lambda x, a1, b: a1 + b * x, X[:5], Y[:5], noise=Gaussian(0.1))
    second = ppe.Problem(lambda x, b, a2: a2 + b * x, X[:3], Y[:3] + 4, noise=Gaussian(0.2))
    result = ppe.estimate(ppe.Problem.joint([first, second]), method, seed=0)
    assert result.mean == pytest.approx({"a1": 1, "b": 2, "a2": 5})
    assert result.std == pytest.approx({"a1": 0.07622, "b": 0.03086, "a2": 0.11952}, abs=5e-6)


def test_a_shared_prior_counts_once_and_two_are_refused():
    def reading(y, prior):
        return ppe.Problem(lambda x, c: c, None, [y], noise=Gaussian(1), prior={"c": prior})

    joint = ppe.Problem.joint([reading(1, st.norm(0, 1)), reading(2, st.norm(0, 1))])
    result = ppe.estimate(joint, "quadratic")
    assert (result.mean["c"], result.std["c"]) == pytest.approx((1, 3**-0.5))
    with pytest.raises(ppe.InputError, match="different priors"):
        ppe.Problem.joint([reading(1, st.norm(0, 1)), reading(2, st.norm(0, 2))])


def test_a_global_fit_may_mix_known_and_estimated_noise():
    known = ppe.Problem(lambda x, c: c, None, [1.0], noise=Gaussian(0.2))
    estimated = ppe.Problem(lambda x, d: d, None, Y)
    result = ppe.estimate(ppe.Problem.joint([known, estimated]), seed=0)
    assert result.linear_holds
    assert result.interval()["c"] == pytest.approx(st.norm(1, 0.2).interval(0.95))
    assert result.interval()["d"] == pytest.approx(st.t(9, Y.mean(), st.sem(Y)).interval(0.95))


def test_an_argument_with_a_method_called_compute_is_not_taken_for_a_lazy_array():
    class Instrument:
        def compute(self, a, b):
            return line(X, a, b)

    problem = ppe.Problem(lambda x, a, b: x.compute(a, b), Instrument(), Y, noise=KNOWN)
    assert best(problem.replace(start={"a": 3})) == pytest.approx({"a": 1, "b": 2})


def test_the_bounds_of_a_noises_parameter_may_be_an_array():
    noise, bounds = ppe.noise.StudentT(0.5, df=None), {"noise.df": np.array([2.0, 30.0])}
    problem = ppe.Problem(line, X, Y, noise=noise, bounds=bounds)
    assert problem.parameters.bounds[:, -1].tolist() == [2, 30]


def test_an_array_of_new_style_distributions_keeps_their_parameters():
    dists = np.full(len(Y), st.Normal(mu=0.2, sigma=0.5), dtype=object)
    noise = ppe.Problem(line, X, Y, noise=Independent(dists)).replace().datasets[0].noise
    assert noise.cdf(Y, Y + 0.2) == pytest.approx(0.5)
