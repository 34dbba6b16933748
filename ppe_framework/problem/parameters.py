"""The free parameters, from the user's start, bounds, fixed values and prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, Message, Remedy, describe, listed
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import is_series, numeric, require
from ppe_framework.data.layout import Layout
from ppe_framework.data.pairing import as_series
from ppe_framework.models.protocol import Model
from ppe_framework.models.ties import read_ties, with_limits
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.priors.density import PriorDensity
from ppe_framework.priors.terms import PriorTerm, dimension, is_joint
from ppe_framework.problem.tied_starts import solved

MAX_PARAMETERS = 2000  # a dense covariance costs their cube, and more are likely a slip
UNBOUNDED = (-np.inf, np.inf)
ARRAYS = ("start", "given", "lower", "upper", "bounds")  # with an entry for each parameter


@dataclass(frozen=True)
class Parameters:
    """The n free parameters: the model's, then the noise's, but not its levels.

    Arrays are `(n,)`. `lower` and `upper` are the support: the bounds, within the prior's own.
    `bounds`, `(2, n)`, holds the user's and the model's alone. `given` says which starts are the
    user's, and `suggested` names those that are the model's defaults or guesses. `bare_noise` names
    those of the noise's that have no prefix.
    """

    names: tuple[str, ...]
    start: Array
    given: Array
    lower: Array
    upper: Array
    bounds: Array
    priors: tuple[PriorTerm, ...]
    suggested: frozenset[str] = field(default=frozenset(), kw_only=True)
    bare_noise: tuple[str, ...] = field(default=(), kw_only=True)
    default_prior: str = "jeffreys"

    def __post_init__(self) -> None:
        if self.default_prior not in ("jeffreys", "flat"):
            raise InputError(
                f"default_prior is {self.default_prior!r}, but must be 'jeffreys' or 'flat'."
            )

    def indices(self, names: Sequence[str]) -> Array:
        return np.array([self._positions[name] for name in names], dtype=int)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def flat(self) -> Array:
        """Which parameters have no proper prior."""
        proper = {name for term in self.priors if term.is_proper for name in term.names}
        return np.array([name not in proper for name in self.names], dtype=bool)

    @cached_property
    def is_meant(self) -> Array:
        """Which starts say where the user expects the optimum."""
        return self.given | np.array([name in self.suggested for name in self.names], bool)

    @cached_property
    def has_start(self) -> bool:
        return bool(self.given.any() or self.is_meant[: self.model_size].all())

    @cached_property
    def of_noise(self) -> Array:
        """Which parameters are the noise's."""
        return np.array([n.startswith(PREFIX) or n in self.bare_noise for n in self.names], bool)

    @cached_property
    def model_size(self) -> int:
        """How many are the model's."""
        return len(self.names) - int(self.of_noise.sum())

    def of_model(self) -> "Parameters":
        size = self.model_size
        priors = tuple(term for term in self.priors if set(term.names) <= set(self.names[:size]))
        arrays = {name: getattr(self, name)[..., :size] for name in ARRAYS}
        return replace(self, names=self.names[:size], priors=priors, **arrays)

    def followed_by(self, other: "Parameters") -> "Parameters":
        arrays: dict[str, Any] = {
            name: np.hstack([getattr(self, name), getattr(other, name)]) for name in ARRAYS
        }
        names, priors = self.names + other.names, self.priors + other.priors
        return replace(self, names=names, priors=priors, bare_noise=other.bare_noise, **arrays)

    def density(self) -> PriorDensity:
        terms = [(term, self.indices(term.names)) for term in self.priors]
        return PriorDensity(terms, self.lower, self.upper)

    def describe(self, point: Array, digits: int = 10) -> str:
        return describe(self.names, point, digits)


def start_by_name(model: Model, start: Any, fixed: Any, tied: Any = ()) -> Mapping[str, Any]:
    """`start` as a mapping. A sequence for a model's only argument makes that a vector."""
    if start is None or isinstance(start, Mapping):
        return start or {}
    start = as_series(start)
    if is_series(start) and all(isinstance(key, str) for key in start.index):
        return start.to_dict()
    names = list(model.parameters)
    values = list(start) if np.iterable(start) else [start]
    if len(names) == 1 and np.iterable(start):
        return {names[0]: start}
    if getattr(model, "starred", None) == names[-1] and len(values) >= len(names):
        values[len(names) - 1 :] = [values[len(names) - 1 :]]
    free = [name for name in names if name not in fixed and name not in tied]
    for candidates in (names, free):
        if len(values) == len(candidates):
            return dict(zip(candidates, values, strict=True))
    raise InputError(
        f"start has {len(values)} values, but the model has {len(names)} parameters: "
        f"{listed(names)}."
    )


