"""Merge the parameters of several problems by name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, unknown_key
from ppe_framework.noise.base import LEVEL
from ppe_framework.priors.terms import PriorTerm
from ppe_framework.problem.captions import require_one_unit
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.levels import Level, can_be_fitted_exactly, renamed
from ppe_framework.problem.noise_parameters import names_of
from ppe_framework.problem.parameters import Parameters, assemble
from ppe_framework.problem.scaling import OUTPUT, scaling_of
from ppe_framework.problem.unit_system import POWERS

PROBABILITIES = np.array([0.01, 0.3, 0.5, 0.7, 0.99])  # at which two priors are compared
BY_NAME = ("start", "bounds", "fixed", "tied", "prior")


def separate_noise(
    parts: Sequence[tuple[Sequence[Dataset], Parameters]],
) -> tuple[tuple[Dataset, ...], list[Parameters]]:
    """Number the noise parameters by data set, where several have one name and no group's label."""
    every = [dataset for datasets, _ in parts for dataset in datasets]
    counts = Counter(
        name
        for one in every
        for name in (*(p.full_name for p in one.noise.parameters if p.prefix), *one.noise.levels)
    )
    joined: list[Dataset] = []
    stated = []
    for datasets, parameters in parts:
        new: dict[str, str] = {}
        for dataset in datasets:
            bare = [
                (p.full_name, "[" in p.name and p.term is None) for p in dataset.noise.parameters
            ]
            names = tuple(
                n + f"[{len(joined)}]" * (counts[n] > 1 and not label) for n, label in bare
            )
            new.update(zip(dataset.noise_names, names, strict=True))
            joined.append(replace(dataset, noise_names=names))
        priors = tuple(map(copy, parameters.priors))
        for term in priors:
            term.names = tuple(new.get(name, name) for name in term.names)
        names = tuple(new.get(name, name) for name in parameters.names)
        stated.append(replace(parameters, names=names, priors=priors))
    return tuple(joined), stated


def _require_alike_data(
    names: Sequence[str], parts: Sequence[Parameters], datasets: Sequence[Dataset]
) -> None:
    """A shared parameter with no stated unit still takes one from x or y, which must not differ."""
    units = [
        {key: one.unit for key, one in dataset.captions.x.items()}
        | {OUTPUT: dataset.captions.of_output().unit}
        for dataset in datasets
    ]
    keys = {key for own in units for key in own}
    keys = {key for key in keys if len({own.get(key, "") for own in units} - {""}) > 1}
    unstated = [n for n in names if keys and not any(one.captions.unit(n) for one in datasets)]
    starts = {name: at for part in parts for name, at in zip(part.names, part.start, strict=True)}
    seen: dict[tuple[str, str, float], str] = {}
    for dataset, own in zip(datasets, units, strict=True) if unstated else ():
        start = dataset.layout.unpack(np.array([starts[name] for name in dataset.layout.names]))
        scaling = scaling_of(dataset.model, dataset.x, (), start, {})
        for key, name in product(keys if scaling.points else (), unstated):
            if not (own.get(key) and scaling.reads(key) and scaling.reads(name)):
                continue
            held = {other: 0.0 for other in own if scaling.reads(other)} | {key: 1.0}
            power = next((p for p in (0, *POWERS) if scaling.allows(held | {name: p}, True)), 0)
            if power and (first := seen.setdefault((key, name, power), own[key])) != own[key]:
                raise InputError(
                    f"The problems share {name}, whose unit follows {key.strip()}'s, which is "
                    f"{first} in one and {own[key]} in another. Put their data in the same units. "
                    f"If {name} is the same number in both, state its unit in units=."
                )


def share_parameters(parts: Sequence[Parameters], datasets: Sequence[Dataset]) -> Parameters:
    """Bounds intersect, the first start that was given wins, and a shared prior counts once."""
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    of_model = {name for part in parts for name in part.names[: part.model_size]}
    names.sort(key=lambda name: name not in of_model)
    require_one_unit(names, [dataset.captions for dataset in datasets])
    _require_alike_data(names, parts, datasets)
    shapes: dict[str, tuple[int, ...]] = {}
    for layout in (dataset.layout for dataset in datasets):
        for name in layout.fixed.keys() & set(names):
            raise InputError(f"{name} is fixed in one problem and free in another. Rename one.")
        for name in layout.tied.keys() & set(names):
            raise InputError(
                f"{name} is tied in one problem and free in another. Tie it in both, or rename one."
            )
        for name, shape in (layout.shapes | dict.fromkeys(layout.added, ())).items():
            if shapes.setdefault(name, shape) != shape:
                raise InputError(f"{name} has shape {shapes[name]} in one problem, and {shape}.")
    given: dict[str, float] = {}
    guesses: dict[str, float] = {}
    limits: dict[str, tuple[float, float]] = {}
    priors: list[PriorTerm] = []
    for part in parts:
        for i, name in enumerate(part.names):
            (given if part.given[i] else guesses).setdefault(name, part.start[i])
            low, high = limits.get(name, (-np.inf, np.inf))
            limits[name] = max(low, part.bounds[0, i]), min(high, part.bounds[1, i])
        for term in part.priors:
            earlier = [other for other in priors if set(other.names) & set(term.names)]
            if not earlier:
                priors.append(term)
            elif earlier[0].is_default:
                priors[priors.index(earlier[0])] = term
            elif not (term.is_default or _same(earlier[0], term)):
                raise InputError(_two_priors(term.names[0]))
    suggested = frozenset().union(*(part.suggested for part in parts))
    if len({part.default_prior for part in parts}) > 1:
        raise InputError("The problems differ in default_prior. Give all of them the same.")
    shared = assemble(names, given, guesses, limits, priors)
    bare = tuple(name for part in parts for name in part.bare_noise if name not in of_model)
    shared = replace(shared, suggested=suggested, bare_noise=bare)
    return replace(shared, default_prior=parts[0].default_prior)


