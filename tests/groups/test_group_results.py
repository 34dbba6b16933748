"""Stating a problem with groups, and all that is done with its result."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.groups.cases import POPULATION, START, decay, decays, design, published

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X, BY = design(6, 8)
LABELS = np.array(["a", "b", "c", "d e", "$f$", "g"])[BY]
Y = decays(6, 8, truth=POPULATION | {"c.sd": 0}, local=["A"]).datasets[0].observations.values
KINDS = {"local": {"local": ["A", "k"]}, "random": {"random": {"A": "lognormal", "k": "gaussian"}}}


@cache
def fitted(kind, method):
    problem = ppe.Problem(decay, X, Y, by=LABELS, units={"A": "V"}, **KINDS[kind])
    return ppe.estimate(problem, method, draws=1000, seed=1)


def test_names():
    frame = pd.DataFrame({"t": X, "y": Y, "who": LABELS})
    model = ppe.formula("A*exp(-k*t) + c")
    problem = ppe.Problem(model, frame, frame.y, by="who", local="c", random=[("A", "k")])
    assert problem.names == ("A", "k", "A.sd", "k.sd", "corr[A,k]", "noise.sigma")
    held = ppe.Problem(decay, X, Y, by=BY, random=["A", "k"], fixed={"A": 5, "k.sd": 0.2})
    assert held.names == ("k", "c", "A.sd", "noise.sigma")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None, "local": ["A"]}, "need by="),
        ({}, "estimate_many"),
        ({"by": BY[1:], "local": ["A"]}, "47 labels"),
        ({"local": ["B"]}, "local names 'B'"),
        ({"local": [1]}, "list of parameters' names"),
        ({"local": ["A"], "random": ["A"]}, "more than once"),
        ({"random": {"A": "cauchy"}}, "'gaussian' or 'lognormal'"),
        ({"by": 0 * BY, "random": ["A"]}, "two groups"),
        ({"random": ["A"], "prior": {"k.sd": stats.expon()}}, "prior names 'k.sd'"),
        ({"random": ["A"], "fixed": {"A.sd": -1}}, "between 0"),
        ({"local": ["A"], "start": {"A[z]": 1}}, "group 'z'"),
        ({"local": ["A"], "fixed": {"A": 1}}, "can't be local"),
        ({"local": list(START), "noise": ppe.noise.Gaussian(1)}, "share nothing"),
    ],
)
def test_bad_statements(options, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.Problem(decay, X, Y, **{"by": LABELS} | options)


@pytest.mark.parametrize(
    ("method", "noise"), [("forward", None), ("ml", ppe.noise.Independent(stats.laplace(0, 0.1)))]
)
def test_what_a_population_can_not_have(method, noise):
    with pytest.raises(ppe.UnsupportedError, match="without random="):
        ppe.estimate(ppe.Problem(decay, X, Y, by=BY, random=["A"], noise=noise), method)


@pytest.mark.parametrize("method", ["linear", "auto"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_way_to_a_group_agrees(kind, method):
    result = fitted(kind, method)
    groups, own = result.groups, result.derive("A[d e]")
    assert list(groups.table.index) == list(dict.fromkeys(LABELS)) and groups.ok.all()
    assert own.unit == "V"
    for mean, std in ((own.mean, own.std), (groups[3].mean["A"], groups["d e"].std["A"])):
        assert (mean, std) == pytest.approx((groups.mean["A"][3], groups.std["A"][3]), rel=1e-6)
    curve, by_hand = result.predict(2.0, group="b"), result.derive("A[b]*exp(-2*k['b']) + c")
    assert curve.mean == pytest.approx(by_hand.mean, abs=0.1 * curve.std)
    assert curve.std == pytest.approx(by_hand.std, rel=0.05)
    assert result.invert(curve.mean, group="b").median == pytest.approx(2, abs=0.1)
    assert result.derive({"r": "A[b]/A[a]", "c": "c"}).budget().share.sum() == pytest.approx(2)
    assert list(result.to_frame().index) == list(result.names)


def test_a_local_parameter_needs_a_group():
    result = fitted("local", "linear")
    for options in ({}, {"new_group": True}, {"group": "z"}):
        with pytest.raises(ppe.InputError, match="group"):
            result.predict(1.0, **options)
    assert result.predict().mean == pytest.approx(Y - result.residuals)
    assert result.derive(lambda A: A).std == pytest.approx(result.groups.std["A"])


def test_typical_and_new_members():
    result = ppe.estimate(published("rail"), draws=8000, seed=1)
    centre, spread, sigma = result.samples.T
    x = {"group": ["any"]}
    typical, new, read = (
        result.predict(x, **options)
        for options in ({}, {"new_group": True}, {"new_group": True, "noise": True})
    )
    assert typical.mean == pytest.approx(result.mean["a"])
    for found, width in ((new, spread), (read, np.hypot(spread, sigma))):
        assert stats.norm(centre, width).cdf(found.high).mean() == pytest.approx(0.975, abs=0.005)


@pytest.mark.parametrize(("kind", "method"), [("local", "linear"), ("random", "auto")])
def test_save_and_load(kind, method, tmp_path):
    result = fitted(kind, method)
    result.save(path := tmp_path / "groups.nc")
    for other in (ppe.load(path), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(other.groups.table, result.groups.table)
        assert other.derive("A[b]/A[a]").high == result.derive("A[b]/A[a]").high
        assert (other.aic, repr(other)) == (result.aic, repr(result))
    again = ppe.load(path, model=decay)
    assert again.predict(1.0, group="c").std == result.predict(1.0, group="c").std
    assert ppe.estimate(again.problem, "ml").log_likelihood == pytest.approx(result.log_likelihood)
    with pytest.raises(ppe.InputError, match="not the model"):
        ppe.load(path, model=lambda x, A, k, c: A / (1 + k * x) + c)


def test_plots_and_the_report(tmp_path):
    result = fitted("random", "linear")
    figure = result.plot_groups(["a", "$f$"])
    assert [axes.get_title() for axes in figure.axes] == ["a", r"\$f\$"]
    shown = [line for line in result.plot_fit().lines if line.get_gid() == "data"]
    assert shown[1].get_ydata() == pytest.approx(Y[BY == 1])
    assert len(result.plot_residuals(group="b").lines) == len(result.groups.plot().axes) == 2
    assert len(result.plot(["A", "A.sd"], group="a").subfigs) == 2
    few = ppe.estimate(ppe.Problem(decay, X[:16], Y[:16], by=LABELS[:16], local=["A"]), "linear")
    few.report(path := tmp_path / "report.html", {"ratio": "A[b]/A[a]"})
    assert "A[b]/A[a]" in path.read_text()
    few.report(path, {"together": few.derive({"ratio": "A[b]/A[a]", "rate": "k"})})
    assert "together: ratio" in path.read_text()


def test_a_profile_ends_where_the_likelihood_has_fallen():
    result, data = ppe.estimate(problem := published("rail"), "ml"), published("rail").datasets[0]
    high, by = result.profile("a.sd").high, problem.grouping.labels.codes
    held = ppe.Problem(
        ppe.formula("a"), by, data.observations.values, by=by, random=["a"], fixed={"a.sd": high}
    )
    fall = result.log_likelihood - ppe.estimate(held, "ml").log_likelihood
    assert 2 * fall == pytest.approx(stats.chi2(1).ppf(0.95), abs=0.01)


def test_choose_between_groupings():
    rivals = {name: ppe.Problem(decay, X, Y, by=BY, **KINDS[name]) for name in KINDS}
    choice = ppe.choose(rivals | {"none": ppe.Problem(decay, X, Y)}, "ml")
    assert dict(choice.table.parameters) == {"local": 14, "random": 6, "none": 4}
    assert choice.best != "none" and choice.verdict


@pytest.mark.parametrize("kind", KINDS)
def test_coverage_scores_the_groups_too(kind, tmp_path):
    problem = fitted(kind, "linear").problem
    truth = {name: POPULATION[name] for name in problem.names}
    truth |= {"A": np.linspace(4, 6, 6), "k": 1} if kind == "local" else {"A.sd": 0.15}
    table = ppe.coverage(
        problem, ["linear"], truth=truth, repeats=12, seed=1, checkpoint=tmp_path
    ).table
    assert list(table.parameter) == [*problem.names, "A[each group]", "k[each group]"]
    assert not table.failed.any() and (table.coverage[-2:] > 0.8).all()


def test_labels_that_a_table_read_as_floats_are_whole_numbers():
    result = ppe.estimate(ppe.Problem(decay, X, Y, by=BY + 1.0, local=["A"]), "linear")
    assert list(map(str, result.groups.labels)) == list("123456")
    first, second = result.groups.best["A"][:2]
    for ratio in ("A[2]/A[1]", "A[2.0]/A[1.0]"):
        assert result.derive(ratio).mean == pytest.approx(second / first, rel=0.01)
