"""Arrays whose axes have labels, as pandas' and xarray's do, against others."""

from collections.abc import Iterable
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, listed

MOST_COMPARED = 20  # arguments, each with all the others: a wider table would take long
OF_SETS = ("start", "fixed")  # the arguments that have nothing for each observation


class LabelledAxis(NamedTuple):
    """`labels` is a pandas index, or None. `dimension` is xarray's name for the axis."""

    labels: Any
    dimension: Any = None

    @property
    def name(self) -> Any:
        return getattr(self.labels, "name", None) if self.dimension is None else self.dimension

    @property
    def is_labelled(self) -> bool:
        """pandas' own count from 0 says nothing."""
        course = getattr(self.labels, "start", 1), getattr(self.labels, "step", 0)
        return self.labels is not None and course != (0, 1)

    @property
    def is_a_count(self) -> bool:
        return self.labels is not None and self.labels.dtype.kind in "iu"

    @property
    def is_anonymous(self) -> bool:
        """Whether its name is the one that xarray gives by position."""
        return str(self.dimension).startswith("dim_")

    def places_in(self, other: "LabelledAxis") -> Any:
        """Where each label stands along the `other` axis, or None unless each is there once."""
        if self.labels is None or other.labels is None:
            return None
        if self.labels.equals(other.labels):
            return np.arange(len(self.labels))
        if not other.labels.is_unique or self.labels.nlevels != other.labels.nlevels:
            return None
        places = other.labels.get_indexer(self.labels)
        return places if (places >= 0).all() else None

    def is_shuffle_of(self, other: "LabelledAxis") -> bool:
        own, theirs = self.labels, other.labels
        if own is None or theirs is None:
            return False
        if (len(own), own.nlevels) != (len(theirs), theirs.nlevels):
            return False
        return not own.equals(theirs) and own.isin(theirs).all() and theirs.isin(own).all()


def axes_of(value: Any) -> list[LabelledAxis]:
    """Empty for an array that has no labels."""
    if hasattr(value, "iloc") and hasattr(value, "axes"):
        return [LabelledAxis(labels) for labels in value.axes]
    if hasattr(value, "isel") and hasattr(value, "dtype"):
        return [LabelledAxis(getattr(value, "indexes", {}).get(dim), dim) for dim in value.dims]
    return []


def as_series(value: Any) -> Any:
    """An xarray with one labelled dimension as a Series, and anything else as it is."""
    axes = axes_of(value)
    has_labels = len(axes) == 1 and axes[0].dimension and axes[0].labels is not None
    return value.to_series() if has_labels else value


def require_one_order(named: Iterable[tuple[str, Any]]) -> None:
    """Their libraries would pair them by labels, and we pair them by position. Both must agree."""
    labelled = [(name, axes) for name, value in named if (axes := axes_of(value))]
    for (name, axes), (other_name, others) in combinations(labelled[:MOST_COMPARED], 2):
        dims, theirs = ([one.dimension for one in own if one.dimension] for own in (axes, others))
        if [one for one in dims if one in theirs] != [one for one in theirs if one in dims]:
            raise InputError(
                f"The dimensions of {name} and {other_name} are in different orders: "
                f"{listed(dims)} against {listed(theirs)}. Use .transpose() on one."
            )
        if len(axes) == len(others) == 2 and _are_turned(axes, others):
            raise InputError(f"The rows of {name} are the columns of {other_name}. Use .T on one.")
        is_alike = len(axes) == len(others)
        for axis, other in zip(axes, others, strict=True) if is_alike else product(axes, others):
            are_distinct = axis.dimension and other.dimension and axis.dimension != other.dimension
            if not are_distinct and axis.is_shuffle_of(other):
                raise InputError(
                    f"The indexes of {name} and {other_name} hold the same labels in different "
                    f"orders: {listed(axis.labels[:5])} against {listed(other.labels[:5])}. To "
                    "pair them by label, use .sort_index() or .reindex_like(); to pair them by "
                    "position, use .to_numpy()."
                )


def _are_turned(axes: list[LabelledAxis], others: list[LabelledAxis]) -> bool:
    crossed = all(a.places_in(b) is not None for a, b in zip(axes, others[::-1], strict=True))
    return crossed and any(a.places_in(b) is None for a, b in zip(axes, others, strict=True))


def paired(
    part: Any, axes: list[LabelledAxis], shape: tuple[int, ...], name: str
) -> tuple[Any, list[int]]:
    """`part` in the order of y, which has the `axes` and `shape`, and which of those it runs along.

    They come first. The list is empty if neither names nor labels tell.
    """
    own, is_pandas = axes_of(part), hasattr(part, "iloc")
    found: dict[int, int] = {}
    for i, axis in enumerate(own):
        left = [j for j in range(len(axes)) if j not in found]
        if len(own) < len(axes) and axis.is_anonymous:
            axis = LabelledAxis(axis.labels)
        named = [j for j in left if axis.name is not None and axes[j].name == axis.name]
        if not named and axis.dimension and axes[0].dimension:
            continue
        alike = [
            j
            for j in left
            if (axis.is_labelled or (axes[j].is_labelled and part.shape[i] == shape[j]))
            and (axes[j].is_labelled or part.shape[i] == shape[j])
            and axes[j].places_in(axis) is not None
        ]
        if name not in OF_SETS and len(own) == 1 and part.shape == shape[-1:] and axis.is_a_count:
            # Its rows may have the numbers of y's sets by chance.
            alike = [j for j in alike if j or axis.is_shuffle_of(axes[j])][::-1]
        # Where the labels suit two axes, a table lies as y does, and a column runs down it.
        if choices := named or alike:
            found[i if i in choices and len(own) > 1 else choices[0]] = i
    if found and len(own) == len(axes) == len(found) + 1:  # and so the last one pairs too
        [i], [j] = {*range(len(own))} - {*found.values()}, {*range(len(own))} - {*found}
        found |= {j: i} if part.shape[i] == shape[j] else {}
    for j, i in found.items():
        places = axes[j].places_in(own[i])
        is_meant = j == 0 or axes[j].name == own[i].name is not None
        if places is None and is_meant and axes[j].is_labelled and own[i].is_labelled:
            raise InputError(
                f"{name} must have each of y's labels once, but has {listed(own[i].labels[:5])} "
                f"against {listed(axes[j].labels[:5])}. To pair them by position, use .to_numpy()."
            )
        if places is not None and not axes[j].labels.equals(own[i].labels):
            part = part.take(places, axis=i) if is_pandas else part.isel({own[i].dimension: places})
    order = [found[j] for j in sorted(found)]
    order += [i for i in range(len(own)) if i not in order]
    if order != sorted(order):
        part = part.T if is_pandas else part.transpose(*(own[i].dimension for i in order))
    return part, sorted(found)
