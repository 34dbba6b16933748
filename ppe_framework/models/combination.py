"""Sums, differences and products of models."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.data.layout import Layout
from ppe_framework.models.formulas import Formula
from ppe_framework.models.functions import FunctionModel
from ppe_framework.models.joint_guess import guess_together
from ppe_framework.models.parts import ModelPart, claim, named_parts
from ppe_framework.models.protocol import Clues, Model

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
MOST_PARTS = 100  # far more would overflow Python's stack


class Combinable:
    """`+`, `-` and `*`, with another model, a function, a formula or its text, or a number."""

    __array_ufunc__ = None  # so that a NumPy number leaves the product to us

    def __add__(self, other: Any) -> Combination:
        return combine("+", self, other)

    def __radd__(self, other: Any) -> Any:
        return self if isinstance(other, int) and not other else combine("+", other, self)

    def __sub__(self, other: Any) -> Combination:
        return combine("-", self, other)

    def __rsub__(self, other: Any) -> Combination:
        return combine("-", other, self)

    def __mul__(self, other: Any) -> Combination:
        return combine("*", self, other)

    def __rmul__(self, other: Any) -> Combination:
        return combine("*", other, self)

    def __neg__(self) -> Combination:
        return combine("*", -1, self)


def combine(symbol: str, left: Any, right: Any) -> Combination:
    whole = Combination(symbol, _operand(left), _operand(right))
    if len(whole.models) > MOST_PARTS:
        raise InputError(f"A model may have at most {MOST_PARTS} parts. For peaks, use count=.")
    return whole


def _operand(given: Any) -> Model | float:
    if isinstance(given, numbers.Real):
        return float(given)
    if isinstance(given, str):
        return Formula(given)
    if not (isinstance(given, Model) or callable(given)):
        raise InputError(
            f"A model combines with a model, a function, a formula or a number, but not with a "
            f"{type(given).__name__}."
        )
    return given if isinstance(given, Model) else FunctionModel(given)


def fitted_to(model: Any, x: Any) -> Any:
    """`model` once it has seen x. A formula then knows which of its names are columns."""
    if isinstance(model, Formula) and hasattr(x, "keys") and getattr(x, "ndim", 2) != 1:
        return model.with_columns([name for name in x if isinstance(name, str)])
    return model.for_data(x) if hasattr(model, "for_data") else model


@dataclass(frozen=True, repr=False)
class Combination(Combinable):
    """`left` and `right`, joined by `symbol`. `named_parts` has the rule for names that clash."""

    symbol: str
    left: Any
    right: Any

    @cached_property
    def models(self) -> list[Model]:
        """The models that it is made of, from left to right."""
        sides = [side for side in (self.left, self.right) if not isinstance(side, float)]
        return [m for one in sides for m in (one.models if isinstance(one, Combination) else [one])]

    @cached_property
    def parts(self) -> list[ModelPart]:
        return named_parts(self.models)

    @property
    def parameters(self) -> dict[str, Any]:
        return self._gathered("parameters")

    @property
    def bounds(self) -> dict[str, Any]:
        return self._gathered("bounds")

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self._gathered("shapes")

    @property
    def dimensions(self) -> dict[str, str]:
        """In a product of models, no one factor has the unit of y."""
        is_product = self.fold(
            [False] * len(self.parts),
            lambda sign, a, b: a is True or b is True or (sign == "*" and a is b is False),
        )
        every = self._gathered("dimensions").items()
        return {name: form for name, form in every if not (is_product and "y" in form)}

    @property
    def exchangeable(self) -> list[tuple[str, ...]]:
        return [
            tuple(map(part.name, names))
            for part in self.parts
            for names in getattr(part.model, "exchangeable", ())
        ]

    @property
    def misfit_advice(self) -> str:
        each = dict.fromkeys(getattr(model, "misfit_advice", "") for model in self.models)
        return " ".join(filter(None, each))

    @property
    def takes_x_whole(self) -> bool:
        return any(getattr(model, "takes_x_whole", False) for model in self.models)

    def require_unambiguous(self, x: Any, groups: Any) -> None:
        for model in self.models:
            if require := getattr(model, "require_unambiguous", None):
                require(x, groups)

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return self.fold([part.predict(x, values) for part in self.parts], _applied)

    def derived(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: one for part in self.parts for name, one in part.derived(values).items()}

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        def join(symbol: str, *sides: Any) -> list[Any]:
            left, right = ([one] if isinstance(one, float) else one for one in sides)
            is_clear = min(len(left), len(right)) == 1  # two sigmoids may rise in either order
            return [_applied(symbol, a, b) for a in left for b in right] if is_clear else []

        return self.fold([part.plateaus(values) for part in self.parts], join)

    def components(self, x: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        """The terms of the sum, with products multiplied out."""
        each, taken = [], set[str]()
        for part in self.parts:
            own = part.components(x, values)
            renamed = claim(own, taken)
            each.append([(renamed.get(name, name), curve) for name, curve in own.items()])
        terms = self.fold(each, _expanded)
        zero = np.zeros(np.broadcast_shapes(*(np.shape(curve) for _, curve in terms)))
        curves: dict[str, Any] = {}
        for name, curve in terms:
            curves[name or "constant"] = curves.get(name or "constant", zero) + curve
        return curves

    def for_data(self, x: Any) -> Combination:
        return replace(self, left=fitted_to(self.left, x), right=fitted_to(self.right, x))

    def guess(self, clues: Clues) -> dict[str, Any]:
        def assemble(curves: Sequence[Any]) -> Any:
            return self.fold(curves, _applied_so_far)

        return guess_together(self.parts, assemble, self._rival_scales(), clues)

    def spare_scales(self, layout: Layout, stated: Collection[str]) -> dict[str, float]:
        """The amplitudes to hold at 1, as no data can tell the scales of two factors apart.

        A factor has a scale already if one of its amplitudes is among the `stated` elements.
        """
        held: dict[str, float] = {}
        for factors in self._rival_scales():
            sides = [[one for name in names for one in layout.members[name]] for names in factors]
            if {*stated, *held}.isdisjoint(sides[0] + sides[1]):
                held[min(reversed(sides), key=len)[0]] = 1.0
        return held

    def fold(self, items: Sequence[Any] | Iterator[Any], join: Callable[..., Any]) -> Any:
        """`join(symbol, left, right)` all the way up, from numbers and one item for each part."""
        rest = iter(items)

        def value(side: Any) -> Any:
            if isinstance(side, Combination):
                return side.fold(rest, join)
            return side if isinstance(side, float) else next(rest)

        return join(self.symbol, value(self.left), value(self.right))

    def _gathered(self, member: str) -> dict[str, Any]:
        each = (part.outer(getattr(part.model, member, {})) for part in self.parts)
        return {name: value for own in each for name, value in own.items()}

    def _rival_scales(self) -> list[tuple[list[str], list[str]]]:
        """The amplitudes of the two sides of each product in which both have some."""
        rivals = []

        def join(symbol: str, *sides: Any) -> list[str]:
            left, right = (list[str]() if isinstance(side, float) else side for side in sides)
            if symbol != "*":
                return left + right if left and right else []
            if left and right:
                rivals.append((left, right))
            return max(left, right, key=len)

        self.fold([part.amplitudes for part in self.parts], join)
        return rivals

    def __repr__(self) -> str:
        left = _as_text(self.left, self.symbol == "*")
        return f"{left} {self.symbol} {_as_text(self.right, self.symbol != '+')}"


def _applied(symbol: str, left: Any, right: Any) -> Any:
    return OPERATORS[symbol](left, right)


def _applied_so_far(symbol: str, *sides: Any) -> Any:
    """A part that has no guess yet is None. It adds nothing, and multiplies by 1."""
    present = [side for side in sides if side is not None]
    if len(present) < 2 and (not present or (symbol == "*" and isinstance(present[0], float))):
        return None
    return _applied(symbol, *(float(symbol == "*") if side is None else side for side in sides))


def _expanded(symbol: str, *sides: Any) -> list[tuple[str, Any]]:
    left, right = ([("", side)] if isinstance(side, float) else side for side in sides)
    if symbol == "*":
        return [(" * ".join(filter(None, (a, b))), u * v) for a, u in left for b, v in right]
    return left + [(name, _applied(symbol, 0, curve)) for name, curve in right]


def _as_text(side: Any, binds: bool) -> str:
    if isinstance(side, Formula):
        return f"({side.text})" if binds else side.text
    if isinstance(side, Combination) and binds and side.symbol != "*":
        return f"({side!r})"
    return repr(side).removesuffix(".0")
