"""A solver or a search that the user gives really runs, and the result says how it did."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy.optimize import curve_fit

import ppe_framework as ppe
from ppe_framework import testing
from ppe_framework.plugin import Solutions
from tests.cli.conftest import ppe as command  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
X, START = np.linspace(0, 4, 30), {"a": 3.0, "k": 0.6}
EVOLUTION = "differential_evolution"


def decay(x, a, k):
    return a * np.exp(-k * x)


def noisy(*shape, sigma=0.05):
    return decay(X, 5, 1) + sigma * np.random.default_rng(1).standard_normal((*shape, len(X)))


@dataclass(frozen=True, kw_only=True)
class Counting:
    calls: list = field(default_factory=list)

    def solve(self, task, starts):
        self.calls.append(len(starts))
        return ppe.create("solver", "scipy").solve(task, starts)

    def search(self, task):
        self.calls.append(task.names)
        task.descend(task.sample(3))


class Idle:
    def solve(self, task, starts):
        return Solutions(starts, task.costs(starts, np.arange(len(starts))), starts[:, 0] < np.inf)

    def search(self, task):
        pass


def single(**keywords):
    return ppe.Problem(decay, X, noisy(), start=START, **keywords)


def grouped(count, **keywords):
    labels = np.arange(count).repeat(len(X))
    y = noisy(count).ravel()
    return ppe.Problem(decay, np.tile(X, count), y, by=labels, start=START, **keywords)


def joint(count):
    return ppe.Problem.joint([ppe.Problem(decay, X, y, start=START) for y in noisy(count)])


PROBLEMS = {
    "single": single,
    "outliers": lambda: single(noise=ppe.noise.StudentT(4)),
    "counts": lambda: ppe.Problem(decay, X, np.round(abs(noisy())), noise="poisson", start=START),
    "ode": lambda: ppe.Problem(ppe.ode({"A": "-k*A"}, {"A": "a"}), X, noisy(), start=START),
    "few groups": lambda: grouped(3, local=["k"]),
    "linear groups": lambda: grouped(20, local=["a"]),
    "many groups": lambda: grouped(20, local=["k"]),
    "joint": lambda: joint(2),
    "long joint": lambda: joint(21),
}


@pytest.mark.parametrize("kind", ["solver", "search"])
@pytest.mark.parametrize("method", ["auto", "linear", "ml", "quadratic", "lsq", "imh", "smc"])
def test_every_method_calls_it(method, kind):
    result = ppe.estimate(single(), method, draws=200, seed=1, **{kind: (given := Counting())})
    assert given.calls
    assert result.options[kind]["name"] == "Counting"
    assert kind == "search" or result.checks["solver"].passed


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_kind_of_problem_calls_both_and_an_idle_solver_is_found_out(name):
    problem, solver, search = PROBLEMS[name](), Counting(), Counting()
    plain = ppe.estimate(problem, "ml")
    for result in (
        solved := ppe.estimate(problem, "ml", solver=solver),
        ppe.estimate(problem, "ml", search=search),
        idle := ppe.estimate(problem, "ml", solver=Idle()),
    ):
        assert result.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert solver.calls and search.calls and "solver" not in plain.checks
    assert solved.checks["solver"].passed and not idle.checks["solver"].passed


@pytest.mark.parametrize("shift", [0.05, 0.5, 3])
def test_the_check_says_how_far_the_core_moved_the_point(shift):
    best, cov = curve_fit(decay, X, noisy(), [5, 1])

    class Off:
        def solve(self, task, starts):
            return Idle().solve(task, best + shift * np.sqrt(cov.diagonal())[None])

    check = ppe.estimate(single(), seed=1, solver=Off()).checks["solver"]
    assert check.value == pytest.approx(shift, rel=0.02)
    assert check.passed == (shift < 0.1)
    assert check.passed or f"{check.value:.3g} standard unc" in check.message


def test_refits_find_out_an_idle_solver_that_starts_at_the_optimum():
    problem = ppe.Problem(decay, X, noisy(), start=curve_fit(decay, X, noisy(), [5, 1])[0])
    assert not ppe.estimate(problem, "forward", draws=50, solver=Idle()).checks["solver"].passed


def test_an_exact_fit_passes():
    problem = ppe.Problem(lambda x, a, k, c: decay(x, a, k) + c, X, noisy(sigma=0))
    assert ppe.estimate(problem, "linear", solver="scipy").checks["solver"].passed


@pytest.mark.parametrize("noise", [None, "poisson"])
@pytest.mark.parametrize("start", [START, None])
def test_a_batch_hands_every_set_to_the_solver(noise, start):
    y = np.random.default_rng(2).poisson(decay(X, 500, 1) + 0, (12, len(X)))
    own = Counting(), Idle(), "batched", None
    solved, idle, batched, plain = (
        ppe.estimate_many(decay, X, y, "ml", noise=noise, start=start, solver=one) for one in own
    )
    assert own[0].calls[0] == len(y)
    for fits in (solved, idle, batched):
        assert (abs(fits.best["k"] - plain.best["k"]) < 0.01 * plain.std["k"]).all()
    doubted = [fits.table["doubts"].str.contains("solver") for fits in (solved, batched, idle)]
    assert not (doubted[0].any() or doubted[1].any())
    assert doubted[2].mean() > 0.7  # a start from a pilot is that set's optimum already
    assert (batched.options["solver"], plain.options["solver"]) == ("batched", "numpy")


def test_batches_and_choose_call_the_search_and_the_solver():
    ppe.estimate_many(decay, X, noisy(3), "linear", search=(search := Counting()))
    assert search.calls == [["k"]] * 3
    rivals = {"decay": single(), "line": ppe.Problem(lambda x, a, b: a + b * x, X, noisy())}
    results = ppe.choose(rivals, solver=Counting(), search=EVOLUTION, seed=1).results.values()
    assert all(one.checks["solver"].passed for one in results)
    assert {one.options["search"] for one in results} == {EVOLUTION}


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(ppe.UnsupportedError, match="Leave out solver="):
        ppe.estimate(grouped(5, random=["a"]), "ml", solver="scipy")
    with pytest.raises(ppe.UnsupportedError, match="Leave out search="):
        ppe.estimate(single(), "linear", search=EVOLUTION, starts=1)
    with pytest.raises(ppe.InputError, match=f"Did you mean '{EVOLUTION}'"):
        ppe.estimator("auto", search="differential_evolutoin")


def test_a_fall_back_to_numpy_is_recorded():
    pytest.importorskip("ppe_jax.solver")
    result = ppe.estimate(single(), "linear", solver="jax")
    assert result.options["solver"] == "numpy" and "jax" not in result.versions
    assert "fell back" in result.checks["solver"].message
    untraced = ppe.pointwise(lambda x, a, k: float(a) * np.exp(-k * x))
    fits = ppe.estimate_many(untraced, X, noisy(3), "linear", start=START, solver="jax")
    assert fits.options["solver"] == "numpy"


@pytest.mark.parametrize("bounds", [{"w": (0.1, 20)}, None])
@pytest.mark.parametrize("truth", [3.3, 7.3, 15.1])
def test_evolution_finds_a_frequency(bounds, truth):
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(0, 10, 80))
    y = 2 * np.sin(truth * x + 1) + 0.2 * rng.standard_normal(len(x))
    wave = ppe.formula("a*sin(w*x) + b*cos(w*x)")
    problem = ppe.Problem(wave, x, y, start={"a": 1, "b": 1, "w": 1}, bounds=bounds)
    found, local = (ppe.estimate(problem, "linear", search=one) for one in (EVOLUTION, Idle()))
    assert abs(found.best["w"]) == pytest.approx(truth, abs=0.02)
    assert abs(abs(local.best["w"]) - truth) > 0.5


def test_a_saved_result_keeps_them_and_can_draw_again(tmp_path):
    problem = ppe.Problem(ppe.formula("a*exp(-k*x)"), X, noisy(), start=START)
    ppe.estimate(problem, "imh", solver=Idle(), search=EVOLUTION, seed=1).save(tmp_path / "r.nc")
    loaded = ppe.load(tmp_path / "r.nc")
    assert loaded.options["search"] == EVOLUTION and not loaded.checks["solver"].passed
    assert len(loaded.redraw(replace(loaded), 500, 500)) == 500


def test_the_command_line_takes_both(request, tmp_path):
    np.savetxt(tmp_path / "d.csv", np.c_[X, noisy()], delimiter=",", header="x,y", comments="")
    words = f"fit d.csv --model a*exp(-k*x) --solver batched --search {EVOLUTION} --save r.nc"
    done = request.getfixturevalue("command")(*words.split(), "--option", "search.population=9")
    assert done.status == 0, done.err
    options = ppe.load(tmp_path / "r.nc").options
    assert options["search"] == {"name": EVOLUTION, "population": 9}
    assert options["solver"] == "batched"


def test_the_kit_passes_our_searches_and_fails_idle_plugins():
    testing.check_search("multistart")
    testing.check_search(EVOLUTION)
    with pytest.raises(testing.ConformanceError, match="distant_optimum"):
        testing.check_search(Idle())
    with pytest.raises(testing.ConformanceError, match="straight_line"):
        testing.check_solver(Idle())
