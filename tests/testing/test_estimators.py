"""The kit passes every estimator of ours, and fails wrong ones for the right reason."""

import importlib.util
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ppe_framework as ppe
from ppe_framework.base.registry import SEPARATE
from ppe_framework.plugin import Draws
from ppe_framework.testing import (
    ConformanceError,
    cases,
    check_estimator,
    parametrize_with_checks,
)
from ppe_framework.testing.runner import outcomes, rules_for

BUNDLED = [p.name for p in ppe.available("estimator") if p.provider == "ppe-framework"]
REFUSALS = {
    "quadratic": ["hard_edge"],
    "ml": ["hard_edge"],
    "lsq": ["counts"],
    "numpyro": ["hard_edge"],
    "pymc": ["hard_edge"],
}


@pytest.mark.parametrize("name", [*BUNDLED, *SEPARATE["estimator"]])
def test_our_estimators_pass(name):
    if name not in BUNDLED and not importlib.util.find_spec(f"ppe_{name}"):
        pytest.skip(f"ppe-{name} is not installed")
    report = check_estimator(name, **{} if name in BUNDLED else {"draws": 1000})
    assert [one.name for one in report if one.status == "refused"] == REFUSALS.get(name, [])


@parametrize_with_checks(["linear", ppe.estimator("forward", solver="scipy")], draws=800)
def test_as_pytest_cases(estimator, check):
    assert check(estimator).status == "passed"


@dataclass(frozen=True, kw_only=True)
class Importance:
    """Importance resampling in whitened coordinates. Each subclass spoils one thing."""

    def estimate(self, job):
        posterior = job.posterior()
        rng = self.generator(job)
        z = rng.standard_t(4, (100_000, posterior.dimension))
        values, log_volume = posterior.whitening.constrain(z)
        density = self.density(job, posterior, values) + self.jacobian(log_volume)
        weights = density - stats.t(4).logpdf(z).sum(axis=1)
        weights = np.nan_to_num(np.exp(weights - np.nanmax(weights)))
        samples = rng.choice(values, job.draws, p=weights / weights.sum())
        return self.finish(job.from_samples(samples, posterior.best))

    def generator(self, job):
        return job.rng

    def density(self, job, posterior, values):
        return posterior.log_density_at(values)

    def jacobian(self, log_volume):
        return log_volume

    def finish(self, result):
        return result


def deviations(job, values):
    return job.likelihood.data - values[:, :2] @ cases.DESIGN.T


class DropsThePrior(Importance):
    def density(self, job, posterior, values):
        return job.likelihood.log_density(values[:, :2], values[:, 2:])


class DisownsThePrior(DropsThePrior):
    def finish(self, result):
        return replace(result, uses_prior=False)


class TakesSigmaForAVariance(Importance):
    def density(self, job, posterior, values):
        return -0.5 * (deviations(job, values) ** 2 / job.likelihood.noises[0].sigma).sum(axis=1)


class IgnoresCorrelations(Importance):
    def density(self, job, posterior, values):
        sigma = job.problem.datasets[0].noise.sigma
        return -0.5 * ((deviations(job, values) / sigma) ** 2).sum(axis=1)


class LacksTheJacobian(Importance):
    def jacobian(self, log_volume):
        return 0


class Unseeded(Importance):
    def generator(self, job):
        return np.random.default_rng()


class FixedSeed(Importance):
    def generator(self, job):
        return np.random.default_rng(0)


class SeedsGlobally(Importance):
    def generator(self, job):
        np.random.seed(job.seed)  # noqa: NPY002
        return job.rng


class RefusesEverything(Importance):
    def estimate(self, job):
        raise ppe.UnsupportedError("Not this one. Use 'auto'.")


class RefusesWithoutARemedy(Importance):
    def estimate(self, job):
        raise ppe.UnsupportedError("Not this one.")


class AnswersAnything(Importance):
    def estimate(self, job):
        return job.from_samples(np.ones((job.draws, 2)), np.ones(2))


class DoublesTheData(Importance):
    def estimate(self, job):
        result = super().estimate(job)
        observations = job.problem.datasets[0].observations
        observations.values = 2 * observations.values
        return result


def altering(change):
    return type("Altering", (Importance,), {"finish": lambda _, one: replace(one, **change(one))})


def uncorrelated(result):
    return {"samples": np.random.default_rng(0).permuted(result.samples, axis=0)}


class StuckChains(Importance):
    def estimate(self, job):
        def stretches(posterior, job):
            yield Draws(np.repeat(posterior.initial_points(8, job.rng)[:, None], 600, axis=1))

        return job.sample(stretches)


@dataclass(frozen=True, kw_only=True)
class UncheckedOption(Importance):
    walkers: int = 4

    def estimate(self, job):
        np.empty(self.walkers)
        return super().estimate(job)


@dataclass(frozen=True, kw_only=True)
class ReservedOption(Importance):
    draws: int = 4


@dataclass
class Mutable:
    estimate = Importance.estimate


