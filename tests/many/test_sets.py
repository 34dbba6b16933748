"""Labels, and the container of an answer for each set."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.data.labels import labelled, position_of
from ppe_framework.results.sets.marginals import TAILS, Closed, Tabulated
from ppe_framework.results.sets.sets import Sets
from ppe_framework.results.storage.values import Encoder, decode


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pd.Index])
@pytest.mark.parametrize("values", [["b", "a", "b", "c"], [7, 2, 7, 3], [0.5, 0.1, 0.5, 2.0]])
def test_labels_come_in_the_order_that_they_first_appear(kind, values):
    found = labelled(kind(values), 4)
    assert found.labels.tolist() == [values[0], values[1], values[3]]
    assert found.codes.tolist() == [0, 1, 0, 2]
    assert found.rows(0).tolist() == [0, 2]
    assert position_of(values[3], found.labels) == position_of(str(values[3]), found.labels) == 2


@pytest.mark.parametrize("kind", [pd.Series, pd.Index, lambda values: values])
def test_a_categorical_keeps_its_order_and_loses_what_is_unused(kind):
    found = labelled(kind(pd.Categorical(["high", "low", "high"], ["low", "mid", "high"])))
    assert found.labels.tolist() == ["low", "high"]
    assert found.codes.tolist() == [1, 0, 1]


def test_several_columns_make_tuples_and_mixed_labels_stay_apart():
    frame = pd.DataFrame({"plate": [1, 1, 2, 1], "well": ["A", "B", "A", "A"]})
    assert labelled(frame).labels.tolist() == [(1, "A"), (1, "B"), (2, "A")]
    assert labelled([1, "1", 1]).codes.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["a", None, "b"], r"by\[1\] is missing"),
        (["a", pd.NA, "b"], r"by\[1\] is missing"),
        (np.array([1, np.nan, np.nan]), r"by\[1\] is missing, as are 1 more"),
        (pd.Categorical(["a", None, "b"]), r"by\[1\] is missing"),
        (np.ma.masked_equal([1, 2, 3], 2), r"by\[1\] is missing"),
        (["a", "b"], "2 labels, but y has 3 rows"),
        ("compound", "must be a column"),
        ([[1], [2], [3]], "words or numbers"),
    ],
)
def test_bad_labels_are_refused(by, message):
    with pytest.raises(ppe.InputError, match=message):
        labelled(by, 3)


@pytest.fixture
def sets():
    centre = np.array([[1.0, 2], [np.nan, np.nan], [5, 1]])
    draws = stats.gamma(4).ppf((np.arange(200_000) + 0.5) / 200_000)[:, None, None] * np.ones(2)
    values = {"k": centre[:, 0], "noise.sigma": centre[:, 1]}
    closed = Closed(centre, np.array([0.1, 2]), np.array([[5.0]]), lower=0.9, levels=1)
    return Sets(
        best=values,
        mean=values,
        std=values,
        marginals=(closed, Tabulated(np.quantile(draws, TAILS, axis=0), np.array([2]))),
        labels=labelled(["a", "b", "c"]).labels,
        codes=np.array([0, 1, 0]),
        causes=("ok", "blank"),
    )


@pytest.mark.parametrize("level", [0.5, 0.95, 0.98])
def test_intervals_follow_each_kind_of_marginal(sets, level):
    k, sigma = (np.array(ends) for ends in sets.interval(level).values())
    assert k[:, 0] == pytest.approx(np.maximum(stats.t(5, 1, 0.1).interval(level), 0.9))
    assert sigma[::-1, 0] == pytest.approx(2 * np.sqrt(5 / np.array(stats.chi2(5).interval(level))))
    assert np.isnan(k[:, 1]).all()
    assert k[:, 2] == pytest.approx(stats.gamma(4).interval(level), abs=0.04)  # 0.02 u


def test_the_table_and_the_dataset_survive_storage(sets):
    encoder = Encoder()
    text = json.dumps(encoder(sets.stored()))
    restored = Sets.restored(decode(json.loads(text), encoder.arrays.__getitem__))
    pd.testing.assert_frame_equal(restored.table, sets.table)
    assert sets.table.loc["b", "status"] == "blank"
    assert sets.to_xarray()["k"].sel(label="c") == 5


def test_a_few_sets_are_shown_one_by_one(sets):
    assert "median" in repr(sets)  # these are skewed, and as wide as they are large
    narrow = replace(sets, std={name: std / 10 for name, std in sets.std.items()})
    assert repr(narrow).splitlines() == [
        "label             k   noise.sigma",
        "a      1.00 +- 0.10  2.00 +- 0.20",
        "b",
        "c      5.00 +- 0.50  1.00 +- 0.10",
        "b failed: blank",
    ]
    assert "&lt;b&gt;" in replace(sets, labels=np.array(["<b>", "b", "c"]))._repr_html_()
