"""Real builds and installs, outside the checkout, in one fresh environment that the tests share."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from uv import find_uv_bin

import ppe_framework as ppe

ROOT = Path(__file__).parent.parent
PLUGINS = sorted(path.parent.name for path in ROOT.glob("plugins/ppe-*/pyproject.toml"))
EXAMPLE = ["fit", "docs/examples/puromycin.csv", "--model", "Vm*conc/(K + conc)", "--seed", "1"]
X, Y = np.arange(6.0), np.array([1.2, 2.7, 5.3, 6.6, 9.4, 10.9])
LINE = ["fit", "line.csv", "--model", "a*x + b", "--sigma", "0.5", "--seed", "1", "--json"]

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{0}"
version = "1.0"
entry-points.ppe_framework = {{ {0} = "{0}" }}
"""
HOOK = """
from ppe_framework.plugin import Descriptor, hookimpl

@hookimpl
def ppe_plugins():
    target = __name__ + ".method:Resampler"
    return [Descriptor(name={!r}, kind="estimator", summary="Mine", api={}, target=target)]
"""
RESAMPLER = """
from dataclasses import dataclass

import numpy as np

from ppe_framework.plugin import require_count


@dataclass(frozen=True, kw_only=True)
class Resampler:
    surplus: int = 25

    def __post_init__(self):
        require_count("surplus", self.surplus)

    def estimate(self, job):
        posterior = job.posterior()
        z = job.rng.standard_t(3, (self.surplus * job.draws, posterior.dimension))
        logs = posterior.log_density(z) + 2 * np.log1p(z**2 / 3).sum(axis=1)
        return job.from_weighted(z, np.exp(logs - logs.max()))
"""


class Environment:
    """A new virtual environment, a copy of the project under git, and a folder to work in."""

    def __init__(self, folder):
        self.venv, self.work, self.clone = folder / "venv", folder / "work", folder / "clone"
        self.scripts = self.venv / ("Scripts" if os.name == "nt" else "bin")
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYT", "GIT_", "PPE"))
        }
        self.variables = inherited | {"VIRTUAL_ENV": str(self.venv)}
        self.work.mkdir()
        # The working tree less all that git ignores, so that uncommitted changes are tested too.
        repository = folder / "repository"
        self.run("git", "init", "--bare", repository)
        git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}", "-c", "commit.gpgsign=0"]
        self.run(*git, "add", "--all")
        self.run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy")
        self.run("git", "clone", repository, self.clone)
        self.url = f"git+{self.clone.as_uri()}"
        self.uv("venv", "--python", sys.executable, self.venv)
        shutil.copytree(self.clone / "docs" / "examples", self.work / "docs" / "examples")
        np.savetxt(self.work / "line.csv", np.c_[X, Y], delimiter=",", header="x,y", comments="")

    def run(self, *command, status=0, cwd=None):
        done = subprocess.run(
            command, cwd=cwd or self.work, env=self.variables, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def uv(self, *arguments, **keywords):
        return self.run(find_uv_bin(), *arguments, **keywords)

    def ppe(self, *arguments, **keywords):
        return self.run(self.scripts / "ppe", *arguments, **keywords)

    def wheel(self, source):
        """Built from the source distribution, which proves that one too."""
        out = self.work / "dist" / source.name
        self.uv("build", source, "--out-dir", out)
        return next(out.glob("*.whl"))

    def packages(self):
        return {row["name"] for row in json.loads(self.uv("pip", "list", "--format=json").stdout)}

    def states(self):
        rows = json.loads(self.ppe("list", "--json").stdout)
        return {(row["provider"], row["name"]): row["state"] for row in rows}

    def write_plugin(self, name, hook):
        package = self.work / name / name
        package.mkdir(parents=True)
        (package.parent / "pyproject.toml").write_text(PROJECT.format(name))
        (package / "__init__.py").write_text(hook)
        (package / "method.py").write_text(RESAMPLER)
        return package.parent


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("packaging"))
    environment.uv("pip", "install", environment.wheel(environment.clone))
    return environment


@pytest.fixture
def plain(shared):
    """The root distribution alone. Whatever a test adds is removed after it."""
    before = shared.packages()
    yield shared
    if added := shared.packages() - before:
        shared.uv("pip", "uninstall", *added)


