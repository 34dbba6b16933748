import io
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import ppe_framework as ppe
from tests.cases import X, line
from tests.results.kinds import KINDS, KNOWN, WOBBLE, Y, fit, fitted, wave

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def close_figures():
    plt.close("all")  # other tests leave theirs
    yield
    plt.close("all")


def drawn(axes):
    axes.figure.savefig(io.BytesIO(), format="png", dpi=axes.figure.dpi)
    return axes


def shown_ticks(axes):
    low, high = drawn(axes).get_xlim()
    return [text for text in axes.get_xticklabels() if low <= text.get_position()[0] <= high]


def by_label(axes):
    return {one.get_label(): one.get_xydata().T for one in axes.lines}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn_in_the_users_axes(kind):
    result, (first, second) = fitted(kind, "linear"), Figure().subplots(2)
    assert (
        result.plot_fit(first, components=True) is first and result.plot_residuals(second) is second
    )
    size = sum(one.observations.size for one in result.problem.datasets)
    residuals = np.concatenate([one.get_ydata() for one in second.lines if one.get_gid() == "data"])
    assert np.isfinite(residuals).sum() == size and not plt.get_fignums()


def test_a_dose_of_zero_has_its_place_on_a_log_axis():
    dose = np.append(0, np.geomspace(0.01, 100, 9))
    problem = ppe.Problem(ppe.formula("c + V*x/(K + x)"), dose, 5 + 20 * dose / (1 + dose) + WOBBLE)
    result = fit(problem, "linear")
    for axes in (result.plot_fit(xscale="log"), result.plot_residuals()):
        places = axes.transData.transform(np.column_stack([dose, 0 * dose]))[:, 0]
        assert axes.get_xlim()[0] < 0 and np.ptp(np.diff(places[1:])) < 1e-6 < places[1] - places[0]
        assert "{0}" in shown_ticks(axes)[0].get_text()
    assert by_label(result.plot_fit())["fit"][:, 0] == pytest.approx([0, result.best["c"]])


def test_a_log_axis_says_what_it_cannot_show():
    axes = fit(ppe.Problem(line, X, Y - 4, noise=KNOWN), "linear").plot_fit(yscale="log")
    assert axes.get_yscale() == "log" and axes.get_title("left").startswith("2 of the data")
    assert 0.8 < axes.get_ylim()[0] < min(Y[Y > 4] - 4)


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("span", [1e3, 1e5, 3e6, 1e9])
def test_ticks_at_gigahertz_do_not_overprint(span, scale):
    problem = ppe.Problem(lambda f, a, b: a + b * (f - 5e9) / span, 5.0012e9 + span * X / 9, Y)
    axes = fit(problem, "linear").plot_fit(Figure((3.2, 2.4)).subplots(), scale)
    ticks = shown_ticks(axes)
    assert len({text.get_text() for text in ticks}) == len(ticks) >= 2
    assert all(a.x1 < b.x0 for a, b in pairwise(text.get_window_extent() for text in ticks))


def test_components():
    y = Y + 5 * np.exp(-X)
    result = fit(ppe.Problem(ppe.formula("A*exp(-x) + b*x - c"), X, y), "linear")
    lines, (A, b, c, _) = by_label(result.plot_fit(components=True)), result.best.values()
    x = lines["fit"][0]
    assert np.array([lines[f"term with {name}"][1] for name in "Abc"]) == pytest.approx(
        np.array([A * np.exp(-x), b * x, -c + 0 * x])
    )
    model = ppe.model("exponential") + ppe.model("polynomial")
    lines = by_label(fit(ppe.Problem(model, X, y), "linear").plot_fit(components=True))
    assert lines["1st exponential"][1] + lines["polynomial"][1] == pytest.approx(lines["fit"][1])


def test_complex_data_lie_in_the_plane():
    result = fitted("complex", "linear")
    lines, z = by_label(result.plot_fit()), wave(X, 1, 2) + 0.1 * WOBBLE
    assert lines["data"] == pytest.approx(np.array([z.real, z.imag]))
    assert np.hypot(*lines["fit"]) == pytest.approx(np.hypot(*result.best.values()))
    assert by_label(result.plot_fit(part="imag"))["data"] == pytest.approx(np.array([X, z.imag]))


def test_fits_in_one_axes_differ_in_colour_and_labels_stay_text():
    text = r"$\frac$ \$"
    problem = ppe.Problem(line, X, Y, units=dict.fromkeys("xyab", text), titles={"x": text})
    result = fit(problem, "linear")
    axes = drawn(result.plot_fit(result.plot_fit(label=text), label="_second"))
    assert len({one.get_color() for one in axes.lines}) == len(axes.get_legend().texts) - 1 == 2
    assert (
        axes.get_xlabel() == f"{text} ({text})" and len(drawn(result.plot_corner()).child_axes) == 6
    )


def test_a_pair_of_parameters_is_one_panel():
    result, axes = fitted("formula", "imh"), Figure().subplots()
    assert result.plot_corner(axes, ["b", "a"]) is axes
    assert axes.lines[0].get_xydata() == pytest.approx(result.samples[:, [1, 0]])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("b", "a")


def test_a_corners_ticks_give_the_values_with_the_labels_offset_and_factor():
    result = fit(ppe.Problem(line, X * 1e7, Y + 5.0012e9, units={"a": "Hz"}), "linear")
    axes = result.plot_corner(parameters=["a", "b"])
    assert (axes.get_xlabel(), axes.get_ylabel()) == (
        "a \N{MINUS SIGN} 5001200000 (Hz)",
        "b (10⁻⁹)",
    )
    for axis, offset, factor in ((axes.xaxis, 5.0012e9, 1), (axes.yaxis, 0, 1e-9)):
        texts = [text.get_text().replace("\N{MINUS SIGN}", "-") for text in axis.get_ticklabels()]
        assert np.array(texts, float) * factor == pytest.approx(axis.get_ticklocs() - offset, 1e-5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"xscale": "ln"}, "'linear' or 'log'"),
        ({"yscale": "ln"}, "'linear' or 'log'"),
        ({"ax": Figure()}, "one Matplotlib Axes"),
        ({"part": "real"}, "for complex data"),
        ({"output": 1}, "from 0 to 0"),
        ({"dataset": 1}, "from 0 to 0"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        fitted("formula", "linear").plot_fit(**keywords)
