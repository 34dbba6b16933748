import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.stats as st
from pytest import approx

import ppe_framework as ppe
from tests import cases


@dataclass(frozen=True)
class Raises:
    error: BaseException

    def estimate(self, job):
        raise self.error


@dataclass(frozen=True)
class TooWide:
    def estimate(self, job):
        fit = job.fit().approximation
        return job.from_samples(
            fit.mean + 1.5 * (fit.sample(job.draws, job.rng) - fit.mean), fit.mean
        )


def test_forbes_second_example_differs_as_published_and_says_why():
    methods = ["linear", "quadratic", "forward", "lsq", "imh", "smc"]
    study = ppe.compare(cases.forbes("II"), methods, draws=20_000, seed=1)
    rows = study.table.set_index("estimator")
    assert study.reference == "imh" and not study.errors
    assert rows.loc["linear", ["mean", "std"]].tolist() == approx([0.75460, 0.10907], abs=5e-6)
    assert rows.loc["quadratic", "std"] == approx(0.12424, abs=5e-6)
    sampled = {"forward": (0.7344, 0.1383), "lsq": (0.5488, 0.4123), "imh": (0.54527, 0.30427)}
    for label, (mean, u) in sampled.items():
        error = cases.STANDARD_ERRORS * u / np.sqrt(rows.ess[label])
        assert rows["mean"][label] == approx(mean, abs=error)
        assert rows["std"][label] == approx(u, abs=3 * error)  # the tails are heavy
    linear = rows.loc["linear"]
    shift = (0.75460 - 1.95996 * 0.10907 + 0.19513) / 0.30427
    assert linear.low_shift == approx(shift, abs=2 * cases.STANDARD_ERRORS * linear.low_shift_error)
    assert rows.verdict.tolist() == [
        *["differs: approximation"] * 2,
        *["differs: another question"] * 2,
        *["reference", "agrees"],
    ]


def test_a_prior_that_is_left_out_is_named():
    study = ppe.compare(cases.julia(0.01), ["linear", "imh"], seed=1)
    linear = study.table[study.table.estimator == "linear"]
    assert linear.verdict.str.contains("prior left out").all() and not linear.uses_prior.any()
    assert "left out" in str(study)


def test_a_wrong_sampler_is_unexplained_and_errors_match_the_theory():
    entrants = {"imh": "imh", "wide": TooWide(), "exact": "linear"}
    table = ppe.compare(cases.exact_line(), entrants, seed=1).table.set_index("estimator")
    assert set(table.verdict["wide"]) == {"differs: unexplained"}
    assert set(table.verdict["exact"]) == {"agrees"}
    table = ppe.compare(cases.exact_line(), entrants, reference="exact", seed=1).table
    wide = table[table.estimator == "wide"]
    error = 1.5 * np.sqrt(0.025 * 0.975 / 4000) / 0.05845  # over the normal density at 1.96
    assert wide.high_shift.tolist() == approx([0.98] * 2, abs=cases.STANDARD_ERRORS * error)
    assert wide.high_shift_error.tolist() == approx([error] * 2, rel=0.6)  # from 20 draws' spacing


def test_a_failure_is_a_row_and_the_rest_run():
    entrants = {"a": Raises(KeyError("lost")), "b": Raises(SystemExit(3)), "c": "linear"}
    study = ppe.compare(cases.exact_line(), entrants, reference="a")
    assert list(study.results) == ["c"] and isinstance(study.errors["a"], KeyError)
    assert study.table.verdict.tolist() == ["failed", "failed", "", ""]
    assert study.table.error[0] == "KeyError: 'lost'" and study.reference is None
    assert "KeyError" in str(study)


@pytest.mark.parametrize("study", [ppe.compare, ppe.coverage])
def test_an_interrupted_sampler_stops_the_study(study):
    entrants = {"stopped": Raises(KeyboardInterrupt()), "b": "linear"}
    problem = cases.exact_line(bounds={"a": (0, 2), "b": (1, 3)})
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            with pytest.raises(KeyboardInterrupt):
                study(problem, entrants, executor=executor)


def test_labels_and_seeds_belong_to_each_estimator():
    both = ppe.compare(cases.exact_line(), [ppe.estimator("linear", starts=1), "imh"], seed=3)
    alone = ppe.compare(cases.exact_line(), ["imh"], seed=3)
    assert list(both.results) == ["linear(starts=1)", "imh"]
    assert np.array_equal(both.results["imh"].samples, alone.results["imh"].samples)


@pytest.mark.parametrize(
    ("estimators", "keywords", "message"),
    [
        (["lineer"], {}, "Did you mean 'linear'"),
        (["imh", "imh"], {}, "Two estimators"),
        ([], {}, "needs estimators"),
        (["imh"], {"reference": "ihm"}, "Did you mean 'imh'"),
        (["imh"], {"executor": 2}, "concurrent.futures"),
        (["imh"], {"seed": -1}, "seed is -1"),
    ],
)
def test_bad_input(estimators, keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.compare(cases.exact_line(), estimators, **keywords)


def test_labels_stay_text_in_a_spreadsheet_a_page_and_a_plot(tmp_path):
    labels = ["=1+1", " @SUM(A1)", "-2+3", "<script>alert(1)</script>", r"$\nonsense{$"]
    study = ppe.compare(cases.exact_line(), dict.fromkeys(labels, "linear"), seed=1)
    study.to_csv(tmp_path / "table.csv")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))[::2]
    assert [row["estimator"] for row in rows] == ["'" + one for one in labels[:3]] + labels[3:]
    assert float(rows[0]["std"]) == study.table["std"][0]
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;alert(1)" in page


def test_the_monte_carlo_error_of_an_end_has_the_closed_form():
    table = ppe.compare(cases.exact_line(), ["linear", "lsq"], reference="linear", seed=1).table
    expected = np.sqrt(0.025 * 0.975 / 4000) / st.norm.pdf(st.norm.ppf(0.025))
    errors = table[["low_shift_error", "high_shift_error"]][2:].to_numpy()
    # Each comes from the spread of 20 order statistics.
    assert errors.mean() == pytest.approx(expected, rel=3 / np.sqrt(20 * errors.size))


@pytest.mark.parametrize(
    "prior", [st.wishart(3, 1), st.wishart, st.matrix_normal(), st.vonmises_fisher([0, 1], 1)]
)
def test_a_prior_that_is_not_over_vectors_is_refused(prior):
    with pytest.raises(ppe.InputError, match="distribution of vectors"):
        cases.exact_line(prior={"a": prior})