def assert_fits_the_line(environment, *choice):
    """Within five Monte Carlo errors of the closed form, at the promised effective size."""
    found = json.loads(environment.ppe(*LINE, "--draws", "1000", *choice).stdout)
    mean, cov = np.polyfit(X, Y, 1, w=np.full(len(X), 2), cov="unscaled")
    for name, centre, std in zip("ab", mean, np.sqrt(np.diag(cov)), strict=True):
        assert found["mean"][name] == pytest.approx(centre, abs=5 * std / np.sqrt(500))
        assert found["std"][name] == pytest.approx(std, rel=5 / np.sqrt(2 * 500))
    return found


def assert_runs_the_example(environment):
    found = json.loads(environment.ppe(*EXAMPLE, "--json").stdout)
    assert found["options"]["estimator"] == "auto"
    # Bates and Watts (1988) give these least-squares estimates.
    assert found["best"]["Vm"] == pytest.approx(212.7, abs=0.05)
    assert found["best"]["K"] == pytest.approx(0.0641, abs=5e-5)


def test_the_wheel_runs_the_example(plain):
    assert_runs_the_example(plain)
    assert "Vm" in plain.ppe(*EXAMPLE, "--report", "fit.html", "--save", "fit.nc").stdout
    where = plain.run(plain.scripts / "python", "-c", "import ppe_auto; print(ppe_auto.__file__)")
    assert Path(where.stdout.strip()).is_relative_to(plain.venv)


def test_the_git_url_runs_the_example(plain):
    plain.uv("pip", "uninstall", "ppe-framework")
    plain.uv("pip", "install", plain.url)
    assert_runs_the_example(plain)


def test_no_distribution_asks_an_index_for_one_of_ours():
    for path in [ROOT / "pyproject.toml", *ROOT.glob("[dp]*/**/ppe-*/pyproject.toml")]:
        file = tomllib.loads(path.read_text(encoding="utf-8"))
        keys = ("dependencies", "optional-dependencies")
        wanted = [file.get("dependency-groups"), *map(file["project"].get, keys)]
        assert not re.search(r"\bppe[-_]", str(wanted)), path


def test_the_import_rules_cover_every_plugin():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    rules = project["tool"]["importlinter"]
    packages = {marker.parent.name for marker in ROOT.glob("plugins/*/ppe_*/__init__.py")}
    assert set(rules["root_packages"]) == packages | {"ppe_framework"}
    assert set(rules["contracts"][-1]["source_modules"]) == packages


def install_as_the_error_says(plain, name, distribution):
    choice = ["--estimator", name]
    if name in ("jax", "lmfit"):
        choice = ["--estimator", "linear", "--solver", name]
    message = plain.ppe(*LINE, *choice, status=2).stderr
    command = re.search(r"is not installed.*run: (pip install .*)", message)[1]
    plain.uv(*shlex.split(command), cwd=plain.clone)
    versions = assert_fits_the_line(plain, *choice)["versions"]
    assert (distribution in versions) == (name != "jax")  # which leaves one small fit to NumPy


def install_the_reader(plain, name, distribution):
    fit = ["fit", plain.clone / "docs/examples/petab/problem.yaml", "--estimator", "ml"]
    assert "whose plugin is installed" in plain.ppe(*fit, status=2).stderr
    plain.uv("pip", "install", f"./plugins/{distribution}", cwd=plain.clone)
    assert "k_off" in plain.ppe(*fit).stdout


def install_the_integrator(plain, name, distribution):
    fit = ["fit", "line.csv", "--estimator", "linear", "--json", "--model"]
    model = "dA/dt = a; A(0) = b; y = A"
    assert json.loads(plain.ppe(*fit, model).stdout)["options"]["integrator"] == "lsoda"
    message = plain.ppe(*fit, f"{model}; integrator = {name}", status=2).stderr
    plain.uv(*shlex.split(re.search(r"run: (pip install .*)", message)[1]), cwd=plain.clone)
    assert distribution in json.loads(plain.ppe(*fit, model).stdout)["versions"]


