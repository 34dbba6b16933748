"""A few groups as one ordinary problem, for what can't be done with each group eliminated."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.each import by_rows, of_set
from ppe_framework.data.layout import Layout
from ppe_framework.problem.grouping import GroupedDataset, some_of
from ppe_framework.problem.parameters import assemble
from ppe_framework.problem.statement import Problem, assembled


@dataclass(frozen=True)
class Apart:
    """The model of each group in turn. `sources` has each one's parameters, by name or value."""

    dataset: GroupedDataset
    sources: list[list[Any]]
    parameters: Mapping[str, None]

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        dataset, labels, parts = self.dataset, self.dataset.grouping.labels, []
        for code, sources in enumerate(self.sources):
            rows = labels.rows(code)
            own = (
                x[rows] if dataset.x_noise else of_set(by_rows(x, len(labels.codes), rows[None]), 0)
            )
            point = [values[one] if isinstance(one, str) else np.float64(one) for one in sources]
            output = dataset.model.predict(own, dataset.layout.unpack(point))
            parts.append(output + np.zeros((len(rows), *dataset.observations.shape[1:])))
        return np.concatenate(parts)[np.argsort(labels.order)]


def as_whole(problem: Problem, points: Array | None) -> Problem:
    """With a parameter for each local value, first. They start at `points`, `(g, p)`, if given."""
    (dataset,), shared = problem.datasets, problem.parameters
    assert isinstance(dataset, GroupedDataset)
    grouping, model = dataset.grouping, dataset.grouping.parameters
    starts = np.tile(model.start, (len(grouping), 1)) if points is None else points
    sources: list[list[Any]] = [list(model.names) for _ in starts]
    given, limits, priors = {}, {}, []
    for code, own in enumerate(sources):
        for i, at in enumerate(model.indices(grouping.local)):
            name, (low, high) = grouping.name_of(model.names[at], code), grouping.limits[:, code, i]
            own[at] = name if low < high else low
            start = np.nan_to_num(grouping.starts[code, i], nan=starts[code, at])
            if low < high:
                given[name], limits[name] = (
                    np.clip(start if points is None else starts[code, at], low, high),
                    (low, high),
                )
        for term in map(copy, model.priors):
            term.names = tuple(grouping.name_of(name, code) for name in term.names)
            priors += [term] * (given.keys() >= {*term.names})
    start = [
        starts[0, model.names.index(n)] if n in model.names else at
        for n, at in zip(shared.names, shared.start, strict=True)
    ]
    rest = replace(some_of(shared, shared.names), start=np.array(start), priors=shared.priors)
    whole = assemble(list(given), given, {}, limits, priors).followed_by(rest)
    whole = replace(whole, default_prior=problem.default_prior)
    names = whole.names[: whole.model_size]
    apart = Apart(dataset, sources, dict.fromkeys(names))
    plain = replace(dataset.plain, model=apart, layout=Layout(dict.fromkeys(names, ())))
    return assembled((plain,), whole, problem.levels)