def run(check, estimator, **settings):
    return next(r for r in rules_for("estimator", **settings) if r.name == check)(estimator)


def test_the_base_of_the_wrong_estimators_is_right():
    assert {outcome.status for outcome in check_estimator(Importance())} == {"passed"}


@pytest.mark.parametrize(
    ("wrong", "check", "message"),
    [
        (DropsThePrior, "informative_prior", "posterior 95% interval of slope.*prior is dropped"),
        (DisownsThePrior, "informative_prior", "'inverse' claims the posterior"),
        (TakesSigmaForAVariance, "known_noise", "times as wide.*sigma taken for a variance"),
        (IgnoresCorrelations, "correlated_noise", "correlations are ignored"),
        (LacksTheJacobian, "bounded_parameter", "without its Jacobian"),
        (LacksTheJacobian, "estimated_noise", "Jacobian"),
        (Unseeded, "seeding", "same draws from the same seed"),
        (FixedSeed, "seeding", "a fixed seed"),
        (SeedsGlobally, "seeding", "global random state to be left untouched"),
        (DoublesTheData, "known_noise", "the data to be left untouched"),
        (RefusesEverything, "known_noise", "every method must treat"),
        (RefusesEverything, "informative_prior", "every method must treat"),
        (RefusesWithoutARemedy, "hard_edge", "name a method that can"),
        (AnswersAnything, "undetermined_parameters", "IdentifiabilityError.*got a result"),
        (StuckChains, "known_noise", "did not converge"),
        (UncheckedOption, "options", "InputError for walkers=-1"),
        (ReservedOption, "options", "no option called 'draws'"),
        (Mutable, "options", "frozen keyword-only"),
        (altering(uncorrelated), "known_noise", r"2\*slope \+ offset"),
        (altering(lambda r: {"samples": r.samples[1:]}), "shapes_and_names", "job.draws rows"),
        (altering(lambda r: {"names": r.names[::-1]}), "shapes_and_names", "a Result for"),
        (altering(lambda r: {"samples": r.samples - 0.1}), "bounded_parameter", "inside the bou"),
        (altering(lambda r: {"best": dict.fromkeys(r.names, 0)}), "known_noise", "optimum"),
        (altering(lambda r: {"meaning": "bayes"}), "known_noise", "a meaning among"),
        (altering(lambda r: 1 / 0), "known_noise", "ZeroDivisionError.*test_estimators.py"),
    ],
)
def test_a_wrong_estimator_fails(wrong, check, message):
    with pytest.raises(ConformanceError, match=message):
        run(check, wrong())


def test_dropping_the_prior_shows_only_where_there_is_one():
    found = {one.name: one.status for one in outcomes("estimator", DropsThePrior())}
    assert (found["known_noise"], found["informative_prior"]) == ("passed", "FAILED")
    with pytest.raises(ppe.Error, match=r"checks failed(.|\n)*FAILED +informative_prior"):
        check_estimator(DropsThePrior())


def test_a_closed_form_that_claims_the_prior_must_use_it():
    class Pretender(Importance):
        def estimate(self, job):
            return job.closed_form(job.fit(), meaning="both")

    with pytest.raises(ConformanceError, match="prior is dropped"):
        run("informative_prior", Pretender())


def test_a_method_may_insist_on_proper_priors():
    class Particular(Importance):
        def estimate(self, job):
            if job.problem.parameters.flat.any():
                raise ppe.UnsupportedError("Give every parameter a prior, or use 'imh'.")
            return super().estimate(job)

    report = {one.name: one.status for one in check_estimator(Particular())}
    assert (report["informative_prior"], report["counts"]) == ("passed", "refused")


@settings(max_examples=15)
@given(seed=st.integers(0, 2**31), case=st.sampled_from(cases.CASES))
def test_no_seed_raises_a_false_alarm(seed, case):
    assert run(case.__name__, "imh", seed=seed, draws=800).status == "passed"


def test_more_draws_make_a_sharper_test():
    def widened(result):
        centre = result.samples.mean(axis=0)
        return {"samples": centre + 1.05 * (result.samples - centre)}

    run("known_noise", altering(widened)(), draws=1000)
    with pytest.raises(ConformanceError, match=r"1\.0[456] times as wide"):
        run("known_noise", altering(widened)(), draws=30_000)


@pytest.mark.parametrize(
    ("estimator", "keywords", "message"),
    [
        (Importance, {}, r"Importance\(\)"),
        ("lineer", {}, "Did you mean"),
        ("imh", {"draws": 10}, "800"),
    ],
)
def test_a_bad_call_is_no_verdict(estimator, keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        check_estimator(estimator, **keywords)


def test_the_kit_needs_no_pytest():
    script = (
        "import sys; sys.modules['pytest'] = None\n"
        "from ppe_framework.testing import check_estimator\n"
        "print(check_estimator('linear'))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "passed   informative_prior" in done.stdout, done.stderr
