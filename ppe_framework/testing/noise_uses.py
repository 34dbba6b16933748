"""The checks on all that is done with a noise model, in a fit of y = gain*x to its own draws."""

import importlib.util
import itertools
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.options import given_options
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.models.formulas import formula
from ppe_framework.noise.base import NoiseModel
from ppe_framework.noise.binding import bind, renewed
from ppe_framework.noise.parameter import distribution
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.studies.schema import TomlValue
from ppe_framework.studies.statement import read_problem
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks
from ppe_framework.testing.subject import Reference, Subject, uses

FEWEST_VALUES, MOST_VALUES = 8, 400  # fewer don't determine a noise, and more make the fits slow
REPEATS = 20  # fits that find only gross faults in coverage, in about a second
SLIP = 0.05  # in a tail's probability of 0.1
BELIED = "an optional member, such as `variance`, `whiten` or `for_new`, that belies the density."


def checks(observations: Observations, samplers: Iterable[str] | None) -> Checks:
    fits = (ml, linear, forward, profile, joint, other_units, coverage)
    after = (predict, invert, plots, arviz, study_file)
    return uses(partial(_subject, observations), samplers, fits + after)


def _subject(observations: Observations, model: NoiseModel) -> Subject:
    y = observations.values
    if observations.shape != y.shape or not FEWEST_VALUES <= len(y) <= MOST_VALUES:
        raise UnsupportedError(f"Fits need y to be {FEWEST_VALUES} to {MOST_VALUES} real numbers.")
    x = bind(model, observations).observed(y) * np.linspace(1, 0.8, len(y))
    problem = _problem(x, y, model)
    problem = problem.simulate(_truth(problem), np.random.default_rng(1))
    dataset = problem.datasets[0]
    model = dataset.noise.source  # censoring follows the data
    return Subject(_problem(x, dataset.observations.values, model), x[None], noise=model)


def _problem(x: Array, y: Array, model: NoiseModel, unit: float = 1) -> Problem:
    prior, start = {"gain": distribution("norm", unit, unit)}, {"gain": unit}
    return Problem(formula("gain*x"), x, unit * y, noise=model, prior=prior, start=start)


def _truth(problem: Problem) -> dict[str, float]:
    parameters = problem.parameters
    own = np.where(parameters.start, parameters.start, np.minimum(0.3, parameters.upper / 2))
    return dict(zip(problem.names, [*own, *[0.2] * len(problem.levels)], strict=True))


def ml(subject: Subject) -> None:
    result = subject.fit("ml")
    highest = subject.reference.highest(_best(result))
    _close("the greatest log likelihood", result.log_likelihood, highest, 0.01)
    _close("that at `best`", subject.reference.log_likelihood(_best(result)[None]), highest, 0.01)


def linear(subject: Subject) -> None:
    """At its own weights, no step is left to take, and the uncertainty is that of those weights."""
    result, x, y = subject.fit("linear"), subject.design, subject.dataset.observations.values
    (noise, scale), fitted = subject.dataset.noise_at(result.best), result.best["gain"] * x
    pulls, rows = noise.residuals(fitted, y), noise.weigh(fitted, x)
    std = 1 / np.linalg.norm(rows / scale)
    if noise.least_squares:
        pulls, rows = noise.pull(fitted, y, x[None])
    steps = [(pulls * rows / scale**2).sum()]
    # The weights are those of the likeliest scales, before the lost degree of freedom widens them.
    if powers := {one.name: 0.5 / one.exponent for one in noise.parameters if one.exponent}:
        shrunk = noise.at({k: noise.current[k] * (1 - 1 / len(y)) ** v for k, v in powers.items()})
        steps.append((shrunk.residuals(fitted, y) * shrunk.weigh(fitted, x) / scale**2).sum())
    _close("the step that is left", std * min(steps, key=abs), 0, 0.01)
    _close("the uncertainty", result.std["gain"], std, 0.15 * std)


def forward(subject: Subject) -> str | None:
    refits, first = subject.fit("forward"), subject.fit("linear")
    if "bounds" in first.checks and not first.checks["bounds"].passed:
        return "The noise's estimate is on a bound, so that `linear` is nothing to compare with."
    std, (low, high) = first.std["gain"], refits.interval(0.68)["gain"]
    _close("the refits' median", refits.median["gain"], first.best["gain"], 0.5 * std)
    _close("their width", (high - low) / 2, std, 0.4 * std)
    return None


def profile(subject: Subject) -> None:
    result, reference = subject.fit("ml"), subject.reference
    highest = reference.highest(_best(result))
    for j, name in enumerate(subject.problem.parameters.names):
        found = result.profile(name, 0.8)
        for end in (found.low, found.high):
            start = np.where(np.arange(len(result.names)) == j, end, _best(result))
            if reference.support[0, j] + 1e-6 * abs(found.best) < end < reference.support[1, j]:
                fall = 2 * (highest - reference.highest(start, j))
                _close(f"the deviance at {name} = {end:g}", fall, found.threshold, 0.05)


