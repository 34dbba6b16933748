"""`choose`: its table, verdict, tests and plot."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework import noise
from tests.choose.integrals import LINE, N2, X, Y, separable

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.linspace(0, 10, 40)
SCATTER = np.random.default_rng(1).standard_normal(len(T))
ONE, TWO = ppe.formula("A*exp(-k*x)"), ppe.formula("A1*exp(-k1*x) + A2*exp(-k2*x)")
CURVE = ppe.formula("a + b*x + c*x**2")


def polynomials(y, degrees=(1, 2), **keywords):
    def model(x, c):
        return np.polyval(c, x)

    return {d: ppe.Problem(model, T, y, start={"c": np.ones(d + 1)}, **keywords) for d in degrees}


def test_without_priors_the_table_has_the_textbook_criteria():
    y, size = 1 + T + 0.1 * T**2 + SCATTER, len(T)
    choice = ppe.choose(polynomials(y, (1, 2, 4)), seed=1)
    squares = np.array([np.polyfit(T, y, d, full=True)[1][0] for d in (1, 2, 4)])
    top, counts = -size / 2 * (np.log(2 * np.pi * squares / size) + 1), np.array([3, 4, 6])
    bic = counts * np.log(size) - 2 * top
    expected = {
        "log_likelihood": top,
        "parameters": counts,
        "aicc": 2 * counts * size / (size - counts - 1) - 2 * top,
        "bic": bic,
        "log_evidence": np.nan * top,
        "weight": np.exp(-bic / 2) / np.exp(-bic / 2).sum(),
    }
    index = pd.Index([1, 2, 4], name="model")
    pd.testing.assert_frame_equal(choice.table, pd.DataFrame(expected, index))
    assert (choice.best, choice.criterion, choice.is_close) == (2, "bic", False)
    assert "BIC" in choice.verdict
    ratio = (squares[1] / squares[2] - 1) * (size - 5) / 2
    test = choice.tests[1]
    assert (test.simpler, test.richer, test.kind, test.dof) == (2, 4, "F", 2)
    assert [test.statistic, test.p_value] == pytest.approx([ratio, stats.f.sf(ratio, 2, size - 5)])


def test_with_priors_the_weights_come_from_the_evidence():
    keywords = {"noise": noise.Gaussian(0.3), "prior": N2}
    line, curve = (ppe.Problem(model, X, Y, **keywords) for model in (LINE, CURVE))
    choice = ppe.choose({"line": ppe.estimate(line, "ml", seed=1), "curve": curve}, seed=1)
    exact = [separable([X[None] ** k for k in range(n)], Y, 0.3, 2) for n in (2, 3)]
    assert list(choice.table.log_evidence) == pytest.approx(exact, abs=0.02)
    assert np.diff(np.log(choice.table.weight)) == pytest.approx(np.diff(exact), abs=0.03)
    assert (choice.best, choice.results["line"].method) == ("line", "ml")
    assert "evidence" in choice.verdict
    mixed = ppe.choose({"line": line, "free": ppe.Problem(CURVE, X, Y)}, seed=1)
    assert list(mixed.table.log_evidence.isna()) == [False, True]
    assert "without proper priors for 'free'" in str(mixed)


def test_a_close_call_is_called_close():
    x, y = np.linspace(1, 1.2, 20), 1.1 + 0.1 * SCATTER[:20]
    rivals = {text: ppe.Problem(ppe.formula(text), x, y) for text in ("a + b*x", "a + b*log(x)")}
    choice = ppe.choose(rivals, seed=1)
    assert choice.is_close
    assert "close call" in choice.verdict
    assert choice.tests == []


@pytest.mark.parametrize(("second", "best"), [(0, "one"), (3, "two")])
def test_one_exponential_or_two(second, best):
    y = 3 * np.exp(-0.3 * T) + second * np.exp(-2 * T) + 0.05 * SCATTER
    choice = ppe.choose({"one": ppe.Problem(ONE, T, y), "two": ppe.Problem(TWO, T, y)}, seed=1)
    (test,) = choice.tests
    assert (choice.best, len(test.absent), test.p_value < 0.01) == (best, 1, bool(second))


def test_a_peak_in_pure_noise_loses_though_bic_favours_it():
    x, y = np.linspace(0, 10, 60), np.random.default_rng(0).standard_normal(60)
    texts = {"flat": "c + 0*x", "peak": "c + A*exp(-((x - m)/w)**2)", "line": "c + b*x"}
    choice = ppe.choose({k: ppe.Problem(ppe.formula(v), x, y) for k, v in texts.items()}, seed=1)
    assert (choice.table.bic.idxmin(), choice.table.weight.idxmax()) == ("peak", "flat")
    assert [(one.simpler, one.richer) for one in choice.tests] == [
        ("flat", "line"),
        ("flat", "peak"),
    ]


@pytest.mark.parametrize(("bounds", "share"), [({}, 1), ({"I": (0, None)}, 0.5)])
def test_a_special_case_at_infinity(bounds, share):
    y = T / (2 + T + T**2 / 100) + 0.01 * SCATTER
    plain = ppe.Problem(ppe.formula("V*x/(K + x)"), T, y)
    inhibited = ppe.Problem(ppe.formula("V*x/(K + x + x**2/I)"), T, y, bounds=bounds)
    (test,) = ppe.choose({"plain": plain, "inhibited": inhibited}, "ml", seed=1).tests
    assert test.p_value == pytest.approx(share * stats.f.sf(test.statistic, 1, len(T) - 3))


def test_groups_that_share_a_rate_or_have_their_own():
    x, by = np.tile(T[::4], 4), np.repeat(list("abcd"), 10)
    y = np.repeat([2, 3, 4, 5], 10) * np.exp(-0.3 * x) + 0.1 * SCATTER
    ways = {
        "pooled": {},
        "sizes": {"by": by, "local": ["A"]},
        "rates": {"by": by, "local": ["A", "k"]},
        "random": {"by": by, "random": ["A"]},
    }
    choice = ppe.choose({k: ppe.Problem(ONE, x, y, **v) for k, v in ways.items()}, "ml", seed=1)
    assert list(choice.table.parameters) == [3, 6, 9, 4]
    assert [(one.simpler, one.richer, one.kind, one.on_boundary) for one in choice.tests] == [
        ("pooled", "random", "likelihood ratio", ("A.sd",)),
        ("pooled", "sizes", "F", ()),
        ("sizes", "rates", "F", ()),
    ]
    shared, own = ((choice.results[k].residuals ** 2).sum() for k in ("sizes", "rates"))
    assert choice.tests[2].p_value == pytest.approx(stats.f.sf((shared / own - 1) * 32 / 3, 3, 32))
    legends = [axes.get_legend() for axes in choice.plot().axes[::2]]
    assert [len(one.get_texts()) for one in legends] == [6] * 4  # the data, their bars, the rivals


def test_of_exact_fits_the_simplest_wins():
    choice = ppe.choose(polynomials(1 + 2 * T, (3, 2, 1)), seed=1)
    assert np.diff(np.log(choice.table.weight)) == pytest.approx(np.log(len(T)) / 2)


def test_nested_models_with_errors_in_x():
    keywords = {"noise": noise.Gaussian(0.3), "x_noise": noise.Gaussian(0.1)}
    rivals = {i: ppe.Problem(model, X, Y, **keywords) for i, model in enumerate((LINE, CURVE))}
    (test,) = ppe.choose(rivals, "ml", seed=1).tests
    assert (test.simpler, test.dof, test.absent, test.on_boundary) == (0, 1, (), ())


def test_ready_made_models_and_differential_equations():
    y = 3 * np.exp(-0.3 * T) + 0.05 * SCATTER
    keywords = {"noise": noise.Gaussian(0.05), "prior": stats.lognorm(1)}
    models = {
        "ready": ppe.model("exponential"),  # the prior is the same for a rate as for its inverse
        "first": ppe.ode({"C": "-k*C"}, initial={"C": "C0"}),
        "any": ppe.ode({"C": "-k*C**n"}, initial={"C": "C0"}),
    }
    choice = ppe.choose({k: ppe.Problem(v, T, y, **keywords) for k, v in models.items()}, seed=1)
    assert np.ptp(choice.table.log_evidence[:2]) < 0.025
    assert ("first", "any") in [(one.simpler, one.richer) for one in choice.tests]


def test_a_rival_that_the_data_cannot_determine_gets_its_row():
    rivals = {"line": LINE, "twice": ppe.formula("a + (b + c)*x")}
    choice = ppe.choose({k: ppe.Problem(model, X, Y) for k, model in rivals.items()}, seed=1)
    assert choice.best == "line"
    assert np.ptp(choice.table.log_likelihood) < 1e-6
    assert len(choice.plot().axes) == 2


def test_the_place_of_an_absent_peak_is_allowed_for():
    """Against a direct simulation over a grid of places, with known noise and a height above 0."""
    x = np.linspace(0, 40, 80)
    y = np.random.default_rng(0).standard_normal(80) + 1.2 * np.exp(-((x - 17) ** 2) / 2)
    bounds, known = {"A": (0, None), "c": (0, 40)}, noise.Gaussian(1)
    peak = ppe.Problem(ppe.formula("b + A*exp(-(x - c)**2/2)"), x, y, noise=known, bounds=bounds)
    flat = ppe.Problem(ppe.formula("b + 0*x"), x, y, noise=known)
    (test,) = ppe.choose({"flat": flat, "peak": peak}, "ml", seed=1).tests
    shapes = stats.zscore(np.exp(-((x - np.linspace(0, 40, 400)[:, None]) ** 2) / 2), 1) / 80**0.5
    gains = (np.random.default_rng(1).standard_normal((8000, 80)) @ shapes.T).max(axis=1) ** 2
    assert (test.absent, test.on_boundary) == (("c",), ("A",))
    assert test.p_value == pytest.approx((gains > test.statistic).mean(), abs=0.035)


@pytest.mark.parametrize(
    ("simpler", "richer", "on_boundary"),
    [
        ({"fixed": {"b": 1.9}, "noise": noise.Gaussian(1)}, {"noise": noise.Gaussian(1)}, ()),
        ({"noise": noise.Gaussian(1)}, {}, ()),
        ({}, {"noise": noise.AR1()}, ()),
        ({}, {"noise": noise.PowerLaw()}, ()),
        ({}, {"noise": noise.Gaussian(groups=T > 5)}, ()),
        ({}, {"noise": noise.Proportional(floor=None)}, ("noise.fraction",)),
        ({"noise": noise.Poisson()}, {"noise": noise.NegativeBinomial()}, ("noise.theta",)),
        (
            {"fixed": {"a": 9}, "noise": noise.Poisson()},
            {"bounds": {"a": (9, None)}, "noise": noise.Poisson()},
            ("a",),
        ),
    ],
)
def test_likelihood_ratios(simpler, richer, on_boundary):
    y = np.round(10 + 2 * T + (4 + T / 2) * SCATTER).clip(1)
    rivals = {"richer": ppe.Problem(LINE, T, y, **richer), 0: ppe.Problem(LINE, T, y, **simpler)}
    choice = ppe.choose(rivals, "ml", seed=1)
    (test,), gain = choice.tests, -2 * np.diff(choice.table.log_likelihood)[0]
    assert (test.kind, test.simpler, test.on_boundary) == ("likelihood ratio", 0, on_boundary)
    assert test.p_value == pytest.approx(stats.chi2.sf(gain, 1) / (1 + len(on_boundary)))


@pytest.mark.parametrize(
    ("rivals", "message"),
    [
        ({"log": ppe.Problem(LINE, X, np.log(Y))}, "different data: value 0"),
        ({"some": ppe.Problem(LINE, X, np.ma.masked_greater(Y, 18))}, "10 values and 9"),
        (
            {
                "cut": ppe.Problem(
                    LINE, X, Y, noise=ppe.noise.Censored(ppe.noise.Gaussian(), above=X[-1] == X)
                )
            },
            "value 9 is not censored alike",
        ),
        ({"model": LINE}, "'model' must be a ppe.Problem"),
        ({}, "two or more"),
    ],
)
def test_refusals(rivals, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.choose({"line": ppe.Problem(LINE, X, Y), **rivals})


def test_masks_must_agree_even_where_the_values_left_are_equal():
    y = np.array([1.0, 2, 2, 4, 5, 7])
    rivals = {i: ppe.Problem(LINE, X[:6], np.ma.array(y, mask=np.arange(6) == i)) for i in (1, 2)}
    with pytest.raises(ppe.InputError, match="value 1 is not masked alike"):
        ppe.choose(rivals)


def test_leave_one_out_scores_match_the_closed_form():
    pytest.importorskip("arviz")
    y = 1 + T + SCATTER
    table = ppe.choose(polynomials(y, noise=noise.Gaussian(1)), seed=1, loo=True).table
    for degree, found in table.elpd_loo.items():
        hat = (design := np.vander(T, degree + 1)) @ np.linalg.pinv(design)
        left = 1 - hat.diagonal()
        assert found == pytest.approx(
            stats.norm.logpdf((y - hat @ y) / left, 0, left**-0.5).sum(), abs=0.2
        )


def test_labels_stay_text():
    labels = "<b>$x^$", "_second"
    choice = ppe.choose(dict(zip(labels, polynomials(T + SCATTER).values(), strict=True)), seed=1)
    assert "<b>" not in choice._repr_html_()
    figure = choice.plot()
    figure.draw_without_rendering()
    legend = [
        text.get_text().partition(" (")[0] for text in figure.axes[0].get_legend().get_texts()
    ]
    assert legend[:3] == ["data", r"<b>\$x^\$", " _second"]
