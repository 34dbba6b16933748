"""A joint problem of many data sets, each with parameters of its own, as one with groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.data.labels import Labels
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.binding import as_gaussian
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import GroupedDataset, Grouping, some_of
from ppe_framework.problem.parameters import assemble
from ppe_framework.problem.statement import Problem, assembled

MOST_SHARED, MOST_OWN = 30, 12  # parameters: with more, the blocks save little over the whole


@dataclass(frozen=True)
class Switch:
    """x has the number of each row's data set. `slots` has our name for each one's parameters."""

    datasets: Sequence[Dataset]
    slots: Sequence[Sequence[str]]
    parameters: Mapping[str, None]

    def predict(self, x: Array, values: Mapping[str, Any]) -> Any:
        parts = []
        for index in np.unique(x).astype(int):
            dataset = self.datasets[index]
            own = dataset.layout.unpack([values[slot] for slot in self.slots[index]])
            output = dataset.model.predict(scratch(dataset.x), own)
            parts.append(output + np.zeros(dataset.observations.size))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class SetGrouping(Grouping):
    """`own` has for each data set the names of the parameters that no other has."""

    own: Sequence[Sequence[str]] = ()

    def name_of(self, name: str, code: int) -> str:
        names = self.own[code][self.local.index(name) :]
        return names[0] if names else super().name_of(name, code)


def as_groups(problem: Problem) -> Problem | None:
    """If each y is a plain vector, the noises join, and only shared parameters have priors."""
    datasets, whole = problem.datasets, problem.parameters
    uses = Counter(name for one in datasets for name in one.layout.names)
    own = [[name for name in one.layout.names if uses[name] == 1] for one in datasets]
    shared, width = [name for name in whole.names if uses[name] != 1], max(map(len, own))
    is_plain = all(
        one.observations.shape == (one.observations.size,) and not one.x_noise for one in datasets
    )
    is_plain &= all(uses[name] != 1 for term in whole.priors for name in term.names)
    is_plain &= (
        0 < width <= MOST_OWN and len(shared) <= MOST_SHARED and bool(shared or problem.levels)
    )
    if not (is_plain and (noise := _joined([one.noise for one in datasets], problem))):
        return None
    slots = [f"own {i}" for i in range(width)]
    starts, limits = np.zeros((len(own), width)), np.zeros((2, len(own), width))
    for code, at in enumerate(map(whole.indices, own)):
        starts[code, : len(at)] = whole.start[at]
        limits[:, code, : len(at)] = whole.lower[at], whole.upper[at]
    first = dict(zip(slots, starts[np.argmax([*map(len, own)])], strict=True))
    is_given = whole.is_meant[whole.indices([name for names in own for name in names])].all()
    model = assemble(slots, first if is_given else {}, first, {}, []).followed_by(
        some_of(whole, shared)
    )
    codes = np.repeat(np.arange(len(own)), [one.observations.size for one in datasets])
    labels = Labels(np.arange(len(own)), codes)
    grouping = SetGrouping(labels, model, (), (), (), tuple(slots), {}, starts, limits, own=own)
    if not is_given:  # a start that nobody gave must not hide what the search finds
        grouping = replace(grouping, starts=np.nan * starts)
    ours = [
        [slots[names.index(name)] if name in names else name for name in one.layout.names]
        for one, names in zip(datasets, own, strict=True)
    ]
    switch = Switch(datasets, ours, dict.fromkeys(model.names))
    y = Observations(np.concatenate([one.observations.values for one in datasets]))
    layout = Layout(dict.fromkeys(model.names, ()))
    dataset = GroupedDataset(switch, layout, codes.astype(float), y, noise, grouping=grouping)
    parameters = replace(some_of(whole, shared), priors=whole.priors)
    return assembled((dataset,), parameters, problem.levels)


def _joined(noises: Sequence[Noise], problem: Problem) -> Noise | None:
    """As one noise: independent Gaussian ones, or any that is the same for every value."""
    if all(noise.thinned(np.zeros(1, dtype=int)) is noise for noise in noises):
        return noises[0] if len({*map(type, noises)}) == 1 else None
    index = {level.name: i for i, level in enumerate(problem.levels)}
    sigmas, means, groups = [], [], []
    for noise, dataset in zip(noises, problem.datasets, strict=True):
        plain = as_gaussian(noise, dataset.observations)
        if not plain or plain.correlated or bool(plain.levels) != bool(index):
            return None
        sigmas.append(plain.sigma)
        means.append(plain.mean + 0 * plain.sigma)
        groups += [np.array([index[name] for name in plain.levels])[plain.groups]] if index else []
    levels = np.concatenate(groups) if index else None
    return GaussianNoise(Diagonal(np.concatenate(sigmas)), np.concatenate(means), (*index,), levels)
