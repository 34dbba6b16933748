"""What a command prints and writes.

Names and cells come from users' files, so nothing in them may steer the terminal. Each file is
checked before the work, and written whole.
"""

import io
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ppe_framework.base.errors import Error, InputError, Remedy
from ppe_framework.base.files import as_path, write_atomically
from ppe_framework.config.selection import Usage
from ppe_framework.results.display.spreadsheets import write_csv

# Control characters but for the line end, and the marks that reorder text.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PICTURES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
DOTS_PER_INCH = 200  # enough for print, at a few hundred kilobytes


def as_command(error: BaseException) -> str:
    """Its message, with each remedy as one types it here."""
    parts = error.parts if isinstance(error, Error) else [error]
    return "".join(part.command if isinstance(part, Remedy) else str(part) for part in parts)


def aside() -> AbstractContextManager[Any]:
    """For the work. A backend may print, and standard output is for the answer alone."""
    return redirect_stdout(sys.stderr)


def say(text: object) -> None:
    print(_harmless(str(text)))


def note(text: object) -> None:
    """To standard error, which is where all but the answer goes."""
    print(_harmless(str(text)), file=sys.stderr)


def say_json(value: Any) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False, default=str))


def _harmless(text: str) -> str:
    return _STEERING.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Outputs:
    """The options of these names."""

    table: Path | None
    plot: Path | None
    as_json: bool
    save: Path | None = None
    report: Path | None = None
    budget: bool = False
    verbose: bool = False
    xscale: str | None = None
    yscale: str | None = None

    def require_writable(self, data: list[str]) -> None:
        """Refuse an output that would be lost or would replace the data."""
        if self.plot and self.plot.suffix.lower() not in PICTURES:
            raise InputError(f"--plot {self.plot} must end in one of: {', '.join(PICTURES)}.")
        if self.table and self.table.suffix.lower() not in (".csv", ".txt"):
            raise InputError(
                f"--table {self.table} must be a file that ends in .csv, to write the answers to, "
                "or the number of a table in the data."
            )
        seen = {as_path(file): "the data file" for file in data if file != "-"}
        for name in ("save", "report", "plot", "table"):
            if given := getattr(self, name):
                _require_writable(f"--{name}", as_path(given), seen)
                seen[as_path(given)] = f"the file for --{name}"

    def write(self, table: Callable[[], Any], figure: Callable[[], Any] | None) -> None:
        if self.table:
            write_csv(table(), self.table)
        if self.plot and figure:
            content = io.BytesIO()
            figure().savefig(content, format=self.plot.suffix[1:].lower(), dpi=DOTS_PER_INCH)
            write_atomically(self.plot, content.getbuffer())

    def show(self, usage: Usage, parts: Iterable[object], members: Callable[[], Any]) -> None:
        """Print the answer, as the text of its `parts` or as a JSON object of its `members`."""
        if self.as_json:
            say_json(members() | {"data": asdict(usage)})
            note(usage)
        else:
            for index, part in enumerate(parts):
                say(f"{'' if index else usage}\n{part}")


def _require_writable(flag: str, path: Path, taken: dict[Path, str]) -> None:
    for other, role in taken.items():
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise InputError(f"{flag} {path} is also {role}. Choose another name.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"{flag} {path} is not a file that can be written. Choose another.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"{flag} {path} can't be written: {error.strerror}.") from error
