"""The parameter values from which data are simulated: given, or drawn from the prior."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, unknown_key
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, place
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.noise.base import LEVEL
from ppe_framework.priors.terms import is_joint
from ppe_framework.problem.grouping import Grouping
from ppe_framework.problem.statement import Problem

CANDIDATES = (16, 1000, 100_000)  # draws of a prior, until one falls inside the bounds
LOCAL_CANDIDATES = 50  # the same for each group: more allow tighter bounds, and cost memory
PROBES = 16  # draws at which Jeffreys' prior is compared: each costs a Jacobian, and few may miss
FLAT = 0.02  # in the log density; ranks would need tens of thousands of repeats to show it


def checked_truth(problem: Problem, truth: Any) -> dict[str, float] | None:
    """A value for each of `problem.names`. With None, make sure that the prior can give them."""
    if truth is None:
        _require_proper(problem)
        draw_truth(problem, np.random.default_rng(0))
        return None
    if not isinstance(truth, Mapping):
        raise InputError("truth must be a dict from parameters' names to their values.")
    truth, own = _split_truth(problem.grouping, truth) if problem.grouping else (truth, {})
    values: dict[str, float] = {}
    for key, value in truth.items():
        array = numeric(value, f"truth[{key!r}]")
        values |= {place(key, index): float(array[index]) for index in np.ndindex(array.shape)}
    if LEVEL in values and LEVEL not in problem.names and problem.levels:
        values = dict.fromkeys((v.name for v in problem.levels), values.pop(LEVEL)) | values
    fixed = {name: value for d in problem.datasets for name, value in d.layout.fixed.items()}
    for name, value in values.items():
        if name not in problem.names and fixed.get(name) != value:
            raise unknown_key("truth", name, problem.names, "not a free parameter")
    for name, low, high in zip(problem.names, *problem.support, strict=True):
        if name not in values:
            raise InputError(f"truth has no value for {name!r}, which the simulation needs.")
        if not (low <= values[name] <= high and np.isfinite(values[name])):
            raise InputError(f"truth[{name!r}] is {values[name]:g}, outside [{low:g}, {high:g}].")
    try:
        simulated = problem.simulate(values | own, np.random.default_rng(0))
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"No data can be simulated at truth: {error}") from error
    if not all(np.isfinite(dataset.observations.values).all() for dataset in simulated.datasets):
        raise InputError("The model is not finite at truth. Choose other values.")
    return {name: values[name] for name in problem.names} | own


def draw_truth(problem: Problem, rng: np.random.Generator) -> dict[str, Any]:
    """One draw from the prior within the bounds. A flat prior between bounds is uniform."""
    parameters = problem.parameters
    lower, upper = problem.support
    point = np.empty(len(lower))
    flat = np.flatnonzero(parameters.flat)
    point[flat] = rng.uniform(lower[flat], upper[flat])

    def draw_inside(at: Any, sample: Callable[..., Array]) -> None:
        for count in CANDIDATES:
            draws = sample(count, rng).reshape(count, -1)
            inside = ((draws >= lower[at]) & (draws <= upper[at])).all(axis=1)
            if inside.any():
                point[at] = draws[inside.argmax()]
                return
        name = problem.names[at[0]]
        raise InputError(f"The prior of {name} lies almost wholly outside its bounds. Give truth.")

    for term in parameters.priors:
        at = parameters.indices(term.names)
        if term.is_proper:
            draw_inside(at, term.sample)
        else:  # a scale's 1/x
            point[at] = np.exp(rng.uniform(np.log(lower[at]), np.log(upper[at])))
    for i, level in enumerate(problem.levels, len(parameters.names)):
        if level.prior:
            draw_inside([i], lambda count, rng, prior=level.prior: prior.sample((count,), rng))
        else:
            point[i] = np.exp(rng.uniform(np.log(level.lower), np.log(level.upper)))
    own = _draw_local(problem.grouping, rng) if problem.grouping else {}
    return dict(zip(problem.names, point.tolist(), strict=True)) | own


def is_drawn_as_fitted(problem: Problem) -> bool:
    """Whether the prior of the fits is flat where `draw_truth` draws evenly, as ranks need."""
    parameters = problem.parameters
    covered = parameters.flat & ~parameters.of_noise
    if parameters.default_prior == "flat" or not covered.any():
        return True
    if problem.grouping:
        return False
    rng = np.random.default_rng(0)
    points = np.array([[*draw_truth(problem, rng).values()] for _ in range(PROBES)])
    with np.errstate(all="ignore"):
        rows = Likelihood(problem).information(points[:, : len(covered)])[:, covered]
        log_jeffreys = np.linalg.slogdet(rows @ rows.mT)[1] / 2
        return bool(np.ptp(log_jeffreys) < FLAT)


def _require_proper(problem: Problem) -> None:
    parameters = problem.parameters
    endless = parameters.flat & np.isinf(parameters.upper - parameters.lower)
    for at in (parameters.indices(term.names) for term in parameters.priors if not term.is_proper):
        endless[at] |= parameters.lower[at] <= 0
    names = np.array(parameters.names)[endless].tolist()
    names += [v.name for v in problem.levels if not (v.prior or 0 < v.lower < v.upper < np.inf)]
    if names:
        raise InputError(
            f"Without truth, it is drawn from the prior, but {', '.join(names)} can't be: give "
            "each a proper prior or bounds on both sides, or give truth."
        )
    for term in parameters.priors:
        if is_joint(term.source) and len(term.names) < len(term.constants):
            raise InputError(
                "A joint prior with a fixed parameter can't be drawn from. Give a prior over "
                f"{', '.join(term.names)} alone, or give truth."
            )


def _split_truth(
    grouping: Grouping, truth: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, float]]:
    """The shared parameters' entries, and one for each local value.

    A local parameter has one value for all the groups, a sequence, or a mapping from labels.
    """
    rest, own, labels = dict(truth), {}, grouping.labels.labels
    for i, name in enumerate(grouping.local):
        given = rest.pop(name, np.nan)
        if isinstance(given, Mapping):
            given = [given.get(label, given.get(str(label), np.nan)) for label in labels]
        if (values := numeric(given, f"truth[{name!r}]")).shape not in ((), labels.shape):
            raise InputError(f"truth[{name!r}] needs one value, or one for each of the groups.")
        values = grouping.local_values(rest | {name: values}, name)
        for code, (value, low, high) in enumerate(
            zip(values, *grouping.limits[..., i], strict=True)
        ):
            rest.pop(key := grouping.name_of(name, code), None)
            if not (low <= value <= high and np.isfinite(value)):
                raise InputError(f"truth needs a value for {key!r}, within its bounds.")
            own[key] = float(value)
    return {k: v for k, v in rest.items() if k not in grouping.held}, own


def _draw_local(grouping: Grouping, rng: np.random.Generator) -> dict[str, Array]:
    """Each group's local values, from their priors."""
    values: dict[str, Array] = {}
    for term in grouping.parameters.priors:
        low, high = grouping.limits[..., [grouping.local.index(name) for name in term.names]]
        draws = term.sample(LOCAL_CANDIDATES * len(grouping), rng).reshape(
            LOCAL_CANDIDATES, *low.shape
        )
        inside = (((draws >= low) & (draws <= high)) | (low == high)).all(axis=2)
        if inside.any(axis=0).all():
            chosen = draws[inside.argmax(axis=0), np.arange(len(grouping))]
            values |= dict(zip(term.names, chosen.T, strict=True))
    for name in (name for name in grouping.local if name not in values):
        raise InputError(
            f"Without truth, it is drawn from the prior, but {name} can't be: give it a proper "
            "prior that lies within its bounds, or give truth."
        )
    return values
