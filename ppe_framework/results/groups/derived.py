"""`derive` with groups: "A[b]" in a formula is the value of A in the group b."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.data.labels import position_of
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.results.groups.views import Cell, Views, for_deriving, shared_view
from ppe_framework.results.propagation.predictions import Predictions
from ppe_framework.results.record import Record

MOST_WHOLE = 1000  # groups, whose values can come as one vector
# A name in backticks, or a plain one with any indices in brackets.
REFERENCE = re.compile(r"`[^`]*`|([^\W\d][\w.]*)((?:\[[^\]]*\])*)")


def derive(
    result: Record,
    dataset: GroupedDataset,
    views: Callable[[], Views],
    g: Any,
    level: float,
    options: Mapping[str, Any],
) -> Any:
    """`views` is called only if a group's values are wanted, since they may have to be drawn."""
    if g is None and dataset.grouping.local:
        raise InputError("Say what to derive, or with group= for which group.")
    if isinstance(g, list | tuple) and all(isinstance(one, str) for one in g):
        g = {text: text for text in g}
    wanted = References(result, dataset)
    own = {k: wanted.read(v) for k, v in g.items()} if isinstance(g, Mapping) else wanted.read(g)
    if wanted.cells:
        view = views().of_cells(wanted.cells, wanted.vectors)
    else:
        view = shared_view(result, for_deriving(dataset))
    found = view.derive(own, level, **options)
    if isinstance(g, Mapping):
        return Predictions({name: _as_typed(found[name], g[name], result, dataset) for name in g})
    return _as_typed(found, g, result, dataset)


def _as_typed(prediction: Any, g: Any, result: Record, dataset: GroupedDataset) -> Any:
    """A formula that takes a local parameter whole, and gives as many values, has one per group."""
    if not isinstance(g, str):
        return prediction
    (wanted := References(result, dataset)).read(g)
    labels = tuple(dataset.grouping.labels.labels.tolist())
    is_each = wanted.vectors and np.shape(prediction.mean) == (len(labels),)
    is_each = is_each and not np.iscomplexobj(prediction.mean)
    return replace(prediction, definition=g, index=labels if is_each else ())


class References:
    """The `cells` that some quantities need, by name, and the local parameters that come whole."""

    def __init__(self, result: Record, dataset: GroupedDataset) -> None:
        self.names, self.grouping = {*result.names, *dataset.layout.elements}, dataset.grouping
        self.cells: dict[str, Cell] = {}
        self.vectors: list[str] = []

    def read(self, g: Any) -> Any:
        """`g`, with each reference of a formula as one name."""
        if isinstance(g, str):
            return g if g in self.names - {*self.grouping.local} else self._text(g)
        with suppress(TypeError, ValueError):
            names = [*inspect.signature(g).parameters]
            for name in names:
                self._whole(name)
        return g

    def _text(self, text: str) -> str:
        new = REFERENCE.sub(self._reference, text)
        return new.strip("`") if new.strip("`") in self.cells else new

    def _reference(self, match: re.Match[str]) -> str:
        whole, grouping = match[0].strip("`"), self.grouping
        name, _, label = whole.removesuffix("]").rpartition("[")
        if name in grouping.names:
            labels, label = grouping.labels.labels, label.strip()
            is_quoted = len(label) > 1 and label[0] == label[-1] and label[0] in "'\""
            code = position_of(label[1:-1] if is_quoted else label, labels)
            self.cells[key := f"{name}[group {code}]"] = Cell(code, grouping.names.index(name))
            return f"`{key}`"
        self._whole(whole)
        return (
            f"`{known}`" if name and (known := whole.replace(" ", "")) in self.names else match[0]
        )

    def _whole(self, name: str) -> None:
        grouping = self.grouping
        if name in grouping.local and name not in self.vectors:
            if len(grouping) > MOST_WHOLE:
                raise InputError(
                    f"{name} has {len(grouping):,} values, and up to {MOST_WHOLE:,} can come as a "
                    f"vector. Name the groups in a formula, as in '{grouping.name_of(name, 0)}'."
                )
            self.vectors.append(name)
            column = grouping.names.index(name)
            self.cells |= {f"{name}[{code}]": Cell(code, column) for code in range(len(grouping))}
