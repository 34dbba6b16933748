"""NumPy's functions, in terms of the graph's few operations.

Each function here takes first a tracer of the running trace, and then NumPy's own arguments.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import special

from ppe_framework.graph.faddeeva import wofz
from ppe_framework.graph.nodes import MatrixProduct, Reduction, is_constant

# These only move the elements of their first argument, which is an array or a list of them.
REARRANGING = {
    *(np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack, np.dstack),
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.copy),
    *(np.transpose, np.swapaxes, np.moveaxis, np.flip, np.roll, np.tile, np.repeat, np.take),
    *(np.broadcast_to, np.delete),
}


def _reduce(function: Any, tracer: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    result = tracer.recorder.wrap(Reduction(function, axes)(a.node))
    return np.expand_dims(result, axes).copy() if keepdims else result


def _mean(tracer: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _reduce(np.sum, tracer, a, axis, keepdims=keepdims)
    return total / (a.size // total.size)


def _cumsum(tracer: Any, a: Any, axis: int | None = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis % a.ndim)
    return tracer.recorder.wrap(Reduction(np.cumsum, axis)(a.node))


def _dot(tracer: Any, a: Any, b: Any) -> Any:
    first, second = map(tracer.recorder.operand, (a, b))
    a, b = map(tracer.recorder.wrap, (first, second))
    if max(a.ndim, b.ndim) > 2:
        raise TypeError("A product of stacks of matrices can't be traced.")
    if is_constant(first) and (a.ndim, b.ndim) == (2, 1):
        return tracer.recorder.wrap(MatrixProduct(first)(second))
    if is_constant(second) and (a.ndim, b.ndim) == (1, 2):
        return tracer.recorder.wrap(MatrixProduct(second.T)(first))
    if not (a.ndim and b.ndim):
        return a * b
    return (a * b).sum(axis=-1) if b.ndim == 1 else (a[..., None] * b).sum(axis=-2)


def _power(tracer: Any, base: Any, exponent: Any) -> Any:
    """Small whole powers by products, which are many times faster."""
    if isinstance(exponent, int | float) and exponent in (2, 3, 4):
        square = np.square(base)
        return square if exponent == 2 else square * base if exponent == 3 else np.square(square)
    return tracer.elementwise(np.power, base, exponent)


def _clip(tracer: Any, a: Any, min: Any = None, max: Any = None, **old_names: Any) -> Any:
    low, high = old_names.get("a_min", min), old_names.get("a_max", max)
    a = a * 1 if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _filled_like(tracer: Any, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return tracer.recorder.wrap(np.ones(a.shape, dtype or a.dtype)) * fill_value


def _astype(tracer: Any, a: Any, dtype: Any, *, copy: bool = True) -> Any:
    if not np.can_cast(a.dtype, dtype):
        raise TypeError(f"A cast to {dtype} can't be traced.")
    return a if a.dtype == dtype and not copy else a * np.dtype(dtype).type(1)


def _broadcast_arrays(tracer: Any, *arrays: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(np.broadcast_to(array, shape) for array in arrays)


COMPOSED: dict[Any, Callable[..., Any]] = {
    **{f: partial(_reduce, f) for f in (np.sum, np.prod, np.max, np.min, np.any, np.all)},
    np.amax: partial(_reduce, np.max),
    np.amin: partial(_reduce, np.min),
    np.mean: _mean,
    np.cumsum: _cumsum,
    np.dot: _dot,
    np.matmul: _dot,
    np.power: _power,
    np.clip: _clip,
    np.astype: _astype,
    np.broadcast_arrays: _broadcast_arrays,
    np.full_like: _filled_like,
    np.zeros_like: lambda tracer, a, dtype=None: _filled_like(tracer, a, False, dtype),
    np.ones_like: lambda tracer, a, dtype=None: _filled_like(tracer, a, True, dtype),
    np.shape: lambda tracer, a: a.shape,
    np.ndim: lambda tracer, a: a.ndim,
    np.size: lambda tracer, a: a.size,
    np.iscomplexobj: lambda tracer, a: a.dtype.kind == "c",
    np.where: lambda tracer, test, yes, no: tracer.elementwise(np.where, test, yes, no),
    np.real: lambda tracer, a: tracer.elementwise(np.real, a),
    np.imag: lambda tracer, a: tracer.elementwise(np.imag, a),
    np.sinc: lambda tracer, a: tracer.elementwise(np.sinc, a),
    special.wofz: lambda tracer, z: tracer.elementwise(wofz, z),
    np.angle: lambda tracer, a: np.arctan2(a.imag, a.real),
    np.outer: lambda tracer, a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.polyval: lambda tracer, p, x: reduce(lambda total, c: total * x + c, p, 0 * x),
}