def make_layout(
    model: Model, start: Mapping[str, Any], prior: Any, fixed: Any, tied: Any
) -> Layout:
    """An argument takes its shape from its start, fixed value, default or multivariate prior."""
    if not isinstance(fixed, Mapping):
        raise InputError("fixed must be a dict from parameters' names to their values.")
    if not isinstance(tied, Mapping):
        raise InputError('tied must be a dict of formulas, such as {"b": "2*a"}.')
    priors = prior if isinstance(prior, Mapping) else {}
    if len(model.parameters) == 1 and is_joint(prior):
        priors = dict.fromkeys(model.parameters, prior)
    shapes, declared = {}, getattr(model, "shapes", {})
    for name, default in model.parameters.items():
        value = start.get(name, fixed.get(name, default))
        length = sum(str(key).startswith(f"{name}[") for key in {*start, *fixed, *tied})
        if name in declared:
            shapes[name] = declared[name]
        elif value is not None:
            shapes[name] = numeric(value, f"The value of {name}").shape
        elif is_joint(priors.get(name)):
            shapes[name] = (dimension(priors[name]),)
        else:
            shapes[name] = (length,) if length else ()
    if (count := sum(math.prod(shape) for shape in shapes.values())) > MAX_PARAMETERS:
        raise InputError(f"The model has {count} parameters, and the limit is {MAX_PARAMETERS}.")
    for name in tied.keys() & fixed.keys():
        raise InputError(f"{name} is both tied and fixed. Leave it out of one of them.")
    ties = tied and read_ties(tied, Layout(shapes, dict.fromkeys(fixed, 0.0)))
    layout = Layout(shapes, tied=ties)
    if fixed:
        held = numbers_by_element(layout, fixed, "fixed")
        layout = Layout(shapes, {name: held[name] for name in held if name not in ties}, ties)
    if spare := getattr(model, "spare_scales", None):
        stated = layout.elements if prior and not priors else layout.by_element(priors, "prior")
        held = {n: v for n, v in spare(layout, {*layout.fixed, *stated}).items() if n not in ties}
        layout = Layout(shapes, layout.fixed | held, ties)
    if not layout.names:
        raise InputError("The model has no free parameter. It needs one: f(x, a, b, ...).")
    return layout


def make_parameters(
    model: Model,
    layout: Layout,
    start: Mapping[str, Any],
    bounds: Any,
    priors: Sequence[PriorTerm],
) -> tuple[Layout, Parameters]:
    limits = _limits(layout, getattr(model, "bounds", {}))
    for name, stated in _limits(layout, bounds).items():
        limits[name] = _overridden(limits.get(name, UNBOUNDED), stated)
    layout, limits = with_limits(layout, limits) if layout.tied else (layout, limits)
    for name, value in layout.fixed.items():
        if name in limits and not limits[name][0] <= value <= limits[name][1]:
            raise InputError(f"{name} is fixed at {value:g}, outside its bounds {limits[name]}.")
    defaults = {name: value for name, value in model.parameters.items() if value is not None}
    defaults = {n: v for n, v in defaults.items() if np.shape(v) in ((), layout.shapes[n])}
    guesses = numbers_by_element(layout, defaults, "The default")
    telling = {name: value for name, value in guesses.items() if value not in (0, 1)}
    for term in priors:
        guesses |= dict(zip(term.names, term.centre, strict=True))
    given = numbers_by_element(layout, start, "start")
    made = assemble(layout.names, given, guesses, limits, priors)
    used = zip(made.names, made.start, strict=True)
    suggested = frozenset(name for name, at in used if telling.get(name) == at)
    if hints := {name: at for name, at in (telling | given).items() if name in layout.tied}:
        # A start for a tied parameter is one for the names that its tie adds.
        ends = np.where(made.given, made.start, [made.lower, made.upper])
        point = solved(layout, hints, made.start, ends)[0]
        suggested |= {
            n for n, is_new in zip(made.names, point != made.start, strict=True) if is_new
        }
        made = replace(made, start=point)
    return layout, replace(made, suggested=suggested)


def _limits(layout: Layout, bounds: Any) -> dict[str, tuple[float, float]]:
    return {
        name: bounds_pair(value, index, layout.shape_of(name), name)
        for name, (value, index) in layout.by_element(bounds, "bounds").items()
    }


def _overridden(natural: tuple[float, float], stated: tuple[float, float]) -> tuple[float, float]:
    """One open side keeps the model's natural bound, if that leaves any room."""
    low, high = (own if math.isinf(end) else end for own, end in zip(natural, stated, strict=True))
    return (low, high) if low < high and stated != UNBOUNDED else stated


def assemble(
    names: Sequence[str],
    given: Mapping[str, float],
    guesses: Mapping[str, float],
    limits: Mapping[str, tuple[float, float]],
    priors: Sequence[PriorTerm],
) -> Parameters:
    """Intersect the bounds with the priors' support, and put a start inside."""
    bounds = np.array([limits.get(name, UNBOUNDED) for name in names]).T
    lower, upper = bounds.copy()
    for term in priors:
        at = [names.index(name) for name in term.names]
        lower[at], upper[at] = np.maximum(lower[at], term.low), np.minimum(upper[at], term.high)
    start = np.empty(len(names))
    for i, (name, low, high) in enumerate(zip(names, lower, upper, strict=True)):
        if not low < high:
            raise InputError(f"The bounds and the prior of {name} have no value in common.")
        if name in given and not low <= given[name] <= high:
            raise InputError(
                f"The start of {name} is {given[name]:g}, but its bounds and prior allow only "
                f"[{low:g}, {high:g}]. Start inside them."
            )
        start[i] = given.get(name, _inside(guesses.get(name, 1.0), low, high))
    is_given = np.array([name in given for name in names])
    for array in (start, is_given, lower, upper, bounds):
        array.flags.writeable = False
    return Parameters(tuple(names), start, is_given, lower, upper, bounds, tuple(priors))


