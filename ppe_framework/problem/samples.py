"""Values from one distribution, which may be censored or truncated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.distributions import is_discrete
from ppe_framework.data.observations import Observations
from ppe_framework.data.pairing import require_one_order
from ppe_framework.data.units import unit_of
from ppe_framework.noise.binding import bind
from ppe_framework.problem.captions import checked_texts
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.families import ENDLESS, Family, ends_of
from ppe_framework.problem.log_likelihoods import LogTerms


class SampleNoise(LogTerms):
    def __init__(self, observations: Observations, discrete: bool) -> None:
        low, high, *_ = ends_of(observations.x)
        self.data = observations.values
        self.discrete, self.censoring = discrete, np.where(np.isinf(low), -1, low < high)

    def redrawn(self, dataset: Dataset, truth: Mapping[str, Any], rng: Any) -> Dataset:
        """`dataset` with new values."""
        if self.censoring.any():
            raise UnsupportedError("A censored sample does not say how new values are censored.")
        model: Any = dataset.model
        found = model.at(dataset.layout.unpack(dataset.points(truth)))
        *_, least, most = ends_of(dataset.x)
        levels = rng.uniform(found.cdf(least - self.discrete), found.cdf(most))
        values = (found.ppf if hasattr(found, "ppf") else found.icdf)(levels)
        observations = dataset.observations.with_values(values)
        observations.x = x = _as_x(np.array([values, values, least, most]))
        noise = bind(self.source, observations)
        return replace(dataset, x=x, observations=observations, noise=noise)

    def describe(self) -> str:
        count = np.count_nonzero(self.censoring)
        return "a sample from the distribution" + f", with {count:,} values censored" * bool(count)


@dataclass(frozen=True)
class Sample:
    discrete: bool

    def bind(self, observations: Observations) -> SampleNoise:
        return SampleNoise(observations, self.discrete)

    def as_model(self, function: Any, observations: Observations) -> Family:
        return Family(function)


def sample_problem(
    make: Callable[..., Any], model: Any, values: Any, upper: Any, within: Any, **keywords: Any
) -> Any:
    """What `make`, which is `Problem`, gives."""
    family, model, ends = model, Family(model), checked_ends(values, upper, within)
    if model.name == "vonmises":
        raise UnsupportedError(
            "The density of vonmises repeats at every turn. Use Problem.from_log_likelihood, with "
            "stats.vonmises.logpdf(values, kappa, loc), and bounds of one turn on loc."
        )
    if hasattr(family, "freeze"):
        keywords["fixed"] = {**_usually_fixed(model, ends, keywords), **keywords.get("fixed", {})}
    x, keywords = _as_x(ends), with_captions(values, keywords)
    if unit := keywords.get("units", {}).get("x"):
        keywords["units"] = {**keywords["units"], "ends": unit}
    problem = make(model, x, x["x"], noise=Sample(False), **keywords)
    dataset, start = problem.datasets[0], problem.parameters.start
    for name, step in zip(problem.names, np.diag(1e-7 * (np.abs(start) + 1)), strict=True):
        if all(np.isnan(dataset.predict(start + one)).all() for one in (step, -step)):
            raise InputError(f"{name} can only be a whole number, so it must be fixed.")
    if is_discrete(model.at(dataset.layout.unpack(start))):
        return make(model, x, x["x"], noise=Sample(True), **keywords)
    if not np.ptp(ends[:2]) and problem.parameters.flat.sum() > 1:
        raise InputError(
            "The values are all the same, so they tell no width. Fix a parameter, or give each "
            "value the range that rounds to it, with upper."
        )
    return problem


def with_captions(values: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """`keywords`, with the name and the unit of a column of values as those of x."""
    keywords = keywords | {
        key: checked_texts(keywords[key], key) for key in ("titles", "units") if key in keywords
    }
    own = {"titles": getattr(values, "name", None), "units": unit_of(values)}
    texts = {key: text for key, text in own.items() if text and isinstance(text, str)}
    return keywords | {key: {"x": text, **keywords.get(key, {})} for key, text in texts.items()}


def checked_ends(values: Any, upper: Any, within: Any) -> Array:
    """`(4, m)`: the ends between which each value lies, and those of `within`."""
    within = (None, None) if within is None else within
    if not np.iterable(within) or len(list(within)) != 2:
        raise InputError(f"within is {within!r:.80}, but must be (low, high), with None if open.")
    given = dict(
        zip(("values", "upper", "within[0]", "within[1]"), (values, upper, *within), strict=True)
    )
    require_one_order(list(given.items()))
    low, defaults = numeric(values, "values"), (values, values, -np.inf, np.inf)
    if low.ndim != 1 or low.dtype.kind == "c":
        raise InputError(f"values must be a list of real numbers, but has shape {low.shape}.")
    ends, is_masked = np.empty((4, len(low))), np.ma.getmaskarray(values)
    for row, (name, one), default in zip(ends, given.items(), defaults, strict=True):
        array = numeric(default if one is None else one, name)
        if array.shape not in ((), low.shape):
            raise InputError(f"{name} has shape {array.shape}, but values has {low.shape}.")
        row[:] = array
        require(~np.isnan(row) | is_masked, row, name, "it must be a number, or inf for no limit.")
    low, high, least, most = ends

    def need(valid: Array, array: Array, name: str, remedy: str) -> None:
        require(valid | is_masked, array, name, remedy)

    if (least >= most).any():
        raise InputError(f"within is {within!r:.80}, but its low end must be below its high one.")
    need(high >= low, high, "upper", "it can't be below its entry in values.")
    need(np.isfinite(low) | np.isfinite(high), low, "values", "it or its upper must be finite.")
    is_inside = (low <= most) & (high >= least)
    need(is_inside, low, "values", "that is outside within. Leave it out, or widen within.")
    return ends[:, ~is_masked]


def _as_x(ends: Array) -> dict[str, Array]:
    low, high, least, most = ends
    inside = [np.maximum(low, least), np.minimum(high, most), least, most]
    return {"x": np.where(np.isinf(low), high, low), "ends": np.clip(inside, -ENDLESS, ENDLESS).T}


@np.errstate(all="ignore")
def _usually_fixed(model: Family, ends: Array, keywords: Mapping[str, Any]) -> dict[str, float]:
    """`loc` of a positive or discrete family, and `scale` too of one for shares, such as beta."""
    family, (low, high, *_) = model.function, ends
    settings = (keywords.get(key) for key in ("start", "bounds", "prior", "tied"))
    stated = {name for one in settings if isinstance(one, Mapping) for name in one}
    if not isinstance(start := keywords.get("start", {}), Mapping):
        stated |= {*model.parameters} if np.size(start) == len(model.parameters) else set()
    usual = {"loc": 0.0} if family.a >= 0 or is_discrete(family) else {}
    is_share = family.shapes and (family.a, family.b) == (0, 1) and (low <= 1).all()
    if "scale" in model.parameters and is_share:
        usual["scale"] = 1.0
    usual = {name: value for name, value in usual.items() if name not in stated}
    if usual.get("loc") == 0 == keywords.get("fixed", {}).get("loc", 0) and family.a >= 0:
        # At 0, a density such as Weibull's is 0 or endless, as its shape has it.
        at_zero = model.predict(0, {n: np.array([0.7, 1.7]) for n in model.bounds})
        has_zero = family.a == 0 and (is_discrete(family) or np.isfinite(np.log(at_zero)).all())
        remedy = f"{model} with loc = 0 has no such value. Censor it, or give loc a start."
        require((high > 0) | ((high == 0) & has_zero), high, "values", remedy)
    if is_discrete(family):
        require(low == np.floor(low), low, "values", f"{model} needs whole numbers.")
        require(high == np.floor(high), high, "upper", f"{model} needs whole numbers.")
    return usual