def share_levels(
    datasets: Sequence[Dataset], levels: Sequence[Mapping[str, Level]], parameters: Parameters
) -> tuple[tuple[Dataset, ...], tuple[Level, ...]]:
    """Levels that the user named are shared by name, and each of the others stands alone.

    `levels` has for each data set those of the problem that it came from.
    """
    free = [dataset for dataset in datasets if dataset.unnamed]
    pooled = len(free) > 1 and any(
        can_be_fitted_exactly(one, parameters.start[parameters.indices(one.layout.names)])
        for one in free
    )
    named = {name for one in datasets if not one.unnamed for name in one.noise.levels}
    has_other_scales = any(name.startswith(LEVEL) for name in parameters.names)
    shared: dict[str, Level] = {}
    joined = []
    for i, (dataset, own) in enumerate(zip(datasets, levels, strict=True)):
        names = list(dataset.noise.levels)
        if dataset.unnamed and (len(free) > 1 or has_other_scales):
            labels = dataset.unnamed if len(names) > 1 else [""]
            names = [f"{LEVEL}[{i}{', ' * bool(label)}{label}]" for label in labels]
            names = [name.replace("[", "[set ", name in named) for name in names]
            names = [LEVEL] * len(names) if pooled else names
        for name, level in zip(names, map(own.__getitem__, dataset.noise.levels), strict=True):
            shared[name] = _merged(name, shared.get(name, level), level)
        joined.append(renamed(dataset, names) if dataset.unnamed else dataset)
    return tuple(joined), tuple(shared.values())


def divided(
    keywords: Mapping[str, Any], parts: Sequence[Sequence[Dataset]], joined: Sequence[Dataset]
) -> list[dict[str, Any]]:
    """Each part's share of the `keywords` for a joint problem, by the names that the part uses."""
    own_names, rest = [], iter(joined)
    for datasets in parts:
        own: dict[str, str] = {}
        for one, there in zip(datasets, islice(rest, len(datasets)), strict=True):
            own |= {name: name for name in (*one.layout.shapes, *one.layout.elements)}
            own |= {name: name for name in (*one.layout.added, *one.x_errors)}
            own |= {n.partition("[")[0]: n.partition("[")[0] for n in names_of(one.noise)}
            own |= zip(there.noise_names, one.noise_names, strict=True)
            own |= zip(there.noise.levels, one.noise.levels, strict=False)
        own_names.append(own)
    shares = [dict(keywords) for _ in parts]
    known = [name for own in own_names for name in own]
    for what, given in keywords.items():
        if what in BY_NAME and isinstance(given, Mapping):
            for key in given.keys() - known:
                raise unknown_key(what, key, known)
            for share, own in zip(shares, own_names, strict=True):
                share[what] = {own[key]: value for key, value in given.items() if key in own}
        elif what != "default_prior" and not (what in BY_NAME and given is None):
            raise InputError(
                f"A joint problem can replace default_prior, and {listed(BY_NAME)} as dicts. "
                f"Replace {what} in one of its parts, and join them again."
            )
    return shares


def _merged(name: str, first: Level, second: Level) -> Level:
    if first.prior and second.prior:
        mine, theirs = (one.quantile(PROBABILITIES) for one in (first.prior, second.prior))
        if not np.array_equal(mine, theirs):
            raise InputError(_two_priors(name))
    lower, upper = max(first.lower, second.lower), min(first.upper, second.upper)
    return Level(name, first.prior or second.prior, lower, upper, first.start or second.start)


def _same(first: PriorTerm, second: PriorTerm) -> bool:
    if first.names != second.names:
        return False
    points = first.sample(5, np.random.default_rng(0))
    return np.array_equal(first.log_density(points), second.log_density(points))


def _two_priors(name: str) -> str:
    return f"The problems give {name} different priors. Give it in one of them, or the same in all."
