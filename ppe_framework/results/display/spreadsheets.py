"""A data frame as a CSV file, in which users' text stays text."""

import csv
import re
from typing import Any

from ppe_framework.base.files import PathLike, write_atomically


def write_csv(table: Any, path: PathLike) -> None:
    """Text is quoted, and gets a leading apostrophe where a spreadsheet would see a formula."""
    safe = table.rename(columns=_inert)
    for place, kind in enumerate(safe.dtypes):
        if kind.kind not in "biufc":
            safe.isetitem(place, safe.iloc[:, place].map(_inert))
    text = safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    write_atomically(path, text.encode(errors="backslashreplace"))


def _inert(cell: Any) -> Any:
    """Text that looks escaped already gets one more, since the reader takes one off."""
    risky = isinstance(cell, str) and re.match(r"[\s']*[-=+@]", cell)
    return f"'{cell}" if risky else cell
