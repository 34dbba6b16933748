"""The curves that add up to a fit: the model's own components, or else the terms of its sum."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from ppe_framework.base.errors import listed
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.graph.nodes import Elementwise, Node
from ppe_framework.graph.program import Program
from ppe_framework.graph.tracing import Untraceable
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.display.text import rounded

SIGNS = {Elementwise(np.add): 1, Elementwise(np.subtract): -1}


def components_of(dataset: Dataset, point: Array) -> dict[str, Array]:
    """At the data set's x, for its model's `point`. A model that is no sum has none."""
    if own := getattr(dataset.model, "components", None):
        curves = own(scratch(dataset.x), dataset.layout.unpack(point))
        conform, curves = dataset.observations.conform, curves if len(curves) > 1 else {}
        return {name: conform(dataset.as_data(np.asarray(c), point)) for name, c in curves.items()}
    with suppress(Untraceable), unless_user_code_fails():
        terms, whole = _terms(dataset, point), dataset.predict(point)
        size = np.abs(list(terms.values())).max()
        if len(terms) > 1 and np.allclose(sum(terms.values()), whole, 1e-9, 1e-9 * size):
            return {name: dataset.observations.unflatten(term) for name, term in terms.items()}
    return {}


def _terms(dataset: Dataset, point: Array) -> dict[str, Any]:
    """Each is named after the parameters in it."""
    inputs, output = dataset.trace()
    pending, found = [(1, output)], []
    while pending:
        sign, term = pending.pop()
        if type(term) is Node and term.operation in SIGNS:
            pending += [(sign * SIGNS[term.operation], term.operands[1]), (sign, term.operands[0])]
        else:
            found.append((sign, term))
    terms: dict[str, Any] = {}
    values = Program(inputs, [term for _, term in found])(list(point[:, None]))
    for (sign, term), value in zip(found, values, strict=True):
        bits = term.inputs if type(term) is Node else 0
        name = listed((n for i, n in enumerate(dataset.layout.names) if bits >> i & 1), most=4)
        curve = sign * np.broadcast_to(np.ravel(value), dataset.observations.size)
        name = f"term with {name}" if name else "fixed term"
        terms[name] = terms.get(name, 0) + curve
    return terms


def component_name(name: str, x: Array, y: Array) -> str:
    """In words, as "2nd voigt" for "voigt[1]", with the place of its peak if it is one."""
    words = re.sub(r"(\w+)\[(\d+)\]", _ordinal, name) if " " not in name else name
    heights = np.nan_to_num(np.abs(y))
    top, high = heights.argmax(), np.flatnonzero(heights >= heights.max() / 2)
    is_peak = 0 < high[0] < top < high[-1] < len(x) - 1 and len(high) == np.ptp(high) + 1
    if is_peak and 0.25 < (x[top] - x[high[0]]) / (width := np.ptp(x[high])) < 0.75:
        return f"{words} (peak at {rounded(x[top], 3 * width)})"
    return words


def _ordinal(match: re.Match[str]) -> str:
    number = int(match[2]) + 1
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number if number < 20 else number % 10, "th")
    return f"{number}{ending} {match[1]}"
