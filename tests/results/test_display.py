import io
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.stats as st
from hypothesis import given
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.noise import Gaussian
from ppe_framework.results.display.text import rounded
from ppe_framework.results.plots.corner import ellipse
from ppe_framework.results.plots.series import series_of
from tests import cases
from tests.cases import X, line
from tests.results.kinds import KINDS, WOBBLE, Y, fit, fitted

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["<script>alert(1)</script>", "[red]x", r"$\frac$", "{{ 7*7 }}"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report_of(result, folder, **keywords):
    result.report(folder / "r.html", **keywords)
    return Page((folder / "r.html").read_text(encoding="utf-8"))


def odd_names(names):
    class Waves:
        parameters = dict.fromkeys(names)

        def predict(self, x, values):
            return sum(values[name] * np.cos(i * x[names[0]] / 3) for i, name in enumerate(names))

    return fit(ppe.Problem(Waves(), {names[0]: X}, Y), "linear", draws=300)


@pytest.mark.parametrize(
    ("value", "uncertainty", "text"),
    [
        (1.23456, 0.0234, "1.235"),
        (1234.5, 0.0996, "1234.50"),
        (-0.0004, 0.5, "0.00"),
        (12345, 678, "12350"),
        (2e-12, 2.8e-14, "2.000e-12"),
        (1e7 + 0.00012, 2e-4, "10000000.00012"),
        (1.5, 0, "1.5"),
    ],
)
def test_rounding(value, uncertainty, text):
    assert rounded(value + 1e-9 * uncertainty, uncertainty) == text


@given(some.floats(-1e6, 1e6), some.floats(1e-6, 1e6), some.integers(-100, 100))
def test_rounding_moves_a_value_by_a_twentieth_of_its_uncertainty(value, uncertainty, power):
    value, uncertainty = value * 10.0**power, uncertainty * 10.0**power
    assert abs(float(rounded(value, uncertainty)) - value) <= 0.051 * uncertainty


def test_the_table():
    text = repr(fit(cases.exact_line(fixed={"a": 1}), "linear"))
    assert ["b", "2.000", "0.030", "[1.942,", "2.058]"] in map(str.split, text.splitlines())
    assert "fixed: a = 1" in text and "9 degrees of freedom, seed 1" in text
    assert "and 5 more" in repr(fitted("masked", "linear").predict(np.arange(25)))


def test_names_stay_text(tmp_path):
    result = odd_names(NAMES)
    result = replace(
        result, checks={NAMES[0]: ppe.Check(1, False, NAMES[0])}, options={"k": NAMES[0]}
    )
    for page in (report_of(result, tmp_path, title=NAMES[0]), Page(result._repr_html_())):
        assert all(name in page.text and name in repr(result) for name in NAMES)
        assert "script" not in dict(page.tags) and "FAILED" in page.text
    figure = result.plot()
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert set(NAMES) <= {axes.get_xlabel() for axes in figure.axes}
    assert "\x1b" not in repr(odd_names(["\x1b[2J"]))


def test_the_report_stands_alone_and_says_how_to_repeat_the_run(tmp_path):
    problem = ppe.Problem(line, X, Y, prior={"a": st.norm(1, 5)}, bounds={"b": (0, 7)})
    result = fit(problem, "imh", seed=77, draws=500, chains=4)
    page = report_of(result, tmp_path)
    links = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert len(links) == 2 and all(link.startswith("data:image/png;base64,iVBOR") for link in links)
    for wanted in (
        "return a + b * x",
        "scipy.stats.norm(1.0, 5.0)",
        "[0, 7]",
        np.__version__,
        "19.3",
    ):
        assert wanted in page.text
    assert all(check.message in page.text for check in result.checks.values())
    call = next(row for row in page.text.splitlines() if row.startswith("ppe.estimate("))
    assert (eval(call, {"ppe": ppe, "problem": problem}).samples == result.samples).all()
    assert not plt.get_fignums()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_fit_inside_its_band(kind):
    result = fitted(kind, "imh")
    for series in series_of(result, 0):
        _, curve, low, high = series.curve
        assert len(curve) and ((low <= curve + 1e-9) & (curve <= high + 1e-9)).all()
        assert np.isfinite(series.residuals).sum() == np.isfinite(series.y).sum() > 0


@pytest.mark.parametrize("kind", ["joint", "complex", "ragged", "frame", "errors in x", "student"])
def test_a_report_with_and_without_the_model(kind, tmp_path):
    result = fitted(kind, "linear")
    result.save(tmp_path / "r.nc")
    assert report_of(ppe.load(tmp_path / "r.nc"), tmp_path).text == report_of(result, tmp_path).text


def test_the_plot_shows_the_data_the_band_and_the_residuals():
    result = fitted("masked", "linear")
    figure = result.plot()
    top, bottom = figure.axes[:2]
    assert top.lines[0].get_ydata()[:10] == pytest.approx(Y)
    assert bottom.lines[0].get_ydata()[:10] == pytest.approx(
        (Y - np.polyval(np.polyfit(X, Y, 1), X)) / 0.5
    )
    x, y = top.collections[-1].get_paths()[0].vertices.T
    half = 1.959964 * 0.5 * np.sqrt(0.1 + (x - 4.5) ** 2 / 82.5)
    assert np.abs(y - line(x, **result.mean)) == pytest.approx(half)
    assert plt.get_fignums() == [figure.number]


def test_a_model_of_all_x_at_once_is_drawn_at_the_data():
    x = X**2
    result = fit(ppe.Problem(lambda x, b: b * (x - x.mean()), x, x - x.mean() + WOBBLE), "linear")
    assert next(series_of(result, 0)).curve[1] == pytest.approx(result.mean["b"] * (x - x.mean()))


def test_the_ellipse_holds_95_percent():
    result = fit(ppe.Problem(line, X[:6], Y[:6]), "linear")
    shifts = ellipse(result.approximation, 0, 1) - result.approximation.centre[:, None]
    squares = (shifts * np.linalg.solve(result.cov[:2, :2], shifts)).sum(axis=0)
    assert squares == pytest.approx(2 * st.f.ppf(0.95, 2, 4))
    assert len(fit(cases.puromycin(), "imh").plot(["K", "V"]).axes[3].lines) == 2


def test_many_parameters():
    design = np.random.default_rng(0).normal(size=(80, 50))
    problem = ppe.Problem(
        lambda x, p: x @ p, design, design[:, 0], start=np.zeros(50), noise=Gaussian(1)
    )
    result = fit(problem, "linear", draws=100, starts=1)
    legend = result.plot().subfigs[1].legends[0]
    assert legend.get_title().get_text() == "6 of 50 parameters"
    assert result.plot(["p[49]", "p[7]"]).axes[-1].get_xlabel() == "p[7]"
    for parameters, message in (("p", "1 to 15"), (["q"], "no parameter 'q'")):
        with pytest.raises(ppe.InputError, match=message):
            result.plot(parameters)


def test_an_exact_fit_and_a_failed_one_are_shown(tmp_path):
    assert "noise.sigma" in report_of(fit(cases.exact_line(noise=None)), tmp_path).text
    with pytest.raises(ppe.IdentifiabilityError) as caught:
        fit(cases.bod(default_prior="flat"))
    assert "Not determined: k" in report_of(caught.value.result, tmp_path).text


def test_plotting_needs_no_pyplot():
    script = """
import sys, ppe_framework as ppe
figure = ppe.estimate(ppe.Problem(ppe.formula("a*x"), [1, 2, 3], [1, 2.1, 3]), "linear").plot()
assert figure._repr_png_().startswith(b"\\x89PNG") and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_profile():
    found = fit(cases.exact_line(), "linear").profile("b", 0.9)
    assert (found.low, found.high) == pytest.approx(st.norm.interval(0.9, 2, 0.055048), abs=1e-4)
