"""Summaries in the types of other packages, which are imported only when they are wanted."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.errors import PluginError, UnsupportedError, listed
from ppe_framework.base.types import Array


def summary_frame(
    heading: str, index: Sequence[Any], columns: Mapping[str, Any], units: Sequence[str]
) -> Any:
    """A data frame of `columns`, and of the `units` if there are any."""
    import pandas as pd

    frame = pd.DataFrame(columns, index=pd.Index(index, name=heading))
    return frame.assign(unit=units) if any(units) else frame


def correlated_values(mean: Array, std: Array, corr: Array, names: Iterable[str]) -> Array:
    """An array of the `uncertainties` package's numbers, which carry these correlations."""
    try:
        from uncertainties import correlated_values_norm
    except ImportError as error:
        raise PluginError(
            "to_uncertainties() needs that package. Install it: pip install uncertainties"
        ) from error
    if lacking := [name for name, u in zip(names, std, strict=True) if not np.isfinite(u)]:
        raise UnsupportedError(
            f"{listed(lacking)}: no variance exists, so there is none to propagate. Use derive(), "
            "or the method 'linear'."
        )
    return np.array(correlated_values_norm(np.column_stack([mean, std]).tolist(), corr), object)