def joint(subject: Subject) -> None:
    """The same data twice give the same estimate, and twice the information."""
    once = subject.fit("ml")
    twice = estimate_quietly(Problem.joint([subject.problem] * 2), "ml", draws=10, seed=1)
    std = once.std["gain"]
    _close("the count of noise parameters", len(twice.names) - 1, 2 * (len(once.names) - 1), 0)
    _close("the estimate", twice.best["gain"], once.best["gain"], 0.02 * std)
    _close("its uncertainty", twice.std["gain"] * 2**0.5, std, 0.05 * std)


def other_units(subject: Subject) -> str | None:
    """`ml` must do as well as its earlier answer, converted. If no better, it must be the same."""
    noise, y = subject.dataset.noise, subject.dataset.observations.values
    if noise.discrete or not (noise.parameters or noise.levels):
        return "It has counts, or no parameter that could follow the units of y."
    first = subject.fit("ml")
    for unit in (1e3, 1e-3):
        problem = _problem(subject.design[0], y, noise.source, unit)
        found = estimate_quietly(problem, "ml", draws=100, seed=1)
        factors = list(itertools.product([unit], *[(1, unit)] * (len(first.names) - 1)))
        reference = Reference(problem, subject.design, found.samples)
        converted = reference.log_likelihood(_best(first) * factors).max()
        _close("the log likelihood", min(found.log_likelihood, converted), converted, 0.02)
        before = subject.reference.log_terms(_best(first)[None])
        shifts = np.abs(reference.log_terms(_best(found)[None]) - before)
        # A density follows the unit, and a censored value's probability does not.
        if np.minimum(shifts, np.abs(shifts - abs(np.log(unit)))).max() > 0.05:
            return "It has known values in the units of y."
        for member in ("best", "std"):
            now, then = (getattr(one, member)["gain"] for one in (found, first))
            _close(f"`{member}` in other units", now / unit, then, 0.03 * first.std["gain"])
        failed = [[k for k, v in one.checks.items() if not v.passed] for one in (found, first)]
        expect.that(failed[0] == failed[1], f"Expected the same failed checks: {failed}.", BELIED)
    return None


def coverage(subject: Subject) -> None:
    from ppe_framework.studies import coverage

    problem, method = subject.problem, "auto"
    with suppress(UnsupportedError):
        method = subject.fit("ml").method
    study = coverage(problem, [method], truth=_truth(problem), repeats=REPEATS, draws=200, seed=1)
    answered = 1 - study.failures["count"].sum() / REPEATS
    _close(f"the coverage of {method}", answered * study.table["coverage"][0], 0.95, 0.25)


def predict(subject: Subject) -> str | None:
    """At the data's x, and at some of them as new x."""
    result, x = subject.fit("auto"), subject.design[0]
    if (drawn := _readings(subject, x)) is None:
        return "It has no noise for a new reading."
    if (noise := subject.dataset.noise).for_data(subject.dataset.observations) is noise:
        drawn = subject.reference.replicas()  # no limit cuts them off, so they test `for_new` too
    found = [result.predict(level=0.8, noise=True)]
    with suppress(InputError):  # each value may have its own
        found.append(result.predict(x[:3], level=0.8, noise=True))
    for one in found:
        for end, chance in ((one.low, 0.1), (one.high, 0.9)):
            _require_quantile("a new reading", drawn[:, : len(end)], end, chance)
    return None


def invert(subject: Subject) -> str | None:
    """At the ends of the interval for x, the reading lies in a tail of its noise."""
    result, x = subject.fit("auto"), subject.design[0]
    try:
        y = result.predict(np.median(x), noise=True).median
        found = result.invert(y := round(y) if subject.dataset.noise.discrete else y, level=0.8)
    except InputError as refusal:
        return str(refusal)
    for end, chance in ((found.low, 0.9), (found.high, 0.1)):
        drawn: Any = _readings(subject, np.array([end]))
        _require_quantile("the reading at an end of x", drawn, np.array([y]), chance)
    return None


def plots(subject: Subject) -> None:
    result, y = subject.fit("auto"), subject.dataset.observations.values
    noise, scale = subject.dataset.noise_at(result.best)
    fit, residuals = (axes.lines[0].get_ydata() for axes in result.plot(["gain"]).axes[:2])
    _close("the plotted data", fit, noise.observed(y), 0)
    whitened = -noise.residuals(result.best["gain"] * subject.design[0], y) / scale
    _close("the plotted residuals", residuals, whitened, 0.1 * (1 + np.abs(whitened)))