@pytest.mark.parametrize("distribution", PLUGINS)
def test_a_plugin_installs_from_its_path_its_wheel_and_git(plain, distribution):
    name = distribution.removeprefix("ppe-")
    ways = {"petab": install_the_reader, "numba": install_the_integrator}
    ways.get(name, install_as_the_error_says)(plain, name, distribution)

    def sources():
        package = next(plain.venv.glob(f"**/site-packages/ppe_{name}"))
        return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}

    working = sources()
    wheel = plain.wheel(plain.clone / "plugins" / distribution)
    for source in (wheel, f"{plain.url}#subdirectory=plugins/{distribution}"):
        plain.uv("pip", "uninstall", distribution)
        plain.uv("pip", "install", "--no-deps", source)
        assert plain.states()[distribution, name] == "ready"
        assert sources() == working


def test_an_estimator_from_outside_runs_by_name(plain):
    assert len(RESAMPLER.splitlines()) <= 30
    plain.uv("pip", "install", plain.write_plugin("outsider", HOOK.format("resampler", 1)))
    found = assert_fits_the_line(plain, "--estimator", "resampler")
    assert (found["method"], found["versions"]["outsider"]) == ("resampler", "1.0")
    plain.ppe("check", "resampler")


def test_the_scaffold_passes_its_own_tests_and_the_kit(plain):
    advice = plain.ppe("new-plugin", "my-walk", "--out", "my plugin").stdout
    install, check = (shlex.split(line) for line in advice.splitlines()[-2:])
    plain.uv(*install)
    assert "0 refused, none failed" in plain.ppe(*check[1:]).stdout
    plain.uv("pip", "install", "pytest")
    assert " passed" in plain.run(plain.scripts / "pytest", cwd=plain.work / "my plugin").stdout


def test_the_tutorial_plugin_is_checked_and_runs_in_a_study(plain):
    folder = plain.work / "docs" / "examples" / "ppe-dynesty"
    plain.uv("pip", "install", plain.wheel(folder))
    assert "0 refused, none failed" in plain.ppe("check", "dynesty", "--draws", "800").stdout
    plain.ppe("run", folder / "study.toml", "--out", "study")
    results = [ppe.load(path) for path in (plain.work / "study" / "compare").glob("*.nc")]
    assert sorted(result.method for result in results) == ["dynesty", "dynesty", "imh"]
    # By quadrature: with sigma integrated out, the density is RSS^(-m/2) sqrt(det J'J).
    conc, rate = np.loadtxt(folder.parent / "puromycin.csv", delimiter=",", skiprows=1).T
    vm, k = np.meshgrid(np.linspace(140, 300, 300), np.linspace(0.01, 0.2, 300))
    squares = ((vm[..., None] * conc / (k[..., None] + conc) - rate) ** 2).sum(axis=-1)
    shape = conc / (k[..., None] + conc)
    jacobian = np.stack([shape, -vm[..., None] * shape / (k[..., None] + conc)], axis=-1)
    density = squares ** (-len(rate) / 2) * np.sqrt(np.linalg.det(jacobian.mT @ jacobian))
    for name, grid in {"Vm": vm, "K": k}.items():
        mean = np.average(grid, weights=density)
        for result in results:
            error = result.std[name] / np.sqrt(len(result.samples) / 2)
            assert result.mean[name] == pytest.approx(mean, abs=5 * error)


def test_faulty_plugins_harm_only_themselves(plain):
    hooks = {
        "crashes": "raise RuntimeError('no licence server')",
        "dated": HOOK.format("dated", 0),
        "first": HOOK.format("twin", 1),
        "second": HOOK.format("twin", 1),
    }
    healthy = plain.states()
    plain.uv("pip", "install", *(plain.write_plugin(*pair) for pair in hooks.items()))
    assert plain.states() == healthy | {
        ("crashes", "crashes"): "unusable",
        ("dated", "dated"): "unusable",
        ("first", "twin"): "named twice",
        ("second", "twin"): "named twice",
    }
    assert_runs_the_example(plain)
    assert_fits_the_line(plain, "--estimator", "second:twin")
    for name, message in {
        "crashes": "from crashes.*failed to load.*no licence server",
        "dated": "from dated.*API version 0, and this is version 1",
        "twin": "offered twice. Choose '(first|second):twin' or '(first|second):twin'",
    }.items():
        error = plain.ppe(*LINE, "--estimator", name, status=2).stderr
        assert re.fullmatch(f"Error: .*{message}.*\n", error)
