"""Tables for a paper: LaTeX, Markdown, one notation in a row, and numbers under their headings."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.results.display.text import table_row
from tests import cases
from tests.cases import X, line
from tests.results.kinds import Y, fit


def exact(**keywords):
    return fit(cases.exact_line(fixed={"a": 1}, **keywords), "linear")


def test_latex():
    assert exact(units={"b": "\N{MICRO SIGN}m s⁻¹ %"}).to_latex().splitlines() == [
        r"\begin{tabular}{lrrrl}",
        r"\hline",
        r"parameter & mean & uncertainty & 95\% interval & unit \\",
        r"\hline",
        r"b & $2.000$ & $0.030$ & $[1.942, 2.058]$ & $\mu$m s\textsuperscript{$-$}\textsuperscript{1} \% \\",  # noqa: E501
        r"\hline",
        r"\end{tabular}",
    ]
    small = exact().derive({r"k_1 & {#\}": "1e-9*b"}, side="upper").to_latex()
    assert r"k\_1 \& \{\#\textbackslash{}\} & $2.000 \times 10^{-9}$" in small
    assert r"$[-\infty, 2.049 \times 10^{-9}]$" in small
    assert "\n{}[1] & $5.000$" in exact().predict([1, 2]).to_latex()


def test_markdown():
    assert exact().derive({"<b>|*[x](y)": "b"}).to_markdown().splitlines() == [
        "| quantity | mean | uncertainty | 95% interval |",
        "| :--- | ---: | ---: | ---: |",
        r"| &lt;b&gt;\|\*[x\]\(y) | 2.000 | 0.030 | [1.942, 2.058] |",
    ]


def test_every_set_of_a_plate_has_its_row():
    y = np.tile(line(X, 1, 2), (96, 1))
    fits = ppe.estimate_many(line, X, y, "linear", noise=ppe.noise.Gaussian(0.5), fixed={"a": 1})
    assert r"95 & $2.000 \pm 0.030$ \\" in fits.to_latex()
    assert "| 95 | 2.000 ± 0.030 |" in fits.to_markdown()


@given(some.floats(-1e3, 1e3), some.floats(1e-6, 1e3), some.integers(-12, 12), some.floats(1, 1e6))
def test_a_row_has_one_notation_and_only_numbers(mean, std, power, skew):
    mean, std = mean * 10.0**power, std * 10.0**power
    _, *cells, _, _ = table_row("", mean, std, mean - 2 * std, mean + 2 * std * skew, mean)
    texts = re.split(r", | ", " ".join(cells).replace("[", "").replace("]", ""))
    assert len({"e" in text for text in texts}) == 1
    assert float(texts[0]) == pytest.approx(mean, abs=0.051 * std)
    assert float(texts[1]) == pytest.approx(std, rel=0.051)


def test_a_median_is_named_in_a_note():
    result = fit(ppe.Problem(line, X, Y), "imh")
    header, plain, skewed, wild = str(result.derive(["b", "exp(3*a)", "1/(a - 1)"])).splitlines()
    assert header.split() == ["quantity", "estimate", "uncertainty", "95%", "interval", "note"]
    assert plain.endswith("]") and skewed.endswith("median; skewed")
    assert float(skewed.split()[1]) == pytest.approx(np.exp(3 * result.median["a"]), rel=0.05)
    assert wild.endswith("median; no variance") and " inf " in wild
