"""Some of the data sets, in memory, with all that is their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.each import Each, of_set, of_sets, with_own
from ppe_framework.data.observations import row_mask
from ppe_framework.models.response import Response

BY_ROW = ("x", "noise", "x_noise", "where")  # those that may have an entry for each observation
BY_SET = ("start", "fixed")  # those that may have an entry for each set


def as_read_by(response: Response, x: Any) -> Any:
    """A formula keeps only the columns that it uses."""
    return {key: x[key] for key in response.x} if type(response.x) is dict else x


@dataclass(frozen=True)
class Block:
    """The sets with the indices `sets`. y is `(k, ...)`, and may be masked.

    `arguments` are those of `Problem` that may have parts which are `Each`. With `lengths`, a set
    that is shorter than the others ends in masked repeats of its last row.
    """

    sets: Array
    y: Array
    arguments: Mapping[str, Any]
    lengths: Array | None = None

    @classmethod
    def of(
        cls, sets: Array, y: Array, arguments: Mapping[str, Any], lengths: Any = None
    ) -> "Block":
        """With the argument `where` as a mask on y."""
        if (where := (rest := dict(arguments)).pop("where")) is not None:
            each = where.values if type(where) is Each else [where]
            chosen = np.array([row_mask(one, y.shape[1:]) for one in each])
            y = np.ma.array(y, mask=np.ma.getmaskarray(y) | ~chosen)
        return cls(sets, y, rest, lengths)

    def __len__(self) -> int:
        return len(self.sets)

    def __getitem__(self, some: Any) -> "Block":
        lengths = None if self.lengths is None else self.lengths[some]
        return Block(self.sets[some], self.y[some], of_sets(self.arguments, some), lengths)

    @property
    def masked(self) -> Array | None:
        return np.ma.getmaskarray(self.y) if np.ma.is_masked(self.y) else None

    def stated(self, index: int) -> dict[str, Any]:
        """y and the `arguments`, as they would be given for one set alone."""
        length = self.y.shape[1] if self.lengths is None else self.lengths[index]

        def trimmed(values: Array) -> Each:
            own = values[index, None]
            return Each(own[:, :length] if own.shape[1] == self.y.shape[1] else own[..., :length])

        arguments = {
            name: of_set(with_own(trimmed, tree), 0)
            if name in BY_ROW and length < self.y.shape[1]
            else of_set(tree, index)
            for name, tree in self.arguments.items()
        }
        return arguments | {"y": self.y[index, :length]}
