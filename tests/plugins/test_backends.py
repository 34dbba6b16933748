"""What emcee, NumPyro and PyMC must all do."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import CorrelatedGaussian, Gaussian, Independent
from tests import cases
from tests.plugins import posteriordb

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

BACKENDS = ("emcee", "numpyro", "pymc")
SMOOTH = ("forbes I", "forbes II", "julia flat", "julia wide", "julia narrow", "bound", "counts")
every_backend = pytest.mark.parametrize("backend", BACKENDS)


@every_backend
@pytest.mark.parametrize("case", [*SMOOTH, "bounded bod"])
def test_known_posterior(backend, case):
    problem, expected = cases.POSTERIORS[case]
    draws = 800 if backend == "pymc" else 4000
    result = ppe.estimate(problem(), backend, draws=draws, seed=1)
    cases.assert_draws_match(result, expected)
    cases.assert_meets_the_rule(result)
    assert result.samples.shape == (draws, len(result.names))
    assert {value.shape for value in result.sampler_stats.values()} == {result.chains.shape[:2]}
    assert not np.any(result.sampler_stats.get("diverging"))


@every_backend
@pytest.mark.parametrize("name", ["eight_schools", "kidiq", "mesquite", "sblrc"])
def test_posteriordb(backend, name):
    result = ppe.estimate(posteriordb.PROBLEMS[name](), backend, seed=1)
    assert max(posteriordb.errors(name, result)) < 0.1


@every_backend
def test_an_adaptive_ode_solver(backend):
    result = ppe.estimate(cases.ode(), backend, draws=400, seed=1)
    expected = {"y0": (5, 0.0781, {}), "k": (0.3, 0.0058, {})}
    cases.assert_draws_match(result, expected)


@every_backend
def test_a_joint_problem_with_three_kinds_of_noise(backend):
    """Each is Gaussian and the model is linear, so the posterior is generalised least squares."""
    x = np.arange(4.0)
    cov = 0.04 * 0.5 ** np.abs(x - x[:, None])
    noises = Gaussian(0.3), CorrelatedGaussian(cov), Independent(st.skewnorm(0, 0, 0.2))
    problem = ppe.Problem.joint([ppe.Problem(cases.line, x, 1 + 2 * x, noise=n) for n in noises])
    design = np.vander(x, 2, increasing=True)
    weights = np.linalg.inv(cov) + np.eye(4) * (0.3**-2 + 0.2**-2)
    std = np.sqrt(np.diag(np.linalg.inv(design.T @ weights @ design)))
    result = ppe.estimate(problem, backend, draws=400, seed=1)
    cases.assert_draws_match(result, {"a": (1, std[0], {}), "b": (2, std[1], {})})


@every_backend
def test_errors_in_x(backend):
    x, y = np.array([1.0, 2, 3, 4]), np.array([2.1, 3.9, 6.2, 7.9])
    problem = ppe.Problem(lambda x, b: b * x, x, y, noise=Gaussian(0.1), x_noise=Gaussian(0.05))
    b = np.linspace(1.7, 2.3, 2001)
    density = np.exp(-((y - b[:, None] * x) ** 2).sum(axis=1) / (0.1**2 + (0.05 * b) ** 2) / 2)
    mean = np.average(b, weights=density)
    std = np.sqrt(np.average((b - mean) ** 2, weights=density))
    result = ppe.estimate(problem, backend, draws=400, seed=1)
    cases.assert_draws_match(result, {"b": (mean, std, {})})


@every_backend
def test_the_seed_alone_sets_the_draws(backend):
    def draws(seed, global_seed):
        np.random.seed(global_seed)  # noqa: NPY002
        random.seed(global_seed)
        before = repr(np.random.get_state()), random.getstate()  # noqa: NPY002
        result = ppe.estimate(cases.exact_line(), backend, draws=400, seed=seed)
        assert (repr(np.random.get_state()), random.getstate()) == before  # noqa: NPY002
        return result.samples

    first = draws(1, global_seed=1)
    assert (draws(1, global_seed=2) == first).all()
    assert (draws(2, global_seed=1) != first).any()


@every_backend
def test_a_spent_budget_raises_with_the_draws(backend):
    with pytest.raises(ppe.ConvergenceError, match="budget of 500 ") as caught:
        ppe.estimate(cases.exact_line(), backend, seed=1, max_evaluations=500)
    result = caught.value.result
    assert result.chains.size
    assert result.evaluations < 5000
    assert not result.checks["warmup"].passed


@every_backend
@pytest.mark.parametrize("error", [KeyboardInterrupt, LookupError])
def test_what_the_model_raises_while_sampling(backend, error, capfd):
    calls = iter(range(8000))

    def line(x, a, b):
        if next(calls, None) is None:
            raise error
        return float(np.real(a)) + b * x  # neither batched nor traced

    problem = ppe.Problem(line, cases.X, 1 + 2 * cases.X, noise=Gaussian(0.5))
    with pytest.raises(error) as caught:
        ppe.estimate(problem, backend, draws=100_000, warmup=20, seed=1)
    assert capfd.readouterr() == ("", "")
    if error is KeyboardInterrupt:
        assert "warmup" not in caught.value.result.checks
        cases.assert_draws_match(caught.value.result, {"b": (2, 0.05505, {})})


@every_backend
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chain": 4}, "Did you mean 'chains'"),
        ({"chains": 0}, "chains is 0"),
        ({"warmup": -1}, "warmup is -1"),
        ({"max_evaluations": 0}, "max_evaluations is 0"),
        ({"target_accept": 95}, "target_accept"),
    ],
)
def test_bad_options(backend, options, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.estimate(cases.exact_line(), backend, **options)


def test_all_in_one_script_without_a_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import json, sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
        "import ppe_framework as ppe\n"
        "from tests.cases import counts\n"
        "ppe.available()\n"
        "assert not {'jax', 'pymc', 'emcee'} & set(sys.modules)\n"
        "methods = 'numpyro', 'pymc', 'emcee'\n"
        "runs = [ppe.estimate(counts(), method, draws=1000, seed=1) for method in methods]\n"
        "assert sys.modules['jax'].numpy.ones(1).dtype == 'float32'\n"
        "print(json.dumps([run.chains[..., 0].tolist() for run in runs]))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    for chains in json.loads(done.stdout):
        cases.assert_mean(chains, 3.1)
