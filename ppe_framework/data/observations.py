"""The data y as one flat real vector, whatever their shape."""

import copy
from typing import Any, Self

import numpy as np

from ppe_framework.base.errors import Element, InputError, Remedy
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import in_memory, is_ragged, numeric, require
from ppe_framework.data.labels import Labels

POISSON = Remedy("ppe.noise.Poisson()", "--noise poisson")


class OutputError(InputError):
    """What the model returned can't be compared with y."""


class Observations:
    """y, flattened row by row. A complex number is two values, and masked values are left out.

    Attributes:
        values: the m values that count.
        shape: the shape of y; for vectors of differing lengths, their total length.
        sizes: how many values each observation has, masked ones included.
        kept: which of all the values count.
        omitted: the masked values, for plots, or None if there are none.
        x: the problem's x, with its masked rows, for a noise that depends on it.
        row_labels: the index of a y that pandas holds.
        by: the rows' groups, if the problem has any.
    """

    x: Any = None
    by: Labels | None = None
    row_labels: Any = None

    def __init__(
        self, y: Any, name: str = "y", unused: Array | None = None, where: Any = None
    ) -> None:
        self.name, self.row_labels = name, y.index if hasattr(y, "iloc") else None
        lengths = None
        if is_ragged(y):
            lengths = np.array([np.size(v) for v in y])
            y = np.ma.concatenate([np.ma.ravel(in_memory(v)) for v in y])
        y = in_memory(y)
        array = np.atleast_1d(numeric(y, name))
        masked = np.zeros(array.shape, dtype=bool) | np.ma.getmask(y)
        if unused is not None and unused.shape == array.shape[:1]:
            masked[unused] = True
        if where is not None:
            chosen = row_mask(where, array.shape if lengths is None else lengths.shape)
            masked |= ~(chosen if lengths is None else chosen.repeat(lengths))
        if masked.all():
            raise InputError(f"{name} has no values to fit.")
        remedy = "data must be finite. To leave such points out, use np.ma.masked_invalid(y)."
        require(np.isfinite(array) | masked, array, name, remedy)
        self.shape = array.shape
        self.is_complex = array.dtype.kind == "c"
        self._lengths = lengths
        parts = 2 if self.is_complex else 1
        self.sizes = (
            np.full(len(array), parts * array[0].size) if lengths is None else parts * lengths
        )
        self.kept = np.repeat(~masked.ravel(), 2) if self.is_complex else ~masked.ravel()
        self.complete = bool(self.kept.all())
        self.values = self.flatten(array)
        self.values.flags.writeable = False
        self.omitted = None if self.complete else _omitted(y, array, masked)

    @property
    def whole(self) -> Any:
        """y as a problem takes it, with its mask."""
        if self.complete and self.shape == self.values.shape and self._lengths is None:
            return self.values
        y = self.unflatten(self.values)
        if self.omitted is not None:
            y = np.ma.array(y, mask=np.isnan(y), copy=True)
            y.data[y.mask] = self.omitted
        return y if self._lengths is None else np.split(y, np.cumsum(self._lengths)[:-1])

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def unused(self) -> Array:
        """Which observations are masked whole."""
        return ~np.logical_or.reduceat(self.kept, np.cumsum(self.sizes) - self.sizes)

    def flatten(self, array: Any, leading: tuple[int, ...] = ()) -> Any:
        """`(*leading, *shape)` to `(*leading, m)`. It takes JAX arrays too."""
        flat = array if array.ndim == len(leading) + 1 else array.reshape(*leading, -1)
        if self.is_complex:
            xp = flat.__array_namespace__()
            flat = xp.stack([flat.real, flat.imag], axis=-1).reshape(*leading, -1)
        return flat if self.complete else flat[..., self.kept]

    def padded(self, values: Any) -> Array:
        """`(m,)` to all the values, with NaN where y is masked."""
        full = np.full(len(self.kept), np.nan)
        full[self.kept] = values
        return full

    def unflatten(self, values: Array) -> Array:
        """`(m,)` to the shape of y, with NaN where y is masked."""
        full = self.padded(values)
        return (full.view(complex) if self.is_complex else full).reshape(self.shape)

    def with_values(self, values: Array) -> Self:
        other = copy.copy(self)
        other.values = numeric(values, self.name)
        return other

    def conform(self, output: Any) -> Any:
        """A model's output in the shape of y. Only a constant is broadcast."""
        if output.shape == self.shape:
            return output
        wanted, given = _squeezed(self.shape), _squeezed(output.shape)
        if given == wanted:
            return output.reshape(self.shape)
        if given in ((), _squeezed(self.shape[1:])):
            row = output.reshape(self.shape[1:] if given else ())
            return output.__array_namespace__().broadcast_to(row, self.shape)
        hint = " Stack its outputs with np.stack([...], axis=-1)." if given[::-1] == wanted else ""
        raise OutputError(
            f"The model returns shape {output.shape}, but y has shape {self.shape}. "
            f"x and y need one row per observation.{hint}"
        )

    def per_value(self, given: Any, name: str, *, positive: bool = False) -> Array:
        """Numbers for all, each observation, each column or each value, as `(m,)`.

        For complex y, a complex number gives the two parts, and a real one serves both.
        """
        array = numeric(np.hstack(given) if is_ragged(given) else given, name)
        if array.dtype.kind == "c" and not self.is_complex:
            raise InputError(f"{name} is complex, but {self.name} is real.")
        least = 0 if positive else -np.inf
        if not array.ndim and array.dtype == float and least < array < np.inf:
            return np.full(self.size, array)
        flat = self.spread(array, name)
        imaginary = np.zeros(self.size, dtype=bool)
        if array.dtype.kind == "c":
            imaginary = np.flatnonzero(self.kept) % 2 == 1
        flat = np.where(imaginary, flat.imag, flat.real)
        valid = np.isfinite(flat) & ((flat > 0) | (not positive))
        if not valid.all():
            source = self.spread(np.arange(array.size).reshape(array.shape), name)
            remedy = "uncertainties must be positive. For counts, use ", POISSON, "."
            good = ~np.isin(np.arange(array.size), source[~valid]).reshape(array.shape)
            require(good, array, name, *(remedy if positive else ["it must be finite."]))
        return flat

    def spread(self, array: Array, name: str) -> Array:
        """As `per_value`, for an array of any type, unchecked."""
        rows, shape = len(self.sizes), self.shape
        given = _squeezed(array.shape)
        if given == _squeezed(shape):
            array = array.reshape(shape)
        elif self._lengths is not None and given == (rows,):
            array = np.repeat(array, self._lengths)
        elif array.shape == (rows,) and len(shape) > 1:
            if shape[-1] == rows:
                raise InputError(
                    f"{name} could be one per row or one per column of {self.name}. "
                    f"Give it the shape ({rows}, 1) or (1, {rows})."
                )
            array = array.reshape(rows, *[1] * (len(shape) - 1))
        try:
            flat = np.broadcast_to(array, shape).ravel()
        except ValueError:
            raise InputError(
                f"{name} has shape {array.shape}, but {self.name} has shape {shape}. "
                "Give one for all, or one for each."
            ) from None
        return (np.repeat(flat, 2) if self.is_complex else flat)[self.kept]

    def place(self, index: int) -> str:
        return str(self.element(index))

    def element(self, index: int, value: float | None = None) -> Element:
        """Where the value `values[index]` stands in y, for a message."""
        position = np.flatnonzero(self.kept)[index] // (2 if self.is_complex else 1)
        return Element(self.name, np.unravel_index(position, self.shape), value)


def row_mask(where: Any, shape: tuple[int, ...]) -> Array:
    """`where`, with an entry for each row or each value, so that it broadcasts to `shape`."""
    chosen = np.asarray(np.ma.filled(in_memory(where), False))
    if chosen.dtype != bool:
        raise InputError(
            f"where must be true or false for each row, as x > 2 is, not {where!r:.40}."
        )
    if chosen.shape not in (shape[:1], shape):
        raise InputError(
            f"where has shape {chosen.shape}, but y has shape {shape}. Give an entry for each row."
        )
    return chosen.reshape(chosen.shape + (1,) * (len(shape) - chosen.ndim))


def _omitted(y: Any, array: Array, masked: Array) -> Array:
    """What lies under the mask, but for the filler that files put in the place of a gap."""
    if not np.ma.isMaskedArray(y):
        return array[masked]
    hidden = np.atleast_1d(y.data)[masked].astype(array.dtype)
    return np.where(np.isfinite(hidden) & (hidden != y.fill_value), hidden, np.nan)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)
