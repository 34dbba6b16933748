"""Samples, events and log likelihoods are saved, drawn, changed and compared as curves are."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.likelihoods.test_events import WINDOW, spectrum
from tests.likelihoods.test_log_likelihoods import Y, terms, total
from tests.likelihoods.test_samples import FANS

PEAKED = ppe.model("gaussian") + ppe.model("exponential")


def normal(mu, sigma):
    return stats.norm(mu, sigma)


# Each with the code that a file can't hold.
KINDS = {
    "censored": (lambda: ppe.Problem.from_distribution(stats.weibull_min, *FANS), None),
    "function": (lambda: ppe.Problem.from_distribution(normal, Y, within=(-1, None)), normal),
    "events": (lambda: ppe.Problem.from_events(PEAKED, spectrum(500), WINDOW), None),
    "terms": (lambda: ppe.Problem.from_log_likelihood(terms), terms),
    "total": (lambda: ppe.Problem.from_log_likelihood(total), total),
}


@pytest.mark.filterwarnings("ignore:The log-likelihood is left out")
@pytest.mark.parametrize("kind", KINDS)
def test_saved_reported_and_replaced(kind, tmp_path):
    make, code = KINDS[kind]
    result = ppe.estimate(problem := make(), "ml", seed=1)
    result.save(tmp_path / "fit.nc")
    assert str(ppe.load(tmp_path / "fit.nc")) == str(result)
    loaded = ppe.load(tmp_path / "fit.nc", model=code)
    assert loaded.problem.log_likelihood(result.best) == pytest.approx(result.log_likelihood)
    loaded.report(tmp_path / "fit.html")
    assert result.names[0] in (tmp_path / "fit.html").read_text(encoding="utf-8")
    name = result.names[-1]
    held = ppe.estimate(problem.replace(fixed={name: result.best[name]}), "ml")
    assert held.log_likelihood == pytest.approx(result.log_likelihood, abs=1e-4)


def test_a_histogram_holds_every_event_and_its_curve_as_many():
    result = ppe.estimate(KINDS["events"][0](), "ml", seed=1)
    lines = {line.get_label(): line.get_data() for line in result.plot_fit().lines}
    (centres, counts), (x, fit) = lines["data"], lines["fit"]
    assert counts.sum() == len(spectrum(500))
    assert np.trapezoid(fit, x) / np.diff(centres)[0] == pytest.approx(counts.sum(), rel=0.01)


def test_censored_values_are_drawn_as_a_survival_curve_and_predict_a_density():
    result = ppe.estimate(KINDS["censored"][0](), "ml", seed=1)
    lines = {line.get_label(): line.get_data() for line in result.plot_fit().lines}
    x, fit = lines["fit"]
    assert fit == pytest.approx(stats.weibull_min(**result.best).sf(x))
    values = stats.expon(0, 2).ppf((np.arange(500) + 0.5) / 500)
    result = ppe.estimate(ppe.Problem.from_distribution(stats.expon, values), seed=1)
    assert result.predict(2).median == pytest.approx(stats.expon(0, 2).pdf(2), rel=0.01)


def test_a_log_likelihood_has_only_a_corner_plot():
    result = ppe.estimate(KINDS["total"][0](), "ml", seed=1)
    assert result.plot().axes
    with pytest.raises(ppe.InputError, match="plot_corner"):
        result.plot_fit()


@pytest.mark.parametrize(
    ("kind", "truth"), [("function", [0.0, 2]), ("events", [900.0, 4, 0.3, 1000, 3])]
)
def test_simulated_data_give_back_the_truth(kind, truth):
    problem = KINDS[kind][0]()
    if kind == "function":
        problem = problem.replace(values=np.linspace(0, 1, 2000))
    truth = dict(zip(problem.names, truth, strict=True))
    result = ppe.estimate(problem.simulate(truth, np.random.default_rng(1)), "ml", seed=1)
    assert all(abs(result.best[name] - truth[name]) < 4 * result.std[name] for name in truth)


def test_choosing_a_family():
    names = "expon", "weibull_min"
    rivals = {name: ppe.Problem.from_distribution(getattr(stats, name), *FANS) for name in names}
    choice = ppe.choose(rivals, "ml")
    assert choice.best == "expon"
    assert choice.tests[0].statistic == pytest.approx(2 * (135.1772225 - 135.1527199), rel=1e-4)


def test_a_peak_among_events_is_tested_wherever_it_might_be():
    values = np.random.default_rng(0).exponential(4, 200)
    values, smooth = values[values < 10], ppe.model("exponential")
    rivals = {
        "none": ppe.Problem.from_events(smooth, values, WINDOW),
        "peak": ppe.Problem.from_events(PEAKED, values, WINDOW, fixed={"sigma": 0.2}),
    }
    choice = ppe.choose(rivals, "ml")
    assert (choice.best, choice.tests[0].absent) == ("none", ("center[0]",))


def test_totals_are_weighed_only_by_their_evidence():
    def rivals(**keywords):
        stated = {mu: {"fixed": {"mu": mu}, **keywords} for mu in (0, 5)}
        return {mu: ppe.Problem.from_log_likelihood(total, **one) for mu, one in stated.items()}

    choice = ppe.choose(rivals(prior={"sigma": stats.lognorm(1)}), seed=1)
    assert (choice.best, choice.criterion) == (5, "evidence")
    with pytest.raises(ppe.UnsupportedError, match="number of observations"):
        ppe.choose(rivals(), "ml")