def arviz(subject: Subject) -> str | None:
    if not importlib.util.find_spec("arviz"):
        return "ArviZ is not installed."
    result, reference = subject.fit("auto"), subject.reference
    tree, points = result.to_arviz(posterior_predictive=True), result.all_draws[:5]
    y, noise = subject.dataset.observations.values, subject.dataset.noise
    terms = reference.log_terms(points)[:, 3]
    if noise.correlated and noise.log_widths(y[None]) is not None:
        # Given the other values its log density is a parabola, which three points fix.
        steps = np.outer([-1, 0, 1], np.arange(len(y)) == 3) * np.ptp(y)
        low, middle, high = (reference.log_terms(points, y + one).sum(axis=1) for one in steps)
        bend, slope = 2 * middle - low - high, (high - low) / 2
        terms = np.log(bend / np.ptp(y) ** 2 / (2 * np.pi)) / 2 - slope**2 / bend / 2
    _close("the log likelihood of y[3]", tree.log_likelihood["y"].values[0, :5, 3], terms, 1e-5)
    replicas = tree.posterior_predictive["y"].values.reshape(-1, len(y))
    _require_quantile("a replica", reference.replicas(), np.quantile(replicas, 0.9, axis=0), 0.9)
    return None


def study_file(subject: Subject) -> str | None:
    """Its text is also what `ppe fit --noise` takes."""
    columns = {"x": subject.design[0], "y": subject.dataset.observations.values}
    try:
        text = _as_text(subject.dataset.noise.source, columns)
    except TypeError:
        return "It is no registered dataclass of numbers, text and columns."
    with tempfile.TemporaryDirectory() as folder:
        table, header = np.column_stack([*columns.values()]), ",".join(columns)
        np.savetxt(Path(folder) / "data.csv", table, delimiter=",", header=header, comments="")
        lines = f'model = "gain*x"\nnoise = "{text}"\nestimators = ["auto"]\ndata.file = "data.csv"'
        (path := Path(folder) / "study.toml").write_text(lines, encoding="utf-8")
        root = TomlValue.read(path)
        problem, _ = read_problem(root, root)
    points, first = subject.reference.draws, subject.reference
    again = Reference(problem, subject.design, points).log_likelihood(points[:20])
    _close(f"the log likelihood of {text}", again, first.log_likelihood(points[:20]), 1e-6)
    return None


def _as_text(model: Any, columns: dict[str, Array]) -> str:
    if (name := registry.name_of(model)) not in [one.name for one in registry.available("noise")]:
        raise TypeError(name)
    options = []
    for key, value in given_options(model).items():
        if isinstance(value, NoiseModel):
            options.append(f"{key}={_as_text(value, columns)}")
        elif np.ndim(value) == 1 and np.asarray(value).dtype.kind in "biuf":
            columns[column := f"{key}_{len(columns)}"] = value
            options.append(f"{key}={column}")
        elif value is None or np.isscalar(value):
            options.append(f"{key}={np.asarray(value).item()!r}")
        else:
            raise TypeError(key)
    return f"{name}({', '.join(options)})"


def _readings(subject: Subject, x: Array) -> Array | None:
    """Draws at `x` with the noise of the data's first values, for each draw of the posterior."""
    draws, new = subject.reference.draws, Observations(np.ones(len(x)))
    new.x, (noise, scale) = x, subject.reference.noise_at(draws)
    if not (fresh := renewed(subject.dataset.noise, new, np.arange(len(x)))):
        return None
    fresh = fresh.at({one.name: noise.current[one.name] for one in noise.parameters})
    scale = scale[:, : len(x)] if np.ndim(scale) else scale
    return fresh.sample(draws[:, :1] * x, scale, np.random.default_rng(1))


def _require_quantile(what: str, drawn: Array, ends: Array, chance: float) -> None:
    """`ends` may lie on a count, which has a probability of its own, or between two."""
    is_count = (drawn == drawn.round()).all()
    low, high = (np.floor(ends), np.ceil(ends)) if is_count else (ends, ends)
    least, most = (drawn < low).mean(axis=0), (drawn <= high).mean(axis=0)
    _close(f"the probability below {what}", np.clip(chance, least, most), chance, SLIP)


def _best(result: Result) -> Array:
    return np.array([result.best[name] for name in result.names])


def _close(what: str, found: Any, expected: Any, allowed: Any) -> None:
    found, expected = np.broadcast_arrays(found, expected)
    worst = np.argmax(np.nan_to_num(np.abs(found - expected) - allowed, nan=np.inf))
    expect.that(
        (np.abs(found - expected) <= allowed).all(),
        f"Expected {what} to be {expected.flat[worst]:.6g}, but got {found.flat[worst]:.6g}.",
        BELIED,
    )
