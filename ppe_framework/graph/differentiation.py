"""Exact forward derivatives, as more nodes of the same graph, so that they share its work.

A tangent is a node's derivative in one input. It may have any shape that broadcasts to the node's.
Those that are zero are never made.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from ppe_framework.base.types import Array
from ppe_framework.graph.faddeeva import wofz, wofz_slope
from ppe_framework.graph.nodes import (
    Elementwise,
    Gather,
    MatrixProduct,
    Node,
    Reduction,
    broadcast_to,
    elementwise,
    gather,
    in_order,
    is_constant,
    places,
    shape_of,
)
from ppe_framework.graph.tracing import Recorder, Tracer, Untraceable

Tangents = dict[int, Any]  # by the index of the input


def times(first: Any, second: Any, xp: Any = np) -> Array:
    """The chain rule's product. Zero wins over infinity, as for the slope of sqrt(D*t) at t = 0."""
    return xp.where((first == 0) | (second == 0), 0, first * second)


def _log_of_base(base: Any) -> Any:
    return np.log(np.where(base == 0, 1, base))


def _sinc_slope(y: Any, a: Any) -> Any:
    return np.where(abs(a) < 1e-4, -(np.pi**2) * a / 3, (np.cos(np.pi * a) - y) / a)


# For y = f(a, b, ...), the slope in each operand, or the factors of that slope. None is a jump.
# They go by the function itself, since a user's own ufunc may have any name.
SLOPES: dict[Any, Sequence[Any]] = {
    np.add: (1, 1),
    np.subtract: (1, -1),
    np.negative: (-1,),
    np.positive: (1,),
    np.radians: (np.pi / 180,),
    np.deg2rad: (np.pi / 180,),
    np.degrees: (180 / np.pi,),
    np.rad2deg: (180 / np.pi,),
    np.multiply: (lambda y, a, b: b, lambda y, a, b: a),
    np.divide: (lambda y, a, b: 1 / b, lambda y, a, b: (-1, y, 1 / b)),
    np.power: (lambda y, a, b: (b, y, 1 / a), lambda y, a, b: (y, _log_of_base(a))),
    np.reciprocal: (lambda y, a: (-1, y, y),),
    np.square: (lambda y, a: (2, a),),
    np.sqrt: (lambda y, a: 0.5 / y,),
    np.cbrt: (lambda y, a: 1 / (3 * y * y),),
    np.exp: (lambda y, a: y,),
    np.exp2: (lambda y, a: (np.log(2), y),),
    np.expm1: (lambda y, a: np.exp(a),),
    np.log: (lambda y, a: 1 / a,),
    np.log2: (lambda y, a: 1 / np.log(2) / a,),
    np.log10: (lambda y, a: 1 / np.log(10) / a,),
    np.log1p: (lambda y, a: 1 / (1 + a),),
    np.logaddexp: (lambda y, a, b: np.exp(a - y), lambda y, a, b: np.exp(b - y)),
    np.sin: (lambda y, a: np.cos(a),),
    np.cos: (lambda y, a: (-1, np.sin(a)),),
    np.tan: (lambda y, a: 1 + y * y,),
    np.sinc: (_sinc_slope,),
    np.sinh: (lambda y, a: np.cosh(a),),
    np.cosh: (lambda y, a: np.sinh(a),),
    np.tanh: (lambda y, a: 1 / np.cosh(a) ** 2,),
    np.arcsin: (lambda y, a: 1 / np.cos(y),),
    np.arccos: (lambda y, a: -1 / np.sin(y),),
    np.arctan: (lambda y, a: 1 / (1 + a * a),),
    np.arcsinh: (lambda y, a: 1 / np.cosh(y),),
    np.arccosh: (lambda y, a: 1 / np.sinh(y),),
    np.arctanh: (lambda y, a: 1 / (1 - a * a),),
    np.arctan2: (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    np.hypot: (lambda y, a, b: (a, 1 / y), lambda y, a, b: (b, 1 / y)),
    np.absolute: (lambda y, a: np.conj(np.sign(a)),),  # of which the real part counts
    np.fabs: (lambda y, a: np.sign(a),),
    np.maximum: (lambda y, a, b: 1.0 * (a >= b), lambda y, a, b: 1.0 * (a < b)),
    np.minimum: (lambda y, a, b: 1.0 * (a <= b), lambda y, a, b: 1.0 * (a > b)),
    np.sign: (None,),
    np.heaviside: (None, lambda y, a, b: 1.0 * (a == 0)),
    special.erf: (lambda y, a: (2 / np.sqrt(np.pi), np.exp(-a * a)),),
    special.erfc: (lambda y, a: (-2 / np.sqrt(np.pi), np.exp(-a * a)),),
    special.ndtr: (lambda y, a: (1 / np.sqrt(2 * np.pi), np.exp(-0.5 * a * a)),),
    special.expit: (lambda y, a: (y, special.expit(-a)),),
    special.logit: (lambda y, a: 1 / (a * (1 - a)),),
    special.gamma: (lambda y, a: (y, special.psi(a)),),
    special.gammaln: (lambda y, a: special.psi(a),),
    wofz: (lambda y, a: y.elementwise(wofz_slope, a, y),),
    special.j0: (lambda y, a: (-1, special.j1(a)),),
}
LINEAR = (np.real, np.imag, np.conjugate, np.sum, np.cumsum)


class Derivative:
    """The `tangents` of `output` in the first `count` inputs. It raises where a rule is lacking.

    `jumps` has a bit for each input that also acts through a comparison, which has no slope.
    `known` has the tangents of every node, which serves where `output` is a list of several.
    """

    def __init__(self, output: Any, count: int, slopes: dict[Any, Any] = SLOPES) -> None:
        self.jumps, self._recorder, self._slopes = 0, Recorder(), slopes
        self._recorder.allowance *= 100
        known: dict[Node, Tangents] = {}
        for node in in_order(output if type(output) is list else [output]):
            if node.operation is None:
                index = node.inputs.bit_length() - 1
                known[node] = {index: 1} if index < count else {}
            elif node.dtype.kind in "bi":
                known[node], self.jumps = {}, self.jumps | node.inputs
            else:
                inner = [known[one] if type(one) is Node else {} for one in node.operands]
                known[node] = self._through(node, inner) if any(inner) else {}
        self._recorder.tracers.clear()
        self.known = known
        self.tangents = {} if is_constant(output) else known[output]

    def linear_inputs(self) -> list[int]:
        """Inputs in which the output is linear, all at once, whatever the others are."""
        chosen: list[int] = []
        mask = 0
        for index, tangent in sorted(self.tangents.items()):
            bit = 1 << index
            if not (self.jumps & bit or getattr(tangent, "inputs", 0) & (mask | bit)):
                chosen, mask = [*chosen, index], mask | bit
        return chosen

    def _through(self, node: Node, inner: list[Tangents]) -> Tangents:
        operation, function = node.operation, node.function
        if function is np.where:
            test, (_, yes, no) = node.operands[0], inner
            choose = partial(elementwise, np.where, test)
            self.jumps |= getattr(test, "inputs", 0)
            return {i: choose(yes.get(i, 0.0), no.get(i, 0.0)) for i in yes | no}
        if type(operation) is Elementwise and function in LINEAR:
            return {i: elementwise(function, tangent) for i, tangent in inner[0].items()}
        is_sum = type(operation) is Reduction and function in LINEAR
        if is_sum or type(operation) is MatrixProduct:
            shape = node.operands[0].shape
            return {i: operation(broadcast_to(t, shape)) for i, t in inner[0].items()}
        if type(operation) is Gather:
            return _sums(list(map(partial(_gathered, node), places(node.operands), inner)))
        if (
            type(operation) is not Elementwise
            or function not in self._slopes
            or (function is np.sign and node.dtype.kind == "c")
        ):
            raise Untraceable(f"There is no derivative of {function}.")
        terms = []
        rules = self._slopes[function]
        for rule, operand, tangents in zip(rules, node.operands, inner, strict=True):
            if tangents and rule is None:
                self.jumps |= operand.inputs
            elif tangents:
                slope = self._slope(rule, node)
                terms.append({i: _product(slope, tangent) for i, tangent in tangents.items()})
        total = _sums(terms)
        if function is np.absolute and node.operands[0].dtype.kind == "c":
            return {i: elementwise(np.real, tangent) for i, tangent in total.items()}
        return total

    def _slope(self, rule: Callable[..., Any] | float, node: Node) -> Any:
        if not callable(rule):
            return rule
        values: list[Any] = [node, *node.operands]
        values = [np.float64(v) if type(v) in (int, float) else v for v in values]
        factors = rule(*(Tracer(v, self._recorder) if type(v) is Node else v for v in values))
        factors = factors if isinstance(factors, tuple) else [factors]
        return reduce(_product, [f.node if isinstance(f, Tracer) else f for f in factors])


def _gathered(node: Node, own: Array, tangents: Tangents) -> Tangents:
    """What one operand, whose elements are `own`, adds to the tangents of a gather."""
    if not tangents:
        return {}
    index = node.operation.index - own.flat[0]
    index = np.where((index >= 0) & (index < own.size), index, own.size)
    return {i: gather([broadcast_to(t, own.shape), 0.0], index) for i, t in tangents.items()}


def _sums(terms: list[Tangents]) -> Tangents:
    total = dict(terms[0]) if terms else {}
    for term in terms[1:]:
        for i, tangent in term.items():
            total[i] = elementwise(np.add, total[i], tangent) if i in total else tangent
    return total


def _product(first: Any, second: Any) -> Any:
    """Numbers are gathered in front, so that a chain of them costs one pass over an array."""
    (a, u), (b, v) = split_factor(first), split_factor(second)
    return _times(_times(a, b), _times(u, v))


def split_factor(factor: Any) -> tuple[Any, Any]:
    """A tangent as a number times an array. Either may be 1."""
    if not shape_of(factor):
        return factor, 1
    is_product = type(factor) is Node and factor.operation == (times,)
    return factor.operands if is_product and not shape_of(factor.operands[0]) else (1, factor)


def _times(first: Any, second: Any) -> Any:
    if type(first) is int and first == 1:
        return second
    if type(second) is int and second == 1:
        return first
    if is_constant(first, second) and not (shape_of(first) or shape_of(second)):
        return first * second
    return elementwise(times, first, second)
