"""A result with groups for ArviZ."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.results.files import arviz
from ppe_framework.results.groups.views import Cell, Views
from ppe_framework.results.record import Record

MOST_VALUES = 1000  # of the groups' own


class ByGroup:
    """The model, with a vector of the groups' values for each parameter that they have."""

    def __init__(self, dataset: GroupedDataset) -> None:
        grouping = dataset.grouping
        self.dataset, self.curves = dataset, dataset.curves(grouping.parameters.start)
        self.names = [f"{n}.groups" if n in grouping.names else n for n in dataset.layout.names]
        self.shapes = {n: (len(grouping),) * n.endswith(".groups") for n in self.names}
        self.parameters = dict.fromkeys(self.names)

    def predict(self, x: Any, values: Any) -> Array:
        points = np.stack(np.broadcast_arrays(*(values[name] for name in self.names)), axis=-1)
        return self.dataset.observations.unflatten(self.curves.values(np.asarray(points, float)))


def to_arviz(result: Record, views: Callable[[], Views], pointwise: bool, predictive: bool) -> Any:
    """Both options are given the groups' values, as those of a model written out by hand are."""
    if not (pointwise or predictive):
        return arviz.to_arviz(result, False, False)
    dataset = (own := views()).dataset
    grouping, model = dataset.grouping, ByGroup(dataset)
    if own.members.best.size > MOST_VALUES:
        raise UnsupportedError(f"This is done for up to {MOST_VALUES:,} of the groups' own values.")
    cells = {
        f"{name}.groups[{code}]": Cell(code, column)
        for column, name in enumerate(grouping.names)
        for code in range(len(grouping))
    }
    whole = replace(dataset.plain, model=model, layout=Layout(model.shapes))
    return arviz.to_arviz(own.joined(cells, [*cells, *result.names], whole), pointwise, predictive)
