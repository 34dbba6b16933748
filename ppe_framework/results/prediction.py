"""`Prediction`: what `predict`, `derive` and `invert` return."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppe_framework.base.errors import CheckWarning
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import place
from ppe_framework.results.text import aligned, summary_row

SHOWN = 20
# The rows of a table, which has a column for each quantity.
MEAN, STD, LOW, MEDIAN, HIGH, FIRST_ORDER, UNDEFINED = range(7)


@dataclass(frozen=True, repr=False, eq=False)
class Prediction:
    """The expectation, standard uncertainty and equal-tailed interval of one or more quantities.

    Each is a number or an array. For a complex quantity they are complex: the real parts describe
    its real part, and the imaginary parts its imaginary part. Where no variance exists, `std` is
    infinite, and the median stands for the mean.

    Attributes:
        first_order: where the uncertainty was propagated to first order, and not through draws.
        undefined: the share of the draws at which there is no finite value.
        notes: doubts about the answer, which were also given as a warning.
    """

    mean: Any
    std: Any
    low: Any
    median: Any
    high: Any
    level: float
    first_order: Any
    undefined: Any
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, table: Array, shape: tuple[int, ...], level: float, notes: tuple[str, ...] = ()
    ) -> Self:
        """From the table that `Propagation` gives. A complex quantity has two columns there."""
        parts = table.reshape(len(table), *shape, -1)
        kind = complex if parts.shape[-1] == 2 else float
        numbers = np.ascontiguousarray(parts[:FIRST_ORDER]).view(kind)[..., 0]
        fields = [*numbers, parts[FIRST_ORDER].all(axis=-1), parts[UNDEFINED].max(axis=-1)]
        mean, std, low, median, high, *others = (f if shape else f.item() for f in fields)
        return cls(mean, std, low, median, high, level, others[0], others[1], notes)

    def announced(self) -> Self:
        """Itself, once its notes have been shown to the caller of the `Result` method."""
        if self.notes:
            warnings.warn(" ".join(self.notes), CheckWarning, stacklevel=3)
        return self

    def __format__(self, spec: str) -> str:
        """As in f"{prediction:.2f}": mean +- std, or without a variance the median and interval."""
        if not spec:
            return repr(self)
        texts = [
            f"{mean:{spec}} +- {std:{spec}}"
            if not np.isinf(std)
            else f"{mean:{spec}} [{low:{spec}}, {high:{spec}}]"
            for mean, std, low, high in np.broadcast(self.mean, self.std, self.low, self.high)
        ]
        return f"[{', '.join(texts)}]" if np.ndim(self.mean) else texts[0]

    def __repr__(self) -> str:
        columns = np.array([self.mean, self.std, self.low, self.high, self.median])
        shape = columns.shape[1:]
        parts = {" real": np.real, " imag": np.imag} if columns.dtype == complex else {"": np.real}
        table = [("", "mean", "uncertainty", f"{100 * self.level:g}% interval")]
        for _, index in zip(range(SHOWN), np.ndindex(shape), strict=False):
            for label, part in parts.items():
                numbers = part(columns[(slice(None), *index)]).tolist()
                table.append(summary_row(place("", index) + label, *numbers))
        more = [f"and {hidden:,} more"] if (hidden := columns[0].size - SHOWN) > 0 else []
        return "\n".join([*aligned(table), *more, *self.notes])
