"""`ppe check` and `ppe new-plugin`. tests/test_packaging.py installs what the second writes."""

import tomllib

import pytest

from ppe_framework import register
from tests.cli.conftest import ppe  # noqa: F401
from tests.test_registry import own_registry  # noqa: F401
from tests.testing.test_estimators import DropsThePrior


@pytest.fixture
def run(request):
    request.getfixturevalue("own_registry")
    return request.getfixturevalue("ppe")


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["quadratic"], "refused  hard_edge"),
        (["ppe-framework:forward(solver='batched')", "--draws", 800], "passed   known_noise"),
        (["scipy"], "passed   active_bound"),
        (["gaussian(0.3)"], "passed   density_matches_draws"),
        (["lognorm(1, scale=2)"], "passed   support"),
        (["formula('a + b*x')"], "passed   recovers_its_parameters"),
    ],
)
def test_check_finds_the_kind_by_the_name(run, arguments, line):
    done = run("check", *arguments)
    assert done.status == 0, done.out + done.err
    assert line in done.out.splitlines()
    assert done.out.endswith("none failed.\n")


def test_a_failed_check_is_explained(run):
    register("careless", type("Careless", (DropsThePrior,), {}))
    done = run("check", "careless")
    assert done.status == 1
    assert "FAILED   informative_prior" in done.out
    assert "Likely cause" in " ".join(done.out.split())
    assert "checks failed" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lineer"], "Did you mean 'linear'"),
        (["imh(chians=4)"], "Did you mean 'chains'"),
        (["imh", "--kind", "sampler"], "not a kind"),
        (["imh", "--draws", 5], "at least 800"),
        (["scipy", "--seed", 1], "for estimators"),
        (["lognorm"], "needs the option 's'"),
        (["batched"], "--kind estimator or --kind solver"),
    ],
)
def test_check_refuses_bad_input(run, arguments, message):
    register("batched", type("Careless", (DropsThePrior,), {}))
    done = run("check", *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("name", ["slice-sampler", "ppe-slice-sampler"])
def test_new_plugin_names_each_part(run, tmp_path, name):
    done = run("new-plugin", name)
    assert done.status == 0
    assert "ppe check slice-sampler" in done.out
    folder = tmp_path / "ppe-slice-sampler"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"ppe_framework": {"slice-sampler": "ppe_slice_sampler"}}
    assert "class MyEstimator" in (folder / "ppe_slice_sampler" / "estimator.py").read_text()


@pytest.mark.parametrize(
    "name", ["../up", "Two Words", "2fast", 'a"b', "", "imh", "emcee", "approx"]
)
def test_new_plugin_refuses_a_name_that_would_not_work(run, tmp_path, name):
    assert run("new-plugin", name).status == 2
    assert not any(tmp_path.iterdir())


def test_new_plugin_overwrites_nothing(run, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    done = run("new-plugin", "fresh", "--out", ".")
    assert done.status == 2
    assert "exists already" in done.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
