"""What a referee would send a figure back for."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import ppe_framework as ppe
from tests.cases import X, line
from tests.publishing.test_figures import by_label, close_figures, drawn  # noqa: F401
from tests.results.kinds import KNOWN, WOBBLE, Y, fit, fitted

pytestmark = pytest.mark.filterwarnings("error")
WIDE = np.linspace(0, 20, 200)
NOISE = np.random.default_rng(1).standard_normal(200)


def entries(axes):
    return [text.get_text() for text in axes.get_legend().texts]


@pytest.mark.parametrize("size", [(6.4, 4.4), (3.4, 2.6)])
@pytest.mark.parametrize("limits", [None, (-1.5, 1.5)])
def test_a_legend_covers_nothing_even_where_the_data_fill_the_axes(size, limits):
    problem = ppe.Problem(ppe.formula("A*sin(3*x) + c"), WIDE, np.sin(3 * WIDE) + 0.1 * NOISE)
    axes = Figure(size, layout="constrained").subplots()
    if limits:
        axes.set_ylim(limits)
    box = (
        drawn(fit(problem, "linear").plot_fit(axes, components=True))
        .get_legend()
        .get_window_extent()
    )
    assert not any(
        box.count_contains(axes.transData.transform(one.get_xydata())) for one in axes.lines
    )
    assert limits in (None, axes.get_ylim())


def test_peaks_are_named_by_their_order_and_place():
    y = np.exp(-((WIDE - 5) ** 2)) + 2 * np.exp(-((WIDE - 12) ** 2)) + 0.01 * NOISE
    result = fit(ppe.Problem(ppe.model("gaussian", count=2), WIDE, y), "linear")
    names = entries(result.plot_fit(components=True))
    assert names[3:5] == ["1st gaussian (peak at 5.0)", "2nd gaussian (peak at 12.0)"]


def test_a_wild_band_does_not_set_the_axis():
    x = np.array([1, 2, 3, 4, 5, 100])
    result = fit(
        ppe.Problem(ppe.model("polynomial", degree=3), x, 1 + WOBBLE[:6] / 1e3 + x), "linear"
    )
    low, high = result.plot_fit().get_ylim()
    assert -50 < low < 1 and 101 < high < 200
    x[-1] = 1000
    result = fit(ppe.Problem(ppe.formula("a + b*x + c*x**2"), x, [1, 2, 1, 2, 1, 2]), "linear")
    assert (
        result.predict(500).high > 100 > np.abs(result.plot_fit(xscale="linear").get_ylim()).max()
    )


def test_error_bars_say_when_they_are_estimated():
    assert "±1 s.d. (estimated)" in entries(fitted("formula", "linear").plot_fit())
    assert "±1 s.d. (estimated)" in entries(fitted("weights", "linear").plot_fit())
    assert entries(fitted("masked", "linear").plot_fit()) == ["data", "fit", "95% band"]


def test_magnitude_and_phase():
    result, z = fitted("complex", "linear"), (1 + 2j) * np.exp(1j * X) + 0.1 * WOBBLE
    size, u = np.hypot(*result.best.values()), 0.1 / np.sqrt(10)
    magnitude, phase = (result.plot_fit(part=part) for part in ("magnitude", "phase"))
    assert by_label(magnitude)["data"][1] == pytest.approx(np.abs(z))
    assert by_label(phase)["data"][1] == pytest.approx(np.degrees(np.unwrap(np.angle(z))))
    assert phase.get_ylabel() == "y, phase (°)"
    for axes, half in ((magnitude, 1.96 * u), (phase, np.degrees(1.96 * u / size))):
        band = axes.collections[-1].get_paths()[0].vertices
        # The ends of 1,000 draws are good to 3%.
        assert np.ptp(band[band[:, 0] == 0, 1]) / 2 == pytest.approx(half, rel=0.12)
    residuals = result.plot_residuals(part="magnitude").lines[0].get_ydata()
    assert residuals == pytest.approx((np.abs(z) - size) / 0.1, abs=0.02)


def test_panels_share_their_axes():
    fits = ppe.estimate_many(line, X + 1, np.outer([1, 2, 3, 4], Y), "linear")
    groups = fit(ppe.Problem(line, X + 1, Y, by=list("pq") * 5, local=["a"]), "linear")
    for figure in (
        fits.plot_fits(),
        fits.plot_fits(xscale="log", yscale="log"),
        groups.plot_groups(),
    ):
        drawn(figure.axes[0])
        assert len({(axes.get_xlim(), axes.get_ylim()) for axes in figure.axes}) == 1
        assert figure.axes[0].get_ylim()[0] < Y.min()
    assert len({axes.get_ylim() for axes in fits.plot_fits(shared=False).axes}) == 4


def test_a_choice_takes_scales():
    rivals = {m: ppe.Problem(ppe.formula(m), X + 1, Y, noise=KNOWN) for m in ("a*x", "a + b*x")}
    top, bottom = ppe.choose(rivals, "linear").plot(xscale="log", yscale="log").axes
    assert (top.get_xscale(), top.get_yscale(), bottom.get_xscale()) == ("log",) * 3
    assert Y.min() / 2 < drawn(top).get_ylim()[0] < Y.min()


def test_a_title_finds_a_font_that_has_its_characters():
    """Matplotlib warns of a missing glyph. Its STIX fonts have these, and its usual one has not."""
    title = "\N{HIRAGANA LETTER NO}\N{SCRIPT SMALL G}"
    problem = ppe.Problem(line, X, Y, titles={"x": title}, units={"y": title, "a": title})
    result = fit(problem, "linear")
    drawn(result.plot_fit(label=title))
    result.plot().savefig(io.BytesIO(), format="png", dpi=20)


def test_a_model_that_cannot_be_traced_has_no_components():
    model = ppe.ode({"A": "-k*A"}, {"A": "A0"})
    result = fit(ppe.Problem(model, X, 9 * np.exp(-X / 3) + WOBBLE / 9, start=[1, 1]), "linear")
    assert entries(result.plot_fit(components=True))[:3] == ["data", "fit", "95% band"]
