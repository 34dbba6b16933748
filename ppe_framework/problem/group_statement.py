"""`by=`, `local=` and `random=`, and what `prior`, `start`, `bounds` and `fixed` say of groups."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed, suggestion, unknown_key
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import is_series, numeric
from ppe_framework.data.labels import column_of, has_several_columns, labelled
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.data.pairing import as_series, axes_of
from ppe_framework.models.protocol import Model
from ppe_framework.priors.terms import IndependentTerm, PriorTerm
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import (
    SPREAD,
    GroupedDataset,
    Grouping,
    correlation_name,
    some_of,
)
from ppe_framework.problem.parameters import (
    Parameters,
    assemble,
    bounds_pair,
    number,
    numbers_by_element,
    start_by_name,
)
from ppe_framework.problem.start import working_start

FAMILIES = {"gaussian": False, "normal": False, "lognormal": True}  # whether it is in logarithms
SETTINGS = ("prior", "start", "bounds", "fixed")


class GroupStatement:
    """It takes its share of the settings before the ordinary problem is made, and then divides
    that problem's parameters between the groups and what they share.
    """

    def __init__(self, model: Model, x: Any, y: Observations, by: Any, local: Any, random: Any):
        if by is None:
            raise InputError("local= and random= need by=, with a label for each row of y.")
        by = column_of(x, by)
        if np.ptp(y.sizes):
            raise InputError("With by=, each row of y must have as many values. Pad and mask them.")
        self.model, self.labels = model, labelled(by, len(y.sizes))
        self._codes = {str(label): code for code, label in enumerate(self.labels.labels)}
        self._local, self._blocks = _names(local, "local"), _blocks(random)
        if not (self._local or self._blocks):
            raise InputError(
                "by= needs local= or random=, to say which parameters differ between the groups. "
                "To fit each group by itself, use ppe.estimate_many."
            )
        if self._blocks and has_several_columns(by, len(y.sizes)):
            raise InputError(
                "by= has several columns, but random= has one population, and no nested or crossed "
                "ones. If each combination is a member, pass by=list(zip(first, second))."
            )
        if self._blocks and len(self._codes) < 2:
            raise InputError("random= needs at least two groups, but by= has only one label.")
        self._population: dict[str, dict[str, Any]] = {what: {} for what in SETTINGS}
        self._own: dict[str, dict[tuple[str, int], Any]] = {what: {} for what in SETTINGS}
        self._centres: dict[str, Any] = {}

    def take(self, *settings: Any) -> list[Any]:
        """`SETTINGS`, without what they say of the population and of single groups."""
        starts = settings[1] if isinstance(settings[1], Mapping) else {}
        self._vectors = {
            name
            for name, default in self.model.parameters.items()
            if np.ndim(default)
            or getattr(self.model, "shapes", {}).get(name)
            or (np.ndim(starts.get(name, 0)) and not self._is_for_each(starts[name]))
        }
        prior, start, bounds, fixed = map(self._without_groups, SETTINGS, settings)
        for (name, _), value in reversed(self._own["start"].items()):
            start = {name: value} | start
        for name in (name for block in self._blocks for name in block if name in fixed):
            self._centres[name] = fixed.pop(name)
        if self._centres:
            start = {**start_by_name(self.model, start, fixed | self._centres), **self._centres}
        for name in (n for block in self._blocks for n, logged in block.items() if logged):
            low, high = bounds_pair(bounds.get(name, (None, None)), (), (), name)
            bounds[name] = max(low, 0), high
        return [prior, start, bounds, fixed]

    def grouped(
        self, dataset: Dataset, parameters: Parameters
    ) -> tuple[GroupedDataset, Parameters]:
        """With a start that works for the longest group."""
        layout, count = dataset.layout, len(self._codes)
        blocks = [self._elements(layout, block, "random") for block in self._blocks]
        blocks = [
            part
            for given, block in zip(self._blocks, blocks, strict=True)
            for part in ([block] if len(given) > 1 else [{n: v} for n, v in block.items()])
        ]
        random = [name for block in blocks for name in block]
        local = list(self._elements(layout, dict.fromkeys(self._local), "local"))
        for name in (name for name in random + local if (random + local).count(name) > 1):
            raise InputError(f"local= and random= name {name} more than once. Name it once.")
        local.sort(key=lambda name: parameters.flat[parameters.names.index(name)])
        held = numbers_by_element(layout, self._centres, "fixed")
        held |= {
            n: number(v, f"The fixed value of {n}") for n, v in self._population["fixed"].items()
        }
        at = parameters.indices(local)
        limits = np.array([parameters.lower[at], parameters.upper[at]])[:, None].repeat(count, 1)
        starts = np.full((count, len(local)), np.nan)
        self._fill(local, starts, limits)
        lognormal = tuple(name for block in blocks for name, logged in block.items() if logged)
        pairs = tuple(pair for block in blocks for pair in combinations(block, 2))
        kinds = tuple(random), lognormal, pairs, tuple(local)
        grouping = Grouping(self.labels, parameters, *kinds, held, starts, limits)
        whole = GroupedDataset.of(dataset, grouping)
        sizes = np.bincount(self.labels.codes, ~dataset.observations.unused)
        part, parameters = working_start(whole.part([int(sizes.argmax())])[0], parameters)
        grouping = replace(grouping, parameters=parameters)
        return replace(whole, model=part.model, grouping=grouping), parameters

    def shared(self, dataset: Any, whole: Parameters) -> tuple[Dataset, Parameters]:
        """From the model's and the noise's: with the population's in place of the local ones."""
        grouping = dataset.grouping
        local, gone = set(grouping.local), {*grouping.local, *grouping.held}
        for term in whole.priors:
            if (inside := local & set(term.names)) and inside != set(term.names):
                raise InputError(
                    f"One prior ties the local {listed(sorted(inside))} to shared parameters. Give "
                    "each a prior of its own."
                )
        model = [name for name in grouping.parameters.names if name not in gone]
        priors = [term for term in whole.priors if not gone & set(term.names)]
        shared = some_of(whole, model).followed_by(self._of_population(grouping))
        shared = shared.followed_by(some_of(whole, whole.names[whole.model_size :]))
        if not (shared.names or dataset.noise.levels):
            raise InputError("The groups share nothing to estimate. Use ppe.estimate_many.")
        of_local = tuple(term for term in whole.priors if local & set(term.names))
        grouping = replace(grouping, parameters=replace(grouping.parameters, priors=of_local))
        shared = replace(shared, priors=(*priors, *shared.priors))
        return replace(dataset, grouping=grouping), shared

    def _of_population(self, grouping: Grouping) -> Parameters:
        ranges = {name + SPREAD: (0.0, np.inf) for name in grouping.random}
        ranges |= {correlation_name(*pair): (-1.0, 1.0) for pair in grouping.pairs}
        prior, start, bounds, _ = (self._population[what] for what in SETTINGS)
        for what, given in self._population.items():
            for key in given.keys() - ranges:
                raise unknown_key(what, key, ranges)
        for name, (low, high) in ranges.items():
            if not low <= grouping.held.get(name, 0) <= high:
                raise InputError(f"{name} can be fixed only between {low:g} and {high:g}.")
            own = bounds_pair(bounds.get(name, (None, None)), (), (), name)
            ranges[name] = max(own[0], low), min(own[1], high)
        if not (names := [name for name in ranges if name not in grouping.held]):
            return some_of(grouping.parameters, [])
        priors: list[PriorTerm] = [
            IndependentTerm(prior[name], [name], {}, f"prior[{name!r}]")
            for name in names
            if prior.get(name) is not None
        ]
        given = {name: number(value, f"start of {name}") for name, value in start.items()}
        return assemble(names, given, {}, ranges, priors)

    def _fill(self, local: list[str], starts: Array, limits: Array) -> None:
        for what, given in self._own.items():
            for (name, code), value in given.items():
                label = f"{name}[{self.labels.labels[code]}]"
                if what == "prior" or name not in local:
                    raise InputError(
                        f"{what} names {label}, but a prior serves all the groups, and the other "
                        "settings take one element of one local parameter."
                    )
                at = code, local.index(name)
                if what == "bounds":
                    own = np.array(bounds_pair(value, (), (), label))
                    limits[:, *at] = np.where(np.isinf(own), limits[:, *at], own)
                else:
                    starts[at] = number(value, f"{what} of {label}")
                if what == "fixed":
                    limits[:, *at] = starts[at]

    def _without_groups(self, what: str, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        rest = {}
        for key, value in given.items():
            name, _, label = str(key).removesuffix("]").partition("[")
            if name in self._vectors and "][" in label:
                index, _, label = label.partition("][")
                name = f"{name}[{index}]"
            if str(key).endswith(SPREAD) or (name == "corr" and "," in label):
                self._population[what][key.replace(", ", ",")] = value
            elif name.partition("[")[0] not in {n.partition("[")[0] for n in self._local}:
                rest[key] = value
            elif label and name not in self._vectors:
                self._own[what][name, self._code(label, what)] = value
            elif what == "start" and key not in self._vectors and self._is_for_each(value):
                value = as_series(value)
                each = value.items() if hasattr(value, "items") else None
                if each is None or (is_series(value) and _is_a_list(value, self._codes)):
                    each = zip(self._codes, numeric(value, f"start of {key}"), strict=True)
                self._own[what] |= {(key, self._code(label, what)): one for label, one in each}
            else:
                rest[key] = value
        return rest

    def _is_for_each(self, value: Any) -> bool:
        is_keyed = is_series(value) and {*map(str, value.index)} <= {*self._codes}
        return is_keyed or isinstance(value, Mapping) or np.shape(value) == (len(self._codes),)

    def _code(self, label: Any, what: str) -> int:
        if str(label) not in self._codes:
            raise InputError(
                f"{what} names the group {label!r}, which by= lacks. "
                + suggestion(label, list(self._codes)[:1000])
            )
        return self._codes[str(label)]

    @staticmethod
    def _elements(layout: Layout, names: Mapping[str, Any], what: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in names.items():
            own = {
                n: v
                for n, v in layout.by_element({name: value}, what).items()
                if n not in layout.tied
            }
            layout.require_untied([name] if own else layout.members.get(name, [name]), what)
            if not own.keys() - layout.fixed.keys():
                raise InputError(f"{name} is fixed, so it can't be {what} too.")
            found |= {element: value for element in own if element not in layout.fixed}
        return found


def _is_a_list(series: Any, labels: Collection[str]) -> bool:
    """Whether its index is only a count, and so not the groups' `labels`."""
    return not (axes_of(series)[0].is_labelled or {*map(str, series.index)} <= {*labels})


def _names(given: Any, what: str) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not np.iterable(names) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{what} is {given!r}, but must be a list of parameters' names.")
    return [str(name) for name in names]


def _blocks(random: Any) -> list[dict[str, bool]]:
    """For each set of correlated parameters, whether each is lognormal."""
    if random is None or isinstance(random, str) or not np.iterable(random):
        random = _names(random, "random")
    entries = random.items() if isinstance(random, Mapping) else ((n, "normal") for n in random)
    blocks = []
    for key, given in entries:
        names = _names(key, "An entry of random")
        families = list(given) if isinstance(given, list | tuple) else [given] * len(names)
        if len(families) != len(names) or not all(str(f).lower() in FAMILIES for f in families):
            raise InputError(
                f"random[{key!r}] is {given!r}, but must be 'gaussian' or 'lognormal', for all "
                "its names or for each."
            )
        blocks.append({n: FAMILIES[f.lower()] for n, f in zip(names, families, strict=True)})
    return blocks
