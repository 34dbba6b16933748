"""A file that states a whole problem goes to the plugin that reads it."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import ppe_framework
from ppe_framework.base.registry import installed


@dataclass(frozen=True, kw_only=True)
class Lines:
    suffixes = (".line",)

    def read(self, path):
        x, y = json.loads(path.read_text())
        return ppe_framework.Problem(ppe_framework.formula("a*x + b"), x, y, bounds={"a": (0, 1)})


@pytest.fixture(autouse=True)
def reader(ppe, monkeypatch):
    monkeypatch.setattr(installed(), "plugins", [*installed().plugins])
    ppe_framework.register("lines", Lines, kind="reader")
    Path("one.line").write_text("[[0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1]]")


def test_options_for_parameters_add_to_what_the_file_states(ppe):
    done = ppe("fit", "one.line", "--estimator", "ml", "--json", "--bound", "b=3:")
    assert done.json()["best"]["a"] == pytest.approx(1)
    assert done.json()["best"]["b"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one.line", "--sigma", "1"], "Leave out --sigma"),
        (["one.line", "--noise", "poisson"], "Leave out --noise"),
        (["one.csv"], "--model"),
    ],
)
def test_what_has_no_meaning_is_refused(ppe, arguments, message):
    Path("one.csv").write_text("x,y\n1,2")
    done = ppe("fit", *arguments)
    assert done.status and message in done.err
