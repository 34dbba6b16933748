"""A noise's own parameters, which follow the model's in the problem's one vector."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import is_dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ppe_framework.base.errors import KNOWN_SIGMA, InputError, Message, unknown_key
from ppe_framework.noise.base import LEVEL, Noise
from ppe_framework.noise.binding import held
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.noise.parameter import PREFIX, Parameter
from ppe_framework.noise.wrapping import Scaled
from ppe_framework.priors.terms import IndependentTerm, PriorTerm, ScaleTerm, outlines
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import UNBOUNDED, Parameters, assemble, bounds_pair, number


def split(given: Any) -> tuple[Any, dict[str, Any]]:
    """The user's `prior`, `start`, `bounds` or `fixed`: the model's part, and the noise's."""
    if not isinstance(given, Mapping):
        return given, {}
    own = {key: value for key, value in given.items() if str(key).startswith(PREFIX)}
    return {key: value for key, value in given.items() if key not in own}, own


def move_bare(noise: Noise, of_model: Collection[str], *pairs: tuple[Any, dict[str, Any]]) -> None:
    """Finish each `split` in place, for the noise's own parameters that have no prefix."""
    bare = {one.name for one in noise.parameters if not one.prefix} - {*of_model}
    for given, own in pairs:
        if isinstance(given, dict):
            own |= {name: given.pop(name) for name in bare & {*given}}


def with_fixed_level(model: Any, fixed: dict[str, Any]) -> Any:
    """A fixed level is a known `sigma`. Takes it out of `fixed`."""
    model = Gaussian() if model is None and LEVEL in fixed else model
    is_open = is_dataclass(model) and getattr(model, "sigma", 0) is None
    if LEVEL in fixed and is_open and getattr(model, "groups", None) is None:
        return replace(model, sigma=fixed.pop(LEVEL))
    return model


def with_fixed(noise: Noise, fixed: Mapping[str, Any]) -> Noise:
    if not fixed:
        return noise
    if any(key in (LEVEL, *noise.levels) for key in fixed) and noise.levels:
        raise InputError(Message(f"To fix {LEVEL}, give it to the noise model: ", KNOWN_SIGMA, "."))
    require_known(noise, {"fixed": fixed})
    values = {}
    for one in noise.parameters:
        if (value := _given(fixed, one)) is not None:
            values[one.name] = value = number(value, f"The fixed value of {one.full_name}")
            if not (
                one.low < value < one.high or (value == 0 and (one.knee or noise.parameters[1:]))
            ):
                raise InputError(
                    f"{one.full_name} is fixed at {value:g}, but must lie between {one.low:g} "
                    f"and {one.high:g}."
                )
    return held(noise, values)


def names_of(noise: Noise) -> list[str]:
    return [*(one.full_name for one in noise.parameters), *noise.levels]


def require_known(noise: Noise, keywords: Mapping[str, Mapping[str, Any]]) -> None:
    names = names_of(noise)
    choices = [*(name.partition("[")[0] for name in names), *names]
    for what, given in keywords.items():
        for key in (key for key in given if key not in choices):
            raise unknown_key(what, key, choices)


def with_noise_parameters(
    dataset: Dataset,
    parameters: Parameters,
    terms: Sequence[PriorTerm],
    prior: Any,
    start: Any,
    bounds: Any,
) -> tuple[Dataset, Parameters]:
    """Add the noise's, with its share of `prior`, `start` and `bounds`.

    `parameters` holds only the outline of any of the `terms` that is joint with the noise's. A
    level that such a term ties can't be integrated out, and becomes a parameter.
    """
    ties = [term for term in terms if any(name.startswith(PREFIX) for name in term.names)]
    tied = {name for term in ties for name in term.names}
    if tied & set(names_of(dataset.noise)) != {name for name in tied if name.startswith(PREFIX)}:
        raise InputError("The data are too few for a noise level in each column. Give noise=.")
    if tied & set(dataset.noise.levels):
        if dataset.x_noise:
            raise InputError(f"With x_noise, {LEVEL} can't share a prior. Give it its own.")
        dataset = replace(dataset, noise=Scaled(dataset.noise, dataset.observations), unnamed=())
    dataset = replace(dataset, noise_names=tuple(one.full_name for one in dataset.noise.parameters))
    declared = [one for one in dataset.noise.parameters if one.full_name not in parameters.names]
    if not declared:
        return dataset, parameters
    own = noise_parameters(declared, prior, start, bounds, ties)
    priors = [term for term in parameters.priors + own.priors if not tied & set(term.names)]
    return dataset, replace(parameters.followed_by(own), priors=(*priors, *ties))


def noise_parameters(
    declared: Sequence[Parameter],
    prior: Mapping[str, Any],
    start: Mapping[str, Any],
    bounds: Mapping[str, Any],
    ties: Sequence[PriorTerm] = (),
) -> Parameters:
    given, guesses, limits = {}, {}, {}
    priors = outlines(ties, [one.full_name for one in declared])
    tied = {name for term in priors for name in term.names}
    for one in declared:
        name, stated = one.full_name, _given(prior, one)
        ends = _given(bounds, one)
        low, high = UNBOUNDED if ends is None else bounds_pair(ends, (), (), name)
        limits[name] = max(low, one.low, one.bounds[0]), min(high, one.high, one.bounds[1])
        guesses[name] = one.start
        if (value := _given(start, one)) is not None:
            given[name] = number(value, f"start of {name}")
        if name in tied:
            if stated is not None:
                raise InputError(f"prior gives {name} more than one distribution. Give only one.")
        elif stated is not None:
            priors.append(IndependentTerm(stated, [name], {}, f"prior[{name!r}]"))
        elif one.prior is not None:
            priors.append(_default_term(one.prior, name))
        elif (one.low, one.high) == (0, np.inf):
            priors.append(ScaleTerm(name, one.start, one.knee))
    bare = tuple(one.name for one in declared if not one.prefix)
    return replace(assemble(list(limits), given, guesses, limits, priors), bare_noise=bare)


@lru_cache(maxsize=32)
def _default_term(source: Any, name: str) -> PriorTerm:
    term = IndependentTerm(source, [name], {}, f"The default prior of {name}")
    term.is_default = True
    return term


def _given(values: Mapping[str, Any], parameter: Parameter) -> Any:
    """What is given for `noise.sigma` serves each `noise.sigma[label]`."""
    name = parameter.full_name
    return values.get(name, values.get(name.partition("[")[0]))