def _inside(guess: float, low: float, high: float) -> float:
    if low < guess < high:
        return guess
    if np.isfinite(low) and np.isfinite(high):
        return (low + high) / 2
    return low + max(1, abs(low) / 2) if np.isfinite(low) else high - max(1, abs(high) / 2)


def numbers_by_element(layout: Layout, given: Any, what: str) -> dict[str, float]:
    values = {}
    for name, (value, index) in layout.by_element(given, what).items():
        if isinstance(value, float) and math.isfinite(value):
            values[name] = value
            continue
        values[name] = number(value, f"{what} of {name}", index, layout.shape_of(name))
    return values


def number(
    value: Any, label: str, index: tuple[int, ...] = (), shape: tuple[int, ...] = ()
) -> float:
    found = np.asarray(_element(value, index, shape, label))
    require(np.isfinite(found), found, label, "it must be finite.")
    return float(found)


def _element(value: Any, index: tuple[int, ...], shape: tuple[int, ...], label: str) -> float:
    array = numeric(value, label)
    if array.dtype.kind == "c":
        raise InputError(f"{label} is complex. Write a complex parameter as two: a + 1j*b.")
    if array.size == 1:
        return float(array.item())
    if not index or array.shape != shape:
        raise InputError(f"{label} has shape {array.shape}, but needs {shape if index else ()}.")
    return float(array[index])


def bounds_pair(
    value: Any, index: tuple[int, ...], shape: tuple[int, ...], name: str
) -> tuple[float, float]:
    label = f"bounds of {name}"
    if not np.iterable(value) or len(list(value)) != 2:
        raise InputError(f"{label} are {value!r}, but must be (low, high), with None if open.")
    low, high = (
        _element(_opened(end, open_end), index, shape, label)
        for end, open_end in zip(value, UNBOUNDED, strict=True)
    )
    if not low < high:
        fault = f"{label} are ({low:g}, {high:g}), but low must be below high. To hold a parameter"
        raise InputError(Message(fault, ", use ", Remedy("fixed=", "--fix"), "."))
    return low, high


def _opened(end: Any, open_end: float) -> Any:
    if isinstance(end, list | tuple):
        return [_opened(item, open_end) for item in end]
    return open_end if end is None else end


def with_plateaus_in(
    allowed: tuple[float, float], model: Model, layout: Layout, parameters: Parameters
) -> Parameters:
    """Bound each parameter by the model's `plateaus`, which are linear in it.

    They are means too, so a noise that limits its mean limits them. Where several add up to one,
    each is kept to what the bounds of the others leave possible.
    """
    plateaus = getattr(model, "plateaus", None)
    if plateaus is None or np.isinf(allowed).all():
        return parameters
    names, steps = parameters.names, np.eye(len(parameters.names))
    base = np.array(plateaus(layout.unpack(np.ones(len(names)))), float)
    slopes = np.array([plateaus(layout.unpack(1 + step)) for step in steps], float) - base
    if not np.allclose(plateaus(layout.unpack(np.full(len(names), 3.0))), base + 2 * slopes.sum(0)):
        return parameters  # a tie has made them nonlinear
    bounds = parameters.bounds.copy()
    for row in np.argsort(np.count_nonzero(slopes, axis=0), kind="stable"):
        slope = slopes[:, row].round(12)
        for i in (used := np.flatnonzero(slope)):
            others = used[used != i]
            least, most = np.sort(bounds[:, others] * slope[others], axis=0).sum(axis=1)
            room = np.subtract(allowed, [most, least]) - (base[row] - slope.sum())
            low, high = np.sort(room / slope[i]).round(12) + 0.0
            bounds[:, i] = max(bounds[0, i], low), min(bounds[1, i], high)
            if max(low, parameters.lower[i]) >= min(high, parameters.upper[i]):
                raise InputError(
                    f"With this noise {names[i]} must lie between {low:g} and {high:g}, which its "
                    "bounds or prior rule out."
                )
    starts = dict(zip(names, parameters.start, strict=True))
    is_kept = parameters.given & (bounds[0] <= parameters.start) & (parameters.start <= bounds[1])
    given = {name: starts[name] for name, kept in zip(names, is_kept, strict=True) if kept}
    limits = dict(zip(names, bounds.T, strict=True))
    made = assemble(names, given, starts, limits, parameters.priors)
    unmoved = {name for name, at in zip(names, made.start, strict=True) if at == starts[name]}
    return replace(made, suggested=parameters.suggested & unmoved)
