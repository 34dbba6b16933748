"""An outlier is named so that one can find it in the data."""

import numpy as np
import pandas as pd
import pytest

import ppe_framework as ppe
from tests.cases import line
from tests.results.kinds import fit

DATA = pd.DataFrame({"dose": np.arange(40) / 4}, index=[f"w{i}" for i in range(40)])
DATA["y"] = np.random.default_rng(1).normal(1 + 2 * DATA["dose"], 0.5) + 6 * (DATA.index == "w17")
NUMBERED = DATA.reset_index(drop=True)


@pytest.mark.parametrize(
    ("data", "keywords", "place", "found"),
    [
        (DATA, {}, 17, "dose = 4.25, index label 'w17'."),
        (NUMBERED, {}, 17, "dose = 4.25."),
        (NUMBERED[5:], {}, 12, "dose = 4.25, index label 17."),
        (DATA, {"where": DATA["dose"] > 1}, 17, "dose = 4.25, index label 'w17'."),
        (DATA, {"by": np.arange(40) % 4, "local": ["a"]}, 17, "dose = 4.25, index label 'w17'."),
        (DATA, {"by": np.arange(40) % 4, "random": ["a"]}, 17, "dose = 4.25, index label 'w17'."),
    ],
)
def test_by_its_x_and_its_label(data, keywords, place, found):
    result = fit(ppe.Problem(line, data["dose"], data["y"], **keywords), "linear")
    message = result.checks["residuals"].message
    assert message.startswith(f"y[{place}] is an outlier") and f"slip at {found}" in message
