"""One problem has one answer: alone, in a batch, with `by=`, written out, and as a joint fit."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

SETS, X = 3, np.linspace(0.25, 6, 24)
# Each formula has an amplitude a and a shape k, with the range of k.
MODELS = [
    ("a*exp(-k*x)", (0.4, 1.0)),
    ("a*x/(k + x)", (0.5, 4.0)),
    ("a/(1 + (x - k)^2)", (2.0, 4.0)),
    ("a*(1.5 + sin(k*x))", (1.5, 2.5)),
]
# A test over all the sets may be significant where no one set's is, and the reverse. Residuals are
# also tested set by set only where the problem says what the sets are.
POOLED = {"residuals", "goodness_of_fit"}


@dataclass
class Case:
    formula: str
    y: np.ndarray
    noise: object
    stated: dict

    def problem(self, y, names=("a", "k"), x=X, **more):
        rename = dict(zip("ak", names, strict=True))
        stated = {
            keyword: {rename[name]: value for name, value in values.items()}
            for keyword, values in self.stated.items()
        }
        model = ppe.formula(renamed(self.formula, rename))
        return ppe.Problem(model, x, y, noise=self.noise, **stated, **more)

    def grouped(self, local):
        by = np.repeat(np.arange(SETS), len(X))
        return self.problem(self.y.ravel(), x=np.tile(X, SETS), by=by, local=local)

    def joint(self, local):
        return ppe.Problem.joint(self.problem(y, names(local, i)) for i, y in enumerate(self.y))

    def written_out(self, local):
        """One formula over all the rows, in which a column for each set switches its term on."""
        terms = [
            f"in{i}*({renamed(self.formula, dict(zip('ak', names(local, i), strict=True)))})"
            for i in range(SETS)
        ]
        x = {f"in{i}": np.repeat(row, len(X)) for i, row in enumerate(np.eye(SETS))}
        stated = {
            keyword: {
                names(local, i)["ak".index(name)]: value
                for name, value in values.items()
                for i in range(SETS)
            }
            for keyword, values in self.stated.items()
        }
        x["x"] = np.tile(X, SETS)
        model = ppe.formula(" + ".join(terms), columns=list(x))
        return ppe.Problem(model, x, self.y.ravel(), noise=self.noise, **stated)


def renamed(formula, new):
    return re.sub(r"\b[ak]\b", lambda found: new[found[0]], formula)


def names(local, i):
    return tuple(f"{name}{i}" if name in local else name for name in "ak")


def random_case(seed, shares_k):
    rng = np.random.default_rng(seed)
    formula, (low, high) = MODELS[seed % len(MODELS)]
    a = rng.uniform(30, 50, (SETS, 1))
    k = rng.uniform(low, high, (1 if shares_k else SETS, 1))
    mean = eval(formula.replace("^", "**"), vars(np) | {"a": a, "k": k, "x": X})
    sigma = rng.choice([0.3, 4.0, 15.0])
    y, noise = [
        (rng.normal(mean, sigma), ppe.noise.Gaussian(sigma)),
        (rng.poisson(mean), ppe.noise.Poisson()),
        (mean + sigma * rng.standard_t(4, mean.shape), ppe.noise.StudentT(4, sigma)),
    ][rng.integers(3)]
    stated = [
        {"start": {"a": 40, "k": (low + high) / 2}},
        {"bounds": {"a": (0, None), "k": (low / 2, 2 * high)}},
        {"prior": {"a": stats.norm(40, 10), "k": stats.uniform(low / 2, 2 * high)}},
    ][rng.integers(3)]
    return Case(formula, y, noise, stated)


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}


def of_set(result, local, i, level=0.95):
    """The interval of a and of k, `(2, 2)`, however the problem names them."""
    intervals = result.interval(level)
    if names(local, i)[0] in intervals:
        return np.array([intervals[name] for name in names(local, i)])
    own = result.groups.interval(level)
    return np.array([[end[i] for end in own[n]] if n in local else intervals[n] for n in "ak"])


def assert_same(found, expected, local, i, method):
    # Tail ESS of 1,000 and 2,000 differ in a tail's probability by 0.006. Allow 3.5 of it.
    slack = 0.001 if method == "ml" else 2 * 3.5 * 0.006
    inner, outer = (of_set(expected, local, i, 0.95 + sign * slack) for sign in (-1, 1))
    rounding = 1e-6 * np.abs(inner)
    assert (np.minimum(inner, outer) - rounding <= found).all()
    assert (found <= np.maximum(inner, outer) + rounding).all()


@pytest.mark.parametrize("method", ["ml", "auto"])
@pytest.mark.parametrize("seed", [*range(12), 50])
def test_sets_that_share_nothing(seed, method):
    case, local = random_case(seed, shares_k=False), ["a", "k"]
    alone = [ppe.estimate(case.problem(y), method, seed=1) for y in case.y]
    model = ppe.formula(case.formula)
    fits = ppe.estimate_many(model, X, case.y, method, noise=case.noise, seed=1, **case.stated)
    # In six dimensions, 4,000 draws can leave a tail ESS below what `assert_same` assumes.
    problems = case.joint(local), case.written_out(local)
    together = [ppe.estimate(problem, method, seed=1, draws=16_000) for problem in problems]
    doubts = set().union(*map(failed, alone))
    for i, result in enumerate(alone):
        if not fits.status[i].startswith("no signal"):
            assert_same(np.array([fits.interval()[n] for n in "ak"])[..., i], result, [], i, method)
            assert set(fits.doubts[i].split(", ")) - {""} == failed(result)
        # Where one set's maximum has no curvature, `ml` says that it uses slopes for the whole.
        for whole in together if "information" not in doubts else ():
            assert_same(of_set(whole, local, i), result, [], i, method)
    for whole in together:
        assert failed(whole) - POOLED == doubts - POOLED


@pytest.mark.parametrize("method", ["ml", "auto"])
@pytest.mark.parametrize("seed", range(12, 24))
def test_sets_that_share_a_parameter(seed, method):
    case, local = random_case(seed, shares_k=True), ["a"]
    expected = ppe.estimate(case.written_out(local), method, seed=1)
    for state in (case.grouped, case.joint):
        result = ppe.estimate(state(local), method, seed=1)
        for i in range(SETS):
            assert_same(of_set(result, local, i), expected, local, i, method)
        assert failed(result) - {"residuals"} == failed(expected) - {"residuals"}
